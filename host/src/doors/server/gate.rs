//! What every request passes: the check of its host and its site, then its token and its namespace's share.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{MatchedPath, Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http::uri::Authority;
use http::{HeaderMap, HeaderName, HeaderValue, header};
use parking_lot::Mutex;
use stepwell::{Clearance, Code, Error, Name, Result, Stepwell};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::monitor::Meters;
use super::problem::Problem;
use crate::doors::ops::NAMESPACE_HEADER;

/// Bytes of request bodies that are held in memory at once: in all, and for one namespace.
pub const BODY_BUDGET: [usize; 2] = [256 << 20, 96 << 20];
/// Of one namespace at once.
const MAX_UPLOADS: usize = 8;
const RECHECK_AFTER: Duration = Duration::from_millis(500);

const HEADERS: [(HeaderName, &str); 5] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; \
         form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "no-store"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];

pub struct Gate {
    pub stepwell: Stepwell,
    pub meters: Meters,
    bodies: Arc<Semaphore>,
    shares: Mutex<HashMap<Name, Arc<Share>>>,
}

/// What the requests of one namespace may hold at once, so that no tenant crowds out another.
pub struct Share {
    requests: Arc<Semaphore>,
    pub bodies: [Arc<Semaphore>; 2],
    pub uploads: Semaphore,
}

/// A request that has shown a token. It keeps its place for as long as this lives.
pub struct Caller {
    pub stepwell: Stepwell,
    pub token: String,
    pub share: Arc<Share>,
    _place: OwnedSemaphorePermit,
}

pub fn busy(what: &str) -> Error {
    Error::new(Code::Busy, format!("the server has too many {what} at once")).hint("try again in a moment")
}

impl Gate {
    pub fn new(stepwell: Stepwell) -> Self {
        Self {
            stepwell,
            meters: Meters::default(),
            bodies: Arc::new(Semaphore::new(BODY_BUDGET[0])),
            shares: Mutex::default(),
        }
    }

    /// A page whose name was made to lead here still sends that name, and a page of another site names its origin.
    fn check_site(&self, headers: &HeaderMap) -> Result<()> {
        let is_listed = |name: &str| {
            self.stepwell.server_config().hosts.iter().any(|host| host.eq_ignore_ascii_case(name))
        };
        let host = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let is_ours = |name: &str| {
            name.eq_ignore_ascii_case("localhost")
                || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                || is_listed(name)
        };
        let host = host.filter(|host| is_ours(host.host())).ok_or_else(|| {
            Error::new(Code::Forbidden, "the server does not answer to this host name")
                .hint("add the name to `server.hosts` in config.toml")
        })?;
        let Some(origin) = headers.get(header::ORIGIN) else { return Ok(()) };
        let origin = http::Uri::try_from(origin.as_bytes()).ok().filter(|origin| origin.scheme().is_some());
        match origin.as_ref().and_then(http::Uri::authority) {
            Some(origin) if *origin == host || is_listed(origin.host()) => Ok(()),
            _ => Err(Error::new(Code::Forbidden, "the server answers no page of another site")),
        }
    }

    async fn caller(&self, headers: &HeaderMap) -> Result<Caller> {
        let shown = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let (_, token) =
            shown.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).ok_or_else(|| {
                Error::new(Code::Unauthenticated, "the request has no token")
                    .hint("send `Authorization: Bearer TOKEN`")
            })?;
        let mut stepwell = self.stepwell.authenticate(token).await?;
        let share = self.share(stepwell.namespace());
        let place =
            share.requests.clone().try_acquire_owned().map_err(|_| busy("requests of this namespace"))?;
        if let Some(named) = headers.get(NAMESPACE_HEADER) {
            let named = percent_encoding::percent_decode(named.as_bytes()).decode_utf8_lossy().parse();
            stepwell = stepwell.in_namespace(
                named.map_err(|cause: String| Error::new(Code::Usage, cause).at(NAMESPACE_HEADER))?,
            );
            stepwell.admit(Clearance::Viewer)?;
        }
        Ok(Caller { stepwell, token: token.into(), share, _place: place })
    }

    fn share(&self, namespace: &Name) -> Arc<Share> {
        let new = || Share {
            requests: Arc::new(Semaphore::new(self.stepwell.server_config().max_requests as usize)),
            bodies: [self.bodies.clone(), Arc::new(Semaphore::new(BODY_BUDGET[1]))],
            uploads: Semaphore::new(MAX_UPLOADS),
        };
        self.shares.lock().entry(namespace.clone()).or_insert_with(|| new().into()).clone()
    }
}

#[derive(Clone)]
struct Actor(String);

pub async fn authenticate(
    State(gate): State<Arc<Gate>>,
    mut request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let caller = gate.caller(request.headers()).await?;
    let (actor, caller, began) = (Actor(caller.stepwell.actor()), Arc::new(caller), Instant::now());
    request.extensions_mut().insert(caller.clone());
    let mut response = next.run(request).await;
    // The token may have ended during a wait.
    if began.elapsed() > RECHECK_AFTER {
        gate.stepwell.authenticate(&caller.token).await?;
    }
    response.extensions_mut().insert(actor);
    Ok(response)
}

pub async fn screen(State(gate): State<Arc<Gate>>, request: Request, next: Next) -> Response {
    let (began, method, uri) = (Instant::now(), request.method().clone(), request.uri().clone());
    let has_body = !hyper::body::Body::is_end_stream(request.body());
    let route = request.extensions().get::<MatchedPath>().cloned();
    let mut response = match gate.check_site(request.headers()) {
        Ok(()) => next.run(request).await,
        Err(error) => Problem(error).into_response(),
    };
    response.headers_mut().extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    // The body may be unread, and the connection then ends.
    if has_body && response.status().is_client_error() {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    let (status, seconds) = (response.status().as_u16(), began.elapsed().as_secs_f64());
    gate.meters.count(route.as_ref().map_or("other", MatchedPath::as_str), status, seconds);
    let actor = response.extensions().get::<Actor>().map(|actor| &*actor.0);
    tracing::info!(%method, path = uri.path(), status, ms = (seconds * 1e6).round() / 1e3, actor, "request");
    response
}
