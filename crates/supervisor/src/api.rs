//! What the supervisor's operations take and give. REST and the local socket carry these as they are.

use acpd_json::Raw;
use acpd_rpc::control::{Launch, Ready, Status, Wait};
use acpd_rpc::{present, wire};
use acpd_transcript::{Failure, SourceId, SourceType, Summary};
use uuid::Uuid;

use crate::listing::Listing;

wire! {
    #[derive(Default)]
    pub struct CreateSession {
        /// An absolute path. Absent: the daemon's default workspace.
        pub cwd: Option<String>,
        pub session_scope: Option<Scope>,
        /// Chooses the id, and so always makes a new session.
        #[serde(default, with = "hyphenated")]
        #[schemars(with = "Option<Uuid>")]
        pub session_id: Option<Uuid>,
        #[serde(default, deserialize_with = "present")]
        pub source_type: Option<SourceType>,
        #[serde(default, deserialize_with = "present")]
        pub source_id: Option<SourceId>,
        /// The name of a preset, or of an agent in the config.
        pub agent: Option<String>,
        pub parent_session_id: Option<Uuid>,
    }

    #[derive(Copy, PartialEq)]
    pub enum Scope {
        /// Attaches to the workspace's shared session, if one is live. The default.
        Single,
        Thread,
    }

    #[derive(Default)]
    pub struct BranchSession {
        pub name: Option<String>,
        /// A finished turn: its `checkpointUuid`, or the id of the event that ended it. Absent: the head.
        pub at_record_id: Option<RecordId>,
        pub agent: Option<String>,
        #[serde(default, deserialize_with = "present")]
        pub source_type: Option<SourceType>,
        #[serde(default, deserialize_with = "present")]
        pub source_id: Option<SourceId>,
    }

    #[serde(untagged, expecting = "a checkpointUuid or an event id")]
    pub enum RecordId {
        EventId(u64),
        Text(String),
    }

    /// How a caller enters a session. Only local callers can give a `launch`.
    pub struct Caller {
        pub launch: Option<Launch>,
        pub wait: Wait,
        /// It will speak ACP to the child itself. It may have had a child prepared under the id that it asks for.
        pub attaches: bool,
    }

    pub struct Entered {
        pub client_id: String,
        /// The session was live already.
        pub attached: bool,
        pub source_persisted: Option<bool>,
        pub ready: Ready,
    }

    pub struct Branched {
        pub session: SessionInfo,
        pub parent: SessionInfo,
        pub source_persisted: Option<bool>,
        /// Absent for a branch that was only stored.
        pub entered: Option<Entered>,
    }

    #[derive(Default)]
    pub struct ListSessions {
        /// The most rows to give: 20 if absent, and never more than 1,000.
        pub size: Option<i64>,
        pub cursor: Option<String>,
        pub source_type: Option<SourceType>,
        /// Needs `sourceType`.
        pub source_id: Option<SourceId>,
        pub exclude_source_type: Option<SourceType>,
        pub parent_session_id: Option<Uuid>,
        pub agent: Option<String>,
        /// Only the sessions that are live, or only those that are not.
        pub live: Option<bool>,
        /// `active` if absent.
        pub archive_state: Option<ArchiveState>,
        pub view: Option<View>,
        /// With `view=organized`: a group's id, `pinned` or `ungrouped`.
        pub group: Option<String>,
    }

    pub struct SearchSessions {
        /// Words that a session's title, prompts and replies must all have. Double quotes make a phrase.
        pub q: String,
        /// Absent: all folders.
        pub workspace: Option<String>,
    }

    #[derive(Copy, PartialEq)]
    pub enum ArchiveState {
        Active,
        Archived,
    }

    #[derive(Copy, PartialEq)]
    pub enum View {
        /// Pinned sessions come first, and rows say where they are kept.
        Organized,
    }

    pub struct SessionList {
        /// Latest activity first.
        pub sessions: Vec<SessionInfo>,
        pub next_cursor: Option<String>,
        /// Up to 100 files in the sessions folder that are not listed, because they cannot be read.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub unreadable: Vec<Unreadable>,
        /// From a search: how many sessions have text that is not indexed yet. Ask again for a full answer.
        pub unindexed: Option<usize>,
    }

    pub struct Unreadable {
        pub file: String,
        pub error: String,
    }

    pub struct SessionInfo {
        pub session_id: Uuid,
        pub workspace_cwd: String,
        /// The folder as the session's creator spelled it.
        pub cwd: String,
        pub agent: String,
        pub created_at: Time,
        pub updated_at: Time,
        pub display_name: Option<String>,
        pub source_type: Option<SourceType>,
        pub source_id: Option<SourceId>,
        pub parent_session_id: Option<Uuid>,
        pub is_branch: bool,
        /// The last event that a branch shares with its parent.
        pub branched_at_event_id: Option<u64>,
        pub turn_count: u64,
        pub last_event_id: u64,
        pub is_live: bool,
        /// It is live, and its agent is not running. The next prompt starts it.
        pub is_asleep: bool,
        pub is_archived: bool,
        pub client_count: usize,
        pub has_active_prompt: bool,
        pub active_work_state: WorkState,
        pub is_waiting_for_permission: bool,
        pub pending_interaction_count: usize,
        pub pending_interactions: Vec<Interaction>,
        pub has_turn_error: bool,
        pub turn_error: Option<Failure>,
        /// Set while the transcript cannot be written.
        pub storage_error: Option<String>,
        /// Only in the organized view.
        #[serde(flatten)]
        pub placement: Option<Placement>,
        /// Only from a search: plain text around a match.
        pub snippet: Option<String>,
        /// Only in a tree: how many ancestors it has there.
        pub depth: Option<usize>,
    }

    pub struct Placement {
        pub is_pinned: bool,
        pub pinned_at: Option<Time>,
        #[serialize_always]
        pub group_id: Option<Uuid>,
        /// The group's.
        #[serialize_always]
        pub color: Option<String>,
    }

    #[derive(Copy, PartialEq)]
    pub enum WorkState {
        Idle,
        Active,
    }

    pub struct Interaction {
        pub request_id: String,
        pub kind: InteractionKind,
        pub event_id: u64,
        /// The request itself. Lists leave it out.
        pub request: Option<Raw>,
    }

    #[derive(Copy, PartialEq)]
    pub enum InteractionKind {
        Permission,
        /// A form for the user, which only an editor can show.
        Elicitation,
        /// One that an editor answers by itself, such as to read a file.
        Request,
    }

    /// How a change to several sessions went.
    #[derive(Default)]
    pub struct Batch {
        pub changed: Vec<String>,
        pub unchanged: Vec<String>,
        pub not_found: Vec<String>,
        pub errors: Vec<SessionFault>,
    }

    pub struct SessionFault {
        pub session_id: String,
        pub error: String,
        pub code: acpd_rpc::Code,
    }
}

