//! A tool call's way out.

use super::Journal;
use super::way::{Outcome, Permit, Way};
use crate::error::Result;
use crate::ledger::{Commit, SentKey};
use crate::model::effect::{Answer, Call, EffectStatus, ToolCall};
use crate::model::grants::Resend;
use crate::model::tool::Tool;
use crate::tools::{self, Ran};

impl Journal {
    pub(super) fn authorise_tool(&self, call: &ToolCall) -> Result<Permit, (String, Option<String>)> {
        let grants = &self.lease.step().spec.grants;
        let Some((position, grant)) =
            grants.tools.iter().enumerate().find(|(_, grant)| *grant.name == call.name)
        else {
            let name = serde_json::json!(format!("{:.128}", call.name));
            return Err((
                format!("the step has no grant for the tool {name}"),
                Some(format!("grants.tools = [{name}]")),
            ));
        };
        Ok(Permit {
            http: None,
            destination: (grant.resend != Resend::Always).then(|| format!("tool {}", grant.name)),
            resend_window: grant.resend_window(),
            approve: grant.approve,
            budget: grant.max.map(|max| (grants.http.len() + position, max)),
        })
    }

    pub(super) async fn prepare_tool(&self, whole: &Call, call: &ToolCall) -> Result<Way<'static>> {
        let name = call.name.clone();
        let tool = self.outside.ledger.write(Commit::Nothing, move |tx| tx.tool(&name)).await?;
        if let Some(reason) = call.argument.as_deref().and_then(|argument| tool.refuses(argument)) {
            self.deny_call(whole, reason, None);
            return Ok(Way::Known(Outcome::refused(Answer::Denied(reason.into()), reason)));
        }
        crate::blocking(move || tools::verify(&tool).map(|()| Way::Tool(Box::new(tool)))).await
    }

    pub(super) async fn run_tool(&self, tool: &Tool, call: &ToolCall, key: Option<&SentKey>) -> Outcome {
        let directory = self.lease.step().spec.agent.as_ref().map_or(&tool.directory, |agent| &agent.folder);
        let running =
            tools::run(tool, call, directory, key.map(|key| &*key.value), self.limits.response.bytes());
        let ran = tokio::select! {
            ran = tokio::time::timeout(tool.timeout.0, running) => ran,
            why = self.until(|state| state.revoked.clone()) => return Outcome::unknown(format!("the tool was stopped, because {why}")),
        };
        let exited = |code, answer| {
            let note = format!("the tool exited with status {code}");
            if tool.unknown_exits.contains(&code) {
                Outcome::unknown(note)
            } else {
                Outcome { status: EffectStatus::Applied, answer, note }
            }
        };
        match ran {
            Ok(Ran::Exited(reply)) => exited(reply.exit_code, Answer::Tool(reply)),
            Ok(Ran::TooLarge(code)) => exited(code, Answer::TooLarge),
            Ok(Ran::NotStarted(cause)) => {
                let note = format!("the tool did not start in {}: {cause}", directory.display());
                Outcome::refused(Answer::NotStarted(note.clone()), note)
            }
            Ok(Ran::Lost(note)) => Outcome::unknown(note),
            Err(_) => Outcome::unknown(format!("the tool was stopped at its time limit of {}", tool.timeout)),
        }
    }
}
