//! `examples/experiment`, as its README goes through it.

use std::fs;
use std::io::{BufRead, BufReader, pipe};
use std::process::{Command, Stdio};

use super::*;

#[test]
fn only_the_passing_model_is_promoted_and_nothing_is_deleted_unasked() {
    let (s, folder) = (Scene::new(), root().join("examples/experiment"));
    let (reader, writer) = pipe().unwrap();
    let mut command = Command::new("python3");
    command.arg(folder.join("tracker.py")).arg("0").stdout(writer).stderr(Stdio::piped());
    let tracker = Process::spawn_as_is(command);
    let mut lines = BufReader::new(reader).lines().map(Result::unwrap);
    let url = lines.next().unwrap();
    let localised =
        |name: &str| fs::read_to_string(folder.join(name)).unwrap().replace("http://127.0.0.1:8080", &url);
    s.policy(&localised("policy.toml"));
    s.write("plan.toml", localised("plan.toml"));

    s.exits(0, "metric add accuracy --higher --threshold 0.9");
    let weak = s.exits(1, "--json run plan.toml --input epochs=1").report();
    assert_eq!(weak.error("promote"), "gate");
    let good = s.exits(3, "--json run plan.toml --input epochs=200").report();
    s.exits(0, &format!("show {}", good.id())).mentions(&format!("DELETE {url}/models/baseline"));
    s.exits(0, "compare --plan experiment --thresholds");
    let ranked = s.exits(0, "--json compare --plan experiment --thresholds").json();
    assert_eq!((&ranked[0]["id"], &ranked[1]["passed"]), (&json!(good.id()), &json!(false)));
    assert_eq!(good.effects("retire"), ["held"]);
    assert_eq!(approve(&s, good.id()).status(), "succeeded");

    tracker.kill();
    assert_eq!(
        Vec::from_iter(lines),
        ["trained model-1", "trained model-2", "promoted model-2", "deleted baseline"]
    );
}
