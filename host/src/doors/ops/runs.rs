//! The operations that look at runs.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stepwell::{
    Activity, Attention, Comparison, Event, Gate, Graph, Position, Ranked, Result, RunRef, RunSummary,
    RunView, Span, Status, Stepwell,
};

use super::{CLOSING, Done, Operation};

const USUAL_WAIT: Span = Span::secs(300);
const LONGEST_WAIT: Span = Span::secs(3600);

/// Ends when a caller should have its answer, whatever its run is doing.
pub(super) async fn patience(timeout: Option<Span>) {
    CLOSING.run_until_cancelled(tokio::time::sleep(timeout.unwrap_or(USUAL_WAIT).min(LONGEST_WAIT).0)).await;
}

pub(super) async fn show_at_rest(
    stepwell: &Stepwell,
    run: &RunRef,
    wait: bool,
    timeout: Option<Span>,
) -> Result<RunView> {
    if wait {
        tokio::select! {
        waited = stepwell.wait(run) => drop(waited?),
        () = patience(timeout) => {}
        }
    }
    stepwell.show(run).await
}

pub(super) fn page_size(limit: Option<NonZeroU32>) -> u32 {
    limit.map_or(100, NonZeroU32::get).min(1000)
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{T}Page")]
pub struct Page<T> {
    pub runs: Vec<T>,
    /// The `before` of the next page, if there is one.
    pub next: Option<String>,
}

impl<T> Page<T> {
    /// `runs` has one more than `size` if there is a further page.
    fn of(mut runs: Vec<T>, size: u32, id: fn(&T) -> &str) -> Self {
        let more = runs.len() > size as usize;
        runs.truncate(size as usize);
        Self { next: runs.last().filter(|_| more).map(|last| id(last).into()), runs }
    }
}

/// List runs, newest first.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListRuns {
    pub status: Option<Status>,
    /// The `next` of the last page.
    pub before: Option<String>,
    /// Left out, it is 100. No page has more than 1,000.
    pub limit: Option<NonZeroU32>,
}

impl Operation for ListRuns {
    type Reply = Page<RunSummary>;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        let size = page_size(self.limit);
        Ok(Page::of(stepwell.list(self.status, self.before, size + 1).await?, size, |run| &run.id))
    }
}

/// List the runs that have a question for a person, newest first.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Inbox {
    /// Those of every namespace that the token may name.
    #[serde(default)]
    pub all_namespaces: bool,
    /// The `next` of the last page.
    pub before: Option<String>,
    /// Left out, it is 100. No page has more than 1,000.
    pub limit: Option<NonZeroU32>,
}

impl Operation for Inbox {
    type Reply = Page<Attention>;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        let size = page_size(self.limit);
        Ok(Page::of(stepwell.inbox(self.all_namespaces, self.before, size + 1).await?, size, |one| {
            &one.run.id
        }))
    }
}

/// Say what happened in a run, and what it waits for.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShowRun {
    /// The run's id, or a unique prefix of it.
    pub run: String,
    /// Answer once the run has ended or needs a person.
    #[serde(default)]
    pub wait: bool,
    /// The longest to wait. Left out, it is five minutes.
    pub timeout: Option<Span>,
}

impl Operation for ShowRun {
    type Reply = RunView;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        show_at_rest(stepwell, &stepwell.find(&self.run).await?, self.wait, self.timeout).await
    }
}

/// Give a run's plan, and what each step needs.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShowPlan {
    pub run: String,
}

impl Operation for ShowPlan {
    type Reply = Graph;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        stepwell.graph(&stepwell.find(&self.run).await?).await
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Events {
    /// Up to 256. With none, the reader has caught up.
    pub events: Vec<Event>,
    /// Whether the run was moving when they were read.
    pub active: bool,
}

/// List a run's logs, attempts and denials, in order.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListEvents {
    pub run: String,
    /// The `id` of the last event that was seen.
    #[serde(default)]
    pub after: i64,
    /// A step that the run must have.
    pub step: Option<String>,
}

impl Operation for ListEvents {
    type Reply = Events;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        let run = stepwell.find(&self.run).await?;
        if let Some(step) = self.step {
            stepwell.require_step(&run, step).await?;
        }
        let active = stepwell.is_active(&run).await?;
        Ok(Events { events: stepwell.events(&run, self.after).await?, active })
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Advance {
    #[serde(flatten)]
    pub position: Position,
    /// A few of the steps that are running or asleep.
    pub activity: Vec<Activity>,
}

/// Say how far a run has come.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShowProgress {
    pub run: String,
}

impl Operation for ShowProgress {
    type Reply = Advance;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        let run = stepwell.find(&self.run).await?;
        Ok(Advance { position: stepwell.position(&run).await?, activity: stepwell.activity(&run).await? })
    }
}

/// Say that a run's success was passed on, so that the same `rerun` starts a new one.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reported {
    pub run: String,
}

impl Operation for Reported {
    type Reply = Done;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        stepwell.reported(&stepwell.find(&self.run).await?).await.map(|()| Done {})
    }
}

/// Rank runs by their metrics, and gate them.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Compare {
    /// If any are named, only these.
    #[serde(default)]
    pub runs: Vec<String>,
    pub plan: Option<String>,
    #[serde(default)]
    pub tags: Vec<String>,
    /// The metric to rank by.
    pub by: Option<String>,
    pub higher_is_better: Option<bool>,
    #[serde(default)]
    pub gates: Vec<Gate>,
    /// Gate on every registered threshold too.
    #[serde(default)]
    pub thresholds: bool,
    /// Only this many of the newest runs.
    pub limit: Option<u32>,
}

impl Operation for Compare {
    type Reply = Vec<Ranked>;

    async fn perform(self, stepwell: &Stepwell) -> Result<Self::Reply> {
        let Self { plan, tags, by, higher_is_better, gates, thresholds, limit: most, .. } = self;
        let mut runs = Vec::new();
        for id in &self.runs {
            runs.push(stepwell.find(id).await?);
        }
        stepwell.compare(Comparison { runs, plan, tags, by, higher_is_better, gates, thresholds, most }).await
    }
}
