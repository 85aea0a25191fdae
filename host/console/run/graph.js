// A plan's steps from left to right, each after those that it needs.

import { h } from "../core/dom.js";
import { count, number } from "../core/format.js";
import { isTrouble, moduleName, parentOf } from "../core/model.js";
import { here } from "../core/router.js";
import { statusIcon, toneOf } from "../parts/basics.js";
import { paged } from "../parts/paging.js";

/** @import { Graph, Spec } from "../core/model.js" */
/** @import { Whole } from "./feed.js" */
/** @typedef {{x: number, y: number, column: number}} Place */

const [WIDTH, HEIGHT, GAP_X, GAP_Y, MARGIN] = [148, 52, 36, 16, 20];
const WINDOW = 60;

/** A need outside `nodes` is left out. @param {Graph["nodes"]} nodes */
function layOut(nodes) {
  const needsOf = new Map(nodes.map(({ id, needs }) => [id, needs]));
  /** @type {Map<string, {column: number, row: number}>} */
  const cells = new Map();
  const taken = new Set();
  /** @param {string} id @returns {{column: number, row: number}} */
  const cellOf = (id) => {
    const known = cells.get(id);
    if (known) return known;
    const before = (needsOf.get(id) ?? []).filter((need) => needsOf.has(need)).map(cellOf);
    const column = Math.max(-1, ...before.map((cell) => cell.column)) + 1;
    let row = before.length ? Math.min(...before.map((cell) => cell.row)) : 0;
    while (taken.has(`${column} ${row}`)) row++;
    taken.add(`${column} ${row}`);
    cells.set(id, { column, row });
    return { column, row };
  };
  const place = (/** @type {string} */ id) => {
    const { column, row } = cellOf(id);
    return { x: MARGIN + column * (WIDTH + GAP_X), y: MARGIN + row * (HEIGHT + GAP_Y), column };
  };
  return new Map(nodes.map(({ id }) => [id, place(id)]));
}

/** One that passes a column runs between the rows, where no step can hide it. @param {Place} from @param {Place} to */
function edge(from, to) {
  const [x1, y1, x2, y2] = [from.x + WIDTH, from.y + HEIGHT / 2, to.x, to.y + HEIGHT / 2];
  const bend = (/** @type {number} */ x, /** @type {number} */ a, /** @type {number} */ b) =>
    `C${x + GAP_X / 2} ${a} ${x + GAP_X / 2 - 6} ${b} ${x + GAP_X - 6} ${b}`;
  const lane = from.y + HEIGHT + GAP_Y / 2;
  const way =
    to.column - from.column > 1
      ? `${bend(x1, y1, lane)}H${x2 - GAP_X}${bend(x2 - GAP_X, lane, y2)}`
      : bend(x1, y1, y2);
  return `M${x1} ${y1}${way}H${x2 - 1}m-4 -4l4 4l-4 4`;
}

/** @param {Whole} whole @param {string} id @param {Spec | undefined} spec */
function caption({ steps, members }, id, spec) {
  const step = steps.get(id);
  const items = (members.get(id) ?? []).filter((member) => !member.id.endsWith(".undo"));
  const done = items.filter((item) => item.status === "succeeded" || item.status === "skipped").length;
  if (step?.undone) return "undone";
  if (items.length) return `${number(done)} of ${number(items.length)} items`;
  if (!step?.module) return spec?.wait_for ? `signal ${spec.wait_for}` : spec?.sleep && `sleep ${spec.sleep}`;
  return step.attempts > 1 ? count(step.attempts, "attempt") : moduleName(step.module);
}

/** Scrolls to a step that is out of sight, once for each choice. After that the scrolling is the person's.
 * @param {HTMLElement} box @param {string} choice @param {Place | undefined} place */
function reveal(box, choice, place) {
  if (box.dataset.choice === choice) return;
  const isClosing = box.dataset.choice !== undefined && !choice;
  box.dataset.choice = choice;
  if (!place || isClosing) return;
  const [x, y] = [place.x - box.scrollLeft, place.y - box.scrollTop];
  if (x < 0 || x + WIDTH > box.clientWidth) box.scrollLeft = place.x - (box.clientWidth - WIDTH) / 2;
  if (y < 0 || y + HEIGHT > box.clientHeight) box.scrollTop = place.y - (box.clientHeight - HEIGHT) / 2;
}

/** @param {Whole} whole @param {string} chosen */
export function graphCard(whole, chosen) {
  const { nodes, plan } = whole.graph;
  const parent = parentOf(chosen);
  const statusOf = (/** @type {string} */ id) => whole.steps.get(id)?.status ?? "pending";
  const isOfNote = (/** @type {string} */ id) =>
    (isTrouble(statusOf(id)) && !whole.steps.get(id)?.tolerated) ||
    ["running", "waiting"].includes(statusOf(id));
  const centre = nodes.findIndex(({ id }) => (parent ? id === parent : isOfNote(id)));
  /** @param {Graph["nodes"]} some @param {number} from */
  const draw = (some, from) => {
    const places = layOut(some);
    const all = [...places.values()];
    const [width, height] = [
      Math.max(0, ...all.map(({ x }) => x)) + WIDTH + MARGIN,
      Math.max(0, ...all.map(({ y }) => y)) + HEIGHT + MARGIN,
    ];
    const at = (/** @type {string} */ id) => /** @type {Place} */ (places.get(id));
    const edges = some.flatMap(({ id, needs }) =>
      needs
        .filter((need) => places.has(need))
        .map((need) =>
          h("path", { d: edge(at(need), at(id)), "data-chosen": id === parent || need === parent }),
        ),
    );
    const boxes = some.map(({ id, needs }, index) => {
      const status = statusOf(id);
      const style = {
        left: `${at(id).x}px`,
        top: `${at(id).y}px`,
        width: `${WIDTH}px`,
        height: `${HEIGHT}px`,
      };
      const title = needs.length ? `${id}, after ${needs.slice(0, 20).join(", ")}` : id;
      return h(
        "a.node",
        {
          key: id,
          href: here({ step: id === chosen ? "" : id }),
          title,
          "aria-current": id === parent,
          "data-tone": toneOf(status),
          style,
        },
        statusIcon(status),
        h("strong", {}, id),
        h("small", {}, caption(whole, id, plan.steps[from + index])),
      );
    });
    return h(
      "div.graph",
      {
        key: from,
        after: (/** @type {HTMLElement} */ box) => reveal(box, parent, places.get(nodes[centre]?.id ?? "")),
      },
      h(
        "div.canvas",
        { style: { width: `${width}px`, height: `${height}px` } },
        h("svg", { width, height, "aria-hidden": true }, edges),
        boxes,
      ),
    );
  };
  return h(
    "section.card",
    { "aria-label": "Graph" },
    paged(`graph ${parent}`, nodes, WINDOW, "steps", draw, centre),
  );
}
