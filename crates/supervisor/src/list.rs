//! Filtered pages of sessions, latest activity first.

use std::cmp::Reverse;
use std::sync::Arc;

use acpd_rpc::{Code, Fault, Result};
use acpd_transcript::Summary;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use uuid::Uuid;

use crate::Supervisor;
use crate::api::{ListSessions, SessionInfo, SessionList};

const USUAL_SIZE: i64 = 20;
const LARGEST_SIZE: i64 = 1000;
const MOST_UNREADABLE: usize = 100;

/// The id breaks ties, so pages neither skip nor repeat when times are equal.
type Position = Reverse<(i64, Uuid)>;

fn position(summary: &Summary) -> Position {
    Reverse((summary.updated_at, summary.session_id))
}

impl ListSessions {
    fn matches(&self, summary: &Summary) -> bool {
        let source_type = summary.source.as_ref().map(|source| &source.source_type);
        let source_id = summary.source.as_ref().and_then(|source| source.source_id.as_ref());
        self.source_type.as_ref().is_none_or(|wanted| Some(wanted) == source_type)
            && self.source_id.as_ref().is_none_or(|wanted| Some(wanted) == source_id)
            && self.exclude_source_type.as_ref().is_none_or(|hidden| Some(hidden) != source_type)
            && self.parent_session_id.is_none_or(|wanted| Some(wanted) == summary.parent_session_id)
    }
}

impl Supervisor {
    /// With no `workspace`, lists them all.
    pub async fn list(
        self: &Arc<Self>,
        workspace: Option<String>,
        mut query: ListSessions,
    ) -> Result<SessionList> {
        let source = acpd_rpc::source(query.source_type.clone(), query.source_id.clone())?;
        if query.view.is_some() && (source.is_some() || query.exclude_source_type.is_some()) {
            return Err(Fault::new(
                Code::InvalidSessionSource,
                "source filters cannot be combined with view=organized",
            ));
        }
        // A folder that has been removed still has its sessions.
        let workspace = match workspace.map(|cwd| (acpd_rpc::workspace(&cwd), cwd)) {
            Some((Err(_), cwd)) if cwd.starts_with('/') => Some(cwd.trim_end_matches('/').to_owned()),
            other => other.map(|(workspace, _)| workspace).transpose()?,
        };
        let size = query.size.take().unwrap_or(USUAL_SIZE).clamp(1, LARGEST_SIZE) as usize;
        let cursor = query.cursor.take();
        let filter =
            Uuid::new_v5(&Uuid::NAMESPACE_OID, acpd_json::to_string(&(&workspace, &query)).as_bytes())
                .as_fields()
                .0;
        let after = cursor.map(|cursor| read_cursor(&cursor, filter)).transpose()?;

        self.survey(move |sessions| {
            let mut rows: Vec<_> = sessions
                .iter()
                .filter(|(summary, _)| {
                    workspace
                        .as_ref()
                        .is_none_or(|wanted| *wanted == summary.workspace || *wanted == summary.cwd)
                })
                .filter(|(summary, _)| {
                    query.matches(summary) && after.is_none_or(|after| position(summary) > after)
                })
                .collect();
            let has_more = rows.len() > size;
            if has_more {
                rows.select_nth_unstable_by_key(size, |(summary, _)| position(summary));
                rows.truncate(size);
            }
            rows.sort_unstable_by_key(|(summary, _)| position(summary));
            SessionList {
                next_cursor: rows
                    .last()
                    .filter(|_| has_more)
                    .map(|(last, _)| write_cursor(position(last), filter)),
                sessions: rows.into_iter().map(|(summary, live)| SessionInfo::new(summary, live)).collect(),
                unreadable: sessions.unreadable().take(MOST_UNREADABLE).collect(),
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

fn write_cursor(Reverse((time, id)): Position, filter: u32) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(acpd_json::to_string(&(filter, time, id)))
}

fn read_cursor(cursor: &str, filter: u32) -> Result<Position> {
    let parts = BASE64_URL_SAFE_NO_PAD
        .decode(cursor)
        .ok()
        .and_then(|json| serde_json::from_slice::<(u32, i64, Uuid)>(&json).ok());
    let position =
        parts.filter(|(made_for, ..)| *made_for == filter).map(|(_, time, id)| Reverse((time, id)));
    position.ok_or_else(|| {
        Fault::new(Code::InvalidCursor, "the cursor is not one that this list, with these filters, gave")
    })
}
