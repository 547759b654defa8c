//! The one fold from records to what is known of a session, live or stored.

use acpd_json::{Object, Raw};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use uuid::Uuid;

use crate::payload::{
    ContextRestored, CustomTitle, ELICITATION, Header, Kind, Organization, ParentSession, PromptQueued,
    SessionOpened, TurnError, TurnStarted,
};
use crate::{Context, Link, Record, Source, update};

const TITLE_FROM_PROMPT: usize = 80;

/// The fold's state. A `checkpoint` record holds a copy, so that readers can start near the end.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub session_id: Uuid,
    pub cwd: String,
    pub workspace: String,
    pub agent: String,
    pub shared: bool,
    pub source: Option<Source>,
    pub parent_session_id: Option<Uuid>,
    pub forked_from: Option<Link>,
    pub title: Option<Title>,
    #[serde(default)]
    pub organization: Organization,
    pub created_at: i64,
    /// When a turn last began or ended, or the title was set. Opening and closing do not count.
    pub updated_at: i64,
    pub last_seq: u64,
    pub epoch: Uuid,
    pub boot_id: String,
    /// The last record is `session_closed`, so nothing can have been lost after it.
    pub closed: bool,
    pub turn: Option<Turn>,
    pub queued: Vec<Turn>,
    pub open_requests: Vec<OpenRequest>,
    /// How the last turn failed, if it did.
    pub turn_error: Option<Failure>,
    pub context: Context,
}

/// A prompt that was accepted and has not ended.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Turn {
    pub prompt_id: String,
    pub text: String,
    pub accepted_at: i64,
    pub accepted_seq: u64,
    pub waited: bool,
    pub client_id: Option<String>,
    pub reply_to: Option<Raw>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OpenRequest {
    pub request_id: String,
    pub is_permission: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_elicitation: bool,
    pub seq: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub message: String,
    pub code: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Title {
    pub text: String,
    pub source: TitleSource,
}

/// In rising order of precedence.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TitleSource {
    Prompt,
    Agent,
    Manual,
}

impl Title {
    pub const LONGEST: usize = 256;
}

impl Summary {
    pub(crate) fn new(header: Header, record: &Record) -> Self {
        Self {
            session_id: header.session_id,
            cwd: header.cwd,
            workspace: header.workspace,
            agent: header.agent,
            shared: header.shared,
            source: None,
            parent_session_id: None,
            forked_from: header.forked_from,
            title: None,
            organization: Organization::default(),
            created_at: record.time,
            updated_at: record.time,
            last_seq: record.seq,
            epoch: header.epoch,
            boot_id: header.boot_id,
            closed: false,
            turn: None,
            queued: Vec::new(),
            open_requests: Vec::new(),
            turn_error: None,
            context: header.inherited.unwrap_or_default(),
        }
    }

    /// The `seq` that this session's own records follow.
    pub fn base_seq(&self) -> u64 {
        self.forked_from.map_or(0, |link| link.seq)
    }

    pub fn is_busy(&self) -> bool {
        self.turn.is_some() || !self.queued.is_empty()
    }

