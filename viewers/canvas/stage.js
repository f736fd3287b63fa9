// A canvas that shows the current frame, with a picture's overview tile set apart beside it.

/** @import { Side } from "./side.js" */
/** @import { Point, Rect, Scene } from "./types.js" */

import { context, h } from "./dom.js";
import { hasFailed } from "./images.js";
import { drawLabels } from "./lesions.js";
import { annotate } from "./reading.js";
import { frameLabel, nearestSampled, sampledFrameOf, state } from "./store.js";
import { fit, font, Viewport } from "./viewport.js";
import { zoomed } from "./zoom.js";

const SMALL = 0.27; // the smaller viewport's size, as a share of the larger's
const GAP = 6;
const CAPTION = 16;

export class Stage {
  /** The large one first. @type {Viewport[]} */
  viewports = [];
  /** @type {CanvasImageSource | null} */
  #lastImage = null;

  /** A `thumbnail` has no captions, and does not zoom. @param {string} label */
  constructor(label, thumbnail = false) {
    this.thumbnail = thumbnail;
    this.canvas = h("canvas", { className: "ps-stage", role: "img", ariaLabel: label });
  }

  /**
   * @param {(viewport: Viewport) => void} overlay for each viewport that shows tokens
   * @param {Side | null} [side] whose tokens they are, if it may have its own tiles or frames
   */
  draw(overlay, message = "", side = null) {
    const { ctx, width, height, ink } = context(this.canvas);
    const { scene, frame } = state;
    this.viewports = [];
    if (!scene || !height) return;
    const caption = this.thumbnail ? 0 : CAPTION;
    const own = scene.sizes?.[frame];
    const aspect = own ? own[0] / own[1] : scene.aspect;
    const inset = (side ?? state).overviews.includes(nearestSampled(frame, side));
    const { large, space, small } = arrange(this.#free(width, height), aspect, caption, inset);
    const { rect, clip } = this.thumbnail ? { rect: large, clip: large } : zoomed(large, space);
    const overview = !!small && state.overviewLarge;
    this.viewports.push(new Viewport(ctx, rect, { frame, overview, clip }));
    if (small) this.viewports.push(new Viewport(ctx, small, { frame, overview: !overview }));

    for (const viewport of this.viewports) {
      viewport.clipped(() => this.#paint(viewport, scene, overlay, side));
      ctx.strokeStyle = "#8886"; // or a white page would have no edge
      ctx.lineWidth = 1;
      if (scene.pages.length) ctx.strokeRect(...viewport.clip);
      if (!small || !caption) continue;
      Object.assign(ctx, {
        font: font(11, 400),
        fillStyle: ink,
        textAlign: "left",
        textBaseline: "bottom",
      });
      ctx.fillText(
        viewport.overview ? "Overview tile" : "Detail tiles",
        viewport.clip[0] + 4,
        viewport.clip[1] - 2,
      );
    }
    const top = /** @type {Point} */ ([clip[0] + clip[2] / 2, clip[1] + 20]);
    const said = hasFailed(frame) ? "The picture did not load. Trying again" : message;
    if (said) this.viewports[0].plate(said, top, { anchor: [0.5, 0], size: 13, pad: 8 });
  }

  /** Several frames side by side. @param {number[]} frames @param {(viewport: Viewport) => void} overlay */
  drawSheet(frames, overlay) {
    const { ctx, width, height } = context(this.canvas);
    const [[left, top, across, down], aspect] = [
      this.#free(width, height),
      state.scene?.aspect ?? 1,
    ];
    /** @param {number} columns */
    const widthWith = (columns) =>
      Math.min(across / columns, (aspect * down) / Math.ceil(frames.length / columns));
    const columns = frames
      .map((_, at) => at + 1)
      .reduce((a, b) => (widthWith(b) > widthWith(a) ? b : a));
    const [w, h] = [widthWith(columns), widthWith(columns) / aspect];
    const x = left + (across - columns * w) / 2;
    const y = top + (down - Math.ceil(frames.length / columns) * h) / 2;
    this.viewports = frames.map((frame, at) => {
      const [column, row] = [at % columns, Math.floor(at / columns)];
      const rect = fit([x + column * w + 1, y + row * h + 1, w - 2, h - 2], aspect);
      const viewport = new Viewport(ctx, rect, { frame });
      viewport.clipped(() => {
        viewport.picture();
        ctx.globalAlpha = state.opacity;
        overlay(viewport);
        ctx.globalAlpha = 1;
        drawLabels(viewport);
        viewport.plate(frameLabel(frame), [rect[0], rect[1] + rect[3]], {
          anchor: [0, 1],
          size: 11,
        });
      });
      return viewport;
    });
  }

  /** Where no tools float, as the styles say. @param {number} width @param {number} height @returns {Rect} */
  #free(width, height) {
    const style = getComputedStyle(this.canvas);
    const [top, right] = ["top", "right"].map(
      (edge) => Number.parseFloat(style.getPropertyValue(`--tools-${edge}`)) || 0,
    );
    return [0, top, width - right, height - top];
  }

  /**
   * @param {Viewport} viewport @param {Scene} scene
   * @param {(viewport: Viewport) => void} overlay @param {Side | null} side
   */
  #paint(viewport, scene, overlay, side) {
    // While the next frame of a playing clip loads, the last one stays up.
    this.#lastImage = viewport.picture(state.playing ? this.#lastImage : null);
    const seen = sampledFrameOf(state.frame, side);
    viewport.ctx.globalAlpha = state.opacity;
    if (seen !== null || scene.kind === "video") {
      viewport.frame = seen ?? nearestSampled(state.frame, side);
      overlay(viewport);
    } else {
      viewport.hatch([0, 0, ...viewport.size]);
    }
    viewport.ctx.globalAlpha = 1;
    const remark =
      this.thumbnail && seen !== null ? "" : remarkOn(scene, side, seen, viewport.frame);
    const own = new Viewport(viewport.ctx, viewport.rect, { ...viewport, frame: state.frame });
    drawLabels(own);
    const [x, y, , height] = viewport.clip;
    if (remark) viewport.plate(remark, [x + 4, y + height - 26], { anchor: [0, 1], pad: 6 });
    if (scene.scan && !this.thumbnail && viewport === this.viewports[0]) annotate(own);
  }

