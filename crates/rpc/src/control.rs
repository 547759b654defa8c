//! The ACP extension methods by which a supervisor drives a session child.
//!
//! A child outlives upgrades, so within one released `VERSION` these only gain optional fields and new methods.

use acpd_json::Raw;
use acpd_transcript::payload::{CloseReason, Commit, ContextRestored, Organization};
use acpd_transcript::{Context, Link, Setting, SourceId, SourceType, Summary};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use uuid::Uuid;

pub const VERSION: u32 = 1;
/// A notification that carries a `Status`, after `Hello`. Ones that a slow reader would not need are skipped.
pub const STATUS: &str = "_acpd/status";
/// A notification that carries a `Cursor`, after `Attach`. It ends each batch of frames.
pub const CURSOR: &str = "_acpd/cursor";
/// A notification whose params are a transcript record, for an `Attach` that wants them.
pub const RECORD: &str = "_acpd/record";

/// Declares types that travel as JSON.
#[macro_export]
macro_rules! wire {
    ($($item:item)*) => {
        $(
            #[serde_with::skip_serializing_none]
            #[derive(Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
            #[serde(rename_all = "camelCase")]
            $item
        )*
    };
}

/// Gives each params type its method name and result.
#[macro_export]
macro_rules! methods {
    ($($name:literal: $params:ty => $output:ty;)*) => {
        $(impl $crate::Method for $params {
            const NAME: &'static str = $name;
            type Output = $output;
        })*
    };
}

macro_rules! child_methods {
    ($($name:literal: $params:ty => $output:ty;)*) => {
        methods! { $($name: $params => $output;)* }

        /// Each method's name, params and result.
        pub fn schemas(generator: &mut SchemaGenerator) -> Vec<(&'static str, Schema, Schema)> {
            vec![$(($name, generator.subschema_for::<$params>(), generator.subschema_for::<$output>()),)*]
        }
    };
}

child_methods! {
    "_acpd/hello": Hello => Greeting;
    "_acpd/prepare": Prepare => Done;
    "_acpd/create": Create => Done;
    "_acpd/parent_session": SetParent => ParentPersisted;
    "_acpd/session_source": SetSource => SourcePersisted;
    "_acpd/open": Open => Done;
    "_acpd/join": Join => Joined;
    "_acpd/ready": AwaitReady => Ready;
    "_acpd/leave": Leave => Left;
    "_acpd/attach": Attach => Done;
    "_acpd/prompt": Prompt => Accepted;
    "_acpd/cancel": Cancel => Done;
    "_acpd/withdraw": Withdraw => Withdrawn;
    "_acpd/heartbeat": Heartbeat => Done;
    "_acpd/setting": ChangeSetting => Raw;
    "_acpd/organize": Organize => Done;
    "_acpd/vote": Vote => Done;
    "_acpd/title": SetTitle => Titled;
    "_acpd/commit": RecordCommit => Done;
    "_acpd/sleep": Sleep => Slept;
    "_acpd/close": Close => Done;
}

/// How to start the agent. It is kept in memory only, since it holds the caller's secrets.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Launch {
    /// The agent's whole environment. Absent: the child's own.
    pub env: Option<acpd_home::Environment>,
    /// The params of the client's `initialize`.
    pub initialize: Option<Raw>,
    /// The params of the client's last `authenticate`, repeated if the agent asks.
    pub authenticate: Option<Raw>,
    /// The rest of the client's `session/new` or `session/load`: MCP servers and so on.
    pub session: Option<Raw>,
}

