//! Turns outlive their client and their supervisor, and are closed once if their child dies.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::support::*;
use crate::harness::{Puppet, World, blocks, eventually, reply_of, signal, string};

#[test]
fn a_turn_outlives_its_editor_and_the_next_sees_all_of_it_once() {
    let world = World::new();
    let puppet = Puppet::new(&world);
    let mut editor = world.peer(&["acp", "--agent-command", &puppet.command]);
    let new = editor.request("session/new", json!({ "cwd": world.workspace, "mcpServers": [] }));
    let mut agent = puppet.started(json!({}), THEIRS);
    let id = string(&editor.until_answer(new).pop().unwrap()["result"]["sessionId"]);
    editor.prompt(&id, "count");
    let prompt = agent.expect("session/prompt");
    (1..=100).for_each(|number| agent.say(THEIRS, &format!("{number} ")));
    editor.until(|frame| frame["params"]["update"]["content"]["text"] == "100 ");
    drop(editor);

    (101..=500).for_each(|number| agent.say(THEIRS, &format!("{number} ")));
    let (mut editor, mut seen) = loaded(&world, &id);
    (501..=1000).for_each(|number| agent.say(THEIRS, &format!("{number} ")));
    agent.respond(&prompt, json!({ "stopReason": "end_turn" }));
    let next = editor.prompt(&id, "next");
    let heard = agent.next();
    assert_eq!(last_text(&heard), "next", "no cancel came first");
    agent.respond(&heard, json!({ "stopReason": "end_turn" }));
    seen.extend(editor.until_answer(next));
    assert_eq!(reply_of(&seen), counted(1..=1000));
}

#[test]
fn a_child_finishes_its_turn_and_its_queue_however_the_supervisor_ends() {
    for end in [Signal::KILL, Signal::TERM, Signal::HUP] {
        let world = World::new();
        let (stage, server) = Stage::new(&world);
        let mut turn = stage.turn(&server);
        server.act(&turn.id, "prompt", json!({ "prompt": blocks("queued") })).ok();
        turn.say("before ");
        let mut seen = turn.events.until(|event| reply_of(std::slice::from_ref(event)) == "before ");
        signal(server.pid, end);
        assert_eq!(server.wait().success(), end != Signal::KILL);

        turn.say("during ");
        turn.finish();
        turn.prompt = turn.agent.next();
        assert_eq!(last_text(&turn.prompt), "queued");
        turn.say("after");
        turn.finish();
        let server = stage.serve(&world);
        let mut events = server.events(&turn.id, seen.last().unwrap()["id"].as_u64());
        seen.extend([events.until_turn_end(), events.until_turn_end()].concat());
        assert_eq!((&*reply_of(&seen), outcomes(&seen)), ("before during after", vec!["end_turn"; 2]));
    }
}

#[test]
fn an_editor_does_not_notice_that_the_supervisor_was_killed() {
    let world = World::new();
    let mut editor = world.editor(&["acp", "--agent", "demo"]);
    let id = editor.new_session(&world.workspace);
    let prompt = editor.prompt(&id, "/ask");
    let request = editor.expect("session/request_permission");
    signal(world.pids("serve")[0], Signal::KILL);
    eventually("it is gone", || world.pids("serve").is_empty().then_some(()));

    editor.respond(&request, allow());
    assert_eq!(reply_of(&editor.until_answer(prompt)), "Allowed.");
    assert_eq!(editor.call("session/list", json!({}))["sessions"][0]["sessionId"], id);
    let second = editor.new_session(&world.workspace);
    assert_eq!(reply_of(&editor.turn(&second, "/count 3")), counted(1..=3));
}

#[test]
fn a_turn_that_lost_every_process_is_closed_once_and_not_run_again() {
    let world = World::new();
    let server = world.serve();
    let id = server.create(json!({}));
    server.prompt(&id, "/ask").expect("permission_request");
    server.act(&id, "prompt", json!({ "prompt": blocks("/count 5") })).ok();
    for _ in 0..2 {
        world.kill_all();
        resume(&world.serve(), &id);
    }

    let server = world.serve();
    assert_eq!(reply_of(&server.turn(&id, "/count 2")), counted(1..=2));
    let records = world.records(&id);
    assert_eq!(outcomes(&records), ["interrupted", "interrupted", "end_turn"]);
    assert_eq!((named(&records, "turn_started").len(), reply_of(&records)), (2, counted(1..=2)));
    let settled = named(&records, "permission_resolved");
    assert_eq!(Vec::from_iter(settled.iter().map(|it| &it["data"]["outcome"]["outcome"])), ["cancelled"]);
    assert_unbroken(&records);
}

