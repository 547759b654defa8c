//! Filtered pages of sessions, latest activity first.

use std::cmp::Reverse;
use std::sync::Arc;

use acpd_rpc::{Code, Fault, Result};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use uuid::Uuid;

use crate::Supervisor;
use crate::api::{ArchiveState, ListSessions, Placement, SessionInfo, SessionList};
use crate::catalog::{Catalog, Entry};
use crate::groups::Group;
use crate::listing::Position;

const USUAL_SIZE: i64 = 20;
const LARGEST_SIZE: i64 = 1000;
const MOST_UNREADABLE: usize = 100;

/// A checked request for a page.
pub(crate) struct Pager {
    workspace: Option<String>,
    query: ListSessions,
    groups: Vec<Group>,
    size: usize,
    after: Position,
}

impl Pager {
    /// The page, of the sessions that `also` lets through.
    pub fn page(&self, catalog: &Catalog, also: impl Fn(&Entry) -> bool) -> SessionList {
        let is_wanted = |entry: &&Entry| self.matches(entry) && also(entry);
        let mut rows = Vec::new();
        if self.query.view.is_some() {
            rows.extend(catalog.after(self.after).filter(is_wanted).take(self.size + 1));
        } else {
            // The catalog keeps pins apart, and this view does not.
            let Reverse((_, time, id)) = self.after;
            for is_pinned in [true, false] {
                let run = catalog.after(Reverse((is_pinned, time, id)));
                let run = run.take_while(|entry| entry.listing.pinned_at.is_some() == is_pinned);
                rows.extend(run.filter(is_wanted).take(self.size + 1));
            }
            rows.sort_by_key(|entry| Reverse((entry.listing.updated_at, entry.listing.id)));
        }
        let last = rows.get(self.size - 1).filter(|_| rows.len() > self.size);
        SessionList {
            next_cursor: last.map(|last| write_cursor(last.listing.position(), self.digest())),
            sessions: rows.into_iter().take(self.size).map(|entry| self.row(entry)).collect(),
            unreadable: catalog.unreadable().take(MOST_UNREADABLE).collect(),
            unindexed: None,
        }
    }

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

    fn matches(&self, entry: &Entry) -> bool {
        let (query, listing, origin) = (&self.query, &entry.listing, &*entry.listing.origin);
        let source_type = origin.source_type.as_ref();
        let group_id = || self.placement(entry).group_id;
        listing.is_archived == (query.archive_state == Some(ArchiveState::Archived))
            && query.live.is_none_or(|wanted| wanted == entry.live().is_some())
            && self
                .workspace
                .as_ref()
                .is_none_or(|wanted| *wanted == origin.workspace || *wanted == origin.cwd)
            && query.agent.as_ref().is_none_or(|wanted| *wanted == origin.agent)
            && query.source_type.as_ref().is_none_or(|wanted| Some(wanted) == source_type)
            && query.source_id.as_ref().is_none_or(|wanted| Some(wanted) == listing.source_id.as_ref())
            && query.exclude_source_type.as_ref().is_none_or(|hidden| Some(hidden) != source_type)
            && query.parent_session_id.is_none_or(|wanted| Some(wanted) == listing.parent)
            && match query.group.as_deref() {
                None | Some("all") => true,
                Some("pinned") => listing.pinned_at.is_some(),
                Some("ungrouped") => group_id().is_none(),
                Some(id) => group_id().is_some_and(|own| Uuid::try_parse(id) == Ok(own)),
            }
    }

    fn placement(&self, Entry { listing, .. }: &Entry) -> Placement {
        Placement::new(listing.pinned_at, listing.group_id, &self.groups)
    }

    fn row(&self, entry: &Entry) -> SessionInfo {
        SessionInfo { placement: self.query.view.map(|_| self.placement(entry)), ..entry.info() }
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
        query: ListSessions,
    ) -> Result<SessionList> {
        let pager = self.pager(workspace, query)?;
        self.survey(move |catalog| pager.page(catalog, |_| true)).await
    }

    pub(crate) fn pager(&self, workspace: Option<String>, mut query: ListSessions) -> Result<Pager> {
        let size = query.size.take().unwrap_or(USUAL_SIZE).clamp(1, LARGEST_SIZE) as usize;
        let cursor = query.cursor.take();
        let groups = match (query.view, &workspace) {
            (None, _) => Vec::new(),
            (_, Some(cwd)) => self.groups(cwd)?,
            (_, None) => self.all_groups()?,
        };
        let workspace = workspace.as_deref().map(workspace_named).transpose()?;
        let mut pager =
            Pager { workspace, query, groups, size, after: Reverse((true, i64::MAX, Uuid::max())) };
        pager.check()?;
        if let Some(cursor) = cursor {
            pager.after = read_cursor(&cursor, pager.digest())?;
        }
        Ok(pager)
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
