// The small pieces that every page is made of.

import { h } from "../core/dom.js";
import { capital, clip, date, relative } from "../core/format.js";
import { link } from "../core/router.js";
import { session } from "../core/session.js";
import { icon } from "./icons.js";

/** @import { Child, Props } from "../core/dom.js" */
/** @import { IconName } from "./icons.js" */

/** Each has an icon of its own, so that colour is never the only sign. @type {Record<string, [string, IconName]>} */
const LOOKS = {
  succeeded: ["good", "good"],
  applied: ["good", "good"],
  passes: ["good", "good"],
  failed: ["bad", "bad"],
  refused: ["bad", "bad"],
  revoked: ["bad", "bad"],
  running: ["busy", "busy"],
  waiting: ["busy", "clock"],
  "awaiting-approval": ["ask", "ask"],
  held: ["ask", "ask"],
  halted: ["ask", "ask"],
  "in-doubt": ["doubt", "doubt"],
  unknown: ["doubt", "doubt"],
  diverged: ["doubt", "doubt"],
  skipped: ["idle", "off"],
  cancelled: ["idle", "off"],
};

/** @param {string} status */
export const toneOf = (status) => LOOKS[status]?.[0] ?? "idle";

/** @param {string} status */
export const statusName = (status) => capital(status.replaceAll("-", " "));

/** @param {string} status */
export function statusIcon(status) {
  return h(
    "span.status-icon",
    { "data-tone": toneOf(status), role: "img", "aria-label": statusName(status) },
    icon(LOOKS[status]?.[1] ?? "idle"),
  );
}

/** @param {string} status */
export function badge(status) {
  return h(
    "span.badge",
    { "data-tone": toneOf(status) },
    icon(LOOKS[status]?.[1] ?? "idle"),
    statusName(status),
  );
}

/** @param {string} text */
export const tag = (text) => h("span.tag", {}, clip(text, 80));

/** @param {string} at */
export const time = (at) => h("time", { datetime: at, title: date(at) }, relative(at));

/** Keyed by its label, so that a button never turns into another one.
 * @param {string} label @param {() => unknown} onclick @param {"" | "primary" | "danger"} [look] */
export function button(label, onclick, look = "") {
  return h("button.button", { key: label, type: "button", "data-look": look, onclick }, label);
}

/** @param {{id: string, namespace: string}} run @param {import("../core/router.js").Params} [params] */
export function runLink({ id, namespace }, params = {}) {
  return link(`runs/${id}`, { namespace: namespace === session.me?.namespace ? "" : namespace, ...params });
}

/** @param {string} title @param {Child} lead @param {Child[]} actions */
export function heading(title, lead, ...actions) {
  return h(
    "header.heading",
    {},
    h("div", {}, h("h1", { tabindex: -1 }, title), h("p.muted", {}, lead)),
    h("div.actions", {}, actions),
  );
}

/** @param {IconName} picture @param {string} title @param {Child} text @param {string} [command] */
export function empty(picture, title, text, command) {
  return h(
    "div.empty",
    {},
    h("span.empty-icon", {}, icon(picture)),
    h("h2", {}, title),
    h("p.muted", {}, text),
    command && h("pre.command", {}, command),
  );
}

/** @param {string} tone @param {Child[]} content */
export function notice(tone, ...content) {
  return h("div.notice", { "data-tone": tone }, content);
}

/** @param {import("../core/model.js").Problem} problem */
export function problemNotice({ code, step_code, message, hint }) {
  return notice(
    "bad",
    h("p.message", {}, h("code.code", {}, clip(step_code ?? code, 80)), capital(clip(message, 4000))),
    hint && h("p.muted", {}, capital(clip(hint, 1000))),
  );
}

/** What was read, or why it was not. What was read earlier outlasts a lost connection.
 * @template T @param {import("../core/live.js").Live<T>} live @param {(value: T) => Child} view @returns {Child} */
export function loaded({ value, problem }, view) {
  if (problem && (value === undefined || !["unreachable", "busy"].includes(problem.code)))
    return h("div", { role: "alert" }, problemNotice(problem));
  return value === undefined ? h("p.loading", { role: "status" }, icon("busy"), "Loading…") : view(value);
}

/** On a phone each row is a stack, and its cells are labelled.
 * @param {string} name @param {string[]} columns @param {{key: string | number, cells: Child[]}[]} rows */
export function table(name, columns, rows) {
  const row = (/** @type {typeof rows[0]} */ { key, cells }) =>
    h(
      "tr",
      { key },
      cells.map((cell, at) => h("td", { "data-label": columns[at] }, cell)),
    );
  return h(
    "div.table",
    {},
    h(
      "table",
      { "aria-label": name },
      h(
        "thead",
        {},
        h(
          "tr",
          {},
          columns.map((column) => h("th", { scope: "col" }, column)),
        ),
      ),
      h("tbody", {}, rows.map(row)),
    ),
  );
}

/** A pair without a value is left out. @param {[string, Child][]} pairs */
export function facts(pairs) {
  return h(
    "dl.facts",
    {},
    pairs.map(([name, value]) => (value || value === 0) && [h("dt", {}, name), h("dd", {}, value)]),
  );
}

/** @param {string} label @param {Child} control */
export const field = (label, control) => h("label.field", {}, h("span", {}, label), control);

/** @param {Props} props */
export const input = (props) =>
  h("input", { type: "text", autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...props });

/** @param {Props} props @param {string[][]} options Each is a value and its label. */
export function select(props, options) {
  return h(
    "select",
    props,
    options.map(([value, label]) => h("option", { key: value, value }, label ?? value)),
  );
}

/** @param {string} label @param {Props} props */
export const checkbox = (label, props) =>
  h("label.check", {}, h("input", { type: "checkbox", ...props }), label);

/** A listener for `submit` that gets the form's fields. @param {(fields: Record<string, string>) => unknown} act */
export function submitted(act) {
  return (/** @type {Event} */ event) => {
    event.preventDefault();
    const data = new FormData(/** @type {HTMLFormElement} */ (event.currentTarget));
    act(Object.fromEntries([...data].map(([name, value]) => [name, String(value)])));
  };
}

/** @param {Event} event */
export const valueOf = (event) => /** @type {HTMLInputElement} */ (event.target).value;
