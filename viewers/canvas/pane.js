// One side's pane: its tools, picture, legend and strip, and what the pointer and keys do there.

/** @import { Shown } from "./side.js" */
/** @import { Point } from "./types.js" */
/** @import { Viewport } from "./viewport.js" */

import { Brush } from "./brush.js";
import { tokenCard } from "./card.js";
import { find, h, rebuild, setOptions, setText } from "./dom.js";
import { listenTo } from "./gestures.js";
import { keyFor } from "./legend.js";
import { showVerdict } from "./lesions.js";
import { groupAt, lightUp, markChosen, paintDrawing } from "./painter.js";
import { voxelAt } from "./reading.js";
import { Shares } from "./shares.js";
import { Stage } from "./stage.js";
import { Stepper } from "./stepper.js";
import { actions, paneState, showFrame, state, subscribe, update } from "./store.js";
import { Strip } from "./strip.js";
import { contains } from "./viewport.js";

/** @type {Record<string, Point>} */
const MOVES = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
/** @type {Record<string, string>} */
const FINDINGS = { why: "Why?", repair: "Repair" };
const OUTDATED_OPACITY = 0.35;
const PAINTING =
  "Drag over tokens to keep or drop them. The model is asked again after each stroke.";

export class Pane {
  /** The group under the pointer. @type {number | null} */
  #lit = null;
  /** @type {number | null} */
  #chosen = null;
  /** @type {Record<string, string>} */
  #views = {};
  #strip = new Strip();
  #shares = new Shares();
  #legend = h("div", { className: "ps-legend" });
  #card = h("aside", { className: "ps-card", hidden: true, ariaLive: "polite" });
  #menu = h("select", { ariaLabel: "View", onchange: () => this.chooseView(this.#menu.value) });

