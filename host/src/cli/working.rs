//! The commands that run steps: `run`, `retry` and `work`.

use stepwell::{
    ApproveOptions, Difference, Edit, PlanSource, Result, RunRef, RunView, Status, Submitted, WaitKind,
    Worker,
};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::args::{PlanArgs, RetryArgs, WorkArgs};
use super::feed::{LOOK_EVERY, Progress};
use super::output::{confirm, note};
use super::{Exit, Session, advice, fault, report};

/// Ctrl-C, and its equivalent from a service manager.
struct Interrupts([Signal; 2]);

impl Interrupts {
    fn listen() -> Result<Self> {
        Ok(Self([
            signal(SignalKind::interrupt()).map_err(fault)?,
            signal(SignalKind::terminate()).map_err(fault)?,
        ]))
    }

    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }

    /// Runs `work` to its end. One signal stops the worker cleanly, and a second ends the process.
    async fn guard(&mut self, worker: &Worker, work: impl Future<Output = Result<()>>) -> Result<()> {
        let stop = async {
            self.next().await;
            worker.stop();
            note(
                "Stopping once the requests in flight have finished. Ctrl-C again stops now, and leaves them in doubt.",
            );
            self.next().await;
            std::process::exit(Exit::Interrupted as i32)
        };
        tokio::select! {
            result = work => result,
            never = stop => never,
        }
    }
}

impl Session {
    pub(super) async fn run(&self, args: PlanArgs, new: bool, work: &WorkArgs) -> Result<Exit> {
        let source = PlanSource::read(&args.plan)?;
        let worker = self.stepwell.worker(work.lease).await?;
        let (run, how) = self.stepwell.start(source, args.submission(), new, &worker).await?;
        if !work.quiet {
            note(&match how {
                Submitted::Started => format!("Started run {}.", run.id),
                Submitted::Joined => format!("This is run {}, which was started earlier.", run.id),
                Submitted::Continued => format!("Continuing run {}, without repeating what is done.", run.id),
            });
        }
        self.see_through(&run, &worker, work.quiet).await
    }

    pub(super) async fn retry(&self, args: RetryArgs) -> Result<Exit> {
        let run = self.stepwell.find(&args.run).await?;
        let worker = if args.no_wait { None } else { Some(self.stepwell.worker(args.work.lease).await?) };
        match args.plan {
            Some(plan) => {
                let stepwell = if args.map.is_empty() && args.abandon.is_empty() {
                    &self.stepwell
                } else {
                    self.unlocked().await?
                };
                for Difference { step, change, kept } in stepwell
                    .retry_edited(&run, PlanSource::read(plan)?, Edit::new(args.map, args.abandon))
                    .await?
                {
                    note(&format!(
                        "{step}: {change}{}",
                        if kept { "; it has finished, and is not run again" } else { "" }
                    ));
                }
            }
            None => self.stepwell.retry(&run).await?,
        }
        let Some(worker) = worker else { return self.queued(&run, |view| report::render(view, false)).await };
        self.stepwell.attend(&run, &worker).await?;
        self.see_through(&run, &worker, args.work.quiet).await
    }

    pub(super) async fn work(&self, until_idle: bool, args: &WorkArgs) -> Result<Exit> {
        let mut interrupts = Interrupts::listen()?;
        let worker = self.stepwell.worker(args.lease).await?;
        if !until_idle && !args.quiet {
            note("Working on every queued run. Ctrl-C stops.");
        }
        interrupts
            .guard(&worker, async {
                if until_idle { worker.work_until_idle().await } else { worker.work().await }
            })
            .await?;
        self.output.result(&serde_json::json!({ "stopped": true }), String::new).map(|()| Exit::Done)
    }

    /// Works on a run until it has ended or needs an answer that nobody here can give, and reports it.
    async fn see_through(&self, run: &RunRef, worker: &Worker, quiet: bool) -> Result<Exit> {
        let mut interrupts = Interrupts::listen()?;
        let view = loop {
            interrupts.guard(worker, self.work_on(run, worker, quiet)).await?;
            let view = self.stepwell.show(run).await?;
            let answered = tokio::select! {
                answered = self.ask_approval(run, &view) => answered?,
                () = interrupts.next() => return Ok(Exit::Interrupted),
            };
            // A person may have queued a step between the end of the work and this look.
            if worker.is_stopping() || !(answered || (view.run.status.is_active() && !view.needs_person())) {
                break view;
            }
        };
        self.output.result(&view, || report::render(&view, false))?;
        if view.run.status == Status::Succeeded {
            self.stepwell.reported(run).await?;
        }
        Ok(report::exit_for(&view))
    }

    async fn work_on(&self, run: &RunRef, worker: &Worker, quiet: bool) -> Result<()> {
        if quiet {
            return worker.work_on(run).await;
        }
        let mut progress = Progress::new(&self.stepwell, run).await?;
        let follow = async {
            loop {
                tokio::time::sleep(LOOK_EVERY).await;
                // The work goes on without its display, and reports a broken ledger itself.
                let _shown_next_time = progress.catch_up().await;
            }
        };
        tokio::select! {
            result = worker.work_on(run) => result?,
            never = follow => never,
        }
        progress.catch_up().await
    }

    /// On a terminal, asks for the approval that a run lacks. Says whether it was answered.
    async fn ask_approval(&self, run: &RunRef, view: &RunView) -> Result<bool> {
        let at_terminal = self.output.can_ask();
        let Some(wait) = view.waiting_on.iter().find(|wait| at_terminal && wait.kind == WaitKind::Approval)
        else {
            return Ok(false);
        };
        view.inputs.iter().for_each(|(name, value)| {
            note(&format!("The input {name} is {}", advice::spelt_out(&value.to_string())))
        });
        note(&advice::approval(wait, true));
        let id = Some(wait.id.clone());
        match confirm("Approve this, for this run?").await {
            Some(true) => self
                .unlocked()
                .await?
                .approve(run, ApproveOptions { id, ..ApproveOptions::default() })
                .await
                .map(|()| true),
            Some(false) => self.unlocked().await?.reject(run, id).await.map(|()| true),
            None => Ok(false),
        }
    }
}
