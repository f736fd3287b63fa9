// What is known of one token: its place, rank, score and group.

/** @import { Shown } from "./side.js" */

import { button, h } from "./dom.js";
import { frameLabel, showFrame, state } from "./store.js";

/** @typedef {(token: number | null) => void} Choose */

/** @param {Shown} shown @param {number} id @param {Choose} choose */
export function tokenCard(shown, id, choose) {
  const { side, selection } = shown;
  const [x0, y0, x1, y1] = side.tokens[id].box.map(Math.round);
  const order = side.ranking?.order;
  // A method that follows a cut before the encoder was never given some of the tokens.
  const given = order ? order.includes(id) : !selection.unencoded.has(id);
  const facts = {
    Place: `${side.tokens[id].place}; x ${x0}–${x1}, y ${y0}–${y1}`,
    Rank: given && order && `${order.indexOf(id) + 1} of ${order.length}`,
    Score:
      given &&
      selection.scores &&
      `${selection.scores[id].toPrecision(3)} (${side.overlay.score_meaning})`,
    Group: group(shown, id, choose),
  };
  const role = selection.unencoded.has(id) ? "never encoded" : selection.roles[id];
  const rows = Object.entries(facts).flatMap(([name, value]) =>
    value ? [h("dt", {}, name), h("dd", {}, value)] : [],
  );
  return [
    h(
      "header",
      {},
      h("b", {}, `Token ${id}: ${role}`),
      button("✕", "Close", () => choose(null)),
    ),
    h("dl", {}, ...rows),
  ];
}

/** @param {Shown} shown @param {number} id @param {Choose} choose */
function group({ side, selection }, id, choose) {
  const owner = side.tokens[selection.owner[id]];
  if (!owner || !state.scene) return "none";
  const members = selection.groupOf(id);
  if (members.length === 1) return "only itself";
  const { count, noun } = state.scene;
  const frames = new Set(members.map((member) => side.tokens[member].frame));
  const weight = selection.weights ? `; its weight is ${selection.weights[id].toFixed(2)}` : "";
  const size = `${members.length} tokens${frames.size > 1 ? ` on ${frames.size} ${noun}s` : ""}${weight}`;
  if (owner.id === id) return size;
  const goToOwner = () => {
    showFrame(owner.frame);
    choose(owner.id);
  };
  const name = `token ${owner.id}${count > 1 ? ` on ${noun} ${frameLabel(owner.frame)}` : ""}`;
  return h("span", {}, `${size}. Merged into `, button(name, "Show that token", goToOwner));
}
