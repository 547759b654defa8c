//! Frames between the clients and the agent. Only ids change on the way.

use std::borrow::Cow;

use acpd_json::{Object, Raw};
use acpd_rpc::acp::CANCEL_REQUEST;
use acpd_rpc::frame::{self, Call};
use acpd_rpc::{Code, Fault, Frame, Incoming, Result};
use acpd_transcript::payload::{AgentFailed, AgentNotification, Kind};
use acpd_transcript::{Entry, Setting, update};
use tokio::sync::oneshot;

use crate::clients::ConnectionId;
use crate::session::Session;

const MOST_DEFERRED: usize = 1024;

/// Who is waiting for the agent's answer to a request.
pub enum Waiter {
    Turn,
    Startup(oneshot::Sender<Result<Raw>>),
    Client { from: ConnectionId, id: String, effect: Option<Effect> },
}

/// What to remember if a client's request succeeds, for the agent's next process.
pub enum Effect {
    Setting(Setting),
    Authentication(Option<Raw>),
}

/// What waits for the agent to start.
pub enum Deferred {
    Initialize { from: ConnectionId, id: String },
    Forward { from: ConnectionId, call: Call<'static>, needs_session: bool },
    Started(oneshot::Sender<Result<()>>),
    WarmUp,
}

impl Deferred {
    pub fn needs_session(&self) -> bool {
        matches!(self, Self::Started(_) | Self::Forward { needs_session: true, .. })
    }
}

impl Session {
    pub fn forward(&mut self, from: ConnectionId, call: &Call, needs_session: bool) -> Result<()> {
        if self.deferred.len() >= MOST_DEFERRED {
            return Err(Fault::new(
                Code::TooManyRequests,
                format!("the limit of {MOST_DEFERRED} waiting calls is reached"),
            ));
        }
        // A notification is no reason to start an agent.
        if call.id.is_some() || self.agent.is_some() {
            self.deferred.push_back(Deferred::Forward { from, call: call.to_static(), needs_session });
        }
        Ok(())
    }

    pub fn when_started(&mut self) -> impl Future<Output = Result<()>> + use<> {
        let (sender, receiver) = oneshot::channel();
        self.deferred.push_back(Deferred::Started(sender));
        let gone = Fault::not_live(self.id());
        async move { receiver.await.unwrap_or(Err(gone)) }
    }

    /// Does what waited, now that the agent is ready for it.
    pub fn perform(&mut self, deferred: Deferred) {
        let Some(agent) = &mut self.agent else { return };
        match deferred {
            Deferred::Started(sender) => _ = sender.send(Ok(())),
            Deferred::WarmUp => {}
            Deferred::Initialize { from, id } => {
                let result = crate::acp::initialized(&agent.initialized.clone().unwrap_or_default());
                self.send(from, frame::response(&id, Ok(&result)));
            }
            Deferred::Forward { from, call, needs_session } => {
                let mut members = call.params();
                let params = match agent.session.as_ref().filter(|_| needs_session) {
                    Some(session) => Some(Cow::Owned(members.set("sessionId", &session.id).to_json())),
                    None => call.params.clone(),
                };
                let (method, envelope) = (&*call.method, call.envelope.as_deref());
                let Some(id) = call.id.as_deref() else {
                    return agent.send(frame::call(None, method, params.as_deref(), envelope));
                };
                let effect = match method {
                    "authenticate" => Some(Effect::Authentication(Some(members.to_raw()))),
                    "logout" => Some(Effect::Authentication(None)),
                    _ => Setting::from_request(method, &members).map(Effect::Setting),
                };
                if let Err(fault) = agent.request(
                    method,
                    params.as_deref(),
                    envelope,
                    Waiter::Client { from, id: id.into(), effect },
                ) {
                    self.send(from, frame::refuse(Some(id), fault));
                }
            }
        }
    }

    pub fn fail_deferred(&mut self, fault: &Fault) {
        for deferred in std::mem::take(&mut self.deferred) {
            match deferred {
                Deferred::Started(sender) => _ = sender.send(Err(fault.clone())),
                Deferred::Initialize { from, id } => self.send(from, frame::refuse(Some(&id), fault.clone())),
                Deferred::Forward { from, call: Call { id: Some(id), .. }, .. } => {
                    self.send(from, frame::refuse(Some(&id), fault.clone()));
                }
                Deferred::Forward { .. } | Deferred::WarmUp => {}
            }
        }
    }

