//! Folds one call's updates into a `tool_call` and a `tool_result`.

use std::collections::BTreeMap;

use acpd_json::parsed::{elements, members, pick, text};
use acpd_transcript::tool::OUTPUT_MEMBERS;

use crate::convert::changes;
use crate::convert::parts::{self, Part};
use crate::out::{Head, Origin, Out, is_count};

const LONGEST_TERMINAL_OUTPUT: usize = 16 << 20;
/// The members of a call that its `tool_call` holds.
const REQUEST: [&str; 5] = ["name", "kind", "title", "locations", "rawInput"];

/// Names, and values as JSON.
type Members = BTreeMap<String, String>;

#[derive(Default)]
pub struct Call {
    /// Both as JSON.
    pub native_id: String,
    pub call_id: String,
    turn: Option<String>,
    first: Origin,
    last_time: i64,
    /// What is still to be written.
    members: Members,
    meta: Members,
    /// The members of `REQUEST`, once they are written.
    request: Option<[Option<String>; 5]>,
    /// From the newest content that had any. Agents show them in the request, and may then replace them with a message.
    diffs: Vec<String>,
    /// A JSON string.
    terminal_output: Option<String>,
    is_cut: bool,
}

impl Call {
    pub fn new(native_id: &str, call_id: String, first: Origin, turn: Option<&str>) -> Self {
        Self {
            native_id: native_id.to_owned(),
            call_id,
            turn: turn.map(str::to_owned),
            first,
            ..Self::default()
        }
    }

    pub fn size(&self) -> usize {
        let members =
            self.members.values().chain(self.meta.values()).chain(self.request.iter().flatten().flatten());
        members.chain(&self.diffs).chain(&self.terminal_output).map(String::len).sum()
    }

    /// Gives the status that the update sets.
    pub fn patch(&mut self, update: &str, at: Origin) -> Option<String> {
        self.last_time = at.time;
        let mut status = None;
        for (key, value) in members(update).filter(|(_, value)| *value != "null") {
            let name = text(key).unwrap_or_default();
            let written = REQUEST.iter().position(|member| *member == name).zip(self.request.as_ref());
            match &*name {
                "sessionUpdate" | "toolCallId" => {}
                "status" => status = text(value).map(Into::into),
                "_meta" => members(value)
                    .for_each(|(key, value)| self.patch_meta(&text(key).unwrap_or_default(), value)),
                _ if written.is_some_and(|(at, request)| request[at].as_deref() == Some(value)) => {
                    self.members.remove(&*name);
                }
                _ => _ = self.members.insert(name.to_string(), value.to_owned()),
            }
            if name == "content" {
                self.note_diffs(value);
            }
        }
        status
    }

    /// Qwen states a call's input nowhere else. OpenCode has stated it, and shows something else to be approved.
    pub fn read_request(&mut self, out: &mut Out, asked: &str, at: Origin) {
        match self.request {
            None => _ = self.patch(asked, at),
            Some(_) => self.note_diffs(pick(asked, ["content"])[0].unwrap_or_default()),
        }
        self.write_call(out);
    }

