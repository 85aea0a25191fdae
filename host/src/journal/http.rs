//! A request's way out: normalise, authorise, inject, resolve once, send, redact.

use std::sync::Arc;
use std::time::Duration;

use serde_bytes::ByteBuf;
use serde_json::json;

use super::way::{Outcome, Permit, Way};
use super::{Journal, Timeouts};
use crate::error::{Code, Error, Result};
use crate::ledger::SentKey;
use crate::model::effect::{Answer, Call, EffectStatus, NetError, Request, Response};
use crate::model::grants::HttpGrant;
use crate::model::scope::Target;
use crate::net::{Fault, Line, Patience, Route, Sent};
use crate::secrets::{self, Secret};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A server may close an idle connection just as a request is written to it, which would put an effect in doubt.
const EFFECT_MAX_IDLE: Duration = Duration::from_millis(250);
const OBSERVATION_MAX_IDLE: Duration = Duration::from_millis(1500);

pub(super) struct HttpPermit {
    grant: HttpGrant,
    route: Route,
    patience: Patience,
}

/// A request as it will be sent, and its connection.
pub(super) struct HttpLine<'a> {
    line: Line<'a>,
    /// This copy holds the secrets' values. It is never stored or shown.
    request: Request,
    secrets: Vec<Arc<Secret>>,
    /// Its host may have been given one of them.
    exposed: bool,
    patience: Patience,
}

impl HttpPermit {
    pub fn key_for(&self, request: &Request, new: impl FnOnce() -> String) -> SentKey {
        let settings = &self.grant.idempotency;
        let header = settings.header.to_string();
        let value = match request.headers.iter().find(|(name, _)| *name == header) {
            Some((_, own)) => String::from_utf8_lossy(own).into_owned(),
            None if settings.quoted => format!("\"{}\"", new()),
            None => new(),
        };
        SentKey { header, value }
    }
}

impl Journal {
    /// A refusal comes with its reason, and with the grant that would lift it.
    pub(super) fn authorise_request(
        &self,
        request: &Request,
        timeouts: Timeouts,
    ) -> Result<Permit, (String, Option<String>)> {
        let target = Target::parse(&request.url).map_err(|cause| (cause, None))?;
        let Some((position, grant)) = self.lease.step().spec.grants.for_request(&request.method, &target)
        else {
            return Err(("no grant covers it".into(), suggestion(&target, &request.method, "")));
        };
        let is_effect = grant.is_effect(&request.method);
        let destination = is_effect.then(|| target.destination().to_owned());
        let route = Route {
            private: grant.private || target.is_localhost() || target.address().is_some(),
            connect_timeout: timeouts.connect.unwrap_or(CONNECT_TIMEOUT),
            max_idle: if is_effect { EFFECT_MAX_IDLE } else { OBSERVATION_MAX_IDLE },
            target,
        };
        let patience = if is_effect { Patience::default() } else { timeouts.response };
        Ok(Permit {
            http: Some(Box::new(HttpPermit { grant: grant.clone(), route, patience })),
            destination,
            resend_window: grant.resend_window(),
            approve: grant.approve,
            budget: grant.max.map(|max| (position, max)),
        })
    }

