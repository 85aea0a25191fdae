//! A fresh home with default settings, and `stepwell serve` on it.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::SendRequest;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::Options;
use crate::shop::Shop;

#[derive(Clone, Copy, Default)]
pub struct Setup {
    pub postgres: bool,
    /// Syncs are counted, and each takes this much longer.
    pub sync_ms: Option<u32>,
    pub config: &'static str,
}

pub struct Home {
    pub folder: TempDir,
    pub shop: Shop,
    pub guests: PathBuf,
    /// The URL of its ledger, if that is in PostgreSQL.
    database: Option<String>,
    setup: Setup,
}

impl Home {
    /// It has a policy and its settings, and nothing else.
    pub fn new(options: &Options, setup: Setup) -> Self {
        std::fs::create_dir_all(&options.data).unwrap();
        let folder = tempfile::tempdir_in(options.data.canonicalize().unwrap()).unwrap();
        let database = setup.postgres.then(new_database);
        let this = Self { folder, shop: Shop::open(), guests: options.guests.clone(), database, setup };
        let (url, data) = (&this.shop.url, this.path("data"));
        let policy = format!(
            "[allow]\nhttp = [{{ url = '{url}', methods = ['GET', 'POST'], resend = 'keyed' }}]\ndirs = [{{ path = {data:?}, write = true }}]"
        );
        let database = this.database.as_ref().map(|url| format!("database = '{url}'\n")).unwrap_or_default();
        [this.path("home"), data].iter().for_each(|folder| std::fs::create_dir(folder).unwrap());
        std::fs::write(this.path("home/policy.toml"), policy).unwrap();
        std::fs::write(this.path("home/config.toml"), database + setup.config).unwrap();
        if setup.sync_ms.is_some() {
            let source = Path::new(crate::peers::FOLDER).join("slow_sync.c");
            succeed(
                Command::new("cc")
                    .args(["-O2", "-shared", "-fPIC", "-o"])
                    .arg(this.path("slow.so"))
                    .arg(source),
            );
        }
        this
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_stepwell"));
        command.current_dir(&self.folder).env("STEPWELL_HOME", self.path("home")).args(line.split(' '));
        command
    }

    pub fn register(&self, name: &str) {
        succeed(
            self.command("module add --name").arg(name).arg(self.guests.join(name).with_extension("wasm")),
        );
    }

    /// Changes the ledger behind Stepwell's back.
    pub fn execute(&self, sql: &str) {
        if let Some(url) = &self.database {
            let follow = "SELECT setval(pg_get_serial_sequence('runs', 'seq'), max(seq)) FROM runs";
            let script = format!("SET search_path = stepwell; {sql}; {follow}");
            succeed(Command::new("psql").args([
                url,
                "-v",
                "ON_ERROR_STOP=1",
                "-c",
                &script,
                "-c",
                "VACUUM ANALYZE",
                "-c",
                "CHECKPOINT",
            ]));
        } else {
            let ledger = rusqlite::Connection::open(self.path("home/ledger.sqlite")).unwrap();
            ledger
                .execute_batch(&format!("PRAGMA cache_size = -500000; BEGIN IMMEDIATE; {sql}; COMMIT"))
                .unwrap();
        }
    }

    pub fn syncs(&self) -> f64 {
        self.path("syncs").metadata().map_or(0.0, |file| file.len() as f64)
    }
}

pub fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{command:?}: {:.2000}",
        String::from_utf8_lossy(&[output.stderr, output.stdout].concat())
    );
    String::from_utf8(output.stdout).unwrap()
}

fn new_database() -> String {
    let (server, name) =
        (std::env::var("STEPWELL_TEST_DATABASE").unwrap(), format!("bench_{}", rand::random::<u64>()));
    succeed(Command::new("psql").args([
        &server,
        "-c",
        &format!("CREATE DATABASE {name}"),
        "-c",
        "CHECKPOINT",
    ]));
    format!("{}/{name}", server.rsplit_once('/').unwrap().0)
}

pub struct Rig {
    server: Child,
    pub address: String,
    pub token: String,
    idle: Mutex<Vec<SendRequest<Full<Bytes>>>>,
    pub home: Arc<Home>,
}

impl Rig {
    /// With the guests registered, and warm as the peers are.
    pub async fn warm(options: &Options, setup: Setup) -> Self {
        let home = Home::new(options, setup);
        ["noop", "probe"].iter().for_each(|name| home.register(name));
        let rig = Self::start(home);
        for _ in 0..20 {
            rig.complete(&chain_of(1, &noop_step())).await;
        }
        tokio::time::sleep(Duration::from_secs(2)).await;
        rig
    }

    pub fn start(home: Home) -> Self {
        let token = succeed(&mut home.command("token add bench --role operator")).trim().to_owned();
        Self::on(home.into(), token)
    }

