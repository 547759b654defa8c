//! Writes records. Whatever an agent or a user wrote passes through `value` or `label`, which apply the level.

use std::fmt::Write;
use std::sync::Arc;

use acpd_json::parsed::{members, text};

use crate::clean::{self, Numbers};
use crate::{AGENT, Level, Policy};

const LONGEST_LABEL: usize = 64;

/// A record of the transcript.
#[derive(Clone, Copy, Debug, Default)]
pub struct Origin {
    pub seq: u64,
    /// Tells apart the records of a damaged file whose numbers do not rise.
    pub repeat: u64,
    pub time: i64,
}

/// A record's envelope.
pub struct Head<'a> {
    pub kind: &'a str,
    pub id: String,
    /// When it was first seen.
    pub observed: i64,
    /// When it was completed.
    pub time: Option<i64>,
    pub turn: Option<&'a str>,
}

pub struct Out {
    pub policy: Arc<Policy>,
    pub text: String,
    pub records: u64,
    pub last_id: String,
    /// The record that is being written has lost some text.
    pub is_truncated: bool,
    /// The second that was last written, and its date and time.
    clock: (i64, String),
}

impl Origin {
    pub fn id(self) -> String {
        match self.repeat {
            0 => crate::record_id(self.seq),
            repeat => format!("{}-{repeat}", crate::record_id(self.seq)),
        }
    }
}

impl<'a> Head<'a> {
    pub fn new(kind: &'a str, origin: Origin, turn: Option<&'a str>) -> Self {
        Self { kind, id: origin.id(), observed: origin.time, time: Some(origin.time), turn }
    }

    /// For where one origin gives several records.
    pub fn suffixed(self, suffix: &str) -> Self {
        Self { id: self.id + "." + suffix, ..self }
    }

    pub fn completed(self, time: Option<i64>) -> Self {
        Self { time, ..self }
    }
}

impl Out {
    pub fn new(policy: Arc<Policy>) -> Self {
        let (text, last_id) = (String::new(), String::new());
        Self { policy, text, records: 0, last_id, is_truncated: false, clock: (-1, String::new()) }
    }

    pub fn has_content(&self) -> bool {
        self.policy.level != Level::Metadata
    }

