//! The agent's modes, models and config options, as clients are shown them.

use acpd_json::{Object, Raw};
use acpd_transcript::payload::{AgentSession, Kind, SettingChanged};
use acpd_transcript::{Entry, Record, Setting, Summary, update};

use crate::session::Session;

impl Session {
    /// What the agent last said of itself, with the session's settings laid over it.
    pub fn state(&self, summary: &Summary) -> Raw {
        let read = |seq: Option<u64>, read: fn(&Record) -> Option<Raw>| {
            self.store.record(self.id(), seq?, read).ok()?
        };
        let context = &summary.context;
        let opened = read(context.agent_session_seq, |record| Some(record.read::<AgentSession>()?.state))
            .unwrap_or_default();
        let options = read(context.config_seq, |record| {
            Object::or_empty(record.data).object("update").get("configOptions").map(Raw::from_parsed)
        });
        let mut state = opened.object();
        options.iter().for_each(|options| _ = state.set_json("configOptions", options.get()));
        for setting in &context.settings {
            let (group, current, category, value) = match setting {
                Setting::Mode { mode_id } => ("modes", "currentModeId", "mode", mode_id),
                Setting::Model { model_id } => ("models", "currentModelId", "", model_id),
                Setting::Config { config_id, value } => {
                    set_option(&mut state, |option| option.text("id").as_ref() == Some(config_id), value);
                    continue;
                }
            };
            if state.offers(group) {
                state.edit(group, |group| _ = group.set(current, value));
            }
            set_option(&mut state, |option| option.text("category").as_deref() == Some(category), value);
        }
        state.to_raw()
    }

    /// Keeps a setting for the agent's next process, and tells the other clients, since agents need not.
    pub fn note_setting(&mut self, setting: Setting, result: &Raw, client_id: Option<String>) {
        self.record(&Entry::new(&SettingChanged { setting: setting.clone() }).client(client_id.as_deref()));
        let result = result.object();
        let (kind, name, value) = match (&setting, result.get("configOptions")) {
            (Setting::Mode { mode_id }, _) => (update::MODE, "currentModeId", acpd_json::to_string(mode_id)),
            (Setting::Config { .. }, Some(options)) => (update::CONFIG, "configOptions", options.to_owned()),
            _ => return,
        };
        let echo = format!(r#"{{"update":{{"sessionUpdate":"{kind}","{name}":{value}}}}}"#);
        self.record(
            &Entry::from_json(Kind::SessionUpdate, echo).update_kind(Some(kind)).client(client_id.as_deref()),
        );
    }
}

fn set_option(state: &mut Object, is_it: impl Fn(&Object) -> bool, value: &impl serde::Serialize) {
    if state.offers("configOptions") {
        let options = acpd_json::array(
            state.elements("configOptions").into_iter().map(Object::or_empty).map(|mut option| {
                if is_it(&option) {
                    option.set("currentValue", value);
                }
                option.to_json()
            }),
        );
        state.set_json("configOptions", options);
    }
}
