// Builds elements. Strings become text nodes, so no text from a user is ever parsed as HTML.

/** @typedef {Node | string} Child */

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag @param {Partial<HTMLElementTagNameMap[T]>} properties @param {Child[]} children
 */
export function h(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, properties);
  element.append(...children);
  return element;
}

/** @param {string} tag @param {Record<string, unknown>} attributes @param {Child[]} children */
export function svg(tag, attributes = {}, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  element.append(...children);
  return element;
}

/**
 * The element that `selector` finds, which the markup is known to have.
 * @template {HTMLElement} [T=HTMLElement]
 * @param {ParentNode} root @param {string} selector @param {new () => T} [kind]
 */
export function find(root, selector, kind) {
  const found = root.querySelector(selector);
  if (!(found instanceof (kind ?? HTMLElement))) throw new Error(`The page lacks ${selector}`);
  return /** @type {T} */ (found);
}

/** @param {ParentNode} root @param {string} selector */
export function findAll(root, selector) {
  return [...root.querySelectorAll(selector)].filter((found) => found instanceof HTMLElement);
}

/** @param {Child} text @param {string} title @param {() => void} onclick */
export function button(text, title, onclick) {
  // A screen reader would say only "plus" for a button that bears a sign.
  const ariaLabel = typeof text === "string" && /^\P{L}$/u.test(text) ? title : null;
  return h("button", { type: "button", className: "ps-button", title, ariaLabel, onclick }, text);
}

/** @param {string} text */
export function hint(text) {
  return h("p", { className: "ps-hint" }, text);
}

/** @type {WeakMap<Element, string>} */
const builtFor = new WeakMap();

/** Whether `key` differs from the last one given for `element`. @param {Element} element @param {unknown} key */
export function changed(element, key) {
  const [before, now] = [builtFor.get(element), JSON.stringify(key)];
  builtFor.set(element, now);
  return before !== now;
}

/**
 * Replace the children only if `key` has changed, which keeps the focus and open menus.
 * @param {Element} element @param {unknown} key @param {() => Child[]} children
 */
export function rebuild(element, key, children) {
  if (changed(element, key)) element.replaceChildren(...children());
}

/** @param {Element} element @param {string} text */
export function setText(element, text) {
  rebuild(element, text, () => [text]);
}

/** Only for HTML that Python wrote, with all text escaped. @param {Element} element @param {string} html */
export function setHtml(element, html) {
  if (changed(element, html)) element.innerHTML = html;
}

/** @param {HTMLSelectElement} select @param {[string, string][]} options @param {string} value */
export function setOptions(select, options, value) {
  rebuild(select, options, () => options.map(([value, text]) => h("option", { value }, text)));
  if (select.value !== value) select.value = value;
}

/**
 * A cleared context in CSS pixels, sharp on dense screens, with the theme's text colour.
 * @param {HTMLCanvasElement} canvas
 */
export function context(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const density = window.devicePixelRatio;
  const [across, down] = [Math.round(width * density), Math.round(height * density)];
  if (canvas.width !== across || canvas.height !== down)
    Object.assign(canvas, { width: across, height: down });
  const ctx = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  ctx.reset();
  ctx.scale(density, density);
  return { ctx, width, height, ink: getComputedStyle(canvas).color };
}
