//! One commit's note. Other tools write to it too, so whatever is not understood is kept as it is spelled.

use acpd_asr::SessionRef;
use acpd_json::{Object, Raw};
use indexmap::IndexMap;
use serde_json::value::RawValue;

use crate::message::{identity, is_web_url};

const VERSION_KEY: &str = "agentSessionNotes";
const VERSION: &str = "0.1";
/// The tag of the ASR project's own tool, whose entries have the same shape.
const OTHER_SCHEMA: &str = "asr-links/1";
/// Each failed parse may read to the end, so a note that is mostly broken JSON is given up on.
const MOST_FAILURES: usize = 16;

#[derive(Clone, Debug, Default)]
pub struct Note {
    /// Its members but for the entries, if it has a document of a format that we know.
    members: Option<Raw>,
    /// By session, or by its text if it names none.
    entries: IndexMap<Result<SessionRef, String>, Raw>,
    /// Runs of lines of any other format.
    foreign: Vec<Vec<u8>>,
}

/// What we say of a session in a note.
#[serde_with::skip_serializing_none]
#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Entry {
    pub session: SessionRef,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub records: Vec<String>,
    pub digest: Option<Digest>,
    pub record_count: Option<u64>,
    pub url: Option<String>,
}

#[derive(serde::Serialize)]
pub(crate) struct Digest {
    pub alg: &'static str,
    pub value: String,
}

impl Entry {
    pub fn new(session: SessionRef, url: Option<String>) -> Self {
        Self { session, records: Vec::new(), digest: None, record_count: None, url }
    }
}

impl Note {
    /// The note that a commit hook writes for a session.
    pub fn naming(session: SessionRef, url: Option<String>) -> Self {
        Self::of(&[Entry::new(session, url)])
    }

    pub(crate) fn of(entries: &[Entry]) -> Self {
        let mut note = Self::default();
        note.add_document(Object::default().set(VERSION_KEY, &VERSION).set("sessions", &entries));
        note
    }

    /// Git joins notes when it squashes or merges, so there may be several documents, and text between them.
    pub(crate) fn parse(bytes: &[u8]) -> Self {
        let (mut note, mut failures) = (Self::default(), 0);
        let (mut rest, mut text) = (bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes), Vec::new());
        while let Some(line) = crate::message::lines(rest).next() {
            let mut length = line.len();
            if line.starts_with(b"{") && failures < MOST_FAILURES {
                let mut values = serde_json::Deserializer::from_slice(rest).into_iter::<&RawValue>();
                match values.next().and_then(Result::ok).map(|value| Object::or_empty(value.get())) {
                    Some(document) if is_known(&document) => {
                        note.add_document(&document);
                        note.add_text(&std::mem::take(&mut text));
                        rest = &rest[values.byte_offset()..];
                        continue;
                    }
                    Some(_) => length = values.byte_offset(),
                    None => failures += 1,
                }
            }
            text.extend_from_slice(&rest[..length]);
            rest = &rest[length..];
        }
        note.add_text(&text);
        note
    }

    /// Each session, and its URL.
    pub(crate) fn sessions(&self) -> impl Iterator<Item = (SessionRef, Option<String>)> {
        let read =
            |entry: Object| Some((entry.read("session")?, entry.text("url").filter(|url| is_web_url(url))));
        self.entries.values().map(Raw::object).filter_map(read)
    }

    /// Makes this the union of both.
    pub(crate) fn merge(&mut self, other: &Self) {
        other.members.iter().for_each(|members| self.add_members(&members.object()));
        other.entries.values().for_each(|entry| self.add_entry(entry.get()));
        other.foreign.iter().for_each(|text| self.add_text(text));
    }

    /// The document is on one line, so that it also comes whole through git's `cat_sort_uniq`.
    pub fn to_bytes(&self) -> Vec<u8> {
        let document = self.members.iter().map(|members| {
            let entries = acpd_json::array(self.entries.values().map(Raw::get));
            acpd_json::one_line(&members.object().set_json("sessions", entries).to_json()).as_bytes().to_vec()
        });
        let mut bytes = document.chain(self.foreign.iter().cloned()).collect::<Vec<_>>().join(&b"\n\n"[..]);
        bytes.extend((!bytes.is_empty()).then_some(b'\n'));
        bytes
    }

    fn add_document(&mut self, document: &Object) {
        let mut members = document.clone();
        members.remove("sessions");
        self.add_members(&members);
        document.elements("sessions").into_iter().for_each(|entry| self.add_entry(entry));
    }

    fn add_members(&mut self, members: &Object) {
        self.members = Some(joined(self.members.take().unwrap_or_default().object(), members).to_raw());
    }

    fn add_entry(&mut self, json: &str) {
        let added = Object::or_empty(json);
        let session = added.read("session").map(|session| identity(&session));
        let (is_session, key) = (session.is_some(), session.ok_or_else(|| acpd_json::one_line(json).into()));
        match self.entries.get_mut(&key) {
            Some(known) if is_session => *known = joined_entry(known.object(), &added),
            Some(_) => {}
            None => _ = self.entries.insert(key, Raw::from_parsed(json)),
        }
    }

    fn add_text(&mut self, text: &[u8]) {
        let blank = crate::message::lines(text)
            .take_while(|line| line.trim_ascii().is_empty())
            .map(<[u8]>::len)
            .sum();
        let text = text[blank..].trim_ascii_end();
        // Runs are written apart and read back as one, so a run may be part of another, or hold it.
        let holds = |whole: &[u8], part: &[u8]| {
            let as_lines = |text: &[u8]| [b"\n", text, b"\n"].concat();
            memchr::memmem::find(&as_lines(whole), &as_lines(part)).is_some()
        };
        if !text.is_empty() && !holds(&self.foreign.join(&b"\n\n"[..]), text) {
            self.foreign.retain(|known| !holds(text, known));
            self.foreign.push(text.to_vec());
        }
    }
}

