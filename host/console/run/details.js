// The values of a run, and of one of its steps.

import { h } from "../core/dom.js";
import { clip, date, duration, figure } from "../core/format.js";
import { moduleName, specOf } from "../core/model.js";
import { here } from "../core/router.js";
import { badge, facts, notice, problemNotice, runLink, statusIcon, statusName } from "../parts/basics.js";
import { grantLines, grantList } from "../parts/grants.js";
import { icon } from "../parts/icons.js";
import { fold, paged, textBlock } from "../parts/paging.js";

/** @import { Attempt, Step } from "../core/model.js" */
/** @import { Whole } from "./feed.js" */

/** @param {string} title @param {import("../core/dom.js").Child} content */
const part = (title, content) => h("section.part", {}, h("h3", {}, title), content);

/** @param {Whole} whole */
export function dataTab({ run, graph }) {
  return h(
    "div.card-body.stack",
    {},
    facts([
      ["About", graph.plan.description && clip(graph.plan.description, 2000)],
      ["Namespace", run.namespace],
      ["Key", run.key && h("code", {}, run.key)],
      ["Started", date(run.created_at)],
      ["Last change", date(run.updated_at)],
    ]),
    part(
      "Inputs",
      Object.keys(run.inputs).length ? textBlock("inputs", run.inputs) : h("p.muted", {}, "None"),
    ),
    run.output !== null && part("Output", textBlock("output", run.output)),
    part("Plan", textBlock("plan", graph.plan)),
  );
}

/** @param {Attempt} attempt */
function attemptLine({ status, error, started_at, ended_at }) {
  const outcome = error && status === "pending" ? "failed" : status;
  return h(
    "li",
    { title: date(started_at) },
    statusIcon(outcome),
    h("span", {}, error ? clip(error.message, 300) : statusName(outcome)),
    h("span.muted.whole", {}, duration(Date.parse(ended_at) - Date.parse(started_at))),
  );
}

/** On a narrow screen the panel opens above the row that was chosen. @param {HTMLElement} panel */
function reveal(panel) {
  if (panel.dataset.revealed) return;
  panel.dataset.revealed = "true";
  panel.querySelector("header")?.scrollIntoView({ block: "nearest" });
}

/** @param {Whole} whole @param {Step} step */
export function stepPanel({ run, graph }, step) {
  const { id, progress, history } = step;
  const spec = specOf(graph, id);
  const metrics = Object.entries(step.metrics ?? {});
  return h(
    "aside.card.step",
    { key: id, "aria-label": `Step ${id}`, after: reveal },
    h(
      "header",
      {},
      h("h2", {}, id),
      badge(step.status),
      h(
        "span.actions",
        {},
        h("a.plain", { href: here({ step: "" }), "aria-label": "Close the step" }, icon("close")),
      ),
    ),
    h(
      "div.card-body.stack",
      {},
      step.error && problemNotice(step.error),
      step.orphaned && notice("ask", "Its worker is dead. Another takes the step over."),
      step.tolerated && notice("idle", "It failed, and the run went on."),
      step.undone && notice("idle", "It was undone."),
      facts([
        ["Module", step.module && moduleName(step.module)],
        ["Digest", step.digest && h("code.muted", {}, step.digest)],
        ["Grants", step.module && grantList(`grants ${id}`, grantLines(spec?.grants), "None")],
        [
          "Progress",
          progress && [
            h("progress", { value: progress.fraction, "aria-label": "Progress" }),
            " ",
            clip(progress.message, 300),
          ],
        ],
        ["Round", step.round ? step.round + 1 : undefined],
        ["Wakes", step.wake_at && date(step.wake_at)],
        [
          "Reused from",
          step.reused_from &&
            h(
              "a",
              { href: runLink({ id: step.reused_from, namespace: run.namespace }) },
              h("code", {}, step.reused_from),
            ),
        ],
      ]),
      history.length > 0 &&
        part(
          "Attempts",
          paged(
            `attempts ${id}`,
            history,
            10,
            "attempts",
            (some) => h("ol.attempts", {}, some.map(attemptLine)),
            history.length - 1,
          ),
        ),
      metrics.length > 0 &&
        part(
          "Metrics",
          paged(`metrics ${id}`, metrics, 20, "metrics", (some) =>
            facts(some.map(([name, value]) => [name, figure(value)])),
          ),
        ),
      step.output !== null && part("Output", textBlock(`output ${id}`, step.output)),
      spec && fold("definition", "As the plan has it", () => textBlock(`definition ${id}`, spec)),
    ),
  );
}
