// The list of a mask's labels, their outlines, and each side's verdict on the chosen one.

/** @import { Selection } from "./selection.js" */
/** @import { Side } from "./side.js" */
/** @import { Drag } from "./gestures.js" */
/** @import { Stage } from "./stage.js" */
/** @import { Label } from "./types.js" */
/** @import { Viewport } from "./viewport.js" */

import { button, h, rebuild, setOptions, setText } from "./dom.js";
import { frameOutlines, framePlane } from "./images.js";
import { palette } from "./palette.js";
import { offline } from "./source.js";
import {
  actions,
  chosenLabel,
  sampledFrameOf,
  showLesion,
  state,
  subscribe,
  update,
} from "./store.js";
import { verdict } from "./verdict.js";

const RING_BELOW = 22; // a lesion's radius on screen, in pixels
const RING_GAP = 9;
const RIM = 5; // how near to a point's circle a drag resizes it, in pixels
const SMALL = 0.1; // a lesion's radius, as a share of the frame's width. frames.py has the same

/** @param {HTMLElement} parent which is on show even while this is not */
export function lesionControl(parent) {
  const list = h("select", { id: "lesion", ariaLabel: "Lesion, label or event" });
  list.onchange = () => showLesion(Number(list.value));
  /** @param {number} by */
  const step = (by) => {
    const labels = state.scene?.labels ?? [];
    const here = labels.findIndex(({ value }) => value === state.lesion);
    showLesion(labels[(here + by + labels.length) % labels.length].value);
  };
  const steppers = [
    button("‹", "Previous label", () => step(-1)),
    button("›", "Next label", () => step(1)),
  ];
  const back = button("◎", "Go to this label", () => step(0));
  const outline = h("select", { id: "outline", ariaLabel: "Outline" });
  outline.onchange = () => update({ outline: outline.value });
  const place = h("p", { id: "lesion-place", className: "ps-hint" });
  const element = h(
    "div",
    { className: "ps-lesions", hidden: true },
    list,
    h(
      "div",
      { className: "ps-toolbar" },
      h("div", { className: "ps-switch" }, ...steppers, back),
      outline,
    ),
    place,
  );

  subscribe(parent, () => {
    const labels = state.scene?.labels ?? [];
    element.hidden = !labels.length;
    for (const stepper of steppers) stepper.disabled = labels.length < 2;
    setOptions(
      list,
      labels.map(({ value, name, size }) => [`${value}`, `${name} (${size})`]),
      `${state.lesion}`,
    );
    /** @type {[string, string][]} */
    const modes = [
      ["all", "Outline all"],
      ["chosen", "Only this"],
      ["none", "No outline"],
    ];
    setOptions(outline, modes, state.outline);
    setText(place, chosenLabel()?.place ?? "");
  });
  return element;
}

/** @param {number} label */
export const labelColour = (label) => palette.labels[(label - 1) % palette.labels.length];

/** The chosen label is bolder, and has a ring if it is small. No mark covers a small one. @param {Viewport} viewport */
export function drawLabels(viewport) {
  const [found, chosen] = [frameOutlines(viewport.frame, viewport.plane), chosenLabel()];
  if (!found || !chosen || !state.scene) return;
  const { labels, width } = state.scene;
  for (const label of state.outline === "all" ? labels : [chosen]) {
    const path = found.get(label.value);
    if (!path) continue;
    const isSmall = label.location.radius <= SMALL * width;
    const weight = (label === chosen ? 2 : 1) * (isSmall ? 1.5 : 1);
    if (state.outline !== "none") {
      if (label === chosen) viewport.trace(path, palette.veil, weight + 2);
      viewport.trace(path, labelColour(label.value), weight);
    }
    if (isSmall) viewport.uncover(path);
  }
  if (!liesIn(viewport, chosen)) return;
  const { x, y, radius } = state.dragged ?? chosen.location;
  const ring = ringOf(viewport, radius);
  if (state.dragged || (state.outline !== "none" && ring.isApart))
    viewport.ring([x, y], ring.radius, labelColour(chosen.value));
}

/** @param {Viewport} viewport @param {Label} label */
function liesIn({ plane, frame }, { location }) {
  return plane === framePlane() && [location.frame, sampledFrameOf(location.frame)].includes(frame);
}

/** In screen pixels. @param {Viewport} viewport @param {number} radius in the input's */
function ringOf(viewport, radius) {
  const scale = viewport.rect[2] / viewport.size[0];
  const isApart = radius * scale <= RING_BELOW;
  return { radius: radius * scale + RING_GAP * Number(isApart), isApart, scale };
}

/** The marked point under the pointer, and whether it is on that one's rim. @param {Stage} stage @param {MouseEvent} event */
export function pointUnder(stage, event) {
  const found = !offline && !state.marking && stage.locate(event);
  if (!found) return null;
  for (const label of state.scene?.labels ?? []) {
    if (!label.point || !liesIn(found.viewport, label)) continue;
    const { x, y, radius } = label.location;
    const ring = ringOf(found.viewport, radius);
    const distance = ring.scale * Math.hypot(found.point[0] - x, found.point[1] - y);
    if (distance < ring.radius + RIM)
      return { label, from: found.point, onRim: distance > ring.radius - RIM };
  }
  return null;
}

/** A drag moves a point within its slice, and one on its rim resizes it. @param {Stage} stage @param {PointerEvent} start @returns {Drag | null} */
export function grabPoint(stage, start) {
  const [under, scan] = [pointUnder(stage, start), state.scene?.scan];
  if (!under || !scan) return null;
  const { label, from, onRim } = under;
  const { x, y, radius } = label.location;
  let now = { x, y, radius };
  return {
    move: (_, event) => {
      const to = stage.locate(event)?.point;
      if (!to) return;
      const growth = Math.hypot(to[0] - x, to[1] - y) - Math.hypot(from[0] - x, from[1] - y);
      now = onRim
        ? { x, y, radius: Math.max(0.5, radius + growth) }
        : { x: x + to[0] - from[0], y: y + to[1] - from[1], radius };
      update({ lesion: label.value, dragged: now });
    },
    end: () => {
      const point = label.point ?? [];
      const place = scan.to_patient.map(
        ([, perRow, perColumn], axis) =>
          point[axis] + perRow * (now.y - y) + perColumn * (now.x - x),
      );
      const diameter = point[3] + 2 * (now.radius - radius) * (state.scene?.spacing?.[2] ?? 1);
      actions.movePoint(
        label.value,
        [...place, Math.max(1, diameter)].map((mm) => +mm.toFixed(1)),
      );
    },
  };
}

/** @param {HTMLElement} element @param {Side | undefined} side @param {Selection | undefined} selection */
export function showVerdict(element, side, selection) {
  const label = chosenLabel();
  const footprint = label && side?.overlay.footprints[label.value];
  const said = label && footprint && selection ? verdict(label, footprint, selection) : null;
  if (element.parentElement) element.parentElement.hidden = !label;
  element.dataset.fate = said?.fate ?? "";
  rebuild(element, said, () => (said ? [said.start, h("b", {}, said.fate), said.rest] : []));
}
