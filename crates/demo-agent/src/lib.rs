//! A scripted ACP agent with no model, for a first run and for tests.
//!
//! It stores nothing, so after a restart it knows only what acpd hands over.

mod script;

use std::collections::HashMap;
use std::sync::Arc;

use acpd_json::Object;
use acpd_rpc::acp::PROTOCOL_VERSION;
use acpd_rpc::frame::{self, Call};
use acpd_rpc::{Code, Fault, Frame, FrameReader, Incoming, LARGEST_INTERNAL_FRAME, Outbox, Result};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

const MODES: [&str; 2] = ["default", "plan"];

struct Agent {
    client: Outbox,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    session_id: String,
    mode: String,
    /// Every text that it has been sent.
    heard: Vec<String>,
    turn: CancellationToken,
    asked: HashMap<String, oneshot::Sender<Result<String>>>,
}

/// Serves ACP on stdio until the input ends.
pub async fn run() {
    let agent = Arc::new(Agent { client: Outbox::spawn(tokio::io::stdout(), 4).0, state: Mutex::default() });
    let mut input = FrameReader::new(tokio::io::stdin(), LARGEST_INTERNAL_FRAME);
    while let Some(Incoming::Lines(lines)) = input.read().await {
        for line in frame::lines(&lines) {
            match Frame::parse(line) {
                Ok(Frame::Call(call)) => agent.handle(&call).await,
                Ok(Frame::Response { id, outcome }) => {
                    let outcome = outcome.map(Into::into).map_err(|error| Fault::from_agent(&error));
                    agent.state.lock().asked.remove(&*id).map(|asker| asker.send(outcome));
                }
                Err(fault) => agent.client.send(frame::refuse(None, fault)).await,
            }
        }
    }
}

impl Agent {
    async fn handle(self: &Arc<Self>, call: &Call<'_>) {
        let params = call.params();
        match (call.id.as_deref(), &*call.method) {
            (None, "session/cancel") => self.state.lock().turn.cancel(),
            (None, _) => {}
            (Some(id), "session/prompt") => self.start_turn(id.to_owned(), &params),
            (Some(id), method) => {
                self.client
                    .send(frame::answer(id, self.answer(method, &params).map(|result| result.to_string())))
                    .await
            }
        }
    }

    fn answer(&self, method: &str, params: &Object) -> Result<Value> {
        let mut state = self.state.lock();
        match method {
            "initialize" => Ok(json!({
                "protocolVersion": PROTOCOL_VERSION,
                "agentInfo": { "name": "acpd-demo", "title": "Demo (scripted, no model)", "version": env!("CARGO_PKG_VERSION") },
                "agentCapabilities": { "promptCapabilities": { "image": true, "embeddedContext": true } },
                "authMethods": [],
            })),
            "session/new" => {
                *state = State {
                    session_id: format!("demo-{}", Uuid::new_v4()),
                    mode: MODES[0].into(),
                    ..State::default()
                };
                let modes = MODES.map(|mode| json!({ "id": mode, "name": mode }));
                Ok(
                    json!({ "sessionId": state.session_id, "modes": { "currentModeId": state.mode, "availableModes": modes } }),
                )
            }
            "session/set_mode" => {
                let mode = params.text("modeId").filter(|mode| MODES.contains(&mode.as_str()));
                state.mode = mode.ok_or_else(|| Fault::new(Code::InvalidRequest, "there is no such mode"))?;
                Ok(json!({}))
            }
            _ => Err(Fault::method_not_found(method)),
        }
    }

    fn start_turn(self: &Arc<Self>, id: String, params: &Object) {
        let texts: Vec<String> = params
            .elements("prompt")
            .into_iter()
            .filter_map(|block| Object::or_empty(block).text("text"))
            .collect();
        let (agent, prompt, cancelled) =
            (self.clone(), texts.last().cloned().unwrap_or_default(), CancellationToken::new());
        let mut state = self.state.lock();
        state.heard.extend(texts);
        state.turn = cancelled.clone();
        tokio::spawn(async move {
            let outcome = match cancelled.run_until_cancelled(script::play(&agent, &prompt)).await {
                Some(played) => played.map(|()| r#"{"stopReason":"end_turn"}"#),
                None => Ok(r#"{"stopReason":"cancelled"}"#),
            };
            agent.client.send(frame::answer(&id, outcome)).await;
        });
    }

    fn update_line(&self, update: Value) -> String {
        frame::notification(
            "session/update",
            &json!({ "sessionId": self.state.lock().session_id, "update": update }).to_string(),
        )
    }

    async fn update(&self, update: Value) {
        self.client.send(self.update_line(update)).await;
    }

    async fn say(&self, text: &str) {
        self.update(
            json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": text } }),
        )
        .await;
    }

    async fn ask(&self, method: &str, mut params: Value) -> Result<String> {
        let (id, (asker, answer)) = (format!("\"{}\"", Uuid::new_v4()), oneshot::channel());
        {
            let mut state = self.state.lock();
            params["sessionId"] = state.session_id.clone().into();
            state.asked.insert(id.clone(), asker);
        }
        self.client.send(frame::request(&id, method, &params.to_string())).await;
        answer.await.map_err(|error| Fault::new(Code::Internal, error))?
    }
}
