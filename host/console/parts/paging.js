// Showing a bounded part of something that may be huge, and always saying that there is more.

import { save } from "../core/api.js";
import { h } from "../core/dom.js";
import { number } from "../core/format.js";
import { pretty } from "../core/json.js";
import { here, param } from "../core/router.js";
import { redraw } from "../core/screen.js";
import { speltOut } from "../core/spelling.js";
import { button } from "./basics.js";

/** @import { Child } from "../core/dom.js" */

const TEXT_PAGE = 30_000;

/** The page that each pager is on. @type {Map<string, number>} */
const pages = new Map();
/** @type {Set<string>} */
const unfolded = new Set();

/** Without a page, the pager goes back to its home. @param {string} id @param {number | undefined} page */
export function turnTo(id, page) {
  if (page === undefined) pages.delete(id);
  else pages.set(id, page);
}

export function forgetPages() {
  pages.clear();
  unfolded.clear();
}

/**
 * @param {string} id Names the pager within the page.
 * @param {number} total @param {number} size @param {string} noun
 * @param {number} [home] An index whose page is shown until a person turns to another.
 */
export function pager(id, total, size, noun, home = 0) {
  // A small remainder joins the page before it, or the end of a log could be one blank line.
  const last = Math.max(0, Math.ceil(total / size - 0.2) - 1);
  const start = Math.min(Math.floor(Math.max(home, 0) / size), last);
  const page = Math.min(pages.get(id) ?? start, last);
  const [from, to] = [page * size, page === last ? total : (page + 1) * size];
  const turn = (/** @type {string} */ label, /** @type {number} */ wanted) => {
    const next = Math.max(0, Math.min(wanted, last));
    const onclick = () => {
      turnTo(id, next === start ? undefined : next);
      redraw();
    };
    return h("button.button", { type: "button", "aria-disabled": next === page, onclick }, label);
  };
  const controls =
    last > 0 &&
    h(
      "div.pager",
      { role: "group", "aria-label": `Pages of ${noun}` },
      h("span", {}, `${number(from + 1)}–${number(to)} of ${number(total)} ${noun}`),
      h(
        "span.actions",
        {},
        last > 1 && turn("First", 0),
        turn("Previous", page - 1),
        turn("Next", page + 1),
        last > 1 && turn("Last", last),
      ),
    );
  return { from, to, controls };
}

/** @template T @param {string} id @param {T[]} items @param {number} size @param {string} noun
 * @param {(items: T[], from: number) => Child} view @param {number} [home] @returns {Child} */
export function paged(id, items, size, noun, view, home) {
  const { from, to, controls } = pager(id, items.length, size, noun, home);
  return [view(items.slice(from, to), from), controls];
}

/** For a list that the server pages by the parameter `before`. @param {string | null | undefined} next */
export function olderPages(next) {
  return (
    (next || param("before")) &&
    h(
      "nav.pager",
      { "aria-label": "Pages" },
      h("span"),
      h(
        "span.actions",
        {},
        param("before") && h("a.button", { href: here({ before: "" }) }, "Newest"),
        next && h("a.button", { href: here({ before: next }) }, "Older"),
      ),
    )
  );
}

/** Never parts a surrogate pair, which would hide an invisible character from its spelling.
 * @param {string} text @param {number} from @param {number} to */
export function cut(text, from, to) {
  const whole = (/** @type {number} */ at) => (/[\udc00-\udfff]/.test(text.charAt(at)) ? at + 1 : at);
  return text.slice(whole(from), whole(to));
}

/** Text, or a value as JSON. @param {string} id @param {unknown} value */
export function textBlock(id, value) {
  const text = pretty(value);
  if (!text) return h("p.muted", {}, "Empty");
  const { from, to, controls } = pager(id, text.length, TEXT_PAGE, "characters");
  return h(
    "div.block",
    {},
    h("pre.text", { key: from, tabindex: 0 }, cut(text, from, to)),
    controls,
    controls && button("Download all of it", () => save("value.txt", text)),
  );
}

/** One line, with all that cannot be seen spelt out and marked. @param {string} line */
export function spelt(line) {
  return speltOut(line).map((piece, at) =>
    at % 2 ? h("mark", { title: "Invisible characters, spelt out" }, piece) : piece,
  );
}

/** Lines that a person answers for. Nothing is clipped or behind a scroll bar. @param {string} id @param {string[]} lines */
export function exact(id, lines) {
  const total = lines.reduce((sum, line) => sum + line.length + 1, 0);
  const { from, to, controls } = pager(id, total, TEXT_PAGE, "characters");
  const shown = [];
  let at = 0;
  for (const line of lines) {
    if (at >= to) break;
    if (at + line.length >= from) shown.push(h("div", {}, spelt(cut(line, Math.max(0, from - at), to - at))));
    at += line.length + 1;
  }
  return h(
    "div.block",
    {},
    controls && h("p.partial", {}, "This is too long for one page. An answer covers all of it."),
    controls,
    h("div.exact", {}, shown),
  );
}

/** Its content is made only while it is open. @param {string} id @param {string} title @param {() => Child} content */
export function fold(id, title, content) {
  const onclick = (/** @type {Event} */ event) => {
    event.preventDefault();
    if (!unfolded.delete(id)) unfolded.add(id);
    redraw();
  };
  return h(
    "details",
    { open: unfolded.has(id) },
    h("summary", { onclick }, title),
    unfolded.has(id) && content(),
  );
}
