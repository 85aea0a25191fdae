// A run's log as lines, within a bound on memory.

import { cut } from "../parts/paging.js";

/** A longer line is broken, so that a page of lines has a bounded size. */
const LONGEST = 1000;
const MOST = { characters: 64 << 20, lines: 1_000_000 };

/** @typedef {{step: string, text: string}} Line */

export class LogLines {
  /** @type {Line[]} */
  lines = [];
  /** How many of the oldest were let go. */
  dropped = 0;
  #characters = 0;
  /** The last line of each attempt, while it lacks its end. @type {Map<string, Line>} */
  #open = new Map();

  /** @param {{step: string, fence: number, data: string}} event Its text may end in the middle of a line. */
  add({ step, fence, data }) {
    const attempt = `${step} ${fence}`;
    const pieces = data.split(/\r?\n/);
    pieces.forEach((piece, index) => {
      const isLast = index === pieces.length - 1;
      if (isLast && !piece) return;
      let line = this.#open.get(attempt) ?? this.#start(step);
      const text = line.text + piece;
      line.text = cut(text, 0, LONGEST);
      for (let at = LONGEST; at < text.length; at += LONGEST) {
        line = this.#start(step);
        line.text = cut(text, at, at + LONGEST);
      }
      if (isLast) this.#open.set(attempt, line);
      else this.#open.delete(attempt);
    });
    this.#characters += data.length;
    while (this.lines.length > 1 && (this.#characters > MOST.characters || this.lines.length > MOST.lines)) {
      const gone = this.lines.splice(0, Math.ceil(this.lines.length / 4));
      this.dropped += gone.length;
      this.#characters -= gone.reduce((sum, line) => sum + line.text.length + 1, 0);
    }
  }

  /** @param {string} step */
  #start(step) {
    const line = { step, text: "" };
    this.lines.push(line);
    return line;
  }
}
