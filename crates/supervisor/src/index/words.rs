//! Text as SQLite's tokenizer should see it, in documents and in queries alike.

use acpd_rpc::{Code, Fault, Result};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;
use unicode_script::{Script, UnicodeScript};

/// A zero-width space: it parts tokens, and is taken out again for snippets.
pub const BREAK: char = '\u{200b}';
const LONGEST_QUERY: usize = 1024;
const MOST_TERMS: usize = 16;
/// A shorter word starts too many others to be of use. The table has an index of prefixes this long.
const SHORTEST_PREFIX: usize = 3;

/// Appends `text` in its compatibility form, with no control characters.
pub fn normalize(text: &str, out: &mut String) {
    let mut push = |c: char| match c {
        _ if c.is_control() => out.push(' '),
        _ if c.is_ascii() => out.push(c),
        _ if is_optional(c) => {}
        // Russian is mostly written without the dots.
        'ё' => out.push('е'),
        'Ё' => out.push('Е'),
        // SQLite drops the accents of Latin letters only, and Greek capitals have none.
        _ if c.script() == Script::Greek => out.extend(c.nfd().take(1)),
        _ if stands_alone(c) => out.extend([BREAK, c, BREAK]),
        _ => out.push(c),
    };
    match text.is_ascii() {
        true => text.chars().for_each(push),
        false => text.nfkc().for_each(&mut push),
    }
}

/// What the same word is written with or without: a soft hyphen, Hebrew points, Arabic vowel signs and tatweel.
fn is_optional(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{640}') || (('\u{591}'..='\u{6ff}').contains(&c) && is_combining_mark(c))
}

/// Scripts with no spaces between words are indexed by character, and a word is found as a phrase.
/// So is Korean, which joins particles to its words.
fn stands_alone(c: char) -> bool {
    use Script::*;
    // SQLite's tables know no character after Unicode 6.1, and would join an emoji to the word beside it.
    let is_symbol =
        || !(c.is_alphanumeric() || is_combining_mark(c)) || ('\u{fe00}'..='\u{fe0f}').contains(&c);
    is_symbol()
        || matches!(
            c.script(),
            Han | Hiragana | Katakana | Hangul | Thai | Lao | Khmer | Myanmar | Tibetan | Yi
        )
}

/// FTS5 expressions that a session must all match. Each is one quoted string, so no input is syntax.
pub struct Query(pub(super) Vec<String>);

impl Query {
    /// Words match at the start of a word. What is in double quotes matches as it stands.
    pub fn parse(text: &str) -> Result<Self> {
        let refuse = |why: String| Err(Fault::new(Code::InvalidRequest, why).with("field", "q"));
        if text.chars().nth(LONGEST_QUERY).is_some() {
            return refuse(format!("a search is limited to {LONGEST_QUERY} characters"));
        }
        let mut terms = Vec::new();
        for (part, is_quoted) in text.split(['"', '“', '”']).zip([false, true].into_iter().cycle()) {
            match is_quoted {
                true => terms.extend(term(part, false)),
                false => terms.extend(part.split_whitespace().filter_map(|word| term(word, true))),
            }
        }
        match terms.len() {
            0 => refuse("a search needs a letter or a digit".into()),
            1..=MOST_TERMS => Ok(Self(terms)),
            _ => refuse(format!("a search is limited to {MOST_TERMS} words; put a phrase in double quotes")),
        }
    }
}

fn term(text: &str, may_go_on: bool) -> Option<String> {
    let mut term = String::new();
    normalize(text, &mut term);
    let last_word = term.chars().rev().take_while(|c| c.is_alphanumeric() || is_combining_mark(*c));
    let star = if may_go_on && last_word.count() >= SHORTEST_PREFIX { "*" } else { "" };
    term.contains(char::is_alphanumeric).then(|| format!("\"{}\"{star}", term.replace('"', " ")))
}
