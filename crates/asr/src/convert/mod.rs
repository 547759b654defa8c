//! Turns a transcript's records into ASR records.
//!
//! What is written depends only on the records so far, so a longer transcript gives a longer stream with the same start.

mod approvals;
mod changes;
mod events;
mod header;
mod messages;
mod parts;
mod settings;
mod tools;

use std::sync::Arc;

use acpd_json::parsed::pick;
use acpd_transcript::payload::{CloseReason, Kind, SessionClosed, SessionOpened};
use acpd_transcript::{Failure, Loss, Piece, Record, Scan, Summary, update};

use crate::Policy;
use crate::out::{Head, Origin, Out, is_count};
use approvals::Approvals;
use messages::Messages;
use settings::Settings;
use tools::Tools;

pub struct Converter {
    pub out: Out,
    messages: Messages,
    tools: Tools,
    approvals: Approvals,
    settings: Settings,
    /// Is given only the session's own records that bear on its title.
    titles: Summary,
    is_inherited: bool,
    /// The id of the prompt that is running.
    turn: Option<String>,
    was_queued: bool,
    /// The turn's newest `used` and `size`, as JSON.
    context_window: Option<String>,
    last: Origin,
    highest_seq: u64,
    repeats: u64,
    has_noted_tail: bool,
}

impl Converter {
    /// `copied_through` is the id of the last record that a branch inherits.
    pub fn new(scan: &Scan, policy: Arc<Policy>, copied_through: Option<&str>) -> Self {
        let mut out = Out::new(policy);
        header::write(&mut out, scan, copied_through);
        Self {
            out,
            messages: Messages::default(),
            tools: Tools::default(),
            approvals: Approvals::default(),
            settings: Settings::default(),
            titles: scan.head.clone(),
            is_inherited: !scan.ancestors.is_empty(),
            turn: None,
            was_queued: false,
            context_window: None,
            last: Origin { time: scan.head.created_at, ..Origin::default() },
            highest_seq: 0,
            repeats: 0,
            has_noted_tail: false,
        }
    }

    /// Whether `settle` would write anything.
    pub fn holds_back(&self) -> bool {
        self.messages.is_open() || self.tools.is_open()
    }

    pub fn known_calls(&self) -> usize {
        self.tools.known()
    }

    /// Writes what is open and will never be completed, as when no child has the session. The next child's
    /// `session_opened` does the same, which is why a stored session can be exported whole and still be appended to.
    pub fn settle(&mut self, torn_bytes: u64) {
        self.messages.finish(&mut self.out, self.turn.as_ref().map(|_| "interrupted"));
        self.tools.abandon(&mut self.out);
        if torn_bytes > 0 && !std::mem::replace(&mut self.has_noted_tail, true) {
            events::gap(
                &mut self.out,
                self.last,
                "torn",
                Loss { damaged_bytes: torn_bytes, ..Loss::default() },
            );
        }
    }

    pub fn read(&mut self, piece: Piece) {
        let (record, loss) = match piece {
            Piece::Record(record, loss) => (record, loss),
            Piece::BranchPoint { is_last } => {
                self.is_inherited = !is_last;
                return self.settle(0);
            }
        };
        let is_repeat = record.seq <= self.highest_seq;
        self.repeats += u64::from(is_repeat);
        self.highest_seq = self.highest_seq.max(record.seq);
        let at =
            Origin { seq: record.seq, repeat: if is_repeat { self.repeats } else { 0 }, time: record.time };
        if record.kind == Kind::SessionOpened {
            let torn = record.read().and_then(|opened: SessionOpened| opened.torn_tail);
            self.settle(torn.map_or(0, |torn| torn.bytes));
        }
        if let Some(loss) = loss {
            self.messages.finish(&mut self.out, None);
            events::gap(&mut self.out, at, "gap", loss);
        }
        if record.kind != Kind::Checkpoint && record.update_kind != Some(update::USER_MESSAGE) {
            self.messages.end_prompt(&mut self.out);
        }
        self.convert(record, at);
        (self.last, self.has_noted_tail) = (at, false);
    }

