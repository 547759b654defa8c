//! What a new user does first.

use serde_json::json;

use crate::harness::{Puppet, World, reply_of};

#[test]
fn the_demo_agent_answers_and_the_session_is_kept() {
    let world = World::new();
    assert!(world.stdout(&["run", "--agent", "demo", "hello"]).contains("no model. You said: hello"));
    world.stdout(&["stop"]);
    assert_eq!(world.json(&["sessions", "list"])[0]["displayName"], "hello");
}

#[test]
fn any_command_can_be_the_agent() {
    let world = World::new();
    let puppet = Puppet::new(&world);
    let server = world.serve_with(&["--agent-command", &puppet.command]);
    let id = server.create(json!({}));
    let (mut agent, mut events) = (puppet.started(json!({}), "theirs"), server.prompt(&id, "hello"));
    let prompt = agent.expect("session/prompt");
    agent.say("theirs", "hi");
    agent.respond(&prompt, json!({ "stopReason": "end_turn" }));
    assert_eq!((reply_of(&events.until_turn_end()), &agent.session), ("hi".into(), &id));
}
