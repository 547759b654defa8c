//! Every type of record and what it holds. These shapes are the stored format.

use acpd_json::Raw;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use uuid::Uuid;

use crate::{Context, Link, Setting, Source, Summary};

pub(crate) const SYSTEM: &str = "system";
/// The method by which an agent has the user fill in a form.
pub const ELICITATION: &str = "elicitation/create";

pub trait Payload: Serialize + DeserializeOwned + JsonSchema {
    const KIND: Kind;
}

macro_rules! kinds {
    ($($kind:ident($payload:ty) = $name:literal, system: $system:literal, inherited: $inherited:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Kind {
            $($kind,)*
            /// Written by a later release. It is relayed, and otherwise ignored.
            Unknown,
        }

        impl Kind {
            pub(crate) fn named(name: &str) -> Self {
                match name {
                    $($name => Self::$kind,)*
                    _ => Self::Unknown,
                }
            }

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$kind => $name,)*
                    Self::Unknown => "unknown",
                }
            }

            pub fn is_system(self) -> bool {
                match self {
                    $(Self::$kind => $system,)*
                    Self::Unknown => false,
                }
            }

            /// Whether a branch sees this record of its parent.
            pub fn is_inherited(self) -> bool {
                match self {
                    $(Self::$kind => $inherited,)*
                    Self::Unknown => true,
                }
            }

            pub fn schemas(generator: &mut SchemaGenerator) -> Vec<(Self, Schema)> {
                vec![$((Self::$kind, generator.subschema_for::<$payload>()),)*]
            }
        }

        $(impl Payload for $payload {
            const KIND: Kind = Kind::$kind;
        })*
    };
}

kinds! {
    Header(Header) = "header", system: false, inherited: false;
    ParentSession(ParentSession) = "parent_session", system: true, inherited: false;
    SessionSource(Source) = "session_source", system: true, inherited: false;
    CustomTitle(CustomTitle) = "custom_title", system: true, inherited: false;
    Organization(Organization) = "organization", system: true, inherited: false;
    Checkpoint(Summary) = "checkpoint", system: true, inherited: false;
    SessionOpened(SessionOpened) = "session_opened", system: true, inherited: false;
    SessionClosed(SessionClosed) = "session_closed", system: true, inherited: false;
    Commit(Commit) = "commit", system: true, inherited: false;
    AgentSession(AgentSession) = "agent_session", system: true, inherited: true;
    AgentFailed(AgentFailed) = "agent_failed", system: true, inherited: true;
    SettingChanged(SettingChanged) = "setting_changed", system: true, inherited: true;
    SettingFailed(SettingFailed) = "setting_failed", system: true, inherited: true;
    PromptQueued(PromptQueued) = "pending_prompt_added", system: false, inherited: false;
    PromptDequeued(PromptDequeued) = "pending_prompt_started", system: false, inherited: false;
    QueuedPromptEnded(QueuedPromptEnded) = "pending_prompt_completed", system: false, inherited: false;
    TurnStarted(TurnStarted) = "turn_started", system: false, inherited: true;
    PromptCancelled(PromptCancelled) = "prompt_cancelled", system: false, inherited: true;
    TurnComplete(TurnComplete) = "turn_complete", system: false, inherited: true;
    TurnError(TurnError) = "turn_error", system: false, inherited: true;
    SessionUpdate(SessionUpdate) = "session_update", system: false, inherited: true;
    AgentNotification(AgentNotification) = "agent_notification", system: false, inherited: true;
    AgentRequest(AgentRequest) = "agent_request", system: false, inherited: true;
    RequestSettled(RequestSettled) = "agent_request_settled", system: false, inherited: true;
    PermissionRequest(PermissionRequest) = "permission_request", system: false, inherited: true;
    PermissionResolved(PermissionResolved) = "permission_resolved", system: false, inherited: true;
    LateVote(LateVote) = "permission_already_resolved", system: false, inherited: true;
}

macro_rules! payloads {
    ($($item:item)*) => {
        $(
            #[skip_serializing_none]
            #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
            #[serde(rename_all = "camelCase")]
            $item
        )*
    };
}

