//! One test's home, working directory and server.

use std::fs;
use std::io::{Seek, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::guests::{self, BINARY};
use super::{Database, Gate, Outcome, Process, Reply, Run, Server, With, module, op};

pub struct Scene {
    pub home: PathBuf,
    /// The working directory: beside the home, with an empty folder `data`.
    pub dir: PathBuf,
    pub server: Server,
    /// Where its ledger is, unless that is SQLite.
    pub database: Option<Database>,
    _root: TempDir,
}

impl Scene {
    /// The home holds `probe`, `typed` and `noop`. Its policy allows the server and `data`.
    pub fn new() -> Self {
        Self::around(Server::start())
    }

    pub fn around(server: Server) -> Self {
        let mut scene = Self::on_sqlite(server);
        if std::env::var_os("STEPWELL_TEST_SHARED").is_some() {
            scene.migrate();
        }
        scene
    }

    /// As [`Self::around`], also when the suite is run on PostgreSQL.
    pub fn on_sqlite(server: Server) -> Self {
        let scene = Self { server, ..Self::empty() };
        guests::install(&scene.home);
        scene.policy(&scene.allowance());
        scene
    }

    /// Moves the ledger into PostgreSQL.
    pub fn migrate(&mut self) {
        let url = self.database.insert(Database::new()).url.clone();
        self.exits(0, &format!("migrate {url}"));
    }

    /// The home does not exist yet.
    pub fn empty() -> Self {
        let root = tempfile::tempdir().unwrap();
        let real = root.path().canonicalize().unwrap();
        fs::create_dir_all(real.join("project/data")).unwrap();
        Self {
            home: real.join("home"),
            dir: real.join("project"),
            server: Server::start(),
            database: None,
            _root: root,
        }
    }

    /// The text of the policy that a scene starts with.
    pub fn allowance(&self) -> String {
        let url = self.server.url("/");
        let http = ["never", "keyed", "always"].map(|resend| {
            format!("{{ url = '{url}', methods = ['GET', 'POST', 'DELETE'], resend = '{resend}' }}")
        });
        format!(
            "[allow]\nhttp = [{}]\ndirs = [{{ path = '{}/data' }}]\n",
            http.join(", "),
            self.dir.display()
        )
    }

    /// Replaces the policy in one move, since a worker may be reading it.
    pub fn policy(&self, text: &str) {
        let draft = self.home.join("policy.draft");
        fs::write(&draft, text).unwrap();
        fs::rename(draft, self.home.join("policy.toml")).unwrap();
    }

    pub fn config(&self, text: &str) {
        let database = self.database.iter().map(|database| format!("database = '{}'\n", database.url));
        fs::write(self.home.join("config.toml"), database.collect::<String>() + text).unwrap();
    }

    pub fn ledger(&self) -> PathBuf {
        self.home.join("ledger.sqlite")
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.dir.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.dir.join(name)).unwrap()
    }
}

/// Plans.
impl Scene {
    /// Writes `plan.json`, which [`Self::run`] and [`Self::submit`] use.
    pub fn plan(&self, steps: impl IntoIterator<Item = Value>) {
        self.write("plan.json", json!({"steps": Value::from_iter(steps)}).to_string());
    }

    /// A `probe` step that may reach the server and read `data` at `/data`.
    pub fn probe(&self, id: &str, ops: impl IntoIterator<Item = Value>) -> Value {
        module(id, "probe", Value::from_iter(ops))
            .with("stdout", "json")
            .with("grants.http", self.grant("/"))
            .with("grants.dirs", json!([{"path": "data", "at": "/data"}]))
    }

    /// A list of one HTTP grant.
    pub fn grant(&self, path: &str) -> Value {
        json!([{"url": self.server.url(path), "methods": ["GET", "POST"]}])
    }

    pub fn get(&self, path: &str) -> Value {
        op("http").with("method", "GET").with("url", self.server.url(path))
    }

    pub fn post(&self, path: &str, body: &str) -> Value {
        self.get(path).with("method", "POST").with("body", body)
    }

    /// A POST to `/pay` that no two executions would spell alike.
    pub fn pay(&self) -> Value {
        self.post("/pay", "{random} {time} {ticks}")
    }

