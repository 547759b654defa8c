//! All that a viewer shows of one session. Reading it starts no child and no agent.

use std::sync::Arc;

use acpd_json::{Object, Raw};
use acpd_rpc::{Result, wire};
use acpd_transcript::Record;
use acpd_transcript::payload::ContextRestored;
use uuid::Uuid;

use crate::Supervisor;
use crate::api::{Placement, SessionInfo};

wire! {
    pub struct SessionDetail {
        pub session: SessionInfo,
        /// The `modes`, `models` and `configOptions` of the agent, as of its latest process.
        pub state: Raw,
        /// How that process got the history.
        pub context_restored: Option<ContextRestored>,
        pub event_epoch: Uuid,
    }
}

impl Supervisor {
    pub async fn detail(self: &Arc<Self>, id: Uuid) -> Result<SessionDetail> {
        let (session, summary) = (self.info(id).await?, self.summary(id).await?);
        self.blocking(move |supervisor| {
            let (kept, groups) = (&summary.organization, supervisor.groups(&summary.workspace)?);
            let placement = Placement::new(kept.pinned_at, kept.group_id, &groups);
            Ok(SessionDetail {
                session: SessionInfo { placement: Some(placement), ..session },
                state: supervisor.store.agent_state(&summary),
                context_restored: summary.context.restored,
                event_epoch: summary.epoch,
            })
        })
        .await
    }

    /// The slash commands that the agent last offered, as a JSON array.
    pub async fn commands(self: &Arc<Self>, id: Uuid) -> Result<Raw> {
        let read = |record: &Record| {
            Object::or_empty(record.data).object("update").get("availableCommands").map(Raw::from_parsed)
        };
        let offered = match self.summary(id).await?.context.commands_seq {
            Some(seq) => self.blocking(move |supervisor| supervisor.store.record(id, seq, read)).await?,
            None => None,
        };
        Ok(offered.unwrap_or_else(|| Raw::from_parsed("[]")))
    }
}