    pub(super) async fn prepare_request<'a>(
        &'a self,
        call: &Call,
        request: &Request,
        permit: &'a HttpPermit,
    ) -> Result<Way<'a>> {
        let exposed =
            self.lease.context.plan.secrets.iter().any(|(_, scope)| scope.covers_host(&permit.route.target));
        let (request, secrets) = self.with_secrets(request, permit, exposed)?;
        Ok(match self.outside.client.connect(&permit.route).await {
            Ok(line) => {
                Way::Http(Box::new(HttpLine { line, request, secrets, exposed, patience: permit.patience }))
            }
            Err(Fault { kind, cause }) => {
                if kind == NetError::PrivateAddress {
                    self.deny_call(
                        call,
                        &cause,
                        suggestion(&permit.route.target, &request.method, ", private = true"),
                    );
                }
                Way::Known(Outcome::refused(Answer::Failed(kind), cause))
            }
        })
    }

    /// The request to send, and the secrets to search its response for.
    fn with_secrets(
        &self,
        request: &Request,
        permit: &HttpPermit,
        exposed: bool,
    ) -> Result<(Request, Vec<Arc<Secret>>)> {
        let (plan, target) = (&self.lease.context.plan, &permit.route.target);
        let mut request = Request { url: target.url().to_string(), ..request.clone() };
        let mut all: Vec<Arc<Secret>> = Vec::new();
        for name in plan.secrets.iter().map(|(name, _)| name).collect::<std::collections::BTreeSet<_>>() {
            let secret = match self.outside.vault.get(&self.lease.context.namespace, name) {
                Err(gone)
                    if gone.code == Code::SecretMissing
                        && !permit.grant.secrets.iter().any(|granted| granted.name == *name) =>
                {
                    continue;
                }
                secret => secret?,
            };
            let spots = permit
                .grant
                .secrets
                .iter()
                .filter(|granted| granted.name == *name)
                .flat_map(|granted| granted.spots());
            for spot in spots {
                secrets::inject(&mut request, &secret, *spot)?;
            }
            all.push(secret);
        }
        if !all.is_empty() {
            secrets::ask_for_plain_text(&mut request, exposed);
            if !Target::parse(&request.url).is_ok_and(|filled| permit.grant.url.covers(&filled)) {
                return Err(Error::new(
                    Code::SecretUnsafe,
                    "with its secret in place, the path leads out of the grant",
                ));
            }
        }
        Ok((request, all))
    }

    pub(super) async fn send_request(&self, http: HttpLine<'_>, key: Option<&SentKey>) -> Outcome {
        let HttpLine { line, mut request, secrets, exposed, patience } = http;
        if let Some(key) = key.filter(|key| !request.headers.iter().any(|(name, _)| *name == key.header)) {
            request.headers.push((key.header.clone(), ByteBuf::from(key.value.as_bytes())));
        }
        let limit = self.limits.response.bytes();
        let answered = |status, answer| Outcome {
            status: EffectStatus::of_response(status),
            answer,
            note: format!("the server answered {status}"),
        };
        let sent = line.send(request, limit, patience).await;
        if let Sent::Answered(response) = &sent {
            let state = &mut self.state.lock();
            state.retry_after_ms = state.retry_after_ms.max(retry_after_ms(response).unwrap_or_default());
        }
        match sent {
            Sent::Answered(response) if secrets.is_empty() => {
                answered(response.status, Answer::Response(response))
            }
            Sent::Answered(response) => {
                let status = response.status;
                let clean =
                    tokio::task::spawn_blocking(move || secrets::redact(response, &secrets, exposed, limit))
                        .await;
                answered(
                    status,
                    clean.unwrap_or_else(|_| Answer::Withheld("it could not be searched".into())),
                )
            }
            Sent::TooLarge(status) => answered(status, Answer::TooLarge),
            Sent::NeverLeft(fault) => Outcome::refused(Answer::Failed(fault.kind), fault.cause),
            // Even after a 2xx: a guest that cannot read the body would take that for a failure, and send again.
            Sent::Lost(fault) => {
                Outcome { answer: Answer::Failed(fault.kind), ..Outcome::unknown(fault.cause) }
            }
        }
    }
}

/// What a 429 or a 503 asks for, up to a day.
fn retry_after_ms(response: &Response) -> Option<i64> {
    let (_, value) = response
        .headers
        .iter()
        .find(|(name, _)| name == "retry-after" && matches!(response.status, 429 | 503))?;
    let value = str::from_utf8(value).ok()?.trim();
    let until = || httpdate::parse_http_date(value).ok()?.duration_since(std::time::SystemTime::now()).ok();
    Some(
        value
            .parse()
            .ok()
            .map(Duration::from_secs)
            .or_else(until)?
            .min(Duration::from_secs(86_400))
            .as_millis() as i64,
    )
}

/// The grant that would allow a request, as a plan spells it.
fn suggestion(target: &Target, method: &str, more: &str) -> Option<String> {
    let (url, method) = (json!(format!("{:.300}", target.destination())), json!(format!("{method:.20}")));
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
