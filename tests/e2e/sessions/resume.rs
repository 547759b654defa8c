//! How a resumed session's agent gets its context back, and that the reply says so.

use serde_json::{Value, json};

use super::stage::*;
use super::support::*;
use crate::harness::{Peer, World, blocks, reply_of};

fn loads() -> Value {
    json!({ "loadSession": true })
}

fn replay(agent: &mut Peer, turns: usize) {
    for turn in 0..turns {
        let content = json!({ "type": "text", "text": format!("WORD-{turn}") });
        let update = json!({ "sessionUpdate": "user_message_chunk", "content": content });
        agent.notify("session/update", json!({ "sessionId": "theirs", "update": update }));
        agent.say("theirs", &turn.to_string());
    }
}

#[test]
fn history_that_an_agent_replays_on_load_is_never_stored_or_shown_twice() {
    let stage = Stage::new();
    let (id, mut agent) = stage.session(loads());
    stage.play(&id, &mut agent, "WORD-0", "0");
    for turn in 1..=3 {
        stage.server.close(&id);
        let (loaded, mut agent) = stage.act(&id, "load", json!({}), |puppet| {
            let mut agent = puppet.initialized(loads());
            let load = agent.expect("session/load");
            assert_eq!(load["params"]["sessionId"], "theirs");
            replay(&mut agent, turn);
            agent.respond(&load, json!({}));
            agent
        });
        assert_eq!(loaded["contextRestored"], "native");
        assert_eq!(reply_of(items(&loaded["compactedReplay"])), "0123"[..turn]);
        let text = format!("WORD-{turn}");
        let (prompt, events) = stage.play(&id, &mut agent, &text, &turn.to_string());
        assert_eq!((&prompt["prompt"], reply_of(&events)), (&blocks(&text), turn.to_string()));
    }
    let streamed = stage.server.events(&id, Some(0)).until(|event| event["type"] == "replay_complete");
    for view in [streamed, history(&stage.server, &id), stage.world.records(&id)] {
        assert_eq!((words(&prompts_of(&view)), reply_of(&view)), ("0123".into(), "0123".into()));
    }
}

#[test]
fn an_agent_that_can_resume_is_not_asked_to_load() {
    let stage = Stage::new();
    let both = json!({ "loadSession": true, "sessionCapabilities": { "resume": {} } });
    let (id, mut agent) = stage.session(both.clone());
    stage.play(&id, &mut agent, "hello", "hi");
    stage.server.close(&id);
    let (resumed, (_agent, params)) = stage.act(&id, "resume", json!({}), |puppet| {
        let mut agent = puppet.initialized(both);
        let params = answer_next(&mut agent, "session/resume", json!({}));
        (agent, params)
    });
    assert_eq!(params, json!({ "sessionId": "theirs", "cwd": stage.world.workspace, "mcpServers": [] }));
    let expected = json!({ "contextRestored": "native", "attached": false });
    assert_eq!(pick(&resumed, &["contextRestored", "attached", "compactedReplay", "liveJournal"]), expected);
}

#[test]
fn an_agent_whose_load_fails_or_that_has_none_gets_the_mode_and_then_the_history() {
    let stage = Stage::new();
    let (mut editor, mut agent, id) = stage.editor("acp", json!({}));
    stage.play(&id, &mut agent, "The code word is WORD-a", "Noted: WORD-b");
    let set = editor.request("session/set_mode", json!({ "sessionId": id, "modeId": "plan" }));
    agent.answer("session/set_mode", json!({}));
    result(&mut editor, set);
    drop(editor);

    for (capabilities, known) in [(loads(), "abx"), (json!({}), "abxyx")] {
        stage.server.close(&id);
        let (resumed, mut agent) = stage.act(&id, "resume", json!({}), |puppet| {
            let mut agent = puppet.initialized(capabilities.clone());
            if capabilities == loads() {
                let load = agent.expect("session/load");
                agent.refuse(&load, -32603, "the store is gone");
            }
            answer_next(&mut agent, "session/new", json!({ "sessionId": known }));
            let mode = answer_next(&mut agent, "session/set_mode", json!({}));
            assert_eq!(mode, json!({ "sessionId": known, "modeId": "plan" }));
            agent
        });
        assert_eq!(resumed["contextRestored"], "replayed");
        let (prompt, events) = stage.play(&id, &mut agent, "WORD-x", "WORD-y");
        assert_eq!(words(&prompt["prompt"].to_string()), known);
        assert_eq!(prompts_of(&events), "WORD-x", "the handed-over history is not the user's message");
    }
}

#[test]
fn model_and_options_are_set_again_and_one_that_is_refused_does_not_block_the_prompt() {
    let stage = Stage::new();
    let (mut editor, mut agent, id) = stage.editor("acp", json!({}));
    let (model, effort) = (json!({ "modelId": "large" }), json!({ "configId": "effort", "value": "high" }));
    for (method, params) in [
        ("session/set_model", json!({ "modelId": "small" })),
        ("session/set_model", model.clone()),
        ("session/set_config_option", effort.clone()),
    ] {
        let set = editor.request(method, merged(params, json!({ "sessionId": id })));
        agent.answer(method, json!({}));
        result(&mut editor, set);
    }
    drop(agent);
    stage.server.events(&id, Some(0)).expect("agent_failed");

    let mut events = stage.server.prompt(&id, "hello");
    let mut agent = stage.puppet.started(json!({}), "new");
    let refused = agent.next();
    assert_eq!(refused["params"], merged(model, json!({ "sessionId": "new" })));
    agent.refuse(&refused, -32602, "no such model");
    let set = answer_next(&mut agent, "session/set_config_option", json!({}));
    assert_eq!(set, merged(effort, json!({ "sessionId": "new" })));
    finish_turn(&mut agent, "hi");
    assert_eq!(events.expect("model_switch_failed")["data"]["requestedModelId"], "large");
    assert_eq!(reply_of(&events.until_turn_end()), "hi");
}

#[test]
fn the_history_is_handed_over_once_unless_its_turn_broke_off() {
    let stage = Stage::new();
    let (id, mut agent) = stage.session(json!({}));
    stage.play(&id, &mut agent, "WORD-a", "ok");
    stage.server.close(&id);
    let (_, mut agent) = stage.act(&id, "resume", json!({}), |puppet| puppet.started(json!({}), "new"));
    let mut events = stage.server.prompt(&id, "WORD-b");
    let prompt = agent.expect("session/prompt");
    agent.refuse(&prompt, -32603, "rate limited");
    events.expect("turn_error");
    for (text, sent) in [("WORD-c", "abc"), ("WORD-d", "d")] {
        assert_eq!(words(&stage.play(&id, &mut agent, text, "ok").0.to_string()), sent);
    }
}

#[test]
fn a_session_with_no_turn_says_that_there_was_nothing_to_restore() {
    let world = World::new();
    let server = world.serve();
    let id = server.create(json!({}));
    server.close(&id);
    assert_eq!(server.act(&id, "resume", json!({})).ok()["contextRestored"], "none");
}

#[test]
fn a_conversation_outlives_every_process() {
    let world = World::new();
    let server = world.serve();
    let id = server.create(json!({}));
    server.turn(&id, "/count 1 WORD-a");
    server.turn(&id, "/count 1 WORD-b");
    world.kill_all();

    let server = world.serve();
    assert_eq!(server.act(&id, "resume", json!({})).ok()["contextRestored"], "replayed");
    assert_eq!(words(&reply_of(&server.turn(&id, "/recall"))), "ab");
}
