//! The little that acpd reads from ACP updates and content blocks.

use acpd_json::Object;

pub const USER_MESSAGE: &str = "user_message_chunk";
pub const AGENT_MESSAGE: &str = "agent_message_chunk";
pub const AGENT_THOUGHT: &str = "agent_thought_chunk";
pub const TOOL_CALL: &str = "tool_call";
pub const TOOL_CALL_UPDATE: &str = "tool_call_update";
pub const COMMANDS: &str = "available_commands_update";
pub const MODE: &str = "current_mode_update";
pub const CONFIG: &str = "config_option_update";
pub const INFO: &str = "session_info_update";
pub const CURSOR: &str = "cursor_update";

/// The `sessionUpdate` of an update.
pub fn kind(update: &str) -> Option<&str> {
    // Nearly every agent puts it first, which saves a pass over a payload that may be large.
    let value = match update.strip_prefix(r#"{"sessionUpdate":""#) {
        Some(rest) => rest,
        None => {
            let mut object = Object::or_empty(update);
            let std::borrow::Cow::Borrowed(value) = object.remove("sessionUpdate")? else { return None };
            value.strip_prefix('"')?
        }
    };
    value.split('"').next()
}

/// Whether an update is part of the conversation, rather than news of the session's state.
pub fn is_conversation(kind: &str) -> bool {
    matches!(kind, USER_MESSAGE | AGENT_MESSAGE | AGENT_THOUGHT | TOOL_CALL | TOOL_CALL_UPDATE)
}

/// A content block as text. Binary data is named, never included.
pub fn block_text(block: &Object) -> String {
    let kind = block.text("type").unwrap_or_default();
    let resource = block.object("resource");
    match (block.text("text"), resource.text("text"), block.text("uri").or(resource.text("uri"))) {
        (Some(text), ..) => text,
        (_, Some(text), Some(uri)) => format!("\n[{uri}]\n{text}\n"),
        (_, _, Some(uri)) if !uri.starts_with("data:") => format!("[{uri}]"),
        _ => format!("[{kind}]"),
    }
}

/// Reads the chunks of a message. An agent in JavaScript may cut a surrogate pair between two of them.
#[derive(Default)]
pub struct Chunks {
    /// The escape of the first half.
    held: String,
}

impl Chunks {
    pub fn text(&mut self, block: &Object) -> String {
        let Some(spelled) = block.get("text").and_then(|json| json.strip_prefix('"')?.strip_suffix('"'))
        else {
            return block_text(block);
        };
        let is_first_half = |at: &usize| {
            let unit =
                spelled.get(*at..).and_then(|end| u16::from_str_radix(end.strip_prefix("\\u")?, 16).ok());
            matches!(unit, Some(0xd800..0xdc00))
                && spelled[..*at].bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 0
        };
        let cut = spelled.len().checked_sub(r"\ud800".len()).filter(is_first_half).unwrap_or(spelled.len());
        let before = std::mem::replace(&mut self.held, spelled[cut..].to_owned());
        acpd_json::parsed::text(&format!("\"{before}{}\"", &spelled[..cut])).unwrap_or_default().into_owned()
    }

    /// What is left at the end of a message.
    pub fn finish(&mut self) -> &'static str {
        if std::mem::take(&mut self.held).is_empty() { "" } else { "\u{fffd}" }
    }
}

/// The first `characters` of a text, on one line.
pub fn preview(text: &str, characters: usize) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    words.flat_map(|word| " ".chars().chain(word.chars())).skip(1).take(characters).collect()
}

/// Text that is safe to show in a terminal: control characters but line feeds and tabs are spelled out.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\r' => {}
            '\n' | '\t' => safe.push(c),
            // The direction overrides can make a command that awaits permission read as another.
            _ if c.is_control() || matches!(c, '\u{202d}' | '\u{202e}') => safe.extend(c.escape_default()),
            _ => safe.push(c),
        }
    }
    safe
}
