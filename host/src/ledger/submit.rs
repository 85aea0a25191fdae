//! Starting a run, or finding the one that the caller means.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::slots::StepKey;
use super::tx::{Json, Tx, params, row};
use super::{RunRef, WorkerId};
use crate::error::{Code, Error, Result};
use crate::model::inputs;
use crate::model::names::{Digest, Name};
use crate::model::plan::Plan;
use crate::model::policy::Ask;
use crate::model::rerun::{Earlier, Rerun, decide};
use crate::model::state::State;

/// A caller that is no worker. Nothing shows whether it is alive.
pub const ELSEWHERE: WorkerId = -1;

/// A plan with its stored form, which is worked out before the ledger is locked.
pub struct StoredPlan {
    pub plan: Arc<Plan>,
    pub digest: Digest,
    text_digest: Digest,
    text: String,
    pins: String,
}

impl StoredPlan {
    pub fn new(plan: Plan) -> Self {
        let (text, pins) = (plan.text(), json!(plan.pins).to_string());
        let text_digest = Digest::of(&text);
        Self {
            plan: Arc::new(plan),
            digest: Digest::of(format!("{text_digest}{pins}")),
            text_digest,
            text,
            pins,
        }
    }
}

pub struct NewRun {
    pub id: String,
    pub namespace: Name,
    pub plan: StoredPlan,
    pub inputs: Map<String, Value>,
    /// The digests of its input files, which are part of what makes two calls the same.
    pub files: BTreeMap<String, Digest>,
    pub asks: Vec<Ask>,
    pub key: Option<String>,
    /// The worker that will report the result. Without one, an earlier run is found only by its key.
    pub caller: Option<WorkerId>,
    /// Start a run whatever came before.
    pub fresh: bool,
    pub dry: bool,
    pub tags: Vec<String>,
    pub actor: String,
    /// Its input files, for a shared ledger.
    pub workspace: Option<super::Update>,
}

/// How a submission came by its run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Submitted {
    Started,
    Joined,
    Continued,
}

row! {
    struct Latest {
        seq: i64,
        id: String,
        state: State,
        plan: Digest,
        text_digest: Option<Digest>,
 deleted: bool,
 caller: Option<WorkerId>,
        updated_at: i64,
        started_at: i64,
        has_effects: bool,
    }
}

