// JSON that keeps the digits of integers beyond 2^53, such as an account's number in an approval.

const LONG_INTEGER = /(?:^|[:,[])\s*-?\d{16,}\s*(?:$|[,\]}])/;

/** @type {((text: string) => unknown) | undefined} */
const raw = Reflect.get(JSON, "rawJSON");

/** @param {string} text @returns {unknown} */
export function parseJson(text) {
  // A reviver makes parsing several times slower.
  if (!raw || !LONG_INTEGER.test(text)) return JSON.parse(text);
  /** @param {string} _key @param {unknown} value @param {{source?: string}} [context] */
  const keep = (_key, value, { source = "" } = {}) =>
    /^-?\d{16,}$/.test(source) && !Number.isSafeInteger(value) ? raw(source) : value;
  return JSON.parse(text, keep);
}

/** @type {WeakMap<object, string>} */
const printed = new WeakMap();

/** A string as it is, and anything else as indented JSON. @param {unknown} value */
export function pretty(value) {
  if (typeof value !== "object" || value === null) return String(value);
  const text = printed.get(value) ?? JSON.stringify(value, null, 2);
  printed.set(value, text);
  return text;
}
