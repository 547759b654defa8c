//! The records that each come from one record of the transcript.

use acpd_json::parsed::{elements, pick};
use acpd_transcript::payload::Commit;
use acpd_transcript::{Loss, Record, Title};

use super::parts::{self, Part};
use crate::out::{Head, Origin, Out, is_count};
use crate::secrets;

/// The members of a turn's `usage` that level `metadata` keeps.
const TOKEN_COUNTS: [&str; 6] =
    ["totalTokens", "inputTokens", "outputTokens", "thoughtTokens", "cachedReadTokens", "cachedWriteTokens"];

pub fn agent_session(out: &mut Out, record: &Record, at: Origin) {
    let [id, restored, info] = pick(record.data, ["agentSessionId", "contextRestored", "agentInfo"]);
    let [name, version] = pick(info.unwrap_or_default(), ["name", "version"]);
    out.own_record(Head::new("local.acpd/agent_session", at, None), |out| {
        out.label("agentName", name);
        out.label("agentVersion", version);
        out.string("agentSessionId", id);
        out.label("contextRestored", restored);
    });
}

/// It becomes a message only if it runs.
pub fn queued_prompt(out: &mut Out, record: &Record, at: Origin) {
    let parts: Vec<_> =
        elements(pick(record.data, ["prompt"])[0].unwrap_or_default()).map(Part::of).collect();
    let head = Head::new("local.acpd/prompt_queued", at, record.prompt_id);
    out.own_record(head, |out| parts::write(out, &parts, "text", ["", ""]));
}

/// ACP gives usage by turn and not by model call, so it cannot be an `inference`.
pub fn turn_end(out: &mut Out, record: &Record, at: Origin, context_window: Option<String>) {
    let [reason, result, code, error] = pick(record.data, ["stopReason", "result", "code", "error"]);
    let result = result.unwrap_or_default();
    out.own_record(Head::new("local.acpd/turn_end", at, record.prompt_id), |out| {
        out.label("stopReason", reason);
        out.label("code", code);
        out.value("error", error);
        match pick(result, ["usage"]) {
            [Some(usage)] if !out.has_content() => out.object("usage", |out| {
                for (name, count) in TOKEN_COUNTS.into_iter().zip(pick(usage, TOKEN_COUNTS)) {
                    count.filter(|count| is_count(count)).inspect(|count| out.json(name, count));
                }
            }),
            [usage] => out.value("usage", usage),
        }
        context_window.inspect(|window| out.json("contextWindow", window));
        out.value("native", crate::out::others(result, &["stopReason", "usage"]).as_deref());
    });
}

pub fn title(out: &mut Out, title: &Title, at: Origin) {
    let found = out.policy.secrets.as_ref().map(|secrets| secrets.find_in_title(&title.text));
    let hidden = secrets::hidden(&title.text, &found.unwrap_or_default(), 0..title.text.len());
    out.is_truncated = hidden.is_some();
    let core = |out: &mut Out| out.said("title", Some(hidden.as_ref().unwrap_or(&title.text)));
    let meta = |out: &mut Out| out.word("titleSource", &acpd_json::name_of(&title.source));
    out.record(Head::new("session_info", at, None), core, meta);
}

pub fn commit(out: &mut Out, record: &Record, at: Origin, turn: Option<&str>) {
    let is_full_id =
        |id: &str| matches!(id.len(), 40 | 64) && id.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'));
    let Some(commit) = record.read::<Commit>().filter(|commit| is_full_id(&commit.sha)) else {
        return other(out, record, at);
    };
    let core = |out: &mut Out| {
        out.word("action", "commit");
        out.word("status", "completed");
        out.word("evidence", "observed");
        out.word("commit", &commit.sha);
        out.absolute_path("repo", commit.repository.as_deref());
        out.said("branch", commit.branch.as_deref());
        out.said("subject", commit.subject.as_deref());
    };
    out.record(Head::new("vcs", at, turn), core, |_| {});
}

pub fn gap(out: &mut Out, at: Origin, suffix: &str, loss: Loss) {
    let (reason, detail) = match loss {
        Loss { damaged_bytes: bytes @ 1.., .. } => {
            ("unparseable", format!("{bytes} bytes of the transcript hold no record."))
        }
        Loss { is_power_cut: true, .. } => {
            ("unknown", "The last records may not have reached the disk.".to_owned())
        }
        _ => ("unknown", "Records are missing from the transcript.".to_owned()),
    };
    let core = |out: &mut Out| {
        out.word("reason", reason);
        if loss.records > 0 && !loss.is_power_cut {
            out.number("count", loss.records);
        }
        out.word("detail", &detail);
    };
    out.record(Head::new("gap", at, None).suffixed(suffix).completed(None), core, |_| {});
}

/// An update that the format has no type for, or that came after its item was written.
pub fn update(out: &mut Out, update: &str, at: Origin, turn: Option<&str>) {
    out.own_record(Head::new("local.acpd/update", at, turn), |out| {
        out.label("name", pick(update, ["sessionUpdate"])[0]);
        out.value("native", Some(update));
    });
}

pub fn other(out: &mut Out, record: &Record, at: Origin) {
    out.own_record(Head::new("local.acpd/event", at, record.prompt_id), |out| {
        out.label("name", Some(&acpd_json::to_string(&record.name)));
        out.value("native", Some(record.data));
    });
}
