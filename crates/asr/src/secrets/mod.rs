//! Finds known kinds of secret in text. When in doubt it hides too much.

#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use regex::bytes::Regex as BytesRegex;

pub const MARK: &str = "[REDACTED]";

/// Secrets that are known by their own shape. Each has one group, which is the part to hide.
/// A token may have been cut short, so the least lengths are below the real ones.
const SHAPES: &[&str] = &[
    r"((?:gh[pousr]_|github_pat_|glpat-|[sr]k_(?:live|test)_|whsec_|dop_v1_|AGE-SECRET-KEY-)[\w-]{8,})",
    r"((?:sk-(?:ant|proj|or)-|xox[a-z]-|xapp-\d|ya29\.|GOCSPX-|pypi-AgE)[\w-]{6,})",
    r"\b(sk-[\w-]{16,}|(?:hf_|npm_|gsk_|xai-)[A-Za-z0-9]{20,}|SG\.[\w-]{16,}\.[\w-]+)",
    r"(A[KS]IA[A-Z0-9]{12,}|AIza[\w-]{16,})",
    r"(eyJ[\w-]{8,}\.[\w-]{8,}(?:\.[\w-]*)?)",
    r"(-----BEGIN[A-Z0-9 ]* PRIVATE KEY[A-Z ]*-----(?s:(?:[^-]|-{1,4}[^-])*)(?:-----END[A-Z0-9 ]*-----)?)",
    r#"://([^\s/:@"']*:(?:[^\s\d"'][^\s"']*|[^\s/"']+)|[\w.~%-]{16,})@"#,
    r"(?:slack\.com/services|discord\.com/api/webhooks)/([\w/-]+)",
    r#"(?:-u|--user) ["']?([^\s:"']+:[^\s"'\d$][^\s"']{3,})"#,
    // What is encoded cannot be searched.
    r";base64,([A-Za-z0-9+/=]+)",
];
/// Each name that `Name::of` takes holds one of these, in lower, title or upper case.
const NAME_PARTS: &[&str] =
    &["secret", "token", "pass", "key", "credential", "auth", "cookie", "bearer", "sig", "pwd"];
const SECRET_ENDINGS: &[&str] = &[
    "secret",
    "token",
    "password",
    "passwd",
    "passphrase",
    "credential",
    "credentials",
    "apikey",
    "accesskey",
    "secretkey",
    "privatekey",
    "accountkey",
    "signingkey",
    "encryptionkey",
    "masterkey",
];
/// Beyond this, a name is not looked at and a value is not weighed.
const LONGEST_WORD: usize = 128;

static PATTERNS: LazyLock<(BytesRegex, BytesRegex)> = LazyLock::new(|| {
    let cases = |part: &&str| [part.to_string(), part[..1].to_uppercase() + &part[1..], part.to_uppercase()];
    let parts: Vec<String> = NAME_PARTS.iter().flat_map(cases).chain(["_PAT".into()]).collect();
    let compile =
        |patterns: String| BytesRegex::new(&format!("(?-u){patterns}")).expect("the patterns are valid");
    (compile(SHAPES.join("|")), compile(parts.join("|")))
});

#[derive(Clone)]
pub struct Secrets {
    shapes: BytesRegex,
    name_parts: BytesRegex,
    /// The user's patterns, and one for `values`.
    own: Vec<Regex>,
    values: Vec<String>,
}

/// What a name says of the value that it is given.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Name {
    /// Such as `cache_key` or `token_id`: its value is hidden if it looks random.
    Doubtful,
    Secret,
    /// Such as `Cookie`: its value has spaces in it.
    Header,
}

impl Secrets {
    /// `values` are secrets whose text we know.
    pub fn new(mut own: Vec<Regex>, mut values: Vec<String>) -> Result<Self, regex::Error> {
        values.sort_by_key(|value| std::cmp::Reverse(value.len()));
        if !values.is_empty() {
            own.push(Regex::new(
                &values.iter().map(|value| regex::escape(value)).collect::<Vec<_>>().join("|"),
            )?);
        }
        let (shapes, name_parts) = PATTERNS.clone();
        Ok(Self { shapes, name_parts, own, values })
    }

    pub fn own_patterns(&self) -> impl Iterator<Item = &str> {
        self.own.iter().map(Regex::as_str)
    }

