// When the document is drawn: at once for what a person did, and politely for what the server said.

import { h, patch } from "./dom.js";

/** What a person can be aiming at or reading. */
const TARGETS = "main :is(a, button, input, select, summary, tbody tr, article, .lane)";

const root = /** @type {HTMLElement} */ (document.getElementById("app"));
let describe = () => h("div");
let shown = h("div");
/** @type {{x: number, y: number} | undefined} */
let pointer;
let pressed = false;
let held = false;

/** @param {() => import("./dom.js").View} view */
export function mount(view) {
  describe = view;
  addEventListener("pointermove", (event) => {
    pointer = event.pointerType === "touch" ? undefined : { x: event.clientX, y: event.clientY };
    pressed = event.buttons > 0;
  });
  document.documentElement.addEventListener("pointerleave", forgetPointer);
  addEventListener("pointerdown", () => (pressed = true));
  for (const name of ["pointerup", "pointercancel", "blur"]) addEventListener(name, () => (pressed = false));
  setInterval(() => held && refresh(), 500);
  redraw();
}

/** Until it moves again, the pointer aims at nothing: what it was on is gone. */
export function forgetPointer() {
  pointer = undefined;
}

/** @param {import("./dom.js").View} view */
function show(view) {
  patch(root, shown, view);
  shown = view;
}

/** @param {boolean} value */
function hold(value) {
  held = value;
  root.toggleAttribute("data-held", value);
}

export function redraw() {
  const focused = document.activeElement;
  show(h("div", {}, describe()));
  hold(false);
  if (focused && !focused.isConnected) focusHeading();
}

export function focusHeading() {
  root.querySelector("h1")?.focus({ preventScroll: true });
}

function aimedAt() {
  return pointer && document.elementFromPoint(pointer.x, pointer.y)?.closest(TARGETS);
}

/** What is selected in the page, if anything. */
function selected() {
  const selection = getSelection();
  return selection && !selection.isCollapsed ? selection.toString() : "";
}

/**
 * Draws news, unless that would disturb a person. Only layout can tell whether it would, so it is tried, and taken
 * back before the browser paints. The news then waits behind a button.
 */
export function refresh() {
  if (root.querySelector("dialog") || pressed) return void (held = true);
  if (selected()) return hold(true);
  const [before, target, focused, top] = [shown, aimedAt(), document.activeElement, scrollY];
  show(h("div", {}, describe()));
  const now = aimedAt();
  const disturbs =
    (target ? now !== target : now instanceof HTMLButtonElement) || document.activeElement !== focused;
  if (disturbs) {
    show(before);
    if (scrollY !== top) scrollTo({ top });
    if (focused instanceof HTMLElement) focused.focus({ preventScroll: true });
  }
  hold(disturbs);
}
