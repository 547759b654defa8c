//! Past each limit comes a refusal that names it, and the connection lives.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use super::support::*;
use crate::harness::{Reply, World, blocks, eventually, reply_of, string};

const LARGEST_FRAME: usize = 64 << 20;

#[track_caller]
fn assert_limit(reply: &Reply, status: u16, code: &str, limit: usize) {
    reply.assert_refused(status, code);
    assert_eq!(reply.json()["limit"], limit);
}

#[track_caller]
fn assert_too_many(response: &Value, limit: usize) {
    assert_eq!(response["error"]["data"]["code"], "too_many_requests", "{response}");
    assert!(string(&response["error"]["message"]).contains(&format!("limit of {limit} ")), "{response}");
}

/// JSON of exactly `size` bytes, with filler in place of the `@` in `template`.
fn padded(template: &str, size: usize) -> String {
    template.replace('@', &"A".repeat(size + 1 - template.len()))
}

#[test]
fn large_images_reach_the_agent_and_are_never_replayed_as_text() {
    let world = World::new();
    let (stage, server) = Stage::new(&world);
    let id = server.create(json!({}));
    let (mut agent, (mut editor, _)) = (stage.agent(), loaded(&world, &id));
    let data = "QUJD".repeat(3_500_000 / 3);
    let mut prompt = vec![json!({ "type": "image", "mimeType": "image/png", "data": data }); 4];
    prompt.push(json!({ "type": "resource", "resource": { "uri": "file:///a.png", "blob": data[..400] } }));
    prompt.push(json!({ "type": "resource_link", "uri": format!("data:image/png;base64,{}", &data[..400]) }));
    let request = editor.request("session/prompt", json!({ "sessionId": id, "prompt": prompt }));
    assert!(
        agent.answer("session/prompt", json!({ "stopReason": "end_turn" }))["params"]["prompt"]
            == json!(prompt)
    );
    assert_eq!(editor.until_answer(request).pop().unwrap()["result"]["stopReason"], "end_turn");
    server.close(&id);

    let replayed = stage.resumed(&server, id, "what was that?").prompt.to_string();
    assert!(replayed.contains("[image][image][image][image][file:///a.png]") && !replayed.contains("QUJD"));
}

