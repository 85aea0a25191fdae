//! Making the tables, or bringing them up to date.

use super::session::Session;
use super::{dialect, first};
use crate::error::{Code, Error, Result};
use crate::ledger::db::{MIGRATIONS, missing};

pub fn migrate(session: &mut Session) -> Result<()> {
    let format = |session: &mut Session| match first(
        session,
        "SELECT to_regclass('stepwell.format') IS NOT NULL",
        &[],
    )? {
        (true,) => first::<(u32,)>(session, "SELECT version FROM format", &[])
            .map(|(version,)| Some(version as usize)),
        (false,) => Ok(None),
    };
    if missing(format(session)?.unwrap_or_default())?.is_empty() {
        return Ok(());
    }
    if !first::<(bool,)>(session, "SELECT current_setting('server_encoding') IN ('UTF8', 'SQL_ASCII')", &[])?
        .0
    {
        return Err(Error::new(
            Code::Ledger,
            "cannot use the ledger: the database's encoding cannot hold all text",
        )
        .hint("create it with `ENCODING 'UTF8' TEMPLATE template0`"));
    }
    // The lock comes before the transaction, which would not see tables that are made while it waits.
    session.script("SELECT pg_advisory_lock(1400139895, 0)")?;
    let found = format(session)?;
    let migrations = missing(found.unwrap_or_default())?.iter().map(|sql| dialect::migration(sql));
    session.script(&format!(
        "BEGIN; {} {} UPDATE format SET version = {};
         ALTER TABLE steps SET (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 20000);
         ALTER TABLE runs SET (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 20000);
         COMMIT; SELECT pg_advisory_unlock(1400139895, 0)",
        if found.is_none() { include_str!("schema.sql") } else { "" },
        migrations.collect::<String>(),
        MIGRATIONS.len(),
    ))
}
