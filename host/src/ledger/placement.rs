//! Which machine a step can run on, where several share the ledger.
//!
//! A worker that lacks what a due step needs sets it aside under that need, and one that has it takes it from there.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::leases::RunContext;
use super::slots::{Slot, StepKey};
use super::tx::{Json, Tx, params};
use crate::error::Result;
use crate::model::names::{Digest, Name};
use crate::model::plan::Step;

/// The `due` of a step that is set aside. Whatever queues the step again makes it due for all.
pub(super) const ASIDE: i64 = i64::MAX / 2;

/// This home, as far as the ledger has to know it.
pub struct Site {
    /// Tells it from the other homes of a shared ledger. Otherwise it is empty.
    pub id: String,
    /// Where its workers hold their locks, unless the database holds them.
    pub locks: PathBuf,
    /// It has a file for each secret, at `NAMESPACE/NAME`.
    pub secrets: PathBuf,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Need {
    Directory(PathBuf),
    Tool(Name),
    Secret(Name, Name),
    /// The files that the step has committed are there.
    Home(String),
}

fn needs(context: &RunContext, step: &Step) -> Vec<Need> {
    let grants = &step.spec.grants;
    // Also those of other steps that a server could echo to this one, or they could not be taken out of its answer.
    let secrets = context.plan.secrets.iter().filter(|(_, scope)| {
        grants
            .http
            .iter()
            .any(|grant| scope.covers_host(grant.url.root()) || grant.url.covers_host(scope.root()))
    });
    let secrets = secrets.map(|(name, _)| Need::Secret(context.namespace.clone(), name.clone()));
    let dirs = grants.dirs.iter().map(|grant| Need::Directory(grant.path.clone()));
    dirs.chain(grants.tools.iter().map(|grant| Need::Tool(grant.name.clone()))).chain(secrets).collect()
}

impl Tx<'_> {
    fn has(&self, needs: &[Need]) -> Result<bool> {
        let site = &self.shared.site;
        needs.iter().try_fold(true, |all, need| {
            Ok(all
                && match need {
                    Need::Directory(path) => path.is_dir(),
                    // One that is no longer registered fails its step anywhere.
                    Need::Tool(name) => self.find_tool(name)?.is_none_or(|tool| tool.path.is_file()),
                    Need::Secret(namespace, name) => site.secrets.join(&**namespace).join(&**name).is_file(),
                    Need::Home(id) => *id == site.id,
                })
        })
    }

    /// Whether a step may be claimed with the completion of the one before it, which leaves no room to place it.
    pub(super) fn may_follow(&self, context: &RunContext, step: &Step) -> Result<bool> {
        Ok(!self.is_shared() || (!step.spec.grants.workspace && self.has(&needs(context, step))?))
    }

    /// Says whether this home can take a due step. If not, it is left for another.
    pub(super) fn place(&self, context: &RunContext, slot: Slot, committed: bool) -> Result<bool> {
        if !self.is_shared() {
            return Ok(true);
        }
        let step = slot.step(&context.plan);
        let home = || {
            self.value::<String>(
                "SELECT home FROM staging WHERE step = ? AND committed IS NOT NULL",
                [slot.key],
            )
        };
        let needs = match committed.then(home).transpose()? {
            Some(home) if home.is_empty() => return Ok(true),
            Some(home) if step.spec.grants.dirs.iter().any(|grant| grant.write) => vec![Need::Home(home)],
            _ => needs(context, step),
        };
        if self.has(&needs)? {
            return if step.spec.grants.workspace { self.take_workspace(context, slot) } else { Ok(true) };
        }
        let list = serde_json::json!(needs).to_string();
        let digest = Digest::of(&list);
        self.execute("INSERT INTO needs VALUES (?, ?) ON CONFLICT DO NOTHING", params![digest, list])?;
        self.execute(
            "UPDATE steps SET status = 'pending', need = ?, due = ? WHERE id = ?",
            params![digest, ASIDE, slot.key],
        )?;
        let news = &mut *self.news.borrow_mut();
        (news.queued, news.timed) = (true, true);
        Ok(false)
    }

    /// Steps that were set aside, and that this home can take: of one run, or of any.
    pub(super) fn due_here(&self, run: Option<i64>, most: i64) -> Result<Vec<(StepKey, i64)>> {
        if !self.is_shared() {
            return Ok(Vec::new());
        }
        let open: Vec<(Digest, Json<Vec<Need>>)> = self.all(
            "SELECT digest, list FROM needs WHERE (SELECT id FROM steps WHERE need = digest AND status = 'pending' AND due > ? LIMIT 1) IS NOT NULL",
            [ASIDE / 2],
        )?;
        let mut due = Vec::new();
        for (digest, Json(needs)) in open {
            if self.has(&needs)? {
                due.extend(self.all::<(StepKey, i64)>(
                    "SELECT id, 0 FROM steps WHERE need = ? AND status = 'pending' AND due > ? AND run = coalesce(?, run) LIMIT ?",
                    params![digest, ASIDE / 2, run, most],
                )?);
            }
        }
        Ok(due)
    }

    pub fn runs_set_aside(&self) -> Result<usize> {
        let sql =
            "SELECT count(DISTINCT run) FROM steps WHERE need IS NOT NULL AND status = 'pending' AND due > ?";
        self.value(sql, [ASIDE / 2]).map(|count: u32| count as usize)
    }

    /// What a step that is set aside waits for, in words.
    pub(super) fn need_in_words(&self, step: StepKey) -> Result<String> {
        let Json::<Vec<Need>>(needs) = self
            .value("SELECT list FROM needs WHERE digest = (SELECT need FROM steps WHERE id = ?)", [step])?;
        let words = needs.iter().map(|need| match need {
            Need::Directory(path) => format!("the directory {}", path.display()),
            Need::Tool(name) => format!("the tool {name}"),
            Need::Secret(_, name) => format!("the secret {name}"),
            Need::Home(id) => format!("the home {id}, where its files are half in place"),
        });
        let words: indexmap::IndexSet<String> = words.collect();
        Ok(format!("no free worker has {}", Vec::from_iter(words).join(" and ")))
    }
}
