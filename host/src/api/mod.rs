//! Every operation once, whichever door asks for it.

mod answers;
mod authority;
mod backup;
mod bearer;
mod capabilities;
mod compare;
mod doctor;
mod modules;
mod oversight;
mod plans;
mod runs;
mod schedules;
mod sequencer;
mod service;
mod source;
mod submit;
mod workspace;

use std::path::Path;
use std::sync::{Arc, OnceLock};

pub use self::answers::{ApproveOptions, Resolution};
pub use self::authority::{Credential, NewToken};
pub use self::backup::{Backup, Restored};
pub use self::bearer::Identity;
pub use self::capabilities::NewTool;
pub use self::compare::{Comparison, Ranked};
pub use self::doctor::{Finding, Health};
pub use self::modules::{AddOptions, Added};
pub use self::oversight::{AuditHead, PolicyView, Registered, Word};
pub use self::plans::{MissingGrant, Validation};
pub use self::runs::{Graph, MAX_EVENTS, Node, Position};
pub use self::sequencer::{Sequencer, Standing};
pub use self::source::PlanSource;
pub use self::submit::{Rerun, Submission};
use crate::error::Result;
use crate::home::{Config, Home, PolicyFile};
use crate::journal::{Outside, Understudy};
use crate::ledger::Ledger;
use crate::model::authority::Clearance;
use crate::model::names::Name;
use crate::model::units::Span;
use crate::net::Client;
use crate::registry::Registry;
use crate::secrets::Vault;
use crate::worker::Worker;

/// A home, as one namespace sees it. It is cheap to clone, and needs a Tokio runtime with I/O and time.
#[derive(Clone)]
pub struct Stepwell {
    core: Arc<Core>,
    namespace: Name,
    credential: Option<Arc<Credential>>,
    bearer: Option<Arc<bearer::Bearer>>,
}

struct Core {
    config: Config,
    headroom: service::Headroom,
    outside: Arc<Outside>,
    /// Made on first use: most commands run no WebAssembly.
    registry: OnceLock<Result<Arc<Registry>>>,
    /// Set once the built-in modules are known to be registered.
    builtins: tokio::sync::OnceCell<()>,
}

impl Stepwell {
    pub const DEFAULT_LEASE: Span = Span::secs(15);

    /// Opens `$STEPWELL_HOME`, or else the user's default home.
    pub fn open_default() -> Result<Self> {
        Self::open(Home::default_path()?)
    }

    /// Opens a home, and creates it on first use. Any number of processes may share it.
    pub fn open(home: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(home.as_ref(), None)
    }

    /// Opens a home in which every grant is allowed, because nothing leaves: `understudy` answers every call.
    /// Granted directories are real.
    pub fn rehearsal(home: &Path, understudy: Arc<dyn Understudy>) -> Result<Self> {
        Self::open_with(home, Some(understudy))
    }

    fn open_with(home: &Path, understudy: Option<Arc<dyn Understudy>>) -> Result<Self> {
        let home = Home::open(home)?;
        let config = home.config()?;
        let home = Home { has_copies: config.database.is_some(), ..home };
        let outside = Outside {
            ledger: Ledger::open(home.ledger(&config)?, home.site(home.has_copies)?)?,
            client: Client::new(config.anchors.clone(), config.proxy.clone()),
            policy: PolicyFile::new(home.path("policy.toml")),
            vault: Vault::new(home.path("secrets")),
            understudy,
            home,
        };
        let core = Core {
            config,
            headroom: Default::default(),
            outside: Arc::new(outside),
            registry: OnceLock::new(),
            builtins: Default::default(),
        };
        Ok(Self {
            core: Arc::new(core),
            credential: None,
            bearer: None,
            namespace: Name::default_namespace(),
        })
    }

    /// Where [`Self::open_default`] looks.
    pub fn default_home() -> Result<std::path::PathBuf> {
        Home::default_path()
    }

    /// Trusts the public authorities, and the `ca_roots` of a home, which need not exist.
    pub fn client_tls(home: &Path) -> Result<rustls::ClientConfig> {
        Ok(crate::net::tls_config(
            &Home { root: home.into(), spelt: home.into(), has_copies: false }.config()?.anchors,
        ))
    }

    pub fn namespace(&self) -> &Name {
        &self.namespace
    }

    pub fn home_path(&self) -> &Path {
        &self.core.outside.home.root
    }

    /// The same home as another tenant sees it.
    pub fn in_namespace(&self, namespace: Name) -> Self {
        Self { namespace, ..self.clone() }
    }

    /// Enrols a worker. Others take over its steps once it has been silent for `lease`, or at once if it dies.
    pub async fn worker(&self, lease: Span) -> Result<Worker> {
        self.admit(Clearance::Home)?;
        Worker::start(
            self.core.outside.clone(),
            self.registry()?,
            self.core.config.concurrency.get().into(),
            lease,
        )
        .await
    }

    fn is_rehearsal(&self) -> bool {
        self.core.outside.understudy.is_some()
    }

    fn ledger(&self) -> &Ledger {
        &self.core.outside.ledger
    }

    fn registry(&self) -> Result<Arc<Registry>> {
        self.core
            .registry
            .get_or_init(|| {
                Registry::new(self.core.outside.clone(), self.core.config.concurrency.get().into())
                    .map(Arc::new)
            })
            .clone()
    }
}

/// Reads a file that a caller named, or one byte more than `limit` of it.
pub fn read_file(path: &Path, limit: crate::Size) -> Result<Vec<u8>> {
    crate::home::read_at_most(path, limit).map_err(|cause| {
        crate::Error::new(crate::Code::FileUnreadable, format!("cannot read {}: {cause}", path.display()))
            .hint("check the path; a relative one starts from the current directory")
    })
}
