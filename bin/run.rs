//! `acpd run`: an ACP client of the same front that editors use.

use std::io::IsTerminal;
use std::process::ExitCode;

use acpd_home::Home;
use acpd_json::{Object, Raw};
use acpd_rpc::acp::REQUEST_PERMISSION;
use acpd_rpc::frame::{self, Call};
use acpd_rpc::{Code, Fault, Frame, FrameReader, Incoming, LARGEST_FRAME, LARGEST_INTERNAL_FRAME, Outbox};
use acpd_server::front;
use acpd_server::local::Resolve;
use acpd_transcript::{Source, SourceType};
use anyhow::{Context, bail};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader, DuplexStream, Lines, ReadHalf, Stdin};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::args::{RunArgs, folder};
use crate::conversation::{Conversation, Piece};
use crate::{daemon, output};

pub async fn run(home: Home, args: RunArgs) -> anyhow::Result<ExitCode> {
    let prompt = read_prompt(&args.prompt).await?;
    let (supervisor, cwd) = (daemon::started(&home), folder(args.workspace)?);
    let opening = match args.session {
        Some(prefix) => {
            ("session/resume", json!({ "sessionId": supervisor.call(&Resolve { prefix }).await? }))
        }
        None => ("session/new", json!({ "cwd": cwd })),
    };
    let source = args
        .source
        .source()
        .or(SourceType::from_name("cli").map(|source_type| Source { source_type, source_id: None }));
    let options = front::Options {
        agent: args.agent.name(&home)?,
        env: Some(std::env::vars_os().collect()),
        cwd,
        source,
    };
    let (ours, theirs) = tokio::io::duplex(256 << 10);
    let ((input, output), (their_input, their_output)) = (tokio::io::split(ours), tokio::io::split(theirs));
    tokio::spawn(front::serve(home, supervisor, options, their_input, their_output));
    let mut client = Client {
        input: FrameReader::new(input, LARGEST_INTERNAL_FRAME),
        front: Outbox::spawn(output, 16).0,
        keyboard: std::io::stdin().is_terminal().then(|| BufReader::new(tokio::io::stdin()).lines()),
        interrupts: signal(SignalKind::interrupt())?,
        session_id: None,
        is_cancelled: false,
        questions: Vec::new(),
        conversation: Conversation::default(),
        approves_all: args.approve_all,
        prints_json: args.json,
    };

    let opened = client.request(opening.0, opening.1).await?;
    let session_id: uuid::Uuid = opened.object().read("sessionId").context("the session has no id")?;
    client.session_id = Some(session_id);
    let ended = client
        .request(
            "session/prompt",
            json!({ "sessionId": session_id, "prompt": [{ "type": "text", "text": prompt }] }),
        )
        .await;
    client.conversation.end_line(|_| _ = output::print("\n"));
    // This closes the session, and so ends its agent, unless another client is using it.
    let _ = client.request("_acpd/leave", json!({ "sessionId": session_id })).await;
    if !args.json {
        let id = output::short(session_id);
        output::note(&format!("\nSession {id} is kept. To go on with it: acpd run --session {id} PROMPT"));
    }
    let ended = ended?;
    if args.json {
        output::print_json_text(&ended.object().set("sessionId", &session_id).to_json())?;
    }
    Ok(match ended.object().text("stopReason").as_deref() {
        Some("end_turn") => ExitCode::SUCCESS,
        _ if client.is_cancelled => output::INTERRUPTED.into(),
        reason => {
            output::note(&format!("acpd: the turn ended early: {}", reason.unwrap_or("no reason given")));
            output::UNFINISHED.into()
        }
    })
}

async fn read_prompt(words: &[String]) -> anyhow::Result<String> {
    let mut prompt = words.join(" ");
    if prompt == "-" || (words.is_empty() && !std::io::stdin().is_terminal()) {
        let mut bytes = Vec::new();
        tokio::io::stdin().take(LARGEST_FRAME as u64 + 1).read_to_end(&mut bytes).await?;
        if bytes.len() > LARGEST_FRAME {
            bail!(Incoming::refusal());
        }
        prompt = acpd_home::decode(&bytes).context("the prompt on stdin is not UTF-8 text")?;
    }
    if prompt.trim().is_empty() {
        bail!(Fault::new(Code::InvalidPrompt, "give a prompt, as in: acpd run --agent demo hello"));
    }
    Ok(prompt)
}

struct Client {
    input: FrameReader<ReadHalf<DuplexStream>>,
    front: Outbox,
    keyboard: Option<Lines<BufReader<Stdin>>>,
    interrupts: Signal,
    session_id: Option<uuid::Uuid>,
    is_cancelled: bool,
    /// Permission requests that wait for the user, by JSON-RPC id. The first is on the screen.
    questions: Vec<(String, Raw)>,
    conversation: Conversation,
    approves_all: bool,
    prints_json: bool,
}

