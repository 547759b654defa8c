//! A session's records in order, through the transcripts of its ancestors.

use std::ops::ControlFlow;

use uuid::Uuid;

use crate::payload::Kind;
use crate::reader::Reader;
use crate::{Error, Link, Record, Result, Store};

/// A cursor over a session's history. It follows a growing transcript as `grow_to` lets it.
pub struct History {
    store: Store,
    /// The ancestors that are still to be read, the oldest last.
    ancestors: Vec<Link>,
    inherited: Option<Reader>,
    own: Reader,
    after: u64,
}

impl History {
    /// Starts after the record `after`. `end` is how much of a live transcript its child has published.
    pub fn open(store: &Store, id: Uuid, after: u64, end: Option<u64>) -> Result<Self> {
        let mut own = store.reader(id)?;
        own.end = end.unwrap_or(own.end);
        let ancestors = store.ancestors(own.header()?.forked_from, after)?;
        own.seek_after(after)?;
        Ok(Self { store: store.clone(), ancestors, inherited: None, own, after })
    }

    /// The `seq` of the last record visited, or the one that the cursor was opened after.
    pub fn cursor(&self) -> u64 {
        self.after
    }

    pub fn grow_to(&mut self, end: u64) {
        self.own.end = end;
    }

    /// Shows `visit` each record until it breaks or none is left, and says which happened.
    pub fn visit(&mut self, mut visit: impl FnMut(&Record) -> ControlFlow<()>) -> Result<ControlFlow<()>> {
        loop {
            if self.inherited.is_none()
                && let Some(link) = self.ancestors.pop()
            {
                let mut reader = self.store.ancestor_reader(link)?;
                reader.seek_after(self.after)?;
                self.inherited = Some(reader);
            }
            let is_own = self.inherited.is_none();
            let after = &mut self.after;
            let flow = self.inherited.as_mut().unwrap_or(&mut self.own).visit(|record, _| {
                if record.kind == Kind::Header || !(is_own || record.kind.is_inherited()) {
                    return ControlFlow::Continue(());
                }
                *after = record.seq;
                visit(record)
            })?;
            if flow.is_break() || is_own {
                return Ok(flow);
            }
            self.inherited = None;
        }
    }

    /// Shows `visit` each record up to and including `last`.
    pub fn visit_through(mut self, last: u64, mut visit: impl FnMut(&Record)) -> Result<()> {
        let _ = self.visit(|record| {
            if record.seq <= last {
                visit(record);
            }
            if record.seq >= last { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        Ok(())
    }
}

impl Store {
    /// Shows `visit` one record of a session's history, if it is there.
    pub fn visit_record(&self, id: Uuid, seq: u64, visit: impl FnMut(&Record)) -> Result<()> {
        History::open(self, id, seq.saturating_sub(1), None)?.visit_through(seq, visit)
    }

    pub fn record<T>(&self, id: Uuid, seq: u64, read: impl Fn(&Record) -> Option<T>) -> Result<Option<T>> {
        let mut found = None;
        self.visit_record(id, seq, |record| found = read(record))?;
        Ok(found)
    }

    /// The cursor after which about `bytes` of history lead up to the record `last`: at least that record.
    pub fn rewind(&self, id: Uuid, last: u64, mut bytes: u64) -> Result<u64> {
        let mut link = Link { session_id: id, seq: last };
        loop {
            let mut reader = self.ancestor_reader(link)?;
            if reader.end > bytes {
                let first = reader.probe(reader.end - bytes)?.map_or(link.seq, |(seq, _)| seq);
                return Ok(first.saturating_sub(1));
            }
            bytes -= reader.end;
            reader.end = u64::MAX;
            match reader.header()?.forked_from {
                Some(parent) => link = Link { seq: parent.seq.min(link.seq), ..parent },
                None => return Ok(0),
            }
        }
    }

    /// The ancestors that hold records after `after`, the nearest first.
    pub(crate) fn ancestors(&self, mut next: Option<Link>, after: u64) -> Result<Vec<Link>> {
        let mut ancestors: Vec<Link> = Vec::new();
        while let Some(link) = next.filter(|link| link.seq > after) {
            if ancestors.last().is_some_and(|nearer| nearer.seq <= link.seq) {
                return Err(Error::Unreadable(format!("its history loops back through {}", link.session_id)));
            }
            ancestors.push(link);
            next = self.kept_reader(link.session_id)?.header()?.forked_from;
        }
        Ok(ancestors)
    }

    /// A reader that ends at the link's record.
    pub(crate) fn ancestor_reader(&self, link: Link) -> Result<Reader> {
        let mut reader = self.kept_reader(link.session_id)?;
        reader.end = reader.seek_after(link.seq)?;
        Ok(reader)
    }
}
