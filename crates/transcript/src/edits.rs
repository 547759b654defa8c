//! An index from a file to the sessions that edited it, so that a commit hook need read no transcript.
//!
//! It holds hashes, never text or paths. It is bounded, is not synced, and can be deleted at any time.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::fs::{self, DirBuilder, OpenOptions};
use std::hash::Hasher;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use acpd_json::Object;
use fnv::FnvHasher;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::payload::Kind;
use crate::{Entry, Store, Summary, update};

/// Paths are spread over 256 files. A full one replaces its `.old`, so the index stays under 65 MiB.
const FULL_SHARD: u64 = 128 << 10;
const OLD: &str = "old";
const MOST_LINES: usize = 64;
const MOST_OPEN_CALLS: usize = 64;

/// What a completed tool call did to one file.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Edit {
    pub session: Uuid,
    pub time: i64,
    /// A sample of the lines that it added, or if there are none, of those that it removed.
    pub lines: Vec<u32>,
    pub removes: bool,
    /// The `Lines::whole` of the text that it wrote, if the agent gave one.
    pub whole: Option<u32>,
}

/// A text as the hashes of its lines, less white space and lines of mere punctuation, which formatters change.
pub struct Lines {
    counts: HashMap<u32, usize>,
    pub whole: u32,
}

impl Lines {
    pub fn of(text: &[u8]) -> Self {
        let (mut counts, mut whole) = (HashMap::new(), FnvHasher::default());
        for line in text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).split(|byte| *byte == b'\n') {
            let mut hash = FnvHasher::default();
            line.iter().filter(|byte| !byte.is_ascii_whitespace()).for_each(|byte| hash.write_u8(*byte));
            if line.iter().any(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii()) {
                *counts.entry(hash.finish() as u32).or_default() += 1;
                whole.write_u64(hash.finish());
            }
        }
        Self { counts, whole: whole.finish() as u32 }
    }

    pub fn count(&self, line: u32) -> usize {
        self.counts.get(&line).copied().unwrap_or(0)
    }

    /// A sample of the lines that it has more of than `other`. Hashes are in no order, so the lowest will do.
    fn beyond(&self, other: &Self) -> Vec<u32> {
        let more = self.counts.iter().filter(|(line, count)| **count > other.count(**line));
        more.map(|(line, _)| *line).collect::<BTreeSet<_>>().into_iter().take(MOST_LINES).collect()
    }
}

impl Edit {
    fn between(old: &str, new: &str) -> Self {
        let (old, new) = (Lines::of(old.as_bytes()), Lines::of(new.as_bytes()));
        let added = new.beyond(&old);
        let removes = added.is_empty();
        let lines = if removes { old.beyond(&new) } else { added };
        Self { lines, removes, whole: Some(new.whole), ..Self::default() }
    }
}

/// Follows a live session's tool calls, and adds their edits to the index as they complete.
#[derive(Default)]
pub struct EditWatch {
    open: VecDeque<Call>,
}

#[derive(Default)]
struct Call {
    id: String,
    changes_files: bool,
    diffs: Vec<(String, Edit)>,
    locations: Vec<String>,
    /// OpenCode gives a whole file that it writes only as the tool's input.
    written: Option<Edit>,
}

impl EditWatch {
    pub fn see(&mut self, store: &Store, session: &Summary, entry: &Entry) -> io::Result<()> {
        let member = match (entry.kind, entry.update_kind) {
            (Kind::SessionUpdate, Some(update::TOOL_CALL | update::TOOL_CALL_UPDATE)) => "update",
            (Kind::PermissionRequest, _) => "toolCall",
            _ => return Ok(()),
        };
        let data = Object::or_empty(&entry.data);
        let change = data.object(member);
        let Some(id) = change.text("toolCallId") else { return Ok(()) };
        let known = self.open.iter().position(|call| call.id == id).and_then(|at| self.open.remove(at));
        let mut call = known.unwrap_or(Call { id, ..Call::default() });
        call.update(&change);
        match change.text("status").as_deref() {
            Some("completed") => call.edits().try_for_each(|(path, edit)| {
                let edit = Edit { session: session.session_id, time: crate::now(), ..edit };
                store.index_edit(&resolved(&Path::new(&session.workspace).join(path)), &edit)
            }),
            Some("failed") => Ok(()),
            _ => {
                self.open.truncate(MOST_OPEN_CALLS - 1);
                self.open.push_front(call);
                Ok(())
            }
        }
    }
}

