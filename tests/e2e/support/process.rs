//! Child processes, and what they leave.

use std::io::Read;

use std::process::{Child, Command, Stdio};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use serde_json::Value;

use super::{Run, Scene, until};

/// A child that is killed when it is dropped.
pub struct Process {
    child: Child,
    label: String,
    streams: Option<[JoinHandle<String>; 2]>,
}

impl Process {
    pub fn spawn(mut command: Command) -> Self {
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Self::spawn_as_is(command)
    }

    /// Collects only those streams that `command` has piped.
    pub fn spawn_as_is(mut command: Command) -> Self {
        let mut child = command.spawn().unwrap();
        let label = format!("[{}] {:?}", child.id(), command.get_args().collect::<Vec<_>>());
        let streams = Some([collect(child.stdout.take()), collect(child.stderr.take())]);
        Self { child, label, streams }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Sends SIGKILL, and returns once the process is gone.
    pub fn kill(self) {
        self.signal(Signal::KILL);
        assert_eq!(self.finish().code, None, "the process ended before it was killed");
    }

    /// Stops the process at a moment when it does not hold the ledger's write lock, which
    /// would block every other process.
    pub fn freeze(&self, scene: &Scene) {
        until("the worker is frozen outside a transaction", || {
            self.signal(Signal::STOP);
            assert!(self.stops(), "the worker ended before it was frozen");
            self.stays_frozen(scene)
        });
    }

    /// Waits until the process stops or ends, and says whether it stopped.
    pub fn stops(&self) -> bool {
        let options = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        waitid(WaitId::Pid(Pid::from_child(&self.child)), options).unwrap().unwrap().stopped()
    }

    /// Thaws a stopped process if it holds the ledger's write lock.
    pub fn stays_frozen(&self, scene: &Scene) -> bool {
        let free = match &scene.database {
            Some(database) => database.query("SELECT pg_try_advisory_xact_lock(1400139895, 0)") == "t",
            None => {
                let connection = rusqlite::Connection::open(scene.ledger()).unwrap();
                connection.busy_timeout(Duration::ZERO).unwrap();
                connection.execute_batch("BEGIN IMMEDIATE; ROLLBACK").is_ok()
            }
        };
        if !free {
            self.thaw();
        }
        free
    }

    pub fn thaw(&self) {
        self.signal(Signal::CONT);
    }

    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        until(&format!("{} ends", self.label), || self.child.try_wait().unwrap().is_some());
        self.reap()
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Outcome {
        let outcome = self.finish();
        assert_eq!(outcome.code, Some(code), "the exit code");
        outcome
    }

    fn reap(&mut self) -> Outcome {
        let code = self.child.wait().ok().and_then(|status| status.code());
        let [stdout, stderr] = self.streams.take().unwrap().map(|reader| reader.join().unwrap());
        println!("{} -> {code:?}\n{stdout:.4000}\n{stderr:.4000}", self.label);
        Outcome { code, stdout, stderr }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.streams.is_some() {
            let _ = self.child.kill();
            self.reap();
        }
    }
}

fn collect(stream: Option<impl Read + Send + 'static>) -> JoinHandle<String> {
    thread::spawn(move || {
        let mut bytes = Vec::new();
        if let Some(mut stream) = stream {
            stream.read_to_end(&mut bytes).unwrap();
        }
        String::from_utf8_lossy(&bytes).into_owned()
    })
}

pub struct Outcome {
    /// `None` after a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).expect("stdout holds one JSON value")
    }

    #[track_caller]
    pub fn report(&self) -> Run {
        Run(self.json())
    }

    /// The error of a `--json` command, which must have this code.
    #[track_caller]
    pub fn error(&self, code: &str) -> Value {
        let error = self.json()["error"].take();
        assert_eq!(error["code"], code);
        error
    }

    #[track_caller]
    pub fn mentions(&self, text: &str) -> &Self {
        assert!(self.stdout.contains(text) || self.stderr.contains(text), "the output lacks {text:?}");
        self
    }
}
