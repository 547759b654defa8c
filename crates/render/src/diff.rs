//! An edit, as the lines that it changes.

use std::time::{Duration, Instant};

use similar::{ChangeTag, InlineChange, TextDiff};

use crate::escaped;

/// After this the rest of a diff is still right, but no longer the shortest.
const PATIENCE: Duration = Duration::from_millis(200);
const CONTEXT_LINES: usize = 3;

fn compare<'a>(old: &'a str, new: &'a str, deadline: Instant) -> TextDiff<'a, 'a, 'a, str> {
    TextDiff::configure().deadline(deadline).diff_lines(old, new)
}

pub fn unified_diff(path: &str, old: &str, new: &str) -> String {
    compare(old, new, Instant::now() + PATIENCE).unified_diff().header(path, path).to_string()
}

/// Lines are not numbered, because agents often give only a part of the file.
pub fn diff(path: &str, old: &str, new: &str) -> String {
    let deadline = Instant::now() + PATIENCE;
    let diff = compare(old, new, deadline);
    let (mut lines, mut added, mut removed) = (String::new(), 0, 0);
    for hunk in diff.grouped_ops(CONTEXT_LINES) {
        lines.push_str(if lines.is_empty() { "" } else { "<hr>" });
        for line in hunk.iter().flat_map(|change| diff.iter_inline_changes_deadline(change, Some(deadline))) {
            added += usize::from(line.tag() == ChangeTag::Insert);
            removed += usize::from(line.tag() == ChangeTag::Delete);
            push_line(&line, &mut lines);
        }
    }
    format!(
        "<figure class=\"diff\" dir=\"ltr\"><figcaption><span>{}</span> <b class=\"added\">+{added}</b> \
         <b class=\"removed\">−{removed}</b></figcaption><div>{lines}</div></figure>",
        spelled_out(path)
    )
}

fn push_line(line: &InlineChange<str>, out: &mut String) {
    let tag = match line.tag() {
        ChangeTag::Equal => "span",
        ChangeTag::Delete => "del",
        ChangeTag::Insert => "ins",
    };
    out.extend(["<", tag, ">"]);
    for (is_changed, text) in line.values() {
        let text = spelled_out(text.trim_end_matches(['\r', '\n']));
        out.extend(if *is_changed { ["<mark>", &text, "</mark>"] } else { ["", &text, ""] });
    }
    out.extend(["</", tag, ">"]);
}

/// Direction controls can make an edit that awaits permission read as another.
fn spelled_out(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => plain.extend(c.escape_unicode()),
            _ => plain.push(c),
        }
    }
    escaped(&plain)
}
