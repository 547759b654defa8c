//! The index: two SQLite files that hold nothing which the transcripts do not.

mod database;
mod listings;
mod lookup;
mod pieces;
mod text;
mod words;

use std::sync::Arc;
use std::time::{Duration, Instant};

use acpd_home::Home;
use acpd_rpc::Result;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use crate::Supervisor;
use crate::catalog::{Catalog, Entry};
use database::Database;
pub use lookup::Lookup;
use text::TextIndex;
pub use words::Query;

/// Changes gather for this long, so that a burst of them is one transaction.
const SETTLING: Duration = Duration::from_secs(1);
/// How long the background work keeps a search or a delete waiting.
const SLICE: Duration = Duration::from_millis(200);

/// The catalog's lock is taken after these.
pub struct Index {
    listings: Database,
    saving: Mutex<()>,
    text: Database,
    indexed: Mutex<TextIndex>,
    pub has_work: Notify,
}

impl Index {
    pub fn new(home: &Home) -> Self {
        Self {
            listings: Database::new(home.index("listings"), listings::SCHEMA),
            saving: Mutex::default(),
            text: Database::new(home.index("text"), text::SCHEMA),
            indexed: Mutex::default(),
            has_work: Notify::new(),
        }
    }

    /// If they cannot be had, the transcripts are read instead.
    pub fn load_listings(&self) -> Vec<Entry> {
        let loaded = self.listings.exists().then(|| self.listings.transact(listings::load));
        loaded.and_then(Result::ok).unwrap_or_default()
    }

    pub fn save_listings(&self, catalog: &Mutex<Catalog>) {
        let _saving = self.saving.lock();
        let changes = listings::take_changes(catalog);
        let has_rows = changes.iter().any(|(_, row)| row.is_some());
        let is_needed = has_rows || (!changes.is_empty() && self.listings.exists());
        // A file that was not brought up to date may hold a deleted session's title.
        if is_needed
            && let Err(fault) = self.listings.transact(|database| listings::save(database, &changes))
            && self.listings.discard().is_ok()
        {
            tracing::warn!("{fault}");
        }
    }
}

impl Supervisor {
    /// Keeps the index up to date, a little behind the transcripts. Live sessions wait for a search.
    pub async fn run_indexer(self: Arc<Self>) {
        self.index.has_work.notify_one();
        loop {
            self.index.has_work.notified().await;
            tokio::time::sleep(SETTLING).await;
            if let Err(fault) = self.update_index().await {
                tracing::warn!("{fault}");
            }
        }
    }

    async fn update_index(self: &Arc<Self>) -> Result<()> {
        let has_stored = self.survey(|catalog| catalog.iter().any(|entry| entry.stamp().is_some())).await?;
        let is_behind = self.blocking(move |supervisor| {
            supervisor.index.save_listings(&supervisor.catalog);
            has_stored || supervisor.index.text.exists()
        });
        let mut is_behind = is_behind.await;
        while is_behind {
            let slice = |supervisor: &Self| supervisor.with_text(SLICE, false, |text| Ok(text.behind));
            is_behind = self.blocking(slice).await? > 0;
        }
        Ok(())
    }

    /// Leaves nothing in the index of the sessions that are gone. It needs no free space.
    pub(crate) async fn purge_index(self: &Arc<Self>) -> Result<()> {
        self.survey(|_| ()).await?;
        self.blocking(|supervisor| {
            let index = &supervisor.index;
            index.save_listings(&supervisor.catalog);
            let purged = match index.text.exists() {
                true => supervisor.with_text(Duration::ZERO, false, |_| Ok(())),
                false => Ok(()),
            };
            purged.or_else(|_| index.text.discard())
        })
        .await
    }

    /// Drops the text that no transcript has, indexes new text for at most `patience`, and then runs `look`.
    pub(crate) fn with_text<T>(
        &self,
        patience: Duration,
        includes_live: bool,
        mut look: impl FnMut(Lookup) -> rusqlite::Result<T>,
    ) -> Result<T> {
        let mut indexed = self.index.indexed.lock();
        let deadline = Instant::now() + patience;
        let outcome = self.index.text.transact(|database| {
            let behind = indexed.catch_up(database, self, deadline, includes_live)?;
            look(Lookup { database, indexed: &indexed, behind })
        });
        MutexGuard::unlock_fair(indexed);
        outcome
    }
}
