//! A bundle: a folder with one stream for each session, which later exports bring up to date.

mod manifest;
mod session;
mod staging;

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use acpd_home::{Home, at};
use acpd_transcript::{Store, parallel};
use uuid::Uuid;

use crate::receipt::{Failed, Receipt, lap};
use crate::{Error, Level, Policy, Result};
pub use manifest::Manifest;
use session::{Exported, Exporter};
use staging::{Outcome, Staging};

/// Each holds one session's largest record, a few times over.
const MOST_THREADS: usize = 8;

pub struct Request {
    pub folder: PathBuf,
    /// With none, all sessions.
    pub sessions: Vec<Uuid>,
    /// Keeps only the sessions that have a record at or after this time, in milliseconds.
    pub since: Option<i64>,
    pub include_native: bool,
}

/// `progress` is told how many bytes of transcripts are done, and how many there are to do.
pub fn export(
    home: &Home,
    policy: &Policy,
    request: &Request,
    progress: impl Fn(u64, u64) + Sync,
) -> Result<Receipt> {
    let (mut clock, store, folder) = (Instant::now(), Store::new(home.data()), &request.folder);
    let mut receipt = Receipt::new(policy.level);
    if request.include_native && policy.level != Level::Full {
        return Err(Error::Refused(
            "native files are not redacted, so they need the content level `full`".into(),
        ));
    }
    let ids = select(&store, request, &mut receipt)?;
    staging::make_folder(folder)?;
    let lock = File::open(folder).map_err(at(folder))?;
    lock.lock().map_err(at(folder))?;
    receipt.cost.bundle_bytes_read = Manifest::size(folder);
    let staging = Staging::new(folder)?;
    let mut manifest = Manifest::open(&store, &staging, policy)?;

    let exporter = Exporter::new(&store, request, policy, &manifest, &staging);
    let mut changed = Vec::new();
    for id in ids {
        receipt.cost.sources_checked += 1;
        match exporter.look(id) {
            source if source.is_unchanged => receipt.unchanged += 1,
            _ if request.since.is_some_and(|since| is_older(&store, id, since, &mut receipt)) => {}
            source => changed.push(source),
        }
    }
    // The threads finish together if the longest go first.
    changed.sort_by_key(|source| std::cmp::Reverse(source.length));
    receipt.cost.setup_ms = lap(&mut clock);

    let (done, total) = (AtomicU64::new(0), changed.iter().map(|source| source.length).sum());
    let advance = |bytes| progress(done.fetch_add(bytes, Ordering::Relaxed) + bytes, total);
    // Threads that shared a policy would wait for each other's searches.
    let own_policy = || Arc::new(policy.clone());
    let export =
        |policy: &_, source: &session::Source| (source.id, exporter.export(source, policy, &advance));
    let (mut entries, mut files) = (Vec::new(), Vec::new());
    for (id, result) in parallel::map(&changed, parallel::cores().min(MOST_THREADS), own_policy, export) {
        match result {
            Ok(exported) => {
                tally(&mut receipt, &exported);
                entries.push(exported.entry);
                files.extend(exported.files);
            }
            Err(Error::Transcript(error)) => report_failure(&store, request, id, &error, &mut receipt),
            Err(error) => return Err(error),
        }
    }
    receipt.read.sort_by_key(|reading| reading.session_id);
    receipt.cost.conversion_ms = lap(&mut clock);

    // New stamps alone are no reason to change a byte of the bundle.
    if files.iter().any(|file| file.outcome != Outcome::Unchanged)
        || !entries.iter().all(|new| manifest.selects(new))
    {
        staging.commit(&files)?;
        manifest.select(entries);
        manifest.save(&staging)?;
    }
    (receipt.cost.identity_index_bytes, receipt.cost.commit_ms) = (Manifest::size(folder), lap(&mut clock));
    Ok(receipt)
}

fn select(store: &Store, request: &Request, receipt: &mut Receipt) -> Result<Vec<Uuid>> {
    let mut ids = request.sessions.clone();
    if let Some(&id) = ids.iter().find(|id| !store.path(**id).exists()) {
        return Err(acpd_transcript::Error::NotFound(id).into());
    }
    if ids.is_empty() {
        for file in store.files().map_err(at(&store.folder()))? {
            match Store::id_of(&file) {
                Some(id) => ids.push(id),
                None => receipt.add_unattributed(Store::NAMING_RULE),
            }
        }
    }
    ids.sort_unstable();
    ids.dedup();
    Ok(ids)
}

/// By the time of its last record: a file's own times change when it is copied.
fn is_older(store: &Store, id: Uuid, since: i64, receipt: &mut Receipt) -> bool {
    store.last_time(id).is_ok_and(|(time, bytes_read)| {
        receipt.cost.source_bytes_read += bytes_read;
        time.is_some_and(|time| time < since)
    })
}

fn tally(receipt: &mut Receipt, exported: &Exported) {
    receipt.add_reading(exported.reading);
    *match exported.files[0].outcome {
        Outcome::Unchanged => &mut receipt.unchanged,
        Outcome::Added => &mut receipt.added,
        Outcome::Appended => &mut receipt.appended,
        Outcome::Replaced => &mut receipt.replaced,
    } += 1;
    receipt.cost.source_bytes_read +=
        exported.files[1..].iter().map(|native| native.stored.bytes).sum::<u64>();
    for file in &exported.files {
        let kept = if file.outcome == Outcome::Replaced { file.old_bytes } else { 0 };
        receipt.cost.temporary_bytes += file.stored.bytes + kept;
        receipt.cost.bundle_bytes_read += file.old_bytes;
    }
}

fn report_failure(
    store: &Store,
    request: &Request,
    id: Uuid,
    error: &acpd_transcript::Error,
    receipt: &mut Receipt,
) {
    use acpd_transcript::Error::{NotFound, Unreadable};
    match store.summary(id).err().filter(|_| request.sessions.is_empty()) {
        Some(NotFound(_)) => receipt.add_unattributed("it was deleted meanwhile, or is a link to nothing"),
        Some(Unreadable(reason)) => receipt.add_unattributed(&reason),
        _ => receipt.failed.push(Failed { session_id: id, error: error.to_string() }),
    }
}
