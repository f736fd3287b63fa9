// Builds elements. Strings become text nodes, so no text from a user is ever parsed as HTML.

export function h(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.includes("-") || name === "role") element.setAttribute(name, value);
    else element[name] = value;
  }
  element.append(...children);
  return element;
}

export function svg(tag, attributes = {}, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export function button(text, title, onclick) {
  return h("button", { type: "button", className: "ps-button", title, onclick }, text);
}

export function hint(text) {
  return h("p", { className: "ps-hint" }, text);
}

const builtFor = new WeakMap();

// Replace the children only if `key` has changed, which keeps the focus and open menus.
export function rebuild(element, key, children) {
  const text = JSON.stringify(key);
  if (builtFor.get(element) === text) return;
  builtFor.set(element, text);
  element.replaceChildren(...children());
}

export function setOptions(select, options, value) {
  rebuild(select, options, () => options.map(([value, text]) => h("option", { value }, text)));
  select.value = value;
}

// A cleared context in CSS pixels, sharp on dense screens, with the theme's text colour.
export function context(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const density = window.devicePixelRatio;
  canvas.width = Math.round(width * density);
  canvas.height = Math.round(height * density);
  const ctx = canvas.getContext("2d");
  ctx.scale(density, density);
  return { ctx, width, height, ink: getComputedStyle(canvas).color };
}
