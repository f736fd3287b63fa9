// The depth timeline under a scan or clip. It is the slider too, and has a lane for each measure.
// Every sampled frame has a slot of one width, so that no labels collide however they are spaced.

/** @import { Shown } from "./side.js" */
/** @import { DepthWindow } from "./types.js" */
import { h, rebuild } from "./dom.js";
import { onWheel } from "./gestures.js";
import { labelColour } from "./lesions.js";
import { frameSlider, playControl } from "./navigator.js";
import { palette, rgba } from "./palette.js";
import { Selection } from "./selection.js";
import {
  chosenLabel,
  clamp,
  frameLabel,
  paneState,
  scrollFrames,
  showFrame,
  state,
  update,
} from "./store.js";

const DIGIT_WIDTH = 7;
/** @type {Record<string, string>} */
const BAR_COLOURS = { anchor: palette.anchor, retrieved: palette.retrieved, kept: "#8a93a3" };
/** @type {Record<string, string>} */
const LANES = {
  windows: "Depth windows: runs of like slices that share a budget of anchors. Click one.",
  change: "How much each slice differs from the next. A large change starts a new window.",
  anchors: "The anchors on each window's representative slices. The other tokens fold into them.",
  tokens: "The tokens kept on each slice or frame",
};

/** @param {number} index */
export const windowColour = (index) => palette.windows[index % palette.windows.length];

/** The windows of what is shown, each with its frames. @param {Shown | null} shown */
export function depthWindows(shown) {
  const slots = shown?.side.slots ?? [];
  return (shown?.selection.depth?.windows ?? []).map((window, index) => ({
    ...window,
    index,
    frames: slots.slice(window.first, window.last + 1).flat(),
  }));
}

