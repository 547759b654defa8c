//! The terminal as an ACP client of the same front that editors use.

use std::io::IsTerminal;

use acpd_home::Home;
use acpd_json::{Object, Raw};
use acpd_rpc::acp::{self, CANCEL_REQUEST, REQUEST_PERMISSION};
use acpd_rpc::frame::{self, Call};
use acpd_rpc::{Fault, Frame, FrameReader, Incoming, LARGEST_INTERNAL_FRAME, Outbox};
use acpd_server::front;
use acpd_transcript::update::preview;
use anyhow::bail;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader, DuplexStream, Lines, ReadHalf, Stdin};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::conversation::{Conversation, Piece};
use crate::{daemon, output};

/// What is done with a permission request.
#[derive(Clone, Copy, PartialEq)]
pub enum Permissions {
    Ask,
    Allow,
    Refuse,
    /// Someone else must answer it.
    Leave,
}

pub enum Event {
    Answer(u64, Result<Raw, Fault>),
    /// A line that was not the answer to a question, or `None` at the end of the input.
    Typed(Option<String>),
    Interrupt,
    /// An event of the session, if the front was asked for them.
    Session {
        kind: String,
        data: Raw,
    },
}

pub struct Client {
    input: FrameReader<ReadHalf<DuplexStream>>,
    front: Outbox,
    keyboard: Option<Lines<BufReader<Stdin>>>,
    interrupts: Signal,
    last_id: u64,
    events: std::collections::VecDeque<Event>,
    /// Permission requests that wait for the user, by JSON-RPC id. The first is on the screen.
    questions: Vec<(String, Raw)>,
    conversation: Conversation,
    pub permissions: Permissions,
    pub prints_json: bool,
    /// Whether lines are read when no question is open.
    pub takes_prompts: bool,
}

impl Client {
    /// With no terminal, permission is left to others.
    pub fn start(home: Home, options: front::Options) -> anyhow::Result<Self> {
        let (ours, theirs) = tokio::io::duplex(256 << 10);
        let ((input, output), (their_input, their_output)) =
            (tokio::io::split(ours), tokio::io::split(theirs));
        tokio::spawn(front::serve(home.clone(), daemon::started(&home), options, their_input, their_output));
        Ok(Self {
            input: FrameReader::new(input, LARGEST_INTERNAL_FRAME),
            front: Outbox::spawn(output, 16).0,
            keyboard: Some(BufReader::new(tokio::io::stdin()).lines()),
            interrupts: signal(SignalKind::interrupt())?,
            last_id: 0,
            events: Default::default(),
            questions: Vec::new(),
            conversation: Conversation::default(),
            permissions: if std::io::stdin().is_terminal() { Permissions::Ask } else { Permissions::Leave },
            prints_json: false,
            takes_prompts: false,
        })
    }

    pub async fn request(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.front.send(frame::request(&self.last_id.to_string(), method, &params.to_string())).await;
        self.last_id
    }

    pub async fn prompt(&mut self, session_id: uuid::Uuid, text: &str) -> u64 {
        self.request("session/prompt", json!({ "sessionId": session_id, "prompt": blocks(text) })).await
    }

    pub async fn cancel(&self, session_id: uuid::Uuid) {
        self.front
            .send(frame::notification("session/cancel", &json!({ "sessionId": session_id }).to_string()))
            .await;
    }

    /// Cancels one of our prompts, and nobody else's.
    pub async fn withdraw(&self, request: u64) {
        self.front
            .send(frame::notification(CANCEL_REQUEST, &json!({ "requestId": request }).to_string()))
            .await;
    }

    /// Shows that a prompt can be typed.
    pub fn invite(&mut self) {
        if self.questions.is_empty() {
            self.conversation.invite(|text| _ = output::print(text));
        }
    }

    /// Gives a request's result, or `None` if the user interrupts first.
    pub async fn answer_to(&mut self, request: u64) -> anyhow::Result<Option<Raw>> {
        loop {
            match self.next().await? {
                Event::Answer(id, outcome) if id == request => return Ok(Some(outcome?)),
                Event::Interrupt => return Ok(None),
                _ => {}
            }
        }
    }

