//! What passes between an ACP client and the agent, through both fronts.

use serde_json::{Value, json};

use super::stage::*;
use super::support::*;
use crate::harness::{Peer, eventually, reply_of, string};

/// Sends a request one way and its result back, and checks that only the session's id changes.
#[track_caller]
fn assert_relayed(
    from: (&mut Peer, &str),
    to: (&mut Peer, &str),
    method: &str,
    params: Value,
    answer: Value,
) {
    let request = from.0.request(method, merged(params.clone(), json!({ "sessionId": from.1 })));
    assert_eq!(to.0.answer(method, answer.clone())["params"], merged(params, json!({ "sessionId": to.1 })));
    assert_eq!(result(from.0, request), answer);
}

fn files_offered() -> Value {
    json!({ "fs": { "readTextFile": true, "writeTextFile": true } })
}

#[test]
fn a_clients_calls_known_or_not_reach_the_agent() {
    for front in FRONTS {
        let stage = Stage::new();
        let (mut editor, mut agent, id) = stage.editor(front, json!({}));
        for (method, params, answer) in [
            ("session/set_mode", json!({ "modeId": "plan" }), json!({})),
            (
                "session/set_config_option",
                json!({ "configId": "a", "value": "b" }),
                json!({ "configOptions": [] }),
            ),
            ("session/future", json!({ "new": [1] }), json!({ "newer": null })),
            ("_vendor/ask", json!({ "_meta": { "a": 1 } }), json!(7)),
            (
                "session/prompt",
                json!({ "prompt": [{ "type": "future", "x": 1 }], "_meta": { "a": 1 } }),
                json!({ "stopReason": "future", "usage": 3 }),
            ),
            (
                "session/prompt",
                json!({ "prompt": [{ "type": "future" }], "futureField": 1 }),
                json!({ "stopReason": "end_turn" }),
            ),
        ] {
            assert_relayed((&mut editor, &id), (&mut agent, "theirs"), method, params, answer);
        }
        editor.notify("_vendor/note", json!({ "sessionId": id, "n": 1 }));
        assert_eq!(agent.expect("_vendor/note")["params"], json!({ "sessionId": "theirs", "n": 1 }));

        let request = editor.request("_vendor/global", json!({ "n": 2 }));
        let call = agent.expect("_vendor/global");
        assert_eq!(call["params"], json!({ "n": 2 }));
        agent.refuse(&call, -31999, "not today");
        assert_eq!(
            response(&mut editor, request)["error"],
            json!({ "code": -31999, "message": "not today" })
        );
    }
}

#[test]
fn an_agents_calls_known_or_not_reach_the_client() {
    for front in FRONTS {
        let stage = Stage::new();
        let capabilities = merged(files_offered(), json!({ "elicitation": { "form": {} } }));
        let (mut editor, mut agent, id) = stage.editor(front, capabilities);
        let path = stage.world.path("unsaved.txt");
        for (method, params, answer) in [
            (
                "session/request_permission",
                json!({ "toolCall": { "x": 1 }, "options": [{ "optionId": "yes" }] }),
                selected("yes"),
            ),
            (
                "elicitation/create",
                json!({ "mode": "form", "message": "Name?" }),
                json!({ "action": "accept", "content": { "name": "Ada" } }),
            ),
            ("fs/read_text_file", json!({ "path": path }), json!({ "content": "from the buffer" })),
            ("fs/write_text_file", json!({ "path": path, "content": "for review" }), json!(null)),
            ("_vendor/ask", json!({ "new": [1] }), json!({ "newer": true })),
        ] {
            assert_relayed((&mut agent, "theirs"), (&mut editor, &id), method, params, answer);
        }
        assert!(!path.exists(), "the editor alone writes while it is there");
        agent.notify("_vendor/note", json!({ "sessionId": "theirs", "n": 1 }));
        assert_eq!(editor.expect("_vendor/note")["params"], json!({ "sessionId": id, "n": 1 }));

        let request = agent.request("_vendor/global", json!({}));
        let call = editor.expect("_vendor/global");
        editor.refuse(&call, -32601, "unknown");
        assert_eq!(response(&mut agent, request)["error"], json!({ "code": -32601, "message": "unknown" }));
    }
}

