//! Bounded pieces of a session's history, live or stored.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::Arc;

use acpd_rpc::control::Status;
use acpd_rpc::{Code, Fault, Result};
use acpd_transcript::{History, Record, Summary};
use uuid::Uuid;

use crate::Supervisor;

/// About the most transcript that one page, or one load, gives. A larger record comes alone.
pub const PAGE_BYTES: u64 = 4 << 20;

pub struct Page {
    pub summary: Summary,
    /// Oldest first, as `render` gave them.
    pub items: Vec<String>,
    /// Goes on in the same direction.
    pub next_cursor: Option<String>,
}

impl Supervisor {
    /// With no cursor, pages go forward from the start. A cursor from `newest` goes backward.
    pub async fn page(
        self: &Arc<Self>,
        id: Uuid,
        cursor: Option<String>,
        limit: usize,
        render: impl FnMut(&Record) -> Option<String> + Send + 'static,
    ) -> Result<Page> {
        let snapshot = self.active(id).await?;
        let invalid =
            || Fault::new(Code::InvalidTranscriptCursor, "the cursor is not one that this session gave");
        let cursor = cursor.unwrap_or_else(|| "after-0".into());
        let (direction, seq) = cursor.split_once('-').ok_or_else(invalid)?;
        let seq = seq.parse().ok().filter(|seq| *seq <= snapshot.summary.last_seq).ok_or_else(invalid)?;
        match direction {
            "after" => {
                self.blocking(move |supervisor| supervisor.forward(snapshot, seq, limit, render)).await
            }
            "through" => {
                self.blocking(move |supervisor| supervisor.backward(snapshot, seq, PAGE_BYTES, limit, render))
                    .await
            }
            _ => Err(invalid()),
        }
    }

    /// About the last `bytes` of the history that a status covers.
    pub async fn newest(
        self: &Arc<Self>,
        status: Status,
        bytes: u64,
        render: impl FnMut(&Record) -> Option<String> + Send + 'static,
    ) -> Result<Page> {
        let last = status.summary.last_seq;
        self.blocking(move |supervisor| supervisor.backward(status, last, bytes, usize::MAX, render)).await
    }

    /// About `bytes` of the history before an event, or of its end. An archived session can be read so too.
    pub async fn earlier(
        self: &Arc<Self>,
        id: Uuid,
        before: Option<u64>,
        bytes: u64,
        render: impl FnMut(&Record) -> Option<String> + Send + 'static,
    ) -> Result<Page> {
        let status = self.snapshot(id).await?;
        let last = status.summary.last_seq.min(before.unwrap_or(u64::MAX).saturating_sub(1));
        let bytes = bytes.min(PAGE_BYTES);
        self.blocking(move |supervisor| supervisor.backward(status, last, bytes, usize::MAX, render)).await
    }

    fn forward(
        &self,
        status: Status,
        after: u64,
        limit: usize,
        mut render: impl FnMut(&Record) -> Option<String>,
    ) -> Result<Page> {
        let (mut items, mut bytes, mut last) = (Vec::new(), 0, after);
        let flow = History::open(&self.store, status.summary.session_id, after, Some(status.end))?.visit(
            |record| {
                if let Some(item) = render(record) {
                    bytes += item.len() as u64;
                    if items.len() == limit || (bytes > PAGE_BYTES && !items.is_empty()) {
                        return ControlFlow::Break(());
                    }
                    items.push(item);
                }
                last = record.seq;
                ControlFlow::Continue(())
            },
        )?;
        Ok(Page {
            summary: status.summary,
            items,
            next_cursor: flow.is_break().then(|| format!("after-{last}")),
        })
    }

    fn backward(
        &self,
        status: Status,
        last: u64,
        bytes: u64,
        limit: usize,
        mut render: impl FnMut(&Record) -> Option<String>,
    ) -> Result<Page> {
        let id = status.summary.session_id;
        let mut rest = self.store.rewind(id, last, bytes)?;
        let mut items = VecDeque::new();
        History::open(&self.store, id, rest, Some(status.end))?.visit_through(last, |record| {
            items.extend(render(record).map(|item| (record.seq, item)));
            if items.len() > limit {
                rest = items.pop_front().map_or(rest, |(seq, _)| seq);
            }
        })?;
        let items = items.into_iter().map(|(_, item)| item).collect();
        Ok(Page {
            summary: status.summary,
            items,
            next_cursor: (rest > 0).then(|| format!("through-{rest}")),
        })
    }
}
