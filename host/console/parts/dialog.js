// Asking before acting, and saying what came of it.

import { problemOf } from "../core/api.js";
import { h } from "../core/dom.js";
import { reloadAll } from "../core/live.js";
import { focusHeading, forgetPointer, redraw, refresh } from "../core/screen.js";
import { problemNotice, submitted } from "./basics.js";
import { icon } from "./icons.js";

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {() => import("../core/dom.js").Child} body
 * @property {string} verb The label of the button that acts.
 * @property {boolean} [danger]
 * @property {(fields: Record<string, string>) => Promise<string | {warning: string} | undefined>} act Gives what to tell.
 */

/** @type {(Question & {busy?: boolean, problem?: import("../core/model.js").Problem}) | undefined} */
let open;
/** @type {{text: string, tone: string} | undefined} */
let told;

/** @param {Question} question */
export function ask(question) {
  open = { ...question };
  redraw();
}

export function closeDialog() {
  // Closing it natively gives the focus back to what opened it.
  document.querySelector("dialog")?.close();
  open = undefined;
}

/** Good news goes away by itself. @param {string} text */
export function tell(text, tone = "good") {
  const mine = (told = { text, tone });
  const expire = () => {
    if (told === mine) told = undefined;
    refresh();
  };
  if (tone === "good") setTimeout(expire, 6000);
  redraw();
}

/** @param {Record<string, string>} fields */
async function confirm(fields) {
  const question = open;
  if (!question || question.busy) return;
  Object.assign(question, { busy: true, problem: undefined });
  redraw();
  try {
    const outcome = await question.act(fields);
    if (outcome) await reloadAll();
    if (open === question) closeDialog();
    forgetPointer();
    if (typeof outcome === "object") tell(outcome.warning, "doubt");
    else if (outcome) tell(outcome);
    else redraw();
    focusHeading();
  } catch (cause) {
    Object.assign(question, { busy: false, problem: problemOf(cause) });
    if (open === question) redraw();
    else tell(problemOf(cause).message, "bad");
  }
}

function dismiss() {
  closeDialog();
  redraw();
}

/** The focus starts in a field or on the title, never on the button that acts. @param {HTMLDialogElement} element */
function present(element) {
  if (element.open || !open) return;
  element.showModal();
  /** @type {HTMLElement | null} */ (
    element.querySelector("[autofocus]") ?? element.querySelector("h2")
  )?.focus();
}

export function dialog() {
  if (!open) return undefined;
  const { title, body, verb, danger, busy, problem } = open;
  return h(
    "dialog",
    { "aria-labelledby": "question", after: present, oncancel: dismiss },
    h(
      "form",
      { onsubmit: submitted(confirm) },
      h("h2", { id: "question", tabindex: -1 }, title),
      h("div.dialog-body.stack", {}, body()),
      problem && h("div.dialog-problem", { role: "alert" }, problemNotice(problem)),
      h(
        "footer.actions",
        {},
        h("button.button", { type: "button", onclick: dismiss }, "Go back"),
        h(
          "button.button",
          { type: "submit", "data-look": danger ? "danger" : "primary", "aria-disabled": Boolean(busy) },
          busy && icon("busy"),
          verb,
        ),
      ),
    ),
  );
}

export function toast() {
  const onclick = () => {
    told = undefined;
    redraw();
  };
  return h(
    "div.toasts",
    { role: "status" },
    told &&
      h(
        "div.toast",
        { "data-tone": told.tone },
        icon(told.tone === "good" ? "good" : "doubt"),
        h("span", {}, told.text),
        h("button.plain", { "aria-label": "Dismiss", onclick }, icon("close")),
      ),
  );
}
