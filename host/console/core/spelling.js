// Spelling out characters that hide or reorder text. The sets are those of the command line's `is_unsafe` and `spelt_out`.

const HIDDEN = String.raw`\u00ad\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f\ufeff\u{e0000}-\u{e007f}`;
const BLANK = String.raw`\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200c\u200d\u2800\u3164\ufe00-\ufe0f\uffa0\ufff0-\ufffb\u{1bca0}-\u{1bca3}\u{1d173}-\u{1d17a}\u{e0000}-\u{e0fff}`;
const UNSAFE = new RegExp(String.raw`(?![\n\t])[\p{Cc}${HIDDEN}]`, "gu");
// eslint-disable-next-line no-misleading-character-class -- Each joiner and selector is meant on its own.
const UNSEEN = new RegExp(String.raw`((?:(?! )[\p{Cc}\p{White_Space}${HIDDEN}${BLANK}])+)`, "u");

/** @param {string} text */
function spell(text) {
  const unit = (/** @type {string} */ one) => `\\u${one.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return text.replace(/[^]/g, (one) => (one === "\n" ? "\\n" : one === "\t" ? "\\t" : unit(one)));
}

/** For any text. Line breaks and tabs stay. @param {string} text */
export function safe(text) {
  return text.replace(UNSAFE, spell);
}

/** For text that a person answers for. The pieces at odd positions are spelt out. @param {string} line */
export function speltOut(line) {
  return line.split(UNSEEN).map((piece, index) => (index % 2 ? spell(piece) : piece));
}
