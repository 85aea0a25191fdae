// The address: `#/SECTION[/ID][?PARAMS]`.

/** @typedef {Record<string, string | undefined>} Params */

export function route() {
  const [, path = "", query = ""] = /^#?\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  const [section, id = ""] = path.split("/");
  return { path, section: section || "runs", id, params: new URLSearchParams(query) };
}

/** @param {string} name */
export function param(name) {
  return route().params.get(name) ?? "";
}

/** The address of a page in the current namespace. @param {string} path @param {Params} [params] */
export function link(path, params = {}) {
  const given = Object.entries({ namespace: param("namespace"), ...params }).filter(([, value]) => value);
  const query = new URLSearchParams(/** @type {string[][]} */ (given)).toString();
  return `#/${path}${query && "?"}${query}`;
}

/** The current address, with some parameters changed. @param {Params} params */
export function here(params) {
  return link(route().path, { ...Object.fromEntries(route().params), ...params });
}

/** @param {string} address */
export function go(address) {
  location.hash = address;
}
