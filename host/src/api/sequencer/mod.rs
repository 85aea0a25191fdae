//! A state file's heartbeat, and its keeper. None of this needs the PIN: it runs only what the policy or a person allows.

mod reconcile;
mod steer;

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use self::reconcile::Beat;
use super::Stepwell;
use crate::error::{Code, Result};
use crate::ledger::{StatePath, Tx};
use crate::sequencer::{Locks, Phase, Progress, Record, Variables, disk};

/// The least and the most that a keeper with nothing to do waits before it reads the file again.
const NAP: [Duration; 2] = [Duration::from_millis(50), Duration::from_secs(1)];

/// A state file of agent-step-sequencer.
#[derive(Clone)]
pub struct Sequencer {
    stepwell: Stepwell,
    site: StatePath,
    locks: Locks,
}

/// Where a state file's plan stands.
#[derive(Clone, Debug, Serialize)]
pub struct Standing {
    /// `done`, `blocked`, `waiting` or `running`.
    pub status: &'static str,
    pub run: Option<String>,
    pub steps: usize,
    pub done: usize,
    pub blockers: Vec<String>,
    /// When a delay ends.
    pub due_at: Option<Timestamp>,
    /// The file was an older copy, and has been brought up to date.
    pub stale: bool,
    #[serde(skip)]
    pub phase: Phase,
}

impl Stepwell {
    /// Nothing, if there is no such file.
    pub fn sequencer(&self, path: &Path) -> Result<Option<Sequencer>> {
        let Some(path) = disk::locate(path)? else { return Ok(None) };
        let site = StatePath { namespace: self.namespace.clone(), path: path.to_string_lossy().into_owned() };
        let locks = Locks::new(&self.core.outside.home, &site.namespace, &site.path)?;
        Ok(Some(Sequencer { stepwell: self.clone(), site, locks }))
    }
}

impl Sequencer {
    /// Canonical.
    pub fn path(&self) -> &Path {
        Path::new(&self.site.path)
    }

    pub fn namespace(&self) -> &str {
        &self.site.namespace
    }

    /// As [`Self::refresh`], and also checks the set-up and stamps the file. With `new`, the plan starts again.
    pub async fn beat(&self, variables: &Variables, new: bool) -> Result<Option<Standing>> {
        self.reconcile(Some(Beat { variables, new })).await
    }

    /// Obeys the file, and brings it up to date. It runs no step. Nothing, if the file is gone.
    pub async fn refresh(&self) -> Result<Option<Standing>> {
        self.reconcile(None).await
    }

    /// Refuses a wrong set-up, as [`Self::beat`] does, and changes nothing.
    pub async fn verify(&self, variables: &Variables) -> Result<()> {
        self.settings(variables).await.map(drop)
    }

    /// By the ledger alone.
    pub async fn phase(&self) -> Result<Phase> {
        let site = self.site.clone();
        let phase = move |tx: &Tx<'_>| {
            let Some(record) = tx.latest_sequence::<Record>(&site)? else { return Ok(Phase::AtRest) };
            Ok(progress(tx, &site, record.replaces.as_ref().unwrap_or(&record.run))?.phase())
        };
        self.stepwell.ledger().read(phase).await
    }

    /// The lock that whoever calls [`Self::keep`] is to hold, unless someone does.
    pub fn vacant_post(&self) -> Result<Option<File>> {
        self.locks.post()
    }

    /// Whether this process is part of the work of one of the file's own steps.
    pub fn is_within_step(&self) -> bool {
        self.locks.is_beneath_keeper()
    }

    /// Works, one try at a time, with a look at the file before each. It ends when the run is at rest, or the file
    /// or the home is gone.
    pub async fn keep(&self) -> Result<()> {
        let worker = self.stepwell.worker(Stepwell::DEFAULT_LEASE).await?;
        while self.locks.exist() {
            let Some(standing) = self.refresh().await?.filter(|standing| standing.phase != Phase::AtRest)
            else {
                break;
            };
            // There is no run yet while another worker ends a step of the one that it replaces.
            let worked = match &standing.run {
                Some(run) => worker.work_once(&self.stepwell.find(run).await?).await?,
                None => false,
            };
            if !worked {
                let left = standing.due_at.and_then(|at| at.duration_since(Timestamp::now()).try_into().ok());
                tokio::time::sleep(left.unwrap_or(NAP[1] / 4).clamp(NAP[0], NAP[1])).await;
            }
        }
        Ok(())
    }
}

fn progress(tx: &Tx<'_>, site: &StatePath, run: &str) -> Result<Progress> {
    match tx.find_run(&site.namespace, run) {
        Ok(run) => Ok(Progress::new(tx.show(&run)?, tx.reached(&run)?, tx.last_event(&run)?)),
        Err(error) if error.code == Code::NotFound => Ok(Progress::default()),
        Err(error) => Err(error),
    }
}
