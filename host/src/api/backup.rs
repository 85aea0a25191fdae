//! A whole home in another place: a backup, a restore, and the move into PostgreSQL.
//!
//! A backup is one SQLite file. Like a shared ledger, it has the modules and the workspaces in its tables.

use std::fs::File;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::json;

use super::Stepwell;
use crate::error::{Code, Error, Result};
use crate::home::{Home, private_directory};
use crate::ledger::{Address, BlobSink, Commit, Direct, Kind, Server, Tx, module_blob};
use crate::model::authority::{Action, Clearance};
use crate::model::names::Name;
use crate::registry::Registry;
use crate::{blocking, mirror};

const POLICY_BLOB: &str = "home/policy.toml";
const SECRETS: &str = "secrets";

#[derive(Debug, Serialize)]
pub struct Backup {
    pub path: PathBuf,
    pub size: u64,
    pub runs: i64,
    pub secrets_left_out: usize,
}

#[derive(Debug, Serialize)]
pub struct Restored {
    pub runs: i64,
    /// Of those that have not ended.
    pub parked: usize,
}

impl Stepwell {
    /// Writes the home as it is at one moment to a new file, while workers go on.
    pub async fn backup(&self, path: PathBuf, with_secrets: bool) -> Result<Backup> {
        // Nothing else gives a secret's value back, and this gives those of every namespace.
        let warrant = if with_secrets {
            self.authorise(Action::Access).await?
        } else {
            self.unguarded(Clearance::Home)?
        };
        let (this, detail) = (self.clone(), json!({ "secrets": with_secrets }));
        let backup = blocking(move || this.write_backup(path, with_secrets)).await?;
        let subject = backup.path.display().to_string();
        self.ledger()
            .write(Commit::Synced, move |tx| warrant.record(tx, "backup", &subject, detail))
            .await
            .map(|()| backup)
    }

    fn write_backup(&self, path: PathBuf, with_secrets: bool) -> Result<Backup> {
        let outside = &self.core.outside;
        let refuse = |cause: std::io::Error| {
            Error::new(Code::Usage, format!("cannot write {}: {cause}", path.display()))
                .hint("name a new file in a folder that exists")
        };
        if path.symlink_metadata().is_ok() {
            return Err(refuse(std::io::ErrorKind::AlreadyExists.into()));
        }
        let folder = std::path::absolute(&path).map_err(refuse)?.with_file_name("");
        let drafts =
            tempfile::Builder::new().prefix(".stepwell-backup").tempdir_in(&folder).map_err(refuse)?;
        let (draft, secrets) = (drafts.path().join("backup"), outside.vault.all()?);
        let target = Direct::open(Address::File(draft.clone(), Kind::Backup), self.site()?)?;
        let runs = target.write(|mut to| {
            let policy = self.copy_home(to)?;
            to.store(POLICY_BLOB, &mut policy.as_bytes())?;
            for (namespace, name) in secrets.iter().filter(|_| with_secrets) {
                to.store(
                    &format!("{SECRETS}/{namespace}/{name}"),
                    &mut &*outside.vault.value(namespace, name)?,
                )?;
            }
            Ok(to.load()?.runs)
        })?;
        drop(target);
        tempfile::TempPath::try_from_path(draft)
            .map_err(refuse)?
            .persist_noclobber(&path)
            .map_err(|lost| refuse(lost.error))?;
        let size = File::open(folder)
            .and_then(|folder| folder.sync_all())
            .and_then(|()| path.metadata())
            .map_err(refuse)?
            .len();
        Ok(Backup { size, runs, secrets_left_out: if with_secrets { 0 } else { secrets.len() }, path })
    }

