// Which tokens only A keeps, only B keeps, and both keep, against the overlap of chance.

import { Fates } from "./fates.js";
import { palette } from "./palette.js";
import { state, subscribe } from "./store.js";

const UNLIKE = "Each side has tokens of its own.";

/** @param {HTMLElement} element */
export function mount(element) {
  const fates = new Fates("Tokens kept by A only, by B only and by both");
  element.append(fates.element);

  subscribe(element, () => {
    const side = state.sides.a;
    const [a, b] = [side?.selection, state.sides.b?.selection];
    if (!side || !a || !b) return fates.showNothing(state.waiting);
    if (a.owner.length !== b.owner.length) return fates.showNothing(UNLIKE);
    const both = a.kept.filter((id) => b.keeps(id));
    const chance = (a.kept.length * b.kept.length) / side.tokens.length;
    const ratio = chance ? `, so this is ${(both.length / chance).toFixed(2)} times chance` : "";
    fates.show(
      side,
      [
        { name: "A only", colour: palette.sides.a, glyph: "triangle", tokens: a.without(b) },
        { name: "B only", colour: palette.sides.b, glyph: "circle", tokens: b.without(a) },
        { name: "both", colour: palette.kept, tokens: both },
      ],
      `Both keep ${both.length}. Two random selections of these sizes share ${chance.toFixed(1)} on average${ratio}.`,
    );
  });
}