  /** @param {HTMLElement} section as `side` in common.jinja writes it */
  constructor(section) {
    this.name = section.id.replace("side-", "");
    this.own = paneState(this.name);
    this.element = find(section, ".ps-pane");
    this.summary = find(section, ".ps-summary");
    this.lesion = find(section, ".ps-lesion");
    this.stage = new Stage(
      `Side ${this.name.toUpperCase()}. Shift and an arrow key choose a token.`,
    );
    this.stepper = new Stepper(this.name);
    this.brush = new Brush(this.name);
    find(section, ".ps-tools").append(this.stepper.element, this.#menu, this.brush.element);
    this.element.append(
      h("div", { className: "ps-frame" }, this.stage.canvas, this.#card),
      h("div", { className: "ps-keys" }, this.#legend, this.#strip.caption),
      this.#strip.canvas,
      this.#shares.element,
    );
    this.#listen(this.stage.canvas);
    subscribe(this.element, () => this.#paint());
  }

  /** @param {string} view */
  chooseView(view) {
    Object.assign(this.own, { view, step: null });
    this.brush.switchTo(false);
  }

  /** @param {number | null} token */
  #choose(token) {
    this.#chosen = token;
    update();
  }

  /** Strokes that no overlay has yet, as after Stop, are drawn even with the brush off. */
  get #showsBrush() {
    const { painted, paintable, outdated } = this.own;
    if (this.brush.on || !(painted && paintable && outdated)) return this.brush.on;
    const kept = state.sides[this.name]?.selection?.kept ?? [];
    return kept.length !== painted.size || !kept.every((token) => painted.has(token));
  }

  /** While a new overlay or view loads, the last one stays up. */
  #resolve() {
    const side = state.sides[this.name];
    const { view, step, findings, shown } = this.own;
    if (side?.tokens.length !== shown?.side.tokens.length) this.#chosen = null;
    if (!side) return null;
    if (this.#showsBrush) return side.show("brush") ?? shown;
    if (view in findings) return side.showFinding(view, findings[view]) ?? shown;
    return side.show(view in FINDINGS ? "default" : view, step) ?? shown;
  }

  #paint() {
    const shown = this.#resolve();
    const { brush, own } = this;
    const frame = shown?.data === own.shown?.data ? null : shown?.data.frame;
    if (typeof frame === "number") showFrame(frame);
    own.shown = shown;
    brush.refresh();
    const waits =
      !shown ||
      (own.outdated && !brush.on) ||
      (own.view in FINDINGS && !(own.view in own.findings));
    Object.assign(this.element.dataset, {
      kind: state.scene?.kind ?? "",
      kept: shown?.selection.kept.length ?? "",
      percent: shown?.current && shown.side === state.sides[this.name] ? state.percent : "",
    });
    const tool = brush.on ? "paint" : state.zoom.scale > 1 ? "pan" : "";
    this.stage.canvas.dataset.tool = state.marking ? "mark" : tool;
    this.#describe(shown);
    const drafted = this.#showsBrush && brush.draft ? shown?.selection.painted(brush.draft) : null;
    showVerdict(this.lesion, shown?.side, drafted ?? shown?.selection);
    this.lesion.toggleAttribute("data-outdated", own.outdated && !brush.on);
    this.summary.hidden = !this.lesion.hidden && !brush.on && !shown?.data.caption;
    this.#strip.draw(shown);
    this.#shares.show(shown);
    this.stage.draw(
      (viewport) => shown && this.#drawOverlay(viewport, shown),
      waits ? state.waiting : "",
      shown?.side,
    );
  }

  /** @param {Shown | null} shown */
  #describe(shown) {
    const { view, findings, step } = this.own;
    this.#views = shown?.data.views ?? this.#views;
    const found = Object.keys(findings).map(
      (name) => /** @type {[string, string]} */ ([name, FINDINGS[name]]),
    );
    const chosen = view in findings ? view : (shown?.data.view ?? "");
    setOptions(this.#menu, [...Object.entries(this.#views), ...found], chosen);
    this.#menu.hidden = !shown || this.brush.on;
    this.stepper.show(shown?.steps ?? null);

    this.summary.title = this.brush.on
      ? this.own.paintable
        ? PAINTING
        : this.brush.toggle.title
      : (shown?.data.caption ?? shown?.side.overlay.summary ?? "");
    this.summary.classList.toggle("ps-caption", !!shown?.data.caption);
    setText(this.summary, this.summary.title);
    const count = shown?.selection.kept.length ?? 0;
    const keys = shown?.data.drawing.legend.filter(({ up_to }) => count <= (up_to ?? count)) ?? [];
    rebuild(this.#legend, keys, () => keys.map(keyFor));

    const token = this.#chosen;
    this.#card.hidden = !shown || token === null || this.brush.on;
    if (!shown || token === null) return;
    const key = [shown.side.path, state.percent, shown.current, step, token];
    rebuild(this.#card, key, () => tokenCard(shown, token, (other) => this.#choose(other)));
  }

  /** @param {Viewport} viewport @param {Shown} shown */
  #drawOverlay(viewport, { side, data, selection }) {
    const { draft } = this.brush;
    const on = this.#showsBrush;
    if (this.own.outdated && state.waiting && !on) viewport.ctx.globalAlpha *= OUTDATED_OPACITY;
    paintDrawing(viewport, data.drawing, (token) =>
      on && draft ? draft.has(token) : selection.keeps(token),
    );
    viewport.ctx.globalAlpha = 1;
    if (this.#lit !== null && !on) lightUp(viewport, data.drawing, this.#lit);
    const chosen = side.tokensIn(viewport).find(({ id }) => id === this.#chosen);
    if (!chosen) return;
    markChosen(viewport, chosen.box);
    // The card takes the half of the picture that the token is not in.
    this.#card.classList.toggle(
      "ps-above",
      viewport.centre(chosen.box)[1] > this.stage.canvas.clientHeight / 2,
    );
  }

  /** @param {HTMLCanvasElement} canvas */
  #listen(canvas) {
    /** @param {PointerEvent} event */
    const onClick = (event) => {
      const found = state.marking && this.stage.locate(event);
      if (found)
        return actions.mark(voxelAt(found.viewport, found.point).with(0, state.frame), true);
      const token = this.#hit(event)?.token ?? null;
      this.#choose(token === this.#chosen ? null : token);
    };
    listenTo(this.stage, { onClick, pans: () => state.marking || !this.brush.on });
    canvas.onpointermove = canvas.onpointerleave = (event) => {
      const hit = event.type === "pointermove" ? this.#hit(event) : null;
      if (hit) this.brush.dab(hit.token);
      if ((hit?.group ?? null) === this.#lit) return;
      this.#lit = hit?.group ?? null;
      update();
    };
    canvas.onpointerdown = (event) => {
      const hit = this.#hit(event);
      if (!hit || !this.brush.on || state.marking || event.button) return;
      canvas.setPointerCapture(event.pointerId);
      this.brush.begin(hit.token, this.own.shown?.selection.kept ?? []);
    };
    canvas.onpointerup = canvas.onpointercancel = () => this.brush.end();
    canvas.onkeydown = (event) => this.#onKey(event);
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    const { brush } = this;
    const { shown } = this.own;
    if (!shown) return;
    if (event.key in MOVES && (event.shiftKey || state.scene?.count === 1)) {
      this.#moveCursor(shown, MOVES[event.key]);
    } else if ((event.key === " " || event.key === "Enter") && brush.on && this.#chosen !== null) {
      brush.begin(this.#chosen, shown.selection.kept);
      brush.end();
    } else if (event.key === "z" && (event.ctrlKey || event.metaKey) && brush.on) {
      actions.undo(this.name);
    } else if (event.key === "Escape") {
      this.#choose(null);
    } else {
      return;
    }
    event.preventDefault();
  }

  /** @param {Shown} shown @param {Point} by */
  #moveCursor({ side }, [across, down]) {
    const tokens = side.tokensIn(this.stage.viewports[0]);
    const from = tokens.find(({ id }) => id === this.#chosen);
    if (!from) return this.#choose(tokens[0]?.id ?? null);
    const [x0, y0, x1, y1] = from.box;
    const point = /** @type {Point} */ ([
      x0 + (across + 0.5) * (x1 - x0),
      y0 + (down + 0.5) * (y1 - y0),
    ]);
    this.#choose(tokens.find(({ box }) => contains(box, point))?.id ?? from.id);
  }

  /** @param {MouseEvent} event */
  #hit(event) {
    const [{ shown }, found] = [this.own, this.stage.locate(event)];
    const token =
      found && shown?.side.tokensIn(found.viewport).find(({ box }) => contains(box, found.point));
    return token && shown
      ? { token: token.id, group: groupAt(found.viewport, shown.data.drawing, found.point) }
      : null;
  }
}
