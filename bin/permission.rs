//! A permission request as a question for the user, and their answer.

use acpd_json::{Object, Raw};
use acpd_rpc::acp;
use acpd_transcript::update::preview;

pub fn title(request: &Object) -> String {
    preview(&request.object("toolCall").text("title").unwrap_or_else(|| "a tool call".into()), 2000)
}

pub fn question(request: &Object) -> String {
    let mut text = format!("[permission] {}\n", title(request));
    // Every line that the agent wrote is marked, so that none can pass for an option.
    text.extend(details(&request.object("toolCall")).lines().map(|line| format!("  | {line}\n")));
    for (number, option) in (1..).zip(request.elements("options")) {
        let name = Object::or_empty(option).text("name").unwrap_or_default();
        text.push_str(&format!("  {number}. {}\n", preview(&name, 200)));
    }
    text + "Type a number, or y or n, and Enter."
}

/// What the tool would do.
fn details(tool: &Object) -> String {
    let input = tool.object("rawInput");
    if input.is_empty() {
        return tool
            .get("rawInput")
            .filter(|input| !matches!(*input, "{}" | "null"))
            .unwrap_or_default()
            .into();
    }
    let line = |(name, json): (String, &str)| {
        let text = serde_json::from_str::<String>(json).unwrap_or_else(|_| json.into());
        format!("{name}: {}\n", text.trim_end().replace('\n', "\n    "))
    };
    input.members().map(line).collect()
}

/// The outcome that a line chooses, if it is an answer at all.
pub fn outcome(request: &Object, typed: &str) -> Option<Raw> {
    match &*typed.trim().to_lowercase() {
        "y" | "yes" => Some(acp::choose(request, "allow_once")),
        "n" | "no" => Some(acp::choose(request, "reject_once")),
        number => {
            let option = *request.elements("options").get(number.parse::<usize>().ok()?.checked_sub(1)?)?;
            Some(acp::outcome(Some(&Object::or_empty(option))))
        }
    }
}
