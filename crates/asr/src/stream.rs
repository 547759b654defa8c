//! One session's ASR stream, a piece at a time, so that its size does not matter.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use acpd_transcript::{Piece, Scan, Store};
use uuid::Uuid;

use crate::convert::Converter;
use crate::receipt::{Acquisition, Reading};
use crate::{Policy, Result};

const PIECE: usize = 128 << 10;

pub struct Stream {
    pub(crate) scan: Scan,
    converter: Converter,
    /// What it took to find where a branch's copied records end.
    bytes_read_first: u64,
    converted_bytes: u64,
    is_deleted: bool,
}

impl Stream {
    /// How long a follower waits between calls of `refresh`.
    pub const POLL: Duration = Duration::from_millis(40);

    /// Needs no supervisor, and takes nothing from a live session's child.
    pub fn open(store: &Store, id: Uuid, policy: Arc<Policy>) -> Result<Self> {
        let scan = Scan::open(store, id)?;
        let (mut copied_through, mut bytes_read_first) = (None, 0);
        // The header names the last inherited record, which only converting them can tell.
        if !scan.ancestors.is_empty() {
            let mut ahead = Scan::open(store, id)?;
            let mut converter = Converter::new(&ahead, policy.clone(), None);
            let _ = ahead.visit(|piece| {
                let is_end = matches!(piece, Piece::BranchPoint { is_last: true });
                converter.read(piece);
                converter.out.text.clear();
                if is_end { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            })?;
            copied_through = Some(converter.out.last_id).filter(|_| converter.out.records > 1);
            bytes_read_first = ahead.bytes_read();
        }
        let converter = Converter::new(&scan, policy, copied_through.as_deref());
        Ok(Self { scan, converter, bytes_read_first, converted_bytes: 0, is_deleted: false })
    }

    /// The next whole lines, or `None` once all that is stored has been given.
    pub fn next_piece(&mut self) -> Result<Option<&str>> {
        let Self { scan, converter, .. } = self;
        if self.converted_bytes > 0 {
            converter.out.text.clear();
            converter.out.text.shrink_to(16 * PIECE);
        }
        let flow = scan.visit(|piece| {
            converter.read(piece);
            if converter.out.text.len() < PIECE { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        if flow.is_continue() && !scan.is_live {
            converter.settle(if self.is_deleted { 0 } else { scan.length().saturating_sub(scan.boundary()) });
        }
        self.converted_bytes += converter.out.text.len() as u64;
        Ok(Some(&*converter.out.text).filter(|text| !text.is_empty()))
    }

    /// After `None` from `next_piece`, looks for more without waiting. Gives false if the session is deleted.
    pub fn refresh(&mut self) -> Result<bool> {
        if self.is_deleted {
            return Ok(false);
        }
        self.is_deleted = !self.scan.refresh()?;
        Ok(true)
    }

    /// Whether the session's end, if nothing else, would add records.
    pub(crate) fn holds_back(&self) -> bool {
        self.scan.is_live && (self.converter.holds_back() || self.scan.length() > self.scan.boundary())
    }

    /// What has been read and given so far.
    pub fn reading(&self) -> Reading {
        Reading {
            session_id: self.scan.header.session_id,
            acquisition: if self.scan.is_live { Acquisition::Live } else { Acquisition::Quiescent },
            length: self.scan.length(),
            boundary: self.scan.boundary(),
            source_bytes_read: self.bytes_read_first + self.scan.bytes_read(),
            converted_bytes: self.converted_bytes,
            record_count: self.converter.out.records,
            call_ids: self.converter.known_calls() as u64,
        }
    }
}
