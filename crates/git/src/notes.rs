//! Reading and writing the notes ref.
//!
//! `git notes add` overwrites whatever another process has written meanwhile. `git fast-import` moves a ref
//! only forward, so a writer that loses a race reads again and repeats.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::LazyLock;

use acpd_asr::{Level, Policy, SessionRef, Stream};
use acpd_home::Home;
use acpd_rpc::Result;
use acpd_transcript::payload::Commit;
use acpd_transcript::{History, Store};
use sha2::{Digest as _, Sha256};
use uuid::Uuid;

use crate::note::{Digest, Entry};
use crate::repo::{bad_input, failed, is_object_name, refused};
use crate::{Note, Repo};

pub const NOTES_REF: &str = "refs/notes/agent-sessions";
/// Git spreads notes over deeper folders as they grow in number. This depth is enough for a billion.
const DEEPEST: usize = 3;
const MOST_ATTEMPTS: usize = 32;

/// Where a commit's note is, at a depth of folders.
fn place(commit: &str, depth: usize) -> String {
    (0..depth).map(|level| format!("{}/", &commit[2 * level..][..2])).collect::<String>()
        + &commit[2 * depth..]
}

/// The commands of `git fast-import` that change a tree of notes.
#[derive(Default)]
pub(crate) struct Changes(Vec<u8>);

impl Changes {
    pub fn remove(&mut self, commit: &str) {
        (0..=DEEPEST).for_each(|depth| self.0.extend(format!("D {}\n", place(commit, depth)).bytes()));
    }

    pub fn write(&mut self, commit: &str, note: &[u8]) {
        self.remove(commit);
        self.0.extend(format!("M 100644 inline {}\ndata {}\n", place(commit, 1), note.len()).bytes());
        self.0.extend(note);
    }

    /// For a file that is no note. `path` is as git quotes it.
    pub fn copy(&mut self, mode: &str, object: &str, path: &str) {
        self.0.extend(format!("M {mode} {object} {path}\n").bytes());
    }
}

impl Repo {
    /// The notes that these commits have at a commit of the notes ref, joined as git would show them.
    pub(crate) fn notes_at(&self, tip: Option<&str>, commits: &[&str]) -> Result<Vec<Vec<u8>>> {
        let places = commits.iter().flat_map(|commit| (0..=DEEPEST).map(|depth| place(commit, depth)));
        let names: Vec<String> = places.filter_map(|place| Some(format!("{}:{place}", tip?))).collect();
        let mut notes = vec![Vec::new(); commits.len()];
        self.objects(&names, |at, content| {
            let note = &mut notes[at / (DEEPEST + 1)];
            note.extend(content.as_ref().filter(|_| !note.is_empty()).map(|_| b'\n'));
            note.extend(content.unwrap_or_default());
        })?;
        Ok(notes)
    }

    /// Runs `change` on the tip of the notes ref, and again if it fails because the tip has moved.
    pub(crate) fn change_notes<T>(&self, change: impl Fn(Option<&str>) -> Result<T>) -> Result<T> {
        let mut tip = self.commit(NOTES_REF);
        for _ in 1..MOST_ATTEMPTS {
            let outcome = change(tip.as_deref());
            if outcome.is_ok() || std::mem::replace(&mut tip, self.commit(NOTES_REF)) == tip {
                return outcome;
            }
        }
        change(tip.as_deref())
    }

    pub(crate) fn committer(&self) -> String {
        // A fetch must work where nobody has told git their name.
        let nobody = |_| format!("acpd <> {} +0000", jiff::Timestamp::now().as_second());
        self.text(&["var", "GIT_COMMITTER_IDENT"]).unwrap_or_else(nobody)
    }

    pub(crate) fn commit_notes(
        &self,
        parents: &[&str],
        committer: &str,
        message: &str,
        changes: &Changes,
    ) -> Result<()> {
        let mut header =
            format!("commit {NOTES_REF}\ncommitter {committer}\ndata {}\n{message}\n", message.len());
        header.extend(
            ["from", "merge"].iter().zip(parents).map(|(command, parent)| format!("{command} {parent}\n")),
        );
        let input = [header.as_bytes(), &changes.0, b"\ndone\n"].concat();
        self.bytes(&["fast-import", "--quiet", "--done"], &input).map(drop)
    }

