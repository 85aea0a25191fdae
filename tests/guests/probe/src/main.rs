//! A plain command that performs the JSON list of operations on its stdin, such as
//! `[{"op": "sleep", "ms": 5}]`, and prints the list of their results.
//!
//! In `url`, `headers`, `body` and `text`, `{random}` stands for fresh random digits, `{time}` for the
//! wall clock and `{ticks}` for the monotonic one (both in nanoseconds), `{last}` for the result of the
//! operation before, `{ok}` for the text that it read, and `{$NAME}` for an environment variable.

mod files;
mod request;

use std::hint::black_box;
use std::io::{self, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::time::{Duration, UNIX_EPOCH};
use std::{env, fs, process, thread};

use serde_json::{Value, json};
use wasip2::cli::stdin::get_stdin;
use wasip2::clocks::monotonic_clock;
use wasip2::random::{insecure, insecure_seed, random};

use request::Pending;

#[derive(Default)]
struct Probe {
    results: Vec<Value>,
    pending: Vec<Pending>,
    /// Set once an operation has written to stdout, which then holds no list of results.
    printed: bool,
}

impl Probe {
    fn perform_all(&mut self, script: &str) {
        for op in serde_json::from_str::<Vec<Value>>(script).expect("a list of operations") {
            match text(&op, "op") {
                // File reads are not journalled, so this is how a retry comes to differ.
                "include" => self.perform_all(&fs::read_to_string(text(&op, "path")).expect("a script")),
                name => {
                    let result = self.perform(name, &op);
                    self.results.push(result);
                }
            }
        }
    }

    fn perform(&mut self, name: &str, op: &Value) -> Value {
        match name {
            "http" => {
                let reply = self.start(op).finish();
                if op["must"] == true && !matches!(reply["status"].as_u64(), Some(200..300)) {
                    eprintln!("unwanted reply: {reply}");
                    process::exit(1);
                }
                return reply;
            }
            "wait" => return request::finish_all(std::mem::take(&mut self.pending)),
            "give-up" => return self.pending.pop().expect("a started request").finish_within(millis(op)),
            "text" => return json!(self.expand(text(op, "text"))),
            "env" => return env::vars().collect(),
            "args" => return env::args().skip(1).collect(),
            _ if op["path"].is_string() => {
                let content = self.expand(op["text"].as_str().unwrap_or("written"));
                return outcome(files::perform(name, op, &content));
            }
            "tcp" => return outcome(TcpStream::connect(text(op, "address")).map(drop)),
            "listen" => return outcome(TcpListener::bind("127.0.0.1:0").map(drop)),
            "udp" => {
                let socket = UdpSocket::bind("127.0.0.1:0");
                return outcome(socket.and_then(|socket| socket.send_to(b"probe", text(op, "address"))));
            }
            "start" => {
                let pending = self.start(op);
                self.pending.push(pending);
            }
            "log" => eprintln!("{}", self.expand(text(op, "text"))),
            "print" => self.print(&serde_json::from_value::<Vec<u8>>(op["bytes"].clone()).expect("bytes")),
            "flood-stdout" => flood(number(op, "bytes"), |chunk| self.print(chunk)),
            "flood-stderr" => flood(number(op, "bytes"), |chunk| drop(io::stderr().write_all(chunk))),
            "allocate" => drop(black_box(vec![1_u8; number(op, "bytes")])),
            "leak" => (0..number(op, "handles")).for_each(|_| std::mem::forget(get_stdin())),
            "sleep" => thread::sleep(millis(op)),
            "spin" => loop {
                black_box(());
            },
            "recurse" => return json!(recurse(0)),
            "trap" => process::abort(),
            "exit" => process::exit(1),
            other => panic!("unknown operation {other}"),
        }
        Value::Null
    }

    fn start(&self, op: &Value) -> Pending {
        let body = self.expand(op["body"].as_str().unwrap_or_default());
        let body = body.repeat(op["repeat"].as_u64().unwrap_or(1) as usize);
        let headers = op["headers"].as_object().into_iter().flatten();
        let headers: Vec<_> = headers
            .map(|(name, value)| (name.clone(), self.expand(value.as_str().expect("a text"))))
            .collect();
        Pending::start(text(op, "method"), &self.expand(text(op, "url")), &headers, body.as_bytes())
    }

    /// Observes only what the template asks for.
    fn expand(&self, template: &str) -> String {
        let sources: [(&str, &dyn Fn() -> String); 5] = [
            ("{random}", &random_digits),
            ("{time}", &|| UNIX_EPOCH.elapsed().expect("a time after 1970").as_nanos().to_string()),
            ("{ticks}", &|| monotonic_clock::now().to_string()),
            ("{ok}", &|| text(self.results.last().expect("an earlier operation"), "ok").to_owned()),
            ("{last}", &|| match self.results.last().expect("an earlier operation") {
                Value::String(text) => text.clone(),
                other => other.to_string(),
            }),
        ];
        let template = env::vars()
            .fold(template.to_owned(), |text, (name, value)| text.replace(&format!("{{${name}}}"), &value));
        sources.iter().fold(
            template,
            |text, (name, source)| {
                if text.contains(name) { text.replace(name, &source()) } else { text }
            },
        )
    }

    /// Ignores a failed write, as a careless program would: the host must notice the loss.
    fn print(&mut self, bytes: &[u8]) {
        self.printed = true;
        let mut stdout = io::stdout();
        let _ = stdout.write_all(bytes).and_then(|()| stdout.flush());
    }
}

fn text<'a>(op: &'a Value, field: &str) -> &'a str {
    op[field].as_str().unwrap_or_else(|| panic!("{op} lacks the text {field}"))
}

fn number(op: &Value, field: &str) -> usize {
    op[field].as_u64().unwrap_or_else(|| panic!("{op} lacks the number {field}")) as usize
}

fn millis(op: &Value) -> Duration {
    Duration::from_millis(number(op, "ms") as u64)
}

fn outcome(result: io::Result<impl Into<Value>>) -> Value {
    match result {
        Ok(value) => json!({"ok": value.into()}),
        Err(cause) => json!({"error": cause.to_string()}),
    }
}

/// Draws on each of WASI's three sources, since a replay has to repeat them all.
fn random_digits() -> String {
    let (secure, insecure) = (random::get_random_u64(), insecure::get_insecure_random_u64());
    format!("{secure:016x}{insecure:016x}{:016x}", insecure_seed::insecure_seed().0)
}

fn flood(bytes: usize, mut write: impl FnMut(&[u8])) {
    const CHUNK: [u8; 4096] = [b'x'; 4096];
    (0..bytes).step_by(CHUNK.len()).for_each(|done| write(&CHUNK[..CHUNK.len().min(bytes - done)]));
}

fn recurse(depth: u64) -> u64 {
    if black_box(depth) == u64::MAX { depth } else { black_box(recurse(depth + 1)) + 1 }
}

fn main() {
    let mut probe = Probe::default();
    probe.perform_all(&io::read_to_string(io::stdin()).expect("text on stdin"));
    if !probe.printed {
        print!("{}", Value::Array(probe.results));
    }
}
