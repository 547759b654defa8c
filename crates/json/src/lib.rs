//! JSON that is read without being rewritten.
//!
//! `serde_json::Value` respells numbers and refuses lone surrogate escapes, so nothing that an agent
//! sends may pass through it. These types keep the text, and never recurse into it.

mod object;
pub mod parsed;

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserializer, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

pub use object::Object;

/// Any JSON value, spelled as it was received.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Raw(Box<RawValue>);

impl Raw {
    pub fn of(value: &impl Serialize) -> Self {
        Self(serde_json::value::to_raw_value(value).expect("our types serialize as JSON"))
    }

    /// `json` must be the text of a value that has been parsed before.
    pub fn from_parsed(json: impl Into<String>) -> Self {
        Self(RawValue::from_string(json.into()).expect("the text was parsed before"))
    }

    pub fn get(&self) -> &str {
        self.0.get()
    }

    pub fn object(&self) -> Object<'_> {
        Object::or_empty(self.get())
    }
}

impl Default for Raw {
    fn default() -> Self {
        Self::from_parsed("{}")
    }
}

impl PartialEq for Raw {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

impl schemars::JsonSchema for Raw {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Raw".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({})
    }
}

/// A JSON string read for display. A lone surrogate becomes U+FFFD instead of an error.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Text(pub String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Lossy;
        impl Visitor<'_> for Lossy {
            type Value = Text;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a string")
            }

            fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Text, E> {
                Ok(Text(String::from_utf8_lossy(bytes).into_owned()))
            }
        }
        deserializer.deserialize_bytes(Lossy)
    }
}

pub fn to_string(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("our types serialize as JSON")
}

/// Joins JSON texts into an array.
pub fn array<S: AsRef<str>>(elements: impl IntoIterator<Item = S>) -> String {
    let mut array = String::from("[");
    for element in elements {
        if array.len() > 1 {
            array.push(',');
        }
        array.push_str(element.as_ref());
    }
    array + "]"
}

/// Puts valid JSON on one line. Line breaks can only be white space in it, so no value changes.
pub fn one_line(json: &str) -> Cow<'_, str> {
    match memchr::memchr2(b'\n', b'\r', json.as_bytes()) {
        Some(_) => json.replace(['\n', '\r'], " ").into(),
        None => json.into(),
    }
}

/// Appends the members of the JSON object `object` to one that is being written and already has a member.
pub fn push_members(out: &mut String, object: &str) {
    let members = object.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or_default();
    if !members.trim_start().is_empty() {
        out.push(',');
        out.push_str(members);
    }
}

/// The name that a variant with no fields has in JSON.
pub fn name_of(variant: &impl Serialize) -> String {
    to_string(variant).trim_matches('"').to_owned()
}
