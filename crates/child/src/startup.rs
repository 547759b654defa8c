//! Bringing an agent to where the session is: its process, its context and its settings.

use std::time::Duration;

use acpd_json::{Object, Raw};
use acpd_rpc::acp::PROTOCOL_VERSION;
use acpd_rpc::{Code, Fault, Result};
use acpd_transcript::payload::{self, AgentFailed, ContextRestored, SettingFailed};
use acpd_transcript::{AgentMemory, Entry, Summary, update};
use tokio::sync::oneshot;

use crate::relay::{Deferred, Waiter};
use crate::session::{Session, Shared};

/// How long the agent may take over each request of our own.
const STEP_DEADLINE: Duration = Duration::from_secs(120);
/// A warm agent takes a core at once, and a client would wait behind it to read its answer.
const ANSWERS_FIRST: Duration = Duration::from_millis(1);

/// The agent's own session, once it is open and set up.
pub struct AgentSession {
    pub id: String,
    pub restored: ContextRestored,
    /// The history must go with the next prompt.
    pub lacks_history: bool,
    /// The agent says that it can resume or load a session, and has not just failed to.
    pub can_restore: bool,
}

impl Session {
    /// Gives the agent what it is ready for, and starts it if anything is left waiting.
    pub fn advance_agent(&mut self) {
        if self.is_closing() {
            return self.fail_deferred(&Fault::not_live(self.id()));
        }
        let is_initialized = self.agent.as_ref().is_some_and(|agent| agent.initialized.is_some());
        let has_session = self.agent.as_ref().is_some_and(|agent| agent.session.is_some());
        let is_ready = |deferred: &Deferred| has_session || (is_initialized && !deferred.needs_session());
        let (ready, waiting): (Vec<_>, Vec<_>) = self.deferred.drain(..).partition(is_ready);
        self.deferred.extend(waiting);
        ready.into_iter().for_each(|deferred| self.perform(deferred));
        if has_session && self.storage_error.is_none() {
            self.send_prompt();
        }
        let wants_session = !has_session
            && (self.progress.unsent.is_some() || self.deferred.iter().any(Deferred::needs_session));
        if !self.starting && (wants_session || !self.deferred.is_empty()) {
            (self.starting, self.start_failure) = (true, None);
            let shared = self.shared();
            tokio::spawn(async move {
                // A spawn holds up this thread, so the answers that are due go out first.
                tokio::task::yield_now().await;
                if is_initialized {
                    tokio::time::sleep(ANSWERS_FIRST).await;
                }
                let outcome = if wants_session {
                    open_session(&shared).await
                } else {
                    initialize(&shared).await.map(drop)
                };
                shared.with(|session| session.finish_startup(outcome));
            });
        }
    }

    fn finish_startup(&mut self, outcome: Result<()>) {
        self.starting = false;
        let Err(fault) = outcome else { return };
        self.record(&Entry::new(&AgentFailed { message: fault.message.clone() }));
        self.fail_deferred(&fault);
        self.start_failure = Some(fault.clone());
        // It must live to be logged in.
        if !fault.needs_authentication() {
            self.stop_agent(&fault);
        }
        if self.progress.unsent.is_some() {
            self.finish_turn(Err(fault));
        }
    }

    /// How the agent got, or will get, its context. `None` if only trying can tell.
    pub fn context_restored(&self) -> Option<ContextRestored> {
        let summary = self.summary()?;
        match self.agent.as_ref().and_then(|agent| agent.session.as_ref()).map(|session| session.restored) {
            _ if summary.context.turns == 0 => Some(ContextRestored::None),
            // It has had every turn first hand.
            Some(ContextRestored::None) => Some(ContextRestored::Native),
            Some(restored) => Some(restored),
            None if !has_history(summary) => Some(ContextRestored::None),
            None => usable_memory(summary).is_none().then_some(ContextRestored::Replayed),
        }
    }
}

/// The turn that is waiting for this start is not yet history.
fn has_history(summary: &Summary) -> bool {
    summary.context.turns > u64::from(summary.turn.is_some())
}