    fn patch_meta(&mut self, name: &str, value: &str) {
        // Codex streams a command's output here, where a patch would keep only the last piece.
        let is_output = OUTPUT_MEMBERS.contains(&name);
        if let Some(piece) = is_output.then(|| pick(value, ["data"])[0]?.strip_prefix('"')).flatten() {
            let output = self.terminal_output.get_or_insert_with(|| r#""""#.to_owned());
            self.is_cut = output.len() > LONGEST_TERMINAL_OUTPUT;
            if !self.is_cut {
                output.pop();
                output.push_str(piece);
            }
            return;
        }
        // Claude sends a tool's response in the same object as its name, and then that object with the name alone.
        let merged = match self.meta.get(name) {
            Some(before) if before == value => return,
            Some(before) if before.starts_with('{') && value.starts_with('{') => {
                let both = members(before).chain(members(value));
                to_json(
                    &both.map(|(key, value)| (text(key).unwrap_or_default().into(), value.into())).collect(),
                )
            }
            _ => None,
        };
        self.meta.insert(name.to_owned(), merged.unwrap_or_else(|| value.to_owned()));
    }

    fn note_diffs(&mut self, content: &str) {
        let diffs: Vec<_> =
            elements(content).filter(|item| changes::is_diff(item)).map(str::to_owned).collect();
        if !diffs.is_empty() {
            self.diffs = diffs;
        }
    }

    fn head(&self, kind: &'static str) -> Head<'_> {
        Head::new(kind, self.first, self.turn.as_deref()).completed(Some(self.last_time))
    }

    /// Does nothing the second time.
    pub fn write_call(&mut self, out: &mut Out) {
        if self.request.is_some() {
            return;
        }
        let request = REQUEST.map(|name| self.members.remove(name));
        let [name, kind, title, locations, input] = request.each_ref().map(Option::as_deref);
        let core = |out: &mut Out| {
            out.json("callId", &self.call_id);
            out.label("name", name.or(self.meta.get("toolName").map(String::as_str)));
            out.label("kind", kind);
            out.value("input", input);
            write_locations(out, locations.unwrap_or_default());
        };
        out.record(self.head("tool_call"), core, |out| {
            out.value("title", title);
            out.value("toolCallId", Some(&*self.native_id).filter(|id| *id != self.call_id));
        });
        self.request = Some(request);
    }

    pub fn write_result(mut self, out: &mut Out, status: &str) {
        self.write_call(out);
        let (parts, input) = (self.take_content(), self.members.remove("rawInput"));
        let exit_code = self.meta.get("terminal_exit").and_then(|exit| pick(exit, ["exit_code"])[0]);
        let exit_code = exit_code.filter(|code| is_count(code.trim_start_matches('-')));
        let core = |out: &mut Out| {
            out.json("callId", &self.call_id);
            out.word("status", status);
            if !parts.is_empty() {
                parts::write(out, &parts, "text", ["", ""]);
            }
            out.value("input", input.as_deref());
            if exit_code.is_some() || self.terminal_output.is_some() {
                out.object("exec", |out| {
                    exit_code.inspect(|code| out.json("exitCode", code));
                    out.string("output", self.terminal_output.as_deref());
                });
            }
            out.is_truncated |= self.is_cut;
        };
        out.record(self.head("tool_result").suffixed("result"), core, |out| {
            out.value("native", to_json(&self.members).as_deref());
            out.value("nativeMeta", to_json(&self.meta).as_deref());
        });
        changes::write(out, &self.diffs, &self.call_id, status, || self.head("file_change"));
    }

    fn take_content(&mut self) -> Vec<Part> {
        let content = self.members.remove("content").unwrap_or_default();
        let unwrapped = |item| match pick(item, ["type", "content"]) {
            [Some(r#""content""#), Some(block)] => Some(Part::of(block)),
            _ => (!changes::is_diff(item)).then(|| Part::Block(item.to_owned())),
        };
        let mut parts: Vec<Part> = elements(&content).filter_map(unwrapped).collect();
        if parts.is_empty() && self.members.get("rawOutput").is_some_and(|output| output.starts_with('"')) {
            parts.extend(self.members.remove("rawOutput").map(|output| Part::Text(output, None)));
        }
        parts
    }
}

fn to_json(members: &Members) -> Option<String> {
    let mut object = acpd_json::Object::default();
    members.iter().for_each(|(name, value)| object.push_json(name, value));
    (!object.is_empty()).then(|| object.to_json())
}

fn write_locations(out: &mut Out, locations: &str) {
    let read = |location| {
        let [path, line] = pick(location, ["path", "line"]);
        Some((out.path(path)?, line.filter(|line| is_count(line) && *line != "0")))
    };
    let locations: Vec<_> = elements(locations).filter_map(read).collect();
    if !locations.is_empty() {
        out.array("locations", |out| {
            for (path, line) in locations {
                out.object("", |out| {
                    out.json("path", &path);
                    line.inspect(|line| out.json("line", line));
                });
            }
        });
    }
}
