// The input's labels: a mask, points that are marked, moved and removed, and a clip's events.

import { find, setText } from "../../../viewers/canvas/dom.js";
import { lesionControl } from "../../../viewers/canvas/lesions.js";
import {
  actions,
  chosenLabel,
  paneState,
  SIDES,
  state,
  subscribe,
  update,
} from "../../../viewers/canvas/store.js";
import { onFiles } from "../server/api.js";
import { act, run, sendFiles, session, settings } from "../server/session.js";

const MARKING = "Click the lesion on either side, or type where it is.";
const MOVING = "Or drag it on the picture. Its rim resizes it.";

/** @param {HTMLElement} root */
export function mountLabels(root) {
  const section = find(root, "#labels");
  const [noMask, ownLabels] = [find(section, "#no-mask"), find(section, "#own-labels")];
  find(section, "#point-editor").before(lesionControl(root));
  onFiles(find(section, "#mask"), (files) => sendFiles("mask", files));
  noMask.onclick = () => act("no-mask");
  ownLabels.onclick = () => act("own-labels", "Opening");
  const event = find(section, "#event input", HTMLInputElement);
  event.addEventListener("keydown", ({ key }) => {
    if (key === "Enter") act("event", "Marking", { text: event.value });
  });
  mountPoints(root);
  for (const name of SIDES) mountRescue(root, name);
  subscribe(root, () => {
    const { masked, has_own_labels } = session.server.input;
    noMask.hidden = !masked;
    ownLabels.hidden = masked || !has_own_labels;
  });
}

/** The boxes describe the chosen point or, while one is being marked, the new one. @param {HTMLElement} root */
function mountPoints(root) {
  const [toggle, editor, remove] = ["mark", "point-editor", "no-point"].map((id) =>
    find(root, `#${id}`),
  );
  const [typed, size] = ["point", "diameter"].map((id) =>
    find(root, `#${id} input`, HTMLInputElement),
  );
  /** @param {object} place @param {number | null} label that of the point to replace */
  const send = (place, label) => {
    const sent = act("point", "Marking", { diameter: size.valueAsNumber || 0, ...place, label });
    update({ marking: false });
    sent.then(() => update({ dragged: null }));
  };
  const sendTyped = () => send({ text: typed.value }, state.marking ? null : state.lesion);
  toggle.onclick = () => {
    typed.value = "";
    size.value = size.defaultValue;
    update({ marking: !state.marking });
  };
  remove.onclick = () => act(`no-point/${state.lesion}`);
  actions.mark = (voxel, projected) => send({ voxel, projected }, null);
  actions.movePoint = (label, point) => send({ text: point.join(",") }, label);
  typed.addEventListener("keydown", ({ key }) => key === "Enter" && sendTyped());
  size.onchange = () => state.marking || sendTyped();
  root.addEventListener("keydown", ({ key }) => key === "Escape" && update({ marking: false }));
  subscribe(root, () => {
    const point = state.marking ? null : chosenLabel()?.point;
    editor.hidden = !state.marking && !point;
    remove.hidden = !point;
    toggle.ariaPressed = `${state.marking}`;
    setText(find(editor, "p"), state.marking ? MARKING : MOVING);
    if (!point) return;
    if (document.activeElement !== typed) typed.value = point.slice(0, 3).join(", ");
    if (document.activeElement !== size) size.value = `${point[3]}`;
  });
}

/** For a lesion that a side has lost: the method and sampling that keep lesions best. @param {HTMLElement} root @param {string} name */
function mountRescue(root, name) {
  const [rescue, verdict] = [find(root, `#rescue-${name}`), find(root, `#lesion-${name}`)];
  rescue.onclick = () =>
    run("compare", { sampling: "mip", [name]: { method: "blobs", preset: false, encoder: "" } });
  subscribe(root, () => {
    const isKept = ["", "kept", "mostly kept"].includes(verdict.dataset.fate ?? "");
    const isTried = settings().sampling === "mip" && settings()[name].method === "blobs";
    rescue.hidden =
      isKept || isTried || paneState(name).outdated || !session.server.input.in_hounsfield;
  });
}
