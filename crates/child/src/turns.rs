//! The prompt queue. The queue itself is the fold's: a waiting prompt is in the transcript, not in memory.

use std::time::Duration;

use acpd_json::parsed::elements;
use acpd_json::{Object, Raw};
use acpd_rpc::control::Accepted;
use acpd_rpc::{Code, Fault, LARGEST_FRAME, Result, frame};
use acpd_transcript::payload::{
    AgentFailed, Kind, PromptCancelled, PromptDequeued, PromptQueued, QueuedPromptEnded, TurnComplete,
    TurnError, TurnStarted,
};
use acpd_transcript::{Entry, Title, Turn, Writer, update};
use serde_json::json;
use uuid::Uuid;

use crate::handover;
use crate::relay::Waiter;
use crate::session::{Session, Task};

const MOST_QUEUED: usize = 256;
/// How long an agent has to obey a cancel before it is stopped.
const CANCEL_DEADLINE: Duration = Duration::from_secs(5);

/// What the transcript does not say of the current turn.
#[derive(Default)]
pub struct Progress {
    /// The prompt's blocks and other params, until the agent is ready for them.
    pub unsent: Option<(Raw, Option<Raw>)>,
    pub is_sent: bool,
    pub cancel_deadline: Option<Task>,
}

pub enum Sender<'a> {
    Supervisor,
    /// With the id that the task has given its prompt.
    Task(Uuid),
    /// With the JSON-RPC id and the other params of the client's request.
    Acp {
        id: &'a str,
        other_params: Option<Raw>,
    },
}

impl Session {
    pub fn prompt(&mut self, prompt: Raw, client_id: Option<&str>, sender: Sender) -> Result<Accepted> {
        if !matches!(sender, Sender::Task(_)) {
            self.check_client(client_id)?;
        }
        let text = check_blocks(&prompt)?;
        let writer = self.live()?;
        let summary = writer.summary();
        if summary.queued.len() >= MOST_QUEUED {
            let fault = Fault::new(
                Code::PromptQueueFull,
                format!("the session has its limit of {MOST_QUEUED} waiting prompts"),
            );
            return Err(fault.with("limit", MOST_QUEUED).with("pendingCount", summary.queued.len()));
        }
        let scheduled = matches!(sender, Sender::Task(_)).then_some(true);
        let (prompt_id, reply_to, other_params) = match sender {
            Sender::Supervisor => (Uuid::new_v4().to_string(), None, None),
            Sender::Task(prompt_id) => (prompt_id.to_string(), None, None),
            Sender::Acp { id, other_params } => {
                (Uuid::new_v4().to_string(), Some(Raw::from_parsed(id)), other_params)
            }
        };
        let accepted = Accepted {
            prompt_id: prompt_id.clone(),
            last_event_id: summary.last_seq,
            event_epoch: summary.epoch,
        };
        if summary.is_busy() {
            let entry =
                Entry::new(&PromptQueued { prompt_id, text, prompt, other_params, reply_to, scheduled });
            writer
                .commit(|writer| writer.append(&entry.prompt(Some(&accepted.prompt_id)).client(client_id)))
                .map_err(Fault::storage)?;
        } else {
            let started = TurnStarted { prompt_id, text, reply_to, scheduled };
            writer.commit(|writer| start(writer, &started, &prompt, client_id)).map_err(Fault::storage)?;
            self.progress.unsent = Some((prompt, other_params));
        }
        (self.takes_identity, self.storage_error) = (false, None);
        Ok(accepted)
    }

