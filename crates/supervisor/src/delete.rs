//! Deleting sessions, and leaving their branches whole.

use std::sync::Arc;

use acpd_rpc::control::Close;
use acpd_rpc::{Fault, Result};
use acpd_transcript::Link;
use acpd_transcript::payload::CloseReason;
use uuid::Uuid;

use crate::api::Batch;
use crate::{Supervisor, joined};

impl Supervisor {
    /// Closes the sessions that are live, and removes all that no branch needs.
    pub async fn delete(self: &Arc<Self>, ids: Vec<String>) -> Result<Batch> {
        let supervisor = self.clone();
        joined(tokio::spawn(async move {
            let remove =
                |supervisor: Arc<Self>, id| async move { supervisor.remove(id).await.map(|()| true) };
            let batch = supervisor.batch(ids, remove).await?;
            // A delete that failed may have got as far as the transcript.
            if !(batch.changed.is_empty() && batch.errors.is_empty()) {
                supervisor.purge_index().await?;
            }
            Ok(batch)
        }))
        .await
    }

    /// The caller holds the session's lock.
    pub(crate) async fn remove(self: &Arc<Self>, id: Uuid) -> Result<()> {
        if let Some(child) = self.find(id).await? {
            // What it could not save no longer matters.
            let _ = child.close(Close { reason: CloseReason::ClientClose, client_id: None }).await;
            self.forget(&child);
        }
        let _lineage = self.lineage.write().await;
        let links = self.links(Some(id)).await?;
        self.blocking(move |supervisor| {
            let store = &supervisor.store;
            let is_parent = !links.as_ref().is_ok_and(|links| links.iter().all(|link| link.session_id != id));
            store.delete(id, is_parent || store.has_retained().map_err(Fault::storage)?)?;
            let _ = std::fs::remove_file(supervisor.home.log(id));
            tracing::info!(session = %id, "session deleted");
            Ok(store.prune(links?)?)
        })
        .await
    }

    /// Finds the children of earlier supervisors, reads the transcripts, and finishes any delete that a crash cut short.
    pub async fn recover(self: &Arc<Self>) -> Result<()> {
        self.survey(|_| ()).await?;
        if !self.store.has_retained().map_err(Fault::storage)? {
            return Ok(());
        }
        let _lineage = self.lineage.write().await;
        let links = self.links(None).await??;
        Ok(self.blocking(|supervisor| supervisor.store.prune(links)).await?)
    }

    /// Where every session but `except` branched from, if that can be known.
    async fn links(self: &Arc<Self>, except: Option<Uuid>) -> Result<Result<Vec<Link>>> {
        self.survey(move |catalog| {
            if let Some((file, Fault { code, message, .. })) = catalog.hidden_branch() {
                let kept = "deleted sessions are unlisted, but their text stays in the retained folder";
                let why = format!("{} may be a branch of one, and cannot be read: {message}", file.display());
                return Err(Fault::new(*code, format!("{kept}, since {why}")));
            }
            let others = catalog.listings().filter(|listing| Some(listing.id) != except);
            Ok(others.filter_map(|listing| listing.forked_from).collect())
        })
        .await
    }
}
