//! Copies an agent's JSON into a record: less its secrets, and in a form that any reader takes exactly.

use std::ops::Range;

use acpd_json::parsed::{string_end, text};

use crate::secrets::{self, MARK, Name, Secrets};

/// Common parsers stop at 128, and a record puts a few levels around a value.
const DEEPEST: usize = 100;
/// 2^53. From here on, a reader that has only doubles may change an integer.
const FIRST_INEXACT: f64 = 9_007_199_254_740_992.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Numbers {
    AsSpelled,
    LargeAsStrings,
}

#[derive(Default)]
pub struct Copied {
    pub is_redacted: bool,
    /// It repeats a key or is too deep, so it can only stand in a record as text.
    pub is_unfit: bool,
}

/// An object or array that is being copied.
#[derive(Clone, Copy, Default)]
struct Container {
    first_key: usize,
    /// All that is in it is secret.
    is_secret: bool,
    /// The last string in it named a secret, as in `["--token", …]` or `{"name":"TOKEN","value":…}`.
    awaits_secret: bool,
}

/// `json` must be valid. Depth costs no stack.
pub fn copy(json: &str, secrets: Option<&Secrets>, numbers: Numbers, out: &mut String) -> Copied {
    let (mut copied, mut at) = (Copied::default(), 0);
    let (mut outer, mut inner) = (Vec::new(), Container::default());
    let mut keys: Vec<Range<usize>> = Vec::new();
    let mut key = "";
    while let Some(&byte) = json.as_bytes().get(at) {
        let start = at;
        at += 1;
        match byte {
            b'{' | b'[' => {
                let is_secret = inner.is_secret || secrets.is_some_and(|secrets| holds_secrets(secrets, key));
                outer.push(inner);
                (inner, key) = (Container { first_key: keys.len(), is_secret, awaits_secret: false }, "");
                copied.is_unfit |= outer.len() > DEEPEST;
                out.push(byte.into());
            }
            b'}' | b']' => {
                copied.is_unfit |= has_repeats(&keys[inner.first_key..], out);
                keys.truncate(inner.first_key);
                (inner, key) = (outer.pop().unwrap_or_default(), "");
                out.push(byte.into());
            }
            b'"' => {
                at = string_end(json, start);
                let (string, written) = (&json[start..at], out.len());
                let is_key = json[at..].trim_ascii_start().starts_with(':');
                let hidden = secrets.and_then(|secrets| {
                    let said = text(string)?;
                    let is_secret = !is_key && inner.takes_secret(secrets, key, &said);
                    if is_secret {
                        Some(MARK.to_owned())
                    } else {
                        secrets::hidden(&said, &secrets.find(&said), 0..said.len())
                    }
                });
                copied.is_redacted |= hidden.is_some();
                match hidden {
                    Some(hidden) => out.push_str(&acpd_json::to_string(&hidden)),
                    None => out.push_str(string),
                }
                if is_key {
                    key = &string[1..string.len() - 1];
                    keys.push(written..out.len());
                }
            }
            b'-' | b'0'..=b'9' => {
                at += json[at..].bytes().take_while(|byte| b"0123456789+-.eE".contains(byte)).count();
                let number = &json[start..at];
                let is_secret =
                    |secrets: &Secrets| inner.is_secret || secrets.name(key) == Some(Name::Secret);
                if number.len() >= 6 && secrets.is_some_and(is_secret) {
                    copied.is_redacted = true;
                    out.extend(["\"", MARK, "\""]);
                } else if numbers == Numbers::LargeAsStrings && is_large(number) {
                    out.extend(["\"", number, "\""]);
                } else {
                    out.push_str(number);
                }
            }
            _ if byte.is_ascii_whitespace() => {}
            _ => out.push(byte.into()),
        }
    }
    copied
}

impl Container {
    /// Whether a string is secret because of where it stands.
    fn takes_secret(&mut self, secrets: &Secrets, key: &str, value: &str) -> bool {
        let is_name =
            key == "name" || (key.is_empty() && value.starts_with('-') && !value.contains(['=', ' ']));
        let names_secret = is_name && secrets.name(value).is_some_and(|name| name != Name::Doubtful);
        let is_awaited =
            std::mem::replace(&mut self.awaits_secret, names_secret) && matches!(key, "" | "value");
        let is_secret = match secrets.name(key) {
            _ if is_awaited || (self.is_secret && key != "name") => true,
            Some(Name::Doubtful) => secrets::looks_random(value),
            Some(_) => true,
            // What is encoded cannot be searched.
            None => matches!(key, "data" | "blob" | "base64") && value.len() >= 16 && is_base64(value),
        };
        is_secret && !value.is_empty()
    }
}

fn holds_secrets(secrets: &Secrets, key: &str) -> bool {
    matches!(key, "env" | "headers") || secrets.name(key).is_some_and(|name| name != Name::Doubtful)
}

pub fn is_base64(text: &str) -> bool {
    let digits = text.trim_end_matches('=');
    text.len().is_multiple_of(4)
        && text.len() - digits.len() <= 2
        && digits.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/'))
}

pub fn is_large(number: &str) -> bool {
    (number.len() > 15 || number.contains(['e', 'E']))
        && number.parse::<f64>().is_ok_and(|number| number.abs() >= FIRST_INEXACT)
}

fn has_repeats(keys: &[Range<usize>], out: &str) -> bool {
    if keys.len() < 2 {
        return false;
    }
    let mut names: Vec<_> = keys.iter().map(|key| text(&out[key.clone()])).collect();
    names.sort_unstable();
    names.windows(2).any(|pair| pair[0] == pair[1])
}
