//! A session's whole history with its holes, for readers that must say what is missing and need no child.

use std::fs::File;
use std::ops::{ControlFlow, Range};
use std::os::unix::fs::MetadataExt;

use uuid::Uuid;

use crate::payload::{Header, Kind};
use crate::reader::Reader;
use crate::store::named;
use crate::writer::SEQ_GAP_AFTER_LOSS;
use crate::{Error, Link, Record, Result, Store, Summary};

pub struct Scan {
    store: Store,
    pub header: Header,
    /// The fold of the header and the identity records that follow it.
    pub head: Summary,
    /// Whether a child held the session when its length was taken.
    pub is_live: bool,
    /// Where the earlier history is stored, the oldest last.
    pub ancestors: Vec<Link>,
    unread_ancestors: usize,
    inherited: Option<Reader>,
    inherited_bytes: u64,
    own: Reader,
    last_seq: u64,
    loss: Option<Loss>,
    /// The span, number and time of the last record that was read from the session's own file.
    last_own: (Range<u64>, u64, i64),
}

pub enum Piece<'a> {
    /// A record, and what is missing just before it.
    Record(&'a Record<'a>, Option<Loss>),
    /// The end of what comes from one ancestor.
    BranchPoint { is_last: bool },
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Loss {
    pub damaged_bytes: u64,
    /// How many numbers no record has.
    pub records: u64,
    /// The machine went down with the session open, so records may be gone, and nobody knows how many.
    pub is_power_cut: bool,
}

impl Scan {
    /// Reads as far as the file goes now.
    pub fn open(store: &Store, id: Uuid) -> Result<Self> {
        let stored = store.if_unlocked(id, || store.reader(id));
        let is_live = stored.is_none();
        let mut own = stored.unwrap_or_else(|| store.reader(id))?;
        let mut head = named(id, own.header()?)?;
        let mut header = None;
        own.seek(0);
        let _ = own.visit(|record, span| {
            match record.kind {
                Kind::Header if header.is_none() => header = record.read::<Header>().zip(Some(span)),
                Kind::ParentSession | Kind::SessionSource => head.apply(record),
                _ => return ControlFlow::Break(()),
            }
            ControlFlow::Continue(())
        })?;
        let (header, span) = header.ok_or_else(|| Error::Unreadable("line 1 is not UTF-8".into()))?;
        own.seek(span.end);
        let ancestors = store.ancestors(header.forked_from, 0)?;
        Ok(Self {
            store: store.clone(),
            last_own: (span, head.base_seq(), head.created_at),
            unread_ancestors: ancestors.len(),
            header,
            head,
            is_live,
            ancestors,
            inherited: None,
            inherited_bytes: 0,
            own,
            last_seq: 0,
            loss: None,
        })
    }

    /// The offset in the session's own file up to which whole records were read.
    pub fn boundary(&self) -> u64 {
        self.last_own.0.end
    }

    /// The length of the session's own file when it was last looked at.
    pub fn length(&self) -> u64 {
        self.own.end
    }

    pub fn bytes_read(&self) -> u64 {
        self.own.bytes_read + self.inherited_bytes + self.inherited.as_ref().map_or(0, |file| file.bytes_read)
    }

