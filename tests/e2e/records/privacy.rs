//! Made-up secrets are planted, and every byte that an export writes is searched.

use serde_json::{Value, json};

use super::support::*;
use crate::harness::{Puppet, World};
use crate::reliability::support::{THEIRS, contents};

/// Every planted secret has this in it, in each half.
const PLANT: &str = "Zq7";
/// In base64, three of `PLANT`.
const ENCODED: &str = "WnE3WnE3WnE3WnE3WnE3WnE3";

fn key() -> String {
    format!("ghp_{}", format!("{PLANT}abc").repeat(6))
}

fn everything_in(world: &World, folder: &str) -> String {
    let files = contents(&world.path(folder)).into_iter();
    files.map(|(path, bytes)| format!("{}\n{}", path.display(), String::from_utf8(bytes).unwrap())).collect()
}

#[track_caller]
fn assert_no_plant(text: &str) {
    let leak =
        text.lines().find(|line| [PLANT, &ENCODED[..4], r"\u005a"].iter().any(|plant| line.contains(plant)));
    assert_eq!(leak.map(|line| &line[..line.len().min(2000)]), None);
}

#[test]
fn secrets_of_a_real_session_are_in_no_redacted_or_metadata_export() {
    let world = World::new();
    let puppet = Puppet::new(&world);
    let known = format!("{PLANT} has no shape {PLANT}");
    world.configure(format!("[agents.p]\ncommand = {:?}\nenv = {{ MY_TOKEN = {known:?} }}", puppet.command));
    let server = world.serve_with(&["--agent", "p"]);
    let mut editor = world.peer(&["acp", "--agent", "p"]);
    let hello = editor.request("initialize", json!({ "protocolVersion": 1 }));
    let mut agent = puppet.initialized(json!({}));
    editor.until_answer(hello);
    let mcp = json!([{ "name": "db", "command": "/bin/db", "args": [], "env": [{ "name": "DSN", "value": format!("{PLANT}-mcp") }] }]);
    let new = editor.request("session/new", json!({ "cwd": world.workspace, "mcpServers": mcp }));
    agent.answer("session/new", json!({ "sessionId": THEIRS }));
    let id = crate::harness::string(&editor.until_answer(new).pop().unwrap()["result"]["sessionId"]);
    // The title is cut inside the key.
    let prompt = editor.prompt(&id, &format!("{} use {}", "w".repeat(60), key()));
    let request = agent.expect("session/prompt");
    let output = format!(
        "{known}\nhttps://me:{PLANT}pw@example.com/a?access_token={PLANT}abc&page=2\n{}",
        server.token
    );
    let call = json!({ "sessionUpdate": "tool_call", "toolCallId": "t", "status": "completed", "rawOutput": output, "rawInput": { "servers": mcp } });
    agent.notify("session/update", json!({ "sessionId": THEIRS, "update": call }));
    for half in [&key()[..10], &key()[10..], " is the key"] {
        agent.say(THEIRS, half);
    }
    agent.respond(&request, json!({ "stopReason": "end_turn" }));
    editor.until_answer(prompt);
    let branch = world.stdout(&["sessions", "branch", &id]);

    assert!(stream(&world, &id, "full").contains(&key()));
    for level in ["redacted", "metadata"] {
        let receipt = world.stdout(&export(&[
            "--content-level",
            level,
            "--json",
            "-o",
            world.path(level).to_str().unwrap(),
        ]));
        let over_rest = server.get(&format!("/session/{id}/agent-session?contentLevel={level}")).text;
        assert_eq!(over_rest, stream(&world, &id, level));
        let all = everything_in(&world, level) + &receipt + &over_rest;
        assert_no_plant(&all);
        assert!(all.contains(branch.trim()) && !all.contains(&server.token));
    }
    let by_default = checked(&world.stdout(&export(&["--session", &id])));
    assert_eq!(checked(&server.get(&format!("/session/{id}/agent-session")).text), by_default);
    assert_eq!(said(&by_default)[1], "[REDACTED] is the key");
    let result = of_type(&by_default, "tool_result")[0];
    let expected = "[REDACTED]\nhttps://[REDACTED]@example.com/a?access_token=[REDACTED]&page=2\n[REDACTED]";
    assert_eq!((&result["content"][0]["text"], &result["truncated"]), (&json!(expected), &json!(true)));
}

