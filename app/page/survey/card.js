// One method's card on the All methods screen.

/** @import { SideName, SurveyRow } from "../server/types.js" */

import { button, changed, h, rebuild, setText } from "../../../viewers/canvas/dom.js";
import { frameImage, frameOutlines } from "../../../viewers/canvas/images.js";
import { paintDrawing } from "../../../viewers/canvas/painter.js";
import { Side } from "../../../viewers/canvas/side.js";
import { Stage } from "../../../viewers/canvas/stage.js";
import { SIDES, state, update } from "../../../viewers/canvas/store.js";
import { showScreen } from "../navigation.js";
import { act } from "../server/session.js";

export class Card {
  /** @type {Side | null} */
  #side = null;
  /** @type {string | null} */
  #overlay = null;
  #title = h("span");
  #result = h("div");
  #excess = h("p", { className: "ps-excess" });

  /** @param {string} method */
  constructor(method) {
    /** @param {SideName} name */
    const sendTo = (name) => {
      act(`card/${name}/${encodeURIComponent(method)}`);
      showScreen("screen-inspect");
    };
    const senders = SIDES.map((name) => {
      const sender = button(name.toUpperCase(), `Send to side ${name.toUpperCase()}`, () =>
        sendTo(name),
      );
      sender.classList.add(`ps-to-${name}`);
      return sender;
    });
    this.stage = new Stage(`What ${method} keeps`, true);
    const frame = h("div", { className: "ps-thumbnail" }, this.stage.canvas, this.#excess);
    this.element = h(
      "article",
      {},
      h("header", { className: "ps-toolbar" }, this.#title, ...senders),
      frame,
      this.#result,
    );
    this.element.dataset.method = method;
  }

  /** @param {SurveyRow} row */
  show(row) {
    this.#title.title = `${row.title}. ${row.summary}`;
    rebuild(this.#title, row.title, () => [
      h("b", {}, row.title),
      ...(row.mark ? [h("i", {}, row.mark)] : []),
    ]);
    setText(this.#excess, row.excess);
    rebuild(this.#result, [row.result, row.refusal], () => resultOf(row));
    this.element.dataset.mark = row.mark;
    if (row.overlay !== this.#overlay) this.#load(row.overlay);

    // There are some twenty cards, so each is painted only when it would look different.
    const shown = this.#side?.show("default");
    const { frame, overviews, overviewLarge, opacity, scene } = state;
    const images = [frame, !frameImage(frame), !frameOutlines(frame)];
    const marks = [state.window, state.lesion, state.outline];
    const look = [
      shown?.side.path,
      scene?.path,
      images,
      marks,
      overviews,
      overviewLarge,
      opacity,
      this.stage.canvas.clientWidth,
    ];
    if (!changed(this.stage.canvas, look)) return;
    this.stage.draw(
      (viewport) =>
        shown &&
        paintDrawing(viewport, shown.data.drawing, (token) => shown.selection.keeps(token)),
    );
  }

  /** @param {string | null} overlay */
  async #load(overlay) {
    [this.#overlay, this.#side] = [overlay, null];
    const side = overlay ? await Side.load(`overlays/${overlay}`).catch(() => null) : null;
    if (overlay === this.#overlay) this.#side = side;
    update(side ? { overviews: side.overviews } : {});
  }
}

/** @param {SurveyRow} row */
function resultOf({ result, refusal }) {
  if (!result)
    return [h("p", { className: "ps-hint ps-clamped", title: refusal }, refusal || "Waiting")];
  const { same, kl, kept, time, speedup, html, answer } = result;
  const badge = h(
    "span",
    {
      className: `ps-badge ${same ? "ps-same" : "ps-differs"}`,
      title: `${same ? "The same as" : "Differs from"} unpruned`,
    },
    same ? "=" : "≠",
  );
  const figures = h(
    "p",
    { className: "ps-figures" },
    badge,
    h("span", {}, "KL ", h("b", {}, kl.toFixed(3))),
    h("span", {}, `${kept} tokens`),
    h("span", {}, `${time}, `, h("b", {}, `${speedup.toFixed(1)}×`)),
  );
  return [figures, h("p", { className: "ps-clamped", title: answer, innerHTML: html })];
}
