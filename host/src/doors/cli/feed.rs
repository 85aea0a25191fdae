//! A run's events as they come: log lines for `logs`, and live progress for `run`.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::time::Duration;

use console::style;
use indicatif::{ProgressBar, ProgressStyle};
use stepwell::{Event, EventKind, Position, Result, Status};

use super::output::{note, one_line, safe};
use super::report::{duration, mark};
use crate::doors::door::Door;
use crate::doors::ops::{Events, ListEvents, ShowProgress};

pub const LOOK_EVERY: Duration = Duration::from_millis(100);
/// In a longer plan, a step that succeeds only moves the bar.
const MAX_ANNOUNCED_STEPS: u64 = 200;

pub enum Item {
    Line { step: String, fence: u32, text: String },
    Other(Event),
}

/// Reads events in order, and joins log text into whole lines.
pub struct Feed<'a> {
    door: &'a Door,
    run: &'a str,
    after: i64,
    unfinished: HashMap<(String, u32), String>,
    /// The run was moving when it was last read.
    pub active: bool,
}

impl<'a> Feed<'a> {
    pub fn new(door: &'a Door, run: &'a str, after: i64) -> Self {
        Self { door, run, after, active: true, unfinished: HashMap::new() }
    }

    /// The next few items, or nothing once it has caught up.
    pub async fn next(&mut self) -> Result<Option<Vec<Item>>> {
        let Events { events, active } =
            self.door.call(ListEvents { run: self.run.into(), after: self.after, step: None }).await?;
        self.active = active;
        let Some(last) = events.last() else { return Ok(None) };
        self.after = last.id;
        let mut items = Vec::new();
        for event in events {
            let attempt = (event.step.clone(), event.fence);
            let mut text = self.unfinished.remove(&attempt).unwrap_or_default();
            let whole = match &event.kind {
                EventKind::Log(more) => {
                    text.push_str(more);
                    more.rfind('\n').map_or(0, |at| text.len() - more.len() + at + 1)
                }
                EventKind::Attempt(_) => text.len(),
                EventKind::Denial(_) | EventKind::WouldSend(_) => 0,
            };
            let rest = text.split_off(whole);
            items.extend(lines(&attempt, &text));
            self.unfinished.extend((!rest.is_empty()).then_some((attempt, rest)));
            items.push(Item::Other(event));
        }
        Ok(Some(items))
    }

    /// The lines that running attempts have begun.
    pub fn rest(self) -> Vec<Item> {
        self.unfinished.iter().flat_map(|(attempt, text)| lines(attempt, text)).collect()
    }
}

fn lines((step, fence): &(String, u32), text: &str) -> Vec<Item> {
    text.lines().map(|line| Item::Line { step: step.clone(), fence: *fence, text: line.to_owned() }).collect()
}

/// Shows on stderr what a run is doing, whichever process does it.
pub struct Progress<'a> {
    feed: Feed<'a>,
    bar: ProgressBar,
}

impl<'a> Progress<'a> {
    pub async fn new(door: &'a Door, run: &'a str) -> Result<Self> {
        let Position { last_event: after, done, known: total, .. } =
            door.call(ShowProgress { run: run.into() }).await?.position;
        let bar = if std::io::stderr().is_terminal() {
            ProgressBar::new(total as u64)
        } else {
            ProgressBar::hidden()
        };
        let style = ProgressStyle::with_template(
            "{spinner:.cyan} {bar:20.cyan/dim} {pos}/{len} {elapsed:.dim} {wide_msg}",
        );
        let bar = bar
            .with_style(style.expect("the template is valid").progress_chars("━━─"))
            .with_position(done as u64);
        Ok(Self { feed: Feed::new(door, run, after), bar })
    }

    pub async fn catch_up(&mut self) -> Result<()> {
        while let Some(items) = self.feed.next().await? {
            let lines: Vec<String> = items.into_iter().filter_map(|item| self.describe(item)).collect();
            if !lines.is_empty() {
                self.bar.suspend(|| note(&lines.join("\n")));
            }
        }
        if !self.bar.is_hidden() {
            let activity = match self.feed.door {
                Door::Home(stepwell) => stepwell.activity(&stepwell.find(self.feed.run).await?).await?,
                door => door.call(ShowProgress { run: self.feed.run.into() }).await?.activity,
            };
            let running = activity.into_iter().map(|step| match step.progress {
                Some(at) => {
                    format!("{} {:.0}% {}", step.step, at.fraction * 100.0, one_line(&at.message))
                }
                None => step.step.to_string(),
            });
            self.bar.set_message(running.collect::<Vec<_>>().join(", "));
            self.bar.tick();
        }
        Ok(())
    }

    /// Items and undos are known only once they are made.
    fn advance(&self, step: &str, status: Status) {
        self.bar.inc(u64::from(status != Status::Pending));
        self.bar.inc_length(u64::from(status != Status::Pending && step.contains(['[', '.'])));
    }

    fn describe(&self, item: Item) -> Option<String> {
        let (step, kind) = match item {
            Item::Line { step, text, .. } => {
                return Some(format!("{} {}", style(format!("{step} |")).for_stderr().dim(), safe(&text)));
            }
            Item::Other(event) => (event.step, event.kind),
        };
        match kind {
            EventKind::Log(_) | EventKind::WouldSend(_) => None,
            EventKind::Denial(denial) => Some(format!(
                "{} {step} was denied {}",
                mark(Status::Failed).for_stderr(),
                one_line(&denial.request)
            )),
            EventKind::Attempt(attempt) => {
                let Some(error) = attempt.error.as_ref().filter(|_| attempt.status != Status::Skipped) else {
                    self.advance(&step, attempt.status);
                    let what = match attempt.status {
                        Status::Skipped => "was skipped".into(),
                        Status::Pending => "goes round again".into(),
                        _ => format!("in {}", duration(&attempt)),
                    };
                    let announce = self.bar.length().is_some_and(|steps| steps <= MAX_ANNOUNCED_STEPS);
                    return announce.then(|| format!("{} {step} {what}", mark(attempt.status).for_stderr()));
                };
                let then = if attempt.status == Status::Pending { "; it will be tried again" } else { "" };
                let cause = one_line(error.message.lines().next().unwrap_or_default());
                Some(format!("{} {step}: {cause}{then}", mark(attempt.status).for_stderr()))
            }
        }
    }
}

impl Drop for Progress<'_> {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
