//! Reads the records of one file, in bounded memory, past any damage.

use std::fs::File;
use std::io;
use std::ops::{ControlFlow, Range};
use std::os::unix::fs::FileExt;

use serde::{Deserialize, Serialize};

use crate::payload::{Header, Kind};
use crate::{Error, FORMAT_VERSION, Record, Result, Summary};

const FIRST_READ: usize = 8 << 10;
const LARGEST_READ: usize = 256 << 10;
/// No record is this long, since no frame is. A longer line is damage, and is skipped in pieces.
const LONGEST_LINE: usize = 256 << 20;
const RECORD_START: &[u8] = br#"{"seq":"#;

/// Bytes that hold no record.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Damage {
    pub offset: u64,
    pub bytes: u64,
}

pub(crate) struct Reader {
    file: File,
    /// Nothing at or past this offset is read.
    pub end: u64,
    buffer: Vec<u8>,
    /// The file offset of `buffer[0]`.
    origin: u64,
    next: usize,
    read_size: usize,
    pub bytes_read: u64,
    /// Gathered only if set.
    pub damage: Option<Vec<Damage>>,
}

impl Reader {
    pub fn new(file: File) -> io::Result<Self> {
        let end = file.metadata()?.len();
        Ok(Self {
            file,
            end,
            buffer: Vec::new(),
            origin: 0,
            next: 0,
            read_size: FIRST_READ,
            bytes_read: 0,
            damage: None,
        })
    }

    /// The offset of the first byte that has not been visited.
    pub fn position(&self) -> u64 {
        self.origin + self.next as u64
    }

