// The tabs about this pair. A report is fetched only while its tab is open and in view.

import { mount as mountDifference } from "../../../viewers/canvas/difference.js";
import { changed, find, findAll, h, hint, setHtml, setText } from "../../../viewers/canvas/dom.js";
import { mount as mountRetained } from "../../../viewers/canvas/retained.js";
import { get } from "../../../viewers/canvas/source.js";
import {
  repaintAfter,
  retryLater,
  SIDES,
  state,
  subscribe,
  update,
} from "../../../viewers/canvas/store.js";
import { earlier, keep } from "../server/place.js";
import { drawPlots } from "../server/plots.js";
import { isStale, progressText, run, session } from "../server/session.js";
import { mountBudgetCurves, mountPickCurves } from "./curves.js";
import { mountMoves } from "./moves.js";

const WAITING = "This fills in when both answers are ready.";

/** @param {HTMLElement} root */
export function mountDetails(root) {
  const sections = findAll(root, ":scope > section");
  let open = sections[earlier.details] ?? sections[0];
  let inView = false;
  const planes = find(root, "[data-planes]");
  keep("details", () => sections.indexOf(open));
  const tabs = sections.map((section) => {
    const onclick = () => {
      [open, inView] = [section, true];
      update({ planes: section === planes ? (state.planes ?? SIDES[0]) : null });
      if (section === planes) window.scrollTo({ top: 0 });
      else root.scrollIntoView({ block: "nearest" });
      requestAnimationFrame(() => update()); // its canvases are on show only then
    };
    section.role = "tabpanel";
    return h("button", { type: "button", role: "tab", onclick }, section.ariaLabel ?? "");
  });
  find(root, "[role=tablist]").append(...tabs);
  mountDifference(find(root, "#difference"));
  mountMoves(find(root, "#moves"));
  mountBudgetCurves(find(root, "#curve"));
  mountPickCurves(find(root, "#picks"));
  mountRetained(find(root, "#retained"));
  find(document, "#show-turns").onclick = () =>
    tabs[sections.findIndex(({ dataset }) => dataset.needs === "turns")].click();
  find(root, "#trace").onclick = () => run("curve");
  find(root, "#bench").onclick = () => run("benchmark");
  root.addEventListener("click", copyText);
  find(root, "#export").addEventListener("click", nameLabels);
  new IntersectionObserver(
    (entries) => {
      inView = entries.some((entry) => entry.isIntersecting);
      update();
    },
    { rootMargin: "0px 0px -60px" },
  ).observe(root);

  subscribe(root, () => {
    const { input, finished, benchmark, turns } = session.server;
    /** @type {Record<string, boolean>} */
    const has = { scan: input.kind === "volume", mask: input.masked, turns: turns.length > 1 };
    const applies = sections.map(({ dataset }) => has[dataset.needs ?? ""] ?? true);
    if (state.planes && !has.scan) update({ planes: null });
    if (state.planes) open = planes;
    else if (open === planes || !applies[sections.indexOf(open)]) open = sections[0];
    for (const [index, section] of sections.entries()) {
      Object.assign(tabs[index], { hidden: !applies[index], ariaSelected: `${section === open}` });
      section.hidden = section !== open || !inView;
    }
    root.classList.toggle("ps-older", SIDES.some(isStale));
    find(root, "#benchmark").hidden = input.is_chat;
    setHtml(find(root, "#bench-table"), benchmark);
    for (const line of findAll(open, ".ps-progress")) setText(line, progressText());
    if (open.dataset.report && inView && changed(open, finished))
      repaintAfter(showReport(open, finished));
  });
}

/** @param {HTMLElement} section @param {string | null} comparison */
async function showReport(section, comparison) {
  const text = find(section, ".ps-report");
  const path = `comparisons/${comparison}/reports/${section.dataset.report}`;
  const report = comparison && (await get(path).catch(() => null));
  if (comparison !== session.server.finished) return;
  if (comparison && !report) retryLater(path, () => changed(section, null));
  if (report) text.innerHTML = report.html;
  else text.replaceChildren(hint(comparison ? "The server did not send this." : WAITING));
  drawPlots(text);
}

/** The figure outlines the labels that the page does. @param {Event} event */
function nameLabels({ target }) {
  if (!(target instanceof HTMLAnchorElement) || state.lesion === null) return;
  target.search = `${new URLSearchParams({ lesion: `${state.lesion}`, outline: state.outline })}`;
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