    /// One more server on the same ledger.
    pub fn twin(&self) -> Self {
        Self::on(self.home.clone(), self.token.clone())
    }

    fn on(home: Arc<Home>, token: String) -> Self {
        let (server, address) = serve(&home);
        Self { server, address, token, idle: Mutex::default(), home }
    }

    pub fn kill(&mut self) {
        self.server.kill().and_then(|()| self.server.wait()).unwrap();
        self.idle.lock().clear();
    }

    pub fn restart(&mut self) {
        (self.server, self.address) = serve(&self.home);
    }

    pub async fn request(&self, method: &str, target: &str, body: impl Into<Bytes>) -> Bytes {
        let idle = self.idle.lock().pop().filter(|sender| !sender.is_closed());
        let mut sender = match idle {
            Some(sender) => sender,
            None => {
                let stream = tokio::net::TcpStream::connect(&self.address).await.unwrap();
                stream.set_nodelay(true).unwrap();
                let (sender, driver) =
                    hyper::client::conn::http1::handshake(hyper_util::rt::TokioIo::new(stream))
                        .await
                        .unwrap();
                tokio::spawn(driver);
                sender
            }
        };
        let request = http::Request::builder().method(method).uri(target).header("host", &self.address);
        let request = request
            .header("authorization", format!("Bearer {}", self.token))
            .header("content-type", "application/json");
        let request = request
            .header("accept", "application/json, text/event-stream")
            .body(Full::new(body.into()))
            .unwrap();
        sender.ready().await.unwrap();
        let (head, body) = sender.send_request(request).await.unwrap().into_parts();
        let bytes = body.collect().await.unwrap().to_bytes();
        assert!(head.status.is_success(), "{target}: {:.500}", String::from_utf8_lossy(&bytes));
        self.idle.lock().push(sender);
        bytes
    }

    /// Seconds from submission until the whole result has come, which is after its sync.
    pub async fn complete(&self, plan: &str) -> f64 {
        let (body, began) = (format!(r#"{{"plan":{plan}}}"#), Instant::now());
        let run = self.request("POST", "/v1/runs?wait=true", body).await;
        let seconds = began.elapsed().as_secs_f64();
        assert_succeeded(&run);
        seconds
    }

    /// Returns the run's id.
    pub async fn submit(&self, plan: &str) -> String {
        let run: Value =
            serde_json::from_slice(&self.request("POST", "/v1/runs", format!(r#"{{"plan":{plan}}}"#)).await)
                .unwrap();
        run["id"].as_str().unwrap().into()
    }

    /// A figure of the server's in a file of `/proc`, such as `Pss` in `smaps_rollup`.
    pub fn mib(&self, file: &str, name: &str) -> f64 {
        let text = self.proc(file);
        let kib = text.lines().find_map(|line| {
            line.strip_prefix(name)?.strip_prefix(':')?.trim().strip_suffix(" kB")?.parse::<f64>().ok()
        });
        kib.unwrap() / 1024.0
    }

    pub fn proc(&self, file: &str) -> String {
        std::fs::read_to_string(format!("/proc/{}/{file}", self.server.id())).unwrap()
    }
}

/// A run's own status is the first in its JSON.
pub fn assert_succeeded(run: &[u8]) {
    let status = memchr::memmem::find(run, br#""status":"#).map(|at| &run[at..]);
    assert!(
        status.is_some_and(|status| status.starts_with(br#""status":"succeeded""#)),
        "{:.3000}",
        String::from_utf8_lossy(run)
    );
}

fn serve(home: &Home) -> (Child, String) {
    let mut command = home.command("serve --listen 127.0.0.1:0");
    if let Some(millis) = home.setup.sync_ms {
        command
            .env("LD_PRELOAD", home.path("slow.so"))
            .env("SLOW_SYNC_MS", millis.to_string())
            .env("SYNC_COUNT_FILE", home.path("syncs"));
    }
    let mut server =
        command.stdout(Stdio::piped()).stderr(File::create(home.path("log")).unwrap()).spawn().unwrap();
    let url = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    (server, url.trim_start_matches("http://").into())
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.kill();
    }
}

pub fn noop_step() -> Value {
    json!({ "module": "noop", "input": "1" })
}

pub fn post_step(url: &str, resend: &str) -> Value {
    let grants = json!({ "http": [{ "url": url, "methods": ["POST"], "resend": resend }] });
    json!({ "module": "http", "input": { "method": "POST", "url": url, "body": "effect" }, "grants": grants })
}

pub fn chain_of(count: usize, step: &Value) -> String {
    plan_of(count, |_| step.clone())
}

pub fn plan_of(count: usize, step: impl Fn(usize) -> Value) -> String {
    let numbered = |number| {
        let mut step = step(number);
        step["id"] = format!("s{number}").into();
        step
    };
    json!({ "name": "bench", "steps": (0..count).map(numbered).collect::<Value>() }).to_string()
}
