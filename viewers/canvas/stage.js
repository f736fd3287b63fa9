// A canvas that shows the current frame, with a picture's overview tile set apart beside it.

import { context, h } from "./dom.js";
import { nearestSampled, scrollFrames, state } from "./store.js";
import { Viewport, fit, font } from "./viewport.js";

const SMALL = 0.34; // the smaller viewport's size, as a share of the larger's
const GAP = 8;
const CAPTION = 16;
const WHEEL_STEP = 40;
const SCROLL_KEYS = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1, PageDown: -5, PageUp: 5 };

export class Stage {
  viewports = [];
  #lastImage = null;
  #wheel = 0;

  constructor(label) {
    this.canvas = h("canvas", { className: "ps-stage", tabIndex: 0, role: "img", "aria-label": label });
    this.canvas.addEventListener("wheel", (event) => this.#onWheel(event), { passive: false });
    this.canvas.addEventListener("keydown", (event) => {
      if (state.scene?.count > 1 && event.key in SCROLL_KEYS && !event.shiftKey) {
        event.preventDefault();
        scrollFrames(SCROLL_KEYS[event.key]);
      }
    });
  }

  #onWheel(event) {
    if (!(state.scene?.count > 1) || event.ctrlKey) return;
    event.preventDefault();
    // A touchpad sends many small movements where a wheel sends one notch.
    this.#wheel += event.deltaMode ? WHEEL_STEP * Math.sign(event.deltaY) : event.deltaY;
    if (Math.abs(this.#wheel) < WHEEL_STEP) return;
    scrollFrames(Math.sign(this.#wheel));
    this.#wheel = 0;
  }

  // `overlay` is called for each viewport that shows tokens, once its picture is drawn.
  draw(overlay, message = "") {
    const { ctx, width, height, ink } = context(this.canvas);
    const { scene, frame } = state;
    this.viewports = [];
    if (!scene) return;
    const margin = scene.kind === "volume" ? 15 : 0;
    const rects = arrange([margin, margin, width - 2 * margin, height - 2 * margin], scene.aspect);
    rects.forEach((rect, index) => {
      const overview = rects.length > 1 && (index === 0) === state.overviewLarge;
      const viewport = new Viewport(ctx, rect, { frame, overview });
      // While the next frame of a playing clip loads, the last one stays up.
      this.#lastImage = viewport.picture(state.playing ? this.#lastImage : null);
      this.#cover(viewport, overlay);
      if (scene.kind === "volume" && index === 0) viewport.orientation(ink);
      if (rects.length > 1) {
        Object.assign(ctx, { font: font(11, 400), fillStyle: ink, textAlign: "left", textBaseline: "bottom" });
        ctx.fillText(overview ? "Overview tile" : "Detail tiles", rect[0], rect[1] - 2);
      }
      if (message && index === 0) {
        viewport.plate(message, [rect[0] + rect[2] / 2, rect[1] + 10], { anchor: [0.5, 0], size: 13, pad: 8 });
      }
    });
  }

  #cover(viewport, overlay) {
    const { scene, frame } = state;
    const [x, y, , height] = viewport.rect;
    const seen = scene.sampled.includes(frame);
    if (seen || scene.kind === "video") {
      viewport.frame = nearestSampled(frame);
      viewport.clipped(() => overlay(viewport));
      this.viewports.push(viewport);
    } else {
      viewport.hatch([0, 0, ...viewport.size]);
    }
    viewport.outlines();
    if (seen) return;
    const borrowed = scene.kind === "video" ? `; the overlay is frame ${viewport.frame}'s` : "";
    viewport.plate(`Never seen by the model${borrowed}`, [x + 6, y + height - 6], { anchor: [0, 1], pad: 6 });
  }

  // The viewport and source pixel under a pointer event, or null.
  locate(event) {
    for (const viewport of this.viewports) {
      const point = viewport.locate(event.offsetX, event.offsetY);
      if (point) return { viewport, point };
    }
    return null;
  }
}

export function contains([x0, y0, x1, y1], [x, y]) {
  return x >= x0 && x < x1 && y >= y0 && y < y1;
}

// One rectangle, or a large and a small one, beside or above each other as the space favours.
function arrange(space, aspect) {
  if (!state.hasOverview) return [fit(space, aspect)];
  const [left, top, width, height] = space;
  const beside = Math.min((width - GAP) / (1 + SMALL), (height - CAPTION) * aspect);
  const above = Math.min(width, ((height - 2 * CAPTION - GAP) * aspect) / (1 + SMALL));
  const large = Math.max(beside, above);
  const [w, h, smallW, smallH] = [1, 1 / aspect, SMALL, SMALL / aspect].map((s) => Math.floor(s * large));
  const stacked = above > beside;
  const x = Math.round(left + (width - w - (stacked ? 0 : GAP + smallW)) / 2);
  const y = Math.round(top + (height + CAPTION - h - (stacked ? GAP + CAPTION + smallH : 0)) / 2);
  const small = stacked ? [x, y + h + GAP + CAPTION] : [x + w + GAP, y];
  return [[x, y, w, h], [...small, smallW, smallH]];
}
