//! One session with the server. Statements whose results nobody needs wait, and travel with the next that has one.

use std::collections::HashMap;
use std::time::Duration;

use futures::future::maybe_done;
use futures::{FutureExt, StreamExt, TryStreamExt};
use tokio::runtime::Runtime;
use tokio_postgres::{Client, Statement};

use super::{Server, dialect, lost};
use crate::error::{Error, Result};
use crate::ledger::db::{Cell, Row};

/// With no answer for this long, the session is given up. The server refuses a lock sooner.
const PATIENCE: Duration = Duration::from_secs(20);
const MAX_ANSWER: usize = 16 << 10;
const MAX_ANSWERS: usize = 256;
const MAX_AT_ONCE: usize = 64;
const MAX_QUEUED: usize = 512;
const MAX_QUEUED_BYTES: usize = 4 << 20;

/// Every query has an index, and a plan that was made for an empty table must serve a large one.
const SETTINGS: &str = "SET search_path = stepwell; SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off;
    SET plan_cache_mode = force_generic_plan; SET default_transaction_isolation = 'read committed';
    SET statement_timeout = 0; SET lock_timeout = '5s'; SET client_min_messages = error;
    SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') <> 'remote_apply';";

pub struct Session {
    client: Client,
    /// By whether only the first row is wanted.
    statements: [HashMap<String, Statement>; 2],
    queued: Vec<(Statement, Vec<Cell<'static>>)>,
    queued_bytes: usize,
    /// In a snapshot, many callers ask the same: for a token, the policy, a module. By statement and values.
    pub answers: Option<HashMap<(String, String), Vec<tokio_postgres::Row>>>,
    runtime: Blocking,
}

/// A runtime that can be dropped within another.
struct Blocking(Option<Runtime>);

impl Blocking {
    fn wait<T>(&self, work: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T> {
        let runtime = self.0.as_ref().expect("it is taken only by drop");
        Ok(runtime
            .block_on(async { tokio::time::timeout(PATIENCE, work).await })
            .map_err(|_| lost("the server does not answer"))??)
    }
}

impl Drop for Blocking {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl Session {
    pub fn open(server: &Server, name: &str) -> Result<Self> {
        let runtime = Blocking(Some(
            tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::internal)?,
        ));
        let client = runtime.wait(async {
            let (client, driver) = server.connect(name).await?;
            tokio::spawn(driver);
            client.batch_execute(SETTINGS).await.map(|()| client)
        })?;
        Ok(Self {
            client,
            statements: Default::default(),
            queued: Vec::new(),
            queued_bytes: 0,
            answers: None,
            runtime,
        })
    }

    /// Several statements, as they are written. What is queued is dropped.
    pub fn script(&mut self, sql: &str) -> Result<()> {
        (self.queued, self.queued_bytes) = Default::default();
        self.runtime.wait(self.client.batch_execute(sql))
    }

    fn prepare(&mut self, sql: &str, params: &[Cell<'_>], only_first: bool) -> Result<Statement> {
        let known = &mut self.statements[usize::from(only_first)];
        if let Some(statement) = known.get(sql) {
            return Ok(statement.clone());
        }
        let types: Vec<_> = params.iter().map(dialect::type_of).collect();
        let statement =
            self.runtime.wait(self.client.prepare_typed(&dialect::statement(sql, only_first), &types))?;
        Ok(known.entry(sql.into()).or_insert(statement).clone())
    }

    pub fn queue(&mut self, sql: &str, params: Vec<Cell<'_>>) -> Result<()> {
        let statement = self.prepare(sql, &params, false)?;
        let size = |cell: &Cell<'_>| match cell {
            Cell::Text(text) => text.len(),
            Cell::Blob(bytes) => bytes.len(),
            _ => 0,
        };
        self.queued_bytes += params.iter().map(size).sum::<usize>();
        self.queued.push((statement, params.into_iter().map(Cell::into_owned).collect()));
        if self.queued.len() < MAX_QUEUED && self.queued_bytes < MAX_QUEUED_BYTES {
            return Ok(());
        }
        self.after_queued(async |_| Ok(()))
    }

