// Runs ranked and gated by their metrics.

import { api } from "../core/api.js";
import { h } from "../core/dom.js";
import { clip, count, figure } from "../core/format.js";
import { Live } from "../core/live.js";
import { go, here, param } from "../core/router.js";
import {
  badge,
  checkbox,
  empty,
  field,
  heading,
  input,
  loaded,
  runLink,
  select,
  statusIcon,
  submitted,
  table,
  tag,
  valueOf,
} from "../parts/basics.js";
import { paged } from "../parts/paging.js";
import { plot } from "../parts/plot.js";

/**
 * @typedef {import("../core/model.js").Summary & {metrics: Record<string, number>, passed: boolean, failed_gates: string[]}} Ranked
 * @typedef {{name: string, higher_is_better: boolean, threshold: number | null}} Metric
 */

const MOST_RUNS = 500;
const MOST_COLUMNS = 5;

const words = (/** @type {string} */ name) =>
  param(name)
    .split(",")
    .map((word) => word.trim())
    .filter(Boolean);
const isGated = () => Boolean(param("thresholds") || words("gates").length);

/** A name such as `constructor` must not find what every object has. @param {Ranked} run @param {string} name */
const valueIn = (run, name) => (Object.hasOwn(run.metrics, name) ? run.metrics[name] : undefined);

function filters() {
  const apply = submitted((fields) => go(here({ thresholds: "", ...fields })));
  const text = (/** @type {string} */ name, /** @type {string} */ placeholder) =>
    input({ name, placeholder, value: param(name) });
  return h(
    "form.filters",
    { onsubmit: apply },
    field("Plan", text("plan", "Any")),
    field("Tags", text("tags", "Any")),
    field("Gates", text("gates", "loss:lt:0.5, accuracy")),
    checkbox("Registered thresholds", { name: "thresholds", checked: Boolean(param("thresholds")) }),
    h("button.button", {}, "Compare"),
  );
}

/** @param {Ranked[]} ranked @param {string[]} names */
function ranking(ranked, names) {
  const row = (/** @type {Ranked} */ run, /** @type {number} */ rank) => ({
    key: run.id,
    cells: [
      [
        h("span.rank", {}, rank),
        statusIcon(run.status),
        " ",
        h("a.row-link", { href: runLink(run) }, clip(run.plan, 200)),
        run.tags.slice(0, 5).map(tag),
      ],
      h("code.muted.whole", {}, run.id),
      ...names.map((name) => h("span.whole", {}, figureOr(valueIn(run, name)))),
      ...(isGated()
        ? [run.passed ? badge("passes") : h("span.objection", {}, `Fails ${run.failed_gates.join("; ")}`)]
        : []),
    ],
  });
  const columns = ["Rank", "Run", ...names, ...(isGated() ? ["Gates"] : [])];
  return paged("ranking", ranked, 50, "runs", (some, from) =>
    table(
      "Ranking",
      columns,
      some.map((run, at) => row(run, from + at + 1)),
    ),
  );
}

const figureOr = (/** @type {number | undefined} */ value) => (value === undefined ? "–" : figure(value));

/** @param {Ranked[]} runs @param {Metric[]} registry */
function comparison(runs, registry) {
  const reported = new Set(runs.flatMap((run) => Object.keys(run.metrics)));
  const names = [
    ...new Set([...registry.map(({ name }) => name).filter((name) => reported.has(name)), ...reported]),
  ];
  const by = reported.has(param("by")) ? param("by") : names[0];
  if (by === undefined) {
    const isFiltered = param("plan") || param("tags");
    return h(
      "div.card",
      {},
      isFiltered
        ? empty("metrics", "No run matches", "No run of this plan and these tags has reported a metric.")
        : empty(
            "metrics",
            "No metrics yet",
            "A step reports them through the SDK, or its plan picks them from its output.",
            'metrics = { accuracy = "${{ output.accuracy }}" }',
          ),
    );
  }
  const metric = registry.find(({ name }) => name === by);
  const best = param("best") || (metric ? (metric.higher_is_better ? "higher" : "lower") : "");
  const against = reported.has(param("against")) ? param("against") : "";
  const byAge = runs.toSorted((a, b) => Date.parse(a.created_at) - Date.parse(b.created_at));
  const badness = (/** @type {Ranked} */ run) =>
    (valueIn(run, by) ?? (best === "higher" ? -Infinity : Infinity)) * (best === "higher" ? -1 : 1);
  const ranked = byAge.toReversed().sort((a, b) => (best && badness(a) - badness(b)) || 0);
  const points = byAge.flatMap((run, at) => {
    const [x, y] = [against ? valueIn(run, against) : at + 1, valueIn(run, by)];
    if (x === undefined || y === undefined) return [];
    return [
      {
        key: run.id,
        x,
        y,
        label: `${run.id}: ${y}`,
        href: runLink(run),
        passed: run.passed,
        best: Boolean(best) && run === ranked[0],
      },
    ];
  });
  /** @param {string} label @param {string} name @param {string} value @param {string[][]} options */
  const choice = (label, name, value, options) =>
    field(
      label,
      select(
        {
          value,
          onchange: (/** @type {Event} */ event) =>
            go(here({ ...(name === "by" && { best: "" }), [name]: valueOf(event) })),
        },
        options,
      ),
    );
  const options = names.slice(0, 500).map((name) => [name]);
  const key = (/** @type {string} */ label, /** @type {object} */ look) =>
    h("span", {}, h("i.dot", { ...look }), label);
  return [
    h(
      "section.card",
      {},
      h(
        "div.filters.card-body",
        {},
        choice("Metric", "by", by, options),
        choice("Best is", "best", best, [
          ...(metric ? [] : [["", "Not ranked"]]),
          ["higher", "Highest"],
          ["lower", "Lowest"],
        ]),
        choice("Against", "against", against, [["", "Order of runs"], ...options]),
        h(
          "p.legend",
          {},
          best && key("Best", { "data-tone": "good", "data-best": true }),
          isGated() && [key("Passes", { "data-tone": "good" }), key("Fails a gate", { "data-tone": "bad" })],
          runs.length < MOST_RUNS ? count(runs.length, "run") : `The newest ${MOST_RUNS} runs`,
        ),
      ),
      points.length
        ? plot(points, {
            x: against || "Runs, oldest first",
            y: by,
            counts: !against,
            threshold: metric?.threshold,
          })
        : empty("metrics", "Nothing to plot", "No run has reported both."),
    ),
    h("div.card", {}, ranking(ranked, [...new Set([by, against || by, ...names])].slice(0, MOST_COLUMNS))),
  ];
}

/** @param {AbortSignal} signal */
export function metricsPage(signal) {
  const body = {
    plan: param("plan") || undefined,
    tags: words("tags"),
    gates: words("gates"),
    thresholds: Boolean(param("thresholds")),
    limit: MOST_RUNS,
  };
  /** @type {Live<[Ranked[], Metric[]]>} */
  const page = new Live(signal, 10_000, () =>
    Promise.all([api("compare", { body, signal }), api("metrics", { signal })]),
  );
  return () => [
    heading("Metrics", "Rank runs by what their steps reported, and try gates on them."),
    filters(),
    loaded(page, ([runs, registry]) => comparison(runs, registry)),
  ];
}
