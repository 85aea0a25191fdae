//! Every command is either guarded by the PIN, or listed here as open.

use std::collections::BTreeSet;

use rusqlite::types::Value as Cell;

use super::*;

/// These only read, or can do nothing that the policy and the approvals do not allow.
const OPEN: &[&str] = &[
    "run",
    "submit",
    "work",
    "validate",
    "list",
    "show",
    "logs",
    "get",
    "signal",
    "pause",
    "compare",
    "schema",
    "completions",
    "check",
    "new",
    "test",
    "metric list",
    "module list",
    "module inspect",
    "secret list",
    "tool list",
    "policy show",
    "pin status",
    "token list",
    "audit verify",
    "audit export",
    "serve",
    "mcp",
    "schedule list",
    "backup",
    "doctor",
];

/// These build a module, and then register it as `module add` does.
const AS_MODULE_ADD: &[&str] = &["build", "runtime add"];

/// These replace the ledger. Their own tests show that they need the PIN.
const REPLACING: &[&str] = &["restore", "migrate"];

/// Each command, with arguments that succeed, in this order, once the PIN is given.
const GUARDED: &[(&str, &str)] = &[
    ("approve", "GRANTS"),
    ("approve", "REMEMBERED --remember"),
    ("reject", "REJECTED"),
    ("resolve", "DOUBT a --applied"),
    ("skip", "FAILED a"),
    ("retry", "EDITED --plan renamed.json --map a=b --no-wait"),
    ("retry", "ABANDONED --plan renamed.json --abandon a --no-wait"),
    ("resume", "PAUSED"),
    ("cancel", "PAUSED"),
    ("delete", "DONE"),
    ("prune", "--older-than 0s"),
    ("metric add", "loss --lower"),
    ("metric remove", "accuracy"),
    ("module add", "noop.wasm --name other"),
    ("module revoke", "noop"),
    ("module revoke", "noop --undo"),
    ("secret set", "OTHER"),
    ("secret remove", "KEY"),
    ("tool add", "other -- ./job.sh"),
    ("tool remove", "job"),
    ("schedule add", "nightly renamed.json --every 1day"),
    ("schedule remove", "hourly"),
    ("resume", "--restored"),
    ("policy accept", ""),
    ("backup", "copy --with-secrets"),
    ("halt", "--lift"),
    ("token add", "other --role operator"),
    ("token revoke", "robot"),
    ("pin set", ""),
    ("pin clear", ""),
];

/// The commands under `parent` that have none under them.
fn commands(s: &Scene, parent: &str) -> Vec<String> {
    let help = s.exits(0, &format!("{parent} --help")).stdout;
    assert!(!help.contains("--force") && !help.contains("[env:"), "`{parent}` has a way round");
    let Some((_, list)) = help.split_once("Commands:\n") else { return vec![parent.trim().to_owned()] };
    let names = list.lines().map_while(|line| line.strip_prefix("  ")?.split(' ').next());
    let names = names.filter(|name| !["", "help"].contains(name));
    names.flat_map(|name| commands(s, &format!("{parent} {name}"))).collect()
}

#[test]
fn every_command_is_known_to_be_guarded_or_open() {
    let known = OPEN
        .iter()
        .chain(AS_MODULE_ADD)
        .chain(REPLACING)
        .chain(GUARDED.iter().map(|(command, _)| command))
        .map(ToString::to_string);
    let found = BTreeSet::from_iter(commands(&Scene::empty(), ""));
    assert_eq!(found, known.collect(), "put a new command into GUARDED or OPEN");
}

/// All that a home holds, but for the audit log.
fn contents(s: &Scene) -> Vec<String> {
    let ledger = ledger(s);
    let rows = |sql: &str| -> Vec<Vec<Cell>> {
        let mut statement = ledger.prepare(sql).unwrap();
        let width = statement.column_count();
        statement
            .query_map([], |row| (0..width).map(|at| row.get(at)).collect())
            .unwrap()
            .map(Result::unwrap)
            .collect()
    };
    let tables = rows("SELECT name FROM sqlite_schema WHERE type = 'table' AND name <> 'audit'");
    let tables = tables.iter().map(|row| match &row[0] {
        Cell::Text(table) => format!("{table}: {:?}", rows(&format!("SELECT * FROM {table}"))),
        other => panic!("a table is named {other:?}"),
    });
    let modules = s.home.join("modules").read_dir().unwrap().count().to_string();
    tables.chain(tree(&s.home.join("secrets"))).chain([modules, policy_text(s)]).collect()
}

/// A run in each state that [`GUARDED`] needs.
fn runs(s: &Scene) -> Vec<(&'static str, String)> {
    s.server.script("/lost", [Reply::hang_up()]);
    let outside = || s.probe("a", []).with("grants.dirs.0.write", true);
    let failing = || s.probe("a", [op("exit")]).with("retry.attempts", 1);
    let steps = [
        ("GRANTS", outside(), 3),
        ("REMEMBERED", outside(), 3),
        ("REJECTED", outside(), 3),
        ("DOUBT", s.probe("a", [s.post("/lost", "")]), 3),
        ("FAILED", failing(), 1),
        ("EDITED", failing(), 1),
        ("ABANDONED", failing(), 1),
        ("DONE", s.probe("a", []), 0),
    ];
    let mut runs = Vec::from(steps.map(|(name, step, code)| {
        s.plan([step]);
        (name, s.exits(code, "--json run plan.json --new").report().id().to_owned())
    }));
    let paused = s.submit();
    s.exits(0, &format!("pause {paused}"));
    runs.push(("PAUSED", paused));
    runs
}

#[test]
fn each_guarded_command_changes_nothing_without_the_pin_and_works_with_it() {
    let s = Scene::with_secret();
    let runs = runs(&s);
    s.tool("", "true");
    s.write("noop.wasm", std::fs::read(component("noop")).unwrap());
    s.write("renamed.json", json!({"steps": [s.probe("b", [])]}).to_string());
    s.write("viewer", s.exits(0, "token add robot --role viewer").stdout);
    s.exits(0, "metric add accuracy --higher");
    s.exits(0, "schedule add hourly renamed.json --every 1h");
    s.exits(0, "halt");
    set_pin(&s);
    for (command, arguments) in GUARDED {
        let line = runs
            .iter()
            .fold(format!("--json {command} {arguments}"), |line, (name, id)| line.replace(name, id));
        let (before, input) = (contents(&s), format!("{PIN}\n{PIN}\n"));
        s.feeds(2, &line, &input).error("pin-required");
        s.feeds(2, &format!("--token-file viewer {line}"), &input).error("token-refused");
        assert!(contents(&s) == before, "`{line}` changed something");
        s.feeds(2, &format!("--pin-stdin {line}"), "a wrong guess\nanother line\n").error("pin-wrong");
        s.feeds(0, &format!("--pin-stdin {line}"), &input);
    }
    assert_eq!(entries(&s, "deny").len(), GUARDED.len() * 3);
}
