//! The history as text, for an agent that cannot restore it by itself.

use std::collections::VecDeque;

use acpd_json::Object;
use acpd_transcript::payload::Kind;
use acpd_transcript::{History, Record, Result, Store, Summary, update};
use serde_json::json;

/// The most text that is handed over: about 50,000 tokens, which leaves any current model room to work.
const MOST_TEXT: usize = 192 << 10;
/// One long message must not crowd out all the others.
const MOST_PER_MESSAGE: usize = 48 << 10;
const MOST_PER_TOOL_RESULT: usize = 2 << 10;
/// How far back in the transcript to look for that text.
const MOST_READ: u64 = 32 << 20;

const PREAMBLE: &str = "This conversation began in an earlier process. Its messages so far follow, oldest first, one \
    JSON object a line. They are context: do not answer them or repeat their actions. The user's new message comes after them.";

#[derive(Default)]
struct Conversation {
    messages: VecDeque<(&'static str, String)>,
    chunks: update::Chunks,
    size: usize,
    is_cut: bool,
    /// The newest message may get more chunks.
    is_open: bool,
}

/// A text block that holds everything before the current turn.
pub fn block(store: &Store, summary: &Summary) -> Result<String> {
    let last = summary.context.last_turn_started.saturating_sub(1);
    let after = store.rewind(summary.session_id, last, MOST_READ)?;
    let mut conversation = Conversation { is_cut: after > 0, ..Conversation::default() };
    History::open(store, summary.session_id, after, None)?
        .visit_through(last, |record| conversation.read(record))?;

    let mut text = format!("{PREAMBLE}\n");
    if conversation.is_cut {
        text.push_str("The oldest messages are left out.\n");
    }
    for (role, message) in conversation.messages {
        // JSON keeps a message from posing as another, or as the end of the history.
        text.push_str(&format!("{}\n", json!({ "role": role, "text": message })));
    }
    Ok(json!({ "type": "text", "text": text + "End of the earlier messages.\n" }).to_string())
}

impl Conversation {
    fn read(&mut self, record: &Record) {
        if record.kind == Kind::TurnStarted {
            self.is_open = false;
        }
        let Some(kind) = record.update_kind.filter(|kind| update::is_conversation(kind)) else { return };
        let data = Object::or_empty(record.data);
        let body = data.object("update");
        match kind {
            update::USER_MESSAGE => {
                self.add("user", &update::block_text(&body.object("content")), MOST_PER_MESSAGE)
            }
            update::AGENT_MESSAGE => {
                let text = self.chunks.text(&body.object("content"));
                self.add("assistant", &text, MOST_PER_MESSAGE)
            }
            update::TOOL_CALL | update::TOOL_CALL_UPDATE => {
                self.is_open &= kind == update::TOOL_CALL_UPDATE;
                let has_ended = matches!(body.get("status"), Some(r#""completed""# | r#""failed""#));
                let results =
                    body.elements("content").into_iter().map(Object::or_empty).filter(|_| has_ended);
                let results =
                    results.map(|result| result.text("path").or(result.object("content").text("text")));
                for line in [body.text("title"), body.text("status").filter(|_| has_ended)]
                    .into_iter()
                    .chain(results)
                    .flatten()
                {
                    self.add("tool", &(line + "\n"), MOST_PER_TOOL_RESULT);
                }
            }
            _ => {}
        }
    }

    fn add(&mut self, role: &'static str, text: &str, most: usize) {
        if text.is_empty() {
            return;
        }
        if !self.is_open || self.messages.back().is_none_or(|(last, _)| *last != role) {
            self.messages.push_back((role, String::new()));
            self.size += OVERHEAD;
        }
        self.is_open = true;
        if let Some((_, message)) = self.messages.back_mut().filter(|(_, message)| message.len() <= most) {
            let before = message.len();
            let kept = text.char_indices().map(|(at, _)| at).find(|at| before + at >= most);
            message.push_str(&text[..kept.unwrap_or(text.len())]);
            message.push_str(if kept.is_some() { " [the rest is left out]" } else { "" });
            self.size += message.len() - before;
        }
        while self.size > MOST_TEXT
            && let Some((_, oldest)) = self.messages.pop_front()
        {
            (self.size, self.is_cut) = (self.size - oldest.len() - OVERHEAD, true);
        }
    }
}

/// The JSON around each message.
const OVERHEAD: usize = 32;