fn usable_memory(summary: &Summary) -> Option<&AgentMemory> {
    summary
        .context
        .memory
        .as_ref()
        .filter(|memory| memory.owner.session_id == summary.session_id || memory.can_fork)
}

pub async fn ask(shared: &Shared, method: &str, params: &Object<'_>) -> Result<Raw> {
    let (sender, receiver) = oneshot::channel();
    let gone = || Fault::new(Code::AgentFailed, "the agent ended while it was starting");
    shared.with(|session| {
        session.agent.as_mut().ok_or_else(gone)?.request(
            method,
            Some(&params.to_json()),
            None,
            Waiter::Startup(sender),
        )
    })?;
    let Ok(answer) = tokio::time::timeout(STEP_DEADLINE, receiver).await else {
        let fault = Fault::new(
            Code::AgentFailed,
            format!("the agent did not answer {method} within {STEP_DEADLINE:?}"),
        );
        shared.with(|session| session.stop_agent(&fault));
        return Err(fault);
    };
    answer.map_err(|_| gone())?
}

/// Like `ask`, but repeats the client's login if this process has not had it.
async fn ask_logged_in(shared: &Shared, method: &str, params: &Object<'_>) -> Result<Raw> {
    let answer = ask(shared, method, params).await;
    match shared.with(|session| session.launch.authenticate.clone()) {
        Some(login) if answer.as_ref().is_err_and(Fault::needs_authentication) => {
            ask(shared, "authenticate", &login.object()).await?;
            ask(shared, method, params).await
        }
        _ => answer,
    }
}

/// Gives the agent's answer to `initialize`, starting a process if the right one is not running.
async fn initialize(shared: &Shared) -> Result<Raw> {
    let (known, clients) = shared.with(|session| {
        if session.agent.as_ref().is_some_and(|agent| agent.target != session.target) {
            session.stop_agent(&Fault::new(
                Code::AgentFailed,
                "the agent was started again for the session's folder",
            ));
        }
        (
            session.agent.as_ref().and_then(|agent| agent.initialized.clone()),
            session.launch.initialize.clone().unwrap_or_default(),
        )
    });
    if let Some(known) = known {
        return Ok(known);
    }
    shared.with(Session::spawn_agent)?;
    let mut params = clients.object();
    params.set("protocolVersion", &PROTOCOL_VERSION).edit("clientCapabilities", |capabilities| {
        // A terminal would die with its client, and a subagent's session would have no child.
        capabilities.remove("terminal");
        capabilities.remove("subagents");
        // Cursors let the agent fork at an earlier turn.
        capabilities.edit("session", |session| _ = session.set_json("cursors", "{}"));
    });
    let answer = ask(shared, "initialize", &params).await?;
    if let Some(version) =
        answer.object().read::<u32>("protocolVersion").filter(|version| *version > PROTOCOL_VERSION)
    {
        return Err(Fault::new(
            Code::AgentFailed,
            format!("the agent speaks ACP v{version} only, and acpd speaks v1"),
        ));
    }
    shared
        .with(|session| session.agent.iter_mut().for_each(|agent| agent.initialized = Some(answer.clone())));
    Ok(answer)
}

