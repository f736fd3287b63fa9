// A scan in three planes at true aspect, linked by a crosshair, with one side's overlay on all.

/** @import { Side } from "./side.js" */
/** @import { Box, Glyph, Plane, Point, Scene } from "./types.js" */

import { button, context, h, setText } from "./dom.js";
import { onDrag, onWheel } from "./gestures.js";
import { extent, sectionOf } from "./images.js";
import { box, hatched, key, shape } from "./legend.js";
import { drawLabels } from "./lesions.js";
import { positionText } from "./navigator.js";
import { paintDrawing } from "./painter.js";
import { palette, rgba, VEILS } from "./palette.js";
import { annotate, beginWindowing, followPointer, voxelAt } from "./reading.js";
import { actions, clamp, SIDES, sampledFrameOf, state, subscribe, update } from "./store.js";
import { fit, Viewport } from "./viewport.js";

/** @type {Record<string, [Glyph, string]>} */
const KEPT_MARKS = {
  kept: ["square", palette.border],
  anchor: ["diamond", palette.anchor],
  retrieved: ["triangle", palette.retrieved],
};
/** @type {Record<string, number>} */
const STEPS = { ArrowUp: 1, ArrowRight: 1, ArrowDown: -1, ArrowLeft: -1 };
/** @type {Plane[]} */
const PLANES = ["axial", "coronal", "sagittal"];
const CROSSHAIR_GAP = 14;

function crosshair() {
  const [depth, row, column] = state.crosshair;
  return [sampledFrameOf(depth) === state.frame ? depth : state.frame, row, column];
}

/** @param {Scene} scene @param {number[]} voxel */
function moveCrosshair(scene, voxel) {
  const [frame, row, column] = voxel.map((at, axis) => clamp(at, 0, extent()[axis] - 1));
  const seenOnly = state.seenOnly && scene.sampled.includes(frame);
  update({ frame, seenOnly, crosshair: [frame, row, column] });
}

/** It takes the place of both sides' pictures, while `state.planes` names a side. @param {HTMLElement} element @param {HTMLElement} parent */
export function mount(element, parent) {
  const kept = Object.entries(KEPT_MARKS).map(([role, mark]) => key(role, shape(...mark, 4)));
  const others = [key("merged", box("none", "#70737a")), key("dropped"), hatched()];
  const switches = SIDES.map((name) =>
    button("", `Show side ${name.toUpperCase()}`, () => update({ planes: name })),
  );
  const views = PLANES.map((plane) => new PlaneView(plane));
  element.append(
    h(
      "div",
      { className: "ps-toolbar" },
      h("div", { className: "ps-switch", role: "group", ariaLabel: "Side" }, ...switches),
      h("div", { className: "ps-legend" }, ...kept, ...others),
      button("Back to both sides", "", () => update({ planes: null })),
    ),
    h("div", { className: "ps-planes" }, ...views.map(({ figure }) => figure)),
  );
  subscribe(parent, () => {
    const { scene, sides, planes } = state;
    element.hidden = !planes || !scene?.scan;
    if (!planes || !scene?.scan) return;
    for (const [at, name] of SIDES.entries()) {
      setText(switches[at], `${name.toUpperCase()}: ${sides[name]?.title ?? "…"}`);
      switches[at].ariaPressed = `${name === planes}`;
    }
    // The two sections through a thin scan are larger one above the other.
    const [depth, , width] = extent().map((count, axis) => count * (scene.spacing?.[axis] ?? 1));
    element.classList.toggle("ps-thin", scene.plane === "axial" && 2 * depth < width);
    for (const view of views) view.paint(scene, sides[planes]);
  });
}

class PlaneView {
  /** @type {Viewport | null} */
  #viewport = null;
  /** @type {CanvasImageSource | null} */
  #lastImage = null;
  #caption = h("figcaption");

  /** @param {Plane} plane */
  constructor(plane) {
    const ariaLabel = `${plane} view; the wheel and arrow keys move through it`;
    this.plane = plane;
    this.canvas = h("canvas", { tabIndex: 0, role: "img", ariaLabel });
    this.figure = h("figure", {}, this.canvas, this.#caption);
    followPointer(this.canvas, (event) => this.#locate(event));
    onDrag(this.canvas, (start) => {
      if (start.button || start.shiftKey) return { move: beginWindowing() };
      this.#goTo(start);
      return {
        move: (_, event) => this.#goTo(event),
        click: () => state.marking && actions.mark(crosshair(), plane === state.scene?.plane),
      };
    });
    onWheel(this.canvas, (by) => this.#step(by));
    this.canvas.onkeydown = (event) => {
      if (!(event.key in STEPS)) return;
      event.preventDefault();
      this.#step(STEPS[event.key]);
    };
  }

  /** @param {number} by */
  #step(by) {
    const [voxel, { into }] = [crosshair(), sectionOf(this.plane)];
    if (state.scene) moveCrosshair(state.scene, voxel.with(into, voxel[into] + by));
  }

  /** @param {MouseEvent} event */
  #locate(event) {
    const viewport = this.#viewport;
    const point = viewport?.locate(event.offsetX, event.offsetY);
    return viewport && point ? { viewport, point } : null;
  }

  /** @param {MouseEvent} event */
  #goTo(event) {
    const found = this.#locate(event);
    if (found && state.scene) moveCrosshair(state.scene, voxelAt(found.viewport, found.point));
  }

