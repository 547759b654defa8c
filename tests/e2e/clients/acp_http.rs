//! `/acp`, as Streamable HTTP and as WebSocket.

use std::io::{Read, Write};

use serde_json::{Value, json};
use tungstenite::Message;

use super::remote::*;
use super::support::*;
use crate::harness::{PATIENCE, eventually, reply_of, string};

#[test]
fn initialize_is_answered_at_once_and_names_the_connection() {
    let (_world, server) = with_demo();
    // The Qwen SDK sends no protocol version.
    for frame in [initialize(), request(0, "initialize", json!({}))] {
        let reply = server.post("/acp", frame);
        let result = &reply.json()["result"];
        assert_eq!((reply.status, &result["protocolVersion"]), (200, &json!(1)));
        assert_eq!(reply.headers["content-type"], "application/json");
        assert_eq!(reply.headers[CONNECTION], string(&result["connectionId"]));
        assert_eq!(result["agentCapabilities"]["loadSession"], true);
    }
    assert_error(&server.post("/acp?agent=nonesuch", initialize()).json(), -32602, "unknown_agent");
}

#[test]
fn each_mistake_of_transport_has_its_status() {
    let (_world, server) = with_demo();
    let client = Http::connect(&server);
    let (known, unknown) = ((CONNECTION, &*client.id), (CONNECTION, NOBODY));
    let list = request(1, "session/list", json!({})).to_string();
    for (method, body) in [("POST", &*list), ("GET", ""), ("DELETE", "")] {
        let missing = server.send(method, "/acp", &[SSE], body);
        missing.assert_refused(400, "invalid_frame");
        assert_error(&missing.json(), -32600, "invalid_frame");
        let stale = server.send(method, "/acp", &[SSE, unknown], body);
        stale.assert_refused(404, "connection_not_found");
        assert_error(&stale.json(), -32600, "connection_not_found");
    }
    let post = |body: &str| server.send("POST", "/acp", &[known], body);
    post(&format!("[{list}]")).assert_refused(501, "batch_not_supported");
    post("{").assert_refused(400, "invalid_json");
    post("{}").assert_refused(400, "invalid_frame");
    server
        .send("POST", "/acp", &[known, ("content-type", "text/plain")], "")
        .assert_refused(415, "unsupported_media_type");
    server
        .send("GET", "/acp", &[known, ("accept", "application/json")], "")
        .assert_refused(406, "not_acceptable");
    server.send("GET", "/acp", &[known, SSE, (SESSION, NOBODY)], "").assert_refused(404, "session_not_found");
}

#[test]
fn http_2_is_spoken_on_the_same_port() {
    let (_world, server) = with_demo();
    let mut stream = std::net::TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0").unwrap();
    let mut head = [0; 9];
    stream.read_exact(&mut head).unwrap();
    assert_eq!(head[3..], [4, 0, 0, 0, 0, 0], "the first frame is SETTINGS");
}

#[test]
fn a_turn_goes_to_its_own_sessions_stream_and_no_other() {
    let (_world, server) = with_demo();
    let mut client = Http::connect(&server);
    let (first, second) = (client.new_session(), client.new_session());
    let (mut asking, mut counting) = (client.stream(&first), client.stream(&second));
    client.send(prompt(2, &first, "/ask"));
    client.send(prompt(3, &second, "/count 3"));

    let mut asked = asking.until(calls("session/request_permission"));
    client.send(response(last(&asked), selected("allow")));
    asked.extend(asking.until(answers(2)));
    let count = counting.until(answers(3));
    for (frames, id, reply) in [(&asked, &first, "Allowed."), (&count, &second, "1 2 3 ")] {
        let (end, calls) = frames.split_last().unwrap();
        assert_eq!((&*reply_of(frames), &end["result"]["stopReason"]), (reply, &json!("end_turn")));
        assert!(calls.iter().all(|call| call["params"]["sessionId"] == **id), "{calls:?}");
    }
    assert!(count.iter().any(|frame| frame["params"]["kind"] == "turn_started"), "{count:?}");
    // Nothing of all that came on the connection's stream.
    assert_eq!(items(&client.ask("session/list", json!({}))["result"]["sessions"]).len(), 2);
}

