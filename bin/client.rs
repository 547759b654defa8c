//! The terminal as an ACP client of the same front that editors use.

use std::collections::VecDeque;
use std::io::IsTerminal;

use acpd_home::Home;
use acpd_json::Raw;
use acpd_rpc::acp::{self, CANCEL_REQUEST, REQUEST_PERMISSION};
use acpd_rpc::frame::{self, Call};
use acpd_rpc::{Fault, Frame, FrameReader, Incoming, LARGEST_INTERNAL_FRAME, Outbox};
use acpd_server::front;
use anyhow::bail;
use serde_json::{Value, json};
use tokio::io::{DuplexStream, ReadHalf};

use crate::conversation::{Conversation, Piece};
use crate::terminal::{Terminal, Typed, Wanted};
use crate::{chat, daemon, output, permission};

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
    /// A line that was not the answer to a question.
    Typed(String),
    EndOfInput,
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
    last_id: u64,
    /// Frames are taken one at a time, so that what the caller says of an event stands in its place.
    unheard: VecDeque<String>,
    /// Permission requests that wait for the user, by JSON-RPC id. The first is on the screen.
    questions: Vec<(String, Raw)>,
    conversation: Conversation,
    pub permissions: Permissions,
    pub prints_json: bool,
    pub terminal: Terminal,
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
            last_id: 0,
            unheard: VecDeque::new(),
            questions: Vec::new(),
            conversation: Conversation::default(),
            permissions: if std::io::stdin().is_terminal() { Permissions::Ask } else { Permissions::Leave },
            prints_json: false,
            terminal: Terminal::new()?,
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

    /// A line on stderr, or above the line that is being typed.
    pub fn note(&mut self, text: &str) {
        self.end_line();
        self.terminal.add(Piece::Aside(text.into()));
    }

    /// Puts a prompt that was just typed in its place in the conversation.
    pub fn echo(&mut self, prompt: &str) {
        if self.terminal.hides_typed_lines() {
            self.end_line();
            self.terminal.add(Piece::prompt(prompt));
        }
    }

    pub fn end_line(&mut self) {
        self.conversation.end_line(|piece| self.terminal.add(piece));
    }

    /// Gives a request's result, or `None` if the user interrupts first.
    pub async fn answer_to(&mut self, request: u64) -> anyhow::Result<Option<Raw>> {
        loop {
            match self.next(Wanted::Nothing).await? {
                Event::Answer(id, outcome) if id == request => return Ok(Some(outcome?)),
                Event::Interrupt => return Ok(None),
                _ => {}
            }
        }
    }

    /// Shows the session and asks its questions until something happens that is the caller's business.
    pub async fn next(&mut self, wanted: Wanted) -> anyhow::Result<Event> {
        loop {
            while let Some(line) = self.unheard.pop_front() {
                if let Some(event) = self.hear(&line).await? {
                    return Ok(event);
                }
            }
            self.terminal.flush()?;
            let is_asking = self.permissions == Permissions::Ask && !self.questions.is_empty();
            tokio::select! {
                incoming = self.input.read() => {
                    let Some(Incoming::Lines(lines)) = incoming else { bail!("the connection to the session broke") };
                    self.unheard.extend(frame::lines(&lines).map(String::from));
                }
                typed = self.terminal.read(if is_asking { Wanted::Answer } else { wanted }) => match typed? {
                    Typed::Line(Wanted::Answer, line) if !chat::is_command(line.trim()) => self.take_answer(&line).await,
                    Typed::Line(_, line) => return Ok(Event::Typed(line)),
                    Typed::End if wanted != Wanted::Nothing => return Ok(Event::EndOfInput),
                    Typed::End if !self.terminal.hides_typed_lines() => {
                        self.permissions = Permissions::Refuse;
                        self.ask().await;
                    }
                    Typed::End | Typed::Interrupt => {
                        self.end_line();
                        return Ok(Event::Interrupt);
                    }
                },
            }
        }
    }

    async fn hear(&mut self, line: &str) -> anyhow::Result<Option<Event>> {
        match Frame::parse(line)? {
            Frame::Response { id, outcome } => {
                let outcome = outcome.map(Raw::from_parsed).map_err(|error| Fault::from_rpc(&error));
                // An answer with no id refuses a request that was too large to read.
                return Ok(Some(Event::Answer(id.parse().unwrap_or(self.last_id), outcome)));
            }
            Frame::Call(call) if call.method == front::EVENT => {
                let params = call.params();
                let (kind, data) = (params.text("kind").unwrap_or_default(), params.object("data").to_raw());
                return Ok(Some(Event::Session { kind, data }));
            }
            Frame::Call(call) if call.method == "session/update" && self.prints_json => {
                output::print_json_text(call.params.as_deref().unwrap_or("{}"))?;
            }
            Frame::Call(call) if call.method == "session/update" => {
                self.conversation.show(&call.params().object("update"), |piece| self.terminal.add(piece));
            }
            Frame::Call(call) => self.handle(&call).await,
        }
        Ok(None)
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
                    self.terminal.forget_answer();
                    self.note("[permission] no longer needs your answer");
                    self.ask().await;
                }
            }
            (None, _) => {}
        }
    }

    /// Shows the first question, or answers it if the user is not to be asked.
    async fn ask(&mut self) {
        while let Some((_, request)) = self.questions.first().cloned() {
            let request = request.object();
            let tool = self.conversation.tool(&request);
            let title = permission::title(&tool);
            let (kind, verdict) = match self.permissions {
                Permissions::Allow => ("allow_once", "allowed"),
                Permissions::Refuse => {
                    ("reject_once", "refused, as there is no terminal to ask on; --approve-all allows it")
                }
                Permissions::Leave => {
                    return self.note(&format!("[permission] {title}: waiting for an answer"));
                }
                Permissions::Ask => {
                    self.terminal.forget_answer();
                    return self.note(&permission::question(&request, &tool));
                }
            };
            self.note(&format!("[permission] {title}: {verdict}"));
            self.vote(acp::choose(&request, kind)).await;
        }
    }

    async fn take_answer(&mut self, typed: &str) {
        let Some(outcome) = permission::outcome(&self.questions[0].1.object(), typed) else {
            return self.note("That is no answer. Type the number of an option, or y or n.");
        };
        if self.terminal.hides_typed_lines() {
            self.note(&format!("answer > {typed}"));
        }
        self.vote(outcome).await;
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
