// Asking for a token.

import { api, problemOf } from "../core/api.js";
import { h } from "../core/dom.js";
import { capital } from "../core/format.js";
import { redraw } from "../core/screen.js";
import { session, signIn } from "../core/session.js";
import { field, input, notice, submitted } from "../parts/basics.js";

export function signInPage() {
  let refusal = session.ended;
  let isNew = true;
  document.title = "Sign in · Stepwell";

  /** @param {Record<string, string>} fields */
  async function tryToken(fields) {
    const token = fields.token?.trim() ?? "";
    try {
      if (!/^[!-~]+$/.test(token)) throw new Error("that is not a token");
      signIn(token, await api("me", { token, namespace: "" }));
    } catch (cause) {
      refusal = problemOf(cause).message;
      redraw();
    }
  }

  const after = (/** @type {HTMLElement} */ element) => {
    if (isNew) queueMicrotask(() => element.focus());
    isNew = false;
  };

  return () =>
    h(
      "main.sign-in",
      {},
      h(
        "form.card.stack",
        { onsubmit: submitted(tryToken) },
        h("img", { src: "console/logo.svg", alt: "" }),
        h("h1", { tabindex: -1 }, "Sign in to Stepwell"),
        h("p.muted", {}, "Paste a token. It stays in this tab, and is sent only to this server."),
        field("Token", input({ name: "token", type: "password", required: true, after })),
        refusal && h("div", { role: "alert" }, notice("bad", capital(refusal))),
        h("button.button", { "data-look": "primary" }, "Sign in"),
        h("p.muted", {}, "To make one, on the server's machine:"),
        h("pre.command", {}, "stepwell token add NAME --role operator"),
      ),
    );
}
