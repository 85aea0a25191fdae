//! `examples/rollout`, as its README tells it.

use std::fs;
use std::io::{BufRead, BufReader, pipe};
use std::process::{Command, Stdio};

use super::*;

#[test]
fn the_rollout_is_rehearsed_rolled_back_and_completed() {
    let (s, example) = (Scene::new(), root().join("examples/rollout"));
    let (reader, writer) = pipe().unwrap();
    let mut command = Command::new("python3");
    command.arg(example.join("fleet.py")).arg("0").stdout(writer).stderr(Stdio::piped());
    let fleet = Process::spawn_as_is(command);
    let mut lines = BufReader::new(reader).lines().map(Result::unwrap);
    let url = lines.next().unwrap();
    let localised =
        |name| fs::read_to_string(example.join(name)).unwrap().replace("http://127.0.0.1:8080", &url);
    s.policy(&localised("policy.toml"));
    s.write("plan.toml", localised("plan.toml"));

    s.exits(0, "run plan.toml -i version=2.0 --dry-run").mentions("5 effects");
    s.exits(1, "run plan.toml -i version=2.0-bad").mentions("repeat-limit").mentions("then undone");

    let id = s.exits(0, "submit plan.toml -i version=2.0").stdout.trim_end().to_owned();
    let worker = s.spawn("work");
    until("it waits for the sign-off", || s.show(&id).waits() == ["signal"]);
    worker.kill();
    s.exits(0, &format!("show {id}")).mentions("promote");
    s.exits(0, &format!("signal {id} promote"));
    let hosts = ["web-1", "web-2", "web-3", "web-4"];
    assert_eq!(s.retry(0, &id).0["output"], json!({ "version": "2.0", "updated": hosts, "announced": true }));

    fleet.kill();
    let mut posts: Vec<String> = lines.collect();
    posts[3..6].sort();
    assert_eq!(posts[..2], ["/deploy web-1 2.0-bad", "/deploy web-1 1.0"]);
    assert_eq!(posts[2..6], hosts.map(|host| format!("/deploy {host} 2.0")));
    assert_eq!(posts[6..], ["/announce 2.0 is live"]);
}
