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
            budget: grant.max.map(|max| (position, max)),
        })
    }

    pub(super) async fn prepare_request<'a>(
        &'a self,
        call: &Call,
        request: &Request,
        permit: &'a HttpPermit,
    ) -> Result<Way<'a>> {
        let exposed = self.lease.step().spec.grants.sends_secrets_to(&permit.route.target);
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

    /// The request to send, and every secret of the step: a server may echo what another request gave it.
    fn with_secrets(
        &self,
        request: &Request,
        permit: &HttpPermit,
        exposed: bool,
    ) -> Result<(Request, Vec<Arc<Secret>>)> {
        let (grants, target) = (&self.lease.step().spec.grants, &permit.route.target);
        let mut request = Request { url: target.url().to_string(), ..request.clone() };
        let mut all: Vec<Arc<Secret>> = Vec::new();
        for name in grants.secret_names() {
            let secret = self.outside.vault.get(&self.lease.context.namespace, name)?;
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
        match line.send(request, limit, patience).await {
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
