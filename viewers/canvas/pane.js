// One side's pane: its toolbar, picture, legend and strip, and what the pointer and keys do there.

import { tokenCard } from "./card.js";
import { button, h, rebuild, setOptions } from "./dom.js";
import { Selection } from "./selection.js";
import { Stage, contains } from "./stage.js";
import { Stepper } from "./stepper.js";
import { actions, clamp, state, subscribe, update } from "./store.js";
import { Strip } from "./strip.js";
import { VIEWS, defaultView } from "./views.js";
import { palette } from "./palette.js";

const MOVES = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export function mount(element, name) {
  new Pane(element, name);
}

class Pane {
  side = null;
  view = null; // the user's choice; null follows the method
  hover = null;
  chosen = null;
  painting = false;
  draft = null; // {side, tokens}: painted, and not yet back from the server
  stroke = null; // whether the stroke under way paints tokens in or out

  constructor(element, name) {
    this.name = name;
    this.element = element;
    this.stage = new Stage(`Side ${name.toUpperCase()}. Shift and an arrow key choose a token.`);
    this.strip = new Strip();
    this.stepper = new Stepper(name);
    this.menu = h("select", { "aria-label": "View", onchange: () => this.chooseView(this.menu.value) });
    this.brush = button("Paint", "Paint tokens in or out, and ask again", () => {
      this.painting = !this.painting;
      this.chosen = null;
      this.chooseView("tokens");
    });
    this.legend = h("div", { className: "ps-legend" });
    this.card = h("aside", { className: "ps-card", hidden: true, "aria-live": "polite" });
    element.append(
      h("div", { className: "ps-toolbar" }, this.menu, this.stepper.element, this.brush),
      h("div", { className: "ps-frame" }, this.stage.canvas, this.card),
      this.legend,
      this.strip.element,
    );
    this.listen(this.stage.canvas);
    subscribe(element, () => this.paint());
  }

  chooseView(view) {
    this.view = view;
    update({ steps: { ...state.steps, [this.name]: null } });
  }

  choose(token) {
    this.chosen = token;
    update();
  }

  // Keep the user's view across questions and budgets, but let a new recipe show its own.
  adopt(side) {
    const before = this.side;
    if (side.method !== before?.method) this.view = null;
    else if (side.patches && !before.patches) this.view = "encoder";
    else if (side.skips && !before.skips) this.view = "drift";
    if (side.tokens.length !== before?.tokens.length) this.chosen = null;
    if (this.stroke === null) this.draft = null;
    this.hover = null;
    this.side = side;
  }

  paint() {
    const stack = state.scene?.count > 1;
    this.strip.element.hidden = !stack;
    if (this.scene !== state.scene) Object.assign(this, { scene: state.scene, draft: null, chosen: null });
    const live = state.sides[this.name]?.selection ? state.sides[this.name] : null;
    if (live && live !== this.side) this.adopt(live);
    const side = live ?? this.draft?.side;
    this.element.dataset.kept = live?.selection.kept.length ?? "";
    this.element.dataset.percent = live?.percent ?? "";
    this.menu.disabled = this.brush.disabled = !side;
    this.brush.ariaPressed = this.painting;
    this.stage.canvas.style.cursor = side ? (this.painting ? "cell" : "pointer") : "";
    this.shown = side ? this.resolve(side) : null;
    const { view, selection } = this.shown ?? {};

    this.stepper.show(this.draft ? null : view?.steps(side));
    this.stage.draw((viewport) => this.drawOverlay(viewport), side ? "" : state.waiting);
    if (stack) this.strip.draw(side, selection);
    this.legend.replaceChildren(...(view?.legend(this.shown).filter(Boolean) ?? []));
    this.card.hidden = !side || this.chosen === null || this.painting;
    if (!this.card.hidden) this.showCard(side, selection);
  }

  resolve(side) {
    const offered = Object.keys(VIEWS).filter((name) => VIEWS[name].applies(side));
    const name = offered.includes(this.view) ? this.view : defaultView(side);
    setOptions(this.menu, offered.map((found) => [found, VIEWS[found].title]), name);
    const view = VIEWS[name];
    const step = view.steps(side) ? state.steps[this.name] : null;
    let selection = step === null || view.ownSteps ? side.selection : side.selection.rewound(step);
    if (this.draft) selection = Selection.keeping([...this.draft.tokens], side.tokens.length);
    return { side, view: this.draft ? VIEWS.tokens : view, selection, step, hover: this.hover };
  }

