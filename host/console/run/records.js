// What steps did to the outside, and what they were refused: effects, changes to files, and denials.

import { h } from "../core/dom.js";
import { capital, clip, count, size } from "../core/format.js";
import { here } from "../core/router.js";
import { badge, empty, table, time } from "../parts/basics.js";
import { exact, paged, spelt } from "../parts/paging.js";

/** @import { Child } from "../core/dom.js" */
/** @import { Step } from "../core/model.js" */

const LONGEST = 2000;

/** @param {Step[]} steps */
export function tally(steps) {
  const sum = (/** @type {(step: Step) => unknown[] | undefined} */ of) =>
    steps.reduce((total, step) => total + (of(step)?.length ?? 0), 0);
  return {
    effects: sum((step) => step.effects) + sum((step) => step.would_send),
    changes: sum((step) => step.changes) + sum((step) => step.kept),
    denials: sum((step) => step.denials),
  };
}

/** @param {string} text */
const literal = (text) => h("code", {}, spelt(clip(text, LONGEST)));

/** A table of what `of` finds in each step, or nothing.
 * @template T @param {string} name @param {string[]} columns @param {Step[]} steps
 * @param {(step: Step) => T[] | undefined} of @param {(record: T, index: number) => Child[]} cells */
function records(name, columns, steps, of, cells) {
  const all = steps.flatMap((step) =>
    (of(step) ?? []).map((record, index) => ({ id: step.id, record, index })),
  );
  return (
    all.length > 0 &&
    paged(name, all, 50, name.toLowerCase(), (some, from) =>
      table(
        name,
        [...columns, "Step"],
        some.map(({ id, record, index }, at) => ({
          key: `${id} ${index}`,
          cells: [...cells(record, from + at), h("a.whole", { href: here({ step: id }) }, clip(id, 40))],
        })),
      ),
    )
  );
}

/** @param {Step[]} steps */
export function effectsTab(steps) {
  const sent = records(
    "Effects",
    ["Effect", "Outcome", "Sent"],
    steps,
    (step) => step.effects,
    (effect) => [
      [
        literal(effect.summary),
        effect.note && h("p.muted", {}, clip(effect.note, LONGEST)),
        effect.idempotency_key && h("p.muted", {}, "Idempotency key ", literal(effect.idempotency_key)),
      ],
      badge(effect.status),
      effect.sends && effect.status !== "held"
        ? h(
            "span.whole",
            {},
            effect.sends === 1 ? "Once" : count(effect.sends, "time"),
            ", ",
            time(effect.sent_at),
          )
        : "Not yet",
    ],
  );
  const unsent = records(
    "Unsent effects",
    ["A dry run would send"],
    steps,
    (step) => step.would_send,
    (lines, at) => [exact(`unsent ${at}`, lines)],
  );
  return sent || unsent
    ? [sent, unsent]
    : empty(
        "send",
        "No effects",
        "A request that changes something, or a tool call, is recorded here. A retry replays the record.",
      );
}

/** @param {Step[]} steps */
export function changesOf(steps) {
  const changes = records(
    "File changes",
    ["File", "Change", "Size"],
    steps,
    (step) => step.changes,
    ({ path, kind, size: bytes }) => [
      literal(path),
      typeof kind === "string"
        ? h("span.action", { "data-tone": { created: "good", deleted: "bad" }[kind] ?? "busy" }, kind)
        : ["Renamed from ", literal(kind.renamed.from)],
      typeof bytes === "number" && h("span.whole", {}, size(bytes)),
    ],
  );
  const kept = records(
    "Conflicts",
    ["Conflict", "Version", "Kept as"],
    steps,
    (step) => step.kept,
    ({ path, whose, kept_as }) => [
      literal(path),
      whose === "step" ? "The step's" : "Another writer's",
      literal(kept_as),
    ],
  );
  return changes || kept
    ? [changes, kept]
    : empty(
        "file",
        "No file changes",
        "A step's writes land together when it succeeds, and are listed here.",
      );
}

/** @param {Step[]} steps */
export function denialsTab(steps) {
  const denials = records(
    "Denials",
    ["Request", "Why"],
    steps,
    (step) => step.denials,
    ({ request, reason, grant }) => [
      literal(request),
      [
        h("p", {}, capital(clip(reason, LONGEST))),
        grant && h("p.muted", {}, "It would need ", literal(grant)),
      ],
    ],
  );
  return (
    denials ||
    empty(
      "audit",
      "Nothing was denied",
      "A request that no grant covers is not sent, and is listed here with the grant that it would need.",
    )
  );
}
