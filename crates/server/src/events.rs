//! Records as the events of the REST contract. Each record is one event, and its `seq` is the id.

use std::borrow::Cow;

use acpd_json::{Object, Raw};
use acpd_rpc::{frame, wire};
use acpd_transcript::payload::{CustomTitle, Kind, SettingChanged, SettingFailed};
use acpd_transcript::{Record, Setting};
use serde_json::json;
use uuid::Uuid;

wire! {
    /// The shape that `Writer` writes by hand, for speed and to leave payloads as they are.
    pub struct Event {
        /// Absent from notices that are not in the transcript, such as `replay_complete`.
        id: Option<u64>,
        v: u32,
        r#type: String,
        data: Raw,
        prompt_id: Option<String>,
        originator_client_id: Option<String>,
        #[serde(rename = "_meta")]
        meta: Option<EventMeta>,
    }

    pub struct EventMeta {
        /// Milliseconds since the Unix epoch.
        server_timestamp: i64,
        /// Members of the agent's frame that JSON-RPC does not define.
        envelope: Option<Raw>,
    }
}

pub struct Writer {
    /// The start of a `data` object that names the session.
    data: String,
}

impl Writer {
    pub fn new(session_id: Uuid) -> Self {
        Self { data: format!(r#"","data":{{"sessionId":"{session_id}""#) }
    }

    pub fn event(&self, record: &Record) -> String {
        let (name, data) = translate(record);
        let mut event = String::with_capacity(data.len() + 256);
        self.push_event(record, Some(itoa::Buffer::new().format(record.seq)), name, &data, &mut event);
        event
    }

    /// The event as the Qwen SDK expects it among ACP frames. Other clients ignore it.
    pub fn notification(&self, record: &Record) -> String {
        let event = self.event(record);
        let mut params = Object::or_empty(&event);
        let (kind, session_id) = (params.text("type"), params.object("data").text("sessionId"));
        frame::notification(
            crate::front::EVENT,
            &params.set("kind", &kind).set("sessionId", &session_id).to_json(),
        )
    }

    /// Appends an SSE frame. Without its id, it repeats a record and moves no cursor.
    pub fn push_frame(&self, record: &Record, has_id: bool, out: &mut String) {
        let (name, data) = translate(record);
        let mut id = itoa::Buffer::new();
        let id = has_id.then(|| id.format(record.seq));
        id.iter().for_each(|id| out.extend(["id: ", id, "\n"]));
        out.extend(["event: ", name, "\ndata: "]);
        self.push_event(record, id, name, &data, out);
        out.push_str("\n\n");
    }

    fn push_event(&self, record: &Record, id: Option<&str>, name: &str, data: &str, out: &mut String) {
        out.push('{');
        id.iter().for_each(|id| out.extend([r#""id":"#, id, ","]));
        out.extend([r#""v":1,"type":""#, name, &self.data]);
        acpd_json::push_members(out, data);
        out.push('}');
        push_tail(record, out);
    }
}

fn push_tail(record: &Record, out: &mut String) {
    record.prompt_id.iter().for_each(|id| out.extend([r#","promptId":""#, id, "\""]));
    record.client_id.iter().for_each(|id| out.extend([r#","originatorClientId":""#, id, "\""]));
    out.extend([r#","_meta":{"serverTimestamp":"#, itoa::Buffer::new().format(record.time)]);
    record.envelope.iter().for_each(|envelope| out.extend([r#","envelope":"#, envelope]));
    out.push_str("}}");
}

/// An event of a transcript page.
pub fn bare_update(record: &Record) -> Option<String> {
    let data = (record.kind == Kind::SessionUpdate).then(|| Object::or_empty(record.data))?;
    let mut event = format!(r#"{{"v":1,"type":"session_update","data":{}"#, data.get("update")?);
    push_tail(record, &mut event);
    Some(event)
}

/// An SSE frame for something that is not in the transcript.
pub fn notice(name: &str, data: serde_json::Value) -> String {
    format!("event: {name}\ndata: {}\n\n", json!({ "v": 1, "type": name, "data": data }))
}

/// An event's type and data, where they differ from the record's.
fn translate<'a>(record: &Record<'a>) -> (&'a str, Cow<'a, str>) {
    let renamed = |name, data: serde_json::Value| Some((name, data.to_string().into()));
    let translated = match record.kind {
        Kind::Checkpoint => renamed(record.name, json!({})),
        Kind::CustomTitle => record.read().and_then(|CustomTitle { custom_title }| {
            renamed(
                "session_metadata_updated",
                json!({ "displayName": custom_title, "titleSource": "manual" }),
            )
        }),
        Kind::SettingChanged => match record.read() {
            Some(SettingChanged { setting: Setting::Model { model_id } }) => {
                renamed("model_switched", json!({ "modelId": model_id }))
            }
            _ => None,
        },
        Kind::SettingFailed => match record.read() {
            Some(SettingFailed { setting: Setting::Model { model_id }, message }) => {
                renamed("model_switch_failed", json!({ "requestedModelId": model_id, "error": message }))
            }
            _ => None,
        },
        Kind::PromptQueued | Kind::TurnStarted | Kind::TurnComplete | Kind::TurnError => {
            let mut data = Object::or_empty(record.data);
            ["prompt", "otherParams", "replyTo"].iter().for_each(|private| _ = data.remove(private));
            if let Some(checkpoint) = acpd_supervisor::checkpoint_id(record) {
                data.set(
                    "branchPoint",
                    &json!({ "assistantRecordUuid": record.prompt_id, "checkpointUuid": checkpoint }),
                );
            }
            Some((record.name, data.to_json().into()))
        }
        _ => None,
    };
    translated.unwrap_or((record.name, record.data.into()))
}
