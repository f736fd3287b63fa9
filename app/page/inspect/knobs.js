// A form for one method's knobs.

/** @import { Control } from "../server/settings.js" */
/** @import { Knob, KnobValue, Method, SideName } from "../server/types.js" */

import { findAll, h, rebuild } from "../../../viewers/canvas/dom.js";
import { change, settings } from "../server/session.js";
import { showValue } from "../server/settings.js";

const LONGEST_SLIDER = 1000; // a seed has no use for one

/** @param {HTMLElement} form @param {SideName} side @param {Method | undefined} method */
export function showKnobs(form, side, method) {
  rebuild(
    form,
    method?.name ?? null,
    () => method?.knobs.map((knob) => rowOf(side, method.name, knob)) ?? [],
  );
  for (const [index, knob] of method?.knobs.entries() ?? []) {
    const value = settings()[side].knobs[method?.name ?? ""]?.[knob.name] ?? knob.default;
    for (const control of /** @type {Control[]} */ (
      findAll(form.children[index], "input, select")
    )) {
      if (control instanceof HTMLInputElement && control.type === "checkbox")
        control.checked = value === true;
      else if (control.type !== "text" || document.activeElement !== control)
        showValue(control, value);
    }
  }
}

/** @param {SideName} side @param {string} method @param {Knob} knob */
function rowOf(side, method, knob) {
  /** @param {KnobValue} value */
  const set = (value) => {
    const { knobs } = settings()[side];
    change({ [side]: { knobs: { [method]: { ...knobs[method], [knob.name]: value } } } });
  };
  const controls = h("span", { className: "ps-toolbar" }, ...controlsOf(knob, set));
  return h("label", { id: `${side}-${knob.name}` }, knob.name, controls, h("small", {}, knob.help));
}

/** @param {Knob} knob @param {(value: KnobValue) => void} set */
function controlsOf({ name, default: usual, choices, low, high, whole }, set) {
  if (choices.length) {
    const menu = h(
      "select",
      { onchange: () => set(menu.value) },
      ...choices.map((choice) => new Option(choice)),
    );
    return [menu];
  }
  if (typeof usual !== "number") {
    const input = h("input", { type: typeof usual === "boolean" ? "checkbox" : "text" });
    input.onchange = () => set(input.type === "checkbox" ? input.checked : input.value);
    return [input];
  }
  const slides = high !== null && high <= LONGEST_SLIDER;
  const step = whole ? 1 : slides && high <= 1 ? 0.005 : 0.05;
  return ["number", ...(slides ? ["range"] : [])].map((type) => {
    const ariaLabel = type === "range" ? name : null;
    const input = h("input", {
      type,
      ariaLabel,
      min: `${low ?? ""}`,
      max: `${high ?? ""}`,
      step: `${step}`,
    });
    input.oninput = () => input.value && set(input.valueAsNumber);
    return input;
  });
}
