//! The one writer of a transcript.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

use uuid::Uuid;

use crate::disk::Disk;
use crate::payload::{CloseReason, Header, Kind, SessionClosed, SessionOpened, TornTail};
use crate::reader::Reader;
use crate::store::{named, sync_folder};
use crate::{Entry, Result, Store, Summary};

/// The most that a reader must fold after the last checkpoint, and the most after a clean close.
const CHECKPOINT_EVERY: u64 = 1 << 20;
const CHECKPOINT_AT_CLOSE: u64 = 12 << 10;
const MOST_UNSYNCED: usize = 4 << 20;
/// Enough to hold a `session_closed` record.
const MOST_UNSYNCED_AT_CLOSE: usize = 256;
/// More records than a power cut can take, so that no `seq` that a client saw is ever used again.
pub(crate) const SEQ_GAP_AFTER_LOSS: u64 = 1 << 22;

/// Appends records, and folds them as it goes.
///
/// Everything since the last sync is kept in memory. After a failed sync the kernel may have dropped
/// those pages and will not say so again, so they are written anew before the next one.
pub struct Writer {
    disk: Box<dyn Disk>,
    summary: Summary,
    next_seq: u64,
    /// The file's length at the last sync, and so the offset of `unsynced[0]`.
    synced: u64,
    unsynced: Vec<u8>,
    /// How much of the file readers may see.
    published: u64,
    last_checkpoint: u64,
    must_sync: bool,
    failed: bool,
}

impl Writer {
    /// Makes a transcript. On failure, no file is left.
    pub fn create(
        store: &Store,
        header: Header,
        disk: impl FnOnce(File) -> io::Result<Box<dyn Disk>>,
    ) -> Result<Self> {
        let id = header.session_id;
        let file = store.create(id)?;
        let start = || -> io::Result<Self> {
            let entry = Entry::new(&header);
            let record = entry.stamped(header.forked_from.map_or(0, |link| link.seq));
            let mut writer = Self::new(disk(file)?, Summary::new(header, &record), 0);
            record.write(&mut writer.unsynced);
            writer.sync()?;
            sync_folder(&store.folder())?;
            Ok(writer)
        };
        Ok(start().inspect_err(|_| drop(fs::remove_file(store.path(id))))?)
    }

    /// Takes over a stored transcript, setting any torn tail aside. The caller syncs.
    pub fn open(
        store: &Store,
        id: Uuid,
        boot_id: String,
        disk: impl FnOnce(File) -> io::Result<Box<dyn Disk>>,
    ) -> Result<Self> {
        let mut file = store.lock(id)?;
        let mut reader = Reader::new(file.try_clone()?)?;
        let (summary, folded) = reader.summary()?;
        let summary = named(id, summary)?;
        let mut torn_tail = None;
        if reader.end > folded.end {
            file.seek(SeekFrom::Start(folded.end))?;
            let kept_in = store.keep_torn(id, &file)?;
            torn_tail = Some(TornTail { offset: folded.end, bytes: reader.end - folded.end, kept_in });
        }
        let byte_before = |offset: u64| {
            let mut byte = [0];
            file.read_exact_at(&mut byte, offset - 1).map(|()| byte[0])
        };
        let lacks_line_feed = byte_before(folded.end)? != b'\n';
        // A killed writer leaves at worst the start of a record that nobody saw. Anything else was the disk.
        let tail_was_damaged = torn_tail.is_some() && matches!(byte_before(reader.end)?, 0 | b'\n');
        let may_have_lost = tail_was_damaged || (!summary.closed && summary.boot_id != boot_id);
        let epoch = if may_have_lost { Uuid::new_v4() } else { summary.epoch };
        // The last writer may have ended after a failed sync, so all that it could have left unsynced is written anew.
        let in_doubt = if summary.closed { MOST_UNSYNCED_AT_CLOSE } else { MOST_UNSYNCED };
        let synced = folded.end.saturating_sub(in_doubt as u64);
        let mut unsynced = vec![0; (folded.end - synced) as usize];
        file.read_exact_at(&mut unsynced, synced)?;
        let mut writer =
            Self { synced, unsynced, failed: true, ..Self::new(disk(file)?, summary, folded.end) };
        writer.last_checkpoint = folded.start;
        writer.next_seq += if may_have_lost { SEQ_GAP_AFTER_LOSS } else { 0 };
        writer.unsynced.extend(lacks_line_feed.then_some(b'\n'));
        writer.push(&Entry::new(&SessionOpened { epoch, boot_id, torn_tail }));
        Ok(writer)
    }

