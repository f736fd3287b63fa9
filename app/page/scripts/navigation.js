// Moves between screens, and closes menus.

import { find, findAll } from "../../../viewers/canvas/dom.js";
import { earlier, keep } from "./place.js";
import { refresh } from "./session.js";

const screenOnShow = () =>
  findAll(document, "#screens > [role=tabpanel]").find((screen) => screen.offsetWidth)?.id;
keep("screen", screenOnShow);

/** Call it once Gradio's events can find the session. A screen that was chosen by then stays. */
export function restoreScreen() {
  if (screenOnShow() === "screen-inspect")
    document.getElementById(`${earlier.screen}-button`)?.click();
}

export function showInspect() {
  refresh();
  find(document, "#screen-inspect-button").click();
  window.scrollTo({ top: 0 });
}

/** @param {Node | null} inside the one to leave open */
export function closeMenus(inside = null) {
  for (const menu of findAll(document, ".ps-menu[open]")) {
    if (!menu.contains(inside)) menu.removeAttribute("open");
  }
}

document.addEventListener("pointerdown", ({ target }) => closeMenus(/** @type {Node} */ (target)));
document.addEventListener("keydown", ({ key }) => key === "Escape" && closeMenus());