  /** The viewport and source pixel under a pointer, or null. @param {MouseEvent} event */
  locate(event) {
    for (const viewport of this.viewports) {
      const point = viewport.locate(event.offsetX, event.offsetY);
      if (point) return { viewport, point };
    }
    return null;
  }
}

/**
 * @param {Scene} scene @param {Side | null} side
 * @param {number | null} seen @param {number} drawn whose overlay is on show
 */
function remarkOn(scene, side, seen, drawn) {
  const { kind } = scene;
  const { sampled, slabs } = side?.overlay ?? scene;
  if (seen === null)
    return `Never seen by the model${kind === "video" ? `; the overlay is that of ${frameLabel(drawn)}` : ""}`;
  const [first, last] = slabs[sampled.indexOf(seen)] ?? [];
  if (first === last) return "";
  // The picture is the scene's projection, which is thinner than a side's that has fewer slabs.
  if (slabs.length !== scene.slabs.length) return `Part of slices ${first}–${last}`;
  return `${seen === state.frame ? "The highest values" : "One"} of slices ${first}–${last}`;
}

/**
 * The large viewport, the space that it can zoom into, and any small one beside or below it.
 * @param {Rect} free @param {number} aspect @param {number} caption
 * @param {boolean} inset whether there is an overview tile
 * @returns {{large: Rect, space: Rect, small?: Rect}}
 */
function arrange(free, aspect, caption, inset) {
  if (!inset) return { large: fit(free, aspect), space: free };
  const [, top, width, height] = free;
  const beside = Math.min((width - GAP) / (1 + SMALL), (height - caption) * aspect);
  const above = Math.min(width, ((height - 2 * caption - GAP) * aspect) / (1 + SMALL));
  const stacked = above > beside;
  const sizes = [1, 1 / aspect, SMALL, SMALL / aspect];
  const [w, h, smallW, smallH] = sizes.map((share) => Math.floor(share * Math.max(beside, above)));
  const x = Math.round((width - w - (stacked ? 0 : GAP + smallW)) / 2);
  const y = top + Math.round((height + caption - h - (stacked ? GAP + caption + smallH : 0)) / 2);
  const start = top + caption;
  return {
    large: [x, y, w, h],
    space: stacked ? [0, start, width, y + h - start] : [0, start, x + w, height - caption],
    small: stacked ? [x, y + h + GAP + caption, smallW, smallH] : [x + w + GAP, y, smallW, smallH],
  };
}
