//! Keeps the full-text table in step with the transcripts.
//!
//! A session has a number, and its rows are numbered within it: the title, and then its own prompts
//! and replies in pieces. So its text is one range of rows, and a match names its session unread.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::time::Instant;

use foldhash::HashMap;
use rusqlite::{Connection, params};
use uuid::Uuid;

use super::database::unusable;
use super::pieces::{PIECE_BITS, Pieces};
use super::words;
use crate::Supervisor;
use crate::catalog::{Basis, Entry};

macro_rules! columns {
    () => {
        r#"text, columnsize = 0, tokenize = "unicode61 remove_diacritics 2 categories 'L* N* M* Co'""#
    };
}
pub(super) use columns;

pub const SCHEMA: &str = concat!(
    "CREATE VIRTUAL TABLE pieces USING fts5(",
    columns!(),
    ", prefix = 3);
    INSERT INTO pieces (pieces, rank) VALUES ('secure-delete', 1);
    CREATE TABLE sessions (
        number INTEGER PRIMARY KEY, id BLOB, created_at INTEGER, seq INTEGER, changed_at INTEGER,
        pieces INTEGER, overlap TEXT);
    CREATE TABLE edition (mark INTEGER);
    INSERT INTO edition VALUES (random())"
);

/// Erasing is slow. For more text than this the file is dropped, and made anew in the background.
const MOST_ERASED: usize = 2 << 20;

#[derive(Default)]
pub struct TextIndex {
    /// Changes with each write. If the file has another, what is below is read from it again.
    edition: Option<i64>,
    sessions: HashMap<Uuid, Progress>,
    /// Sessions with text to index, stored ones first. FTS5 is quickest with rising row numbers.
    queue: BTreeSet<Queued>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Queued {
    is_live: bool,
    number: i64,
    id: Uuid,
}

#[derive(Clone, Copy)]
struct Progress {
    number: i64,
    reached: Point,
}

/// A state of a transcript.
#[derive(Clone, Copy, PartialEq)]
struct Point {
    created_at: i64,
    seq: i64,
    /// Of the file, if it was stored and read to its end.
    changed_at: Option<i64>,
}

impl Point {
    fn of(entry: &Entry) -> Self {
        let changed_at = entry.stamp().map(|stamp| stamp.changed_at);
        Self { created_at: entry.listing.created_at, seq: entry.listing.last_seq as i64, changed_at }
    }

    /// False if the transcript has since been replaced, rolled back or edited.
    fn leads_to(self, now: Self) -> bool {
        let is_edited = self.changed_at.zip(now.changed_at).is_some_and(|(then, now)| then != now);
        self.created_at == now.created_at && (self.seq < now.seq || (self.seq == now.seq && !is_edited))
    }
}

impl TextIndex {
    pub fn number(&self, id: Uuid) -> Option<i64> {
        self.sessions.get(&id).map(|progress| progress.number)
    }

    /// Gives the number of sessions that are still behind at the deadline.
    pub fn catch_up(
        &mut self,
        database: &Connection,
        supervisor: &Supervisor,
        deadline: Instant,
        includes_live: bool,
    ) -> rusqlite::Result<usize> {
        let edition = || database.query_row("SELECT mark FROM edition", [], |row| row.get(0));
        let is_known = self.edition.take() == Some(edition()?);
        if !is_known {
            *self = Self { sessions: load(database)?, ..Self::default() };
        }
        let changes = database.total_changes();
        self.review(database, supervisor, is_known)?;
        let is_wanted = |queued: &Queued| includes_live || !queued.is_live;
        while let Some(next) = self.queue.first().copied().filter(is_wanted)
            && Instant::now() < deadline
        {
            if self.advance(database, supervisor, next.id, deadline)?.is_continue() {
                self.queue.remove(&next);
            }
        }
        if database.total_changes() != changes {
            database.execute("UPDATE edition SET mark = random()", [])?;
        }
        self.edition = Some(edition()?);
        Ok(self.queue.iter().take_while(|queued| is_wanted(queued)).count())
    }