#[test]
fn a_stream_that_is_opened_late_misses_nothing() {
    let (_world, server) = with_demo();
    let mut client = Http::connect(&server);
    let id = client.new_session();
    let mut events = server.events(&id, None);
    // More than a stream holds, and the agent is not held up by it.
    client.send(prompt(2, &id, "/count 12000"));
    events.until_turn_end();
    assert!(reply_of(&client.stream(&id).until(answers(2))) == counted(12000));
}

#[test]
fn a_second_reader_takes_a_stream_over() {
    let (_world, server) = with_demo();
    let mut client = Http::connect(&server);
    let id = client.new_session();
    let (mut old, mut new) = (client.stream(&id), client.stream(&id));
    while old.next().is_some() {}
    client.send(prompt(2, &id, "/count 3"));
    assert_eq!(reply_of(&new.until(answers(2))), "1 2 3 ");
}

#[test]
fn a_load_replays_on_the_sessions_stream_and_answers_on_the_connections() {
    let (world, server) = with_demo();
    let id = server.create(window());
    server.turn(&id, "/count 3");
    server.close(&id);
    let mut client = Http::connect(&server);
    let mut stream = client.stream(&id);
    let loaded = client.ask("session/load", json!({ "sessionId": id, "cwd": world.workspace }));
    assert_eq!(source_of(&loaded["result"]), window());
    client.send(prompt(2, &id, "/count 1"));
    let frames = stream.until(answers(2));
    assert_eq!((&*prompts_of(&frames), &*reply_of(&frames)), ("/count 3", "1 2 3 1 "));
}

#[test]
fn ending_a_connection_closes_only_the_sessions_that_nobody_needs() {
    let (_world, server) = with_demo();
    let mut client = Http::connect(&server);
    let [working, shared, idle] = [(); 3].map(|()| client.new_session());
    server.act(&shared, "resume", json!({})).ok();
    let mut stream = client.stream(&working);
    client.send(prompt(2, &working, "/wait"));
    stream.until(|frame| !reply_of(std::slice::from_ref(frame)).is_empty());

    assert_eq!(client.end().status, 202);
    assert_eq!((client.main.next(), client.end().status), (None, 404));
    await_stored(&server, &idle);
    let clients = || [&working, &shared].map(|id| server.status(id)["clientCount"].clone());
    eventually("the client has left", || (clients() == [0, 1]).then_some(()));
    assert_eq!(server.status(&working)["hasActivePrompt"], true);
}

#[test]
fn a_connection_ends_though_its_client_never_read_what_it_asked_for() {
    let (_world, server) = with_demo();
    let mut client = Http::connect(&server);
    let id = client.new_session();
    server.turn(&id, "/count 20000");
    // These queue up behind the unread stream.
    for _ in 0..100 {
        client.send(json!({ "jsonrpc": "2.0", "method": "session/cancel", "params": { "sessionId": id } }));
    }
    client.end().ok();
    await_stored(&server, &id);
}

#[test]
fn sources_and_filters_stand_at_the_top_level_or_in_meta() {
    let (world, server) = with_demo();
    let mut client = Http::connect(&server);
    let bare = client.new_session();
    assert_eq!(source_of(&server.status(&bare)), json!({}));
    let places: [fn(Value) -> Value; 2] = [|fields| fields, |fields| json!({ "_meta": fields })];
    for (place, window) in places.into_iter().zip(["one", "two"]) {
        let source = json!({ "sourceType": "web_shell", "sourceId": window });
        let made = client.ask("session/new", place(source.clone()))["result"].clone();
        for fields in [&made, &made["_meta"]] {
            assert_eq!((source_of(fields), &fields["sourcePersisted"]), (source.clone(), &json!(true)));
        }
        for filter in places {
            let params = merged(json!({ "workspaceCwd": world.workspace }), filter(source.clone()));
            let rows = client.ask("session/list", params)["result"]["sessions"].clone();
            assert_eq!(ids(items(&rows)), [string(&made["sessionId"])]);
            assert_eq!((source_of(&rows[0]), &rows[0]["cwd"]), (source.clone(), &json!(world.workspace)));
        }
        let rest = client.ask("session/list", place(json!({ "excludeSourceType": "web_shell" })));
        assert_eq!(ids(items(&rest["result"]["sessions"])), [&*bare]);
        for method in ["session/new", "session/list"] {
            for bad in [json!({ "sourceType": "Bad Type" }), json!({ "sourceId": "alone" })] {
                assert_error(&client.ask(method, place(bad)), -32602, "invalid_session_source");
            }
        }
    }
    let page = client.ask("session/list", json!({ "_meta": { "size": 2 } }))["result"].clone();
    let rest = client.ask("session/list", json!({ "cursor": page["nextCursor"] }))["result"].clone();
    assert_eq!((items(&page["sessions"]).len(), ids(items(&rest["sessions"]))), (2, vec![bare]));
}

