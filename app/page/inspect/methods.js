// One side's method menu, and its panel of knobs, encoder and recipe.

/** @import { Pane } from "../../../viewers/canvas/pane.js" */
/** @import { Method, SideName } from "../server/types.js" */

import { find, h, hint, rebuild, setText } from "../../../viewers/canvas/dom.js";
import { address } from "../../../viewers/canvas/source.js";
import { state, subscribe } from "../../../viewers/canvas/store.js";
import { onFiles } from "../server/api.js";
import { change, isStale, run, sendFiles, session, settings } from "../server/session.js";
import { showKnobs } from "./knobs.js";

const PRESET = "Fast preset"; // no method's name has a capital
const ABOUT_PRESET = "It picks a method, budget and encoder to suit the input.";

/** @param {HTMLElement} root @param {SideName} name @param {Pane} pane */
export function mountMethod(root, name, pane) {
  const menu = find(root, `#method-${name}`, HTMLSelectElement);
  const panel = find(root, `#knobs-${name}`);
  const save = find(panel, ".ps-save", HTMLAnchorElement);
  onFiles(find(panel, `#recipe-${name}`), (files) => sendFiles(`recipe/${name}`, files));
  menu.onchange = () => {
    pane.chooseView("default");
    change({
      [name]: menu.value === PRESET ? { preset: true } : { method: menu.value, preset: false },
    });
  };

  subscribe(menu, () => {
    const { server, catalogue } = session;
    const { preset, encoder, method: chosen } = settings()[name];
    const current = chosen ?? server.sides[name].method;
    const method = preset ? undefined : catalogue?.methods.find((found) => found.name === current);
    // Until the server has its list, the menu holds just the method on show.
    const title = state.sides[name]?.title ?? current;
    const unlisted = method || preset ? [] : [current]; // such as a sweep's reversed control
    const key = catalogue ? [server.input.layout_kind, unlisted] : [current, title];
    rebuild(menu, key, () =>
      catalogue
        ? [
            ...options(catalogue.methods, server.input.layout_kind),
            ...unlisted.map((one) => new Option(one)),
          ]
        : [new Option(title, current)],
    );
    menu.disabled = !catalogue;
    menu.title = catalogue ? "" : "The other methods come once the model's code has loaded";
    if (menu.value !== (preset ? PRESET : current)) menu.value = preset ? PRESET : current;

    const changed = [ownSize(name), preset ? "" : encoder].filter(Boolean);
    setText(find(panel, "summary"), ["Knobs", ...changed].join(", "));
    rebuild(find(panel, ".ps-about"), [method?.name, preset], () =>
      method ? about(method) : [preset ? ABOUT_PRESET : ""],
    );
    showKnobs(find(panel, ".ps-knobs"), name, method);
    find(panel, ".ps-encoder").hidden = preset;
    const encoders = Object.entries(catalogue?.encoders ?? {});
    rebuild(find(panel, "datalist"), encoders, () =>
      encoders.map(([value, text]) => new Option(text, value)),
    );
    showBlocks(find(panel, ".ps-blocks"), name, encoder);
    const { recipe_file } = server.sides[name];
    save.hidden = !recipe_file || isStale(name) || server.status.busy;
    save.href = address(`comparisons/${server.finished}/files/${recipe_file}`);
  });
}

/** Such as "1 tile", if the side has its own. @param {SideName} name */
function ownSize(name) {
  const { layout_kind, noun } = session.server.input;
  const { tiles, frames } = settings()[name];
  const [count, unit] = layout_kind === "image" ? [tiles, "tile"] : [frames, noun];
  return count ? `${count} ${unit}${count === 1 ? "" : "s"}` : "";
}

/** @param {Method[]} methods @param {string} kind */
function options(methods, kind) {
  const suited = methods.filter(({ suits }) => suits.includes(kind));
  const groups = {
    Methods: suited.filter(({ control }) => !control),
    Controls: suited.filter(({ control }) => control),
    "Not for this input": methods.filter((method) => !suited.includes(method)),
  };
  const listed = Object.entries(groups).filter(([, members]) => members.length);
  return [
    new Option(PRESET),
    ...listed.map(([label, members]) =>
      h(
        "optgroup",
        { label },
        ...members.map(({ name, title, summary }) =>
          h("option", { value: name, title: summary }, title),
        ),
      ),
    ),
  ];
}

/** @param {Method} method */
function about({ summary, source, paper }) {
  const origin = hint(`${source} `);
  const kind = paper?.includes("github.com") ? "Authors' code" : "Paper";
  if (paper) origin.append(h("a", { href: paper, target: "_blank", rel: "noreferrer" }, kind));
  return [h("p", {}, summary), origin];
}

/** The encoder, with a switch for each block. @param {HTMLElement} row @param {SideName} name @param {string} encoder */
function showBlocks(row, name, encoder) {
  const depth = session.server.encoder_depth;
  const { skipped, other_reductions } = session.server.sides[name];
  /** @param {number} block */
  const switchOf = (block) => {
    const off = skipped.includes(block);
    const onclick = () => {
      const blocks = (off ? skipped.filter((other) => other !== block) : [...skipped, block]).sort(
        (a, b) => a - b,
      );
      const parts = [other_reductions, blocks.length ? `skip:${blocks}` : ""];
      run("compare", { [name]: { encoder: parts.filter(Boolean).join("+") } });
    };
    const title = `${off ? "Run" : "Skip"} encoder block ${block}`;
    return h("button", { type: "button", title, ariaPressed: `${off}`, onclick }, `${block}`);
  };
  rebuild(row, [depth, encoder, skipped], () =>
    depth ? [h("span", {}, "Blocks to skip"), ...[...Array(depth).keys()].map(switchOf)] : [],
  );
}
