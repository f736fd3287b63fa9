// Ask, Stop and the precision, and the line that says what is on show or what went wrong.

import { find, findAll, setText } from "../../../viewers/canvas/dom.js";
import { showSessionMessage } from "../message.js";
import { stopUpload } from "../server/api.js";
import { act, change, isBusy, onChange, run, session, settings } from "../server/session.js";
import { askNext, isDrafting } from "./conversation.js";

const ONLY_FULL = " No lower precision is faster on this machine.";

/** @param {HTMLElement} root */
export function mountAsking(root) {
  const stop = find(root, "#stop", HTMLButtonElement);
  const precisions = /** @type {HTMLButtonElement[]} */ (findAll(root, "#precision button"));
  find(root, "#ask").onclick = () => (isDrafting() ? askNext() : run("compare"));
  stop.onclick = () => {
    stopUpload();
    act("stop");
  };
  for (const choice of precisions) choice.onclick = () => change({ precision: choice.value });

  onChange(() => {
    const { precisions: notes = {}, precision: usual = "" } = session.catalogue ?? {};
    const precision = settings().precision ?? usual;
    for (const choice of precisions) {
      choice.ariaPressed = `${choice.value === precision}`;
      choice.disabled = !notes[choice.value];
    }
    const note = notes[precision] ?? "";
    setText(find(root, "#precision-note"), note && !notes.low ? note + ONLY_FULL : note);
    stop.disabled = !isBusy();
    showSessionMessage(find(root, "#message"));
  });
}
