// The budget: a slider, a box to type it in, and what it comes to in tokens.

/** @import { Side } from "./side.js" */

import { button, h, setText } from "./dom.js";
import { offline } from "./source.js";
import { actions, scrubTo, state, subscribe } from "./store.js";

/** @param {number | null} percent */
export function chooseBudget(percent) {
  if (percent !== null && percent > 0 && percent <= 100) scrubTo(percent);
  actions.chooseBudget(percent); // a bad one too, which the server then names
}

/** @param {string} id */
export function budgetControl(id) {
  const [slider, box] = ["range", "number"].map((type) => {
    const input = h("input", { type, min: "1", max: "100", ariaLabel: "Budget, %" });
    input.oninput = () => chooseBudget(input.value ? input.valueAsNumber : null);
    return input;
  });
  // The box is about to show the last good value again, so the server must have that too.
  box.onblur = () => box.valueAsNumber === state.percent || chooseBudget(state.percent);
  const readout = h("output", { id: `${id}-readout` });
  const reset = button("Reset", "Go back to the budgets that the answers were made with", () =>
    scrubTo(null),
  );
  const element = h(
    "div",
    { id, className: "ps-toolbar ps-budget" },
    h("b", {}, "Budget"),
    slider,
    box,
    readout,
    reset,
  );

  subscribe(element, () => {
    const sides = Object.entries(state.sides).flatMap(([name, side]) =>
      side ? [{ name, side }] : [],
    );
    const percent = `${state.percent ?? sides[0]?.side.overlay.percent ?? ""}`;
    slider.value = percent;
    if (document.activeElement !== box) box.value = percent;
    slider.disabled = box.disabled = offline && !sides.some(({ side }) => side.overlay.keep_at);
    reset.hidden = !offline || state.percent === null;
    setText(readout, inTokens(sides));
  });
  return element;
}

/** @param {{name: string, side: Side}[]} sides */
function inTokens(sides) {
  if (!sides.length) return "% of the tokens";
  const { count, tokens } = sides[0].side;
  const oneTotal = sides.every(({ side }) => side.tokens.length === tokens.length);
  // A budget can also count encoded tokens, or their average over the layers.
  const isShare =
    Math.abs(count - ((state.percent ?? sides[0].side.overlay.percent) * tokens.length) / 100) <= 1;
  if (oneTotal && sides.every(({ side }) => side.count === count))
    return `%${isShare ? " =" : ": each keeps"} ${count} of ${tokens.length} tokens`;
  const counts = sides.map(({ name, side }, index) => {
    const total = oneTotal && index < sides.length - 1 ? "" : ` of ${side.tokens.length}`;
    return `${name.toUpperCase()} keeps ${side.count}${total}`;
  });
  return `%: ${counts.join(", ")}`;
}
