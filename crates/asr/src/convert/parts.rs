//! ACP content blocks as content parts.

use std::borrow::Cow;

use acpd_json::parsed::{pick, text};

use crate::clean::is_base64;
use crate::out::{Out, is_count, others};
use crate::secrets;

pub enum Part {
    /// A JSON string, and the block's other members.
    Text(String, Option<String>),
    Block(String),
}

impl Part {
    pub fn of(block: &str) -> Self {
        match pick(block, ["type", "text"]) {
            [Some(r#""text""#), Some(text)] if text.starts_with('"') => {
                let is_bare = block.len() == r#"{"type":"text","text":}"#.len() + text.len();
                Self::Text(text.to_owned(), if is_bare { None } else { others(block, &["type", "text"]) })
            }
            _ => Self::Block(block.to_owned()),
        }
    }

    pub fn said(&self) -> Cow<'_, str> {
        match self {
            Self::Text(json, _) => text(json).unwrap_or_default(),
            Self::Block(_) => "".into(),
        }
    }
}

/// Writes `content`. A secret may run from one part into the next, or into the text `around` them.
pub fn write(out: &mut Out, parts: &[Part], text_type: &str, around: [&str; 2]) {
    if !out.has_content() {
        out.is_truncated |= !parts.is_empty();
        return out.json("content", "[]");
    }
    let mut hidden = hidden_together(out, parts, around).into_iter();
    out.array("content", |out| {
        for part in parts {
            let hidden = hidden.next().flatten();
            out.is_truncated |= hidden.is_some();
            out.object("", |out| match part {
                Part::Text(json, rest) => {
                    out.word("type", text_type);
                    out.string("text", Some(hidden.as_ref().unwrap_or(json)));
                    write_native(out, rest.as_deref());
                }
                Part::Block(block) => write_block(out, block),
            });
        }
    });
}

fn hidden_together(out: &Out, parts: &[Part], [before, after]: [&str; 2]) -> Vec<Option<String>> {
    let has_seams = parts.len() > 1 || !before.is_empty() || !after.is_empty();
    let Some(secrets) = out.policy.secrets.as_ref().filter(|_| has_seams) else { return Vec::new() };
    let mut whole = before.to_owned();
    let place = |part: &Part| {
        let start = whole.len();
        whole.push_str(&part.said());
        start..whole.len()
    };
    let places: Vec<_> = parts.iter().map(place).collect();
    whole.push_str(after);
    let found = secrets.find(&whole);
    let hide = |place| secrets::hidden(&whole, &found, place).map(|kept| acpd_json::to_string(&kept));
    places.into_iter().map(hide).collect()
}

fn write_native(out: &mut Out, native: Option<&str>) {
    if native.is_some() {
        out.meta(|out| out.value("native", native));
    }
}

fn is_string(json: Option<&str>) -> bool {
    json.is_some_and(|json| json.starts_with('"'))
}

fn write_block(out: &mut Out, block: &str) {
    let is_data = |json: Option<&str>| json.and_then(text).is_some_and(|data| is_base64(&data));
    let keeps_data = out.policy.secrets.is_none();
    let [kind, media_type, data, uri, name, resource] =
        pick(block, ["type", "mimeType", "data", "uri", "name", "resource"]);
    let resource = resource.unwrap_or_default();
    let [resource_uri, resource_text, blob] = pick(resource, ["uri", "text", "blob"]);
    let mapped = match kind.and_then(text).as_deref() {
        Some(kind @ ("image" | "audio")) if is_string(media_type) && is_data(data) => {
            out.word("type", kind);
            out.string("mimeType", media_type);
            out.string("data", data.filter(|_| keeps_data));
            out.is_truncated |= !keeps_data;
            vec!["type", "mimeType", "data"]
        }
        Some("resource_link") if is_string(uri) && is_string(name) => {
            let mut mapped =
                write_strings(out, block, ["type", "uri", "name", "title", "description", "mimeType"]);
            if let Some(size) = pick(block, ["size"])[0].filter(|size| is_count(size)) {
                out.json("size", size);
                mapped.push("size");
            }
            mapped
        }
        Some("resource")
            if is_string(resource_uri) && (is_string(resource_text) || keeps_data && is_data(blob)) =>
        {
            out.word("type", "resource");
            out.object("resource", |out| {
                let body = if is_string(resource_text) { "text" } else { "blob" };
                let mapped = write_strings(out, resource, ["uri", "mimeType", body]);
                write_native(out, others(resource, &mapped).as_deref());
            });
            vec!["type", "resource"]
        }
        _ => {
            out.word("type", "local.acpd/content");
            return write_native(out, Some(block));
        }
    };
    write_native(out, others(block, &mapped).as_deref());
}

/// Copies those of the named members that are strings, and names them.
fn write_strings<'n, const N: usize>(out: &mut Out, object: &str, names: [&'n str; N]) -> Vec<&'n str> {
    let strings = names.into_iter().zip(pick(object, names)).filter(|(_, json)| is_string(*json));
    strings.inspect(|(name, json)| out.string(name, *json)).map(|(name, _)| name).collect()
}