#[test]
fn a_frame_or_body_over_64_mib_is_refused_and_the_connection_lives() {
    let world = World::new();
    let server = world.serve();
    let id = server.create(json!({}));
    let (mut editor, _) = loaded(&world, &id);
    let prompt = r#""prompt":[{"type":"image","data":"@"}]"#;
    let frame =
        format!(r#"{{"id":"big","method":"session/prompt","params":{{"sessionId":"{id}",{prompt}}}}}"#);
    editor.send_line(&padded(&frame, LARGEST_FRAME + 1));
    let error = editor.until(|frame| frame["id"] == "big").pop().unwrap()["error"].take();
    assert_eq!(
        (&error["data"]["code"], &error["data"]["limit"]),
        (&json!("payload_too_large"), &json!(LARGEST_FRAME))
    );
    assert!(string(&error["message"]).contains("64 MiB"));
    assert_eq!(reply_of(&editor.turn(&id, "/count 1")), counted(1..=1));

    let body = padded(&format!("{{{prompt}}}"), LARGEST_FRAME + 1);
    let reply = server.send("POST", &format!("/session/{id}/prompt"), &[], &body);
    assert_limit(&reply, 413, "payload_too_large", LARGEST_FRAME);
    assert_eq!(reply_of(&server.turn(&id, "/count 1")), counted(1..=1));
}

#[test]
fn the_largest_frame_passes_both_ways_and_a_larger_one_fails_the_turn_by_name() {
    let world = World::new();
    let (stage, server) = Stage::new(&world);
    let (id, size) = (server.create(json!({})), scaled(1 << 20, LARGEST_FRAME));
    let mut agent = stage.agent();
    let body = padded(r#"{"prompt":[{"type":"image","data":"@"}]}"#, size);
    let accepted = server.send("POST", &format!("/session/{id}/prompt"), &[], &body).ok();
    assert!(agent.lines.next().unwrap().contains(&body[1..]));
    let update = r#"{"method":"session/update","params":{"sessionId":"theirs","update":{"big":"@"}}}"#;
    agent.send_line(&padded(update, size));
    agent.send_line(&padded(update, LARGEST_FRAME + 1));

    let events = server.events(&id, accepted["lastEventId"].as_u64()).until_turn_end();
    let sizes = events.iter().filter_map(|event| Some(event["data"]["update"]["big"].as_str()?.len()));
    assert_eq!(Vec::from_iter(sizes), [size + 1 - update.len()]);
    assert_eq!(outcomes(&events), ["agent_failed"]);
    assert!(string(&events.last().unwrap()["data"]["message"]).contains("limit of 64 MiB"));
    assert_eq!(last_text(&stage.turn_in(&server, id, "next").prompt), "next");
}

#[test]
fn deep_nesting_passes_in_a_payload_and_is_refused_in_a_field_that_acpd_reads() {
    let world = World::new();
    let server = world.serve();
    let (id, deep) = (server.create(json!({})), format!("{}{}", "[".repeat(200_000), "]".repeat(200_000)));
    let body = format!(r#"{{"prompt":[{{"type":"text","text":"/count 1","_meta":{deep}}}]}}"#);
    server.send("POST", &format!("/session/{id}/prompt"), &[], &body).ok();
    server.turn(&id, "hello");
    assert!(std::fs::read_to_string(world.transcript(&id)).unwrap().contains(&deep));
    let reply =
        server.send("POST", &format!("/session/{id}/branch"), &[], &format!(r#"{{"atRecordId":{deep}}}"#));
    reply.assert_refused(400, "invalid_request");
    assert!(reply.text.contains("recursion limit"), "{}", reply.text);
}

#[test]
fn the_queue_holds_256_prompts_and_runs_them_in_order() {
    let world = World::new();
    let (stage, server) = Stage::new(&world);
    let mut turn = stage.turn(&server);
    let id = turn.id.clone();
    let queue = |number: usize| server.act(&id, "prompt", json!({ "prompt": blocks(&number.to_string()) }));
    (0..256).for_each(|number| _ = queue(number).ok());
    assert_limit(&queue(256), 503, "prompt_queue_full", 256);
    for number in 0..256 {
        turn.finish();
        turn.prompt = turn.agent.next();
        assert_eq!(last_text(&turn.prompt), number.to_string());
    }
    queue(256).ok();
}

#[test]
fn max_sessions_counts_the_live_ones_across_a_restart() {
    let world = World::new();
    world.configure("max_sessions = 2");
    let server = world.serve();
    let (old, live) = (stored(&server, &[]), [(); 2].map(|()| server.create(json!({}))));
    drop(server);
    let server = world.serve();
    assert_eq!(server.list("").len(), 3);
    assert_limit(&server.post("/session", json!({})), 503, "session_limit_exceeded", 2);
    assert_limit(&server.act(&old, "resume", json!({})), 503, "session_limit_exceeded", 2);
    server.close(&live[0]);
    resume(&server, &old);
}

#[test]
fn connection_4097_is_refused_and_the_others_live() {
    acpd_platform::raise_open_file_limit();
    let world = World::new();
    let server = world.serve();
    let address = server.url.trim_start_matches("http://");
    let health = |mut stream: &TcpStream| {
        stream.write_all(format!("GET /health HTTP/1.1\r\nHost: {address}\r\n\r\n").as_bytes()).unwrap();
        let mut reply = Vec::new();
        BufReader::new(stream).read_until(b'}', &mut reply).unwrap();
        String::from_utf8(reply).unwrap()
    };
    let connect = |_| Some(TcpStream::connect(address).unwrap()).filter(|it| health(it).contains("200 OK"));
    let mut held: Vec<TcpStream> = (0..4096).map_while(connect).collect();
    assert_eq!(held.len(), 4096);
    assert_limit(&server.get("/sessions"), 429, "too_many_requests", 4096);
    assert!(health(&held[0]).contains("200 OK"));
    held.pop();
    eventually("the place is free", || connect(0));
}

#[test]
#[ignore = "slow: it runs with the full-size cases"]
fn a_session_takes_10_000_clients() {
    let world = World::new();
    let server = world.serve();
    let id = server.create(json!({}));
    (1..10_000).for_each(|_| _ = server.act(&id, "resume", json!({})).ok());
    assert_limit(&server.act(&id, "resume", json!({})), 429, "too_many_requests", 10_000);
    assert_eq!(outcomes(&server.turn(&id, "hello")), ["end_turn"]);
}

#[test]
fn an_agent_may_have_256_requests_open() {
    let world = World::new();
    let (stage, server) = Stage::new(&world);
    let mut turn = stage.turn(&server);
    let last = [(); 257].map(|()| turn.ask_permission())[256];
    let refusal = turn.agent.next();
    assert_eq!(refusal["id"], last);
    assert_too_many(&refusal, 256);
    assert_eq!(server.status(&turn.id)["pendingInteractionCount"], 256);
}

#[test]
fn calls_to_an_agent_that_has_not_started_or_does_not_answer_are_bounded() {
    let world = World::new();
    let stage = Stage { puppet: crate::harness::Puppet::new(&world) };
    let mut client = world.peer(&["child", "--agent-command", &stage.puppet.command]);
    let last = [(); 1025].map(|()| client.request("_vendor/slow", json!({})))[1024];
    assert_too_many(&client.until_answer(last)[0], 1024);

    let mut agent = stage.puppet.initialized(json!({}));
    let first = agent.next();
    (1..1024).for_each(|_| _ = agent.next());
    for _ in 1024..4096 {
        client.request("_vendor/slow", json!({}));
        agent.next();
    }
    assert_too_many(&client.ask("_vendor/slow", json!({})), 4096);
    agent.respond(&first, json!("late"));
    assert_eq!(client.until_answer(1)[0]["result"], "late");
}

#[test]
fn replayed_context_keeps_the_newest_192_kib_and_says_what_it_left_out() {
    let world = World::new();
    let (stage, server) = Stage::new(&world);
    let mut turn = stage.turn(&server);
    for number in 0..12 {
        turn.say(&format!("reply {number}: {}", "é".repeat(if number == 11 { 100_000 } else { 15_000 })));
        turn.finish();
        turn.assert_hears_only(&server, "more");
    }
    server.close(&turn.id);

    let history = stage.resumed(&server, turn.id, "again").history().to_owned();
    assert!(history.len() < 193 << 10, "{}", history.len());
    assert_eq!(
        Vec::from_iter((0..12).filter(|it| history.contains(&format!("reply {it}:")))),
        [7, 8, 9, 10, 11]
    );
    assert!(
        history.contains("The oldest messages are left out") && history.contains("[the rest is left out]")
    );
}