#[test]
fn an_update_is_relayed_and_stored_byte_for_byte() {
    let update =
        r#"{"sessionUpdate":"future","z":1.10,"a":[1e400,-0,12345678901234567890123],"s":"\ud83d \u00e9\/"}"#;
    for front in FRONTS {
        let stage = Stage::new();
        let (editor, mut agent, id) = stage.editor(front, json!({}));
        let mut events = stage.server.events(&id, None);
        agent.send_line(&format!(
            r#"{{"jsonrpc":"2.0","method":"session/update","params":{{"sessionId":"theirs","update":{update}}}}}"#
        ));
        for text in [
            editor.lines.next().unwrap(),
            events.next_text().unwrap(),
            stage.server.get(&format!("/session/{id}/transcript")).text,
            std::fs::read_to_string(stage.world.transcript(&id)).unwrap(),
        ] {
            assert!(text.contains(update), "{text}");
        }
    }
}

#[test]
fn updates_sent_before_the_agent_names_its_session_follow_the_answer() {
    for front in FRONTS {
        let stage = Stage::new();
        let mut editor = stage.world.peer(&[front, "--agent", "puppet"]);
        let servers = json!([{ "name": "m", "command": "m", "args": [], "env": [{ "name": "K", "value": "made-up-key" }] }]);
        let passed = json!({ "cwd": stage.world.workspace, "mcpServers": servers, "_meta": { "a": 1 } });
        editor.request("session/new", merged(passed.clone(), window()));
        let mut agent = stage.puppet.initialized(json!({}));
        let new = agent.expect("session/new");
        assert_eq!(new["params"], passed);
        agent.say("theirs", "early");
        agent.respond(&new, json!({ "sessionId": "theirs", "future": 1 }));
        let (answer, update) = (editor.next(), editor.next());
        assert_eq!(
            (&answer["result"]["future"], &answer["result"]["sessionId"]),
            (&json!(1), &update["params"]["sessionId"])
        );
        assert_eq!(reply_of(&[update]), "early");
        assert!(files_holding(&stage.world, "made-up-key").is_empty());
    }
}

#[test]
fn files_are_served_from_disk_once_the_editor_is_gone() {
    for front in FRONTS {
        let stage = Stage::new();
        let (mut editor, mut agent, _) = stage.editor(front, files_offered());
        let path = stage.world.path("work/new/notes.txt");
        let about = |more| merged(json!({ "sessionId": "theirs", "path": path }), more);
        let write = agent.request("fs/write_text_file", about(json!({ "content": "one\ntwo\nthree\n" })));
        editor.expect("fs/write_text_file");
        editor.hang_up();
        result(&mut agent, write);
        assert_eq!(std::fs::read_to_string(&path).unwrap(), "one\ntwo\nthree\n");
        assert_eq!(
            agent.call("fs/read_text_file", about(json!({ "line": 2, "limit": 1 })))["content"],
            "two\n"
        );
        let missing = agent.ask("fs/read_text_file", about(json!({ "path": stage.world.path("missing") })));
        assert_error(&missing, -32002, "file_not_found");
        assert_error(
            &agent.ask("fs/read_text_file", about(json!({ "path": "notes.txt" }))),
            -32602,
            "invalid_request",
        );
    }
}

#[test]
fn what_no_client_offered_is_refused_and_not_served() {
    let stage = Stage::new();
    let (_editor, mut agent, _) = stage.editor("acp", json!({ "fs": { "writeTextFile": false } }));
    let path = stage.world.path("notes.txt");
    for method in ["fs/write_text_file", "fs/read_text_file", "elicitation/create"] {
        let refused = agent.ask(method, json!({ "sessionId": "theirs", "path": path, "content": "x" }));
        assert_error(&refused, -32601, "method_not_found");
    }
    assert!(!path.exists());
}

