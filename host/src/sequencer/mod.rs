//! The state file of agent-step-sequencer, as a view of a run.
//!
//! A file says what is wanted, and a [`Record`] in the ledger takes that in at once. The run follows the record
//! whenever no step is under way, and the file is then written from both.

mod blockers;
pub mod disk;
mod locks;
mod plan;
mod progress;
mod record;
mod setup;
mod state;
mod view;

pub use self::blockers::blockers;
pub use self::locks::Locks;
pub use self::progress::{Phase, Progress};
pub use self::record::{Kinship, Record};
pub use self::setup::{Settings, TOOL, Variables};
pub use self::state::StateFile;
pub use self::view::iso;
