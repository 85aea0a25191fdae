//! A wall clock that a test can move under running processes, through libfaketime.

use std::fs;
use std::path::PathBuf;

use super::{Process, Scene};

pub struct Clock<'a> {
    scene: &'a Scene,
    file: PathBuf,
}

impl<'a> Clock<'a> {
    /// Starts `hours` from the real time.
    pub fn new(scene: &'a Scene, hours: i64) -> Self {
        let clock = Self { scene, file: scene.dir.join("clock") };
        clock.set(hours);
        clock
    }

    pub fn set(&self, hours: i64) {
        let draft = self.file.with_extension("draft");
        fs::write(&draft, format!("{hours:+}h\n")).unwrap();
        fs::rename(draft, &self.file).unwrap();
    }

    /// Starts a command that reads this clock. Its monotonic clock stays real.
    pub fn spawn(&self, line: &str) -> Process {
        let mut command = self.scene.command(line);
        command.env("LD_PRELOAD", library()).env("FAKETIME_TIMESTAMP_FILE", &self.file);
        command
            .env("FAKETIME_NO_CACHE", "1")
            .env("FAKETIME_DONT_FAKE_MONOTONIC", "1")
            .env("NO_FAKE_STAT", "1");
        Process::spawn(command)
    }
}

fn library() -> PathBuf {
    let multiarch = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    [&multiarch, "/usr/lib64", "/usr/lib", "/usr/local/lib"]
        .iter()
        .map(|folder| PathBuf::from(folder).join("faketime/libfaketimeMT.so.1"))
        .find(|path| path.exists())
        .expect("libfaketime is missing; `scripts/setup --tests` installs it")
}