    /// Shows `visit` each piece until it breaks or none is left, and says which happened.
    pub fn visit(&mut self, mut visit: impl FnMut(Piece) -> ControlFlow<()>) -> Result<ControlFlow<()>> {
        loop {
            let link = self.unread_ancestors.checked_sub(1).map(|at| self.ancestors[at]);
            if let (Some(link), None) = (link, &self.inherited) {
                let mut reader = self.store.ancestor_reader(link)?;
                reader.seek(0);
                self.inherited = Some(reader);
            }
            // A deleted session has lost, on purpose, the records that its branches do not see.
            let is_whole = link.is_none_or(|link| self.store.path(link.session_id).exists());
            let Self { last_seq, loss, last_own, .. } = self;
            let flow = self.inherited.as_mut().unwrap_or(&mut self.own).visit_all(|record, span| {
                let Some(record) = record else {
                    loss.get_or_insert_default().damaged_bytes += span.end - span.start;
                    return ControlFlow::Continue(());
                };
                match record.seq.saturating_sub(*last_seq).saturating_sub(1) {
                    SEQ_GAP_AFTER_LOSS.. => loss.get_or_insert_default().is_power_cut = true,
                    skipped @ 1.. if is_whole => loss.get_or_insert_default().records += skipped,
                    _ => {}
                }
                *last_seq = record.seq;
                match link {
                    None => *last_own = (span, record.seq, record.time),
                    Some(_) if record.kind.is_inherited() => {}
                    Some(_) => return ControlFlow::Continue(()),
                }
                visit(Piece::Record(record, loss.take()))
            })?;
            let Some(link) = link.filter(|_| flow.is_continue()) else {
                if flow.is_continue() {
                    // What follows the last record may be the start of the next.
                    self.own.seek(self.boundary());
                    self.loss = None;
                }
                return Ok(flow);
            };
            if is_whole && self.last_seq < link.seq {
                self.loss.get_or_insert_default().records += link.seq - self.last_seq;
            }
            self.inherited_bytes += self.inherited.take().map_or(0, |file| file.bytes_read);
            (self.last_seq, self.unread_ancestors) = (link.seq, self.unread_ancestors - 1);
            if visit(Piece::BranchPoint { is_last: self.unread_ancestors == 0 }).is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
    }

    /// Looks at the file again, once all has been visited, and says whether the session still exists.
    /// It is an error if what was read is no longer there.
    pub fn refresh(&mut self) -> Result<bool> {
        let (id, before) = (self.header.session_id, (self.own.end, self.is_live));
        let stored = self.store.if_unlocked(id, || self.own.file().metadata());
        self.is_live = stored.is_none();
        let file = stored.unwrap_or_else(|| self.own.file().metadata())?;
        let named = self.store.path(id).metadata().ok();
        let is_same_file = named.as_ref().is_none_or(|named| named.ino() == file.ino());
        self.own.end = file.len();
        if named.is_some() && is_same_file && before == (self.own.end, self.is_live) {
            return Ok(true);
        }
        let (span, seq, time) = self.last_own.clone();
        let mut found = None;
        self.own.seek(span.start);
        let _ = self.own.visit(|record, span| {
            found = Some((span, record.seq, record.time));
            ControlFlow::Break(())
        })?;
        match found
            .filter(|found| is_same_file && (found.0.start, found.1, found.2) == (span.start, seq, time))
        {
            // It may have gained its line feed.
            Some(found) => self.last_own = found,
            None if named.is_none() => self.own.end = span.end,
            None => return Err(Error::Unreadable("it was rewritten while it was followed".into())),
        }
        self.own.seek(self.boundary());
        Ok(named.is_some())
    }

    /// The stored bytes that were visited: whose each file is, and how much of it counts.
    pub fn files(&self) -> Result<Vec<(Uuid, File, u64)>> {
        let mut files = vec![(self.header.session_id, self.own.file().try_clone()?, self.boundary())];
        for link in &self.ancestors {
            let reader = self.store.ancestor_reader(*link)?;
            files.push((link.session_id, reader.file().try_clone()?, reader.end));
        }
        Ok(files)
    }
}

impl Store {
    /// The time of a transcript's last record, and how many bytes it took to find.
    pub fn last_time(&self, id: Uuid) -> Result<(Option<i64>, u64)> {
        let (mut reader, mut time, mut window) = (self.reader(id)?, None, 4 << 10);
        loop {
            let from = reader.end.saturating_sub(window);
            reader.seek_line(from)?;
            let _ = reader.visit(|record, _| {
                time = Some(record.time);
                ControlFlow::Continue(())
            })?;
            if time.is_some() || from == 0 {
                return Ok((time, reader.bytes_read));
            }
            window *= 8;
        }
    }
}
