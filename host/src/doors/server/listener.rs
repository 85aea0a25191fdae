//! Accepting connections, up to a bound, and letting them finish when the server closes.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use stepwell::{Code, Error, Result, Stepwell};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;

use super::gate::busy;
use super::problem::Problem;
use crate::doors::ops::CLOSING;

/// For a request's head, and so also for an idle connection.
const HEAD_WITHIN: Duration = Duration::from_secs(30);
const DRAIN_WITHIN: Duration = Duration::from_secs(10);
/// Past the bound, this many connections at once are told so, each within this long. Further ones are closed.
const REFUSALS: (usize, Duration) = (512, Duration::from_secs(2));

pub struct Listener {
    socket: TcpListener,
    tls: Option<TlsAcceptor>,
    max_connections: usize,
    pub url: String,
}

impl Listener {
    pub fn bind(address: SocketAddr, stepwell: &Stepwell) -> Result<Self> {
        let listen = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.set_keepalive(true)?;
            socket.bind(address)?;
            Ok((socket.local_addr()?, socket.listen(4096)?))
        };
        let (bound, socket) = listen().map_err(|cause: std::io::Error| {
            Error::new(Code::Usage, format!("cannot listen on {address}: {cause}"))
                .hint("choose another with `--listen`")
        })?;
        let tls = tls(stepwell).map_err(|cause| {
            Error::new(
                Code::ConfigInvalid,
                format!("cannot use `server.certificate` and `server.private_key`: {cause}"),
            )
        })?;
        if tls.is_none() && !address.ip().is_loopback() {
            tracing::warn!(
                "tokens cross the network in the clear, unless a proxy in front adds TLS; see `server.certificate`"
            );
        }
        let url = format!("{}://{bound}", if tls.is_some() { "https" } else { "http" });
        Ok(Self { socket, tls, max_connections: stepwell.server_config().max_connections as usize, url })
    }

    /// Returns once the process is closing and the requests that had begun are answered.
    pub async fn serve(self, router: Router) {
        let [places, refusals] =
            [self.max_connections, REFUSALS.0].map(|count| Arc::new(Semaphore::new(count)));
        let full = Router::new()
            .fallback(async || ([(http::header::CONNECTION, "close")], Problem(busy("connections"))));
        let open = GracefulShutdown::new();
        while let Some(accepted) = CLOSING.run_until_cancelled(self.socket.accept()).await {
            let Ok((stream, _)) =
                accepted.inspect_err(|cause| tracing::warn!("cannot accept a connection: {cause}"))
            else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let (tls, watcher) = (self.tls.clone(), open.watcher());
            if let Ok(place) = places.clone().try_acquire_owned() {
                let serving = secure(stream, tls, router.clone(), watcher);
                tokio::spawn(async move { (serving.await, place) });
            } else if let Ok(place) = refusals.clone().try_acquire_owned() {
                let refusing = tokio::time::timeout(REFUSALS.1, secure(stream, tls, full.clone(), watcher));
                tokio::spawn(async move { (refusing.await, place) });
            }
        }
        drop(self.socket);
        let _cut_short = tokio::time::timeout(DRAIN_WITHIN, open.shutdown()).await;
    }
}

async fn secure(stream: TcpStream, tls: Option<TlsAcceptor>, router: Router, watcher: Watcher) {
    let _only_saves_time = stream.set_nodelay(true);
    // It also ends a connection whose peer has stopped reading.
    let _every_linux_has_it = socket2::SockRef::from(&stream).set_tcp_user_timeout(Some(2 * HEAD_WITHIN));
    let Some(tls) = tls else { return converse(stream, router, watcher).await };
    if let Ok(Ok(stream)) = tokio::time::timeout(HEAD_WITHIN, tls.accept(stream)).await {
        Box::pin(converse(stream, router, watcher)).await;
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    router: Router,
    watcher: Watcher,
) {
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_WITHIN).max_buf_size(128 << 10);
    let _the_clients_affair =
        watcher.watch(http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router))).await;
}

fn tls(stepwell: &Stepwell) -> Result<Option<TlsAcceptor>, Box<dyn std::error::Error>> {
    let (config, home) = (stepwell.server_config(), stepwell.home_path());
    let (certificate, key) = match (&config.certificate, &config.private_key) {
        (None, None) => return Ok(None),
        (Some(certificate), Some(key)) => (home.join(certificate), home.join(key)),
        _ => return Err("only one of them is set".into()),
    };
    let chain = CertificateDer::pem_file_iter(certificate)?.collect::<Result<_, _>>()?;
    let builder =
        rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let config = builder
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, PrivateKeyDer::from_pem_file(key)?)?;
    Ok(Some(Arc::new(config).into()))
}
