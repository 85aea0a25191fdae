/** The module `javascript`: it runs the script that a plan gives. */

import "./globals.ts";
import { source } from "stepwell:step/script@0.1.0";
import { type Eventually, execute } from "./execution.ts";
import { start } from "./process.ts";
import { load } from "./script.ts";

// The engine compiles a function when it is first called. Calling each now leaves it compiled in the snapshot.
for (const sample of [
  "export function main(input) { return input }",
  "export default async (input) => input",
]) {
  await execute(() => load(sample), '{"a":[1,""]}');
}

export function run(input: string): Eventually<string> {
  start();
  return execute(() => load(source()), input);
}
