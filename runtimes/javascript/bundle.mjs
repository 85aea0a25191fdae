// How jco bundles a step. `STEPWELL_STEP` is a project's entry, and is empty for the runner.
import { createRequire, SourceMap } from "node:module";
import { dirname, join, relative } from "node:path";
import { env } from "node:process";

const here = (path) => join(import.meta.dirname, path);
const toolchain = createRequire(join(env.STEPWELL_TOOLCHAIN, "package.json"));

const modules = new Map([
  ["stepwell", here("../sdk/index.ts")],
  ["stepwell-project", env.STEPWELL_STEP],
  ["crypto", here("src/crypto.ts")],
  ["fs", here("src/fs.ts")],
  ["fs/promises", here("src/fs-promises.ts")],
  ["process", here("src/process.ts")],
]);

function resolveId(id, importer) {
  if (importer?.startsWith(here("src")) && /^(acorn|unorm|@noble\/)/.test(id)) return toolchain.resolve(id);
  // `src/crypto.ts` adds to jco's module of the same name.
  if (importer === modules.get(id.replace(/^node:/, ""))) return undefined;
  return modules.get(id.replace(/^node:/, ""));
}

/** Appends to the bundle where each of the project's own lines came from, for `src/stack.ts`. */
function generateBundle(_, bundle) {
  const chunk = Object.values(bundle).find(({ type }) => type === "chunk");
  const [map, project, origins] = [new SourceMap(chunk.map), dirname(env.STEPWELL_STEP), {}];
  chunk.code.split("\n").forEach((text, line) => {
    const { originalSource, originalLine, generatedLine } = map.findEntry(line, text.search(/\S/));
    const file = generatedLine === line ? relative(project, originalSource) : "..";
    if (!file.startsWith("..")) origins[line + 1] = `${file}:${originalLine + 1}`;
  });
  chunk.code += `\nglobalThis.__stepwellOrigins = ${JSON.stringify(origins)};`;
  delete bundle[chunk.sourcemapFileName];
}

export default {
  external: [/^stepwell:/],
  // jco's own `node:fs` and `node:process` call a Node.js host, which a step does not have.
  plugins: [{ name: "stepwell", resolveId }, env.STEPWELL_STEP && { name: "origins", generateBundle }],
  output: {
    sourcemap: Boolean(env.STEPWELL_STEP) && "hidden",
    sourcemapPathTransform: (source, map) => join(dirname(map), source),
  },
  transform: { target: "es2024", inject: { process: [modules.get("process"), "default"] } },
};
