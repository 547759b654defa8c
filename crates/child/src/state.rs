//! The agent's modes, models and config options, as clients are shown them.

use acpd_json::{Object, Raw};
use acpd_rpc::control::ChangeSetting;
use acpd_rpc::{Code, Fault, Result};
use acpd_transcript::payload::{Kind, SettingChanged, SettingFailed};
use acpd_transcript::{Entry, Setting, update};

use crate::session::{Session, Shared};
use crate::startup::ask;

impl Session {
    /// Keeps a setting for the agent's next process, and tells the other clients, since agents need not.
    pub fn note_setting(&mut self, setting: Setting, result: &Raw, client_id: Option<String>) {
        self.record(&Entry::new(&SettingChanged { setting: setting.clone() }).client(client_id.as_deref()));
        let result = result.object();
        let (kind, name, value) = match (&setting, result.get("configOptions")) {
            (Setting::Mode { mode_id }, _) => (update::MODE, "currentModeId", acpd_json::to_string(mode_id)),
            (_, Some(options)) => (update::CONFIG, "configOptions", options.to_owned()),
            _ => return,
        };
        let echo = format!(r#"{{"update":{{"sessionUpdate":"{kind}","{name}":{value}}}}}"#);
        self.record(
            &Entry::from_json(Kind::SessionUpdate, echo).update_kind(Some(kind)).client(client_id.as_deref()),
        );
    }
}

/// Changes a setting for a client that does not speak ACP.
pub async fn change(shared: &Shared, ChangeSetting { setting, client_id }: ChangeSetting) -> Result<Raw> {
    shared
        .with(|session| session.check_client(client_id.as_deref()).map(|()| session.when_started()))?
        .await?;
    let (state, agents_id) = shared.with(|session| {
        let summary = session.live()?.summary().clone();
        Ok::<_, Fault>((
            session.store.agent_state(&summary),
            summary.context.current.map(|current| current.agent_session_id),
        ))
    })?;
    let (method, params) = request_for(&setting, &state.object());
    let answer = ask(shared, method, params.object().set("sessionId", &agents_id)).await;
    shared.with(|session| match answer {
        Ok(result) => {
            session.note_setting(setting, &result, client_id);
            Ok(result)
        }
        Err(fault) if fault.code == Code::AgentError && !fault.needs_authentication() => {
            session.record(
                &Entry::new(&SettingFailed { setting, message: fault.message.clone() })
                    .client(client_id.as_deref()),
            );
            Err(Fault { code: Code::InvalidSetting, ..fault })
        }
        failed => failed,
    })
}

/// The ACP request for a setting. Newer agents offer their modes and models only as config options.
pub fn request_for(setting: &Setting, state: &Object) -> (&'static str, Raw) {
    let (group, category, value) = match setting {
        Setting::Mode { mode_id } => ("modes", "mode", mode_id),
        Setting::Model { model_id } => ("models", "model", model_id),
        Setting::Config { .. } => return setting.to_request(),
    };
    let mut options = state.elements("configOptions").into_iter().map(Object::or_empty);
    let option =
        options.find(|option| !state.offers(group) && option.text("category").as_deref() == Some(category));
    match option.and_then(|option| option.text("id")) {
        Some(config_id) => Setting::Config { config_id, value: value.as_str().into() }.to_request(),
        None => setting.to_request(),
    }
}
