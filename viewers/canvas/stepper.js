// A play button and slider that replay one side's picks, or step through its merges.

/** @import { Shown } from "./side.js" */

import { button, h, setText } from "./dom.js";
import { paneState, showFrame, update } from "./store.js";

const FIRST_PICK_MILLISECONDS = 1400;
const LATE_PICK_MILLISECONDS = 110;
const STAGE_MILLISECONDS = 800;

export class Stepper {
  #pane;
  /** @type {Shown["steps"]} */
  #steps = null;
  #timer = 0;
  #play = button("Replay", "Show the steps that led here, one by one", () =>
    this.#timer ? this.#pause() : this.#start(),
  );
  #slider = h("input", { type: "range", min: "0", ariaLabel: "Step", oninput: () => this.#drag() });
  #text = h("output");
  element = h("span", { className: "ps-stepper" }, this.#play, this.#slider, this.#text);

  /** @param {string} name */
  constructor(name) {
    this.#pane = paneState(name);
  }

  /** @param {Shown["steps"]} steps */
  show(steps) {
    const { step } = this.#pane;
    this.#steps = steps;
    this.element.hidden = !steps;
    if (this.#timer && (!steps || step === null)) this.#pause();
    if (!steps) return;
    Object.assign(this.#slider, { max: steps.last, value: step ?? steps.last });
    setText(this.#text, `${steps.noun} ${step ?? steps.last} of ${steps.last}`);
    setText(this.#play, this.#timer ? "Pause" : "Replay");
  }

  #start() {
    this.#goTo(this.#pane.step ?? 0);
    this.#wait();
  }

  /** The first picks are slow enough to follow, and the later ones hurry. */
  #wait() {
    const early = FIRST_PICK_MILLISECONDS * 0.85 ** (this.#pane.step ?? 0);
    const pace =
      this.#steps?.noun === "Pick" ? Math.max(LATE_PICK_MILLISECONDS, early) : STAGE_MILLISECONDS;
    this.#timer = setTimeout(() => {
      if (this.#pane.step === null) return this.#pause();
      if (this.#pane.shown?.current) this.#goTo(this.#pane.step + 1);
      this.#wait();
    }, pace);
  }

  #pause() {
    clearTimeout(this.#timer);
    this.#timer = 0;
    update();
  }

  #drag() {
    this.#pause();
    this.#goTo(this.#slider.valueAsNumber);
  }

  /** @param {number} step */
  #goTo(step) {
    const { shown } = this.#pane;
    this.#pane.step = step >= (this.#steps?.last ?? 0) ? null : step;
    const pick = this.#steps?.noun === "Pick" ? shown?.data.selection.order?.[step - 1] : undefined;
    if (shown && pick !== undefined) showFrame(shown.side.tokens[pick].frame);
    update();
  }
}
