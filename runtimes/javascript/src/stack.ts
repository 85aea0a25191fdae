/** Words an exception, with the lines of the author's own code. */

/** What a script is called in a stack. */
export const SCRIPT = "script.js";

const MAX_FRAMES = 20;
const MAX_CAUSES = 4;

declare global {
  /** In a project: the file and line that each line of the bundle came from. `bundle.mjs` defines it. */
  var __stepwellOrigins: Record<string, string> | undefined;
}

export function describe(error: unknown, depth = 0): string {
  if (!(error instanceof Error)) return `${show(error)} was thrown`;
  const frames = (error.stack ?? "").split("\n").flatMap(ownFrame).slice(0, MAX_FRAMES);
  const caused = depth < MAX_CAUSES && error.cause !== undefined;
  const cause = caused ? [`Caused by ${describe(error.cause, depth + 1)}`] : [];
  return [`${error.name}: ${error.message}`.slice(0, 2000), ...frames, ...cause].join("\n");
}

function ownFrame(frame: string): string[] {
  const [, name, file, line = ""] = /^(?:async\*)?(.*?)[/<]*@(.*):(\d+):\d+$/.exec(frame) ?? [];
  const place = file === SCRIPT ? `${file}:${line}` : globalThis.__stepwellOrigins?.[line];
  if (!place) return [];
  return [name ? `    at ${name} (${place})` : `    at ${place}`];
}

function show(value: unknown): string {
  try {
    return JSON.stringify(value) ?? String(value);
  } catch {
    return `a value of type ${typeof value}`;
  }
}
