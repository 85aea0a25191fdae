//! What the ledger remembers of a state file, and the rules by which a file's content changes that.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::blockers::is_retry_cap;
use super::progress::Progress;
use super::setup::Settings;
use super::state::{Entry, Stage, StateFile, Task};
use crate::model::names::Digest;
use crate::model::units::Span;

/// The ledger stores this as it is. Steps go by their ids in the file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// The id that its run has, or gets once there is something to do.
    pub run: String,
    pub version: Version,
    pub delay: Option<Span>,
    /// From the last heartbeat that found work to do.
    pub settings: Option<Settings>,
    /// These never run again, even after the run is deleted.
    pub done: BTreeSet<String>,
    /// Steps that had been tried when the file was first seen.
    pub inherited: BTreeMap<String, Entry>,
    /// Steps that start their tries afresh when the run is next edited.
    pub afresh: BTreeSet<String>,
    /// The step that the file was last told is in progress. What its agent says of it does not count.
    pub in_progress: Option<String>,
    /// It was started by `--new`, so the progress in an unmarked file is an earlier run's.
    pub restarted: bool,
    /// An earlier run, to be cancelled once its step has ended. This one starts after that.
    pub replaces: Option<String>,
    /// The steps that the run was last given.
    pub planned: Vec<Value>,
}

/// A plan, and the parts of the file that spell it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version {
    pub fingerprint: Digest,
    pub tasks: Vec<Task>,
    pub queue: Vec<String>,
    pub definitions: Map<String, Value>,
}

impl Version {
    fn of(file: &StateFile) -> Self {
        Self {
            fingerprint: file.fingerprint(),
            tasks: file.tasks.clone(),
            queue: file.queue.clone(),
            definitions: file.definitions.clone(),
        }
    }
}

/// What a file is to the latest run of its path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kinship {
    Same,
    Edited,
    /// A copy from before an edit.
    Outdated,
    /// A copy of an earlier run's plan.
    Earlier,
    Unrelated,
}

impl Record {
    /// A record of a file that is seen for the first time, or that is to `restart` from its first step.
    pub fn import(run: String, file: &StateFile, restart: bool, earlier: Option<&Self>) -> Self {
        let ids = file.tasks.iter().map(|task| task.id.clone()).filter(|_| !restart);
        let (done, open): (BTreeSet<_>, BTreeSet<_>) = ids.partition(|id| file.shows_done(id));
        let entries = open.into_iter().map(|id| (id.clone(), file.entry(&id)));
        Self {
            run,
            version: Version::of(file),
            delay: file.delay,
            settings: earlier.and_then(|earlier| earlier.settings.clone()),
            done,
            inherited: entries.filter(|(_, entry)| entry.status != Stage::Pending).collect(),
            afresh: BTreeSet::new(),
            in_progress: None,
            restarted: restart,
            replaces: earlier.map(|earlier| earlier.replaces.as_ref().unwrap_or(&earlier.run).clone()),
            planned: Vec::new(),
        }
    }

    /// `seen_in` is the last run of this path that had the file's fingerprint.
    pub fn kinship(&self, file: &StateFile, seen_in: Option<&str>) -> Kinship {
        match seen_in {
            _ if file.fingerprint() == self.version.fingerprint => Kinship::Same,
            Some(run) if run == self.run && self.was_shown_in(file) => Kinship::Edited,
            Some(run) if run == self.run => Kinship::Outdated,
            // An edit can also arrive at a plan that an earlier run had.
            Some(_) if self.was_shown_in(file) && self.has_progress_in(file) => Kinship::Edited,
            Some(_) => Kinship::Earlier,
            None if self.has_progress_in(file) || self.is_continued_by(file) => Kinship::Edited,
            None => Kinship::Unrelated,
        }
    }

    /// Whether the file began as a view of the plan as it is now.
    fn was_shown_in(&self, file: &StateFile) -> bool {
        file.marker
            .as_ref()
            .is_some_and(|marker| marker.run == self.run && marker.plan == self.version.fingerprint)
    }