impl Client {
    async fn request(&mut self, method: &str, params: Value) -> anyhow::Result<Raw> {
        self.front.send(frame::request("1", method, &params.to_string())).await;
        loop {
            tokio::select! {
                incoming = self.input.read() => {
                    let Some(Incoming::Lines(lines)) = incoming else { bail!("the connection to the session broke") };
                    if let Some(outcome) = self.hear(&lines).await? {
                        return Ok(outcome?);
                    }
                }
                Some(typed) = async { Some(self.keyboard.as_mut()?.next_line().await) }, if !self.questions.is_empty() => {
                    self.take_answer(typed?).await;
                }
                _ = self.interrupts.recv() => match self.session_id.filter(|_| !self.is_cancelled) {
                    Some(id) => {
                        self.is_cancelled = true;
                        self.front.send(frame::notification("session/cancel", &json!({ "sessionId": id }).to_string())).await;
                    }
                    None => std::process::exit(output::INTERRUPTED.into()),
                },
            }
        }
    }

    /// Gives the answer to our request, if it was among the lines.
    async fn hear(&mut self, lines: &str) -> anyhow::Result<Option<Result<Raw, Fault>>> {
        let (mut answer, mut reply) = (None, String::new());
        for line in frame::lines(lines) {
            match Frame::parse(line)? {
                Frame::Response { outcome, .. } => {
                    answer = Some(outcome.map(Raw::from_parsed).map_err(|error| Fault::from_rpc(&error)))
                }
                Frame::Call(call) if call.method == "session/update" && self.prints_json => {
                    output::print_json_text(call.params.as_deref().unwrap_or("{}"))?;
                }
                Frame::Call(call) if call.method == "session/update" => {
                    self.conversation.show(&call.params().object("update"), |piece| match piece {
                        Piece::Reply(text) => reply.push_str(&text),
                        Piece::Aside(text) => {
                            let _ = output::print(&std::mem::take(&mut reply));
                            output::note(&text);
                        }
                    });
                }
                Frame::Call(call) => {
                    output::print(&std::mem::take(&mut reply))?;
                    self.handle(&call).await;
                }
            }
        }
        output::print(&reply)?;
        Ok(answer)
    }

    async fn handle(&mut self, call: &Call<'_>) {
        match (call.id.as_deref(), &*call.method) {
            (Some(id), REQUEST_PERMISSION) => {
                self.questions.push((id.to_owned(), call.params().to_raw()));
                if self.questions.len() == 1 {
                    self.ask().await;
                }
            }
            (Some(id), method) => {
                self.front.send(frame::refuse(Some(id), Fault::method_not_found(method))).await
            }
            (None, acpd_rpc::acp::CANCEL_REQUEST) => {
                let settled = self
                    .questions
                    .iter()
                    .position(|(id, _)| Some(id.as_str()) == call.params().get("requestId"));
                if settled.inspect(|at| drop(self.questions.remove(*at))) == Some(0) {
                    output::note("[permission] settled elsewhere");
                    self.ask().await;
                }
            }
            (None, _) => {}
        }
    }

    /// Shows the first question, or answers it if the user is not to be asked.
    async fn ask(&mut self) {
        while let Some((_, request)) = self.questions.first().cloned() {
            self.conversation.end_line(|_| _ = output::print("\n"));
            let request = request.object();
            let options: Vec<Object> =
                request.elements("options").into_iter().map(Object::or_empty).collect();
            let tool = request.object("toolCall");
            let title = tool.text("title").unwrap_or_else(|| "a tool call".into());
            if !self.approves_all && self.keyboard.is_some() {
                output::note(&format!("[permission] {title}"));
                tool.get("rawInput")
                    .filter(|input| *input != "{}")
                    .into_iter()
                    .for_each(|input| output::note(&format!("  {input}")));
                for (number, option) in (1..).zip(&options) {
                    output::note(&format!("  {number}. {}", option.text("name").unwrap_or_default()));
                }
                return output::note("Type a number:");
            }
            let (kind, verdict) = match self.approves_all {
                true => ("allow_once", "allowed"),
                false => {
                    ("reject_once", "refused, as there is no terminal to ask on; --approve-all allows it")
                }
            };
            output::note(&format!("[permission] {title}: {verdict}"));
            self.vote(options.iter().find(|option| option.text("kind").as_deref() == Some(kind))).await;
        }
    }

    async fn take_answer(&mut self, typed: Option<String>) {
        let request = self.questions[0].1.clone();
        let request = request.object();
        let number = typed.as_ref().and_then(|typed| typed.trim().parse::<usize>().ok());
        match number.and_then(|number| request.elements("options").get(number.checked_sub(1)?).copied()) {
            Some(option) => self.vote(Some(&Object::or_empty(option))).await,
            None if typed.is_none() => self.keyboard = None,
            None => {}
        }
        self.ask().await;
    }

    async fn vote(&mut self, option: Option<&Object<'_>>) {
        let outcome = match option.and_then(|option| option.text("optionId")) {
            Some(id) => json!({ "outcome": "selected", "optionId": id }),
            None => json!({ "outcome": "cancelled" }),
        };
        let (id, _) = self.questions.remove(0);
        self.front.send(frame::response(&id, Ok(&json!({ "outcome": outcome }).to_string()))).await;
    }
}
