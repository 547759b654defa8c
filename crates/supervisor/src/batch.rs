//! One change to several sessions, each of which succeeds or fails by itself.

use std::collections::HashSet;
use std::sync::Arc;

use acpd_rpc::{Code, Fault, Result};
use uuid::Uuid;

use crate::api::{Batch, SessionFault};
use crate::{Supervisor, joined};

impl Batch {
    pub const LARGEST: usize = 100;

    /// The first failure, if there was one.
    pub fn into_result(self) -> Result<()> {
        let errors = self.errors.into_iter().map(|failed| Fault::new(failed.code, failed.error));
        errors.chain(self.not_found.into_iter().map(Fault::session_not_found)).next().map_or(Ok(()), Err)
    }
}

impl Supervisor {
    /// `change` runs under the session's lock, and says whether it changed anything.
    pub(crate) async fn batch<F>(
        self: &Arc<Self>,
        mut ids: Vec<String>,
        change: impl Fn(Arc<Self>, Uuid) -> F,
    ) -> Result<Batch>
    where
        F: Future<Output = Result<bool>> + Send + 'static,
    {
        if !(1..=Batch::LARGEST).contains(&ids.len()) {
            return Err(Fault::new(
                Code::InvalidRequest,
                format!("sessionIds must hold 1 to {} ids", Batch::LARGEST),
            ));
        }
        let mut seen = HashSet::new();
        ids.retain(|id| seen.insert(id.clone()));
        let start = |id: &String| {
            let (supervisor, change) =
                (self.clone(), acpd_rpc::session_id(id).map(|id| (id, change(self.clone(), id))));
            joined(tokio::spawn(async move {
                let (id, change) = change?;
                let _session = supervisor.sessions.lock(id).await;
                change.await
            }))
        };
        let changing: Vec<_> = ids.iter().map(start).collect();
        let mut batch = Batch::default();
        for (outcome, session_id) in futures_util::future::join_all(changing).await.into_iter().zip(ids) {
            match outcome {
                Ok(true) => batch.changed.push(session_id),
                Ok(false) => batch.unchanged.push(session_id),
                Err(fault) if fault.code == Code::SessionNotFound => batch.not_found.push(session_id),
                Err(fault) => {
                    batch.errors.push(SessionFault { session_id, error: fault.message, code: fault.code })
                }
            }
        }
        Ok(batch)
    }
}
