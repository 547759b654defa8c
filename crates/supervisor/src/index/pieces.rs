//! Cuts one session's prompts and replies into rows of the full-text table.

use std::ops::ControlFlow;
use std::time::Instant;

use acpd_json::Object;
use acpd_transcript::payload::Kind;
use acpd_transcript::{History, Record, Store, update};
use rusqlite::{Connection, OptionalExtension, params};
use uuid::Uuid;

use super::words;

/// A row's number is its session's, followed by this many bits. The first row is the title.
pub const PIECE_BITS: u32 = 24;
const PIECE_BYTES: usize = 16 << 10;
/// A piece repeats about this much of the one before, so that a word or phrase that is cut is still found.
const OVERLAP_BYTES: usize = 256;

pub struct Pieces<'a> {
    database: &'a Connection,
    pub number: i64,
    pub count: i64,
    /// The next piece. It starts with the overlap, which is all that it holds after `read`.
    pub pending: String,
    has_new_text: bool,
    chunks: update::Chunks,
}

impl<'a> Pieces<'a> {
    /// With no `number`, starts a new session.
    pub fn open(database: &'a Connection, number: Option<i64>) -> rusqlite::Result<Self> {
        let read = |row: &rusqlite::Row| row.try_into();
        let (number, count, pending) = match number {
            Some(number) => database
                .prepare_cached("SELECT number, pieces, overlap FROM sessions WHERE number = ?")?
                .query_row([number], read)?,
            None => database
                .prepare_cached("SELECT coalesce(max(number), 0) + 1, 0, '' FROM sessions")?
                .query_row([], read)?,
        };
        Ok(Self { database, number, count, pending, has_new_text: false, chunks: Default::default() })
    }

    pub fn entitle(&self, title: &str) -> rusqlite::Result<()> {
        let mut rows = self.database.prepare_cached("SELECT text FROM pieces WHERE rowid = ?")?;
        let old: Option<String> = rows.query_row([self.number << PIECE_BITS], |row| row.get(0)).optional()?;
        if old.as_deref() == Some(title) {
            return Ok(());
        }
        if old.is_some() {
            self.database.execute("DELETE FROM pieces WHERE rowid = ?", [self.number << PIECE_BITS])?;
        }
        self.insert(0, title)
    }

    /// Indexes the records after `after`. If the deadline comes first, gives the last that was read.
    pub fn read(
        &mut self,
        store: &Store,
        id: Uuid,
        after: u64,
        end: u64,
        deadline: Instant,
    ) -> rusqlite::Result<Option<u64>> {
        let (mut written, mut stopped_at) = (Ok(()), None);
        let visit = |record: &Record| {
            self.gather(record);
            written = self.write(PIECE_BYTES);
            stopped_at = (record.seq.is_multiple_of(16) && Instant::now() > deadline).then_some(record.seq);
            if written.is_err() || stopped_at.is_some() {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        };
        match History::open(store, id, after, Some(end)).and_then(|mut history| history.visit(visit)) {
            Ok(_) | Err(acpd_transcript::Error::NotFound(_)) => {}
            Err(error) => tracing::warn!(session = %id, "not searchable: {error}"),
        }
        written?;
        self.write(0)?;
        Ok(stopped_at)
    }

    /// Chunks of one reply join, since a word may be split between them.
    fn gather(&mut self, record: &Record) {
        if matches!(record.update_kind, Some(update::USER_MESSAGE | update::AGENT_MESSAGE))
            && let data = Object::or_empty(record.data)
            && let update = data.object("update")
            && let block = update.object("content")
            && block.offers("text")
        {
            words::normalize(&self.chunks.text(&block), &mut self.pending);
            self.has_new_text = true;
        }
        let parts_words = record.kind == Kind::TurnStarted
            || record
                .update_kind
                .is_some_and(|kind| kind != update::AGENT_MESSAGE && update::is_conversation(kind));
        if parts_words && !self.pending.ends_with(' ') {
            self.pending.push(' ');
        }
    }

    /// Writes pieces until no more than `left` bytes of new text are pending.
    fn write(&mut self, left: usize) -> rusqlite::Result<()> {
        let mut start = 0;
        while self.has_new_text && self.pending.len() - start > left {
            let rest = &self.pending[start..];
            let piece = &rest[..rest.floor_char_boundary(PIECE_BYTES)];
            self.count += 1;
            self.insert(self.count, piece)?;
            self.has_new_text = piece.len() < rest.len();
            start += overlap_start(piece);
        }
        self.pending.drain(..start);
        Ok(())
    }

    fn insert(&self, piece: i64, text: &str) -> rusqlite::Result<()> {
        let mut insert = self.database.prepare_cached("INSERT INTO pieces (rowid, text) VALUES (?, ?)")?;
        insert.execute(params![(self.number << PIECE_BITS) + piece, text]).map(drop)
    }
}

/// The first word's start in the last bytes of a piece.
fn overlap_start(piece: &str) -> usize {
    let from = piece.floor_char_boundary(piece.len().saturating_sub(OVERLAP_BYTES));
    match from {
        0 => 0,
        _ => from + piece[from..].find([' ', words::BREAK]).unwrap_or(0),
    }
}
