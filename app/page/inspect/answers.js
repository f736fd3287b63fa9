// The answers under the two sides, with Why? and Repair.

/** @import { Pane } from "../../../viewers/canvas/pane.js" */
/** @import { SideName } from "../server/types.js" */

import { find, findAll, h, rebuild, setHtml } from "../../../viewers/canvas/dom.js";
import { paneState, SIDES, subscribe } from "../../../viewers/canvas/store.js";
import { announce, isBusy, isStale, run, session } from "../server/session.js";
import { words } from "./canvas.js";

/** @typedef {"why" | "repair"} Finding */

/** @param {HTMLElement} root @param {Record<SideName, Pane>} panes */
export function mountAnswers(root, panes) {
  /** @param {SideName} name @param {Finding} finding @param {number | null} word */
  const open = (name, finding, word = null) => {
    words[name] = word;
    panes[name].chooseView(finding);
    if (!session.server.sides[name][finding]) run(finding, {}, name);
    announce();
  };
  for (const name of SIDES) {
    for (const finding of /** @type {Finding[]} */ (["why", "repair"])) {
      const toggle = find(root, `#${finding}-${name}`);
      toggle.onclick = () =>
        toggle.ariaPressed === "true" ? panes[name].chooseView("default") : open(name, finding);
    }
    const answer = find(root, `#answer-${name}`);
    /** A long answer's changes each name a word of the unpruned one. @param {Event} event */
    const trace = ({ target }) => {
      if (target instanceof HTMLElement && target.matches("mark, del") && canExplain(name))
        open(name, "why", target.dataset.word ? Number(target.dataset.word) : null);
    };
    answer.onclick = trace;
    answer.addEventListener("keydown", (event) => event.key === "Enter" && trace(event));
  }

  const unpruned = find(root, "#unpruned");
  /** A word's map goes to the sides that show Why? already, or else to one that changed it. @param {Event} event */
  const chooseWord = ({ target }) => {
    if (!(target instanceof HTMLElement && target.dataset.word)) return;
    const { word, changed = "" } = target.dataset;
    const sides = SIDES.filter(
      (name) => target.closest(`[data-sides~=${name}]`) && canExplain(name),
    );
    const showing = sides.filter((name) => shows(name, "why"));
    const other = sides.find((name) => changed.includes(name)) ?? sides[0];
    for (const name of showing.length || !other ? showing : [other]) {
      open(name, "why", showing.length && words[name] === Number(word) ? null : Number(word));
    }
  };
  unpruned.onclick = chooseWord;
  unpruned.addEventListener("keydown", (event) => event.key === "Enter" && chooseWord(event));

  subscribe(root, () => {
    for (const name of SIDES) showSide(root, name);
    showUnpruned(unpruned);
  });
}

/** @param {SideName} name */
const canExplain = (name) => session.server.sides[name].explainable && !isStale(name);
/** @param {SideName} name @param {Finding} finding */
const shows = (name, finding) =>
  paneState(name).view === finding && finding in paneState(name).findings;

/** @param {HTMLElement} root @param {SideName} name */
function showSide(root, name) {
  const [side, result] = [session.server.sides[name], find(root, `#result-${name}`)];
  setHtml(find(result, ".ps-reply"), side.answer);
  setHtml(find(result, ".ps-verdict"), side.verdict);
  result.classList.toggle("ps-long", side.long);
  for (const word of findAll(result, "[data-word]"))
    word.classList.toggle(
      "ps-chosen",
      shows(name, "why") && `${words[name]}` === word.dataset.word,
    );
  result.toggleAttribute("data-stale", isStale(name) && isBusy());
  result.toggleAttribute("data-noted", isStale(name) && !!side.answer);
  result.dataset.note = side.source ? `From older settings: ${side.source}` : "Unfinished";
  for (const finding of /** @type {Finding[]} */ (["why", "repair"])) {
    const toggle = find(result, `#${finding}-${name}`);
    toggle.hidden = !canExplain(name);
    toggle.ariaPressed = `${shows(name, finding)}`;
  }
}

/** @param {HTMLElement} element */
function showUnpruned(element) {
  const lines = session.server.unpruned;
  rebuild(element, lines, () =>
    lines.map(({ sides, name, html, stale }) => {
      const id = sides.includes("a") ? "answer-unpruned" : "answer-unpruned-b";
      const label = h("b", {}, lines.length > 1 ? `${name} ${sides[0].toUpperCase()}` : name);
      const line = h(
        "p",
        { className: "ps-unpruned", tabIndex: 0 },
        label,
        " ",
        h("span", { id, className: "ps-words", innerHTML: html }),
      );
      line.dataset.sides = sides.join(" ");
      line.toggleAttribute("data-older", stale);
      return line;
    }),
  );
  for (const line of findAll(element, "[data-sides]")) {
    const sides = SIDES.filter((name) => line.dataset.sides?.includes(name));
    const explained = sides.filter((name) => shows(name, "why"));
    line.toggleAttribute("data-stale", "older" in line.dataset && isBusy());
    line.dataset.explained = explained.join(" ");
    line.classList.toggle("ps-clickable", sides.some(canExplain));
    for (const word of findAll(line, "[data-word]")) {
      word.classList.toggle(
        "ps-chosen",
        explained.some((name) => words[name] === Number(word.dataset.word)),
      );
    }
  }
}
