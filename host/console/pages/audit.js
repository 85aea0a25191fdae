// Who did what, and whether that record is intact.

import { api, problemOf } from "../core/api.js";
import { h } from "../core/dom.js";
import { clip, count, date } from "../core/format.js";
import { Live } from "../core/live.js";
import { param } from "../core/router.js";
import { redraw } from "../core/screen.js";
import { namespace, session } from "../core/session.js";
import {
  empty,
  heading,
  input,
  loaded,
  notice,
  problemNotice,
  runLink,
  submitted,
  table,
  tag,
} from "../parts/basics.js";
import { fold, olderPages, textBlock } from "../parts/paging.js";

/** @typedef {{seq: number, at: string, actor: string, namespace: string, action: string, subject: string, detail: object, hash: string}} Entry */

const PAGE = 50;
/** @type {Record<string, string>} */
const TONES = {
  approve: "good",
  resolve: "doubt",
  send: "busy",
  deny: "bad",
  reject: "bad",
  cancel: "bad",
  halt: "bad",
};

/** @param {Entry} entry */
function row(entry) {
  const { seq, subject, action } = entry;
  const isOpenable =
    /^[0-9a-f]{16}$/.test(subject) && (session.me?.all_namespaces || entry.namespace === namespace());
  const gist = Object.entries(entry.detail ?? {}).flatMap(([name, value]) =>
    value === null || /^sha256:/.test(String(value))
      ? []
      : [`${name} ${typeof value === "string" ? value : JSON.stringify(value)}`],
  );
  const cells = [
    h("span.action", { "data-tone": TONES[action] ?? "idle" }, action),
    isOpenable
      ? h("a", { href: runLink({ id: subject, namespace: entry.namespace }) }, h("code.whole", {}, subject))
      : h("code", { title: subject }, clip(subject, 24)),
    [
      h("span.whole", {}, clip(entry.actor, 40)),
      entry.namespace !== namespace() && entry.namespace && tag(entry.namespace),
    ],
    h("time.muted", { datetime: entry.at }, date(entry.at)),
    fold(`entry ${seq}`, clip([`#${seq}`, ...gist].join(" · "), 90), () => textBlock(`entry ${seq}`, entry)),
  ];
  return { key: seq, cells };
}

/** @param {AbortSignal} signal */
export function auditPage(signal) {
  const before = param("before");
  /** @type {Live<{entries: Entry[]}>} */
  const page = new Live(signal, 3000, () => api("audit", { query: { before, limit: PAGE }, signal }));
  /** @type {() => import("../core/dom.js").Child} */
  let verdict = () => undefined;

  /** @param {Record<string, string>} fields */
  async function verify(fields) {
    verdict = () => notice("busy", "Checking every entry…");
    redraw();
    try {
      /** @type {{entries: number, head: string}} */
      const { entries, head } = await api("audit/verify", { query: { head: fields.head?.trim() }, signal });
      verdict = () =>
        notice(
          "good",
          h(
            "p",
            {},
            h("strong", {}, "The chain is intact"),
            `, with ${count(entries, "entry", "entries")}. Keep its head elsewhere, to find a rewritten or cut log later:`,
          ),
          h("code", {}, head),
        );
    } catch (cause) {
      verdict = () => problemNotice(problemOf(cause));
    }
    redraw();
  }

  return () => [
    heading(
      "Audit log",
      "Each entry is chained to the one before by its hash.",
      h(
        "form.actions",
        { onsubmit: submitted(verify) },
        input({ name: "head", "aria-label": "An earlier head", placeholder: "An earlier head (optional)" }),
        h("button.button", { "data-look": "primary" }, "Verify"),
      ),
    ),
    h("div.verdict", { role: "status" }, verdict()),
    loaded(page, ({ entries }) => {
      const oldest = entries.at(-1)?.seq ?? 0;
      return h(
        "div.card.audit",
        {},
        entries.length
          ? table("Audit log", ["Action", "Subject", "Actor", "Time", "Entry"], entries.map(row))
          : empty("audit", "No entries", "Submissions, effects, answers and refusals are recorded here."),
        olderPages(oldest > 1 ? String(oldest) : undefined),
      );
    }),
  ];
}
