/** The entry of a project. All but `run` happens while the project is built. */

import "./globals.ts";
import * as project from "stepwell-project";
import { type Eventually, execute, findMain } from "./execution.ts";
import { start } from "./process.ts";

const exported: Record<string, unknown> = { ...project };
const step = findMain(exported) ?? refuse();

function refuse(): never {
  throw new Error("the step must export `function main(input)`");
}

// `stepwell build` looks for this line in what jco prints.
console.log(`stepwell-manifest ${JSON.stringify(exported.manifest ?? {})}`);

export function run(input: string): Eventually<string> {
  start();
  return execute(() => step, input);
}
