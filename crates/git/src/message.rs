//! Trailers in commit messages: finding them, and adding ours.

use std::collections::HashSet;
use std::fmt;

use acpd_asr::{Reference, SessionRef};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::repo::is_object_name;

const SESSION: &str = "Agent-Session";
const URL: &str = "Agent-Session-Url";
const SCISSORS: &[u8] = b" ------------------------ >8 ------------------------";
const SIGN_OFF: &[u8] = b"Signed-off-by: ";

/// An `Agent-Session` line, and the `Agent-Session-Url` straight after it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trailer {
    pub session: SessionRef,
    pub record: Option<String>,
    pub url: Option<String>,
}

impl fmt::Display for Trailer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(
            f,
            "{SESSION}: {}",
            Reference { session: self.session.clone(), record: self.record.clone() }
        )?;
        self.url.iter().try_for_each(|url| writeln!(f, "{URL}: {url}"))
    }
}

/// A line of the form `Key: word`.
pub(crate) struct Field<'a> {
    line: usize,
    key: &'a str,
    pub value: &'a str,
}

impl Field<'_> {
    pub fn is(&self, key: &str) -> bool {
        self.key.eq_ignore_ascii_case(key)
    }
}

/// Squashes leave trailers in mid-message, so any line but the subject counts. An indented one is a
/// quotation, except in the list of commits that `git merge --squash` writes.
pub(crate) fn fields<'a>(lines: impl Iterator<Item = &'a [u8]>) -> Vec<Field<'a>> {
    let mut is_squash = false;
    let read = |(line, text): (usize, &'a [u8])| {
        let text = str::from_utf8(text).ok()?.trim_end();
        is_squash |= squashed_commit(text).is_some();
        let (key, value) = if is_squash { text.trim_start() } else { text }.split_once(':')?;
        let value = value.trim_start();
        (is_key(key.as_bytes()) && !value.is_empty() && !value.contains(char::is_whitespace))
            .then_some(Field { line, key, value })
    };
    lines.enumerate().skip(1).filter_map(read).collect()
}

pub(crate) fn squashed_commit(line: &str) -> Option<&str> {
    line.strip_prefix("commit ")?.split(' ').next().filter(|name| is_object_name(name))
}

fn is_key(key: &[u8]) -> bool {
    !key.is_empty() && key.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'-')
}

pub(crate) fn lines(message: &[u8]) -> impl Iterator<Item = &[u8]> {
    message.split_inclusive(|byte| *byte == b'\n')
}

/// Each trailer, with the number of its first line.
pub(crate) fn trailers(fields: &[Field]) -> Vec<(usize, Trailer)> {
    let read = |(at, field): (usize, &Field)| {
        let Reference { session, record } = field.is(SESSION).then(|| field.value.parse().ok())??;
        let next = fields.get(at + 1).filter(|next| next.line == field.line + 1 && next.is(URL));
        let url = next.map(|next| next.value.to_owned()).filter(|url| is_web_url(url));
        Some((field.line, Trailer { session, record, url }))
    };
    fields.iter().enumerate().filter_map(read).collect()
}

pub(crate) fn trailers_in(message: &str) -> impl Iterator<Item = Trailer> + use<> {
    trailers(&fields(lines(message.as_bytes()))).into_iter().map(|(_, trailer)| trailer)
}

pub(crate) fn is_web_url(url: &str) -> bool {
    ["https://", "http://"].iter().any(|scheme| url.starts_with(scheme)) && !url.contains(char::is_control)
}

/// A message that git has yet to clean up and commit. It may be in any encoding that extends ASCII.
pub(crate) struct Draft<'a> {
    /// The lines up to the last that git will keep.
    text: Vec<&'a [u8]>,
    /// The comments after that, and what is below the scissors.
    tail: Vec<&'a [u8]>,
    /// What starts a comment.
    comment: &'a str,
    strips_comments: bool,
}

impl<'a> Draft<'a> {
    pub fn new(message: &'a [u8], comment: &'a str, strips_comments: bool) -> Self {
        let mut draft = Self { text: lines(message).collect(), tail: Vec::new(), comment, strips_comments };
        let cut = draft.text.iter().position(|line| draft.is_scissors(line)).unwrap_or(draft.text.len());
        let end =
            draft.text[..cut].iter().rposition(|line| draft.says_something(line)).map_or(0, |last| last + 1);
        draft.tail = draft.text.split_off(end);
        draft
    }