#[test]
fn a_question_waits_for_the_next_editor() {
    let stage = Stage::new();
    let capabilities = json!({ "elicitation": { "form": {} } });
    let (mut editor, mut agent, id) = stage.editor("acp", capabilities.clone());
    let question = agent.request("elicitation/create", json!({ "sessionId": "theirs", "message": "Name?" }));
    editor.expect("elicitation/create");
    drop(editor);
    eventually("the editor is gone", || (stage.server.status(&id)["clientCount"] == 0).then_some(()));

    let mut editor = stage.world.peer(&["acp", "--agent", "demo"]);
    editor.call("initialize", json!({ "protocolVersion": 1, "clientCapabilities": capabilities }));
    editor.request("session/resume", json!({ "sessionId": id, "cwd": stage.world.workspace }));
    editor.answer("elicitation/create", json!({ "action": "decline" }));
    assert_eq!(result(&mut agent, question), json!({ "action": "decline" }));
}

#[test]
fn a_cancel_reaches_the_agent_and_settles_its_permission_request() {
    for front in FRONTS {
        let stage = Stage::new();
        let (mut editor, mut agent, id) = stage.editor(front, json!({}));
        let turn = editor.prompt(&id, "go");
        let prompt = agent.expect("session/prompt");
        let permission =
            agent.request("session/request_permission", json!({ "sessionId": "theirs", "options": [] }));
        let asked = editor.expect("session/request_permission");
        editor.notify("session/cancel", json!({ "sessionId": id }));
        assert_eq!(agent.next()["method"], "session/cancel");
        assert_eq!(result(&mut agent, permission), json!({ "outcome": { "outcome": "cancelled" } }));
        assert_eq!(editor.expect("$/cancel_request")["params"]["requestId"], asked["id"]);
        agent.respond(&prompt, json!({ "stopReason": "cancelled" }));
        assert_eq!(result(&mut editor, turn)["stopReason"], "cancelled");
    }
}

#[test]
fn a_client_that_is_told_to_log_in_can_do_so_and_try_again() {
    for front in FRONTS {
        let stage = Stage::new();
        let (mut editor, cwd) = (stage.world.peer(&[front, "--agent", "puppet"]), &stage.world.workspace);
        let methods = json!([{ "id": "key", "name": "Key" }]);
        let hello = editor.request("initialize", json!({ "protocolVersion": 1 }));
        let mut agent = stage.puppet.accept();
        agent.answer("initialize", json!({ "protocolVersion": 1, "authMethods": methods }));
        assert_eq!(result(&mut editor, hello)["authMethods"], methods);
        let refused = editor.request("session/new", json!({ "cwd": cwd }));
        let new = agent.expect("session/new");
        agent.refuse(&new, -32000, "Authentication required");
        assert_eq!(response(&mut editor, refused)["error"]["code"], -32000);
        assert!(stage.server.list("").is_empty());

        let login = json!({ "methodId": "key", "_meta": { "key": "made-up-key" } });
        let logging_in = editor.request("authenticate", login.clone());
        // The first agent ended with the session that `acpd acp` undid.
        if front == "acp" {
            agent = stage.puppet.initialized(json!({}));
        }
        assert_eq!(answer_next(&mut agent, "authenticate", json!({})), login);
        result(&mut editor, logging_in);
        let retried = editor.request("session/new", json!({ "cwd": cwd }));
        answer_next(&mut agent, "session/new", json!({ "sessionId": "theirs" }));
        let id = string(&result(&mut editor, retried)["sessionId"]);

        // A later process of the agent is logged in without asking the user again.
        drop(agent);
        stage.server.events(&id, Some(0)).expect("agent_failed");
        let turn = editor.prompt(&id, "hello");
        let mut agent = stage.puppet.initialized(json!({}));
        let new = agent.expect("session/new");
        agent.refuse(&new, -32000, "Authentication required");
        assert_eq!(answer_next(&mut agent, "authenticate", json!({})), login);
        answer_next(&mut agent, "session/new", json!({ "sessionId": "again" }));
        finish_turn(&mut agent, "hi");
        assert_eq!(reply_of(&editor.until_answer(turn)), "hi");
        assert!(files_holding(&stage.world, "made-up-key").is_empty());
    }
}
