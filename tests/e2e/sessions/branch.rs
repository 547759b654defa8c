//! Branches: what they inherit, what they never see, and what a delete leaves of their parent.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::stage::*;
use super::support::*;
use crate::harness::{Server, World, blocks, reply_of, string};

const NO_FILES: [PathBuf; 0] = [];

/// A turn whose reply does not repeat its word.
fn tell(server: &Server, id: &str, word: char) -> Vec<Value> {
    server.turn(id, &format!("/count 1 WORD-{word}"))
}

/// A session with a source and a turn for each word, and the checkpoint of each turn.
fn parent(server: &Server, words: &str) -> (String, Vec<Value>) {
    let id = server.create(window());
    let points = words.chars().map(|word| checkpoint(&tell(server, &id, word))).collect();
    (id, points)
}

/// Checks what clients and the agent see of a session that has no source.
#[track_caller]
fn assert_holds(server: &Server, id: &str, expected: &str) {
    let loaded = server.act(id, "load", json!({})).ok();
    assert_eq!((source_of(&loaded), &loaded["contextRestored"]), (json!({}), &json!("replayed")));
    assert_eq!(words(&prompts_of(items(&loaded["compactedReplay"]))), expected);
    assert_eq!(words(&prompts_of(&history(server, id))), expected);
    let streamed = server.events(id, Some(0)).until(|event| event["type"] == "replay_complete");
    assert_eq!(words(&prompts_of(&streamed)), expected);
    assert!(of_type(&streamed, "session_source").is_empty());
    assert_eq!(words(&reply_of(&server.turn(id, "/recall"))), expected);
}

#[test]
fn branches_of_a_deleted_parent_keep_their_turns_and_nothing_later() {
    let world = World::new();
    let server = world.serve();
    let (id, points) = parent(&server, "12345");
    let [first, second] = [(); 2].map(|()| branch(&server, &id, json!({ "atRecordId": points[2] })));
    let nested = branch(&server, &first, json!({}));
    delete(&server, &id);
    for gone in ["WORD-4", "WORD-5", "window-1"] {
        assert_eq!(files_holding(&world, gone), NO_FILES, "{gone}");
    }
    world.kill_all();

    let server = world.serve();
    assert_eq!(server.list("").len(), 3);
    server.act(&id, "load", json!({})).assert_refused(404, "session_not_found");
    for id in [&first, &second, &nested] {
        assert_holds(&server, id, "123");
    }
}

#[test]
fn what_is_kept_of_deleted_sessions_shrinks_with_each_branch_that_goes() {
    let world = World::new();
    let server = world.serve();
    let (id, points) = parent(&server, "123");
    let middle = branch(&server, &id, json!({}));
    tell(&server, &middle, 'm');
    let deep = branch(&server, &middle, json!({}));
    tell(&server, &middle, 'n');
    // A point that the branch only inherited.
    let early = branch(&server, &middle, json!({ "atRecordId": points[0] }));
    let on_disk = || -> String {
        "23mn".chars().filter(|word| !files_holding(&world, &format!("WORD-{word}")).is_empty()).collect()
    };

    delete(&server, &id);
    assert_eq!(on_disk(), "23mn");
    delete(&server, &middle);
    assert_eq!(on_disk(), "23m");
    assert_holds(&server, &deep, "123m");
    delete(&server, &deep);
    assert_eq!(on_disk(), "");
    assert_holds(&server, &early, "1");
    delete(&server, &early);
    assert_no_session(&world);
}

#[test]
fn damage_to_what_is_kept_of_one_session_does_not_keep_another() {
    let world = World::new();
    let server = world.serve();
    let ((id, _), (other, _)) = (parent(&server, "1"), parent(&server, "2"));
    branch(&server, &id, json!({}));
    delete(&server, &id);
    let kept = world.home.join(format!("retained/{id}.jsonl"));
    std::fs::write(&kept, "damaged\n").unwrap();
    delete(&server, &other);
    assert_eq!(files_holding(&world, "WORD-2"), NO_FILES);
    assert!(kept.exists());
}

