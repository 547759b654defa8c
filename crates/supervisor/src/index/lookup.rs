//! Asks the full-text table.

use std::collections::HashMap;

use acpd_transcript::update::preview;
use rusqlite::Connection;
use uuid::Uuid;

use super::pieces::PIECE_BITS;
use super::text::{TextIndex, columns};
use super::words::{BREAK, Query};

/// Indexed text has no control characters, so this can mark a match.
const MARK: char = '\u{1}';
const BEFORE_MATCH: usize = 40;
const SNIPPET_CHARACTERS: usize = 160;

pub struct Lookup<'a> {
    pub(super) database: &'a Connection,
    pub(super) indexed: &'a TextIndex,
    /// How many sessions have text that is not indexed yet.
    pub behind: usize,
}

/// The sessions that have every term, anywhere in them.
pub struct Matches<'a> {
    lookup: &'a Lookup<'a>,
    rarest: &'a str,
    /// For each session, in order, its last row with the rarest term.
    rows: Vec<i64>,
}

impl Lookup<'_> {
    pub fn find<'a>(&'a self, query: &'a Query) -> rusqlite::Result<Matches<'a>> {
        let mut matching = self.database.prepare("SELECT rowid FROM pieces(?) ORDER BY rowid")?;
        let mut terms = Vec::new();
        for term in &query.0 {
            let mut rows: Vec<i64> = Vec::new();
            for row in matching.query_map([term], |row| row.get::<_, i64>(0))? {
                let row = row?;
                rows.pop_if(|last| *last >> PIECE_BITS == row >> PIECE_BITS);
                rows.push(row);
            }
            terms.push((term, rows));
        }
        terms.sort_by_key(|(_, rows)| rows.len());
        let (rarest, mut rows) = terms.remove(0);
        for (_, others) in terms {
            let mut sessions = others.into_iter().map(|row| row >> PIECE_BITS).peekable();
            rows.retain(|row| {
                while sessions.next_if(|number| *number < row >> PIECE_BITS).is_some() {}
                sessions.peek() == Some(&(row >> PIECE_BITS))
            });
        }
        Ok(Matches { lookup: self, rarest, rows })
    }
}

impl Matches<'_> {
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The row to take the session's snippet from, if it matches.
    pub fn row(&self, id: Uuid) -> Option<i64> {
        let number = self.lookup.indexed.number(id)?;
        self.rows.binary_search_by_key(&number, |row| row >> PIECE_BITS).ok().map(|at| self.rows[at])
    }

    pub fn snippets(&self, rows: &[i64]) -> rusqlite::Result<HashMap<i64, String>> {
        // Asking `pieces` again would read all the term's matches again, so the page gets a table of its own.
        let database = self.lookup.database;
        database.execute_batch(concat!("CREATE VIRTUAL TABLE temp.page USING fts5(", columns!(), ")"))?;
        database.execute(
            "INSERT INTO page (rowid, text) SELECT rowid, text FROM pieces WHERE rowid IN (SELECT value FROM json_each(?))",
            [acpd_json::to_string(&rows)],
        )?;
        let mut marked = database.prepare("SELECT rowid, highlight(page, 0, ?, '') FROM page(?)")?;
        let parameters = (MARK.to_string(), self.rarest);
        marked.query_map(parameters, |row| Ok((row.get(0)?, snippet(row.get_ref(1)?.as_str()?))))?.collect()
    }
}

/// One line around the first match.
fn snippet(marked: &str) -> String {
    let text = marked.replace(BREAK, "");
    let found = text.find(MARK).unwrap_or(0);
    let start = text[..found]
        .char_indices()
        .nth_back(BEFORE_MATCH)
        .map_or(0, |(at, _)| at + text[at..found].find(' ').unwrap_or(0));
    let line = preview(&text[start..].replace(MARK, ""), SNIPPET_CHARACTERS + 1);
    let (opening, closing) = (start > 0, line.chars().count() > SNIPPET_CHARACTERS);
    let dots = |is_cut| if is_cut { "…" } else { "" };
    format!("{}{}{}", dots(opening), preview(&line, SNIPPET_CHARACTERS), dots(closing))
}