fn is_known(document: &Object) -> bool {
    let is_tagged = |key, tag| document.text(key).as_deref() == Some(tag);
    (is_tagged(VERSION_KEY, VERSION) || is_tagged("schema", OTHER_SCHEMA))
        && document.get("sessions").is_some_and(|sessions| sessions.starts_with('['))
}

/// `first`, with the members that only `second` has.
fn joined<'a>(mut first: Object<'a>, second: &Object) -> Object<'a> {
    for (name, json) in second.members() {
        if first.get(&name).is_none() {
            first.set_json(&name, json.to_owned());
        }
    }
    first
}

fn joined_entry<'a>(mut known: Object<'a>, added: &Object<'a>) -> Raw {
    let mut records = known.elements("records");
    let count = records.len();
    for record in added.elements("records") {
        records.extend((!records.contains(&record)).then_some(record));
    }
    if records.len() > count && count > 0 {
        let records = acpd_json::array(records);
        known.set_json("records", records);
    }
    // A digest and its count describe one capture, so they go together. The longer one has all the records.
    let capture = |entry: &Object| (entry.offers("digest"), entry.read::<u64>("recordCount"));
    let mut added = added.clone();
    let shorter = if capture(&added) > capture(&known) { &mut known } else { &mut added };
    shorter.remove("digest");
    shorter.remove("recordCount");
    joined(known, &added).to_raw()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn union(notes: &[&str]) -> String {
        let mut union = Note::default();
        notes.iter().for_each(|note| union.merge(&Note::parse(note.as_bytes())));
        String::from_utf8(union.to_bytes()).unwrap()
    }

    fn ours(entries: &str) -> String {
        format!("{{\"agentSessionNotes\":\"0.1\",\"sessions\":[{entries}]}}\n")
    }

    #[test]
    fn one_session_has_all_its_records_and_its_longest_capture() {
        let short = ours(r#"{"session":"a:1","records":["r1"],"digest":"x","recordCount":2,"url":"u"}"#);
        let long = ours(r#"{"session":"a:%31","records":["r9","r1"],"digest":"y","recordCount":9}"#);
        let both = r#"{"session":"a:1","records":["r1","r9"],"url":"u","digest":"y","recordCount":9}"#;
        assert_eq!(union(&[&short, &long, &short]), ours(both));
    }

    #[test]
    fn what_other_tools_wrote_is_kept_as_spelled() {
        let theirs = "\u{feff}{\r\n\"schema\":\"asr-links/1\",\"n\":1.10,\"sessions\":[7,{\"session\":\"b:2\",\"n\":1e3}]}\r\n";
        let later = "{\"agentSessionNotes\":\"9\",\"sessions\":[\n{\"session\":\"c:3\"}]}";
        assert_eq!(
            union(&[theirs, "  by hand\n{broken\n", later, &ours(r#"{"session":"a:1"}"#)]),
            format!(
                "{}{}\n\n  by hand\n{{broken\n\n{later}\n",
                r#"{"schema":"asr-links/1","n":1.10,"agentSessionNotes":"0.1","#,
                r#""sessions":[7,{"session":"b:2","n":1e3},{"session":"a:1"}]}"#
            )
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_union_has_each_session_once_and_a_repeat_adds_nothing(picks in prop::collection::vec(0..6usize, 1..8)) {
            let note = |pick: &usize| match pick {
                0 | 1 => format!("text {pick}\n"),
                _ => ours(&format!(r#"{{"session":"a:{}","records":["r{pick}"]}}"#, pick / 2)),
            };
            let notes: Vec<String> = picks.iter().map(note).collect();
            let merged = union(&[&notes.join("\n")]);
            let sessions: std::collections::HashSet<_> = picks.iter().map(|pick| pick / 2).filter(|id| *id > 0).collect();
            prop_assert_eq!(Note::parse(merged.as_bytes()).sessions().count(), sessions.len());
            for (pick, note) in picks.iter().zip(&notes) {
                let kept = if *pick < 2 { note.clone() } else { format!("\"r{pick}\"") };
                prop_assert!(merged.contains(&kept));
                prop_assert_eq!(&union(&[&merged, note, &merged]), &merged);
            }
        }
    }
}