impl Call {
    /// Agents send a call's parts in any of its updates, and replace a diff with the tool's output.
    fn update(&mut self, change: &Object) {
        if let Some(kind) = change.text("kind") {
            self.changes_files = matches!(&*kind, "edit" | "delete" | "move");
        }
        let parts = |name| change.elements(name).into_iter().map(Object::or_empty);
        let diffs: Vec<_> = parts("content")
            .filter_map(|diff| {
                let (path, new) = (diff.text("path")?, diff.text("newText")?);
                Some((path, Edit::between(&diff.text("oldText").unwrap_or_default(), &new)))
            })
            .collect();
        if !diffs.is_empty() {
            self.diffs = diffs;
        }
        if change.offers("locations") {
            self.locations = parts("locations").filter_map(|location| location.text("path")).collect();
        }
        if self.changes_files
            && self.diffs.is_empty()
            && let Some(content) = change.object("rawInput").text("content")
        {
            self.written = Some(Edit::between("", &content));
        }
    }

    fn edits(mut self) -> impl Iterator<Item = (String, Edit)> {
        if self.diffs.is_empty() && self.changes_files {
            let edits = self.written.into_iter().chain(std::iter::repeat_with(Edit::default));
            self.diffs = self.locations.into_iter().zip(edits).collect();
        }
        self.diffs.into_iter()
    }
}

/// With links resolved, as git gives a work tree. The file and its folders may have been deleted.
fn resolved(path: &Path) -> PathBuf {
    let resolve = |start: &Path| {
        let rest = path.strip_prefix(start).ok()?;
        Some(start.canonicalize().ok()?.components().chain(rest.components()).collect())
    };
    path.ancestors().find_map(resolve).unwrap_or_else(|| path.to_owned())
}

/// The shard's name is its last two characters.
fn key_of(path: &Path) -> String {
    let mut hash = FnvHasher::default();
    hash.write(path.as_os_str().as_bytes());
    format!("{:016x}", hash.finish())
}

impl Store {
    fn index_edit(&self, path: &Path, edit: &Edit) -> io::Result<()> {
        let key = key_of(path);
        let shard = self.edits_folder().join(&key[14..]);
        DirBuilder::new().recursive(true).mode(0o700).create(self.edits_folder())?;
        if shard.metadata().is_ok_and(|shard| shard.len() > FULL_SHARD) {
            fs::rename(&shard, shard.with_extension(OLD))?;
        }
        // One write, for children share the file. It starts a line, for the last one may have been cut short.
        let line = format!("\n{key} {}", acpd_json::to_string(edit));
        OpenOptions::new().append(true).create(true).mode(0o600).open(shard)?.write_all(line.as_bytes())
    }

    /// The indexed edits of each of these files, oldest first. Links in the paths must be resolved.
    pub fn edits_of(&self, paths: impl IntoIterator<Item = PathBuf>) -> Vec<Vec<Edit>> {
        let keys: Vec<String> = paths.into_iter().map(|path| key_of(&path)).collect();
        let mut found: HashMap<&[u8], Vec<Edit>> =
            keys.iter().map(|key| (key.as_bytes(), Vec::new())).collect();
        for name in keys.iter().map(|key| &key[14..]).collect::<HashSet<_>>() {
            let shard = self.edits_folder().join(name);
            for bytes in [shard.with_extension(OLD), shard].iter().flat_map(fs::read) {
                for start in memchr::memchr_iter(b'\n', &bytes) {
                    if let Some((key, rest)) = bytes[start + 1..].split_at_checked(16)
                        && let Some(edits) = found.get_mut(key)
                    {
                        let end = memchr::memchr(b'\n', rest).unwrap_or(rest.len());
                        edits.extend(serde_json::from_slice::<Edit>(&rest[..end]));
                    }
                }
            }
        }
        keys.iter().map(|key| found.remove(key.as_bytes()).unwrap_or_default()).collect()
    }
}
