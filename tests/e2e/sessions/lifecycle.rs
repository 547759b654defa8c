//! Creating, attaching to, closing and deleting sessions over REST.

use serde_json::json;

use super::support::*;
use crate::harness::{World, blocks, eventually, reply_of, string};

#[test]
fn capabilities_follow_the_contract() {
    let world = World::new();
    let capabilities = world.serve().get("/capabilities").ok();
    assert_eq!(
        pick(&capabilities, &["v", "protocolVersions", "mode", "modelServices", "workspaceCwd"]),
        json!({
            "v": 1,
            "protocolVersions": { "current": "v1", "supported": ["v1"] },
            "mode": "http-bridge",
            "modelServices": [],
            "workspaceCwd": world.workspace,
        })
    );
    let has = |feature: &str| items(&capabilities["features"]).contains(&json!(feature));
    let ours = "create scope_override id_override list status prompt cancel events load resume close branch \
        transcript permission_vote";
    ours.split(' ').for_each(|name| assert!(has(&format!("session_{name}")), "{name}"));
    assert!(has("non_blocking_prompt") && !has("session_side_task"));
}

#[test]
fn single_scope_shares_one_session_per_workspace_and_thread_scope_never_does() {
    let world = World::new();
    let server = world.serve();
    let thread = server.create(json!({}));
    let replies: Vec<_> = std::thread::scope(|scope| {
        let creates = [(); 4].map(|()| scope.spawn(|| server.post("/session", json!({})).ok()));
        creates.map(|create| create.join().unwrap()).into()
    });
    let shared = string(&replies[0]["sessionId"]);
    assert_eq!(ids(&replies), [&*shared; 4]);
    assert_eq!(replies.iter().filter(|reply| reply["attached"] == false).count(), 1);
    assert_eq!(server.status(&shared)["clientCount"], 4);
    assert_ne!(shared, thread);

    let elsewhere = server.post("/session", json!({ "cwd": world.path("") })).ok();
    assert_eq!(elsewhere["attached"], false);
    assert_eq!(world.pids("child").len(), 3);
    drop(server);
    let server = world.serve();
    assert_eq!(server.post("/session", json!({ "sessionScope": "single" })).ok()["sessionId"], shared);
    server.close(&shared);
    assert_ne!(server.post("/session", json!({})).ok()["sessionId"], shared);
}

#[test]
fn a_chosen_id_is_lowercased_and_never_given_twice() {
    let world = World::new();
    let server = world.serve();
    server.post("/session", json!({})).ok();
    let (id, request) = (NOBODY.replace('0', "a"), json!({ "sessionId": NOBODY.replace('0', "A") }));
    assert_eq!(server.post("/session", request.clone()).ok()["sessionId"], id);
    server.turn(&id, "WORD-a");
    server.post("/session", request.clone()).assert_refused(409, "session_id_conflict");
    server.close(&id);
    server.post("/session", request).assert_refused(409, "session_id_conflict");
    assert_eq!(prompts_of(&history(&server, &id)), "WORD-a");
}

#[test]
fn a_bad_create_has_a_code_and_makes_nothing() {
    let world = World::new();
    let server = world.serve();
    for (body, code) in [
        (json!({ "sessionScope": "global" }), "invalid_session_scope"),
        (json!({ "sessionId": "../escape" }), "invalid_session_id"),
        (json!({ "sessionId": NOBODY.replace('-', "") }), "invalid_session_id"),
        (json!({ "cwd": "work" }), "invalid_workspace"),
        (json!({ "cwd": world.path("missing") }), "invalid_workspace"),
        (json!({ "cwd": world.home.join("token") }), "invalid_workspace"),
        (json!({ "cwd": 7 }), "invalid_workspace"),
        (json!({ "agent": "nobody" }), "unknown_agent"),
        (json!({ "parentSessionId": NOBODY }), "invalid_parent_session_id"),
        (json!([]), "invalid_request"),
    ] {
        server.post("/session", body).assert_refused(400, code);
    }
    server.send("POST", "/session", &[], "{\"cwd\":").assert_refused(400, "invalid_json");
    server.get("/nowhere").assert_refused(404, "route_not_found");
    server.get("/session").assert_refused(405, "method_not_allowed");
    assert_no_session(&world);
}

