//! Exchanging notes with a remote. Both sides' notes are merged as a union, and a push is never forced.

use std::collections::HashMap;

use acpd_rpc::Result;

use crate::notes::Changes;
use crate::repo::{is_object_name, refused};
use crate::{NOTES_REF, Note, Remote, Repo};

/// Others may push between our fetch and our push.
const MOST_PUSHES: usize = 5;

/// A file in a tree of notes.
struct File {
    mode: String,
    object: String,
}

impl Repo {
    /// The remote that `git push` would use.
    pub fn default_remote(&self) -> Result<String> {
        let branch = self.text(&["branch", "--show-current"])?;
        let config = self.config()?;
        let keys = [
            format!("branch.{branch}.pushremote"),
            "remote.pushdefault".into(),
            format!("branch.{branch}.remote"),
        ];
        let set =
            keys.iter().find_map(|key| config.iter().rfind(|entry| entry.key == *key && entry.value != "."));
        let mut names: Vec<String> = self.remotes()?.into_iter().map(|remote| remote.name).collect();
        names.dedup();
        let usual = || names.iter().find(|name| names.len() == 1 || *name == "origin").cloned();
        set.map(|entry| entry.value.clone()).or_else(usual).ok_or_else(|| refused("name a remote"))
    }

    /// Where a push to a named remote goes: one for each of its URLs.
    pub fn destinations(&self, name: &str) -> Result<Vec<Remote>> {
        let mut remotes = self.remotes()?;
        remotes.retain(|remote| remote.name == name);
        match remotes.is_empty() {
            true => Err(refused(format!("there is no remote named {name:?}"))),
            false => Ok(remotes),
        }
    }

    /// Pushes the notes to each of a remote's URLs. Says whether any lacked some.
    pub fn push(&self, name: &str) -> Result<bool> {
        let urls = self.text(&["remote", "get-url", "--push", "--all", "--", name])?;
        urls.lines().try_fold(false, |pushed, url| Ok(self.push_to(name, url)? || pushed))
    }

    /// The one place where notes leave the repository, so the one that checks for consent.
    pub(crate) fn push_to(&self, name: &str, url: &str) -> Result<bool> {
        let (settings, remote) = (self.settings()?, Remote::new(name, url));
        if !settings.choices.push_notes {
            return Err(refused("pushing notes is off here; `acpd git enable --push-notes` turns it on"));
        }
        if self.commit(NOTES_REF).is_none() {
            return Ok(false);
        }
        if settings.awaits_consent(&remote) {
            return Err(refused(format!(
                "notes were not pushed to {}, which may be public; `acpd git push` asks you",
                remote.url
            )));
        }
        // By its name a remote keeps its own settings, but then only if that means this one URL both ways.
        let is_only_url = |option| {
            self.text(&["remote", "get-url", option, "--all", "--", name]).is_ok_and(|urls| urls == url)
        };
        let target = if is_only_url("--push") && is_only_url("--no-push") { name } else { url };
        let refspec = format!("{NOTES_REF}:{NOTES_REF}");
        let push = [
            "push",
            "--quiet",
            "--no-verify",
            "--no-follow-tags",
            "--no-recurse-submodules",
            "--",
            target,
            &refspec,
        ];
        let mut theirs = self.fetch_tip(target)?;
        for _ in 1..MOST_PUSHES {
            theirs.iter().try_for_each(|theirs| self.merge_notes(theirs).map(drop))?;
            if self.commit(NOTES_REF) == theirs {
                return Ok(false);
            }
            match self.text(&push) {
                Ok(_) => return Ok(true),
                Err(fault) if std::mem::replace(&mut theirs, self.fetch_tip(target)?) == theirs => {
                    return Err(fault);
                }
                Err(_) => {}
            }
        }
        Err(refused("the remote's notes keep changing; try again"))
    }

    /// Says whether the remote had notes that are new here.
    pub fn fetch(&self, remote: &str) -> Result<bool> {
        self.fetch_tip(remote)?.map_or(Ok(false), |theirs| self.merge_notes(&theirs))
    }