    fn new(disk: Box<dyn Disk>, summary: Summary, length: u64) -> Self {
        let next_seq = summary.last_seq + 1;
        let (synced, published, last_checkpoint) = (length, length, length);
        let unsynced = Vec::new();
        Self {
            disk,
            summary,
            next_seq,
            synced,
            unsynced,
            published,
            last_checkpoint,
            must_sync: false,
            failed: false,
        }
    }

    /// The fold of all that was appended, saved or not.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    pub fn published(&self) -> u64 {
        self.published
    }

    /// Where the next record will start.
    pub fn length(&self) -> u64 {
        self.synced + self.unsynced.len() as u64
    }

    pub fn is_synced(&self) -> bool {
        self.unsynced.is_empty()
    }

    /// Adds a record in memory. It stays there until a `flush` succeeds.
    pub fn append(&mut self, entry: &Entry) {
        self.checkpoint_after(CHECKPOINT_EVERY);
        self.push(entry);
    }

    pub fn close(&mut self, reason: CloseReason) -> io::Result<()> {
        self.checkpoint_after(CHECKPOINT_AT_CLOSE);
        // So that a `session_closed` record vouches for all that is before it.
        self.sync()?;
        self.push(&Entry::new(&SessionClosed { reason }));
        self.sync()
    }

    fn checkpoint_after(&mut self, bytes: u64) {
        if self.length() - self.last_checkpoint > bytes {
            self.push(&Entry::new(&self.summary));
            self.last_checkpoint = self.length();
        }
    }

    fn push(&mut self, entry: &Entry) {
        let record = entry.stamped(self.next_seq);
        self.next_seq += 1;
        self.must_sync |= matches!(record.kind, Kind::TurnStarted | Kind::TurnComplete | Kind::TurnError);
        record.write(&mut self.unsynced);
        self.summary.apply(&record);
    }

    /// Writes what was appended and publishes it. The start or end of a turn is synced first.
    pub fn flush(&mut self) -> io::Result<()> {
        if self.published == self.length() && !self.must_sync && !self.failed {
            return Ok(());
        }
        let written = self.write();
        // What is cut now cannot be mistaken for saved after a crash. The next write cuts it if this cannot.
        self.failed = written.is_err();
        if self.failed {
            let _ = self.disk.truncate(self.published);
        }
        written
    }

    fn write(&mut self) -> io::Result<()> {
        if self.failed {
            self.disk.truncate(self.published)?;
        }
        let from = if self.failed { self.synced } else { self.published };
        let bytes = &self.unsynced[(from - self.synced) as usize..];
        if !bytes.is_empty() {
            self.disk.write_at(bytes, from)?;
        }
        if self.must_sync || self.failed || self.unsynced.len() > MOST_UNSYNCED {
            self.disk.sync()?;
            (self.synced, self.must_sync) = (self.length(), false);
            self.unsynced.clear();
            self.unsynced.shrink_to(2 * MOST_UNSYNCED);
        }
        self.published = self.length();
        Ok(())
    }

    pub fn sync(&mut self) -> io::Result<()> {
        self.must_sync |= !self.is_synced();
        self.flush()?;
        self.unsynced.shrink_to(4096);
        Ok(())
    }

    /// Saves all that `append` adds, or none of it: for what is acknowledged or refused at once.
    pub fn commit(&mut self, append: impl FnOnce(&mut Self)) -> io::Result<()> {
        let before = (self.summary.clone(), self.next_seq, self.last_checkpoint);
        let kept = self.unsynced.len();
        append(self);
        self.sync().inspect_err(|_| {
            (self.summary, self.next_seq, self.last_checkpoint) = before;
            self.unsynced.truncate(kept);
        })
    }
}
