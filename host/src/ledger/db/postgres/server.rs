//! A PostgreSQL server's address, and connecting to it.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use rustls::pki_types::TrustAnchor;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Client, Config, Socket};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::net::tls_config;

pub type Driver = tokio_postgres::Connection<Socket, <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream>;

/// A silent peer is given up after about this long.
const SILENCE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Server {
    config: Config,
    /// The file that `sslrootcert` names.
    pub root_file: Option<PathBuf>,
    /// Authorities to trust beside the public ones.
    pub roots: Vec<TrustAnchor<'static>>,
    /// Tells this process's commits and notifications from others'.
    pub(super) tag: String,
}

impl std::str::FromStr for Server {
    type Err = String;

    /// No error repeats the URL, which may hold a password.
    fn from_str(url: &str) -> Result<Self, String> {
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err("it is not a URL such as postgres://user@host/database".into());
        }
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let (mut root_file, mut options) = (None, Vec::new());
        for option in query.split('&').filter(|option| !option.is_empty()) {
            match option.split_once('=') {
                Some(("sslrootcert", "system")) => {}
                Some(("sslrootcert", file)) => {
                    root_file =
                        Some(percent_encoding::percent_decode_str(file).decode_utf8_lossy().as_ref().into())
                }
                // Every certificate is verified, with its name.
                Some(("sslmode", "verify-ca" | "verify-full")) => options.push("sslmode=require"),
                _ => options.push(option),
            }
        }
        let mut config: Config =
            format!("{base}?{}", options.join("&")).parse().map_err(|cause| super::explain(&cause))?;
        let is_local = |host: &Host| match host {
            Host::Tcp(name) => {
                name == "localhost" || name.parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_loopback())
            }
            Host::Unix(_) => true,
        };
        // Falling back to plain text would let anyone on the way choose it.
        if config.get_ssl_mode() == SslMode::Prefer {
            let plain = root_file.is_none()
                && config.get_hostaddrs().is_empty()
                && config.get_hosts().iter().all(is_local);
            config.ssl_mode(if plain { SslMode::Disable } else { SslMode::Require });
        }
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        config.connect_timeout(SILENCE / 2).tcp_user_timeout(SILENCE);
        config.keepalives_idle(SILENCE / 2).keepalives_interval(Duration::from_secs(1));
        Ok(Self { config, root_file, roots: Vec::new(), tag: hex::encode(rand::random::<[u8; 12]>()) })
    }
}

impl Server {
    /// The name is what the server lists the session under.
    pub(super) async fn connect(&self, name: &str) -> Result<(Client, Driver), tokio_postgres::Error> {
        self.config
            .clone()
            .application_name(name)
            .connect(MakeRustlsConnect::new(tls_config(&self.roots)))
            .await
    }
}

/// Without the password.
impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = match self.config.get_hosts().first() {
            Some(Host::Tcp(name)) => name.clone(),
            Some(Host::Unix(path)) => path.display().to_string(),
            None => String::new(),
        };
        let (port, name) =
            (self.config.get_ports().first().unwrap_or(&5432), self.config.get_dbname().unwrap_or_default());
        write!(f, "postgres://{host}:{port}/{name}")
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
