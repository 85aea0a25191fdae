// Line icons on a grid of 16.

import { h } from "../core/dom.js";

const RING = "M8 1.75a6.25 6.25 0 1 0 .01 0";

const PATHS = {
  runs: "M2 3.5h6M5 8h7M9 12.5h5",
  inbox: "M2 9l1.7-6h8.6L14 9v4H2zM2 9h3.5l1 1.8h3l1-1.8H14",
  modules: "M8 1.8l5.5 3v6.4l-5.5 3-5.5-3V4.8zM2.5 4.8l5.5 3 5.5-3M8 7.8v6.4",
  metrics: "M2 2v12h12M5 10.5l2.7-3.5 2.3 2 3.5-5",
  schedules: "M2.5 3.5h11v10h-11zM2.5 6.8h11M5.3 2v3M10.7 2v3",
  audit: "M8 1.8l5.2 1.9v4c0 3-2.1 5.3-5.2 6.5C4.9 13 2.8 10.7 2.8 7.7v-4zM5.8 8l1.6 1.6 2.9-3.2",
  good: `${RING}M5.3 8.2l1.9 1.9 3.5-4`,
  bad: `${RING}M5.8 5.8l4.4 4.4M10.2 5.8l-4.4 4.4`,
  busy: "M8 1.75A6.25 6.25 0 1 1 1.75 8",
  clock: `${RING}M8 4.7V8l2.2 1.4`,
  ask: `${RING}M6.5 6v4M9.5 6v4`,
  doubt: "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.01",
  idle: RING,
  off: `${RING}M5.3 8h5.4`,
  close: "M4 4l8 8M12 4l-8 8",
  theme: `${RING}M8 1.75v12.5M8 5h5.3M8 8h6.2M8 11h5.3`,
  leave: "M6.5 2.5h-4v11h4M6 8h8M11 5l3 3-3 3",
  logs: "M2.5 4.5L6 8l-3.5 3.5M8 12h5.5",
  send: "M14 2L2 6.8l5 2.2 2.2 5zM14 2L7 9",
  file: "M3.5 1.8h5.5l3.5 3.5v8.9h-9zM9 1.8v3.5h3.5",
  folder: "M1.8 3h4.4l1.5 2h6.5v8H1.8z",
  download: "M8 2v8M4.8 7L8 10.2 11.2 7M2.5 13.5h11",
  layers: "M8 2l6 3.3-6 3.3-6-3.3zM2 10.2l6 3.3 6-3.3",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export function icon(name) {
  return h(
    "svg.icon",
    { viewBox: "0 0 16 16", "aria-hidden": true, "data-icon": name },
    h("path", { d: PATHS[name] }),
  );
}
