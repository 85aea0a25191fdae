/** Write Stepwell steps in JavaScript or TypeScript. HTTP is the standard `fetch`, and files are `node:fs`. */

export { metric, previousError, progress } from "./context.ts";
export { StepError } from "./error.ts";
export { success } from "./http.ts";
export type { Grants, Manifest, Schema } from "./manifest.ts";
export * as tools from "./tools.ts";
