//! Asks the full-text table.

use std::collections::HashMap;

use acpd_transcript::update::preview;
use rusqlite::Connection;
use uuid::Uuid;

use super::pieces::PIECE_BITS;
use super::text::TextIndex;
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
        rows.retain(|row| terms.iter().all(|(_, others)| row_of(others, row >> PIECE_BITS).is_some()));
        Ok(Matches { lookup: self, rarest, rows })
    }
}

impl Matches<'_> {
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The row to take the session's snippet from, if it matches.
    pub fn row(&self, id: Uuid) -> Option<i64> {
        row_of(&self.rows, self.lookup.indexed.number(id)?)
    }

    pub fn snippets(&self, rows: &[i64]) -> rusqlite::Result<HashMap<i64, String>> {
        // The plus makes this one pass over the term's rows. A lookup for each would merge its prefixes anew.
        let mut marked = self.lookup.database.prepare(
            "SELECT rowid, highlight(pieces, 0, ?, '') FROM pieces(?)
             WHERE rowid BETWEEN ? AND ? AND +rowid IN (SELECT value FROM json_each(?))",
        )?;
        let (first, last) = (rows.iter().min().unwrap_or(&0), rows.iter().max().unwrap_or(&0));
        let parameters = (MARK.to_string(), self.rarest, first, last, acpd_json::to_string(&rows));
        marked.query_map(parameters, |row| Ok((row.get(0)?, snippet(row.get_ref(1)?.as_str()?))))?.collect()
    }
}

fn row_of(rows: &[i64], number: i64) -> Option<i64> {
    rows.binary_search_by_key(&number, |row| row >> PIECE_BITS).ok().map(|at| rows[at])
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
