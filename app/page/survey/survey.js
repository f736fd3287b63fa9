// The All methods screen: a card for each method, filled in as it finishes.

/** @import { SurveyRow } from "../server/types.js" */

import { budgetControl } from "../../../viewers/canvas/budget.js";
import { button, changed, find, h, rebuild, setText } from "../../../viewers/canvas/dom.js";
import { frameControl } from "../../../viewers/canvas/navigator.js";
import { state, subscribe, update } from "../../../viewers/canvas/store.js";
import { showSessionMessage } from "../message.js";
import { earlier, keep } from "../server/place.js";
import { act, isBusy, isPending, run, session, settings } from "../server/session.js";
import { Card } from "./card.js";

/** @type {Record<string, (row: SurveyRow) => string | number | undefined>} */
const COLUMNS = {
  Method: ({ title }) => title.toLowerCase(),
  Answer: ({ result }) => (result ? `${result.same ? 0 : 1} ${result.answer}` : undefined),
  Tokens: ({ result }) => result?.kept,
  KL: ({ result }) => result?.kl,
  Time: ({ result }) => result?.milliseconds,
};

/** @type {{column: string, sign: number}} */
const sorting = earlier.sorting ?? { column: "KL", sign: 1 };
keep("sorting", () => sorting);

/** @param {HTMLElement} root */
export function mountSurvey(root) {
  const [grid, controls] = [find(root, "#survey"), find(root, "#survey-controls")];
  const [stop, resume, message] = ["stop", "resume", "message"].map((id) =>
    find(root, `#survey-${id}`),
  );
  const sorters = Object.keys(COLUMNS).map((column) => ({
    column,
    element: button(column, `Sort by ${column}`, () => sortBy(column)),
  }));
  const sorter = h(
    "div",
    { className: "ps-switch", role: "group", ariaLabel: "Sort by" },
    ...sorters.map(({ element }) => element),
  );
  controls.append(
    budgetControl("survey-budget"),
    frameControl("survey-frame", controls),
    h("div", { className: "ps-toolbar" }, "Sort by", sorter),
  );
  const wanted = () => [
    session.server.input.name,
    session.server.turn,
    state.scene?.fingerprint,
    settings(),
  ];
  stop.onclick = () => {
    changed(root, wanted());
    act("stop");
  };
  resume.onclick = () => run("survey");
  /** @type {Map<string, Card>} */
  const cards = new Map();

  subscribe(root, () => {
    const { survey, input, turn } = session.server;
    const rows = survey?.toSorted(inOrder) ?? [];
    const unfinished = !survey || rows.some(({ result, refusal }) => !result && !refusal);
    // Once for each choice of settings, so that a failure or a stop waits for a click.
    if (unfinished && !isBusy() && !isPending() && changed(root, wanted())) run("survey");
    stop.hidden = !isBusy();
    resume.hidden = isBusy() || !unfinished;
    showSessionMessage(message);
    const { question } = settings();
    rebuild(find(root, "#survey-about"), [input.name, turn, question], () => [
      h("b", {}, input.name),
      `${turn ? `, turn ${turn + 1}:` : ""} ${question}`,
    ]);
    for (const { column, element } of sorters) {
      element.ariaPressed = `${column === sorting.column}`;
      setText(
        element,
        column === sorting.column ? `${column} ${sorting.sign > 0 ? "↑" : "↓"}` : column,
      );
    }
    for (const { method } of rows) if (!cards.has(method)) cards.set(method, new Card(method));
    const shown = rows.map(({ method }) => /** @type {Card} */ (cards.get(method)));
    grid.style.setProperty(
      "--aspect",
      `${Math.max(1.15, (state.scene?.aspect ?? 1) * (state.overviews.length ? 1.3 : 1))}`,
    );
    rebuild(
      grid,
      rows.map(({ method }) => method),
      () => shown.map(({ element }) => element),
    );
    for (const [index, card] of shown.entries()) card.show(rows[index]);
  });
}

/** @param {string} column */
function sortBy(column) {
  Object.assign(sorting, { column, sign: column === sorting.column ? -sorting.sign : 1 });
  update();
}

/** Those over the budget go after the others, and those with no value yet go last. @param {SurveyRow} one @param {SurveyRow} other */
function inOrder(one, other) {
  const [a, b] = [one, other].map(COLUMNS[sorting.column]);
  const [rank, otherRank] = [one, other].map(({ excess, result }) =>
    result ? Number(!!excess) : 2,
  );
  if (rank !== otherRank && sorting.column !== "Method") return rank - otherRank;
  if (a === undefined || b === undefined) return Number(a === undefined) - Number(b === undefined);
  return sorting.sign * (Number(a > b) - Number(a < b));
}
