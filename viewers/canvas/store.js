// What every view draws from. Views change it through `update`, and repaint through `subscribe`.

/** @import { Shown, Side } from "./side.js" */
/** @import { Plane, Point, Scene } from "./types.js" */

import { offline } from "./source.js";

/**
 * @typedef {object} PaneState
 * @property {string} view the user's choice, or "default"
 * @property {number | null} step how far a replay has got; null is the end
 * @property {number | null} depthWindow the one whose slices are on show, in place of a frame
 * @property {boolean} outdated whether the overlay is of older settings
 * @property {Record<string, string>} findings the paths of Why? and Repair, by view
 * @property {Set<number> | null} painted the tokens that the side is set to keep by hand
 * @property {boolean} paintable whether the overlay's tokens are those that the next run will have
 * @property {boolean} undoable
 * @property {boolean} brush whether it is on
 * @property {Shown | null} shown what was last painted
 */

export const SIDES = /** @type {const} */ (["a", "b"]);
export const WHOLE = { scale: 1, x: 0.5, y: 0.5 };
const FIRST_RETRY_MILLISECONDS = 500;
const LONGEST_RETRY_MILLISECONDS = 30_000;

export const state = {
  scene: /** @type {Scene | null} */ (null),
  sides: /** @type {Record<string, Side | null>} */ ({}),
  /** What a side without a current overlay is waiting for. */
  waiting: "",
  /** Null leaves each side at the budget that it was run with. */
  percent: /** @type {number | null} */ (null),
  frame: 0,
  /** Whether scrolling skips the frames that the model never saw. */
  seenOnly: true,
  playing: false,
  /** The label that the verdicts are about. */
  lesion: /** @type {number | null} */ (null),
  /** Which labels are outlined: "all", "chosen" or "none". */
  outline: "all",
  /** Whether the next click on a scan marks a lesion. */
  marking: false,
  /** A point's circle while it is dragged. @type {{x: number, y: number, radius: number} | null} */
  dragged: null,
  /** The side whose three planes take the place of both pictures. @type {string | null} */
  planes: null,
  /** Where the three planes meet. Its slice counts only within the current frame's slab. */
  crosshair: [0, 0, 0],
  /** The viewer's own window on a scan. Null shows what the model saw. */
  window: /** @type {Point | null} */ (null),
  pointer: /** @type {{plane: Plane, point: Point} | null} */ (null),
  /** The frames that have an overview tile. @type {number[]} */
  overviews: [],
  overviewLarge: false,
  opacity: 1,
  /** `x` and `y` are the point in the middle, as shares of the picture. */
  zoom: WHOLE,
};

/** Ways to reach the server, which the page fills in. */
export const actions = {
  /** @type {(percent: number | null) => void} */
  chooseBudget: () => {},
  /** @type {(side: string, tokens: Set<number>) => void} */
  paint: () => {},
  /** @type {(side: string) => void} */
  undo: () => {},
  /** @type {(ends: Point) => void} */
  useWindow: () => {},
  /** @type {(voxel: number[], projected: boolean) => void} */
  mark: () => {},
  /** @type {(label: number, point: number[]) => void} */
  movePoint: () => {},
};

/** @type {Record<string, PaneState>} */
const panes = {};

/** @param {string} name */
export function paneState(name) {
  panes[name] ??= {
    view: "default",
    step: null,
    depthWindow: null,
    outdated: false,
    findings: {},
    painted: null,
    paintable: false,
    undoable: false,
    brush: false,
    shown: null,
  };
  return panes[name];
}

/** @type {[HTMLElement, () => void][]} */
const painters = [];
let scheduled = false;
let awaited = 0;

/** @param {Partial<typeof state>} changes */
export function update(changes = {}) {
  Object.assign(state, changes);
  if (scheduled) return;
  scheduled = true;
  requestAnimationFrame(() => {
    scheduled = false;
    // All are measured first, or the browser would lay the page out again after each paint.
    for (const [, paint] of painters.filter(([element]) => element.offsetWidth)) paint();
  });
}

export const painted = () => !scheduled;
export const isAwaiting = () => awaited > 0;

/** Until `work` has ended, what is on show is not final. @param {Promise<unknown>} work */
export function repaintAfter(work) {
  awaited += 1;
  work.finally(() => {
    awaited -= 1;
    update();
  });
}

/** How often each request has failed in a row. @type {Map<string, number>} */
export const failures = new Map();

/** `retry` a failed request, after a wait that doubles each time. @param {string} path @param {() => unknown} retry */
export function retryLater(path, retry) {
  const count = failures.get(path) ?? 0;
  failures.set(path, count + 1);
  const wait = Math.min(FIRST_RETRY_MILLISECONDS * 2 ** count, LONGEST_RETRY_MILLISECONDS);
  repaintAfter(new Promise((resolve) => setTimeout(resolve, wait)).then(retry));
}

/**
 * `paint` runs after every change, but only while `element` is on show.
 * @param {HTMLElement} element @param {() => void} paint
 */
export function subscribe(element, paint) {
  painters.push([element, paint]);
  resizes.observe(element);
}

