//! Files that are kept in the ledger, in parts, so that none holds up the writer or has to fit in memory.

use std::io::{Read, Write};

use rusqlite::params;

use super::tx::Tx;
use super::{Commit, Ledger};
use crate::error::{Error, Result};

const PART: u64 = 1 << 20;

impl Ledger {
    /// Returns the size. The bytes are durable with the next synced commit. This blocks.
    pub fn store_blob(&self, owner: &str, mut source: impl Read) -> Result<u64> {
        let (mut size, mut written) = (0, None);
        for part in 0_i64.. {
            let mut data = Vec::new();
            source.by_ref().take(PART).read_to_end(&mut data).map_err(Error::internal)?;
            written.take().map(super::Receipt::wait).transpose()?;
            if data.is_empty() {
                break;
            }
            size += data.len() as u64;
            let owner = owner.to_owned();
            written = Some(self.write(Commit::Unsynced, move |tx| {
                let sql = "INSERT INTO blobs VALUES (?, ?, ?) ON CONFLICT (owner, part) DO UPDATE SET data = excluded.data";
                tx.execute(sql, params![owner, part, data]).map(drop)
            }));
        }
        Ok(size)
    }
}

impl Tx<'_> {
    /// Returns the size, which is 0 if there is no such blob.
    pub fn load_blob(&self, owner: &str, target: &mut impl Write) -> Result<u64> {
        let (mut size, mut part) = (0, 0_i64);
        let sql = "SELECT data FROM blobs WHERE owner = ? AND part = ?";
        while let Some((data,)) = self.optional::<(Vec<u8>,)>(sql, params![owner, part])? {
            target.write_all(&data).map_err(|cause| Error::home(owner.as_ref(), cause))?;
            (size, part) = (size + data.len() as u64, part + 1);
        }
        Ok(size)
    }

    /// Also those whose owner lies under this one.
    pub(super) fn remove_blobs(&self, owner: &str) -> Result<()> {
        // `0` is the character after `/`.
        self.execute("DELETE FROM blobs WHERE owner >= ? AND owner < ?", [owner, &format!("{owner}0")])
            .map(drop)
    }
}
