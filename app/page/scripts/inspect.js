// The Inspect screen.

import { mountControls } from "../../../viewers/canvas/controls.js";
import { find } from "../../../viewers/canvas/dom.js";
import { Pane } from "../../../viewers/canvas/pane.js";
import { paneState, SIDES, subscribe } from "../../../viewers/canvas/store.js";
import { mountAnswers } from "./answers.js";
import { mountAsking } from "./asking.js";
import { bindSettings } from "./binding.js";
import { mountDetails } from "./details.js";
import { mountFollowUp } from "./follow_up.js";
import { mountInputs } from "./inputs.js";
import { mountMarking } from "./marking.js";
import { mountMethod } from "./methods.js";
import { loadCatalogue, session } from "./session.js";
import { mountTurns } from "./turns.js";

/** @param {HTMLElement} root */
export function mount(root) {
  const [a, b] = SIDES.map((name) => new Pane(find(root, `#side-${name}`)));
  const panes = { a, b };
  mountControls(find(root, ".ps-comparison"));
  bindSettings(root);
  mountInputs(root);
  mountMarking(root);
  mountAsking(root);
  mountFollowUp(root);
  mountTurns(root);
  for (const name of SIDES) mountMethod(root, name, panes[name]);
  mountAnswers(root, panes);
  mountDetails(find(root, "#details"));

  let asked = false;
  // Of the whole page, as a reload may return to another screen.
  subscribe(document.body, () => {
    const drawing = SIDES.some(
      (name) => session.server.sides[name].overlay && !paneState(name).shown,
    );
    if (asked || (drawing && root.offsetWidth)) return;
    asked = true;
    loadCatalogue();
  });
}
