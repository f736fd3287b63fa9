// One side's overlay. It fetches each view as it is asked for, and cuts a ranking by itself.

/** @import { Overlay, View } from "./types.js" */
/** @import { Viewport } from "./viewport.js" */

import { Selection } from "./selection.js";
import { get, offline } from "./source.js";
import { clamp, retryLater, state, update } from "./store.js";

/**
 * @typedef {object} Shown
 * @property {Side} side
 * @property {View} data
 * @property {Selection} selection at the step
 * @property {{noun: string, last: number} | null} steps
 * @property {boolean} current false while a view of another budget or step stands in
 */

const MOST_VIEWS = 200;

export class Side {
  /** Null for one that could not be had. @type {Map<string, View | null>} */
  #fetched = new Map();
  /** By view: the last one shown, and whether another is on its way. @type {Map<string, View>} */
  #latest = new Map();
  /** @type {Set<string>} */
  #loading = new Set();
  /** Some methods miss the count that they are asked for. @type {Map<number | null, number>} */
  #delivered = new Map();

  /** @param {string} path */
  static async load(path) {
    return new Side(path, await get(path));
  }

  /** @param {string} path @param {Overlay} overlay */
  constructor(path, overlay) {
    this.path = path;
    this.overlay = overlay;
    this.title = overlay.title;
    this.tokens = overlay.tokens;
    this.ranking = overlay.ranking;
    this.overviews = [...new Set(this.tokens.flatMap((one) => (one.overview ? one.frames : [])))];
  }

  /** The frames as the encoder took them, which may be in pairs. Depth windows count these. */
  get slots() {
    return [...new Map(this.tokens.map(({ frame, frames }) => [frame, frames])).values()];
  }

  /** At the slider's budget. Null until it has loaded. */
  get selection() {
    return this.show("tokens")?.selection ?? null;
  }

  /** How many tokens it keeps at the slider's budget. */
  get count() {
    const { keep, keep_at } = this.overlay;
    const percent = this.#otherPercent;
    if (percent === null || !keep_at) return keep;
    return this.#delivered.get(percent) ?? keep_at[clamp(Math.round(percent), 1, 100) - 1];
  }

  get #otherPercent() {
    return this.overlay.keep_at && state.percent !== this.overlay.percent ? state.percent : null;
  }

  /** @param {Viewport} viewport */
  tokensIn(viewport) {
    return this.tokens.filter((token) => viewport.shows(token));
  }

  /** @param {string} view @param {number | null} step @returns {Shown | null} */
  show(view, step = null) {
    const percent = this.ranking ? null : this.#otherPercent;
    // Picks are cut here, but what is left to explain after them has to be drawn anew.
    const explains = !offline && this.ranking?.mean_residual;
    const staged = explains || this.#latest.get(view)?.steps?.last ? step : null;
    const drawnStep = view === "residuals" ? (step ?? this.count) : staged;
    const query = Object.entries({ percent, step: drawnStep }).filter(([, at]) => at !== null);
    const search = query.map((pair) => pair.join("=")).join("&");
    const path = `${this.path}/views/${view}${search && "?"}${search}`;
    const data = this.#newest(view, path);
    if (!data) return null;

    const picks = this.ranking ? this.count : (data.selection.order?.length ?? 0);
    const steps = data.steps ? { noun: data.steps.noun, last: data.steps.last ?? picks } : null;
    const selection = new Selection(
      data.selection,
      steps?.noun === "Pick" ? (step ?? picks) : picks,
    );
    const current = data === this.#fetched.get(path);
    if (current && percent !== null && step === null)
      this.#delivered.set(percent, selection.kept.length);
    return { side: this, data, selection, steps, current };
  }

  /** What Why? or Repair found. @param {string} view @param {string} path @returns {Shown | null} */
  showFinding(view, path) {
    const data = this.#newest(view, path);
    const current = data === this.#fetched.get(path);
    return data
      ? { side: this, data, selection: new Selection(data.selection), steps: null, current }
      : null;
  }

  /**
   * A view has one request out at a time. Its arrival causes a paint, which asks for the newest
   * path. So a fast drag cannot end on an older picture.
   * @param {string} view @param {string} path
   */
  #newest(view, path) {
    if (!this.#fetched.has(path) && !this.#loading.has(view)) this.#fetch(view, path);
    const found = this.#fetched.get(path);
    if (found) this.#latest.set(view, found);
    return this.#latest.get(view);
  }

  /** @param {string} view @param {string} path */
  async #fetch(view, path) {
    this.#loading.add(view);
    // If the server must encode again first, a new overlay follows once the slider rests.
    const data = await get(path).catch((error) => {
      // Only a lost connection is worth another try.
      if (error instanceof TypeError) retryLater(path, () => this.#fetched.delete(path));
      return null;
    });
    if (this.#fetched.size >= MOST_VIEWS) this.#fetched.clear();
    this.#fetched.set(path, data);
    if (data) this.#latest.set(view, data);
    this.#loading.delete(view);
    update();
  }
}
