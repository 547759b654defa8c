//! Reading a session's past: event replay, transcript pages and a load's history.

use serde_json::{Value, json};

use super::stage::Stage;
use super::support::*;
use crate::harness::{Events, Server, World, reply_of, string};

fn replayed(mut events: Events) -> Vec<Value> {
    events.until(|event| event["type"] == "replay_complete")
}

fn stream(server: &Server, id: &str, headers: &[(&str, &str)]) -> Events {
    server.stream(&format!("/session/{id}/events"), headers).unwrap()
}

fn counted(to: usize) -> String {
    (1..=to).map(|count| format!("{count} ")).collect()
}

#[test]
fn frames_carry_the_id_and_type_of_their_event() {
    let world = World::new();
    let server = world.serve();
    let id = server.create(json!({}));
    let end = server.turn(&id, "hello").pop().unwrap();
    let events = server.events(&id, Some(end["id"].as_u64().unwrap() - 1));
    assert_eq!(events.headers["content-type"], "text/event-stream");
    assert!(events.headers.contains_key("x-qwen-sse-stream-id"));
    let lines = [(); 7].map(|()| events.lines.next().unwrap());
    assert_eq!(lines[..4], ["retry: 3000", "", &format!("id: {}", end["id"]), "event: turn_complete"]);
    assert_eq!(serde_json::from_str::<Value>(lines[4].strip_prefix("data: ").unwrap()).unwrap(), end);
    assert_eq!(lines[5..], ["", "event: replay_complete"]);
}

#[test]
fn every_cursor_replays_exactly_what_follows_it_even_in_a_branch() {
    let world = World::new();
    let server = world.serve();
    let parent = server.create(window());
    server.turn(&parent, "/count 3");
    let child = branch(&server, &parent, json!({}));
    server.turn(&child, "/count 2");
    for (id, reply) in [(parent, "1 2 3 "), (child, "1 2 3 1 2 ")] {
        let mut all = replayed(server.events(&id, Some(0)));
        all.pop();
        assert_eq!(reply_of(&all), reply);
        let head = last(&all)["id"].as_u64().unwrap();
        for cursor in 0..=head {
            let mut events = replayed(server.events(&id, Some(cursor)));
            let complete = events.pop().unwrap();
            let expected: Vec<_> =
                all.iter().filter(|event| event["id"].as_u64() > Some(cursor)).cloned().collect();
            assert_eq!(events, expected, "from {cursor}");
            assert_eq!(
                (complete.get("id"), &complete["data"]["replayedCount"]),
                (None, &json!(expected.len()))
            );
            assert_eq!(complete["data"]["lastReplayedEventId"].as_u64(), (cursor < head).then_some(head));
        }
    }
}

#[test]
fn a_missing_or_malformed_cursor_gives_live_events_only() {
    let world = World::new();
    let server = world.serve();
    let id = server.create(json!({}));
    server.turn(&id, "old");
    let streams = [&[][..], &[("last-event-id", "soon")], &[("last-event-id", "-1")]]
        .map(|headers| stream(&server, &id, headers));
    server.turn(&id, "new");
    for mut events in streams {
        let events = events.until_turn_end();
        assert_eq!((prompts_of(&events), of_type(&events, "replay_complete").len()), ("new".into(), 0));
    }
    for bad in ["15", "2049", "many"] {
        server
            .get(&format!("/session/{id}/events?maxQueued={bad}"))
            .assert_refused(400, "invalid_max_queued");
    }
}

#[test]
fn another_epoch_or_a_future_cursor_asks_for_a_resync_and_replays_it_all() {
    let world = World::new();
    let server = world.serve();
    let id = server.create(json!({}));
    server.turn(&id, "/count 3");
    for headers in
        [&[("last-event-id", "5"), ("x-qwen-event-epoch", NOBODY)][..], &[("last-event-id", "999")]]
    {
        let events = replayed(stream(&server, &id, headers));
        assert_eq!(
            [&events[0]["type"], &events[0]["data"]["reason"]],
            ["state_resync_required", "epoch_reset"]
        );
        assert_eq!(events[0]["data"]["lastDeliveredId"].to_string(), headers[0].1);
        assert_eq!((prompts_of(&events), reply_of(&events)), ("/count 3".into(), counted(3)));
    }
}