    /// `core` writes the fields that the format defines, and `meta` ours.
    pub fn record(&mut self, head: Head, core: impl FnOnce(&mut Self), meta: impl FnOnce(&mut Self)) {
        self.last_id = head.id;
        self.text.extend([r#"{"type":""#, head.kind, r#"","id":""#, &self.last_id, "\""]);
        head.time.into_iter().for_each(|time| self.time("ts", time));
        // The transcript's reader lends only strings that need no escape.
        head.turn.into_iter().for_each(|turn| self.word("turnId", turn));
        core(self);
        self.meta(|out| {
            out.number("seq", out.records);
            out.time("observedAt", head.observed);
            meta(out);
        });
        if std::mem::take(&mut self.is_truncated) {
            self.json("truncated", "true");
        }
        self.text.push_str("}\n");
        self.records += 1;
    }

    /// A record of a type that is ours.
    pub fn own_record(&mut self, head: Head, meta: impl FnOnce(&mut Self)) {
        self.record(head, |_| {}, meta);
    }

    /// Starts a member or, with no name, an element.
    fn key(&mut self, name: &str) {
        if !self.text.ends_with(['{', '[']) {
            self.text.push(',');
        }
        if !name.is_empty() {
            self.text.push('"');
            self.text.push_str(name);
            self.text.push_str("\":");
        }
    }

    pub fn object(&mut self, name: &str, members: impl FnOnce(&mut Self)) {
        self.json(name, "{");
        members(self);
        self.text.push('}');
    }

    pub fn array(&mut self, name: &str, elements: impl FnOnce(&mut Self)) {
        self.json(name, "[");
        elements(self);
        self.text.push(']');
    }

    pub fn meta(&mut self, members: impl FnOnce(&mut Self)) {
        self.object("_meta", |out| out.object(AGENT, members));
    }

    /// JSON that is ours, or has been checked.
    pub fn json(&mut self, name: &str, json: &str) {
        self.key(name);
        self.text.push_str(json);
    }

    /// A string of ours that needs no escape.
    pub fn word(&mut self, name: &str, word: &str) {
        self.json(name, "\"");
        self.text.push_str(word);
        self.text.push('"');
    }

    pub fn number(&mut self, name: &str, number: u64) {
        self.json(name, itoa::Buffer::new().format(number));
    }

    /// A time that RFC 3339 cannot spell is left out.
    pub fn time(&mut self, name: &str, milliseconds: i64) {
        let second = milliseconds / 1000;
        let Some(time) = jiff::Timestamp::from_second(second).ok().filter(|_| milliseconds >= 0) else {
            return;
        };
        if self.clock.0 != second {
            self.clock = (second, time.to_string().replace('Z', "."));
        }
        self.json(name, "\"");
        self.text.push_str(&self.clock.1);
        let _ = write!(self.text, "{:03}Z\"", milliseconds % 1000);
    }

    /// Content of any shape. What cannot stand as JSON is written as text, under the name with `Text` added.
    pub fn value(&mut self, name: &str, json: Option<&str>) {
        let Some(json) = json else { return };
        if !self.has_content() {
            self.is_truncated = true;
            return;
        }
        let start = self.text.len();
        self.key(name);
        let copied = clean::copy(json, self.policy.secrets.as_ref(), Numbers::LargeAsStrings, &mut self.text);
        self.is_truncated |= copied.is_redacted;
        if copied.is_unfit {
            self.text.truncate(start);
            let mut spelled = String::new();
            clean::copy(json, self.policy.secrets.as_ref(), Numbers::AsSpelled, &mut spelled);
            self.json(&format!("{name}Text"), &acpd_json::to_string(&spelled));
        }
    }

    /// Content that must be a string.
    pub fn string(&mut self, name: &str, json: Option<&str>) {
        self.value(name, json.filter(|json| json.starts_with('"')));
    }

    pub fn said(&mut self, name: &str, text: Option<&str>) {
        self.value(name, text.map(|text| acpd_json::to_string(&text)).as_deref());
    }

    /// A name that an agent chose, such as a tool's or a mode's. Level `metadata` keeps it if it is one plain word.
    pub fn label(&mut self, name: &str, json: Option<&str>) {
        match json {
            Some(json) if !self.has_content() && self.is_plain(json) => self.json(name, json),
            _ => self.string(name, json),
        }
    }

    fn is_plain(&self, json: &str) -> bool {
        let is_word = |word: &str| {
            word.len() <= LONGEST_LABEL
                && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
        };
        text(json).is_some_and(|word| is_word(&word)) && !self.has_secret(json)
    }

    pub fn has_secret(&self, string: &str) -> bool {
        let secrets = self.policy.secrets.as_ref();
        secrets.zip(text(string)).is_some_and(|(secrets, said)| !secrets.find(&said).is_empty())
    }

    /// The string to write for a path, if the level has paths and the format allows this one.
    pub fn path(&mut self, json: Option<&str>) -> Option<String> {
        let mut path = String::new();
        let json = json.filter(|json| self.has_content() && json.starts_with('"'))?;
        let copied = clean::copy(json, self.policy.secrets.as_ref(), Numbers::AsSpelled, &mut path);
        self.is_truncated |= copied.is_redacted;
        text(&path).is_some_and(|path| is_path(&path)).then_some(path)
    }

    pub fn absolute_path(&mut self, name: &str, path: Option<&str>) {
        let path = self.path(path.map(|path| acpd_json::to_string(&path)).as_deref());
        path.iter().filter(|path| path.starts_with("\"/")).for_each(|path| self.json(name, path));
    }
}

/// An object less the named members and those that are `null`, if any is left.
pub fn others(object: &str, mapped: &[&str]) -> Option<String> {
    let mut rest = String::new();
    for (key, value) in members(object) {
        if value != "null" && !mapped.contains(&&*text(key).unwrap_or_default()) {
            rest.extend([if rest.is_empty() { "{" } else { "," }, key, ":", value]);
        }
    }
    (!rest.is_empty()).then(|| rest + "}")
}

/// The format takes a backslash only in an absolute path.
pub fn is_path(path: &str) -> bool {
    path.starts_with('/') || !path.contains('\\')
}

/// Whether a value can stand in a field that the format types as a count.
pub fn is_count(json: &str) -> bool {
    json.bytes().all(|byte| byte.is_ascii_digit()) && !clean::is_large(json)
}
