//! Session references: `<agent>[:<namespace>]:<sessionId>[#<recordId>]`.

use std::fmt;
use std::str::FromStr;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// Our agent name. A name that is not on the format's list must have a dot, and we own no domain.
pub const AGENT: &str = "local.acpd";

/// Beside these, every byte that is not ASCII is encoded, as a trailer requires.
const ENCODED: &AsciiSet = &CONTROLS.add(b'%').add(b':').add(b'#').add(b' ');
const LONGEST_RECORD_ID: usize = 256;

/// The `id` of the exported record that the transcript's record `seq` becomes, such as a commit's `vcs`.
pub fn record_id(seq: u64) -> String {
    format!("r{seq}")
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("not a session reference: {0}")]
pub struct BadReference(&'static str);

/// What tells one installation's sessions from another's. It is configured or passed, never derived.
#[derive(
    Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(try_from = "String")]
#[schemars(!try_from)]
pub struct Namespace(String);

/// Any agent's session. Two spellings of one session are equal, and it displays in canonical, printable ASCII.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct SessionRef {
    agent: String,
    namespace: Option<Namespace>,
    session_id: String,
}

/// A session, or one of its records.
#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    pub session: SessionRef,
    pub record: Option<String>,
}

impl Namespace {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Namespace {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        (!name.is_empty()).then_some(Self(name)).ok_or("a namespace cannot be empty")
    }
}

impl SessionRef {
    /// A session of this installation.
    pub fn ours(id: Uuid, namespace: Option<&Namespace>) -> Self {
        Self { agent: AGENT.to_owned(), namespace: namespace.cloned(), session_id: id.to_string() }
    }

    /// The id, if any acpd made the session. Ids are random, so one names the same session in any namespace.
    pub fn acpd_id(&self) -> Option<Uuid> {
        Uuid::try_parse(&self.session_id).ok().filter(|_| self.agent == AGENT)
    }

    pub fn agent(&self) -> &str {
        &self.agent
    }

    pub fn session_id(&self) -> &str {
        &self.session_id
    }
}

/// A short name such as `claude-code`, or a reverse-DNS one. The list of short names grows, so any is taken.
pub(crate) fn is_agent_name(name: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    let is_short = !name.contains("--") && !name.contains(|c: char| c.is_ascii_uppercase());
    name.split('.').all(is_label) && (name.contains('.') || is_short)
}

fn decode(component: &str) -> Result<String, BadReference> {
    if component.is_empty() {
        return Err(BadReference("a part of it is empty"));
    }
    if component.contains(|c: char| c.is_control() || matches!(c, ' ' | ':' | '#')) {
        return Err(BadReference(
            "a space, a control character, `:` or `#` in a part must be percent-encoded",
        ));
    }
    let is_escape = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    if !component.split('%').skip(1).all(is_escape) {
        return Err(BadReference("two hexadecimal digits must follow `%`"));
    }
    let decoded = percent_decode_str(component).decode_utf8();
    decoded.map(Into::into).map_err(|_| BadReference("its encoded bytes are not UTF-8"))
}

impl FromStr for SessionRef {
    type Err = BadReference;

    fn from_str(text: &str) -> Result<Self, BadReference> {
        let (agent, rest) = text.split_once(':').ok_or(BadReference("it must be AGENT:SESSION"))?;
        if !is_agent_name(agent) {
            return Err(BadReference("the agent must have a name such as claude-code or com.example.agent"));
        }
        let (namespace, id) = match rest.split_once(':') {
            Some((namespace, id)) => (Some(Namespace(decode(namespace)?)), id),
            None => (None, rest),
        };
        Ok(Self { agent: agent.to_owned(), namespace, session_id: decode(id)? })
    }
}

impl FromStr for Reference {
    type Err = BadReference;

    fn from_str(text: &str) -> Result<Self, BadReference> {
        let Some((session, record)) = text.split_once('#') else {
            return Ok(Self { session: text.parse()?, record: None });
        };
        let record = decode(record)?;
        if record.chars().count() > LONGEST_RECORD_ID || record.contains(char::is_control) {
            return Err(BadReference("a record id has at most 256 characters, and no control characters"));
        }
        Ok(Self { session: session.parse()?, record: Some(record) })
    }
}

impl fmt::Display for SessionRef {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.agent)?;
        let parts = self.namespace.iter().map(Namespace::as_str).chain([self.session_id()]);
        parts.into_iter().try_for_each(|part| write!(f, ":{}", utf8_percent_encode(part, ENCODED)))
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.session.fmt(f)?;
        self.record.iter().try_for_each(|record| write!(f, "#{}", utf8_percent_encode(record, ENCODED)))
    }
}

impl TryFrom<String> for SessionRef {
    type Error = BadReference;

    fn try_from(text: String) -> Result<Self, BadReference> {
        text.parse()
    }
}

impl From<SessionRef> for String {
    fn from(session: SessionRef) -> Self {
        session.to_string()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn any_spelling_displays_as_the_canonical_one() {
        for (spelled, canonical) in [
            ("goose:inst-1:20261026_3", "goose:inst-1:20261026_3"),
            ("com.1Example.agent:run%3a7#prompt%201", "com.1Example.agent:run%3A7#prompt%201"),
            ("codex:%41%2d%23", "codex:A-%23"),
            ("claude-code:é:世#ü", "claude-code:%C3%A9:%E4%B8%96#%C3%BC"),
        ] {
            assert_eq!(spelled.parse::<Reference>().unwrap().to_string(), canonical);
        }
    }

    #[test]
    fn what_is_outside_the_grammar_is_refused() {
        let long = format!("codex:a#{}", "r".repeat(257));
        let bad = [
            "codex",
            "codex:",
            ":a",
            "codex::a",
            "codex:a:b:c",
            "Codex:a",
            "a--b:c",
            "a.:b",
            "a.-b:c",
            "codex:a b",
            "codex:a\n",
            "codex:a\u{85}",
            "codex:a#",
            "codex:a#b#c",
            "codex:a#%0A",
            "codex:%",
            "codex:%4",
            "codex:%zz",
            "codex:%FF",
            "Jo <jo@example.com>",
            &long,
        ];
        for text in bad {
            assert!(text.parse::<Reference>().is_err(), "{text:?}");
        }
        assert!("codex:a#r1".parse::<SessionRef>().is_err());
    }

    #[test]
    fn only_our_agent_name_gives_an_id() {
        let id = Uuid::from_u128(7);
        assert_eq!(SessionRef::ours(id, None).to_string(), format!("local.acpd:{id}"));
        assert_eq!(format!("local.acpd:lab:{id}").parse::<SessionRef>().unwrap().acpd_id(), Some(id));
        assert_eq!(format!("codex:{id}").parse::<SessionRef>().unwrap().acpd_id(), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_namespace_gives_printable_ascii_that_reads_back(name in "(?s).{1,20}") {
            let session = SessionRef::ours(Uuid::nil(), Some(&Namespace(name)));
            let text = session.to_string();
            prop_assert!(text.bytes().all(|byte| byte.is_ascii_graphic()));
            prop_assert_eq!(text.parse(), Ok(session));
        }
    }
}
