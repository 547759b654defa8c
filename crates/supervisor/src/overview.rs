//! Questions about all sessions at once: how many, of which kinds, and which came from which.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use acpd_rpc::{Code, Fault, Result, wire};
use uuid::Uuid;

use crate::Supervisor;
use crate::api::SessionInfo;
use crate::catalog::{Catalog, Entry};
use crate::listing::Origin;

const MOST_FACETS: usize = 200;

wire! {
    /// How many sessions there are in each state.
    pub struct Census {
        pub total: usize,
        pub live: usize,
        pub working: usize,
        pub waiting: usize,
        pub unreadable: usize,
    }

    /// What lists can be filtered by: up to 200 of each, those of pinned and recent sessions first.
    pub struct Facets {
        pub workspaces: Vec<String>,
        pub agents: Vec<String>,
        pub source_types: Vec<String>,
    }

    pub struct Tree {
        /// Each session, with its `depth`, is followed by those that came from it, oldest first.
        pub sessions: Vec<SessionInfo>,
    }
}

impl Supervisor {
    pub async fn census(self: &Arc<Self>) -> Result<Census> {
        self.survey(|catalog| {
            let live: Vec<SessionInfo> = catalog.live().map(SessionInfo::live).collect();
            Census {
                total: catalog.iter().len(),
                live: live.len(),
                working: live.iter().filter(|session| session.has_active_prompt).count(),
                waiting: live.iter().filter(|session| session.is_waiting_for_permission).count(),
                unreadable: catalog.unreadable().count(),
            }
        })
        .await
    }

    pub async fn facets(self: &Arc<Self>) -> Result<Facets> {
        self.survey(|catalog| {
            let mut seen = HashSet::new();
            let origins = catalog.listings().map(|listing| &*listing.origin);
            let origins: Vec<&Origin> = origins.filter(|origin| seen.insert(&raw const **origin)).collect();
            let distinct = |name: fn(&Origin) -> Option<&str>| {
                let mut seen = HashSet::new();
                let names =
                    origins.iter().filter_map(|origin| name(origin)).filter(|name| seen.insert(*name));
                names.take(MOST_FACETS).map(str::to_owned).collect()
            };
            Facets {
                workspaces: distinct(|origin| Some(&origin.workspace)),
                agents: distinct(|origin| Some(&origin.agent)),
                source_types: distinct(|origin| Some(origin.source_type.as_ref()?.as_str())),
            }
        })
        .await
    }

    /// The family of `member`, from its oldest ancestor down. With none, every family.
    pub async fn tree(self: &Arc<Self>, member: Option<Uuid>) -> Result<Tree> {
        self.survey(move |catalog| {
            let mut children: HashMap<Option<Uuid>, Vec<&Entry>> = HashMap::new();
            for entry in catalog.iter().filter(|entry| member.is_none() || entry.listing.parent.is_some()) {
                children
                    .entry(parent(catalog, entry).map(|parent| parent.listing.id))
                    .or_default()
                    .push(entry);
            }
            if let Some(id) = member {
                let member = catalog.get(id).ok_or_else(|| Fault::session_not_found(id))?;
                let root = std::iter::successors(Some(member), |entry| parent(catalog, entry)).last();
                children.insert(None, Vec::from_iter(root));
            }
            let mut newest_first = |parent, depth| {
                let mut entries = children.remove(&parent).unwrap_or_default();
                entries.sort_by_key(|entry| std::cmp::Reverse(age(entry)));
                entries.into_iter().map(move |entry| (entry, depth))
            };
            let (mut unvisited, mut sessions) = (Vec::from_iter(newest_first(None, 0)), Vec::new());
            while let Some((entry, depth)) = unvisited.pop() {
                unvisited.extend(newest_first(Some(entry.listing.id), depth + 1));
                sessions.push(SessionInfo { depth: Some(depth), ..entry.info() });
            }
            Ok(Tree { sessions })
        })
        .await?
    }

    /// The session whose id starts with `prefix`.
    pub async fn resolve(self: &Arc<Self>, prefix: String) -> Result<Uuid> {
        if let Ok(id) = acpd_rpc::session_id(&prefix) {
            let exists = self.store.path(id).try_exists().map_err(acpd_transcript::Error::from)?;
            return exists.then_some(id).ok_or_else(|| Fault::session_not_found(id));
        }
        self.survey(move |catalog| {
            let (wanted, mut buffer) = (prefix.to_ascii_lowercase(), Uuid::encode_buffer());
            let starts_so = |id: &Uuid| id.hyphenated().encode_lower(&mut buffer).starts_with(&wanted);
            let ids = catalog.listings().map(|listing| listing.id).filter(|_| !wanted.is_empty());
            match Vec::from_iter(ids.filter(starts_so))[..] {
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

/// An id can be chosen again after a delete, so a parent must also be the older of the two.
fn parent<'a>(catalog: &'a Catalog, entry: &Entry) -> Option<&'a Entry> {
    catalog.get(entry.listing.parent?).filter(|parent| age(parent) < age(entry))
}

fn age(Entry { listing, .. }: &Entry) -> (i64, bool, u64) {
    (listing.created_at, listing.parent.is_some(), listing.forked_from.map_or(0, |link| link.seq))
}
