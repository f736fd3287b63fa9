// The current slice or frame, which every picture shares.

import { button, h, setText } from "./dom.js";
import { frameImage, preload } from "./images.js";
import { offline } from "./source.js";
import {
  frameLabel,
  nearestSampled,
  scrollableFrames,
  showFrame,
  state,
  subscribe,
  update,
} from "./store.js";

/** A slider over the frames that scrolling reaches. @param {string} id @param {HTMLElement} parent which is on show even while this is not */
export function frameSlider(id, parent) {
  const slider = h("input", { id, type: "range", min: "0", ariaLabel: "Slice or frame" });
  slider.oninput = () => showFrame(scrollableFrames()[slider.valueAsNumber]);
  subscribe(parent, () => {
    preload();
    const scrollable = scrollableFrames();
    slider.max = `${scrollable.length - 1}`;
    slider.valueAsNumber = state.seenOnly
      ? scrollable.indexOf(nearestSampled(state.frame))
      : state.frame;
    slider.ariaValueText = positionText();
  });
  return slider;
}

/** That slider with its label, for pictures that have no timeline. @param {string} id @param {HTMLElement} parent */
export function frameControl(id, parent) {
  const position = h("output");
  const element = h(
    "div",
    { className: "ps-toolbar ps-navigator" },
    h("b", {}, "Showing"),
    frameSlider(id, parent),
    position,
  );
  subscribe(parent, () => {
    element.hidden = (state.scene?.count ?? 1) === 1;
    setText(position, positionText());
  });
  return element;
}

/** @param {HTMLElement} parent which is on show even while this is not */
export function seenOnlyControl(parent) {
  const box = h("input", { id: "seen-only", type: "checkbox" });
  box.onchange = () => {
    update({ seenOnly: box.checked });
    showFrame(state.frame);
  };
  const element = h("label", { className: "ps-check" }, box, "Skip what was never seen");
  subscribe(parent, () => {
    box.checked = state.seenOnly;
    element.hidden = !["video", "volume"].includes(state.scene?.kind ?? "");
  });
  return element;
}

/** @param {HTMLElement} parent which is on show even while this is not */
export function playControl(parent) {
  const play = button("", "Play the clip", () =>
    state.playing ? showFrame(state.frame) : playClip(),
  );
  subscribe(parent, () => {
    play.hidden = offline || state.scene?.kind !== "video";
    play.ariaLabel = state.playing ? "Pause" : "Play";
    setText(play, state.playing ? "❚❚ Pause" : "▶ Play");
  });
  return play;
}

export function positionText() {
  const { scene, frame } = state;
  if (!scene) return "";
  if (scene.seconds) return `${frameLabel(frame)} of ${frameLabel(scene.count - 1)}`;
  if (scene.pages.length) return `page ${frameLabel(frame)}`;
  if (scene.kind === "album") return `picture ${frameLabel(frame)} of ${scene.count}`;
  const source = scene.source_numbers?.[frame] ?? frame;
  const renumbered = source === frame ? "" : ` (${source} in the file)`;
  return `${scene.noun} ${frame} of 0–${scene.count - 1}${renumbered}`;
}

// In real time, but never past a frame that has not arrived.
function playClip() {
  const { scene } = state;
  const seconds = scene?.seconds;
  if (!seconds) return;
  update({ playing: true, frame: state.frame >= scene.count - 1 ? 0 : state.frame });
  let due = performance.now();
  /** @param {number} now */
  const tick = (now) => {
    if (!state.playing || state.scene !== scene) return;
    const next = (state.frame + 1) % scene.count;
    const gap = 1000 * Math.max(0, seconds[next] - seconds[state.frame]);
    if (now >= due + gap && frameImage(next)) {
      due = Math.max(due + gap, now - 100);
      update({ frame: next });
    }
    requestAnimationFrame(tick);
  };
  requestAnimationFrame(tick);
}
