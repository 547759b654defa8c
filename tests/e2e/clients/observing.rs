//! Metrics and logs.

use serde_json::json;

use super::remote::{Socket, answers, prompt, request};
use super::support::*;
use crate::harness::{World, string};

#[test]
fn metrics_need_the_token_count_what_is_there_and_name_nothing() {
    let (_world, server) = with_demo();
    server.send("GET", "/metrics", &[("authorization", "")], "").assert_refused(401, "unauthorized");
    let (stored, waiting) = (server.create(window()), server.create(json!({})));
    server.close(&stored);
    server.prompt(&waiting, "/ask WORD-a").expect("permission_request");
    let task = Task::add(&server, "/fail WORD-b", json!({}));
    task.run(&server).ok();
    task.await_runs(&server, &["failed"]);
    server.get("/WORD-c");
    server.get(&format!("/session/{stored}/status"));

    let reply = server.get("/metrics");
    assert!(reply.headers["content-type"].to_str().unwrap().starts_with("application/openmetrics-text"));
    for line in [
        "acpd_sessions 3",
        "acpd_sessions_live 2",
        "acpd_sessions_working 1",
        "acpd_sessions_waiting 1",
        "acpd_tasks 1",
        r#"acpd_tasks_by_last_run{status="failed"} 1"#,
        r#"acpd_http_requests_total{route="POST /session",status="200"} 2"#,
        r#"acpd_http_requests_total{route="GET /session/{sessionId}/status",status="404"} 1"#,
        r#"acpd_http_request_duration_seconds_count{route="POST /session"} 2"#,
        "# EOF",
    ] {
        assert!(reply.text.lines().any(|found| found == line), "{line} is not in {}", reply.text);
    }
    for private in ["WORD-", "window-1", &stored, &task.id] {
        assert!(!reply.text.contains(private), "{private}");
    }
}

#[test]
fn logs_name_sessions_and_tasks_and_hold_no_prompt_at_any_level() {
    let mut world = World::new();
    world.env.push(("ACPD_LOG".into(), "trace".into()));
    let id = string(&world.json(&["run", "--agent", "demo", "--detach", "WORD-a"])["sessionId"]);
    failure(&world, &["run", "--session", &id, "/fail WORD-b"]);
    let server = world.serve_with(&["--agent", "demo", "--background"]);
    server.act(&id, "resume", json!({})).ok();
    server.turn(&id, "WORD-c");
    server.act(&id, "prompt", json!({ "prompt": "WORD-d" })).assert_refused(400, "invalid_prompt");
    server.patch(&format!("/session/{id}/metadata"), json!({ "displayName": "WORD-e" })).ok();
    let mut socket = Socket::connect(&server);
    socket.ask(request(1, "session/resume", json!({ "sessionId": id })));
    socket.send(prompt(2, &id, "WORD-f"));
    socket.until(answers(2));
    let task = Task::add(&server, "WORD-g", json!({}));
    task.run(&server).ok();
    task.await_runs(&server, &["completed"]);
    world.stdout(&["stop"]);

    let logs = world.home.join("logs");
    let log = std::fs::read_to_string(logs.join("supervisor.log")).unwrap();
    assert!(log.contains(&id) && log.contains(&task.id), "{log}");
    let leaks =
        Vec::from_iter(files_holding(&world, "WORD-").into_iter().filter(|file| file.starts_with(&logs)));
    assert!(leaks.is_empty(), "{leaks:?}");
}