/// An instant, written in ISO 8601 with milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
pub struct Time(#[schemars(with = "String", extend("format" = "date-time"))] pub jiff::Timestamp);

impl Time {
    pub fn now() -> Self {
        Self::from_millis(acpd_transcript::now())
    }

    pub fn from_millis(millis: i64) -> Self {
        Self(jiff::Timestamp::from_millisecond(millis).unwrap_or_default())
    }
}

impl serde::Serialize for Time {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:.3}", self.0))
    }
}

/// `Uuid` would also take braces, a URN or no hyphens, and the caller would not find its id again.
mod hyphenated {
    use serde::{Deserialize, Deserializer};
    use uuid::{Uuid, fmt::Hyphenated};

    pub fn serialize<S: serde::Serializer>(id: &Option<Uuid>, serializer: S) -> Result<S::Ok, S::Error> {
        serde::Serialize::serialize(id, serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Uuid>, D::Error> {
        let id = Option::<String>::deserialize(input)?.map(|id| id.parse::<Hyphenated>());
        Ok(id.transpose().map_err(serde::de::Error::custom)?.map(Into::into))
    }
}

impl Caller {
    pub fn remote(wait: Wait) -> Self {
        Self { launch: None, wait, attaches: false }
    }
}

impl SessionInfo {
    /// `type:id`, or the type alone.
    pub fn source(&self) -> Option<String> {
        let id = self.source_id.as_ref().map(|id| format!(":{}", id.as_str())).unwrap_or_default();
        Some(format!("{}{id}", self.source_type.as_ref()?.as_str()))
    }

    pub fn waits_for_user(&self) -> bool {
        self.pending_interactions.iter().any(|interaction| interaction.kind != InteractionKind::Request)
    }

    pub fn live(status: &Status) -> Self {
        Self::new(&status.summary, Some(status).filter(|status| !status.summary.closed))
    }

    pub fn new(summary: &Summary, live: Option<&Status>) -> Self {
        Listing::new(summary).info(live)
    }
}
