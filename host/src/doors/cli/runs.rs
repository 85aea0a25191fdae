//! The commands that queue runs and look at them.

use std::io::{IsTerminal, Read};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};

use serde_json::json;
use stepwell::{Code, Entry, Error, PlanSource, Result, RunView, Status};

use super::args::PlanArgs;
use super::feed::{Feed, Item, LOOK_EVERY};
use super::output::{self, count, note, one_line, safe, table};
use super::{Exit, Session, advice, fault, report};
use crate::doors::door::Door;
use crate::doors::ops::{ListEvents, ListRuns, ShowRun, Submit, Validate, read_plan};

impl Session {
    pub(super) async fn validate(&self, plan: &Path) -> Result<Exit> {
        let (text, file) = read_plan(plan)?;
        let checked = self.door.call(Validate { plan: text, file }).await?;
        let mut value = json!(checked);
        value["valid"] = true.into();
        let missing = checked
            .missing_grants
            .iter()
            .map(|missing| format!("\n  step {} needs to {}", missing.step, one_line(&missing.request)));
        let missing: String = missing.collect();
        let text = || {
            let valid = format!(
                "{} is valid: {}.",
                one_line(&plan.display().to_string()),
                count(checked.steps, "step")
            );
            match checked.needs_approval.as_slice() {
                [] => format!("{valid} It would run unattended."),
                asks => format!("{valid} These grants would need approval:\n{}", advice::asks(asks)),
            }
        };
        if missing.is_empty() {
            return self.output.result(&value, text).map(|()| Exit::Done);
        }
        let text = || format!("{}\nBut its modules ask for grants that are missing:{missing}", text());
        self.output.result(&value, text).map(|()| Exit::Failed)
    }

    /// A server cannot read this machine's files, so those that are inputs are sent ahead.
    pub(super) async fn submission(&self, args: PlanArgs) -> Result<Submit> {
        let PlanArgs { plan: path, inputs: mut typed_inputs, key, tags, dry_run } = args;
        if let Door::Server(client) = &self.door {
            let files = PlanSource::read(&path)?.file_inputs()?;
            for (name, value) in typed_inputs.iter_mut().filter(|(name, _)| files.contains(name)) {
                *value = client
                    .upload(value.as_ref())
                    .await
                    .map_err(|error| error.at(format_args!("input `{name}`")))?;
            }
        }
        let (plan, file) = read_plan(&path)?;
        Ok(Submit { plan, file, typed_inputs, key, tags, dry_run, ..Submit::default() })
    }

    pub(super) async fn submit(&self, args: PlanArgs) -> Result<Exit> {
        let run = self.door.call(self.submission(args).await?).await?.run;
        let id_alone = |view: &RunView| {
            advice::next(view, false).filter(|_| view.needs_person()).inspect(|next| note(next));
            view.run.id.clone()
        };
        self.queued(&run, id_alone)
    }

    /// Reports a run that was left to the workers.
    pub(super) fn queued(&self, view: &RunView, text: impl FnOnce(&RunView) -> String) -> Result<Exit> {
        self.output.result(view, || text(view))?;
        Ok(if view.needs_person() { Exit::NeedsPerson } else { Exit::Done })
    }

    pub(super) async fn list(&self, status: Option<Status>, limit: u32) -> Result<Exit> {
        let (mut runs, mut before) = (Vec::new(), None);
        while let Some(left) = NonZeroU32::new(limit - runs.len() as u32) {
            let page = self.door.call(ListRuns { status, before, limit: Some(left) }).await?;
            runs.extend(page.runs);
            before = page.next;
            if before.is_none() {
                break;
            }
        }
        let rows = runs.iter().map(|run| {
            let status = report::coloured(run.status, run.status).to_string();
            [run.id.clone(), status, format!("{:.0}", run.created_at), one_line(&run.plan)]
        });
        let text = || match runs.is_empty() {
            true => "No runs. `stepwell run PLAN` starts one.".to_owned(),
            false => table(["RUN", "STATUS", "STARTED", "PLAN"], rows),
        };
        self.output.result(&runs, text)?;
        if runs.len() == limit as usize {
            note(&format!("These are the newest {limit}; `--limit` shows more."));
        }
        Ok(Exit::Done)
    }

    pub(super) async fn view(&self, run: &str) -> Result<RunView> {
        self.door.call(ShowRun { run: run.into(), ..ShowRun::default() }).await
    }

    pub(super) async fn show(&self, run: &str, all: bool) -> Result<Exit> {
        let view = self.view(run).await?;
        self.done(&view, || report::render(&view, all))
    }

    pub(super) async fn logs(&self, run: &str, only: Option<String>, follow: bool) -> Result<Exit> {
        self.door.call(ListEvents { run: run.into(), after: i64::MAX, step: only.clone() }).await?;
        let mut records = Vec::new();
        let mut print = |items: Vec<Item>| {
            let mut text = String::new();
            for item in items {
                match (item, &only) {
                    (Item::Line { step, .. }, Some(only))
                        if step != *only && !step.starts_with(&format!("{only}[")) => {}
                    (Item::Line { step, fence, text }, _) if self.output.json => {
                        records.push(json!({ "step": step, "fence": fence, "line": text }))
                    }
                    (Item::Line { text: line, .. }, Some(_)) => text += &format!("{}\n", safe(&line)),
                    (Item::Line { step, text: line, .. }, None) => {
                        text += &format!("{step} | {}\n", safe(&line))
                    }
                    (Item::Other(_), _) => {}
                }
            }
            output::write(text.as_bytes())
        };
        let mut feed = Feed::new(&self.door, run, 0);
        loop {
            while let Some(items) = feed.next().await? {
                print(items)?;
            }
            if !(follow && feed.active) {
                break;
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
        print(feed.rest())?;
        self.output.result(&records, String::new).map(|()| Exit::Done)
    }

    pub(super) async fn get(&self, run: &str, path: &Path, out: Option<PathBuf>) -> Result<Exit> {
        let mut file = match self.door.get(run, path).await? {
            Entry::File(file) => file,
            Entry::Directory(_) if out.is_some() => {
                return Err(Error::new(Code::Usage, format!("{} is a directory", path.display())));
            }
            Entry::Directory(names) => {
                let lines = || names.iter().map(|name| one_line(name) + "\n").collect();
                return self
                    .output
                    .result(&json!({ "path": path, "entries": names }), lines)
                    .map(|()| Exit::Done);
            }
        };
        if let Some(out) = out {
            let size = std::fs::File::create(&out).and_then(|mut copy| std::io::copy(&mut file, &mut copy));
            let size = size.map_err(|cause| {
                Error::new(Code::Usage, format!("cannot write {}: {cause}", out.display()))
            })?;
            return self
                .output
                .result(&json!({ "path": path, "size": size }), String::new)
                .map(|()| Exit::Done);
        }
        if !self.output.json && !std::io::stdout().is_terminal() {
            return output::copy(&mut file).map(|()| Exit::Done);
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map_err(fault)?;
        let value = match str::from_utf8(&bytes) {
            Ok(text) => json!({ "path": path, "size": bytes.len(), "text": text }),
            Err(_) => json!({ "path": path, "size": bytes.len(), "base64": BASE64_STANDARD.encode(&bytes) }),
        };
        self.output.result(&value, || safe(&String::from_utf8_lossy(&bytes))).map(|()| Exit::Done)
    }
}
