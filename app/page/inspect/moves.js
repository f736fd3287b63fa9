// How each side's kept tokens moved since the previous turn.

/** @import { Fate } from "../../../viewers/canvas/fates.js" */
/** @import { Selection } from "../../../viewers/canvas/selection.js" */
/** @import { SideName } from "../server/types.js" */

import { h, setText } from "../../../viewers/canvas/dom.js";
import { Fates } from "../../../viewers/canvas/fates.js";
import { frameControl } from "../../../viewers/canvas/navigator.js";
import { palette } from "../../../viewers/canvas/palette.js";
import { Side } from "../../../viewers/canvas/side.js";
import { SIDES, state, subscribe, update } from "../../../viewers/canvas/store.js";
import { session } from "../server/session.js";

const FIRST = "This is the first turn. Choose a later one.";
const UNLIKE = "With these settings, the turn before has other tokens.";

/** @param {HTMLElement} root */
export function mountMoves(root) {
  const columns = h("div", { className: "ps-columns" }, ...SIDES.map(movesOf));
  root.append(columns, frameControl("moves-frame", root));
}

/** @param {SideName} name */
function movesOf(name) {
  const [fates, title] = [new Fates(`How side ${name.toUpperCase()}'s kept tokens moved`), h("b")];
  const badge = h("b", { className: `ps-name ps-name-${name}` }, name.toUpperCase());
  const header = h("p", { className: "ps-toolbar" }, badge, title);
  const element = h("div", { id: `moves-${name}` }, header, fates.element);
  /** @type {{id: string | null, side: Side | null}} */
  let before = { id: null, side: null };

  /** @param {string | null} id */
  const load = async (id) => {
    const wanted = { id, side: /** @type {Side | null} */ (null) };
    before = wanted;
    if (id) wanted.side = await Side.load(`overlays/${id}`).catch(() => null);
    update();
  };

  subscribe(element, () => {
    const [{ turn, sides }, side] = [session.server, state.sides[name]];
    if (sides[name].before !== before.id) load(sides[name].before);
    setText(title, turn && side ? `${side.title}, from turn ${turn} to turn ${turn + 1}` : "");
    const [now, then] = [side, before.side].map((one) => one?.show("tokens"));
    if (now?.current && then?.current && now.side.path === `overlays/${sides[name].overlay}`) {
      const moved = now.selection.without(then.selection).length;
      const summary = `${moved || "None"} of the ${now.selection.kept.length} kept tokens ${moved === 1 ? "is" : "are"} new.`;
      fates.show(now.side, fatesOf(then.selection, now.selection), summary);
    } else {
      const unlike = side && !before.id && session.server.answered;
      fates.showNothing(turn ? state.waiting || (unlike ? UNLIKE : "") : FIRST);
    }
  });
  return element;
}

/** A picture that was added has its tokens after all the others. @param {Selection} then @param {Selection} now */
function fatesOf(then, now) {
  const [gained, count] = [now.without(then), then.owner.length];
  /** @type {Fate[]} */
  const fates = [
    { name: "kept in both", colour: palette.kept, tokens: now.kept.filter((id) => then.keeps(id)) },
    {
      name: "newly kept (recovered)",
      colour: palette.moves.gained,
      glyph: "triangle",
      tokens: gained.filter((id) => id < count),
    },
    {
      name: "no longer kept",
      colour: palette.moves.lost,
      glyph: "circle",
      tokens: then.without(now),
    },
    {
      name: "on an added picture",
      colour: palette.moves.gained,
      glyph: "diamond",
      tokens: gained.filter((id) => id >= count),
    },
  ];
  return now.owner.length > count ? fates : fates.slice(0, -1);
}
