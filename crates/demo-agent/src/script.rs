//! What the demo agent does with each prompt.

use std::time::Duration;

use acpd_json::Object;
use acpd_rpc::acp::REQUEST_PERMISSION;
use acpd_rpc::{Code, Fault, Result};
use serde_json::json;
use uuid::Uuid;

use crate::Agent;

const HELP: &str = "It also knows:
  /recall            repeat all that it has been told, which shows what a resume or a branch restored
  /ask               ask for permission to run a pretend tool
  /count N [MS]      count to N, one chunk each, MS milliseconds apart
  /wait              work until cancelled
  /mode              name its mode
  /fail              fail the turn
";

pub async fn play(agent: &Agent, prompt: &str) -> Result<()> {
    let words: Vec<&str> = prompt.split_whitespace().take(3).collect();
    let number = |at: usize| words.get(at).and_then(|word| word.parse::<u64>().ok());
    match words.first().copied().unwrap_or_default() {
        "/recall" => {
            let heard = agent.state.lock().heard.join("\n");
            agent.say(&format!("So far I have been told:\n{heard}\n")).await;
        }
        "/ask" => use_tool(agent).await?,
        "/count" => {
            for count in 1..=number(1).unwrap_or(10) {
                agent.say(&format!("{count} ")).await;
                if let Some(pause) = number(2) {
                    tokio::time::sleep(Duration::from_millis(pause)).await;
                }
            }
        }
        "/wait" => {
            agent.say("Working until cancelled.").await;
            std::future::pending().await
        }
        "/mode" => {
            let mode = agent.state.lock().mode.clone();
            agent.say(&mode).await;
        }
        "/fail" => return Err(Fault::new(Code::Internal, "the demo agent failed, as asked")),
        _ => {
            let said: String = prompt.chars().take(200).collect();
            agent
                .say(&format!("This is acpd's demo agent: a script, with no model. You said: {said}\n"))
                .await;
            if agent.state.lock().heard.len() == 1 {
                agent.say(HELP).await;
            }
        }
    }
    Ok(())
}

async fn use_tool(agent: &Agent) -> Result<()> {
    let (id, title) = (Uuid::new_v4(), "Pretend to edit notes.txt");
    agent.update(json!({ "sessionUpdate": "tool_call", "toolCallId": id, "title": title, "kind": "edit", "status": "pending" })).await;
    let options = json!([
        { "optionId": "allow", "name": "Allow", "kind": "allow_once" },
        { "optionId": "reject", "name": "Reject", "kind": "reject_once" },
    ]);
    let answer = agent
        .ask(
            REQUEST_PERMISSION,
            json!({ "toolCall": { "toolCallId": id, "title": title }, "options": options }),
        )
        .await?;
    let is_allowed = Object::or_empty(&answer).object("outcome").text("optionId").as_deref() == Some("allow");
    let (status, verdict) = if is_allowed { ("completed", "Allowed.") } else { ("failed", "Not allowed.") };
    agent.update(json!({ "sessionUpdate": "tool_call_update", "toolCallId": id, "status": status })).await;
    agent.say(verdict).await;
    Ok(())
}
