//! An attempt's view of its directories, and the checks that keep two writers from losing an update.
//!
//! Every conflict restarts the step. If the step has made effects, the next attempt then finds that a file which
//! it read before one of them has changed, and stops for a person.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Weak;

use super::{Journal, Outside};
use crate::error::{Code, Error, Result};
use crate::files::{self, Mount, Options, Quota, Seen, View};
use crate::ledger::{Commit, Lease};
use crate::model::grants::WORKSPACE;
use crate::model::limits::Limits;

/// A file that never stops changing must not keep a step from ever sending.
const MAX_RESTARTS_FOR_READS: u32 = 16;

pub(super) fn open(
    outside: &Outside,
    lease: &Lease,
    limits: &Limits,
    journal: Weak<Journal>,
) -> Result<View> {
    let (grants, home) = (&lease.step().spec.grants, &outside.home);
    let mount = |host: PathBuf, guest: &str, writable| Mount { host, guest: guest.into(), writable };
    let mut mounts: Vec<Mount> =
        grants.dirs.iter().map(|grant| mount(grant.path.clone(), &grant.at, grant.write)).collect();
    if grants.workspace {
        mounts.push(mount(home.create_workspace(&lease.context.run.id)?, WORKSPACE, true));
    }
    let used = !mounts.is_empty();
    let options = Options {
        scratch: if used {
            home.scratch(lease.worker).join(lease.attempt.to_string())
        } else {
            PathBuf::new()
        },
        hidden: if used { vec![home.spelt.clone()] } else { Vec::new() },
        max_bytes: limits.disk.0,
        max_files: limits.files.into(),
        clock: Box::new(move || journal.upgrade().map(|journal| journal.wall_clock()).unwrap_or_default()),
    };
    View::new(mounts, options).map_err(|cause| explain(&cause, limits))
}

pub fn explain(cause: &files::Error, limits: &Limits) -> Error {
    use files::Error::{
        Conflict, DiskFull, Host, LinkEscapes, Mount, Overlap, PathTooLong, SameGuestPath, Unsupported,
    };
    let code = match cause {
        files::Error::Quota(Quota::Bytes(_)) => return limits.exceeded(Code::DiskLimit),
        files::Error::Quota(Quota::Files(_)) => return limits.exceeded(Code::FileLimit),
        DiskFull => return Error::disk_full("the step's files"),
        files::Error::Quota(Quota::Paths(_)) | PathTooLong => Code::FileLimit,
        Conflict(_) => Code::Restart,
        Host { source, .. } if source.raw_os_error() == Some(libc::EIO) => Code::Internal,
        LinkEscapes { .. } => Code::LinkEscapes,
        Overlap(..) | SameGuestPath(_) | Mount { .. } | Unsupported(_) | Host { .. } => Code::DirUnavailable,
    };
    Error::new(code, cause.to_string())
}

impl Journal {
    fn writes_files(&self) -> bool {
        self.lease.step().spec.grants.allow_writes()
    }

    /// The files that the guest has read so far, if that could matter.
    pub(super) fn files_read(&self) -> Vec<Seen> {
        if self.writes_files() { self.view.read_paths() } else { Vec::new() }
    }

    /// Makes sure that a step which would lose a race for a file loses it before it sends anything.
    pub(super) async fn claim_files_for_effect(&self) -> Result<()> {
        if !self.writes_files() {
            return Ok(());
        }
        self.claim_files(Vec::new()).await?;
        if self.state.lock().has_sent || self.lease.fence > MAX_RESTARTS_FOR_READS {
            return Ok(());
        }
        self.with_view(|view| {
            first_changed(view.read_paths())?
                .map_or(Ok(()), |path| Err(files::Conflict { path, was_read: true }.into()))
        })
        .await
    }

    /// Reserves what the step has changed, and checks that nobody else has. `staging` is recorded with that.
    pub async fn claim_files(&self, staging: Vec<PathBuf>) -> Result<()> {
        let touched = self.with_view(|view| Ok(view.touched())).await?;
        if touched.is_empty() {
            return Ok(());
        }
        let changed: HashSet<&std::path::Path> = touched.iter().map(|path| &**path).collect();
        let relied_on = |seen: &&Seen| seen.path.ancestors().any(|path| changed.contains(path));
        let earlier: Vec<Seen> =
            self.state.lock().tape.files_before_effects.iter().filter(relied_on).cloned().collect();
        let (lease, commit) =
            (self.lease.clone(), if staging.is_empty() { Commit::Unsynced } else { Commit::Synced });
        self.outside.ledger.write(commit, move |tx| tx.reserve(&lease, &touched, &staging)).await??;
        let stale = self.with_view(|view| view.verify().and_then(|()| first_changed(earlier))).await?;
        // A retry after this very error is a person's word to go on.
        let overruled =
            self.lease.carried.previous_error.as_ref().is_some_and(|error| error.code == Code::FileConflict);
        stale.filter(|_| !overruled).map_or(Ok(()), |path| {
            let message =
                format!("{} has changed since the step read it and then made an effect", path.display());
            Err(Error::new(Code::FileConflict, message).hint(
                "if that effect is still right, `stepwell retry RUN` writes the file from its new state",
            ))
        })
    }

    /// Runs something that blocks on the view.
    pub async fn with_view<T: Send + 'static>(
        &self,
        work: impl FnOnce(&View) -> Result<T, files::Error> + Send + 'static,
    ) -> Result<T> {
        let (view, limits) = (self.view.clone(), self.limits);
        crate::blocking(move || work(&view).map_err(|cause| explain(&cause, &limits))).await
    }
}

fn first_changed(files: Vec<Seen>) -> Result<Option<PathBuf>, files::Error> {
    for seen in files {
        if !seen.is_current()? {
            return Ok(Some(seen.path));
        }
    }
    Ok(None)
}
