//! The library, as the manual shows it.

use crate::support::*;

#[test]
fn the_example_runs_a_plan_and_is_the_one_in_the_manual() {
    let s = Scene::empty();
    let mut command = std::process::Command::new(example("embed"));
    command.env("STEPWELL_HOME", &s.home).args([&component("noop"), "hello"]);
    assert_eq!(Process::spawn(command).exits(0).stdout, "succeeded: \"hello\"\n");
    let [source, manual] = ["host/examples/embed.rs", "docs/embedding.md"]
        .map(|path| std::fs::read_to_string(root().join(path)).unwrap());
    assert!(manual.contains(source.split_once("\n\n").unwrap().1));
}