    fn has_progress_in(&self, file: &StateFile) -> bool {
        let begun = |id: &str| file.shows_done(id) || file.entry(id).status != Stage::Pending;
        self.version.tasks.iter().any(|task| begun(&task.id))
    }

    /// Whether a file that shows no progress still has all that was done or, before that, some of this plan.
    fn is_continued_by(&self, file: &StateFile) -> bool {
        let mut done = self.version.tasks.iter().filter(|task| self.done.contains(&task.id)).peekable();
        match (done.peek(), self.version.tasks.first()) {
            (Some(_), _) => done.all(|task| file.tasks.contains(task)),
            (None, Some(first)) => {
                self.version.tasks.iter().any(|task| file.tasks.contains(task))
                    || (self.was_shown_in(file) && file.tasks.iter().any(|task| task.id == first.id))
            }
            (None, None) => false,
        }
    }

    /// Takes in what the run has done.
    pub fn note(&mut self, progress: &Progress) {
        let succeeded = |task: &&Task| !self.afresh.contains(&task.id) && progress.is_done(task);
        self.done.extend(self.version.tasks.iter().filter(succeeded).map(|task| task.id.clone()));
    }

    /// Takes in a file that is the [`Kinship::Same`] or [`Kinship::Edited`].
    pub fn obey(&mut self, file: &StateFile, progress: &Progress) {
        let version = Version::of(file);
        let before: HashMap<_, _> = self.version.tasks.iter().map(|task| (&task.id, task)).collect();
        // After an edit, `currentStep` and `status` may be left over from the queue as it was.
        let counters_hold = version.fingerprint == self.version.fingerprint && self.was_shown_in(file);
        let marks_hold = file.marker.as_ref().map_or(!self.restarted, |marker| marker.run == self.run);
        for task in &file.tasks {
            let (id, entry) = (&task.id, file.entry(&task.id));
            let changed = before.get(id).is_some_and(|old| *old != task);
            if self.in_progress.as_ref() == Some(id) || progress.is_unsettled(task) {
                continue;
            }
            if self.done.contains(id) {
                if changed && !file.shows_done(id) {
                    self.done.remove(id);
                    self.afresh.insert(id.clone());
                }
            } else if (marks_hold && entry.status == Stage::Done) || (counters_hold && file.shows_done(id)) {
                self.done.insert(id.clone());
            } else if changed || (counters_hold && was_reset(file, task, progress)) {
                self.afresh.insert(id.clone());
            }
        }
        (self.version, self.delay) = (version, file.delay);
    }

    /// Whether the file lacks something that it has been told.
    pub fn is_ahead_of(&self, file: &StateFile) -> bool {
        let untold = file.marker.is_none() && !self.planned.is_empty();
        let mut open = file.tasks.iter().filter(|task| !file.shows_done(&task.id));
        open.any(|task| untold || (self.done.contains(&task.id) && self.version.tasks.contains(task)))
    }

    /// Leaves what is still to do to another run, since this one was deleted.
    pub fn pass_to(&mut self, run: String) {
        self.run = run;
        self.planned.clear();
        self.inherited.clear();
    }

    pub fn unfinished(&self) -> impl Iterator<Item = &Task> {
        self.version.tasks.iter().filter(|task| !self.done.contains(&task.id))
    }
}

/// Whether someone who saw the step at its retry cap took tries off its entry. A copy from before that has fewer too.
fn was_reset(file: &StateFile, task: &Task, progress: &Progress) -> bool {
    let saw_the_cap =
        file.marker.iter().flat_map(|marker| &marker.blockers).any(|text| is_retry_cap(text, &task.id));
    let entry = file.entry(&task.id);
    let lowered = |tries| entry.status == Stage::Pending || entry.tries < tries;
    saw_the_cap && progress.spent_tries(task).is_some_and(lowered)
}
