// @ts-nocheck
// The depth strip: tokens kept on each sampled frame, with any depth windows and change curve.

import { context, h, rebuild } from "./dom.js";
import { box, key, shape } from "./legend.js";
import { palette, rgba } from "./palette.js";
import { Selection } from "./selection.js";
import { clamp, frameLabel, showFrame, state } from "./store.js";
import { drawShape, font } from "./viewport.js";

const HEADER = 12;
const FOOTER = 14;
const BAR_COLOURS = { anchor: palette.anchor, retrieved: palette.retrieved, kept: "#8a93a3" };

export class Strip {
  #frames = []; // one for each bar; where tokens hold a pair of frames, the first
  caption = h("div", { className: "ps-legend" });
  canvas = h("canvas", {
    className: "ps-strip",
    role: "img",
    title: "Tokens kept on each sampled slice or frame. Click to go there.",
    onclick: (event) => {
      const slot = Math.floor((event.offsetX / this.canvas.clientWidth) * this.#frames.length);
      showFrame(this.#frames[clamp(slot, 0, this.#frames.length - 1)]);
    },
  });

  draw(shown) {
    this.canvas.hidden = this.caption.hidden = !(state.scene?.count > 1) || state.scene.kind === "album";
    if (this.canvas.hidden) return;
    const { side, selection } = shown ?? {};
    this.#frames = side ? [...new Set(side.tokens.map(({ frame }) => frame))] : state.scene.sampled;
    const { ctx, width, height, ink } = context(this.canvas);
    const chart = { ctx, ink, frames: this.#frames, slot: width / this.#frames.length, floor: height - FOOTER };
    Object.assign(ctx, { font: font(10, 400), textAlign: "center", textBaseline: "middle" });
    const depth = selection?.depth;
    if (depth) drawWindows(chart, depth.windows);
    if (selection) drawBars(chart, shown, depth);
    if (depth) drawChange(chart, depth.change);
    drawAxis(chart, height, (side?.overlay ?? state.scene).sampled);
    const { noun } = state.scene;
    const keys = () => [
      key("depth window, and its anchors", box("none", rgba(palette.anchor, 0.6))),
      key(`representative ${noun}`, shape("diamond", palette.kept, 3.5)),
      key(`change between ${noun}s`, shape("square", palette.unseen, 2.5)),
    ];
    rebuild(this.caption, [noun, !depth], () => [h("span", {}, `Bars: tokens kept on each ${noun}`), ...(depth ? keys() : [])]);
  }
}

function drawWindows({ ctx, ink, slot, floor }, windows) {
  for (const { first, last, budget } of windows) {
    const [x, width] = [first * slot + 1, (last - first + 1) * slot - 2];
    ctx.fillStyle = rgba(palette.anchor, 0.13);
    ctx.fillRect(x, 0, width, floor);
    ctx.fillRect(x, 0, width, HEADER - 1);
    ctx.fillStyle = ink;
    ctx.fillText(width > 62 ? `${budget} anchors` : `${budget}`, x + width / 2, HEADER / 2);
  }
}

function drawBars({ ctx, ink, frames, slot, floor }, { side, selection, steps, data }, depth) {
  const count = (chosen) => {
    const counts = frames.map(() => ({ anchor: 0, retrieved: 0, kept: 0, all: 0 }));
    for (const token of chosen.kept) {
      const bar = counts[frames.indexOf(side.tokens[token].frame)];
      bar[chosen.roles[token]] += 1;
      bar.all += 1;
    }
    return counts;
  };
  // Scaled to the final selection, so that the bars grow during a replay.
  const final = steps?.noun === "Pick" ? new Selection(data.selection, steps.last) : selection;
  const counts = count(selection);
  const most = Math.max(1, ...[...counts, ...count(final)].map(({ all }) => all));
  const unit = (floor - (depth ? HEADER : 0) - 11) / most;
  const representatives = new Set(depth?.windows.flatMap((window) => window.representatives));
  counts.forEach((kept, tile) => {
    let top = floor;
    for (const [role, colour] of Object.entries(BAR_COLOURS)) {
      top -= kept[role] * unit;
      ctx.fillStyle = colour;
      ctx.fillRect((tile + 0.25) * slot, top, slot / 2, kept[role] * unit);
    }
    ctx.fillStyle = ink;
    if (slot >= 16) ctx.fillText(kept.all, (tile + 0.5) * slot, top - 5);
    if (representatives.has(tile)) drawShape(ctx, "diamond", (tile + 0.5) * slot, floor - 5, 3, palette.kept);
  });
}

function drawChange({ ctx, slot, floor }, change) {
  const peak = Math.max(1e-9, ...change);
  const points = change.map((value, gap) => [(gap + 1) * slot, floor - 2 - (value / peak) * (floor - HEADER - 6)]);
  Object.assign(ctx, { strokeStyle: palette.unseen, fillStyle: palette.unseen, lineWidth: 1.25 });
  if (points.length) ctx.stroke(new Path2D(`M${points.join(" L")}`));
  for (const [x, y] of points) ctx.fillRect(x - 2, y - 2, 4, 4);
}

function drawAxis({ ctx, ink, frames, slot, floor }, height, sampled) {
  const { seconds } = state.scene;
  const digits = seconds && seconds[frames.at(-1)] - seconds[frames[0]] < 2 * frames.length ? 1 : 0;
  const every = Math.ceil((seconds ? 36 : 26) / slot);
  const seen = sampled.includes(state.frame);
  frames.forEach((frame, index) => {
    const current = seen && frame === frames.findLast((first) => first <= state.frame);
    ctx.fillStyle = current ? ink : "#8a93a355";
    ctx.fillRect(index * slot + 1, floor, slot - 2, current ? 2.5 : 1);
    Object.assign(ctx, { fillStyle: ink, font: font(10, current ? 700 : 400) });
    if (index % every === 0) ctx.fillText(frameLabel(frame, digits), Math.max(12, (index + 0.5) * slot), height - 5);
  });
}