    /// Erases the text that transcripts no longer have, and queues the sessions that have more.
    fn review(
        &mut self,
        database: &Connection,
        supervisor: &Supervisor,
        is_known: bool,
    ) -> rusqlite::Result<()> {
        let mut catalog = supervisor.catalog.lock();
        let mut ids = std::mem::take(&mut catalog.unindexed);
        if !is_known {
            ids.extend(self.sessions.keys().copied().chain(catalog.listings().map(|listing| listing.id)));
        }
        let changed = Vec::from_iter(ids.into_iter().map(|id| (id, catalog.get(id).map(Point::of))));
        drop(catalog);

        let mut void = Vec::new();
        for (id, now) in changed {
            let mut known = self.sessions.get(&id).copied();
            if let Some(old) = known.take_if(|known| !now.is_some_and(|now| known.reached.leads_to(now))) {
                self.sessions.remove(&id);
                void.push(old.number);
            }
            if let Some(now) = now.filter(|now| known.is_none_or(|known| known.reached != *now)) {
                let number = known.map_or(i64::MAX, |known| known.number);
                self.queue.insert(Queued { is_live: now.changed_at.is_none(), number, id });
            }
        }
        erase(database, &void)
    }

    /// Indexes a session's new text. It breaks at the deadline, and can go on from there.
    fn advance(
        &mut self,
        database: &Connection,
        supervisor: &Supervisor,
        id: Uuid,
        deadline: Instant,
    ) -> rusqlite::Result<ControlFlow<()>> {
        let known = self.sessions.get(&id).copied();
        let goal = supervisor.catalog.lock().get(id).map(Goal::new);
        // A session that has changed in any other way is reviewed again.
        let Some(goal) = goal.filter(|goal| known.is_none_or(|known| known.reached.leads_to(goal.point)))
        else {
            return Ok(ControlFlow::Continue(()));
        };
        let mut pieces = Pieces::open(database, known.map(|known| known.number))?;
        pieces.entitle(&goal.title)?;
        let after = known.map_or(goal.base_seq, |known| known.reached.seq as u64);
        let stopped_at = pieces.read(&supervisor.store, id, after, goal.end, deadline)?;
        let reached =
            stopped_at.map_or(goal.point, |seq| Point { seq: seq as i64, changed_at: None, ..goal.point });
        let Pieces { number, count, pending, .. } = pieces;
        database.prepare_cached("INSERT OR REPLACE INTO sessions VALUES (?, ?, ?, ?, ?, ?, ?)")?.execute(
            params![number, id, reached.created_at, reached.seq, reached.changed_at, count, pending],
        )?;
        self.sessions.insert(id, Progress { number, reached });
        Ok(stopped_at.map_or(ControlFlow::Continue(()), |_| ControlFlow::Break(())))
    }
}

/// How far the catalog says that a session has come.
struct Goal {
    point: Point,
    title: String,
    base_seq: u64,
    end: u64,
}

impl Goal {
    fn new(entry: &Entry) -> Self {
        let mut title = String::new();
        words::normalize(entry.listing.title.as_deref().unwrap_or_default(), &mut title);
        let end = match &entry.basis {
            Basis::File(stamp) => stamp.length,
            Basis::Child(status) => status.end,
        };
        let base_seq = entry.listing.forked_from.map_or(0, |link| link.seq);
        Self { point: Point::of(entry), title, base_seq, end }
    }
}

fn load(database: &Connection) -> rusqlite::Result<HashMap<Uuid, Progress>> {
    let mut rows = database.prepare("SELECT id, number, created_at, seq, changed_at FROM sessions")?;
    let sessions = rows.query_map([], |row| {
        let reached = Point { created_at: row.get(2)?, seq: row.get(3)?, changed_at: row.get(4)? };
        Ok((row.get(0)?, Progress { number: row.get(1)?, reached }))
    })?;
    sessions.collect()
}

fn erase(database: &Connection, numbers: &[i64]) -> rusqlite::Result<()> {
    let rows = |number: &i64| [number << PIECE_BITS, (number + 1) << PIECE_BITS];
    let mut bytes = 0;
    for number in numbers {
        let mut texts = database.prepare_cached("SELECT text FROM pieces WHERE rowid >= ? AND rowid < ?")?;
        for length in texts.query_map(rows(number), |row| Ok(row.get_ref(0)?.as_bytes()?.len()))? {
            bytes += length?;
            if bytes > MOST_ERASED {
                return Err(unusable("much of it is to be erased"));
            }
        }
    }
    for number in numbers {
        database.prepare_cached("DELETE FROM sessions WHERE number = ?")?.execute([number])?;
        database
            .prepare_cached("DELETE FROM pieces WHERE rowid >= ? AND rowid < ?")?
            .execute(rows(number))?;
    }
    Ok(())
}
