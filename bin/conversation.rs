//! ACP updates as text for a terminal.

use std::collections::HashMap;

use acpd_json::Object;
use acpd_transcript::tool::Tool;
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
    /// Those that have not ended, by id.
    tools: HashMap<String, Tool>,
    chunks: update::Chunks,
    /// The reply so far does not end in a line feed.
    is_mid_line: bool,
}

impl Conversation {
    pub fn show(&mut self, update: &Object, mut show: impl FnMut(Piece)) {
        let kind = update.text("sessionUpdate").unwrap_or_default();
        let aside = match &*kind {
            update::AGENT_MESSAGE => {
                let text = self.chunks.text(&update.object("content"));
                self.is_mid_line = if text.is_empty() { self.is_mid_line } else { !text.ends_with('\n') };
                return show(Piece::Reply(text));
            }
            update::USER_MESSAGE => {
                self.end_line(&mut show);
                return show(Piece::prompt(&update::block_text(&update.object("content"))));
            }
            update::TOOL_CALL | update::TOOL_CALL_UPDATE => {
                let id = update.text("toolCallId").unwrap_or_default();
                let tool = self.tools.entry(id.clone()).or_default();
                tool.update(update);
                // A command's output is not shown here.
                tool.printed.clear();
                let title = update::preview(tool.title.as_ref().unwrap_or(&id), 200);
                match tool.has_ended().then(|| self.tools.remove(&id)?.status).flatten() {
                    Some(status) => format!("[{status}] {title}"),
                    None if kind == update::TOOL_CALL => format!("[tool] {title}"),
                    None => return,
                }
            }
            _ => return,
        };
        self.end_line(&mut show);
        show(Piece::Aside(aside));
    }

    /// The tool call that a permission request is about.
    pub fn tool(&self, request: &Object) -> Tool {
        let change = request.object("toolCall");
        let mut tool =
            change.text("toolCallId").and_then(|id| self.tools.get(&id).cloned()).unwrap_or_default();
        tool.update(&change);
        tool
    }

    pub fn end_line(&mut self, mut show: impl FnMut(Piece)) {
        let rest = self.chunks.finish();
        if std::mem::take(&mut self.is_mid_line) || !rest.is_empty() {
            show(Piece::Reply(format!("{rest}\n")));
        }
    }
}
