//! Opening the database, and bringing its schema up to date.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use rusqlite::ffi::{SQLITE_IOERR_SHMSIZE, SQLITE_IOERR_WRITE};
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use crate::error::{Code, Error, Result};

/// The schema's version is the number of these that have run. A released one never changes.
pub(super) const MIGRATIONS: [&str; 2] = [include_str!("migrations/1.sql"), include_str!("migrations/2.sql")];
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"Stpw");

pub fn for_writing(path: &Path) -> Result<Connection> {
    open_current(path)
        .map_err(|error| if error.code == Code::Ledger { error.at(path.display()) } else { error })
}

fn open_current(path: &Path) -> Result<Connection> {
    if !path.exists() {
        create(path)?;
    }
    let mut connection = connect(path)?;
    if version(&connection)? < MIGRATIONS.len() {
        migrate(&mut connection)?;
    }
    connection.execute_batch(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA journal_size_limit = 16777216",
    )?;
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
    connection.set_prepared_statement_cache_capacity(128);
    connection.pragma_update(None, "temp_store", "MEMORY")?;
    Ok(connection)
}

/// Waits about a minute in all, in short naps: SQLite's own handler naps long enough to starve a renewal.
fn wait_for_lock(tries: i32) -> bool {
    std::thread::sleep(Duration::from_micros(100 << tries.clamp(0, 5)));
    tries < 18_000
}

/// Builds the file aside, so that processes which start together find either no ledger or a whole one.
fn create(path: &Path) -> Result<()> {
    let failed = |cause| Error::home(path, cause);
    let directory = path.parent().unwrap_or(path);
    let draft = tempfile::Builder::new()
        .prefix(".ledger")
        .make_in(directory, |draft| File::options().write(true).create_new(true).mode(0o600).open(draft))
        .map_err(failed)?;
    let mut connection = connect(draft.path())?;
    connection.execute_batch("PRAGMA synchronous = OFF; PRAGMA journal_mode = MEMORY")?;
    migrate(&mut connection)?;
    connection.close().map_err(|(_, cause)| cause)?;
    draft.as_file().sync_all().map_err(failed)?;
    // Closing any descriptor of a database drops the process's locks on it, so close this one while it is private.
    match draft.into_temp_path().persist_noclobber(path) {
        Err(lost) if lost.error.kind() != std::io::ErrorKind::AlreadyExists => Err(failed(lost.error)),
        _ => File::open(directory).and_then(|directory| directory.sync_all()).map_err(failed),
    }
}

fn version(connection: &Connection) -> Result<usize> {
    let version = connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? as usize;
    if version > MIGRATIONS.len() {
        let message = format!(
            "the ledger has format {version}, and this Stepwell knows only up to {}",
            MIGRATIONS.len()
        );
        return Err(
            Error::new(Code::LedgerNewer, message).hint("upgrade Stepwell; the ledger was not changed")
        );
    }
    Ok(version)
}

fn migrate(connection: &mut Connection) -> Result<()> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    for migration in &MIGRATIONS[version(&transaction)?..] {
        transaction.execute_batch(migration)?;
    }
    transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    transaction.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
    transaction.commit()?;
    Ok(connection.pragma_update(None, "journal_mode", "WAL")?)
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
