//! Chunks and tool updates, joined into the messages that a reader would see.

use acpd_json::Object;
use acpd_transcript::payload::{Kind, TurnComplete, TurnError};
use acpd_transcript::tool::Tool;
use acpd_transcript::{Record, update};
use serde::Serialize;

use crate::api::Time;

/// A longer message goes on as another, and tool calls past this many are given as they stand.
const LONGEST: usize = 4 << 20;
const MOST_OPEN_TOOLS: usize = 64;

#[serde_with::skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    pub role: Role,
    pub time: Time,
    pub text: String,
    pub tool_call_id: Option<String>,
    pub title: Option<String>,
    pub status: Option<String>,
    /// A tool's input, as JSON text.
    pub input: Option<String>,
    /// What a tool gave, as ACP has it. `text` says the same.
    #[serde(skip)]
    pub results: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    User,
    Assistant,
    Thought,
    Tool,
    /// A turn failed or was cut short.
    Notice,
}

impl Message {
    fn new(role: Role, record: &Record, text: String) -> Self {
        Self {
            role,
            time: Time::from_millis(record.time),
            text,
            tool_call_id: None,
            title: None,
            status: None,
            input: None,
            results: Vec::new(),
        }
    }

    pub fn heading(&self) -> &'static str {
        match self.role {
            Role::User => "User",
            Role::Assistant => "Agent",
            Role::Thought => "Reasoning",
            Role::Tool => "Tool",
            Role::Notice => "Notice",
        }
    }

    /// All that is known of a tool call, or any other message's text.
    pub fn body(&self) -> String {
        let status = self.status.as_ref().map(|status| format!("[{status}]"));
        let parts = [self.title.as_ref(), self.input.as_ref(), status.as_ref(), Some(&self.text)];
        parts
            .into_iter()
            .flatten()
            .filter(|part| !part.is_empty())
            .map(String::as_str)
            .collect::<Vec<_>>()
            .join("\n")
    }
}

/// A tool call that may get more updates.
struct OpenTool {
    message: Message,
    tool: Tool,
}

impl OpenTool {
    /// An update that came long after its call, and has nothing to show, gives none.
    fn concluded(self) -> Option<Message> {
        let Tool { title, status, input, mut results, mut printed, raw_output } = self.tool;
        if let Some(json) = raw_output.filter(|_| results.is_empty() && printed.is_empty()) {
            printed = acpd_json::parsed::text(&json).as_deref().unwrap_or(&json).to_owned();
        }
        if !printed.is_empty() {
            let content = serde_json::json!({ "type": "text", "text": printed });
            results.push(serde_json::json!({ "type": "content", "content": content }).to_string());
        }
        let text = results.iter().map(|result| result_text(result)).collect::<Vec<_>>().join("\n");
        let is_blank = results.is_empty() && [&title, &status, &input].iter().all(|part| part.is_none());
        (!is_blank).then_some(Message { text, title, status, input, results, ..self.message })
    }
}

#[derive(Default)]
pub struct Messages {
    text: Option<Message>,
    chunks: update::Chunks,
    tools: Vec<OpenTool>,
}

impl Messages {
    /// Gives the messages that this record finishes.
    pub fn read(&mut self, record: &Record) -> Vec<Message> {
        if matches!(record.kind, Kind::TurnStarted | Kind::TurnComplete | Kind::TurnError) {
            let stopped = record
                .read()
                .map(|turn: TurnComplete| turn.stop_reason)
                .filter(|reason| reason != "end_turn");
            let notice = stopped
                .map(|reason| format!("The turn ended: {reason}"))
                .or(record.read().map(|turn: TurnError| turn.message));
            let mut finished = self.finish();
            finished.extend(notice.map(|text| Message::new(Role::Notice, record, text)));
            return finished;
        }
        let Some(kind) = record.update_kind.filter(|kind| update::is_conversation(kind)) else {
            return Vec::new();
        };
        let data = Object::or_empty(record.data);
        match kind {
            update::USER_MESSAGE => self.add_text(Role::User, record, &data.object("update")),
            update::AGENT_MESSAGE => self.add_text(Role::Assistant, record, &data.object("update")),
            update::AGENT_THOUGHT => self.add_text(Role::Thought, record, &data.object("update")),
            _ => self.update_tool(record, &data.object("update")),
        }
    }

    pub fn finish(&mut self) -> Vec<Message> {
        let text = self.take_text();
        self.tools.drain(..).filter_map(OpenTool::concluded).chain(text).collect()
    }

    fn take_text(&mut self) -> Option<Message> {
        let rest = self.chunks.finish();
        self.text.take().map(|message| Message { text: message.text + rest, ..message })
    }

    fn add_text(&mut self, role: Role, record: &Record, chunk: &Object) -> Vec<Message> {
        let text = self.chunks.text(&chunk.object("content"));
        if text.is_empty() {
            return Vec::new();
        }
        let mut finished = self.take_ended_tools();
        finished.extend(self.text.take_if(|open| open.role != role || open.text.len() > LONGEST));
        let open = self.text.get_or_insert_with(|| Message::new(role, record, String::new()));
        // A prompt's blocks are whole, unlike a reply's chunks.
        open.text.extend([if role == Role::User && !open.text.is_empty() { "\n" } else { "" }, &text]);
        finished
    }

    /// They wait until something else begins, since agents add to a call just after its end.
    fn take_ended_tools(&mut self) -> Vec<Message> {
        self.tools.extract_if(.., |open| open.tool.has_ended()).filter_map(OpenTool::concluded).collect()
    }

    fn update_tool(&mut self, record: &Record, change: &Object) -> Vec<Message> {
        let mut finished: Vec<Message> = self.take_text().into_iter().collect();
        let tool_call_id = change.text("toolCallId");
        if record.update_kind == Some(update::TOOL_CALL) {
            finished.append(&mut self.take_ended_tools());
        }
        let known = self.tools.iter().position(|open| open.message.tool_call_id == tool_call_id);
        let at = known.unwrap_or_else(|| {
            let message = Message { tool_call_id, ..Message::new(Role::Tool, record, String::new()) };
            self.tools.push(OpenTool { message, tool: Tool::default() });
            self.tools.len() - 1
        });
        let tool = &mut self.tools[at].tool;
        tool.update(change);
        if tool.printed.len() > LONGEST {
            finished.extend(self.tools.remove(at).concluded());
        } else if self.tools.len() > MOST_OPEN_TOOLS {
            finished.extend(self.tools.remove(0).concluded());
        }
        finished
    }
}

pub fn result_text(result: &str) -> String {
    let result = Object::or_empty(result);
    match (result.text("path"), result.text("newText")) {
        (Some(path), Some(new)) => {
            acpd_render::unified_diff(&path, &result.text("oldText").unwrap_or_default(), &new)
        }
        _ if result.offers("content") => update::block_text(&result.object("content")),
        _ => format!("[{}]", result.text("type").unwrap_or_default()),
    }
}