#[test]
fn a_client_over_http_cannot_name_a_command() {
    let (_world, server) = with_demo();
    let (stored, mut socket) = (server.create(json!({})), Socket::connect(&server));
    let stdio = json!([{ "name": "tool", "command": "true", "args": [], "env": [] }]);
    for method in ["session/new", "session/load", "session/resume", "session/fork"] {
        let refusal = socket.ask(request(1, method, json!({ "sessionId": stored, "mcpServers": stdio })));
        assert_error(&refusal, -32602, "command_not_allowed");
    }
    assert_error(&socket.ask(request(1, "_acpd/prepare", json!({}))), -32601, "method_not_found");
    assert_error(&socket.ask(request(1, "session/new", json!({ "agent": "true" }))), -32602, "unknown_agent");
    assert_eq!(ids(&server.list("")), [stored]);
}

#[test]
fn an_http_mcp_server_reaches_the_agent_and_a_stdio_one_does_not() {
    let (_world, server, puppet) = with_puppet();
    let servers = json!([{ "type": "http", "name": "tool", "url": server.url, "headers": [] }]);
    std::thread::scope(|scope| {
        let connecting = scope.spawn(|| Http::connect(&server));
        let mut agent = puppet.initialized(json!({ "mcpCapabilities": { "http": true } }));
        let mut client = connecting.join().unwrap();
        let stdio = json!({ "mcpServers": [servers[0], { "name": "other", "command": "true" }] });
        assert_error(&client.ask("session/new", stdio), -32602, "command_not_allowed");
        client.send(request(2, "session/new", json!({ "mcpServers": servers })));
        assert_eq!(agent.answer("session/new", json!({ "sessionId": "a" }))["params"]["mcpServers"], servers);
    });
}

#[test]
fn a_websocket_carries_a_turn_and_outlives_bad_frames() {
    let (_world, server) = with_demo();
    let mut socket = Socket::connect(&server);
    socket.0.send(Message::binary(request(7, "session/new", json!({})).to_string())).unwrap();
    socket.0.send(Message::text("{")).unwrap();
    assert_error(&socket.until(|_| true)[0], -32700, "invalid_json");

    let id = string(&socket.ask(request(1, "session/new", window()))["result"]["sessionId"]);
    socket.send(prompt(2, &id, "/ask"));
    let asked = socket.until(calls("session/request_permission"));
    socket.send(response(last(&asked), selected("reject")));
    assert_eq!(reply_of(&socket.until(answers(2))), "Not allowed.");

    drop(socket);
    await_stored(&server, &id);
    assert_eq!(ids(&server.list("")), [&*id]);
    assert_eq!(source_of(&row(&server, &id)), window());
}

#[test]
fn strangers_are_refused_before_anything_is_spawned() {
    let (world, server) = with_demo();
    let trusted = json!({ "protocolVersion": 1, "sourceType": "scheduled_task", "sourceId": "local" });
    for (header, status, code) in [
        (("authorization", ""), 401, "unauthorized"),
        (("authorization", "Bearer wrong"), 401, "unauthorized"),
        (("origin", "https://foreign.example"), 403, "origin_not_allowed"),
        (("origin", "null"), 403, "origin_not_allowed"),
        (("host", "foreign.example"), 403, "host_not_allowed"),
    ] {
        let body = request(0, "initialize", trusted.clone()).to_string();
        server.send("POST", "/acp", &[header], &body).assert_refused(status, code);
        server.send("GET", "/acp", &[header, SSE], "").assert_refused(status, code);
        let task = json!({ "cron": LEAP_DAY, "prompt": "hello" }).to_string();
        server.send("POST", TASKS, &[header], &task).assert_refused(status, code);
        assert_eq!(Socket::open(&server, &[header]).err(), Some(status));
    }
    assert_eq!(Vec::from_iter(world.processes().iter().map(|process| process.pid)), [server.pid]);
    assert_no_session(&world);
    assert!(Socket::open(&server, &[("origin", &server.url)]).is_ok());
}
