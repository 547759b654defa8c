//! Who made a session, and where it branched from.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// The integration that created a session. Clients supply it, so it must never authorize anything.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    pub source_type: SourceType,
    pub source_id: Option<SourceId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(!try_from)]
pub struct SourceType(#[schemars(pattern(r"^[a-z][a-z0-9_-]{0,63}$"))] String);

impl SourceType {
    const LONGEST: usize = 64;

    /// The nearest valid type to a client's name: "IntelliJ IDEA" gives `intellij-idea`.
    pub fn from_name(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        let words: Vec<&str> = name.split(|c| !is_token_char(c)).filter(|word| !word.is_empty()).collect();
        let token = words.join("-");
        token
            .chars()
            .skip_while(|c| !c.is_ascii_lowercase())
            .take(Self::LONGEST)
            .collect::<String>()
            .try_into()
            .ok()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

fn is_token_char(c: char) -> bool {
    matches!(c, 'a'..='z' | '0'..='9' | '_' | '-')
}

impl TryFrom<String> for SourceType {
    type Error = &'static str;

    fn try_from(token: String) -> Result<Self, Self::Error> {
        let valid = token.starts_with(|c: char| c.is_ascii_lowercase())
            && token.len() <= Self::LONGEST
            && token.chars().all(is_token_char);
        valid.then_some(Self(token)).ok_or("a source type must match [a-z][a-z0-9_-]{0,63}")
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(!try_from)]
pub struct SourceId(#[schemars(length(min = 1, max = 256))] String);

impl SourceId {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for SourceId {
    type Error = &'static str;

    fn try_from(id: String) -> Result<Self, Self::Error> {
        let valid = (1..=256).contains(&id.chars().count()) && !id.chars().any(char::is_control);
        valid
            .then_some(Self(id))
            .ok_or("a source id must have 1 to 256 characters, and no control characters")
    }
}

/// A point in a session's history: its records up to and including `seq`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Link {
    pub session_id: Uuid,
    pub seq: u64,
}