    pub fn seek(&mut self, offset: u64) {
        self.buffer.clear();
        (self.origin, self.next, self.read_size) = (offset, 0, FIRST_READ);
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// Shows `visit` each record and the offsets that it spans. After a break, reading goes on with the next.
    pub fn visit(
        &mut self,
        mut visit: impl FnMut(&Record, Range<u64>) -> ControlFlow<()>,
    ) -> io::Result<ControlFlow<()>> {
        let mut damage = self.damage.take();
        let flow = self.visit_all(|record, span| {
            let (offset, bytes) = (span.start, span.end - span.start);
            match (record, &mut damage) {
                (Some(record), _) => return visit(record, span),
                (None, Some(damage)) => match damage.last_mut() {
                    Some(last) if last.offset + last.bytes == offset => last.bytes += bytes,
                    _ => damage.push(Damage { offset, bytes }),
                },
                (None, None) => {}
            }
            ControlFlow::Continue(())
        });
        self.damage = damage;
        flow
    }

    /// Also shows the bytes that hold no record.
    pub fn visit_all(
        &mut self,
        mut visit: impl FnMut(Option<&Record>, Range<u64>) -> ControlFlow<()>,
    ) -> io::Result<ControlFlow<()>> {
        while let Some(line) = self.next_line()? {
            let (offset, bytes) = (self.origin + line.start as u64, &self.buffer[line.clone()]);
            let (record, length) = match parse(bytes) {
                Some(record) => (Some(record), bytes.len()),
                // Records that no branch needs are blanked when their session is deleted.
                None if bytes.iter().all(u8::is_ascii_whitespace) => continue,
                None => salvage(bytes),
            };
            self.next = line.start + length;
            if visit(record.as_ref(), offset..offset + length as u64).is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        if self.buffer.capacity() > 4 * LARGEST_READ {
            self.seek(self.position());
            self.buffer = Vec::new();
        }
        Ok(ControlFlow::Continue(()))
    }

    /// The next line with its line feed, or what is left before `end`.
    fn next_line(&mut self) -> io::Result<Option<Range<usize>>> {
        let mut searched = 0;
        loop {
            let pending = &self.buffer[self.next..];
            let found = memchr::memchr(b'\n', &pending[searched..]).map(|at| searched + at + 1);
            searched = pending.len();
            if found.is_some() || searched > LONGEST_LINE || !self.fill()? {
                let line = self.next..self.next + found.unwrap_or(searched);
                self.next = line.end;
                return Ok(Some(line).filter(|line| !line.is_empty()));
            }
        }
    }

    fn fill(&mut self) -> io::Result<bool> {
        self.buffer.drain(..self.next);
        (self.origin, self.next) = (self.position(), 0);
        let held = self.buffer.len();
        let from = self.origin + held as u64;
        let wanted = self.end.saturating_sub(from).min(self.read_size as u64) as usize;
        if wanted == 0 {
            return Ok(false);
        }
        self.read_size = (self.read_size * 2).min(LARGEST_READ);
        self.buffer.resize(held + wanted, 0);
        let read = self.file.read_at(&mut self.buffer[held..], from);
        self.buffer.truncate(held + read.as_ref().map_or(0, |read| *read));
        self.bytes_read += (self.buffer.len() - held) as u64;
        Ok(read? > 0)
    }

    /// Moves to the first line that starts at or after `offset`.
    pub fn seek_line(&mut self, offset: u64) -> io::Result<()> {
        self.seek(offset.saturating_sub(1));
        if offset > 0 {
            self.next_line()?;
        }
        Ok(())
    }

    /// The `seq` and offset of the first record on a line that starts at or after `offset`.
    pub fn probe(&mut self, offset: u64) -> io::Result<Option<(u64, u64)>> {
        self.seek_line(offset)?;
        let mut found = None;
        let _ = self.visit(|record, span| {
            found = Some((record.seq, span.start));
            ControlFlow::Break(())
        })?;
        Ok(found)
    }

    /// Moves to just after the last record whose number is at most `seq`, by bisection.
    pub fn seek_after(&mut self, seq: u64) -> io::Result<u64> {
        let (mut low, mut high) = (0, self.end);
        while high - low > 2 * FIRST_READ as u64 {
            let middle = low.midpoint(high);
            match self.probe(middle)? {
                Some((found, offset)) if found <= seq && offset < high => low = offset,
                _ => high = middle,
            }
        }
        self.seek(low);
        let _ = self.visit(|record, span| {
            if record.seq > seq {
                return ControlFlow::Break(());
            }
            low = span.end;
            ControlFlow::Continue(())
        })?;
        self.seek(low);
        Ok(low)
    }

    /// The summary of an empty session, from line 1.
    pub fn header(&mut self) -> Result<Summary> {
        self.seek(0);
        let line = self.next_line()?.ok_or_else(|| Error::Unreadable("the file is empty".into()))?;
        let line = String::from_utf8_lossy(&self.buffer[line]);
        // Every version keeps its number here, whatever else changes.
        let version = acpd_json::Object::or_empty(&line).object("data").read("version");
        if let Some(version) = version.filter(|version| *version > FORMAT_VERSION) {
            return Err(Error::NewerFormat(version));
        }
        let summary =
            parse(line.as_bytes()).and_then(|record| Some(Summary::new(record.read::<Header>()?, &record)));
        summary.ok_or_else(|| Error::Unreadable("line 1 is not an acpd header".into()))
    }

    /// Folds the records before `end`, starting from the last checkpoint among them.
    /// Also gives the offsets from that checkpoint to the end of the last record.
    pub fn summary(&mut self) -> Result<(Summary, Range<u64>)> {
        let empty = self.header()?;
        let body = self.position();
        let mut window = 2 * FIRST_READ as u64;
        loop {
            let from = self.end.saturating_sub(window).max(body);
            let mut summary = (from == body).then(|| empty.clone());
            let mut folded = body..body;
            self.seek_line(from)?;
            let _ = self.visit(|record, span| {
                if record.kind == Kind::Checkpoint && summary.is_none() {
                    summary = record.read();
                }
                if record.kind == Kind::Checkpoint {
                    folded.start = span.start;
                }
                if let Some(summary) = &mut summary {
                    summary.apply(record);
                }
                folded.end = span.end;
                ControlFlow::Continue(())
            })?;
            match summary {
                Some(summary) => return Ok((summary, folded)),
                None => window *= 4,
            }
        }
    }
}

fn parse(line: &[u8]) -> Option<Record<'_>> {
    serde_json::from_str(std::str::from_utf8(line).ok()?).ok()
}

/// Damage that takes a line feed with it joins whole records to the bad bytes.
/// Gives the first piece of such a line, and its length.
fn salvage(line: &[u8]) -> (Option<Record<'_>>, usize) {
    if let Some((record, length)) = leading_record(line) {
        return (Some(record), length);
    }
    // A payload may hold what looks like a record. That one has JSON beside it, and cannot end the line.
    let stands_alone = |at: &usize| {
        leading_record(&line[*at..]).is_some_and(|(_, length)| {
            let (before, after) = (line[..*at].trim_ascii_end(), line[at + length..].trim_ascii_start());
            let is_nested = matches!(before.last(), Some(b':' | b'[' | b','))
                || matches!(after.first(), Some(b',' | b']' | b'}'));
            !is_nested || (after.is_empty() && line.ends_with(b"\n"))
        })
    };
    let mut starts = memchr::memmem::find_iter(line, RECORD_START).filter(|at| *at > 0).take(64);
    (None, starts.find(stands_alone).unwrap_or(line.len()))
}

fn leading_record(bytes: &[u8]) -> Option<(Record<'_>, usize)> {
    let mut records = serde_json::Deserializer::from_slice(bytes).into_iter();
    Some((records.next()?.ok()?, records.byte_offset()))
}
