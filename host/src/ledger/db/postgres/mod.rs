//! PostgreSQL: many machines, with the server's clock and its advisory locks.
//!
//! Every commit is synced. The server can lose an unsynced one while this process lives on, and has acted on it.

mod dialect;
mod listener;
mod schema;
mod server;
mod session;

use std::cell::RefCell;
use std::sync::Weak;
use std::time::{Duration, Instant};

use tokio_postgres::error::SqlState;

pub use self::listener::listen;
pub use self::server::Server;
use self::session::Session;
use super::{Access, Cell, Connection, FromRow, Row};
use crate::error::{Code, Error, Result};
use crate::ledger::WorkerId;
use crate::ledger::news::News;
use crate::model::units::Moment;

/// How long the server may be away: when a command starts, and later.
const PATIENCE: [Duration; 2] = [Duration::from_secs(3), Duration::from_secs(60)];
/// After a restart or a lost connection, other workers get this long to come back before they count as dead.
const RETURN_WITHIN: Duration = Duration::from_secs(3);

// The advisory locks of class 1400139895 ("Stpw"): 0 is the right to write, and any other is held by that worker.
const LOCK_FOR_WRITING: &str = "SELECT pg_advisory_xact_lock(1400139895, 0)";
const LOCK_FOR_WORKER: &str = "SELECT pg_advisory_lock_shared(1400139895, CAST(? AS INTEGER))";
const UNLOCK_FOR_WORKER: &str = "SELECT pg_advisory_unlock_shared(1400139895, CAST(? AS INTEGER))";
const ATTENDING: &str = "SELECT CAST(objid AS BIGINT) FROM pg_locks WHERE locktype = 'advisory' AND classid = 1400139895
    AND objsubid = 2 AND objid <> 0 AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
    UNION ALL SELECT id FROM workers WHERE ? OR pg_postmaster_start_time() BETWEEN now() - interval '1 ms' * ? AND now()";

const READ_CLOCK: &str = "SELECT ms, steady + greatest(ms - wall, 0) FROM clock,
    (SELECT CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT) AS ms) AS now WHERE one";
const ADVANCE_CLOCK: &str = "WITH now AS (SELECT CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT) AS ms),
    mark AS (INSERT INTO commits SELECT ?, ?, ms FROM now ON CONFLICT (writer) DO UPDATE SET serial = excluded.serial, wall = excluded.wall)
    UPDATE clock SET steady = steady + greatest(ms - wall, 0), wall = ms FROM now WHERE one RETURNING wall, steady";

pub struct Postgres {
    server: Server,
    /// What the server lists this connection's sessions under.
    name: String,
    writes: bool,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    session: Option<Session>,
    /// Of the last transaction that writes.
    serial: i64,
    is_writing: bool,
    workers: Vec<(WorkerId, Weak<()>)>,
    came_back: Option<Instant>,
    /// Once it has been waited for in vain, each later call tries only once.
    away_since: Option<Instant>,
}

fn lost(cause: &str) -> Error {
    Error::new(Code::LedgerInterrupted, format!("the connection to the ledger was lost: {cause}"))
        .hint("this changed nothing; try again")
}

fn explain(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), std::error::Error::source(error)) {
        (Some(refusal), _) => refusal.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        let io = std::error::Error::source(&error).and_then(|cause| cause.downcast_ref::<std::io::Error>());
        let is_fatal = |refusal: &tokio_postgres::error::DbError| {
            matches!(refusal.severity(), "FATAL" | "PANIC")
                && !["28", "3D", "42"].contains(&&refusal.code().code()[..2])
        };
        let passes = error.is_closed()
            // That is how a certificate is refused.
            || io.is_some_and(|io| io.kind() != std::io::ErrorKind::InvalidData)
            || error.as_db_error().is_some_and(is_fatal);
        match error.code() {
            _ if passes => lost(&explain(&error)),
            Some(&SqlState::LOCK_NOT_AVAILABLE) => Self::new(Code::Busy, "another process holds the ledger"),
            Some(&SqlState::DISK_FULL) => Self::disk_full("the ledger"),
            _ => Self::new(Code::Ledger, format!("cannot use the ledger: {}", explain(&error))),
        }
    }
}

