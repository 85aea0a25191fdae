//! `stepwell module`.

use stepwell::{ModuleInfo, Result};

use super::args::ModuleCommand;
use super::output::{one_line, table};
use super::{Exit, Session};

impl Session {
    pub(super) async fn module(&self, command: ModuleCommand) -> Result<Exit> {
        match command {
            ModuleCommand::Add { file, name, sha256 } => {
                let module = self.stepwell.add_module_file(name, &file, sha256).await?;
                self.output.result(&module, || module.digest.to_string())?;
            }
            ModuleCommand::List => {
                let modules = self.stepwell.modules().await?;
                self.output.result(&modules, || list(&modules))?;
            }
            ModuleCommand::Inspect { module } => {
                let module = self.stepwell.inspect_module(module).await?;
                self.output.result(&module, || describe(&module))?;
            }
            ModuleCommand::Revoke { module, undo } => {
                let module = self.stepwell.set_revoked(module, !undo).await?;
                self.output.result(&module, || {
                    format!("{} {}", if undo { "Restored" } else { "Revoked" }, module.digest)
                })?;
            }
        }
        Ok(Exit::Done)
    }
}

fn names(module: &ModuleInfo) -> String {
    let names = module.names.iter().map(|name| &**name).collect::<Vec<_>>().join(", ");
    format!(
        "{}{}",
        if names.is_empty() { "-" } else { &names },
        if module.revoked { " (revoked)" } else { "" }
    )
}

fn size(module: &ModuleInfo) -> String {
    bytesize::ByteSize(module.size.into()).to_string()
}

fn list(modules: &[ModuleInfo]) -> String {
    if modules.is_empty() {
        return "No modules. `stepwell module add FILE --name NAME` registers one.".to_owned();
    }
    let row = |module: &ModuleInfo| {
        [names(module), module.kind.as_str().to_owned(), size(module), module.digest.to_string()]
    };
    table(["NAME", "KIND", "SIZE", "DIGEST"], modules.iter().map(row))
}

fn describe(module: &ModuleInfo) -> String {
    let imports: String = module.imports.iter().map(|import| format!("\n  {}", one_line(import))).collect();
    format!(
        "Name:   {}\nDigest: {}\nKind:   {}\nSize:   {}\nAdded:  {:.0}\nImports (each is denied unless a step grants it):{imports}",
        names(module),
        module.digest,
        module.kind.as_str(),
        size(module),
        module.added_at,
    )
}