    pub fn apply(&mut self, record: &Record) {
        self.last_seq = self.last_seq.max(record.seq);
        self.closed = record.kind == Kind::SessionClosed;
        match record.kind {
            Kind::SessionUpdate => self.read_update(record),
            Kind::SessionSource if self.source.is_none() => self.source = record.read(),
            Kind::ParentSession if self.parent_session_id.is_none() => {
                self.parent_session_id = record.read().map(|parent: ParentSession| parent.parent_session_id);
            }
            Kind::CustomTitle => {
                self.updated_at = record.time;
                self.entitle(record.read().map(|title: CustomTitle| title.custom_title), TitleSource::Manual);
            }
            Kind::Organization => self.organization = record.read().unwrap_or_default(),
            Kind::SessionOpened => {
                if let Some(SessionOpened { epoch, boot_id, .. }) = record.read() {
                    (self.epoch, self.boot_id) = (epoch, boot_id);
                }
            }
            Kind::AgentSession => self.context.open_agent_session(self.session_id, record),
            Kind::SettingChanged | Kind::SettingFailed => self.context.change_setting(record),
            Kind::PromptQueued => {
                if let Some(PromptQueued { prompt_id, text, reply_to, .. }) = record.read() {
                    self.queued.push(Turn { waited: true, ..Turn::new(prompt_id, text, reply_to, record) });
                }
            }
            Kind::TurnStarted => self.start_turn(record),
            Kind::TurnComplete | Kind::TurnError => self.end_turn(record),
            Kind::PermissionRequest | Kind::AgentRequest => {
                let is_permission = record.kind == Kind::PermissionRequest;
                let is_elicitation = !is_permission
                    && Object::or_empty(record.data).text("method").as_deref() == Some(ELICITATION);
                let request = request_id(record).map(|request_id| OpenRequest {
                    request_id,
                    is_permission,
                    is_elicitation,
                    seq: record.seq,
                });
                self.open_requests.extend(request);
            }
            Kind::PermissionResolved | Kind::RequestSettled => {
                let settled = request_id(record);
                self.open_requests.retain(|open| Some(&open.request_id) != settled.as_ref());
            }
            _ => {}
        }
    }

    fn start_turn(&mut self, record: &Record) {
        let Some(TurnStarted { prompt_id, text, reply_to, .. }) = record.read() else { return };
        if self.title.is_none() {
            self.entitle(Some(update::preview(&text, TITLE_FROM_PROMPT)), TitleSource::Prompt);
        }
        self.turn = self.dequeue(&prompt_id).or_else(|| Some(Turn::new(prompt_id, text, reply_to, record)));
        (self.updated_at, self.turn_error) = (record.time, None);
        self.context.start_turn(record);
    }

    fn end_turn(&mut self, record: &Record) {
        if self.dequeue(record.prompt_id.unwrap_or_default()).is_some() {
            return;
        }
        let error = record.read().map(|TurnError { message, code, .. }| Failure { message, code });
        // A turn is closed as interrupted whenever the session is next opened, which is no activity.
        if error.as_ref().is_none_or(|error| error.code != Failure::INTERRUPTED) {
            self.updated_at = record.time;
        }
        (self.turn, self.turn_error) = (None, error);
        self.context.end_turn(self.session_id, record);
    }

    fn dequeue(&mut self, prompt_id: &str) -> Option<Turn> {
        let position = self.queued.iter().position(|queued| queued.prompt_id == prompt_id)?;
        Some(self.queued.remove(position))
    }

    fn read_update(&mut self, record: &Record) {
        self.context.read_update(record);
        // An agent that was handed the history would take its title from our preamble.
        if record.update_kind == Some(update::INFO)
            && self.context.restored != Some(ContextRestored::Replayed)
        {
            let title = Object::or_empty(record.data).object("update").text("title");
            self.entitle(title.map(|title| update::preview(&title, Title::LONGEST)), TitleSource::Agent);
        }
    }

    fn entitle(&mut self, text: Option<String>, source: TitleSource) {
        if let Some(text) = text.filter(|text| !text.is_empty())
            && self.title.as_ref().is_none_or(|title| title.source <= source)
        {
            self.title = Some(Title { text, source });
        }
    }
}

impl Failure {
    pub const INTERRUPTED: &str = "interrupted";
    pub const INTERRUPTED_MESSAGE: &str =
        "the session's process ended before this prompt did; it was not run again";
}

impl Turn {
    fn new(prompt_id: String, text: String, reply_to: Option<Raw>, record: &Record) -> Self {
        let client_id = record.client_id.map(str::to_owned);
        Self {
            prompt_id,
            text,
            accepted_at: record.time,
            accepted_seq: record.seq,
            waited: false,
            client_id,
            reply_to,
        }
    }
}

fn request_id(record: &Record) -> Option<String> {
    Object::or_empty(record.data).read("requestId")
}
