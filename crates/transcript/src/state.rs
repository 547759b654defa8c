//! The agent's modes, models and config options, as a transcript leaves them.

use acpd_json::{Object, Raw};

use crate::payload::AgentSession;
use crate::{Record, Setting, Store, Summary};

impl Store {
    /// What the agent last said of itself, with the session's settings laid over it.
    pub fn agent_state(&self, summary: &Summary) -> Raw {
        let read = |seq: Option<u64>, read: fn(&Record) -> Option<Raw>| {
            self.record(summary.session_id, seq?, read).ok()?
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
                Setting::Model { model_id } => {
                    ("models", "currentModelId", if state.offers("models") { "" } else { "model" }, model_id)
                }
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
