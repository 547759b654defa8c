//! ACP updates as text for a terminal.

use std::collections::HashMap;

use acpd_json::Object;
use acpd_transcript::update;

/// The agent's words, and whole lines: the user's, and those about everything else.
pub enum Piece {
    Reply(String),
    Prompt(String),
    Aside(String),
}

impl Piece {
    pub fn prompt(text: &str) -> Self {
        Self::Prompt(format!("\n> {}\n", text.trim().replace('\n', "\n> ")))
    }
}

#[derive(Default)]
pub struct Conversation {
    tool_titles: HashMap<String, String>,
    /// The reply so far does not end in a line feed.
    is_mid_line: bool,
}

impl Conversation {
    pub fn show(&mut self, update: &Object, mut show: impl FnMut(Piece)) {
        let kind = update.text("sessionUpdate").unwrap_or_default();
        let text = || update::block_text(&update.object("content"));
        let aside = match &*kind {
            update::AGENT_MESSAGE => {
                let text = text();
                self.is_mid_line = if text.is_empty() { self.is_mid_line } else { !text.ends_with('\n') };
                return show(Piece::Reply(text));
            }
            update::USER_MESSAGE => {
                self.end_line(&mut show);
                return show(Piece::prompt(&text()));
            }
            update::TOOL_CALL | update::TOOL_CALL_UPDATE => {
                let id = update.text("toolCallId").unwrap_or_default();
                self.tool_titles
                    .extend(update.text("title").map(|title| (id.clone(), update::preview(&title, 200))));
                match update.text("status").as_deref() {
                    Some(status @ ("completed" | "failed")) => {
                        format!("[{status}] {}", self.tool_titles.remove(&id).unwrap_or(id))
                    }
                    _ if kind == update::TOOL_CALL => {
                        format!("[tool] {}", self.tool_titles.get(&id).unwrap_or(&id))
                    }
                    _ => return,
                }
            }
            _ => return,
        };
        self.end_line(&mut show);
        show(Piece::Aside(aside));
    }

    pub fn end_line(&mut self, mut show: impl FnMut(Piece)) {
        if std::mem::take(&mut self.is_mid_line) {
            show(Piece::Reply("\n".into()));
        }
    }
}
