//! A run's logs and progress as server-sent events.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Extension;
use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use http::header;
use serde::Deserialize;
use serde_json::json;
use stepwell::{Result, RunRef};

use super::gate::Caller;
use super::problem::Problem;
use super::request::PathParams;
use crate::doors::ops::{Advance, CLOSING};

const LOOK_EVERY: Duration = Duration::from_millis(100);
/// With no event, progress is looked at, and the token checked, this often.
const QUIET_LOOK_EVERY: Duration = Duration::from_secs(1);
/// So that no proxy takes a quiet stream for a dead one.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

/// Follow a run as server-sent events: `log`, `attempt`, `denial` and `would-send` with their ids, `progress`, and
/// `end` once it has ended or needs a person.
#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FollowRun {
    run: String,
    /// The `id` of the last event that was seen. `Last-Event-ID` overrides it.
    #[serde(default)]
    after: i64,
}

struct Follower {
    caller: Arc<Caller>,
    run: RunRef,
    after: i64,
    progress: String,
    checked: Instant,
    ended: bool,
}

pub async fn stream(
    Extension(caller): Extension<Arc<Caller>>,
    path: PathParams,
    request: Request,
) -> Result<Response, Problem> {
    let resumed = request.headers().get("last-event-id").and_then(|id| id.to_str().ok()?.parse().ok());
    let (FollowRun { run, after }, _) = super::files::split(path, request)?;
    let (run, after) = (caller.stepwell.find(&run).await?, resumed.unwrap_or(after));
    let follower =
        Follower { caller, run, after, progress: String::new(), checked: Instant::now(), ended: false };
    let frames = futures::stream::unfold(follower, async |mut follower| {
        if follower.ended {
            return None;
        }
        let text = CLOSING.run_until_cancelled(follower.next()).await?.unwrap_or_else(|error| {
            follower.ended = true;
            format!("event: error\ndata: {}\n\n", json!(error))
        });
        Some((Ok::<_, Infallible>(text), follower))
    });
    let headers = [(header::CONTENT_TYPE.as_str(), "text/event-stream"), ("x-accel-buffering", "no")];
    Ok((headers, Body::from_stream(frames)).into_response())
}

impl Follower {
    /// Waits until there is something to send. JSON has no line break, so a step's text cannot end an event.
    async fn next(&mut self) -> Result<String> {
        let (stepwell, began) = (&self.caller.stepwell, Instant::now());
        loop {
            let is_due = self.checked.elapsed() > QUIET_LOOK_EVERY;
            if is_due {
                stepwell.authenticate(&self.caller.token).await?;
                self.checked = Instant::now();
            }
            let active = stepwell.is_active(&self.run).await?;
            let events = stepwell.events(&self.run, self.after).await?;
            let mut text = String::new();
            for event in &events {
                let (data, id) = (json!(event), event.id);
                text += &format!(
                    "id: {id}\nevent: {}\ndata: {data}\n\n",
                    data["kind"].as_str().unwrap_or_default()
                );
                self.after = id;
            }
            let caught_up = events.len() < stepwell::MAX_EVENTS;
            if is_due || self.progress.is_empty() || (caught_up && (!active || !events.is_empty())) {
                let (position, activity) =
                    (stepwell.position(&self.run).await?, stepwell.activity(&self.run).await?);
                let progress = json!(Advance { position, activity }).to_string();
                if progress != self.progress {
                    text += &format!("event: progress\ndata: {progress}\n\n");
                }
                self.progress = progress;
            }
            self.ended = caught_up && !active;
            match () {
                () if self.ended => return Ok(format!("{text}event: end\ndata: {}\n\n", self.progress)),
                () if !caught_up => return Ok(text),
                () if text.is_empty() && began.elapsed() > KEEP_ALIVE => return Ok(":\n\n".into()),
                () => tokio::time::sleep(LOOK_EVERY).await,
            }
            if !text.is_empty() {
                return Ok(text);
            }
        }
    }
}
