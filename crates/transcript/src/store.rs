//! The folders that hold transcripts, and what can be done to a transcript as a whole.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io;
use std::ops::{ControlFlow, Range};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::reader::Reader;
use crate::{Damage, Error, Link, Result, Summary};

const SESSIONS: &str = "sessions";
/// What branches still need of deleted sessions.
const RETAINED: &str = "retained";
const TORN: &str = "torn";
const EDITS: &str = "edits";
/// Long enough for a closing child to end its agent.
const LOCK_WAIT: Duration = Duration::from_secs(6);

#[derive(Clone, Debug)]
pub struct Store {
    root: Arc<Path>,
}

/// What a full read of a transcript found.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub records: u64,
    pub damage: Vec<Damage>,
    /// Runs of `seq` that no record has.
    pub missing: Vec<Range<u64>>,
    /// Torn tails that were set aside earlier.
    pub torn: Vec<String>,
}

impl Store {
    pub const NAMING_RULE: &str = "a transcript must be named <sessionId>.jsonl";

    pub fn new(root: &Path) -> Self {
        Self { root: root.into() }
    }

    pub fn folder(&self) -> PathBuf {
        self.root.join(SESSIONS)
    }

    pub fn path(&self, id: Uuid) -> PathBuf {
        self.root.join(SESSIONS).join(format!("{id}.jsonl"))
    }

    pub(crate) fn edits_folder(&self) -> PathBuf {
        self.root.join(EDITS)
    }

    pub(crate) fn retained_folder(&self) -> PathBuf {
        self.root.join(RETAINED)
    }

    pub(crate) fn retained_path(&self, id: Uuid) -> PathBuf {
        self.retained_folder().join(format!("{id}.jsonl"))
    }

    /// The session that a file is named for.
    pub fn id_of(path: &Path) -> Option<Uuid> {
        let stem = path.file_name()?.to_str()?.strip_suffix(".jsonl")?;
        Uuid::try_parse(stem)
            .ok()
            .filter(|id| id.hyphenated().encode_lower(&mut Uuid::encode_buffer()) == stem)
    }

    pub fn files(&self) -> io::Result<Vec<PathBuf>> {
        files_in(&self.folder())
    }

    /// The summary of a stored session, and the length of the file that it was folded from.
    pub fn summary(&self, id: Uuid) -> Result<(Summary, u64)> {
        let mut reader = self.reader(id)?;
        Ok((named(id, reader.summary()?.0)?, reader.end))
    }

    /// The file that holds the record `seq` of a session's history, and the summary at that record.
    pub fn branch_point(&self, id: Uuid, seq: u64) -> Result<(Option<Link>, Summary)> {
        let base = self.reader(id)?.header()?.forked_from;
        let owner = self.ancestors(base, seq.saturating_sub(1))?.last().map_or(id, |link| link.session_id);
        let link = Link { session_id: owner, seq };
        Ok((Some(link).filter(|_| seq > 0), self.ancestor_reader(link)?.summary()?.0))
    }

    /// Reads a whole transcript, and changes nothing.
    pub fn verify(&self, id: Uuid) -> Result<Report> {
        let mut reader = self.reader(id)?;
        let mut summary = named(id, reader.header()?)?;
        let mut report = Report::default();
        reader.damage = Some(Vec::new());
        let _ = reader.visit(|record, _| {
            let (expected, epoch) = (summary.last_seq + 1, summary.epoch);
            summary.apply(record);
            if record.seq > expected && summary.epoch == epoch {
                report.missing.push(expected..record.seq);
            }
            report.records += 1;
            ControlFlow::Continue(())
        })?;
        self.ancestors(summary.forked_from, 0)?;
        let torn = self.torn_files(id)?.iter().map(|path| path.to_string_lossy().into_owned()).collect();
        Ok(Report { damage: reader.damage.unwrap_or_default(), torn, ..report })
    }

