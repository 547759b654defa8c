//! Steering a live session over REST: its model, its clients and its queue.

use serde_json::{Value, json};

use super::support::*;
use crate::harness::{Reply, Server, blocks, reply_of, string};

fn as_client(server: &Server, id: &str, action: &str, client: &Value) -> Reply {
    server.send("POST", &format!("/session/{id}/{action}"), &[("x-qwen-client-id", &string(client))], "{}")
}

#[test]
fn a_model_is_set_by_the_agent_and_every_client_hears_how_that_went() {
    let (_world, server, puppet) = with_puppet();
    let id = server.create(json!({}));
    let (mut agent, mut events) = (puppet.started(json!({}), "a"), server.events(&id, None));
    server.act(&id, "model", json!({})).assert_refused(400, "invalid_request");
    std::thread::scope(|scope| {
        let choose = |model| {
            let (server, id) = (&server, &id);
            scope.spawn(move || server.act(id, "model", json!({ "modelId": model })))
        };
        let reply = choose("large");
        let call = agent.answer("session/set_model", json!({ "_meta": { "from": "agent" } }));
        assert_eq!(call["params"], json!({ "sessionId": "a", "modelId": "large" }));
        assert_eq!(reply.join().unwrap().ok(), json!({ "_meta": { "from": "agent" } }));
        assert_eq!(events.expect("model_switched")["data"], json!({ "sessionId": id, "modelId": "large" }));

        let reply = choose("nonesuch");
        let call = agent.expect("session/set_model");
        agent.refuse(&call, -32603, "no such model");
        reply.join().unwrap().assert_refused(400, "invalid_setting");
        let failed = events.expect("model_switch_failed")["data"].clone();
        assert_eq!(failed["requestedModelId"], "nonesuch");
        assert!(string(&failed["error"]).contains("no such model"));
    });
}

#[test]
fn the_last_client_to_detach_closes_an_idle_session() {
    let (_world, server) = with_demo();
    let made = server.post("/session", json!({})).ok();
    let id = string(&made["sessionId"]);
    let (first, second) = (&made["clientId"], &server.act(&id, "resume", json!({})).ok()["clientId"]);
    let (before, beat) = (now(), as_client(&server, &id, "heartbeat", first).ok());
    assert_eq!(pick(&beat, &["sessionId", "clientId"]), json!({ "sessionId": id, "clientId": first }));
    assert!(beat["lastSeenAt"].as_i64() >= Some(before));
    server.act(&id, "detach", json!({})).assert_refused(400, "invalid_client_id");

    assert_eq!(as_client(&server, &id, "detach", first).status, 204);
    as_client(&server, &id, "heartbeat", first).assert_refused(400, "invalid_client_id");
    assert_eq!(server.status(&id)["clientCount"], 1);
    as_client(&server, &id, "detach", second).ok();
    await_stored(&server, &id);
    server.act(&id, "heartbeat", json!({})).assert_refused(404, "session_not_found");
}

#[test]
fn a_turn_goes_on_when_its_last_client_detaches() {
    let (_world, server) = with_demo();
    let made = server.post("/session", json!({})).ok();
    let id = string(&made["sessionId"]);
    let mut events = server.prompt(&id, "/ask");
    let request = string(&events.expect("permission_request")["data"]["requestId"]);
    as_client(&server, &id, "detach", &made["clientId"]).ok();
    server.act(&id, &format!("permission/{request}"), selected("allow")).ok();
    assert_eq!(reply_of(&events.until_turn_end()), "Allowed.");
}

#[test]
fn pending_prompts_are_listed_in_order_and_can_be_withdrawn() {
    let (world, server) = with_demo();
    let id = server.create(json!({}));
    let (texts, path) = (["/wait", "/count 1", "/count 2"], format!("/session/{id}/pending-prompts"));
    let prompts = texts
        .map(|text| server.act(&id, "prompt", json!({ "prompt": blocks(text) })).ok()["promptId"].clone());
    let server = restarted(&world, server);
    let pending = || items(&server.get(&path).ok()["pendingPrompts"]).to_vec();
    assert_eq!((column(&pending(), "promptId"), column(&pending(), "text")), (json!(prompts), json!(texts)));
    assert_eq!(column(&pending(), "state"), json!(["running", "queued", "queued"]));
    assert!(pending()[0]["queuedAt"].is_i64());

    let mut events = server.events(&id, None);
    let withdraw =
        |at: usize| remove(&server, &format!("{path}/{}", string(&prompts[at]))).ok()["removed"].clone();
    assert_eq!([withdraw(1), withdraw(1), withdraw(0)], [true, false, true]);
    events.until(|event| event["type"] == "turn_complete" && event["promptId"] == prompts[2]);
    assert_eq!((&*prompts_of(&history(&server, &id)), pending()), ("/wait/count 2", vec![]));
}
