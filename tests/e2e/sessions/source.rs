//! A session's source over REST: checked, stored once, and never changed.

use serde_json::json;

use super::support::*;
use crate::harness::{World, reply_of, string};

#[test]
fn the_daemon_advertises_source_metadata() {
    let world = World::new();
    let capabilities = world.serve().get("/capabilities").ok();
    assert!(items(&capabilities["features"]).contains(&json!("session_source_metadata")));
}

#[test]
fn a_bad_source_is_refused_and_nothing_is_made() {
    let world = World::new();
    let server = world.serve();
    let types = json!([
        "",
        "Web",
        "1web",
        "_web",
        "-web",
        "web shell",
        "web.x",
        "wéb",
        "web\n",
        "a".repeat(65),
        null,
        7,
        ["web"]
    ]);
    let ids =
        json!(["", "x".repeat(257), "😀".repeat(257), "a\nb", "a\u{0}", "\u{7f}", "\u{85}", null, 7, {}]);
    let bodies = items(&types)
        .iter()
        .map(|bad| json!({ "sourceType": bad }))
        .chain(items(&ids).iter().map(|bad| json!({ "sourceType": "web", "sourceId": bad })))
        .chain([json!({ "sourceId": "no-type" })]);
    for body in bodies {
        server.post("/session", body).assert_refused(400, "invalid_session_source");
    }
    assert_no_session(&world);
}

#[test]
fn a_source_at_its_limits_is_kept_exactly_and_no_type_is_reserved() {
    let world = World::new();
    let server = world.serve();
    for source in [
        json!({ "sourceType": "a" }),
        // 256 characters are 512 UTF-16 units and 1,024 bytes here.
        json!({ "sourceType": format!("z0_-{}", "9".repeat(60)), "sourceId": "😀".repeat(256) }),
        json!({ "sourceType": "standalone", "sourceId": " a/b?c=\"d\"&e+%20\\ " }),
        json!({ "sourceType": "default", "sourceId": "realtime_voice:1" }),
    ] {
        let id = server.create(source.clone());
        let query = source.as_object().unwrap().iter();
        let query = query.map(|(name, value)| format!("{name}={}", encoded(&string(value))));
        assert_eq!(ids(&server.list(&query.collect::<Vec<_>>().join("&"))), [&*id]);
        assert_eq!(source_of(&server.status(&id)), source);
        assert_eq!(payloads(&world, &id, "session_source"), [source]);
    }
}

#[test]
fn the_identity_records_come_straight_after_the_header() {
    let world = World::new();
    let server = world.serve();
    let parent = json!({ "parentSessionId": server.create(json!({})) });
    let created = server.post("/session", merged(window(), parent.clone())).ok();
    assert_eq!((source_of(&created), &created["sourcePersisted"]), (window(), &json!(true)));

    let records = world.records(&string(&created["sessionId"]));
    let shapes = records[1..3].iter().map(|record| pick(record, &["type", "subtype", "systemPayload"]));
    assert_eq!(
        shapes.collect::<Vec<_>>(),
        [
            json!({ "type": "system", "subtype": "parent_session", "systemPayload": parent }),
            json!({ "type": "system", "subtype": "session_source", "systemPayload": window() }),
        ]
    );
}

#[test]
fn an_attach_gets_the_existing_source_and_never_adopts_its_own() {
    for existing in [window(), json!({})] {
        let world = World::new();
        let server = world.serve();
        let id = string(&server.post("/session", existing.clone()).ok()["sessionId"]);
        let attached = server.post("/session", json!({ "sourceType": "other", "sourceId": "2" })).ok();
        assert_eq!(
            pick(&attached, &["sessionId", "attached", "sourceType", "sourceId", "sourcePersisted"]),
            merged(json!({ "sessionId": id, "attached": true }), existing.clone())
        );
        assert_eq!(source_of(&server.status(&id)), existing);
        assert!(!std::fs::read_to_string(world.transcript(&id)).unwrap().contains("other"));
    }
}