impl Tx<'_> {
    pub fn submit(&self, new: &NewRun) -> Result<(RunRef, Submitted)> {
        let chosen = inputs::identity(&new.plan.plan.head.inputs, &new.inputs);
        let identity =
            Digest::of(json!([new.namespace, new.plan.plan.name, chosen, new.files, new.dry]).to_string());
        let binding = Digest::of([identity.0, new.plan.text_digest.0].concat());
        let earlier = match &new.key {
            _ if new.dry => None,
            Some(key) => self.by_key(&new.namespace, key, binding)?,
            None if new.caller.is_some() && !new.fresh => self.by_identity(identity, new)?,
            None => None,
        };
        let Some((run, how)) = earlier else {
            return Ok((self.start(new, identity, binding)?, Submitted::Started));
        };
        if new.workspace.is_some() {
            self.remove_blobs(&super::blobs_of(&new.id))?;
        }
        if new.caller.is_some() && self.run_row(run.seq)?.state != State::Succeeded {
            self.execute("UPDATE runs SET caller = ? WHERE seq = ?", params![new.caller, run.seq])?;
        }
        Ok((run, how))
    }

    pub fn run_with_key(&self, namespace: &Name, key: Option<String>) -> Result<Option<String>> {
        self.value("SELECT (SELECT id FROM runs WHERE namespace = ? AND key = ?)", params![namespace, key])
    }

    fn by_key(&self, namespace: &Name, key: &str, binding: Digest) -> Result<Option<(RunRef, Submitted)>> {
        let found: Option<(i64, String, Digest, State, bool)> =
            self.optional("SELECT seq, id, key_binding, status, deleted IS NOT NULL FROM runs WHERE namespace = ? AND key = ?", params![namespace, key])?;
        match found {
            Some((_, id, _, state, true)) => Err(Error::new(
                Code::KeyConflict,
                format!("the key `{key}` names run {id}, which ended as {state} and was deleted"),
            )
            .hint("use a new key for new work")),
            Some((_, id, bound, ..)) if bound != binding => Err(Error::new(
                Code::KeyConflict,
                format!("the key `{key}` names run {id}, which has another plan or input"),
            )
            .hint(format!("use a new key for new work, or see `stepwell show {id}`"))),
            found => Ok(found.map(|(seq, id, ..)| (RunRef { seq, id }, Submitted::Joined))),
        }
    }

    fn by_identity(&self, identity: Digest, new: &NewRun) -> Result<Option<(RunRef, Submitted)>> {
        let latest: Option<Latest> = self.optional(
            "SELECT seq, id, status, plan, text_digest, deleted IS NOT NULL, caller,
                    updated_at, (SELECT coalesce(max(started_at), 0) FROM steps
 WHERE status IN ('running', 'pending') AND status <> 'succeeded' AND run = seq),
                    coalesce(deleted = 1, EXISTS (SELECT 1 FROM effects WHERE run = seq AND status IN ('applied', 'unknown')))
             FROM runs LEFT JOIN plans ON digest = plan WHERE identity = ? ORDER BY seq DESC",
            [identity],
        )?;
        let Some(latest) = latest else { return Ok(None) };
        let mut workers: Vec<WorkerId> = self.column(
            "SELECT DISTINCT owner FROM steps WHERE status = 'running' AND status <> 'succeeded' AND run = ?",
            [latest.seq],
        )?;
        workers.extend(latest.caller);
        let earlier = Earlier {
            state: latest.state,
            same_text: !latest.deleted && latest.text_digest == Some(new.plan.text_digest),
            same_modules: latest.plan == new.plan.digest,
            has_effects: latest.has_effects,
            untold: latest.caller.is_some(),
            // A server works on the run of a caller that is elsewhere.
            attended: (latest.caller == Some(ELSEWHERE) && latest.state.is_active())
                || self.dead_among(workers.clone())?.len() < workers.len(),
            idle_ms: self.now.wall - latest.updated_at.max(latest.started_at),
        };
        let run = RunRef { seq: latest.seq, id: latest.id };
        match decide(&earlier) {
            Rerun::Join => Ok(Some((run, Submitted::Joined))),
            Rerun::Continue => self.retry(&run, &new.asks).map(|()| Some((run, Submitted::Continued))),
            Rerun::Ask if latest.deleted => Err(Error::new(
                Code::EarlierRun,
                format!(
                    "run {} of this plan, with these inputs, made effects, did not succeed and was deleted",
                    run.id
                ),
            )
            .hint("`--new` does everything again")),
            Rerun::Ask => Err(choice(&run, &earlier)),
            Rerun::Replace => {
                self.audit(&new.actor, &new.namespace, "cancel", &run.id, &json!({ "replaced_by": new.id }))?;
                self.cancel(&run, "a new run replaced this one", false).map(|()| None)
            }
            Rerun::New => Ok(None),
        }
    }

    fn start(&self, new: &NewRun, identity: Digest, binding: Digest) -> Result<RunRef> {
        self.store_plan(&new.plan)?;
        let id = new.id.clone();
        let asks = (!new.asks.is_empty()).then(|| json!(new.asks).to_string());
        let state = if asks.is_some() { State::AwaitingApproval } else { State::Pending };
        let key = new.key.as_ref().filter(|_| !new.dry);
        let plan = &new.plan.plan;
        let seq = self.insert(
            "INSERT INTO runs (id, namespace, name, plan, identity, key, key_binding, status, caller, created_at, updated_at, asks, files, inputs,
                               undoes, dry, tags, submitted_by)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17) RETURNING seq",
            params![
                id,
                new.namespace,
                plan.name,
                new.plan.digest,
                identity,
                key, key.map(|_| binding), state,
                new.caller,
                self.now.wall,
                asks,
                Json(&new.files),
Json(&new.inputs), plan.has_undo() && !new.dry, new.dry, Json(&new.tags), new.actor,
            ],
        )?;
        for (index, _) in plan.steps.iter().enumerate().filter(|(_, step)| step.needs.is_empty()) {
            self.execute(
                "INSERT INTO steps (id, run, node, status, due) VALUES (?, ?, ?, ?, ?)",
                params![StepKey::new(seq, index), seq, index as u32, state, self.now.steady],
            )?;
        }
        self.news.borrow_mut().queued = true;
        if asks.is_some() {
            self.notice(seq)?;
        }
        self.set_deadline(seq, plan.head.deadline)?;
        let detail = json!({ "name": plan.name, "plan": new.plan.digest, "grants": if asks.is_some() { "wait for approval" } else { "allowed by the policy" } });
        self.audit(&new.actor, &new.namespace, "submit", &id, &detail)?;
        let run = RunRef { seq, id };
        new.workspace.iter().try_for_each(|files| self.update_workspace(&run, files))?;
        Ok(run)
    }

    pub(super) fn store_plan(&self, stored: &StoredPlan) -> Result<()> {
        if !self.value("SELECT EXISTS (SELECT 1 FROM plans WHERE digest = ?)", [stored.digest])? {
            self.execute(
                "INSERT INTO plans VALUES (?, ?, ?, ?)",
                params![stored.digest, stored.text_digest, stored.pins, stored.text],
            )?;
        }
        self.shared
            .cache
            .plans
            .get_or(stored.digest, || Ok((stored.plan.clone(), stored.text.len())))
            .map(drop)
    }
}

fn choice(run: &RunRef, earlier: &Earlier) -> Error {
    let (why, with) = match earlier {
        Earlier { same_text: false, .. } => ("the plan was edited since", " --plan FILE"),
        Earlier { same_modules: false, .. } => ("a module has changed since", " --plan FILE"),
        Earlier { state: State::Cancelled, .. } => ("it was cancelled", ""),
        _ => ("that was more than an hour ago", ""),
    };
    let message =
        format!("run {} of this plan, with these inputs, made effects and did not succeed; {why}", run.id);
    Error::new(Code::EarlierRun, message).hint(format!(
        "`stepwell retry {}{with}` goes on without repeating them; `--new` does everything again",
        run.id
    ))
}