    /// Sends what is queued and then `last`, before any answer is awaited.
    fn after_queued<T>(
        &mut self,
        last: impl AsyncFnOnce(&Client) -> Result<T, tokio_postgres::Error>,
    ) -> Result<T> {
        let (queued, client) = (std::mem::take(&mut self.queued), &self.client);
        self.queued_bytes = 0;
        self.runtime.wait(async {
            let mut calls: Vec<_> = queued
                .iter()
                .map(|(statement, params)| Box::pin(maybe_done(client.execute_raw(statement, params))))
                .collect();
            let mut last = std::pin::pin!(maybe_done(last(client)));
            // A request leaves when its future is first polled.
            for call in &mut calls {
                // One whose values cannot be encoded never leaves, and so no COMMIT may follow it.
                if call.now_or_never().is_some()
                    && call.as_mut().output_mut().is_some_and(|output| output.is_err())
                {
                    call.as_mut().take_output().transpose()?;
                }
            }
            last.as_mut().now_or_never();
            for mut call in calls {
                call.as_mut().await;
                call.as_mut().take_output().transpose()?;
            }
            last.as_mut().await;
            last.take_output().expect("it has just ended")
        })
    }

    pub fn execute(&mut self, sql: &str, params: &[Cell<'_>]) -> Result<usize> {
        let statement = self.prepare(sql, params, false)?;
        self.after_queued(async |client| client.execute_raw(&statement, params).await)
            .map(|rows| rows as usize)
    }

    /// Many queries share a round trip.
    pub fn query_each(
        &mut self,
        sql: &str,
        keys: &[Cell<'_>],
        each: &mut dyn FnMut(usize, &dyn Row) -> Result<()>,
    ) -> Result<()> {
        let Some(first) = keys.get(..1) else { return Ok(()) };
        let statement = self.prepare(sql, first, false)?;
        self.after_queued(async |_| Ok(()))?;
        let ask = async |key| self.client.query_raw(&statement, [key]).await?.try_collect::<Vec<_>>().await;
        let mut answers = futures::stream::iter(keys).map(ask).buffered(MAX_AT_ONCE);
        for at in 0..keys.len() {
            self.runtime.wait(answers.try_next())?.iter().flatten().try_for_each(|row| each(at, row))?;
        }
        Ok(())
    }

    /// The rows come one by one, so that a table need not fit in memory.
    pub fn query(
        &mut self,
        sql: &str,
        params: &[Cell<'_>],
        only_first: bool,
        each: &mut dyn FnMut(&dyn Row) -> Result<()>,
    ) -> Result<()> {
        let question = self.answers.as_ref().map(|_| (sql.to_owned(), format!("{only_first}{params:?}")));
        if let Some(rows) =
            self.answers.as_ref().zip(question.as_ref()).and_then(|(answers, question)| answers.get(question))
        {
            return rows.iter().try_for_each(|row| each(row));
        }
        let (mut kept, mut size) = (Vec::new(), 0);
        let statement = self.prepare(sql, params, only_first)?;
        let mut rows =
            Box::pin(self.after_queued(async |client| client.query_raw(&statement, params).await)?);
        while let Some(row) = rows
            .try_next()
            .now_or_never()
            .map_or_else(|| self.runtime.wait(rows.try_next()), |row| Ok(row?))?
        {
            each(&row)?;
            size += row.raw_size_bytes();
            kept.extend((size <= MAX_ANSWER).then_some(row));
        }
        if let Some((answers, question)) = self
            .answers
            .as_mut()
            .zip(question)
            .filter(|(answers, _)| size <= MAX_ANSWER && answers.len() < MAX_ANSWERS)
        {
            answers.insert(question, kept);
        }
        Ok(())
    }
}
