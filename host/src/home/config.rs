//! `config.toml`, which a process reads once.

use std::path::{Path, PathBuf};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, TrustAnchor};
use serde::Deserialize;

use super::{Home, expand, read_settings, settings};
use crate::error::{Code, Result};
use crate::model::problem::{Place, Problem, Problems};
use crate::net::Proxy;

impl Home {
    pub fn config(&self) -> Result<Config> {
        let path = self.path("config.toml");
        let document = settings(&path, read_settings(&path, Code::ConfigInvalid)?, Code::ConfigInvalid)?;
        let mut config: Config = document.decode()?;
        let mut problems = Problems::default();
        for (index, file) in config.ca_roots.iter().enumerate() {
            match trust_anchors(&self.root.join(expand(file))) {
                Ok(anchors) => config.anchors.extend(anchors),
                Err(cause) => {
                    let message = format!("cannot read certificates from {}: {cause}", file.display());
                    problems.push(Problem::new(Place::default().field("ca_roots").index(index), message));
                }
            }
        }
        document.report(problems).map(|()| config)
    }
}

/// It has no `Debug`, since a URL in it may hold a password.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The URL of a PostgreSQL database. Without one, the ledger is a file of the home.
    pub database: Option<String>,
    /// Attempts that one process runs at once.
    pub concurrency: std::num::NonZeroU16,
    /// PEM files of authorities to trust beside the public ones.
    ca_roots: Vec<PathBuf>,
    pub proxy: Option<Proxy>,
    pub server: ServerConfig,
    #[serde(skip)]
    pub anchors: Vec<TrustAnchor<'static>>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            concurrency: const { std::num::NonZeroU16::new(256).unwrap() },
            ca_roots: Vec::new(),
            proxy: None,
            database: None,
            server: ServerConfig::default(),
            anchors: Vec::new(),
        }
    }
}

pub(super) fn trust_anchors(path: &Path) -> Result<Vec<TrustAnchor<'static>>, Box<dyn std::error::Error>> {
    let mut store = rustls::RootCertStore::empty();
    for certificate in CertificateDer::pem_file_iter(path)? {
        store.add(certificate?)?;
    }
    if store.is_empty() { Err("it holds none in PEM form".into()) } else { Ok(store.roots) }
}

/// The settings of `stepwell serve`.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerConfig {
    /// The names that it answers to, beside `localhost` and addresses.
    pub hosts: Vec<String>,
    /// PEM files. With both, it speaks HTTPS.
    pub certificate: Option<PathBuf>,
    pub private_key: Option<PathBuf>,
    pub max_connections: u32,
    /// Of one namespace at once, also those that wait or stream.
    pub max_requests: u32,
    /// Runs of one namespace that have not ended.
    pub max_queued: u32,
    pub webhook: Option<Webhook>,
}

/// Where to say that a run needs a person.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    pub url: String,
    /// Signs each message.
    pub secret: Option<String>,
    /// Where people reach the console, for a link in the message.
    pub console: Option<String>,
}

impl Default for ServerConfig {
    fn default() -> Self {
        Self {
            hosts: Vec::new(),
            certificate: None,
            private_key: None,
            max_connections: 4096,
            max_requests: 1024,
            max_queued: 100_000,
            webhook: None,
        }
    }
}
