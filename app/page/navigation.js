// Moving about the page: screens, tabs, side panels and menus.

import { find, findAll } from "../../viewers/canvas/dom.js";
import { update } from "../../viewers/canvas/store.js";
import { earlier, keep } from "./server/place.js";

const NARROW = matchMedia("(max-width: 940px)");
/** @type {Record<string, number>} */
const TAB_KEYS = { ArrowLeft: -1, ArrowRight: 1 };

const screenOnShow = () => find(document, ".ps-screen:not([hidden])").id;

/** @param {string} id */
export function showScreen(id) {
  for (const tab of findAll(document, "#screens [role=tab]")) {
    const screen = find(document, `#${tab.getAttribute("aria-controls")}`);
    screen.hidden = screen.id !== id;
    tab.ariaSelected = `${!screen.hidden}`;
    if (!screen.hidden) screen.dispatchEvent(new Event("opened"));
  }
  window.scrollTo({ top: 0 });
  update();
}

/** Call it once every screen is listening. */
export function mountNavigation() {
  for (const tab of findAll(document, "#screens [role=tab]"))
    tab.onclick = () => showScreen(tab.getAttribute("aria-controls") ?? "");
  for (const list of findAll(document, "[role=tablist]")) {
    list.onkeydown = ({ key, target }) => {
      const tabs = findAll(list, "[role=tab]:not([hidden])");
      if (key in TAB_KEYS && target instanceof HTMLElement)
        tabs.at((tabs.indexOf(target) + TAB_KEYS[key]) % tabs.length)?.focus();
    };
  }
  for (const panel of findAll(document, ".ps-panel")) {
    const toggle = find(panel, ".ps-collapse");
    toggle.ariaExpanded = earlier[panel.id] ?? `${!NARROW.matches}`;
    toggle.onclick = () => {
      toggle.ariaExpanded = `${toggle.ariaExpanded !== "true"}`;
    };
    keep(panel.id, () => toggle.ariaExpanded);
  }
  document.addEventListener("pointerdown", ({ target }) =>
    closeMenus(/** @type {Node} */ (target)),
  );
  document.addEventListener("keydown", ({ key }) => key === "Escape" && closeMenus());
  showScreen(document.getElementById(earlier.screen) ? earlier.screen : screenOnShow());
  keep("screen", screenOnShow);
}

/** @param {Node | null} inside the one to leave open */
export function closeMenus(inside = null) {
  for (const menu of findAll(document, ".ps-menu[open]")) {
    if (menu.contains(inside)) continue;
    if (menu.contains(document.activeElement)) find(menu, "summary").focus();
    menu.removeAttribute("open");
  }
}
