// Zoom and pan. One setting serves every picture, which is what links the sides.

/** @import { Point, Rect } from "./types.js" */
/** @import { Viewport } from "./viewport.js" */

import { button, h, setText } from "./dom.js";
import { clamp, state, subscribe, update, WHOLE } from "./store.js";

const MOST_ZOOM = 16;

export function zoomControl() {
  const further = button("−", "Zoom out", () => zoomBy(1 / 1.5));
  const whole = button("", "Show the whole picture", () => update({ zoom: WHOLE }));
  const closer = button("+", "Zoom in", () => zoomBy(1.5));
  const group = { className: "ps-switch ps-zoom", role: "group", ariaLabel: "Zoom" };
  const element = h("div", group, further, whole, closer);
  subscribe(element, () => {
    further.disabled = state.zoom.scale === 1;
    closer.disabled = state.zoom.scale === MOST_ZOOM;
    setText(whole, `${state.zoom.scale.toFixed(1)}×`);
  });
  return element;
}

/**
 * Where the whole picture lies when zoomed, and the part of `space` that it covers.
 * @param {Rect} fitted @param {Rect} space @returns {{rect: Rect, clip: Rect}}
 */
export function zoomed(fitted, space) {
  const { scale, x, y } = state.zoom;
  const [across, down] = [x, y].map((middle, axis) => {
    const [start, room, size] = [space[axis], space[axis + 2], fitted[axis + 2] * scale];
    const centre = fitted[axis] + fitted[axis + 2] / 2;
    // Until it fills the space it grows in place, and from then on it leaves no gap.
    const wanted = size > room ? start + room / 2 - middle * size : centre - size / 2;
    const ends = [start, start + room - size];
    const at = Math.round(clamp(wanted, Math.min(...ends), Math.max(...ends)));
    return { at, size, from: Math.max(at, start), length: Math.min(size, room) };
  });
  return {
    rect: [across.at, down.at, across.size, down.size],
    clip: [across.from, down.from, across.length, down.length],
  };
}

/** About the middle. @param {number} factor */
export function zoomBy(factor) {
  const scale = clamp(state.zoom.scale * factor, 1, MOST_ZOOM);
  update({ zoom: scale === 1 ? WHOLE : { ...state.zoom, scale } });
}

/** The pixel under `point` of the canvas stays there. @param {number} factor @param {Viewport} viewport @param {Point} point */
export function zoomAt(factor, viewport, point) {
  const scale = clamp(state.zoom.scale * factor, 1, MOST_ZOOM);
  const [x, y] = middleOf(viewport).map((middle, axis) => {
    const under = (point[axis] - viewport.rect[axis]) / viewport.rect[axis + 2];
    return under + ((middle - under) * state.zoom.scale) / scale;
  });
  update({ zoom: scale === 1 ? WHOLE : { scale, x, y } });
}

/** From where `viewport` stood when the drag began. @param {Viewport} viewport @param {Point} by */
export function pan(viewport, by) {
  const [x, y] = middleOf(viewport).map(
    (middle, axis) => middle - by[axis] / viewport.rect[axis + 2],
  );
  update({ zoom: { ...state.zoom, x, y } });
}

/** @param {Viewport} viewport */
function middleOf({ rect, clip }) {
  return [0, 1].map((axis) => (clip[axis] + clip[axis + 2] / 2 - rect[axis]) / rect[axis + 2]);
}