wire! {
    pub struct Done {}

    /// Subscribes the connection to `_acpd/status`. The first comes before the answer: `null` if there is no session yet.
    pub struct Hello {
        pub version: u32,
    }

    pub struct Greeting {
        pub version: u32,
        pub pid: u32,
    }

    pub struct Status {
        pub summary: Summary,
        /// How much of the transcript may be read.
        pub end: u64,
        pub client_count: usize,
        /// Set while the transcript cannot be written. The turn waits, and nothing is dropped.
        pub storage_error: Option<String>,
        /// No agent is running. The next prompt starts one.
        pub is_asleep: bool,
    }

    pub struct Cursor {
        pub seq: u64,
    }

    /// Readies a child that has no session yet, so that an editor can reach its agent on the child's socket.
    pub struct Prepare {
        pub session_id: Uuid,
        pub cwd: String,
        pub agent: String,
        pub launch: Launch,
        /// Starts and initializes the agent now, for a session that may come.
        pub starts_agent: bool,
    }

    /// Makes the transcript. It is removed again if the connection ends before a join, an open or a close.
    pub struct Create {
        pub session_id: Uuid,
        pub cwd: String,
        pub agent: String,
        pub launch: Launch,
        pub shared: bool,
        pub forked_from: Option<Link>,
        pub inherited: Option<Context>,
    }

    /// Allowed until the first prompt. A repeat is harmless, and a different value is refused.
    pub struct SetParent {
        /// If given, it must be the child's.
        pub session_id: Option<Uuid>,
        pub parent_session_id: Uuid,
    }

    pub struct ParentPersisted {
        pub parent_session_id: Uuid,
        /// True only once the record is synced.
        pub persisted: bool,
    }

    /// Allowed until the first prompt. A repeat is harmless, and a different value is refused.
    pub struct SetSource {
        /// If given, it must be the child's.
        pub session_id: Option<Uuid>,
        pub source_type: SourceType,
        pub source_id: Option<SourceId>,
    }

    pub struct SourcePersisted {
        pub source_type: SourceType,
        pub source_id: Option<SourceId>,
        /// True only once the record is synced. Otherwise the source lasts as long as the child.
        pub persisted: bool,
    }

    /// Takes over a stored transcript, and closes what its last child left open. It starts no agent.
    pub struct Open {
        pub session_id: Uuid,
    }

    /// Registers a client and starts the agent.
    pub struct Join {
        /// Used from the agent's next start.
        pub launch: Option<Launch>,
        /// The client will `_acpd/attach`, and counts only while it is connected.
        pub attaches: bool,
        /// Leaves the agent to be started by whatever first needs it.
        pub is_lazy: bool,
        pub wait: Wait,
    }

    pub struct Joined {
        pub client_id: String,
        /// Absent if that takes the agent's start, which `_acpd/ready` waits for.
        pub ready: Option<Ready>,
    }

    pub struct AwaitReady {
        pub wait: Wait,
    }

    #[derive(Copy, PartialEq)]
    pub enum Wait {
        No,
        /// Until `contextRestored` is known, which may need no agent.
        Context,
        Agent,
    }

    pub struct Ready {
        pub context_restored: Option<ContextRestored>,
        /// The agent's modes, models and config options.
        pub state: Raw,
        pub status: Status,
    }

    pub struct Leave {
        /// Absent: the client that is attached on this connection.
        pub client_id: Option<String>,
        /// The client never got the answer to its join.
        #[serde(default)]
        pub abandoned: bool,
    }

    pub struct Left {
        /// No client and no turn is left, so the child has closed the session.
        pub closed: bool,
        /// This child made the session, and no other client has joined or prompted it.
        pub unused: bool,
    }

    /// Makes the connection an ACP client of the session. The answer follows the replay.
    pub struct Attach {
        pub client_id: String,
        pub client_capabilities: Raw,
        /// Replays the records after this one. Absent: none, but for the agent's commands.
        pub after: Option<u64>,
        /// The client is loading the session: it has none of what is replayed, not even its own prompts.
        #[serde(default)]
        pub is_load: bool,
        /// The ids of prompts that this client sent on a connection that broke.
        pub awaiting: Vec<Raw>,
        /// Sends each record that ACP has no message for as `_acpd/record`.
        #[serde(default)]
        pub wants_records: bool,
        /// The client is shown, and asked about, only the turns that it prompted.
        #[serde(default)]
        pub own_turns_only: bool,
    }

    /// Answers once the prompt is synced.
    pub struct Prompt {
        pub prompt: Raw,
        pub client_id: Option<String>,
        pub scheduled: Option<Scheduled>,
    }

    /// A task's run. Its records have the client id `task_<taskId>`.
    pub struct Scheduled {
        pub task_id: String,
        /// Chosen and saved beforehand, so that the run can be found whenever the supervisor is killed.
        pub prompt_id: Uuid,
    }

    pub struct Accepted {
        pub prompt_id: String,
        /// The last event before any of this prompt's.
        pub last_event_id: u64,
        pub event_epoch: Uuid,
    }

    pub struct Cancel {
        pub client_id: Option<String>,
    }

    /// Removes a waiting prompt, or cancels it if it has started.
    pub struct Withdraw {
        pub prompt_id: String,
        pub client_id: Option<String>,
    }

    pub struct Withdrawn {
        pub removed: bool,
    }

    /// Fails if the session does not know the client.
    pub struct Heartbeat {
        pub client_id: Option<String>,
    }

    /// Gives the agent's answer.
    pub struct ChangeSetting {
        pub setting: Setting,
        pub client_id: Option<String>,
    }

    pub struct Organize {
        pub organization: Organization,
    }

    pub struct Vote {
        pub request_id: String,
        pub outcome: Raw,
        pub client_id: Option<String>,
    }

    pub struct SetTitle {
        pub title: String,
        pub client_id: Option<String>,
    }

    pub struct Titled {
        pub title: String,
    }

    /// Sent by the git hook. It answers before the sync, so that a slow disk does not hold up a commit.
    pub struct RecordCommit {
        pub commit: Commit,
    }

    /// Stops the agent, if it is idle and can restore its own context.
    pub struct Sleep {}

    pub struct Slept {
        pub is_asleep: bool,
    }

    /// Answers once the agent's processes have ended. The child then exits.
    pub struct Close {
        pub reason: CloseReason,
        pub client_id: Option<String>,
    }
}