export class Timeline {
  /** The first frame of each slot. @type {number[]} */
  #frames = [];
  #lanes = Object.fromEntries(
    Object.entries(LANES).map(([name, title]) => [
      name,
      h("div", { className: `ps-lane ps-${name}`, title }),
    ]),
  );
  #names = Object.entries(LANES).map(([name, title]) => h("abbr", { title }, name));
  #axis = h("div", { className: "ps-lane ps-axis" });
  #track = h("div", { className: "ps-lane ps-track" });
  #corner = h("span", { className: "ps-corner" });
  element = h("div", { className: "ps-timeline", hidden: true });

  /** Only the `first` side has a button to play. @param {string} name @param {boolean} first */
  constructor(name, first) {
    this.pane = paneState(name);
    const { element } = this;
    const lanes = Object.values(this.#lanes);
    element.append(
      ...lanes.flatMap((lane, at) => [this.#names[at], lane]),
      h("div", { className: "ps-lead-in" }, ...(first ? [playControl(element)] : []), this.#corner),
      this.#track,
      this.#axis,
      frameSlider(first ? "frame" : `frame-${name}`, element),
    );
    onWheel(element, scrollFrames);
    /** @param {PointerEvent} event */
    const follow = ({ clientX }) => {
      const { left, width } = this.#track.getBoundingClientRect();
      showFrame(this.#frameAt((clientX - left) / width));
    };
    for (const lane of [...lanes.slice(1), this.#track, this.#axis]) {
      lane.onpointerdown = (event) => {
        lane.setPointerCapture(event.pointerId);
        follow(event);
      };
      lane.onpointermove = (event) => lane.hasPointerCapture(event.pointerId) && follow(event);
    }
  }

  /** `group` is the token whose group is lit. @param {Shown | null} shown @param {number | null} group */
  show(shown, group) {
    const { scene } = state;
    this.element.hidden = !scene || scene.count === 1 || scene.kind === "album";
    if (this.element.hidden || !scene) return;
    this.#frames = shown?.side.slots.map(([first]) => first) ?? scene.sampled;
    const depth = shown?.selection.depth;
    for (const [at, lane] of Object.values(this.#lanes).entries())
      lane.hidden = this.#names[at].hidden = !depth && lane !== this.#lanes.tokens;
    this.element.classList.toggle("ps-windowed", !!depth);
    const slot = this.#track.clientWidth / this.#frames.length;
    this.element.style.setProperty("--slot", `${100 / this.#frames.length}%`);
    const counts = shown ? this.#count(shown, shown.selection) : [];
    if (depth) this.#showWindows(depth, counts, slot);
    this.#showTokens(shown, counts, group, slot);
    this.#showAxis(slot);
  }

  /** By slot: the kept tokens of each role. @param {Shown} shown @param {Selection} selection */
  #count({ side }, selection) {
    /** @type {Record<string, number>[]} */
    const counts = this.#frames.map(() => ({ anchor: 0, retrieved: 0, kept: 0, all: 0 }));
    for (const token of selection.kept) {
      const count = counts[this.#frames.indexOf(side.tokens[token].frame)];
      count[selection.roles[token]] += 1;
      count.all += 1;
    }
    return counts;
  }

  /** @param {{windows: DepthWindow[], change: number[]}} depth @param {Record<string, number>[]} counts @param {number} slot */
  #showWindows({ windows, change }, counts, slot) {
    const { windows: lane, anchors, change: changes } = this.#lanes;
    rebuild(lane, [windows, slot], () =>
      windows.map((window, index) => this.#windowButton(window, index, slot)),
    );
    for (const [index, element] of [...lane.children].entries())
      element.ariaPressed = `${index === this.pane.depthWindow}`;
    const peak = Math.max(1e-9, ...change);
    rebuild(changes, change, () =>
      change.map((value, gap) =>
        this.#at(gap + 0.5, styled("i", { height: `${(100 * value) / peak}%` })),
      ),
    );
    const held = windows.flatMap(({ representatives }) =>
      representatives.map((at) => [at, counts[at].anchor]),
    );
    rebuild(anchors, [held, slot], () =>
      held.map(([at, count]) => this.#at(at, h("b", {}, "◆"), fitting([`${count}`], slot - 10))),
    );
  }

  /** @param {DepthWindow} window @param {number} index @param {number} slot */
  #windowButton({ first, last, budget }, index, slot) {
    const [name, slots] = [`Window ${index + 1}`, last - first + 1];
    const title = `${name}: ${budget} anchors`;
    const onclick = () => {
      this.pane.depthWindow = this.pane.depthWindow === index ? null : index;
      update();
    };
    const text = fitting([title, name, `W${index + 1}`, `${index + 1}`], slots * slot);
    const element = h("button", { type: "button", title, ariaLabel: title, onclick }, text);
    Object.assign(element.style, { flex: `${slots} 1 0`, background: windowColour(index) });
    return element;
  }

  /** @param {Shown | null} shown @param {Record<string, number>[]} counts @param {number | null} group @param {number} slot */
  #showTokens(shown, counts, group, slot) {
    // Scaled to the final selection, so that the bars grow during a replay.
    const final =
      shown?.steps?.noun === "Pick"
        ? this.#count(shown, new Selection(shown.data.selection, shown.steps.last))
        : [];
    const most = Math.max(1, ...[...counts, ...final].map(({ all }) => all));
    const members = shown && group !== null ? shown.selection.groupOf(group) : [];
    const lit = members.length > 1 ? members.map((token) => shown?.side.tokens[token].frame) : [];
    const tints = depthWindows(shown).flatMap(({ first, last }, index) =>
      Array(last - first + 1).fill(rgba(windowColour(index), 0.2)),
    );
    rebuild(this.#lanes.tokens, [counts, most, slot, lit, tints], () =>
      counts.map((count, at) => {
        const parts = Object.entries(BAR_COLOURS).map(([role, background]) =>
          styled("i", { background, height: `calc((100% - 13px) * ${count[role] / most})` }),
        );
        const column = this.#at(at, ...parts, fitting([`${count.all}`], slot - 2));
        column.style.background = tints[at] ?? "";
        column.classList.toggle("ps-lit", lit.includes(this.#frames[at]));
        return column;
      }),
    );
  }

  /** @param {number} slot */
  #showAxis(slot) {
    const [frames, label, { seconds, noun = "" } = {}] = [
      this.#frames,
      chosenLabel(),
      state.scene ?? undefined,
    ];
    const isBrief =
      seconds && seconds[frames[frames.length - 1]] - seconds[frames[0]] < 2 * frames.length;
    const texts = frames.map((frame) => frameLabel(frame, isBrief ? 1 : 0));
    const longest = Math.max(...texts.map(({ length }) => length));
    const every = Math.ceil((DIGIT_WIDTH * longest + 4) / slot);
    rebuild(this.#axis, [texts, every], () =>
      texts.flatMap((text, at) =>
        at % every === every >> 1 ? [this.#at(at, h("span", {}, text))] : [],
      ),
    );
    const ring = () => styled("u", { borderColor: labelColour(label?.value ?? 1) });
    rebuild(this.#corner, [noun, label?.value], () =>
      label ? [ring(), seconds ? "event" : "label"] : seconds ? [] : [noun],
    );
    const [here, there] = [state.frame, label?.location.frame ?? 0].map(
      (frame) => `${100 * this.#shareOf(frame)}%`,
    );
    rebuild(this.#track, [here, there, label?.value], () => {
      const lesion = Object.assign(ring(), { title: label?.name });
      lesion.style.left = there;
      return [styled("i", { left: here }), ...(label ? [lesion] : [])];
    });
  }

  /** A box as wide as a slot. @param {number} slot its number @param {(Node | string)[]} children */
  #at(slot, ...children) {
    const box = styled("div", { left: `${(100 * slot) / this.#frames.length}%` });
    box.append(...children);
    return box;
  }

  /** Frames and their shares of the axis: its two ends, and the middle of each slot. */
  get #knots() {
    const frames = this.#frames;
    return {
      frames: [-0.5, ...frames, (state.scene?.count ?? 1) - 0.5],
      shares: [0, ...frames.map((_, at) => (at + 0.5) / frames.length), 1],
    };
  }

  /** @param {number} frame */
  #shareOf(frame) {
    return interpolate(frame, this.#knots.frames, this.#knots.shares);
  }

  /** @param {number} share */
  #frameAt(share) {
    const frame = interpolate(clamp(share, 0, 1), this.#knots.shares, this.#knots.frames);
    return clamp(Math.round(frame), 0, (state.scene?.count ?? 1) - 1);
  }
}

/** @param {number} x @param {number[]} xs which rise @param {number[]} ys */
function interpolate(x, xs, ys) {
  const at = clamp(
    xs.findLastIndex((knot) => knot <= x),
    0,
    xs.length - 2,
  );
  return ys[at] + ((x - xs[at]) / (xs[at + 1] - xs[at])) * (ys[at + 1] - ys[at]);
}

/** The first of the texts that fits, or nothing. @param {string[]} texts @param {number} width */
function fitting(texts, width) {
  return h("span", {}, texts.find(({ length }) => length * DIGIT_WIDTH <= width) ?? "");
}

/** @param {keyof HTMLElementTagNameMap} tag @param {Partial<CSSStyleDeclaration>} style */
function styled(tag, style) {
  const element = h(tag);
  Object.assign(element.style, style);
  return element;
}
