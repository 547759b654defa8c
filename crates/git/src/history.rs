//! From commits to their sessions, and from a session to its commits.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use acpd_asr::SessionRef;
use acpd_rpc::Result;
use acpd_transcript::Store;
use acpd_transcript::payload::Commit;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use uuid::Uuid;

use crate::link::links_of;
use crate::notes::recorded_commits;
use crate::repo::bad_input;
use crate::{Link, NOTES_REF, Repo, Scope, Via};

/// Everything that a person would call the repository's history: not stashes, notes or other tools' refs.
const EVERY_BRANCH: [&str; 5] = ["--branches", "--tags", "--remotes", "--ignore-missing", "HEAD"];
const CLOCK_SKEW_SECONDS: i64 = 24 * 60 * 60;

#[derive(Debug, Serialize)]
pub struct LinkedCommit {
    pub sha: String,
    pub subject: String,
    /// When it was committed.
    pub time: Timestamp,
    pub sessions: Vec<Link>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct SessionCommit {
    pub sha: String,
    pub subject: String,
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub time: Timestamp,
    /// The top folder of a work tree.
    pub repository: String,
    pub via: Vec<Via>,
    /// False if only the transcript has it: it was amended or rebased, or its branch or repository is gone.
    pub reachable: bool,
}

impl Repo {
    /// The commits that name a session, newest first. A revision means that commit alone, a range each
    /// commit in it, and none the history of HEAD.
    pub fn linked_commits(&self, revisions: &[String]) -> Result<Vec<LinkedCommit>> {
        let mut args = vec!["--no-walk", "--end-of-options"];
        args.extend(revisions.iter().map(String::as_str));
        let args = if revisions.is_empty() { &["--ignore-missing", "HEAD"] } else { &args[..] };
        self.read_links(args, "", |commit| !commit.sessions.is_empty()).map_err(bad_input)
    }

    pub(crate) fn read_links(
        &self,
        revisions: &[&str],
        input: &str,
        keep: impl Fn(&LinkedCommit) -> bool,
    ) -> Result<Vec<LinkedCommit>> {
        let notes = format!("--notes={NOTES_REF}");
        let mut commits = Vec::new();
        let args = [&[&*notes], revisions, &["--"]].concat();
        self.log(["%H", "%ct", "%B", "%N"], &args, input, |[sha, time, message, note]| {
            let commit = LinkedCommit {
                sha: sha.into(),
                subject: message.lines().next().unwrap_or_default().into(),
                time: time
                    .parse()
                    .ok()
                    .and_then(|time| Timestamp::from_second(time).ok())
                    .unwrap_or_default(),
                sessions: links_of(message, note),
            };
            commits.extend(Some(commit).filter(&keep));
        })?;
        self.resolve_checkpoints(&mut commits)?;
        Ok(commits)
    }

    /// A session's commits on any branch, newest first.
    pub fn commits_of(&self, store: &Store, session: &Link) -> Result<Vec<SessionCommit>> {
        let stored = session.session_id.filter(|id| store.path(*id).exists());
        let recorded = stored.map(|id| recorded_commits(store, id)).transpose()?.unwrap_or_default();
        let mut commits = self.reachable_commits(session, &recorded, &[])?;
        // Those that were rewritten are still among this repository's objects. Another repository's are not.
        let names: Vec<String> = recorded.iter().map(|(.., commit)| commit.sha.clone()).collect();
        let mut here = Vec::new();
        Self::at(&self.folder)
            .objects(&names, |at, content| here.extend(content.map(|_| recorded[at].clone())))?;
        add_unreachable(&mut commits, here);
        Ok(commits)
    }

    fn reachable_commits(
        &self,
        session: &Link,
        recorded: &[(u64, i64, Commit)],
        limit: &[&str],
    ) -> Result<Vec<SessionCommit>> {
        let made: HashSet<&str> = recorded.iter().map(|(.., commit)| &*commit.sha).collect();
        let may_be_its = |link: &Link| {
            link.is_same(session) || (link.scope == Scope::EntireCheckpoint && session.session_id.is_none())
        };
        let keep =
            |commit: &LinkedCommit| made.contains(&*commit.sha) || commit.sessions.iter().any(may_be_its);
        let top = self.path(&["--show-toplevel"]).unwrap_or_else(|_| self.folder.clone());
        let commits = self.read_links(&[limit, &EVERY_BRANCH].concat(), "", keep)?;
        let its = |LinkedCommit { sha, subject, time, sessions }| {
            let mut via: Vec<Via> =
                sessions.into_iter().filter(|link| link.is_same(session)).flat_map(|link| link.via).collect();
            via.extend(made.contains(&*sha).then_some(Via::Transcript));
            let repository = top.to_string_lossy().into();
            (!via.is_empty()).then_some(SessionCommit {
                sha,
                subject,
                time,
                repository,
                via,
                reachable: true,
            })
        };
        Ok(commits.into_iter().filter_map(its).collect())
    }
}

/// A stored session's commits, in its workspace's repository and in each that it committed to, newest first.
/// To be quick on a long history, it looks no further back than a day before the session began.
pub fn commits_of_session(store: &Store, id: Uuid) -> Result<Vec<SessionCommit>> {
    let (summary, recorded) = (store.summary(id)?.0, recorded_commits(store, id)?);
    let session = Link::to_session(&SessionRef::ours(id, None));
    let since = format!("--max-age={}", summary.created_at / 1000 - CLOCK_SKEW_SECONDS);
    let folders: BTreeSet<&String> =
        recorded.iter().flat_map(|(.., commit)| &commit.repository).chain([&summary.workspace]).collect();
    // A folder may be gone, or in no repository.
    let in_folder =
        |folder: &&String| Repo::at(Path::new(folder)).reachable_commits(&session, &recorded, &[&since]);
    let mut commits: Vec<SessionCommit> = folders.iter().flat_map(in_folder).flatten().collect();
    add_unreachable(&mut commits, recorded);
    Ok(commits)
}

/// Adds the recorded commits that were not found, and leaves each commit once, newest first.
fn add_unreachable(commits: &mut Vec<SessionCommit>, recorded: Vec<(u64, i64, Commit)>) {
    commits.extend(recorded.into_iter().rev().map(|(_, time, commit)| SessionCommit {
        sha: commit.sha,
        subject: commit.subject.unwrap_or_default(),
        time: Timestamp::from_second(time / 1000).unwrap_or_default(),
        repository: commit.repository.unwrap_or_default(),
        via: vec![Via::Transcript],
        reachable: false,
    }));
    let mut seen = HashSet::new();
    commits.retain(|commit| seen.insert(commit.sha.clone()));
    commits.sort_by_key(|commit| std::cmp::Reverse(commit.time));
}
