/** Native programs that the operator registered. A call is an effect. */

import * as host from "stepwell:step/tools@0.1.0";
import { StepError } from "./error.ts";

/** What a tool left when it exited. */
export interface Reply {
  exitCode: number;
  stdout: Uint8Array;
  stderr: Uint8Array;
  /** Stdout, as UTF-8. */
  readonly text: string;
}

/**
 * Runs a tool, with at most one argument after its fixed ones.
 *
 * Throws `tool-denied` (permanent) if the step has no grant for it, and `tool-refused` (retryable) if it did
 * not start. An exit code other than 0 is not an error.
 */
export function call(name: string, argument?: string, stdin: Uint8Array | string = ""): Reply {
  try {
    const reply = host.call(
      name,
      argument,
      typeof stdin === "string" ? new TextEncoder().encode(stdin) : stdin,
    );
    return {
      ...reply,
      get text() {
        return new TextDecoder().decode(reply.stdout);
      },
    };
  } catch (error) {
    const { payload } = error as { payload?: host.CallError };
    if (!payload) throw error;
    throw new StepError(`tool-${payload.tag}`, payload.val, { retry: payload.tag === "refused" });
  }
}
