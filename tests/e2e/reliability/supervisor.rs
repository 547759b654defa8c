//! Restarting, stopping and racing supervisors, and children that are left alone.

use std::process::Stdio;

use serde_json::json;

use super::support::*;
use crate::harness::{World, blocks, eventually, reply_of, string};

#[test]
fn restart_keeps_the_sessions_the_address_and_the_token() {
    let world = World::new();
    let server = world.serve_with(&["--agent", "demo", "--token", "made-up"]);
    let id = server.create(json!({}));
    let request = server.prompt(&id, "/ask").expect("permission_request");
    let children = world.pids("child");

    assert!(world.stdout(&["restart"]).contains(&server.url));
    assert_ne!(world.json(&["status"])["pid"], server.pid);
    assert_eq!(world.pids("child"), children);
    // The connection that the old supervisor held may be found dead first.
    eventually("it answers", || server.try_send("GET", "/health", &[], "").ok());
    server.act(&id, &format!("permission/{}", string(&request["data"]["requestId"])), allow()).ok();
    assert_eq!(reply_of(&server.events(&id, request["id"].as_u64()).until_turn_end()), "Allowed.");
}

#[test]
fn stop_ends_every_session_cleanly_with_or_without_a_supervisor() {
    for is_killed in [false, true] {
        let world = World::new();
        let server = world.serve();
        let (idle, busy) = (server.create(json!({})), server.create(json!({})));
        server.prompt(&busy, "/ask").expect("permission_request");
        server.act(&busy, "prompt", json!({ "prompt": blocks("queued") })).ok();
        let _server = (!is_killed).then_some(server);

        assert_eq!(world.stdout(&["stop"]), "acpd is stopped; 2 sessions closed.\n");
        await_no_process(&world);
        assert_eq!(outcomes(&world.records(&busy)), ["cancelled", "prompt_removed"]);
        for id in [idle, busy] {
            assert_eq!(world.records(&id).pop().unwrap()["systemPayload"], json!({ "reason": "shutdown" }));
        }
    }
}

#[test]
fn supervisors_started_at_once_leave_one() {
    let world = World::new();
    let start = |_| {
        let mut command = world.command(&["serve", "--background", "--port", "0"]);
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    };
    let outputs = [0; 6].map(start).map(|process| process.wait_with_output().unwrap());
    let (winners, losers): (Vec<_>, Vec<_>) = outputs.into_iter().partition(|output| output.status.success());
    assert_eq!(winners.len(), 1);
    losers.into_iter().for_each(|output| assert!(complaint(output).contains("already running")));
    let status = world.json(&["status"]);
    assert!(String::from_utf8_lossy(&winners[0].stdout).contains(&string(&status["url"])));
    eventually("only one is left", || (json!(world.pids("serve")) == json!([status["pid"]])).then_some(()));
}

#[test]
fn editors_started_at_once_share_one_supervisor() {
    let world = World::new();
    let work = || world.editor(&["acp", "--agent", "demo"]).new_session(&world.workspace);
    std::thread::scope(|scope| (0..6).for_each(|_| _ = scope.spawn(work)));
    assert_eq!(world.json(&["sessions", "list"]).as_array().unwrap().len(), 6);
    eventually("only one is left", || (world.pids("serve").len() == 1).then_some(()));
}

#[test]
fn a_child_left_alone_exits_once_it_is_idle_and_not_before() {
    let world = World::new();
    world.configure("idle_seconds = 1");
    let (stage, server) = Stage::new(&world);
    let mut busy = stage.turn(&server);
    let attended = server.create(json!({ "agent": "demo" }));
    let (mut editor, _) = loaded(&world, &attended);
    let idle = server.create(json!({ "agent": "demo" }));
    drop(server);

    eventually("the idle child has gone", || (world.pids("child").len() == 2).then_some(()));
    assert_eq!(reply_of(&editor.turn(&attended, "/count 1")), counted(1..=1));
    drop(editor);
    busy.finish();
    eventually("the others have gone", || world.pids("child").is_empty().then_some(()));
    assert_eq!(outcomes(&world.records(&busy.id)), ["end_turn"]);
    for id in [idle, attended, busy.id] {
        let records = world.records(&id);
        assert_eq!(named(&records, "session_closed"), [records.last().unwrap()]);
        assert_eq!(records.last().unwrap()["systemPayload"]["reason"], "idle");
    }
}
