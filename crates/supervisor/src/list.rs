//! Filtered pages of sessions, latest activity first.

use std::cmp::Reverse;
use std::sync::Arc;

use acpd_rpc::control::Status;
use acpd_rpc::{Code, Fault, Result};
use acpd_transcript::Summary;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use uuid::Uuid;

use crate::Supervisor;
use crate::api::{ArchiveState, ListSessions, Placement, SessionInfo, SessionList};
use crate::groups::Group;

const USUAL_SIZE: i64 = 20;
const LARGEST_SIZE: i64 = 1000;
const MOST_UNREADABLE: usize = 100;

/// Pins first if the view has them, then the latest. The id breaks ties, so pages neither skip nor repeat.
type Position = Reverse<(bool, i64, Uuid)>;

/// How many sessions there are in each state.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct Census {
    pub total: usize,
    pub live: usize,
    pub working: usize,
    pub waiting: usize,
    pub unreadable: usize,
}

struct Filter {
    workspace: Option<String>,
    query: ListSessions,
    groups: Vec<Group>,
}

impl Filter {
    fn check(&self) -> Result<()> {
        let query = &self.query;
        let source = acpd_rpc::source(query.source_type.clone(), query.source_id.clone())?;
        let refuse =
            |code, what| Err(Fault::new(code, format!("{what} cannot be combined with view=organized")));
        match (query.view, query.group.as_deref()) {
            (None, Some(_)) => Err(Fault::new(Code::InvalidSessionGroupFilter, "group needs view=organized")),
            (Some(_), _) if source.is_some() || query.exclude_source_type.is_some() => {
                refuse(Code::InvalidSessionSource, "source filters")
            }
            (Some(_), _) if query.parent_session_id.is_some() => {
                refuse(Code::InvalidParentSessionFilter, "parentSessionId")
            }
            (_, None | Some("all" | "pinned" | "ungrouped")) => Ok(()),
            (_, Some(id)) => Group::find(&self.groups, id).map(drop),
        }
    }

    fn matches(&self, summary: &Summary) -> bool {
        let query = &self.query;
        let source_type = summary.source.as_ref().map(|source| &source.source_type);
        let source_id = summary.source.as_ref().and_then(|source| source.source_id.as_ref());
        let group_id = || Placement::new(&summary.organization, &self.groups).group_id;
        summary.organization.archived == (query.archive_state == Some(ArchiveState::Archived))
            && self
                .workspace
                .as_ref()
                .is_none_or(|wanted| *wanted == summary.workspace || *wanted == summary.cwd)
            && query.source_type.as_ref().is_none_or(|wanted| Some(wanted) == source_type)
            && query.source_id.as_ref().is_none_or(|wanted| Some(wanted) == source_id)
            && query.exclude_source_type.as_ref().is_none_or(|hidden| Some(hidden) != source_type)
            && query.parent_session_id.is_none_or(|wanted| Some(wanted) == summary.parent_session_id)
            && match query.group.as_deref() {
                None | Some("all") => true,
                Some("pinned") => summary.organization.pinned_at.is_some(),
                Some("ungrouped") => group_id().is_none(),
                Some(id) => group_id() == Uuid::try_parse(id).ok(),
            }
    }

    fn position(&self, summary: &Summary) -> Position {
        Reverse((
            self.query.view.is_some() && summary.organization.pinned_at.is_some(),
            summary.updated_at,
            summary.session_id,
        ))
    }

    fn row(&self, summary: &Summary, live: Option<&Status>) -> SessionInfo {
        let placement = self.query.view.map(|_| Placement::new(&summary.organization, &self.groups));
        SessionInfo { placement, ..SessionInfo::new(summary, live) }
    }

    /// Ties a cursor to the filter that it was made for.
    fn digest(&self) -> u32 {
        Uuid::new_v5(&Uuid::NAMESPACE_OID, acpd_json::to_string(&(&self.workspace, &self.query)).as_bytes())
            .as_fields()
            .0
    }
}

