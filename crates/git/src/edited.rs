//! Which sessions' recorded edits are in the commit that is being made.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use acpd_rpc::Result;
use acpd_transcript::Store;
use acpd_transcript::edits::{Edit, Lines};
use uuid::Uuid;

use crate::Repo;

/// So many lines in common are no coincidence, however large the edit.
const ENOUGH_LINES: usize = 3;

impl Repo {
    /// In the order of their edits. Git runs hooks in the top folder, and names the index in their environment.
    pub(crate) fn sessions_with_staged_edits(&self, store: &Store) -> Result<Vec<Uuid>> {
        let against =
            |tree: &str| self.bytes(&["diff-index", "--cached", "--no-renames", "-z", tree, "--"], b"");
        // Before the first commit there is no HEAD.
        let staged =
            against("HEAD").or_else(|_| against(&self.text(&["hash-object", "-t", "tree", "--stdin"])?))?;
        let fields: Vec<&[u8]> = staged.split(|byte| *byte == 0).collect();
        let changes: &[[&[u8]; 2]] = fields.as_chunks().0;
        let edits = store.edits_of(changes.iter().map(|[_, path]| self.folder.join(OsStr::from_bytes(path))));
        let edited: Vec<_> = changes.iter().zip(edits).filter(|(_, edits)| !edits.is_empty()).collect();
        if edited.is_empty() {
            return Ok(Vec::new());
        }

        // A change reads `:MODE MODE BEFORE AFTER STATUS`.
        let blobs =
            edited.iter().flat_map(|([change, _], _)| change.split(|byte| *byte == b' ').skip(2).take(2));
        let names: Vec<String> = [&b"HEAD"[..]]
            .into_iter()
            .chain(blobs)
            .map(|name| String::from_utf8_lossy(name).into())
            .collect();
        let (mut last_commit, mut before, mut found) = (0, Lines::of(b""), BTreeSet::new());
        self.objects(&names, |at, content| {
            let content = content.unwrap_or_default();
            if at == 0 {
                last_commit = commit_time(&content).unwrap_or(0);
            } else if at % 2 == 1 {
                before = Lines::of(&content);
            } else {
                let after = Lines::of(&content);
                let present = edited[at / 2 - 1]
                    .1
                    .iter()
                    .filter(|edit| is_in(edit, &before, &after, edit.time / 1000 > last_commit));
                found.extend(present.map(|edit| (edit.time, edit.session)));
            }
        })?;
        let mut seen = BTreeSet::new();
        Ok(found
            .into_iter()
            .map(|(_, id)| id)
            .filter(|id| seen.insert(*id) && store.path(*id).exists())
            .collect())
    }
}

/// Whether a change to a file holds an edit. `is_recent`: it was made since the last commit.
fn is_in(edit: &Edit, before: &Lines, after: &Lines, is_recent: bool) -> bool {
    let (fewer, more) = if edit.removes { (after, before) } else { (before, after) };
    let is_changed = |line: &u32| more.count(*line) > fewer.count(*line);
    // A line that the file has anyway, such as `return None`, says little about who wrote this one.
    let telling: Vec<u32> = edit.lines.iter().copied().filter(|line| fewer.count(*line) == 0).collect();
    let shown = telling.iter().filter(|line| is_changed(line)).count();
    let is_whole = edit.lines.iter().all(is_changed);
    match shown {
        0 => is_recent && (is_whole || edit.whole == Some(after.whole)),
        _ if edit.removes => is_whole,
        _ => shown >= telling.len().div_ceil(2).min(ENOUGH_LINES),
    }
}

fn commit_time(commit: &[u8]) -> Option<i64> {
    let committer = commit.split(|byte| *byte == b'\n').find(|line| line.starts_with(b"committer "))?;
    str::from_utf8(committer.rsplit(|byte| *byte == b' ').nth(1)?).ok()?.parse().ok()
}
