// Retained slices: a sheet of thumbnails for each side, grouped by its depth windows.

/** @import { Side } from "./side.js" */
/** @import { Scene } from "./types.js" */

import { button, context, find, findAll, h, rebuild, setText } from "./dom.js";
import { key, shape } from "./legend.js";
import { drawLabels } from "./lesions.js";
import { palette } from "./palette.js";
import { coverSlice } from "./planes.js";
import { SIDES, sampledFrameOf, showFrame, state, subscribe } from "./store.js";
import { windowColour } from "./timeline.js";
import { fit, Viewport } from "./viewport.js";

/** @typedef {{title: string, frames: number[], anchored: number[]}} Group */

/** @param {HTMLElement} element */
export function mount(element) {
  const anchor = key("anchor, and a slice that holds anchors", shape("diamond", palette.anchor));
  const retrieved = key("retrieved", shape("triangle", palette.retrieved));
  const legend = h("div", { className: "ps-legend" }, anchor, retrieved);
  const sheets = SIDES.map((name) => ({
    name,
    title: h("h4"),
    sheet: h("div", { className: "ps-sheet" }),
  }));
  element.append(legend, ...sheets.flatMap(({ title, sheet }) => [title, sheet]));
  subscribe(element, () => {
    const { scene, sides } = state;
    if (!scene) return;
    legend.hidden = !SIDES.some((name) => sides[name]?.selection?.depth);
    for (const { name, title, sheet } of sheets) {
      const kept = keptByFrame(sides[name]);
      const { sampled } = sides[name]?.overlay ?? scene;
      const count = `${kept.size} of ${sampled.length} ${scene.noun}s keep a token`;
      setText(
        title,
        `${name.toUpperCase()}: ${sides[name] ? `${sides[name].title}. ${count}` : "…"}`,
      );
      const groups = groupsOf(sampled, sides[name]);
      rebuild(sheet, groups, () => groups.map((group, index) => groupElement(scene, group, index)));
      for (const thumbnail of findAll(sheet, "button")) paint(thumbnail, scene, sides[name], kept);
    }
  });
}

/** @param {Side | null} side */
function keptByFrame(side) {
  /** @type {Map<number, number>} */
  const counts = new Map();
  for (const token of side?.selection?.kept ?? []) {
    for (const frame of side?.tokens[token].frames ?? [])
      counts.set(frame, (counts.get(frame) ?? 0) + 1);
  }
  return counts;
}

/** @param {number[]} sampled @param {Side | null} side @returns {Group[]} */
function groupsOf(sampled, side) {
  const windows = side?.selection?.depth?.windows;
  if (!side || !windows) return [{ title: "", frames: sampled, anchored: [] }];
  const taken = side.slots;
  return windows.map(({ first, last, budget, representatives }, index) => ({
    title: `Window ${index + 1}: ${budget} anchors`,
    frames: [...new Set(taken.slice(first, last + 1).flat())],
    anchored: representatives.flatMap((at) => taken[at]),
  }));
}

/** @param {Scene} scene @param {Group} group @param {number} index */
function groupElement({ noun }, { title, frames, anchored }, index) {
  const thumbnails = frames.map((frame) => {
    const thumbnail = button("", `Go to ${noun} ${frame}`, () => showFrame(frame));
    thumbnail.append(h("canvas"), h("span"));
    thumbnail.dataset.frame = `${frame}`;
    thumbnail.classList.toggle("ps-anchored", anchored.includes(frame));
    return thumbnail;
  });
  const legend = title ? [h("legend", {}, title)] : [];
  const element = h("fieldset", {}, ...legend, ...thumbnails);
  element.style.setProperty("--window", windowColour(index));
  return element;
}

/** @param {HTMLElement} thumbnail @param {Scene} scene @param {Side | null} side @param {Map<number, number>} kept */
function paint(thumbnail, scene, side, kept) {
  const frame = Number(thumbnail.dataset.frame);
  const { ctx, width, height } = context(find(thumbnail, "canvas", HTMLCanvasElement));
  const viewport = new Viewport(ctx, fit([0, 0, width, height], scene.aspect), { frame });
  viewport.picture();
  coverSlice(viewport, side);
  drawLabels(viewport);
  thumbnail.ariaCurrent = `${frame === sampledFrameOf(state.frame, side)}`;
  setText(find(thumbnail, "span"), `${frame}: ${kept.get(frame) ?? "none"} kept`);
}
