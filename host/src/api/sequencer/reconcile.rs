//! One turn with a state file: from the file to its record, from the record to the run, and back to the file.

use std::time::Duration;

use jiff::Timestamp;

use super::{Sequencer, Standing, progress};
use crate::blocking;
use crate::error::{Code, Error, Result};
use crate::ledger::{Commit, Tx};
use crate::model::limits::LimitsSpec;
use crate::model::units::Span;
use crate::sequencer::{
    Kinship, Phase, Progress, Record, Settings, StateFile, TOOL, Variables, blockers, disk, iso,
};

/// How long a file that does not parse must stay the same, before it is taken to be broken and not being written.
const SETTLE: Duration = Duration::from_millis(150);
/// How often a turn starts again because someone else wrote the file.
const MAX_PASSES: usize = 100;
/// A step outlasts its tool's time-out by this much, so that it is the time-out that is reported.
const GRACE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub(super) struct Beat<'a> {
    pub variables: &'a Variables,
    pub new: bool,
}

/// A record that has taken in the file.
struct Reading {
    record: Record,
    /// As the ledger has it.
    stored: Option<Record>,
    progress: Progress,
    stale: bool,
    superseded: bool,
}

impl Sequencer {
    pub(super) async fn reconcile(&self, mut beat: Option<Beat<'_>>) -> Result<Option<Standing>> {
        let locks = self.locks.clone();
        let _turn = blocking(move || locks.turn()).await?;
        let mut stale = false;
        for _ in 0..MAX_PASSES {
            let Some(file) = self.read().await? else { return Ok(None) };
            let (standing, written) = self.pass(&file, beat).await?;
            stale |= standing.stale;
            if written {
                return Ok(Some(Standing { stale, ..standing }));
            }
            beat = beat.map(|beat| Beat { new: false, ..beat });
        }
        Err(Error::new(Code::StateUnwritable, format!("another program keeps rewriting {}", self.site.path))
            .hint("if that is the old check script, take it out of the heartbeat"))
    }

    async fn read(&self) -> Result<Option<StateFile>> {
        let this = self.clone();
        blocking(move || {
            let mut bytes = disk::read(this.path())?;
            for _ in 0..MAX_PASSES {
                let parsed = bytes.clone().map(|bytes| StateFile::parse(&this.site.path, bytes)).transpose();
                if parsed.is_ok() {
                    return parsed;
                }
                std::thread::sleep(SETTLE);
                if std::mem::replace(&mut bytes, disk::read(this.path())?) == bytes {
                    break;
                }
            }
            bytes.map(|bytes| StateFile::parse(&this.site.path, bytes)).transpose()
        })
        .await
    }

    /// Also says whether the file is now up to date. The ledger is written first, so a crash loses only the view.
    async fn pass(&self, file: &StateFile, beat: Option<Beat<'_>>) -> Result<(Standing, bool)> {
        let Reading { mut record, stored, mut progress, stale, superseded } =
            self.take_in(file, beat.is_some_and(|beat| beat.new)).await?;
        let (mut earlier, mut refusal) = (None, None);
        if !superseded {
            file.require_instructions(record.unfinished())?;
            if let Some(beat) = beat.filter(|_| record.unfinished().next().is_some()) {
                record.settings = Some(self.settings(beat.variables).await?);
            }
            earlier = self.retire_earlier(&mut record).await?;
            if earlier.is_none() {
                match self.steer(&mut record, &progress, beat.is_some()).await {
                    Ok(false) => {}
                    Ok(true) => progress = self.progress(&record.run).await?,
                    Err(error) if progress.view.is_none() => return Err(error),
                    // What has run is shown all the same.
                    Err(error) => refusal = Some(error),
                }
            }
        }
        record.note(&progress);
        record.in_progress = record.step_at_hand(&progress, Timestamp::now());
        if stored.as_ref() != Some(&record) {
            let (site, record) = (self.site.clone(), record.clone());
            let save =
                move |tx: &Tx<'_>| tx.save_sequence(&site, &record.run, record.version.fingerprint, &record);
            self.stepwell.ledger().write(Commit::Synced, save).await?;
        }

        let blockers = blockers(&record, &progress, superseded, &self.program());
        let mut next = record.render(file, &progress, &blockers);
        if beat.is_some() {
            next["lastHeartbeatIso"] = iso(Timestamp::now());
        }
        let written = next == file.value || {
            let (path, expected, text) = (self.path().to_owned(), file.bytes.clone(), file.text_of(&next));
            blocking(move || disk::replace(&path, &expected, &text)).await?
        };
        let phase = if superseded { Phase::AtRest } else { earlier.as_ref().unwrap_or(&progress).phase() };
        refusal.map_or(Ok((standing(record, &progress, phase, blockers, stale), written)), Err)
    }