#[test]
fn an_editor_whose_child_is_killed_hears_why_and_can_go_on() {
    let world = World::new();
    let mut editor = world.editor(&["acp", "--agent", "demo"]);
    let id = editor.new_session(&world.workspace);
    let prompt = editor.prompt(&id, "/ask");
    let request = editor.expect("session/request_permission");
    signal(world.pids("child")[0], Signal::KILL);

    assert_eq!(editor.expect("$/cancel_request")["params"]["requestId"], request["id"]);
    assert_eq!(editor.until_answer(prompt).pop().unwrap()["error"]["data"]["code"], "interrupted");
    assert_eq!(reply_of(&editor.turn(&id, "/count 3")), counted(1..=3));
}

#[test]
fn a_permission_request_outlives_the_supervisor_and_gets_one_answer() {
    let world = World::new();
    let (stage, server) = Stage::new(&world);
    let made = server.post("/session", json!({})).ok();
    let mut turn = stage.turn_in(&server, string(&made["sessionId"]), "work");
    let asked = turn.ask_permission();
    let request_id = turn.events.expect("permission_request")["data"]["requestId"].take();
    drop(server);

    let server = stage.serve(&world);
    let mut events = server.events(&turn.id, None);
    assert_eq!(events.expect("permission_request")["data"]["requestId"], request_id);
    let (mut editor, frames) = loaded(&world, &turn.id);
    let is_request = |frame: &Value| frame["method"] == "session/request_permission";
    let request =
        frames.into_iter().find(is_request).unwrap_or_else(|| editor.until(is_request).pop().unwrap());
    let vote = || {
        let path = format!("/session/{}/permission/{}", turn.id, string(&request_id));
        server.send("POST", &path, &[("x-qwen-client-id", &string(&made["clientId"]))], &allow().to_string())
    };
    vote().ok();
    editor.respond(&request, json!({ "outcome": { "outcome": "cancelled" } }));

    assert_eq!(editor.expect("$/cancel_request")["params"]["requestId"], request["id"]);
    assert_eq!(events.expect("permission_resolved")["data"]["voterClientId"], made["clientId"]);
    vote().assert_refused(404, "permission_already_resolved");
    assert_eq!(turn.agent.next(), json!({ "jsonrpc": "2.0", "id": asked, "result": allow() }));
    turn.finish();
    turn.assert_hears_only(&server, "next");
}

#[test]
fn a_client_that_does_not_read_loses_nothing_and_holds_nobody_up() {
    let world = World::new();
    let (stage, server) = Stage::new(&world);
    let mut turn = stage.turn(&server);
    let (mut stalled, (mut editor, _)) = (server.events(&turn.id, Some(0)), loaded(&world, &turn.id));
    // More than the sockets, pipes and queues on the way can hold.
    let chunks: Vec<String> = (0..3000).map(|number| format!("{number:>5000}")).collect();
    chunks.iter().for_each(|chunk| turn.say(chunk));
    turn.finish();

    assert!(reply_of(&turn.events.until_turn_end()) == chunks.concat());
    assert!(reply_of(&stalled.until_turn_end()) == chunks.concat());
    let last = chunks.last().unwrap();
    assert!(
        reply_of(&editor.until(|it| it["params"]["update"]["content"]["text"] == *last)) == chunks.concat()
    );
}

#[test]
fn every_cursor_gives_exactly_the_events_after_it_across_restarts() {
    let world = World::new();
    let id = stored(&world.serve(), &["/count 20"]);
    let server = world.serve();
    resume(&server, &id);
    server.turn(&id, "/count 200");
    let all = replay(&server, &id);
    assert!(all.iter().map(|event| &event["id"]).eq(world.records(&id)[1..].iter().map(|it| &it["seq"])));
    for cursor in (0..all.len()).step_by(7) {
        let rest = server.events(&id, Some(cursor as u64)).until(|event| event == all.last().unwrap());
        assert_eq!(rest, all[cursor..]);
    }
}
