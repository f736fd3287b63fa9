// Marking a lesion, by a click on any picture of the scan or by its coordinates; and an event.

import { find } from "../../../viewers/canvas/dom.js";
import { actions, state, subscribe, update } from "../../../viewers/canvas/store.js";
import { act } from "./session.js";

/** @param {HTMLElement} root */
export function mountMarking(root) {
  const [toggle, bar] = [find(root, "#mark"), find(root, "#marking")];
  const [typed, size] = ["point", "diameter"].map((id) =>
    find(root, `#${id} input`, HTMLInputElement),
  );
  /** @param {object} place */
  const send = (place) => {
    act("point", "Marking", { ...place, diameter: size.valueAsNumber || 0 });
    update({ marking: false });
  };
  toggle.onclick = () => update({ marking: !state.marking });
  actions.mark = (voxel, projected) => send({ voxel, projected });
  typed.addEventListener("keydown", ({ key }) => key === "Enter" && send({ text: typed.value }));
  const event = find(root, "#event input", HTMLInputElement);
  event.addEventListener("keydown", ({ key }) => {
    if (key === "Enter") act("event", "Marking", { text: event.value });
  });
  root.addEventListener("keydown", ({ key }) => key === "Escape" && update({ marking: false }));
  subscribe(root, () => {
    bar.hidden = !state.marking;
    toggle.ariaPressed = `${state.marking}`;
  });
}
