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

/** @param {string} id @param {HTMLElement} parent which is on show even while this is not */
export function frameControl(id, parent) {
  const position = h("output", { id: `${id}-readout` });
  const play = button("▶", "Play the clip", () =>
    state.playing ? showFrame(state.frame) : playClip(),
  );
  const slider = h("input", { id, type: "range", min: "0", ariaLabel: "Slice or frame" });
  slider.oninput = () => showFrame(scrollableFrames()[slider.valueAsNumber]);
  const seenOnly = h("input", { type: "checkbox" });
  seenOnly.onchange = () => {
    update({ seenOnly: seenOnly.checked });
    showFrame(state.frame);
  };
  const seenLabel = h("label", { title: "Skip what the model never saw" }, seenOnly, "seen only");
  const element = h(
    "div",
    { className: "ps-toolbar ps-navigator", hidden: true },
    play,
    slider,
    position,
    seenLabel,
  );

  subscribe(parent, () => {
    const { scene } = state;
    element.hidden = !scene || scene.count === 1;
    if (!scene) return;
    preload();
    const scrollable = scrollableFrames();
    slider.max = `${scrollable.length - 1}`;
    slider.valueAsNumber = state.seenOnly
      ? scrollable.indexOf(nearestSampled(state.frame))
      : state.frame;
    slider.ariaValueText = positionText();
    setText(position, positionText());
    seenOnly.checked = state.seenOnly;
    seenLabel.hidden = offline || scene.kind === "album";
    play.hidden = offline || scene.kind !== "video";
    play.ariaLabel = state.playing ? "Pause" : "Play";
    setText(play, state.playing ? "❚❚" : "▶");
  });
  return element;
}

export function positionText() {
  const { scene, frame } = state;
  if (!scene) return "";
  if (scene.seconds) return `${frameLabel(frame)} of ${frameLabel(scene.count - 1)}`;
  if (scene.pages.length) return `page ${frameLabel(frame)}`;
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
