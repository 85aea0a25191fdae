// A scatter plot. It is laid out in percentages, so it fits any width and its text keeps its size.

import { h } from "../core/dom.js";
import { figure } from "../core/format.js";

/** @typedef {{key: string, x: number, y: number, label: string, href: string, passed: boolean, best: boolean}} Point */

/** Round ticks around the values. @param {number[]} values @param {number} finest The least step. */
function axis(values, finest) {
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const rough = most / 4 - least / 4 || Math.abs(most) / 4 || 1;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max(finest, unit * ([1, 2, 5].find((factor) => factor * unit >= rough) ?? 10));
  const [first, last] = [Math.ceil(least / step) - 1, Math.floor(most / step) + 1];
  const ticks = Array.from(
    { length: Math.min(last - first + 1, 12) || 0 },
    (_, index) => (first + index) * step,
  );
  return {
    ticks,
    place: (/** @type {number} */ value) => `${((value / step - first) / (last - first || 1)) * 100}%`,
  };
}

/** @param {Point[]} points @param {{x: string, y: string, counts: boolean, threshold?: number | null}} about */
export function plot(points, { x, y, counts, threshold }) {
  const marks = typeof threshold === "number" ? [threshold] : [];
  const across = axis(
    points.map((point) => point.x),
    counts ? 1 : 0,
  );
  const up = axis([...points.map((point) => point.y), ...marks], 0);
  // The table below has the same links, so the points stay out of the keyboard's way.
  const dot = (/** @type {Point} */ point) =>
    h("a.dot", {
      key: point.key,
      href: point.href,
      tabindex: -1,
      title: point.label,
      "data-tone": point.passed ? "good" : "bad",
      "data-best": point.best,
      style: { left: across.place(point.x), bottom: up.place(point.y) },
    });
  return h(
    "figure.plot",
    { role: "img", "aria-label": `${y} against ${x}, for ${points.length} runs` },
    h(
      "div.plot-area",
      {},
      up.ticks.map((tick) =>
        h("div.rule", { style: { bottom: up.place(tick) } }, h("span", {}, figure(tick))),
      ),
      across.ticks.map((tick) => h("span.tick", { style: { left: across.place(tick) } }, figure(tick))),
      marks.map((mark) =>
        h("div.threshold", { style: { bottom: up.place(mark) } }, h("span", {}, `threshold ${mark}`)),
      ),
      points.map(dot),
    ),
    h("figcaption", {}, x),
  );
}
