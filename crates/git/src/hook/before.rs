//! The hooks that run before a commit: they find its sessions, and add their trailers.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use acpd_asr::SessionRef;
use acpd_home::at;
use acpd_rpc::Result;
use acpd_transcript::Store;
use acpd_transcript::parallel::joined;
use serde::{Deserialize, Serialize};

use super::Context;
use crate::message::{Draft, squashed_commit, trailers_in};
use crate::{Settings, Trailer};

/// What git sets `GIT_EDITOR` to for hooks, when it will open none.
pub const NO_EDITOR: &str = ":";
const AWAITS_CONSENT: &str = "no Agent-Session trailer was added, as a remote may now be public; `acpd git enable --trailers` asks you";

/// The sessions of a commit in the making that its message does not name. It is kept in the git folder.
#[derive(Default, Serialize, Deserialize)]
pub struct Pending {
    pub trailers: Vec<Trailer>,
    /// What the message said before the editor opened, if the trailers are to be added after it.
    words: Option<String>,
}

impl Pending {
    const FILE: &str = "ACPD_SESSIONS";

    pub fn read(git_folder: &Path) -> Self {
        serde_json::from_slice(&fs::read(git_folder.join(Self::FILE)).unwrap_or_default()).unwrap_or_default()
    }

    pub fn clear(git_folder: &Path) {
        let _ = fs::remove_file(git_folder.join(Self::FILE));
    }

    fn write(&self, git_folder: &Path) -> Result<()> {
        replace(&git_folder.join(Self::FILE), acpd_json::to_string(self).as_bytes())
    }
}

impl Context {
    /// `source` is git's word for where the message came from.
    pub fn prepare_message(&self, file: &Path, source: &str) -> Result<Option<String>> {
        let git_folder = file.parent().unwrap_or(file);
        Pending::clear(git_folder);
        let replaced = self.replaced_commits(git_folder);
        if self.git.replays() && replaced.is_empty() {
            return Ok(None);
        }
        let (settings, found) = std::thread::scope(|scope| {
            let settings = scope.spawn(|| self.repo.settings());
            let found = (self.inherited(&replaced), self.contributors());
            (joined(settings), found)
        });
        let (settings, mut trailers) = (settings?, found.0?);
        let named = |session: SessionRef| Trailer { url: settings.url_of(&session), session, record: None };
        trailers.extend(found.1?.into_iter().map(named));

        let mut pending = Pending { trailers, words: None };
        let (is_paused, has_sessions) = (settings.trailers_await_consent(), !pending.trailers.is_empty());
        if !settings.choices.trailers || is_paused {
            if settings.choices.notes && has_sessions {
                pending.write(git_folder)?;
            }
            return Ok((is_paused && has_sessions).then(|| AWAITS_CONSENT.into()));
        }
        let message = fs::read(file).map_err(at(file))?;
        let opens_editor = std::env::var_os("GIT_EDITOR").is_none_or(|editor| editor != NO_EDITOR);
        let draft = self.draft(&message, &settings, is_edited(&settings, &message, opens_editor, source));
        let words = draft.words();
        // Git aborts on a message that is empty, or that is still its template. A trailer would make it neither.
        if !words.is_empty() && source != "template" {
            draft.with(&pending.trailers).map_or(Ok(()), |message| replace(file, &message))?;
        } else if opens_editor && has_sessions {
            let listed: String = pending.trailers.iter().map(Trailer::to_string).collect();
            replace(file, &draft.with_remark(&format!("acpd will add:\n{listed}\n")))?;
            pending.words = Some(words);
            pending.write(git_folder)?;
        }
        Ok(None)
    }

    /// Runs after an editor. A trailer that the author deleted there stays deleted.
    pub fn finish_message(&self, file: &Path) -> Result<()> {
        let settings = self.repo.settings()?;
        if !settings.choices.trailers {
            return Ok(());
        }
        let (pending, message) =
            (Pending::read(file.parent().unwrap_or(file)), fs::read(file).map_err(at(file))?);
        let draft = self.draft(&message, &settings, true);
        let words = draft.words();
        match pending.words {
            // The author has emptied the message, to abort.
            _ if words.is_empty() && draft.has_trailers() => replace(file, b""),
            Some(before) if !words.is_empty() && words != before => {
                draft.with(&pending.trailers).map_or(Ok(()), |message| replace(file, &message))
            }
            _ => Ok(()),
        }
    }

