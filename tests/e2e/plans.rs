//! Reading plans: inputs, expressions, order, mistakes and limits.

use crate::support::*;

const ECHO: &str = "[[steps]]\nid = 'a'\nmodule = 'noop'\n";

const TYPED_INPUTS: &str = r#"
[inputs]
name = { type = "string", description = "Who to greet" }
count = { type = "integer" }
ratio = { type = "number", default = 0.5 }
loud = { type = "boolean", default = false }
tags = { type = "list", default = [] }
extra = { type = "object", default = {} }

[[steps]]
id = "a"
module = "noop"
stdout = "json"
input = ["${{ inputs.name }}", "${{ inputs.count + 1 }}", "${{ inputs.ratio }}", "${{ inputs.loud }}",
         "${{ inputs.tags }}", "${{ inputs.extra }}", "${{ inputs.name }} x${{ inputs.count }}"]
"#;

#[test]
fn inputs_are_typed_and_a_whole_expression_keeps_its_type() {
    let s = Scene::new();
    s.write("greet.toml", TYPED_INPUTS);
    let line =
        r#"--json run greet.toml --input name=007 --input count=2 --input loud=true --input tags=["a=b"]"#;
    let run = s.exits(0, line).report();
    assert_eq!(run.output("a"), &json!(["007", 3, 0.5, true, ["a=b"], {}, "007 x2"]));
    assert_eq!(run.0["plan"], "greet");
    let run = s.exits(0, "--json run greet.toml --input name=x --input count=2.0").report();
    assert_eq!(run.output("a")[6], "x x2");
}

#[test]
fn a_missing_undeclared_or_mistyped_input_is_refused() {
    let s = Scene::new();
    s.write("greet.toml", TYPED_INPUTS);
    for (inputs, culprit) in
        [("", "count"), ("--input count=two", "count"), ("--input count=1 --input lound=1", "lound")]
    {
        let line = format!("--json run greet.toml --input name=x {inputs}");
        s.exits(2, &line).mentions(culprit).error("input-invalid");
    }
    assert!(s.runs().is_empty());
}

#[test]
fn outputs_flow_into_input_arguments_and_environment() {
    let s = Scene::new();
    let second = s.probe("b", [op("args"), op("env"), op("text").with("text", "${{ steps.a.output.city }}")]);
    s.plan([
        module("a", "noop", json!({"city": "Zürich", "n": 2})).with("stdout", "json"),
        second
            .with("args", json!(["-n${{ steps.a.output.n * 2 }}"]))
            .with("env.CITY", "${{ steps.a.output.city }}"),
    ]);
    assert_eq!(s.run(0).output("b"), &json!([["-n4"], {"CITY": "Zürich"}, "Zürich"]));
}

#[test]
fn what_a_step_returns_is_never_evaluated() {
    let s = Scene::new();
    s.server.script("/read", [Reply::body("${{ 1 + 1 }}")]);
    s.plan([s.probe("a", [s.get("/read")]), module("b", "noop", "got ${{ steps.a.output[0].body }}")]);
    assert_eq!(s.run(0).output("b"), "got ${{ 1 + 1 }}");
}

#[test]
fn an_expression_that_fails_names_its_cause_and_is_not_retried() {
    let s = Scene::new();
    let first = module("a", "noop", json!({"total": 1})).with("stdout", "json");
    s.plan([first, module("b", "noop", "${{ steps.a.output.totl }}")]);
    let outcome = s.exits(1, "--json run plan.json");
    let run = outcome.mentions("totl").report();
    assert_eq!(run.error("b"), "expression");
    assert!(run.attempts("b") <= 1);
}

#[test]
fn steps_follow_each_other_by_default() {
    let s = Scene::new();
    s.plan(["c", "a", "b"].map(|id| s.probe(id, [s.get(&format!("/{id}")), s.get("/end")])));
    s.run(0);
    assert_eq!(s.server.targets(), ["/c", "/end", "/a", "/end", "/b", "/end"]);
}

#[test]
fn needs_makes_a_graph_whose_branches_overlap() {
    let s = Scene::new();
    let gates = ["/left", "/right"].map(|path| s.server.hold(path));
    let join = module("join", "noop", "${{ steps.left.output[0].body }}, ${{ steps.right.output[0].body }}");
    s.plan([
        join.with("needs", json!(["left", "right"])),
        s.probe("left", [s.get("/left")]).with("needs", json!([])),
        s.probe("right", [s.get("/right")]).with("needs", json!([])),
    ]);
    let process = s.run_until("/left");
    s.server.wait_for("/right", 1);
    gates.iter().for_each(Gate::open);
    assert_eq!(process.exits(0).report().output("join"), "/left 1, /right 1");
}

