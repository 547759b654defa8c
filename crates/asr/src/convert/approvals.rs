//! Joins a request for permission to its answer.

use std::collections::VecDeque;

use acpd_json::parsed::{elements, pick, text};

use crate::out::{Head, Origin, Out};

/// A request that a crash left open may never be answered.
const MOST_OPEN: usize = 1024;

#[derive(Default)]
pub struct Approvals(VecDeque<Request>);

#[derive(Default)]
struct Request {
    id: Option<String>,
    call_id: Option<String>,
    turn: Option<String>,
    title: Option<String>,
    options: String,
}

impl Approvals {
    pub fn ask(&mut self, data: &str, call_id: Option<String>, turn: Option<&str>) {
        let [id, call, options] = pick(data, ["requestId", "toolCall", "options"]);
        let [title] = pick(call.unwrap_or_default(), ["title"]);
        let [id, turn, title] = [id, turn, title].map(|text| text.map(str::to_owned));
        if self.0.len() == MOST_OPEN {
            self.0.pop_front();
        }
        self.0.push_back(Request {
            id,
            call_id,
            turn,
            title,
            options: options.unwrap_or_default().to_owned(),
        });
    }

    pub fn resolve(&mut self, out: &mut Out, data: &str, at: Origin) {
        let [id, outcome] = pick(data, ["requestId", "outcome"]);
        let asked = self.0.iter().position(|request| request.id.as_deref() == id);
        let request = asked.and_then(|asked| self.0.remove(asked)).unwrap_or_default();
        let [kind, chosen] =
            pick(outcome.unwrap_or_default(), ["outcome", "optionId"]).map(|json| text(json?));
        let is_chosen =
            |option: &&str| chosen.is_some() && pick(option, ["optionId"])[0].and_then(text) == chosen;
        let option = elements(&request.options).find(is_chosen);
        // ACP does not say how long "always" lasts, or who answered.
        let (decision, scope) = match (kind.as_deref(), option.and_then(|option| pick(option, ["kind"])[0])) {
            (Some("cancelled"), _) => ("cancelled", None),
            (Some("selected"), Some(r#""allow_once""#)) => ("approved", Some("once")),
            (Some("selected"), Some(r#""allow_always""#)) => ("approved", None),
            (Some("selected"), Some(r#""reject_once""#)) => ("denied", Some("once")),
            (Some("selected"), Some(r#""reject_always""#)) => ("denied", None),
            _ => ("_unknown", None),
        };
        let native =
            format!(r#"{{"option":{},"outcome":{}}}"#, option.unwrap_or("null"), outcome.unwrap_or("null"));
        let (call_id, title) = (request.call_id.as_deref(), request.title.as_deref());
        let core = |out: &mut Out| {
            match call_id {
                Some(call_id) => out.json("callId", call_id),
                None => out.string("subject", title),
            }
            out.word("decision", decision);
            scope.inspect(|scope| out.word("scope", scope));
            out.value("native", Some(&native));
        };
        let head = Head::new("approval", at, request.turn.as_deref());
        out.record(head, core, |out| out.value("title", title.filter(|_| call_id.is_some())));
    }
}
