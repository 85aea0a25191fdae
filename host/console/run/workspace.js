// Browsing a run's own folder, and downloading from it.

import { api, problemOf, request, save } from "../core/api.js";
import { h } from "../core/dom.js";
import { Live } from "../core/live.js";
import { param } from "../core/router.js";
import { redraw } from "../core/screen.js";
import { loaded } from "../parts/basics.js";
import { tell } from "../parts/dialog.js";
import { icon } from "../parts/icons.js";
import { paged, spelt } from "../parts/paging.js";

/** @param {AbortSignal} signal @param {string} path */
export function workspace(signal, path) {
  let wanted = "";
  /** @type {Live<{folder: string, entries: string[]}> | undefined} */
  let listing;

  async function list() {
    const folder = wanted;
    if (listing?.value && param("tab") !== "files") return listing.value;
    try {
      /** @type {{entries: string[]}} */
      const { entries } = await api(`${path}/files`, { query: { path: folder }, signal });
      return { folder, entries };
    } catch (cause) {
      // The folder is made when a step first needs it.
      if (problemOf(cause).code === "not-found") return { folder, entries: [] };
      throw cause;
    }
  }

  /** @param {string} folder */
  function enter(folder) {
    wanted = folder;
    void listing?.load(redraw);
  }

  /** @param {string} folder @param {string} name */
  async function download(folder, name) {
    try {
      save(name, await (await request(`${path}/files`, { query: { path: folder + name } })).blob());
    } catch (cause) {
      tell(problemOf(cause).message, "bad");
    }
  }

  /** @param {string} folder @param {string} name */
  function entry(folder, name) {
    const isFolder = name.endsWith("/");
    const onclick = () => (isFolder ? enter(folder + name) : download(folder, name));
    return h(
      "li",
      { key: folder + name },
      h(
        "button.entry",
        { onclick },
        icon(isFolder ? "folder" : "file"),
        h("code", {}, spelt(name)),
        !isFolder && icon("download"),
      ),
    );
  }

  /** @param {import("./feed.js").Whole} whole */
  return ({ graph }) => {
    if (!graph.plan.steps.some((step) => step.grants?.workspace)) return undefined;
    listing ??= new Live(signal, 3000, list);
    return loaded(listing, ({ folder, entries }) =>
      h(
        "section.workspace",
        { "aria-label": "Workspace" },
        h("h3", {}, "Workspace ", h("code.muted", {}, spelt(`/work/${folder}`))),
        paged(`workspace ${folder}`, entries, 100, "files", (some) =>
          h(
            "ul",
            {},
            folder &&
              h(
                "li",
                {},
                h(
                  "button.entry",
                  { onclick: () => enter(folder.replace(/[^/]*\/$/, "")) },
                  icon("folder"),
                  "Up one folder",
                ),
              ),
            some.map((name) => entry(folder, name)),
          ),
        ),
        !entries.length && h("p.muted", {}, "It is empty."),
      ),
    );
  };
}
