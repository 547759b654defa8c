//! A tool call's diffs as `file_change` records.

use std::collections::BTreeMap;

use acpd_json::parsed::{pick, text};

use crate::out::{Head, Out, is_path};

/// Whether an item of a call's content is a diff that the format can hold.
pub fn is_diff(item: &str) -> bool {
    let [Some(r#""diff""#), Some(path), old, Some(new)] = pick(item, ["type", "path", "oldText", "newText"])
    else {
        return false;
    };
    text(path).is_some_and(|path| is_path(&path))
        && [new].iter().chain(&old).all(|json| json.starts_with('"'))
}

/// Writes one record for each file. `outcome` is the call's.
pub fn write<'a>(out: &mut Out, diffs: &[String], call_id: &str, outcome: &str, head: impl Fn() -> Head<'a>) {
    let mut files: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for diff in diffs {
        let [path, old, new, meta] = pick(diff, ["path", "oldText", "newText", "_meta"]);
        files.entry(path).or_default().push((old, new, meta));
    }
    for (number, (path, edits)) in (1..).zip(files) {
        let Some(path) = out.path(path) else { continue };
        let (old, new, meta) = edits[0];
        // ACP gives a new file no old text. Some agents give it an empty one, as they do an empty file.
        let is_new = old.is_none() && edits.len() == 1;
        let operation = match pick(meta.unwrap_or_default(), ["kind"]) {
            [Some(r#""add""#)] => "add",
            [Some(r#""delete""#)] => "delete",
            _ if is_new => "add",
            _ if old == Some(r#""""#) => "unknown",
            _ => "modify",
        };
        let status = match outcome {
            "completed" => "applied",
            "failed" => "failed",
            _ => "unknown",
        };
        let core = |out: &mut Out| {
            out.json("path", &path);
            out.word("op", operation);
            out.word("status", status);
            out.json("callId", call_id);
            if is_new {
                return out.object("after", |out| out.string("text", new));
            }
            // The texts may be whole files or only the parts that change, and ACP does not say which.
            out.array("edits", |out| {
                for (old, new, _) in &edits {
                    out.object("", |out| {
                        out.string("oldText", old.or(Some(r#""""#)));
                        out.string("newText", *new);
                    });
                }
            });
        };
        out.record(head().suffixed(&format!("change{number}")), core, |out| out.value("native", meta));
    }
}
