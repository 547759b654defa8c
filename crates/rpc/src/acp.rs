//! What the child and the ACP front both read from an ACP client's session requests.

use acpd_json::{Object, Raw};
use acpd_transcript::{Source, SourceId, SourceType};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use uuid::Uuid;

use crate::control::Ready;
use crate::{Code, Fault, Result};

pub const PROTOCOL_VERSION: u32 = 1;
pub const CANCEL_REQUEST: &str = "$/cancel_request";
pub const REQUEST_PERMISSION: &str = "session/request_permission";

/// Fields that acpd reads from a session request, and does not pass to the agent.
const OURS: [&str; 9] = [
    "sessionId",
    "cwd",
    "cursorId",
    "sourceType",
    "sourceId",
    "agent",
    "parentSessionId",
    "atRecordId",
    "name",
];

/// Reads fields that may stand at the top level, or in `_meta`, which is all that typed SDKs let through.
pub fn fields<T: DeserializeOwned>(params: &Object) -> Result<T> {
    let mut merged = params.object("_meta");
    for (name, value) in params.members() {
        merged.set_json(&name, value);
    }
    crate::parse_json(&merged.to_json())
}

pub fn source(params: &Object) -> Result<Option<Source>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Fields {
        #[serde(default, deserialize_with = "crate::present")]
        source_type: Option<SourceType>,
        #[serde(default, deserialize_with = "crate::present")]
        source_id: Option<SourceId>,
    }
    let Fields { source_type, source_id } = fields(params)?;
    crate::source(source_type, source_id)
}

pub fn session_id(params: &Object) -> Result<Uuid> {
    let id = params
        .text("sessionId")
        .ok_or_else(|| Fault::new(Code::InvalidSessionId, "sessionId is required"))?;
    crate::session_id(&id)
}

pub fn cwd(params: &Object) -> Result<String> {
    params
        .read("cwd")
        .ok_or_else(|| Fault::new(Code::InvalidWorkspace, "cwd is required, as an absolute path"))
}

/// What the agent is told when it opens the session: MCP servers, and anything that we do not know.
pub fn agent_params(params: &Object) -> Raw {
    let mut rest = params.clone();
    for name in OURS {
        rest.remove(name);
    }
    rest.to_raw()
}

/// The result of `session/new`, `load`, `resume` and `fork`.
pub fn opened(ready: &Ready, source_persisted: Option<bool>) -> String {
    let summary = &ready.status.summary;
    let mut ours = Object::default();
    ours.set("contextRestored", &ready.context_restored).set("workspaceCwd", &summary.workspace);
    if let Some(Source { source_type, source_id }) = &summary.source {
        ours.set("sourceType", source_type);
        source_id.iter().for_each(|id| _ = ours.set("sourceId", id));
    }
    source_persisted.iter().for_each(|persisted| _ = ours.set("sourcePersisted", persisted));
    let mut result = ready.state.object();
    result.set("sessionId", &summary.session_id);
    for (name, value) in ours.members() {
        result.set_json(&name, value).edit("_meta", |meta| _ = meta.set_json(&name, value.to_owned()));
    }
    result.to_json()
}

/// The outcome that picks a permission request's option of a kind. With no such option, it is `cancelled`.
pub fn choose(request: &Object, kind: &str) -> Raw {
    let mut options = request.elements("options").into_iter().map(Object::or_empty);
    outcome(options.find(|option| option.text("kind").as_deref() == Some(kind)).as_ref())
}

pub fn outcome(option: Option<&Object>) -> Raw {
    Raw::from_parsed(match option.and_then(|option| option.get("optionId")) {
        Some(id) => format!(r#"{{"outcome":"selected","optionId":{id}}}"#),
        None => r#"{"outcome":"cancelled"}"#.into(),
    })
}
