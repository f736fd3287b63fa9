// The message that takes the place of a screen's opening sentence.

import { button, h, rebuild } from "../../viewers/canvas/dom.js";
import { act, announce, session } from "./server/session.js";

/** @param {HTMLElement} element @param {{text: string, failed: boolean} | null} said @param {() => void} dismiss */
export function showMessage(element, said, dismiss) {
  element.hidden = !said;
  element.role = said?.failed ? "alert" : "status";
  rebuild(element, said, () =>
    said ? [h("p", {}, said.text), button("✕", "Close", dismiss)] : [],
  );
}

/** What went wrong in the session, or what its last action changed. @param {HTMLElement} element */
export function showSessionMessage(element) {
  const { problem, server } = session;
  if (problem)
    showMessage(element, { text: problem, failed: true }, () => announce({ problem: "" }));
  else showMessage(element, server.message, () => act("dismiss"));
}
