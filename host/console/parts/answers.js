// What a person can do to a run. Each asks first, and each answer names the very item that was shown.

import { api, request } from "../core/api.js";
import { h } from "../core/dom.js";
import { parseJson } from "../core/json.js";
import { pathOf } from "../core/model.js";
import { may } from "../core/session.js";
import { checkbox, field, input, select } from "./basics.js";
import { ask } from "./dialog.js";
import { stake } from "./stake.js";

/** @import { Summary } from "../core/model.js" */
/** @import { Item } from "./stake.js" */

/** The reply is the whole run, which is read anew anyway.
 * @param {Summary} run @param {string} verb @param {object} body @param {string} told */
async function post(run, verb, body, told) {
  const response = await request(`${pathOf(run)}/${verb}`, { body, namespace: run.namespace });
  await response.arrayBuffer();
  return told;
}

/** @param {Summary} run @param {string} consequence */
function about(run, consequence) {
  return [
    h("p.muted", {}, h("strong", {}, run.plan), " ", h("code", {}, run.id), ` in ${run.namespace}`),
    h("p", {}, consequence),
  ];
}

/** @param {Item} item */
export function approve(item) {
  const { run, wait } = item;
  const terms = [
    ["", "This run"],
    ["1h", "This run, for an hour"],
    ["24h", "This run, for a day"],
  ];
  if (wait.grants && may("policy"))
    terms.push(["remember", "Every run of this code: add the grants to the policy"]);
  ask({
    title: "Approve exactly this?",
    verb: "Approve",
    body: () => [
      about(run, "The run goes on at once."),
      stake(item),
      field("The approval holds for", select({ name: "term" }, terms)),
    ],
    act: ({ term }) => {
      const holds = term === "remember" ? { remember: true } : { valid_for: term || undefined };
      return post(run, "approve", { id: wait.id, ...holds }, "Approved.");
    },
  });
}

/** @param {Item} item */
export function reject(item) {
  const { run, wait } = item;
  ask({
    title: "Reject this?",
    verb: "Reject",
    danger: true,
    body: () => [
      about(run, wait.step ? `The step ${wait.step} fails.` : "The run is cancelled."),
      stake(item),
    ],
    act: () => post(run, "reject", { id: wait.id }, "Rejected."),
  });
}

/** @param {Item} item @param {string} outcome @param {object} answer @param {string} told */
async function resolve({ run, wait }, outcome, answer, told) {
  const body = { id: wait.id, step: wait.step, outcome, ...answer };
  /** @type {{live_sender: number | null}} */
  const { live_sender } = await api(`${pathOf(run)}/resolve`, { body, namespace: run.namespace });
  return live_sender
    ? {
        warning: `${told} Process ${live_sender} was sending it and is still alive. End it, or it may wake and send.`,
      }
    : told;
}

/** @param {Item} item */
export function applied(item) {
  const isTool = item.wait.shown?.[0]?.startsWith("tool ");
  ask({
    title: "Record that it happened?",
    verb: "It happened",
    body: () => [
      about(item.run, "It is never sent again. The step goes on with the answer that you give here."),
      stake(item),
      field(
        isTool ? "Exit code" : "Status",
        input({
          name: "status",
          inputmode: "numeric",
          pattern: "[0-9]{1,3}",
          placeholder: isTool ? "0" : "200",
        }),
      ),
      field(
        isTool ? "Output" : "Response body",
        h("textarea", { name: "response", rows: 3, spellcheck: "false" }),
      ),
    ],
    act: ({ status, response }) =>
      resolve(
        item,
        "applied",
        { status: status ? Number(status) : undefined, response },
        "Recorded as applied.",
      ),
  });
}

/** @param {Item} item */
export function notApplied(item) {
  const sender = item.wait.live_sender;
  const frozen = sender ? `Process ${sender} was sending it and may yet wake, so end that first. ` : "";
  ask({
    title: "Send it once more?",
    verb: "Send it again",
    danger: true,
    body: () => [
      about(item.run, `${frozen}If it did happen after all, it will have happened twice.`),
      stake(item),
    ],
    act: () => resolve(item, "not-applied", {}, "Recorded as not applied."),
  });
}

/** @param {Item} item */
export function letContinue(item) {
  ask({
    title: "Let the step make new effects?",
    verb: "Let it continue",
    danger: true,
    body: () => [
      about(item.run, "The effects that it has made stay, and the new ones come beside them."),
      stake(item),
    ],
    act: () => resolve(item, "continue", {}, "The step goes on."),
  });
}

/** @param {Item} item */
export function skipUndo(item) {
  ask({
    title: "Skip this undo?",
    verb: "Skip it",
    danger: true,
    body: () => [about(item.run, "Its step stays done, and the steps before it are undone."), stake(item)],
    act: () => post(item.run, "skip", { step: item.wait.step }, "Skipped."),
  });
}

/** @param {Item} item */
export function signal({ run, wait }) {
  // Pressing the button again after a lost reply must not count twice.
  const key = `console-${crypto.getRandomValues(new Uint32Array(4)).join("-")}`;
  ask({
    title: `Send the signal ${wait.id}?`,
    verb: "Send signal",
    body: () => [
      about(run, `The step ${wait.step} takes the data as its output.`),
      field(
        "Data, as JSON (optional)",
        h("textarea", { name: "data", rows: 4, spellcheck: "false", autofocus: true }),
      ),
    ],
    act: async ({ data }) =>
      post(run, "signal", { name: wait.id, key, data: parseJson(data?.trim() || "null") }, "Signal sent."),
  });
}

/** @param {Summary} run */
export function cancel(run) {
  ask({
    title: "Cancel this run?",
    verb: "Cancel run",
    danger: true,
    body: () => [
      about(run, "A request in flight is seen through, and no further step starts."),
      checkbox("Undo the finished steps that have an undo", { name: "undo", checked: true }),
    ],
    act: ({ undo }) => post(run, "cancel", { no_undo: !undo }, "Cancelled."),
  });
}

/** @param {string} verb @param {string} consequence @param {string} told */
function steering(verb, consequence, told) {
  return (/** @type {Summary} */ run) =>
    ask({
      title: `${verb} this run?`,
      verb,
      body: () => about(run, consequence),
      act: () => post(run, verb.toLowerCase(), {}, told),
    });
}

export const retry = steering(
  "Retry",
  "What is done stays done, and recorded effects are replayed. A step that was undone runs again.",
  "Queued again.",
);
export const pause = steering(
  "Pause",
  "Running attempts end, and no other starts. Timers and the deadline run on.",
  "Paused.",
);
export const resume = steering("Resume", "Its steps start again.", "Resumed.");
export const release = steering(
  "Resume",
  "It was restored from a backup, which knows nothing of later effects. Any that it made after the backup can be sent again.",
  "Resumed.",
);
