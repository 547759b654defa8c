//! The part of a summary that lists need, small enough to hold for every stored session.

use std::cmp::Reverse;
use std::sync::Arc;

use acpd_rpc::control::Status;
use acpd_transcript::{Failure, Link, OpenRequest, SourceId, SourceType, Summary};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::api::{Interaction, InteractionKind, SessionInfo, Time, WorkState};

/// Pins first, then the latest. The id breaks ties, so pages neither skip nor repeat.
pub type Position = Reverse<(bool, i64, Uuid)>;

#[derive(Serialize, Deserialize)]
pub struct Listing {
    pub id: Uuid,
    pub origin: Arc<Origin>,
    pub source_id: Option<SourceId>,
    pub parent: Option<Uuid>,
    pub forked_from: Option<Link>,
    pub title: Option<String>,
    pub is_archived: bool,
    pub pinned_at: Option<i64>,
    pub group_id: Option<Uuid>,
    pub created_at: i64,
    pub updated_at: i64,
    pub last_seq: u64,
    turns: u64,
    is_in_turn: bool,
    turn_error: Option<Box<Failure>>,
}

/// What many sessions have in common, and so hold one copy of.
#[derive(PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Origin {
    pub workspace: String,
    pub cwd: String,
    pub agent: String,
    pub source_type: Option<SourceType>,
}

#[derive(Default)]
pub struct Origins(foldhash::HashSet<Arc<Origin>>);

impl Origins {
    pub fn share(&mut self, listing: &mut Listing) {
        match self.0.get(&listing.origin) {
            Some(known) => listing.origin = known.clone(),
            None => _ = self.0.insert(listing.origin.clone()),
        }
    }
}

impl Listing {
    pub fn new(summary: &Summary) -> Self {
        Self {
            id: summary.session_id,
            origin: Arc::new(Origin {
                workspace: summary.workspace.clone(),
                cwd: summary.cwd.clone(),
                agent: summary.agent.clone(),
                source_type: summary.source.as_ref().map(|source| source.source_type.clone()),
            }),
            source_id: summary.source.as_ref().and_then(|source| source.source_id.clone()),
            parent: summary.parent_session_id,
            forked_from: summary.forked_from,
            title: summary.title.as_ref().map(|title| title.text.clone()),
            is_archived: summary.organization.archived,
            pinned_at: summary.organization.pinned_at,
            group_id: summary.organization.group_id,
            created_at: summary.created_at,
            updated_at: summary.updated_at,
            last_seq: summary.last_seq,
            turns: summary.context.turns,
            is_in_turn: summary.turn.is_some(),
            turn_error: summary.turn_error.clone().map(Box::new),
        }
    }

    pub fn position(&self) -> Position {
        Reverse((self.pinned_at.is_some(), self.updated_at, self.id))
    }

    /// With no child, whatever the transcript leaves open was interrupted, as the next child will record.
    pub fn info(&self, live: Option<&Status>) -> SessionInfo {
        let turn_error = match self.is_in_turn && live.is_none() {
            true => Some(Failure {
                message: Failure::INTERRUPTED_MESSAGE.into(),
                code: Failure::INTERRUPTED.into(),
            }),
            false => self.turn_error.as_deref().cloned(),
        };
        let open_requests = live.map_or(&[][..], |status| &status.summary.open_requests);
        let has_active_prompt = live.is_some_and(|status| status.summary.is_busy());
        SessionInfo {
            session_id: self.id,
            workspace_cwd: self.origin.workspace.clone(),
            cwd: self.origin.cwd.clone(),
            agent: self.origin.agent.clone(),
            created_at: Time::from_millis(self.created_at),
            updated_at: Time::from_millis(self.updated_at),
            display_name: self.title.clone(),
            source_type: self.origin.source_type.clone(),
            source_id: self.source_id.clone(),
            parent_session_id: self.parent,
            is_branch: self.forked_from.is_some(),
            branched_at_event_id: self.forked_from.map(|link| link.seq),
            turn_count: self.turns,
            last_event_id: self.last_seq,
            is_live: live.is_some(),
            is_asleep: live.is_some_and(|status| status.is_asleep),
            is_archived: self.is_archived,
            client_count: live.map_or(0, |status| status.client_count),
            has_active_prompt,
            active_work_state: if has_active_prompt { WorkState::Active } else { WorkState::Idle },
            is_waiting_for_permission: open_requests.iter().any(|request| request.is_permission),
            pending_interaction_count: open_requests.len(),
            pending_interactions: Vec::from_iter(open_requests.iter().map(|request| Interaction {
                request_id: request.request_id.clone(),
                kind: match request {
                    OpenRequest { is_permission: true, .. } => InteractionKind::Permission,
                    OpenRequest { is_elicitation: true, .. } => InteractionKind::Elicitation,
                    _ => InteractionKind::Request,
                },
                event_id: request.seq,
                request: None,
            })),
            has_turn_error: turn_error.is_some(),
            turn_error,
            storage_error: live.and_then(|status| status.storage_error.clone()),
            placement: None,
            snippet: None,
            depth: None,
        }
    }
}