payloads! {
    /// Line 1. Its `seq` is the one that the file's records follow: 0, or the branch point.
    pub struct Header {
        pub version: u32,
        pub session_id: Uuid,
        /// The folder as its creator spelled it, which is what the agent is given.
        pub cwd: String,
        /// `cwd` with links resolved, which is what lists go by.
        pub workspace: String,
        pub agent: String,
        /// Made with scope `single`: such creates in the workspace attach to it while it is live.
        pub shared: bool,
        pub epoch: Uuid,
        pub boot_id: String,
        /// Where the earlier history is stored.
        pub forked_from: Option<Link>,
        /// What the fold knew of the agent at that point.
        pub inherited: Option<Context>,
    }

    pub struct ParentSession {
        pub parent_session_id: Uuid,
    }

    pub struct CustomTitle {
        pub custom_title: String,
    }

    /// Where the user keeps the session. Each record replaces the last.
    #[derive(Default)]
    pub struct Organization {
        pub archived: bool,
        pub pinned_at: Option<i64>,
        pub group_id: Option<Uuid>,
    }

    /// A child took over a stored transcript.
    pub struct SessionOpened {
        pub epoch: Uuid,
        pub boot_id: String,
        pub torn_tail: Option<TornTail>,
    }

    /// Bytes after the last whole record, which were moved out of the transcript.
    pub struct TornTail {
        pub offset: u64,
        pub bytes: u64,
        /// The file's name in the `torn` folder.
        pub kept_in: String,
    }

    pub struct SessionClosed {
        pub reason: CloseReason,
    }

    /// A git commit was made by a process of this session, as the `post-commit` hook reported it.
    pub struct Commit {
        /// The full object name.
        pub sha: String,
        /// Absent on a detached HEAD.
        pub branch: Option<String>,
        /// The top folder of the work tree.
        pub repository: Option<String>,
        pub subject: Option<String>,
    }

    /// An agent process opened its own session for ours.
    pub struct AgentSession {
        pub agent_session_id: String,
        pub context_restored: ContextRestored,
        pub can_fork: bool,
        pub agent_info: Option<Raw>,
        /// The agent's answer less its id: modes, models and config options.
        pub state: Raw,
    }

    /// The agent could not start, or ended unasked.
    pub struct AgentFailed {
        pub message: String,
    }

    pub struct SettingChanged {
        pub setting: Setting,
    }

    pub struct SettingFailed {
        pub setting: Setting,
        pub message: String,
    }

    /// A prompt was accepted during another's turn.
    pub struct PromptQueued {
        pub prompt_id: String,
        pub text: String,
        pub prompt: Raw,
        /// The other params of the client's `session/prompt`, such as `_meta`.
        pub other_params: Option<Raw>,
        pub reply_to: Option<Raw>,
        /// As in `turn_started`.
        pub scheduled: Option<bool>,
    }

    pub struct PromptDequeued {
        pub prompt_id: String,
        pub text: String,
    }

    pub struct QueuedPromptEnded {
        pub prompt_id: String,
        /// `completed` or `removed`.
        pub state: String,
    }

    /// The prompt's blocks follow, each as a `user_message_chunk`.
    pub struct TurnStarted {
        pub prompt_id: String,
        /// The start of the prompt's text.
        pub text: String,
        /// The JSON-RPC id of the prompt, if an ACP client sent it.
        pub reply_to: Option<Raw>,
        /// Present if a scheduled task sent it.
        pub scheduled: Option<bool>,
    }

    pub struct PromptCancelled {}

    pub struct TurnComplete {
        pub prompt_id: String,
        pub stop_reason: String,
        /// The agent's whole answer.
        pub result: Raw,
        pub reply_to: Option<Raw>,
    }

    pub struct TurnError {
        pub prompt_id: String,
        pub message: String,
        pub code: String,
        /// The JSON-RPC error: the agent's own, if it gave one.
        pub error: Raw,
        pub reply_to: Option<Raw>,
    }

    /// The params of `session/update`, less `sessionId`.
    pub struct SessionUpdate {
        pub update: Raw,
    }

    pub struct AgentNotification {
        pub method: String,
        pub params: Option<Raw>,
    }

    /// Any request but one for permission. Its answer is not stored: it may be a file or a secret.
    pub struct AgentRequest {
        pub request_id: String,
        pub method: String,
        pub params: Option<Raw>,
    }

    pub struct RequestSettled {
        pub request_id: String,
    }

    /// The params of `session/request_permission`, with `requestId` in place of `sessionId`.
    pub struct PermissionRequest {
        pub request_id: String,
        pub tool_call: Option<Raw>,
        pub options: Option<Raw>,
    }

    pub struct PermissionResolved {
        pub request_id: String,
        pub outcome: Raw,
        pub voter_client_id: Option<String>,
    }

    pub struct LateVote {
        pub request_id: String,
        pub outcome: Raw,
    }
}

/// How the agent got the session's history.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ContextRestored {
    /// By its own resume, load or fork.
    Native,
    /// As text, with the next prompt.
    Replayed,
    /// There is no history yet.
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CloseReason {
    ClientClose,
    LastClientDetached,
    Idle,
    Shutdown,
}
