//! `manifest.json`, which selects one capture for each session of a bundle.

use std::path::Path;

use acpd_home::at;
use acpd_transcript::Store;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::staging::Staging;
use crate::{AGENT, Error, FORMAT_VERSION, Level, Namespace, Policy, Result};

const FILE: &str = "manifest.json";

/// The `manifest.json` of a bundle that acpd wrote.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    /// Of the streams.
    pub format_version: String,
    pub agent: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<Namespace>,
    pub content_level: Level,
    /// In the order of their ids.
    pub sessions: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub session_id: Uuid,
    /// The stream, from the bundle's folder.
    pub file: String,
    /// Of the first `bytes` of the file.
    pub sha256: String,
    pub bytes: u64,
    pub record_count: u64,
    /// Copies of the transcripts that the stream, or an earlier one of the session, was made from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub native: Vec<Stored>,
    /// The sessions whose transcripts hold a branch's earlier history.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ancestors: Vec<Uuid>,
    /// Lets the next export skip the session if none of its files has changed. It means nothing to other readers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stamp: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Stored {
    pub file: String,
    pub sha256: String,
    pub bytes: u64,
}

impl Manifest {
    /// Reads the manifest of a bundle that `policy` may add to, or begins a bundle.
    pub(super) fn open(store: &Store, staging: &Staging, policy: &Policy) -> Result<Self> {
        let folder = staging.bundle;
        let path = folder.join(FILE);
        let refuse =
            |why: String| Err(Error::Refused(format!("{} {why}; choose another folder", folder.display())));
        if !path.exists() {
            let mut files = folder.read_dir().map_err(at(folder))?.flatten();
            let is_store = folder.canonicalize().ok() == store.folder().canonicalize().ok();
            if is_store || files.any(|file| Store::id_of(&file.path()).is_some()) {
                return refuse("has sessions' files but is not a bundle".into());
            }
            let manifest = Self {
                format_version: FORMAT_VERSION.into(),
                agent: AGENT.into(),
                namespace: policy.namespace.clone(),
                content_level: policy.level,
                sessions: Vec::new(),
            };
            // At once, so that no stream is ever in a folder that does not say its level.
            manifest.save(staging)?;
            return Ok(manifest);
        }
        match serde_json::from_str::<Self>(&acpd_home::read_text(&path)?) {
            Err(error) => refuse(format!("has a {FILE} that acpd cannot read ({error})")),
            Ok(found) if found.agent != AGENT || found.format_version != FORMAT_VERSION => {
                refuse(format!("is a bundle of {} in format {}", found.agent, found.format_version))
            }
            Ok(found) if found.content_level != policy.level => refuse(format!(
                "is a bundle at the content level `{}`",
                acpd_json::name_of(&found.content_level)
            )),
            Ok(found) if found.namespace != policy.namespace => refuse(match &found.namespace {
                Some(namespace) => format!("is a bundle of the namespace {:?}", namespace.as_str()),
                None => "is a bundle with no namespace".into(),
            }),
            Ok(mut found) => {
                found.select(Vec::new());
                Ok(found)
            }
        }
    }

    pub(super) fn save(&self, staging: &Staging) -> Result<()> {
        staging.replace(FILE, crate::pretty(self).as_bytes())
    }

    pub(super) fn size(folder: &Path) -> u64 {
        folder.join(FILE).metadata().map_or(0, |file| file.len())
    }

    pub(super) fn entry(&self, id: Uuid) -> Option<&Entry> {
        self.sessions.binary_search_by_key(&id, |entry| entry.session_id).ok().map(|at| &self.sessions[at])
    }

    /// Whether it names these captures already, whatever their stamps.
    pub(super) fn selects(&self, new: &Entry) -> bool {
        self.entry(new.session_id).is_some_and(|old| (&old.sha256, &old.native) == (&new.sha256, &new.native))
    }

    /// Each of `entries` replaces the session's earlier one.
    pub(super) fn select(&mut self, mut entries: Vec<Entry>) {
        entries.append(&mut self.sessions);
        entries.sort_by_key(|entry| entry.session_id);
        entries.dedup_by_key(|entry| entry.session_id);
        self.sessions = entries;
    }
}
