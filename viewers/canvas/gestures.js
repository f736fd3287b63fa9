// What the wheel, a drag and the keys do on any stage: scroll, zoom, pan, and window a scan.

/** @import { Stage } from "./stage.js" */
/** @import { Point } from "./types.js" */

import { beginWindowing, canWindow, followPointer } from "./reading.js";
import { scrollFrames, state, update, WHOLE } from "./store.js";
import { pan, zoomAt, zoomBy } from "./zoom.js";

const WHEEL_STEP = 40;
const DRAG_FROM = 4; // pixels; anything less is a click
/** @type {Record<string, number>} */
const SCROLL_KEYS = {
  ArrowLeft: -1,
  ArrowDown: -1,
  ArrowRight: 1,
  ArrowUp: 1,
  PageDown: -5,
  PageUp: 5,
};
/** @type {Record<string, () => void>} */
const ZOOM_KEYS = {
  "+": () => zoomBy(1.5),
  "=": () => zoomBy(1.5),
  "-": () => zoomBy(1 / 1.5),
  0: () => update({ zoom: WHOLE }),
};

const isStack = () => (state.scene?.count ?? 0) > 1;

/**
 * What a drag does. `end` follows a move, and `click` stands in for one.
 * @typedef {{move: (by: Point, event: PointerEvent) => void, end?: () => void, click?: (event: PointerEvent) => void}} Drag
 */

/**
 * @param {Stage} stage
 * @param {{onClick?: (event: PointerEvent) => void, pans?: () => boolean, grab?: (start: PointerEvent) => Drag | null}} options
 */
export function listenTo(stage, { onClick = () => {}, pans = () => true, grab } = {}) {
  const { canvas } = stage;
  canvas.tabIndex = 0;
  /** @param {number} factor @param {MouseEvent} event */
  const zoomUnder = (factor, event) => {
    const [large] = stage.viewports;
    if (large) zoomAt(factor, large, [event.offsetX, event.offsetY]);
  };
  /** A pinch on a touchpad comes this way too. @param {WheelEvent} event */
  const onZoom = (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const movement = movementOf(event);
    zoomUnder(Math.exp(-Math.sign(movement) * Math.min(0.25, Math.abs(movement) / 100)), event);
  };
  canvas.addEventListener("wheel", onZoom, { passive: false });
  onWheel(canvas, scrollFrames);
  canvas.addEventListener("dblclick", (event) => pans() && zoomUnder(2, event));

  canvas.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key in ZOOM_KEYS) ZOOM_KEYS[event.key]();
    else if (isStack() && event.key in SCROLL_KEYS && !event.shiftKey)
      scrollFrames(SCROLL_KEYS[event.key]);
    else return;
    event.preventDefault();
  });

  followPointer(canvas, (event) => stage.locate(event));
  onDrag(canvas, (start) => {
    const [large] = stage.viewports;
    if (!large || (!start.button && !pans())) return null;
    const click = start.button ? undefined : onClick;
    const grabbed = !start.button && !start.shiftKey && grab?.(start);
    if (grabbed) return { ...grabbed, click };
    if (
      canWindow() &&
      (start.button || start.shiftKey || (state.zoom.scale === 1 && start.pointerType !== "touch"))
    )
      return { move: beginWindowing(), click };
    return { move: (by) => state.zoom.scale > 1 && pan(large, by), click };
  });
}

/** @param {WheelEvent} event */
const movementOf = ({ deltaMode, deltaY }) => (deltaMode ? WHEEL_STEP * Math.sign(deltaY) : deltaY);

/** In a stack of frames, each notch is a `step` and does not scroll the page. @param {HTMLElement} element @param {(by: number) => void} step */
export function onWheel(element, step) {
  let turned = 0;
  /** @param {WheelEvent} event */
  const turn = (event) => {
    if (event.ctrlKey || event.metaKey || !isStack()) return;
    event.preventDefault();
    // A touchpad sends many small movements where a wheel sends one notch.
    turned += movementOf(event);
    if (Math.abs(turned) < WHEEL_STEP) return;
    step(Math.sign(turned));
    turned = 0;
  };
  element.addEventListener("wheel", turn, { passive: false });
}

/**
 * For the left button, and on a scan for the right one. `begin` says what this drag will do.
 * @param {HTMLCanvasElement} canvas
 * @param {(start: PointerEvent) => Drag | null} begin
 */
export function onDrag(canvas, begin) {
  canvas.addEventListener("contextmenu", (event) => canWindow() && event.preventDefault());
  canvas.addEventListener("pointerdown", (start) => {
    const action = !start.button || (start.button === 2 && canWindow()) ? begin(start) : null;
    if (!action) return;
    const drag = new AbortController();
    let moved = false;
    canvas.setPointerCapture(start.pointerId);
    /** @param {PointerEvent} event */
    const onMove = (event) => {
      const [across, down] = [event.clientX - start.clientX, event.clientY - start.clientY];
      moved ||= Math.hypot(across, down) >= DRAG_FROM;
      if (moved) action.move([across, down], event);
    };
    canvas.addEventListener("pointermove", onMove, drag);
    canvas.addEventListener(
      "pointerup",
      (event) => (moved ? action.end?.() : action.click?.(event)),
      drag,
    );
    canvas.addEventListener("lostpointercapture", () => drag.abort(), drag);
  });
}
