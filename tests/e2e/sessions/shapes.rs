//! What the real binary writes and answers fits the published schemas.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};

use super::support::*;
use crate::harness::{Server, World, blocks, string};

fn schema(name: &str) -> Value {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("schemas").join(name);
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

#[track_caller]
fn assert_fits(validator: &jsonschema::Validator, instance: &Value) {
    if let Err(error) = validator.validate(instance) {
        panic!("{error}, in {instance}");
    }
}

/// A stored session that has been through a little of everything.
fn eventful_session(world: &World, server: &Server) -> String {
    let parent = json!({ "parentSessionId": server.create(json!({})) });
    let id = server.create(merged(window(), parent));
    let mut editor = world.editor(&["acp"]);
    editor.call("session/resume", json!({ "sessionId": id }));
    editor.call("session/set_mode", json!({ "sessionId": id, "modeId": "plan" }));
    editor.call("session/set_title", json!({ "sessionId": id, "title": "Eventful" }));
    let mut events = server.prompt(&id, "/ask");
    let vote = format!("permission/{}", string(&events.expect("permission_request")["data"]["requestId"]));
    server.act(&id, "prompt", json!({ "prompt": blocks("/fail") })).ok();
    server.act(&id, "cancel", json!({})).ok();
    events.expect("turn_error");
    server.act(&id, &vote, selected("allow"));
    server.turn(&id, "/count 100");
    server.close(&id);
    id
}

#[test]
fn every_record_fits_the_transcript_schema() {
    let world = World::new();
    let server = world.serve();
    let id = eventful_session(&world, &server);
    server.act(&id, "resume", json!({})).ok();
    let child = branch(&server, &id, json!({}));
    [&id, &child].iter().for_each(|id| server.close(id));
    let records = [world.records(&id), world.records(&child)].concat();
    let validator = jsonschema::validator_for(&schema("transcript.schema.json")).unwrap();
    records.iter().for_each(|record| assert_fits(&validator, record));

    let kinds: BTreeSet<_> =
        records.iter().map(|record| string(record.get("subtype").unwrap_or(&record["type"]))).collect();
    assert!(kinds.len() >= 19, "the session was to have most kinds of record: {kinds:?}");
    let mut wrong = records[2].clone();
    wrong["systemPayload"]["sourceType"] = "Not a token".into();
    assert!(!validator.is_valid(&wrong));
}

#[test]
fn every_reply_and_event_fits_the_openapi_document() {
    let world = World::new();
    let server = world.serve();
    let (id, document) = (eventful_session(&world, &server), schema("openapi.json"));
    let validator = |method: &str, route: &str, status: u16, media: &str| {
        let responses = &document["paths"][route][method.to_lowercase()]["responses"];
        let response = if status < 400 { &responses[status.to_string()] } else { &responses["default"] };
        let body =
            response["content"][media].get("schema").unwrap_or_else(|| panic!("{route} gave {status}"));
        jsonschema::validator_for(&merged(body.clone(), json!({ "components": document["components"] })))
            .unwrap()
    };
    let check = |method, route: &str, body: Value, status| {
        let path = route.replace("{sessionId}", &id).replace("{workspace}", &encoded(&world.workspace));
        let reply =
            server.send(method, &path, &[], &if body.is_null() { String::new() } else { body.to_string() });
        assert_eq!(reply.status, status, "{path}: {}", reply.text);
        assert_fits(&validator(method, route, status, "application/json"), &reply.json());
    };

    check("GET", "/session/{sessionId}/status", Value::Null, 404);
    check("POST", "/session", window(), 200);
    check("POST", "/session", json!({ "sourceId": "" }), 400);
    check("POST", "/session/{sessionId}/load", json!({}), 200);
    check("POST", "/session/{sessionId}/resume", json!({}), 200);
    check("POST", "/session/{sessionId}/branch", window(), 201);
    let point = checkpoint(&server.turn(&id, "hello"));
    check("POST", "/session/{sessionId}/branch", json!({ "atRecordId": point }), 201);
    let mut live = server.events(&id, None);
    check("POST", "/session/{sessionId}/prompt", json!({ "prompt": blocks("/ask") }), 202);
    live.expect("permission_request");
    for route in [
        "/health",
        "/capabilities",
        "/sessions",
        "/workspace/{workspace}/sessions",
        "/session/{sessionId}/status",
        "/session/{sessionId}/transcript",
    ] {
        check("GET", route, Value::Null, 200);
    }
    let event = validator("GET", "/session/{sessionId}/events", 200, "text/event-stream");
    let events = server.events(&id, Some(u64::MAX)).until(|event| event["type"] == "replay_complete");
    events.iter().for_each(|each| assert_fits(&event, each));
    check("POST", "/sessions/delete", json!({ "sessionIds": [id, NOBODY] }), 200);
}
