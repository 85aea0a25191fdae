//! Python as models write it.

use super::workshop::*;
use crate::support::*;

fn scene() -> Scene {
    with_runtime("python", Server::start())
}

#[test]
fn the_usual_standard_library_works() {
    let s = scene();
    s.plan([script(&s, "a", "python", include_str!("scripts/library.py"))]);
    let expected = json!({
        "csv": [{"item": "kettle", "price": "34.50"}],
        "total": "69.00",
        "due": "2024-07-01T08:00:00-04:00",
        "sha256": "ba7816bf",
        "words": [["a", 2]],
        "xml": "é",
        "cp1252": "€",
        "zip": "packed",
        "temporary": "kept",
        "median": 2,
        "point": {"x": 1},
        "pool": [1, 4, 9],
        "thread": 3,
    });
    assert_eq!(s.run(0).output("a"), &expected);
}

#[test]
fn urllib_and_http_client_behave_as_they_do_elsewhere() {
    let s = scene();
    s.server.script("/missing", [Reply::status(404)]);
    s.server.script("/old", [Reply::redirect(302, "/new")]);
    s.plan([script(&s, "a", "python", include_str!("scripts/web.py"))]);
    let run = s.run(0);
    assert_eq!(
        run.output("a"),
        &json!([[404, "/missing 1"], "/new 1", "/form 1", "/chunks 1", "http-denied"])
    );
    assert_eq!(s.server.only("/form").body, format!("q={}", "x".repeat(10_000)));
    assert_eq!(s.server.only("/chunks").body, "onetwo");
    assert_eq!(s.server.only("/chunks").headers["x-mark"], "1");
}

#[test]
fn each_way_to_fail_is_named_with_the_scripts_own_lines() {
    let s = scene();
    let sources = [
        ("raises", "def inner(row):\n    return row['absent']\n\ndef main(input):\n    return inner({})\n"),
        ("syntax", "def main(input):\n    return (1 +\n"),
        ("nameless", "x = 1"),
        ("package", "import numpy\ndef main(input): pass"),
        ("output", "def main(input): return object()"),
        ("exits", "import sys\ndef main(): sys.exit('no rows')"),
        ("own", "from stepwell import StepError\ndef main(input): raise StepError('declined', 'no funds')"),
        ("typed", "import stepwell\n@stepwell.step\ndef main(input: dict[str, int]): pass"),
        ("deep", "def main(input): return main(input)"),
    ];
    s.plan(sources.map(|(id, source)| script(&s, id, "python", source)));
    let run = s.run(1);
    for (id, end, words) in [
        ("raises", ("exception", 3), "KeyError: 'absent'"),
        ("raises", ("exception", 3), "last):\n  File \"script.py\", line 5, in main\n    return inner({})"),
        ("raises", ("exception", 3), "line 2, in inner"),
        ("syntax", ("script-invalid", 1), "line 2"),
        ("nameless", ("script-invalid", 1), "def main(input)"),
        ("package", ("script-invalid", 1), "No module named 'numpy': a script has only the standard library"),
        ("output", ("output-invalid", 1), "type object"),
        ("exits", ("exit", 3), "no rows"),
        ("own", ("declined", 1), "no funds"),
        ("typed", ("input-invalid", 1), "input.url must be of type integer"),
        ("deep", ("exception", 3), "RecursionError"),
    ] {
        assert_eq!(ending(&run, id), end, "{id}");
        assert!(message(&run, id).contains(words), "{id}: {}", message(&run, id));
    }
}

#[test]
fn type_hints_turn_json_into_values_and_back() {
    let s = scene();
    let input = json!({"due": "2024-02-29", "kind": "rush", "lines": [{"price": "0.10"}, {"price": "0.20", "count": 2}]});
    s.plan([script(&s, "a", "python", include_str!("scripts/typed.py")).with("input", input)]);
    let run = s.run(0);
    assert_eq!(run.output("a")["result"], json!(["0.50", "Thursday", "rush"]));
    let schema = &run.output("a")["schema"];
    assert_eq!(schema["required"], json!(["due", "kind", "lines"]));
    assert_eq!(schema["properties"]["kind"], json!({"enum": ["plain", "rush"]}));
    assert_eq!(schema["properties"]["lines"]["items"]["required"], json!(["price"]));
}

#[test]
fn requests_works_over_https() {
    let (server, authority) = Server::start_tls();
    let s = with_runtime("python", server);
    s.write("root.pem", authority);
    s.config(&format!("ca_roots = ['{}/root.pem']", s.dir.display()));
    s.server.script("/rows?page=2", [Reply::body(r#"["é"]"#)]);
    s.server.script("/missing", [Reply::status(404)]);
    s.plan([script(&s, "a", "python", include_str!("scripts/sessions.py"))]);
    let run = s.run(0);
    assert_eq!(run.output("a"), &json!([["é"], "/pay 1", "/pay 2", "HTTPError", "ConnectionError"]));
    assert_eq!(s.server.received("/pay")[1].body, r#"{"n": 1}"#);
    assert!(!s.exits(0, &format!("logs {}", run.id())).stdout.contains("Warning"));
}
