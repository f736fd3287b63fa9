// Opening an input, and the controls that depend on what is open.

import { find, findAll, h, rebuild, setOptions, setText } from "../../../viewers/canvas/dom.js";
import { seenOnlyControl } from "../../../viewers/canvas/navigator.js";
import { windowControl } from "../../../viewers/canvas/reading.js";
import { onFiles } from "../server/api.js";
import { act, onChange, sendFiles, session, settings } from "../server/session.js";
import { attach } from "./conversation.js";

/** @param {HTMLElement} root */
export function mountInputs(root) {
  for (const id of ["upload", "folder"])
    onFiles(find(root, `#${id}`), (files) => sendFiles("input", files));
  onFiles(find(root, "#add"), (files) => attach(files) || sendFiles("pictures", files));
  find(root, "#sampling").append(windowControl(root), seenOnlyControl(root));
  acceptDrops(root);
  mountPages(find(root, "#pages"));
  for (const example of findAll(root, "#examples button")) {
    example.onclick = () =>
      act(`example/${encodeURIComponent(example.textContent ?? "")}`, "Opening");
  }
  const about = find(root, "#about");
  const series = find(root, "#series", HTMLSelectElement);
  const [frames, last, crop] = ["frames", "last", "crop"].map((id) =>
    find(root, `#${id} input`, HTMLInputElement),
  );
  series.onchange = () => act(`series/${series.value}`, "Opening");
  const separate = find(root, "#separate");
  separate.onclick = () => act("separate", "Opening");
  const byLabels = find(root, "#slices [value=mask]", HTMLOptionElement);

  onChange(() => {
    const { input, most_frames } = session.server;
    for (const part of findAll(root, "[data-for]"))
      part.hidden = !part.dataset.for?.includes(input.kind);
    // A clip has times, but a recipe that was loaded for one may count its frames.
    const counted = input.kind === "volume" || (settings().first ?? settings().last) !== null;
    for (const end of findAll(root, "#first, #last")) end.hidden = !counted;
    find(root, "#window").hidden =
      !input.in_hounsfield && !(input.kind === "volume" && settings().window);
    setText(find(root, "#frames span"), input.kind === "volume" ? "Slices" : "Frames");
    separate.hidden = !input.stacked;
    byLabels.disabled = !input.masked;
    crop.placeholder = input.in_hounsfield ? "body" : "none";
    const all = Object.entries(input.all_series);
    series.hidden = !all.length;
    setOptions(
      series,
      all.map(([number, text]) => [number, `Series ${number}: ${text}`]),
      `${input.series}`,
    );
    const usual = session.catalogue?.frames;
    frames.placeholder = usual ? `${Math.min(usual, most_frames ?? usual)}` : "";
    frames.title = input.seen;
    last.placeholder = `${input.count - 1}`;
    rebuild(about, input, () => [h("b", {}, input.name), ` ${input.facts}`]);
    const notes = find(root, "#notes");
    notes.hidden = !input.notes.length && !input.stacked;
    rebuild(find(notes, "span"), input.notes, () => [input.notes.join(" ")]);
  });
}

/** @param {HTMLElement} control */
function mountPages(control) {
  const box = find(control, "input", HTMLInputElement);
  const [previous, next] = /** @type {HTMLButtonElement[]} */ (findAll(control, "button"));
  /** @param {string | number} pages */
  const open = (pages) => act("pages", "Opening", { text: `${pages}` });
  previous.onclick = () => open(Math.min(...session.server.input.pages) - 1);
  next.onclick = () => open(Math.max(...session.server.input.pages) + 1);
  box.onchange = () => open(box.value);
  onChange(() => {
    const { pages, pages_text, page_count } = session.server.input;
    control.hidden = page_count < 2;
    previous.disabled = pages.includes(1);
    next.disabled = pages.includes(page_count);
    if (document.activeElement !== box) box.value = pages_text;
    setText(find(control, "span"), `of ${page_count}`);
  });
}

/** @param {HTMLElement} root */
function acceptDrops(root) {
  root.ondragover = (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    root.classList.add("ps-dropping");
  };
  root.ondragleave = () => root.classList.remove("ps-dropping");
  root.ondrop = async (event) => {
    if (!event.dataTransfer?.files.length) return;
    event.preventDefault();
    root.classList.remove("ps-dropping");
    const dropped = [...event.dataTransfer.items].map((item) => {
      const entry = item.webkitGetAsEntry();
      return entry?.isDirectory ? filesIn(entry) : (item.getAsFile() ?? []);
    });
    const files = (await Promise.all(dropped)).flat();
    if (!attach(files)) sendFiles("input", files);
  };
}

/** @param {FileSystemEntry} entry @returns {Promise<File[]>} */
async function filesIn(entry) {
  if (entry.isFile)
    return new Promise((resolve) =>
      /** @type {FileSystemFileEntry} */ (entry).file(
        // Only some browsers say where a dropped file lay.
        (file) =>
          resolve([
            Object.defineProperty(file, "webkitRelativePath", { value: entry.fullPath.slice(1) }),
          ]),
        () => resolve([]),
      ),
    );
  const [reader, files] = [
    /** @type {FileSystemDirectoryEntry} */ (entry).createReader(),
    /** @type {File[]} */ ([]),
  ];
  for (;;) {
    /** A folder is read a hundred entries at a time. @type {FileSystemEntry[]} */
    const some = await new Promise((resolve) => reader.readEntries(resolve, () => resolve([])));
    if (!some.length) return files;
    files.push(...(await Promise.all(some.map(filesIn))).flat());
  }
}
