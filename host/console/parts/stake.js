// Exactly what an answer is for. A card and its confirmation both show this.

import { h } from "../core/dom.js";
import { moduleName, specOf } from "../core/model.js";
import { facts } from "./basics.js";
import { grantLines, grantList } from "./grants.js";
import { exact, paged } from "./paging.js";

/** @import { Ask, Attention, Graph, Step, Wait } from "../core/model.js" */

/**
 * One thing that a run waits for, as it was when it was drawn.
 * @typedef {{run: Attention, wait: Wait, graph?: Graph, step?: Step}} Item
 */

/** @param {Item} item */
export const keyOf = ({ run, wait }) => `${run.id}/${wait.kind}/${wait.step}/${wait.id}`;

/** @param {string} name @param {string | null | undefined} digest */
const code = (name, digest) => [h("strong", {}, moduleName(name)), " ", h("code.muted", {}, digest)];

/** @param {string} id @param {Ask[]} asks */
function askedGrants(id, asks) {
  const steps = [...Map.groupBy(asks, (ask) => ask.step)];
  const one = (/** @type {[string, Ask[]]} */ [step, group]) => {
    const { module, digest, script, data } = /** @type {Ask} */ (group[0]);
    return h(
      "section.ask",
      {},
      facts([
        ["Step", h("strong", {}, step)],
        [
          "May",
          exact(
            `${id}/may/${step}`,
            group.map((ask) => ask.grant),
          ),
        ],
        ["Module", code(module, digest)],
        ["Script", script && h("code", {}, script)],
        ["With", data && exact(`${id}/with/${step}`, [data])],
      ]),
    );
  };
  return paged(`${id}/asks`, steps, 50, "steps that this answer covers", (some) => some.map(one));
}

/** @param {Item} item */
export function stake(item) {
  const { run, wait, graph, step } = item;
  const id = keyOf(item);
  const spec = wait.step ? specOf(graph, wait.step) : undefined;
  const inputs = Object.entries(run.inputs).map(([name, value]) => `${name} = ${JSON.stringify(value)}`);
  const lines = wait.shown ?? (wait.grants ? [] : (step?.error?.message ?? wait.summary).split("\n"));
  const made = wait.kind === "divergence" ? (step?.effects ?? []) : [];
  return h(
    "div.stack",
    {},
    lines.length > 0 && exact(`${id}/shown`, lines),
    wait.grants && askedGrants(id, wait.grants),
    facts([
      [
        "Already made",
        made.length > 0 &&
          exact(
            `${id}/made`,
            made.map((effect) => `${effect.summary} (${effect.status})`),
          ),
      ],
      ["Run's inputs", inputs.length ? exact(`${id}/inputs`, inputs) : h("span.muted", {}, "None")],
      ["Module", spec?.module && code(spec.module, step?.digest)],
      ["Step's grants", spec?.module && grantList(`${id}/grants`, grantLines(spec.grants), "None")],
      ["Id", h("code.muted", {}, `${wait.id} of run ${run.id}`)],
    ]),
  );
}
