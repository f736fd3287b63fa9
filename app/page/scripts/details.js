// The tabs about this pair. A report is fetched only while its tab is open and in view.

import { mount as mountCurve } from "../../../viewers/canvas/curve.js";
import { mount as mountDifference } from "../../../viewers/canvas/difference.js";
import { changed, find, findAll, h, hint, setHtml, setText } from "../../../viewers/canvas/dom.js";
import { mount as mountPicks } from "../../../viewers/canvas/picks.js";
import { mount as mountPlanes } from "../../../viewers/canvas/planes.js";
import { mount as mountRetained } from "../../../viewers/canvas/retained.js";
import { address, get } from "../../../viewers/canvas/source.js";
import { repaintAfter, SIDES, subscribe, update } from "../../../viewers/canvas/store.js";
import { mountMoves } from "./moves.js";
import { earlier, keep } from "./place.js";
import { progressText, run, session, touched } from "./session.js";

const WAITING = "This fills in when both answers are ready.";
const RETRY_MILLISECONDS = 2000;

/** @type {Promise<any> | undefined} */
let plotly;

/** @param {HTMLElement} root */
export function mountDetails(root) {
  const sections = findAll(root, ":scope > section");
  let open = sections[earlier.details] ?? sections[0];
  let inView = false;
  keep("details", () => sections.indexOf(open));
  const tabs = sections.map((section) => {
    const onclick = () => {
      [open, inView] = [section, true];
      root.scrollIntoView({ block: "nearest" });
      update();
      requestAnimationFrame(() => update()); // its canvases are on show only then
    };
    section.role = "tabpanel";
    return h("button", { type: "button", role: "tab", onclick }, section.dataset.title ?? "");
  });
  find(root, "[role=tablist]").append(...tabs);
  mountDifference(find(root, "#difference"));
  mountMoves(find(root, "#moves"));
  mountCurve(find(root, "#curve"));
  mountPicks(find(root, "#picks"));
  mountPlanes(find(root, "#planes"));
  mountRetained(find(root, "#retained"));
  find(document, "#show-turns").onclick = () =>
    tabs[sections.findIndex(({ dataset }) => dataset.needs === "turns")].click();
  find(root, "#trace").onclick = () => run("curve");
  find(root, "#bench").onclick = () => run("benchmark");
  root.addEventListener("click", copyText);
  new IntersectionObserver(
    (entries) => {
      inView = entries.some((entry) => entry.isIntersecting);
      update();
    },
    { rootMargin: "0px 0px -60px" },
  ).observe(root);

  subscribe(root, () => {
    const { input, finished, benchmark, sides, turns } = session.server;
    /** @type {Record<string, boolean>} */
    const has = { scan: input.kind === "volume", mask: input.masked, turns: turns.length > 1 };
    const applies = sections.map(({ dataset }) => has[dataset.needs ?? ""] ?? true);
    if (!applies[sections.indexOf(open)]) open = sections[0];
    for (const [index, section] of sections.entries()) {
      Object.assign(tabs[index], { hidden: !applies[index], ariaSelected: `${section === open}` });
      section.hidden = section !== open || !inView;
    }
    root.classList.toggle(
      "ps-older",
      SIDES.some((name) => sides[name].stale || touched(name).length),
    );
    find(root, "#benchmark").hidden = input.is_chat;
    setHtml(find(root, "#bench-table"), benchmark);
    for (const line of findAll(open, ".ps-progress")) setText(line, progressText());
    if (open.dataset.report && inView && changed(open, finished))
      repaintAfter(showReport(open, finished));
  });
}

/** @param {HTMLElement} section @param {string | null} comparison */
async function showReport(section, comparison) {
  const [[text], [plot]] = [findAll(section, ".ps-report"), findAll(section, ".ps-plot")];
  const path = `comparisons/${comparison}/reports/${section.dataset.report}`;
  const report = comparison && (await get(path).catch(() => null));
  if (comparison !== session.server.finished) return;
  if (comparison && !report) setTimeout(() => changed(section, null), RETRY_MILLISECONDS);
  if (text && report) text.innerHTML = report.html;
  else text?.replaceChildren(hint(comparison ? "The server did not send this." : WAITING));
  if (!plot) return;
  plot.hidden = !report?.figure;
  if (plot.hidden) return;
  plotly ??= loadPlotly();
  await (await plotly)?.react(plot, {
    ...report.figure,
    config: { responsive: true, displayModeBar: false },
  });
}

function loadPlotly() {
  return new Promise((resolve) => {
    const onload = () => resolve(Reflect.get(window, "Plotly"));
    const onerror = () => {
      plotly = undefined; // so that the next plot asks again
      resolve(undefined);
    };
    document.head.append(h("script", { src: address("scripts/plotly.js"), onload, onerror }));
  });
}

/** A page on plain HTTP has no clipboard, so the text is selected too. @param {Event} event */
function copyText({ target }) {
  const block =
    target instanceof Element &&
    target.matches("[data-copy]") &&
    target.parentElement?.nextElementSibling;
  if (!block) return;
  getSelection()?.selectAllChildren(block);
  navigator.clipboard?.writeText(block.textContent ?? "").catch(() => {});
}
