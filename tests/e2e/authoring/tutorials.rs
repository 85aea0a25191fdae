//! Follows each tutorial from an empty folder.
//!
//! An `sh` block is run, a block marked `file=PATH` is written, and each line of a `text` block must be in
//! what the last commands printed.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::workshop::*;
use crate::support::*;

fn follow(language: &str) -> Scene {
    let s = workshop();
    let page = fs::read_to_string(root().join(format!("docs/tutorial-{language}.md"))).unwrap();
    let path =
        format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), std::env::var("PATH").unwrap());
    let (mut printed, mut checked) = (None, 0);
    for (kind, text) in page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap()) {
        match kind.split_once(" file=") {
            Some((_, file)) => s.write(file, text),
            None if kind == "sh" => {
                let mut shell = Command::new("sh");
                shell
                    .args(["-ec", text])
                    .current_dir(&s.dir)
                    .env("STEPWELL_HOME", &s.home)
                    .env("PATH", &path);
                printed = Some(patiently(shell, 0));
            }
            None => {
                for line in text.lines() {
                    printed.as_ref().unwrap().mentions(line);
                    checked += 1;
                }
            }
        }
    }
    assert!(checked >= 6, "the tutorial shows what its commands print");
    let manifest = s.exits(0, "--json module inspect greeter").json()["manifest"].take();
    assert_eq!(manifest["input"]["type"], "object");
    assert_eq!(manifest["output"]["required"].as_array().unwrap().len(), 1);
    s
}

#[test]
fn rust() {
    let s = follow("rust");
    let digest = s.exits(0, "--json module inspect greeter").json()["digest"].take();
    let other = Scene::empty();
    let file = s.dir.join("greeter.wasm");
    other.exits(
        0,
        &format!("module add {} --name hello --sha256 {}", file.display(), digest.as_str().unwrap()),
    );
    other
        .exits(0, "module inspect hello")
        .mentions("Posts a greeting.")
        .mentions("hooks.example.com/greetings");
}

#[test]
fn python() {
    let s = follow("python");
    s.write("greeter/step.py", "import slugify\n\nLIMIT = int('many')\n");
    let error = patiently(s.command("--json build greeter"), 2).error("build-failed");
    let message = error["message"].as_str().unwrap();
    assert!(message.contains("step.py\", line 3") && message.ends_with("'many'"), "{message}");
}

#[test]
fn javascript() {
    let s = follow("javascript");
    s.write("greeter/step.ts", "import absent from './absent.ts';\nexport const main = () => absent;\n");
    patiently(s.command("--json build greeter"), 2).mentions("absent.ts").error("build-failed");
}
