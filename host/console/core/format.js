// Numbers and times for people.

const NUMBER = new Intl.NumberFormat("en");
const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** @param {number} value */
export const number = (value) => NUMBER.format(value);

/** @param {number} value @param {string} noun @param {string} [plural] */
export const count = (value, noun, plural = `${noun}s`) => `${number(value)} ${value === 1 ? noun : plural}`;

/** @param {string} time */
export const date = (time) => DATE.format(new Date(time));

/** @param {number} value */
export const figure = (value) => String(Number(value.toPrecision(6)));

/** @param {string} text */
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {string} text @param {number} most */
export const clip = (text, most) => (text.length > most ? `${text.slice(0, most)}…` : text);

/** @param {number} millis */
export function duration(millis) {
  const seconds = Math.round(millis / 1000);
  if (millis < 1000) return `${Math.max(0, Math.round(millis))} ms`;
  if (seconds < 60) return `${(millis / 1000).toFixed(1)} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  if (seconds < 172_800) return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
  return `${Math.floor(seconds / 86_400)} days`;
}

/** @param {string} time */
export function relative(time) {
  const minutes = (Date.now() - Date.parse(time)) / 60_000;
  const span = Math.floor(Math.abs(minutes));
  if (span < 1) return minutes < -0.1 ? "within a minute" : "just now";
  const text =
    span < 60
      ? `${span} min`
      : span < 2880
        ? `${Math.floor(span / 60)} h`
        : `${Math.floor(span / 1440)} days`;
  return minutes < 0 ? `in ${text}` : `${text} ago`;
}

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}