#[test]
fn a_failure_skips_what_follows_and_spares_other_branches() {
    let s = Scene::new();
    s.plan([
        s.probe("bad", [op("exit")]).with("retry.attempts", 1),
        module("after", "noop", "x"),
        module("later", "noop", "x"),
        s.probe("apart", [op("sleep").with("ms", 100)]).with("needs", json!([])),
        module("beyond", "noop", "x"),
    ]);
    let run = s.run(1);
    let statuses = ["bad", "after", "later", "apart", "beyond"].map(|id| &run.step(id)["status"]);
    assert_eq!(statuses, ["failed", "skipped", "skipped", "succeeded", "succeeded"]);
}

#[test]
fn a_backoff_holds_the_next_attempt_and_max_backoff_caps_it() {
    let s = Scene::new();
    let step = s.probe("a", [s.fail(2)]).with("retry", json!({"backoff": "10h", "max_backoff": "10h"}));
    s.plan([step.clone()]);
    let id = s.submit();
    let worker = s.spawn("work");
    until("the first attempt has failed", || !s.show(&id).step("a")["history"][0]["error"].is_null());
    s.plan([step.with("retry", json!({"attempts": 24, "backoff": "10ms", "max_backoff": "10ms"}))]);
    s.fail(22);
    assert_eq!(s.exits(0, "--json run plan.json --new").report().attempts("a"), 24);
    assert_eq!(s.show(&id).attempts("a"), 1);
    worker.kill();
}

#[test]
fn a_mistake_names_its_file_line_and_cause() {
    let s = Scene::new();
    let second = "[[steps]]\nid = 'b'\nmodule = 'noop'\n";
    for (text, line, cause) in [
        (format!("{ECHO}imput = 1"), 4, "input"),
        (format!("{ECHO}input = = 1"), 4, ""),
        (format!("{ECHO}needs = ['ghost']"), 4, "ghost"),
        (format!("{ECHO}input = '${{{{ inputs.ghost }}}}'"), 4, "ghost"),
        (format!("{ECHO}input = '${{{{ steps.ghost.output }}}}'"), 4, "ghost"),
        (format!("{ECHO}input = '${{{{ 1 + }}}}'"), 4, ""),
        (format!("{ECHO}retry = {{ backoff = 'soon' }}"), 4, "soon"),
        (format!("{ECHO}limits = {{ memory = 'lots' }}"), 4, "lots"),
        (format!("{ECHO}grants.http = [{{ url = 'orders' }}]"), 4, "orders"),
        (format!("{ECHO}grants.http = [{{ url = '{}${{{{ 1 }}}}' }}]", s.server.url("/")), 4, "expression"),
        (format!("{ECHO}{ECHO}"), 5, "a"),
        (ECHO.replace("noop", "nop"), 3, "noop"),
        (format!("{ECHO}needs = []\n{second}needs = []\ninput = '${{{{ steps.a.output }}}}'"), 9, "needs"),
    ] {
        s.write("bad.toml", &text);
        for command in ["validate", "run"] {
            let error = s.exits(2, &format!("--json {command} bad.toml")).json()["error"].take();
            let message = error["message"].as_str().unwrap();
            assert!(message.starts_with(&format!("bad.toml:{line}:")), "{text}\n{message}");
            assert!(format!("{message} {}", error["hint"]).contains(cause), "{text}\n{error}");
        }
    }
    assert!(s.runs().is_empty());
}

#[test]
fn a_cycle_is_named_with_a_hint() {
    let s = Scene::new();
    s.write(
        "bad.toml",
        "[[steps]]\nid = 'hen'\nmodule = 'noop'\nneeds = ['egg']\n[[steps]]\nid = 'egg'\nmodule = 'noop'",
    );
    let outcome = s.exits(2, "run bad.toml");
    outcome.mentions("error[plan-invalid]: bad.toml:").mentions("hen").mentions("egg").mentions("hint: ");
    assert_eq!(outcome.stdout, "");
}

#[test]
fn a_mistake_in_json_has_a_line_too() {
    let s = Scene::new();
    for field in [r#""imput": 1"#, r#""needs": ["ghost"]"#, r#""input": nope"#] {
        s.write(
            "bad.json",
            format!("{{\"steps\": [\n{{\"id\": \"a\", \"module\": \"noop\",\n{field}}}\n]}}"),
        );
        s.exits(2, "--json validate bad.json").mentions("bad.json:3:").error("plan-invalid");
    }
}

