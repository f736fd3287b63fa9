// Starts the page: its screens, and the header with its status, model and history.

/** @import { HistoryEntry } from "./server/types.js" */
import { button, find, h, rebuild, setText } from "../../viewers/canvas/dom.js";
import { failures, paneState, retryLater, SIDES, subscribe } from "../../viewers/canvas/store.js";
import { mountEvaluate } from "./evaluate/evaluate.js";
import { mountInspect } from "./inspect/inspect.js";
import { closeMenus, mountNavigation, showScreen } from "./navigation.js";
import { onFiles, request } from "./server/api.js";
import { Form } from "./server/form.js";
import { act, loadCatalogue, onChange, progressText, session, settings } from "./server/session.js";
import { bindSettings } from "./server/settings.js";
import { mountSurvey } from "./survey/survey.js";

const MOST_TRIES = 4; // for a thumbnail

const page = find(document, "#page");
const inspect = find(page, "#screen-inspect");
bindSettings(page);
mountHeader();
mountInspect(inspect);
mountSurvey(find(page, "#screen-survey"));
mountEvaluate(find(page, "#screen-evaluate"));
new Form(find(page, "#screen-routes"));
const knowledge = new Form(find(page, "#screen-knowledge"));
onFiles(find(page, "#passages"), (files) => knowledge.upload("passages", files));
mountNavigation();
page.addEventListener("error", retryImage, true);
page.inert = false;

// The model loads once the first screen is drawn, or at once if that is not on show.
let asked = false;
subscribe(page, () => {
  const isDrawing = SIDES.some(
    (name) => session.server.sides[name].overlay && !paneState(name).shown,
  );
  if (asked || (isDrawing && !inspect.hidden)) return;
  asked = true;
  loadCatalogue();
});

function mountHeader() {
  const [status, history] = [find(page, "#status"), find(page, "#history ol")];
  document.getElementById("log-out")?.addEventListener("click", async () => {
    await request("leave", {}).catch(() => {});
    location.href = new URL("logout?all_session=false", document.baseURI).href;
  });
  onChange(() => {
    const { server, catalogue } = session;
    const busy = progressText() || (catalogue ? server.activity : "Loading the model");
    const recorded = server.sides.a.recorded || server.sides.b.recorded;
    const precision = catalogue?.precisions[settings().precision ?? catalogue.precision];
    status.title = busy || (recorded ? "A and B are recorded. Ask runs them." : (precision ?? ""));
    status.classList.toggle("ps-busy", !!busy);
    setText(status, status.title);
    rebuild(history, server.history, () => server.history.map(entryOf));
  });
}

/** @param {HistoryEntry} entry */
function entryOf({ id, title, about, holds }) {
  const goBack = () => {
    closeMenus();
    act(`history/${id}`);
    showScreen(inspect.id);
  };
  const lines = [h("b", {}, title), h("small", {}, about), h("small", {}, holds)];
  return h("li", {}, button(h("span", {}, ...lines), "", goBack));
}

/** @param {Event} event */
function retryImage({ target }) {
  if (!(target instanceof HTMLImageElement) || (failures.get(target.src) ?? 0) >= MOST_TRIES)
    return;
  retryLater(target.src, () => target.setAttribute("src", target.src));
}
