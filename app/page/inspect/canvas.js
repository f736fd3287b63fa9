// Keeps the canvas in step with the session: its scene, overlays and findings, and its actions.

/** @import { SideName, SideSettings } from "../server/types.js" */

import { exposeState } from "../../../viewers/canvas/probe.js";
import { Side } from "../../../viewers/canvas/side.js";
import { get } from "../../../viewers/canvas/source.js";
import {
  actions,
  paneState,
  SIDES,
  scrubTo,
  showScene,
  showSide,
  state,
  update,
} from "../../../viewers/canvas/store.js";
import { earlier, keep, restoreView } from "../server/place.js";
import {
  change,
  isBusy,
  isPending,
  onChange,
  run,
  session,
  settings,
  touched,
} from "../server/session.js";

const MOST_TOKENS = 100_000; // so that a mistyped range does not hang the tab
/** Those that leave each token where it is. */
const SAME_TOKENS = ["percent", "question", ...SIDES];

/** The word of the unpruned answer whose evidence each side shows. @type {Record<string, number | null>} */
export const words = earlier.words ?? { a: null, b: null };
keep("words", () => words);
let loading = false;

actions.chooseBudget = (percent) => change({ percent });
actions.useWindow = (ends) => run("compare", { window: ends.join(",") });

actions.paint = (name, tokens) => {
  const side = settings()[name];
  const toggled = asRanges(differing(paintingOf(side), tokens));
  const strokes = [...side.strokes, { method: side.method, preset: side.preset, toggled }];
  setPainting(name, tokens, { method: "manual", preset: false, strokes });
};

actions.undo = (name) => {
  const side = settings()[name];
  const last = side.strokes.at(-1);
  if (!last || !paneState(name).undoable) return;
  const { method, preset, toggled } = last;
  const tokens = differing(paintingOf(side), fromRanges(toggled));
  setPainting(name, tokens, { method, preset, strokes: side.strokes.slice(0, -1) });
};

/** @param {string} name @param {Set<number>} tokens @param {Partial<SideSettings>} changes */
function setPainting(name, tokens, changes) {
  const manual = { ...settings()[name].knobs.manual, tokens: asRanges(tokens) };
  run("compare", { [name]: { ...changes, knobs: { manual } } });
}

/** @param {SideSettings} side */
const paintingOf = (side) => fromRanges(`${side.knobs.manual?.tokens ?? ""}`);

/** The tokens in just one of them. @param {Set<number>} one @param {Set<number>} other */
function differing(one, other) {
  return new Set([...one, ...other].filter((token) => one.has(token) !== other.has(token)));
}

/** @param {Set<number>} tokens */
function asRanges(tokens) {
  const sorted = [...tokens].sort((a, b) => a - b);
  const starts = sorted.filter((token) => !tokens.has(token - 1));
  const ends = sorted.filter((token) => !tokens.has(token + 1));
  return starts
    .map((start, index) => (start === ends[index] ? start : `${start}-${ends[index]}`))
    .join(",");
}

/** @param {string} text as the knob takes it, such as 0-63,70 */
function fromRanges(text) {
  const tokens = new Set();
  for (const [, first, last = first] of text.matchAll(/(\d+)(?:\s*[-–]\s*(\d+))?/g)) {
    for (let token = +first; token <= Math.min(+last, MOST_TOKENS); token++) tokens.add(token);
  }
  return tokens;
}

/** @param {SideName} name */
function overlayPath(name) {
  const { overlay } = session.server.sides[name];
  return overlay ? `overlays/${overlay}` : undefined;
}

function follow() {
  const { percent } = settings();
  if (percent > 0 && percent <= 100) scrubTo(percent);
  const { status, sides } = session.server;
  const progress = status.busy ? status.text.replace(/^.* · /, "") : "Starting";
  update({ waiting: isBusy() ? progress : "" });
  for (const name of SIDES) {
    const [pane, { why, repair, outdated, paintable }] = [paneState(name), sides[name]];
    const arriving = pane.outdated && state.sides[name]?.path !== overlayPath(name);
    pane.outdated = outdated || arriving || touched(name).some((setting) => setting !== "percent");
    const own = settings()[name];
    pane.painted = own.method === "manual" && !own.preset ? paintingOf(own) : null;
    pane.paintable = paintable && touched(name).every((setting) => SAME_TOKENS.includes(setting));
    pane.undoable = pane.paintable && own.strokes.length > 0;
    pane.findings = {};
    if (touched(name).length) continue;
    if (why)
      pane.findings.why = `findings/${why}${words[name] === null ? "" : `?word=${words[name]}`}`;
    if (repair) pane.findings.repair = `findings/${repair}`;
  }
  if (!loading) load();
}

async function load() {
  const path = `scenes/${session.server.scene}`;
  const behind = SIDES.find((name) => state.sides[name]?.path !== overlayPath(name));
  if (state.scene?.path === path && !behind) return;
  const { version } = session.server;
  loading = true;
  try {
    if (state.scene?.path !== path) {
      const scene = { ...(await get(path)), path };
      showScene(scene);
      restoreView();
    } else if (behind) {
      const wanted = overlayPath(behind);
      showSide(behind, wanted ? await Side.load(wanted) : null);
    }
  } catch {
    // The server has dropped it, or is out of reach. Either way, a newer state will come.
    if (version === session.server.version) return;
  } finally {
    loading = false;
  }
  follow();
}

onChange(follow);

exposeState(() => !!session.catalogue && !(isPending() || isBusy() || loading), { session });
