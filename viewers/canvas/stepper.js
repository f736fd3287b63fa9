// A play button and slider that replay one side's picks, or step through its merges.

import { button, h } from "./dom.js";
import { showFrame, state, update } from "./store.js";

export class Stepper {
  #name;
  #steps = null;
  #timer = null;
  #play = button("▶", "Replay", () => (this.#timer ? this.#pause() : this.#start()));
  #slider = h("input", { type: "range", "aria-label": "Step", oninput: () => this.#drag() });
  #text = h("output");
  element = h("div", { className: "ps-stepper" }, this.#play, this.#slider, this.#text);

  constructor(name) {
    this.#name = name;
  }

  show(steps) {
    this.#steps = steps;
    this.element.hidden = !steps;
    const step = state.steps[this.#name];
    if (this.#timer && (!steps || step === null)) this.#pause();
    if (!steps) return;
    Object.assign(this.#slider, { min: steps.first, max: steps.last, value: step ?? steps.last });
    this.#text.textContent = `${steps.noun} ${step ?? steps.last} of ${steps.last}`;
    this.#play.textContent = this.#timer ? "❚❚" : "▶";
    this.#play.ariaLabel = this.#timer ? "Pause" : "Replay";
  }

  #start() {
    this.#goTo(state.steps[this.#name] ?? this.#steps.first);
    this.#timer = setInterval(() => {
      const step = state.steps[this.#name];
      if (step !== null) this.#goTo(step + 1);
    }, this.#steps.pace);
  }

  #pause() {
    clearInterval(this.#timer);
    this.#timer = null;
    update();
  }

  #drag() {
    this.#pause();
    this.#goTo(this.#slider.valueAsNumber);
  }

  #goTo(step) {
    update({ steps: { ...state.steps, [this.#name]: step >= this.#steps.last ? null : step } });
    const side = state.sides[this.#name];
    const pick = this.#steps.noun === "Pick" ? side?.selection.order?.[step - 1] : undefined;
    if (pick !== undefined) showFrame(side.tokens[pick].frame);
  }
}