async fn open_session(shared: &Shared) -> Result<()> {
    let initialized = initialize(shared).await?;
    let initialized = initialized.object();
    let capabilities = initialized.object("agentCapabilities");
    let (summary, extras) = shared.with(|session| {
        Ok::<_, Fault>((
            session.live()?.summary().clone(),
            session.launch.session.clone().unwrap_or_default(),
        ))
    })?;
    let mut params = extras.object();
    params.set("cwd", &summary.cwd);
    if !params.offers("mcpServers") {
        params.set_json("mcpServers", "[]");
    }
    let is_restoring = has_history(&summary) || !summary.context.settings.is_empty();
    let expect_replay = || {
        shared.with(|session| session.agent.iter_mut().for_each(|agent| agent.is_replaying = is_restoring))
    };

    expect_replay();
    let native = restore(shared, &summary, &capabilities, params.clone()).await;
    let can_restore = restoring_method(&capabilities).is_some() && native.is_ok();
    let (id, answer, restored) = match native {
        Ok(Some((id, answer))) => (id, answer, ContextRestored::Native),
        Err(fault) if fault.needs_authentication() => return Err(fault),
        other => {
            // Error codes do not tell a lost session from a broken one, and the agent may even have crashed.
            if let Err(fault) = other {
                tracing::warn!(
                    "the agent could not restore the session: {}",
                    update::printable(&fault.message)
                );
                initialize(shared).await?;
                expect_replay();
            }
            let answer = ask_logged_in(shared, "session/new", &params).await?;
            let restored =
                if has_history(&summary) { ContextRestored::Replayed } else { ContextRestored::None };
            (session_id_in(&answer)?, answer, restored)
        }
    };

    let mut state = answer.object();
    state.remove("sessionId");
    let opened = payload::AgentSession {
        agent_session_id: id.clone(),
        context_restored: restored,
        can_fork: capabilities.object("sessionCapabilities").offers("fork"),
        agent_info: initialized.get("agentInfo").map(Raw::from_parsed),
        state: state.to_raw(),
    };
    shared.with(|session| session.record(&Entry::new(&opened)));
    for setting in summary.context.settings {
        let (method, params) = crate::state::request_for(&setting, &state);
        match ask(shared, method, params.object().set("sessionId", &id)).await {
            Err(fault) if fault.code == Code::AgentError => {
                shared.with(|session| {
                    session.record(&Entry::new(&SettingFailed { setting, message: fault.message }))
                });
            }
            other => drop(other?),
        }
    }
    let session =
        AgentSession { id, restored, lacks_history: restored == ContextRestored::Replayed, can_restore };
    shared
        .with(|ours| ours.agent.as_mut().map(|agent| agent.session = Some(session)))
        .ok_or_else(|| Fault::new(Code::AgentFailed, "the agent ended while it was starting"))
}

/// Has the agent resume, load or fork its own session, where that gives exactly our history.
async fn restore(
    shared: &Shared,
    summary: &Summary,
    capabilities: &Object<'_>,
    mut params: Object<'_>,
) -> Result<Option<(String, Raw)>> {
    let Some(memory) = usable_memory(summary) else { return Ok(None) };
    params.set("sessionId", &memory.agent_session_id);
    if memory.owner.session_id == summary.session_id {
        let Some(method) = restoring_method(capabilities) else { return Ok(None) };
        return Ok(Some((memory.agent_session_id.clone(), ask_logged_in(shared, method, &params).await?)));
    }

    // With no cursor the fork is at the agent's head, which is our point only if the parent has not moved on.
    let store = shared.with(|session| session.store.clone());
    let is_exact = || {
        let is_at_head = |(owner, _): (Summary, u64)| owner.context.last_turn_started <= memory.owner.seq;
        memory.cursor.is_some() || store.summary(memory.owner.session_id).is_ok_and(is_at_head)
    };
    if !capabilities.object("sessionCapabilities").offers("fork") || !is_exact() {
        return Ok(None);
    }
    memory.cursor.iter().for_each(|cursor| _ = params.set("cursorId", cursor));
    let answer = ask_logged_in(shared, "session/fork", &params).await?;
    // A prompt is written before its agent gets it, so asking again closes the race.
    Ok(Some((session_id_in(&answer)?, answer)).filter(|_| is_exact()))
}

fn restoring_method(capabilities: &Object) -> Option<&'static str> {
    match capabilities.object("sessionCapabilities").offers("resume") {
        true => Some("session/resume"),
        false => capabilities.offers("loadSession").then_some("session/load"),
    }
}

fn session_id_in(answer: &Raw) -> Result<String> {
    answer
        .object()
        .read("sessionId")
        .ok_or_else(|| Fault::new(Code::AgentFailed, "the agent's answer has no sessionId"))
}