    fn is_comment(&self, line: &[u8]) -> bool {
        self.strips_comments && line.starts_with(self.comment.as_bytes())
    }

    fn is_scissors(&self, line: &[u8]) -> bool {
        line.starts_with(self.comment.as_bytes()) && line.trim_ascii_end().ends_with(SCISSORS)
    }

    fn says_something(&self, line: &[u8]) -> bool {
        !self.is_comment(line) && !line.trim_ascii().is_empty()
    }

    fn trailers(&self) -> Vec<(usize, Trailer)> {
        trailers(&fields(self.text.iter().copied()))
    }

    /// The lines that are not part of these trailers.
    fn without(&self, trailers: &[(usize, Trailer)]) -> Vec<&'a [u8]> {
        let span = |(line, trailer): &(usize, Trailer)| *line..=*line + usize::from(trailer.url.is_some());
        let taken: HashSet<usize> = trailers.iter().flat_map(span).collect();
        self.text.iter().enumerate().filter(|(at, _)| !taken.contains(at)).map(|(_, line)| *line).collect()
    }

    /// What the author has written. Git aborts if that is nothing, and our trailers must not prevent it.
    pub fn words(&self) -> String {
        let is_ours =
            |line: &[u8]| [SESSION, URL].iter().any(|key| line.starts_with(format!("{key}:").as_bytes()));
        let said = self
            .text
            .iter()
            .filter(|line| self.says_something(line) && !line.starts_with(SIGN_OFF) && !is_ours(line));
        said.map(|line| String::from_utf8_lossy(line.trim_ascii_end()) + "\n").collect()
    }

    pub fn has_trailers(&self) -> bool {
        self.text.iter().any(|line| line.starts_with(SESSION.as_bytes()))
    }

    /// The message with a comment for its author, if there is a place where git will not commit it.
    pub fn with_remark(&self, remark: &str) -> Vec<u8> {
        let place = match self.strips_comments {
            true => self.tail.iter().position(|line| self.is_comment(line)).or(Some(self.tail.len())),
            false => self.tail.iter().position(|line| self.is_scissors(line)).map(|scissors| scissors + 1),
        };
        let (at, remark) = place.map_or((0, ""), |at| (at, remark));
        let remark: String = remark.lines().map(|line| format!("{} {line}\n", self.comment)).collect();
        [ended(self.text.concat()), self.tail[..at].concat(), remark.into(), self.tail[at..].concat()]
            .concat()
    }

    /// The message with each session once, in its last paragraph. `None` if it needs no change.
    pub fn with(&self, added: &[Trailer]) -> Option<Vec<u8>> {
        let own = self.trailers();
        let mut all: IndexMap<SessionRef, Trailer> = IndexMap::new();
        for trailer in own.iter().map(|(_, trailer)| trailer).chain(added) {
            let known = all.entry(identity(&trailer.session)).or_insert_with(|| trailer.clone());
            known.url = known.url.take().or(trailer.url.clone());
        }
        let block = self.trailer_block(&self.text);
        let is_in_place =
            |line: usize| block.is_some_and(|start| line >= start) && !self.text[line].starts_with(b" ");
        if all.len() == own.len() && own.iter().all(|(line, _)| is_in_place(*line)) {
            return None;
        }
        let mut kept = self.without(&own);
        while kept.pop_if(|line| !self.says_something(line)).is_some() {}
        let gap = if self.trailer_block(&kept).is_some() { "" } else { "\n" };
        let trailers: String = all.values().map(Trailer::to_string).collect();
        Some([ended(kept.concat()), gap.into(), trailers.into(), self.tail.concat()].concat())
    }

    /// Where the last paragraph starts, if git takes it for trailers.
    fn trailer_block(&self, lines: &[&[u8]]) -> Option<usize> {
        let subject = lines.iter().position(|line| self.says_something(line))?;
        let start =
            lines.iter().rposition(|line| line.trim_ascii().is_empty()).filter(|gap| *gap > subject)? + 1;
        let block = || lines[start..].iter().filter(|line| !self.is_comment(line));
        let is_gits =
            |line: &&[u8]| line.starts_with(SIGN_OFF) || line.starts_with(b"(cherry picked from commit ");
        let is_trailer =
            |line: &&[u8]| line.iter().position(|byte| *byte == b':').is_some_and(|end| is_key(&line[..end]));
        let is_folded = |line: &&[u8]| line.starts_with(b" ") || line.starts_with(b"\t");
        let known = block().filter(|line| is_trailer(line) || is_gits(line)).count();
        let other = block()
            .skip_while(|line| is_trailer(line))
            .filter(|line| !is_trailer(line) && !is_gits(line) && !is_folded(line))
            .count();
        // Git's own rule: all are trailers, or a quarter are and it wrote one of them.
        let is_block = (other == 0 && block().next().is_some_and(is_trailer))
            || (block().any(is_gits) && known * 3 >= other);
        is_block.then_some(start)
    }
}

