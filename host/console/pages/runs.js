// The newest runs, live.

import { api } from "../core/api.js";
import { h } from "../core/dom.js";
import { clip, duration } from "../core/format.js";
import { Live } from "../core/live.js";
import { hasEnded } from "../core/model.js";
import { go, link, param } from "../core/router.js";
import { namespace } from "../core/session.js";
import {
  badge,
  empty,
  heading,
  input,
  loaded,
  runLink,
  statusName,
  submitted,
  table,
  tag,
  time,
} from "../parts/basics.js";
import { olderPages } from "../parts/paging.js";

/** @import { Summary } from "../core/model.js" */

const FILTERS = [
  "",
  "running",
  "pending",
  "waiting",
  "awaiting-approval",
  "in-doubt",
  "diverged",
  "failed",
  "succeeded",
  "cancelled",
];

/** @param {Summary} run */
function row(run) {
  const end = hasEnded(run.status) ? Date.parse(run.updated_at) : Date.now();
  const cells = [
    [
      h("a.row-link", { href: runLink(run) }, clip(run.plan, 200)),
      run.dry_run && tag("dry run"),
      run.tags.slice(0, 5).map(tag),
    ],
    badge(run.status),
    h("code.muted.whole", {}, run.id),
    time(run.created_at),
    h("span.whole", {}, duration(end - Date.parse(run.created_at))),
  ];
  return { key: run.id, cells };
}

/** @param {string} status */
function nothing(status) {
  if (status)
    return empty(
      "runs",
      `No run is ${statusName(status).toLowerCase().replace("succeeded", "successful")}`,
      h("a", { href: link("runs") }, "Show all runs"),
    );
  return empty(
    "runs",
    "No runs yet",
    "Submit a plan, and it shows up here as it runs.",
    "stepwell submit plan.toml",
  );
}

/** @param {AbortSignal} signal */
export function runsPage(signal) {
  const [status, before] = [param("status"), param("before")];
  /** @type {Live<{runs: Summary[], next: string | null}>} */
  const page = new Live(signal, 1500, () => api("runs", { query: { status, before, limit: 50 }, signal }));
  const open = submitted(({ id = "" }) => go(link(`runs/${encodeURIComponent(id.trim())}`)));
  return () => [
    heading(
      "Runs",
      `Newest first, in the namespace ${namespace()}.`,
      h(
        "form",
        { role: "search", onsubmit: open },
        input({ name: "id", "aria-label": "Open a run by its id", placeholder: "Open a run by its id" }),
      ),
    ),
    h(
      "nav.chips",
      { "aria-label": "Status" },
      FILTERS.map((one) =>
        h(
          "a",
          { href: link("runs", { status: one }), "aria-current": one === status },
          statusName(one || "all"),
        ),
      ),
    ),
    loaded(page, ({ runs, next }) =>
      h(
        "div.card.runs",
        {},
        runs.length
          ? table("Runs", ["Plan", "Status", "Run", "Started", "Duration"], runs.map(row))
          : nothing(status),
        olderPages(next),
      ),
    ),
  ];
}
