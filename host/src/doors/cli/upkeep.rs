//! `stepwell backup`, `restore`, `migrate` and `doctor`.

use std::path::PathBuf;

use clap::Subcommand;
use console::style;
use serde_json::json;
use stepwell::{Finding, Health, Result};

use super::output::{count, note, one_line};
use super::{Exit, Session};
use crate::doors::ops::Doctor;

#[derive(Subcommand)]
pub enum UpkeepCommand {
    /// Write the ledger, modules, workspaces and policy to one new file, while workers go on
    Backup {
        file: PathBuf,
        /// Also this home's secrets, in the clear; this needs the PIN, if there is one
        #[arg(long)]
        with_secrets: bool,
    },
    /// Fill a new home from a backup, and park the runs that had not succeeded
    Restore { file: PathBuf },
    /// Move this home's ledger into an empty PostgreSQL database, runs in flight included
    Migrate {
        /// Such as postgres://user@host/database; a password can come from PGPASSWORD
        url: String,
    },
    /// Check the home, the ledger, the modules, the tools and the workers
    Doctor,
}

impl Session {
    pub(super) async fn upkeep(&self, command: UpkeepCommand) -> Result<Exit> {
        match command {
            UpkeepCommand::Backup { file, with_secrets } => {
                let stepwell = if with_secrets { self.unlocked_home().await? } else { self.home()? };
                let backup = stepwell.backup(file, with_secrets).await?;
                if backup.secrets_left_out > 0 {
                    note(&format!(
                        "Left out: {}. `--with-secrets` would put them in.",
                        count(backup.secrets_left_out, "secret")
                    ));
                }
                let (path, size) =
                    (one_line(&backup.path.to_string_lossy()), bytesize::ByteSize(backup.size));
                self.done(&backup, || format!("Wrote {path}: {}, {size}.", count(backup.runs, "run")))
            }
            UpkeepCommand::Restore { file } => {
                let restored = self.unlocked_home().await?.restore(file).await?;
                self.done(&restored, || {
                    format!(
                        "Restored {}, and parked {}. Each may have gone further after the backup, and would then repeat those effects.\n\
                         Find out, then type `stepwell resume RUN`, `stepwell skip RUN STEP` or `stepwell cancel RUN --no-undo`.\n\
                         Keys made since are forgotten, and what was revoked since counts again: see `stepwell policy show`.",
                        count(restored.runs, "run"),
                        restored.parked
                    )
                })
            }
            UpkeepCommand::Migrate { url } => {
                let runs = self.unlocked_home().await?.migrate(url).await?;
                self.done(&json!({ "runs": runs }), || {
                    format!("Moved {} into PostgreSQL. Start the workers again; other homes join with the `database` line of config.toml.", count(runs, "run"))
                })
            }
            UpkeepCommand::Doctor => {
                let findings = self.door.call(Doctor {}).await?;
                self.output.result(&findings, || findings.iter().map(describe).collect())?;
                Ok(if findings.iter().any(|finding| finding.health == Health::Fault) {
                    Exit::Failed
                } else {
                    Exit::Done
                })
            }
        }
    }
}

fn describe(Finding { check, health, message, hint }: &Finding) -> String {
    let mark = match health {
        Health::Good => style("✓").green(),
        Health::Warning => style("!").yellow(),
        Health::Fault => style("✗").red(),
    };
    let hint = hint.as_ref().map(|hint| format!("           hint: {}\n", one_line(hint)));
    format!("{mark} {:8} {}\n{}", one_line(check), one_line(message), hint.unwrap_or_default())
}
