//! Every session's listing, in list order, kept in step with the transcripts and the children.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use acpd_platform::FolderWatch;
use acpd_rpc::control::Status;
use acpd_rpc::{Code, Fault, Result};
use acpd_transcript::{Store, parallel};
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::api::{SessionInfo, Unreadable};
use crate::listing::{Listing, Origins, Position};

/// Fewer files than this are not worth a thread.
const FILES_PER_THREAD: usize = 512;

#[derive(Default)]
pub struct Catalog {
    watch: FolderWatch,
    entries: BTreeMap<Position, Entry>,
    positions: HashMap<Uuid, Position>,
    origins: Origins,
    unreadable: BTreeMap<PathBuf, Fault>,
    /// The sessions whose entry came from their child.
    live: HashSet<Uuid>,
    /// Those that have a child, which may still be making the transcript.
    pub held: HashSet<Uuid>,
    /// What has changed since each half of the index last looked.
    pub unsaved: HashSet<Uuid>,
    pub unindexed: HashSet<Uuid>,
}

pub struct Entry {
    pub listing: Listing,
    pub basis: Basis,
}

/// What a listing was made from.
pub enum Basis {
    File(Stamp),
    Child(Arc<Status>),
}

/// The change time, unlike the modification time, cannot be set back by a copy or a restore.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    pub length: u64,
    pub changed_at: i64,
}

impl Stamp {
    fn of(path: &Path) -> std::io::Result<Self> {
        let file = path.metadata()?;
        let changed_at = file.ctime().wrapping_mul(1_000_000_000).wrapping_add(file.ctime_nsec());
        Ok(Self { length: file.len(), changed_at })
    }
}

impl Entry {
    pub fn live(&self) -> Option<&Status> {
        match &self.basis {
            Basis::Child(status) if !status.summary.closed => Some(status),
            _ => None,
        }
    }

    pub fn stamp(&self) -> Option<Stamp> {
        match self.basis {
            Basis::File(stamp) => Some(stamp),
            Basis::Child(_) => None,
        }
    }

    pub fn info(&self) -> SessionInfo {
        self.listing.info(self.live())
    }
}

