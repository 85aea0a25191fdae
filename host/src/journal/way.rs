//! The one way out, for requests and tools alike: authorise, prepare, send.

use tokio::sync::SemaphorePermit;

use super::http::{HttpLine, HttpPermit};
use super::{Journal, Timeouts};
use crate::error::{Code, Error, Result};
use crate::ledger::{Denial, SentKey};
use crate::model::effect::{Answer, Call, EffectStatus};
use crate::model::tool::Tool;
use crate::model::units::Span;

/// Stands in for the whole outside in a rehearsal.
pub trait Understudy: Send + Sync {
    /// No answer ends the attempt as denied.
    fn answer(&self, call: &Call, is_effect: bool) -> Option<Answer>;

    /// Asked once an effect is recorded. Yes ends the attempt at no cost, and the next one replays it.
    fn interrupt_after(&self, call: &Call) -> bool;
}

/// A call that a grant covers.
pub(super) struct Permit {
    /// Absent for a tool.
    pub http: Option<Box<HttpPermit>>,
    /// Where it goes, if it is an effect.
    pub destination: Option<String>,
    pub resend_window: Option<Span>,
    /// A person approves each effect.
    pub approve: bool,
    /// The grant's position among all of the step's, and the effects that it allows.
    pub budget: Option<(usize, u32)>,
}

/// A call that has its turn, and has passed all that can fail without leaving a doubt.
pub(super) struct Ready<'a> {
    way: Way<'a>,
    _turn: SemaphorePermit<'a>,
}

pub(super) enum Way<'a> {
    Http(Box<HttpLine<'a>>),
    Tool(Box<Tool>),
    /// Nothing will leave.
    Known(Outcome),
}

/// What became of one sending.
pub(super) struct Outcome {
    pub status: EffectStatus,
    /// What a guest may be told. For an unknown outcome, only if the call was an observation.
    pub answer: Answer,
    /// The same for a person.
    pub note: String,
}

impl Outcome {
    pub fn refused(answer: Answer, note: impl Into<String>) -> Self {
        Self { status: EffectStatus::Refused, answer, note: note.into() }
    }

    pub fn unknown(note: impl Into<String>) -> Self {
        let note = note.into();
        Self { status: EffectStatus::Unknown, answer: Answer::Lost(note.clone()), note }
    }
}

impl Ready<'_> {
    pub fn can_send(&self) -> bool {
        !matches!(self.way, Way::Known(_))
    }
}

impl Permit {
    /// The idempotency key that an effect carries: the guest's own, or else a new one.
    pub fn key_for(&self, call: &Call, new: impl FnOnce() -> String) -> Option<SentKey> {
        match (&self.http, call) {
            (Some(http), Call::Http(request)) => Some(http.key_for(request, new)),
            _ => self.resend_window.map(|_| SentKey { header: String::new(), value: new() }),
        }
    }
}

impl Journal {
    pub(super) fn authorise(&self, call: &Call, timeouts: Timeouts) -> Result<Permit, Denial> {
        let permit = match call {
            Call::Http(request) => self.authorise_request(request, timeouts),
            Call::Tool(tool) => self.authorise_tool(tool),
        };
        permit.map_err(|(reason, grant)| Denial { request: call.summary(), reason, grant })
    }

    pub(super) async fn prepare<'a>(&'a self, call: &Call, permit: &'a Permit) -> Result<Ready<'a>> {
        let turn = self.in_flight.acquire().await.map_err(Error::internal)?;
        let policy = self.outside.policy_now(&self.lease.context.namespace).await?;
        policy.permit(self.lease.step()).inspect_err(|error| self.deny_call(call, &error.message, None))?;
        let way = match (&self.outside.understudy, call, &permit.http) {
            (Some(understudy), ..) => Way::Known(rehearse(&**understudy, call, permit)?),
            (None, Call::Http(request), Some(http)) => self.prepare_request(call, request, http).await?,
            (None, Call::Tool(tool), _) => self.prepare_tool(call, tool).await?,
            (None, Call::Http(_), None) => return Err(Error::internal("a request has a tool's permit")),
        };
        Ok(Ready { way, _turn: turn })
    }

    pub(super) fn deny_call(&self, call: &Call, reason: &str, grant: Option<String>) {
        self.deny(Denial { request: call.summary(), reason: reason.into(), grant });
    }

    pub(super) async fn transmit(&self, ready: Ready<'_>, call: &Call, key: Option<&SentKey>) -> Outcome {
        match (ready.way, call) {
            (Way::Known(outcome), _) => outcome,
            (Way::Http(line), _) => self.send_request(*line, key).await,
            (Way::Tool(tool), Call::Tool(call)) => self.run_tool(&tool, call, key).await,
            (Way::Tool(_), Call::Http(_)) => {
                Outcome::refused(Answer::Denied(String::new()), "a request is no tool")
            }
        }
    }

    /// Makes an observation.
    pub(super) async fn fetch(&self, call: &Call, permit: &Permit) -> Result<Answer> {
        let ready = self.prepare(call, permit).await?;
        self.check_lease().await?;
        Ok(self.transmit(ready, call, None).await.answer)
    }
}

fn rehearse(understudy: &dyn Understudy, call: &Call, permit: &Permit) -> Result<Outcome> {
    let answer = understudy.answer(call, permit.destination.is_some());
    let answer = answer
        .ok_or_else(|| Error::new(Code::Denied, format!("no answer is prepared for {}", call.summary())))?;
    Ok(Outcome { status: answer.status(), answer, note: "that is the answer that was prepared".into() })
}