    /// Merges these into their commits' notes, and gives the number of notes that changed.
    pub(crate) fn add_notes(&self, added: &HashMap<String, Note>) -> Result<usize> {
        let commits: Vec<&str> = added.keys().map(String::as_str).collect();
        let committer = LazyLock::new(|| self.committer());
        let change = |tip: Option<&str>| {
            let (mut changes, mut changed) = (Changes::default(), 0);
            for (commit, before) in commits.iter().zip(self.notes_at(tip, &commits)?) {
                let mut note = Note::parse(&before);
                note.merge(&added[*commit]);
                let after = note.to_bytes();
                if after != before {
                    changes.write(commit, &after);
                    changed += 1;
                }
            }
            if changed > 0 {
                self.commit_notes(tip.as_slice(), &committer, "Link commits to agent sessions", &changes)?;
            }
            Ok(changed)
        };
        // A commit is waiting, so git is asked for the committer meanwhile.
        std::thread::scope(|scope| {
            scope.spawn(|| LazyLock::force(&committer));
            self.change_notes(change)
        })
    }

    /// Names a session in the notes of a commit, or of a range. Gives the commits, and how many notes changed.
    pub fn link(
        &self,
        home: &Home,
        session: &SessionRef,
        revisions: &[String],
    ) -> Result<(Vec<String>, usize)> {
        let mut commits = Vec::new();
        let revisions = revisions.iter().map(String::as_str);
        let args: Vec<&str> =
            ["--no-walk", "--end-of-options"].into_iter().chain(revisions).chain(["--"]).collect();
        self.log(["%H"], &args, "", |[commit]| commits.push(commit.to_owned())).map_err(bad_input)?;
        if commits.is_empty() {
            return Err(refused("that names no commit"));
        }
        let store = Store::new(home.data());
        let stored = session.acpd_id().filter(|id| store.path(*id).exists());
        // In this order, so that the capture of a live session holds every record that is cited.
        let recorded = stored.map(|id| recorded_commits(&store, id)).transpose()?.unwrap_or_default();
        let capture = stored.map(|id| capture_of(home, &store, id).map_err(failed)).transpose()?;
        let url = stored.and(self.settings()?.url_of(session));
        let note = |commit: &String| {
            let records = recorded.iter().filter(|(_, _, recorded)| recorded.sha == *commit);
            Note::of(&[Entry {
                records: records.map(|(seq, ..)| acpd_asr::record_id(*seq)).collect(),
                digest: capture.as_ref().map(|(value, _)| Digest { alg: "sha256", value: value.clone() }),
                record_count: capture.as_ref().map(|(_, count)| *count),
                ..Entry::new(session.clone(), url.clone())
            }])
        };
        let changed =
            self.add_notes(&commits.iter().map(|commit| (commit.clone(), note(commit))).collect())?;
        Ok((commits, changed))
    }
}

/// The SHA-256 and the record count of what `acpd sessions export` gives for a session now.
fn capture_of(home: &Home, store: &Store, id: Uuid) -> acpd_asr::Result<(String, u64)> {
    let mut stream = Stream::open(store, id, Policy::load(home, Level::default())?.into())?;
    let mut hash = Sha256::new();
    while let Some(piece) = stream.next_piece()? {
        hash.update(piece);
    }
    Ok((hex::encode(hash.finalize()), stream.reading().record_count))
}

/// The `commit` records of a transcript, each with its `seq` and time.
pub(crate) fn recorded_commits(store: &Store, id: Uuid) -> Result<Vec<(u64, i64, Commit)>> {
    let mut commits = Vec::new();
    let _ = History::open(store, id, store.summary(id)?.0.base_seq(), None)?.visit(|record| {
        commits.extend(
            record
                .read()
                .filter(|commit: &Commit| is_object_name(&commit.sha))
                .map(|commit| (record.seq, record.time, commit)),
        );
        ControlFlow::Continue(())
    })?;
    Ok(commits)
}
