//! `stepwell test`.

use super::workshop::*;
use crate::support::*;

/// It signs and posts what a file holds, and asks for every kind of grant.
const STEP: &str = r#"
use serde_json::{Value, json};
use stepwell_sdk::{Error, http, step, tools};

#[derive(serde::Deserialize)]
struct Input {
    #[serde(default)]
    path: String,
}

#[step(grants = {
    http = [{ url = "https://api.test/notes", methods = ["POST"], secrets = ["KEY"] }],
    dirs = [{ at = "/in" }],
    workspace = true,
    tools = ["sign"],
})]
fn run(input: Input) -> Result<Value, Error> {
    let note = std::fs::read_to_string("/in/note")?;
    eprintln!("the note is {note}");
    let signed = tools::call("sign", None, note.as_bytes())?.stdout;
    let request = http::post(format!("https://api.test/notes{}", input.path)).header("x-key", std::env::var("KEY").unwrap());
    request.body(note).send()?.success()?;
    std::fs::write("/work/signed", signed)?;
    Ok(json!({"path": input.path}))
}
"#;

fn case(name: &str, rest: &str) -> String {
    format!(
        "[[cases]]\nname = '{name}'\nfiles = {{ '/in/note' = 'hello' }}\ntools = [{{ name = 'sign', stdout = 'ok' }}]\n\
         http = [{{ url = 'https://api.test/notes/*' }}]\n{rest}\n"
    )
}

#[test]
fn each_way_for_a_case_to_fail_is_reported() {
    let s = workshop();
    s.exits(0, "new notes --lang rust");
    s.write("notes/src/lib.rs", STEP);
    let failures = [
        ("input.path = '/a'\nexpect.output.path = '/b'", r#"output.path: expected "/b", got "/a""#),
        ("input.path = '/a'\nexpect.error = 'late'", "expected the error `late`, got the output"),
        ("input.path = '/a'\nexpect.effects = [{ tool = 'sign' }]", "an effect was not expected"),
        (
            "input.path = '/a'\nexpect.effects = [{ tool = 'sign' }, { body = 'bye' }]",
            r#"effect.body: expected "bye""#,
        ),
        ("input.path = '/a'\nexpect.files.'/work/other' = ''", "/work/other was not written"),
        ("input = {}", "no answer is prepared for POST https://api.test/notes"),
        ("input.path = '-admin'", "POST https://api.test/notes-admin was denied"),
        (
            "input.path = '/a'\nfiles_on_replay.'/in/note' = 'changed'",
            "when interrupted and replayed, it diverged",
        ),
    ];
    let passes = case(
        "passes",
        "input.path = '/a'\nexpect.files.'/work/signed' = 'ok'\nexpect.output.path = '/a'\n\
         expect.effects = [{ url = 'https://api.test/*', body = 'hello' }, { tool = 'sign' }]",
    );
    s.write("notes/cases.toml", passes + &failures.map(|(rest, _)| case("fails", rest)).concat());

    let report = patiently(s.command("--json test notes"), 1).json();
    assert_eq!(
        report["cases"][0],
        json!({"name": "passes", "passed": true, "effects": 2, "replays": 2, "problems": []})
    );
    for (verdict, (_, problem)) in report["cases"].as_array().unwrap()[1..].iter().zip(failures) {
        let problems = verdict["problems"].as_array().unwrap();
        assert!(
            problems.iter().any(|found| found.as_str().unwrap().contains(problem)),
            "{problem}: {verdict}"
        );
        assert!(verdict["log"].as_str().unwrap().contains("the note is hello"));
    }
    assert_eq!([&report["passed"], &report["failed"]], [1, failures.len()]);
    s.exits(2, "--json module inspect notes").error("module-unknown");
}

#[test]
fn a_mistake_in_the_cases_is_found_before_any_build() {
    let s = Scene::empty();
    s.write("data/Cargo.toml", "");
    s.exits(2, "--json test data").mentions("cases.toml").error("file-unreadable");
    for (cases, words) in [
        ("", "no cases"),
        ("[[cases]]\nname = 'a'\nexpect.ouput = 1", "cases.toml:3:"),
        ("[[cases]]\nname = 'a'\nexpect = { output = 1, error = 'x' }", "cannot expect both"),
        ("[[cases]]\nname = 'a'\nhttp = [{ url = 'https://a.test/', status = 42 }]", "42 is not a status"),
    ] {
        s.write("data/cases.toml", cases);
        s.exits(2, "--json test data").mentions(words).error("project-invalid");
    }
}

#[test]
fn the_payment_example_passes_its_cases() {
    let s = workshop();
    let mut test = s.command("test");
    test.arg(root().join("guest-examples/payments"));
    patiently(test, 0).mentions("✓ pays once although the first confirmation fails (1 effect, 1 replay)");
}
