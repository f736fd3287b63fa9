// Charts of both sides: along the budget, and along a nested method's picks.

/** @import { SideName } from "../server/types.js" */
import { chooseBudget } from "../../../viewers/canvas/budget.js";
import { changed, h } from "../../../viewers/canvas/dom.js";
import { palette } from "../../../viewers/canvas/palette.js";
import { paneState, SIDES, state, subscribe } from "../../../viewers/canvas/store.js";
import { drawPlot } from "../server/plots.js";
import { session } from "../server/session.js";

/** @typedef {{x: number[], y: number[], cursor: number | null}} Series */

/** Where each side's answer parts from the unpruned one. A click sets the slider. @param {HTMLElement} root */
export function mountBudgetCurves(root) {
  /** @param {(at: {agreed: number, length: number, mean_kl: number}) => number} measure @returns {(name: SideName) => Series} */
  const along = (measure) => (name) => {
    const { curve } = session.server.sides[name];
    return { x: curve.map(({ percent }) => percent), y: curve.map(measure), cursor: state.percent };
  };
  const shared = along(({ agreed, length }) => (100 * agreed) / length);
  addChart(
    root,
    "Share of the unpruned answer written before they part, %",
    "Budget, %",
    shared,
    chooseBudget,
  );
  addChart(
    root,
    "KL from the unpruned model, along its answer",
    "Budget, %",
    along(({ mean_kl }) => mean_kl),
    chooseBudget,
  );
}

/** @param {HTMLElement} root */
export function mountPickCurves(root) {
  /** @param {"mean_residual" | "redundancy"} measure @returns {(name: SideName) => Series} */
  const along = (measure) => (name) => {
    const side = state.sides[name];
    const y = side?.ranking?.[measure]?.slice(Number(measure === "redundancy")) ?? [];
    const x = y.map((_, at) =>
      measure === "redundancy" ? at + 2 : at * (side?.ranking?.stride ?? 1),
    );
    return { x, y, cursor: paneState(name).step ?? side?.count ?? null };
  };
  addChart(
    root,
    "Residual energy: the share of the evidence not yet explained",
    "Tokens picked",
    along("mean_residual"),
  );
  addChart(
    root,
    "Redundancy: a pick's highest cosine to another, on average",
    "Tokens picked",
    along("redundancy"),
  );
}

/**
 * @param {HTMLElement} root @param {string} title @param {string} across
 * @param {(name: SideName) => Series} seriesOf @param {(x: number) => void} [onPick]
 */
function addChart(root, title, across, seriesOf, onPick) {
  const plot = h("div", { className: "ps-plot" });
  const figure = h("figure", { hidden: true }, h("figcaption", {}, title), plot);
  let listens = false;
  root.append(figure);
  subscribe(root.parentElement ?? root, async () => {
    const sides = SIDES.map((name) => ({
      name,
      title: state.sides[name]?.title,
      ...seriesOf(name),
    }));
    const drawn = sides.filter(({ x }) => x.length);
    figure.hidden = !drawn.length;
    if (figure.hidden || !changed(plot, drawn)) return;
    const data = drawn.map(({ name, title, x, y }) => ({
      x,
      y,
      name: `${name.toUpperCase()}: ${title ?? ""}`.replaceAll("<", "&lt;"),
      mode: onPick ? "lines+markers" : "lines",
      line: { color: palette.sides[name], dash: name === "a" ? "solid" : "dash" },
      marker: { size: 10, symbol: name === "a" ? "triangle-up" : "circle" },
    }));
    await drawPlot(plot, {
      data,
      layout: layoutOf(
        across,
        drawn.map(({ cursor }) => cursor),
      ),
    });
    if (onPick && !listens)
      Reflect.get(plot, "on")("plotly_click", (/** @type {any} */ click) =>
        onPick(click.points[0].x),
      );
    listens = true;
  });
}

/** @param {string} across @param {(number | null)[]} cursors */
function layoutOf(across, cursors) {
  const axis = {
    gridcolor: "#8884",
    zerolinecolor: "#8884",
    rangemode: "tozero",
    automargin: true,
  };
  const line = { color: "#8a93a3", dash: "dot", width: 1.5 };
  return {
    height: 280,
    margin: { l: 8, r: 8, t: 30, b: 8 },
    paper_bgcolor: "#0000",
    plot_bgcolor: "#0000",
    font: { family: "system-ui, sans-serif" },
    showlegend: true,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    hovermode: "x",
    xaxis: { ...axis, title: { text: across } },
    yaxis: axis,
    shapes: cursors.map((x) => ({ type: "line", x0: x, x1: x, y0: 0, y1: 1, yref: "paper", line })),
  };
}
