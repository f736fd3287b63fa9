// Frames, sections, their values and their outlines: fetched once each, and kept while in use.

/** @import { Plane, Point, Section } from "./types.js" */

import { h } from "./dom.js";
import { address, get, getBytes, offline } from "./source.js";
import { failures, repaintAfter, retryLater, state } from "./store.js";

const AHEAD = 8;
/** @type {Section} */
const FRAME = { into: 0, down: 1, across: 2, flipped: false, letters: "" };

export const framePlane = () => state.scene?.plane ?? "axial";

/** @param {Plane} plane */
export const sectionOf = (plane) => state.scene?.scan?.sections[plane] ?? FRAME;

/** How many slices, rows and columns there are. */
export function extent() {
  const { count = 1, height = 1, width = 1 } = state.scene ?? {};
  return [count, height, width];
}

/**
 * A look-up that gives null until `load` has finished. Everything repaints when it has.
 * @template T @param {number} most how many are kept @param {(path: string) => Promise<T>} load
 */
function loader(most, load) {
  /** @type {Map<string, {value: T | null}>} */
  const kept = new Map();
  /** @param {string} part @param {number} index @param {Plane} plane */
  return (part, index, plane) => {
    const path = `${state.scene?.path}/${part}/${plane}/${index}`;
    const entry = kept.get(path) ?? { value: null };
    if (!kept.delete(path)) {
      const loading = load(path).then((value) => Object.assign(entry, { value }));
      const retry = () => retryLater(path, () => kept.delete(path));
      repaintAfter(loading.then(() => failures.delete(path), retry));
    }
    kept.set(path, entry);
    if (kept.size > most) kept.delete([...kept.keys()][0]);
    return entry.value;
  };
}

const images = loader(400, (path) => {
  const image = h("img", { src: address(path) });
  return /** @type {Promise<HTMLImageElement>} */ (
    new Promise((resolve, onerror) =>
      Object.assign(image, { onload: () => resolve(image), onerror }),
    )
  );
});
const values = loader(128, async (path) => new Float32Array(await getBytes(path)));
const outlines = loader(400, async (path) => {
  /** @type {Record<string, string>} */
  const found = await get(path);
  return new Map(Object.entries(found).map(([label, line]) => [Number(label), new Path2D(line)]));
});
/** @type {WeakMap<Float32Array, {window: Point, canvas: HTMLCanvasElement}>} */
const shaded = new WeakMap();

/** In the viewer's own window if there is one, and else as the model is given it. @param {number} index @param {Plane} plane */
export function frameImage(index, plane = framePlane()) {
  const found = state.window && frameValues(index, plane);
  return found && state.window
    ? inWindow(found, plane, state.window)
    : images("frames", index, plane);
}

/** @param {number} index */
export const hasFailed = (index) =>
  failures.has(`${state.scene?.path}/frames/${framePlane()}/${index}`);

/** A scan's own numbers, row by row. @param {number} index @param {Plane} plane */
export function frameValues(index, plane = framePlane()) {
  return offline || !state.scene?.scan ? null : values("values", index, plane);
}

/** By label. @param {number} index @param {Plane} plane */
export function frameOutlines(index, plane = framePlane()) {
  return state.scene?.labels.length ? outlines("outlines", index, plane) : null;
}

/** @param {Float32Array} numbers @param {Plane} plane @param {Point} window */
function inWindow(numbers, plane, window) {
  const earlier = shaded.get(numbers);
  if (earlier?.window === window) return earlier.canvas;
  const width = extent()[sectionOf(plane).across];
  const canvas = earlier?.canvas ?? h("canvas", { width, height: numbers.length / width });
  const image = new ImageData(canvas.width, canvas.height);
  const [black, white] = state.scene?.scan?.inverted ? [window[1], window[0]] : window;
  const [pixels, scale] = [image.data, 255 / (white - black)];
  for (let at = 0; at < numbers.length; at++) {
    pixels[4 * at] = pixels[4 * at + 1] = pixels[4 * at + 2] = (numbers[at] - black) * scale;
    pixels[4 * at + 3] = 255;
  }
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  shaded.set(numbers, { window, canvas });
  return canvas;
}

/** Fetch the frames that a scroll or a play would reach next. */
export function preload() {
  const { scene, frame, seenOnly, playing } = state;
  if (!scene) return;
  const wanted = [...scene.sampled];
  if (playing || !seenOnly) {
    const last = Math.min(scene.count - 1, frame + AHEAD);
    const first = playing ? frame : Math.max(0, frame - AHEAD);
    for (let index = first; index <= last; index++) wanted.push(index);
  }
  for (const index of wanted) {
    images("frames", index, scene.plane);
    if (state.window) frameValues(index);
    frameOutlines(index);
  }
}
