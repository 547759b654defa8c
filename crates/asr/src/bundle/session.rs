//! One session's part of a bundle.

use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use acpd_transcript::Store;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::Request;
use super::manifest::{Entry, Manifest};
use super::staging::{Staged, Staging};
use crate::receipt::Reading;
use crate::{Policy, Result, Stream};

pub struct Exporter<'a> {
    store: &'a Store,
    request: &'a Request,
    manifest: &'a Manifest,
    staging: &'a Staging<'a>,
    /// Has taken in whatever else than files decides a session's part.
    stamp: Stamp,
}

pub struct Source {
    pub id: Uuid,
    pub length: u64,
    pub is_unchanged: bool,
    /// From before it is read, so that a change meanwhile is seen the next time.
    stamp: Stamp,
}

pub struct Exported {
    pub entry: Entry,
    pub reading: Reading,
    /// The stream, and then any native files.
    pub files: Vec<Staged>,
}

/// A digest of files' sizes and times. It also covers the known secrets, which those unpublished numbers salt.
#[derive(Clone, Default)]
struct Stamp(Sha256);

impl<'a> Exporter<'a> {
    pub fn new(
        store: &'a Store,
        request: &'a Request,
        policy: &Policy,
        manifest: &'a Manifest,
        staging: &'a Staging,
    ) -> Self {
        let mut stamp = Stamp::default();
        stamp.0.update([u8::from(request.include_native)]);
        policy
            .secrets
            .iter()
            .flat_map(|secrets| secrets.own_patterns())
            .for_each(|pattern| stamp.0.update(pattern));
        Self { store, request, manifest, staging, stamp }
    }

    /// Opens no file.
    pub fn look(&self, id: Uuid) -> Source {
        let mut stamp = self.stamp.clone();
        let length = stamp.add_source(&self.store.path(id));
        let is_unchanged = self.manifest.entry(id).is_some_and(|entry| {
            let mut stamp = self.with_ancestors(stamp.clone(), &entry.ancestors);
            let native =
                entry.native.iter().filter(|_| self.request.include_native).map(|native| &native.file);
            [&entry.file]
                .into_iter()
                .chain(native)
                .for_each(|file| stamp.add_output(&self.request.folder.join(file)));
            entry.stamp == Some(stamp.finish())
        });
        Source { id, length, is_unchanged, stamp }
    }

    fn with_ancestors(&self, mut stamp: Stamp, ancestors: &[Uuid]) -> Stamp {
        ancestors.iter().for_each(|id| _ = stamp.add_source(&self.store.path(*id)));
        stamp
    }

    pub fn export(&self, source: &Source, policy: &Arc<Policy>, advance: &impl Fn(u64)) -> Result<Exported> {
        let id = source.id;
        let mut stream = Stream::open(self.store, id, policy.clone())?;
        let ancestors: Vec<Uuid> = stream.scan.ancestors.iter().map(|link| link.session_id).collect();
        let mut stamp = self.with_ancestors(source.stamp.clone(), &ancestors);
        let (mut draft, mut done) = (self.staging.draft(format!("{id}.jsonl"))?, 0);
        while let Some(piece) = stream.next_piece()? {
            draft.add(piece.as_bytes())?;
            let now = stream.scan.boundary().min(source.length);
            advance(now - std::mem::replace(&mut done, now));
        }
        let mut files = vec![self.staging.stage(draft)?];
        let transcripts = if self.request.include_native { stream.scan.files()? } else { Vec::new() };
        for (owner, file, length) in transcripts {
            let from = if owner == id { String::new() } else { format!(".from-{owner}") };
            let mut draft = self.staging.draft(format!("native/{id}{from}.jsonl"))?;
            draft.copy(file.take(length))?;
            files.push(self.staging.stage(draft)?);
        }
        files.iter().for_each(|file| stamp.add_output(&self.staging.current_path(file)));
        let native = match self.manifest.entry(id) {
            Some(before) if !self.request.include_native => before.native.clone(),
            _ => files[1..].iter().map(|file| file.stored.clone()).collect(),
        };
        let (reading, stored) = (stream.reading(), files[0].stored.clone());
        let entry = Entry {
            session_id: id,
            file: stored.file,
            sha256: stored.sha256,
            bytes: stored.bytes,
            record_count: reading.record_count,
            native,
            ancestors,
            // A child can die without a change to its file.
            stamp: (!stream.holds_back()).then(|| stamp.finish()),
        };
        Ok(Exported { entry, reading, files })
    }
}

impl Stamp {
    /// Gives the file's length. No program can set `ctime` back.
    fn add_source(&mut self, path: &Path) -> u64 {
        let file = path.metadata().ok();
        let numbers = file
            .as_ref()
            .map(|file| [file.size() as i64, file.ino() as i64, file.ctime(), file.ctime_nsec()]);
        self.add(numbers.unwrap_or_default());
        file.map_or(0, |file| file.size())
    }

    /// Putting a file in its place changes its `ctime`.
    fn add_output(&mut self, path: &Path) {
        self.add(
            path.metadata()
                .map(|file| [file.size() as i64, file.mtime(), file.mtime_nsec()])
                .unwrap_or_default(),
        );
    }

    fn add(&mut self, numbers: impl IntoIterator<Item = i64>) {
        numbers.into_iter().for_each(|number| self.0.update(number.to_le_bytes()));
    }

    fn finish(self) -> String {
        hex::encode(&self.0.finalize()[..8])
    }
}