    /// Starts the next waiting prompt if it is time, and says whether it did.
    pub fn advance_turn(&mut self) -> bool {
        let (store, id) = (self.store.clone(), self.id());
        let Ok(writer) = self.live() else { return false };
        let summary = writer.summary();
        let Some(next) = summary.queued.first().filter(|_| summary.turn.is_none()).cloned() else {
            return false;
        };
        match store.record(id, next.accepted_seq, |record| record.read()) {
            Ok(Some(PromptQueued { prompt_id, text, prompt, other_params, reply_to, scheduled })) => {
                let (entry, client_id) = (
                    Entry::new(&PromptDequeued { prompt_id: prompt_id.clone(), text: text.clone() }),
                    next.client_id.as_deref(),
                );
                writer.append(&entry.prompt(Some(&prompt_id)).client(client_id));
                start(writer, &TurnStarted { prompt_id, text, reply_to, scheduled }, &prompt, client_id);
                self.progress.unsent = Some((prompt, other_params));
            }
            _ => end(
                writer,
                &next,
                Err(&Fault::new(Code::TranscriptUnreadable, "cannot read the waiting prompt back")),
            ),
        }
        true
    }

    /// Gives the agent the current prompt, after any history that it lacks.
    pub fn send_prompt(&mut self) {
        let (Some(writer), Some(agent)) = (&self.writer, &mut self.agent) else { return };
        let Some(session) = &agent.session else { return };
        let Some((prompt, other_params)) = self.progress.unsent.take() else { return };
        agent.tools.begin_turn();
        let send = || {
            let history =
                session.lacks_history.then(|| handover::block(&self.store, writer.summary())).transpose()?;
            let mut params = other_params.as_ref().map(Raw::object).unwrap_or_default();
            params.set("sessionId", &session.id);
            match history {
                Some(history) => params.set_json(
                    "prompt",
                    acpd_json::array([&*history].into_iter().chain(elements(prompt.get()))),
                ),
                None => params.set_json("prompt", prompt.get()),
            };
            Ok::<_, Fault>(params.to_json())
        };
        match send().and_then(|params| agent.request("session/prompt", Some(&params), None, Waiter::Turn)) {
            Ok(()) => (self.progress.is_sent, agent.is_replaying) = (true, false),
            Err(fault) => self.finish_turn(Err(fault)),
        }
    }

    pub fn finish_turn(&mut self, outcome: Result<Raw>) {
        let was_cancelled = std::mem::take(&mut self.progress).cancel_deadline.is_some();
        if let Some(agent) = self.agent.as_mut().filter(|_| was_cancelled || outcome.is_err()) {
            agent.tools.abandon();
        }
        let Ok(writer) = self.live() else { return };
        let Some(turn) = writer.summary().turn.clone() else { return };
        end(writer, &turn, outcome.as_ref());
        let is_remembered = writer.summary().context.memory.is_some();
        if let Some(session) = self.agent.as_mut().and_then(|agent| agent.session.as_mut()) {
            session.lacks_history &= !is_remembered;
        }
    }

    /// Cancels the current turn. Waiting prompts still run.
    pub fn cancel(&mut self, client_id: Option<&str>) -> Result<()> {
        self.check_client(client_id)?;
        let turn = self.live()?.summary().turn.clone();
        let Some(turn) = turn.filter(|_| self.progress.cancel_deadline.is_none()) else { return Ok(()) };
        self.record(&Entry::new(&PromptCancelled {}).prompt(Some(&turn.prompt_id)).client(client_id));
        match self
            .agent
            .as_ref()
            .and_then(|agent| Some((agent, agent.session.as_ref()?)))
            .filter(|_| self.progress.is_sent)
        {
            Some((agent, session)) => {
                agent.send(frame::notification(
                    "session/cancel",
                    &json!({ "sessionId": session.id }).to_string(),
                ));
                self.cancel_requests();
                self.progress.cancel_deadline = Some(self.after(CANCEL_DEADLINE, |session| {
                    let fault = Fault::new(Code::AgentFailed, "the agent ignored a cancel, and was stopped");
                    session.record(&Entry::new(&AgentFailed { message: fault.message.clone() }));
                    session.finish_turn(Ok(cancelled()));
                    session.stop_agent(&fault);
                }));
            }
            None => self.finish_turn(Ok(cancelled())),
        }
        Ok(())
    }