  /** @param {Scene} scene @param {Side | null} side */
  paint(scene, side) {
    const { ctx, width, height } = context(this.canvas);
    const [{ plane }, voxel, spacing] = [this, crosshair(), scene.spacing ?? [1, 1, 1]];
    const { into, across, down, flipped, letters } = sectionOf(plane);
    /** @type {Point} */
    const size = [extent()[across], extent()[down]];
    const aspect = (size[0] * spacing[across]) / (size[1] * spacing[down]);
    const rect = fit([0, 0, width, height], aspect);
    const viewport = new Viewport(ctx, rect, {
      frame: into ? voxel[into] : state.frame,
      plane,
      size,
    });
    this.#viewport = viewport;
    this.#lastImage = viewport.picture(into === 0 ? null : this.#lastImage);
    ctx.globalAlpha = state.opacity;
    if (into === 0) coverSlice(viewport, side);
    else coverSection(viewport, scene, side);
    ctx.globalAlpha = 1;
    drawLabels(viewport);
    const y = flipped ? size[1] - 1 - voxel[down] : voxel[down];
    drawCrosshair(viewport, [voxel[across] + 0.5, y + 0.5]);
    annotate(viewport);
    const place = [positionText(), `row ${voxel[1]}`, `column ${voxel[2]}`][into];
    setText(this.#caption, letters ? `${plane}, ${place}` : place);
  }
}

/** @param {Viewport} viewport @param {Side | null} side */
export function coverSlice(viewport, side) {
  const [shown, frame] = [side?.show("tokens"), sampledFrameOf(viewport.frame, side)];
  if (frame === null) return viewport.hatch([0, 0, ...viewport.size]);
  if (!shown) return;
  const sampled = new Viewport(viewport.ctx, viewport.rect, { frame });
  sampled.clipped(() =>
    paintDrawing(sampled, shown.data.drawing, (token) => shown.selection.keeps(token)),
  );
}

/**
 * Each sampled slice or slab is a band as thick as it is. Elsewhere, the model saw nothing.
 * @param {Viewport} viewport @param {Scene} scene @param {Side | null} side
 */
function coverSection(viewport, scene, side) {
  const { count, crop } = scene;
  const { sampled, slabs } = side?.overlay ?? scene;
  const { into, across, flipped } = sectionOf(viewport.plane);
  const [along, through] = into === 1 ? [0, 1] : [1, 0];
  /** From `start` to `end` on the slices from `first` up to `stop`. @type {(...edges: Box) => Box} */
  const place = (start, end, first, stop) => {
    if (across === 0) return [first, start, stop, end];
    return flipped ? [start, count - stop, end, count - first] : [start, first, end, stop];
  };
  const [at, length] = [viewport.frame + 0.5, extent()[2 - along]];
  if (at < crop[through] || at >= crop[through + 2])
    return viewport.hatch(place(0, length, 0, count), 0.4);
  const bands = sampled.map((frame, index) => slabs[index] ?? [frame, frame]);
  [[-1, -1], ...bands].forEach(([, last], index) => {
    viewport.hatch(place(crop[along], crop[along + 2], last + 1, bands[index]?.[0] ?? count), 0.4);
  });
  viewport.hatch(place(0, crop[along], 0, count), 0.4);
  viewport.hatch(place(crop[along + 2], length, 0, count), 0.4);

  const selection = side?.selection;
  if (!side || !selection) return;
  for (const { id, frames, box, overview } of side.tokens) {
    if (overview || at < box[through] || at >= box[through + 2]) continue;
    const [role, mark] = [selection.roles[id], KEPT_MARKS[selection.roles[id]]];
    for (const [first, last] of frames.map((frame) => bands[sampled.indexOf(frame)])) {
      const band = place(box[along], box[along + 2], first, last + 1);
      // A thick band is left clear, so that what it kept can be seen.
      const thickness = viewport.place(band)[across === 0 ? 2 : 3];
      if (mark && thickness > 12) viewport.stroke(band, mark[1], 1.5);
      else viewport.fill(band, mark ? rgba(mark[1], 0.6) : VEILS[role]);
      if (mark) viewport.glyph(band, ...mark);
    }
  }
}

/** With a gap, which leaves the point itself clear. @param {Viewport} viewport @param {Point} point */
function drawCrosshair(viewport, point) {
  const [left, top, width, height] = viewport.rect;
  const [[x, y], colour] = [viewport.centre([...point, ...point]), rgba(palette.labels[0], 0.75)];
  viewport.clipped(() => {
    for (const way of [-1, 1]) {
      viewport.line([x + way * CROSSHAIR_GAP, y], [left + way * 2 * width, y], colour, 1);
      viewport.line([x, y + way * CROSSHAIR_GAP], [x, top + way * 2 * height], colour, 1);
    }
  });
}
