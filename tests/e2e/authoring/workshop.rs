//! Scenes with toolchains. What is slow to make is kept under the target directory, and shared.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::support::*;

pub const BINARY: &str = env!("CARGO_BIN_EXE_stepwell");

pub fn shared(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
}

/// A scene whose home has no modules. Its `toolchains`, which also keeps the built runtimes, is shared.
pub fn workshop() -> Scene {
    let s = Scene::empty();
    share_toolchains(&s.home);
    s
}

fn share_toolchains(home: &Path) {
    fs::create_dir_all(shared("toolchains")).unwrap();
    fs::create_dir_all(home).unwrap();
    symlink(shared("toolchains"), home.join("toolchains")).unwrap();
}

/// Runs a command that builds. It has no deadline, since it may download and compile for minutes.
#[track_caller]
pub fn patiently(mut command: Command, code: i32) -> Outcome {
    let output = command.env("CARGO_TARGET_DIR", shared("projects")).stdin(Stdio::null()).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    println!(
        "{:?} -> {}\n{stdout:.8000}\n{stderr:.8000}",
        command.get_args().collect::<Vec<_>>(),
        output.status
    );
    assert_eq!(output.status.code(), Some(code), "the exit code");
    Outcome { code: Some(code), stdout, stderr }
}

/// A scene whose home holds a runtime, and allows the server and writing to `data`.
pub fn with_runtime(runtime: &str, server: Server) -> Scene {
    let mut s = Scene::empty();
    s.server = server;
    assert!(Command::new("cp").arg("-RPp").arg(template(runtime)).arg(&s.home).status().unwrap().success());
    let (url, data) = (s.server.url("/"), s.dir.join("data"));
    s.policy(&format!(
        "[allow]\nhttp = [{{ url = '{url}', methods = ['GET', 'POST'] }}]\ntools = ['shout']\n\
         dirs = [{{ path = '{}', write = true }}]\n",
        data.display()
    ));
    s
}

/// Made anew whenever the binary has changed.
fn template(runtime: &str) -> PathBuf {
    let home = shared(&format!("template-{runtime}"));
    let lock = File::create(home.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    let (stamp, wanted) =
        (home.join("stamp"), format!("{:?}", fs::metadata(BINARY).unwrap().modified().unwrap()));
    if !fs::read_to_string(&stamp).is_ok_and(|found| found == wanted) {
        if home.exists() {
            fs::remove_dir_all(&home).unwrap();
        }
        share_toolchains(&home);
        let mut add = Command::new(BINARY);
        add.env("STEPWELL_HOME", &home).args(["runtime", "add", runtime]);
        patiently(add, 0);
        fs::write(stamp, wanted).unwrap();
    }
    home
}

/// A script step that may reach the server and write `data` at `/data`. Its input has the server's `url`.
pub fn script(s: &Scene, id: &str, runtime: &str, source: &str) -> Value {
    module(id, runtime, json!({"url": s.server.url("")}))
        .with("script", source)
        .with("needs", json!([]))
        .with("grants.http", s.grant("/"))
        .with("grants.dirs", json!([{"path": "data", "at": "/data", "write": true}]))
}

#[track_caller]
pub fn message<'a>(run: &'a Run, step: &str) -> &'a str {
    run.step(step)["error"]["message"].as_str().unwrap()
}

/// The code that a step gave its error, and how many attempts it took.
#[track_caller]
pub fn ending<'a>(run: &'a Run, step: &str) -> (&'a str, u64) {
    (run.step(step)["error"]["step_code"].as_str().unwrap(), run.attempts(step))
}