    /// Where the secrets are, in order and apart.
    pub fn find(&self, text: &str) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        if self.shapes.is_match(text.as_bytes()) {
            let groups = self.shapes.captures_iter(text.as_bytes());
            found.extend(groups.filter_map(|groups| Some(groups.iter().skip(1).flatten().next()?.range())));
        }
        let mut at = 0;
        while let Some(part) = self.name_parts.find_at(text.as_bytes(), at) {
            let before = text.as_bytes()[..part.start()].iter().rev().take(LONGEST_WORD);
            let start = part.start() - before.take_while(|byte| is_name_byte(**byte)).count();
            at = part.end() + run(&text[part.end()..], is_name_byte);
            if let Some(value) = value_after(&text[start..at], &text[at..]) {
                found.push(at + value.start..at + value.end);
                at += value.end;
            }
        }
        for pattern in &self.own {
            found.extend(pattern.find_iter(text).map(|found| found.range()).filter(|span| !span.is_empty()));
        }
        merged(found)
    }

    /// A title is often the start of a prompt, and so may end inside a secret that `find` needs whole.
    pub fn find_in_title(&self, title: &str) -> Vec<Range<usize>> {
        let mut found = self.find(title);
        // A branch's title ends in its number.
        let cut = title.rsplit_once('(').filter(|_| title.ends_with(')')).map_or(title, |(cut, _)| cut);
        let cut = cut.trim_end_matches(['.', '…']);
        let completed = format!("{cut}{}", "A".repeat(32));
        let last = self.shapes.find_iter(completed.as_bytes()).last();
        found.extend(last.filter(|last| last.end() > cut.len()).map(|last| last.start()..cut.len()));
        for start in self.values.iter().map(|value| &value[..value.floor_char_boundary(6)]) {
            found.extend(title.match_indices(start).map(|(at, _)| at..at + run(&title[at..], |b| b != b' ')));
        }
        if let Some((_, address)) = title.rsplit_once("://")
            && !address.contains([' ', '/', '@'])
            && address.split_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err())
        {
            found.push(title.len() - address.len()..title.len());
        }
        merged(found)
    }

    /// For the keys of objects, most of which say nothing.
    pub fn name(&self, name: &str) -> Option<Name> {
        self.name_parts.is_match(name.as_bytes()).then(|| Name::of(name))?
    }
}

impl Name {
    pub fn of(name: &str) -> Option<Self> {
        let name = &name[name.ceil_char_boundary(name.len().saturating_sub(LONGEST_WORD))..];
        let letters: String =
            name.chars().filter(char::is_ascii_alphabetic).map(|c| c.to_ascii_lowercase()).collect();
        let ends_with = |endings: &[&str]| endings.iter().any(|ending| letters.ends_with(ending));
        let is_variable =
            ["_KEY", "_PASS", "_PWD", "_PAT", "_AUTH"].iter().any(|ending| name.ends_with(ending));
        if ends_with(&["authorization", "cookie"]) {
            Some(Self::Header)
        } else if ends_with(SECRET_ENDINGS) || is_variable || matches!(name, "Pwd" | "Bearer" | "bearer") {
            Some(Self::Secret)
        } else {
            let is_near = ["secret", "token", "passw", "apikey"].iter().any(|part| letters.contains(part));
            (is_near || ends_with(&["key", "pass", "auth", "sig", "signature"])).then_some(Self::Doubtful)
        }
    }
}

pub fn looks_random(value: &str) -> bool {
    value.len() >= 16 && !value.contains(' ') && !value.starts_with('/') && has_digits_and_letters(value)
}

fn has_digits_and_letters(value: &str) -> bool {
    value.contains(|c: char| c.is_ascii_digit()) && value.contains(|c: char| c.is_ascii_alphabetic())
}

