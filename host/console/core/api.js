// Requests to the server that served this page.

import { parseJson } from "./json.js";
import { namespace as currentNamespace, session, signOut } from "./session.js";

/**
 * @typedef {object} Options
 * @property {Record<string, string | number | boolean | undefined>} [query] Empty values are left out.
 * @property {unknown} [body] With one, the request is a POST.
 * @property {string} [namespace]
 * @property {string} [token]
 * @property {AbortSignal} [signal]
 */

export class Refusal extends Error {
  /** @param {import("./model.js").Problem} problem */
  constructor(problem) {
    super(problem.message);
    this.problem = problem;
  }
}

/** @param {unknown} cause @returns {import("./model.js").Problem} */
export function problemOf(cause) {
  return cause instanceof Refusal
    ? cause.problem
    : { code: "console", message: cause instanceof Error ? cause.message : String(cause) };
}

/** @param {string} path @param {Options} [options] */
export async function request(path, options = {}) {
  const { query = {}, body, namespace = currentNamespace(), token = session.token, signal } = options;
  const url = new URL(`v1/${path}`, document.baseURI);
  for (const [name, value] of Object.entries(query)) if (value) url.searchParams.set(name, String(value));
  const headers = new Headers({ Authorization: `Bearer ${token}` });
  if (namespace) headers.set("Stepwell-Namespace", encodeURIComponent(namespace));
  if (body) headers.set("Content-Type", "application/json");
  const sending = body ? { method: "POST", body: JSON.stringify(body) } : {};
  const response = await fetch(url, { ...sending, headers, signal, redirect: "error" }).catch((cause) => {
    if (signal?.aborted) throw cause;
    throw new Refusal({
      code: "unreachable",
      message: "the server does not answer",
      hint: "check that `stepwell serve` is running",
    });
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => undefined);
  if (response.status === 401 && token === session.token) signOut("The token has expired or was revoked.");
  throw new Refusal(
    problem?.message ? problem : { code: "unreachable", message: `the server answered ${response.status}` },
  );
}

/** @template T @param {string} path @param {Options} [options] @returns {Promise<T>} */
export async function api(path, options) {
  return /** @type {T} */ (parseJson(await (await request(path, options)).text()));
}

/** Server-sent events, a batch at a time. `EventSource` cannot send a token.
 * @param {string} path @param {Options} options */
export async function* events(path, options) {
  const reader = (await request(path, options)).body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read = await reader?.read(); read && !read.done; read = await reader?.read()) {
    rest += read.value;
    if (!read.value.includes("\n")) continue;
    const frames = rest.split("\n\n");
    rest = frames.pop() ?? "";
    yield frames.map((frame) => {
      const lines = frame.split("\n");
      const field = (/** @type {string} */ name) =>
        lines.find((line) => line.startsWith(name))?.slice(name.length) ?? "";
      return { id: Number(field("id: ")), kind: field("event: "), data: field("data: ") };
    });
  }
}

/** As bytes, so that no browser shows it as a page of this site. @param {string} name @param {BlobPart} content */
export function save(name, content) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