#[test]
fn only_load_resume_and_transcript_reach_a_session_that_is_not_live() {
    let world = World::new();
    let server = world.serve();
    let stored = server.create(json!({}));
    server.close(&stored);
    let body = merged(selected("allow"), json!({ "prompt": blocks("hello") })).to_string();
    let check = |id: &str, routes: &[(&str, &str)]| {
        for (method, route) in routes {
            let body = if *method == "POST" { &body } else { "" };
            let reply = server.send(method, &format!("/session/{id}{route}"), &[], body);
            reply.assert_refused(404, "session_not_found");
            assert_eq!(reply.json()["sessionId"], id);
        }
    };
    for id in [&stored, NOBODY, "nonsense"] {
        check(id, &[("GET", "/status"), ("GET", "/events"), ("DELETE", "")]);
        check(id, &[("POST", "/prompt"), ("POST", "/cancel"), ("POST", "/permission/1")]);
    }
    for id in [NOBODY, "nonsense"] {
        check(id, &[("POST", "/load"), ("POST", "/resume"), ("GET", "/transcript")]);
    }
    assert!(history(&server, &stored).is_empty());
    server.act(&stored, "load", json!({ "cwd": world.path("") })).assert_refused(400, "workspace_mismatch");
    eventually("no child is left", || world.pids("child").is_empty().then_some(()));
    for attached in [false, true] {
        assert_eq!(server.act(&stored, "load", json!({ "cwd": world.workspace })).ok()["attached"], attached);
    }
}

#[test]
fn a_client_id_must_be_one_that_the_session_issued_and_outlasts_the_supervisor() {
    let world = World::new();
    let server = world.serve();
    let [ours, theirs] = [(); 2].map(|()| server.post("/session", json!({ "sessionScope": "thread" })).ok());
    let (id, client) = (string(&ours["sessionId"]), string(&ours["clientId"]));
    drop(server);

    let server = world.serve();
    let prompt = json!({ "prompt": blocks("hello") }).to_string();
    let send = |method, route, client: &str, body| {
        server.send(method, &format!("/session/{id}{route}"), &[("x-qwen-client-id", client)], body)
    };
    for wrong in ["my own", &string(&theirs["clientId"])] {
        for (method, route, body) in
            [("POST", "/prompt", &*prompt), ("POST", "/cancel", ""), ("DELETE", "", "")]
        {
            send(method, route, wrong, body).assert_refused(400, "invalid_client_id");
        }
    }
    let accepted = send("POST", "/prompt", &client, &prompt).ok();
    let echo = server.events(&id, accepted["lastEventId"].as_u64()).expect("session_update");
    assert_eq!(echo["originatorClientId"], client);
}

#[test]
fn a_close_ends_the_turn_the_queue_the_streams_and_the_processes_and_keeps_the_transcript() {
    let world = World::new();
    let server = world.serve();
    let id = server.create(json!({}));
    let mut events = server.prompt(&id, "/ask");
    events.expect("permission_request");
    server.act(&id, "prompt", json!({ "prompt": blocks("never run") })).ok();
    assert_eq!(server.send("DELETE", &format!("/session/{id}"), &[], "").status, 204);

    let rest: Vec<_> = std::iter::from_fn(|| events.next()).collect();
    assert_eq!(of_type(&rest, "turn_complete")[0]["data"]["stopReason"], "cancelled");
    assert_eq!(of_type(&rest, "turn_error")[0]["data"]["code"], "prompt_removed");
    assert_eq!([&last(&rest)["type"], &last(&rest)["data"]["reason"]], ["session_closed", "client_close"]);
    eventually("only the supervisor is left", || (world.processes().len() == 1).then_some(()));
    server.act(&id, "resume", json!({})).ok();
    assert_eq!(reply_of(&server.turn(&id, "/count 1")), "1 ");
    assert_eq!(prompts_of(&history(&server, &id)), "/ask/count 1");
}

#[test]
fn a_delete_closes_live_sessions_and_leaves_no_trace() {
    let world = World::new();
    let server = world.serve();
    let [live, stored] = [(); 2].map(|()| server.create(json!({})));
    server.turn(&stored, "WORD-a");
    server.close(&stored);
    let mut events = server.prompt(&live, "/wait WORD-b");
    let deleted =
        server.post("/sessions/delete", json!({ "sessionIds": [live, stored, live, NOBODY, "../token"] }));
    assert_eq!(
        deleted.ok(),
        json!({ "removed": [live, stored], "notFound": [NOBODY, "../token"], "errors": [] })
    );
    events.expect("session_closed");
    assert_no_session(&world);
    assert!(server.list("").is_empty() && files_holding(&world, "WORD-").is_empty());

    for bad in [json!([]), json!(vec![NOBODY; 101]), json!([7]), json!(NOBODY), json!(null)] {
        server.post("/sessions/delete", json!({ "sessionIds": bad })).assert_refused(400, "invalid_request");
    }
}