    /// Copies the ledger, the modules and the workspaces as they are at one moment. Returns the policy's text.
    fn copy_home(&self, mut to: &Tx<'_>) -> Result<String> {
        let (outside, home) = (&self.core.outside, &self.core.outside.home);
        to.clear()?;
        let no_publishing = home.hold_publications()?;
        outside.ledger.read_here(|from| {
            let policy = from.accepted_policy()?.map_or_else(|| outside.policy.text(), Ok)?;
            if from.is_shared() {
                drop(no_publishing);
                return to.copy_from(from).map(|()| policy);
            }
            // Finishing them makes the workspaces what the ledger says that they will be.
            let mut published = Vec::new();
            for (attempt, committed) in from.publications()? {
                published.extend(
                    committed
                        .publication
                        .is_none_or(|publication| publication.apply().is_ok())
                        .then_some(attempt),
                );
            }
            copy_workspaces(home, from, to, false)?;
            drop(no_publishing);
            copy_workspaces(home, from, to, true)?;
            to.copy_from(from)?;
            to.mark_published(&published)?;
            for module in from.modules()? {
                to.store(&module_blob(module.digest), &mut &*Registry::local_source(home, module.digest)?)?;
            }
            Ok(policy)
        })
    }

    /// Fills a ledger that was never used from a backup. The world may have moved on since that was made, so every
    /// run that could still do something is parked until it is resumed, and schedules go on from now.
    pub async fn restore(&self, path: PathBuf) -> Result<Restored> {
        let (warrant, this) = (self.authorise(Action::Access).await?, self.clone());
        blocking(move || {
            let home = &this.core.outside.home;
            let unreadable = |cause: &dyn std::fmt::Display| {
                Error::new(Code::FileUnreadable, format!("cannot restore {}: {cause}", path.display()))
            };
            // One of an older format is brought up to date, so it is a copy that is opened.
            let copy = tempfile::NamedTempFile::new_in(&home.root)
                .map_err(|cause| Error::home(&home.root, cause))?;
            File::open(&path)
                .and_then(|mut file| std::io::copy(&mut file, &mut copy.as_file()))
                .map_err(|cause| unreadable(&cause))?;
            let source = Direct::open(Address::File(copy.path().into(), Kind::Backup), this.site()?)
                .and_then(|source| {
                    source.read(|tx| tx.faults())?.pop().map_or(Ok(source), |fault| {
                        Err(Error::new(Code::Ledger, format!("it is damaged: {fault}")))
                    })
                });
            let source = source.map_err(|error| match error.code {
                Code::LedgerNewer => error,
                _ => unreadable(&error.message.replace(&format!("{}: ", copy.path().display()), "")),
            })?;
            Direct::open(this.ledger().address().clone(), this.site()?)?.write(|to| {
                to.clear()?;
                source.read(|from| to.copy_from(from))?;
                let restored = Restored { runs: to.load()?.runs, parked: to.park_restored()? };
                warrant.record(to, "restore", &path.display().to_string(), json!(restored))?;
                this.unpack(to).map(|()| restored)
            })
        })
        .await
    }

    /// Takes out of the tables what this home keeps as files.
    fn unpack(&self, tx: &Tx<'_>) -> Result<()> {
        let (outside, home) = (&self.core.outside, &self.core.outside.home);
        let take = |owner: &str| {
            let mut bytes = Vec::new();
            tx.load_blob(owner, &mut bytes).and_then(|()| tx.remove_blobs(owner)).map(|()| bytes)
        };
        let policy = String::from_utf8_lossy(&take(POLICY_BLOB)?).into_owned();
        tx.accept_policy(&policy)?;
        if outside.policy.text()?.is_empty() {
            outside.policy.replace(&policy)?;
        }
        for owner in tx.blobs_under(SECRETS)? {
            let names: Vec<Name> = owner
                .split('/')
                .skip(1)
                .map(str::parse)
                .collect::<Result<_, _>>()
                .map_err(Error::internal)?;
            if let [namespace, name] = &names[..] {
                outside.vault.set(namespace, name, &take(&owner)?)?;
            }
        }
        if tx.is_shared() {
            return Ok(());
        }
        for module in tx.modules()? {
            Registry::store_source(home, module.digest, &take(&module_blob(module.digest))?)?;
        }
        tx.runs_with_files()?.iter().try_for_each(|run| {
            mirror::fetch(tx, run, &home.create_workspace(&run.id)?).and_then(|()| tx.forget_workspace(run))
        })
    }

