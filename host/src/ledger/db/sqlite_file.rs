//! Opening SQLite's file, and bringing its schema up to date.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use rusqlite::ffi::{SQLITE_IOERR_SHMSIZE, SQLITE_IOERR_WRITE};
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use crate::error::{Code, Error, Result};

const MAX_LOG: u64 = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Ledger,
    /// It is never used as a ledger, since it may be behind the world.
    Backup,
}

impl Kind {
    fn application_id(self) -> i32 {
        i32::from_be_bytes(if self == Self::Ledger { *b"Stpw" } else { *b"Stpb" })
    }
}

pub fn for_writing(path: &Path, kind: Kind) -> Result<Connection> {
    open_current(path, kind)
        .map_err(|error| if error.code == Code::Ledger { error.at(path.display()) } else { error })
}

fn open_current(path: &Path, kind: Kind) -> Result<Connection> {
    if !path.exists() {
        create(path, kind)?;
    }
    let mut connection = connect(path)?;
    if connection.pragma_query_value(None, "application_id", |row| row.get::<_, i32>(0))?
        != kind.application_id()
    {
        return Err(match kind {
            Kind::Ledger => Error::new(Code::Ledger, "this is not a ledger")
                .hint("if it is a backup, move it out of the home, and use `stepwell restore`"),
            Kind::Backup => Error::new(Code::FileUnreadable, "this is not a backup of Stepwell")
                .hint("`stepwell backup` makes one"),
        });
    }
    if !missing(&connection)?.is_empty() {
        migrate(&mut connection, kind)?;
    }
    connection.execute_batch(&format!("PRAGMA fullfsync = ON; PRAGMA journal_size_limit = {MAX_LOG}"))?;
    // A process that died between writing a commit and syncing it leaves that to be read, and acted on.
    // The log's descriptor holds no lock, so closing it drops none.
    let mut log = path.as_os_str().to_owned();
    log.push("-wal");
    if let Some(log) = File::open(&log).ok().filter(|log| log.metadata().is_ok_and(|log| log.len() > 0)) {
        log.sync_data().map_err(|cause| Error::home(path, cause))?;
    }
    Ok(connection)
}

pub fn for_reading(path: &Path) -> Result<Connection> {
    let connection = connect(path)?;
    connection.pragma_update(None, "query_only", true)?;
    Ok(connection)
}

fn connect(path: &Path) -> Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(path, flags)?;
    connection.busy_handler(Some(wait_for_lock))?;

    connection.pragma_update(None, "temp_store", "MEMORY")?;
    // Otherwise a statement with `LIMIT ?` is planned anew for each call.
    connection.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    Ok(connection)
}

/// The log starts over only at a moment when nobody reads or writes it, which several busy processes never leave.
pub fn bound_log(connection: &Connection) -> Result<()> {
    let path = connection.path().unwrap_or_default();
    if std::fs::metadata(format!("{path}-wal")).is_ok_and(|log| log.len() > MAX_LOG) {
        // A long reader, such as a backup, must not hold up the writers.
        let mut brief = connect(Path::new(path))?;
        brief.busy_handler(Some(|tries| tries < 20 && wait_for_lock(tries)))?;
        brief.execute_batch("PRAGMA wal_checkpoint(RESTART)")?;
    }
    Ok(())
}

/// Waits about a minute in all, in short naps: SQLite's own handler naps long enough to starve a renewal.
fn wait_for_lock(tries: i32) -> bool {
    std::thread::sleep(Duration::from_micros(100 << tries.clamp(0, 5)));
    tries < 18_000
}

/// Builds the file aside, so that processes which start together find either no ledger or a whole one.
fn create(path: &Path, kind: Kind) -> Result<()> {
    let failed = |cause| Error::home(path, cause);
    let directory = path.parent().unwrap_or(path);
    let draft = tempfile::Builder::new()
        .prefix(".ledger")
        .make_in(directory, |draft| File::options().write(true).create_new(true).mode(0o600).open(draft))
        .map_err(failed)?;
    let mut connection = connect(draft.path())?;
    connection.execute_batch("PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY")?;
    migrate(&mut connection, kind)?;
    connection.close().map_err(|(_, cause)| cause)?;
    draft.as_file().sync_all().map_err(failed)?;
    // Closing any descriptor of a database drops the process's locks on it, so close this one while it is private.
    match draft.into_temp_path().persist_noclobber(path) {
        Err(lost) if lost.error.kind() != std::io::ErrorKind::AlreadyExists => Err(failed(lost.error)),
        _ => File::open(directory).and_then(|directory| directory.sync_all()).map_err(failed),
    }
}

fn missing(connection: &Connection) -> Result<&'static [&'static str]> {
    super::missing(connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? as usize)
}

fn migrate(connection: &mut Connection, kind: Kind) -> Result<()> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for migration in missing(&transaction)? {
        transaction.execute_batch(migration)?;
    }
    transaction.pragma_update(None, "application_id", kind.application_id())?;
    transaction.pragma_update(None, "user_version", super::MIGRATIONS.len() as u32)?;
    transaction.commit()?;
    // A backup stays one file.
    Ok(connection.pragma_update(None, "journal_mode", if kind == Kind::Ledger { "WAL" } else { "DELETE" })?)
}

impl From<rusqlite::Error> for Error {
    fn from(cause: rusqlite::Error) -> Self {
        let hint = match cause.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => return Self::disk_full("the ledger"),
            // This is how SQLite reports a quota, and a limit on a file's size.
            _ if cause.sqlite_error().is_some_and(|error| {
                [SQLITE_IOERR_WRITE, SQLITE_IOERR_SHMSIZE].contains(&error.extended_code.get())
            }) =>
            {
                return Self::disk_full("the ledger");
            }
            Some(ErrorCode::DatabaseBusy) => {
                "another process has held it for a minute; look for one that is suspended"
            }
            Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen | ErrorCode::PermissionDenied) => {
                "STEPWELL_HOME must name a directory that this user can write"
            }
            Some(ErrorCode::SystemIoFailure) => "check that the disk is not failing",
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                "the file is damaged; restore it from a backup"
            }
            _ => return Self::new(Code::Ledger, format!("cannot use the ledger: {cause}")),
        };
        Self::new(Code::Ledger, format!("cannot use the ledger: {cause}")).hint(hint)
    }
}
