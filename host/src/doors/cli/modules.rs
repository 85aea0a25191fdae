//! `stepwell module`.

use stepwell::{AddOptions, Added, Blame, Code, Digest, MAX_MODULE, ModuleInfo, Name, Result, read_file};

use super::args::ModuleCommand;
use super::output::{confirm, note, one_line, safe, table};
use super::{Exit, Session};
use crate::doors::ops::{InspectModule, ListModules, RevokeModule};

impl Session {
    /// Registers a module, and says how its requests differ from the last version's. More needs a yes.
    pub(super) async fn register(
        &self,
        name: Name,
        wasm: Vec<u8>,
        sha256: Option<Digest>,
        yes: bool,
    ) -> Result<Added> {
        let door = self.unlocked().await?;
        let add =
            |accept_wider| door.add_module(name.clone(), wasm.clone(), AddOptions { sha256, accept_wider });
        match add(yes).await {
            Err(wider) if wider.code == Code::AsksMore && self.output.can_ask() => {
                note(&safe(&wider.message));
                if confirm("Register it?").await == Some(true) { add(true).await } else { Err(wider) }
            }
            added => added.inspect(|added| {
                added
                    .now_asks
                    .iter()
                    .for_each(|request| note(&format!("It now asks to {}", one_line(request))));
                added
                    .no_longer_asks
                    .iter()
                    .for_each(|request| note(&format!("It no longer asks to {}", one_line(request))));
            }),
        }
    }

    pub(super) async fn module(&self, command: ModuleCommand) -> Result<Exit> {
        match command {
            ModuleCommand::Add { file, name, sha256, yes } => {
                let added = self.register(name, read_file(&file, MAX_MODULE)?, sha256, yes).await;
                let added = added.map_err(|error| {
                    if error.code.blame() == Blame::Caller { error.at(file.display()) } else { error }
                })?;
                self.output.result(&added, || added.module.digest.to_string())?;
            }
            ModuleCommand::List => {
                let modules = self.door.call(ListModules {}).await?;
                self.output.result(&modules, || list(&modules))?;
            }
            ModuleCommand::Inspect { module } => {
                let module = self.door.call(InspectModule { module }).await?;
                self.output.result(&module, || describe(&module))?;
            }
            ModuleCommand::Revoke { module, undo } => {
                let module = self.guarded(RevokeModule { module, undo }).await?;
                self.output.result(&module, || {
                    format!("{} {}", if undo { "Restored" } else { "Revoked" }, module.digest)
                })?;
            }
        }
        Ok(Exit::Done)
    }
}

pub fn names(module: &ModuleInfo) -> String {
    let names = module.names.iter().map(|name| &**name).collect::<Vec<_>>().join(", ");
    format!(
        "{}{}",
        if names.is_empty() { "-" } else { &names },
        if module.revoked {
            " (revoked)"
        } else if module.builtin {
            " (built in)"
        } else {
            ""
        }
    )
}

fn size(module: &ModuleInfo) -> String {
    bytesize::ByteSize(module.size.into()).to_string()
}

fn list(modules: &[ModuleInfo]) -> String {
    let row = |module: &ModuleInfo| {
        [names(module), module.kind.as_str().to_owned(), size(module), module.digest.to_string()]
    };
    table(["NAME", "KIND", "SIZE", "DIGEST"], modules.iter().map(row))
}

fn describe(module: &ModuleInfo) -> String {
    let imports: String = module.imports.iter().map(|import| format!("\n  {}", one_line(import))).collect();
    format!(
        "Name:   {}\nDigest: {}\nKind:   {}\nSize:   {}\nAdded:  {:.0}\nImports (each is denied unless a step grants it):{imports}{}",
        names(module),
        module.digest,
        module.kind.as_str(),
        size(module),
        module.added_at,
        manifest(module),
    )
}

fn manifest(module: &ModuleInfo) -> String {
    let Some(manifest) = &module.manifest else { return String::new() };
    let schema = |title, schema: &Option<serde_json::Value>| {
        schema.as_ref().map(|schema| format!("{title}: {schema:#}"))
    };
    let requests = manifest
        .grants
        .beyond(&Default::default())
        .into_iter()
        .map(|request| format!("\n  {}", one_line(&request)));
    let requests = Some(requests.collect::<String>()).filter(|requests| !requests.is_empty());
    let name = module.names.first().map_or_else(|| module.digest.to_string(), ToString::to_string);
    let parts = [
        manifest.description.clone(),
        schema("Input", &manifest.input),
        schema("Output", &manifest.output),
        requests.map(|requests| format!("It asks to (only a plan can grant this):{requests}")),
        Some(format!("A step to paste into a plan:\n\n{}", manifest.example_step(&name))),
    ];
    parts.into_iter().flatten().map(|part| format!("\n\n{}", safe(&part))).collect()
}
