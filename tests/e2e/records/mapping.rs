//! What each thing that happens in a session becomes.

use serde_json::{Value, json};

use super::support::*;
use crate::harness::{World, eventually, string};
use crate::reliability::support::stored;

fn ask(script: &mut Script, call: Value, outcome: Value) {
    let options = ["allow_once", "allow_always", "reject_once", "later"]
        .map(|kind| json!({ "optionId": kind, "kind": kind }));
    let id = script.seq.to_string();
    script.record("permission_request", json!({ "requestId": id, "toolCall": call, "options": options }));
    script.record("permission_resolved", json!({ "requestId": id, "outcome": outcome }));
}

fn chose(option: &str) -> Value {
    json!({ "outcome": "selected", "optionId": option })
}

#[test]
fn a_turn_becomes_messages_calls_approvals_and_changes() {
    let (world, mut script) = (World::new(), Script::new());
    let diff = |path, old: Option<&str>, new| json!({ "type": "diff", "path": path, "oldText": old, "newText": new });
    script
        .record("session_source", json!({ "sourceType": "editor", "sourceId": "window 1" }))
        .prompt("Fix it");
    for thought in ["Let me ", "look."] {
        script.update("agent_thought_chunk", json!({ "content": text(thought) }));
    }
    script.say("I will").update("usage_update", json!({ "used": 5, "size": 9 })).say(" edit.\n");
    script.update("tool_call", json!({ "toolCallId": "t", "name": "Edit", "kind": "edit", "rawInput": {} }));
    let diffs = [diff("/a", Some("1"), "2"), diff("/b", None, "new"), diff("/a", Some("3"), "4")];
    let asked = json!({ "toolCallId": "t", "rawInput": { "n": 1 }, "content": diffs, "locations": [{ "path": "/a", "line": 3 }] });
    ask(&mut script, asked, chose("allow_once"));
    let content = json!([{ "type": "content", "content": text("Edited.") }]);
    script.update(
        "tool_call_update",
        json!({ "toolCallId": "t", "status": "completed", "content": content, "rawInput": { "n": 2 } }),
    );
    let sha = "a".repeat(40);
    script.record(
        "commit",
        json!({ "sha": sha, "branch": "main", "repository": "/work/app", "subject": "Fix" }),
    );
    script.update(
        "usage_update",
        json!({ "used": 7, "size": 9, "cost": { "amount": 0.5, "currency": "USD" } }),
    );
    let records = records(&world, &script.say("Done.").end("end_turn").save(&world), "full");

    let expected = json!([
        { "type": "message", "role": "user", "origin": "prompt", "content": [text("Fix it")] },
        { "type": "message", "role": "assistant", "content": [{ "type": "reasoning", "text": "Let me look." }] },
        { "type": "message", "role": "assistant", "content": [text("I will edit.\n")] },
        { "type": "tool_call", "callId": "t", "name": "Edit", "kind": "edit", "input": { "n": 1 }, "locations": [{ "path": "/a", "line": 3 }] },
        { "type": "approval", "callId": "t", "decision": "approved", "scope": "once",
          "native": { "option": { "optionId": "allow_once", "kind": "allow_once" }, "outcome": chose("allow_once") } },
        { "type": "tool_result", "callId": "t", "status": "completed", "content": [text("Edited.")], "input": { "n": 2 } },
        { "type": "file_change", "callId": "t", "path": "/a", "op": "modify", "status": "applied",
          "edits": [{ "oldText": "1", "newText": "2" }, { "oldText": "3", "newText": "4" }] },
        { "type": "file_change", "callId": "t", "path": "/b", "op": "add", "status": "applied", "after": { "text": "new" } },
        { "type": "vcs", "action": "commit", "status": "completed", "evidence": "observed", "commit": sha,
          "repo": "/work/app", "branch": "main", "subject": "Fix" },
        { "type": "session_info", "cost": { "amount": 0.5, "currency": "USD" } },
        { "type": "message", "role": "assistant", "status": "complete", "content": [text("Done.")] },
        { "type": "local.acpd/turn_end" },
    ]);
    assert_eq!(Value::from_iter(records[1..].iter().map(core)), expected);
    let (header, reply) = (&records[0], &records[3]);
    assert_eq!(
        [&header["agent"]["name"], &header["sessionId"], &header["cwd"]],
        [OURS, &script.id, "/work/app"]
    );
    assert_eq!(
        [&header["_meta"][OURS]["sourceType"], &header["_meta"][OURS]["sourceId"]],
        ["editor", "window 1"]
    );
    assert!(
        header["missing"].as_array().unwrap().contains(&json!("usage")) && header.get("namespace").is_none()
    );
    let times = [&reply["_meta"][OURS]["observedAt"], &reply["ts"]];
    assert_eq!(times, ["2027-01-15T08:00:06.000Z", "2027-01-15T08:00:08.000Z"]);
    assert_eq!([&reply["id"], &reply["turnId"], &records[9]["id"]], ["r6", "turn-2", "r13"]);
    assert_eq!(records[12]["_meta"][OURS]["contextWindow"], json!({ "used": 7, "size": 9 }));
}

