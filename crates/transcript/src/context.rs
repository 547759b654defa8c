//! The part of the fold that says how to give an agent a session's history. Branches inherit it.

use acpd_json::{Object, Raw};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use uuid::Uuid;

use crate::payload::{AgentSession, ContextRestored, Kind, SettingChanged, SettingFailed, TurnComplete};
use crate::{Link, Record, update};

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Context {
    pub turns: u64,
    pub last_turn_started: u64,
    /// What to set again in a new agent process, oldest first.
    pub settings: Vec<Setting>,
    /// The agent's own session that holds the whole history, if one does.
    pub memory: Option<AgentMemory>,
    /// The agent's newest session, which holds the history only once it has finished a turn.
    pub current: Option<AgentMemory>,
    pub restored: Option<ContextRestored>,
    /// Where the newest records of these types are. They can be large, so they are not copied here.
    pub agent_session_seq: Option<u64>,
    pub config_seq: Option<u64>,
    pub commands_seq: Option<u64>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentMemory {
    pub agent_session_id: String,
    /// The session that it serves, and the last turn end that it is known to hold.
    pub owner: Link,
    pub can_fork: bool,
    /// The agent's name for exactly that point.
    pub cursor: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Setting {
    Mode { mode_id: String },
    Model { model_id: String },
    Config { config_id: String, value: serde_json::Value },
}

impl Setting {
    fn replaces(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Config { config_id, .. }, Self::Config { config_id: other, .. }) => config_id == other,
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }

    /// The setting that an ACP request asks for.
    pub fn from_request(method: &str, params: &Object) -> Option<Self> {
        match method {
            "session/set_mode" => Some(Self::Mode { mode_id: params.read("modeId")? }),
            "session/set_model" => Some(Self::Model { model_id: params.read("modelId")? }),
            "session/set_config_option" => {
                Some(Self::Config { config_id: params.read("configId")?, value: params.read("value")? })
            }
            _ => None,
        }
    }

    /// The ACP method and params that ask for it.
    pub fn to_request(&self) -> (&'static str, Raw) {
        let mut params = Object::default();
        let (method, params) = match self {
            Self::Mode { mode_id } => ("session/set_mode", params.set("modeId", mode_id)),
            Self::Model { model_id } => ("session/set_model", params.set("modelId", model_id)),
            Self::Config { config_id, value } => {
                if value.is_boolean() {
                    params.set("type", &"boolean");
                }
                ("session/set_config_option", params.set("configId", config_id).set("value", value))
            }
        };
        (method, params.to_raw())
    }
}

impl Context {
    /// What is left of use to a different agent. A mode such as `plan` guards the user's files, so it is tried.
    pub fn for_another_agent(mut self) -> Self {
        self.settings.retain(|setting| matches!(setting, Setting::Mode { .. }));
        Self {
            turns: self.turns,
            last_turn_started: self.last_turn_started,
            settings: self.settings,
            ..Self::default()
        }
    }

    pub(crate) fn open_agent_session(&mut self, session_id: Uuid, record: &Record) {
        let Some(opened) = record.read::<AgentSession>() else { return };
        self.current = Some(AgentMemory {
            agent_session_id: opened.agent_session_id,
            owner: Link { session_id, seq: record.seq },
            can_fork: opened.can_fork,
            cursor: None,
        });
        self.restored = Some(opened.context_restored);
        (self.agent_session_seq, self.config_seq) = (Some(record.seq), None);
    }

    pub(crate) fn start_turn(&mut self, record: &Record) {
        self.turns += 1;
        self.last_turn_started = record.seq;
        self.set_cursor(None);
    }

    pub(crate) fn end_turn(&mut self, session_id: Uuid, record: &Record) {
        self.current.take_if(|current| current.owner.session_id != session_id);
        let finished = record.read::<TurnComplete>().is_some_and(|turn| turn.stop_reason != "cancelled");
        let identity =
            |memory: &Option<AgentMemory>| memory.as_ref().map(|memory| memory.agent_session_id.clone());
        // A new agent session whose first turn broke off may have kept nothing, the handed-over history included.
        self.memory =
            self.current.clone().filter(|_| finished || identity(&self.current) == identity(&self.memory));
        if let Some(memory) = &mut self.memory {
            memory.owner.seq = record.seq;
        }
    }

    pub(crate) fn change_setting(&mut self, record: &Record) {
        if let Some(SettingChanged { setting }) = record.read() {
            self.set(setting);
        } else if let Some(SettingFailed { setting, .. }) = record.read() {
            self.settings.retain(|kept| *kept != setting);
        }
    }

    pub(crate) fn read_update(&mut self, record: &Record) {
        debug_assert_eq!(record.kind, Kind::SessionUpdate);
        match record.update_kind.unwrap_or_default() {
            kind if update::is_conversation(kind) => self.set_cursor(None),
            update::COMMANDS => self.commands_seq = Some(record.seq),
            kind @ (update::CURSOR | update::MODE | update::CONFIG) => {
                let data = Object::or_empty(record.data);
                let update = data.object("update");
                match kind {
                    update::CURSOR => self.set_cursor(fork_cursor(&update)),
                    update::MODE => update
                        .read("currentModeId")
                        .into_iter()
                        .for_each(|mode_id| self.set(Setting::Mode { mode_id })),
                    _ => self.follow_config(record.seq, &update),
                }
            }
            _ => {}
        }
    }

    fn set(&mut self, setting: Setting) {
        self.settings.retain(|kept| !setting.replaces(kept));
        self.settings.push(setting);
    }

    fn set_cursor(&mut self, cursor: Option<String>) {
        if let Some(current) = &mut self.current {
            current.cursor = cursor;
        }
    }

    /// The agent may move an option that a client chose, as when it leaves plan mode.
    fn follow_config(&mut self, seq: u64, update: &Object) {
        self.config_seq = Some(seq);
        for option in update.elements("configOptions").into_iter().map(Object::or_empty) {
            let (Some(config_id), Some(value)) = (option.read("id"), option.read("currentValue")) else {
                continue;
            };
            let now = Setting::Config { config_id, value };
            if self.settings.iter().any(|kept| now.replaces(kept) && *kept != now) {
                self.set(now);
            }
        }
    }
}

fn fork_cursor(update: &Object) -> Option<String> {
    let is_after = update.object("anchor").get("position") == Some(r#""after""#);
    update.read("cursorId").filter(|_| is_after && update.object("capabilities").offers("fork"))
}