    /// Brings a remote's notes, and changes no ref.
    fn fetch_tip(&self, remote: &str) -> Result<Option<String>> {
        let listed = self.text(&["ls-remote", "--", remote, NOTES_REF])?;
        let tip = listed.lines().find_map(|line| line.strip_suffix(NOTES_REF)?.strip_suffix('\t'));
        if tip.is_some_and(|tip| self.text(&["merge-base", "--is-ancestor", tip, NOTES_REF]).is_err()) {
            let options =
                ["--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--refmap="];
            self.text(&[&["fetch"], &options[..], &["--", remote, NOTES_REF]].concat())?;
        }
        Ok(tip.map(Into::into))
    }

    fn merge_notes(&self, theirs: &str) -> Result<bool> {
        self.change_notes(|ours| {
            let base = ours.and_then(|ours| self.text(&["merge-base", ours, theirs]).ok());
            match ours {
                _ if base.as_deref() == Some(theirs) => return Ok(false),
                Some(ours) if base.as_deref() != Some(ours) => {
                    let changes = self.their_changes(base.as_deref(), ours, theirs)?;
                    self.commit_notes(
                        &[ours, theirs],
                        &self.committer(),
                        "Merge notes on agent sessions",
                        &changes,
                    )?
                }
                _ => _ = self.text(&["update-ref", NOTES_REF, theirs, ours.unwrap_or_default()])?,
            }
            Ok(true)
        })
    }

    /// What one side alone changed or removed stays so. Where both changed a note, it is their union.
    fn their_changes(&self, base: Option<&str>, ours: &str, theirs: &str) -> Result<Changes> {
        let base_files = base.map(|base| self.files(base)).transpose()?.unwrap_or_default();
        let (our_files, their_files) = (self.files(ours)?, self.files(theirs)?);
        let object = |files: &HashMap<String, Vec<File>>, name: &str| -> Vec<String> {
            files.get(name).into_iter().flatten().map(|file| file.object.clone()).collect()
        };
        let (mut changes, mut changed) = (Changes::default(), Vec::new());
        for name in
            their_files.keys().chain(base_files.keys().filter(|name| !their_files.contains_key(*name)))
        {
            let [before, mine, new] =
                [&base_files, &our_files, &their_files].map(|files| object(files, name));
            match their_files.get(name) {
                _ if new == before || new == mine => {}
                Some(files) if !is_object_name(name) && mine == before => {
                    changes.copy(&files[0].mode, &files[0].object, name)
                }
                _ if !is_object_name(name) => {}
                None if mine == before => changes.remove(name),
                None => {}
                Some(_) => changed.push((name, new, if mine == before { Vec::new() } else { mine })),
            }
        }
        let parts: Vec<(usize, &String)> = changed
            .iter()
            .enumerate()
            .flat_map(|(at, (_, new, mine))| mine.iter().chain(new).map(move |object| (at, object)))
            .collect();
        let mut contents = vec![Vec::new(); changed.len()];
        let names: Vec<String> = parts.iter().map(|(_, object)| (*object).clone()).collect();
        self.objects(&names, |at, content| contents[parts[at].0].extend(content))?;
        for ((commit, ..), contents) in changed.iter().zip(contents) {
            let mut union = Note::default();
            contents.iter().for_each(|content| union.merge(&Note::parse(content)));
            match &contents[..] {
                [theirs] => changes.write(commit, theirs),
                _ => changes.write(commit, &union.to_bytes()),
            }
        }
        Ok(changes)
    }

    /// Notes by their commits, whatever their depth, and other files by their paths.
    fn files(&self, tip: &str) -> Result<HashMap<String, Vec<File>>> {
        let mut files: HashMap<String, Vec<File>> = HashMap::new();
        for line in self.text(&["-c", "core.quotePath=true", "ls-tree", "-r", "--full-tree", tip])?.lines() {
            if let [mode, _, object, path] = line.splitn(4, [' ', '\t']).collect::<Vec<_>>()[..] {
                let name =
                    Some(path.replace('/', "")).filter(|name| is_object_name(name)).unwrap_or(path.into());
                files.entry(name).or_default().push(File { mode: mode.into(), object: object.into() });
            }
        }
        Ok(files)
    }
}
