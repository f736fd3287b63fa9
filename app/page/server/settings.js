// Ties each control that has `data-setting`, and perhaps `data-side`, to that setting.

import { findAll } from "../../../viewers/canvas/dom.js";
import { change, edit, onChange, run, settings } from "./session.js";

/** @typedef {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} Control */

/** @param {HTMLElement} root */
export function bindSettings(root) {
  for (const control of /** @type {Control[]} */ (findAll(root, "[data-setting]"))) {
    const { setting = "", side } = control.dataset;
    const numeric = control.type === "number" || "number" in control.dataset;
    const typed = control.type === "text" || control.type === "textarea";
    const changes = () => {
      const own = {
        [setting]: numeric ? (control.value ? Number(control.value) : null) : control.value,
      };
      return side ? { [side]: own } : own;
    };
    // Half a word would only be refused, so text waits for Enter, a pick from its list, or leaving.
    let waits = false;
    control.addEventListener("input", (event) => {
      waits = typed && event instanceof InputEvent && event.inputType !== "insertReplacementText";
      (waits ? edit : change)(changes());
    });
    if (setting !== "question")
      control.addEventListener("change", () => waits && change(changes()));
    /** @type {HTMLElement} */ (control).addEventListener("keydown", (event) => {
      if (!typed || event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      waits = false; // or leaving the box would start the same run again
      run("compare", changes());
    });
    onChange(() => showValue(control, (side ? settings()[side] : settings())[setting]));
  }
}

/** It leaves alone a number that is being typed, such as "0." @param {Control} control @param {unknown} value */
export function showValue(control, value) {
  const text = `${value ?? ""}`;
  if (control.value === text || (control.type === "number" && document.activeElement === control))
    return;
  if (
    control instanceof HTMLSelectElement &&
    ![...control.options].some((option) => option.value === text)
  ) {
    control.add(new Option(text));
  }
  control.value = text;
}
