//! One line of a transcript.

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::payload::{Kind, Payload, SYSTEM};

/// Milliseconds since the Unix epoch.
pub fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// A record as it is read. Its payload stays text until someone asks for it.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    pub seq: u64,
    pub time: i64,
    pub kind: Kind,
    /// The record's type, or its subtype if it is a system record.
    pub name: &'a str,
    /// The `sessionUpdate` of a `session_update`, so that most readers need not look inside.
    pub update_kind: Option<&'a str>,
    pub prompt_id: Option<&'a str>,
    pub client_id: Option<&'a str>,
    /// Members of the agent's JSON-RPC frame that JSON-RPC does not define.
    pub envelope: Option<&'a str>,
    pub data: &'a str,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Line<'a> {
    seq: u64,
    time: i64,
    r#type: &'a str,
    subtype: Option<&'a str>,
    prompt_id: Option<&'a str>,
    client_id: Option<&'a str>,
    envelope: Option<&'a RawValue>,
    #[serde(alias = "systemPayload")]
    data: &'a RawValue,
}

impl<'de> Deserialize<'de> for Record<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let line = Line::deserialize(deserializer)?;
        let (name, update_kind) = match (line.r#type, line.subtype) {
            (SYSTEM, Some(subtype)) => (subtype, None),
            other => other,
        };
        Ok(Self {
            seq: line.seq,
            time: line.time,
            kind: Kind::named(name),
            name,
            update_kind,
            prompt_id: line.prompt_id,
            client_id: line.client_id,
            envelope: line.envelope.map(RawValue::get),
            data: line.data.get(),
        })
    }
}

impl Record<'_> {
    /// The payload, if this is a record of that type.
    pub fn read<P: Payload>(&self) -> Option<P> {
        (self.kind == P::KIND).then(|| serde_json::from_str(self.data).ok())?
    }

    /// Appends the record as a transcript holds it.
    pub fn write(&self, out: &mut Vec<u8>) {
        let mut push = |parts: &[&str]| parts.iter().for_each(|part| out.extend_from_slice(part.as_bytes()));
        let (r#type, subtype, data_key) = match self.kind.is_system() {
            true => (SYSTEM, Some(self.name), r#","systemPayload":"#),
            false => (self.name, self.update_kind, r#","data":"#),
        };
        let (mut seq, mut time) = (itoa::Buffer::new(), itoa::Buffer::new());
        push(&[r#"{"seq":"#, seq.format(self.seq), r#","time":"#, time.format(self.time)]);
        let tokens = [
            ("type", Some(r#type)),
            ("subtype", subtype),
            ("promptId", self.prompt_id),
            ("clientId", self.client_id),
        ];
        for (key, token) in tokens {
            if let Some(token) = token {
                push(&[",\"", key, "\":\"", token, "\""]);
            }
        }
        if let Some(envelope) = self.envelope {
            push(&[r#","envelope":"#, &acpd_json::one_line(envelope)]);
        }
        push(&[data_key, &acpd_json::one_line(self.data), "}\n"]);
    }
}

/// A record that has yet to get its `seq` and time.
#[derive(Debug)]
pub struct Entry<'a> {
    pub(crate) kind: Kind,
    pub(crate) data: String,
    pub(crate) update_kind: Option<&'a str>,
    prompt_id: Option<&'a str>,
    client_id: Option<&'a str>,
    envelope: Option<&'a str>,
}

impl<'a> Entry<'a> {
    pub fn new<P: Payload>(payload: &P) -> Self {
        Self::from_json(P::KIND, acpd_json::to_string(payload))
    }

    /// `data` must be the text of a JSON object.
    pub fn from_json(kind: Kind, data: String) -> Self {
        Self { kind, data, update_kind: None, prompt_id: None, client_id: None, envelope: None }
    }

    pub fn update_kind(self, kind: Option<&'a str>) -> Self {
        Self { update_kind: token(kind), ..self }
    }

    pub fn prompt(self, id: Option<&'a str>) -> Self {
        Self { prompt_id: token(id), ..self }
    }

    pub fn client(self, id: Option<&'a str>) -> Self {
        Self { client_id: token(id), ..self }
    }

    pub fn envelope(self, envelope: Option<&'a str>) -> Self {
        Self { envelope, ..self }
    }

    pub(crate) fn stamped(&self, seq: u64) -> Record<'_> {
        let Self { kind, update_kind, prompt_id, client_id, envelope, .. } = *self;
        let (time, name) = (now(), kind.name());
        Record { seq, time, kind, name, update_kind, prompt_id, client_id, envelope, data: &self.data }
    }
}

/// These fields are written and relayed without escaping, so only plain words may stand in them.
fn token(text: Option<&str>) -> Option<&str> {
    text.filter(|text| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-')))
}
