// The list of a mask's labels, their outlines, and each side's verdict on the chosen one.

/** @import { Selection } from "./selection.js" */
/** @import { Side } from "./side.js" */
/** @import { Viewport } from "./viewport.js" */

import { button, h, rebuild, setOptions } from "./dom.js";
import { frameOutlines, framePlane } from "./images.js";
import { palette } from "./palette.js";
import { chosenLabel, sampledFrameOf, showLesion, state, subscribe, update } from "./store.js";
import { verdict } from "./verdict.js";

const RING_BELOW = 22; // a lesion's radius on screen, in pixels
const RING_GAP = 9;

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
  const element = h(
    "div",
    { className: "ps-toolbar", hidden: true },
    h("div", { className: "ps-switch" }, steppers[0], list, steppers[1], back),
    outline,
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
  });
  return element;
}

/** The chosen label is bolder, and has a ring if it is small. @param {Viewport} viewport */
export function drawLabels(viewport) {
  const found = state.outline === "none" ? null : frameOutlines(viewport.frame, viewport.plane);
  const chosen = chosenLabel();
  if (!found || !chosen) return;
  /** @param {number} label */
  const colour = (label) => palette.labels[(label - 1) % palette.labels.length];
  for (const [label, path] of state.outline === "all" ? found : []) {
    if (label !== chosen.value) viewport.trace(path, colour(label), 1);
  }
  const own = found.get(chosen.value);
  if (!own) return;
  viewport.trace(own, palette.veil, 4);
  viewport.trace(own, colour(chosen.value), 2);

  const { frame, x, y, radius } = chosen.location;
  const onScreen = (radius * viewport.rect[2]) / viewport.size[0];
  const here = [frame, sampledFrameOf(frame)].includes(viewport.frame);
  if (viewport.plane !== framePlane() || !here || onScreen > RING_BELOW) return;
  viewport.ring([x, y], onScreen + RING_GAP, colour(chosen.value));
}

/** @param {HTMLElement} element @param {Side | undefined} side @param {Selection | undefined} selection */
export function showVerdict(element, side, selection) {
  const label = chosenLabel();
  const footprint = label && side?.overlay.footprints[label.value];
  const said = label && footprint && selection ? verdict(label, footprint, selection) : null;
  element.hidden = !label;
  element.dataset.fate = said?.fate ?? "";
  rebuild(element, said, () => (said ? [said.start, h("b", {}, said.fate), said.rest] : []));
}
