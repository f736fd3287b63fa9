// What a scan's viewer is expected to have: window and level by dragging, the value under the
// pointer, and a scale bar. The window is the viewer's alone until it is given to the model.

/** @import { Point, Voxel } from "./types.js" */
/** @import { Viewport } from "./viewport.js" */

import { button, h, setText } from "./dom.js";
import { frameValues, sectionOf } from "./images.js";
import { palette } from "./palette.js";
import { offline } from "./source.js";
import { actions, clamp, state, subscribe, update } from "./store.js";

const BAR_MILLIMETRES = [200, 100, 50, 20, 10, 5, 2, 1, 0.5, 0.2, 0.1];
const DOUBLING_PIXELS = 200;

export const canWindow = () => !offline && !!state.scene?.scan;

/** @param {Viewport} viewport @param {Point} point @returns {Voxel} */
export function voxelAt({ plane, frame, size }, point) {
  const { into, across, down, flipped } = sectionOf(plane);
  const [x, y] = point.map((at, axis) => clamp(Math.floor(at), 0, size[axis] - 1));
  /** @type {Voxel} */
  const voxel = [0, 0, 0];
  [voxel[into], voxel[across], voxel[down]] = [frame, x, flipped ? size[1] - 1 - y : y];
  return voxel;
}

/** Right widens the window, and down raises the level. @returns {(by: Point) => void} */
export function beginWindowing() {
  const [low, high] = state.window ?? state.scene?.scan?.window ?? [0, 1];
  return ([across, down]) => {
    const width = (high - low) * 2 ** (across / DOUBLING_PIXELS);
    const level = (low + high) / 2 + (down * (high - low)) / (2 * DOUBLING_PIXELS);
    const [black, white] = [level - width / 2, level + width / 2].map(rounded);
    if (black < white) update({ window: [black, white] });
  };
}

/** HU are whole numbers. Other values can be of any size. @param {number} value */
function rounded(value) {
  return state.scene?.scan?.unit ? Math.round(value) : Number(value.toPrecision(4));
}

/** Width and level, as a drag sets them. @param {HTMLElement} parent which is on show even while this is not */
export function windowControl(parent) {
  const boxes = ["width", "level"].map((name) =>
    h("input", { id: `window-${name}`, type: "number", step: "any" }),
  );
  const [widthBox, levelBox] = boxes;
  const give = button("Give it to the model", "Run both sides in this window", () => {
    if (state.window) actions.useWindow(state.window);
  });
  const reset = button("Reset", "Show what the model saw", () => update({ window: null }));
  const note = h("p", { className: "ps-hint" });
  for (const box of boxes) {
    box.oninput = () => {
      const [width, level] = boxes.map(({ valueAsNumber }) => valueAsNumber);
      if (width > 0 && Number.isFinite(level))
        update({ window: [level - width / 2, level + width / 2] });
    };
    box.onblur = () => update();
    box.onkeydown = ({ key }) => {
      if (key === "Enter") give.click();
    };
  }
  const element = h(
    "div",
    { className: "ps-window", hidden: true },
    h(
      "div",
      { className: "ps-toolbar" },
      h("label", {}, "Width", widthBox),
      h("label", {}, "Level", levelBox),
    ),
    note,
    h("p", { className: "ps-buttons" }, give, reset),
  );
  subscribe(parent, () => {
    element.hidden = !canWindow();
    give.hidden = reset.hidden = !state.window;
    const [low, high] = state.window ?? state.scene?.scan?.window ?? [0, 0];
    for (const [at, value] of [high - low, (low + high) / 2].entries()) {
      if (document.activeElement !== boxes[at]) boxes[at].value = `${+value.toPrecision(6)}`;
    }
    const how =
      state.zoom.scale > 1 ? "Or Shift and drag on the picture." : "Or drag on the picture.";
    setText(note, state.window ? "Only you see this window." : how);
  });
  return element;
}

/** @param {HTMLCanvasElement} canvas @param {(event: MouseEvent) => {viewport: Viewport, point: Point} | null} locate */
export function followPointer(canvas, locate) {
  /** @param {PointerEvent} event */
  const onMove = (event) => {
    const found = event.type === "pointermove" && state.scene?.scan ? locate(event) : null;
    if (found || state.pointer)
      update({ pointer: found && { plane: found.viewport.plane, point: found.point } });
  };
  canvas.addEventListener("pointermove", onMove);
  canvas.addEventListener("pointerleave", onMove);
}

/** Letters, scale bar, and what lies under the pointer. @param {Viewport} viewport */
export function annotate(viewport) {
  viewport.orientation();
  drawScale(viewport);
  const [x, y, , height] = viewport.clip;
  const text = readout(viewport);
  if (text) viewport.plate(text, [x + 4, y + height - 4], { anchor: [0, 1], size: 11, pad: 4 });
}

/** @param {Viewport} viewport */
function readout(viewport) {
  const [{ pointer }, scan] = [state, state.scene?.scan];
  if (!scan || pointer?.plane !== viewport.plane) return "";
  const [x, y] = pointer.point.map(Math.floor);
  const value = frameValues(viewport.frame, viewport.plane)?.[y * viewport.size[0] + x];
  const voxel = [...voxelAt(viewport, pointer.point), 1];
  const place = scan.to_patient.map((row) =>
    row.reduce((sum, factor, axis) => sum + factor * voxel[axis], 0).toFixed(0),
  );
  const amount = value === undefined ? "" : `${`${rounded(value)} ${scan.unit}`.trim()} at `;
  return `${amount}${place.join(", ")} mm`;
}

/** @param {Viewport} viewport */
function drawScale(viewport) {
  const { rect, size, clip, plane } = viewport;
  const perMillimetre = rect[2] / size[0] / (state.scene?.spacing?.[sectionOf(plane).across] ?? 1);
  const length = BAR_MILLIMETRES.find((mm) => mm * perMillimetre <= clip[2] / 4);
  if (!length) return;
  const [right, y] = [clip[0] + clip[2] - 10, clip[1] + clip[3] - 8];
  const left = right - length * perMillimetre;
  viewport.line([left - 1, y], [right + 1, y], palette.veil, 5);
  viewport.line([left, y], [right, y], palette.kept, 2);
  const text = length >= 10 ? `${length / 10} cm` : `${length} mm`;
  viewport.plate(text, [right, y - 4], { anchor: [1, 1], size: 11 });
}
