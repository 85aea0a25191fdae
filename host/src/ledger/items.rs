//! The items of a `for_each`. Each is a step of its own, and the step that they belong to counts them down.

use std::collections::{HashMap, VecDeque};

use super::endings::Success;
use super::leases::Lease;
use super::slots::{RunRow, RunSeq, Slot, StepKey};
use super::tx::{Json, Tx, params};
use crate::error::{Code, Error, Result};
use crate::model::plan::{Plan, label};
use crate::model::state::State;
use crate::model::units::Size;

/// Of all items' outputs together.
const MAX_OUTPUT: Size = Size::mib(256);
/// A queued item's `due` is its step and then its position, so that the next one is found in an index.
const ITEMS: i64 = 1 << 20;
/// Steps are claimed in the order in which they became due, so a list puts at most this many ahead of another run.
const MAX_LANES: u32 = 1024;

impl Tx<'_> {
    /// Gives a step its items, each as JSON text. One that it had before keeps its result and journal, wherever it
    /// now stands in the list.
    pub fn expand(&self, lease: &Lease, items: &[String]) -> Result<()> {
        self.fence(lease)?;
        let (run, node) = (self.run_row(lease.slot.run())?, lease.slot.node);
        let mut earlier: HashMap<String, VecDeque<_>> = HashMap::new();
        let rows: Vec<(String, StepKey, u32, State)> = self.all(
            "SELECT data, id, item, status FROM steps WHERE run = ? AND node = ? AND item IS NOT NULL AND undoes IS NULL ORDER BY item",
            params![run.seq, node],
        )?;
        rows.into_iter().for_each(|(data, key, item, state)| {
            earlier.entry(data).or_default().push_back((key, item, state))
        });
        let mut keys =
            self.extra_keys(run.seq, items.len() + if run.undoes { StepKey::FOR_UNDOS } else { 0 })?;
        let mut unmet = 0_i64;
        for (item, data) in (0_u32..).zip(items) {
            let known = earlier.get_mut(data).and_then(VecDeque::pop_front);
            let state =
                known.map(|(_, _, state)| state).filter(|state| state.is_done() || state.holds_lane());
            let state = state.unwrap_or(State::Queued);
            unmet += i64::from(!state.is_done());
            self.execute(
                "INSERT INTO steps (id, run, node, item, status, due, data) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
                 ON CONFLICT (id) DO UPDATE SET item = ?4, status = ?5, due = CASE WHEN ?5 = 'queued' THEN ?6 ELSE steps.due END",
                params![known.map(|(key, ..)| key).or_else(|| keys.next()), run.seq, node, item, state, i64::from(node) * ITEMS + i64::from(item), data],
            )?;
        }
        for (data, (key, item, _)) in
            earlier.iter().flat_map(|(data, rows)| rows.iter().map(move |row| (data, row)))
        {
            if self.has_made_effects(*key)? {
                let label = label(&lease.step().spec.id, Some(*item), false);
                return Err(Error::new(Code::EditRefused, format!("the list no longer has {data:.200}, for which {label} has made effects"))
                    .hint(format!("put it back, or forget those effects with `stepwell retry RUN --plan FILE --abandon '{label}'`")));
            }
            self.execute("DELETE FROM steps WHERE id = ?", [key])?;
        }
        self.execute(
            "UPDATE steps SET unmet = ?, attempts = attempts - 1, status = 'expanded' WHERE id = ?",
            params![unmet, lease.key()],
        )?;
        match unmet {
            0 => self.gather(&run, &lease.context.plan, node)?,
            _ if run.stop.is_some() => self.cancel_begun_items(run.seq)?,
            _ => self.top_up(&run, &lease.context.plan, node)?,
        }
        self.settle(run.seq)
    }

    /// Counts an item as done, and gives away the lanes that this `frees`.
    pub(super) fn item_done(&self, run: &RunRow, plan: &Plan, node: u32, frees: u32) -> Result<()> {
        let parent = StepKey::new(run.seq, node as usize);
        let Some(unmet) = self.unmet_items(parent)? else { return Ok(()) };
        self.execute("UPDATE steps SET unmet = unmet - 1 WHERE id = ?", [parent])?;
        if unmet == 1 { self.gather(run, plan, node) } else { self.fill_open_lanes(run, plan, node, frees) }
    }

    /// How many of a step's items are not done, if they are under way.
    fn unmet_items(&self, parent: StepKey) -> Result<Option<i64>> {
        self.value(
            "SELECT (SELECT CASE status WHEN 'expanded' THEN unmet END FROM steps WHERE id = ?)",
            [parent],
        )
    }

    /// Starts up to `free` of a step's queued items, unless one has failed and the step fails fast.
    pub(super) fn fill_lanes(&self, run: &RunRow, plan: &Plan, node: u32, free: u32) -> Result<()> {
        let is_open = self.unmet_items(StepKey::new(run.seq, node as usize))?.is_some();
        if is_open { self.fill_open_lanes(run, plan, node, free) } else { Ok(()) }
    }

    fn fill_open_lanes(&self, run: &RunRow, plan: &Plan, node: u32, free: u32) -> Result<()> {
        let parent = Slot::of_node(run.seq, node as usize);
        let fails_fast = parent.step(plan).spec.fail_fast.unwrap_or(true);
        if run.stop.is_some() {
            return Ok(());
        }
        let next: Vec<StepKey> = self.column(
            "SELECT id FROM steps INDEXED BY steps_open WHERE status = 'queued' AND status <> 'succeeded' AND run = ?1
             AND due >= ?2 * ?3 AND due < (?2 + 1) * ?3 AND NOT (?5 AND EXISTS (SELECT 1 FROM steps INDEXED BY steps_open
                 WHERE status = 'failed' AND status <> 'succeeded' AND run = ?1 AND node = ?2))
             ORDER BY due LIMIT ?4",
            params![run.seq, node, ITEMS, free, fails_fast],
        )?;
        next.into_iter().try_for_each(|item| self.put(item, run.ready(parent), 0))
    }

    /// Puts an item back in the queue of its step.
    pub(super) fn queue_item(&self, item: StepKey) -> Result<()> {
        self.execute(
            "UPDATE steps SET status = 'queued', due = node * ? + item WHERE id = ?",
            params![ITEMS, item],
        )
    }

    /// Tops up the lanes of every step whose items are under way.
    pub(super) fn refill_lanes(&self, run: &RunRow, plan: &Plan) -> Result<()> {
        self.slots_in(run.seq, State::Expanded)?
            .into_iter()
            .try_for_each(|parent| self.top_up(run, plan, parent.node))
    }

    fn top_up(&self, run: &RunRow, plan: &Plan, node: u32) -> Result<()> {
        let lanes = plan.steps[node as usize].spec.lanes().min(MAX_LANES);
        self.fill_lanes(run, plan, node, lanes.saturating_sub(self.busy_lanes(run.seq, node)?))
    }

    fn busy_lanes(&self, run: RunSeq, node: u32) -> Result<u32> {
        let count = |state| {
            self.value::<u32>(
                "SELECT count(*) FROM steps INDEXED BY steps_open
                 WHERE status = +? AND status <> 'succeeded' AND run = ? AND node = ? AND item IS NOT NULL AND undoes IS NULL",
                params![state, run, node],
            )
        };
        State::ALL.iter().filter(|state| state.holds_lane()).map(count).sum()
    }

    /// Whether a step that does not fail fast has items under way. No failure stops its run until then.
    pub(super) fn tries_every_item(&self, run: &RunRow) -> Result<bool> {
        let plan = self.plan(run.plan)?;
        for parent in self.slots_in(run.seq, State::Expanded)? {
            if parent.step(&plan).spec.fail_fast == Some(false) && self.busy_lanes(run.seq, parent.node)? > 0
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// An item that a retry put back in the queue may have made effects, which its undo must not overlook.
    pub(super) fn cancel_begun_items(&self, run: RunSeq) -> Result<()> {
        self.execute(
            "UPDATE steps INDEXED BY steps_open SET status = 'cancelled'
             WHERE status = 'queued' AND status <> 'succeeded' AND run = ?1 AND journal IS NOT NULL
             AND (SELECT status FROM steps AS parent WHERE parent.id = ?2 + steps.node) <> 'blocked'",
            params![run, StepKey::new(run, 0)],
        )
    }

    /// Completes a step whose items are all done, with the list of their outputs.
    fn gather(&self, run: &RunRow, plan: &Plan, node: u32) -> Result<()> {
        let parent = Slot::of_node(run.seq, node as usize);
        let size: i64 = self.value(
            "SELECT CAST(coalesce(sum(octet_length(output)), 0) AS BIGINT) FROM steps WHERE run = ? AND node = ? AND item IS NOT NULL AND undoes IS NULL",
            params![run.seq, node],
        )?;
        if size as u64 > MAX_OUTPUT.0 {
            return self.fail(
                parent,
                Error::new(
                    Code::OutputLimit,
                    format!("its items' outputs together are past the limit of {MAX_OUTPUT}"),
                )
                .into(),
            );
        }
        let items: Vec<(State, Option<String>, Option<Json<Error>>)> = self.all(
            "SELECT status, output, error FROM steps WHERE run = ? AND node = ? AND item IS NOT NULL AND undoes IS NULL ORDER BY item",
            params![run.seq, node],
        )?;
        let unseen = items
            .iter()
            .filter_map(|(_, _, error)| error.as_ref())
            .any(|Json(error)| error.code == Code::DryRun);
        let outputs = items.into_iter().map(|(state, output, error)| {
            match error.filter(|_| state == State::Tolerated) {
                Some(Json(error)) => serde_json::json!({ "error": error }).to_string(),
                None => output.unwrap_or_else(|| "null".into()),
            }
        });
        let output = Some(format!("[{}]", outputs.collect::<Vec<_>>().join(",")));
        let error =
            unseen.then(|| Error::new(Code::DryRun, "not all of its items could be seen to their end"));
        self.complete(
            run,
            plan,
            parent,
            if unseen { State::Skipped } else { State::Succeeded },
            &Success { output, error, ..Success::default() },
            None,
        )?;
        self.advance(run, plan, parent, None)
    }
}
