//! The one way out for requests: normalise, authorise, connect, send, classify.

use std::time::Duration;

use serde_bytes::ByteBuf;
use tokio::sync::SemaphorePermit;

use super::effects::Outcome;
use super::{Journal, Timeouts};
use crate::error::{Code, Error, Result};
use crate::ledger::{Denial, SentKey};
use crate::model::effect::{Answer, Call, EffectStatus, NetError, Request, Response};
use crate::model::grants::HttpGrant;
use crate::model::scope::Target;
use crate::model::units::Span;
use crate::net::{Fault, Line, Patience, Route, Sent};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A server may close an idle connection just as a request is written to it, which would put an effect in doubt.
const EFFECT_MAX_IDLE: Duration = Duration::from_millis(250);
const OBSERVATION_MAX_IDLE: Duration = Duration::from_millis(1500);

/// A call that a grant covers.
pub(super) struct Permit {
    grant: HttpGrant,
    route: Route,
    is_effect: bool,
    patience: Patience,
}

/// A call's turn on the wire, with its connection or the reason that there is none.
pub(super) struct Ready<'a> {
    line: Result<Line<'a>, Fault>,
    patience: Patience,
    _turn: SemaphorePermit<'a>,
}

impl Ready<'_> {
    pub fn can_send(&self) -> bool {
        self.line.is_ok()
    }
}

impl Permit {
    pub fn effect_destination(&self) -> Option<String> {
        self.is_effect.then(|| self.route.target.destination().to_owned())
    }

    pub fn resend_window(&self) -> Option<Span> {
        self.grant.resend_window()
    }

    /// The guest's own idempotency key, or else a new one.
    pub fn key_for(&self, call: &Call, new: impl FnOnce() -> String) -> Option<SentKey> {
        let (Call::Http(request), settings) = (call, &self.grant.idempotency);
        let header = settings.header.to_string();
        let value = match request.headers.iter().find(|(name, _)| *name == header) {
            Some((_, own)) => String::from_utf8_lossy(own).into_owned(),
            None if settings.quoted => format!("\"{}\"", new()),
            None => new(),
        };
        Some(SentKey { header, value })
    }
}

impl Journal {
    pub(super) fn authorise(&self, call: &Call, timeouts: Timeouts) -> Result<Permit, Denial> {
        let Call::Http(request) = call;
        let denial = |reason: String, grant| Denial { request: call.summary(), reason, grant };
        let target = Target::parse(&request.url).map_err(|cause| denial(cause, None))?;
        let Some((_, grant)) = self.lease.step().spec.grants.for_request(&request.method, &target) else {
            return Err(denial("no grant covers it".into(), suggestion(&target, &request.method, "")));
        };
        let is_effect = grant.is_effect(&request.method);
        let route = Route {
            private: grant.private || target.is_localhost() || target.address().is_some(),
            connect_timeout: timeouts.connect.unwrap_or(CONNECT_TIMEOUT),
            max_idle: if is_effect { EFFECT_MAX_IDLE } else { OBSERVATION_MAX_IDLE },
            target,
        };
        let patience = if is_effect { Patience::default() } else { timeouts.response };
        Ok(Permit { grant: grant.clone(), route, is_effect, patience })
    }

    /// Does all that can fail without leaving a doubt.
    pub(super) async fn prepare<'a>(&'a self, call: &Call, permit: &'a Permit) -> Result<Ready<'a>> {
        let turn = self.in_flight.acquire().await.map_err(Error::internal)?;
        let denied =
            |reason: &str, grant| self.deny(Denial { request: call.summary(), reason: reason.into(), grant });
        self.outside
            .policy
            .now()?
            .permit(self.lease.step())
            .inspect_err(|error| denied(&error.message, None))?;
        let line = self.outside.client.connect(&permit.route).await;
        if let (Err(Fault { kind: NetError::PrivateAddress, cause }), Call::Http(request)) = (&line, call) {
            denied(cause, suggestion(&permit.route.target, &request.method, ", private = true"));
        }
        Ok(Ready { line, patience: permit.patience, _turn: turn })
    }

    /// Makes an observation.
    pub(super) async fn fetch(&self, call: &Call, permit: &Permit) -> Result<Answer> {
        let ready = self.prepare(call, permit).await?;
        self.check_lease().await?;
        Ok(match self.exchange(ready, call, None).await {
            Sent::Answered(response) => Answer::Response(response),
            Sent::TooLarge(_) => Answer::TooLarge,
            Sent::NeverLeft(fault) | Sent::Lost(fault) => Answer::Failed(fault.kind),
        })
    }

    /// Sends an effect whose intent is recorded.
    pub(super) async fn transmit(&self, ready: Ready<'_>, call: &Call, key: Option<&SentKey>) -> Outcome {
        let answered = |status, answer, more: &str| Outcome {
            status: EffectStatus::of_response(status),
            answer: Some(answer),
            note: format!("the server answered {status}{more}"),
        };
        match self.exchange(ready, call, key).await {
            Sent::Answered(response) => answered(response.status, Answer::Response(response), ""),
            Sent::TooLarge(status) => answered(status, Answer::TooLarge, ", with a body past the limit"),
            Sent::NeverLeft(fault) => Outcome {
                status: EffectStatus::Refused,
                answer: Some(Answer::Failed(fault.kind)),
                note: fault.cause,
            },
            // Even after a 2xx: a guest that cannot read the body would take that for a failure, and send again.
            Sent::Lost(fault) => Outcome::unknown(fault.cause),
        }
    }

    async fn exchange(&self, ready: Ready<'_>, call: &Call, key: Option<&SentKey>) -> Sent {
        let line = match ready.line {
            Ok(line) => line,
            Err(fault) => return Sent::NeverLeft(fault),
        };
        let Call::Http(request) = call;
        let mut request: Request = request.clone();
        if let Some(key) = key.filter(|key| !request.headers.iter().any(|(name, _)| *name == key.header)) {
            request.headers.push((key.header.clone(), ByteBuf::from(key.value.as_bytes())));
        }
        line.send(request, self.limits.response.bytes(), ready.patience).await
    }
}

/// The grant that would allow a request, as a plan spells it.
fn suggestion(target: &Target, method: &str, more: &str) -> Option<String> {
    let (url, method) = (
        serde_json::json!(format!("{:.300}", target.destination())),
        serde_json::json!(format!("{method:.20}")),
    );
    Some(format!("grants.http = [{{ url = {url}, methods = [{method}]{more} }}]"))
}

/// The response that a person supplies for an effect that happened.
pub(super) fn supplied_response(status: Option<u16>, body: Vec<u8>) -> Result<Answer> {
    let status = status.unwrap_or(200);
    if EffectStatus::of_response(status) != EffectStatus::Applied {
        return Err(Error::new(
            Code::Usage,
            format!("a request that was applied has a status from 200 to 399, not {status}"),
        ));
    }
    let mut headers = vec![("content-length".to_owned(), ByteBuf::from(body.len().to_string()))];
    if serde_json::from_slice::<serde::de::IgnoredAny>(&body).is_ok() {
        headers.push(("content-type".to_owned(), ByteBuf::from("application/json")));
    }
    Ok(Answer::Response(Response { status, headers, body }))
}