const resizes = new ResizeObserver(() => update());
// Gradio switches theme by a class on the body, and canvases do not restyle themselves.
new MutationObserver(() => update()).observe(document.body, { attributeFilter: ["class"] });

/** @param {Scene} scene */
export function showScene(scene) {
  const before = state.scene;
  const sameInput = scene.fingerprint === before?.fingerprint;
  const sameLabels = sameInput && scene.opened === before.opened;
  const middle =
    scene.kind === "volume"
      ? scene.sampled[(scene.sampled.length - 1) >> 1]
      : (scene.first_frame ?? 0);
  update({ scene, sides: {}, playing: false });
  if (!sameInput) {
    update({ overviews: [], overviewLarge: false, zoom: WHOLE, marking: false });
    update({
      seenOnly: true,
      frame: middle,
      crosshair: [middle, scene.height >> 1, scene.width >> 1],
    });
  }
  if (!sameInput || `${scene.scan?.window}` !== `${before.scan?.window}`) update({ window: null });
  if (!sameLabels) update({ outline: scene.outline });
  showFrame(state.frame);
  if (!sameLabels || `${scene.sampled}` !== `${before.sampled}`)
    showLesion(sameLabels ? state.lesion : scene.lesion);
}

export const chosenLabel = () => state.scene?.labels.find(({ value }) => value === state.lesion);

/** Go to a label: where the model saw it, or else to its own slice. @param {number | null} lesion */
export function showLesion(lesion) {
  update({ lesion });
  const [{ scene, zoom }, place] = [state, chosenLabel()?.location];
  if (!scene || !place) return;
  const seen = sampledFrameOf(place.frame);
  // A saved view holds only the frames that the model saw.
  if (seen !== null || offline) update({ frame: seen ?? nearestSampled(place.frame) });
  else update({ frame: place.frame, seenOnly: false });
  update({ crosshair: [place.frame, Math.floor(place.y), Math.floor(place.x)] });
  if (zoom.scale > 1)
    update({ zoom: { ...zoom, x: place.x / scene.width, y: place.y / scene.height } });
}

/** The sampled frame that shows this one, or null. @param {number} frame @param {Side | null} [side] */
export function sampledFrameOf(frame, side) {
  const { sampled = [], slabs = [] } = side?.overlay ?? state.scene ?? {};
  const slab = slabs.findIndex(([first, last]) => first <= frame && frame <= last);
  return sampled.includes(frame) ? frame : (sampled[slab] ?? null);
}

/** @param {string} name @param {Side | null} side */
export function showSide(name, side) {
  Object.assign(paneState(name), { step: null, depthWindow: null });
  update({ sides: { ...state.sides, [name]: side } });
  const overviews = Object.values(state.sides).flatMap((one) => one?.overviews ?? []);
  if (side) update({ overviews });
}

/** @param {number} frame @returns {Point} */
export function frameSize(frame) {
  const { width = 1, height = 1, sizes } = state.scene ?? {};
  return sizes?.[frame] ?? [width, height];
}

/** What users know a frame by: its time, page or number. @param {number} frame */
export function frameLabel(frame, digits = 2) {
  const { seconds, pages, kind } = state.scene ?? {};
  if (!seconds) return `${pages?.[frame] ?? frame + Number(kind === "album")}`;
  const [whole, fraction = ""] = seconds[frame].toFixed(digits).split(".");
  const clock = new Date(1000 * Number(whole)).toISOString().slice(11, 19);
  return `${clock.replace(/^(00:0?|0)/, "")}.${fraction}`.replace(/0*$/, "").replace(/\.$/, "");
}

/** @param {number | null} percent */
export function scrubTo(percent) {
  if (percent === state.percent) return;
  for (const pane of Object.values(panes)) pane.step = null;
  update({ percent });
}

/** The frames that the unpruned run or either side was shown. */
function seenFrames() {
  const own = Object.values(state.sides).flatMap((side) => side?.overlay.sampled ?? []);
  return [...new Set([...(state.scene?.sampled ?? [0]), ...own])].sort((a, b) => a - b);
}

/** @param {number} frame @param {Side | null} [side] */
export function nearestSampled(frame, side) {
  return (side?.overlay.sampled ?? seenFrames()).reduce((best, other) =>
    Math.abs(other - frame) < Math.abs(best - frame) ? other : best,
  );
}

/** @param {number} frame */
export function showFrame(frame) {
  for (const pane of Object.values(panes)) pane.depthWindow = null;
  update({ frame: state.seenOnly ? nearestSampled(frame) : frame, playing: false });
}

export function scrollableFrames() {
  const { scene, seenOnly } = state;
  return !scene ? [0] : seenOnly ? seenFrames() : [...Array(scene.count).keys()];
}

/** @param {number} by */
export function scrollFrames(by) {
  const frames = scrollableFrames();
  const here = frames.indexOf(state.seenOnly ? nearestSampled(state.frame) : state.frame);
  showFrame(frames[clamp(here + by, 0, frames.length - 1)]);
}

/** @param {number} value @param {number} low @param {number} high */
export function clamp(value, low, high) {
  return Math.min(high, Math.max(low, value));
}
