//! Runs a command on a pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::process::Command;
use std::thread;

use rustix::fs::OFlags;
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

use super::Process;

/// Types `keys` ahead, expects the exit `code`, and gives all that reached the screen.
#[track_caller]
pub fn on_terminal(mut command: Command, keys: &str, code: i32) -> String {
    let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    grantpt(&master).unwrap();
    unlockpt(&master).unwrap();
    let name = ptsname(&master, Vec::new()).unwrap().into_string().unwrap();
    let mut options = File::options();
    options.read(true).write(true).custom_flags(OFlags::NOCTTY.bits().cast_signed());
    let slave = options.open(name).unwrap();
    command.env("TERM", "xterm").stdin(slave.try_clone().unwrap()).stdout(slave.try_clone().unwrap());
    command.stderr(slave);

    let mut master = File::from(master);
    master.write_all(keys.as_bytes()).unwrap();
    let process = Process::spawn_as_is(command);
    let screen = thread::spawn(move || {
        let mut bytes = Vec::new();
        // The end of a terminal's output is an error, EIO.
        let _ = master.read_to_end(&mut bytes);
        String::from_utf8_lossy(&bytes).into_owned()
    });
    let outcome = process.finish();
    let screen = screen.join().unwrap();
    println!("{screen:?}");
    assert_eq!(outcome.code, Some(code), "the exit code");
    screen
}
