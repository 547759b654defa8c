//! The catalog on disk, so that a start reads only the transcripts that have changed.
//!
//! Each row has its own checksum and its transcript's stamp, so no row needs another to be right.

use parking_lot::Mutex;
use rusqlite::{Connection, params};
use uuid::Uuid;

use super::database::unusable;
use crate::catalog::{Basis, Catalog, Entry, Stamp};
use crate::listing::{Listing, Origins};

pub const SCHEMA: &str =
    "CREATE TABLE listings (id BLOB PRIMARY KEY, checksum INTEGER, listing BLOB) WITHOUT ROWID";

pub fn load(database: &Connection) -> rusqlite::Result<Vec<Entry>> {
    let mut rows = database.prepare("SELECT checksum, listing FROM listings")?;
    let mut origins = Origins::default();
    let entries = rows.query_map([], |row| {
        let (checksum, bytes): (u32, _) = (row.get(0)?, row.get_ref(1)?.as_blob()?);
        let read = (crc32fast::hash(bytes) == checksum).then(|| postcard::from_bytes(bytes).ok());
        let (stamp, mut listing): (Stamp, Listing) =
            read.flatten().ok_or_else(|| unusable("a row is damaged"))?;
        origins.share(&mut listing);
        Ok(Entry { listing, basis: Basis::File(stamp) })
    })?;
    entries.collect()
}

/// Each changed session's row. A live or deleted one has none.
pub fn take_changes(catalog: &Mutex<Catalog>) -> Vec<(Uuid, Option<Vec<u8>>)> {
    let mut catalog = catalog.lock();
    let mut ids = Vec::from_iter(std::mem::take(&mut catalog.unsaved));
    ids.sort_unstable();
    let row = |entry: &Entry| postcard::to_stdvec(&(entry.stamp()?, &entry.listing)).ok();
    ids.into_iter().map(|id| (id, catalog.get(id).and_then(row))).collect()
}

pub fn save(database: &Connection, changes: &[(Uuid, Option<Vec<u8>>)]) -> rusqlite::Result<()> {
    let mut put = database.prepare("INSERT OR REPLACE INTO listings VALUES (?, ?, ?)")?;
    let mut remove = database.prepare("DELETE FROM listings WHERE id = ?")?;
    for (id, row) in changes {
        match row {
            Some(row) => put.execute(params![id, crc32fast::hash(row), row])?,
            None => remove.execute([id])?,
        };
    }
    Ok(())
}
