//! A live session's records, from any cursor, at the reader's own pace.

use std::ops::ControlFlow;
use std::sync::Arc;

use acpd_rpc::control::Status;
use acpd_rpc::{Fault, Result};
use acpd_transcript::{History, Record, Store};
use tokio::sync::watch;
use uuid::Uuid;

use crate::Supervisor;
use crate::children::Child;

/// The child only says how far the transcript has grown, so a slow follower costs it nothing.
pub struct Follower {
    child: Arc<Child>,
    changes: watch::Receiver<Option<Arc<Status>>>,
    /// What `read` reads up to.
    pub status: Arc<Status>,
    history: History,
    store: Store,
}

impl Supervisor {
    /// `start` picks the record to start after, given where the session is.
    pub async fn follow(self: &Arc<Self>, id: Uuid, start: impl FnOnce(&Status) -> u64) -> Result<Follower> {
        let child = self.live(id).await?;
        self.catch_up(&child).await;
        let mut changes = child.status.clone();
        let status = changes.borrow_and_update().clone().ok_or_else(|| Fault::not_live(id))?;
        let (after, end) = (start(&status), status.end);
        let history =
            self.blocking(move |supervisor| History::open(&supervisor.store, id, after, Some(end))).await?;
        Ok(Follower { child, changes, status, history, store: self.store.clone() })
    }
}

impl Follower {
    pub fn read(&mut self, visit: impl FnMut(&Record) -> ControlFlow<()>) -> Result<ControlFlow<()>> {
        Ok(self.history.visit(visit)?)
    }

    /// Shows `visit` one record, wherever the follower is.
    pub fn record(&self, seq: u64, visit: impl FnMut(&Record)) -> Result<()> {
        Ok(self.store.visit_record(self.child.id, seq, visit)?)
    }

    /// Waits until the session has changed. Gives false once its child is gone and nothing more will come.
    pub async fn changed(&mut self) -> bool {
        let has_changed = tokio::select! {
            biased;
            changed = self.changes.changed() => changed.is_ok(),
            () = self.child.client.closed() => false,
        };
        let status = self.changes.borrow_and_update().clone().filter(|_| has_changed);
        status.inspect(|status| self.history.grow_to(status.end)).map(|status| self.status = status).is_some()
    }
}
