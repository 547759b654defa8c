//! What went wrong, in a form that every front can show.

use acpd_json::{Object, Raw};
use jsonrpsee::types::{ErrorCode, ErrorObjectOwned};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const AUTH_REQUIRED: i32 = -32000;
const RESOURCE_NOT_FOUND: i32 = -32002;
const REQUEST_CANCELLED: i32 = -32800;

macro_rules! codes {
    ($($status:literal => $($code:ident)*;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = "snake_case")]
        pub enum Code {
            $($($code,)*)*
            /// Also any code of a newer release.
            #[serde(other)]
            Internal,
        }

        impl Code {
            /// The kind of failure, by HTTP's numbers. JSON-RPC codes and exit codes follow from it.
            pub fn class(self) -> u16 {
                match self {
                    $($(Self::$code)|* => $status,)*
                    Self::Internal => 500,
                }
            }
        }
    };
}

codes! {
    400 => InvalidJson InvalidFrame InvalidRequest InvalidPrompt InvalidSessionId InvalidSessionScope
        InvalidSessionSource InvalidParentSessionId InvalidWorkspace InvalidClientId InvalidOptionId InvalidCursor
        InvalidSessionView InvalidMetadata InvalidTranscriptLimit InvalidTranscriptCursor InvalidMaxQueued
        WorkspaceMismatch UnknownAgent AgentNotInstalled InvalidSetting InvalidExportFormat InvalidArchiveState
        InvalidSessionGroupFilter InvalidParentSessionFilter InvalidGroupName InvalidGroupColor
        InvalidSessionOrganization InvalidCron InvalidTimezone InvalidTask EmptyPatch;
    401 => Unauthorized;
    403 => HostNotAllowed OriginNotAllowed CommandNotAllowed;
    404 => RouteNotFound MethodNotFound SessionNotFound PermissionNotFound PermissionAlreadyResolved FileNotFound
        GroupNotFound TaskNotFound ConnectionNotFound;
    405 => MethodNotAllowed;
    406 => NotAcceptable;
    409 => SessionIdConflict SessionLocked SessionIdentityFixed BranchWhilePromptActive BranchPointInvalid
        TranscriptTooNew ProtocolMismatch PromptRemoved SupervisorRunning SessionArchived GroupNameConflict
        TaskDisabled TaskRunning;
    413 => PayloadTooLarge;
    415 => UnsupportedMediaType;
    429 => TooManyRequests;
    500 => InvalidConfig TranscriptUnreadable SessionDied Interrupted;
    501 => BatchNotSupported;
    502 => AgentError AgentFailed;
    503 => SessionLimitExceeded PromptQueueFull SupervisorUnavailable;
    507 => StorageFailed;
}

impl std::fmt::Display for Code {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// The body of every HTTP error, and the `data` of every JSON-RPC error of ours.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    #[serde(rename = "error")]
    pub message: String,
    pub code: Code,
    /// Facts for programs, such as `sessionId` or `limit`. `agentError` is the text of an agent's JSON-RPC error.
    #[serde(flatten)]
    pub details: serde_json::Map<String, serde_json::Value>,
}

impl Fault {
    pub fn new(code: Code, message: impl ToString) -> Self {
        Self { message: message.to_string(), code, details: Default::default() }
    }

    pub fn with(mut self, name: &str, value: impl Into<serde_json::Value>) -> Self {
        self.details.insert(name.into(), value.into());
        self
    }

    pub fn session_not_found(id: impl ToString) -> Self {
        let id = id.to_string();
        Self::new(Code::SessionNotFound, format!("there is no session {id}")).with("sessionId", id)
    }

    pub fn not_live(id: impl ToString) -> Self {
        let id = id.to_string();
        Self::new(Code::SessionNotFound, format!("session {id} is not live; load or resume it first"))
            .with("sessionId", id)
    }

    pub fn storage(error: impl std::fmt::Display) -> Self {
        Self::new(Code::StorageFailed, format!("cannot save the transcript: {error}"))
    }

    pub fn method_not_found(method: &str) -> Self {
        Self::new(Code::MethodNotFound, format!("there is no method {method}"))
    }

    /// Reads a JSON-RPC error that an agent gave.
    pub fn from_agent(error: &str) -> Self {
        let members = Object::or_empty(error);
        let mut message = members.text("message").unwrap_or_else(|| "the agent gave an error".into());
        let data = members.object("data");
        if let Some(detail) = members.text("data").or(data.text("details")).or(data.text("message")) {
            message = format!("{message}: {detail}");
        }
        Self::new(Code::AgentError, message).with("agentError", error)
    }

    /// Reads a JSON-RPC error that one of our processes gave, or passed on from an agent.
    pub fn from_rpc(error: &str) -> Self {
        Object::or_empty(error).read("data").unwrap_or_else(|| Self::from_agent(error))
    }

    fn agent_error(&self) -> Option<&str> {
        self.details.get("agentError")?.as_str()
    }

    pub fn needs_authentication(&self) -> bool {
        self.agent_error().and_then(|error| Object::or_empty(error).read("code")) == Some(AUTH_REQUIRED)
    }

    /// The JSON-RPC error for an ACP client.
    pub fn for_acp(&self) -> Raw {
        match self.agent_error() {
            Some(error) => Raw::from_parsed(error),
            None => Raw::of(&ErrorObjectOwned::from(self.clone())),
        }
    }
}

impl From<Fault> for ErrorObjectOwned {
    fn from(fault: Fault) -> Self {
        let number = match (fault.code, fault.code.class()) {
            (Code::InvalidJson, _) => ErrorCode::ParseError.code(),
            (Code::InvalidFrame | Code::PayloadTooLarge | Code::ConnectionNotFound, _) => {
                ErrorCode::InvalidRequest.code()
            }
            (Code::MethodNotFound, _) => ErrorCode::MethodNotFound.code(),
            (Code::PromptRemoved, _) => REQUEST_CANCELLED,
            (_, 404) => RESOURCE_NOT_FOUND,
            (_, 400..500) => ErrorCode::InvalidParams.code(),
            _ => ErrorCode::InternalError.code(),
        };
        Self::owned(number, fault.message.clone(), Some(fault))
    }
}

impl From<acpd_transcript::Error> for Fault {
    fn from(error: acpd_transcript::Error) -> Self {
        use acpd_transcript::Error;
        match error {
            Error::NotFound(id) => Self::session_not_found(id),
            Error::Exists(id) => Self::new(Code::SessionIdConflict, error).with("sessionId", id.to_string()),
            Error::Locked(_) => Self::new(Code::SessionLocked, error),
            Error::NewerFormat(_) => Self::new(Code::TranscriptTooNew, error),
            Error::Unreadable(_) => Self::new(Code::TranscriptUnreadable, error),
            Error::Io(_) => Self::new(Code::StorageFailed, error),
        }
    }
}

impl From<acpd_home::Error> for Fault {
    fn from(error: acpd_home::Error) -> Self {
        use acpd_home::Error;
        let code = match error {
            Error::File { .. } => Code::StorageFailed,
            Error::Config { .. } => Code::InvalidConfig,
            Error::UnknownAgent(_) => Code::UnknownAgent,
            Error::AgentCommand(_) => Code::AgentNotInstalled,
        };
        Self::new(code, error)
    }
}
