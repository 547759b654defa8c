//! The token, and the Host and Origin checks. Every request here goes to the test's own daemon.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::support::*;
use crate::harness::{PATIENCE, World};

#[test]
fn the_generated_token_and_transcripts_are_private_and_the_token_lasts() {
    let world = World::new();
    let server = world.serve();
    let (id, token) = (server.create(json!({})), server.token.clone());
    for file in [world.home.join("token"), world.transcript(&id)] {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600, "{file:?}");
    }
    assert_eq!(files_holding(&world, &token), [world.home.join("token")]);
    drop(server);
    assert_eq!(world.serve().token, token);
    assert_ne!(World::new().serve().token, token);
}

#[test]
fn only_health_answers_without_the_token() {
    let world = World::new();
    let server = world.serve_with(&["--agent", "demo", "--token", "sesame"]);
    for wrong in ["", "Bearer", "Bearer ", "Bearer sesam", "Bearer sesame2", "Basic sesame", "sesame"] {
        let headers = [("authorization", wrong)];
        for (method, path) in
            [("POST", "/session"), ("GET", "/capabilities"), ("GET", "/sessions?token=sesame")]
        {
            let reply = server.send(method, path, &headers, "");
            reply.assert_refused(401, "unauthorized");
            assert_eq!(reply.json()["error"], "Unauthorized");
        }
        assert_eq!(server.send("GET", "/health", &headers, "").ok(), json!({ "status": "ok" }));
    }
    assert_no_session(&world);
    assert!(server.list("").is_empty());
}

#[test]
fn a_foreign_host_is_refused_before_the_token_is_looked_at() {
    let world = World::new();
    let server = world.serve();
    let port = server.url.rsplit(':').next().unwrap();
    for host in [
        &format!("example.test:{port}"),
        &format!("localhost.example.test:{port}"),
        "localhost:1",
        "localhost",
    ] {
        server.send("POST", "/session", &[("host", host)], "{}").assert_refused(403, "host_not_allowed");
        let reply = server.send("GET", "/health", &[("host", host), ("authorization", "")], "");
        reply.assert_refused(403, "host_not_allowed");
    }
    assert_no_session(&world);
    assert_eq!(server.send("GET", "/sessions", &[("host", &format!("localhost:{port}"))], "").status, 200);
}

#[test]
fn only_the_daemons_own_origin_and_allowed_ones_pass() {
    let (world, allowed) = (World::new(), "https://app.example.test");
    let server = world.serve_with(&["--agent", "demo", "--allow-origin", allowed]);
    for origin in ["null", "https://example.test", "http://app.example.test", "http://127.0.0.1:1"] {
        for method in ["POST", "OPTIONS"] {
            server
                .send(method, "/session", &[("origin", origin)], "")
                .assert_refused(403, "origin_not_allowed");
        }
    }
    assert_no_session(&world);
    assert_eq!(server.send("GET", "/sessions", &[("origin", &server.url)], "").status, 200);

    let preflight = [("origin", allowed), ("access-control-request-method", "POST"), ("authorization", "")];
    for (method, headers, status) in
        [("OPTIONS", &preflight[..], 204), ("GET", &preflight[..1], 200), ("GET", &preflight[..], 401)]
    {
        let reply = server.send(method, "/sessions", headers, "");
        assert_eq!(reply.status, status);
        assert_eq!(reply.headers["access-control-allow-origin"], allowed);
    }
}

#[test]
fn an_http_client_cannot_name_a_command() {
    let world = World::new();
    let server = world.serve();
    let marker = world.path("ran");
    let command = format!("touch {}", marker.display());
    for agent in [&*command, "/bin/true", "true", "../token"] {
        server.post("/session", json!({ "agent": agent })).assert_refused(400, "unknown_agent");
    }
    let id = server.create(json!({ "agentCommand": command, "command": command }));
    server.turn(&id, "hello");
    assert_eq!((&server.status(&id)["agent"], marker.exists()), (&json!("demo"), false));
}

#[test]
fn a_refusal_ahead_of_the_body_keeps_the_connection_or_says_that_it_closes() {
    let world = World::new();
    let server = world.serve();
    let host = server.url.trim_start_matches("http://");
    let cancel = format!("/session/{NOBODY}/cancel");
    for (path, token) in [("/session", "wrong"), ("/nowhere", &server.token), (&cancel, &server.token)] {
        let mut stream = TcpStream::connect(host).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let head = format!("Host: {host}\r\nAuthorization: Bearer {token}\r\n");
        write!(stream, "POST {path} HTTP/1.1\r\n{head}Content-Length: 2\r\n\r\n").unwrap();
        // As over a slow link: a daemon that does not wait for the body has answered by then.
        std::thread::sleep(std::time::Duration::from_millis(100));
        let _ = write!(stream, "{{}}GET /health HTTP/1.1\r\n{head}Connection: close\r\n\r\n");
        let mut replies = Vec::new();
        let _ = stream.read_to_end(&mut replies);
        let replies = String::from_utf8(replies).unwrap();
        assert!(replies.contains("connection: close") || replies.contains("200 OK"), "{path}: {replies}");
    }
}
