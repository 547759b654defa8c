//! Prompts, their queue, cancels and permission votes over REST.

use serde_json::{Value, json};

use super::stage::*;
use super::support::*;
use crate::harness::{Server, World, blocks, reply_of, string};

fn queue(server: &Server, id: &str, text: &str) -> Value {
    let reply = server.act(id, "prompt", json!({ "prompt": blocks(text) }));
    assert_eq!(reply.status, 202, "{}", reply.text);
    reply.json()["promptId"].clone()
}

#[test]
fn a_turn_is_the_echoed_prompt_then_the_reply_then_its_end() {
    let world = World::new();
    let server = world.serve();
    let id = server.create(json!({}));
    let accepted = server.act(&id, "prompt", json!({ "prompt": blocks("/count 2") })).ok();
    let mut stream = server.events(&id, accepted["lastEventId"].as_u64());
    assert_eq!(stream.headers["x-qwen-event-epoch"], string(&accepted["eventEpoch"]));
    let events = stream.until_turn_end();
    let updates = of_type(&events, "session_update");
    let kinds: Vec<_> = updates.iter().map(|event| &event["data"]["update"]["sessionUpdate"]).collect();
    assert_eq!(kinds, ["user_message_chunk", "agent_message_chunk", "agent_message_chunk"]);
    for event in updates.into_iter().chain([last(&events)]) {
        assert_eq!((&event["v"], &event["data"]["sessionId"]), (&json!(1), &json!(id)));
        assert_eq!(event["promptId"], accepted["promptId"]);
        assert!(event["_meta"]["serverTimestamp"].is_u64());
    }
    assert_eq!(
        pick(&last(&events)["data"], &["promptId", "stopReason"]),
        json!({ "promptId": accepted["promptId"], "stopReason": "end_turn" })
    );
}

#[test]
fn a_bad_prompt_is_refused_and_never_stored() {
    let world = World::new();
    let server = world.serve();
    let id = server.create(json!({}));
    server.act(&id, "prompt", json!({})).assert_refused(400, "invalid_prompt");
    let bad = json!([null, "hello", [], ["hello"], [{}], [{ "type": "text" }], [{ "type": "text", "text": 7 }], { "type": "text", "text": "x" }]);
    for prompt in items(&bad) {
        server.act(&id, "prompt", json!({ "prompt": prompt })).assert_refused(400, "invalid_prompt");
    }
    assert!(history(&server, &id).is_empty());
}

#[test]
fn a_prompt_laid_out_over_several_lines_stays_one_record() {
    let world = World::new();
    let server = world.serve();
    let id = server.create(json!({}));
    let body = format!("{:#}", json!({ "prompt": blocks("two\nlines\u{2028}") })).replace('\n', "\r\n");
    let accepted = server.send("POST", &format!("/session/{id}/prompt"), &[], &body).ok();
    let events = server.events(&id, accepted["lastEventId"].as_u64()).until_turn_end();
    assert_eq!([prompts_of(&events), prompts_of(&world.records(&id))], ["two\nlines\u{2028}"; 2]);
}

#[test]
fn prompts_run_one_at_a_time_in_the_order_they_came() {
    let stage = Stage::new();
    let id = stage.server.create(json!({}));
    let mut stream = stage.server.events(&id, None);
    // The agent has not even started yet.
    let prompts = ["a", "b", "c"].map(|text| queue(&stage.server, &id, text));
    let mut agent = stage.puppet.started(json!({}), "theirs");
    let mut events = Vec::new();
    for (text, prompt_id) in ["a", "b", "c"].into_iter().zip(&prompts) {
        assert_eq!(finish_turn(&mut agent, &text.to_uppercase())["prompt"], blocks(text));
        let turn = stream.until_turn_end();
        assert_eq!((prompts_of(&turn), reply_of(&turn)), (text.into(), text.to_uppercase()));
        assert_eq!(&last(&turn)["promptId"], prompt_id);
        events.extend(turn);
    }
    for kind in ["pending_prompt_added", "pending_prompt_started", "pending_prompt_completed"] {
        let waited: Vec<_> =
            of_type(&events, kind).iter().map(|event| event["data"]["promptId"].clone()).collect();
        assert_eq!(waited, prompts[1..], "{kind}");
    }
    assert_eq!(stage.server.status(&id)["hasActivePrompt"], false);
}

