//! Resolving Entire's checkpoints to their sessions, from what Entire stores in the repository.
//!
//! A checkpoint is a ref of its own, or a folder on one branch. It has `N/metadata.json` for each session.

use std::collections::{BTreeSet, HashMap};

use acpd_asr::SessionRef;
use acpd_json::Object;
use acpd_rpc::Result;

use crate::link::distinct;
use crate::{Link, LinkedCommit, Repo, Scope, Via};

const BRANCH: &str = "entire/checkpoints/v1";

/// Twelve hexadecimal digits, or a ULID.
pub(crate) fn is_checkpoint_id(id: &str) -> bool {
    match id.len() {
        12 => id.bytes().all(|byte| byte.is_ascii_hexdigit()),
        26 => id.bytes().all(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase()),
        _ => false,
    }
}

impl Repo {
    /// Replaces each checkpoint whose data is here with its sessions.
    pub(crate) fn resolve_checkpoints(&self, commits: &mut [LinkedCommit]) -> Result<()> {
        let is_checkpoint = |link: &&Link| link.scope == Scope::EntireCheckpoint;
        let links = commits.iter().flat_map(|commit| &commit.sessions);
        let ids: BTreeSet<String> = links.filter(is_checkpoint).map(|link| link.id.clone()).collect();
        if ids.is_empty() {
            return Ok(());
        }
        let (local, remote) = (format!("refs/heads/{BRANCH}"), format!("refs/remotes/*/{BRANCH}"));
        let listed = self.text(&[
            "for-each-ref",
            "--format=%(objectname) %(refname)",
            "refs/entire/checkpoints",
            &local,
            &remote,
        ])?;
        let mut folders: Vec<(&str, String)> = Vec::new();
        for (commit, name) in listed.lines().filter_map(|line| line.split_once(' ')) {
            match name.rsplit('/').next().and_then(|id| ids.get(id)) {
                Some(id) => folders.push((id, format!("{commit}:"))),
                None if name.ends_with(BRANCH) => folders.extend(
                    ids.iter().map(|id| (id.as_str(), format!("{commit}:{}/{}/", &id[..2], &id[2..]))),
                ),
                None => {}
            }
        }
        let mut sessions: HashMap<&str, Vec<Link>> = HashMap::new();
        for number in 0.. {
            let names: Vec<String> =
                folders.iter().map(|(_, folder)| format!("{folder}{number}/metadata.json")).collect();
            let mut more = Vec::new();
            self.objects(&names, |at, metadata| {
                if let Some(metadata) = metadata {
                    sessions.entry(folders[at].0).or_default().extend(session_of(&metadata));
                    more.push(folders[at].clone());
                }
            })?;
            folders = more;
            if folders.is_empty() {
                break;
            }
        }
        for commit in commits {
            let resolved = |link: Link| {
                let found =
                    sessions.get(&*link.id).filter(|found| is_checkpoint(&&link) && !found.is_empty());
                found.cloned().unwrap_or(vec![link])
            };
            commit.sessions = distinct(commit.sessions.drain(..).flat_map(resolved));
        }
        Ok(())
    }
}

fn session_of(metadata: &[u8]) -> Option<Link> {
    let metadata = Object::or_empty(str::from_utf8(metadata).ok()?);
    let id = metadata.text("session_id")?;
    // Entire's names for the agents that ASR's list has too.
    let agent = match metadata.text("agent").as_deref() {
        Some(name @ ("Claude Code" | "Gemini CLI" | "Codex" | "OpenCode" | "Cursor" | "Copilot CLI")) => {
            Some(name.to_lowercase().replace(' ', "-"))
        }
        _ => None,
    };
    let session = agent
        .filter(|_| !id.contains([':', '%']))
        .and_then(|agent| format!("{agent}:{id}").parse::<SessionRef>().ok());
    Some(
        session
            .map_or_else(|| Link::new(Scope::EntireSession, id), |session| Link::to_session(&session))
            .found(Via::Alias, None),
    )
}
