//! `acpd sessions attach`.

use std::process::ExitCode;

use acpd_home::Home;
use acpd_rpc::{Code, Fault};
use acpd_server::front::Options;
use acpd_server::local::{List, Local, Show};
use acpd_supervisor::api::ListSessions;
use acpd_transcript::Store;
use serde_json::json;
use uuid::Uuid;

use crate::args::folder;
use crate::client::Client;
use crate::{chat, daemon, output};

/// How much of the transcript is shown before it is followed. `show` prints it all.
const RECENT_BYTES: u64 = 1 << 20;

pub async fn attach(home: Home, session_id: Uuid) -> anyhow::Result<ExitCode> {
    let supervisor = daemon::started(&home);
    let session = supervisor.call(&Show { session_id }).await?;
    let after = Store::new(home.data())
        .rewind(session_id, session.last_event_id, RECENT_BYTES)
        .map_err(Fault::from)?;
    let mut client =
        Client::start(home, Options { wants_events: true, ..Options::local(None, session.cwd, None) })?;
    chat::greet(&mut client)?;
    if after > 0 {
        client.note(&format!("[for what came before: acpd sessions show {}]", output::short(session_id)));
    }
    let loading = client
        .request("session/load", json!({ "sessionId": session_id, "_meta": { "afterEventId": after } }))
        .await;
    if client.answer_to(loading).await?.is_none() {
        return Ok(output::INTERRUPTED.into());
    }
    let is_in_turn = supervisor.call(&Show { session_id }).await?.has_active_prompt;
    chat::chat(client, session_id, is_in_turn).await
}

pub async fn latest_here(supervisor: &Local) -> anyhow::Result<Uuid> {
    let query = ListSessions { size: Some(1), ..ListSessions::default() };
    let found = supervisor.call(&List { workspace: Some(folder(None)?), words: None, query }).await?;
    let none = || Fault::new(Code::SessionNotFound, "this folder has no session; give an id");
    Ok(found.sessions.first().ok_or_else(none)?.session_id)
}