    async fn take_in(&self, file: &StateFile, new: bool) -> Result<Reading> {
        let (site, fingerprint) = (self.site.clone(), file.fingerprint());
        let look = move |tx: &Tx<'_>| Ok((tx.latest_sequence(&site)?, tx.sequence_with(&site, fingerprint)?));
        let (latest, seen_in): (Option<Record>, Option<Record>) = self.stepwell.ledger().read(look).await?;
        let new_id = || hex::encode(rand::random::<[u8; 8]>());
        let import = |earlier| Reading {
            record: Record::import(new_id(), file, new, earlier),
            stored: None,
            progress: Progress::default(),
            stale: false,
            superseded: false,
        };
        let Some(stored) = latest.clone().filter(|_| !new) else { return Ok(import(latest.as_ref())) };
        let (mut record, progress) = (stored.clone(), self.progress(&stored.run).await?);
        record.note(&progress);
        let kinship = record.kinship(file, seen_in.as_ref().map(|seen_in| &*seen_in.run));
        match (kinship, seen_in) {
            (Kinship::Earlier, Some(record)) => {
                let (stored, progress) = (Some(record.clone()), self.progress(&record.run).await?);
                return Ok(Reading { record, stored, progress, stale: true, superseded: true });
            }
            (Kinship::Earlier | Kinship::Unrelated, _) => return Ok(import(Some(&record))),
            (Kinship::Outdated, _) => {}
            (Kinship::Same | Kinship::Edited, _) => record.obey(file, &progress),
        }
        if kinship == Kinship::Edited && progress.view.is_none() && !record.planned.is_empty() {
            record.pass_to(new_id());
        }
        let stale = kinship == Kinship::Outdated || stored.is_ahead_of(file);
        Ok(Reading { record, stored: Some(stored), progress, stale, superseded: false })
    }

    /// Refuses a wrong set-up.
    pub(super) async fn settings(&self, variables: &Variables) -> Result<Settings> {
        let (runner, max_tries) = (variables.runner()?, variables.max_tries()?);
        self.stepwell.register_builtins().await?;
        let (module, variables) = (runner.clone(), variables.clone());
        let look = move |tx: &Tx<'_>| {
            let registered = tx.tools()?.into_iter().find(|tool| *tool.name == *TOOL);
            let tool = variables.agent(registered)?;
            let pinned = tx.pin(&module);
            pinned
                .map(|_| tool)
                .map_err(|error| if variables.runner.is_some() { error.at("STEP_RUNNER") } else { error })
        };
        let tool = self.stepwell.ledger().read(look).await?;
        let ceilings = [
            self.stepwell.core.outside.policy_now(&self.stepwell.namespace).await?.limits.time,
            LimitsSpec::MOST.time,
        ];
        let time = ceilings.into_iter().flatten().fold(Span(tool.timeout.0 + GRACE), Span::min);
        Ok(Settings { runner, max_tries, time })
    }

    pub(super) async fn progress(&self, run: &str) -> Result<Progress> {
        let (site, run) = (self.site.clone(), run.to_owned());
        self.stepwell.ledger().read(move |tx| progress(tx, &site, &run)).await
    }

    fn program(&self) -> String {
        match self.namespace() {
            "default" => "stepwell".to_owned(),
            other => format!("stepwell --namespace {other}"),
        }
    }
}

fn standing(
    record: Record,
    progress: &Progress,
    phase: Phase,
    blockers: Vec<String>,
    stale: bool,
) -> Standing {
    let (steps, open) = (record.version.tasks.len(), record.unfinished().count());
    let (status, due_at) = match phase {
        Phase::Working => ("running", None),
        Phase::Due(at) => ("waiting", Some(at)),
        Phase::AtRest if open == 0 => ("done", None),
        Phase::AtRest => ("blocked", None),
    };
    let run = progress.view.is_some().then_some(record.run);
    Standing { status, run, steps, done: steps - open, blockers, due_at, stale, phase }
}
