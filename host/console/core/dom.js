// Describing elements, and bringing the document in line with a description. A string only ever becomes a text node.

import { safe } from "./spelling.js";

/**
 * Attributes, with these exceptions: `key` identifies an element among its siblings, `on…` is a listener, `style`
 * is a table of properties, and `after` is called with the element after each draw.
 * @typedef {Record<string, unknown>} Props
 */
/** @typedef {View | string | number | boolean | null | undefined} Leaf */
/** @typedef {Leaf | {length: number, flat: unknown, [index: number]: Child}} Child A leaf, or an array of these. */

const TEXT = "#text";
const SVG_TAGS = new Set(["svg", "path"]);

export class View {
  /** @type {Node | undefined} */
  node;
  /** Its place among its siblings. A view with the same slot in the next draw takes over the node. */
  slot = "";

  /** @param {string} selector @param {Props} props @param {View[]} children */
  constructor(selector, props, children) {
    this.selector = selector;
    this.props = props;
    this.children = children;
  }
}

/** @param {string} selector A tag and its fixed classes, as in `a.button`. @param {Props} [props] @param {Child[]} children */
export function h(selector, props = {}, ...children) {
  return new View(selector, props, flatten(children, "", []));
}

/** A child that is left out keeps its position, so that its siblings keep their nodes.
 * @param {Child[]} children @param {string} path @param {View[]} views */
function flatten(children, path, views) {
  children.forEach((child, index) => {
    if (Array.isArray(child)) {
      flatten(child, `${path}${index}/`, views);
    } else if (child !== null && child !== undefined && child !== "" && typeof child !== "boolean") {
      const view = child instanceof View ? child : new View(TEXT, { text: safe(String(child)) }, []);
      view.slot = `${path}${view.props.key === undefined ? index : `=${view.props.key}`} ${view.selector}`;
      views.push(view);
    }
  });
  return views;
}

/** Touches only what differs, so focus, selection, scrolling and typed text stay.
 * Patching back to the earlier view puts the very nodes back that were removed.
 * @param {Node} node @param {View} before @param {View} view */
export function patch(node, before, view) {
  /** @type {(() => void)[]} */
  const hooks = [];
  update(node, before, view, hooks);
  for (const hook of hooks) hook();
}

/** @param {Node} node @param {View} before @param {View} view @param {(() => void)[]} hooks */
function update(node, before, view, hooks) {
  view.node = node;
  if (!(node instanceof HTMLElement || node instanceof SVGElement)) {
    if (before.props.text !== view.props.text) node.nodeValue = String(view.props.text);
    return;
  }
  updateChildren(node, before.children, view.children, hooks);
  for (const name of Object.keys({ ...before.props, ...view.props })) {
    const value = view.props[name];
    if (name === "after" && typeof value === "function") hooks.push(() => value(node));
    else if (value !== before.props[name] || (name === "value" && node instanceof HTMLSelectElement))
      set(node, name, value);
  }
}

/** @param {Element} parent @param {View[]} before @param {View[]} views @param {(() => void)[]} hooks */
function updateChildren(parent, before, views, hooks) {
  const slots = new Map(before.map((view) => [view.slot, view]));
  const nodes = views.map((view) => {
    const old = slots.get(view.slot);
    slots.delete(view.slot);
    if (old?.node) update(old.node, old, view, hooks);
    else if (!view.node) update(create(view), new View("", {}, []), view, hooks);
    return /** @type {Node} */ (view.node);
  });
  const kept = new Set(nodes);
  for (const { node } of before) if (node && !kept.has(node)) parent.removeChild(node);
  let cursor = parent.firstChild;
  for (const node of nodes) {
    if (node === cursor) cursor = cursor.nextSibling;
    else parent.insertBefore(node, cursor);
  }
}

/** @param {View} view */
function create({ selector }) {
  if (selector === TEXT) return document.createTextNode("");
  const [tag = "", ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes);
  return element;
}

/** @param {HTMLElement | SVGElement} element @param {string} name @param {unknown} value */
function set(element, name, value) {
  if (name === "key") return;
  if (name === "style") {
    for (const [property, text] of Object.entries(value ?? {})) element.style.setProperty(property, text);
  } else if (name.startsWith("on") || name === "value" || name === "checked") {
    Reflect.set(element, name, value ?? null);
  } else if (value === undefined || value === null || (value === false && !name.startsWith("aria-"))) {
    element.removeAttribute(name);
  } else {
    element.setAttribute(name, String(value));
  }
}
