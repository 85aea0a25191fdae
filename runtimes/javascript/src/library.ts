/** What a script can import. */

import assert from "node:assert";
import buffer from "node:buffer";
import events from "node:events";
import path from "node:path";
import querystring from "node:querystring";
import url from "node:url";
import util from "node:util";
import * as stepwell from "stepwell";
import crypto from "./crypto.ts";
import fs from "./fs.ts";
import promises from "./fs-promises.ts";
import process from "./process.ts";

const timers = {
  setTimeout: <T>(delay?: number, value?: T) => new Promise((resolve) => setTimeout(resolve, delay, value)),
};

const modules = new Map<string, object>(
  Object.entries({
    assert,
    "assert/strict": assert.strict,
    buffer,
    crypto,
    events,
    fs,
    "fs/promises": promises,
    path,
    process,
    querystring,
    stepwell,
    "timers/promises": timers,
    url,
    util,
  }),
);

export function library(name: string): object {
  const found = modules.get(String(name).replace(/^node:/, ""));
  if (found) return found;
  const known = [...modules.keys()].join(", ");
  const message = `there is no module \`${name}\`; a script has \`fetch\` for HTTP, and can import ${known}`;
  throw stepwell.StepError.permanent("script-invalid", message);
}

/** Stands for `import(…)`. */
library.later = async (name: string): Promise<object> => ({ default: library(name), ...library(name) });
/** Stands for `import.meta`. */
library.meta = { url: "file:///script.js", main: false };
