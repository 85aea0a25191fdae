//! Running a plan through each interface, on a home of its own.

use std::time::Instant;

use stepwell::{Format, PlanSource, Status, Stepwell, Submission};

use crate::Options;
use crate::rig::{Home, Rig, Setup, assert_succeeded, succeed};

pub const NAMES: [&str; 5] = ["HTTP", "MCP", "Command", "Library", "HTTP, PostgreSQL"];

pub enum Door {
    Http(Rig),
    Mcp(Rig),
    Command(Home),
    Library(Home, tokio::runtime::Runtime),
}

impl Door {
    pub fn open(options: &Options, name: &str) -> Self {
        let home = Home::new(options, Setup { postgres: name.ends_with("PostgreSQL"), ..Setup::default() });
        ["noop", "probe"].iter().for_each(|name| home.register(name));
        match name {
            "MCP" => Self::Mcp(Rig::start(home)),
            "Command" => Self::Command(home),
            "Library" => Self::Library(home, tokio::runtime::Runtime::new().unwrap()),
            _ => Self::Http(Rig::start(home)),
        }
    }

    pub fn home(&self) -> &Home {
        match self {
            Self::Http(rig) | Self::Mcp(rig) => &rig.home,
            Self::Command(home) | Self::Library(home, _) => home,
        }
    }

    /// Seconds until the caller has the result.
    pub async fn complete(&self, plan: String) -> f64 {
        let mut began = Instant::now();
        match self {
            Self::Http(rig) => return rig.complete(&plan).await,
            Self::Mcp(rig) => {
                let params =
                    format!(r#"{{"name":"run_plan","arguments":{{"plan":{plan},"wait_seconds":600}}}}"#);
                let call = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#);
                assert_succeeded(&rig.request("POST", "/mcp", call).await);
            }
            Self::Command(home) => {
                std::fs::write(home.path("plan.json"), plan).unwrap();
                began = Instant::now();
                succeed(&mut home.command("--json run plan.json --quiet"));
            }
            Self::Library(home, runtime) => {
                let path = home.path("home");
                let run = async move {
                    let source = PlanSource::text(plan, Format::Json).unwrap();
                    Stepwell::open(path).unwrap().run(source, Submission::default()).await.unwrap().run.status
                };
                assert_eq!(runtime.spawn(run).await.unwrap(), Status::Succeeded);
            }
        }
        began.elapsed().as_secs_f64()
    }

    /// A runtime cannot be dropped within another.
    pub async fn close(self) {
        tokio::task::spawn_blocking(|| drop(self)).await.unwrap();
    }
}