    /// Fails the first attempts that get this far. It must follow the step's last effect, or its
    /// answer is replayed.
    pub fn fail(&self, times: usize) -> Value {
        self.server.script("/check", std::iter::repeat_n(Reply::status(503), times));
        self.get("/check").with("must", true)
    }

    /// A GET of `/hold`, which holds the first attempt that gets this far until the gate opens.
    pub fn hold(&self) -> (Value, Gate) {
        (self.get("/hold"), self.server.hold("/hold"))
    }

    /// Makes the probe perform `ops`, until a later call replaces them.
    pub fn include(&self, ops: impl IntoIterator<Item = Value>) -> Value {
        self.write("data/ops.json", Value::from_iter(ops).to_string());
        op("include").with("path", "/data/ops.json")
    }
}

/// Commands. A `line` is split at its spaces.
impl Scene {
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.in_scene(BINARY);
        command.args(line.split_whitespace());
        command
    }

    /// A command that no file may grow past `kib` for.
    pub fn cramped(&self, kib: u32, line: &str) -> Command {
        let mut command = self.in_scene("sh");
        command.args(["-c", &format!("ulimit -f {} && exec \"$@\"", kib * 2), "sh", BINARY]);
        command.args(line.split_whitespace());
        command
    }

    pub(super) fn in_scene(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.dir).env("STEPWELL_HOME", &self.home);
        command
    }

    pub fn spawn(&self, line: &str) -> Process {
        Process::spawn(self.command(line))
    }

    /// Runs a command, which must exit with `code`.
    #[track_caller]
    pub fn exits(&self, code: i32, line: &str) -> Outcome {
        self.spawn(line).exits(code)
    }

    /// Runs a command that reads `text` from its stdin.
    #[track_caller]
    pub fn feeds(&self, code: i32, line: &str, text: &str) -> Outcome {
        let mut stdin = tempfile::tempfile().unwrap();
        stdin.write_all(text.as_bytes()).and_then(|()| stdin.rewind()).unwrap();
        let mut command = self.command(line);
        command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped());
        Process::spawn_as_is(command).exits(code)
    }

    /// Registers a file, and gives its digest.
    #[track_caller]
    pub fn add(&self, file: &str, name: &str) -> String {
        let mut command = self.command("module add --name");
        command.args([name, file]);
        Process::spawn(command).exits(0).stdout.trim_end().to_owned()
    }

    /// How many modules there are, the built-in ones aside.
    #[track_caller]
    pub fn added_modules(&self) -> usize {
        let list = self.exits(0, "--json module list").json();
        list.as_array().unwrap().iter().filter(|module| module["builtin"] != true).count()
    }

    #[track_caller]
    pub fn run(&self, code: i32) -> Run {
        self.exits(code, "--json run plan.json").report()
    }

    /// Starts `run`, and returns once the server has a request for `path`.
    #[track_caller]
    pub fn run_until(&self, path: &str) -> Process {
        let process = self.spawn("--json run plan.json");
        self.server.wait_for(path, 1);
        process
    }

    #[track_caller]
    pub fn submit(&self) -> String {
        self.exits(0, "submit plan.json").stdout.trim_end().to_owned()
    }

    /// Works until idle, and shows the run.
    #[track_caller]
    pub fn work(&self, run: &str) -> Run {
        self.exits(0, "work --until-idle");
        self.show(run)
    }

    #[track_caller]
    pub fn retry(&self, code: i32, run: &str) -> Run {
        self.exits(code, &format!("--json retry {run}")).report()
    }

    #[track_caller]
    pub fn show(&self, run: &str) -> Run {
        self.exits(0, &format!("--json show {run}")).report()
    }

    /// The ids of the runs, newest first.
    #[track_caller]
    pub fn runs(&self) -> Vec<String> {
        let list = self.exits(0, "--json list").json();
        list.as_array().unwrap().iter().map(|run| run["id"].as_str().unwrap().to_owned()).collect()
    }

    #[track_caller]
    pub fn only_run(&self) -> String {
        let [id] = self.runs().try_into().expect("exactly one run");
        id
    }
}