/// The secret that `rest` gives to `name`, as in `=x`, `": "x"` or ` is x`.
fn value_after(name: &str, rest: &str) -> Option<Range<usize>> {
    let blank = [' ', '\t'];
    let after_name = rest.trim_start_matches(['"', '\'', '\\', '`', '*', ']']).trim_start_matches(blank);
    // Lists of variables, as for MCP servers, put the name and the value in two members.
    let member = after_name.trim_start_matches([',', ' ', '\t', '\r', '\n', '"', '\\']).strip_prefix("value");
    let after_name = member.map_or(after_name, |member| member.trim_start_matches(['"', '\\']));
    let assigned = [":=", "=>", "=", ":"].iter().find_map(|sign| after_name.strip_prefix(sign));
    let value = match assigned {
        Some(value) if value.starts_with(['=', ':']) => return None,
        Some(value) => value.strip_prefix("**").unwrap_or(value).trim_start_matches(blank),
        None if rest.starts_with(blank) => {
            let prose = rest.trim_start_matches(blank);
            prose.strip_prefix("is ").or(prose.strip_prefix("is: ")).unwrap_or(prose)
        }
        None => return None,
    };
    let kind = Name::of(name)?;
    let quote = ["\\\"", "\"", "'", "`"].into_iter().find(|quote| value.starts_with(quote));
    let is_tight = rest.starts_with('=') && value.len() + 1 == rest.len();
    let value = &value[quote.map_or(0, str::len)..];
    let is_quoted = quote.is_some() && assigned.is_some() && kind != Name::Doubtful;
    let is_header = kind == Name::Header && rest.starts_with(':');
    let length = match quote {
        Some(quote) if is_quoted => quoted_length(value, quote),
        _ if is_header => run(value, |byte| !b"\r\n\"'".contains(&byte)),
        _ => run(value, |byte| !byte.is_ascii_whitespace() && !b"\"'`\\&".contains(&byte)),
    };
    let (start, word) = (rest.len() - value.len(), &value[..length]);
    let is_placeholder =
        (word.starts_with(['{', '<', '[']) && word.contains(['}', '>', ']'])) || is_variable(word);
    let is_secret = match kind {
        _ if length > LONGEST_WORD => true,
        _ if is_placeholder || length < 4 => false,
        Name::Doubtful => assigned.is_some() && looks_random(word),
        _ if assigned.is_none() => {
            length >= 6 && has_digits_and_letters(word) || length >= 24 && !is_code(word)
        }
        _ if is_quoted || is_header => true,
        _ if is_tight => !is_code(word) || !name.contains(|c: char| c.is_ascii_lowercase()),
        _ => !is_code(word) && (length >= 8 || word.contains(|c: char| c.is_ascii_digit())),
    };
    is_secret.then_some(start..start + length)
}

fn quoted_length(value: &str, quote: &str) -> usize {
    let (bytes, mut at) = (value.as_bytes(), 0);
    while at < bytes.len() && bytes[at] != b'\n' && !bytes[at..].starts_with(quote.as_bytes()) {
        at += if bytes[at] == b'\\' { 2 } else { 1 };
    }
    value.ceil_char_boundary(at)
}

/// Such as `$TOKEN`, `${TOKEN}` or `$(cat file)`.
fn is_variable(word: &str) -> bool {
    word.strip_prefix('$').is_some_and(|name| {
        name.starts_with(['{', '(']) || name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_')
    })
}

/// Such as `lexer.next()`, `self.token` or `Option<String>,`.
fn is_code(word: &str) -> bool {
    let (path, rest) = word.split_at(run(word, |byte| byte.is_ascii_alphabetic() || b"_.:".contains(&byte)));
    let is_member = path.trim_end_matches('.').contains('.') && matches!(rest, "" | ";");
    !path.is_empty()
        && (is_member || rest.starts_with(['(', '[', '<']) || matches!(rest, "," | ")" | ");" | "),"))
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-')
}

fn run(text: &str, belongs: impl Fn(u8) -> bool) -> usize {
    text.bytes().take_while(|byte| belongs(*byte)).count()
}

pub fn merged(mut spans: Vec<Range<usize>>) -> Vec<Range<usize>> {
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|next, last| {
        let touches = next.start <= last.end;
        last.end = if touches { last.end.max(next.end) } else { last.end };
        touches
    });
    spans
}

/// The part `within` of a text, with a mark for each secret that reaches into it. `None` if none does.
pub fn hidden(text: &str, secrets: &[Range<usize>], within: Range<usize>) -> Option<String> {
    let first = secrets.partition_point(|secret| secret.end <= within.start);
    let (mut kept, mut at) = (String::new(), within.start);
    for secret in secrets[first..].iter().take_while(|secret| secret.start < within.end) {
        kept.extend([&text[at..secret.start.max(at)], MARK]);
        at = secret.end.min(within.end);
    }
    (at > within.start).then(|| kept + &text[at..within.end])
}
