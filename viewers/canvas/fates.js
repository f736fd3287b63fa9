// A picture whose tokens are marked by which of two selections keeps them, and the counts.

/** @import { Side } from "./side.js" */
/** @import { Glyph } from "./types.js" */
/** @import { Viewport } from "./viewport.js" */

import { h, hint, rebuild, setText } from "./dom.js";
import { listenTo } from "./gestures.js";
import { box, key, shape } from "./legend.js";
import { positionText } from "./navigator.js";
import { rgba, VEILS } from "./palette.js";
import { Stage } from "./stage.js";
import { state } from "./store.js";

/** @typedef {{name: string, colour: string, glyph?: Glyph, tokens: number[]}} Fate */

export class Fates {
  #legend = h("div", { className: "ps-legend" });
  #summary = hint("");

  /** @param {string} label */
  constructor(label) {
    this.stage = new Stage(label);
    listenTo(this.stage);
    const frame = h("div", { className: "ps-frame" }, this.stage.canvas);
    this.element = h("div", { className: "ps-fates" }, frame, this.#legend, this.#summary);
  }

  /** Tokens of no fate are dark. @param {Side} side @param {Fate[]} fates @param {string} summary */
  show(side, fates, summary) {
    this.stage.draw((viewport) => draw(viewport, side, fates), "", side);
    const counts = fates.map(({ name, tokens }) => `${name}: ${tokens.length}`);
    const neither = side.tokens.length - fates.flatMap(({ tokens }) => tokens).length;
    rebuild(this.#legend, [counts, neither], () => [
      ...fates.map(({ glyph, colour }, at) =>
        key(counts[at], glyph ? shape(glyph, colour) : box(colour)),
      ),
      key(`neither: ${neither}`),
    ]);
    const { count = 1, noun } = state.scene ?? {};
    const where =
      count > 1 ? ` This is ${positionText()}, and the counts are of all ${noun}s.` : "";
    setText(this.#summary, summary + where);
  }

  /** The bare picture. @param {string} message */
  showNothing(message) {
    this.stage.draw(() => {}, message);
    rebuild(this.#legend, null, () => []);
    setText(this.#summary, "");
  }
}

/** @param {Viewport} viewport @param {Side} side @param {Fate[]} fates */
function draw(viewport, side, fates) {
  const fateOf = new Map(fates.flatMap((fate) => fate.tokens.map((id) => [id, fate])));
  for (const { id, box } of side.tokensIn(viewport)) {
    const { glyph, colour } = fateOf.get(id) ?? {};
    if (!colour) {
      viewport.fill(box, VEILS.dropped);
      continue;
    }
    if (glyph) viewport.fill(box, rgba(colour, 0.3));
    viewport.stroke(box, colour, 1.5);
    if (glyph) viewport.glyph(box, glyph, colour);
  }
}
