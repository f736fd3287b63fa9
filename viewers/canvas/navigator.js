// What both panes share: the budget in tokens, the current slice or frame, and the mask's outline.

import { button, h, setOptions } from "./dom.js";
import { frameImage, preload } from "./images.js";
import { SIDES, nearestSampled, scrollableFrames, showFrame, state, subscribe, update } from "./store.js";

export function mount(element) {
  const budget = h("output", { id: "budget-readout", className: "ps-readout" });
  const position = h("output", { id: "frame-readout" });
  const play = button("▶", "Play the clip", () => (state.playing ? showFrame(state.frame) : playClip()));
  const slider = h("input", {
    id: "frame",
    type: "range",
    min: 0,
    "aria-label": "Slice or frame",
    oninput: () => showFrame(scrollableFrames()[slider.valueAsNumber]),
  });
  const seenOnly = h("input", {
    type: "checkbox",
    onchange: () => {
      update({ seenOnly: seenOnly.checked });
      showFrame(state.frame);
    },
  });
  const labels = h("select", { "aria-label": "Outline", onchange: () => update({ label: labels.value }) });
  const swap = button("Enlarge the overview tile", "", () => update({ overviewLarge: !state.overviewLarge }));
  const seenLabel = h("label", { title: "Skip what the model never saw" }, seenOnly, "seen only");
  const frames = h("div", { className: "ps-toolbar" }, play, slider, position, seenLabel);
  element.append(h("div", { className: "ps-toolbar" }, budget, labels, swap), frames);

  subscribe(element, () => {
    const { scene } = state;
    budget.textContent = budgetText();
    frames.hidden = !(scene?.count > 1);
    labels.hidden = !scene?.labels.length;
    swap.hidden = !state.hasOverview;
    swap.ariaPressed = state.overviewLarge;
    if (!scene) return;
    preload();
    const scrollable = scrollableFrames();
    slider.max = scrollable.length - 1;
    slider.value = state.seenOnly ? scrollable.indexOf(nearestSampled(state.frame)) : state.frame;
    slider.ariaValueText = position.textContent = positionText();
    seenOnly.checked = state.seenOnly;
    play.hidden = scene.kind !== "video";
    play.textContent = state.playing ? "❚❚" : "▶";
    play.ariaLabel = state.playing ? "Pause" : "Play";
    const named = scene.labels.map(([value, name]) => [`${value}`, name]);
    setOptions(labels, [["all", "Outline all labels"], ["none", "No outline"], ...named], state.label);
  });
}

function budgetText() {
  const [a, b] = SIDES.map((name) => state.sides[name]);
  const total = (a ?? b)?.tokens.length;
  const [keptA, keptB] = [a ?? b, b ?? a].map((side) => (side?.percent === state.percent ? side.selection.kept.length : side?.keepAt[state.percent - 1]));
  if (!total) return `${state.percent}% of the visual tokens`;
  if (keptA === keptB) return `${state.percent}% = ${keptA} of ${total} tokens`;
  return `${state.percent}%: A keeps ${keptA} and B ${keptB} of ${total}`;
}

export function positionText() {
  const { scene, frame } = state;
  const source = scene.sourceNumbers?.[frame] ?? frame;
  const detail = scene.seconds ? `, ${scene.seconds[frame].toFixed(2)} s` : source === frame ? "" : ` (${source} in the file)`;
  return `${scene.noun} ${frame} of 0–${scene.count - 1}${detail}`;
}

// In real time, but never past a frame that has not arrived.
function playClip() {
  const { scene } = state;
  update({ playing: true, frame: state.frame >= scene.count - 1 ? 0 : state.frame });
  let due = performance.now();
  const tick = (now) => {
    if (!state.playing || state.scene !== scene) return;
    const next = (state.frame + 1) % scene.count;
    const gap = 1000 * Math.max(0, scene.seconds[next] - scene.seconds[state.frame]);
    if (now >= due + gap && frameImage(next)) {
      due = Math.max(due + gap, now - 100);
      update({ frame: next });
    }
    requestAnimationFrame(tick);
  };
  requestAnimationFrame(tick);
}