#[test]
fn no_outcome_or_decision_is_invented() {
    let (world, mut script) = (World::new(), Script::new());
    let content = json!([{ "type": "diff", "path": "/a", "oldText": "", "newText": "x" }]);
    script.prompt("go");
    for outcome in
        [chose("allow_always"), chose("reject_once"), chose("later"), json!({ "outcome": "cancelled" })]
    {
        ask(&mut script, json!({ "toolCallId": "t", "content": content }), outcome);
    }
    let records = records(&world, &script.say("half").end("cancelled").save(&world), "full");
    let decisions = of_type(&records, "approval")
        .into_iter()
        .map(|one| json!([one["decision"], one["scope"], one["by"]]));
    let expected = json!([
        ["approved", null, null],
        ["denied", "once", null],
        ["_unknown", null, null],
        ["cancelled", null, null]
    ]);
    assert_eq!(Value::from_iter(decisions), expected);
    assert_eq!(of_type(&records, "message")[1]["status"], "interrupted");
    assert_eq!(
        core(of_type(&records, "tool_result")[0]),
        json!({ "type": "tool_result", "callId": "t", "status": "unknown" })
    );
    let change = of_type(&records, "file_change")[0];
    assert_eq!([&change["op"], &change["status"]], ["unknown", "unknown"]);
    assert!(records.iter().all(|record| record["type"] != "inference" && record.get("endedAt").is_none()));
}

#[test]
fn a_reused_call_id_and_late_updates_leave_one_result_for_each_call() {
    let (world, mut script) = (World::new(), Script::new());
    let done = |output| json!({ "toolCallId": "call_0", "status": "completed", "rawOutput": output });
    script
        .prompt("one")
        .update("tool_call", done("first"))
        .update("tool_call_update", done("late"))
        .end("end_turn");
    script.prompt("two").update("tool_call", json!({ "toolCallId": "call_0" })).end("end_turn");
    let records =
        records(&world, &script.update("tool_call_update", done("after the turn")).save(&world), "full");
    let results = of_type(&records, "tool_result")
        .into_iter()
        .map(|one| json!([one["callId"], one["content"][0]["text"]]));
    assert_eq!(Value::from_iter(results), json!([["call_0", "first"], ["r8.call", "after the turn"]]));
    assert_eq!(of_type(&records, "tool_call")[1]["_meta"][OURS]["toolCallId"], "call_0");
    assert_eq!(of_type(&records, "local.acpd/update")[0]["_meta"][OURS]["native"]["rawOutput"], "late");
}

#[test]
fn settings_and_titles_are_written_where_they_change() {
    let (world, mut script) = (World::new(), Script::new());
    let options = |effort| json!([{ "id": "e", "category": "thought_level", "currentValue": effort }]);
    let state = json!({ "modes": { "currentModeId": "ask" }, "configOptions": options("low") });
    let info = json!({ "name": "coder", "version": "2" });
    script.record("agent_session", json!({ "agentSessionId": "s", "contextRestored": "none", "canFork": false, "agentInfo": info, "state": state }));
    script.record("setting_changed", json!({ "setting": { "kind": "mode", "modeId": "plan" } }));
    script.update("current_mode_update", json!({ "currentModeId": "plan" }));
    script.update("config_option_update", json!({ "configOptions": options("high") }));
    script
        .update("session_info_update", json!({ "title": "Theirs" }))
        .record("custom_title", json!({ "customTitle": "Mine" }));
    script.update("session_info_update", json!({ "title": "Theirs again" }));
    script
        .record("session_closed", json!({ "reason": "idle" }))
        .record("session_closed", json!({ "reason": "client_close" }));
    let records = records(&world, &script.save(&world), "redacted");
    let expected = json!([
        { "type": "session_info", "agentSettings": { "mode": "ask", "modelSettings": { "reasoningEffort": "low" } } },
        { "type": "session_info", "agentSettings": { "mode": "plan" } },
        { "type": "session_info", "agentSettings": { "modelSettings": { "reasoningEffort": "high" } } },
        { "type": "session_info", "title": "Theirs" },
        { "type": "session_info", "title": "Mine" },
        { "type": "session_info", "endedAt": "2027-01-15T08:00:09.000Z" },
    ]);
    assert_eq!(Value::from_iter(records[2..].iter().map(core)), expected);
    let agent = &records[1]["_meta"][OURS];
    assert_eq!([&agent["agentName"], &agent["agentVersion"], &agent["agentSessionId"]], ["coder", "2", "s"]);
}

