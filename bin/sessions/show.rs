//! `acpd sessions show`.

use std::ops::ControlFlow;

use acpd_json::Object;
use acpd_server::local::{Local, Show};
use acpd_transcript::payload::{Kind, TurnComplete, TurnError};
use acpd_transcript::{History, Store};
use uuid::Uuid;

use super::list::state;
use crate::args::Format;
use crate::conversation::{Conversation, Piece};
use crate::output;

pub async fn show(supervisor: &Local, store: &Store, session_id: Uuid, format: Format) -> anyhow::Result<()> {
    let session = supervisor.call(&Show { session_id }).await?;
    if format.json {
        return Ok(output::print_json(&session)?);
    }
    let created = output::local_time(session.created_at.0);
    let mut text = output::facts([
        ("Session", Some(session_id.to_string())),
        ("Title", session.display_name.clone()),
        ("State", Some(state(&session).into())),
        ("Agent", Some(session.agent.clone())),
        ("Folder", Some(session.cwd.clone())),
        ("Source", session.source()),
        ("Parent", session.parent_session_id.map(|parent| parent.to_string())),
        ("Created", Some(created)),
    ]);

    let (mut history, mut conversation) =
        (History::open(store, session_id, 0, None)?, Conversation::default());
    loop {
        let flow = history.visit(|record| {
            let mut add = |piece| match piece {
                Piece::Reply(reply) => text.push_str(&reply),
                Piece::Prompt(line) | Piece::Aside(line) => text.extend([&line, "\n"]),
            };
            if record.kind == Kind::SessionUpdate {
                conversation.show(&Object::or_empty(record.data).object("update"), &mut add);
            }
            let reason = record.read().map(|turn: TurnComplete| turn.stop_reason.replace("end_turn", "done"));
            if let Some(outcome) =
                reason.or(record.read().map(|turn: TurnError| format!("failed: {}", turn.message)))
            {
                conversation.end_line(&mut add);
                add(Piece::Aside(format!("[event {}: {outcome}]", record.seq)));
            }
            if text.len() < 64 << 10 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        output::print(&std::mem::take(&mut text))?;
        if flow.is_continue() {
            conversation.end_line(|_| _ = output::print("\n"));
            return Ok(());
        }
    }
}
