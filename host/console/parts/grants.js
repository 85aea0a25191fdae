// Grants and the policy's entries, one to a line.

import { h } from "../core/dom.js";
import { paged, spelt } from "./paging.js";

/** @import { Grants, Rule } from "../core/model.js" */

/** The fields that a line starts with. Every other field that is set follows by name, also one that is new. */
const LEADING = ["url", "methods", "path", "name", "write"];

/** @param {[string, unknown]} entry */
function qualifier([name, value]) {
  const isUnset =
    value === null || value === false || value === "never" || (Array.isArray(value) && !value.length);
  if (isUnset || LEADING.includes(name)) return [];
  const text = (/** @type {unknown} */ one) => (typeof one === "string" ? one : JSON.stringify(one));
  return [value === true ? name : `${name} ${[value].flat().map(text).join(", ")}`];
}

/** @param {Grants | undefined} grants @param {boolean} [denies] An entry under `deny` is about all that it does not narrow. */
export function grantLines(grants, denies = false) {
  /** @param {Rule[] | undefined} rules @param {(rule: Record<string, unknown>) => [string, unknown]} lead */
  const lines = (rules, lead) =>
    (rules ?? []).map((written) => {
      const rule = typeof written === "string" ? { name: written } : written;
      const [verb, target = ""] = lead(rule);
      return { verb, target: String(target), notes: Object.entries(rule).flatMap(qualifier) };
    });
  return [
    ...lines(grants?.http, ({ methods, url }) => [
      Array.isArray(methods) ? methods.join(" ") : denies ? "any method" : "GET",
      url,
    ]),
    ...lines(grants?.dirs, ({ write, path }) => [write || denies ? "read, write" : "read", path]),
    ...lines(grants?.tools, ({ name }) => ["tool", name]),
    ...lines(grants?.modules ?? [], ({ name }) => ["module", name]),
    ...lines(grants?.workspace ? ["the run's workspace"] : [], ({ name }) => ["read, write", name]),
  ];
}

/** @param {string} id @param {ReturnType<typeof grantLines>} lines @param {string} none */
export function grantList(id, lines, none) {
  if (!lines.length) return h("span.muted", {}, none);
  return paged(id, lines, 50, "entries", (some) =>
    h(
      "ul.grants",
      {},
      some.map(({ verb, target, notes }) =>
        h(
          "li",
          {},
          h("span.verb", {}, verb),
          h("code", {}, spelt(target)),
          notes.map((note) => h("span.tag", {}, spelt(note))),
        ),
      ),
    ),
  );
}
