// The Inspect screen.

import { mountControls } from "../../../viewers/canvas/controls.js";
import { find } from "../../../viewers/canvas/dom.js";
import { Pane } from "../../../viewers/canvas/pane.js";
import { mount as mountPlanes } from "../../../viewers/canvas/planes.js";
import { SIDES } from "../../../viewers/canvas/store.js";
import { mountAnswers } from "./answers.js";
import { mountAsking } from "./asking.js";
import { mountConversation } from "./conversation.js";
import { mountDetails } from "./details.js";
import { mountInputs } from "./inputs.js";
import { mountLabels } from "./labels.js";
import { mountMethod } from "./methods.js";

/** @param {HTMLElement} root */
export function mountInspect(root) {
  const [a, b] = SIDES.map((name) => new Pane(find(root, `#side-${name}`)));
  const panes = { a, b };
  mountControls(find(root, ".ps-comparison"));
  mountPlanes(find(root, "#planes"), root);
  mountInputs(root);
  mountLabels(root);
  mountAsking(root);
  mountConversation(root);
  for (const name of SIDES) mountMethod(root, name, panes[name]);
  mountAnswers(root, panes);
  mountDetails(find(root, "#details"));
}
