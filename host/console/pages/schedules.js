// The plans that run by the clock.

import { api } from "../core/api.js";
import { h } from "../core/dom.js";
import { clip } from "../core/format.js";
import { Live } from "../core/live.js";
import { empty, heading, loaded, runLink, table, tag, time } from "../parts/basics.js";
import { fold, paged, textBlock } from "../parts/paging.js";

/**
 * @typedef {object} Schedule
 * @property {string} name
 * @property {string} namespace
 * @property {{cron?: string | null, time_zone?: string | null, every?: string | null, overlap: string}} rule
 * @property {string} added_by
 * @property {string | null} next_at
 * @property {string | null} last_run
 * @property {string | null} last_note
 * @property {unknown} inputs
 * @property {unknown} plan
 */

/** @param {Schedule} schedule */
function row({ name, namespace, rule, added_by, next_at, last_run, last_note, inputs, plan }) {
  const cells = [
    [h("strong", {}, name), fold(name, "Plan and inputs", () => textBlock(name, { inputs, plan }))],
    [
      rule.cron ? [h("code.whole", {}, rule.cron), tag(rule.time_zone ?? "UTC")] : `Every ${rule.every}`,
      tag(`overlap: ${rule.overlap}`),
    ],
    next_at ? time(next_at) : "Never",
    [
      last_run
        ? h("a", { href: runLink({ id: last_run, namespace }) }, h("code.whole", {}, last_run))
        : h("span.muted", {}, "None yet"),
      last_note && h("p.muted", {}, clip(last_note, 500)),
    ],
    added_by,
  ];
  return { key: name, cells };
}

/** @param {AbortSignal} signal */
export function schedulesPage(signal) {
  /** @type {Live<Schedule[]>} */
  const page = new Live(signal, 5000, () => api("schedules", { signal }));
  return () => [
    heading("Schedules", "Plans that the server starts by the clock."),
    loaded(page, (schedules) =>
      h(
        "div.card",
        {},
        schedules.length
          ? paged("schedules", schedules, 50, "schedules", (some) =>
              table("Schedules", ["Schedule", "When", "Next", "Last run", "Added by"], some.map(row)),
            )
          : empty(
              "schedules",
              "No schedules",
              "A schedule starts a plan at an interval, or by a cron rule.",
              "stepwell schedule add nightly plan.toml --cron '0 3 * * *'",
            ),
      ),
    ),
  ];
}
