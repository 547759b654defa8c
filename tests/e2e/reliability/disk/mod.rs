//! Full disks, I/O errors, failed syncs and power cuts. SIGKILL shows none of these.

mod every_operation;
mod platter;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::json;

use super::support::*;
use crate::harness::{World, blocks, eventually, reply_of, string};
use platter::Platter;

/// A disk on which one kind of operation fails while the switch is on.
fn failing(world: &mut World, kind: &'static str) -> (Platter, Arc<AtomicBool>) {
    let switch = Arc::new(AtomicBool::new(false));
    let is_on = switch.clone();
    (Platter::under(world, move |operation| operation.operation == kind && is_on.load(SeqCst)), switch)
}

#[test]
fn a_full_disk_pauses_the_turn_and_it_goes_on_when_space_is_freed() {
    let mut world = World::new();
    let (_, is_full) = failing(&mut world, "write");
    let (stage, server) = Stage::new(&world);
    let mut turn = stage.turn(&server);
    let (mut editor, _) = loaded(&world, &turn.id);
    is_full.store(true, SeqCst);
    (1..=50).for_each(|number| turn.say(&format!("{number} ")));
    turn.finish();

    let seen = turn.events.until(|event| event["type"] == "storage_error");
    assert!(string(&seen.last().unwrap()["data"]["error"]).contains("No space left"));
    assert_eq!((&*reply_of(&seen), outcomes(&seen)), ("", vec![]), "nothing unsaved is shown");
    assert!(string(&server.status(&turn.id)["storageError"]).contains("No space left"));
    server
        .act(&turn.id, "prompt", json!({ "prompt": blocks("refused") }))
        .assert_refused(507, "storage_failed");
    assert_eq!(editor.turn(&turn.id, "refused").pop().unwrap()["error"]["data"]["code"], "storage_failed");
    server.post("/session", json!({})).assert_refused(507, "storage_failed");
    assert_eq!(server.list("").len(), 1);

    is_full.store(false, SeqCst);
    let rest = turn.events.until_turn_end();
    assert_eq!((reply_of(&rest), outcomes(&rest)), (counted(1..=50), vec!["end_turn"]));
    turn.assert_hears_only(&server, "next");
    assert_eq!(server.status(&turn.id).get("storageError"), None);
    assert_unbroken(&world.records(&turn.id));
}

#[test]
fn what_a_failed_sync_may_have_dropped_is_written_again() {
    for is_by_the_next_child in [false, true] {
        let mut world = World::new();
        let (platter, fails) = failing(&mut world, "sync");
        let (stage, server) = Stage::new(&world);
        let mut turn = stage.turn(&server);
        fails.store(true, SeqCst);
        turn.say("streamed");
        turn.events.expect("storage_error");
        assert!(!platter.durable(&turn.id).contains("streamed"));

        if is_by_the_next_child {
            world.kill_all();
            fails.store(false, SeqCst);
            resume(&world.serve(), &turn.id);
        } else {
            fails.store(false, SeqCst);
            turn.finish();
            turn.events.until_turn_end();
        }
        let durable = platter.durable(&turn.id);
        assert!(durable.contains("streamed") && !durable.contains('\0'), "{durable:?}");
    }
}

#[test]
fn streamed_updates_are_synced_though_the_turn_goes_on() {
    let mut world = World::new();
    let platter = Platter::under(&mut world, |_| false);
    let (stage, server) = Stage::new(&world);
    let mut turn = stage.turn(&server);
    turn.say("streamed");
    eventually("it is synced", || platter.durable(&turn.id).contains("streamed").then_some(()));
}

#[test]
fn a_client_that_saw_what_a_power_cut_took_is_told_to_start_over() {
    let mut world = World::new();
    let (platter, never_syncs) = failing(&mut world, "sync");
    let server = world.serve();
    let (clean, id) = (stored(&server, &["hello"]), server.create(json!({})));
    server.turn(&id, "/count 3");
    let mut events = server.prompt(&id, "/ask");
    let request = events.expect("permission_request");
    never_syncs.store(true, SeqCst);
    server.act(&id, "cancel", json!({})).ok();
    let (epoch, seen) = (events.headers["x-qwen-event-epoch"].to_str().unwrap(), request["id"].to_string());

    let rebooted = platter.after_power_cut([&clean, &id], 0);
    let server = rebooted.serve();
    assert_eq!(resume(&server, &clean)["eventEpoch"], world.records(&clean)[0]["data"]["epoch"]);
    assert_ne!(resume(&server, &id)["eventEpoch"], epoch);
    let headers = [("last-event-id", &*seen), ("x-qwen-event-epoch", epoch)];
    let mut events = server.stream(&format!("/session/{id}/events"), &headers).unwrap();
    let again = events.until(|event| event["type"] == "replay_complete");
    assert_eq!(again[0]["type"], "state_resync_required");
    assert_eq!((reply_of(&again), outcomes(&again)), (counted(1..=3), vec!["end_turn", "interrupted"]));
    assert!(
        named(&again, "session_opened")[0]["id"].as_u64() > world.records(&id).pop().unwrap()["seq"].as_u64()
    );
}
