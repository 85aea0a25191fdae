//! A person at a terminal. A hidden prompt discards what was typed ahead, so each answer waits for its question.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::process::Command;
use std::sync::Mutex;
use std::thread;

use rustix::fs::OFlags;
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

use crate::support::*;

/// Answers each prompt in turn, expects the exit `code`, and gives all that reached the screen.
/// Only the answer to a `[y/n]` is typed while the terminal echoes.
#[track_caller]
pub fn converse(mut command: Command, dialogue: &[(&str, &str)], code: i32) -> String {
    let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
    let name = ptsname(&master, Vec::new()).unwrap().into_string().unwrap();
    let flags = OFlags::NOCTTY.bits().cast_signed();
    let slave = || File::options().read(true).write(true).custom_flags(flags).open(&name).unwrap();
    let is_hidden = || {
        let settings = Command::new("stty").arg("-a").stdin(slave()).output().unwrap().stdout;
        String::from_utf8(settings).unwrap().split_whitespace().any(|word| word == "-echo")
    };
    command.env("TERM", "xterm").stdin(slave()).stdout(slave()).stderr(slave());

    let (master, bytes) = (File::from(master), Mutex::new(Vec::new()));
    let screen = || String::from_utf8_lossy(&bytes.lock().unwrap()).into_owned();
    let outcome = thread::scope(|scope| {
        let process = Process::spawn_as_is(command);
        scope.spawn(|| {
            let mut chunk = [0; 4096];
            while let Ok(length @ 1..) = (&master).read(&mut chunk) {
                bytes.lock().unwrap().extend(&chunk[..length]);
            }
        });
        for (prompt, answer) in dialogue {
            until(prompt, || screen().trim_end().ends_with(prompt) && (*prompt == "[y/n]" || is_hidden()));
            writeln!(&master, "{answer}").unwrap();
        }
        process.finish()
    });
    println!("{}", screen());
    assert_eq!(outcome.code, Some(code), "the exit code");
    screen()
}