/// What tells sessions apart. One of ours is the same session in any namespace.
pub(crate) fn identity(session: &SessionRef) -> SessionRef {
    session.acpd_id().map_or_else(|| session.clone(), |id| SessionRef::ours(id, None))
}

fn ended(mut text: Vec<u8>) -> Vec<u8> {
    text.extend(text.last().is_some_and(|last| *last != b'\n').then_some(b'\n'));
    text
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn added(message: &str) -> String {
        let ours = Trailer { session: "a:1".parse().unwrap(), record: None, url: None };
        let changed = Draft::new(message.as_bytes(), "#", true).with(&[ours]);
        changed.map_or(message.into(), |changed| String::from_utf8(changed).unwrap())
    }

    #[test]
    fn a_trailer_goes_where_git_reads_it() {
        let scissors = "# ------------------------ >8 ------------------------\ndiff\n";
        for (before, after) in [
            ("Fix", "Fix\n\n@"),
            ("fix: a subject is no trailer\n", "fix: a subject is no trailer\n\n@"),
            ("Fix\n\nWhy.\n\n# help\n", "Fix\n\nWhy.\n\n@\n# help\n"),
            ("Fix\r\n\r\nAcked-by: A\r\n", "Fix\r\n\r\nAcked-by: A\r\n@"),
            ("Fix\n\nNote: this\nis prose\n", "Fix\n\nNote: this\nis prose\n\n@"),
            ("Fix\n\nNote: this\n is folded\n", "Fix\n\nNote: this\n is folded\n@"),
            ("Fix\n\n[a remark]\nSigned-off-by: A\n", "Fix\n\n[a remark]\nSigned-off-by: A\n@"),
            ("Fix\n\n---\n\nMore.\n", "Fix\n\n---\n\nMore.\n\n@"),
            ("Fix\n\n@Acked-by: A\n", "Fix\n\n@Acked-by: A\n"),
            ("Fix\n\nagent-session: a:%31\n", "Fix\n\nagent-session: a:%31\n"),
            ("One\n\n@\nTwo\n\n@", "One\n\n\nTwo\n\n@"),
            ("Fix\n\nSuch as\n\n    Agent-Session: b:2\n", "Fix\n\nSuch as\n\n    Agent-Session: b:2\n\n@"),
            (&format!("Fix\n{scissors}"), &format!("Fix\n\n@{scissors}")),
        ] {
            let spell = |text: &str| text.replace('@', "Agent-Session: a:1\n");
            assert_eq!(added(&spell(before)), spell(after));
        }
    }

    #[test]
    fn a_moved_trailer_is_canonical_and_keeps_its_url() {
        assert_eq!(
            added("One\n\nAgent-Session: b:é#r1\nAgent-Session-Url: https://h.invalid/1\n\nTwo\n"),
            "One\n\n\nTwo\n\nAgent-Session: b:%C3%A9#r1\nAgent-Session-Url: https://h.invalid/1\nAgent-Session: a:1\n"
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_message_keeps_its_words_and_names_each_session_once(
            body in "((|# c|word|Key: v| folded|Signed-off-by: A|Agent-Session: [ab]:1|Agent-Session-Url: http://h)\n){0,10}"
        ) {
            let before = format!("Subject\n{body}");
            let after = added(&before);
            let words = |message: &str| Draft::new(message.as_bytes(), "#", true).words();
            prop_assert_eq!(words(&after), words(&before));
            let mut sessions: Vec<String> = trailers_in(&after).map(|trailer| trailer.session.to_string()).collect();
            sessions.sort();
            prop_assert_eq!(sessions, if body.contains("b:1") { vec!["a:1", "b:1"] } else { vec!["a:1"] });
            prop_assert_eq!(added(&after), after);
        }
    }
}
