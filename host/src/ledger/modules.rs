//! Which modules are registered, under which names.

use jiff::Timestamp;
use serde::Serialize;

use super::tx::{Json, Tx, params};
use super::views::timestamp;
use crate::error::{Code, Error, Result};
use crate::model::manifest::Manifest;
use crate::model::names::{Digest, ModuleRef, Name, Pin, did_you_mean};

crate::model::words! {
    /// Which contract a module follows.
    ModuleKind "a kind of module" {
        /// `wasi:cli/command`, or a preview 1 module.
        Command "command",
        /// The `stepwell:step` world.
        Step "step",
    }
}

#[derive(Clone, Debug, Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct ModuleInfo {
    pub digest: Digest,
    /// The names that lead to it now.
    pub names: Vec<Name>,
    pub kind: ModuleKind,
    pub size: u32,
    #[schemars(with = "String")]
    pub added_at: Timestamp,
    pub revoked: bool,
    /// It came inside the binary.
    pub builtin: bool,
    pub imports: Vec<String>,
    pub manifest: Option<Manifest>,
}

pub struct NewModule {
    pub name: Name,
    pub digest: Digest,
    pub kind: ModuleKind,
    pub size: u32,
    pub imports: Vec<String>,
    pub manifest: Option<Manifest>,
}

impl Tx<'_> {
    /// Registers a digest if it is new, and points the name at it.
    pub fn add_module(&self, new: &NewModule) -> Result<ModuleInfo> {
        self.refuse_revoked(new.digest)?;
        self.insert_module(new, false)?;
        self.execute(
            "DELETE FROM module_names WHERE name = ? AND digest = ?",
            params![new.name, new.digest],
        )?;
        self.execute("INSERT INTO module_names (name, digest) VALUES (?, ?)", params![new.name, new.digest])?;
        self.module(new.digest)
    }

    /// As [`Self::add_module`], once, and without taking the name from a module of the user's.
    pub fn add_builtin(&self, new: &NewModule) -> Result<()> {
        let current =
            self.find_module(&ModuleRef::Name(new.name.clone())).and_then(|digest| self.module(digest));
        if self.insert_module(new, true)? && current.ok().is_none_or(|current| current.builtin) {
            self.execute(
                "INSERT INTO module_names (name, digest) VALUES (?, ?)",
                params![new.name, new.digest],
            )?;
        }
        Ok(())
    }

    fn insert_module(&self, new: &NewModule, builtin: bool) -> Result<bool> {
        self.changes(
            "INSERT INTO modules (digest, kind, size, added_at, builtin, imports, manifest)
             VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
            params![
                new.digest,
                new.kind,
                new.size,
                self.now.wall,
                builtin,
                Json(&new.imports),
                Json(&new.manifest)
            ],
        )
    }

    pub fn set_revoked(&self, reference: &ModuleRef, revoked: bool) -> Result<ModuleInfo> {
        let digest = self.find_module(reference)?;
        self.execute(
            "UPDATE modules SET revoked_at = ? WHERE digest = ?",
            params![revoked.then_some(self.now.wall), digest],
        )?;
        self.module(digest)
    }

    pub fn modules(&self) -> Result<Vec<ModuleInfo>> {
        self.column("SELECT digest FROM modules ORDER BY added_at, (SELECT min(id) FROM module_names WHERE digest = modules.digest)", [])?
            .into_iter()
            .map(|digest| self.module(digest))
            .collect()
    }

    pub fn module(&self, digest: Digest) -> Result<ModuleInfo> {
        let (kind, size, added_at, revoked, builtin, Json(imports), Json(manifest)) = self.one(
            "SELECT kind, size, added_at, revoked_at IS NOT NULL, builtin, imports, manifest FROM modules WHERE digest = ?",
            [digest],
        )?;
        let names = self.column(
            "SELECT name FROM module_names AS this
             WHERE digest = ? AND id = (SELECT max(id) FROM module_names WHERE name = this.name) ORDER BY name",
            [digest],
        )?;
        Ok(ModuleInfo {
            digest,
            names,
            kind,
            size,
            added_at: timestamp(added_at),
            revoked,
            builtin,
            imports,
            manifest,
        })
    }

    pub fn find_module(&self, reference: &ModuleRef) -> Result<Digest> {
        let found = match reference {
            ModuleRef::Name(name) => {
                self.optional("SELECT digest FROM module_names WHERE name = ? ORDER BY id DESC", [name])
            }
            ModuleRef::Digest(digest) => {
                self.optional("SELECT digest FROM modules WHERE digest = ?", [digest])
            }
            ModuleRef::Both(name, digest) => self.optional(
                "SELECT digest FROM module_names WHERE name = ? AND digest = ?",
                params![name, digest],
            ),
        };
        if let Some((digest,)) = found? {
            return Ok(digest);
        }
        let names: Vec<String> = self.column("SELECT DISTINCT name FROM module_names", [])?;
        let hint = match &*reference.to_string() {
            language @ ("python" | "javascript") => {
                Some(format!("`stepwell runtime add {language}` builds and registers it"))
            }
            typed => did_you_mean(typed, names.iter().map(String::as_str)),
        };
        Err(Error::new(Code::ModuleUnknown, format!("no module `{reference}` is registered"))
            .hint(hint.unwrap_or_else(|| "register it with `stepwell module add FILE --name NAME`".into())))
    }

    /// Every digest that a reference has stood for.
    pub fn digests_of(&self, reference: &ModuleRef) -> Result<Vec<Digest>> {
        match (self.find_module(reference)?, reference) {
            (_, ModuleRef::Name(name)) => {
                self.column("SELECT digest FROM module_names WHERE name = ?", [name])
            }
            (digest, _) => Ok(vec![digest]),
        }
    }

    pub fn pin(&self, reference: &ModuleRef) -> Result<Pin> {
        let digest = self.find_module(reference)?;
        self.refuse_revoked(digest)?;
        Ok(Pin {
            digest,
            names: self.column("SELECT name FROM module_names WHERE digest = ? ORDER BY name", [digest])?,
        })
    }

    fn refuse_revoked(&self, digest: Digest) -> Result<()> {
        self.obstacle(Some(digest))?
            .filter(|obstacle| obstacle.code == Code::ModuleRevoked)
            .map_or(Ok(()), Err)
    }
}

pub(super) fn revoked(digest: Digest) -> Error {
    Error::new(Code::ModuleRevoked, format!("the module {digest} was revoked")).hint(
        "register a mended module under its name, or take this back with `stepwell module revoke --undo`",
    )
}