fn first<T: FromRow>(session: &mut Session, sql: &str, params: &[Cell<'_>]) -> Result<T> {
    let mut found = None;
    session.query(sql, params, false, &mut |row| T::from_row(row).map(|row| found = Some(row)))?;
    found.ok_or_else(super::missing_row)
}

impl Postgres {
    pub fn open(server: &Server, writes: bool) -> Result<Self> {
        let name = format!(
            "stepwell {} {}",
            if writes { "writer" } else { "reader" },
            hex::encode(rand::random::<[u8; 12]>())
        );
        let this = Self { server: server.clone(), name, writes, state: RefCell::default() };
        if writes {
            this.insist(PATIENCE[0], schema::migrate)?;
        }
        Ok(this)
    }

    /// Uses the session. One that is lost is dropped, so that the server rolls back whatever it had begun.
    fn with<T>(&self, work: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
        let session = &mut self.state.borrow_mut().session;
        let result = work(session.as_mut().ok_or_else(|| lost("it broke earlier in the transaction"))?);
        match result {
            Err(Error { code: Code::LedgerInterrupted, .. }) => *session = None,
            Err(Error { code: Code::Busy, .. }) => {
                *session = None;
                return Err(lost("something holds a lock on one of its tables"));
            }
            _ => {}
        }
        result
    }

    /// Does what can be done twice, through lost connections and for as long as another process holds the lock.
    fn insist<T>(&self, patience: Duration, work: impl Fn(&mut Session) -> Result<T>) -> Result<T> {
        let state = &mut *self.state.borrow_mut();
        let mut pause = Duration::ZERO;
        loop {
            let outcome = self.connected(state).and_then(|session| match work(session) {
                Err(error) if error.code != Code::LedgerInterrupted => {
                    session.script("ROLLBACK").and(Err(error))
                }
                outcome => outcome,
            });
            match outcome {
                Err(Error { code: Code::Busy, .. }) => state.away_since = None,
                Err(error @ Error { code: Code::LedgerInterrupted, .. }) => {
                    state.session = None;
                    if state.away_since.get_or_insert_with(Instant::now).elapsed() > patience {
                        let cause = error.message.split_once(": ").unwrap_or_default().1;
                        return Err(Error::new(
                            Code::Ledger,
                            format!("cannot reach the ledger at {}: {cause}", self.server),
                        )
                        .hint("check that the server is up, and `database` in config.toml"));
                    }
                    std::thread::sleep(pause);
                    pause = (pause * 2 + Duration::from_millis(5)).min(Duration::from_millis(250));
                }
                outcome => {
                    if state.away_since.take().is_some() {
                        state.came_back = Some(Instant::now());
                    }
                    return outcome;
                }
            }
        }
    }

    fn connected<'a>(&self, state: &'a mut State) -> Result<&'a mut Session> {
        if let Some(session) = state.session.take() {
            let session = state.session.insert(session);
            for (worker, _) in state.workers.extract_if(.., |(_, token)| token.strong_count() == 0) {
                session.queue(UNLOCK_FOR_WORKER, vec![Cell::Int(worker)])?;
            }
            return Ok(session);
        }
        let mut session = Session::open(&self.server, &self.name)?;
        if self.writes {
            // A writer that is frozen or cut off must not hold up the others.
            session.script("SET idle_in_transaction_session_timeout = '10s'")?;
            state.workers.retain(|(_, token)| token.strong_count() > 0);
            state
                .workers
                .iter()
                .try_for_each(|(worker, _)| session.queue(LOCK_FOR_WORKER, vec![Cell::Int(*worker)]))?;
            let earlier = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = ? AND pid <> pg_backend_pid()";
            if state.away_since.is_some() || state.serial > 0 {
                session.execute(earlier, &[Cell::Text(self.name.as_str().into())])?;
            }
        }
        Ok(state.session.insert(session))
    }

    /// Finds out whether a commit whose answer was lost happened. Once this has the lock, that transaction is over.
    fn read_back(&self, serial: i64, loss: Error) -> Result<()> {
        let key = [Cell::Text(self.name.as_str().into()), Cell::Int(serial)];
        let happened = self.insist(PATIENCE[1], |session| {
            session.answers = None;
            session.queue("BEGIN", Vec::new())?;
            session.queue(LOCK_FOR_WRITING, Vec::new())?;
            let (happened,) = first(
                session,
                "SELECT EXISTS (SELECT 1 FROM commits WHERE writer = ? AND serial = ?)",
                &key,
            )?;
            // A commit whose wait for a standby was cut short is seen here, and not there. This one waits in its place.
            session.queue("UPDATE commits SET wall = wall WHERE writer = ? AND serial = ?", key.to_vec())?;
            session.execute("COMMIT", &[]).map(|_| happened)
        });
        match happened {
            Ok(true) => Ok(()),
            Ok(false) => Err(loss),
            Err(error) => {
                Err(Error { code: Code::Ledger, ..error.at("a change may or may not have been made") })
            }
        }
    }
}

