// The row of controls that all sides share: the budget, the overlay's opacity, and full screen.

import { budgetControl } from "./budget.js";
import { button, find, h, setText } from "./dom.js";
import { state, subscribe, update } from "./store.js";

/** @param {HTMLElement} comparison which is also what goes full screen */
export function mountControls(comparison) {
  const row = find(comparison, "#controls");
  const opacity = h("input", { id: "opacity", type: "range", min: "0", max: "1", step: "0.05" });
  opacity.oninput = () => update({ opacity: opacity.valueAsNumber });
  const fill = button("", "", () =>
    document.fullscreenElement ? document.exitFullscreen() : comparison.requestFullscreen(),
  );
  fill.hidden = !document.fullscreenEnabled;
  row.append(budgetControl("budget"), h("label", {}, "Overlay", opacity), fill);
  document.addEventListener("fullscreenchange", () => update());
  subscribe(row, () => {
    opacity.valueAsNumber = state.opacity;
    setText(fill, document.fullscreenElement ? "Leave full screen" : "Full screen");
  });
}
