// The timeline's axis. A long stretch in which nothing ran is folded, or an hour's wait would flatten every attempt.

/** @typedef {{from: number, to: number}} Span */

/** A gap is folded if it is longer than this, and than all the work together. */
const LEAST_FOLD_MS = 1500;
/** The width of a fold, as a share of the work. */
const FOLD_WIDTH = 0.1;

/** @param {Span[]} spans */
export function timeScale(spans) {
  const sorted = spans.toSorted((a, b) => a.from - b.from);
  const start = sorted[0]?.from ?? 0;
  /** @type {Span[]} */
  const gaps = [];
  let end = start;
  for (const { from, to } of sorted) {
    if (from > end) gaps.push({ from: end, to: from });
    end = Math.max(end, to);
  }
  const length = (/** @type {Span[]} */ some) => some.reduce((sum, { from, to }) => sum + to - from, 0);
  const work = end - start - length(gaps);
  const folds = gaps.filter(({ from, to }) => to - from > Math.max(LEAST_FOLD_MS, work));
  const width = Math.max(1, (end - start - length(folds)) * FOLD_WIDTH);
  const squeezed = (/** @type {number} */ time) =>
    folds.reduce((at, { from, to }) => (time >= to ? at - (to - from) + width : at), time - start);
  const total = squeezed(end) || 1;
  return { start, end, folds, percent: (/** @type {number} */ time) => (squeezed(time) / total) * 100 };
}
