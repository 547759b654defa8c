//! Full-text search: a list, less the sessions that lack the words.

use std::sync::Arc;
use std::time::Duration;

use acpd_rpc::Result;

use crate::Supervisor;
use crate::api::{ListSessions, SearchSessions, SessionList};
use crate::index::Query;

/// How long a search indexes new text before it answers with what there is.
const PATIENCE: Duration = Duration::from_secs(1);

impl Supervisor {
    pub async fn search(
        self: &Arc<Self>,
        search: SearchSessions,
        filters: ListSessions,
    ) -> Result<SessionList> {
        let (query, pager) = (Query::parse(&search.q)?, self.pager(search.workspace, filters)?);
        self.survey(|_| ()).await?;
        self.blocking(move |supervisor| {
            supervisor.with_text(PATIENCE, true, |text| {
                let matches = text.find(&query)?;
                let mut list = pager.page(&supervisor.catalog.lock(), |entry| {
                    !matches.is_empty() && matches.row(entry.listing.id).is_some()
                });
                let rows =
                    Vec::from_iter(list.sessions.iter().filter_map(|found| matches.row(found.session_id)));
                let mut snippets = matches.snippets(&rows)?;
                for (session, row) in list.sessions.iter_mut().zip(rows) {
                    session.snippet = snippets.remove(&row);
                }
                Ok(SessionList { unindexed: Some(text.behind).filter(|behind| *behind > 0), ..list })
            })
        })
        .await
    }
}
