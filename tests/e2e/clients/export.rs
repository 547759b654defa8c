//! A session as Markdown, HTML, JSON and JSONL.

use pulldown_cmark::{Event, Parser, Tag};
use serde_json::{Value, json};

use super::support::*;
use crate::harness::{Reply, Server, reply_of};

const MARKUP: &str = "<script>alert(1)</script> <img src=x onerror=alert(1)>\n\n## User\n\n\
                      ![a](https://foreign.example/a.png) [b](javascript:alert(1))\n\n````\n</pre>";

fn export(server: &Server, id: &str, format: &str) -> Reply {
    let reply = server.get(&format!("/session/{id}/export?format={format}"));
    reply.ok();
    reply
}

#[test]
fn each_format_is_an_attachment_with_the_whole_history_of_a_stored_branch() {
    let (_world, server) = with_demo();
    let parent = server.create(json!({}));
    let at = checkpoint(&server.turn(&parent, "/count 30000"));
    server.turn(&parent, "WORD-later");
    let id = branch(&server, &parent, json!({ "atRecordId": at }));
    let reply = counted(30000);
    for (format, media_type) in [("html", "text/html"), ("md", "text/markdown"), ("json", "application/json")]
    {
        let Reply { headers, text, .. } = export(&server, &id, format);
        assert_eq!(headers["content-disposition"], format!("attachment; filename=\"acpd-{id}.{format}\""));
        assert!(headers["content-type"].to_str().unwrap().starts_with(media_type));
        assert!(text.contains(reply.trim()) && !text.contains("WORD-later"), "{format}");
    }
    let lines = export(&server, &id, "jsonl").text;
    let records: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(records[0]["data"]["sessionId"] == id && reply_of(&records) == reply);

    assert!(server.get(&format!("/session/{id}/export")).text.starts_with("<!doctype html>"));
    server.get(&format!("/session/{id}/export?format=pdf")).assert_refused(400, "invalid_export_format");
    server.get(&format!("/session/{NOBODY}/export")).assert_refused(404, "session_not_found");
    assert_eq!(row(&server, &id)["isLive"], false);
}

#[test]
fn a_tool_keeps_a_diff_that_was_replaced_and_output_that_was_streamed() {
    let (_world, server, puppet) = with_puppet();
    let id = server.create(json!({}));
    let (mut agent, mut events) = (puppet.started(json!({}), "a"), server.prompt(&id, "go"));
    let prompt = agent.expect("session/prompt");
    let done = json!([{ "type": "content", "content": { "type": "text", "text": "applied" } }]);
    for mut update in [
        json!({ "content": [{ "type": "diff", "path": "/a", "newText": "inserted\n" }] }),
        json!({ "_meta": { "terminal_output_delta": { "data": "stream" } } }),
        json!({ "_meta": { "terminal_output": { "data": "ed-output" } } }),
        json!({ "status": "completed", "content": done }),
    ] {
        (update["sessionUpdate"], update["toolCallId"]) = ("tool_call_update".into(), "t".into());
        agent.notify("session/update", json!({ "sessionId": "a", "update": update }));
    }
    agent.respond(&prompt, json!({ "stopReason": "end_turn" }));
    events.until_turn_end();
    for format in ["html", "md", "json"] {
        let text = export(&server, &id, format).text;
        for kept in ["inserted", "applied", "streamed-output"] {
            assert_eq!(text.matches(kept).count(), 1, "{kept} in {text}");
        }
    }
}

#[test]
fn raw_output_a_late_update_and_a_character_cut_in_two_are_each_given_whole() {
    let (world, server, puppet) = with_puppet();
    let id = server.create(json!({}));
    let mut agent = puppet.started(json!({}), "a");
    server.prompt(&id, "go");
    let prompt = agent.expect("session/prompt");
    let chunk = |text| format!(r#""agent_message_chunk","content":{{"type":"text","text":"{text}"}}"#);
    for update in [
        r#""tool_call","toolCallId":"t","title":"Run","status":"completed""#,
        r#""tool_call_update","toolCallId":"t","rawOutput":"one\ntwo""#,
        &chunk(r"a\ud842"),
        &chunk(r"\udfb7 \\ud842"),
        r#""tool_call_update","toolCallId":"t","_meta":{"late":true}"#,
    ] {
        let params = format!(r#"{{"sessionId":"a","update":{{"sessionUpdate":{update}}}}}"#);
        agent.send_line(&format!(r#"{{"jsonrpc":"2.0","method":"session/update","params":{params}}}"#));
    }
    agent.respond(&prompt, json!({ "stopReason": "end_turn" }));
    crate::harness::eventually("the turn ends", || {
        (server.status(&id)["hasActivePrompt"] == false).then_some(())
    });
    let messages = export(&server, &id, "json").json()["messages"].clone();
    assert_eq!(column(items(&messages), "text"), json!(["go", "one\ntwo", r"a𠮷 \ud842"]));
    assert_eq!(messages[1]["title"], "Run");
    assert!(world.stdout(&["sessions", "show", &id]).contains("a𠮷 "));
    assert_eq!(items(&world.json(&["sessions", "search", "𠮷"])).len(), 1);
}

#[test]
fn what_users_and_agents_wrote_stays_text() {
    let (_world, server, puppet) = with_puppet();
    let id = server.create(json!({ "sourceType": "bot", "sourceId": "<script>" }));
    server.patch(&format!("/session/{id}/metadata"), json!({ "displayName": MARKUP })).ok();
    let (mut agent, mut events) = (puppet.started(json!({}), "a"), server.prompt(&id, MARKUP));
    let prompt = agent.expect("session/prompt");
    let text = json!({ "type": "text", "text": MARKUP });
    let results = json!([{ "type": "content", "content": text }, { "type": "diff", "path": MARKUP, "newText": MARKUP }]);
    for update in [
        json!({ "sessionUpdate": "agent_thought_chunk", "content": text }),
        json!({ "sessionUpdate": "tool_call", "toolCallId": "t", "title": MARKUP, "rawInput": { "a": MARKUP } }),
        json!({ "sessionUpdate": "tool_call_update", "toolCallId": "t", "status": "completed", "content": results }),
        json!({ "sessionUpdate": "agent_message_chunk", "content": text }),
    ] {
        agent.notify("session/update", json!({ "sessionId": "a", "update": update }));
    }
    agent.refuse(&prompt, -32603, MARKUP);
    events.until_turn_end();

    let messages = export(&server, &id, "json").json()["messages"].clone();
    assert_eq!(column(items(&messages), "role"), json!(["user", "thought", "tool", "assistant", "notice"]));
    assert_eq!([&messages[0]["text"], &messages[2]["title"], &messages[3]["text"]], [MARKUP; 3]);

    let html = export(&server, &id, "html").text;
    assert!(html.contains("&lt;script&gt;alert(1)") && html.contains("default-src 'none'"));
    for live in ["<script", "<img", "href=\"javascript:"] {
        assert!(!html.contains(live), "{live} is in {html}");
    }
    let markdown = export(&server, &id, "md").text;
    let is_live = |event: &Event| {
        matches!(
            event,
            Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Image { .. } | Tag::Link { .. })
        )
    };
    assert_eq!(Parser::new(&markdown).find(is_live), None);
    let headings = Parser::new(&markdown).filter(|event| matches!(event, Event::Start(Tag::Heading { .. })));
    assert_eq!(headings.count(), 1 + items(&messages).len(), "{markdown}");
}
