// The code that may run, what it asks for, and what the policy lets it reach.

import { api } from "../core/api.js";
import { h } from "../core/dom.js";
import { clip, count, size } from "../core/format.js";
import { Live } from "../core/live.js";
import { may, namespace } from "../core/session.js";
import { badge, button, facts, heading, loaded, notice, tag, time } from "../parts/basics.js";
import { ask } from "../parts/dialog.js";
import { grantLines, grantList } from "../parts/grants.js";
import { fold, paged, textBlock } from "../parts/paging.js";

/** @import { Grants, Rule } from "../core/model.js" */

/**
 * @typedef {object} Module
 * @property {string} digest
 * @property {string[]} names
 * @property {string} kind
 * @property {number} size
 * @property {string} added_at
 * @property {boolean} revoked
 * @property {boolean} builtin
 * @property {string[]} imports
 * @property {{description?: string, grants?: Grants} | null} manifest
 *
 * @typedef {{allow?: Grants, deny?: Grants}} Rules
 * @typedef {{policy: Rules & {namespaces?: Record<string, Rules & {inherit?: boolean}>}, halts: (string | null)[], unaccepted_edits: boolean}} Policy
 */

/** The sections of the policy that hold in the current namespace. @param {Policy} view */
function inForce({ policy }) {
  const own = new Map(Object.entries(policy.namespaces ?? {})).get(namespace());
  const home = !own || own.inherit ? policy.allow : { modules: policy.allow?.modules };
  return { allow: [home, own?.allow], deny: [policy.deny, own?.deny] };
}

/** The entries of `allow` that name this module. @param {Module} module @param {Policy} policy */
function grantedTo({ names, digest }, policy) {
  const isMeant = (/** @type {string} */ reference) =>
    reference.endsWith(digest) || names.includes(reference);
  const own = (/** @type {Rule[]} */ rules = []) =>
    rules.flatMap((rule) =>
      typeof rule === "object" && Array.isArray(rule.modules) && rule.modules.some(isMeant)
        ? [{ ...rule, modules: null }]
        : [],
    );
  return inForce(policy).allow.flatMap((rules) =>
    grantLines({ http: own(rules?.http), dirs: own(rules?.dirs), tools: own(rules?.tools) }),
  );
}

/** @param {Module} module */
function revoke({ digest, names, revoked }) {
  const verb = revoked ? "Restore" : "Revoke";
  ask({
    title: `${verb} ${names.join(", ") || "this module"}?`,
    verb,
    danger: !revoked,
    body: () => [
      h("code.muted", {}, digest),
      h(
        "p",
        {},
        revoked
          ? "Steps can run it again, in every namespace."
          : "In every namespace, its running attempts stop and no other starts.",
      ),
    ],
    act: () => api(`modules/${digest}/revoke`, { body: { undo: revoked } }).then(() => `${verb}d.`),
  });
}

/** @param {Module} module @param {Policy | undefined} policy */
function moduleCard(module, policy) {
  const { digest, names, manifest, imports, revoked } = module;
  const name = names.join(", ") || "Unnamed version";
  return h(
    "article.card",
    { key: digest, "aria-label": name },
    h(
      "header",
      {},
      h("h2", {}, name),
      module.builtin && tag("built in"),
      tag(module.kind),
      revoked && badge("revoked"),
      policy?.halts.includes(digest) && badge("halted"),
      h("span.actions", {}, may("modules") && button(revoked ? "Restore…" : "Revoke…", () => revoke(module))),
    ),
    h(
      "div.card-body.stack",
      {},
      manifest?.description && h("p", {}, clip(manifest.description, 1000)),
      facts([
        ["Digest", h("code.muted", {}, digest)],
        ["Size", [size(module.size), !module.builtin && [", added ", time(module.added_at)]]],
        [
          "Asks for",
          grantList(
            `${digest}/asks`,
            grantLines(manifest?.grants),
            "Nothing of its own. A plan spells out its grants.",
          ),
        ],
        [
          "Allowed",
          policy &&
            grantList(`${digest}/allowed`, grantedTo(module, policy), "No entry of the policy names it."),
        ],
      ]),
      fold(`${digest}/imports`, count(imports.length, "import"), () =>
        textBlock(`${digest}/imports`, imports.join("\n")),
      ),
    ),
  );
}

/** @param {Policy} policy */
function policyCard(policy) {
  const { allow, deny } = inForce(policy);
  return h(
    "section.card",
    {},
    h("header", {}, h("h2", {}, "Policy"), tag(namespace())),
    h(
      "div.card-body.stack",
      {},
      policy.halts.includes(null) &&
        notice("ask", "Everything is halted. To go on: ", h("code", {}, "stepwell halt --lift")),
      policy.unaccepted_edits &&
        notice(
          "ask",
          "policy.toml has edits that do not count until ",
          h("code", {}, "stepwell policy accept"),
        ),
      facts([
        [
          "Unattended",
          grantList(
            "allow",
            allow.flatMap((rules) => grantLines(rules)),
            "Nothing. Every grant waits for approval.",
          ),
        ],
        [
          "Never",
          grantList(
            "deny",
            deny.flatMap((rules) => grantLines(rules, true)),
            "The policy denies nothing.",
          ),
        ],
      ]),
    ),
  );
}

/** @param {AbortSignal} signal */
export function modulesPage(signal) {
  /** @type {Live<[Module[], Policy | undefined]>} */
  const page = new Live(signal, 10_000, () =>
    Promise.all([api("modules", { signal }), may("oversee") ? api("policy", { signal }) : undefined]),
  );
  return () => [
    heading("Modules", "Only registered code runs, and a step has only what it is granted."),
    loaded(page, ([modules, policy]) => [
      policy && policyCard(policy),
      modules.every((module) => module.builtin) &&
        notice(
          "busy",
          "Only the built-in modules are here. Add your own with ",
          h("code", {}, "stepwell module add FILE --name NAME"),
        ),
      paged(
        "modules",
        modules.toSorted((a, b) => Number(a.builtin) - Number(b.builtin)),
        24,
        "modules",
        (some) =>
          h(
            "div.cards",
            {},
            some.map((module) => moduleCard(module, policy)),
          ),
      ),
    ]),
  ];
}
