//! Watches and interrupts the binary's system calls with strace, so that the product needs no hooks.

use super::guests::BINARY;
use super::{Process, Scene};

impl Scene {
    /// Starts a command with these options of strace. The process is the binary, and not its tracer.
    /// The trace is whole once the process has finished, since the tracer shares its stderr.
    pub fn traced(&self, options: &str, line: &str) -> Process {
        let mut command = self.in_scene("strace");
        command.args(["-D", "-f", "-qq", "-o", "trace"]).args(options.split_whitespace());
        command.arg(BINARY).args(line.split_whitespace());
        Process::spawn(command)
    }

    /// The command gets `signal` as one of its threads makes its `nth` call of `syscall`.
    pub fn interrupted(&self, syscall: &str, nth: usize, signal: &str, line: &str) -> Process {
        self.traced(&format!("-e trace={syscall} -e inject={syscall}:signal={signal}:when={nth}"), line)
    }

    pub fn trace(&self) -> String {
        self.read("trace")
    }
}
