//! `acpd sessions attach`.

use std::process::ExitCode;

use acpd_home::Home;
use acpd_rpc::Fault;
use acpd_server::front::Options;
use acpd_server::local::Show;
use acpd_transcript::Store;
use serde_json::json;
use uuid::Uuid;

use crate::client::{Client, Event, Permissions};
use crate::run::report_early_end;
use crate::{daemon, output};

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
    let is_terminal = client.permissions == Permissions::Ask;
    if is_terminal {
        output::note(
            "Type a prompt and Enter. `:cancel` stops the turn. Ctrl-D or Ctrl-C leaves the session running.",
        );
    }
    let loading = client
        .request("session/load", json!({ "sessionId": session_id, "_meta": { "afterEventId": after } }))
        .await;
    if client.answer_to(loading).await?.is_none() {
        return Ok(output::INTERRUPTED.into());
    }

    client.takes_prompts = true;
    let mut is_in_turn = supervisor.call(&Show { session_id }).await?.has_active_prompt;
    let (mut open_prompts, mut code) = (0, ExitCode::SUCCESS);
    // Piped prompts are seen through, since whoever piped them wants the replies.
    while client.takes_prompts || (!is_terminal && open_prompts > 0) {
        if is_terminal && open_prompts == 0 && !is_in_turn {
            client.invite();
        }
        match client.next().await? {
            Event::Typed(Some(line)) if line.trim() == ":cancel" => client.cancel(session_id).await,
            Event::Typed(Some(line)) if line.trim().is_empty() => {}
            Event::Typed(Some(line)) => {
                client.prompt(session_id, &line).await;
                open_prompts += 1;
            }
            Event::Typed(None) => client.takes_prompts = false,
            Event::Interrupt => break,
            Event::Session { kind, .. } if kind == "turn_started" => is_in_turn = true,
            Event::Session { kind, data }
                if matches!(&*kind, "turn_complete" | "turn_error" | "session_closed") =>
            {
                is_in_turn = false;
                client.end_line();
                report_early_end(&data);
                data.object()
                    .text("message")
                    .into_iter()
                    .for_each(|message| output::note(&format!("[the turn failed: {message}]")));
                if kind == "session_closed" {
                    output::note("[the session was closed; a prompt opens it again]");
                }
            }
            Event::Session { .. } => {}
            Event::Answer(_, outcome) => {
                open_prompts -= 1;
                // A prompt that was refused has no turn, so no event has said so.
                if let Some(fault) = outcome.as_ref().err().filter(|fault| fault.code.class() != 502) {
                    output::note(&format!("acpd: {fault}"));
                }
                code = if outcome.is_err() && !is_terminal { output::FAILED.into() } else { code };
            }
        }
    }
    client.end_line();
    if is_terminal {
        output::note(&format!(
            "The session goes on. To come back: acpd sessions attach {}",
            output::short(session_id)
        ));
    }
    Ok(code)
}
