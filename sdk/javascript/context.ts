/** What a step can learn about its attempt, and tell about its work. */

import * as context from "stepwell:step/context@0.1.0";
import { StepError } from "./error.ts";

/**
 * Why the attempt before this one failed. Until the step's last recorded effect has been replayed, this
 * answers as it did when that effect was made.
 */
export function previousError(): StepError | undefined {
  const failure = context.previousError();
  return failure && new StepError(failure.code, failure.message, { retry: failure.retry });
}

/** Says how far the work has come, from 0 to 1. */
export function progress(fraction: number, message = ""): void {
  context.progress(Number(fraction), String(message));
}

/** Reports a number. The last value under a name is kept with the step's result. */
export function metric(name: string, value: number): void {
  context.metric(String(name), Number(value));
}
