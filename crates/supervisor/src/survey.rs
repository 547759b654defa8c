//! What is known of sessions at this moment: of all of them, or of one.

use std::sync::Arc;

use acpd_rpc::control::Status;
use acpd_rpc::{Code, Fault, Result};
use acpd_transcript::Summary;
use uuid::Uuid;

use crate::Supervisor;
use crate::api::SessionInfo;
use crate::catalog::Catalog;

/// More changes than this are saved before a survey returns, since a command may be about to exit.
const MOST_UNSAVED: usize = 256;

impl Supervisor {
    /// Brings the catalog up to date, and looks at it.
    pub(crate) async fn survey<T: Send + 'static>(
        self: &Arc<Self>,
        look: impl FnOnce(&Catalog) -> T + Send + 'static,
    ) -> Result<T> {
        self.discover().await;
        futures_util::future::join_all(self.live_children().iter().map(|child| self.catch_up(child))).await;
        self.blocking(|supervisor| {
            let mut catalog = supervisor.catalog.lock();
            let unsaved = catalog.unsaved.len();
            supervisor.reconcile(&mut catalog)?;
            let (seen, changes) = (look(&catalog), catalog.unsaved.len() - unsaved);
            drop(catalog);
            if changes > MOST_UNSAVED {
                supervisor.index.save_listings(&supervisor.catalog);
            }
            if changes > 0 {
                supervisor.index.has_work.notify_one();
            }
            Ok(seen)
        })
        .await
    }

    fn reconcile(&self, catalog: &mut Catalog) -> Result<()> {
        // Before the files: a session that stops being live has then already written all that it will.
        let (dead, children): (Vec<_>, Vec<_>) =
            self.children.lock().values().cloned().partition(|child| child.client.is_closed());
        let live = children.iter().filter_map(|child| Some((child.id, child.status()?))).collect();
        let ended = std::mem::take(&mut *self.ended.lock());
        let ended = ended.into_iter().chain(dead.iter().map(|child| child.id));
        catalog.reconcile(&self.store, live, ended, || self.index.load_listings())?;
        catalog.held =
            self.children.lock().keys().copied().chain(children.iter().map(|child| child.id)).collect();
        Ok(())
    }

    /// The summary of one session, live or stored.
    pub async fn summary(self: &Arc<Self>, id: Uuid) -> Result<Summary> {
        Ok(self.snapshot(id).await?.summary)
    }

    /// A session's summary, and how much of its transcript that covers.
    pub(crate) async fn snapshot(self: &Arc<Self>, id: Uuid) -> Result<Status> {
        match self.live_status(id).await {
            Err(fault) if fault.code == Code::SessionNotFound => {}
            live => return live.map(Arc::unwrap_or_clone),
        }
        let (summary, end) = self.blocking(move |supervisor| supervisor.store.summary(id)).await?;
        Ok(Status { summary, end, client_count: 0, storage_error: None, is_asleep: true })
    }

    pub async fn live_status(self: &Arc<Self>, id: Uuid) -> Result<Arc<Status>> {
        let child = self.live(id).await?;
        self.catch_up(&child).await;
        child.live_status().ok_or_else(|| Fault::not_live(id))
    }

    /// A live session, with its open requests in full.
    pub async fn status(self: &Arc<Self>, id: Uuid) -> Result<SessionInfo> {
        let status = self.live_status(id).await?;
        let mut info = SessionInfo::live(&status);
        for interaction in &mut info.pending_interactions {
            let read = |record: &acpd_transcript::Record| Some(acpd_json::Raw::from_parsed(record.data));
            interaction.request = self.store.record(id, interaction.event_id, read)?;
        }
        Ok(info)
    }

    /// A session, live or stored.
    pub async fn info(self: &Arc<Self>, id: Uuid) -> Result<SessionInfo> {
        match self.status(id).await {
            Err(fault) if fault.code == Code::SessionNotFound => {
                Ok(SessionInfo::new(&self.summary(id).await?, None))
            }
            live => live,
        }
    }
}
