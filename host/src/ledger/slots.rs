//! The rows that most operations start from: a run's, and a step's place in its plan.

use super::db::{Bind, Cell, FromCell};

use super::tx::{Tx, params, row};
use crate::error::{Code, Error, Result};
use crate::model::names::Digest;
use crate::model::plan::{Plan, Step, label};
use crate::model::state::{State, Stop};

pub(super) type RunSeq = i64;

/// A step's row: its run, then its position in the plan. Items and undos get positions beyond any plan's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct StepKey(i64);

impl StepKey {
    const BITS: u32 = 24;
    const FIRST_EXTRA: usize = 1 << 19;
    /// Items leave this many free in a run that may be undone, since an undo cannot be refused.
    pub const FOR_UNDOS: usize = 1 << (Self::BITS - 1);

    pub fn new(run: RunSeq, position: usize) -> Self {
        Self(run << Self::BITS | position as i64)
    }

    /// The first and last key that a run's steps can have.
    pub fn range(run: RunSeq) -> [Self; 2] {
        [Self::new(run, 0), Self::new(run, (1 << Self::BITS) - 1)]
    }

    pub fn run(self) -> RunSeq {
        self.0 >> Self::BITS
    }

    fn position(self) -> usize {
        (self.0 & ((1 << Self::BITS) - 1)) as usize
    }
}

impl Bind for StepKey {
    fn cell(&self) -> Cell<'_> {
        self.0.cell()
    }
}

impl FromCell for StepKey {
    fn read(cell: Cell<'_>) -> Result<Self, String> {
        i64::read(cell).map(Self)
    }
}

row! {
    /// Which step of the plan a row is, or is an item or the undo of.
    #[derive(Clone, Copy, Debug)]
    pub(super) struct Slot {
        pub key: StepKey,
        pub node: u32,
        pub item: Option<u32>,
        /// The row that this one compensates for.
        pub undoes: Option<StepKey>,
    }
}

impl Slot {
    pub fn of_node(run: RunSeq, node: usize) -> Self {
        Self { key: StepKey::new(run, node), node: node as u32, item: None, undoes: None }
    }

    pub fn run(self) -> RunSeq {
        self.key.run()
    }

    pub fn is_node(self) -> bool {
        self.item.is_none() && self.undoes.is_none()
    }

    pub fn step(self, plan: &Plan) -> &Step {
        let step = &plan.steps[self.node as usize];
        match self.undoes {
            Some(_) => step.undo.as_deref().expect("an edit removes the rows of an undo that it removes"),
            None => step,
        }
    }

    pub fn label(self, plan: &Plan) -> String {
        label(&self.step(plan).spec.id, self.item, self.undoes.is_some())
    }
}

row! {
    #[derive(Clone)]
    pub(super) struct RunRow {
        pub seq: RunSeq,
        pub id: String,
        pub plan: Digest,
        pub state: State,
        pub stop: Option<Stop>,
        pub undoes: bool,
        pub paused: bool,
        /// By a restore.
        pub parked: bool,
        pub dry: bool,
        pub deleted: bool,
        /// Some of its grants wait for approval.
        pub asks: bool,
        pub approved_until: Option<i64>,
        pub deadline: Option<i64>,
    }
}

impl RunRow {
    /// Whether no further attempt of this step may start.
    pub fn has_stopped(&self, slot: Slot) -> bool {
        self.stop.is_some() && !(self.undoes && slot.undoes.is_some())
    }

    /// What a step becomes when nothing of its own holds it back.
    pub fn ready(&self, slot: Slot) -> State {
        match () {
            () if self.has_stopped(slot) => State::Cancelled,
            () if self.asks => State::AwaitingApproval,
            () if self.paused || self.parked => State::Paused,
            () => State::Pending,
        }
    }
}

impl Tx<'_> {
    pub(super) fn run_row(&self, run: RunSeq) -> Result<RunRow> {
        if let Some(known) = self.memo.borrow().runs.get(&run) {
            return Ok(known.clone());
        }
        let row: RunRow = self.one(
            "SELECT seq, id, plan, status, stop, undoes, paused, parked, dry, deleted IS NOT NULL, asks IS NOT NULL, approved_until, deadline FROM runs WHERE seq = ?",
            [run],
        )?;
        self.memo.borrow_mut().runs.insert(run, row.clone());
        Ok(row)
    }

    pub(super) fn slot(&self, key: StepKey) -> Result<Slot> {
        self.one("SELECT id, node, item, undoes FROM steps WHERE id = ?", [key])
    }

    /// The rows of a run that are in a state.
    pub(super) fn slots_in(&self, run: RunSeq, state: State) -> Result<Vec<Slot>> {
        self.all(
            "SELECT id, node, item, undoes FROM steps INDEXED BY steps_open WHERE status = +? AND status <> 'succeeded' AND run = ? ORDER BY due, id", params![state, run], )
    }

    pub(super) fn has_step(&self, run: RunSeq, state: State) -> Result<bool> {
        // `+?` keeps SQLite from planning the query again for each state, in hope of a partial index.
        self.value(
            "SELECT EXISTS (SELECT 1 FROM steps INDEXED BY steps_open WHERE status = +? AND status <> 'succeeded' AND run = ?)",
            params![state, run],
        )
    }

    /// Keys for this many new items or undos.
    pub(super) fn extra_keys(
        &self,
        run: RunSeq,
        count: usize,
    ) -> Result<impl Iterator<Item = StepKey> + use<>> {
        let last: StepKey =
            self.value("SELECT max(id) FROM steps WHERE id BETWEEN ? AND ?", StepKey::range(run))?;
        let first = (last.position() + 1).max(StepKey::FIRST_EXTRA);
        if first + count > 1 << StepKey::BITS {
            return Err(Error::new(
                Code::Expression,
                "the run has too many items: 16 million in all, or 7 million if its plan has an `undo`",
            ));
        }
        Ok((first..).map(move |position| StepKey::new(run, position)))
    }

    /// Gives a step a state that it has no attempt in.
    pub(super) fn put(&self, step: StepKey, state: State, delay_ms: i64) -> Result<()> {
        self.news.borrow_mut().queued |= matches!(state, State::Pending | State::Sleeping);
        self.news.borrow_mut().timed |= delay_ms > 0;
        if state.status().needs_person() {
            self.notice(step.run())?;
        }
        let due = self.now.steady.saturating_add(delay_ms);
        self.execute("UPDATE steps SET status = ?, due = ? WHERE id = ?", params![state, due, step])
    }
}