impl Catalog {
    pub fn get(&self, id: Uuid) -> Option<&Entry> {
        self.entries.get(self.positions.get(&id)?)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Entry> {
        self.entries.values()
    }

    pub fn listings(&self) -> impl Iterator<Item = &Listing> {
        self.iter().map(|entry| &entry.listing)
    }

    pub fn after(&self, position: Position) -> impl Iterator<Item = &Entry> {
        self.entries.range((Bound::Excluded(position), Bound::Unbounded)).map(|(_, entry)| entry)
    }

    pub fn live(&self) -> impl Iterator<Item = &Status> {
        self.live.iter().filter_map(|id| self.get(*id)?.live())
    }

    pub fn unreadable(&self) -> impl Iterator<Item = Unreadable> {
        self.faults().map(|(path, fault)| Unreadable {
            file: path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            error: fault.message.clone(),
        })
    }

    /// A file that may be a branch, though we cannot see it to be one.
    pub fn hidden_branch(&self) -> Option<(&PathBuf, &Fault)> {
        self.faults().find(|(_, fault)| fault.code != Code::TranscriptUnreadable)
    }

    /// A file that a child is still making is empty for a moment.
    fn faults(&self) -> impl Iterator<Item = (&PathBuf, &Fault)> {
        self.unreadable
            .iter()
            .filter(|(path, _)| Store::id_of(path).is_none_or(|id| !self.held.contains(&id)))
    }

    /// Reads the transcripts that have changed. `saved` gives what an earlier run knew, which is
    /// believed only of files that still have the same stamp.
    pub fn reconcile(
        &mut self,
        store: &Store,
        live: HashMap<Uuid, Arc<Status>>,
        ended: impl Iterator<Item = Uuid>,
        saved: impl FnOnce() -> Vec<Entry> + Send,
    ) -> Result<()> {
        let files = match self.watch.changes(&store.folder()) {
            Some(mut paths) => {
                // A read may have failed for a passing reason.
                let failed = self.unreadable.iter().filter(|(_, fault)| fault.code == Code::StorageFailed);
                paths.extend(failed.map(|(path, _)| path.clone()));
                let left = self.live.iter().copied().filter(|id| !live.contains_key(id));
                paths.extend(ended.chain(left).map(|id| store.path(id)));
                paths.iter().for_each(|path| _ = self.unreadable.remove(path));
                paths.iter().map(|path| look_at(path)).collect()
            }
            None => self.scan(store, saved).inspect_err(|_| self.watch = FolderWatch::default())?,
        };
        let mut changed = Vec::new();
        for (name, stamp) in files {
            match name {
                Ok(id) if live.contains_key(&id) => {}
                Ok(id) if stamp.is_some() && self.get(id).and_then(Entry::stamp) == stamp => {}
                Ok(id) => changed.push((id, stamp)),
                Err(path) if stamp.is_some() && path.extension().is_some_and(|end| end == "jsonl") => {
                    let fault = Fault::new(Code::TranscriptUnreadable, Store::NAMING_RULE);
                    self.unreadable.insert(path.into(), fault);
                }
                Err(_) => {}
            }
        }
        for (id, read) in in_parallel(&changed, |&(id, stamp)| (id, read(store, id, stamp))) {
            if let Err(fault) = &read
                && fault.code != Code::SessionNotFound
            {
                self.unreadable.insert(store.path(id), fault.clone());
            }
            self.set(id, read.ok());
        }
        self.live = live.keys().copied().collect();
        for (id, status) in live {
            if !self.get(id).and_then(Entry::live).is_some_and(|known| std::ptr::eq(known, &*status)) {
                self.unreadable.remove(&store.path(id));
                self.set(
                    id,
                    Some(Entry { listing: Listing::new(&status.summary), basis: Basis::Child(status) }),
                );
            }
        }
        Ok(())
    }

    /// The files that may differ from their entry. Sessions that have no file are forgotten.
    fn scan(&mut self, store: &Store, saved: impl FnOnce() -> Vec<Entry> + Send) -> Result<Vec<File>> {
        let files = std::thread::scope(|threads| {
            if self.entries.is_empty() {
                threads.spawn(|| self.load(saved()));
            }
            store.files().map(|paths| in_parallel(&paths, |path| look_at(path)))
        });
        let (mut stamps, mut others) = (HashMap::default(), Vec::new());
        for file in files.map_err(acpd_home::at(&store.folder()))? {
            match file {
                (Ok(id), stamp) => _ = stamps.insert(id, stamp),
                other => others.push(other),
            }
        }
        let mut gone = Vec::new();
        for entry in self.entries.values() {
            match stamps.remove(&entry.listing.id) {
                None => gone.push(entry.listing.id),
                Some(Some(stamp)) if entry.stamp() == Some(stamp) => {}
                Some(stamp) => others.push((Ok(entry.listing.id), stamp)),
            }
        }
        gone.into_iter().for_each(|id| self.set(id, None));
        self.unreadable.clear();
        Ok(others.into_iter().chain(stamps.into_iter().map(|(id, stamp)| (Ok(id), stamp))).collect())
    }

    fn load(&mut self, mut entries: Vec<Entry>) {
        entries.sort_by_cached_key(|entry| entry.listing.position());
        self.positions = entries.iter().map(|entry| (entry.listing.id, entry.listing.position())).collect();
        self.entries = entries.into_iter().map(|entry| (entry.listing.position(), entry)).collect();
    }

    fn set(&mut self, id: Uuid, entry: Option<Entry>) {
        if let Some(position) = self.positions.remove(&id) {
            self.entries.remove(&position);
        }
        if let Some(mut entry) = entry {
            self.origins.share(&mut entry.listing);
            self.positions.insert(id, entry.listing.position());
            self.entries.insert(entry.listing.position(), entry);
        }
        self.unsaved.insert(id);
        self.unindexed.insert(id);
    }
}

/// A transcript's id, or the path of a file that has none, and its stamp if it is there.
type File = (Result<Uuid, Box<Path>>, Option<Stamp>);

fn look_at(path: &Path) -> File {
    (Store::id_of(path).ok_or_else(|| path.into()), Stamp::of(path).ok())
}

/// The stamp was taken first, so a file that changes during the read is read again.
fn read(store: &Store, id: Uuid, stamp: Option<Stamp>) -> Result<Entry> {
    let (summary, length) = store.summary(id)?;
    let stamp = Stamp { length, changed_at: stamp.map_or(0, |stamp| stamp.changed_at) };
    Ok(Entry { listing: Listing::new(&summary), basis: Basis::File(stamp) })
}

fn in_parallel<T: Sync, U: Send>(files: &[T], work: impl Fn(&T) -> U + Sync) -> Vec<U> {
    let threads = match files.len().div_ceil(FILES_PER_THREAD) {
        few @ ..=1 => few,
        many => many.min(parallel::cores()),
    };
    parallel::map(files, threads, || (), |(), file| work(file))
}
