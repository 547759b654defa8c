//! `acpd run`.

use std::io::IsTerminal;
use std::process::ExitCode;

use acpd_home::Home;
use acpd_json::Raw;
use acpd_rpc::{Code, Fault, Incoming, LARGEST_FRAME};
use acpd_server::front::Options;
use acpd_server::local::{Prompt, Resolve};
use acpd_transcript::{Source, SourceType};
use anyhow::{Context, bail};
use serde_json::json;
use tokio::io::AsyncReadExt;
use uuid::Uuid;

use crate::args::{RunArgs, folder};
use crate::client::{Client, Permissions, blocks};
use crate::sessions::attach::attach;
use crate::{chat, daemon, output};

pub async fn run(home: Home, args: RunArgs) -> anyhow::Result<ExitCode> {
    let has_flags = args.json || args.detach || args.approve_all;
    let is_chat = args.prompt.is_empty() && std::io::stdin().is_terminal() && !has_flags;
    let prompt = if is_chat { String::new() } else { read_prompt(&args.prompt).await? };
    let (supervisor, cwd) = (daemon::started(&home), folder(args.workspace)?);
    let (method, params) = match args.session {
        Some(prefix) => {
            let session_id = supervisor.call(&Resolve { prefix }).await?;
            if is_chat {
                return attach(home, session_id).await;
            }
            ("session/resume", json!({ "sessionId": session_id }))
        }
        None => ("session/new", json!({ "cwd": cwd })),
    };
    let source = args
        .source
        .source()
        .or(SourceType::from_name("cli").map(|source_type| Source { source_type, source_id: None }));
    // With one prompt, another client's turn is not this command's to print, to approve or to refuse.
    let options = Options {
        own_turns_only: !is_chat,
        wants_events: is_chat,
        ..Options::local(args.agent.name(&home)?, cwd, source)
    };
    let mut client = Client::start(home, options)?;
    client.prints_json = args.json && !args.detach;
    client.permissions = match client.permissions {
        _ if args.approve_all => Permissions::Allow,
        Permissions::Ask => Permissions::Ask,
        _ => Permissions::Refuse,
    };

    let opening = client.request(method, params).await;
    let Some(opened) = client.answer_to(opening).await? else { return Ok(output::INTERRUPTED.into()) };
    let session_id: Uuid = opened.object().read("sessionId").context("the session has no id")?;
    let id = output::short(session_id);
    if is_chat {
        chat::greet(&mut client)?;
        return chat::chat(client, session_id, false).await;
    }
    if args.detach {
        let accepted =
            supervisor.call_once(&Prompt { session_id, prompt: Raw::of(&blocks(&prompt)) }).await?;
        match args.json {
            true => output::print_json(&json!({ "sessionId": session_id, "promptId": accepted.prompt_id }))?,
            false => output::print(&format!("{session_id}\n"))?,
        }
        output::note(&format!("The agent is at work. To follow it: acpd sessions attach {id}"));
        return Ok(ExitCode::SUCCESS);
    }

    let turn = client.prompt(session_id, &prompt).await;
    let mut ended = client.answer_to(turn).await;
    let is_interrupted = matches!(ended, Ok(None));
    if is_interrupted {
        client.withdraw(turn).await;
        ended = client.answer_to(turn).await;
    }
    client.end_line();
    // This closes the session, and so ends its agent, unless it is still in use.
    let leaving = client.request("_acpd/leave", json!({ "sessionId": session_id })).await;
    let _ = client.answer_to(leaving).await;
    client.terminal.flush()?;
    if !args.json {
        output::note(&format!("\nSession {id} is kept. To go on with it: acpd run --session {id} PROMPT"));
    }
    if is_interrupted {
        return Ok(output::INTERRUPTED.into());
    }
    let ended = ended?.unwrap_or_default();
    if args.json {
        output::print_json_text(&ended.object().set("sessionId", &session_id).to_json())?;
    }
    let early_end = early_end(&ended).inspect(|text| output::note(text));
    Ok(if early_end.is_some() { output::UNFINISHED.into() } else { ExitCode::SUCCESS })
}

/// Says why a turn ended, unless the agent had finished.
pub fn early_end(result: &Raw) -> Option<String> {
    let reason = result.object().text("stopReason").filter(|reason| reason != "end_turn")?;
    Some(format!("[the turn ended: {reason}]"))
}

pub async fn read_prompt(words: &[String]) -> anyhow::Result<String> {
    let mut prompt = words.join(" ");
    if prompt == "-" || (words.is_empty() && !std::io::stdin().is_terminal()) {
        let mut bytes = Vec::new();
        tokio::io::stdin().take(LARGEST_FRAME as u64 + 1).read_to_end(&mut bytes).await?;
        if bytes.len() > LARGEST_FRAME {
            bail!(Incoming::refusal());
        }
        prompt = acpd_home::decode(&bytes)
            .ok_or_else(|| Fault::new(Code::InvalidPrompt, "the prompt on stdin is not UTF-8 text"))?;
    }
    if prompt.trim().is_empty() {
        bail!(Fault::new(Code::InvalidPrompt, "give a prompt, as arguments or on stdin"));
    }
    Ok(prompt)
}
