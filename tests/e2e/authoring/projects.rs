//! What `new`, `build` and `runtime add` refuse.

use std::fs;

use super::workshop::*;
use crate::support::*;

#[test]
fn new_overwrites_nothing_and_needs_a_name() {
    let s = Scene::empty();
    s.write("data/notes.txt", "mine");
    s.exits(2, "--json new data --lang rust").mentions("notes.txt").error("project-invalid");
    s.exits(2, "--json new my.step --lang rust").mentions("named after its folder").error("project-invalid");
    assert_eq!(fs::read_dir(&s.dir).unwrap().count(), 1);
    s.exits(2, "new step --lang go").mentions("rust, python, javascript");

    fs::create_dir(s.dir.join("here")).unwrap();
    s.write("here/.gitignore", "mine");
    let mut inside = s.command("--json new . --lang ts");
    inside.current_dir(s.dir.join("here"));
    let project = Process::spawn(inside).exits(0).json();
    assert_eq!([&project["name"], &project["language"]], ["here", "javascript"]);
    assert_eq!(fs::read_to_string(s.dir.join("here/.gitignore")).unwrap(), "mine");
}

#[test]
fn a_missing_toolchain_is_named_with_the_command_that_installs_it() {
    let s = Scene::empty();
    let without_tools = |line: &str| {
        let mut command = s.command(line);
        command.env("PATH", s.dir.join("data"));
        Process::spawn(command)
    };
    for (language, program) in [("rust", "`cargo`"), ("python", "`python3`"), ("javascript", "`node`")] {
        without_tools(&format!("new {language} --lang {language}")).exits(0);
        let built = without_tools(&format!("--json build {language}")).exits(2);
        built.mentions(program).mentions("apt-get install").error("toolchain-missing");
    }
    without_tools("--json runtime add python").exits(2).mentions("`python3`").error("toolchain-missing");
}

#[test]
fn a_folder_that_is_not_a_whole_project_is_refused() {
    let s = Scene::empty();
    s.exits(2, "--json build absent").error("file-unreadable");
    s.exits(2, "--json build data").mentions("stepwell new").error("project-invalid");
    s.write("data/pyproject.toml", "");
    s.exits(2, "--json build data").mentions("has no step.py").error("project-invalid");
}

#[test]
fn a_mistake_in_the_attribute_is_a_compile_error() {
    let s = workshop();
    s.exits(0, "new broken --lang rust");
    let step = |attribute: &str| {
        let source =
            format!("#[stepwell_sdk::step({attribute})]\nfn run(n: u8) -> std::io::Result<u8> {{ Ok(n) }}");
        s.write("broken/src/lib.rs", source);
        patiently(s.command("--json build broken"), 2)
    };
    step("grant = {}").mentions("`grant` is not an argument").error("build-failed");
    step("grants = { htp = [] }").mentions("htp").error("module-invalid");
}
