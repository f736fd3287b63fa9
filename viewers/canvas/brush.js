// Painting tokens in and out, with undo and clear.

import { button, h } from "./dom.js";
import { offline } from "./source.js";
import { actions, paneState, update } from "./store.js";

const PAINT = "Paint tokens in or out, and ask again";
const UNPAINTABLE = "These tokens are of older settings. Press Ask first.";

export class Brush {
  /** The tokens during a stroke, and whether it paints them in. @type {{tokens: Set<number>, adds: boolean} | null} */
  #stroke = null;

  /** @param {string} name */
  constructor(name) {
    this.name = name;
    this.pane = paneState(name);
    this.toggle = button("Paint", PAINT, () => this.switchTo(!this.on));
    this.undo = button("Undo", "Take back the last stroke (Ctrl+Z)", () => actions.undo(name));
    this.clear = button("Clear", "Drop every token, to paint from nothing", () =>
      actions.paint(name, new Set()),
    );
    this.element = h(
      "span",
      { className: "ps-toolbar", hidden: offline },
      this.undo,
      this.clear,
      this.toggle,
    );
  }

  get on() {
    return this.pane.brush;
  }

  /** What has been painted, whether or not the server has made an overlay of it. */
  get draft() {
    return this.#stroke?.tokens ?? this.pane.painted;
  }

  /** @param {boolean} on */
  switchTo(on) {
    this.pane.brush = on;
    update();
  }

  refresh() {
    const { shown, paintable, undoable } = this.pane;
    this.toggle.disabled = !shown || !(paintable || this.on);
    this.toggle.title = paintable ? PAINT : UNPAINTABLE;
    this.toggle.ariaPressed = `${this.on}`;
    this.undo.hidden = this.clear.hidden = !this.on;
    this.undo.disabled = !undoable;
    this.clear.disabled = !paintable;
  }

  /** @param {number} token @param {number[]} kept */
  begin(token, kept) {
    if (!this.pane.paintable) return;
    const tokens = new Set(this.draft ?? kept);
    this.#stroke = { tokens, adds: !tokens.has(token) };
    this.dab(token);
  }

  /** @param {number} token */
  dab(token) {
    if (!this.#stroke) return;
    if (this.#stroke.adds) this.#stroke.tokens.add(token);
    else this.#stroke.tokens.delete(token);
    update();
  }

  end() {
    if (!this.#stroke) return;
    const { tokens } = this.#stroke;
    this.#stroke = null;
    actions.paint(this.name, tokens);
  }
}
