// What every view draws from. Views change it through `update`, and repaint through `subscribe`.

export const SIDES = ["a", "b"];

export const state = {
  scene: null, // the input
  sides: { a: null, b: null }, // each a Side, once its method has run
  waiting: "", // what a side without an overlay is waiting for
  percent: 20,
  frame: 0,
  seenOnly: true, // whether scrolling skips the frames that the model never saw
  playing: false,
  label: "all", // which labels of the mask are outlined
  hasOverview: false,
  overviewLarge: false,
  steps: { a: null, b: null }, // how far a replay has got; null is the end
  curves: null,
};

// Ways to reach the server, filled in by bus.js.
export const actions = { paint() {}, chooseBudget() {} };

const painters = new Map();
let scheduled = false;

export function update(changes = {}) {
  Object.assign(state, changes);
  if (scheduled) return;
  scheduled = true;
  requestAnimationFrame(() => {
    scheduled = false;
    for (const [element, paint] of painters) {
      if (element.isConnected && element.offsetWidth) paint();
    }
  });
}

export const painted = () => !scheduled;

// `paint` runs after every change, but only while `element` is on show.
export function subscribe(element, paint) {
  painters.set(element, paint);
  resizes.observe(element);
}

const resizes = new ResizeObserver(() => update());
// Gradio switches theme by a class on the body, and canvases do not restyle themselves.
new MutationObserver(() => update()).observe(document.body, { attributeFilter: ["class"] });

export function nearestSampled(frame) {
  return state.scene.sampled.reduce((best, other) =>
    Math.abs(other - frame) < Math.abs(best - frame) ? other : best,
  );
}

export function showFrame(frame) {
  update({ frame: state.seenOnly ? nearestSampled(frame) : frame, playing: false });
}

export function scrollableFrames() {
  return state.seenOnly ? state.scene.sampled : [...Array(state.scene.count).keys()];
}

export function scrollFrames(by) {
  const frames = scrollableFrames();
  const here = frames.indexOf(state.seenOnly ? nearestSampled(state.frame) : state.frame);
  showFrame(frames[clamp(here + by, 0, frames.length - 1)]);
}

export function clamp(value, low, high) {
  return Math.min(high, Math.max(low, value));
}