    /// A client's `$/cancel_request`.
    pub fn withdraw_call(&mut self, connection: ConnectionId, withdrawn: &str) {
        let client_id = self.client_of(connection);
        let _ = self.withdraw_prompt(client_id.as_deref(), |turn| {
            turn.client_id == client_id && turn.reply_to.as_ref().map(Raw::get) == Some(withdrawn)
        });
        let Some(agent) = &self.agent else { return };
        for (request_id, waiter) in &agent.waiters {
            if matches!(waiter, Waiter::Client { from, id, .. } if *from == connection && id == withdrawn) {
                agent.send(frame::notification(CANCEL_REQUEST, &format!(r#"{{"requestId":{request_id}}}"#)));
            }
        }
    }

    pub fn hear_agent(&mut self, incoming: Incoming) {
        let lines = match incoming {
            Incoming::Lines(lines) => lines,
            // Going on would leave a hole in the record that nobody could see.
            Incoming::TooLong { .. } => {
                let message = format!("the agent was stopped: {}", Incoming::refusal());
                return self.lose_agent(&Fault::new(Code::AgentFailed, message));
            }
        };
        let prompt_id =
            self.summary().and_then(|summary| summary.turn.as_ref()).map(|turn| turn.prompt_id.clone());
        for line in frame::lines(&lines) {
            match Frame::parse(line) {
                Ok(Frame::Call(call)) => {
                    let prompt_id = prompt_id.as_deref().filter(|_| self.progress.is_sent);
                    match call.id {
                        Some(_) => self.hear_request(&call, prompt_id),
                        None => self.hear_notification(&call, prompt_id),
                    }
                }
                Ok(Frame::Response { id, outcome }) => {
                    let waiter = id
                        .trim_matches('"')
                        .parse()
                        .ok()
                        .and_then(|id| self.agent.as_mut()?.waiters.remove(&id));
                    let outcome = outcome.map(Raw::from_parsed).map_err(|error| Fault::from_agent(&error));
                    waiter.into_iter().for_each(|waiter| self.resolve(waiter, outcome.clone()));
                }
                Err(_) => self.agent.iter_mut().for_each(|agent| agent.log(line)),
            }
        }
    }

    fn resolve(&mut self, waiter: Waiter, outcome: Result<Raw>) {
        match waiter {
            Waiter::Turn => self.finish_turn(outcome),
            Waiter::Startup(sender) => _ = sender.send(outcome),
            Waiter::Client { from, id, effect } => {
                match (&outcome, effect) {
                    (Ok(result), Some(Effect::Setting(setting))) => {
                        self.note_setting(setting, result, self.client_of(from))
                    }
                    (Ok(_), Some(Effect::Authentication(params))) => self.launch.authenticate = params,
                    _ => {}
                }
                self.send(from, frame::answer(&id, outcome.as_ref().map(Raw::get).map_err(Fault::clone)));
            }
        }
    }

    fn hear_notification(&mut self, call: &Call, prompt_id: Option<&str>) {
        let mut params = call.params();
        let envelope = call.envelope.as_deref();
        if call.method == CANCEL_REQUEST {
            return self.withdraw_request(params.get("requestId").unwrap_or_default());
        }
        if call.method == "session/update"
            && self.writer.is_some()
            && self.is_ours(&params)
            && params.offers("update")
        {
            params.remove("sessionId");
            let kind = params.get("update").and_then(update::kind);
            if !kind.is_some_and(|kind| self.is_replay(kind)) {
                let entry = Entry::from_json(Kind::SessionUpdate, params.to_json());
                self.record(&entry.update_kind(kind).prompt(prompt_id).envelope(envelope));
                if let (Some(kind @ (update::TOOL_CALL | update::TOOL_CALL_UPDATE)), Some(agent)) =
                    (kind, &mut self.agent)
                {
                    agent.tools.note(kind, &params.object("update"));
                }
            }
            return;
        }
        let params = self.readdress(call);
        if self.writer.is_some() {
            let notification = AgentNotification { method: call.method.to_string(), params };
            return self.record(&Entry::new(&notification).prompt(prompt_id).envelope(envelope));
        }
        let line = frame::call(None, &call.method, params.as_ref().map(Raw::get), envelope);
        for to in self.audience().map(|(id, _)| id).collect::<Vec<_>>() {
            self.send(to, line.clone());
        }
    }

    /// Whether an update is the agent going over what we already have, as it does on a load.
    fn is_replay(&self, kind: &str) -> bool {
        let Some(agent) = self.agent.as_ref().filter(|agent| agent.is_replaying) else { return false };
        match kind {
            update::COMMANDS => false,
            // Some agents are still replaying after they have answered.
            _ if update::is_conversation(kind) || matches!(kind, "plan" | update::CURSOR) => true,
            _ => agent.session.is_none(),
        }
    }

    /// An agent has one session of ours, and may speak of it before it has told us its id.
    fn is_ours(&self, params: &Object) -> bool {
        let Some(named) = params.get("sessionId") else { return false };
        let session = self.agent.as_ref().and_then(|agent| agent.session.as_ref());
        session.is_none_or(|session| {
            named.trim_matches('"') == session.id || params.text("sessionId").as_ref() == Some(&session.id)
        })
    }

    /// The params of the agent's call, with our session id in place of its own.
    pub fn readdress(&self, call: &Call) -> Option<Raw> {
        let mut params = call.params();
        match self.is_ours(&params) {
            true => Some(params.set("sessionId", &self.id()).to_raw()),
            false => call.params.as_deref().map(Raw::from_parsed),
        }
    }

    /// The agent ended unasked. The next prompt starts it again.
    pub fn lose_agent(&mut self, fault: &Fault) {
        tracing::warn!("{}", update::printable(&fault.message));
        if !self.starting {
            self.record(&Entry::new(&AgentFailed { message: fault.message.clone() }));
        }
        self.stop_agent(fault);
    }

    pub fn stop_agent(&mut self, fault: &Fault) {
        self.cancel_requests();
        for (_, waiter) in self.agent.take().map(|agent| agent.waiters).unwrap_or_default() {
            self.resolve(waiter, Err(fault.clone()));
        }
    }
}
