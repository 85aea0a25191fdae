//! Files that are kept in the ledger, in parts, so that none holds up the writer or has to fit in memory.

use std::collections::VecDeque;
use std::io::{Read, Write};

use super::tx::{Tx, params};
use super::{Commit, Ledger, Receipt};
use crate::error::{Error, Result};
use crate::model::names::Digest;

const PART: u64 = 1 << 20;
/// How much may be on its way to the ledger. A part counts as at least a page.
const MAX_UNCONFIRMED: usize = 4 << 20;

pub fn module_blob(digest: Digest) -> String {
    format!("module/{}", digest.hex())
}

/// Takes the parts of blobs. All of this blocks.
pub trait BlobSink {
    fn put(&mut self, owner: &str, part: i64, data: Vec<u8>) -> Result<()>;

    fn store(&mut self, owner: &str, source: &mut dyn Read) -> Result<()> {
        for part in 0.. {
            let mut data = Vec::new();
            source.take(PART).read_to_end(&mut data).map_err(|cause| Error::home(owner.as_ref(), cause))?;
            if data.is_empty() {
                break;
            }
            self.put(owner, part, data)?;
        }
        Ok(())
    }
}

impl BlobSink for &Tx<'_> {
    fn put(&mut self, owner: &str, part: i64, data: Vec<u8>) -> Result<()> {
        let sql =
            "INSERT INTO blobs VALUES (?, ?, ?) ON CONFLICT (owner, part) DO UPDATE SET data = excluded.data";
        self.execute(sql, params![owner, part, data])
    }
}

/// Writes parts among the process's other operations.
pub struct BlobQueue<'a> {
    ledger: &'a Ledger,
    unconfirmed: VecDeque<(Receipt<()>, usize)>,
    weight: usize,
}

impl BlobSink for BlobQueue<'_> {
    fn put(&mut self, owner: &str, part: i64, data: Vec<u8>) -> Result<()> {
        let (owner, weight) = (owner.to_owned(), data.len().max(4096));
        self.unconfirmed.push_back((
            self.ledger.write(Commit::Unsynced, move |mut tx| BlobSink::put(&mut tx, &owner, part, data)),
            weight,
        ));
        self.weight += weight;
        self.confirm(MAX_UNCONFIRMED)
    }
}

impl BlobQueue<'_> {
    fn confirm(&mut self, down_to: usize) -> Result<()> {
        while let Some((receipt, weight)) = self.unconfirmed.pop_front_if(|_| self.weight > down_to) {
            self.weight -= weight;
            receipt.wait()?;
        }
        Ok(())
    }
}

impl Ledger {
    /// What `fill` stores is durable with the next synced commit. This blocks.
    pub fn with_blobs<T>(&self, fill: impl FnOnce(&mut BlobQueue<'_>) -> Result<T>) -> Result<T> {
        let mut queue = BlobQueue { ledger: self, unconfirmed: VecDeque::new(), weight: 0 };
        let filled = fill(&mut queue)?;
        queue.confirm(0).map(|()| filled)
    }
}

impl Tx<'_> {
    /// A blob that does not exist is an empty one.
    pub fn load_blob(&self, owner: &str, target: &mut impl Write) -> Result<()> {
        let mut write = |row: &dyn super::db::Row| {
            target
                .write_all(&super::db::get::<Vec<u8>>(row, 0)?)
                .map_err(|cause| Error::home(owner.as_ref(), cause))
        };
        let owner = vec![super::db::Bind::cell(owner)];
        self.connection.query(
            "SELECT data FROM blobs WHERE owner = ? ORDER BY part",
            owner,
            false,
            &mut write,
        )
    }

    /// The owners that lie under this one.
    pub fn blobs_under(&self, owner: &str) -> Result<Vec<String>> {
        self.column(
            "SELECT owner FROM blobs WHERE owner > ? AND owner < ? AND part = 0",
            [format!("{owner}/"), format!("{owner}0")],
        )
    }

    /// Also those whose owner lies under this one.
    pub fn remove_blobs(&self, owner: &str) -> Result<()> {
        self.execute("DELETE FROM blobs WHERE owner = ?", [owner])?;
        // `0` is the character after `/`.
        self.execute(
            "DELETE FROM blobs WHERE owner > ? AND owner < ?",
            [format!("{owner}/"), format!("{owner}0")],
        )
    }
}
