// Opening an input or a mask, and the controls that depend on what is open.

import { find, findAll, h, rebuild, setOptions, setText } from "../../../viewers/canvas/dom.js";
import { attach } from "./follow_up.js";
import { act, onChange, sendFiles, session, settings } from "./session.js";

/** @param {HTMLElement} label around a file input @param {string} path @param {(files: File[]) => boolean} [holds] whether they wait to be sent */
export function offerUpload(label, path, holds) {
  const input = find(label, "input", HTMLInputElement);
  input.onchange = () => {
    const files = [...(input.files ?? [])];
    if (files.length && !holds?.(files)) sendFiles(path, files);
    input.value = ""; // so that the same file can be picked again
  };
}

/** @param {HTMLElement} root */
export function mountInputs(root) {
  offerUpload(find(root, "#upload"), "input");
  offerUpload(find(root, "#folder"), "input");
  offerUpload(find(root, "#add"), "pictures", attach);
  offerUpload(find(root, "#mask"), "mask");
  acceptDrops(root);
  mountPages(find(root, "#pages"));
  for (const example of findAll(root, "#examples button")) {
    example.onclick = () =>
      act(`example/${encodeURIComponent(example.textContent ?? "")}`, "Opening");
  }
  const [about, noMask] = [find(root, "#about"), find(root, "#no-mask")];
  const series = find(root, "#series", HTMLSelectElement);
  const [frames, last, range, crop] = ["frames", "last", "window", "crop"].map((id) =>
    find(root, `#${id} input`, HTMLInputElement),
  );
  series.onchange = () => act(`series/${series.value}`, "Opening");
  noMask.onclick = () => act("no-mask");
  const ownLabels = find(root, "#own-labels");
  ownLabels.onclick = () => act("own-labels", "Opening");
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
    noMask.hidden = !input.masked;
    ownLabels.hidden = input.masked || !input.has_own_labels;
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
    range.placeholder = input.in_hounsfield ? "wide" : "own range";
    rebuild(about, input, () => [h("b", {}, input.name), ` ${input.facts}`]);
    about.title = `${input.name} ${input.facts}`;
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
