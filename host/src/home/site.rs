//! Where a home's ledger is, and what the home is to that ledger.

use std::fs::{File, TryLockError};
use std::io::Write;

use rustls::pki_types::TrustAnchor;

use super::config::trust_anchors;
use super::{Config, Home, expand, read_settings, write_private};
use crate::error::{Code, Error, Result};
use crate::ledger::{Address, Direct, Kind, Server, Site};
use crate::model::names::Digest;

impl Home {
    pub fn server(&self, url: &str, anchors: &[TrustAnchor<'static>]) -> Result<Server, String> {
        let mut server: Server = url.parse()?;
        let own = server.root_file.as_ref().map(|file| trust_anchors(&self.root.join(expand(file))));
        let own = own
            .transpose()
            .map_err(|cause| format!("cannot read certificates from `sslrootcert`: {cause}"))?;
        server.roots = [anchors, &own.unwrap_or_default()].concat();
        Ok(server)
    }

    pub fn ledger(&self, config: &Config) -> Result<Address> {
        let path = self.path("ledger.sqlite");
        let (exists, file) = (path.exists(), Address::File(path, Kind::Ledger));
        let Some(url) = &config.database else { return Ok(file) };
        let refuse = |cause: &str| {
            Error::new(
                Code::ConfigInvalid,
                format!("{}: database: {cause}", self.path("config.toml").display()),
            )
        };
        let server = self.server(url, &config.anchors).map_err(|cause| refuse(&cause))?;
        if exists && Direct::open(file, self.site(false)?)?.read(|tx| tx.has_unmoved_runs())? {
            return Err(refuse(
                "this home has runs in SQLite, whose keys would no longer guard against duplicates",
            )
            .hint("take the line out, and type `stepwell migrate URL`"));
        }
        Ok(Address::Server(server.into()))
    }

    /// Adds `database` to `config.toml`, keeping the file's comments and layout.
    pub fn set_database(&self, url: &str) -> Result<()> {
        let path = self.path("config.toml");
        let text = String::from_utf8_lossy(&read_settings(&path, Code::ConfigInvalid)?).into_owned();
        let mut document: toml_edit::DocumentMut = text.parse().map_err(Error::internal)?;
        document["database"] = toml_edit::value(url);
        write_private(&path.canonicalize().unwrap_or(path), &[document.to_string().as_bytes()])
    }

    pub fn site(&self, is_shared: bool) -> Result<Site> {
        Ok(Site {
            id: if is_shared {
                self.id().map_err(|cause| Error::home(&self.path("id"), cause))?
            } else {
                String::new()
            },
            locks: self.path("workers"),
            secrets: self.path("secrets"),
        })
    }

    fn id(&self) -> std::io::Result<String> {
        let path = self.path("id");
        if !path.exists() {
            let mut draft = tempfile::NamedTempFile::new_in(&self.root)?;
            write!(draft, "{}", uuid::Uuid::new_v4()).and_then(|()| draft.as_file().sync_all())?;
            let _another_may_be_first = draft.persist_noclobber(&path);
            File::open(&self.root)?.sync_all()?;
        }
        // A copy of the home in another folder is another home.
        let seed = format!("{}{}", std::fs::read_to_string(path)?, self.root.display());
        Ok(format!("{:.12}", Digest::of(seed).hex()))
    }

    fn publishing_lock(&self) -> Result<File> {
        File::create(self.path("publishing.lock")).map_err(|cause| Error::home(&self.root, cause))
    }

    /// Until the file is closed, no step changes a workspace. This blocks.
    pub fn hold_publications(&self) -> Result<File> {
        let file = self.publishing_lock()?;
        file.lock().map(|()| file).map_err(|cause| Error::home(&self.root, cause))
    }

    /// Until the file is closed, no backup reads the workspaces of runs that are under way.
    pub async fn may_publish(&self) -> Result<File> {
        let file = self.publishing_lock()?;
        loop {
            match file.try_lock_shared() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => {
                    tokio::time::sleep(std::time::Duration::from_millis(10)).await
                }
                Err(TryLockError::Error(cause)) => return Err(Error::home(&self.root, cause)),
            }
        }
    }
}
