//! The session methods of `acpd acp` and of a bare `acpd child`.

use serde_json::{Value, json};

use super::stage::*;
use super::support::*;
use crate::harness::{Peer, World, eventually, reply_of, string};

fn editor(world: &World, front: &str) -> Peer {
    world.editor(&[front, "--agent", "demo"])
}

/// The frames of a call that must succeed, its response last.
#[track_caller]
fn open(world: &World, editor: &mut Peer, method: &str, id: &str) -> Vec<Value> {
    let request =
        editor.request(method, json!({ "sessionId": id, "cwd": world.workspace, "mcpServers": [] }));
    let frames = editor.until_answer(request);
    assert!(last(&frames).get("result").is_some(), "{}", last(&frames));
    frames
}

#[test]
fn a_newer_client_is_negotiated_down_and_told_what_each_front_can_do() {
    for (front, methods) in
        [("acp", "archive close delete fork list resume title"), ("child", "close resume title")]
    {
        let stage = Stage::new();
        let mut editor = stage.world.peer(&[front, "--agent", "puppet"]);
        let fs = json!({ "readTextFile": true });
        let hello = editor.request(
            "initialize",
            json!({ "protocolVersion": 2, "clientCapabilities": { "fs": fs, "terminal": true } }),
        );
        let mut agent = stage.puppet.accept();
        let theirs =
            json!({ "protocolVersion": 1, "agentCapabilities": { "promptCapabilities": { "image": true } } });
        let asked = answer_next(&mut agent, "initialize", theirs);
        assert_eq!(asked["protocolVersion"], 1);
        assert_eq!(pick(&asked["clientCapabilities"], &["fs", "terminal"]), json!({ "fs": fs }));

        let answer = result(&mut editor, hello);
        let capabilities = &answer["agentCapabilities"];
        assert_eq!(answer["protocolVersion"], 1);
        assert_eq!([&capabilities["loadSession"], &capabilities["promptCapabilities"]["image"]], [true; 2]);
        let mut offered: Vec<_> =
            capabilities["sessionCapabilities"].as_object().unwrap().keys().cloned().collect();
        offered.sort();
        assert_eq!(offered.join(" "), methods);
        editor.hang_up();
        assert_no_session(&stage.world);
    }
}

#[test]
fn the_source_comes_from_the_request_or_else_the_flags_or_else_the_clients_name() {
    let world = World::new();
    let flags = ["--source-type", "flagged", "--source-id", "7"];
    for (flags, request, expected) in [
        (&[][..], json!({}), json!({ "sourceType": "test-editor" })),
        (&flags, json!({}), json!({ "sourceType": "flagged", "sourceId": "7" })),
        (&flags, json!({ "sourceType": "asked" }), json!({ "sourceType": "asked" })),
        (&[], json!({ "_meta": window() }), window()),
    ] {
        let mut editor = world.editor(&[&["acp", "--agent", "demo"], flags].concat());
        let created = editor.call("session/new", merged(request, json!({ "cwd": world.workspace })));
        assert_eq!((source_of(&created), &created["sourcePersisted"]), (expected.clone(), &json!(true)));
        assert_eq!(payloads(&world, &string(&created["sessionId"]), "session_source"), [expected]);
    }
    let mut nameless = world.peer(&["acp", "--agent", "demo"]);
    nameless.call("initialize", json!({ "protocolVersion": 1 }));
    assert!(payloads(&world, &nameless.new_session(&world.workspace), "session_source").is_empty());
}

#[test]
fn bad_frames_and_requests_get_errors_and_the_connection_lives() {
    for front in FRONTS {
        let world = World::new();
        let mut editor = editor(&world, front);
        editor.send_line("{not json");
        assert_error(&editor.next(), -32700, "invalid_json");
        let cwd = &world.workspace;
        for (method, params, number, code) in [
            ("session/new", json!({}), -32602, "invalid_workspace"),
            ("session/new", json!({ "cwd": "work" }), -32602, "invalid_workspace"),
            ("session/new", json!({ "cwd": cwd, "sourceType": "Web" }), -32602, "invalid_session_source"),
            ("session/new", json!({ "cwd": cwd, "sourceId": "1" }), -32602, "invalid_session_source"),
            ("session/load", json!({ "cwd": cwd, "sessionId": NOBODY }), -32002, "session_not_found"),
            ("session/resume", json!({ "cwd": cwd }), -32602, "invalid_session_id"),
            ("session/prompt", json!({ "sessionId": NOBODY, "prompt": [] }), -32002, "session_not_found"),
        ] {
            assert_error(&editor.ask(method, params), number, code);
        }
        let id = editor.new_session(cwd);
        assert_error(
            &editor.ask("session/prompt", json!({ "sessionId": id, "prompt": [] })),
            -32602,
            "invalid_prompt",
        );
        assert_eq!(reply_of(&editor.turn(&id, "/count 2")), "1 2 ");
        assert_eq!(world.json(&["sessions", "list"]).as_array().unwrap().len(), 1);
    }
}

