//! What a commit's message and note say of sessions.

use acpd_asr::SessionRef;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::Note;
use crate::message::{self, Field, is_web_url};

/// What an id is an id of. Ids of different scopes never name the same thing, even if they are equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scope {
    /// The id is an ASR session reference.
    Session,
    CopilotCodingAgent,
    CopilotCloud,
    ClaudeCloud,
    /// A session of an Entire checkpoint that does not say which agent ran it.
    EntireSession,
    /// Not a session: a checkpoint whose data is not in this repository.
    EntireCheckpoint,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Via {
    Trailer,
    Note,
    /// Another tool's trailer.
    Alias,
    /// The session recorded that it made the commit.
    Transcript,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Link {
    pub scope: Scope,
    pub id: String,
    /// If it is a session of acpd.
    pub session_id: Option<Uuid>,
    pub url: Option<String>,
    pub via: Vec<Via>,
}

impl Link {
    pub fn to_session(session: &SessionRef) -> Self {
        Self { session_id: session.acpd_id(), ..Self::new(Scope::Session, session.to_string()) }
    }

    pub(crate) fn new(scope: Scope, id: impl Into<String>) -> Self {
        Self { scope, id: id.into(), session_id: None, url: None, via: Vec::new() }
    }

    /// Reads what `name` gives.
    pub fn named(name: &str) -> Option<Self> {
        match name
            .split_once('/')
            .and_then(|(scope, id)| Some((serde_json::from_value(scope.into()).ok()?, id)))
        {
            Some((scope, id)) => Some(Self::new(scope, id)),
            None => {
                name.parse::<acpd_asr::Reference>().ok().map(|reference| Self::to_session(&reference.session))
            }
        }
    }

    /// A reference, or `SCOPE/ID`, which no reference can be taken for.
    pub fn name(&self) -> String {
        match self.scope {
            Scope::Session => self.id.clone(),
            scope => format!("{}/{}", acpd_json::name_of(&scope), self.id),
        }
    }

    /// One of acpd's is the same session in any namespace.
    fn identity(&self) -> Result<Uuid, (Scope, &str)> {
        self.session_id.ok_or((self.scope, &self.id))
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }

    pub(crate) fn found(self, via: Via, url: Option<String>) -> Self {
        Self { via: vec![via], url, ..self }
    }
}

/// Each session once.
pub(crate) fn distinct(found: impl IntoIterator<Item = Link>) -> Vec<Link> {
    let found = Vec::from_iter(found);
    let mut links: IndexMap<_, Link> = IndexMap::new();
    for link in &found {
        let known = links.entry(link.identity()).or_insert_with(|| link.clone());
        known.url = known.url.take().or(link.url.clone());
        let others: Vec<&Via> = link.via.iter().filter(|via| !known.via.contains(via)).collect();
        known.via.extend(others);
    }
    links.into_values().collect()
}

pub(crate) fn links_of(message: &str, note: &str) -> Vec<Link> {
    let fields = message::fields(message::lines(message.as_bytes()));
    let trailers = message::trailers(&fields)
        .into_iter()
        .map(|(_, trailer)| Link::to_session(&trailer.session).found(Via::Trailer, trailer.url));
    let note = Note::parse(note.as_bytes());
    let noted = note.sessions().map(|(session, url)| Link::to_session(&session).found(Via::Note, url));
    distinct(trailers.chain(noted).chain(fields.iter().filter_map(alias)))
}

/// Only these four. `Co-authored-by` and its like name who acted, not a session.
fn alias(field: &Field) -> Option<Link> {
    let value = field.value;
    let uuid = |text: &str| text.parse::<uuid::fmt::Hyphenated>().ok().map(|id| id.to_string());
    let path = || value.split(['?', '#']).next().filter(|_| is_web_url(value));
    let (scope, id) = if field.is("Agent-Logs-Url") {
        (Scope::CopilotCodingAgent, path()?.rsplit('/').find_map(uuid)?)
    } else if field.is("Copilot-Session") {
        (Scope::CopilotCloud, uuid(value)?)
    } else if field.is("Claude-Session") {
        let id = path()?.strip_prefix("https://claude.ai/code/")?.trim_end_matches('/');
        id.strip_prefix("session_").filter(|rest| !rest.is_empty() && !rest.contains('/'))?;
        (Scope::ClaudeCloud, id.to_owned())
    } else if field.is("Entire-Checkpoint") && crate::entire::is_checkpoint_id(value) {
        (Scope::EntireCheckpoint, value.to_owned())
    } else {
        return None;
    };
    Some(Link::new(scope, id).found(Via::Alias, path().map(|_| value.to_owned())))
}
