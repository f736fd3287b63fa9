// A screen that the server draws from the values of its controls. The markup says what to do:
//   data-part    a change in here has the server draw that part again, as a `Reply` of handlers.py
//   data-action  a click posts the values there, with the element's data-pick
//   data-enter   so does Enter in this box
//   data-opens   so does a click on any data-pick in here, which is then shown under Inspect

import { find, findAll, setHtml } from "../../../viewers/canvas/dom.js";
import { repaintAfter } from "../../../viewers/canvas/store.js";
import { showMessage } from "../message.js";
import { showScreen } from "../navigation.js";
import { causeOf, request, upload } from "./api.js";
import { drawPlots } from "./plots.js";
import { persistently, refresh } from "./session.js";

/** @import { Control } from "./settings.js" */

export class Form {
  /** @type {Record<string, string>} */
  values = {};
  /** By part: the number of its latest request. A reply to an earlier one is dropped. @type {Record<string, number>} */
  #asked = {};
  /** @type {Promise<void> | undefined} */
  #restored;
  #saved = Promise.resolve();
  #acting = false;

  /** @param {HTMLElement} root @param {() => void} onDraw called whenever values or parts have changed */
  constructor(root, onDraw = () => {}) {
    this.root = root;
    this.name = root.id.replace("screen-", "");
    this.onDraw = onDraw;
    root.addEventListener("opened", () => {
      this.#restored ??= this.#restore();
      repaintAfter(this.#restored.then(() => this.#drawAll()));
    });
    root.addEventListener("input", ({ target }) => {
      this.#read();
      this.#save();
      const part = target instanceof Element && target.closest("[data-part]");
      if (part instanceof HTMLElement) this.#draw(part.dataset.part ?? "");
    });
    root.addEventListener(
      "click",
      ({ target }) => target instanceof Element && this.#click(target),
    );
    root.addEventListener("keydown", ({ key, target, isComposing }) => {
      if (key === "Enter" && !isComposing && target instanceof HTMLElement && target.dataset.enter)
        this.#act(target.dataset.enter, async () => this.values);
    });
  }

  /** @param {string} action @param {File[]} files */
  upload(action, files) {
    /** @param {number} share */
    const onProgress = (share) => this.#say(`Uploading: ${Math.floor(100 * share)}%`, false);
    return this.#act(action, () => upload(files, onProgress));
  }

  get #controls() {
    return /** @type {Control[]} */ (findAll(this.root, ":is(input, select, textarea)[name]"));
  }

  /** A menu with no options yet keeps the value that it is to have. Check boxes join theirs by commas. */
  #read() {
    const boxes = this.#controls.filter(({ type }) => type === "checkbox");
    for (const control of this.#controls) {
      if (control instanceof HTMLSelectElement && !control.length) continue;
      const checked = boxes.filter((box) => box.name === control.name && box.matches(":checked"));
      this.values[control.name] = boxes.includes(control)
        ? checked.map(({ value }) => value).join(",")
        : control.value;
    }
    this.onDraw();
  }

  async #restore() {
    /** @type {Record<string, string>} */
    const kept = await persistently(() => request(`forms/${this.name}`)).catch(() => ({}));
    const before = { ...this.values }; // typed while that was on its way
    this.values = kept;
    for (const control of this.#controls.filter(({ name }) => name in kept && !(name in before))) {
      if (control instanceof HTMLInputElement && control.type === "checkbox")
        control.checked = kept[control.name].split(",").includes(control.value);
      else control.value = kept[control.name];
    }
    this.#read();
  }

  #save() {
    const send = () => request(`forms/${this.name}`, this.values).catch(() => {});
    this.#saved = this.#saved.then(send);
    repaintAfter(this.#saved);
  }

  #drawAll() {
    for (const { dataset } of findAll(this.root, "[data-part]")) this.#draw(dataset.part ?? "");
  }

  /** @param {string} part */
  #draw(part) {
    this.#asked[part] = (this.#asked[part] ?? 0) + 1;
    repaintAfter(this.#follow(part, this.#asked[part], ""));
  }

  /** Draw a part, and again for as long as it may change. @param {string} part @param {number} number @param {string} revision */
  async #follow(part, number, revision) {
    const isWanted = () => this.#asked[part] === number && !this.root.hidden;
    if (!isWanted()) return;
    try {
      const send = () => request(`${this.name}/${part}`, { ...this.values, revision });
      const reply = await persistently(send);
      if (!isWanted()) return;
      for (const [id, html] of Object.entries(reply.html)) {
        const region = find(this.root, `#${id}`);
        setHtml(region, html);
        if (region instanceof HTMLSelectElement) {
          region.value = region.querySelector("[selected]")?.getAttribute("value") ?? "";
          this.values[region.name] = region.value;
        }
      }
      drawPlots(this.root);
      this.onDraw();
      if (reply.again)
        setTimeout(() => this.#follow(part, number, reply.revision), 1000 * reply.again);
    } catch (error) {
      this.#say(causeOf(error));
    }
  }

  /** @param {Element} target */
  async #click(target) {
    const button = target.closest("[data-action], [data-pick]");
    if (!(button instanceof HTMLElement)) return;
    const { action, pick = "" } = button.dataset;
    const opens = button.closest("[data-opens]")?.getAttribute("data-opens");
    const done = await this.#act(action ?? opens ?? "", async () => ({ ...this.values, pick }));
    if (!done || action) return;
    refresh();
    showScreen("screen-inspect");
  }

  /** Whether it was done. A double click acts once. @param {string} action @param {() => Promise<unknown>} body */
  async #act(action, body) {
    if (this.#acting) return false;
    this.#acting = true;
    const work = body().then((sent) => request(`${this.name}/${action}`, sent));
    repaintAfter(work.catch(() => {}));
    try {
      Object.assign(this.values, await work);
      this.#say("");
      this.#save();
      this.#drawAll();
      return true;
    } catch (error) {
      this.#say(causeOf(error));
      return false;
    } finally {
      this.#acting = false;
    }
  }

  /** @param {string} text */
  #say(text, failed = true) {
    showMessage(find(this.root, ".ps-message"), text ? { text, failed } : null, () =>
      this.#say(""),
    );
  }
}