/// A session with `secret` wherever a user or an agent can put text.
fn planted(secret: &str) -> Script {
    let (mut script, (start, rest)) = (Script::new(), secret.split_at(secret.len() / 2));
    script.text = script.text.replace("/work/app", &format!("/work/{secret}"));
    script.record("session_source", json!({ "sourceType": "editor", "sourceId": secret }));
    let state = json!({ "modes": { "currentModeId": secret }, "configOptions": [{ "id": secret, "category": "model", "currentValue": secret }] });
    let info = json!({ "name": secret, "version": secret });
    script.record("agent_session", json!({ "agentSessionId": secret, "contextRestored": "none", "canFork": false, "agentInfo": info, "state": state }));
    let blocks = [
        text(start),
        text(rest),
        json!({ "type": "image", "mimeType": "image/png", "data": ENCODED, "uri": secret }),
        json!({ "type": "resource", "resource": { "uri": secret, "blob": ENCODED } }),
        json!({ "type": "resource", "resource": { "uri": "u", "text": secret } }),
        json!({ "type": "resource_link", "uri": format!("data:text/plain;base64,{ENCODED}"), "name": secret }),
        json!({ "type": secret, secret: 1 }),
    ];
    script
        .prompt_with(&blocks)
        .record("pending_prompt_added", json!({ "promptId": "q", "text": start, "prompt": blocks }));
    for kind in ["agent_thought_chunk", "agent_message_chunk"] {
        script.update(kind, json!({ "content": text(start), "messageId": secret, "_meta": { "a": secret } }));
        script.update("usage_update", json!({ "used": 1, "size": 2, "cost": { "amount": secret } }));
        script.update(kind, json!({ "content": text(rest), "messageId": secret }));
    }
    let diff = json!({ "type": "diff", "path": format!("/{secret}"), "oldText": secret, "newText": secret });
    let call = json!({ "toolCallId": secret, "name": secret, "kind": secret, "title": secret, "content": [diff], "locations": [{ "path": secret }] });
    let options = json!([{ "optionId": secret, "name": secret, "kind": "allow_once" }]);
    script.record("permission_request", json!({ "requestId": "r", "toolCall": call, "options": options }));
    script.record(
        "permission_resolved",
        json!({ "requestId": "r", "outcome": { "outcome": "selected", "optionId": secret } }),
    );
    for piece in [start, rest] {
        script.update(
            "tool_call_update",
            json!({ "toolCallId": secret, "_meta": { "terminal_output_delta": { "data": piece } } }),
        );
    }
    let escaped = secret.replace('Z', r"\u005a");
    let (repeats, deep) = (
        format!(r#"{{"a":"{escaped}","a":1}}"#),
        format!(r#"{}"{secret}"{}"#, "[".repeat(200), "]".repeat(200)),
    );
    script.update(
        "tool_call_update",
        format!(r#"{{"toolCallId":"{secret}","status":"failed","rawInput":{repeats},"rawOutput":{deep}}}"#),
    );
    script.update(
        "tool_call_update",
        json!({ "toolCallId": secret, "rawOutput": json!({ "text": secret }).to_string() }),
    );
    script
        .update("plan", json!({ "entries": [{ "content": secret }] }))
        .update("session_info_update", json!({ "title": secret }));
    script.record("agent_notification", json!({ "method": secret, "params": { "a": [secret] } }));
    script.record("commit", json!({ "sha": "c".repeat(40), "branch": secret, "repository": format!("/{secret}"), "subject": secret }));
    script.record("agent_failed", json!({ "message": secret })).record(secret, "{}");
    script.record(
        "turn_error",
        json!({ "message": secret, "code": "agent_failed", "error": { "message": secret } }),
    );
    script.record(
        "turn_complete",
        json!({ "stopReason": secret, "result": { "usage": { secret: 1, "inputTokens": secret } } }),
    );
    script
}

#[test]
fn no_file_of_a_bundle_has_a_secret_before_or_after_a_capture_is_replaced() {
    for level in ["redacted", "metadata"] {
        let (world, mut script) = (World::new(), planted(&key()));
        let full = stream(&world, &script.save(&world), "full");
        assert!(full.matches(&key()).count() > 30 && full.contains(ENCODED));
        bundle(&world, &["--content-level", level]);
        assert_no_plant(&everything_in(&world, "bundle"));
        assert_checker_passes(&world.path("bundle"));

        script.text = script.text.replacen("agent_thought_chunk", "agent_message_chunk", 4);
        script.save(&world);
        assert_eq!(bundle(&world, &["--content-level", level])["replaced"], 1);
        let all = everything_in(&world, "bundle");
        assert!(all.contains("bundle/superseded/"));
        assert_no_plant(&all);
    }
}

#[test]
fn metadata_has_no_text_or_path_even_if_it_is_no_secret() {
    let world = World::new();
    let id = planted(&format!("{PLANT} plain {PLANT}")).save(&world);
    assert!(stream(&world, &id, "redacted").contains(PLANT));
    let exported = stream(&world, &id, "metadata");
    assert_no_plant(&exported);
    assert!(!exported.contains("/work"));
    let records = checked(&exported);
    assert_eq!(core(of_type(&records, "tool_result")[0])["status"], "failed");
    assert_eq!(of_type(&records, "vcs")[0]["commit"], "c".repeat(40));
    assert!(
        of_type(&records, "message")
            .iter()
            .all(|message| message["content"] == json!([]) && message["truncated"] == true)
    );
}

#[test]
fn a_secret_that_spans_the_pieces_of_a_long_reply_is_hidden() {
    let (world, mut script) = (World::new(), Script::new());
    script.say(&format!("{} {}", "x ".repeat(1 << 19), &key()[..8])).say(&key()[8..]).say(" end");
    let exported = stream(&world, &script.save(&world), "redacted");
    assert_no_plant(&exported);
    let pieces = said(&checked(&exported));
    assert!(pieces[0].ends_with("x  [REDACTED]") && pieces[1] == "[REDACTED] end");
}

#[test]
fn the_config_adds_patterns_and_a_bundle_follows_it() {
    let (world, mut script) = (World::new(), Script::new());
    let id = script.prompt("ticket CORP-1234 is open").save(&world);
    bundle(&world, &[]);
    world.configure(r"redact = ['CORP-\d+']");
    assert_eq!(bundle(&world, &[])["replaced"], 1);
    assert_eq!(
        said(&checked(&std::fs::read_to_string(captured(&world, &id)).unwrap())),
        ["ticket [REDACTED] is open"]
    );
    world.configure(format!("redact = ['a', '{PLANT}(']"));
    let (_, message) = refusal(&world, &export(&["--session", &id]));
    assert!(message.contains("entry 2 of `redact`") && !message.contains(PLANT), "{message}");
}

#[test]
fn nothing_that_is_not_redacted_can_pass_for_it() {
    let world = World::new();
    let id = planted(&key()).save(&world);
    let folder = world.path("bundle");
    for level in [&[][..], &["--content-level", "metadata"]] {
        let args = [&["--include-native", "--output", folder.to_str().unwrap()], level].concat();
        assert!(refusal(&world, &export(&args)).1.contains("content level `full`") && !folder.exists());
    }
    assert_eq!(
        refusal(&world, &["sessions", "export", &id, "--format", "md", "--content-level", "redacted"]).0,
        2
    );
    let server = world.serve();
    for query in ["contentLevel=none", "content_level=metadata"] {
        let reply = server.get(&format!("/session/{id}/agent-session?{query}"));
        assert_eq!((reply.status, reply.json()["code"].is_string()), (400, true), "{}", reply.text);
    }
    bundle(&world, &["--content-level", "full"]);
    let (status, message) = refusal(&world, &export(&["--output", folder.to_str().unwrap()]));
    assert!(status == 2 && message.contains("a bundle at the content level `full`"), "{message}");
    let manifest: Value =
        serde_json::from_slice(&std::fs::read(folder.join("manifest.json")).unwrap()).unwrap();
    assert_eq!(manifest["contentLevel"], "full");
}