#[test]
fn a_delete_that_must_keep_the_text_says_so_and_the_next_one_finishes_it() {
    let world = World::new();
    let server = world.serve();
    let ((id, _), (other, _)) = (parent(&server, "1"), parent(&server, "2"));
    let newer = world.transcript("11111111-0000-4000-8000-000000000001");
    std::fs::write(&newer, "{\"data\":{\"version\":2}}\n").unwrap();
    let refusal = &server.post("/sessions/delete", json!({ "sessionIds": [id] })).ok()["errors"][0];
    assert!(refusal["error"].as_str().unwrap().contains(newer.to_str().unwrap()), "{refusal}");
    assert_eq!(files_holding(&world, "WORD-1"), [world.home.join(format!("retained/{id}.jsonl"))]);
    std::fs::remove_file(newer).unwrap();
    delete(&server, &other);
    assert_no_session(&world);
}

#[test]
fn a_branch_copies_nothing_and_leaves_its_parent_as_it_was() {
    let world = World::new();
    let server = world.serve();
    let (id, _) = parent(&server, "1");
    server.turn(&id, "/count 2000 0 WORD-2");
    let before = std::fs::read(world.transcript(&id)).unwrap();
    let child = branch(&server, &id, json!({ "name": "Side" }));
    assert_eq!(files_holding(&world, "WORD-2"), [world.transcript(&id)]);
    assert!(std::fs::metadata(world.transcript(&child)).unwrap().len() < 4096);
    assert!(payloads(&world, &child, "session_source").is_empty());
    tell(&server, &child, 'b');
    assert!(std::fs::read(world.transcript(&id)).unwrap() == before);
}

#[test]
fn a_branch_and_its_parent_go_their_own_ways() {
    let world = World::new();
    let server = world.serve();
    let (id, _) = parent(&server, "1");
    let child = branch(&server, &id, json!({}));
    tell(&server, &id, 'p');
    tell(&server, &child, 'b');
    assert_holds(&server, &child, "1b");
    assert_eq!(words(&reply_of(&server.turn(&id, "/recall"))), "1p");
}

#[test]
fn a_branch_never_sees_a_prompt_that_was_queued_before_its_point_and_ran_after() {
    let world = World::new();
    let server = world.serve();
    let id = server.create(json!({}));
    let mut events = server.prompt(&id, "/wait WORD-1");
    events.until(|event| event["data"]["update"]["sessionUpdate"] == "agent_message_chunk");
    server.act(&id, "prompt", json!({ "prompt": blocks("/count 1 WORD-2") })).ok();
    server.act(&id, "cancel", json!({})).ok();
    let point = checkpoint(&events.until_turn_end());
    events.until_turn_end();

    let child = branch(&server, &id, json!({ "atRecordId": point }));
    let loaded = server.act(&child, "load", json!({})).ok();
    assert!(!loaded.to_string().contains("WORD-2") && loaded["hasActivePrompt"] == false, "{loaded}");
    assert_holds(&server, &child, "1");
    delete(&server, &id);
    assert_eq!(files_holding(&world, "WORD-2"), NO_FILES);
}

#[test]
fn a_branch_at_the_head_is_live_and_one_at_a_turn_is_only_stored() {
    let world = World::new();
    let server = world.serve();
    let (id, points) = parent(&server, "12");
    let from = json!({ "sessionId": id, "displayName": "/count 1 WORD-1" });
    let at_head = server.act(&id, "branch", json!({ "name": "Idea" }));
    assert_eq!(at_head.status, 201);
    let live = at_head.ok();
    assert_eq!(
        pick(
            &live,
            &["displayName", "forkedFrom", "attached", "parentSessionId", "sourceType", "sourcePersisted"]
        ),
        json!({ "displayName": "Idea(1)", "forkedFrom": from, "attached": false, "parentSessionId": id })
    );
    assert_eq!(words(&prompts_of(items(&live["compactedReplay"]))), "12");
    assert_eq!(server.status(&string(&live["sessionId"]))["clientCount"], 1);

    let stored = server.act(&id, "branch", json!({ "name": "Idea", "atRecordId": points[0] })).ok();
    let stored_id = string(&stored["sessionId"]);
    assert_eq!(stored, json!({ "sessionId": stored_id, "displayName": "Idea(2)", "forkedFrom": from }));
    server.get(&format!("/session/{stored_id}/status")).assert_refused(404, "session_not_found");
}

#[test]
fn a_branch_has_a_source_only_if_its_request_gives_one() {
    let world = World::new();
    let server = world.serve();
    let (id, points) = parent(&server, "1");
    for request in [json!({}), json!({ "atRecordId": points[0] })] {
        let reply = server.act(&id, "branch", merged(request, json!({ "sourceType": "review" }))).ok();
        let expected = json!({ "sourceType": "review", "sourcePersisted": true });
        assert_eq!(pick(&reply, &["sourceType", "sourceId", "sourcePersisted"]), expected);
        let records = world.records(&string(&reply["sessionId"]));
        assert_eq!([&records[1]["subtype"], &records[2]["subtype"]], ["parent_session", "session_source"]);
    }
    assert_eq!(server.list("sourceType=review").len(), 2);
    assert_eq!(ids(&server.list("sourceType=web_shell")), [id]);
}