#[test]
fn a_cancel_ends_the_running_turn_only() {
    let stage = Stage::new();
    let (id, mut agent) = stage.session(json!({}));
    assert_eq!(stage.server.act(&id, "cancel", json!({})).status, 204);
    let mut events = stage.server.prompt(&id, "first");
    let prompt = agent.next();
    assert_eq!(prompt["method"], "session/prompt", "an idle cancel does not reach the agent");
    queue(&stage.server, &id, "second");
    assert_eq!(stage.server.act(&id, "cancel", json!({})).status, 204);
    assert_eq!(
        agent.next(),
        json!({ "jsonrpc": "2.0", "method": "session/cancel", "params": { "sessionId": "theirs" } })
    );
    agent.say("theirs", "stopping");
    agent.respond(&prompt, json!({ "stopReason": "cancelled" }));

    let first = events.until_turn_end();
    assert_eq!((of_type(&first, "prompt_cancelled").len(), reply_of(&first)), (1, "stopping".into()));
    assert_eq!(last(&first)["data"]["stopReason"], "cancelled");
    assert_eq!(finish_turn(&mut agent, "done")["prompt"], blocks("second"));
    assert_eq!(last(&events.until_turn_end())["data"]["stopReason"], "end_turn");
}

#[test]
fn a_prompt_cancelled_before_the_agent_is_up_never_reaches_it() {
    let stage = Stage::new();
    let id = stage.server.create(json!({}));
    let mut events = stage.server.prompt(&id, "WORD-a");
    let mut agent = stage.puppet.initialized(json!({}));
    let new = agent.expect("session/new");
    stage.server.act(&id, "cancel", json!({})).ok();
    assert_eq!(last(&events.until_turn_end())["data"]["stopReason"], "cancelled");
    agent.respond(&new, json!({ "sessionId": "theirs" }));
    assert_eq!(stage.play(&id, &mut agent, "WORD-b", "ok").0["prompt"], blocks("WORD-b"));
}

#[test]
fn the_first_valid_vote_wins() {
    let world = World::new();
    let server = world.serve();
    let id = server.create(json!({}));
    let mut events = server.prompt(&id, "/ask");
    let asked = events.expect("permission_request")["data"].clone();
    assert_eq!(
        [&asked["toolCall"]["title"], &asked["options"][0]["optionId"]],
        ["Pretend to edit notes.txt", "allow"]
    );
    let waiting = || pick(&server.status(&id), &["isWaitingForPermission", "pendingInteractionCount"]);
    assert_eq!(waiting(), json!({ "isWaitingForPermission": true, "pendingInteractionCount": 1 }));
    assert_eq!(server.events(&id, None).next().unwrap()["data"], asked, "a new reader hears of it too");

    let vote = |body| server.act(&id, &format!("permission/{}", string(&asked["requestId"])), body);
    vote(selected("maybe")).assert_refused(400, "invalid_option_id");
    for bad in [json!({}), json!({ "outcome": "allow" }), json!({ "outcome": { "outcome": "selected" } })] {
        vote(bad).assert_refused(400, "invalid_request");
    }
    server.act(&id, "permission/unknown", selected("allow")).assert_refused(404, "permission_not_found");
    assert_eq!(vote(selected("reject")).ok(), json!({}));
    let rest = events.until_turn_end();
    assert_eq!(of_type(&rest, "permission_resolved")[0]["data"]["outcome"], selected("reject")["outcome"]);
    assert_eq!(reply_of(&rest), "Not allowed.");

    vote(selected("allow")).assert_refused(404, "permission_already_resolved");
    assert_eq!(
        events.expect("permission_already_resolved")["data"]["outcome"],
        selected("reject")["outcome"]
    );
    assert_eq!(waiting(), json!({ "isWaitingForPermission": false, "pendingInteractionCount": 0 }));
}

#[test]
fn a_vote_reaches_the_agent_as_it_was_given() {
    let stage = Stage::new();
    let (id, mut agent) = stage.session(json!({}));
    let mut events = stage.server.prompt(&id, "go");
    agent.expect("session/prompt");
    for vote in [selected("yes"), json!({ "outcome": { "outcome": "cancelled" } })] {
        let params = json!({ "sessionId": "theirs", "toolCall": {}, "options": [{ "optionId": "yes" }] });
        let request = agent.request("session/request_permission", params);
        let asked = string(&events.expect("permission_request")["data"]["requestId"]);
        stage.server.act(&id, &format!("permission/{asked}"), vote.clone()).ok();
        assert_eq!(result(&mut agent, request), vote);
    }
}

#[test]
fn an_agents_error_ends_the_turn_and_the_next_turn_clears_it() {
    let world = World::new();
    let server = world.serve();
    let id = server.create(json!({}));
    let error = server.prompt(&id, "/fail").expect("turn_error")["data"].clone();
    let expected = json!({ "code": "agent_error", "message": "the demo agent failed, as asked" });
    assert_eq!(pick(&error, &["code", "message"]), expected);
    assert_eq!(server.status(&id)["turnError"], expected);
    server.turn(&id, "hello");
    assert_eq!(pick(&server.status(&id), &["hasTurnError", "turnError"]), json!({ "hasTurnError": false }));
}
