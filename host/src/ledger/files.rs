//! Reservations of paths, and the commit of a step's file changes.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::endings::Success;
use super::leases::Lease;
use super::slots::StepKey;
use super::tx::{Json, Tx, params};
use crate::error::{Code, Error, Result};
use crate::files::{Change, Kept, Publication};

const MAX_RESTARTS: u32 = 32;
/// A longer path might not fit in an index, so a directory above it is reserved.
const MAX_RESERVED: usize = 1200;

/// What a step did to its directories.
#[derive(Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct FileReport {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
    /// Versions that were set aside, because someone changed the same path during publication.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kept: Vec<Kept>,
}

/// A step that is past the point of no return. All that is left is to put its files in place.
#[derive(Serialize, Deserialize)]
pub struct Committed {
    pub publication: Option<Publication>,
    pub success: Success,
}

impl Tx<'_> {
    /// Reserves paths, each with all that is under it, until the step comes to rest or its worker dies.
    /// The inner error says that another step has one: this one then waits for it, and restarts.
    pub fn reserve(&self, lease: &Lease, paths: &[PathBuf], staging: &[PathBuf]) -> Result<Result<()>> {
        self.may_go_on(lease)?;
        let paths: Vec<&Path> = paths
            .iter()
            .filter_map(|path| path.ancestors().find(|path| path.as_os_str().len() <= MAX_RESERVED))
            .collect();
        let contested = self.value(
            "SELECT EXISTS (SELECT 1 FROM reservations WHERE step < ?1 OR step > ?1)",
            [lease.key()],
        )?;
        for path in paths.iter().filter(|_| contested) {
            if let Some(holder) = self.holder(path, lease.key())? {
                if self.value("SELECT status = 'failed' FROM steps WHERE id = ?", [holder])? {
                    let (run, path) = (self.run_row(holder.run())?.id, path.display());
                    let error = Error::new(
                        Code::PublishFailed,
                        format!("run {run} has not finished publishing {path}"),
                    );
                    return Ok(Err(error.hint(format!(
                        "see `stepwell show {run}`; once that is mended, `stepwell retry RUN`"
                    ))));
                }
                self.execute("UPDATE steps SET waits_for = ? WHERE id = ?", [holder, lease.key()])?;
                return Ok(Err(Error::new(
                    Code::Restart,
                    format!("another step is changing {}", path.display()),
                )));
            }
        }
        for path in paths {
            self.execute(
                "INSERT INTO reservations VALUES (?1, ?2, ?3) ON CONFLICT (path) DO UPDATE SET step = ?2, owner = ?3",
                params![path.to_string_lossy(), lease.key(), lease.worker],
            )?;
        }
        if !staging.is_empty() {
            let row = params![lease.attempt.as_bytes(), lease.key(), Json(staging), self.shared.site.id];
            self.execute("INSERT INTO staging (attempt, step, dirs, home) VALUES (?, ?, ?, ?)", row)?;
        }
        Ok(Ok(()))
    }

    fn holder(&self, path: &Path, asker: StepKey) -> Result<Option<StepKey>> {
        // `0` is the character after `/`.
        let below =
            "SELECT step FROM reservations WHERE path > ?1 || '/' AND path < ?1 || '0' AND step <> ?2";
        let at = "SELECT step FROM reservations WHERE path = ? AND step <> ?";
        for (sql, path) in path.ancestors().map(|above| (at, above)).chain([(below, path)]) {
            if let Some((holder,)) = self.optional(sql, params![path.to_string_lossy(), asker])? {
                return Ok(Some(holder));
            }
        }
        Ok(None)
    }

    /// Whether the step that this one lost a path to still has reservations.
    pub(super) fn is_blocked_on_files(&self, step: StepKey) -> Result<bool> {
        self.value("SELECT EXISTS (SELECT 1 FROM reservations WHERE step = (SELECT waits_for FROM steps WHERE id = ?))", [step])
    }

    /// Frees a step's paths, unless it has committed changes to them, and queues the steps that waited for them.
    pub(super) fn release_files(&self, step: StepKey) -> Result<()> {
        let held = match self.has_committed(step)? {
            true => true,
            false => self.changes("DELETE FROM reservations WHERE step = ?", [step])?,
        };
        if !held {
            return Ok(());
        }
        let woken = self.column(
            "SELECT id FROM steps WHERE status = 'waiting' AND status <> 'succeeded' AND waits_for = ?",
            [step],
        )?;
        woken.into_iter().try_for_each(|step| self.requeue(step))
    }

    /// Turns the restart of a step into a conflict for a person, once it has lost too often to something that is no step.
    pub(super) fn bound_restarts(&self, step: StepKey, error: Error) -> Result<Error> {
        let published_at = self.setting("published_at")?.and_then(|at| at.parse::<i64>().ok());
        self.execute(
            "UPDATE steps SET restarts = restarts + 1 WHERE id = ? AND coalesce(started_at > ?, TRUE)",
            params![step, published_at],
        )?;
        if !self.changes(
            "UPDATE steps SET restarts = 0 WHERE id = ? AND restarts >= ?",
            params![step, MAX_RESTARTS],
        )? {
            return Ok(error);
        }
        Ok(Error::new(Code::FileConflict, format!("{error}, {MAX_RESTARTS} times"))
            .hint("stop what keeps changing it, then `stepwell retry RUN`"))
    }

    /// The point of no return.
    pub fn commit_files(&self, lease: &Lease, committed: &Committed) -> Result<()> {
        self.may_go_on(lease)?;
        self.audit_run(
            &lease.context,
            "publish",
            &serde_json::json!({ "step": lease.label(), "changes": committed.success.files.changes.len() }),
        )?;
        self.execute(
            "UPDATE staging SET committed = ? WHERE attempt = ?",
            params![Json(committed), lease.attempt.as_bytes()],
        )
    }

    pub(super) fn has_committed(&self, step: StepKey) -> Result<bool> {
        self.value("SELECT EXISTS (SELECT 1 FROM staging WHERE step = ? AND committed IS NOT NULL)", [step])
    }

    pub fn committed(&self, lease: &Lease) -> Result<Committed> {
        self.fence(lease)?;
        self.value("SELECT committed FROM staging WHERE step = ? AND committed IS NOT NULL", [lease.key()])
            .map(|Json(all)| all)
    }

    /// The paths that a step has changed.
    pub fn reserved(&self, lease: &Lease) -> Result<Vec<String>> {
        self.fence(lease)?;
        self.column("SELECT path FROM reservations WHERE step = ?", [lease.key()])
    }

    pub(super) fn end_publication(&self, step: StepKey) -> Result<()> {
        if self.changes("DELETE FROM staging WHERE step = ? AND committed IS NOT NULL", [step])? {
            self.set_setting("published_at", Some(&self.now.wall.to_string()))?;
        }
        self.release_files(step)
    }

    /// Staging directories that were never committed, and whose attempt is over.
    pub fn abandoned_staging(&self) -> Result<Vec<([u8; 16], Vec<PathBuf>)>> {
        let rows: Vec<(_, Json<_>)> = self.all(
            "SELECT attempt, dirs FROM staging WHERE committed IS NULL AND home = ? AND NOT EXISTS
             (SELECT 1 FROM steps WHERE id = staging.step AND status = 'running' AND attempt = staging.attempt)", [&self.shared.site.id])?;
        Ok(rows.into_iter().map(|(attempt, Json(dirs))| (attempt, dirs)).collect())
    }

    pub fn forget_staging(&self, attempts: &[[u8; 16]]) -> Result<()> {
        attempts
            .iter()
            .try_for_each(|attempt| self.execute("DELETE FROM staging WHERE attempt = ?", [attempt]))
    }
}