#[test]
fn a_bad_branch_request_makes_nothing() {
    let world = World::new();
    let server = world.serve();
    let ((id, points), (_, foreign)) = (parent(&server, "1"), parent(&server, "1"));
    let mid_turn = server.events(&id, Some(0)).expect("session_update")["id"].clone();
    for point in [json!("nonsense"), json!(NOBODY), foreign[0].clone(), mid_turn, json!(0), json!(u64::MAX)] {
        server.act(&id, "branch", json!({ "atRecordId": point })).assert_refused(409, "branch_point_invalid");
    }
    server.act(&id, "branch", json!({ "sourceId": "1" })).assert_refused(400, "invalid_session_source");
    server.act(&id, "branch", json!({ "agent": "nobody" })).assert_refused(400, "unknown_agent");
    server.act(NOBODY, "branch", json!({})).assert_refused(404, "session_not_found");
    server.prompt(&id, "/wait");
    server.act(&id, "branch", json!({})).assert_refused(409, "branch_while_prompt_active");
    assert_eq!(server.list("").len(), 2);

    // A finished turn stays a good point while the next one runs.
    assert_holds(&server, &branch(&server, &id, json!({ "atRecordId": points[0] })), "1");
}

#[test]
fn a_branch_onto_another_agent_gets_the_history_as_text() {
    let stage = Stage::new();
    let able = json!({ "loadSession": true, "sessionCapabilities": { "fork": {}, "resume": {} } });
    let (id, mut agent) = stage.session(able.clone());
    stage.play(&id, &mut agent, "WORD-a", "WORD-b");
    let (reply, mut other) = stage.act(&id, "branch", json!({ "agent": "other" }), |puppet| {
        let mut other = puppet.initialized(able);
        answer_next(&mut other, "session/new", json!({ "sessionId": "others" }));
        other
    });
    assert_eq!([&reply["agent"], &reply["contextRestored"]], ["other", "replayed"]);
    let (prompt, _) = stage.play(&string(&reply["sessionId"]), &mut other, "WORD-c", "ok");
    assert_eq!(words(&prompt.to_string()), "abc");
}

#[test]
fn a_branch_of_a_session_that_died_in_a_turn_has_that_turn_closed() {
    let world = World::new();
    let server = world.serve();
    let (id, _) = parent(&server, "1");
    server.prompt(&id, "/ask WORD-2").expect("permission_request");
    server.act(&id, "prompt", json!({ "prompt": blocks("WORD-3") })).ok();
    world.kill_all();

    let server = world.serve();
    let child = branch(&server, &id, json!({}));
    let state = pick(&server.status(&child), &["hasActivePrompt", "isWaitingForPermission", "turnCount"]);
    assert_eq!(state, json!({ "hasActivePrompt": false, "isWaitingForPermission": false, "turnCount": 2 }));
    assert_holds(&server, &child, "12");
    delete(&server, &id);
    assert_eq!(files_holding(&world, "WORD-3"), NO_FILES);
}

#[test]
fn a_deleted_parent_keeps_its_checkpoints_but_not_its_title_or_source() {
    let world = World::new();
    let server = world.serve();
    let id = server.create(window());
    server.patch(&format!("/session/{id}/metadata"), json!({ "displayName": "WORD-title" })).ok();
    let at = checkpoint(&server.turn(&id, "/count 10000"));
    let child = branch(&server, &id, json!({}));
    delete(&server, &id);
    let kept = std::fs::read_to_string(world.home.join(format!("retained/{id}.jsonl"))).unwrap();
    assert!(
        kept.contains(r#""subtype":"checkpoint""#)
            && !kept.contains("WORD-title")
            && !kept.contains("window-1")
    );
    let again = branch(&server, &child, json!({ "atRecordId": at }));
    assert_eq!(server.get(&format!("/session/{again}")).ok()["session"]["turnCount"], 1);
    assert_eq!(
        reply_of(&server.act(&again, "load", json!({})).ok()["compactedReplay"].as_array().unwrap()[..])
            .split(' ')
            .count(),
        10_001
    );
    world.stdout(&["sessions", "verify"]);
}
