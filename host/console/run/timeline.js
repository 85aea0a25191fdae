// Each attempt of each step, on one axis of time.

import { h } from "../core/dom.js";
import { clip, count, duration } from "../core/format.js";
import { isTrouble, parentOf } from "../core/model.js";
import { here } from "../core/router.js";
import { redraw } from "../core/screen.js";
import { checkbox, empty, input, statusIcon, statusName, toneOf, valueOf } from "../parts/basics.js";
import { paged } from "../parts/paging.js";
import { timeScale } from "./scale.js";

/** @import { Step } from "../core/model.js" */
/** @import { Whole } from "./feed.js" */

const LANES = 50;
const MOST_BARS = 50;
/** A step with more items than this shows them only once it is chosen. */
const FEW = 8;

/** @param {Step} step @param {Step[]} members */
function barsOf(step, members) {
  const items = members.filter((member) => !member.id.endsWith(".undo"));
  if (items.length) {
    const attempts = items.flatMap((item) => item.history);
    const from = attempts.reduce((least, one) => Math.min(least, Date.parse(one.started_at)), Infinity);
    const to = attempts.reduce((most, one) => Math.max(most, Date.parse(one.ended_at)), 0);
    return attempts.length
      ? [{ from, to, tone: toneOf(step.status), label: count(items.length, "item"), group: true }]
      : [];
  }
  return step.history.slice(-MOST_BARS).map(({ started_at, ended_at, status, error }) => ({
    from: Date.parse(started_at),
    to: Date.parse(ended_at),
    // An attempt that fails with tries left leaves its step pending.
    tone: error && status === "pending" ? "bad" : toneOf(status),
    label: error ? clip(error.message, 200) : statusName(status),
    group: false,
  }));
}

/** @type {WeakMap<Step, ReturnType<typeof barsOf>>} */
const known = new WeakMap();

/** @param {Whole} whole @param {Step[]} steps @param {string} chosen */
function chart(whole, steps, chosen) {
  const lanes = steps.map((step) => {
    const bars = known.get(step) ?? barsOf(step, whole.members.get(step.id) ?? []);
    known.set(step, bars);
    return { step, bars };
  });
  const { start, end, folds, percent } = timeScale(lanes.flatMap(({ bars }) => bars));
  const across = (/** @type {import("./scale.js").Span} */ { from, to }) => ({
    left: `${percent(from)}%`,
    width: `${percent(to) - percent(from)}%`,
  });
  const created = Date.parse(whole.run.created_at);
  const sinceStart = (/** @type {number} */ time) => (end ? `+${duration(time - created)}` : "");
  const lane = (/** @type {typeof lanes[0]} */ { step, bars }) => {
    const spent = bars.reduce((sum, { from, to }) => sum + to - from, 0);
    const note = bars[0]?.group ? bars[0].label : step.attempts > 1 && count(step.attempts, "attempt");
    const state =
      step.status === "running"
        ? clip(step.progress?.message ?? "Running", 80)
        : !bars.length && statusName(step.status);
    return h(
      "a.lane",
      {
        key: step.id,
        href: here({ step: step.id === chosen ? "" : step.id }),
        "aria-current": step.id === chosen,
        "data-member": parentOf(step.id) !== step.id,
      },
      h("span.lane-name", {}, statusIcon(step.status), h("span", {}, step.id), note && h("small", {}, note)),
      h(
        "span.track",
        {},
        folds.map((fold) =>
          h("i.fold", {
            style: across(fold),
            title: `${duration(fold.to - fold.from)} in which nothing ran`,
          }),
        ),
        bars.map((bar) =>
          h("i.bar", {
            "data-tone": bar.tone,
            "data-group": bar.group,
            style: across(bar),
            title: `${duration(bar.to - bar.from)}: ${bar.label}`,
          }),
        ),
        state && h("small", { "data-tone": toneOf(step.status) }, state),
      ),
      h("span.spent", {}, bars.length > 0 && duration(spent)),
    );
  };
  return h(
    "div.timeline",
    {},
    h(
      "div.axis",
      {},
      h("span", {}, "Step"),
      h(
        "span.ends",
        {},
        h("span", {}, sinceStart(start)),
        folds.length > 0 && h("span.folded", {}, "idle time is folded"),
        h(
          "span",
          {},
          end > 0 && (start - created > end - start ? `${duration(end - start)} later` : sinceStart(end)),
        ),
      ),
      h("span.spent", {}, "Time"),
    ),
    lanes.map(lane),
  );
}

export function timelineTab() {
  let [sought, onlyTrouble] = ["", false];
  const oninput = (/** @type {Event} */ event) => {
    sought = valueOf(event).trim();
    redraw();
  };
  const onchange = () => {
    onlyTrouble = !onlyTrouble;
    redraw();
  };

  /** @param {Whole} whole @param {string} chosen */
  return (whole, chosen) => {
    const opened = parentOf(chosen);
    const isShown = (/** @type {Step} */ { id, status }) => {
      if (sought || onlyTrouble) return id.includes(sought) && (!onlyTrouble || isTrouble(status));
      const parent = parentOf(id);
      return parent === id || parent === opened || (whole.members.get(parent)?.length ?? 0) <= FEW;
    };
    const steps = whole.run.steps.filter(isShown);
    return [
      whole.run.steps.length > 20 &&
        h(
          "div.toolbar",
          {},
          input({
            type: "search",
            "aria-label": "Find a step",
            placeholder: "Find a step",
            value: sought,
            oninput,
          }),
          checkbox("Only those that stopped", { checked: onlyTrouble, onchange }),
        ),
      steps.length
        ? paged(
            `timeline ${chosen} ${sought} ${onlyTrouble}`,
            steps,
            LANES,
            "steps",
            (some) => chart(whole, some, chosen),
            steps.findIndex(({ id }) => id === chosen),
          )
        : empty("runs", "No step matches", "Clear the filter to see them all."),
    ];
  };
}
