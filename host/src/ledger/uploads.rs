//! Files that a caller on another machine has sent, for the inputs of runs.

use super::tx::{Tx, params};
use crate::error::{Code, Error, Result};
use crate::model::names::Name;
use crate::model::units::Size;

const KEPT_MS: i64 = 24 * 3_600_000;
/// Of one namespace. Past either, the oldest make room.
const MAX_KEPT: Size = Size::mib(8192);
const MAX_UPLOADS: i64 = 10_000;

pub fn upload_blob(id: &str) -> String {
    format!("upload/{id}")
}

impl Tx<'_> {
    /// Comes before the bytes, so that those of an upload that is cut short expire too.
    pub fn begin_upload(&self, namespace: &Name, id: &str, name: &str, size: u64) -> Result<()> {
        let expired = "SELECT id FROM uploads WHERE created_at < ? LIMIT 16";
        for id in self.column::<String>(expired, [self.now.wall - KEPT_MS])? {
            self.remove_upload(&id)?;
        }
        loop {
            let (count, kept): (i64, i64) = self.one(
                "SELECT count(*), CAST(coalesce(sum(size), 0) AS BIGINT) FROM uploads WHERE namespace = ?",
                [namespace],
            )?;
            if count == 0 || (count < MAX_UPLOADS && kept as u64 + size <= MAX_KEPT.0) {
                break;
            }
            let oldest = "SELECT id FROM uploads WHERE namespace = ? ORDER BY created_at LIMIT 1";
            self.remove_upload(&self.value::<String>(oldest, [namespace])?)?;
        }
        let row = params![id, namespace, name, size as i64, self.now.wall];
        self.execute("INSERT INTO uploads VALUES (?, ?, ?, ?, ?)", row)
    }

    fn remove_upload(&self, id: &str) -> Result<()> {
        self.execute("DELETE FROM uploads WHERE id = ?", [id])?;
        self.remove_blobs(&upload_blob(id))
    }

    /// The name that the file was sent under, and its size.
    pub fn upload(&self, namespace: &Name, id: &str) -> Result<(String, i64)> {
        let found = self.optional(
            "SELECT name, size FROM uploads WHERE id = ? AND namespace = ? AND created_at >= ?",
            params![id, namespace, self.now.wall - KEPT_MS],
        )?;
        found.ok_or_else(|| {
            Error::new(Code::InputInvalid, format!("`{id:.100}` is not the id of an upload")).hint(
                "send the file to POST /v1/uploads, and give the id that comes back; it lasts for a day",
            )
        })
    }
}
