//! The hooks that run once commits exist: they tell the session, and write, carry and push notes.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use acpd_rpc::control::RecordCommit;
use acpd_rpc::{Client, Fault, Result};
use acpd_transcript::parallel::joined;
use acpd_transcript::payload::Commit;
use uuid::Uuid;

use super::Context;
use super::before::Pending;
use crate::message::trailers_in;
use crate::note::Entry;
use crate::repo::{failed, is_object_name};
use crate::{NOTES_REF, Note};

const CHILD_PATIENCE: Duration = Duration::from_secs(1);

impl Context {
    /// `post-merge` also runs when HEAD has only moved to someone else's commit.
    pub fn made_merge(&self) -> Result<bool> {
        let mut is_new = false;
        self.repo.log(["%gs"], &["--walk-reflogs", "-1", "HEAD", "--"], "", |[action]| {
            is_new = action.contains(": Merge made by ")
        })?;
        Ok(is_new)
    }

    pub async fn report_commit(&self) -> Result<()> {
        if self.git.replays() {
            return Ok(());
        }
        let place =
            || self.repo.text(&["rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--absolute-git-dir"]);
        let mut message = String::new();
        let (settings, place, read) = std::thread::scope(|scope| {
            let (settings, place) = (scope.spawn(|| self.repo.settings()), scope.spawn(place));
            let read = self.repo.log(["%B"], &["-1", "HEAD", "--"], "", |[text]| message = text.into());
            (joined(settings), joined(place), read)
        });
        let (choices, place) = (read.and(settings)?.choices, place?);
        let [sha, branch, git_folder] = place.splitn(3, '\n').collect::<Vec<_>>()[..] else {
            return Err(failed("git did not name the commit"));
        };
        let pending = Pending::read(Path::new(git_folder));
        Pending::clear(Path::new(git_folder));
        let mut told = Ok(());
        if let Some(session) = self.session.filter(|_| choices.trailers || choices.notes) {
            let commit = Commit {
                sha: sha.into(),
                branch: branch.strip_prefix("refs/heads/").map(Into::into),
                repository: self.repo.folder.to_str().map(Into::into),
                subject: message.lines().next().map(Into::into),
            };
            told = self.tell(session, commit).await;
        }
        let ours = trailers_in(&message)
            .chain(pending.trailers)
            .filter(|trailer| trailer.session.acpd_id().is_some());
        let entries: Vec<Entry> = ours.map(|trailer| Entry::new(trailer.session, trailer.url)).collect();
        if choices.notes && !entries.is_empty() {
            self.repo.add_notes(&HashMap::from([(sha.to_owned(), Note::of(&entries))]))?;
        }
        told
    }

    /// Only its child writes a transcript. With none, this is a process that has outlived its session.
    async fn tell(&self, session: Uuid, commit: Commit) -> Result<()> {
        let Ok(child) = acpd_rpc::connect(&self.home.session_socket(session)) else { return Ok(()) };
        let child = Client::new(child, Fault::not_live(session), |_| {});
        let answer = tokio::time::timeout(CHILD_PATIENCE, child.call(&RecordCommit { commit })).await;
        answer
            .map_err(|_| failed(format!("session {session} did not say that it has recorded this commit")))?
            .map(drop)
    }

    /// Git has copied the notes by now, and joined those of squashed commits as text. This makes each one document.
    pub fn carry_notes(&self) -> Result<()> {
        let rewritten = std::io::read_to_string(std::io::stdin()).map_err(failed)?;
        let pairs = rewritten
            .lines()
            .filter_map(|line| line.split_once(' '))
            .map(|(old, rest)| (old, rest.split(' ').next().unwrap_or(rest)));
        let (old, new): (Vec<&str>, Vec<&str>) =
            pairs.filter(|(old, new)| is_object_name(old) && is_object_name(new)).unzip();
        if !self.repo.settings()?.choices.rewrite_notes {
            return Ok(());
        }
        let (before, copied) =
            (self.repo.notes_at(Some(NOTES_REF), &old)?, self.repo.notes_at(Some(NOTES_REF), &new)?);
        let mut notes: HashMap<String, Note> = HashMap::new();
        // Where git has copied none, or the note as it was, it is left so.
        for ((commit, before), copied) in new.into_iter().zip(before).zip(copied) {
            if !copied.is_empty() && !before.is_empty() && copied != before {
                notes.entry(commit.into()).or_default().merge(&Note::parse(&before));
            }
        }
        self.repo.add_notes(&notes).map(drop)
    }

    pub fn push_notes(&self, remote: &str, url: &str) -> Result<()> {
        let updates = std::io::read_to_string(std::io::stdin()).unwrap_or_default();
        // If git is pushing the notes itself, a push of ours would move the ref under it.
        if self.git.is_dry_run() || updates.contains(NOTES_REF) || !self.repo.settings()?.choices.push_notes {
            return Ok(());
        }
        self.repo.push_to(remote, url).map(drop)
    }
}
