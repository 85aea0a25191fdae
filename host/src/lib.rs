//! Stepwell runs the steps of a plan as WebAssembly components, each with only the capabilities granted to it,
//! and never repeats a side effect when it retries one.
//!
//! ```no_run
//! use stepwell::{PlanSource, Stepwell, Submission};
//!
//! # async fn example() -> stepwell::Result<()> {
//! let stepwell = Stepwell::open_default()?;
//! let view = stepwell.run(PlanSource::read("plan.toml")?, Submission::default()).await?;
//! println!("{}", view.run.status);
//! # Ok(())
//! # }
//! ```

// Each of these imports only from those below it.
pub mod authoring;

mod api;

mod sequencer;
mod worker;

mod registry;

mod sandbox;

mod journal;

mod builtin;
mod files;
mod home;
mod ledger;
mod mirror;
mod net;
mod secrets;
mod tools;

mod model;

mod error;

#[cfg(test)]
mod fuzz;

pub use api::{
    AddOptions, Added, ApproveOptions, AuditHead, Backup, Comparison, Credential, Finding, Graph, Health,
    Identity, MAX_EVENTS, MissingGrant, NewToken, NewTool, Node, PlanSource, PolicyView, Position, Ranked,
    Registered, Rerun, Resolution, Restored, Sequencer, Standing, Stepwell, Submission, Validation, Word,
    read_file,
};
pub use error::{Blame, Code, Error, Result};
pub use files::{Change, ChangeKind, Kept, Whose};
pub use home::{ServerConfig, Webhook};
pub use journal::Understudy;
pub use ledger::views::{
    Activity, AttemptView, Attention, EffectView, RunSummary, RunView, StepView, Wait, WaitKind,
};
pub use ledger::{
    AuditEntry, Denial, Event, EventKind, FileReport, Load, ModuleInfo, ModuleKind, Notice, Progress,
    Resolved, RunRef, Schedule, Submitted,
};
pub use mirror::Entry;
pub use model::authority::{Action, Clearance, Role, Token};
pub use model::document::{Format, parse_json};
pub use model::edit::{Difference, Edit};
pub use model::effect::{Answer, Call, EffectStatus, NetError, Request, Response, ToolCall, ToolReply};
pub use model::inputs::Given;
pub use model::manifest::{Manifest, Requests, SECTION as MANIFEST_SECTION};
pub use model::metrics::{Gate, Metric};
pub use model::names::{Digest, ModuleRef, Name};
pub use model::policy::Ask;
pub use model::schedule::{Overlap, Rule};
pub use model::schema::{plan_schema, policy_schema};
pub use model::state::Status;
pub use model::tool::Tool;
pub use model::units::{Size, Span};
pub use registry::MAX_MODULE;
pub use secrets::MAX_SECRET;
pub use sequencer::{Phase, Variables};
pub use worker::Worker;

/// The format that a ledger has once this version has opened it.
pub const LEDGER_FORMAT: usize = ledger::MIGRATIONS.len();

/// Runs work that blocks, away from the threads that guests share.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)?
}
