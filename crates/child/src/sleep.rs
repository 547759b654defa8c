//! Stopping an idle agent when nothing is lost by it. Whatever next needs the agent starts it again.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use acpd_json::Object;
use acpd_transcript::update;

use crate::session::Session;

/// A tool's process may start this long before we read of its call.
const HEAD_START: Duration = Duration::from_secs(2);
/// An agent that leaves more calls open than this is taken never to close them.
const MOST_OPEN: usize = 1024;

/// What one agent process has said of its tools.
#[derive(Default)]
pub struct Tools {
    open: HashSet<String>,
    turn_began: Option<Instant>,
    /// Processes from before this are the agent's own, such as its MCP servers.
    first_began: Option<Instant>,
}

impl Tools {
    pub fn begin_turn(&mut self) {
        self.turn_began = Some(Instant::now());
    }

    /// Agents do not report the end of the calls that a cancel or a failure cut short.
    pub fn abandon(&mut self) {
        self.open.clear();
    }

    pub fn note(&mut self, kind: &str, update: &Object) {
        if self.first_began.is_none() {
            self.first_began = Instant::now().checked_sub(HEAD_START).max(self.turn_began);
        }
        let id = update.text("toolCallId").unwrap_or_default();
        match update.text("status").as_deref() {
            Some("completed" | "failed") => _ = self.open.remove(&id),
            _ if kind == update::TOOL_CALL && self.open.len() < MOST_OPEN => _ = self.open.insert(id),
            _ => {}
        }
    }

    /// A call that has ended may have left a process, such as a development server.
    fn are_running(&self) -> bool {
        !self.open.is_empty()
            || self
                .first_began
                .is_some_and(|began| acpd_platform::has_descendant_younger_than(began.elapsed()))
    }
}

impl Session {
    pub fn is_asleep(&self) -> bool {
        self.agent.is_none() && !self.starting
    }

    /// Stops the agent if it can, and says whether the session is now asleep.
    pub fn sleep(&mut self) -> bool {
        if self.can_sleep() {
            self.agent = None;
        }
        self.is_asleep()
    }

    fn can_sleep(&self) -> bool {
        let (Some(summary), Some(agent)) = (self.summary(), &self.agent) else { return false };
        let Some(session) = &agent.session else { return false };
        let is_quiet = !summary.is_busy()
            && self.requests.is_empty()
            && self.deferred.is_empty()
            && agent.waiters.is_empty()
            && self.storage_error.is_none();
        let holds_nothing = summary.context.turns == 0 || session.lacks_history;
        let comes_back = session.can_restore
            && summary.context.memory.as_ref().is_some_and(|memory| {
                match memory.owner.session_id == summary.session_id {
                    true => memory.agent_session_id == session.id,
                    // A branch with no turn of its own can be forked again, at the same cursor.
                    false => memory.cursor.is_some(),
                }
            });
        is_quiet && (holds_nothing || comes_back) && !agent.tools.are_running()
    }
}