  drawOverlay(viewport) {
    if (!this.shown) return;
    viewport.hatchAround(this.shown.side.tiles);
    this.shown.view.draw(viewport, this.shown);
    const chosen = this.shown.side.tokensIn(viewport).find(({ id }) => id === this.chosen);
    if (!chosen) return;
    viewport.stroke(chosen.box, palette.veil, 4);
    viewport.stroke(chosen.box, palette.labels[0], 3);
  }

  showCard(side, selection) {
    const key = [side.url, side.percent, this.shown.step, this.chosen];
    rebuild(this.card, key, () => tokenCard(side, selection, this.chosen, (token) => this.choose(token)));
    // The card takes the half of the picture that the token is not in.
    this.card.classList.toggle("ps-above", side.tokens[this.chosen].box[1] >= state.scene.height / 2);
  }

  listen(canvas) {
    canvas.onpointermove = (event) => {
      const hit = this.hit(event);
      if (hit && this.stroke !== null) this.dab(hit.token);
      if (hit?.token === this.hover?.token && hit?.patch === this.hover?.patch) return;
      this.hover = hit;
      update();
    };
    canvas.onpointerleave = () => {
      this.hover = null;
      update();
    };
    canvas.onpointerdown = (event) => {
      const hit = this.hit(event);
      if (!this.painting) return this.choose(hit && hit.token !== this.chosen ? hit.token : null);
      if (!hit) return;
      canvas.setPointerCapture(event.pointerId);
      this.startStroke(hit.token);
    };
    canvas.onpointerup = canvas.onpointercancel = () => this.endStroke();
    canvas.onkeydown = (event) => this.onKey(event);
  }

  onKey(event) {
    if (!this.shown) return;
    if (event.key in MOVES && (event.shiftKey || state.scene.count === 1)) {
      this.moveCursor(...MOVES[event.key]);
    } else if ((event.key === " " || event.key === "Enter") && this.painting && this.chosen !== null) {
      this.startStroke(this.chosen);
      this.endStroke();
    } else if (event.key === "Escape") {
      this.choose(null);
    } else {
      return;
    }
    event.preventDefault();
  }

  moveCursor(across, down) {
    const [viewport] = this.stage.viewports;
    if (!viewport) return;
    const tokens = this.shown.side.tokensIn(viewport);
    const from = this.shown.side.tokens[this.chosen];
    if (!from) return this.choose(tokens[0].id);
    const [x0, y0, x1, y1] = from.box;
    const point = [x0 + (across + 0.5) * (x1 - x0), y0 + (down + 0.5) * (y1 - y0)];
    this.choose(tokens.find(({ box }) => contains(box, point))?.id ?? this.chosen);
  }

  hit(event) {
    const found = this.shown && this.stage.locate(event);
    if (!found) return null;
    const { side } = this.shown;
    const token = side.tokensIn(found.viewport).find(({ box }) => contains(box, found.point));
    if (!token || !side.patches) return token ? { token: token.id } : null;
    const { grids } = side.patches;
    const crop = grids.findIndex((grid) => found.viewport.shows(grid) && contains(grid.box, found.point));
    if (crop < 0) return { token: token.id };
    const { rows, columns, box: [x0, y0, x1, y1] } = grids[crop];
    const cell = (share, count) => clamp(Math.floor(share * count), 0, count - 1);
    const row = cell((found.point[1] - y0) / (y1 - y0), rows);
    return { token: token.id, crop, patch: row * columns + cell((found.point[0] - x0) / (x1 - x0), columns) };
  }

  startStroke(token) {
    this.draft ??= { side: this.shown.side, tokens: new Set(this.shown.selection.kept) };
    this.stroke = !this.draft.tokens.has(token);
    this.dab(token);
  }

  dab(token) {
    this.draft.tokens[this.stroke ? "add" : "delete"](token);
    update();
  }

  endStroke() {
    if (this.stroke === null) return;
    this.stroke = null;
    actions.paint(this.name, [...this.draft.tokens]);
  }
}