    /// Unless it is told otherwise, git strips comments only from a message that was edited.
    fn draft<'a>(&self, message: &'a [u8], settings: &'a Settings, is_edited: bool) -> Draft<'a> {
        let strips_comments = match self.git.cleanup().or(settings.cleanup.as_deref()) {
            None | Some("default") => is_edited,
            Some(mode) => mode == "strip",
        };
        Draft::new(message, &settings.comment, strips_comments)
    }

    /// The session that runs the commit, and those whose edits it holds.
    fn contributors(&self) -> Result<Vec<SessionRef>> {
        if self.git.replays() {
            return Ok(Vec::new());
        }
        let mut ids = Vec::from_iter(self.session);
        // These bring lines that were committed before.
        if !self.git.is("merge") && !self.git.is("revert") {
            let edited = self.repo.sessions_with_staged_edits(&Store::new(self.home.data()))?;
            ids.extend(edited.into_iter().filter(|id| Some(*id) != self.session));
        }
        let namespace = if ids.is_empty() { None } else { acpd_asr::configured_namespace(&self.home)? };
        Ok(ids.into_iter().map(|id| SessionRef::ours(id, namespace.as_ref())).collect())
    }

    /// The commits that this one takes the place of, though it may not have their messages.
    fn replaced_commits(&self, git_folder: &Path) -> Vec<String> {
        let read =
            |name| String::from_utf8_lossy(&fs::read(git_folder.join(name)).unwrap_or_default()).into_owned();
        if self.git.replays() {
            // Each line reads `fixup COMMIT` or `squash COMMIT`.
            let fixups = read("rebase-merge/current-fixups");
            let commits = fixups.lines().filter_map(|line| line.rsplit(' ').next());
            return (!fixups.is_empty())
                .then_some("HEAD")
                .into_iter()
                .chain(commits)
                .map(Into::into)
                .collect();
        }
        let mut commits = Vec::from_iter(self.git.amends().then(|| "HEAD".to_owned()));
        commits.extend(read("SQUASH_MSG").lines().rev().filter_map(squashed_commit).map(Into::into));
        commits.extend(self.softly_reset(git_folder).into_iter().flatten());
        commits
    }

    /// The commits that `git reset --soft` has just undone, if this one has exactly their result.
    fn softly_reset(&self, git_folder: &Path) -> Option<Vec<String>> {
        let reflog = File::open(git_folder.join("logs/HEAD")).ok()?;
        let mut end = [0; 1024];
        let read = reflog.read_at(&mut end, reflog.metadata().ok()?.len().saturating_sub(1024)).ok()?;
        let end = String::from_utf8_lossy(&end[..read]);
        let last = end.lines().last().filter(|line| line.contains("\treset: moving to "))?;
        let undone = last.split(' ').next().filter(|name| crate::repo::is_object_name(name))?;
        self.repo.text(&["diff-index", "--cached", "--quiet", undone, "--"]).ok()?;
        let commits = self.repo.text(&["rev-list", "--reverse", &format!("HEAD..{undone}")]).ok()?;
        Some(commits.lines().map(Into::into).collect())
    }

    fn inherited(&self, commits: &[String]) -> Result<Vec<Trailer>> {
        let mut trailers = Vec::new();
        self.repo.objects(commits, |_, commit| {
            let commit = String::from_utf8_lossy(commit.as_deref().unwrap_or_default()).into_owned();
            trailers.extend(trailers_in(commit.split_once("\n\n").unwrap_or_default().1));
        })?;
        Ok(trailers)
    }
}

/// False for a message that is given whole, as in `git commit -m '#12 is fixed'`.
fn is_edited(settings: &Settings, message: &[u8], opens_editor: bool, source: &str) -> bool {
    // Git's own help has such a line. It is there even when the user's editor is `:`.
    let has_help =
        crate::message::lines(message).any(|line| line.trim_ascii_end() == settings.comment.as_bytes());
    opens_editor || has_help || !matches!(source, "message" | "commit")
}

/// All or nothing, so that neither a full disk nor the hook's deadline can cut a message short.
fn replace(path: &Path, content: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        let mut file = tempfile::Builder::new()
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666))
            .tempfile_in(path.parent().unwrap_or(path))?;
        file.write_all(content)?;
        Ok(file.persist(path).map(drop)?)
    };
    Ok(write().map_err(at(path))?)
}
