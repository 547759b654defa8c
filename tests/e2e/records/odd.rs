//! Numbers, keys, shapes and sizes that trip an exporter.

use serde_json::{Value, json};

use super::support::*;
use crate::harness::World;
use crate::reliability::support::{Stage, THEIRS, scaled};

fn with_input(world: &World, input: &str, level: &str) -> String {
    let mut script = Script::new();
    script.update("tool_call", format!(r#"{{"toolCallId":"t","status":"completed","rawInput":{input}}}"#));
    stream(world, &script.save(world), level)
}

#[test]
fn numbers_keep_their_digits_and_large_ones_become_strings() {
    let world = World::new();
    let exact = "0,-0,1.10,1e3,1E+3,-2.50e-7,9007199254740991,-9007199254740991,0.1234567890123456789012345";
    let large = [
        "9007199254740993",
        "18446744073709551616",
        "-9223372036854775809",
        "1e400",
        "12345678901234567890.50",
    ];
    let input = format!("[{exact},{}]", large.join(","));
    for level in ["full", "redacted"] {
        let expected = format!(r#""input":[{exact},"{}"]"#, large.join(r#"",""#));
        assert!(with_input(&world, &input, level).contains(&expected), "{expected}");
        // In text they are not numbers, and so are as they were.
        let repeated = format!(r#"{{"a":{input},"a":1}}"#);
        assert_eq!(checked(&with_input(&world, &repeated, level))[1]["inputText"], repeated);
        assert_eq!(checked(&with_input(&world, &json!(input).to_string(), level))[1]["input"], input);
    }
    let mut script = Script::new();
    for amount in ["1.10", "1e400"] {
        script.update("usage_update", format!(r#"{{"cost":{{"amount":{amount},"currency":"EUR"}}}}"#));
    }
    let exported = stream(&world, &script.save(&world), "full");
    assert!(exported.contains(r#""cost":{"amount":1.10,"currency":"EUR"}"#));
    assert_eq!(checked(&exported)[2]["_meta"][OURS]["native"]["cost"]["amount"], "1e400");
}

#[test]
fn keys_that_a_parser_uses_as_tags_stay_plain_keys_from_the_agent_to_the_export() {
    let world = World::new();
    let (stage, server) = Stage::new(&world);
    let mut turn = stage.turn(&server);
    let keys = [
        "$serde_json::private::Number",
        "$serde_json::private::RawValue",
        "$__toml_private_datetime",
        "__proto__",
        "",
    ];
    let input = |key| {
        [r#""12""#, r#""{\"a\":""#, "[1.0]"]
            .map(|value| format!(r#"{{"{key}":{value},"b":{{"{key}":{value}}}}}"#))
    };
    let inputs = keys.map(input).concat();
    for (id, input) in inputs.iter().enumerate() {
        let update = format!(
            r#"{{"sessionUpdate":"tool_call","toolCallId":"{id}","status":"completed","rawInput":{input}}}"#
        );
        let params = format!(r#"{{"sessionId":"{THEIRS}","update":{update}}}"#);
        turn.agent.send_line(&format!(r#"{{"jsonrpc":"2.0","method":"session/update","params":{params}}}"#));
    }
    turn.finish();
    // As text: the test's own parser would read those keys as its tags.
    std::iter::from_fn(|| turn.events.next_text()).find(|event| event.contains("turn_complete")).unwrap();
    let exported = stream(&world, &turn.id, "redacted");
    inputs.iter().for_each(|input| assert!(exported.contains(&format!(r#""input":{input},"#)), "{input}"));
}

#[test]
fn what_would_break_a_reader_is_kept_as_text() {
    let world = World::new();
    let deep = format!("{}{}", "[".repeat(200_000), "]".repeat(200_000));
    for input in [&deep, r#"{"a":1,"b":[{"c":1,"\u0063":2}]}"#] {
        let call = checked(&with_input(&world, input, "redacted")).swap_remove(1);
        assert!(call["inputText"] == input && call.get("input").is_none());
    }
}

#[test]
fn text_is_joined_as_it_was_spelled() {
    let (world, mut script) = (World::new(), Script::new());
    for piece in [r"a \ud83d", r"\ude00 \u00e9\r\n", r"\udead\\"] {
        script.update("agent_message_chunk", format!(r#"{{"content":{{"type":"text","text":"{piece}"}}}}"#));
    }
    assert!(
        stream(&world, &script.save(&world), "redacted")
            .contains(r#""text":"a \ud83d\ude00 \u00e9\r\n\udead\\""#)
    );
}

/// Puts a value of another shape in place of some member or element.
fn spoil(value: &mut Value, random: &mut fastrand::Rng) {
    let odd = json!([null, true, -1, 0, 1.5, 1e30, "", "a\\b", "\n", "r3.call", [], [null], {}, { "type": "x/y" }, "=", "text", "diff"]);
    let mut inner: Vec<&mut Value> = match value {
        Value::Array(elements) => elements.iter_mut().collect(),
        Value::Object(members) => members.values_mut().collect(),
        _ => Vec::new(),
    };
    if !inner.is_empty() {
        let chosen = inner.swap_remove(random.usize(..inner.len()));
        match (chosen.is_array() || chosen.is_object()) && random.u8(..5) > 0 {
            true => spoil(chosen, random),
            false => *chosen = random.choice(odd.as_array().unwrap()).unwrap().clone(),
        }
    }
}

#[test]
fn payloads_of_any_shape_give_a_valid_stream_that_only_grows() {
    let (world, mut random) = (World::new(), fastrand::Rng::with_seed(1));
    let diff =
        json!({ "type": "diff", "path": "/a", "oldText": "1", "newText": "2", "_meta": { "kind": "add" } });
    let call = json!({
        "toolCallId": "t", "name": "n", "kind": "edit", "status": "completed", "rawInput": {}, "rawOutput": "o",
        "locations": [{ "path": "/a", "line": 1 }], "content": [diff, { "type": "content", "content": text("x") }],
        "_meta": { "terminal_exit": { "exit_code": 1 }, "terminal_output": { "data": "d" } },
    });
    let options = json!([{ "id": "m", "category": "mode", "currentValue": "v" }]);
    let updates = [
        ("agent_message_chunk", json!({ "content": text("x"), "messageId": "m", "_meta": {} })),
        (
            "agent_thought_chunk",
            json!({ "content": { "type": "image", "mimeType": "image/png", "data": "AAAA" } }),
        ),
        (
            "user_message_chunk",
            json!({ "content": { "type": "resource_link", "uri": "u", "name": "n", "size": 1, "title": "t" } }),
        ),
        (
            "agent_message_chunk",
            json!({ "content": { "type": "resource", "resource": { "uri": "u", "blob": "AAAA", "text": "t" } } }),
        ),
        ("tool_call", call.clone()),
        ("tool_call_update", call.clone()),
        ("usage_update", json!({ "used": 1, "size": 2, "cost": { "amount": 1, "currency": "USD" } })),
        ("config_option_update", json!({ "configOptions": options })),
        ("session_info_update", json!({ "title": "t" })),
        ("plan", json!({ "entries": [] })),
    ];
    let others = [
        ("turn_started", json!({ "promptId": "p", "text": "" })),
        ("turn_complete", json!({ "stopReason": "end_turn", "result": { "usage": { "inputTokens": 1 } } })),
        (
            "permission_request",
            json!({ "requestId": "q", "toolCall": call, "options": [{ "optionId": "o", "kind": "allow_once" }] }),
        ),
        (
            "permission_resolved",
            json!({ "requestId": "q", "outcome": { "outcome": "selected", "optionId": "o" } }),
        ),
        (
            "agent_session",
            json!({ "agentInfo": { "name": "n" }, "state": { "modes": { "currentModeId": "m" }, "configOptions": options } }),
        ),
        ("commit", json!({ "sha": "b".repeat(40), "repository": "/r", "branch": "b" })),
        ("of_a_later_release", json!({ "a": 1 })),
    ];
    let mut scripts = [(); 4].map(|()| Script::new());
    for (half, script) in [0, 1].into_iter().flat_map(|half| (0..4).map(move |script| (half, script))) {
        let script = &mut scripts[script];
        for _ in 0..150 {
            let at = random.usize(..updates.len() + others.len());
            let (name, mut payload) = updates.iter().chain(&others).nth(at).unwrap().clone();
            (0..random.u8(..3)).for_each(|_| spoil(&mut payload, &mut random));
            script.seq -= u64::from(script.seq > 0 && random.u8(..50) == 0);
            if at < updates.len() {
                script.update(name, payload)
            } else {
                script.record(name, payload)
            };
        }
        script.save(&world);
        script.record("session_opened", json!({ "epoch": script.id, "bootId": "boot" }));
        for level in LEVELS {
            let receipt =
                world.json(&export(&["--content-level", level, "-o", world.path(level).to_str().unwrap()]));
            assert_eq!(receipt[["added", "appended"][half]], 1);
            checked(&std::fs::read_to_string(world.path(&format!("{level}/{}.jsonl", script.id))).unwrap());
        }
    }
    LEVELS.iter().for_each(|level| assert_checker_passes(&world.path(level)));
}

#[test]
fn a_huge_reply_with_a_huge_line_is_exported_whole_in_little_memory() {
    use std::io::{BufRead, Write};
    let (world, mut script) = (World::new(), Script::new());
    let (chunk, line) = ("x y ".repeat(4 << 10), "z".repeat(scaled(1_300_000, 13_000_000)));
    let chunks = scaled(4_000_000, 2_000_000_000) / chunk.len();
    let id = script.prompt("go").save(&world);
    let mut file = std::fs::File::options().append(true).open(world.transcript(&id)).unwrap();
    for piece in std::iter::repeat_n(&chunk, chunks).chain([&line]) {
        script.text.clear();
        file.write_all(script.say(piece).text.as_bytes()).unwrap();
    }
    let peak = bundle(&world, &[])["cost"]["peakMemoryBytes"].as_u64();
    println!("peak memory of the export: {peak:?} bytes");
    assert!(!cfg!(target_os = "linux") || peak.unwrap() < 128_000_000);
    let lines = std::io::BufReader::new(std::fs::File::open(captured(&world, &id)).unwrap()).lines().skip(2);
    let pieces = Vec::from_iter(lines.map(|line| {
        let piece: Value = serde_json::from_str(&line.unwrap()).unwrap();
        (piece["content"][0]["text"].as_str().unwrap().len(), piece["_meta"][OURS]["continues"] == true)
    }));
    assert_eq!(pieces.iter().map(|(length, _)| length).sum::<usize>(), chunks * chunk.len() + line.len());
    assert!(
        pieces.len() > 3 && pieces.iter().position(|(_, continues)| !continues) == Some(pieces.len() - 1)
    );
}
