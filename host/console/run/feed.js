// Following one run. Its progress is cheap to ask for; the whole of it is read only when that has moved.

import { api } from "../core/api.js";
import { Live } from "../core/live.js";
import { parentOf } from "../core/model.js";

/** @import { Graph, Progress, Run, Step } from "../core/model.js" */

/** A pause, a new effect or an edit can leave the progress as it was, so the whole is also read this often. */
const STALE_MS = 5000;
/** How many times the cost of reading the whole must pass before it is read again: if it has moved, and if not. */
const REST = { moved: 4, still: 50 };

/** @typedef {{run: Run, graph: Graph, steps: Map<string, Step>, members: Map<string, Step[]>}} Whole */

/** @param {Run} run @param {Graph} graph @returns {Whole} */
function index(run, graph) {
  const members = Map.groupBy(
    run.steps.filter((step) => parentOf(step.id) !== step.id),
    (step) => parentOf(step.id),
  );
  return { run, graph, members, steps: new Map(run.steps.map((step) => [step.id, step])) };
}

/** @param {AbortSignal} signal @param {string} path */
export function follow(signal, path) {
  let last = { progress: "", at: 0, cost: 0 };
  /** @type {Live<Progress>} */
  const progress = new Live(
    signal,
    1000,
    async () => {
      /** @type {Progress} */
      const now = await api(`${path}/progress`, { signal });
      const [text, age] = [JSON.stringify(now), performance.now() - last.at];
      const isDue =
        text === last.progress
          ? now.status !== "succeeded" && age > Math.max(STALE_MS, REST.still * last.cost)
          : age > REST.moved * last.cost;
      if (isDue || (whole.problem && age > STALE_MS)) void whole.load();
      return now;
    },
    { quiet: true },
  );

  /** @type {Live<Whole>} */
  const whole = new Live(signal, 0, async () => {
    const began = performance.now();
    last = { ...last, at: Infinity };
    try {
      // Taken first, so that whatever happens during the read counts as a move.
      last.progress = JSON.stringify(await api(`${path}/progress`, { signal }));
      const [run, graph] = await Promise.all([api(path, { signal }), api(`${path}/plan`, { signal })]);
      return index(run, graph);
    } finally {
      last = { ...last, at: performance.now(), cost: performance.now() - began };
    }
  });
  return { progress, whole };
}

/** The steps that a choice stands for: one with its items and undos, or all. @param {Whole} whole @param {string} chosen */
export function scope({ run, steps, members }, chosen) {
  const step = steps.get(chosen);
  return step ? [step, ...(members.get(chosen) ?? [])] : run.steps;
}
