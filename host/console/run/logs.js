// What the steps wrote to stderr, followed as it comes.

import { events, problemOf, save } from "../core/api.js";
import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { parentOf } from "../core/model.js";
import { param } from "../core/router.js";
import { redraw, refresh } from "../core/screen.js";
import { button, empty, input, problemNotice, valueOf } from "../parts/basics.js";
import { icon } from "../parts/icons.js";
import { paged, turnTo } from "../parts/paging.js";
import { LogLines } from "./log-lines.js";

const PAGE = 500;
const DRAW_EVERY_MS = 250;

/** It keeps to the last line until a person scrolls up or turns back, and again once they return there.
 * @param {string} id @param {import("./log-lines.js").Line[]} lines */
function logPages(id, lines) {
  /** @param {typeof lines} some @param {number} from */
  const page = (some, from) => {
    const isLast = from + some.length === lines.length;
    const onscroll = (/** @type {Event} */ event) => {
      const box = /** @type {HTMLElement} */ (event.target);
      const follows = isLast && box.scrollHeight - box.scrollTop - box.clientHeight < 24;
      box.toggleAttribute("data-scrolled", !follows);
      turnTo(id, follows ? undefined : from / PAGE);
    };
    const after = (/** @type {HTMLElement} */ box) => {
      if (isLast && !box.hasAttribute("data-scrolled")) box.scrollTop = box.scrollHeight;
    };
    return h(
      "div.log",
      { key: `${id} ${from}`, tabindex: 0, role: "region", "aria-label": "Log", onscroll, after },
      some.map(({ step, text }) => h("div", {}, h("span", { title: step }, step), h("samp", {}, text))),
    );
  };
  return paged(id, lines, PAGE, "lines", page, lines.length - 1);
}

/** @param {AbortSignal} signal @param {string} path @param {import("../core/live.js").Live<import("../core/model.js").Progress>} progress */
export function logsTab(signal, path, progress) {
  const log = new LogLines();
  /** @type {AbortController | undefined} */
  let stream;
  /** @type {import("../core/model.js").Problem | undefined} */
  let problem;
  let [after, sought, isNew, timer] = [0, "", true, 0];
  const isBehind = () => isNew || after < (progress.value?.last_event ?? 0);

  function drawSoon() {
    timer ||= setTimeout(() => {
      timer = 0;
      refresh();
    }, DRAW_EVERY_MS);
  }

  async function read() {
    stream = new AbortController();
    const ended = AbortSignal.any([signal, stream.signal]);
    try {
      for await (const batch of events(`${path}/stream`, { query: { after }, signal: ended })) {
        for (const { id, kind, data } of batch) {
          if (kind === "log") log.add(JSON.parse(data));
          after = id || after;
        }
        const draw = isNew ? refresh : drawSoon;
        [isNew, problem] = [false, undefined];
        draw();
      }
    } catch (cause) {
      if (!ended.aborted) problem = problemOf(cause);
    }
    stream = undefined;
  }

  // A browser has six connections to a server, so a log that nobody sees gives its own up.
  const watch = setInterval(() => {
    if (document.hidden || param("tab") !== "logs") stream?.abort();
    else if (!stream && isBehind()) void read();
  }, 1000);
  signal.addEventListener("abort", () => clearInterval(watch));

  const oninput = (/** @type {Event} */ event) => {
    sought = valueOf(event);
    redraw();
  };

  /** @param {string} chosen */
  return (chosen) => {
    if (isNew && !stream && !problem) void read();
    const isWanted = (/** @type {import("./log-lines.js").Line} */ { step, text }) =>
      (!chosen || step === chosen || parentOf(step) === chosen) && text.includes(sought);
    const lines = chosen || sought ? log.lines.filter(isWanted) : log.lines;
    if (!log.lines.length) {
      if (problem) return problemNotice(problem);
      return isBehind()
        ? h("p.loading", {}, icon("busy"), "Reading the log…")
        : empty("logs", "No log", "What a step writes to stderr shows up here.");
    }
    const download = () => save("log.txt", lines.map(({ step, text }) => `${step}\t${text}\n`).join(""));
    return [
      h(
        "div.toolbar",
        {},
        input({
          type: "search",
          "aria-label": "Search the log",
          placeholder: "Search the log",
          value: sought,
          oninput,
        }),
        h(
          "span.muted",
          {},
          count(lines.length, "line"),
          isBehind() && " so far",
          log.dropped > 0 && `; the ${count(log.dropped, "line")} before are left to \`stepwell logs\``,
        ),
        button("Download", download),
      ),
      logPages(`log ${chosen} ${sought}`, lines),
    ];
  };
}
