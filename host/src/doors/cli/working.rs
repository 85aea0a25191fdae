//! The commands that see a run through: `run` and `retry`. In a home, this process is the worker.

use std::time::{Duration, Instant};

use stepwell::{
    Code, Difference, PlanSource, Rerun, Result, RunView, Span, Status, Submitted, WaitKind, Worker,
};

use super::args::{PlanArgs, RetryArgs, WorkArgs};
use super::feed::{LOOK_EVERY, Progress};
use super::interrupts::Interrupts;
use super::output::{confirm, note};
use super::{Exit, Session, advice, report};
use crate::doors::door::Door;
use crate::doors::ops::{Approve, Reject, Reported, Retry, ShowRun, Submit, read_plan};

/// How long a server may be away, as for a restart, before the wait for a run is given up.
const SERVER_PATIENCE: Duration = Duration::from_secs(60);

impl Session {
    async fn worker(&self, lease: Span) -> Result<Option<Worker>> {
        match &self.door {
            Door::Home(stepwell) => stepwell.worker(lease).await.map(Some),
            Door::Server(_) => Ok(None),
        }
    }

    pub(super) async fn run(&self, args: PlanArgs, new: bool, work: &WorkArgs) -> Result<Exit> {
        let (run, how, worker) = match &self.door {
            Door::Home(stepwell) => {
                let (source, worker) = (PlanSource::read(&args.plan)?, stepwell.worker(work.lease).await?);
                let (run, how) = stepwell.start(source, args.submission(), new, &worker).await?;
                (run.id, how, Some(worker))
            }
            door => {
                let rerun = Some(if new { Rerun::New } else { Rerun::Continue });
                let started = door.call(Submit { rerun, ..self.submission(args).await? }).await?;
                (started.run.run.id, started.submitted, None)
            }
        };
        if !work.quiet {
            note(&match how {
                Submitted::Started => format!("Started run {run}."),
                Submitted::Joined => format!("This is run {run}, which was started earlier."),
                Submitted::Continued => format!("Continuing run {run}, without repeating what is done."),
            });
        }
        self.see_through(&run, worker.as_ref(), work.quiet).await
    }

    pub(super) async fn retry(&self, args: RetryArgs) -> Result<Exit> {
        let RetryArgs { run, plan, map, abandon, no_wait, work } = args;
        let worker = if no_wait { None } else { self.worker(work.lease).await? };
        let (plan, file) = plan.map(|path| read_plan(&path)).transpose()?.unzip();
        let door = if map.is_empty() && abandon.is_empty() { &self.door } else { self.unlocked().await? };
        let retried =
            door.call(Retry { run, plan, file: file.flatten(), map, abandon, ..Retry::default() }).await?;
        for Difference { step, change, kept } in &retried.differences {
            note(&format!(
                "{step}: {change}{}",
                if *kept { "; it has finished, and is not run again" } else { "" }
            ));
        }
        if no_wait {
            return self.queued(&retried.run, |view| report::render(view, false));
        }
        let run = retried.run.run.id;
        if let Some(worker) = &worker {
            self.home()?.attend(&self.home()?.find(&run).await?, worker).await?;
        }
        self.see_through(&run, worker.as_ref(), work.quiet).await
    }

    /// Waits until a run has ended or needs an answer that nobody here can give, and reports it.
    async fn see_through(&self, run: &str, worker: Option<&Worker>, quiet: bool) -> Result<Exit> {
        let mut interrupts = Interrupts::listen()?;
        let view = loop {
            match worker {
                Some(worker) => {
                    let found = self.home()?.find(run).await?;
                    interrupts.guard_worker(worker, self.follow(run, quiet, worker.work_on(&found))).await?
                }
                None => tokio::select! {
                    waited = self.follow(run, quiet, self.wait_for_server(run)) => waited?,
                    () = interrupts.next() => {
                        note(&format!("The server goes on with run {run}."));
                        return Ok(Exit::Interrupted);
                    }
                },
            }
            let view = self.view(run).await?;
            let answered = tokio::select! {
                answered = self.ask_approval(&view) => answered?,
                () = interrupts.next() => return Ok(Exit::Interrupted),
            };
            // A person may have queued a step between the end of the work and this look.
            if worker.is_some_and(Worker::is_stopping)
                || !(answered || (view.run.status.is_active() && !view.needs_person()))
            {
                break view;
            }
        };
        self.output.result(&view, || report::render(&view, false))?;
        if view.run.status == Status::Succeeded {
            self.door.call(Reported { run: run.into() }).await?;
        }
        Ok(report::exit_for(&view))
    }

    async fn wait_for_server(&self, run: &str) -> Result<()> {
        let mut away_since = None;
        loop {
            match self.door.call(ShowRun { run: run.into(), wait: true, timeout: Some(Span::secs(50)) }).await
            {
                Ok(view) if !view.run.status.is_active() || view.needs_person() => return Ok(()),
                Ok(_) => away_since = None,
                Err(error) if !matches!(error.code, Code::Unreachable | Code::Busy) => return Err(error),
                Err(error) if away_since.get_or_insert_with(Instant::now).elapsed() > SERVER_PATIENCE => {
                    return Err(
                        error.hint(format!("run {run} is not lost; the same command waits for it again"))
                    );
                }
                Err(_) => {}
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    /// Shows a run's progress for as long as `work` takes.
    async fn follow(&self, run: &str, quiet: bool, work: impl Future<Output = Result<()>>) -> Result<()> {
        if quiet {
            return work.await;
        }
        let mut progress = Progress::new(&self.door, run).await?;
        let follow = async {
            loop {
                tokio::time::sleep(LOOK_EVERY).await;
                // The work goes on without its display, and reports a broken ledger itself.
                let _shown_next_time = progress.catch_up().await;
            }
        };
        tokio::select! {
            result = work => result?,
            never = follow => never,
        }
        progress.catch_up().await
    }

    /// On a terminal, asks for the approval that a run lacks. Says whether it was answered.
    async fn ask_approval(&self, view: &RunView) -> Result<bool> {
        let Some(wait) = view.waiting_on.iter().find(|wait| wait.kind == WaitKind::Approval) else {
            return Ok(false);
        };
        if !self.output.can_ask() || !self.may_approve().await? {
            return Ok(false);
        }
        advice::present(view, wait);
        let (run, id) = (view.run.id.clone(), Some(wait.id.clone()));
        match confirm("Approve this, for this run?").await {
            Some(true) => {
                self.guarded(Approve { run, id, valid_for: None, remember: false }).await.map(|_| true)
            }
            Some(false) => self.guarded(Reject { run, id }).await.map(|_| true),
            None => Ok(false),
        }
    }
}
