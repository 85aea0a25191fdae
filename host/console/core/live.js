// Keeping something that the server knows up to date.

import { problemOf } from "./api.js";
import { redraw, refresh } from "./screen.js";

/** A read that took long is followed by a pause this many times as long, so a large run cannot hog the server. */
const REST = 5;

/** @type {Set<Live<unknown>>} */
const all = new Set();

/** @template T */
export class Live {
  /** @type {T | undefined} */
  value;
  /** @type {import("./model.js").Problem | undefined} */
  problem;
  #turn = 0;
  #timer = 0;
  #read;
  #signal;
  #every;

  /**
   * @param {AbortSignal} signal Ends it.
   * @param {number} every Milliseconds, or 0 for only on demand.
   * @param {() => Promise<T>} read
   * @param {{quiet?: boolean}} [options] Nobody waits for a quiet one, so even its first value is mere news.
   */
  constructor(signal, every, read, { quiet = false } = {}) {
    this.#signal = signal;
    this.#every = every;
    this.#read = read;
    all.add(this);
    signal.addEventListener("abort", () => all.delete(this));
    queueMicrotask(() => this.load(quiet ? refresh : redraw));
  }

  /** Reads it now. An earlier read that is still under way is dropped. @param {() => void} [draw] */
  async load(draw = refresh) {
    const [turn, began] = [++this.#turn, performance.now()];
    clearTimeout(this.#timer);
    if (this.#signal.aborted) return;
    const outcome = await this.#read().then(
      (value) => ({ value, problem: undefined }),
      (cause) => ({ problem: problemOf(cause) }),
    );
    if (turn !== this.#turn || this.#signal.aborted) return;
    Object.assign(this, outcome);
    if (this.#every) this.#rest(Math.max(this.#every, REST * (performance.now() - began)));
    draw();
  }

  /** @param {number} millis */
  #rest(millis) {
    this.#timer = setTimeout(
      () => (document.hidden && !this.#signal.aborted ? this.#rest(500) : this.load()),
      millis,
    );
  }
}

/** After a person has changed something. */
export async function reloadAll() {
  await Promise.all([...all].map((live) => live.load(() => {})));
  redraw();
}

export function isOffline() {
  return [...all].some((live) => live.problem?.code === "unreachable");
}