    pub(crate) fn reader(&self, id: Uuid) -> Result<Reader> {
        Ok(Reader::new(File::open(self.path(id)).map_err(missing(id))?)?)
    }

    /// Reads a session that may have been deleted since it was branched from.
    pub(crate) fn kept_reader(&self, id: Uuid) -> Result<Reader> {
        match self.reader(id) {
            Err(Error::NotFound(_)) => match File::open(self.retained_path(id)).map_err(missing(id)) {
                Err(Error::NotFound(_)) => {
                    Err(Error::Unreadable(format!("its earlier history, in {id}.jsonl, is missing")))
                }
                file => Ok(Reader::new(file?)?),
            },
            found => found,
        }
    }

    /// Makes an empty transcript and takes its lock.
    pub(crate) fn create(&self, id: Uuid) -> Result<File> {
        create_folder(&self.folder())?;
        if self.retained_path(id).exists() {
            return Err(Error::Exists(id));
        }
        let file = match OpenOptions::new()
            .read(true)
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(self.path(id))
        {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Err(Error::Exists(id)),
            opened => opened?,
        };
        file.lock()?;
        Ok(file)
    }

    /// Opens a transcript for its one writer. The lock lasts as long as the file is open.
    pub(crate) fn lock(&self, id: Uuid) -> Result<File> {
        let file = OpenOptions::new().read(true).write(true).open(self.path(id)).map_err(missing(id))?;
        let deadline = Instant::now() + LOCK_WAIT;
        loop {
            match file.try_lock() {
                Ok(()) if self.path(id).exists() => return Ok(file),
                Ok(()) => return Err(Error::NotFound(id)),
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                    std::thread::sleep(Duration::from_millis(2))
                }
                Err(TryLockError::WouldBlock) => return Err(Error::Locked(id)),
                Err(TryLockError::Error(error)) => return Err(error.into()),
            }
        }
    }

    /// Runs `action` while no child holds the session or can take it.
    pub fn if_unlocked<T>(&self, id: Uuid, action: impl FnOnce() -> T) -> Option<T> {
        let file = File::open(self.path(id)).ok();
        file.as_ref().is_none_or(|file| file.try_lock_shared().is_ok()).then(action)
    }

    /// Saves a torn tail, and gives the name of the file that holds it.
    pub(crate) fn keep_torn(&self, id: Uuid, mut tail: impl io::Read) -> io::Result<String> {
        let folder = self.root.join(TORN);
        create_folder(&folder)?;
        let mut file = tempfile::Builder::new().prefix(&format!("{id}.")).tempfile_in(&folder)?;
        io::copy(&mut tail, &mut file)?;
        file.as_file().sync_data()?;
        let (_, path) = file.keep()?;
        sync_folder(&folder)?;
        Ok(path.file_name().unwrap_or_default().to_string_lossy().into_owned())
    }

    pub(crate) fn torn_files(&self, id: Uuid) -> io::Result<Vec<PathBuf>> {
        let mut files = files_in(&self.root.join(TORN))?;
        files.retain(|path| path.file_stem().is_some_and(|stem| *stem == *id.to_string()));
        Ok(files)
    }
}

pub(crate) fn named(id: Uuid, summary: Summary) -> Result<Summary> {
    match summary.session_id {
        own if own == id => Ok(summary),
        own => Err(Error::Unreadable(format!("it belongs to session {own}; name it {own}.jsonl"))),
    }
}

fn missing(id: Uuid) -> impl FnOnce(io::Error) -> Error {
    move |error| if error.kind() == io::ErrorKind::NotFound { Error::NotFound(id) } else { error.into() }
}

pub(crate) fn files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries?.map(|entry| Ok(entry?.path())).collect(),
    }
}

/// A file in a new folder survives a power cut only if the folder's own entry does.
pub(crate) fn create_folder(folder: &Path) -> io::Result<()> {
    if !folder.is_dir() {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        folder.ancestors().skip(1).take(2).try_for_each(sync_folder)?;
    }
    Ok(())
}

pub(crate) fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}
