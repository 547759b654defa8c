//! A conversation that goes on for as long as the user types: `sessions attach`, and `run` with no prompt.

use std::process::ExitCode;

use acpd_rpc::Fault;
use uuid::Uuid;

use crate::client::{Client, Event, Permissions};
use crate::output;
use crate::run::early_end;
use crate::terminal::Wanted;

const HELP: &str = "\
Enter            send the line as a prompt; in a turn, it waits for its own
Alt-Enter        a new line in the prompt, as does Ctrl-J; a paste is one prompt
Up, Down         earlier prompts
:cancel          stop the turn
:quit, Ctrl-D    leave, as does Ctrl-C on an empty line; the session goes on";

/// Call it before the session is opened.
pub fn greet(client: &mut Client) -> anyhow::Result<()> {
    if client.permissions == Permissions::Ask {
        client.note("Type a prompt and Enter. :help lists the keys. Ctrl-D leaves the session running.");
    }
    Ok(client.terminal.start_editing()?)
}

pub async fn chat(mut client: Client, session_id: Uuid, mut is_in_turn: bool) -> anyhow::Result<ExitCode> {
    let is_terminal = client.permissions == Permissions::Ask;
    let (mut has_input, mut open_prompts, mut has_failed) = (true, 0, false);
    // A failed turn is told twice: as an event, and as the answer to its prompt.
    let mut told = None;
    if !is_in_turn {
        client.end_line();
    }
    // Piped prompts are seen through, since whoever piped them wants the replies.
    while has_input || (!is_terminal && open_prompts > 0) {
        let is_busy = is_in_turn || open_prompts > 0;
        let wanted = if is_busy { Wanted::LaterPrompt } else { Wanted::Prompt };
        match client.next(if has_input { wanted } else { Wanted::Nothing }).await? {
            Event::Typed(line) => match line.trim() {
                "" => {}
                ":cancel" => client.cancel(session_id).await,
                ":help" => client.note(HELP),
                ":quit" | ":q" => has_input = false,
                word if is_command(word) => {
                    client.note(&format!("There is no {word}; :help lists the commands."))
                }
                _ => {
                    client.echo(&line);
                    client.prompt(session_id, &line).await;
                    open_prompts += 1;
                }
            },
            Event::EndOfInput => has_input = false,
            Event::Interrupt => break,
            Event::Session { kind, data } => match &*kind {
                "turn_started" => (is_in_turn, told) = (true, None),
                "turn_complete" => {
                    is_in_turn = false;
                    client.end_line();
                    early_end(&data).inspect(|text| client.note(text));
                }
                "turn_error" => {
                    is_in_turn = false;
                    tell_failure(&mut client, &mut told, data.object().text("message").unwrap_or_default());
                }
                "session_closed" => {
                    is_in_turn = false;
                    client.note("[the session was closed; a prompt opens it again]");
                }
                _ => {}
            },
            Event::Answer(_, outcome) => {
                open_prompts -= 1;
                if let Err(Fault { message, .. }) = outcome {
                    has_failed = true;
                    tell_failure(&mut client, &mut told, message);
                }
            }
        }
    }
    client.end_line();
    if is_terminal {
        let id = output::short(session_id);
        client.note(&format!("The session goes on. To come back: acpd sessions attach {id}"));
    }
    Ok(if has_failed && !is_terminal { output::FAILED.into() } else { ExitCode::SUCCESS })
}

/// A mistyped command should not cost a turn.
pub fn is_command(line: &str) -> bool {
    line.strip_prefix(':').is_some_and(|word| !word.is_empty() && word.chars().all(char::is_alphabetic))
}

fn tell_failure(client: &mut Client, told: &mut Option<String>, message: String) {
    if told.take_if(|told| *told == message).is_none() {
        client.note(&format!("[failed: {message}]"));
        *told = Some(message);
    }
}
