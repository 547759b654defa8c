//! The agent's mode, model, options and cost, each written where it changes.

use std::collections::BTreeMap;

use acpd_json::parsed::{elements, pick, text};

use crate::clean::is_large;
use crate::out::{Head, Origin, Out};

#[derive(Default)]
pub struct Settings {
    now: Values,
    written: Values,
    cost: String,
}

/// All as JSON.
#[derive(Clone, Default, PartialEq)]
struct Values {
    mode: Option<String>,
    model: Option<String>,
    effort: Option<String>,
    /// Each option's category and value, by its id.
    options: BTreeMap<String, (String, String)>,
}

impl Settings {
    /// `state` is how a new agent process described its session.
    pub fn start(&mut self, out: &mut Out, state: &str, at: Origin) {
        let [modes, models, options] =
            pick(state, ["modes", "models", "configOptions"]).map(Option::unwrap_or_default);
        self.now = Values::default();
        self.now.read_options(options);
        set(&mut self.now.mode, pick(modes, ["currentModeId"])[0]);
        set(&mut self.now.model, pick(models, ["currentModelId"])[0]);
        self.write(out, Head::new("session_info", at, None).suffixed("settings"));
    }

    pub fn read_update(&mut self, out: &mut Out, update: &str, at: Origin) {
        let [mode, options] = pick(update, ["currentModeId", "configOptions"]);
        options.inspect(|options| self.now.read_options(options));
        set(&mut self.now.mode, mode);
        self.write(out, Head::new("session_info", at, None));
    }

    /// `data` is that of a `setting_changed`.
    pub fn change(&mut self, out: &mut Out, data: &str, at: Origin) {
        let setting = pick(data, ["setting"])[0].unwrap_or_default();
        let [mode, model, id, value] = pick(setting, ["modeId", "modelId", "configId", "value"]);
        set(&mut self.now.mode, mode);
        set(&mut self.now.model, model);
        if let Some((id, value)) = id.zip(value) {
            let (category, _) = self.now.options.remove(id).unwrap_or_default();
            self.now.set_option(id, &category, value);
        }
        self.write(out, Head::new("session_info", at, None));
    }

    /// Says whether it has the shape of a cost.
    pub fn read_cost(&mut self, out: &mut Out, cost: &str, at: Origin) -> bool {
        let [Some(amount), Some(currency)] = pick(cost, ["amount", "currency"]) else { return false };
        let is_code = text(currency)
            .is_some_and(|code| code.len() == 3 && code.bytes().all(|b| b.is_ascii_uppercase()));
        if !is_code || amount.parse::<f64>().is_err() || is_large(amount) {
            return false;
        }
        let cost = format!(r#"{{"amount":{amount},"currency":{currency}}}"#);
        if cost != self.cost {
            out.record(Head::new("session_info", at, None), |out| out.json("cost", &cost), |_| {});
            self.cost = cost;
        }
        true
    }

    fn write(&mut self, out: &mut Out, head: Head) {
        if self.now == self.written {
            return;
        }
        let (now, before) = (&self.now, std::mem::replace(&mut self.written, self.now.clone()));
        // A reader keeps a field that is left out, so one that is no longer known must be cleared.
        let replace = |out: &mut Out, name: &str, value: Option<&str>| {
            let length = out.text.len();
            out.label(name, value);
            if out.text.len() == length {
                out.json(name, "null");
            }
        };
        let core = |out: &mut Out| {
            out.object("agentSettings", |out| {
                if now.mode != before.mode {
                    replace(out, "mode", now.mode.as_deref());
                }
                if now.effort != before.effort {
                    out.object("modelSettings", |out| replace(out, "reasoningEffort", now.effort.as_deref()));
                }
            });
        };
        out.record(head, core, |out| {
            out.label("model", now.model.as_deref());
            let options =
                now.options.iter().map(|(id, (_, value))| format!(r#"{{"name":{id},"value":{value}}}"#));
            out.value("options", (!now.options.is_empty()).then(|| acpd_json::array(options)).as_deref());
        });
    }
}

impl Values {
    fn read_options(&mut self, options: &str) {
        self.options.clear();
        self.effort = None;
        for option in elements(options) {
            if let [Some(id), category, Some(value)] = pick(option, ["id", "category", "currentValue"]) {
                self.set_option(id, category.unwrap_or_default(), value);
            }
        }
    }

    fn set_option(&mut self, id: &str, category: &str, value: &str) {
        match category.trim_matches('"') {
            "mode" => set(&mut self.mode, Some(value)),
            "model" => set(&mut self.model, Some(value)),
            "thought_level" => set(&mut self.effort, Some(value)),
            _ => {}
        }
        self.options.insert(id.to_owned(), (category.to_owned(), value.to_owned()));
    }
}

fn set(kept: &mut Option<String>, new: Option<&str>) {
    *kept = new.filter(|json| json.starts_with('"')).map(str::to_owned).or(kept.take());
}
