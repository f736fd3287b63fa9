// Starts view.html.

import { mountControls } from "./controls.js";
import { find, findAll } from "./dom.js";
import { lesionControl } from "./lesions.js";
import { Pane } from "./pane.js";
import { exposeState } from "./probe.js";
import { Side } from "./side.js";
import { get } from "./source.js";
import { showScene, showSide, state, subscribe } from "./store.js";

showScene({ ...(await get("scene")), path: "scene" });
mountControls(find(document, ".ps-comparison"));
find(document, "#labels").append(lesionControl(document.body));

for (const section of findAll(document, ".ps-side")) {
  const { name } = new Pane(section);
  const [side, result] = [await Side.load(`overlays/${name}`), find(section, ".ps-result")];
  showSide(name, side);
  subscribe(section, () => {
    const { keep, keep_at, percent } = side.overlay;
    const moved = state.percent !== null && state.percent !== percent;
    result.toggleAttribute("data-stale", side.count !== keep);
    result.dataset.note = keep_at
      ? `The answer is for ${keep} tokens`
      : "This side does not follow the slider";
    result.toggleAttribute("data-noted", moved);
  });
}
exposeState();
