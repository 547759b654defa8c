//! Archiving, pinning and grouping. Each is a record that the session's child writes.

use std::sync::Arc;

use acpd_rpc::control::{Close, Organize, Status};
use acpd_rpc::{Code, Fault, Result, present, wire};
use acpd_transcript::payload::{CloseReason, Organization};
use uuid::Uuid;

use crate::Supervisor;
use crate::api::{Batch, Placement, Time};
use crate::groups::Group;

wire! {
    pub struct Reorganize {
        #[serde(default, deserialize_with = "present")]
        pub is_pinned: Option<bool>,
        /// `null` takes the session out of its group.
        #[serde(default, deserialize_with = "present")]
        pub group_id: Option<Option<String>>,
    }

    pub struct Organized {
        pub session_id: Uuid,
        #[serde(flatten)]
        pub placement: Placement,
        pub updated_at: Time,
    }
}

impl Placement {
    /// A session whose group has been deleted is in none.
    pub(crate) fn new(pinned_at: Option<i64>, group_id: Option<Uuid>, groups: &[Group]) -> Self {
        let group = groups.iter().find(|group| Some(group.id) == group_id);
        Self {
            is_pinned: pinned_at.is_some(),
            pinned_at: pinned_at.map(Time::from_millis),
            group_id: group.map(|group| group.id),
            color: group.map(|group| group.color.clone()),
        }
    }
}

impl Supervisor {
    /// A session that is not archived.
    pub(crate) async fn active(self: &Arc<Self>, id: Uuid) -> Result<Status> {
        Some(self.snapshot(id).await?).filter(|status| !status.summary.organization.archived).ok_or_else(
            || {
                Fault::new(Code::SessionArchived, format!("session {id} is archived; unarchive it first"))
                    .with("sessionId", id.to_string())
            },
        )
    }

    /// Archiving closes a live session.
    pub async fn archive(self: &Arc<Self>, ids: Vec<String>, archived: bool) -> Result<Batch> {
        let change = move |supervisor: Arc<Self>, id| async move {
            let organization = supervisor.summary(id).await?.organization;
            if organization.archived == archived {
                return Ok(false);
            }
            let (child, was_live) = supervisor.wake(id).await?;
            let saved =
                child.call(&Organize { organization: Organization { archived, ..organization } }).await;
            if !was_live || (archived && saved.is_ok()) {
                child.close(Close { reason: CloseReason::ClientClose, client_id: None }).await?;
            }
            saved.map(|_| true)
        };
        self.batch(ids, change).await
    }

    pub async fn organize(
        self: &Arc<Self>,
        id: Uuid,
        Reorganize { is_pinned, group_id }: Reorganize,
    ) -> Result<Organized> {
        if is_pinned.is_none() && group_id.is_none() {
            return Err(Fault::new(Code::InvalidSessionOrganization, "give isPinned, groupId or both"));
        }
        let groups = self.groups(&self.summary(id).await?.workspace)?;
        let group_id = group_id
            .map(|id| id.map(|id| Group::find(&groups, &id).map(|at| groups[at].id)).transpose())
            .transpose()?;
        let now = acpd_transcript::now();
        self.borrow(id, async |child| {
            let mut organization =
                child.status().ok_or_else(|| Fault::not_live(id))?.summary.organization.clone();
            organization.group_id = group_id.unwrap_or(organization.group_id);
            if let Some(is_pinned) = is_pinned {
                organization.pinned_at = organization.pinned_at.or(Some(now)).filter(|_| is_pinned);
            }
            let placement = Placement::new(organization.pinned_at, organization.group_id, &groups);
            child.call(&Organize { organization }).await?;
            Ok(Organized { session_id: id, placement, updated_at: Time::from_millis(now) })
        })
        .await
    }
}
