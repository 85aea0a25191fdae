// Who is signed in. The token lives only in this tab's session storage.

import { param } from "./router.js";

const KEY = "stepwell.token";

export const session = {
  token: sessionStorage.getItem(KEY) ?? "",
  /** @type {import("./model.js").Identity | undefined} */
  me: undefined,
  /** Why the last token was given up. */
  ended: "",
};

/** @param {string} token @param {import("./model.js").Identity} me */
export function signIn(token, me) {
  sessionStorage.setItem(KEY, token);
  Object.assign(session, { token, me, ended: "" });
  dispatchEvent(new Event("session"));
}

export function signOut(why = "") {
  sessionStorage.removeItem(KEY);
  Object.assign(session, { token: "", me: undefined, ended: why });
  dispatchEvent(new Event("session"));
}

export function namespace() {
  return param("namespace") || (session.me?.namespace ?? "");
}

/** Only for hiding what would be refused: the server decides. @param {string} action */
export function may(action) {
  const { role = "viewer", actions = [], oversees_home = false } = session.me ?? {};
  if (action === "retry" || action === "signal") return role !== "viewer";
  if (action === "pause") return role === "operator";
  if (action === "oversee") return oversees_home;
  return actions.includes(action);
}
