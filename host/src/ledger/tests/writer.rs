//! What group commit promises when a batch fails, or changes nothing.

use tempfile::TempDir;

use super::store::Store;
use crate::error::{Code, Error, Result};
use crate::ledger::{Address, Commit, Kind, Ledger, Site, Tx};

fn open() -> (Ledger, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let site = Site { id: String::new(), locks: folder.path().into(), secrets: folder.path().into() };
    (Ledger::open(Address::File(folder.path().join("ledger"), Kind::Ledger), site).unwrap(), folder)
}

fn mark(tx: &Tx<'_>) -> Result<()> {
    tx.execute("INSERT INTO settings VALUES ('mark', '')", [])
}

fn has(ledger: &Ledger, name: &str) -> bool {
    ledger.read_here(|tx| is_set(tx, name)).unwrap()
}

fn is_set(tx: &Tx<'_>, name: &str) -> Result<bool> {
    tx.value("SELECT EXISTS (SELECT 1 FROM settings WHERE name = ?)", [name])
}

#[test]
fn a_write_that_nobody_waits_for_outlives_a_failed_batch() {
    let (ledger, _folder) = open();
    let failed = std::sync::atomic::AtomicBool::new(false);
    ledger.owe(move |tx| match failed.swap(true, std::sync::atomic::Ordering::Relaxed) {
        false => Err(Error::disk_full("the ledger")),
        true => mark(tx),
    });
    while ledger.write(Commit::Synced, |_| Ok(())).wait().is_err() {}
    assert!(has(&ledger, "mark"));
}

#[test]
fn a_refused_operation_leaves_nothing_with_or_without_a_savepoint() {
    let (ledger, _folder) = open();
    for (waives, code) in [(false, Code::WrongState), (true, Code::Internal)] {
        let refused = ledger.write(Commit::Synced, move |tx| {
            if waives {
                tx.past_refusal();
            }
            mark(tx).and(Err::<(), _>(Error::new(Code::WrongState, "no")))
        });
        assert_eq!(refused.wait().unwrap_err().code, code);
        assert!(!has(&ledger, "mark"));
    }
}

#[test]
fn a_commit_after_an_error_that_was_passed_over_succeeds_only_if_it_is_kept() {
    let store = Store::new();
    let committed = store.attempt(|tx| {
        mark(tx)?;
        assert!(tx.changes("INSERT INTO settings VALUES ('mark', '')", []).is_err());
        Ok(())
    });
    assert_eq!(committed.is_ok(), store.must(|tx| is_set(tx, "mark")));
}

/// SQLite skips the sync of a commit that has changed no page.
#[test]
fn a_synced_write_that_may_change_nothing_gets_something_to_sync() {
    let (ledger, _folder) = open();
    ledger.write(Commit::Synced, mark).wait().unwrap();
    assert!(!has(&ledger, "synced"));
    ledger.write(Commit::Synced, |tx| tx.execute("UPDATE settings SET value = value", [])).wait().unwrap();
    assert!(has(&ledger, "synced"));
}