    /// Lets go of every run that a restore has parked, in every namespace that the caller may name. Returns how many.
    pub async fn release_restored(&self) -> Result<usize> {
        let (warrant, me) = (self.authorise(Action::Resume).await?, self.identity()?);
        let everywhere =
            me.all_namespaces && !matches!(self.credential.as_deref(), Some(super::Credential::Token(_)));
        let release = self.ledger().write(Commit::Synced, move |tx| {
            let runs = tx.parked((!everywhere).then_some(&me.namespace))?;
            for run in &runs {
                tx.release(run)
                    .and_then(|()| warrant.record(tx, "resume", &run.id, json!({ "restored": true })))?;
            }
            Ok(runs.len())
        });
        release.await
    }

    /// Moves this home's SQLite ledger into an empty PostgreSQL database, and points `config.toml` at that. If it is cut
    /// short, the same call finishes it. Returns the number of runs. Open the home again afterwards.
    pub async fn migrate(&self, url: String) -> Result<i64> {
        let (warrant, this) = (self.authorise(Action::Access).await?, self.clone());
        if self.ledger().is_shared() {
            return Err(Error::new(Code::WrongState, "this home's ledger is in PostgreSQL already")
                .hint("`stepwell backup` and `stepwell restore` take it elsewhere"));
        }
        blocking(move || {
            let home = &this.core.outside.home;
            let server: Server = home
                .server(&url, &this.core.config.anchors)
                .map_err(|cause| Error::new(Code::Usage, format!("the database's URL: {cause}")))?;
            let (place, target) =
                (server.to_string(), Direct::open(Address::Server(server.into()), home.site(true)?)?);
            let mark =
                |to: Option<String>| this.ledger().write(Commit::Synced, move |tx| tx.mark_moved(to)).wait();
            let ticket = mark(Some(place.clone()))?;
            let moved = target.write(|to| {
                if !to.came_with(&ticket)? {
                    let policy = this.copy_home(to)?;
                    to.take_over(&ticket)?;
                    to.accept_policy(&policy)?;
                    warrant.record(to, "migrate", &place, json!({}))?;
                }
                Ok(to.load()?.runs)
            });
            match moved {
                Ok(runs) => {
                    this.ledger().write(Commit::Synced, |tx| tx.mark_arrived()).wait()?;
                    home.set_database(&url).map(|()| runs)
                }
                Err(error) if target.read(|to| to.came_with(&ticket)) == Ok(false) => {
                    mark(None).and(Err(error))
                }
                Err(error) => {
                    Err(error.hint("the home is closed until the same command has finished the move"))
                }
            }
        })
        .await
    }

    fn site(&self) -> Result<crate::ledger::Site> {
        self.core.outside.home.site(self.ledger().is_shared())
    }
}

/// Those of the runs that have succeeded, which no longer change, or else the others.
fn copy_workspaces(home: &Home, from: &Tx<'_>, mut to: &Tx<'_>, succeeded: bool) -> Result<()> {
    let folder: &Path = &home.workspace("");
    let failed = |cause| Error::home(folder, cause);
    for entry in private_directory(folder).and_then(|()| folder.read_dir()).map_err(failed)? {
        let entry = entry.map_err(failed)?;
        let Some(run) = from.run_named(&entry.file_name().to_string_lossy())? else { continue };
        if (from.status(&run)? == crate::Status::Succeeded) == succeeded {
            let files = mirror::store(&mut to, &run.id, &entry.path(), vec![String::new()])?;
            to.update_workspace(&run, &files)?;
        }
    }
    Ok(())
}
