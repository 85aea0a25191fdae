//! Transactional files: one attempt's private view of its granted directories, and the publication
//! that makes its changes real.
//!
//! The life of an attempt, in order:
//!
//! 1. [`View::new`]; the guest works through the [`Descriptor`]s of [`View::preopens`].
//! 2. Before each effect, and at the end: reserve [`View::touched`], then [`View::verify`].
//! 3. Record [`View::stage_dirs`], call [`View::stage`], and verify once more.
//! 4. Commit the [`Publication`] and [`Publication::apply`] it, or else [`discard`] the staging.
//! 5. Release the reservations.

mod content;
mod descriptor;
mod diff;
mod error;
mod links;
mod names;
mod publication;
mod publisher;
mod real;
mod scratch;
mod slot;
mod stage;
mod stamp;
#[cfg(test)]
mod tests;
mod tree;
mod view;
mod walk;

pub use descriptor::{Descriptor, MAX_TRANSFER, Open, Position, Times};
pub use diff::{Change, ChangeKind};
pub use error::{Conflict, Error, Fault, Quota};
pub use publication::{Kept, Publication, Whose};
pub use stage::{discard, is_staging};
pub use stamp::{Kind, Seen};
pub use tree::Stat;
pub use view::{Mount, Options, View};
pub use walk::Listing;
