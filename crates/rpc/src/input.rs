//! Typed reading of what clients send.

use acpd_transcript::{Source, SourceId, SourceType};
use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny};

use crate::{Code, Fault, Result};

/// Reads a client's input. A bad field has the same code in a body, a query and JSON-RPC params.
pub fn parse<'de, T: Deserialize<'de>>(input: impl Deserializer<'de>) -> Result<T> {
    serde_path_to_error::deserialize(input).map_err(|error| {
        let field = error.path().iter().next().map(ToString::to_string).unwrap_or_default();
        let code = match field.as_str() {
            "sourceType" | "sourceId" | "excludeSourceType" => Code::InvalidSessionSource,
            "sessionId" => Code::InvalidSessionId,
            "sessionScope" => Code::InvalidSessionScope,
            "parentSessionId" => Code::InvalidParentSessionId,
            "view" => Code::InvalidSessionView,
            "cwd" => Code::InvalidWorkspace,
            "prompt" => Code::InvalidPrompt,
            "displayName" => Code::InvalidMetadata,
            "archiveState" => Code::InvalidArchiveState,
            "isPinned" | "groupId" => Code::InvalidSessionOrganization,
            "color" => Code::InvalidGroupColor,
            "format" => Code::InvalidExportFormat,
            "modelId" | "modeId" | "configId" => Code::InvalidSetting,
            "cron" => Code::InvalidCron,
            "timezone" => Code::InvalidTimezone,
            "limit" => Code::InvalidTranscriptLimit,
            "maxQueued" => Code::InvalidMaxQueued,
            _ => Code::InvalidRequest,
        };
        let fault = Fault::new(code, error);
        if field.is_empty() { fault } else { fault.with("field", field) }
    })
}

/// Like `parse`, for text that may not be JSON at all.
pub fn parse_json<'de, T: Deserialize<'de>>(json: &'de str) -> Result<T> {
    serde_json::from_str::<IgnoredAny>(json)
        .map_err(|error| Fault::new(Code::InvalidJson, format!("not JSON: {error}")))?;
    if !json.trim_start().starts_with('{') {
        return Err(Fault::new(Code::InvalidRequest, "expected a JSON object"));
    }
    parse(&mut serde_json::Deserializer::from_str(json))
}

/// For an optional field that may be absent but not `null`.
pub fn present<'de, T: Deserialize<'de>, D: Deserializer<'de>>(input: D) -> Result<Option<T>, D::Error> {
    T::deserialize(input).map(Some)
}

/// The name that lists know a folder by: its path with links resolved.
pub fn workspace(cwd: &str) -> Result<String> {
    let refuse = |why: &dyn std::fmt::Display| {
        Fault::new(Code::InvalidWorkspace, format!("cannot work in {cwd:?}: {why}"))
    };
    if !cwd.starts_with('/') {
        return Err(refuse(&"the path must be absolute"));
    }
    match std::fs::canonicalize(cwd).map_err(|error| refuse(&error))? {
        real if !real.is_dir() => Err(refuse(&"it is not a folder")),
        // JSON cannot carry a path that is not UTF-8, so such a folder goes by the link to it.
        real => Ok(real.into_os_string().into_string().unwrap_or_else(|_| cwd.to_owned())),
    }
}

/// No id becomes a path but through this.
pub fn session_id(text: &str) -> Result<uuid::Uuid> {
    text.parse::<uuid::fmt::Hyphenated>().map(Into::into).map_err(|_| Fault::session_not_found(text))
}

pub fn source(source_type: Option<SourceType>, source_id: Option<SourceId>) -> Result<Option<Source>> {
    match (source_type, source_id) {
        (None, Some(_)) => Err(Fault::new(Code::InvalidSessionSource, "sourceId needs a sourceType")),
        (source_type, source_id) => Ok(source_type.map(|source_type| Source { source_type, source_id })),
    }
}
