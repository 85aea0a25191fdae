//! Making a connection: resolve once, check the address, dial that address, verify the certificate.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::BoxFuture;
use http_body_util::Full;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use rustls::pki_types::{ServerName, TrustAnchor};
use serde::Deserialize;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::Fault;
use super::pool::Connection;
use crate::model::effect::NetError;
use crate::model::scope::{Target, is_private};

/// An address that stays silent this long makes way for the next.
const NEXT_ADDRESS_AFTER: Duration = Duration::from_secs(2);
const MAX_RESPONSE_HEAD: usize = 256 << 10;

/// Where a request goes, and over what kind of connection.
#[derive(Clone, Debug)]
pub struct Route {
    pub target: Target,
    /// Whether a private address may be dialled.
    pub private: bool,
    pub connect_timeout: Duration,
    /// How long ago a connection may have been busy.
    pub max_idle: Duration,
}

/// An HTTP proxy that tunnels to public addresses. Private ones are dialled directly.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { url = \"http://proxy.example:3128\" }")]
pub struct Proxy {
    #[serde(deserialize_with = "plain_http")]
    url: url::Url,
    /// The proxy gets names that only it can resolve, and with them the duty to refuse private addresses.
    #[serde(default)]
    resolves: bool,
}

fn plain_http<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<url::Url, D::Error> {
    let url =
        String::deserialize(deserializer)?.parse::<url::Url>().ok().filter(|url| url.scheme() == "http");
    url.ok_or_else(|| serde::de::Error::custom("this must be a URL that starts with http://"))
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

type Resolver = Box<dyn Fn(String, u16) -> BoxFuture<'static, io::Result<Vec<SocketAddr>>> + Send + Sync>;

pub struct Dialer {
    resolver: Resolver,
    proxy: Option<Proxy>,
    extra_roots: Vec<TrustAnchor<'static>>,
    tls: OnceLock<TlsConnector>,
}

/// Trusts the public authorities, and these.
pub fn tls_config(extra_roots: &[TrustAnchor<'static>]) -> rustls::ClientConfig {
    let roots: rustls::RootCertStore =
        webpki_roots::TLS_SERVER_ROOTS.iter().chain(extra_roots).cloned().collect();
    let builder =
        rustls::ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let builder =
        builder.with_safe_default_protocol_versions().expect("the default provider has the default versions");
    builder.with_root_certificates(roots).with_no_client_auth()
}

impl Dialer {
    pub fn new(extra_roots: Vec<TrustAnchor<'static>>, proxy: Option<Proxy>) -> Self {
        let resolver: Resolver = Box::new(|host, port| {
            Box::pin(async move { Ok(tokio::net::lookup_host((host, port)).await?.collect()) })
        });
        Self { resolver, proxy, extra_roots, tls: OnceLock::new() }
    }

    pub async fn dial(&self, route: &Route) -> Result<Connection, Fault> {
        let connecting = async {
            let (mut stream, private) = self.reach(route).await?;
            if route.target.is_tls() {
                stream = self.secure(stream, route.target.host()).await?;
            }
            let handshake = http1::Builder::new()
                .max_buf_size(MAX_RESPONSE_HEAD)
                .max_headers(256)
                .handshake(TokioIo::new(stream));
            let (sender, driver) = handshake.await.map_err(|cause| Fault::new(NetError::Connect, cause))?;
            Ok(Connection {
                sender,
                driver: tokio::spawn(driver).abort_handle(),
                private,
                idle_since: Instant::now(),
            })
        };
        let late = |_| {
            Fault::new(
                NetError::ConnectTimeout,
                format!("{} accepted no connection in time", route.target.host()),
            )
        };
        tokio::time::timeout(route.connect_timeout, connecting).await.map_err(late)?
    }

    async fn reach(&self, route: &Route) -> Result<(Box<dyn Stream>, bool), Fault> {
        let (host, port) = (route.target.host(), route.target.port());
        let addresses = match (self.addresses(route).await, &self.proxy) {
            (Err(Fault { kind: NetError::Dns, .. }), Some(proxy)) if proxy.resolves => {
                return Ok((proxy.tunnel(&format!("{host}:{port}")).await?, false));
            }
            (addresses, _) => addresses?,
        };
        let mut fault = Fault::new(NetError::Dns, format!("{host} has no address"));
        for (position, address) in addresses.iter().enumerate() {
            let private = is_private(address.ip());
            let connecting = async {
                match self.proxy.as_ref().filter(|_| !private) {
                    Some(proxy) if proxy.resolves && route.target.address().is_none() => {
                        proxy.tunnel(&format!("{host}:{port}")).await
                    }
                    Some(proxy) => proxy.tunnel(&address.to_string()).await,
                    None => direct(*address).await.map_err(|cause| {
                        Fault::new(NetError::Connect, format!("cannot connect to {address}: {cause}"))
                    }),
                }
            };
            let wait =
                if position + 1 < addresses.len() { NEXT_ADDRESS_AFTER } else { route.connect_timeout };
            fault = match tokio::time::timeout(wait, connecting).await {
                Ok(Ok(stream)) => return Ok((stream, private)),
                Ok(Err(fault)) => fault,
                Err(_) => {
                    Fault::new(NetError::ConnectTimeout, format!("{address} accepted no connection in time"))
                }
            };
        }
        Err(fault)
    }

    /// The addresses that may be dialled. The name is never resolved again.
    async fn addresses(&self, route: &Route) -> Result<Vec<SocketAddr>, Fault> {
        let (host, port) = (route.target.host(), route.target.port());
        let found = match route.target.address() {
            Some(address) => vec![SocketAddr::new(address, port)],
            None => (self.resolver)(host.to_owned(), port)
                .await
                .map_err(|cause| Fault::new(NetError::Dns, format!("cannot resolve {host}: {cause}")))?,
        };
        let (allowed, refused): (Vec<_>, Vec<_>) =
            found.into_iter().partition(|address| route.private || !is_private(address.ip()));
        match refused.first() {
            Some(address) if allowed.is_empty() => Err(Fault::new(
                NetError::PrivateAddress,
                format!("{host} leads to the private address {}", address.ip()),
            )),
            _ => Ok(allowed),
        }
    }

    async fn secure(&self, stream: Box<dyn Stream>, host: &str) -> Result<Box<dyn Stream>, Fault> {
        let connector = self.tls.get_or_init(|| Arc::new(tls_config(&self.extra_roots)).into());
        let name = ServerName::try_from(host.to_owned()).map_err(|cause| Fault::new(NetError::Tls, cause))?;
        match connector.connect(name, stream).await {
            Ok(stream) => Ok(Box::new(stream)),
            Err(cause) => {
                let inner = cause.get_ref().and_then(|inner| inner.downcast_ref());
                let kind = if matches!(inner, Some(rustls::Error::InvalidCertificate(_))) {
                    NetError::Certificate
                } else {
                    NetError::Tls
                };
                Err(Fault::new(kind, format!("no TLS connection to {host}: {cause}")))
            }
        }
    }
}

async fn direct(address: impl tokio::net::ToSocketAddrs) -> io::Result<Box<dyn Stream>> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    Ok(Box::new(stream))
}

impl Proxy {
    /// Plain HTTP is tunnelled too: a proxy that forwards requests itself might repeat one.
    async fn tunnel(&self, destination: &str) -> Result<Box<dyn Stream>, Fault> {
        let tunnel = self.try_tunnel(destination).await;
        tunnel.map_err(|cause| {
            Fault::new(NetError::Connect, format!("the proxy opened no tunnel to {destination}: {cause}"))
        })
    }

    async fn try_tunnel(
        &self,
        destination: &str,
    ) -> Result<Box<dyn Stream>, Box<dyn std::error::Error + Send + Sync>> {
        let address =
            format!("{}:{}", self.url.host_str().unwrap_or_default(), self.url.port().unwrap_or(80));
        let (mut sender, driver) = http1::handshake(TokioIo::new(direct(address).await?)).await?;
        tokio::spawn(driver.with_upgrades());
        let mut request = http::Request::connect(destination).header("host", destination);
        if !self.url.username().is_empty() {
            let credentials = format!("{}:{}", self.url.username(), self.url.password().unwrap_or_default());
            let credentials: Vec<u8> = percent_encoding::percent_decode_str(&credentials).collect();
            request = request
                .header("proxy-authorization", format!("Basic {}", BASE64_STANDARD.encode(credentials)));
        }
        let response = sender.send_request(request.body(Full::<bytes::Bytes>::default())?).await?;
        if !response.status().is_success() {
            return Err(format!("it answered {}", response.status()).into());
        }
        Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await?)))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;

    /// A dialer whose resolver gives these answers in turn, and the number of times that it was asked.
    fn dialer(answers: Vec<Vec<SocketAddr>>, proxy: Option<Proxy>) -> (Dialer, Arc<AtomicUsize>) {
        let asked = Arc::new(AtomicUsize::new(0));
        let count = asked.clone();
        let resolver: Resolver = Box::new(move |_, _| {
            let answer = answers.get(count.fetch_add(1, Ordering::SeqCst)).cloned();
            Box::pin(async move { answer.ok_or_else(|| io::Error::other("no such name")) })
        });
        (Dialer { resolver, ..Dialer::new(Vec::new(), proxy) }, asked)
    }

    fn route(private: bool) -> Route {
        let target = Target::parse("http://api.test/").unwrap();
        Route { target, private, connect_timeout: Duration::from_secs(60), max_idle: Duration::ZERO }
    }

    async fn listener() -> (TcpListener, SocketAddr) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        (listener, address)
    }

    /// Dials through a proxy of the test's own, which goes nowhere, and returns what it was asked for.
    async fn asked_of_proxy(answers: Vec<Vec<SocketAddr>>, resolves: bool) -> (String, usize) {
        let (listener, address) = listener().await;
        let proxy = Proxy { url: format!("http://me:p%40ss@{address}").parse().unwrap(), resolves };
        let (dialer, asked) = dialer(answers, Some(proxy));
        let serve = async {
            let (mut stream, _) = listener.accept().await.unwrap();
            let mut head = Vec::new();
            while !head.ends_with(b"\r\n\r\n") {
                head.push(stream.read_u8().await.unwrap());
            }
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            (String::from_utf8(head).unwrap(), stream)
        };
        let route = route(false);
        let (connection, (head, _open)) = tokio::join!(dialer.dial(&route), serve);
        assert!(!connection.unwrap().private);
        (head, asked.load(Ordering::SeqCst))
    }

    #[tokio::test]
    async fn a_name_leads_to_a_private_address_only_if_the_grant_says_so() {
        let (_listener, address) = listener().await;
        let (dialer, _) = dialer(vec![vec![address]; 2], None);
        assert_eq!(dialer.dial(&route(false)).await.err().unwrap().kind, NetError::PrivateAddress);
        assert!(dialer.dial(&route(true)).await.unwrap().private);
    }

    #[tokio::test]
    async fn only_the_checked_address_is_dialled_whatever_the_name_says_next() {
        let (_listener, private) = listener().await;
        let public = "11.0.0.1:80".parse().unwrap();
        let (head, asked) = asked_of_proxy(vec![vec![private, public], vec![private]], false).await;
        assert!(head.starts_with("CONNECT 11.0.0.1:80 "), "{head}");
        assert!(head.contains(&BASE64_STANDARD.encode("me:p@ss")), "{head}");
        assert_eq!(asked, 1);
    }

    #[tokio::test]
    async fn a_proxy_that_resolves_gets_the_name() {
        let (head, _) = asked_of_proxy(Vec::new(), true).await;
        assert!(head.starts_with("CONNECT api.test:80 "), "{head}");
    }
}
