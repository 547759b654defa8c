//! New files wait in a folder of their own, and go into the bundle only when all are on disk.
//!
//! After a crash at any point, each capture that the manifest names is the start of its file, or else is
//! in `superseded/`.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use acpd_home::at;
use acpd_transcript::parallel;
use sha2::{Digest, Sha256};

use super::manifest::Stored;
use crate::Result;

const STAGING: &str = ".acpd-staging";
const SUPERSEDED: &str = "superseded";
const READ: usize = 64 << 10;
/// Syncs that wait together are written together.
const SYNCS_AT_ONCE: usize = 16;

pub struct Staging<'a> {
    pub bundle: &'a Path,
    folder: PathBuf,
}

/// A file that is being written.
pub struct Draft {
    name: String,
    pub path: PathBuf,
    file: File,
    digest: Sha256,
    bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Unchanged,
    Added,
    Appended,
    Replaced,
}

pub struct Staged {
    pub stored: Stored,
    pub outcome: Outcome,
    /// Where the file that it replaces is to be kept.
    kept_as: Option<String>,
    /// The length of that file.
    pub old_bytes: u64,
}

impl<'a> Staging<'a> {
    /// The caller holds the bundle's lock, so anything there was left by an export that was killed.
    pub fn new(bundle: &'a Path) -> Result<Self> {
        let folder = bundle.join(STAGING);
        if folder.exists() {
            fs::remove_dir_all(&folder).map_err(at(&folder))?;
        }
        Ok(Self { bundle, folder })
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name.replace('/', "+"))
    }

    /// Where the content of a staged file is now.
    pub fn current_path(&self, staged: &Staged) -> PathBuf {
        let name = &staged.stored.file;
        if staged.outcome == Outcome::Unchanged { self.bundle.join(name) } else { self.path(name) }
    }

    pub fn draft(&self, name: String) -> Result<Draft> {
        make_folder(&self.folder)?;
        let path = self.path(&name);
        let file =
            OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path).map_err(at(&path))?;
        Ok(Draft { name, path, file, digest: Sha256::new(), bytes: 0 })
    }

    /// Compares a draft with the file whose place it is to take.
    pub fn stage(&self, draft: Draft) -> Result<Staged> {
        let Draft { name, path, digest, bytes, .. } = draft;
        let stored = Stored { sha256: hex::encode(digest.finalize()), file: name, bytes };
        let mut staged = Staged { stored, outcome: Outcome::Added, kept_as: None, old_bytes: 0 };
        let old_path = self.bundle.join(&staged.stored.file);
        let old = match File::open(&old_path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(staged),
            old => old.map_err(at(&old_path))?,
        };
        staged.old_bytes = old.metadata().map_err(at(&old_path))?.len();
        staged.outcome =
            match File::open(&path).and_then(|new| starts_with(new, old)).map_err(at(&old_path))? {
                true if staged.old_bytes == bytes => Outcome::Unchanged,
                true => Outcome::Appended,
                false => Outcome::Replaced,
            };
        if staged.outcome == Outcome::Unchanged {
            fs::remove_file(&path).map_err(at(&path))?;
        } else if staged.outcome == Outcome::Replaced {
            staged.kept_as = Some(self.keep(&staged.stored.file)?);
        }
        Ok(staged)
    }

    /// Stages a copy of a file of the bundle, and gives the copy's name.
    fn keep(&self, name: &str) -> Result<String> {
        let (old, mut copy) = (self.bundle.join(name), self.draft(format!("{name}.old"))?);
        copy.copy(File::open(&old).map_err(at(&old))?)?;
        let stem = name.trim_end_matches(".jsonl").replace('/', ".");
        let kept_as = format!("{SUPERSEDED}/{stem}.{}.jsonl", hex::encode(copy.digest.finalize()));
        fs::rename(&copy.path, self.path(&kept_as)).map_err(at(&copy.path))?;
        Ok(kept_as)
    }

    /// Replaces one file at once. A kill leaves nothing outside the staging folder.
    pub fn replace(&self, name: &str, content: &[u8]) -> Result<()> {
        let (mut draft, path) = (self.draft(name.to_owned())?, self.bundle.join(name));
        draft.add(content)?;
        sync(&draft.path)?;
        fs::rename(&draft.path, &path).map_err(at(&path))?;
        sync(self.bundle)
    }

    pub fn commit(&self, files: &[Staged]) -> Result<()> {
        let kept: Vec<&str> = files.iter().filter_map(|file| file.kept_as.as_deref()).collect();
        let changed = files.iter().filter(|file| file.outcome != Outcome::Unchanged);
        for names in [kept, changed.map(|file| &*file.stored.file).collect()] {
            let synced = parallel::map(&names, SYNCS_AT_ONCE, || (), |(), name| sync(&self.path(name)));
            synced.into_iter().collect::<Result<()>>()?;
            let inner = names.iter().filter_map(|name| Path::new(name).parent());
            let folders: BTreeSet<_> =
                inner.flat_map(Path::ancestors).map(|name| self.bundle.join(name)).collect();
            folders.iter().try_for_each(|folder| make_folder(folder))?;
            for name in names {
                let path = self.bundle.join(name);
                fs::rename(self.path(name), &path).map_err(at(&path))?;
            }
            folders.iter().try_for_each(|folder| sync(folder))?;
        }
        Ok(())
    }
}

impl Drop for Staging<'_> {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}

impl Draft {
    pub fn add(&mut self, bytes: &[u8]) -> Result<()> {
        self.digest.update(bytes);
        self.bytes += bytes.len() as u64;
        Ok(self.file.write_all(bytes).map_err(at(&self.path))?)
    }

    pub fn copy(&mut self, mut from: impl io::Read) -> Result<()> {
        let mut buffer = vec![0; READ];
        loop {
            match from.read(&mut buffer).map_err(at(&self.path))? {
                0 => return Ok(()),
                read => self.add(&buffer[..read])?,
            }
        }
    }
}

pub fn make_folder(folder: &Path) -> Result<()> {
    if !folder.is_dir() {
        DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(at(folder))?;
    }
    Ok(())
}

fn sync(path: &Path) -> Result<()> {
    Ok(File::open(path).and_then(|file| file.sync_all()).map_err(at(path))?)
}

fn starts_with(whole: File, start: File) -> io::Result<bool> {
    let [mut whole, mut start] = [whole, start].map(|file| BufReader::with_capacity(READ, file));
    loop {
        let (these, those) = (whole.fill_buf()?, start.fill_buf()?);
        let length = these.len().min(those.len());
        if length == 0 || these[..length] != those[..length] {
            return Ok(those.is_empty());
        }
        whole.consume(length);
        start.consume(length);
    }
}
