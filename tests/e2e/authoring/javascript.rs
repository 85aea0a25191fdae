//! JavaScript as models write it.

use super::workshop::*;
use crate::support::*;

fn scene() -> Scene {
    with_runtime("javascript", Server::start())
}

#[test]
fn the_usual_globals_and_modules_work() {
    let s = scene();
    s.plan([script(&s, "a", "javascript", include_str!("scripts/library.js"))]);
    let expected = json!({
        "url": "https://a.test/b?q=x+y",
        "subtle": "ba7816bf",
        "hash": "ba7816bf",
        "hmac": "9c196e32",
        "md5": "90015098",
        "sha512": "3926a207",
        "plain": "cafe",
        "base64": ["w6k=", "aGk="],
        "path": "/a/c.txt",
        "format": "1 of two",
        "order": ["soon", "late"],
        "ticks": 3,
        "clone": {"n": 1},
        "files": ["b.txt", "sub", "sub/c.txt"],
        "left": false,
    });
    let run = s.run(0);
    assert_eq!(run.output("a"), &expected);
    s.exits(0, &format!("logs {}", run.id())).mentions("2 rows { ok: true }");
}

#[test]
fn main_is_found_however_it_is_declared() {
    let s = scene();
    let sources = [
        "function main(input) { return 7 }",
        "const main = async () => 7; // the end",
        "export async function main() { return 7 }",
        "export const main = () => 7",
        "export default function () { return 7 }\n[1].length",
        "export default async function run() { return 7 }",
        "const go = () => 7\nexport { go as main }",
        "module.exports = { main: () => 7 }",
        "module.exports = () => 7",
        "exports.main = () => 7; if (require.main === module) throw new Error('ran twice')",
        "#!/usr/bin/env node\nconst seven = await Promise.resolve(7)\nfunction main() { return seven }",
        "function main() { return base('/a/1234567').length }\nimport { basename as base } from 'path'",
        "async function main() { return (await import('node:path')).join('abc', 'def').length }",
        "export function main() { return `\nexport `.length - 1 }",
        "function main() { setTimeout(() => {}, 1e6); return 7 }",
    ];
    s.plan((0..).zip(sources).map(|(at, source)| script(&s, &format!("s{at}"), "javascript", source)));
    let run = s.run(0);
    for (at, source) in sources.iter().enumerate() {
        assert_eq!(run.output(&format!("s{at}")), 7, "{source}");
    }
}

#[test]
fn each_way_to_fail_is_named_with_the_scripts_own_lines() {
    let s = scene();
    let throws = "import {\n  join,\n} from 'path';\nfunction inner(row) {\n  return row.a.b;\n}\n\
                  export async function main() {\n  return inner({});\n}";
    let sources = [
        ("throws", throws),
        ("syntax", "function main() {\n  return 1 +;\n}"),
        ("nameless", "const x = 1"),
        ("package", "import axios from 'axios'; export function main() {}"),
        ("output", "function main() { return 1n }"),
        ("exits", "function main() { process.exit(2) }"),
        ("value", "function main() { throw { reason: 'late' } }"),
        (
            "own",
            "import { StepError } from 'stepwell'\nfunction main() { throw new StepError('declined', 'no funds') }",
        ),
        ("file", "function main() {\n  require('fs').readFileSync('/data/absent')\n}"),
        (
            "timer",
            "function main() {\n  return new Promise(() => setTimeout(() => { throw new Error('late') }))\n}",
        ),
    ];
    s.plan(sources.map(|(id, source)| script(&s, id, "javascript", source)));
    let run = s.run(1);
    for (id, end, words) in [
        ("throws", ("exception", 3), "TypeError: "),
        ("throws", ("exception", 3), "at inner (script.js:5)"),
        ("throws", ("exception", 3), "at main (script.js:8)"),
        ("syntax", ("script-invalid", 1), "at script.js:2:13"),
        ("nameless", ("script-invalid", 1), "function main(input)"),
        ("package", ("script-invalid", 1), "no module `axios`"),
        ("output", ("output-invalid", 1), "BigInt"),
        ("exits", ("exit", 3), "process.exit(2)"),
        ("value", ("exception", 3), r#"{"reason":"late"} was thrown"#),
        ("own", ("declined", 1), "no funds"),
        (
            "file",
            ("exception", 3),
            "ENOENT: no such file or directory, open '/data/absent'\n    at main (script.js:2)",
        ),
        ("timer", ("exception", 3), "Error: late"),
    ] {
        assert_eq!(ending(&run, id), end, "{id}");
        assert!(message(&run, id).contains(words), "{id}: {}", message(&run, id));
    }
}

#[test]
fn a_script_can_give_up_on_a_request() {
    let s = scene();
    let _never_opened = s.server.hold("/slow");
    let source = "const main = ({ url }) => fetch(url + '/slow', { signal: AbortSignal.timeout(20) }).catch(e => e.name)";
    s.plan([script(&s, "a", "javascript", source)]);
    assert_eq!(s.run(0).output("a"), "TimeoutError");
}
