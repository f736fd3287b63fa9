// The strip under several pictures: a button for each, with how many of its tokens are kept.

/** @import { Shown } from "./side.js" */

import { button, findAll, h, rebuild, setText } from "./dom.js";
import { address } from "./source.js";
import { frameLabel, showFrame, state } from "./store.js";

export class Shares {
  element = h("div", {
    className: "ps-shares",
    role: "group",
    ariaLabel: "Pictures",
    hidden: true,
  });

  /** @param {Shown | null} shown */
  show(shown) {
    const { scene } = state;
    this.element.hidden = scene?.kind !== "album";
    if (scene?.kind !== "album") return;
    rebuild(this.element, scene.path, () => scene.sampled.map((at) => buttonFor(scene.path, at)));
    const tokens = shown?.side.tokens ?? [];
    const kept = shown?.selection.kept.map((id) => tokens[id]) ?? [];
    for (const [index, element] of findAll(this.element, "button").entries()) {
      const frame = scene.sampled[index];
      const [own, all] = [kept, tokens].map((some) => some.filter((t) => t.frame === frame).length);
      const share = `${Math.round((100 * own) / (all || 1))}%`;
      const [title, counts] = findAll(element, "span");
      setText(title, `${scene.pages.length ? "Page" : "Picture"} ${frameLabel(frame)}`);
      setText(counts, shown ? `${own} of ${all} kept` : "");
      element.style.setProperty("--share", share);
      element.ariaCurrent = `${frame === state.frame}`;
    }
  }
}

/** @param {string} scene its path @param {number} frame */
function buttonFor(scene, frame) {
  const thumbnail = h("img", { src: address(`${scene}/frames/axial/${frame}`), alt: "" });
  const element = button(thumbnail, "Show this one", () => showFrame(frame));
  element.append(h("span"), h("span"), h("i"));
  return element;
}
