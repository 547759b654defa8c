//! A permission request as a question for the user, and their answer.

use acpd_json::{Object, Raw};
use acpd_rpc::acp;
use acpd_supervisor::export::result_text;
use acpd_transcript::tool::Tool;
use acpd_transcript::update::preview;

pub fn title(tool: &Tool) -> String {
    preview(tool.title.as_deref().unwrap_or("a tool call"), 2000)
}

pub fn question(request: &Object, tool: &Tool) -> String {
    let mut text = format!("[permission] {}\n", title(tool));
    let details = tool.input.as_deref().map(input_text).into_iter();
    for detail in details.chain(tool.results.iter().map(|result| result_text(result))) {
        // Every line that the agent wrote is marked, so that none can pass for an option.
        text.extend(detail.lines().map(|line| format!("  | {line}\n")));
    }
    for (number, option) in (1..).zip(request.elements("options")) {
        let name = Object::or_empty(option).text("name").unwrap_or_default();
        text.push_str(&format!("  {number}. {}\n", preview(&name, 200)));
    }
    text + "Type a number, or y or n, and Enter."
}

/// A line for each member, with strings unescaped.
fn input_text(json: &str) -> String {
    let input = Object::or_empty(json);
    if input.is_empty() {
        return json.into();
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
