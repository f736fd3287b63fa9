// A conversation: its turns, and the next question, which waits in the session until it is asked.

import { button, find, h, rebuild, setText } from "../../../viewers/canvas/dom.js";
/** @import { Turn } from "../server/types.js" */
import { SIDES } from "../../../viewers/canvas/store.js";
import { earlier, keep } from "../server/place.js";
import { act, announce, edit, onChange, sendFiles, session, settings } from "../server/session.js";
import { showValue } from "../server/settings.js";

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
export function mountConversation(root) {
  mountNextQuestion(root);
  mountTurns(root);
}

/** @param {HTMLElement} root */
function mountNextQuestion(root) {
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

/** @param {HTMLElement} root */
function mountTurns(root) {
  const [bar, row, table, anew] = ["conversation", "turns", "transcript", "new-conversation"].map(
    (id) => find(root, `#${id}`),
  );
  anew.onclick = () => act("new-conversation");
  onChange(() => {
    const { turns, turn } = session.server;
    bar.hidden = turns.length === 1;
    if (bar.hidden) return;
    rebuild(row, [turns, turn], () => turns.map(buttonFor));
    rebuild(table, [turns, turn], () => [transcript(turns)]);
  });
}

/** @param {Turn} turn @param {number} number */
function buttonFor({ question, unpruned }, number) {
  const title = `${question}\n${unpruned}\n\nClick to show this turn.`;
  const element = button(h("b", {}, `${number + 1} `), title, () => act(`turn/${number}`));
  element.append(question, " ", h("span", {}, unpruned));
  element.ariaCurrent = `${number === session.server.turn}`;
  return element;
}

/** @param {Turn[]} turns */
function transcript(turns) {
  const titles = ["Question", "Side A", "Side B", "Unpruned"].map((text) => h("th", {}, text));
  const rows = turns.map(({ question, sides, unpruned }, number) => {
    const onclick = () => act(`turn/${number}`);
    const answers = SIDES.map((name) => {
      const { source = "", html = "" } = sides[name] ?? {};
      return h("td", {}, h("span", { innerHTML: html }), h("small", {}, source));
    });
    return h(
      "tr",
      { ariaCurrent: `${number === session.server.turn}` },
      h("th", {}, h("button", { type: "button", onclick }, `${number + 1}. ${question}`)),
      ...answers,
      h("td", {}, unpruned),
    );
  });
  return h("table", {}, h("thead", {}, h("tr", {}, ...titles)), h("tbody", {}, ...rows));
}