#[test]
fn validate_reports_every_mistake() {
    let s = Scene::new();
    s.plan([
        module("a", "noop", "${{ inputs.first }}"),
        module("b", "noop", "x").with("needs", json!(["second"])),
    ]);
    let error =
        s.exits(2, "--json validate plan.json").mentions("first").mentions("second").error("plan-invalid");
    assert_eq!(error["more"].as_array().unwrap().len(), 1);
}

#[test]
fn a_file_that_is_no_plan_is_refused_by_name() {
    let s = Scene::new();
    for (name, bytes) in
        [("empty.toml", &b""[..]), ("binary.toml", b"\xff\xfe\0"), ("plan.yaml", b"steps: []")]
    {
        s.write(name, bytes);
        s.exits(2, &format!("run {name}")).mentions(name);
    }
    s.exits(2, "--json run absent.toml").mentions("absent.toml").error("file-unreadable");
}

#[test]
fn a_plan_works_as_people_save_it() {
    let s = Scene::new();
    let url = s.server.url("/pay");
    let toml = format!(
        "\u{feff}# Café\nname = 'remboursé'\n[[steps]]\nid = 'pay'\nmodule = 'probe'\n\
         input = [{{ op = 'http', method = 'POST', url = '{url}', body = 'déjà' }}]\n\
         grants.http = [{{ url = '{url}', methods = ['post'] }}]\n"
    );
    let step = s.probe("pay", [s.post("/pay", "déjà")]).with("grants.http.0.methods", json!(["Post"]));
    let json = format!("\u{feff}{:#}\n", json!({"steps": [step]}));
    for (name, text) in [("Reçu.TOML", toml), ("Reçu.Json", json)] {
        s.write(name, text.replace('\n', "\r\n"));
        s.exits(0, &format!("run {name}"));
    }
    assert_eq!(s.server.received("/pay").iter().map(|sent| &sent.body).collect::<Vec<_>>(), ["déjà", "déjà"]);
}

fn chain_of(steps: usize) -> String {
    let steps: Vec<_> = (0..steps).map(|index| format!(r#"{{"id":"s{index}","module":"noop"}}"#)).collect();
    format!(r#"{{"steps":[{}]}}"#, steps.join(",\n"))
}

#[test]
fn a_hundred_thousand_steps_are_valid() {
    let s = Scene::new();
    s.write("plan.json", chain_of(100_000));
    assert_eq!(s.exits(0, "--json validate plan.json").json()["steps"], 100_000);
}

#[test]
fn a_long_chain_runs() {
    let s = Scene::new();
    s.write("plan.json", chain_of(500));
    assert_eq!(s.run(0).step("s499")["status"], "succeeded");
}

#[test]
fn a_plan_past_a_limit_is_refused() {
    let s = Scene::new();
    let nested = |depth: usize| "[".repeat(depth) + &"]".repeat(depth);
    let in_json = |depth| format!(r#"{{"steps":[{{"id":"a","module":"noop","input":{}}}]}}"#, nested(depth));
    let brackets = "(".repeat(100_000) + "1" + &")".repeat(100_000);
    for (name, text) in [
        ("many.json", chain_of(250_001)),
        ("large.toml", ECHO.to_owned() + &" ".repeat(64 << 20)),
        ("deep.json", in_json(65)),
        ("deeper.json", in_json(100_000)),
        ("deeper.toml", format!("{ECHO}input = {}", nested(100_000))),
        ("expression.toml", format!("{ECHO}input = '${{{{ {brackets} }}}}'")),
    ] {
        s.write(name, text);
        s.exits(2, &format!("--json validate {name}")).mentions(name).error("plan-invalid");
    }
    s.write("fits.json", in_json(50));
    s.exits(0, "run fits.json");
}

#[test]
fn a_grant_that_could_not_be_read_back_from_the_ledger_is_refused() {
    let s = Scene::new();
    s.plan([s.probe("a", []).with("grants.http.0.url", "https://a$%7B%7B.test/")]);
    s.exits(2, "submit plan.json").mentions("has no braces");
    std::fs::create_dir(s.dir.join("${{ a }}")).unwrap();
    std::os::unix::fs::symlink("${{ a }}", s.dir.join("link")).unwrap();
    s.plan([s.probe("a", []).with("grants.dirs.0.path", "link")]);
    s.exits(2, "submit plan.json").mentions("would be read as an expression");
}
