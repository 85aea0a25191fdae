//! What holds for a script in either language. Each file in `scripts/` has a twin in the other.

use std::collections::HashSet;
use std::fs;

use super::workshop::*;
use crate::support::*;

macro_rules! in_each_language {
    ($($test:ident),+ $(,)?) => {
        mod in_python {
            $(#[test] fn $test() { super::$test(super::Language("python", "py")) })+
        }
        mod in_javascript {
            $(#[test] fn $test() { super::$test(super::Language("javascript", "js")) })+
        }
    };
}

in_each_language! {
    a_retried_script_posts_its_fresh_uuid_and_time_once,
    randomness_differs_between_steps,
    requests_overlap_and_still_replay,
    files_environment_and_log_are_live,
    https_is_verified_by_the_host,
    the_sdk_reaches_tools_metrics_and_the_previous_error,
    the_built_runtime_is_kept_for_the_next_add,
}

#[derive(Clone, Copy)]
struct Language(&'static str, &'static str);

impl Language {
    fn scene(self) -> Scene {
        with_runtime(self.0, Server::start())
    }

    fn step(self, s: &Scene, id: &str, file: &str) -> Value {
        let path = root().join(format!("tests/e2e/authoring/scripts/{file}.{}", self.1));
        script(s, id, self.0, &fs::read_to_string(path).unwrap())
    }
}

fn a_retried_script_posts_its_fresh_uuid_and_time_once(language: Language) {
    let s = language.scene();
    s.server.script("/check", [Reply::status(503), Reply::status(503)]);
    s.plan([language.step(&s, "a", "pay")]);
    let run = s.run(0);
    assert_eq!(run.attempts("a"), 3);
    let sent: Value = s.server.only("/pay").body.parse().unwrap();
    assert_eq!(run.output("a"), &json!({"sent": sent, "answer": "/pay 1"}));
    assert_eq!(sent["id"].as_str().unwrap().len(), 36);
}

#[test]
fn an_approval_holds_only_for_the_script_that_was_shown() {
    let s = with_runtime("python", Server::start());
    s.policy("");
    let plan = |word: &str| s.plan([script(&s, "a", "python", &format!("def main(input): return '{word}'"))]);
    plan("first");
    let shown = s.run(3);
    let (id, wait) = (shown.id(), shown.0["waiting_on"][0]["id"].as_str().unwrap());
    plan("second");
    s.exits(0, &format!("approve {id} --id {wait}"));
    assert_eq!(s.work(id).output("a"), "first");

    let shown = s.run(3);
    let (id, wait) = (shown.id(), shown.0["waiting_on"][0]["id"].as_str().unwrap());
    plan("third");
    s.retry(3, &format!("{id} --plan plan.json"));
    s.exits(2, &format!("--json approve {id} --id {wait}")).error("not-found");
}

fn randomness_differs_between_steps(language: Language) {
    let s = language.scene();
    s.plan(["a", "b", "c"].map(|id| language.step(&s, id, "chance")));
    let run = s.run(0);
    let values: Vec<_> = ["a", "b", "c"].iter().flat_map(|id| run.output(id).as_array().unwrap()).collect();
    assert_eq!(values.iter().collect::<HashSet<_>>().len(), 9, "{values:?}");
}

fn requests_overlap_and_still_replay(language: Language) {
    let s = language.scene();
    let gates = ["/one", "/two"].map(|path| s.server.hold(path));
    s.server.script("/check", [Reply::status(503)]);
    s.plan([language.step(&s, "a", "together")]);
    let process = s.run_until("/one");
    s.server.wait_for("/two", 1);
    gates.iter().for_each(Gate::open);
    let run = process.exits(0).report();
    assert_eq!((run.attempts("a"), run.output("a")), (2, &json!(["/one 1", "/two 1"])));
    assert_eq!([s.server.count("/one"), s.server.count("/two")], [1, 1]);
}

fn files_environment_and_log_are_live(language: Language) {
    let s = language.scene();
    s.write("data/in.txt", "héllo");
    s.plan([language.step(&s, "a", "surroundings").with("env.WHO", "wörld").with("args", json!(["-v"]))]);
    let run = s.run(0);
    assert_eq!(run.output("a"), &json!({"args": ["-v"], "names": ["in.txt", "out"], "outside": "ENOENT"}));
    assert_eq!(fs::read_to_string(s.dir.join("data/out/deep/note.txt")).unwrap(), "héllo wörld!");
    s.exits(0, &format!("logs {}", run.id())).mentions("read héllo").mentions("no newline");
}

fn https_is_verified_by_the_host(language: Language) {
    let (server, authority) = Server::start_tls();
    let s = with_runtime(language.0, server);
    s.plan([language.step(&s, "a", "pay")]);
    s.run(1);
    assert!(s.server.targets().is_empty());
    s.write("root.pem", authority);
    s.config(&format!("ca_roots = ['{}/root.pem']", s.dir.display()));
    assert_eq!(s.exits(0, "--json run --new plan.json").report().output("a")["answer"], "/pay 1");
}

fn the_sdk_reaches_tools_metrics_and_the_previous_error(language: Language) {
    let s = language.scene();
    s.exits(0, "tool add shout -- tr a-z A-Z");
    s.plan([language.step(&s, "a", "sdk").with("grants.tools", json!(["shout"]))]);
    let run = s.run(0);
    assert_eq!(run.output("a"), &json!({"said": "NOT-YET", "other": "tool-denied"}));
    assert_eq!((run.attempts("a"), &run.step("a")["metrics"]), (2, &json!({"letters": 7.0})));
}

fn the_built_runtime_is_kept_for_the_next_add(language: Language) {
    let s = language.scene();
    let digest = s.exits(0, &format!("--json module inspect {}", language.0)).json()["digest"].take();
    let kept = fs::read_dir(s.home.join("toolchains/runners")).unwrap();
    let mut digests = kept.map(|file| stepwell::Digest::of(fs::read(file.unwrap().path()).unwrap()));
    assert!(digests.any(|kept| digest == kept.to_string()));
}
