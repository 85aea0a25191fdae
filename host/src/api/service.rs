//! What only a server needs: uploads, a bound on the queue, notices for people, and figures for a monitor.

use std::collections::HashMap;
use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Stepwell;
use crate::error::{Code, Error, Result};
use crate::home::ServerConfig;
use crate::ledger::views::Attention;
use crate::ledger::{BlobSink, Commit, Load, Notice, upload_blob};
use crate::model::authority::Clearance;
use crate::model::names::Name;

/// A namespace that was full is not counted again sooner.
const RECOUNT_AFTER: Duration = Duration::from_millis(100);

/// For each namespace: how many more runs it may queue before they are counted again, and when they last were.
#[derive(Default)]
pub(super) struct Headroom(Mutex<HashMap<Name, Arc<tokio::sync::Mutex<Places>>>>);

type Places = (u32, Option<Instant>);

impl Stepwell {
    /// The table `[server]` of `config.toml`.
    pub fn server_config(&self) -> &ServerConfig {
        &self.core.config.server
    }

    /// Keeps a file for a day, and returns the id that an input of type `file` takes. Only the extension of `name` counts.
    pub async fn upload(&self, name: &str, file: File) -> Result<String> {
        let (namespace, id) =
            (self.admit(Clearance::Agent)?.clone(), hex::encode(rand::random::<[u8; 16]>()));
        let size = file.metadata().map_err(Error::internal)?.len();
        let (outside, name) =
            (self.core.outside.clone(), format!("file.{:.17}", name.rsplit_once('.').unwrap_or_default().1));
        crate::blocking(move || {
            let begun = id.clone();
            outside
                .ledger
                .write(Commit::Unsynced, move |tx| tx.begin_upload(&namespace, &begun, &name, size))
                .wait()?;
            outside.ledger.with_blobs(|blobs| blobs.store(&upload_blob(&id), &mut &file))?;
            outside.ledger.write(Commit::Synced, |_| Ok(id)).wait()
        })
        .await
    }

    /// Takes a place in the namespace's queue, or refuses.
    pub(super) async fn take_place(&self) -> Result<()> {
        let (most, namespace) = (self.server_config().max_queued, self.namespace.clone());
        let headroom = self.core.headroom.0.lock().entry(namespace.clone()).or_default().clone();
        let (left, counted) = &mut *headroom.lock().await;
        if *left == 0 && counted.is_none_or(|at| at.elapsed() > RECOUNT_AFTER) {
            // Through the writer, so that submissions which are on their way count too.
            *left =
                most - self.ledger().write(Commit::Nothing, move |tx| tx.queued(&namespace, most)).await?;
            *counted = (*left == 0).then(Instant::now);
        }
        *left = left.checked_sub(1).ok_or_else(|| {
            Error::new(Code::Busy, format!("the namespace has {most} runs that have not ended"))
                .hint("try again later; the operator can raise `server.max_queued`")
        })?;
        Ok(())
    }

    /// A few runs that have come to need a person, in any namespace. Each comes again later, unless it is
    /// [`Self::delivered`].
    pub async fn notices(&self) -> Result<Vec<(Notice, Attention)>> {
        self.admit(Clearance::Home)?;
        if !self.ledger().glance(|tx| tx.has_notices()).await? {
            return Ok(Vec::new());
        }
        let notices = self.ledger().write(Commit::Unsynced, |tx| tx.take_notices()).await?;
        let describe = |tx: &crate::ledger::Tx<'_>| {
            notices.into_iter().map(|notice| Ok((notice.clone(), tx.attention(&notice.run)?))).collect()
        };
        self.ledger().read(describe).await
    }

    pub async fn delivered(&self, notice: Notice) -> Result<()> {
        self.ledger().write(Commit::Unsynced, move |tx| tx.delivered(&notice)).await
    }

    /// Counts over all namespaces, which name none.
    pub async fn load(&self) -> Result<Load> {
        self.admit(Clearance::Monitor)?;
        self.ledger().read(|tx| tx.load()).await
    }

    /// Whether the ledger answers.
    pub async fn ping(&self) -> Result<()> {
        self.ledger().write(Commit::Nothing, |tx| tx.has_pin().map(drop)).await
    }
}