    /// Shows the session and asks its questions until something happens that is the caller's business.
    pub async fn next(&mut self) -> anyhow::Result<Event> {
        loop {
            if let Some(event) = self.events.pop_front() {
                return Ok(event);
            }
            let is_asking = self.permissions == Permissions::Ask && !self.questions.is_empty();
            tokio::select! {
                incoming = self.input.read() => {
                    let Some(Incoming::Lines(lines)) = incoming else { bail!("the connection to the session broke") };
                    self.hear(&lines).await?;
                }
                Some(typed) = async { Some(self.keyboard.as_mut()?.next_line().await) }, if is_asking || self.takes_prompts => {
                    self.conversation.note_typed_line();
                    match typed? {
                        Some(typed) if is_asking && !typed.starts_with(':') => self.take_answer(&typed).await,
                        Some(typed) => return Ok(Event::Typed(Some(typed))),
                        None => {
                            self.keyboard = None;
                            self.permissions = if self.takes_prompts { Permissions::Leave } else { Permissions::Refuse };
                            self.ask().await;
                            return Ok(Event::Typed(None));
                        }
                    }
                }
                _ = self.interrupts.recv() => {
                    self.end_line();
                    return Ok(Event::Interrupt);
                }
            }
        }
    }

    pub fn end_line(&mut self) {
        self.conversation.end_line(|_| _ = output::print("\n"));
    }

    async fn hear(&mut self, lines: &str) -> anyhow::Result<()> {
        let mut reply = String::new();
        for line in frame::lines(lines) {
            match Frame::parse(line)? {
                Frame::Response { id, outcome } => {
                    self.conversation.end_line(|_| reply.push('\n'));
                    let outcome = outcome.map(Raw::from_parsed).map_err(|error| Fault::from_rpc(&error));
                    // An answer with no id refuses a request that was too large to read.
                    self.events.push_back(Event::Answer(id.parse().unwrap_or(self.last_id), outcome));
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
        Ok(output::print(&reply)?)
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
            (None, CANCEL_REQUEST) => {
                let settled = self
                    .questions
                    .iter()
                    .position(|(id, _)| Some(id.as_str()) == call.params().get("requestId"));
                if settled.inspect(|at| drop(self.questions.remove(*at))) == Some(0) {
                    output::note("[permission] no longer needs your answer");
                    self.ask().await;
                }
            }
            (None, front::EVENT) => {
                let params = call.params();
                self.events.push_back(Event::Session {
                    kind: params.text("kind").unwrap_or_default(),
                    data: params.object("data").to_raw(),
                });
            }
            (None, _) => {}
        }
    }

    /// Shows the first question, or answers it if the user is not to be asked.
    async fn ask(&mut self) {
        while let Some((_, request)) = self.questions.first().cloned() {
            self.end_line();
            let request = request.object();
            let tool = request.object("toolCall");
            let title = preview(&tool.text("title").unwrap_or_else(|| "a tool call".into()), 2000);
            let (kind, verdict) = match self.permissions {
                Permissions::Allow => ("allow_once", "allowed"),
                Permissions::Refuse => {
                    ("reject_once", "refused, as there is no terminal to ask on; --approve-all allows it")
                }
                Permissions::Leave => {
                    return output::note(&format!("[permission] {title}: waiting for an answer"));
                }
                Permissions::Ask => {
                    output::note(&format!("[permission] {title}"));
                    tool.get("rawInput")
                        .filter(|input| *input != "{}")
                        .into_iter()
                        .for_each(|input| output::note(&format!("  {input}")));
                    for (number, option) in (1..).zip(request.elements("options")) {
                        output::note(&format!(
                            "  {number}. {}",
                            preview(&Object::or_empty(option).text("name").unwrap_or_default(), 200)
                        ));
                    }
                    return output::note("Type a number, or y or n, and Enter:");
                }
            };
            output::note(&format!("[permission] {title}: {verdict}"));
            self.vote(acp::choose(&request, kind)).await;
        }
    }

    async fn take_answer(&mut self, typed: &str) {
        let request = self.questions[0].1.clone();
        let request = request.object();
        let numbered = |number: usize| {
            request.elements("options").get(number.checked_sub(1)?).copied().map(Object::or_empty)
        };
        let outcome = match &*typed.trim().to_lowercase() {
            "y" | "yes" => Some(acp::choose(&request, "allow_once")),
            "n" | "no" => Some(acp::choose(&request, "reject_once")),
            typed => typed.parse().ok().and_then(numbered).map(|option| acp::outcome(Some(&option))),
        };
        if let Some(outcome) = outcome {
            self.vote(outcome).await;
        }
        self.ask().await;
    }

    async fn vote(&mut self, outcome: Raw) {
        let (id, _) = self.questions.remove(0);
        self.front.send(frame::response(&id, Ok(&format!(r#"{{"outcome":{}}}"#, outcome.get())))).await;
    }
}

pub fn blocks(text: &str) -> Value {
    json!([{ "type": "text", "text": text }])
}
