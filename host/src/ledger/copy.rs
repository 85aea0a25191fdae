//! Copying a whole ledger into an empty one, of either database, and what a copy needs before it is used.

use super::RunRef;
use super::db::{Cell, Connection, FromRow, Row, Sqlite};
use super::files::Committed;
use super::slots::RunSeq;
use super::tx::{Json, Tx, params};
use crate::error::{Code, Error, Result};
use crate::model::names::Name;
use crate::model::state::State;

struct Table {
    name: String,
    columns: Vec<String>,
    /// The column whose values the database makes up.
    key: Option<String>,
}

/// From the migrations themselves, so that none can be forgotten.
fn tables() -> Result<Vec<Table>> {
    let sql = "SELECT t.name, group_concat(c.name, ', '), max(iif(c.pk AND t.sql LIKE '%INTEGER PRIMARY KEY%', c.name, NULL))
               FROM sqlite_schema AS t, pragma_table_info(t.name) AS c WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite_%' GROUP BY 1";
    let mut tables = Vec::new();
    Sqlite::in_memory()?.query(sql, Vec::new(), false, &mut |row| {
        let (name, columns, key): (_, String, _) = FromRow::from_row(row)?;
        tables.push(Table { name, columns: columns.split(", ").map(Into::into).collect(), key });
        Ok(())
    })?;
    Ok(tables)
}

fn refuse_workers(tx: &Tx<'_>) -> Result<()> {
    tx.workers()?.first().map_or(Ok(()), |(pid, _)| {
        Err(Error::new(Code::WrongState, format!("process {pid} is working on the ledger"))
            .hint("stop it with SIGTERM, which lets its effects finish; no run is lost"))
    })
}

