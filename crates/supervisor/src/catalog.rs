//! The summaries of all stored sessions. It is rebuilt from the transcripts, and kept in step with them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use acpd_platform::FolderWatch;
use acpd_rpc::control::Status;
use acpd_rpc::{Code, Fault, Result};
use acpd_transcript::{Store, Summary};
use uuid::Uuid;

use crate::Supervisor;
use crate::api::{SessionInfo, Unreadable};

#[derive(Default)]
pub struct Catalog {
    watch: FolderWatch,
    stored: HashMap<Uuid, (Summary, Stamp)>,
    unreadable: BTreeMap<PathBuf, Fault>,
}

type Stamp = Option<(u64, SystemTime)>;

/// Every session at one moment. A live one's summary is its child's.
pub struct Sessions<'a> {
    catalog: &'a Catalog,
    live: HashMap<Uuid, Arc<Status>>,
    making: HashSet<Uuid>,
}

impl Catalog {
    fn reconcile(&mut self, store: &Store, ended: impl Iterator<Item = Uuid>) -> Result<()> {
        let changed = match self.watch.changes(&store.folder()) {
            // A read may have failed for a passing reason.
            Some(changed) => {
                changed.into_iter().chain(self.failed_reads()).chain(ended.map(|id| store.path(id))).collect()
            }
            None => {
                let files = store.files().inspect_err(|_| self.watch = FolderWatch::default());
                let files: HashSet<PathBuf> =
                    files.map_err(acpd_home::at(&store.folder()))?.into_iter().collect();
                self.stored.retain(|id, _| files.contains(&store.path(*id)));
                self.unreadable.clear();
                files
            }
        };
        changed.iter().for_each(|path| self.read(store, path));
        Ok(())
    }

    fn failed_reads(&self) -> impl Iterator<Item = PathBuf> {
        self.unreadable
            .iter()
            .filter(|(_, fault)| fault.code == Code::StorageFailed)
            .map(|(path, _)| path.clone())
    }

    fn read(&mut self, store: &Store, path: &Path) {
        self.unreadable.remove(path);
        let stamp = path.metadata().ok().and_then(|file| Some((file.len(), file.modified().ok()?)));
        let Some(id) = Store::id_of(path) else {
            if stamp.is_some() && path.extension().is_some_and(|extension| extension == "jsonl") {
                let fault = Fault::new(Code::TranscriptUnreadable, Store::NAMING_RULE);
                self.unreadable.insert(path.to_owned(), fault);
            }
            return;
        };
        if self.stored.get(&id).is_some_and(|(_, known)| *known == stamp) {
            return;
        }
        self.stored.remove(&id);
        match store.summary(id).map_err(Fault::from) {
            Ok((summary, _)) => _ = self.stored.insert(id, (summary, stamp)),
            Err(fault) if fault.code == Code::SessionNotFound => {}
            Err(fault) => _ = self.unreadable.insert(path.to_owned(), fault),
        }
    }
}

impl Sessions<'_> {
    pub fn iter(&self) -> impl Iterator<Item = (&Summary, Option<&Status>)> {
        let stored = self.catalog.stored.iter().filter(|(id, _)| !self.live.contains_key(id));
        let live = self
            .live
            .values()
            .map(|status| (&status.summary, Some(&**status).filter(|_| !status.summary.closed)));
        stored.map(|(_, (summary, _))| (summary, None)).chain(live)
    }

    pub fn unreadable(&self) -> impl Iterator<Item = Unreadable> {
        self.faults().map(|(path, fault)| Unreadable {
            file: path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            error: fault.message.clone(),
        })
    }

    /// Whether a file may be a branch that we cannot see to be one.
    pub fn may_hide_branches(&self) -> bool {
        self.faults().any(|(_, fault)| fault.code != Code::TranscriptUnreadable)
    }

    /// A file that a child is still making is empty for a moment.
    fn faults(&self) -> impl Iterator<Item = (&PathBuf, &Fault)> {
        self.catalog
            .unreadable
            .iter()
            .filter(|(path, _)| Store::id_of(path).is_none_or(|id| !self.making.contains(&id)))
    }
}

impl Supervisor {
    pub(crate) async fn survey<T: Send + 'static>(
        self: &Arc<Self>,
        look: impl FnOnce(&Sessions) -> T + Send + 'static,
    ) -> Result<T> {
        self.discover().await;
        futures_util::future::join_all(self.live_children().iter().map(|child| self.catch_up(child))).await;
        self.blocking(|supervisor| {
            let mut catalog = supervisor.catalog.lock();
            // Before the files: a session that stops being live has then already written all that it will.
            let (dead, children): (Vec<_>, Vec<_>) =
                supervisor.children.lock().values().cloned().partition(|child| child.client.is_closed());
            let ended = std::mem::take(&mut *supervisor.ended.lock());
            catalog
                .reconcile(&supervisor.store, ended.into_iter().chain(dead.iter().map(|child| child.id)))?;
            let live = children.iter().filter_map(|child| Some((child.id, child.status()?))).collect();
            let making = supervisor
                .children
                .lock()
                .keys()
                .copied()
                .chain(children.iter().map(|child| child.id))
                .collect();
            Ok(look(&Sessions { catalog: &catalog, live, making }))
        })
        .await
    }

    /// The summary of one session, live or stored.
    pub async fn summary(self: &Arc<Self>, id: Uuid) -> Result<Summary> {
        Ok(self.snapshot(id).await?.summary)
    }

    /// A session's summary, and how much of its transcript that covers.
    pub(crate) async fn snapshot(self: &Arc<Self>, id: Uuid) -> Result<Status> {
        match self.live_status(id).await {
            Err(fault) if fault.code == Code::SessionNotFound => {}
            live => return live.map(Arc::unwrap_or_clone),
        }
        let (summary, end) = self.blocking(move |supervisor| supervisor.store.summary(id)).await?;
        Ok(Status { summary, end, client_count: 0, storage_error: None })
    }

    pub async fn live_status(self: &Arc<Self>, id: Uuid) -> Result<Arc<Status>> {
        let child = self.live(id).await?;
        self.catch_up(&child).await;
        child.live_status().ok_or_else(|| Fault::not_live(id))
    }

    /// A live session, with its open requests in full.
    pub async fn status(self: &Arc<Self>, id: Uuid) -> Result<SessionInfo> {
        let status = self.live_status(id).await?;
        let mut info = SessionInfo::live(&status);
        for interaction in &mut info.pending_interactions {
            let read = |record: &acpd_transcript::Record| Some(acpd_json::Raw::from_parsed(record.data));
            interaction.request = self.store.record(id, interaction.event_id, read)?;
        }
        Ok(info)
    }

    /// A session, live or stored.
    pub async fn info(self: &Arc<Self>, id: Uuid) -> Result<SessionInfo> {
        match self.status(id).await {
            Err(fault) if fault.code == Code::SessionNotFound => {
                Ok(SessionInfo::new(&self.summary(id).await?, None))
            }
            live => live,
        }
    }
}
