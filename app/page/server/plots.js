// Plotly charts. The library is large, so it is fetched when the first is drawn.

import { findAll, h } from "../../../viewers/canvas/dom.js";
import { address } from "../../../viewers/canvas/source.js";
import { repaintAfter, retryLater } from "../../../viewers/canvas/store.js";

/** @type {Promise<any> | undefined} */
let library;

const resizes = new ResizeObserver(async (entries) => {
  const plotly = await library;
  for (const { target, contentRect } of entries) {
    if (!target.isConnected) {
      resizes.unobserve(target);
      plotly.purge(target);
    } else if (contentRect.width) {
      plotly.Plots.resize(target).catch(() => {}); // it may have been hidden since
    }
  }
});

/** @returns {Promise<any>} */
function fetchLibrary() {
  return new Promise((resolve) => {
    const src = address("scripts/plotly.js");
    const onload = () => resolve(Reflect.get(window, "Plotly"));
    const onerror = () => retryLater(src, () => resolve(fetchLibrary()));
    document.head.append(h("script", { src, onload, onerror }));
  });
}

/** @param {HTMLElement} element @param {{data: object[], layout: object}} figure */
export function drawPlot(element, figure) {
  library ??= fetchLibrary();
  const drawn = library.then(async (plotly) => {
    await plotly.react(element, { ...figure, config: { displayModeBar: false } });
    resizes.observe(element);
  });
  repaintAfter(drawn);
  return drawn;
}

/** Draw those that the server put into some HTML. @param {HTMLElement} root */
export function drawPlots(root) {
  for (const element of findAll(root, "[data-figure]")) {
    drawPlot(element, JSON.parse(element.dataset.figure ?? ""));
    delete element.dataset.figure;
  }
}