impl Connection for Postgres {
    fn begin(&self, access: Access) -> Result<Moment> {
        let serial = {
            let state = &mut *self.state.borrow_mut();
            state.is_writing = access != Access::Read;
            state.serial += i64::from(state.is_writing);
            state.serial
        };
        let (wall, steady) = self.insist(PATIENCE[1], |session| {
            session.answers = (access == Access::Read).then(Default::default);
            if access == Access::Read {
                session.queue("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", Vec::new())?;
                return first(session, READ_CLOCK, &[]);
            }
            session.queue("BEGIN", Vec::new())?;
            session.queue(LOCK_FOR_WRITING, Vec::new())?;
            first(session, ADVANCE_CLOCK, &[Cell::Text(self.name.as_str().into()), Cell::Int(serial)])
        })?;
        Ok(Moment { wall, steady, awake: steady })
    }

    fn commit(&self, news: &News) -> Result<()> {
        if news.queued || !news.at_rest.is_empty() {
            self.queue(
                "SELECT pg_notify('stepwell', ?)",
                vec![Cell::Text(listener::encode(&self.server.tag, news).into())],
            )?;
        }
        let (serial, is_writing) = {
            let state = self.state.borrow();
            (state.serial, state.is_writing)
        };
        if is_writing {
            // After an error that someone passed over, COMMIT would roll back and report success. This fails instead.
            self.queue("SELECT 1", Vec::new())?;
        }
        match self.execute("COMMIT", Vec::new()) {
            Err(loss) if loss.code == Code::LedgerInterrupted && is_writing => self.read_back(serial, loss),
            // What was read stands.
            Err(loss) if loss.code == Code::LedgerInterrupted => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    fn rollback(&self) {
        let _lost_with_the_session = self.with(|session| session.script("ROLLBACK"));
    }

    fn is_open(&self) -> bool {
        self.state.borrow().session.is_some()
    }

    fn queue(&self, sql: &str, params: Vec<Cell<'_>>) -> Result<()> {
        self.with(|session| session.queue(sql, params))
    }

    fn execute(&self, sql: &str, params: Vec<Cell<'_>>) -> Result<usize> {
        self.with(|session| session.execute(sql, &params))
    }

    fn insert(&self, sql: &str, params: Vec<Cell<'_>>) -> Result<i64> {
        self.with(|session| first(session, sql, &params)).map(|(id,)| id)
    }

    fn query(
        &self,
        sql: &str,
        params: Vec<Cell<'_>>,
        only_first: bool,
        each: &mut dyn FnMut(&dyn Row) -> Result<()>,
    ) -> Result<()> {
        self.with(|session| session.query(sql, &params, only_first, each))
    }

    fn query_each(
        &self,
        sql: &str,
        keys: &[Cell<'_>],
        each: &mut dyn FnMut(usize, &dyn Row) -> Result<()>,
    ) -> Result<()> {
        self.with(|session| session.query_each(sql, keys, each))
    }

    fn attend(&self, worker: WorkerId, token: Weak<()>) -> Result<()> {
        self.queue(
            "DELETE FROM commits WHERE wall < (SELECT wall FROM clock WHERE one) - 86400000",
            Vec::new(),
        )?;
        self.queue(LOCK_FOR_WORKER, vec![Cell::Int(worker)])?;
        self.state.borrow_mut().workers.push((worker, token));
        Ok(())
    }

    fn attending(&self) -> Result<Vec<WorkerId>> {
        let just_back = self.state.borrow().came_back.is_some_and(|at| at.elapsed() < RETURN_WITHIN);
        let (mut workers, params) =
            (Vec::new(), vec![Cell::Bool(just_back), Cell::Int(RETURN_WITHIN.as_millis() as i64)]);
        self.query(ATTENDING, params, false, &mut |row| {
            super::get(row, 0).map(|worker| workers.push(worker))
        })?;
        Ok(workers)
    }

    fn follow_ids(&self, table: &str, key: &str) -> Result<()> {
        self.queue(&format!("SELECT setval(pg_get_serial_sequence('{table}', '{key}'), max({key})) FROM {table} HAVING max({key}) > 0"), Vec::new())
    }

    fn faults(&self) -> Result<Vec<String>> {
        let (mut faults, sql) = (
            Vec::new(),
            "SELECT name || ' is off' FROM pg_settings WHERE name IN ('fsync', 'full_page_writes', 'autovacuum') AND setting = 'off'",
        );
        self.query(sql, Vec::new(), false, &mut |row| super::get(row, 0).map(|fault| faults.push(fault)))?;
        Ok(faults)
    }
}
