//! The supervisor: the one set of operations that every front is a thin layer over.
//!
//! It spawns, finds and routes to children, and reads transcripts. It never writes one, and knows no HTTP.

pub mod api;
mod awake;
mod batch;
mod branch;
mod catalog;
mod children;
mod delete;
mod detail;
mod enter;
pub mod export;
mod follow;
pub mod groups;
mod index;
mod list;
mod listing;
mod locks;
mod organize;
mod overview;
mod pages;
mod saved;
mod search;
mod spares;
mod survey;
pub mod tasks;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use acpd_home::{Config, Home};
use acpd_rpc::control::{self, Close};
use acpd_rpc::{Method, Result};
use acpd_transcript::Store;
use acpd_transcript::payload::CloseReason;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

pub use branch::checkpoint_id;
use catalog::Catalog;
use children::Child;
pub use detail::SessionDetail;
pub use follow::Follower;
use index::Index;
use locks::Locks;
pub use organize::{Organized, Reorganize};
pub use overview::{Census, Facets, Tree};
pub use pages::{PAGE_BYTES, Page};

/// Locks are taken in this order: task, workspace, session, lineage.
pub struct Supervisor {
    pub home: Home,
    pub config: Config,
    /// For requests that name no folder.
    pub workspace: String,
    /// For requests that name no agent. Absent: the config decides.
    pub default_agent: Option<String>,
    store: Store,
    children: Mutex<HashMap<Uuid, Arc<Child>>>,
    /// The oldest first.
    spares: Mutex<Vec<spares::Spare>>,
    warming: tokio::sync::Mutex<()>,
    has_idle_agent: Arc<tokio::sync::Notify>,
    catalog: Mutex<Catalog>,
    index: Index,
    /// Sessions whose child has ended since the catalog was last brought up to date.
    ended: Mutex<HashSet<Uuid>>,
    stopping: CancellationToken,
    groups: Mutex<()>,
    tasks: tasks::Tasks,
    workspaces: Locks<String>,
    sessions: Locks<Uuid>,
    /// Shared while a branch is made, and exclusive while a delete decides what branches need.
    lineage: tokio::sync::RwLock<()>,
}

impl Supervisor {
    /// Reads and starts nothing yet.
    pub fn new(home: Home, workspace: String, default_agent: Option<String>) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            config: Config::load(&home)?,
            store: Store::new(home.data()),
            index: Index::new(&home),
            home,
            workspace,
            default_agent,
            children: Mutex::default(),
            spares: Mutex::default(),
            warming: Default::default(),
            has_idle_agent: Arc::default(),
            catalog: Mutex::default(),
            ended: Mutex::default(),
            stopping: CancellationToken::new(),
            groups: Mutex::default(),
            tasks: tasks::Tasks::default(),
            workspaces: Locks::default(),
            sessions: Locks::default(),
            lineage: tokio::sync::RwLock::default(),
        }))
    }

    /// Calls a live session's child.
    pub async fn call<M: Method>(self: &Arc<Self>, id: Uuid, params: &M) -> Result<M::Output> {
        // A stored session has a child while it is renamed or filed, whose close would cancel what we begin.
        let session = self.sessions.lock(id).await;
        let child = self.live(id).await?;
        drop(session);
        child.call(params).await
    }

    /// Renames a session. A stored one gets a child for the moment, but no agent.
    pub async fn rename(self: &Arc<Self>, id: Uuid, request: control::SetTitle) -> Result<control::Titled> {
        self.borrow(id, async |child| child.call(&request).await).await
    }

    /// Closes a live session for all its clients. Its transcript stays.
    pub async fn close(self: &Arc<Self>, id: Uuid, client_id: Option<String>) -> Result<()> {
        self.live(id).await?.close(Close { reason: CloseReason::ClientClose, client_id }).await
    }

    /// The last client to leave an idle session closes it.
    pub async fn detach(self: &Arc<Self>, id: Uuid, client_id: String) -> Result<()> {
        let child = self.live(id).await?;
        if child.call(&control::Leave { client_id: Some(client_id), abandoned: false }).await?.closed {
            child.client.closed().await;
        }
        Ok(())
    }

    /// Closes every live session for good, and gives their number.
    pub async fn stop(self: &Arc<Self>) -> Result<usize> {
        self.stopping.cancel();
        self.discover().await;
        let children: Vec<_> = self.children.lock().values().cloned().collect();
        let closing = children
            .iter()
            .map(|child| child.close(Close { reason: CloseReason::Shutdown, client_id: None }));
        let (outcomes, ()) = tokio::join!(futures_util::future::join_all(closing), self.dismiss_spares());
        outcomes
            .into_iter()
            .filter(|outcome| !children::is_gone(outcome))
            .collect::<Result<Vec<()>>>()
            .map(|closed| closed.len())
    }

    /// Runs blocking file work off the async threads.
    async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> T {
        let supervisor = self.clone();
        joined(tokio::task::spawn_blocking(move || work(&supervisor))).await
    }
}

/// Awaits a task that goes on even if its caller does not, so that nothing is left half done.
async fn joined<T>(task: tokio::task::JoinHandle<T>) -> T {
    match task.await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        Err(Err(_shutting_down)) => std::future::pending().await,
    }
}