impl Tx<'_> {
    /// Makes room for a copy. Only a ledger with which nothing was ever done can take one.
    pub fn clear(&self) -> Result<()> {
        if self.value("SELECT EXISTS (SELECT 1 FROM audit) OR EXISTS (SELECT 1 FROM runs)", [])? {
            return Err(Error::new(Code::WrongState, "the ledger that would take the copy is in use")
                .hint("nothing was changed; use a new home, or an empty database"));
        }
        refuse_workers(self)?;
        tables()?.iter().try_for_each(|table| self.execute(&format!("DELETE FROM {}", table.name), []))
    }

    pub fn copy_from(&self, source: &Tx<'_>) -> Result<()> {
        for Table { name, columns, key } in tables()? {
            let (list, places) = (columns.join(", "), vec!["?"; columns.len()].join(", "));
            let insert = format!("INSERT INTO {name} ({list}) VALUES ({places})");

            source.connection.query(
                &format!("SELECT {list} FROM {name}"),
                Vec::new(),
                false,
                &mut |row: &dyn Row| {
                    self.connection.queue(
                        &insert,
                        (0..columns.len()).map(|at| row.cell(at)).collect::<Result<Vec<Cell<'_>>>>()?,
                    )
                },
            )?;
            key.map_or(Ok(()), |key| self.connection.follow_ids(&name, &key))?;
        }
        // No new worker may pass for one that a row still names.
        let last: i64 = self.value(
            "SELECT coalesce(max(id), 0) + 1 FROM (SELECT max(id) AS id FROM workers UNION ALL SELECT max(owner) FROM steps
             UNION ALL SELECT max(sender) FROM effects UNION ALL SELECT max(caller) FROM runs) AS named",
            [],
        )?;
        self.execute("INSERT INTO workers (id, pid, expires) VALUES (?, 0, 0)", [last])?;
        self.connection.follow_ids("workers", "id")?;
        self.execute("DELETE FROM workspaces", [])?;
        self.execute("DELETE FROM settings WHERE name IN ('boot', 'moved', 'arrived')", [])
    }

    /// The steps that have committed their files, and are not done.
    pub fn publications(&self) -> Result<Vec<([u8; 16], Committed)>> {
        let all = self.all("SELECT attempt, committed FROM staging WHERE committed IS NOT NULL", [])?;
        Ok(all.into_iter().map(|(attempt, Json(committed))| (attempt, committed)).collect())
    }

    /// Says of these that their files are in place, so that any home can end their steps.
    pub fn mark_published(&self, attempts: &[[u8; 16]]) -> Result<()> {
        self.publications()?.into_iter().filter(|(attempt, _)| attempts.contains(attempt)).try_for_each(
            |(attempt, committed)| {
                let committed = Json(Committed { publication: None, ..committed });
                self.execute(
                    "UPDATE staging SET home = '', committed = ? WHERE attempt = ?",
                    params![committed, attempt],
                )
            },
        )
    }

    /// The run that a workspace's folder is named after.
    pub fn run_named(&self, id: &str) -> Result<Option<RunRef>> {
        let found = self.optional("SELECT seq FROM runs WHERE id = ? AND deleted IS NULL", [id])?;
        Ok(found.map(|(seq,)| RunRef { seq, id: id.into() }))
    }

    /// Ends the attempts that a copy has as running. None of their workers knows of this ledger.
    fn end_attempts(&self) -> Result<()> {
        self.adopt_boot()?;
        self.recover_from(|_| Ok(false))
    }

    /// Makes a copy the ledger itself. `ticket` is what its source was marked with.
    pub fn take_over(&self, ticket: &str) -> Result<()> {
        let here = [&self.shared.site.id];
        self.execute("UPDATE staging SET home = ? WHERE committed IS NULL", here)?;
        if self.publications()?.iter().any(|(_, committed)| committed.publication.is_some()) {
            return Err(Error::new(Code::WrongState, "a step's file changes cannot be put in place")
                .hint("`stepwell list --status failed` has its run; see to that first"));
        }
        self.set_setting("came_with", Some(ticket))?;
        self.end_attempts()
    }

    pub fn came_with(&self, ticket: &str) -> Result<bool> {
        Ok(self.setting("came_with")?.as_deref() == Some(ticket))
    }

    pub fn mark_arrived(&self) -> Result<()> {
        self.set_setting("arrived", Some(""))
    }

    pub fn has_unmoved_runs(&self) -> Result<bool> {
        Ok(self.setting("arrived")?.is_none() && self.value("SELECT EXISTS (SELECT 1 FROM runs)", [])?)
    }

    /// Holds every run that could still do something, since it may have done so after the backup. Schedules go on
    /// from now. Returns how many of those runs have not ended.
    pub fn park_restored(&self) -> Result<usize> {
        // A backup has no staged files, so a step whose files were not all in place runs again.
        for (attempt, _) in
            self.publications()?.into_iter().filter(|(_, committed)| committed.publication.is_some())
        {
            let step = self.value("SELECT step FROM staging WHERE attempt = ?", [attempt])?;
            self.execute("DELETE FROM staging WHERE attempt = ?", [attempt])?;
            self.release_files(step)?;
        }
        self.execute("DELETE FROM staging WHERE committed IS NULL", [])?;
        self.execute("UPDATE runs SET parked = 1 WHERE status <> 'succeeded' AND deleted IS NULL", [])?;
        self.end_attempts()?;
        let runs: Vec<RunSeq> = self
            .column("SELECT seq FROM runs WHERE parked = 1 AND status NOT IN ('failed', 'cancelled')", [])?;
        for &run in &runs {
            [State::Pending, State::Sleeping]
                .into_iter()
                .try_for_each(|state| self.release_paused(&self.run_row(run)?, state))?;
            self.settle(run)?;
        }
        self.restart_schedules().map(|()| runs.len())
    }

    /// A pause that the run had before its backup stays.
    pub fn release(&self, run: &RunRef) -> Result<()> {
        self.execute("UPDATE runs SET parked = 0 WHERE seq = ?", [run.seq])?;
        self.release_paused(&self.run_row(run.seq)?, State::Paused)?;
        self.settle(run.seq)
    }

    /// The runs that a restore has parked, of one namespace or of all.
    pub fn parked(&self, namespace: Option<&Name>) -> Result<Vec<RunRef>> {
        let rows = self.all(
            "SELECT seq, id FROM runs INDEXED BY runs_open WHERE status <> 'succeeded' AND deleted IS NULL AND parked = 1
             AND +namespace = coalesce(?, namespace)", [namespace],
        )?;
        Ok(rows.into_iter().map(|(seq, id)| RunRef { seq, id }).collect())
    }

    /// Once it is marked so, no worker can enrol and nothing that is audited can happen, also in a process that has
    /// it open. `to` says where it goes, and without that the mark is taken back. Returns a ticket for the copy.
    pub fn mark_moved(&self, to: Option<String>) -> Result<String> {
        match (self.setting("moved")?, &to) {
            (Some(ticket), Some(to)) if ticket.starts_with(&format!("{to} ")) => return Ok(ticket),
            (Some(ticket), Some(_)) => {
                let place = ticket.rsplit_once(' ').unwrap_or_default().0;
                return Err(Error::new(Code::WrongState, format!("the ledger is being moved to {place}"))
                    .hint("give that URL"));
            }
            (_, to) => to.iter().try_for_each(|_| refuse_workers(self))?,
        }
        let ticket = to.as_ref().map(|to| format!("{to} {}", uuid::Uuid::new_v4()));
        for table in ["audit", "workers"] {
            self.execute(&format!("DROP TRIGGER IF EXISTS moved_{table}"), [])?;
            if to.is_some() {
                let refuse = "SELECT RAISE(ABORT, 'it has moved to PostgreSQL, or is moving; `stepwell migrate URL` finishes that')";
                self.execute(
                    &format!("CREATE TRIGGER moved_{table} BEFORE INSERT ON {table} BEGIN {refuse}; END"),
                    [],
                )?;
            }
        }
        self.set_setting("moved", ticket.as_deref()).map(|()| ticket.unwrap_or_default())
    }

    /// What is wrong with the database itself.
    pub fn faults(&self) -> Result<Vec<String>> {
        self.connection.faults()
    }
}
