//! A fresh home with default settings, a worker that is warm, and a server to send effects to.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use serde_json::{Value, json};
use stepwell::{AddOptions, Format, PlanSource, RunRef, Status, Stepwell, Submission, Worker};
use tempfile::TempDir;

pub struct Rig {
    pub stepwell: Stepwell,
    pub directory: TempDir,
    pub url: String,
    pub posts: Arc<AtomicUsize>,
    worker: Arc<Worker>,
}

impl Rig {
    pub async fn start(data: &Path, guests: &Path) -> Arc<Self> {
        std::fs::create_dir_all(data).unwrap();
        let directory = tempfile::tempdir_in(data.canonicalize().unwrap()).unwrap();
        let stepwell = Stepwell::open(directory.path().join("home")).unwrap();
        for name in ["noop", "probe"] {
            let wasm = std::fs::read(guests.join(name).with_extension("wasm")).unwrap();
            stepwell.add_module(name.parse().unwrap(), wasm, AddOptions::default()).await.unwrap();
        }
        let (url, posts) = serve();
        let policy = format!("[allow]\nhttp = [{{ url = '{url}', methods = ['POST'] }}]");
        std::fs::write(stepwell.home_path().join("policy.toml"), policy).unwrap();
        let worker = Arc::new(stepwell.worker(Stepwell::DEFAULT_LEASE).await.unwrap());
        let working = worker.clone();
        tokio::spawn(async move { working.work().await.unwrap() });
        let rig = Arc::new(Self { stepwell, directory, url, posts, worker });
        for _ in 0..20 {
            rig.complete(chain_of(1, &noop_step())).await;
        }
        rig
    }

    pub fn stop_worker(&self) {
        self.worker.stop();
    }

    /// The plan is parsed and checked here, as for any caller.
    pub async fn submit(&self, plan: String) -> RunRef {
        self.stepwell
            .submit(PlanSource::text(plan, Format::Json).unwrap(), Submission::default())
            .await
            .unwrap()
    }

    /// Seconds from submission until the run's success is on disk.
    pub async fn complete(&self, plan: String) -> f64 {
        let began = Instant::now();
        let run = self.submit(plan).await;
        let status = self.stepwell.wait(&run).await.unwrap();
        let seconds = began.elapsed().as_secs_f64();
        assert_eq!(status, Status::Succeeded, "{:?}", self.stepwell.show(&run).await.unwrap().error);
        seconds
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.stop_worker();
    }
}

pub fn noop_step() -> Value {
    json!({ "module": "noop", "input": "1" })
}

pub fn chain_of(count: usize, step: &Value) -> String {
    let numbered = |number| {
        let mut step = step.clone();
        step["id"] = format!("s{number}").into();
        step
    };
    json!({ "name": "bench", "steps": (0..count).map(numbered).collect::<Value>() }).to_string()
}

/// Answers every request at once, and counts them.
fn serve() -> (String, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, posts) = (format!("http://{}/", listener.local_addr().unwrap()), Arc::new(AtomicUsize::new(0)));
    let counted = posts.clone();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let counted = counted.clone();
            std::thread::spawn(move || answer(&stream, &counted));
        }
    });
    (url, posts)
}

fn answer(mut stream: &TcpStream, posts: &AtomicUsize) -> std::io::Result<()> {
    let (mut reader, mut line, mut length) = (BufReader::new(stream), String::new(), 0);
    while reader.read_line(&mut line)? > 0 {
        length = line
            .strip_prefix("content-length: ")
            .and_then(|value| value.trim().parse().ok())
            .unwrap_or(length);
        if line == "\r\n" {
            std::io::copy(&mut reader.by_ref().take(length), &mut std::io::sink())?;
            posts.fetch_add(1, Ordering::Relaxed);
            stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok")?;
        }
        line.clear();
    }
    Ok(())
}
