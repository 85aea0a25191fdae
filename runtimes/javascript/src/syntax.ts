/** Rewrites `import` and `export`, which the engine cannot evaluate. Every line keeps its number. */

import {
  type ImportDeclaration,
  type ModuleDeclaration,
  type Node,
  parse,
  type Token,
  tokTypes,
} from "acorn";

/** Names that the rewritten code uses, and that its surroundings must define. */
export const IMPORT = "__stepwellImport";
export const MODULE = "__stepwellModule";

const EXPORTS_OF_MAIN = [
  ["export ", "function main("],
  ["export ", "async function main("],
  ["export ", "const main "],
  ["export default ", "function main("],
  ["export default ", "async function main("],
] as const;

interface Edit {
  start: number;
  end: number;
  text: string;
}

/** The commonest rewrite, with no parser. Before any backtick, a line cannot begin inside a string. */
export function withoutExportOfMain(source: string): string {
  for (const [keywords, declaration] of EXPORTS_OF_MAIN) {
    const at = source.indexOf(keywords + declaration);
    if (at < 0 || source.lastIndexOf("`", at) >= 0) continue;
    const before = source.slice(0, at);
    if (at === 0 || (before.endsWith("\n") && !before.trimEnd().endsWith("\\"))) {
      return before + ";".padEnd(keywords.length) + source.slice(at + keywords.length);
    }
  }
  return source;
}

export function asFunctionBody(source: string): string {
  const tokens: Token[] = [];
  const program = parse(source, { ecmaVersion: "latest", sourceType: "module", onToken: tokens });
  const slice = ({ start, end }: Node) => source.slice(start, end);
  const edits: Edit[] = source.startsWith("#!") ? [{ start: 0, end: 2, text: "//" }] : [];
  // Imports are hoisted, and exports are read once the body has run.
  let [before, after] = ["", ""];
  for (const node of program.body as ModuleDeclaration[]) {
    const { start, end } = node;
    if (node.type === "ImportDeclaration") {
      before += bindings(node, slice);
      edits.push({ start, end, text: ";" });
    } else if (node.type === "ExportDefaultDeclaration") {
      const { declaration } = node;
      const name = declaration.type.endsWith("Declaration") && "id" in declaration && declaration.id?.name;
      const keyword = tokens.find((token) => token.start > start && token.type === tokTypes._default);
      edits.push({ start, end: keyword?.end ?? start, text: name ? ";" : `;${MODULE}.exports.default =` });
      if (name) after += `;${MODULE}.exports.default = ${name}`;
      else edits.push({ start: end, end, text: ";" });
    } else if (node.type === "ExportNamedDeclaration" && !node.source) {
      edits.push({ start, end: node.declaration?.start ?? end, text: ";" });
      for (const { local, exported } of node.specifiers) {
        after += `;Object.assign(${MODULE}.exports, { ${slice(exported)}: ${slice(local)} })`;
      }
    } else if (node.type === "ExportNamedDeclaration" || node.type === "ExportAllDeclaration") {
      edits.push({ start, end, text: ";" });
    }
  }
  return `${before}${apply(source, [...edits, ...importExpressions(tokens)])}\n${after}`;
}

function bindings({ specifiers, source }: ImportDeclaration, slice: (node: Node) => string): string {
  const from = slice(source);
  const declarations = specifiers.map((specifier) =>
    specifier.type === "ImportSpecifier"
      ? `const { ${slice(specifier.imported)}: ${specifier.local.name} } = ${IMPORT}(${from});`
      : `const ${specifier.local.name} = ${IMPORT}(${from});`,
  );
  return declarations.join("");
}

/** `import(…)` and `import.meta`. */
function importExpressions(tokens: Token[]): Edit[] {
  return tokens.flatMap(({ type, start, end }, at) => {
    if (type !== tokTypes._import || tokens[at - 1]?.type === tokTypes.dot) return [];
    const next = tokens[at + 1]?.type;
    if (next === tokTypes.parenL) return [{ start, end, text: `${IMPORT}.later` }];
    return next === tokTypes.dot ? [{ start, end, text: IMPORT }] : [];
  });
}

function apply(source: string, edits: Edit[]): string {
  let [result, done] = ["", 0];
  for (const { start, end, text } of edits.sort((a, b) => a.start - b.start || a.end - b.end)) {
    const blank = source.slice(start, end).replace(/[^\n]/g, " ");
    result += source.slice(done, start) + text + blank.replace(new RegExp(`^ {0,${text.length}}`), "");
    done = end;
  }
  return result + source.slice(done);
}
