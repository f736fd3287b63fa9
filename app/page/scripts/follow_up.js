// The next question of a conversation. It and its pictures wait in the session until it is asked.

import { find, setText } from "../../../viewers/canvas/dom.js";
import { showValue } from "./binding.js";
import { earlier, keep } from "./place.js";
import { act, announce, edit, onChange, sendFiles, session, settings } from "./session.js";

const turnOnShow = () => `${session.server.turn} ${session.server.input.name}`;
/** The turn that the box follows, while it is open. Closing it loses nothing. */
let after = earlier.drafting ? turnOnShow() : "";
let asking = false;
/** While pictures are on their way: whether they were taken. @type {Promise<boolean> | null} */
let arriving = null;

export const isDrafting = () => after === turnOnShow();
keep("drafting", isDrafting);

/** @param {boolean} open */
function showBox(open) {
  after = open ? turnOnShow() : "";
  announce();
}

/** Whether these files will go with the next question. @param {File[]} files */
export function attach(files) {
  if (!isDrafting() || session.server.input.layout_kind !== "image") return false;
  const before = session.server.attached.length;
  arriving = sendFiles("attach", files).then(() => {
    arriving = null;
    return session.server.attached.length > before;
  });
  return true;
}

/** If it is refused, it stays, to be corrected. */
export async function askNext() {
  if (asking) return;
  asking = true;
  if ((await arriving) !== false) await act("follow-up", "Opening");
  asking = false;
}

/** @param {HTMLElement} root */
export function mountFollowUp(root) {
  const [present, next] = [find(root, "#question"), find(root, "#next-question")];
  const box = find(next, "textarea", HTMLTextAreaElement);
  const toggle = find(root, "#follow-up", HTMLButtonElement);
  const attached = find(root, "#attached");
  toggle.onclick = () => {
    if (isDrafting()) return showBox(false);
    const [{ turns, turn }, typed] = [session.server, settings().question];
    const typedAhead = typed.trim() !== "" && typed !== turns[turn].question;
    if (typedAhead) edit({ next_question: typed });
    showBox(true);
    box.focus();
    if (typedAhead) askNext();
  };
  attached.onclick = () => act("detach");
  box.oninput = () => edit({ next_question: box.value });
  box.onkeydown = (event) => {
    if (event.key === "Escape") showBox(false);
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    askNext();
  };

  onChange(() => {
    const open = isDrafting();
    if (!open) after = "";
    [present.hidden, next.hidden] = [open, !open];
    showValue(box, settings().next_question);
    toggle.ariaPressed = `${open}`;
    toggle.disabled = !open && !session.server.answered;
    attached.hidden = !open || !session.server.attached.length;
    setText(attached, `✕ With the next question: ${session.server.attached.join(", ")}`);
  });
}