    fn convert(&mut self, record: &Record, at: Origin) {
        let (out, data, turn) = (&mut self.out, record.data, record.prompt_id);
        match record.kind {
            Kind::SessionUpdate => self.read_update(record, at),
            Kind::TurnStarted => self.start_turn(record),
            Kind::TurnComplete | Kind::TurnError => self.end_turn(record, at),
            Kind::PermissionRequest => {
                self.messages.finish(out, None);
                let [call] = pick(data, ["toolCall"]);
                let call_id = call.and_then(|call| self.tools.read_request(out, call, at, turn));
                self.approvals.ask(data, call_id, turn);
            }
            Kind::PermissionResolved => self.approvals.resolve(out, data, at),
            Kind::AgentSession => {
                events::agent_session(out, record, at);
                self.settings.start(out, pick(data, ["state"])[0].unwrap_or_default(), at);
                self.read_title(record, at);
            }
            Kind::SettingChanged => self.settings.change(out, data, at),
            Kind::CustomTitle => self.read_title(record, at),
            Kind::Commit => events::commit(out, record, at, self.turn.as_deref()),
            Kind::PromptQueued => events::queued_prompt(out, record, at),
            Kind::PromptDequeued => self.was_queued = true,
            Kind::AgentFailed => {
                self.settle(0);
                events::other(&mut self.out, record, at);
            }
            Kind::SessionClosed => {
                self.settle(0);
                // The other reasons only free the session's processes.
                if record.read() == Some(SessionClosed { reason: CloseReason::ClientClose }) {
                    self.out.record(
                        Head::new("session_info", at, None),
                        |out| out.time("endedAt", at.time),
                        |_| {},
                    );
                }
            }
            // It names the user's account, and is no part of the session.
            Kind::AgentNotification
                if pick(data, ["method"])[0]
                    .is_some_and(|method| method.ends_with("auth/status_update\"")) => {}
            Kind::Header
            | Kind::ParentSession
            | Kind::SessionSource
            | Kind::Organization
            | Kind::Checkpoint
            | Kind::SessionOpened
            | Kind::QueuedPromptEnded
            | Kind::RequestSettled
            | Kind::LateVote => {}
            _ => events::other(out, record, at),
        }
    }

    fn read_update(&mut self, record: &Record, at: Origin) {
        let (out, turn) = (&mut self.out, record.prompt_id);
        let kind = record.update_kind.unwrap_or_default();
        if matches!(kind, update::COMMANDS | update::CURSOR) {
            return;
        }
        let update = pick(record.data, ["update"])[0].unwrap_or("null");
        let is_mapped = match kind {
            update::USER_MESSAGE | update::AGENT_MESSAGE | update::AGENT_THOUGHT => {
                self.messages.read(out, kind, update, at, turn)
            }
            update::TOOL_CALL => {
                self.messages.finish(out, None);
                self.tools.read_call(out, update, at, turn)
            }
            update::TOOL_CALL_UPDATE => self.tools.read_update(out, update, at, turn),
            "usage_update" => {
                let [used, size, cost] = pick(update, ["used", "size", "cost"]);
                let counts = used.zip(size).filter(|(used, size)| is_count(used) && is_count(size));
                self.context_window =
                    counts.map(|(used, size)| format!(r#"{{"used":{used},"size":{size}}}"#));
                cost.is_none_or(|cost| self.settings.read_cost(out, cost, at))
            }
            update::MODE | update::CONFIG => return self.settings.read_update(out, update, at),
            update::INFO => return self.read_title(record, at),
            _ => false,
        };
        if !is_mapped {
            events::update(out, update, at, turn);
        }
    }

    fn start_turn(&mut self, record: &Record) {
        self.settle(0);
        self.turn = record.prompt_id.map(str::to_owned);
        let was_queued = std::mem::take(&mut self.was_queued);
        self.messages.expect_prompt(match pick(record.data, ["scheduled"]) {
            [Some("true")] => "scheduled",
            _ if was_queued => "queued",
            _ => "prompt",
        });
    }

    fn end_turn(&mut self, record: &Record, at: Origin) {
        // A waiting prompt that is withdrawn ends during another's turn.
        let is_current = self.turn.is_none() || self.turn.as_deref() == record.prompt_id;
        if is_current {
            let status =
                match pick(record.data, ["stopReason", "code"]).map(|json| Some(json?.trim_matches('"'))) {
                    [Some("cancelled"), _] | [_, Some(Failure::INTERRUPTED)] => Some("interrupted"),
                    [_, Some(_)] => Some("error"),
                    [Some("end_turn"), _] => Some("complete"),
                    _ => None,
                };
            self.messages.finish(&mut self.out, status);
            self.tools.write_calls(&mut self.out);
            self.turn = None;
        }
        events::turn_end(&mut self.out, record, at, self.context_window.take_if(|_| is_current));
    }

    fn read_title(&mut self, record: &Record, at: Origin) {
        if self.is_inherited || !self.out.has_content() {
            return;
        }
        let before = self.titles.title.clone();
        self.titles.apply(record);
        if let Some(title) = self.titles.title.as_ref().filter(|title| before.as_ref() != Some(title)) {
            events::title(&mut self.out, title, at);
        }
    }
}
