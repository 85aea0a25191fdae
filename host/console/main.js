// Which page is open, for whom.

import { api, problemOf } from "./core/api.js";
import { h } from "./core/dom.js";
import { route } from "./core/router.js";
import { focusHeading, forgetPointer, mount, redraw } from "./core/screen.js";
import { session, signIn } from "./core/session.js";
import { applyTheme } from "./core/theme.js";
import { signInPage } from "./pages/sign-in.js";
import { closeDialog } from "./parts/dialog.js";
import { forgetPages } from "./parts/paging.js";
import { openPage, shell } from "./shell.js";

/** The parameters that choose within a page. A change of any other opens the page anew. */
const WITHIN = ["tab", "step", "by", "best", "against"];

let page = { id: "", end: new AbortController(), view: () => h("div") };
let place = "";

function navigate() {
  const { path, params } = route();
  for (const name of WITHIN) params.delete(name);
  const id = `${session.me?.actor} ${path}?${params}`;
  closeDialog();
  if (id !== page.id) {
    page.end.abort();
    forgetPages();
    forgetPointer();
    const end = new AbortController();
    page = { id, end, view: session.me ? shell(openPage(end.signal)) : signInPage() };
  }
  redraw();
  const next = `${session.me?.actor} ${path} ${params.get("before")}`;
  if (next !== place && session.me) {
    scrollTo(0, 0);
    focusHeading();
  }
  place = next;
}

applyTheme();
mount(() => page.view());
if (session.token) {
  try {
    signIn(session.token, await api("me", { namespace: "" }));
  } catch (cause) {
    session.ended ||= problemOf(cause).message;
  }
}
addEventListener("hashchange", navigate);
addEventListener("session", navigate);
navigate();
