/** Evaluates a script, whether it is written as plain code, as CommonJS or as an ES module. */

import { StepError } from "stepwell";
import { andThen, type Eventually, findMain, type Main } from "./execution.ts";
import { library } from "./library.ts";
import { SCRIPT } from "./stack.ts";
import { asFunctionBody, IMPORT, MODULE, withoutExportOfMain } from "./syntax.ts";

type Module = { exports: unknown };
type Body = (module: Module, exports: unknown, require: typeof library) => unknown;

// Called under another name, `eval` sees only the global scope.
const evaluate = globalThis.eval;

/** The source stays on its own lines. The inner block lets it declare a `require` or a `module` of its own. */
function compile(source: string): Body {
  const kind = source.includes("await") ? "async function" : "function";
  const head = `(${kind} (module, exports, require) { const ${MODULE} = module, ${IMPORT} = require; {`;
  const tail = `;return typeof main === "function" ? main : undefined }})`;
  return evaluate(`${head}${source}\n${tail}\n//# sourceURL=${SCRIPT}`);
}

/** The parser, and even a regular expression, costs more than a small script, so few scripts meet either. */
function prepare(source: string): Body {
  if (!source.includes("import") || !/\bimport\s*\(/.test(source)) {
    try {
      return compile(withoutExportOfMain(source));
    } catch {
      // It is a module, or has a mistake. The parser tells which.
    }
  }
  try {
    return compile(asFunctionBody(source));
  } catch (error) {
    const { message, loc } = error as { message: string; loc?: { line: number; column: number } };
    const place = loc ? `\n    at ${SCRIPT}:${loc.line}:${loc.column + 1}` : "";
    throw StepError.permanent(
      "script-invalid",
      `SyntaxError: ${message.replace(/ \(\d+:\d+\)$/, "")}${place}`,
    );
  }
}

export function load(source: string): Eventually<Main> {
  const module: Module = { exports: {} };
  return andThen(prepare(source)(module, module.exports, library), (declared) => {
    const main = findMain(declared) ?? findMain(module.exports);
    if (!main) throw StepError.permanent("script-invalid", "the script must define `function main(input)`");
    return main;
  });
}
