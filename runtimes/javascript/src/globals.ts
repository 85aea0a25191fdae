/** Brings the globals close to those of Node.js. The bundler does so only for code that it sees. */

import { Buffer } from "node:buffer";
import { format } from "node:util";
// The engine has no Unicode tables. This defines `String.prototype.normalize`.
import "unorm";
import { guarded } from "./execution.ts";
import process from "./process.ts";
import { describe } from "./stack.ts";

function guard(schedule: (callback: () => void, ...rest: never[]) => unknown) {
  return (callback: () => void, ...rest: never[]) => schedule(guarded(callback), ...rest);
}

Object.assign(globalThis, {
  Buffer,
  process,
  global: globalThis,
  setTimeout: guard(globalThis.setTimeout),
  setInterval: guard(globalThis.setInterval),
  setImmediate: (callback: () => void, ...values: unknown[]) => globalThis.setTimeout(callback, 0, ...values),
  clearImmediate: clearTimeout,
});

for (const level of ["debug", "error", "info", "log", "warn"] as const) {
  const write = console[level].bind(console);
  console[level] = (...values: unknown[]) =>
    write(format(...values.map((value) => (value instanceof Error ? describe(value) : value))));
}