#[test]
fn a_load_replays_before_its_answer_and_a_resume_replays_nothing() {
    for front in FRONTS {
        let world = World::new();
        let mut first = editor(&world, front);
        let id = first.new_session(&world.workspace);
        let turn = first.turn(&id, "/count 2 0 WORD-a");
        assert_eq!(
            (prompts_of(&turn), &last(&turn)["result"]),
            (String::new(), &json!({ "stopReason": "end_turn" }))
        );
        first.call("session/set_mode", json!({ "sessionId": id, "modeId": "plan" }));

        for (method, shown) in [("session/load", "a"), ("session/resume", "")] {
            world.kill_all();
            let mut editor = editor(&world, front);
            let frames = open(&world, &mut editor, method, &id);
            assert_eq!(words(&prompts_of(&frames)), shown);
            let answer = &last(&frames)["result"];
            assert_eq!([&answer["contextRestored"], &answer["modes"]["currentModeId"]], ["replayed", "plan"]);
            assert_eq!(reply_of(&editor.turn(&id, "/mode")), "plan");
            assert!(reply_of(&editor.turn(&id, "/recall")).contains("WORD-a"));
        }
    }
}

#[test]
fn loading_a_session_again_on_one_connection_replays_the_users_own_messages_too() {
    for front in FRONTS {
        let world = World::new();
        let mut editor = editor(&world, front);
        let id = editor.new_session(&world.workspace);
        editor.turn(&id, "/count 2");
        let frames = open(&world, &mut editor, "session/load", &id);
        assert_eq!((prompts_of(&frames), reply_of(&frames)), ("/count 2".into(), "1 2 ".into()), "{front}");
        assert_eq!(reply_of(&editor.turn(&id, "/count 1")), "1 ");
    }
}

#[test]
fn sessions_of_one_editor_run_side_by_side_and_a_second_editor_follows_along() {
    let world = World::new();
    let (mut first, mut second) = (editor(&world, "acp"), editor(&world, "acp"));
    let [busy, free] = [(); 2].map(|()| first.new_session(&world.workspace));
    open(&world, &mut second, "session/resume", &free);
    let waiting = first.prompt(&busy, "/wait");
    assert_eq!(first.expect("session/update")["params"]["sessionId"], busy);
    assert_eq!(reply_of(&first.turn(&free, "/count 2")), "1 2 ");
    let followed = second.until(|frame| frame["params"]["update"]["content"]["text"] == "2 ");
    assert_eq!((prompts_of(&followed), reply_of(&followed)), ("/count 2".into(), "1 2 ".into()));
    first.notify("session/cancel", json!({ "sessionId": busy }));
    assert_eq!(result(&mut first, waiting)["stopReason"], "cancelled");
}

#[test]
fn a_title_is_stored_and_a_close_cancels_the_turn_and_ends_the_child() {
    for front in FRONTS {
        let world = World::new();
        let mut editor = editor(&world, front);
        let id = editor.new_session(&world.workspace);
        let titled = |title| json!({ "sessionId": id, "title": title });
        assert_error(&editor.ask("session/set_title", titled(" ")), -32602, "invalid_metadata");
        editor.call("session/set_title", titled("Plans"));
        let prompt = editor.prompt(&id, "/wait");
        editor.until(|frame| frame["params"]["update"]["sessionUpdate"] == "agent_message_chunk");
        let close = editor.request("session/close", json!({ "sessionId": id }));
        let mut answers =
            [(); 2].map(|()| editor.until(|frame| frame.get("method").is_none()).pop().unwrap());
        answers.sort_by_key(|answer| answer["id"].as_u64());
        assert_eq!(answers.each_ref().map(|answer| &answer["id"]), [prompt, close]);
        assert_eq!(
            answers.map(|answer| answer["result"].clone()),
            [json!({ "stopReason": "cancelled" }), json!({})]
        );
        eventually("the child has ended", || world.pids("child").is_empty().then_some(()));
        let shown = pick(&world.json(&["sessions", "show", &id]), &["displayName", "isLive"]);
        assert_eq!(shown, json!({ "displayName": "Plans", "isLive": false }));
    }
}