#[test]
fn a_source_that_cannot_be_recorded_is_reported_and_lasts_only_while_live() {
    let mut world = World::new();
    fail_first_sync_of(&mut world, "session_source");
    let server = world.serve();
    let created = server.post("/session", window()).ok();
    let id = string(&created["sessionId"]);
    assert_eq!((source_of(&created), &created["sourcePersisted"]), (window(), &json!(false)));
    assert_eq!(reply_of(&server.turn(&id, "/count 2")), "1 2 ");
    assert_eq!(source_of(&server.status(&id)), window());
    assert_eq!(ids(&server.list("sourceType=web_shell")), [&*id]);

    server.close(&id);
    assert!(payloads(&world, &id, "session_source").is_empty());
    assert_eq!(source_of(&server.list("")[0]), json!({}));
}

#[test]
fn a_parent_that_cannot_be_recorded_fails_the_create_whole() {
    let mut world = World::new();
    fail_first_sync_of(&mut world, "parent_session");
    let server = world.serve();
    let parent = server.create(json!({}));
    server.post("/session", json!({ "parentSessionId": parent })).assert_refused(507, "storage_failed");
    assert_eq!(ids(&server.list("")), [parent]);
}

#[test]
fn source_and_parent_outlive_every_process() {
    let world = World::new();
    let server = world.serve();
    let parent = server.create(json!({}));
    let identity = merged(window(), json!({ "parentSessionId": parent }));
    let id = server.create(identity.clone());
    world.kill_all();

    let server = world.serve();
    let listed =
        server.get(&format!("/workspace/{}/sessions?sourceType=web_shell", encoded(&world.workspace)));
    let (resumed, loaded) = (server.act(&id, "resume", json!({})), server.act(&id, "load", json!({})));
    for view in [listed.ok()["sessions"][0].clone(), resumed.ok(), loaded.ok(), server.status(&id)] {
        assert_eq!(pick(&view, &["sourceType", "sourceId", "parentSessionId"]), identity);
    }
    assert_eq!(payloads(&world, &id, "session_source"), [window()]);
}

#[test]
fn load_and_resume_neither_assign_a_source_nor_replace_one() {
    let world = World::new();
    let server = world.serve();
    for source in [json!({}), window()] {
        let id = server.create(source.clone());
        for action in ["load", "resume"] {
            server.close(&id);
            let opened = server.act(&id, action, json!({ "sourceType": "late", "sourceId": "2" })).ok();
            assert_eq!(pick(&opened, &["sourceType", "sourceId", "sourcePersisted"]), source);
        }
        assert!(!std::fs::read_to_string(world.transcript(&id)).unwrap().contains(r#""late""#));
    }
}

#[test]
fn a_session_with_no_source_omits_the_fields_and_stays_valid() {
    let world = World::new();
    let created = world.serve().post("/session", json!({})).ok();
    let id = string(&created["sessionId"]);
    world.kill_all();

    let server = world.serve();
    for view in
        [created, server.list("")[0].clone(), server.act(&id, "load", json!({})).ok(), server.status(&id)]
    {
        let fields = pick(&view, &["sessionId", "sourceType", "sourceId", "sourcePersisted"]);
        assert_eq!(fields, json!({ "sessionId": id }));
    }
    assert_eq!(reply_of(&server.turn(&id, "/count 1")), "1 ");
    assert!(payloads(&world, &id, "session_source").is_empty());
}

#[test]
fn a_source_authorizes_nothing() {
    let world = World::new();
    let server = world.serve();
    let trusted = json!({ "sourceType": "scheduled_task", "sourceId": "task" });
    let wrong_token = [("authorization", "Bearer scheduled_task")];
    server.send("POST", "/session", &wrong_token, &trusted.to_string()).assert_refused(401, "unauthorized");
    assert_no_session(&world);

    let id = server.create(trusted);
    let asked = server.prompt(&id, "/ask").expect("permission_request");
    assert_eq!(server.status(&id)["pendingInteractions"][0]["requestId"], asked["data"]["requestId"]);
}
