// What a run waits for: a card for a question, and a line for anything else.

import { h } from "../core/dom.js";
import { capital, clip, date } from "../core/format.js";
import { may } from "../core/session.js";
import * as answers from "./answers.js";
import { button, runLink, statusIcon, tag, time, toneOf } from "./basics.js";
import { icon } from "./icons.js";
import { keyOf, stake } from "./stake.js";

/** @import { Item } from "./stake.js" */

/** @param {Item} item */
function describe(item) {
  const { run, wait } = item;
  /** @param {string} action @param {string} label @param {(item: Item) => void} act @param {"primary"} [look] */
  const offer = (action, label, act, look) => may(action) && button(label, () => act(item), look);
  const retry = offer("retry", "Retry…", () => answers.retry(run));
  switch (wait.kind) {
    case "approval":
      return {
        status: "awaiting-approval",
        title: wait.step ? `Step ${wait.step} needs approval` : "The run's grants need approval",
        lead: wait.step ? "An approval covers exactly this." : "The policy leaves these grants to you.",
        offers: [
          offer("approve", "Approve…", answers.approve, "primary"),
          offer("approve", "Reject…", answers.reject),
        ],
      };
    case "effect":
      return {
        status: "in-doubt",
        title: `An effect of step ${wait.step} is in doubt`,
        lead: "This went out, and nothing says whether it took effect. Check with its receiver before you answer.",
        offers: [
          offer("resolve", "It happened…", answers.applied),
          offer("resolve", "It did not happen…", answers.notApplied),
        ],
      };
    case "divergence":
      return {
        status: "diverged",
        title: `Step ${wait.step} has diverged`,
        lead: "It did not retrace its recorded effects. Nothing new was sent.",
        offers: [retry, offer("resolve", "Let it continue…", answers.letContinue)],
      };
    case "undo":
      return {
        status: "failed",
        title: `${wait.step} failed`,
        lead: "The run is only partly undone: nothing before this step was undone.",
        offers: [retry, offer("resolve", "Skip this undo…", answers.skipUndo)],
      };
    default:
      return {
        status: "waiting",
        title: `${capital(wait.kind)}${wait.step ? ` of step ${wait.step}` : ""}`,
        lead: "",
        offers: [h("a.button", { href: runLink(run) }, "Open the run")],
      };
  }
}

/** @param {Item} item @param {boolean} namesRun */
export function questionCard(item, namesRun) {
  const { run } = item;
  const { status, title, lead, offers } = describe(item);
  return h(
    "article.card.question",
    { key: keyOf(item), "data-tone": toneOf(status), "aria-label": title },
    h(
      "header",
      {},
      statusIcon(status),
      h("div", {}, h("h2", {}, title), h("p.muted", {}, lead)),
      namesRun &&
        h(
          "p.origin",
          {},
          h("a", { href: runLink(run) }, clip(run.plan, 200)),
          tag(run.namespace),
          run.dry_run && tag("dry run"),
          time(run.updated_at),
        ),
    ),
    h("div.card-body", {}, stake(item)),
    h(
      "footer.actions",
      {},
      offers.some(Boolean) ? offers : h("span.muted", {}, "This token may not answer. An operator's can."),
    ),
  );
}

/** @param {Item} item */
export function waitLine(item) {
  const { kind, step, summary } = item.wait;
  const subject = step ? `Step ${step}` : "The run";
  const text =
    kind === "signal"
      ? `${subject} waits for the signal ${item.wait.id}.`
      : kind === "timer" && Date.parse(summary)
        ? `${subject} sleeps until ${date(summary)}.`
        : `${subject} waits: ${clip(summary, 1000)}.`;
  return h(
    "li.wait",
    { key: keyOf(item) },
    icon("clock"),
    h("span", {}, text),
    kind === "signal" && may("signal") && button("Send signal…", () => answers.signal(item)),
  );
}
