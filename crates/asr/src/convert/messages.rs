//! Joins chunks into messages.

use acpd_json::parsed::pick;
use acpd_transcript::update;

use super::parts::{self, Part};
use crate::out::{Head, Origin, Out};

/// A longer message is written as several records, so that no reply is too long for memory.
const LONGEST: usize = 1 << 20;
/// No prompt is this long, since no frame is.
const LONGEST_PROMPT: usize = 128 << 20;
/// How much text on each side of such a cut is searched for a secret that spans it.
const SEAM: usize = 16 << 10;

#[derive(Default)]
pub struct Messages {
    open: Option<Message>,
    /// A piece of a long message, which waits for the start of the next.
    full: Option<Message>,
    /// The end of the piece before, as text.
    before: String,
    /// How the prompt arrived, while its blocks are being read.
    prompt_origin: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq)]
enum Voice {
    User,
    Agent,
    Thought,
}

struct Message {
    voice: Voice,
    id: Option<String>,
    turn: Option<String>,
    first: Origin,
    last_time: i64,
    meta: Option<String>,
    parts: Vec<Part>,
    size: usize,
}

impl Messages {
    pub fn is_open(&self) -> bool {
        self.open.is_some()
    }

    pub fn expect_prompt(&mut self, origin: &'static str) {
        self.prompt_origin = Some(origin);
    }

    pub fn end_prompt(&mut self, out: &mut Out) {
        if self.prompt_origin.is_some() {
            self.finish(out, None);
            self.prompt_origin = None;
        }
    }

    /// Says whether the update was only a chunk.
    pub fn read(&mut self, out: &mut Out, kind: &str, update: &str, at: Origin, turn: Option<&str>) -> bool {
        let [Some(block), id, meta] = pick(update, ["content", "messageId", "_meta"]) else { return false };
        let voice = match kind {
            update::USER_MESSAGE => Voice::User,
            update::AGENT_THOUGHT => Voice::Thought,
            _ => Voice::Agent,
        };
        let (part, is_prompt) = (Part::of(block), self.prompt_origin.is_some());
        // Qwen reports usage on chunks with no text.
        if !is_prompt && matches!(&part, Part::Text(text, None) if text == r#""""#) {
            return meta.is_none();
        }
        let is_same =
            |open: &Message| (open.voice, open.id.as_deref(), open.turn.as_deref()) == (voice, id, turn);
        if !self.open.as_ref().is_some_and(is_same) {
            self.finish(out, None);
        }
        let longest = if is_prompt { LONGEST_PROMPT } else { LONGEST };
        if let Some(full) = self.open.take_if(|open| open.size >= longest) {
            self.full = Some(full);
        }
        let open = self.open.get_or_insert_with(|| Message {
            voice,
            id: id.map(str::to_owned),
            turn: turn.map(str::to_owned),
            first: at,
            last_time: at.time,
            meta: None,
            parts: Vec::new(),
            size: 0,
        });
        (open.last_time, open.meta) = (at.time, meta.map(str::to_owned).or(open.meta.take()));
        match (open.parts.last_mut(), part) {
            // They are joined as they were spelled, which also mends a surrogate pair that was cut in two.
            (Some(Part::Text(joined, None)), Part::Text(more, None)) if !is_prompt => {
                joined.pop();
                joined.push_str(&more[1..]);
                open.size += more.len() - 2;
            }
            (_, part) => {
                open.parts.push(part);
                open.size += block.len();
            }
        }
        if open.size >= SEAM {
            self.write_full(out);
        }
        true
    }

    /// `status` is how the turn ended, if that is what ends the message.
    pub fn finish(&mut self, out: &mut Out, status: Option<&str>) {
        self.write_full(out);
        if let Some(open) = self.open.take() {
            self.write(out, &open, status.filter(|_| open.voice != Voice::User), None);
            self.before.clear();
        }
    }

    fn write_full(&mut self, out: &mut Out) {
        let (Some(full), Some(next)) = (self.full.take(), &self.open) else { return };
        let is_searched = out.has_content() && out.policy.secrets.is_some();
        let said = |message: &Message| {
            String::from_iter(message.parts.iter().filter(|_| is_searched).map(Part::said))
        };
        let after = said(next);
        self.write(out, &full, None, Some(&after[..after.floor_char_boundary(SEAM)]));
        let before = said(&full);
        self.before = before[before.ceil_char_boundary(before.len().saturating_sub(SEAM))..].to_owned();
    }

    /// `after` is the start of the next piece, if the message goes on.
    fn write(&self, out: &mut Out, message: &Message, status: Option<&str>, after: Option<&str>) {
        let head =
            Head::new("message", message.first, message.turn.as_deref()).completed(Some(message.last_time));
        let core = |out: &mut Out| {
            out.word("role", if message.voice == Voice::User { "user" } else { "assistant" });
            self.prompt_origin.inspect(|origin| out.word("origin", origin));
            status.inspect(|status| out.word("status", status));
            let text_type = if message.voice == Voice::Thought { "reasoning" } else { "text" };
            parts::write(out, &message.parts, text_type, [&self.before, after.unwrap_or_default()]);
        };
        out.record(head, core, |out| {
            out.value("messageId", message.id.as_deref());
            out.value("native", message.meta.as_deref());
            after.inspect(|_| out.json("continues", "true"));
        });
    }
}
