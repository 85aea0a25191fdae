// What surrounds every page: the sections, the namespace, and who is signed in.

import { api } from "./core/api.js";
import { h } from "./core/dom.js";
import { isOffline } from "./core/live.js";
import { go, link, route } from "./core/router.js";
import { focusHeading, redraw } from "./core/screen.js";
import { may, namespace, session, signOut } from "./core/session.js";
import { toggleTheme } from "./core/theme.js";
import { auditPage } from "./pages/audit.js";
import { inboxCount, inboxPage } from "./pages/inbox.js";
import { metricsPage } from "./pages/metrics.js";
import { modulesPage } from "./pages/modules.js";
import { runsPage } from "./pages/runs.js";
import { schedulesPage } from "./pages/schedules.js";
import { empty, field, heading, input } from "./parts/basics.js";
import { ask, dialog, toast } from "./parts/dialog.js";
import { icon } from "./parts/icons.js";
import { runPage } from "./run/page.js";

/** @typedef {() => import("./core/dom.js").Child} Page */

/** @type {{name: import("./parts/icons.js").IconName, label: string, open: (signal: AbortSignal) => Page, needs?: string}[]} */
const SECTIONS = [
  {
    name: "runs",
    label: "Runs",
    open: (signal) => (route().id ? runPage(signal, route().id) : runsPage(signal)),
  },
  { name: "inbox", label: "Inbox", open: inboxPage },
  { name: "metrics", label: "Metrics", open: metricsPage },
  { name: "modules", label: "Modules", open: modulesPage },
  { name: "schedules", label: "Schedules", open: schedulesPage },
  { name: "audit", label: "Audit", open: auditPage, needs: "oversee" },
];

const sections = () => SECTIONS.filter(({ needs }) => !needs || may(needs));

/** @param {AbortSignal} signal Aborted when the page is left. */
export function openPage(signal) {
  const section = sections().find(({ name }) => name === route().section);
  document.title = `${route().id || (section?.label ?? "No such page")} · Stepwell`;
  const missing = () => [
    heading("No such page", ""),
    h(
      "div.card",
      {},
      empty("off", "Nothing is here for this token", h("a", { href: link("runs") }, "Go to the runs")),
    ),
  ];
  return { content: section?.open(signal) ?? missing, waiting: inboxCount(signal) };
}

function switchNamespace() {
  ask({
    title: "Switch namespace",
    verb: "Switch",
    body: () =>
      field("Namespace", input({ name: "name", placeholder: session.me?.namespace, autofocus: true })),
    act: async ({ name = "" }) => {
      await api("me", { namespace: name.trim() });
      go(link(route().section, { namespace: name.trim() }));
      return undefined;
    },
  });
}

/** @param {string} waiting */
function navigation(waiting) {
  return h(
    "nav.sections",
    { "aria-label": "Sections" },
    sections().map(({ name, label }) =>
      h(
        "a",
        { href: link(name), "aria-current": name === route().section && "page" },
        icon(name),
        h("span", {}, label),
        name === "inbox" && waiting && h("span.count", {}, waiting),
      ),
    ),
  );
}

function account() {
  const { actor = "", role, all_namespaces } = session.me ?? {};
  const tool = (
    /** @type {"theme" | "leave"} */ name,
    /** @type {string} */ label,
    /** @type {() => void} */ onclick,
  ) => h("button.plain", { "aria-label": label, title: label, onclick }, icon(name));
  const current = [icon("layers"), h("span", {}, namespace())];
  return h(
    "div.account",
    {},
    all_namespaces
      ? h(
          "button.namespace",
          { "aria-label": `Switch namespace from ${namespace()}`, onclick: switchNamespace },
          current,
          h("small", {}, "Switch"),
        )
      : h("div.namespace", { title: "Namespace" }, current),
    h("div.who", {}, h("strong", {}, actor.replace(/^token:/, "")), h("small", {}, role)),
    tool("theme", "Switch between light and dark", toggleTheme),
    tool("leave", "Sign out", () => signOut()),
  );
}

/** @param {ReturnType<typeof openPage>} page */
export function shell({ content, waiting }) {
  return () =>
    h(
      "div.shell",
      {},
      h("button.skip.button", { onclick: focusHeading }, "Skip to the content"),
      h(
        "aside.side",
        {},
        h("a.brand", { href: link("runs") }, h("img", { src: "console/logo.svg", alt: "" }), "Stepwell"),
        navigation(waiting()),
        account(),
      ),
      h("main", { key: route().path }, content()),
      h(
        "div.news",
        { role: "status" },
        isOffline() && h("span.pill", { "data-tone": "bad" }, "The server does not answer. Trying again…"),
        h("button.pill.held", { "data-tone": "busy", onclick: redraw }, "Show updates"),
      ),
      toast(),
      dialog(),
    );
}