#[test]
fn ids_and_the_epoch_go_on_after_a_cold_load() {
    let world = World::new();
    let server = world.serve();
    let created = server.post("/session", json!({})).ok();
    let (id, epoch) = (string(&created["sessionId"]), string(&created["eventEpoch"]));
    let cursor = last(&server.turn(&id, "first"))["id"].to_string();
    server.close(&id);
    assert_eq!(server.act(&id, "load", json!({})).ok()["eventEpoch"], epoch);
    server.turn(&id, "second");
    let events =
        replayed(stream(&server, &id, &[("last-event-id", &cursor), ("x-qwen-event-epoch", &epoch)]));
    assert_eq!((prompts_of(&events), of_type(&events, "state_resync_required").len()), ("second".into(), 0));
}

#[test]
fn transcript_pages_hold_each_bare_update_once_live_or_stored() {
    let world = World::new();
    let server = world.serve();
    let id = server.create(window());
    server.turn(&id, "/count 11");
    let live = transcript_pages(&server, &id, 4, None);
    assert_eq!(live.iter().map(Vec::len).collect::<Vec<_>>(), [4, 4, 4]);
    assert_eq!(reply_of(&live.concat()), counted(11));
    let update =
        json!({ "sessionUpdate": "user_message_chunk", "content": { "type": "text", "text": "/count 11" } });
    assert_eq!(
        pick(&live[0][0], &["id", "v", "type", "data"]),
        json!({ "v": 1, "type": "session_update", "data": update })
    );
    server.close(&id);
    assert_eq!(transcript_pages(&server, &id, 4, None), live);

    let page = |query: &str| server.get(&format!("/session/{id}/transcript?{query}"));
    for limit in ["0", "501", "-1", "many"] {
        page(&format!("limit={limit}")).assert_refused(400, "invalid_transcript_limit");
    }
    for cursor in ["nonsense", "after-999", "sideways-1"] {
        page(&format!("cursor={cursor}")).assert_refused(400, "invalid_transcript_cursor");
    }
}

#[test]
fn a_load_gives_the_newest_history_and_a_cursor_to_the_rest() {
    let stage = Stage::new();
    let (id, mut agent) = stage.session(json!({}));
    let (marks, filler) = ("abcdefghijkl", "x".repeat(512 << 10));
    for mark in marks.chars() {
        stage.play(&id, &mut agent, "more", &format!("WORD-{mark} {filler}"));
    }
    let child = branch(&stage.server, &id, json!({ "agent": "demo" }));
    for id in [id, child] {
        let loaded = stage.server.act(&id, "load", json!({})).ok();
        let newest = items(&loaded["compactedReplay"]);
        assert_eq!(loaded["historyHasMore"], true);
        assert!(last(newest)["id"].as_u64() <= loaded["lastEventId"].as_u64());
        let mut older = transcript_pages(&stage.server, &id, 3, loaded.get("historyCursor"));
        older.reverse();
        let all = [&older.concat(), newest].concat();
        assert_eq!((words(&reply_of(&all)), prompts_of(&all)), (marks.into(), "more".repeat(marks.len())));
    }
}

#[test]
fn a_load_in_mid_turn_and_the_events_after_it_make_the_whole_reply() {
    let world = World::new();
    let server = world.serve();
    let id = server.create(json!({}));
    let request = server.prompt(&id, "/ask").expect("permission_request")["data"]["requestId"].clone();
    let loaded = server.act(&id, "load", json!({})).ok();
    assert_eq!(
        [&loaded["attached"], &loaded["hasActivePrompt"], &loaded["historyHasMore"]],
        [true, true, false]
    );
    assert_eq!(loaded["state"]["modes"]["currentModeId"], "default");
    server.act(&id, &format!("permission/{}", string(&request)), selected("allow")).ok();
    let rest = server.events(&id, loaded["lastEventId"].as_u64()).until_turn_end();
    let all = [items(&loaded["compactedReplay"]), &rest].concat();
    assert_eq!((of_type(&all, "permission_request").len(), reply_of(&all)), (1, "Allowed.".into()));
}
