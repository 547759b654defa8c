//! The `session` record. It holds only what never changes.

use acpd_transcript::{FORMAT_VERSION, Scan};

use crate::out::{Head, Out};
use crate::{AGENT, Level, SessionRef};

/// What ACP does not show, or shows only in part, and what the conversion folds away.
const ALWAYS_MISSING: &str = "usage model timestamps tools tool_output exit_codes file_changes commits subagents \
    approvals agent_settings intermediate_updates commands accounts";

pub fn write(out: &mut Out, scan: &Scan, copied_through: Option<&str>) {
    let (head, policy) = (&scan.head, out.policy.clone());
    let withheld: &[&str] = match policy.level {
        Level::Full => &[],
        Level::Redacted => &["secrets", "binary_data"],
        Level::Metadata => &["content", "reasoning", "paths", "title"],
    };
    let core = |out: &mut Out| {
        out.word("formatVersion", crate::FORMAT_VERSION);
        out.object("agent", |out| out.word("name", AGENT));
        out.word("sessionId", &head.session_id.to_string());
        policy.namespace.iter().for_each(|namespace| out.json("namespace", &acpd_json::to_string(namespace)));
        out.object("producer", |out| {
            out.word("name", "acpd");
            out.word("version", env!("CARGO_PKG_VERSION"));
            out.word("method", "native");
            out.word("source", &format!("acpd-transcript-{FORMAT_VERSION}"));
        });
        out.time("startedAt", head.created_at);
        out.absolute_path("cwd", Some(&head.cwd));
        if let Some(parent) = head.parent_session_id.or(head.forked_from.map(|link| link.session_id)) {
            out.object("parent", |out| {
                out.json(
                    "session",
                    &acpd_json::to_string(&SessionRef::ours(parent, policy.namespace.as_ref())),
                );
                // A create may name a parent without saying how it came from it, so `subagent` would be a guess.
                let is_branch = scan.header.inherited.is_some() || head.forked_from.is_some();
                out.word("kind", if is_branch { "fork" } else { "_child" });
                if let Some(id) = copied_through {
                    out.word("record", id);
                    out.word("copiedThrough", id);
                }
            });
        }
        let missing = ALWAYS_MISSING.split(' ').chain(withheld.iter().copied());
        out.array("missing", |out| missing.for_each(|name| out.word("", name)));
    };
    let meta = |out: &mut Out| {
        out.word("contentLevel", &acpd_json::name_of(&policy.level));
        out.label("agent", Some(&acpd_json::to_string(&head.agent)));
        if let Some(source) = &head.source {
            out.label("sourceType", Some(&acpd_json::to_string(&source.source_type)));
            out.said("sourceId", source.source_id.as_ref().map(|id| id.as_str()));
        }
    };
    out.record(
        Head { kind: "session", id: "header".into(), observed: head.created_at, time: None, turn: None },
        core,
        meta,
    );
}
