// The Evaluate screen: what its form needs beyond what the server draws.

import { find, findAll, h, rebuild, setOptions, setText } from "../../../viewers/canvas/dom.js";
import { onFiles } from "../server/api.js";
import { Form } from "../server/form.js";
import { onChange, session } from "../server/session.js";

/** @param {HTMLElement} root */
export function mountEvaluate(root) {
  const preview = find(root, "#question-preview");
  const form = new Form(root, show);
  onFiles(find(root, "#upload-questions"), async (files) => {
    if (await form.upload("upload", files)) preview.scrollIntoView({ block: "nearest" });
  });
  find(root, "#questions").onchange = () => preview.scrollIntoView({ block: "nearest" });
  find(root, "#start-sweep").onclick = () => window.scrollTo({ top: 0 });

  function show() {
    const { command = "eval", metric = "", questions } = form.values;
    for (const part of findAll(root, "[data-only]")) part.hidden = part.dataset.only !== command;
    find(root, "#start-sweep", HTMLButtonElement).disabled = !questions;
    if (!session.catalogue) return;
    const metrics = ["", ...session.catalogue.metrics];
    const menu = find(root, "#metric", HTMLSelectElement);
    setOptions(
      menu,
      metrics.map((name) => [name, name || "by the file's layout"]),
      metric,
    );
    for (const list of findAll(root, ".ps-choices")) showMethods(root, list);
  }
  onChange(show);
}

/** Check boxes for a hidden box that lists methods, in the order in which they were chosen. @param {HTMLElement} root @param {HTMLElement} list */
function showMethods(root, list) {
  const listed = find(root, `[name=${list.dataset.name}]`, HTMLInputElement);
  const chosen = () => listed.value.split(",").filter(Boolean);
  const methods = session.catalogue?.methods ?? [];
  rebuild(find(list, "div"), methods.length, () =>
    methods.map(({ name, title, summary }) => {
      const box = h("input", { type: "checkbox", value: name });
      box.oninput = () => {
        listed.value = (
          box.checked ? [...chosen(), name] : chosen().filter((one) => one !== name)
        ).join(",");
      };
      return h("label", { className: "ps-check", title: summary }, box, title);
    }),
  );
  for (const box of list.querySelectorAll("input")) box.checked = chosen().includes(box.value);
  setText(
    find(list, "b"),
    chosen().join(", ") || (list.dataset.only === "tune" ? "all that suit" : "none"),
  );
}
