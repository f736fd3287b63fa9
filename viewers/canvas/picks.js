// @ts-nocheck
// Curves over a nested method's picks, with a cursor at the budget or at the replay's step.

import { chartWidth, lineChart } from "./chart.js";
import { hint } from "./dom.js";
import { palette } from "./palette.js";
import { SIDES, paneState, state, subscribe } from "./store.js";

const CURVES = {
  "Residual energy: the share of the evidence not yet explained": ({ mean_residual, stride }) =>
    mean_residual?.map((energy, row) => [row * stride, energy]),
  "Redundancy: a pick's highest cosine to another, on average": ({ redundancy }) =>
    redundancy?.map((cosine, index) => [index + 1, cosine]).slice(1),
};

export function mount(element) {
  element.classList.add("ps-charts");
  subscribe(element, () => {
    const ranked = SIDES.filter((name) => state.sides[name]?.ranking);
    const charts = Object.entries(CURVES).flatMap(([title, pointsOf]) => {
      const series = ranked.map((name) => seriesOf(name, pointsOf)).filter(({ points }) => points);
      if (!series.length) return [];
      const xMax = Math.max(...ranked.map((name) => state.sides[name].tokens.length));
      return lineChart({ title, series, xMax, yMax: 1, xLabel: "Tokens picked", width: chartWidth(element) });
    });
    const none = hint("These curves are for methods that pick one token at a time, such as DIVE.");
    element.replaceChildren(...(charts.length ? charts : [none]));
  });
}

function seriesOf(name, pointsOf) {
  const side = state.sides[name];
  return {
    name: `${name.toUpperCase()}: ${side.title}`,
    colour: palette.sides[name],
    dashed: name === "b",
    points: pointsOf(side.ranking),
    cursor: paneState(name).step ?? side.count,
  };
}
