//! An agent's own fork is used only where it gives exactly the history up to the point.

use serde_json::{Value, json};

use super::sleep::sleeps;
use super::stage::*;
use super::support::*;
use crate::harness::{Peer, Puppet, string};

fn forks() -> Value {
    json!({ "sessionCapabilities": { "fork": {}, "resume": {} } })
}

/// The agent's next process, once it has answered this method and no other, and the params that it got.
fn opens_with(puppet: &Puppet, method: &str) -> (Peer, Value) {
    let mut agent = puppet.initialized(forks());
    let params = answer_next(&mut agent, method, json!({ "sessionId": "branch" }));
    (agent, params)
}

/// A parent with one turn, its agent, and a stored branch at that turn.
fn parent_and_branch(stage: &Stage) -> (String, Peer, String) {
    let (id, mut agent) = stage.session(forks());
    let (_, events) = stage.play(&id, &mut agent, "WORD-1", "ok");
    let child = branch(&stage.server, &id, json!({ "atRecordId": checkpoint(&events) }));
    (id, agent, child)
}

/// Checks what the reply said of the context, and the words that the next prompt carries.
#[track_caller]
fn assert_restored(stage: &Stage, reply: &Value, agent: &mut Peer, how: &str, sent: &str) {
    assert_eq!(reply["contextRestored"], how);
    let (prompt, _) = stage.play(&string(&reply["sessionId"]), agent, "WORD-b", "ok");
    assert_eq!((&prompt["sessionId"], words(&prompt.to_string())), (&json!("branch"), sent.into()));
}

#[test]
fn a_branch_at_the_head_is_forked_by_the_agent_and_then_resumes_its_own_session() {
    let stage = Stage::new();
    let (id, mut agent) = stage.session(forks());
    stage.play(&id, &mut agent, "WORD-1", "ok");
    let (reply, (mut forked, params)) =
        stage.act(&id, "branch", json!({}), |puppet| opens_with(puppet, "session/fork"));
    assert_eq!(params, json!({ "sessionId": "theirs", "cwd": stage.world.workspace, "mcpServers": [] }));
    // The parent may move on, and this fork could then not be made again.
    assert!(!sleeps(&stage.world, &string(&reply["sessionId"])));
    assert_restored(&stage, &reply, &mut forked, "native", "b");

    let child = string(&reply["sessionId"]);
    stage.server.close(&child);
    let (_, (_, params)) =
        stage.act(&child, "resume", json!({}), |puppet| opens_with(puppet, "session/resume"));
    assert_eq!(params["sessionId"], "branch");
}

#[test]
fn a_branch_at_an_earlier_turn_is_forked_at_the_agents_cursor() {
    let stage = Stage::new();
    let (id, mut agent) = stage.session(forks());
    let points = ["1", "2"].map(|turn| {
        let mut events = stage.server.prompt(&id, &format!("WORD-{turn}"));
        let prompt = agent.expect("session/prompt");
        agent.say("theirs", "ok");
        let update = json!({
            "sessionUpdate": "cursor_update",
            "cursorId": format!("after-{turn}"),
            "anchor": { "position": "after" },
            "capabilities": { "fork": {} },
        });
        agent.notify("session/update", json!({ "sessionId": "theirs", "update": update }));
        agent.respond(&prompt, json!({ "stopReason": "end_turn" }));
        checkpoint(&events.until_turn_end())
    });
    let child = branch(&stage.server, &id, json!({ "atRecordId": points[0] }));
    let (reply, (forked, params)) =
        stage.act(&child, "load", json!({}), |puppet| opens_with(puppet, "session/fork"));
    assert_eq!([&params["sessionId"], &params["cursorId"]], ["theirs", "after-1"]);
    // With no turn of its own it loses nothing by sleep: it is forked at the same cursor again.
    assert!(sleeps(&stage.world, &child));
    drop(forked);
    let (_, (mut forked, again)) =
        stage.act(&child, "load", json!({}), |puppet| opens_with(puppet, "session/fork"));
    assert_eq!(again, params);
    assert_restored(&stage, &reply, &mut forked, "native", "b");
}

#[test]
fn with_no_cursor_a_parent_that_moved_on_is_not_forked() {
    for is_deleted in [false, true] {
        let stage = Stage::new();
        let (id, mut agent, child) = parent_and_branch(&stage);
        stage.play(&id, &mut agent, "WORD-2", "ok");
        if is_deleted {
            delete(&stage.server, &id);
        }
        let (reply, (mut fresh, _)) =
            stage.act(&child, "resume", json!({}), |puppet| opens_with(puppet, "session/new"));
        assert_restored(&stage, &reply, &mut fresh, "replayed", "1b");
    }
}

#[test]
fn a_fork_is_dropped_if_the_parent_moves_on_while_the_agent_makes_it() {
    let stage = Stage::new();
    let (id, mut agent, child) = parent_and_branch(&stage);
    let (reply, mut fresh) = stage.act(&child, "resume", json!({}), |puppet| {
        let mut fresh = puppet.initialized(forks());
        let fork = fresh.expect("session/fork");
        stage.play(&id, &mut agent, "WORD-2", "ok");
        fresh.respond(&fork, json!({ "sessionId": "too-late" }));
        answer_next(&mut fresh, "session/new", json!({ "sessionId": "branch" }));
        fresh
    });
    assert_restored(&stage, &reply, &mut fresh, "replayed", "1b");
}

#[test]
fn a_fork_that_fails_falls_back_to_the_history_as_text() {
    let stage = Stage::new();
    let (_, _agent, child) = parent_and_branch(&stage);
    let (reply, mut fresh) = stage.act(&child, "resume", json!({}), |puppet| {
        let mut fresh = puppet.initialized(forks());
        let fork = fresh.expect("session/fork");
        fresh.refuse(&fork, -32603, "no such session");
        answer_next(&mut fresh, "session/new", json!({ "sessionId": "branch" }));
        fresh
    });
    assert_restored(&stage, &reply, &mut fresh, "replayed", "1b");
}

#[test]
fn a_branch_has_the_mode_of_its_point_and_not_a_later_one() {
    let stage = Stage::new();
    let (id, mut agent) = stage.session(json!({}));
    let points = ["plan", "yolo"].map(|mode| {
        let update = json!({ "sessionUpdate": "current_mode_update", "currentModeId": mode });
        agent.notify("session/update", json!({ "sessionId": "theirs", "update": update }));
        checkpoint(&stage.play(&id, &mut agent, "go", "ok").1)
    });
    let child = branch(&stage.server, &id, json!({ "atRecordId": points[0] }));
    let (_, mode) = stage.act(&child, "resume", json!({}), |puppet| {
        let mut fresh = puppet.started(json!({}), "branch");
        (answer_next(&mut fresh, "session/set_mode", json!({})), fresh)
    });
    assert_eq!(mode.0["modeId"], "plan");
}
