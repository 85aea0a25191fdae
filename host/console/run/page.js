// One run: what it waits for, its graph, and a tab for each kind of thing that it did.

import { h } from "../core/dom.js";
import { clip, duration, number } from "../core/format.js";
import { hasEnded, isQuestion } from "../core/model.js";
import { here, link, param } from "../core/router.js";
import { may } from "../core/session.js";
import * as answers from "../parts/answers.js";
import { badge, button, loaded, problemNotice, tag, time } from "../parts/basics.js";
import { icon } from "../parts/icons.js";
import { paged } from "../parts/paging.js";
import { questionCard, waitLine } from "../parts/waits.js";
import { dataTab, stepPanel } from "./details.js";
import { follow, scope } from "./feed.js";
import { graphCard } from "./graph.js";
import { logsTab } from "./logs.js";
import { changesOf, denialsTab, effectsTab, tally } from "./records.js";
import { timelineTab } from "./timeline.js";
import { workspace } from "./workspace.js";

/** @import { Progress, Run } from "../core/model.js" */
/** @import { Whole } from "./feed.js" */

/** @param {Run} run */
function controls(run) {
  const waitsFor = (/** @type {string} */ kind) => run.waiting_on.some((wait) => wait.kind === kind);
  const isHeld = waitsFor("pause") || waitsFor("restore");
  const isMoving = ["pending", "running", "waiting"].includes(run.status);
  return [
    ["failed", "cancelled"].includes(run.status) &&
      may("retry") &&
      button("Retry…", () => answers.retry(run), "primary"),
    isHeld &&
      may("resume") &&
      button("Resume…", () => (waitsFor("restore") ? answers.release : answers.resume)(run), "primary"),
    !isHeld && isMoving && may("pause") && button("Pause…", () => answers.pause(run)),
    !hasEnded(run.status) && may("cancel") && button("Cancel…", () => answers.cancel(run)),
  ];
}

/** @param {string} id @param {Whole | undefined} whole @param {Progress | undefined} progress */
function header(id, whole, progress) {
  const run = whole?.run;
  const status = run?.status ?? progress?.status;
  const end = run && hasEnded(run.status) ? Date.parse(run.updated_at) : Date.now();
  return h(
    "header.heading",
    {},
    h(
      "div",
      {},
      h("p.crumbs", {}, h("a", { href: link("runs") }, "Runs"), " / ", h("code", {}, run?.id ?? id)),
      h(
        "div.title",
        {},
        h("h1", { tabindex: -1 }, clip(run?.plan ?? "Run", 200)),
        status && badge(status),
        run?.dry_run && tag("dry run"),
        run?.tags.slice(0, 20).map(tag),
      ),
      h(
        "p.meta",
        {},
        progress &&
          h(
            "span",
            {},
            h("progress", { max: progress.known || 1, value: progress.done, "aria-label": "Steps done" }),
            `${number(progress.done)} of ${number(progress.known)} done`,
          ),
        run && [
          h("span", {}, "Started ", time(run.created_at)),
          h("span", {}, icon("clock"), duration(end - Date.parse(run.created_at))),
        ],
      ),
    ),
    h("div.actions", {}, run && controls(run)),
  );
}

/** @param {Whole} whole */
function waits({ run, graph, steps }) {
  const item = (/** @type {Run["waiting_on"][0]} */ wait) => ({
    run,
    wait,
    graph,
    step: steps.get(wait.step ?? ""),
  });
  const [questions, others] = [
    run.waiting_on.filter(isQuestion),
    run.waiting_on.filter((wait) => !isQuestion(wait)),
  ];
  return [
    run.error && !questions.length && problemNotice(run.error),
    paged("questions", questions, 5, "questions", (some) =>
      some.map((wait) => questionCard(item(wait), false)),
    ),
    others.length > 0 &&
      h(
        "div.card",
        {},
        paged("waits", others, 5, "waits", (some) =>
          h(
            "ul",
            {},
            some.map((wait) => waitLine(item(wait))),
          ),
        ),
      ),
  ];
}

/** @param {AbortSignal} signal @param {string} id */
export function runPage(signal, id) {
  const path = `runs/${id.replace(/[^\w-]/g, "_")}`;
  const { progress, whole } = follow(signal, path);
  const [logs, files, timeline] = [logsTab(signal, path, progress), workspace(signal, path), timelineTab()];

  /** @param {Whole} value */
  function body(value) {
    const step = value.steps.get(param("step"));
    const chosen = step?.id ?? "";
    const steps = scope(value, chosen);
    const counts = tally(steps);
    const tabs = [
      { name: "", label: "Timeline", view: () => timeline(value, chosen) },
      { name: "logs", label: "Logs", view: () => logs(chosen) },
      { name: "effects", label: "Effects", count: counts.effects, view: () => effectsTab(steps) },
      { name: "files", label: "Files", count: counts.changes, view: () => [changesOf(steps), files(value)] },
      { name: "denials", label: "Denials", count: counts.denials, view: () => denialsTab(steps) },
      { name: "data", label: "Inputs and plan", view: () => dataTab(value) },
    ];
    const open = tabs.find(({ name }) => name === param("tab")) ?? tabs[0];
    return [
      waits(value),
      graphCard(value, chosen),
      h(
        "div.split",
        {},
        h(
          "section.card",
          {},
          h(
            "nav.tabs",
            { "aria-label": "About the run" },
            tabs.map((tab) =>
              h(
                "a",
                { href: here({ tab: tab.name }), "aria-current": tab === open },
                tab.label,
                tab.count ? h("span.count", {}, number(tab.count)) : undefined,
              ),
            ),
          ),
          step &&
            open?.name &&
            open.name !== "data" &&
            h(
              "p.scope",
              {},
              "Only the step ",
              h("strong", {}, chosen),
              ". ",
              h("a", { href: here({ step: "" }) }, "Show all steps"),
            ),
          h("div", { key: open?.name }, open?.view()),
        ),
        step && stepPanel(value, step),
      ),
    ];
  }

  return () => [header(id, whole.value, progress.value), loaded(whole, body)];
}