#[test]
fn an_editor_lists_renames_and_deletes_stored_sessions() {
    let world = World::new();
    let mut editor = editor(&world, "acp");
    let ours = editor.new_session(&world.workspace);
    let other =
        string(&editor.call("session/new", merged(window(), json!({ "cwd": world.path("") })))["sessionId"]);
    editor.call("session/close", json!({ "sessionId": ours }));
    editor.call("session/set_title", json!({ "sessionId": ours, "title": "Stored" }));
    let mut list = |params| editor.call("session/list", params);
    let here = list(json!({ "cwd": world.workspace }));
    assert_eq!(
        items(&here["sessions"])
            .iter()
            .map(|row| pick(row, &["sessionId", "cwd", "title", "isLive"]))
            .collect::<Vec<_>>(),
        [json!({ "sessionId": ours, "cwd": world.workspace, "title": "Stored", "isLive": false })]
    );
    assert_eq!(ids(items(&list(window())["sessions"])), [&*other]);
    let first = list(json!({ "_meta": { "size": 1 } }));
    let second = list(json!({ "cursor": first["nextCursor"], "_meta": { "size": 1 } }));
    assert_ne!(first["sessions"][0]["sessionId"], second["sessions"][0]["sessionId"]);
    assert_eq!((items(&second["sessions"]).len(), second.get("nextCursor")), (1, None));
    assert_error(&editor.ask("session/list", json!({ "sourceId": "1" })), -32602, "invalid_session_source");

    for id in [&ours, &other, NOBODY] {
        assert_eq!(editor.call("session/delete", json!({ "sessionId": id })), json!({}));
    }
    assert_no_session(&world);
}

#[test]
fn a_fork_has_the_history_and_not_the_source() {
    let world = World::new();
    let mut editor = editor(&world, "acp");
    let id = editor.new_session(&world.workspace);
    editor.turn(&id, "/count 1 WORD-a");
    let point = world.json(&["sessions", "show", &id])["lastEventId"].clone();
    editor.turn(&id, "/count 1 WORD-b");
    for (meta, known) in [(json!({}), "ab"), (json!({ "atRecordId": point }), "a")] {
        let forked =
            editor.call("session/fork", json!({ "sessionId": id, "cwd": world.workspace, "_meta": meta }));
        assert_eq!((source_of(&forked), &forked["contextRestored"]), (json!({}), &json!("replayed")));
        assert_eq!(words(&reply_of(&editor.turn(&string(&forked["sessionId"]), "/recall"))), known);
    }
}

#[test]
fn a_bare_child_serves_one_session_and_needs_no_supervisor() {
    let world = World::new();
    let mut child = editor(&world, "child");
    let id =
        string(&child.call("session/new", merged(window(), json!({ "cwd": world.workspace })))["sessionId"]);
    assert_error(&child.ask("session/new", json!({ "cwd": world.workspace })), -32602, "session_id_conflict");
    for method in ["session/list", "session/fork", "session/delete"] {
        assert_error(&child.ask(method, json!({ "sessionId": id })), -32601, "method_not_found");
    }
    child.prompt(&id, "/ask");
    child.expect("session/request_permission");
    assert!(world.pids("serve").is_empty());

    // It carries on when its stdio closes, and a supervisor finds it.
    child.hang_up();
    let status = world.serve().status(&id);
    assert_eq!((source_of(&status), &status["isWaitingForPermission"]), (window(), &json!(true)));
    assert_eq!(world.pids("child"), [child.pid]);
}

#[test]
fn an_editor_cannot_call_the_private_control_methods() {
    let world = World::new();
    let mut editor = editor(&world, "acp");
    let id = editor.new_session(&world.workspace);
    for method in ["hello", "prepare", "create", "open", "join", "attach", "prompt", "vote", "close"] {
        assert_error(
            &editor.ask(&format!("_acpd/{method}"), json!({ "sessionId": id })),
            -32601,
            "method_not_found",
        );
    }
    let other = editor.ask("_acpd/session_source", merged(window(), json!({ "sessionId": id })));
    assert_error(&other, -32602, "session_identity_fixed");
    assert_eq!(reply_of(&editor.turn(&id, "/count 1")), "1 ");
}

#[test]
fn an_editor_outlives_a_close_by_another_client_and_is_told_of_a_delete() {
    let world = World::new();
    let server = world.serve();
    let mut editor = editor(&world, "acp");
    let id = editor.new_session(&world.workspace);
    editor.turn(&id, "/count 1 WORD-a");
    server.close(&id);
    eventually("the child has ended", || world.pids("child").is_empty().then_some(()));
    assert_eq!(words(&reply_of(&editor.turn(&id, "/recall"))), "a");
    delete(&server, &id);
    assert_no_session(&world);
    assert_error(last(&editor.turn(&id, "hello")), -32002, "session_not_found");
    assert!(server.list("").is_empty());
}

#[test]
fn a_prompt_that_is_withdrawn_while_it_waits_never_runs() {
    for front in FRONTS {
        let stage = Stage::new();
        let (mut editor, mut agent, id) = stage.editor(front, json!({}));
        let [_, second, third] = ["WORD-a", "WORD-b", "WORD-c"].map(|text| editor.prompt(&id, text));
        editor.notify("$/cancel_request", json!({ "requestId": second }));
        assert_error(&response(&mut editor, second), -32800, "prompt_removed");
        let heard = [(); 2].map(|()| words(&finish_turn(&mut agent, "ok").to_string()));
        assert_eq!(heard, ["a", "c"]);
        assert_eq!(result(&mut editor, third)["stopReason"], "end_turn");
    }
}