    /// Removes a waiting prompt or cancels the current one, and says whether there was such a prompt.
    pub fn withdraw_prompt(
        &mut self,
        client_id: Option<&str>,
        is_it: impl Fn(&Turn) -> bool,
    ) -> Result<bool> {
        self.check_client(client_id)?;
        let writer = self.live()?;
        if let Some(waiting) = writer.summary().queued.iter().find(|turn| is_it(turn)).cloned() {
            end(
                writer,
                &waiting,
                Err(&Fault::new(Code::PromptRemoved, "the prompt was withdrawn before it ran")),
            );
            return Ok(true);
        }
        let is_current = writer.summary().turn.as_ref().is_some_and(is_it);
        is_current.then(|| self.cancel(client_id)).transpose().map(|_| is_current)
    }

    /// Ends the turn and the queue at once, for a close.
    pub fn cancel_everything(&mut self, client_id: Option<&str>) {
        let _ = self.cancel(client_id);
        self.finish_turn(Ok(cancelled()));
        if let Ok(writer) = self.live() {
            fail_all(
                writer,
                &Fault::new(Code::PromptRemoved, "the session was closed before this prompt ran"),
            );
        }
    }
}

/// Ends every prompt that is open, without running any.
pub fn fail_all(writer: &mut Writer, fault: &Fault) {
    let summary = writer.summary().clone();
    summary.turn.iter().chain(&summary.queued).for_each(|turn| end(writer, turn, Err(fault)));
}

fn cancelled() -> Raw {
    Raw::of(&json!({ "stopReason": "cancelled" }))
}

/// Gives the start of the prompt's text.
fn check_blocks(prompt: &Raw) -> Result<String> {
    if prompt.get().len() > LARGEST_FRAME {
        return Err(acpd_rpc::Incoming::refusal());
    }
    let blocks: Vec<Object> = elements(prompt.get()).map(Object::or_empty).collect();
    let is_string = |block: &Object, name| block.get(name).is_some_and(|value| value.starts_with('"'));
    let is_block = |block: &Object| {
        is_string(block, "type") && (block.get("type") != Some(r#""text""#) || is_string(block, "text"))
    };
    if blocks.is_empty() || !blocks.iter().all(is_block) {
        let message =
            r#"prompt must be a list of one or more content blocks, such as {"type":"text","text":"hello"}"#;
        return Err(Fault::new(Code::InvalidPrompt, message));
    }
    let texts: Vec<String> = blocks.iter().filter_map(|block| block.text("text")).take(8).collect();
    Ok(update::preview(&texts.join(" "), Title::LONGEST))
}

fn start(writer: &mut Writer, started: &TurnStarted, prompt: &Raw, client_id: Option<&str>) {
    let prompt_id = Some(started.prompt_id.as_str());
    writer.append(&Entry::new(started).prompt(prompt_id).client(client_id));
    for block in elements(prompt.get()) {
        let echo =
            format!(r#"{{"update":{{"sessionUpdate":"{}","content":{block}}}}}"#, update::USER_MESSAGE);
        let entry = Entry::from_json(Kind::SessionUpdate, echo).update_kind(Some(update::USER_MESSAGE));
        writer.append(&entry.prompt(prompt_id).client(client_id));
    }
}

fn end(writer: &mut Writer, turn: &Turn, outcome: Result<&Raw, &Fault>) {
    let (prompt_id, reply_to) = (turn.prompt_id.clone(), turn.reply_to.clone());
    let has_run = writer.summary().turn.as_ref().is_some_and(|current| current.prompt_id == prompt_id);
    let mut append =
        |entry: Entry| writer.append(&entry.prompt(Some(&turn.prompt_id)).client(turn.client_id.as_deref()));
    if turn.waited {
        let state = if has_run { "completed" } else { "removed" }.into();
        append(Entry::new(&QueuedPromptEnded { prompt_id: prompt_id.clone(), state }));
    }
    append(match outcome {
        Ok(result) => {
            let stop_reason = result.object().text("stopReason").unwrap_or_else(|| "end_turn".into());
            Entry::new(&TurnComplete { prompt_id, stop_reason, result: result.clone(), reply_to })
        }
        Err(fault) => {
            let (message, code, error) = (fault.message.clone(), fault.code.to_string(), fault.for_acp());
            Entry::new(&TurnError { prompt_id, message, code, error, reply_to })
        }
    });
}