/// A folder that has been removed still has its sessions and groups.
pub(crate) fn workspace_named(cwd: &str) -> Result<String> {
    acpd_rpc::workspace(cwd)
        .or_else(|fault| cwd.starts_with('/').then(|| cwd.trim_end_matches('/').to_owned()).ok_or(fault))
}

impl Supervisor {
    /// With no `workspace`, lists them all.
    pub async fn list(
        self: &Arc<Self>,
        workspace: Option<String>,
        mut query: ListSessions,
    ) -> Result<SessionList> {
        let (size, cursor) =
            (query.size.take().unwrap_or(USUAL_SIZE).clamp(1, LARGEST_SIZE) as usize, query.cursor.take());
        let groups = match (query.view, &workspace) {
            (None, _) => Vec::new(),
            (_, Some(cwd)) => self.groups(cwd)?,
            (_, None) => self.all_groups()?,
        };
        let filter =
            Filter { workspace: workspace.as_deref().map(workspace_named).transpose()?, query, groups };
        filter.check()?;
        let after = cursor.map(|cursor| read_cursor(&cursor, filter.digest())).transpose()?;

        self.survey(move |sessions| {
            let matching = sessions.iter().filter(|(summary, _)| filter.matches(summary));
            let placed = matching.map(|(summary, live)| (filter.position(summary), summary, live));
            let mut rows: Vec<_> =
                placed.filter(|(position, ..)| after.is_none_or(|after| *position > after)).collect();
            let has_more = rows.len() > size;
            if has_more {
                rows.select_nth_unstable_by_key(size, |(position, ..)| *position);
                rows.truncate(size);
            }
            rows.sort_unstable_by_key(|(position, ..)| *position);
            SessionList {
                next_cursor: rows
                    .last()
                    .filter(|_| has_more)
                    .map(|(last, ..)| write_cursor(*last, filter.digest())),
                sessions: rows.into_iter().map(|(_, summary, live)| filter.row(summary, live)).collect(),
                unreadable: sessions.unreadable().take(MOST_UNREADABLE).collect(),
            }
        })
        .await
    }

    pub async fn census(self: &Arc<Self>) -> Result<Census> {
        self.survey(|sessions| {
            let live: Vec<SessionInfo> =
                sessions.iter().filter_map(|(_, live)| live.map(SessionInfo::live)).collect();
            Census {
                total: sessions.iter().count(),
                live: live.len(),
                working: live.iter().filter(|session| session.has_active_prompt).count(),
                waiting: live.iter().filter(|session| session.is_waiting_for_permission).count(),
                unreadable: sessions.unreadable().count(),
            }
        })
        .await
    }

    /// The session whose id starts with `prefix`.
    pub async fn resolve(self: &Arc<Self>, prefix: String) -> Result<Uuid> {
        if let Ok(id) = acpd_rpc::session_id(&prefix) {
            return Ok(id);
        }
        self.survey(move |sessions| {
            let wanted = prefix.to_ascii_lowercase();
            let ids = sessions.iter().map(|(summary, _)| summary.session_id);
            match ids
                .filter(|id| !wanted.is_empty() && id.to_string().starts_with(&wanted))
                .collect::<Vec<_>>()[..]
            {
                [] => Err(Fault::session_not_found(prefix)),
                [id] => Ok(id),
                ref all => Err(Fault::new(
                    Code::InvalidSessionId,
                    format!("{} sessions start with {prefix}; give more of the id", all.len()),
                )),
            }
        })
        .await?
    }
}

fn write_cursor(Reverse(position): Position, filter: u32) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(acpd_json::to_string(&(filter, position)))
}

fn read_cursor(cursor: &str, filter: u32) -> Result<Position> {
    let parts = BASE64_URL_SAFE_NO_PAD
        .decode(cursor)
        .ok()
        .and_then(|json| serde_json::from_slice::<(u32, _)>(&json).ok());
    let position = parts.filter(|(made_for, _)| *made_for == filter).map(|(_, position)| Reverse(position));
    position.ok_or_else(|| {
        Fault::new(Code::InvalidCursor, "the cursor is not one that this list, with these filters, gave")
    })
}
