// The questions that runs have for a person.

import { api } from "../core/api.js";
import { h } from "../core/dom.js";
import { Live } from "../core/live.js";
import { pathOf } from "../core/model.js";
import { param, route } from "../core/router.js";
import { namespace, session } from "../core/session.js";
import { empty, heading, loaded } from "../parts/basics.js";
import { olderPages, paged } from "../parts/paging.js";
import { questionCard } from "../parts/waits.js";

/** @import { Attention, Graph, Run } from "../core/model.js" */
/** @import { Item } from "../parts/stake.js" */

const RUNS_A_PAGE = 20;

/** For the badge. It outlasts a page, so that it does not flicker. */
let waiting = "";
addEventListener("session", () => (waiting = ""));

/** @param {AbortSignal} signal @param {string} before */
async function read(signal, before) {
  const query = { all_namespaces: session.me?.all_namespaces, before, limit: RUNS_A_PAGE };
  /** @type {{runs: Attention[], next: string | null}} */
  const page = await api("inbox", { query, signal });
  const questions = page.runs.reduce((sum, run) => sum + run.waiting_on.length, 0);
  if (!before)
    waiting = questions ? `${Math.min(questions, 99)}${page.next || questions > 99 ? "+" : ""}` : "";
  return page;
}

/** The inbox lacks a step's module and grants. So all is taken from the run, and belongs together.
 * @param {Attention} listed @param {AbortSignal} signal @returns {Promise<Item[]>} */
async function itemsOf(listed, signal) {
  if (!listed.waiting_on.some((wait) => wait.step))
    return listed.waiting_on.map((wait) => ({ run: listed, wait }));
  const options = { namespace: listed.namespace, signal };
  /** @type {[Run, Graph]} */
  const [{ steps, ...run }, graph] = await Promise.all([
    api(pathOf(listed), options),
    api(`${pathOf(listed)}/plan`, options),
  ]);
  const kinds = new Set(listed.waiting_on.map((wait) => wait.kind));
  const byId = new Map(steps.map((step) => [step.id, step]));
  return run.waiting_on
    .filter((wait) => kinds.has(wait.kind))
    .map((wait) => ({ run, wait, graph, step: byId.get(wait.step ?? "") }));
}

/** @param {AbortSignal} signal */
export function inboxCount(signal) {
  if (route().section !== "inbox") new Live(signal, 5000, () => read(signal, ""), { quiet: true });
  return () => waiting;
}

/** @param {AbortSignal} signal */
export function inboxPage(signal) {
  const before = param("before");
  /** The items of each version of a run. @type {Map<string, Item[]>} */
  let known = new Map();

  const page = new Live(signal, 2000, async () => {
    const { runs, next } = await read(signal, before);
    /** @type {(run: Attention) => Promise<[string, Item[]]>} */
    const entry = async (run) => {
      const version = JSON.stringify(run);
      return [version, known.get(version) ?? (await itemsOf(run, signal))];
    };
    known = new Map(await Promise.all(runs.map(entry)));
    return { next, items: [...known.values()].flat() };
  });

  return () => [
    heading(
      "Inbox",
      `Approvals and doubts, in ${session.me?.all_namespaces ? "every namespace" : `the namespace ${namespace()}`}.`,
    ),
    loaded(page, ({ items, next }) => [
      items.length
        ? paged("inbox", items, RUNS_A_PAGE, "questions", (some) =>
            some.map((item) => questionCard(item, true)),
          )
        : h(
            "div.card",
            {},
            empty(
              "inbox",
              "Nothing needs you",
              "A run stops here when it asks for more than the policy allows, or when nothing says whether one of its effects happened.",
            ),
          ),
      olderPages(next),
    ]),
  ];
}
