//! Looking a home over for what would keep it from its promise, or from working.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::Stepwell;
use crate::error::{Error, Result};
use crate::ledger::{Address, MIGRATIONS, Tx};
use crate::model::authority::Clearance;
use crate::model::units::Size;

const LOW_SPACE: Size = Size::mib(512);
const MAX_SKEW_MS: i64 = 5000;
/// By the number that `statfs` gives.
const UNFIT: [(u64, &str); 5] = [
    (0x6969, "NFS, whose locks and syncs SQLite cannot rely on"),
    (0xff53_4d42, "SMB, whose locks and syncs SQLite cannot rely on"),
    (0xfe53_4d42, "SMB, whose locks and syncs SQLite cannot rely on"),
    (0x6573_5546, "FUSE, whose locks and syncs SQLite cannot rely on"),
    (0x0102_1994, "tmpfs, which a restart empties"),
];

crate::model::words! {
    Health "a state of health" {
        Good "ok",
        /// It works, and someone should look.
        Warning "warning",
        Fault "fault",
    }
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Finding {
    pub check: String,
    pub health: Health,
    pub message: String,
    pub hint: Option<String>,
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    fn add(&mut self, check: &str, health: Health, message: String, hint: &str) {
        self.0.push(Finding {
            check: check.into(),
            health,
            message,
            hint: (health != Health::Good).then(|| hint.into()),
        });
    }

    /// A warning, unless `fine`.
    fn note(&mut self, check: &str, fine: bool, message: String, hint: &str) {
        self.add(check, if fine { Health::Good } else { Health::Warning }, message, hint);
    }

    fn take(&mut self, check: &str, outcome: Result<String>) {
        self.0.push(match outcome {
            Ok(message) => Finding { check: check.into(), health: Health::Good, message, hint: None },
            Err(Error { message, hint, .. }) => {
                Finding { check: check.into(), health: Health::Fault, message, hint }
            }
        });
    }
}

impl Stepwell {
    /// Reads the whole ledger and every module. It changes nothing.
    pub async fn doctor(&self) -> Result<Vec<Finding>> {
        self.admit(Clearance::Home)?;
        let this = self.clone();
        let mut found = crate::blocking(move || {
            let mut found = Findings::default();
            if let Err(cause) = this.examine_disk(&mut found) {
                found.take("disk", Err(Error::home(this.home_path(), cause)));
            }
            if let Err(error) = this.ledger().read_here(|tx| this.examine_ledger(tx, &mut found)) {
                found.take("ledger", Err(error));
            }
            Ok(found)
        })
        .await?;
        found.take(
            "audit",
            self.verify_audit(None).await.map(|head| format!("whole, up to entry {}", head.entries)),
        );
        match (self.policy().await, self.core.outside.policy.checked_text()) {
            (Ok(view), Ok(_)) if view.unaccepted_edits => found.note(
                "policy",
                false,
                "policy.toml is not the policy that counts".into(),
                "see `stepwell policy accept`",
            ),
            (view, text) => found.take("policy", text.and(view).map(|_| "valid".into())),
        }
        Ok(found.0)
    }

    fn examine_disk(&self, found: &mut Findings) -> std::io::Result<()> {
        let home = self.home_path();
        let is_private = home.metadata()?.permissions().mode() & 0o022 == 0;
        let message =
            format!("{}{}", home.display(), if is_private { "" } else { " can be written by other users" });
        found.note("home", is_private, message, "`chmod 700` it");
        let disk = rustix::fs::statfs(home)?;
        if let Some((_, kind)) =
            UNFIT.iter().find(|(number, _)| *number == disk.f_type as u64 && !self.ledger().is_shared())
        {
            found.note(
                "disk",
                false,
                format!("the ledger is on {kind}"),
                "keep the home on a local disk, or use PostgreSQL",
            );
        }
        let (mut file, mut times) = (tempfile::tempfile_in(home)?, Vec::new());
        for _ in 0..9 {
            let began = Instant::now();
            file.write_all(&[0; 4096]).and_then(|()| file.sync_data())?;
            times.push(began.elapsed());
        }
        times.sort();
        let free = disk.f_bavail * disk.f_bsize as u64;
        let message =
            format!("{} free; a sync takes {:.1?}", bytesize::ByteSize(free), times[times.len() / 2]);
        found.note("disk", free > LOW_SPACE.0, message, "free some space; `stepwell prune` deletes old runs");
        Ok(())
    }

    fn examine_ledger(&self, tx: &Tx<'_>, found: &mut Findings) -> Result<()> {
        let place = match self.ledger().address() {
            Address::File(..) => "SQLite".into(),
            Address::Server(server) => server.to_string(),
        };
        match &tx.faults()?[..] {
            [] => found.take("ledger", Ok(format!("{place}, format {}", MIGRATIONS.len()))),
            faults if tx.is_shared() => found.add(
                "ledger",
                Health::Fault,
                format!("{place}: {}", faults.join("; ")),
                "turn it on in postgresql.conf",
            ),
            faults => found.add(
                "ledger",
                Health::Fault,
                format!("it is damaged: {}", faults.join("; ")),
                "restore a backup into a new home",
            ),
        }
        let skew = jiff::Timestamp::now().as_millisecond() - tx.time().as_millisecond();
        if tx.is_shared() {
            found.note(
                "clock",
                skew.abs() < MAX_SKEW_MS,
                format!("{skew} ms from the database's"),
                "timers and schedules go by the database's clock",
            );
        }
        let (registry, modules) = (self.registry()?, tx.modules()?);
        let damaged = modules.iter().filter_map(|module| registry.source(module.digest).err());
        found.take("modules", Error::all(damaged).map(|()| format!("{} intact", modules.len())));
        for tool in tx.tools()? {
            let (digest, hint) = (
                crate::tools::digest_of(&tool.path),
                "if that is as it should be, `stepwell tool add` it again",
            );
            let (health, message) = match digest {
                Ok(digest) if digest == tool.sha256 => (Health::Good, "unchanged".into()),
                Ok(_) => (Health::Fault, "its executable has changed".into()),
                Err(cause) => (
                    if tx.is_shared() { Health::Warning } else { Health::Fault },
                    format!("cannot read {}: {cause}", tool.path.display()),
                ),
            };
            found.add("tools", health, format!("{}: {message}", tool.name), hint);
        }
        let (workers, lag_ms) = (tx.workers()?, tx.load()?.lag_ms);
        let late: Vec<u32> = workers.iter().filter(|(_, late)| *late).map(|(pid, _)| *pid).collect();
        match (workers.len(), &late[..]) {
            (0, _) if lag_ms > 0 => found.note(
                "workers",
                false,
                "steps are due, and none is up".into(),
                "start `stepwell serve` or `stepwell work`",
            ),
            (count, []) => found.take("workers", Ok(format!("{count} up"))),
            (_, late) => found.note(
                "workers",
                false,
                format!("the processes {late:?} do not renew their leases"),
                "see whether they are frozen",
            ),
        }
        let waiting = [
            (
                tx.inbox(None, None, u32::MAX)?.len(),
                "need a person",
                "see the console's inbox, or `stepwell list --status in-doubt`",
            ),
            (tx.parked(None)?.len(), "are parked by a restore", "see `stepwell resume`"),
            (
                tx.runs_set_aside()?,
                "wait for a worker that has a directory, tool or secret",
                "`stepwell show RUN` names it",
            ),
        ];
        for (count, what, hint) in waiting.into_iter().filter(|(count, ..)| *count > 0) {
            found.note("runs", false, format!("{count} {what}"), hint);
        }
        Ok(())
    }
}
