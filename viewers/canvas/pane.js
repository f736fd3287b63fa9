// One side's pane: its tools, picture, legend and timeline, and what the pointer and keys do there.

/** @import { Shown } from "./side.js" */
/** @import { Point } from "./types.js" */
/** @import { Viewport } from "./viewport.js" */

import { Brush } from "./brush.js";
import { tokenCard } from "./card.js";
import { button, find, h, rebuild, setOptions, setText } from "./dom.js";
import { listenTo } from "./gestures.js";
import { keyFor } from "./legend.js";
import { grabPoint, pointUnder, showVerdict } from "./lesions.js";
import { positionText } from "./navigator.js";
import { groupAt, lightUp, markChosen, paintDrawing } from "./painter.js";
import { voxelAt } from "./reading.js";
import { Shares } from "./shares.js";
import { Stage } from "./stage.js";
import { Stepper } from "./stepper.js";
import { actions, frameLabel, paneState, showFrame, state, subscribe, update } from "./store.js";
import { depthWindows, Timeline, windowColour } from "./timeline.js";
import { contains } from "./viewport.js";
import { zoomControl } from "./zoom.js";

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
  #position = h("output");
  #windowName = h("b");
  #where = h("p", { className: "ps-where" }, this.#position, this.#windowName);
  #swap = button("Enlarge the overview", "Swap it with the detail tiles", () =>
    update({ overviewLarge: !state.overviewLarge }),
  );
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
    const isFirst = !section.previousElementSibling;
    this.timeline = new Timeline(this.name, isFirst);
    if (isFirst) this.#position.id = "frame-readout";
    this.#swap.classList.add("ps-swap");
    const tools = [this.#menu, this.stepper.element, this.brush.element, zoomControl()];
    const floating = [
      h("div", { className: "ps-tools" }, ...tools),
      this.#where,
      this.#swap,
      this.#card,
    ];
    this.element.append(
      h("div", { className: "ps-frame" }, this.stage.canvas, ...floating),
      this.#legend,
      this.timeline.element,
      this.#shares.element,
    );
    this.#listen(this.stage.canvas);
    subscribe(this.element, () => this.#paint());
  }

  /** @param {string} view */
  chooseView(view) {
    Object.assign(this.own, { view, step: null, depthWindow: null });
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
    if (side?.tokens.length !== shown?.side.tokens.length) this.#chosen = this.#lit = null;
    if (!side) return null;
    if (this.#showsBrush) return side.show("brush") ?? shown;
    if (this.own.depthWindow !== null)
      return side.show("merges" in this.#views ? "merges" : "tokens") ?? shown;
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
    const group = this.#group(shown);
    this.timeline.show(shown, shown?.data.view === "encoder" ? null : group);
    this.#shares.show(shown);
    /** @param {Viewport} viewport */
    const overlay = (viewport) => shown && this.#drawOverlay(viewport, shown, group);
    const sheet = this.#sheet(shown);
    if (sheet) this.stage.drawSheet(sheet.frames, overlay);
    else this.stage.draw(overlay, waits ? state.waiting : "", shown?.side);
  }

  /** The depth window whose frames are on show. @param {Shown | null} shown */
  #sheet(shown) {
    return this.brush.on ? undefined : depthWindows(shown)[this.own.depthWindow ?? -1];
  }

  /** The one under the pointer, or else that of the chosen token. @param {Shown | null} shown */
  #group(shown) {
    if (!shown || this.#showsBrush) return null;
    const owner =
      shown.data.view === "encoder" ? -1 : (shown.selection.owner[this.#chosen ?? -1] ?? -1);
    return this.#lit ?? (owner >= 0 && shown.selection.groupOf(owner).length > 1 ? owner : null);
  }

  /** What the picture shows, if that is more than its method's overlay. @param {Shown | null} shown */
  #caption(shown) {
    if (this.brush.on) return this.own.paintable ? PAINTING : this.brush.toggle.title;
    if (!shown) return "";
    const { side, selection, data } = shown;
    if (this.own.outdated && !state.waiting && !this.#showsBrush)
      return `Still showing ${side.title}, from older settings. Ask runs the new ones.`;
    const sheet = this.#sheet(shown);
    if (!sheet) return data.drawing.caption;
    const folded = side.tokens.filter(
      ({ id, frame }) => selection.roles[id] === "merged" && sheet.frames.includes(frame),
    );
    return `${sheet.budget} anchors, and the ${folded.length} tokens folded into them. Point at one, or click a slice.`;
  }

  /** The frame, its depth window, and where a lit group's representative is. @param {Shown | null} shown */
  #showPlace(shown) {
    const [windows, sheet, group] = [depthWindows(shown), this.#sheet(shown), this.#group(shown)];
    const index = sheet
      ? sheet.index
      : windows.findIndex(
          ({ frames }) => frames[0] <= state.frame && state.frame <= frames[frames.length - 1],
        );
    const members =
      group === null || shown?.data.view === "encoder"
        ? []
        : (shown?.selection.groupOf(group) ?? []);
    const leader = members.length > 1 && group !== null ? shown?.side.tokens[group] : undefined;
    const noun = state.scene?.seconds ? "" : `${state.scene?.noun} `;
    const own = leader && `group of ${members.length}, led from ${noun}${frameLabel(leader.frame)}`;
    setText(this.#position, [sheet ? "" : positionText(), own].filter(Boolean).join(" · "));
    setText(this.#windowName, index < 0 ? "" : `Window ${index + 1} of ${windows.length}`);
    this.#windowName.style.background = windowColour(index) ?? "";
    this.#where.hidden = (state.scene?.count ?? 1) === 1;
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

    const caption = this.#caption(shown);
    this.summary.title = caption || (shown?.side.overlay.summary ?? "");
    this.summary.classList.toggle("ps-caption", !!caption);
    setText(this.summary, this.summary.title);
    this.#showPlace(shown);
    this.#swap.hidden = !shown?.side.overviews.length;
    this.#swap.ariaPressed = `${state.overviewLarge}`;

    const count = shown?.selection.kept.length ?? 0;
    const keys = shown?.data.drawing.legend.filter(({ up_to }) => count <= (up_to ?? count)) ?? [];
    rebuild(this.#legend, keys, () => keys.map(keyFor));

    const token = this.#chosen;
    this.#card.hidden = !shown || token === null || this.brush.on;
    if (!shown || token === null) return;
    const key = [shown.side.path, state.percent, shown.current, step, token];
    rebuild(this.#card, key, () => tokenCard(shown, token, (other) => this.#choose(other)));
  }

  /** @param {Viewport} viewport @param {Shown} shown @param {number | null} group */
  #drawOverlay(viewport, { side, data, selection }, group) {
    const { draft } = this.brush;
    const on = this.#showsBrush;
    if (this.own.outdated && state.waiting && !on) viewport.ctx.globalAlpha *= OUTDATED_OPACITY;
    paintDrawing(viewport, data.drawing, (token) =>
      on && draft ? draft.has(token) : selection.keeps(token),
    );
    viewport.ctx.globalAlpha = 1;
    const leader =
      data.view === "encoder" ? undefined : side.tokensIn(viewport).find(({ id }) => id === group);
    if (group !== null) lightUp(viewport, data.drawing, group, leader?.box);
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
      const frame = this.#sheet(this.own.shown) && this.stage.locate(event)?.viewport.frame;
      if (frame !== undefined) return showFrame(frame);
      const token = this.#hit(event)?.token ?? null;
      this.#choose(token === this.#chosen ? null : token);
    };
    listenTo(this.stage, {
      onClick,
      pans: () => state.marking || !this.brush.on,
      grab: (start) => grabPoint(this.stage, start),
    });
    canvas.onpointermove = canvas.onpointerleave = (event) => {
      const hit = event.type === "pointermove" ? this.#hit(event) : null;
      const point = this.brush.on ? null : pointUnder(this.stage, event);
      canvas.style.cursor = point ? (point.onRim ? "nwse-resize" : "move") : "";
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
      this.own.depthWindow = null;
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
