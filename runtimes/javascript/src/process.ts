/** `node:process`. The host is asked only on first use, since it cannot be asked while a step is built. */

import { getArguments, getEnvironment } from "wasi:cli/environment@0.2.12";
import { getStderr } from "wasi:cli/stderr@0.2.12";

/** What `exit` throws. */
export class Exit {
  constructor(readonly status: number) {}
}

/** The most that `blockingWriteAndFlush` takes. */
const WRITE_SIZE = 4096;

let started = false;
let variables: Record<string, string> | undefined;
let stream: ReturnType<typeof getStderr> | undefined;

/** Until this is called, the environment is empty. */
export function start(): void {
  started = true;
}

function live(): Record<string, string> {
  if (started) variables ??= Object.fromEntries(getEnvironment());
  return variables ?? {};
}

export const env: Record<string, string | undefined> = new Proxy(
  {},
  {
    get: (_, name) => Reflect.get(live(), name),
    set: (_, name, value) => Reflect.set(live(), name, String(value)),
    has: (_, name) => name in live(),
    deleteProperty: (_, name) => Reflect.deleteProperty(live(), name),
    ownKeys: () => Reflect.ownKeys(live()),
    getOwnPropertyDescriptor: (_, name) => Reflect.getOwnPropertyDescriptor(live(), name),
  },
);

export const stderr = {
  isTTY: false,
  write(data: string | Uint8Array): boolean {
    const bytes = typeof data === "string" ? new TextEncoder().encode(data) : data;
    stream ??= getStderr();
    for (let at = 0; at < bytes.length; at += WRITE_SIZE) {
      stream.blockingWriteAndFlush(bytes.slice(at, at + WRITE_SIZE));
    }
    return true;
  },
};
export const stdout = stderr;
export const platform = "wasi";

export function cwd(): string {
  return "/";
}

export function exit(status = 0): never {
  throw new Exit(status);
}

export function nextTick(callback: (...values: unknown[]) => void, ...values: unknown[]): void {
  queueMicrotask(() => callback(...values));
}

export default {
  env,
  stdout,
  stderr,
  platform,
  cwd,
  exit,
  nextTick,
  versions: {},
  /** As in Node.js, the step's `args` start at index 2. */
  get argv(): string[] {
    return started ? ["stepwell", ...getArguments()] : [];
  },
};
