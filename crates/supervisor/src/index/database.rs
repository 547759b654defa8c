//! An SQLite file that may be deleted, damaged or replaced at any time.

use std::path::{Path, PathBuf};
use std::time::Duration;

use acpd_rpc::{Code, Fault, Result};
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

/// Another acpd command may be using the file.
const BUSY_WAIT: Duration = Duration::from_secs(2);

pub struct Database {
    path: PathBuf,
    schema: &'static str,
}

impl Database {
    pub fn new(path: PathBuf, schema: &'static str) -> Self {
        Self { path, schema }
    }

    pub fn exists(&self) -> bool {
        self.path.exists()
    }

    /// Runs `work` in a transaction. If the file cannot be used, it runs once more on an empty one.
    ///
    /// Each use opens the file anew, so it is always the file that has the name, and nothing stays
    /// in memory between uses.
    pub fn transact<T>(&self, mut work: impl FnMut(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        let mut attempt = || {
            // Closing a descriptor drops the process's locks on the file, so one that exists is left alone.
            if !self.exists() {
                acpd_home::open_for_append(&self.path)?;
            }
            Ok::<_, Fault>(self.attempt(&mut work))
        };
        let outcome = match attempt()? {
            Err(error) if !is_passing(&error) => {
                tracing::debug!("rebuilding {}: {error}", self.path.display());
                self.discard()?;
                attempt()?
            }
            outcome => outcome,
        };
        outcome.map_err(|error| {
            Fault::new(Code::StorageFailed, format!("cannot use {}: {error}", self.path.display()))
        })
    }

    fn attempt<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> rusqlite::Result<T> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut connection = Connection::open_with_flags(&self.path, flags)?;
        connection.busy_timeout(BUSY_WAIT)?;
        // With a rollback journal and these, deleted text is in no file once its transaction ends.
        connection.execute_batch(
            "PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY; PRAGMA synchronous = NORMAL",
        )?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        // Another release may fold the same transcripts differently.
        let ours = crc32fast::hash([env!("CARGO_PKG_VERSION"), self.schema].concat().as_bytes()) as i32;
        match transaction.pragma_query_value(None, "user_version", |row| row.get::<_, i32>(0))? {
            version if version == ours => {}
            0 => transaction.execute_batch(&format!("{}; PRAGMA user_version = {ours}", self.schema))?,
            _ => return Err(unusable("another release wrote it")),
        }
        let value = work(&transaction)?;
        transaction.commit().map(|()| value)
    }

    pub fn discard(&self) -> Result<()> {
        let remove = |path: &Path| match std::fs::remove_file(path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
            removed => removed.map_err(acpd_home::at(path)),
        };
        remove(&self.path)?;
        Ok(remove(&self.path.with_extension("db-journal"))?)
    }
}

/// Makes `transact` start afresh.
pub fn unusable(why: &str) -> rusqlite::Error {
    rusqlite::Error::SqliteFailure(rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_CORRUPT), Some(why.into()))
}

fn is_passing(error: &rusqlite::Error) -> bool {
    use ErrorCode::{CannotOpen, DatabaseBusy, DiskFull, OutOfMemory};
    matches!(error.sqlite_error_code(), Some(DatabaseBusy | DiskFull | OutOfMemory | CannotOpen))
}
