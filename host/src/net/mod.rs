//! HTTP on the wire. It follows no redirect and repeats no request that may have left.

mod dial;
mod pool;

use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use serde_bytes::ByteBuf;

use self::dial::Dialer;
pub use self::dial::{Proxy, Route, tls_config};
use self::pool::{Connection, Pool};
use crate::model::effect::{NetError, Request, Response};

/// A request that failed, for the guest and for a person.
#[derive(Debug)]
pub struct Fault {
    pub kind: NetError,
    pub cause: String,
}

impl Fault {
    fn new(kind: NetError, cause: impl std::fmt::Display) -> Self {
        Self { kind, cause: cause.to_string() }
    }
}

pub enum Sent {
    Answered(Response),
    /// The status came, with a body past the limit.
    TooLarge(u16),
    /// Provably, no byte of the request left.
    NeverLeft(Fault),
    /// The request may have left, and no whole response came.
    Lost(Fault),
}

/// How long a response may keep its reader waiting.
#[derive(Clone, Copy, Debug, Default)]
pub struct Patience {
    pub first_byte: Option<Duration>,
    pub between_bytes: Option<Duration>,
}

pub struct Client {
    dialer: Dialer,
    pool: Pool,
}

/// A connection that is ready for one request.
pub struct Line<'a> {
    client: &'a Client,
    route: &'a Route,
    connection: Connection,
}

impl Client {
    pub fn new(extra_roots: Vec<rustls::pki_types::TrustAnchor<'static>>, proxy: Option<Proxy>) -> Self {
        Self { dialer: Dialer::new(extra_roots, proxy), pool: Pool::default() }
    }

    pub async fn connect<'a>(&'a self, route: &'a Route) -> Result<Line<'a>, Fault> {
        let connection = match self.pool.take(route) {
            Some(connection) => connection,
            None => self.dialer.dial(route).await?,
        };
        Ok(Line { client: self, route, connection })
    }
}

impl Line<'_> {
    pub async fn send(mut self, request: Request, limit: usize, patience: Patience) -> Sent {
        let mut request = match encode(request) {
            Ok(request) => request,
            Err(cause) => return Sent::NeverLeft(Fault::new(NetError::Protocol, cause)),
        };
        // An intent's sync can take long enough for the connection to go stale.
        let mut redial = self.connection.idle_since.elapsed() > self.route.max_idle;
        let response = loop {
            if redial {
                match self.client.dialer.dial(self.route).await {
                    Ok(fresh) => self.connection = fresh,
                    Err(fault) => return Sent::NeverLeft(fault),
                }
            }
            let sender = &mut self.connection.sender;
            let exchange = async {
                let _closed_shows_below = sender.ready().await;
                sender.try_send_request(request).await
            };
            match within(patience.first_byte, exchange).await {
                Ok(Ok(response)) => break response,
                Ok(Err(mut failed)) => match failed.take_message() {
                    Some(unsent) if !redial => (request, redial) = (unsent, true),
                    Some(_) => return Sent::NeverLeft(Fault::new(NetError::Connect, failed.into_error())),
                    None => return Sent::Lost(broken(&failed.into_error())),
                },
                Err(fault) => return Sent::Lost(fault),
            }
        };
        let (head, body) = response.into_parts();
        let status = head.status.as_u16();
        match read_body(body, limit, patience).await {
            Ok(Some(body)) => {
                self.client.pool.put(self.route, self.connection);
                let headers = head
                    .headers
                    .iter()
                    .map(|(name, value)| (name.to_string(), ByteBuf::from(value.as_bytes())));
                Sent::Answered(Response { status, headers: headers.collect(), body })
            }
            Ok(None) => Sent::TooLarge(status),
            Err(fault) => Sent::Lost(Fault {
                cause: format!("the server answered {status}, and then {}", fault.cause),
                ..fault
            }),
        }
    }
}

/// The host sets `Host` and the body's length, so neither can disagree with what was authorised and recorded.
/// An error says nothing of the request, which holds secrets by now.
fn encode(request: Request) -> Result<http::Request<Full<Bytes>>, Box<dyn std::error::Error + Send + Sync>> {
    use url::Position::{AfterPort, AfterQuery, BeforeHost, BeforePath};
    let url: url::Url = request.url.parse()?;
    let mut builder = http::Request::builder()
        .method(request.method.as_str())
        .uri(&url[BeforePath..AfterQuery])
        .header("host", &url[BeforeHost..AfterPort]);
    for (name, value) in
        request.headers.into_iter().filter(|(name, _)| !matches!(&**name, "host" | "content-length"))
    {
        builder = builder.header(name, value.into_vec());
    }
    if !request.body.is_empty() || matches!(&*request.method, "POST" | "PUT" | "PATCH") {
        builder = builder.header("content-length", request.body.len());
    }
    Ok(builder.body(Full::new(request.body.into()))?)
}

/// The whole body, or nothing if it is past the limit.
async fn read_body(mut body: Incoming, limit: usize, patience: Patience) -> Result<Option<Vec<u8>>, Fault> {
    let announced = hyper::body::Body::size_hint(&body).lower();
    if announced > limit as u64 {
        return Ok(None);
    }
    let mut bytes = Vec::with_capacity(announced as usize);
    while let Some(frame) = within(patience.between_bytes, body.frame()).await? {
        let Ok(data) = frame.map_err(|cause| broken(&cause))?.into_data() else { continue };
        if bytes.len() + data.len() > limit {
            return Ok(None);
        }
        bytes.extend_from_slice(&data);
    }
    Ok(Some(bytes))
}

async fn within<T>(limit: Option<Duration>, work: impl Future<Output = T>) -> Result<T, Fault> {
    let Some(limit) = limit else { return Ok(work.await) };
    tokio::time::timeout(limit, work)
        .await
        .map_err(|_| Fault::new(NetError::ResponseTimeout, "no answer came in time"))
}

fn broken(cause: &hyper::Error) -> Fault {
    let kind = if cause.is_parse() { NetError::Protocol } else { NetError::Terminated };
    Fault::new(kind, format!("the connection broke ({cause})"))
}
