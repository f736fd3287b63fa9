// Where the visitor was: the screen, frame, views and so on, which a reload returns to.
// The tab stores them, so they hold nothing that the visitor typed or uploaded.

import { paneState, SIDES, state, update } from "../../../viewers/canvas/store.js";

const STORAGE_KEY = "prunescope place";

/** What this tab kept before it was reloaded. @type {Record<string, any>} */
export const earlier = JSON.parse(sessionStorage.getItem(STORAGE_KEY) ?? "{}");
/** @type {Record<string, () => unknown>} */
const readers = {};
let restored = false;

/** After a reload, `earlier[name]` is what `read` gave. @param {string} name @param {() => unknown} read */
export function keep(name, read) {
  readers[name] = read;
}

/** Call it when a scene is on show. The first goes back to its view, if the input is the same. */
export function restoreView() {
  if (restored) return;
  restored = true;
  keep("view", currentView);
  const { opened, shared, panes } = earlier.view ?? {};
  if (opened !== state.scene?.opened) return;
  update(shared);
  for (const name of SIDES) Object.assign(paneState(name), panes[name]);
}

function currentView() {
  const { frame, seenOnly, lesion, outline, crosshair, window, overviewLarge, opacity, zoom } =
    state;
  const panes = SIDES.map((name) => {
    const { view, brush } = paneState(name);
    return [name, { view, brush }];
  });
  return {
    opened: state.scene?.opened,
    shared: {
      planes: state.planes,
      frame,
      seenOnly,
      lesion,
      outline,
      crosshair,
      window,
      overviewLarge,
      opacity,
      zoom,
    },
    panes: Object.fromEntries(panes),
  };
}

function store() {
  const values = Object.entries(readers).map(([name, read]) => [name, read()]);
  // The view has no reader until its input is on show again.
  const place = { ...earlier, ...Object.fromEntries(values) };
  sessionStorage.setItem(STORAGE_KEY, JSON.stringify(place));
}

addEventListener("pagehide", store);
// A browser discards a tab in the background with no `pagehide`.
document.addEventListener("visibilitychange", store);
