//! The commands that stay: `serve`, `work` and `mcp`.

use std::convert::Infallible;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use serde_json::json;
use stepwell::{Error, Result, Stepwell};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::args::WorkArgs;
use super::interrupts::Interrupts;
use super::output::note;
use super::{Exit, Session};
use crate::doors::mcp;
use crate::doors::ops::CLOSING;
use crate::doors::server::{self, Listener, Notifier};

#[derive(Args)]
pub struct ServeArgs {
    /// With port 0, any free one; the URL is printed
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7070", value_parser = address)]
    listen: SocketAddr,
    #[command(flatten)]
    work: WorkArgs,
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let first = text.to_socket_addrs().ok().and_then(|mut all| all.next());
    first.ok_or_else(|| "write an address and a port, such as 127.0.0.1:7070".into())
}

fn log_as_json(quiet: bool) {
    let level = if quiet { tracing::Level::WARN } else { tracing::Level::INFO };
    let lines = tracing_subscriber::fmt::layer().json().flatten_event(true).with_target(false);
    // What libraries log may hold a request's data.
    let own = Targets::new().with_target("stepwell", level);
    tracing_subscriber::registry()
        .with(lines.with_writer(std::io::stderr).log_internal_errors(false))
        .with(own)
        .init();
}

/// Ticks the schedules, and passes on edits of the policy.
async fn tick_schedules(stepwell: &Stepwell) -> Infallible {
    loop {
        let _reported_by_what_needs_it = stepwell.share_policy().await;
        let pause = stepwell
            .tick_schedules()
            .await
            .inspect_err(|error| tracing::error!("cannot tick the schedules: {error}"));
        tokio::time::sleep(pause.unwrap_or(Duration::from_secs(5))).await;
    }
}

impl Session {
    pub(super) async fn serve(&self, args: ServeArgs) -> Result<Exit> {
        let (stepwell, mut interrupts) = (self.home()?, Interrupts::listen()?);
        log_as_json(args.work.quiet);
        let (notifier, listener) = (Notifier::new(stepwell)?, Listener::bind(args.listen, stepwell)?);
        let worker = Arc::new(stepwell.worker(args.work.lease).await?);
        if stepwell.tokens().await?.is_empty() {
            tracing::warn!(
                "every request needs a token; make one with `stepwell token add NAME --role operator`"
            );
        }
        tracing::info!(url = listener.url, "listening");
        self.output.result(&json!({ "url": listener.url }), || listener.url.clone())?;
        let serving = tokio::spawn(listener.serve(server::router(stepwell)));
        let notify = async {
            match &notifier {
                Some(notifier) => notifier.run().await,
                None => std::future::pending().await,
            }
        };
        // As a task, it starts a step on the thread that has heard of the claim.
        let working = worker.clone();
        let working = tokio::spawn(async move { working.work().await });
        let work = async {
            let worked = tokio::select! {
                worked = working => worked.map_err(Error::internal).flatten(),
                never = tick_schedules(stepwell) => match never {},
                never = notify => match never {},
            };
            CLOSING.cancel();
            drop(serving.await);
            worked
        };
        let drain = || {
            tracing::info!("draining: the effects in flight finish first");
            worker.stop();
            CLOSING.cancel();
        };
        interrupts.guard(drain, work).await.map(|()| Exit::Done)
    }

    pub(super) async fn work(&self, until_idle: bool, args: &WorkArgs) -> Result<Exit> {
        let (stepwell, mut interrupts) = (self.home()?, Interrupts::listen()?);
        log_as_json(true);
        let worker = stepwell.worker(args.lease).await?;
        if !until_idle && !args.quiet {
            note("Working on every queued run. Ctrl-C stops.");
        }
        let work = async {
            if until_idle {
                return worker.work_until_idle().await;
            }
            tokio::select! {
                worked = worker.work() => worked,
                never = tick_schedules(stepwell) => match never {},
            }
        };
        interrupts.guard_worker(&worker, work).await?;
        self.done(&json!({ "stopped": true }), String::new)
    }

    pub(super) async fn mcp(&self) -> Result<Exit> {
        let serve = mcp::serve_stdio(self.door.clone());
        Interrupts::listen()?.guard(|| CLOSING.cancel(), serve).await.map(|()| Exit::Done)
    }
}
