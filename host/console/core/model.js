// What the console reads of the API's replies; /openapi.json has all of it.

/**
 * @typedef {{actor: string, role: string, namespace: string, actions: string[], all_namespaces: boolean, oversees_home: boolean}} Identity
 * @typedef {{code: string, message: string, hint?: string | null, step_code?: string | null}} Problem
 *
 * @typedef {object} Summary
 * @property {string} id
 * @property {string} namespace
 * @property {string} plan
 * @property {string} status
 * @property {string | null} key
 * @property {string[]} tags
 * @property {boolean} [dry_run]
 * @property {string} created_at
 * @property {string} updated_at
 *
 * @typedef {Summary & {inputs: Record<string, unknown>, waiting_on: Wait[]}} Attention
 * @typedef {Attention & {output: unknown, error: Problem | null, steps: Step[]}} Run
 * @typedef {{id: string, kind: string, step: string | null, summary: string, grants?: Ask[], shown?: string[], live_sender?: number}} Wait
 * @typedef {{step: string, module: string, digest: string, script?: string, grant: string, data?: string}} Ask
 *
 * @typedef {object} Step
 * @property {string} id
 * @property {string} status
 * @property {number} attempts
 * @property {unknown} output
 * @property {Problem | null} error
 * @property {string | null} module
 * @property {string | null} digest
 * @property {boolean} [orphaned]
 * @property {boolean} [undone]
 * @property {boolean} [tolerated]
 * @property {number} [round]
 * @property {string} [wake_at]
 * @property {{fraction: number, message: string}} [progress]
 * @property {string} [reused_from]
 * @property {Record<string, number>} [metrics]
 * @property {Effect[]} [effects]
 * @property {string[][]} [would_send]
 * @property {{request: string, reason: string, grant: string | null}[]} [denials]
 * @property {{path: string, kind: string | {renamed: {from: string}}, size?: number | null}[]} [changes]
 * @property {{path: string, kept_as: string, whose: string}[]} [kept]
 * @property {Attempt[]} history
 *
 * @typedef {{started_at: string, ended_at: string, status: string, error: Problem | null}} Attempt
 * @typedef {{id: string, status: string, summary: string, note: string | null, idempotency_key: string | null, sends: number, sent_at: string}} Effect
 * @typedef {{status: string, active: boolean, last_event: number, done: number, known: number}} Progress
 *
 * @typedef {string | Record<string, unknown>} Rule One grant, or one entry of the policy.
 * @typedef {{http?: Rule[], dirs?: Rule[], tools?: Rule[], workspace?: boolean, modules?: string[] | null}} Grants
 * @typedef {{id: string, module?: string, grants?: Grants, sleep?: string, wait_for?: string, undo?: Spec}} Spec
 * @typedef {{plan: {description?: string, steps: Spec[]}, nodes: {id: string, needs: string[]}[]}} Graph
 */

/** @param {string} status */
export const hasEnded = (status) => ["succeeded", "failed", "cancelled"].includes(status);

/** @param {string} status */
export const isTrouble = (status) => ["failed", "in-doubt", "diverged", "awaiting-approval"].includes(status);

/** Whether only a person's answer ends it. @param {Wait} wait */
export const isQuestion = (wait) => ["approval", "effect", "divergence", "undo"].includes(wait.kind);

/** The plan's step that an item or an undo belongs to: `pay` for `pay[3].undo`. @param {string} id */
export const parentOf = (id) => id.split(/[[.]/, 1)[0] ?? id;

/** A module's name without the digest that pins it. @param {string} reference */
export const moduleName = (reference) => reference.split("@", 1)[0] ?? reference;

/** @param {Graph | undefined} graph @param {string} id */
export function specOf(graph, id) {
  const parent = parentOf(id);
  const spec = graph?.plan.steps.find((step) => step.id === parent);
  return id.endsWith(".undo") ? spec?.undo : spec;
}

/** @param {{id: string}} run */
export const pathOf = (run) => `runs/${encodeURIComponent(run.id)}`;