#[test]
fn a_branch_stands_alone_and_marks_what_it_copied() {
    let world = World::new();
    let server = world.serve();
    let parent = server.create(json!({ "sourceType": "editor" }));
    server.turn(&parent, "/count 2");
    let branch = |id: &str| {
        let made = string(&server.act(id, "branch", json!({})).ok()["sessionId"]);
        server.turn(&made, "/count 1");
        server.close(&made);
        made
    };
    let first = branch(&parent);
    let second = branch(&first);
    server.turn(&parent, "/count 3");
    let (before, of_first) = (stream(&world, &second, "full"), records(&world, &first, "full"));
    let records = checked(&before);
    let link = &records[0]["parent"];
    assert_eq!([&link["kind"], &link["session"]], ["fork", &format!("local.acpd:{first}")]);
    assert!(of_first.iter().any(|record| record["id"] == link["record"]));
    let (copied, own) = records
        .split_at(1 + records.iter().position(|record| record["id"] == link["copiedThrough"]).unwrap());
    assert_eq!(
        (said(copied).join("|"), said(own).join("|")),
        ("/count 2|1 2 |/count 1|1 ".into(), "/count 1|1 ".into())
    );
    assert!(!before.contains("editor"));

    world.stdout(&["sessions", "delete", "--yes", &parent, &first]);
    assert_eq!(stream(&world, &second, "full"), before);
    let child = server.create(json!({ "parentSessionId": second }));
    let link = checked(&stream(&world, &child, "full"))[0]["parent"].take();
    assert_eq!(link, json!({ "session": format!("local.acpd:{second}"), "kind": "_child" }));
}

#[test]
fn only_a_prompt_that_a_task_sent_is_scheduled() {
    let world = World::new();
    let server = world.serve();
    let task = server.post("/scheduled-tasks", json!({ "cron": "0 0 1 1 *", "prompt": "/count 1" })).ok();
    server.post(&format!("/scheduled-tasks/{}/run", string(&task["id"])), json!({})).ok();
    let id = eventually("the run has ended", || {
        let id = string(&server.list("sourceType=scheduled_task").first()?["sessionId"]);
        stream(&world, &id, "full").contains("turn_end").then_some(id)
    });
    server.act(&id, "resume", json!({})).ok();
    server.turn(&id, "by hand");
    let origins = Value::from_iter(
        records(&world, &id, "metadata").iter().filter_map(|record| record.get("origin").cloned()),
    );
    assert_eq!(origins, json!(["scheduled", "prompt"]));
}

#[test]
fn a_namespace_is_configured_or_passed_and_never_made_up() {
    let world = World::new();
    let server = world.serve();
    let parent = stored(&server, &["hello"]);
    let id = string(&server.act(&parent, "branch", json!({})).ok()["sessionId"]);
    let header =
        |args: &[&str]| checked(&world.stdout(&export(&[&["--session", &id], args].concat()))).swap_remove(0);
    assert_eq!(header(&[]).get("namespace"), None);
    world.configure("namespace = 'lab:é'");
    let configured = header(&[]);
    assert_eq!(
        [&configured["namespace"], &configured["parent"]["session"]],
        ["lab:é", &format!("local.acpd:lab%3A%C3%A9:{parent}")]
    );
    assert_eq!(header(&["--namespace", "other"])["namespace"], "other");
    let by_reference = world.stdout(&export(&["--session", &format!("local.acpd:lab:{id}")]));
    assert_eq!(checked(&by_reference)[0], configured);
}
