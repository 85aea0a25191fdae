/** Calls `main`, and turns its end into an output or a failure. */

import { StepError } from "stepwell";
import type { Failure } from "stepwell:step/types@0.1.0";
import { Exit } from "./process.ts";
import { describe } from "./stack.ts";

export type Eventually<T> = T | Promise<T>;
export type Main = (input: unknown) => unknown;

let crash: (error: unknown) => void = console.error;

/** Makes an exception in a callback end the step, as it would end a Node.js process. The engine would trap. */
export function guarded(callback: (...values: unknown[]) => void) {
  return (...values: unknown[]): void => {
    try {
      callback(...values);
    } catch (error) {
      crash(error);
    }
  };
}

export function findMain(exported: unknown): Main | undefined {
  if (typeof exported === "function") return exported as Main;
  const { main, default: fallback } = (exported ?? {}) as Record<string, unknown>;
  return [main, fallback].find((candidate): candidate is Main => typeof candidate === "function");
}

/** Promises would double the cost of a small step, so one that makes none meets none. */
export function andThen<T, U>(value: Eventually<T>, next: (value: T) => Eventually<U>): Eventually<U> {
  const thenable = typeof (value as Partial<Promise<T>> | null | undefined)?.then === "function";
  return thenable ? Promise.resolve(value).then(next) : next(value as T);
}

export function execute(load: () => Eventually<Main>, input: string): Eventually<string> {
  try {
    const output = andThen(load(), (main) => andThen(main(JSON.parse(input)), write));
    if (typeof output === "string") return output;
    return new Promise<string>((resolve, reject) => {
      crash = reject;
      output.then(resolve, reject);
    }).catch(fail);
  } catch (error) {
    return fail(error);
  }
}

function fail(error: unknown): string {
  if (error instanceof Exit && error.status === 0) return "null";
  const { code, message, retry } = explain(error);
  // The bindings return an error's `payload` as the failure.
  const payload: Failure = {
    code: String(code),
    message: String(message).toWellFormed(),
    retry: Boolean(retry),
  };
  throw Object.assign(new Error(message), { payload });
}

function write(output: unknown): string {
  try {
    return JSON.stringify(output) ?? "null";
  } catch (cause) {
    throw StepError.permanent("output-invalid", String(cause));
  }
}

function explain(error: unknown): Failure {
  if (error instanceof StepError) return error;
  if (error instanceof Exit)
    return { code: "exit", message: `it called process.exit(${error.status})`, retry: true };
  const message = describe(error);
  console.error(message);
  return { code: "exception", message, retry: true };
}
