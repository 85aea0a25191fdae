//! Every operation once, whichever door asks for it.

mod answers;
mod authority;
mod capabilities;
mod compare;
mod modules;
mod oversight;
mod plans;
mod runs;
mod sequencer;
mod workspace;

use std::path::Path;
use std::sync::{Arc, OnceLock};

pub use self::answers::{ApproveOptions, Resolution};
pub use self::authority::Credential;
pub use self::capabilities::NewTool;
pub use self::compare::{Comparison, Ranked};
pub use self::modules::{AddOptions, Added};
pub use self::oversight::{AuditHead, PolicyView, Registered, Word};
pub use self::plans::{MissingGrant, PlanSource, Submission, Validation};
pub use self::sequencer::{Sequencer, Standing};
pub use self::workspace::Entry;
use crate::error::Result;
use crate::home::{Home, PolicyFile};
use crate::journal::{Outside, Understudy};
use crate::ledger::Ledger;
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
}

struct Core {
    concurrency: usize,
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
        let outside = Outside {
            ledger: Ledger::open(&home.path("ledger.sqlite"), home.path("workers"))?,
            client: Client::new(config.anchors, config.proxy),
            policy: PolicyFile::new(home.path("policy.toml")),
            vault: Vault::new(home.path("secrets")),
            understudy,
            home,
        };
        let core = Core {
            concurrency: config.concurrency.get().into(),
            outside: Arc::new(outside),
            registry: OnceLock::new(),
            builtins: Default::default(),
        };
        Ok(Self {
            core: Arc::new(core),
            credential: None,
            namespace: "default".parse().map_err(crate::Error::internal)?,
        })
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
        Worker::start(self.core.outside.clone(), self.registry()?, self.core.concurrency, lease).await
    }

    fn is_rehearsal(&self) -> bool {
        self.core.outside.understudy.is_some()
    }

    fn ledger(&self) -> &Ledger {
        &self.core.outside.ledger
    }

    fn registry(&self) -> Result<Arc<Registry>> {
        self.core.registry.get_or_init(|| Registry::new(self.core.outside.home.clone()).map(Arc::new)).clone()
    }
}

/// Reads a file that a caller named, or one byte more than `limit` of it.
pub fn read_file(path: &Path, limit: crate::Size) -> Result<Vec<u8>> {
    crate::home::read_at_most(path, limit).map_err(|cause| {
        crate::Error::new(crate::Code::FileUnreadable, format!("cannot read {}: {cause}", path.display()))
            .hint("check the path; a relative one starts from the current directory")
    })
}
