// The top row: what is going on, the model, and this visit's history.

/** @import { HistoryEntry } from "./types.js" */

import { button, find, h, rebuild, setText } from "../../../viewers/canvas/dom.js";
import { bindSettings } from "./binding.js";
import { closeMenus } from "./navigation.js";
import { act, onChange, progressText, session, settings } from "./session.js";

/** @param {HTMLElement} root */
export function mount(root) {
  const [status, history] = [find(root, "#status"), find(root, "#history ol")];
  bindSettings(root);
  onChange(() => {
    const { server, catalogue } = session;
    const busy = progressText() || (catalogue ? server.activity : "Loading the model");
    const recorded = server.sides.a.recorded || server.sides.b.recorded;
    const precision = catalogue?.speed_notes[settings().speed ?? catalogue.speed];
    status.title = busy || (recorded ? "A and B are recorded. Ask runs them." : `${precision}`);
    status.classList.toggle("ps-busy", !!busy);
    setText(status, status.title);
    rebuild(history, server.history, () => server.history.map(entryOf));
  });
}

/** @param {HistoryEntry} entry */
function entryOf({ id, title, about, holds }) {
  const goBack = () => {
    closeMenus();
    act(`history/${id}`);
  };
  const lines = [h("b", {}, title), h("small", {}, about), h("small", {}, holds)];
  return h("li", {}, button(h("span", {}, ...lines), "", goBack));
}
