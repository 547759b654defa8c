//! Transcripts that a crash, a disk or a later release has changed.

use std::fs;

use serde_json::{Value, json};

use super::support::*;
use crate::harness::{Server, World, reply_of, string};

/// A stored session's transcript, and the offset at which each of its lines ends.
fn sample(world: &World, server: &Server, prompt: &str) -> (String, Vec<u8>, Vec<usize>) {
    let id = stored(server, &[prompt]);
    let bytes = fs::read(world.transcript(&id)).unwrap();
    let ends = (1..=bytes.len()).filter(|end| bytes[end - 1] == b'\n').collect();
    (id, bytes, ends)
}

/// Resumes, appends and closes. Gives the first new record's payload, and the bytes that were set aside.
fn reopen(world: &World, server: &Server, id: &str) -> (Value, Vec<u8>) {
    resume(server, id);
    assert_eq!(reply_of(&server.turn(id, "/count 1")), counted(1..=1));
    server.close(id);
    let opened = named(&world.records(id), "session_opened")[0]["systemPayload"].clone();
    let kept = opened["tornTail"]["keptIn"].as_str().map(|name| world.home.join("torn").join(name));
    let (status, report) = verify(world, id);
    assert_eq!((status, &report["torn"]), (0, &json!(Vec::from_iter(&kept))));
    let aside = kept.iter().flat_map(|path| fs::read(path).unwrap()).collect();
    kept.iter().for_each(|path| fs::remove_file(path).unwrap());
    (opened, aside)
}

#[test]
fn a_last_record_cut_at_any_byte_is_set_aside_and_the_rest_goes_on() {
    let world = World::new();
    let server = world.serve();
    let (id, bytes, ends) = sample(&world, &server, "/count 2");
    let (path, start) = (world.transcript(&id), ends[ends.len() - 2]);
    for cut in start..bytes.len() {
        fs::write(&path, &bytes[..cut]).unwrap();
        assert_eq!(server.list("")[0]["turnCount"], 1);
        server.get(&format!("/session/{id}/transcript")).ok();
        assert_eq!(fs::read(&path).unwrap(), bytes[..cut], "reading changes nothing");

        // A record that lacks only its line feed is whole.
        let whole = if cut == bytes.len() - 1 { cut } else { start };
        let (opened, aside) = reopen(&world, &server, &id);
        assert_eq!(aside, bytes[whole..cut]);
        assert_eq!(opened["tornTail"]["offset"].as_u64(), (whole < cut).then_some(whole as u64));
        assert!(fs::read(&path).unwrap().starts_with(&bytes[..whole]));
        assert_unbroken(&world.records(&id));
    }
}

#[test]
fn a_zero_filled_tail_is_set_aside_and_no_event_id_is_used_again() {
    let world = World::new();
    let server = world.serve();
    let (id, bytes, ends) = sample(&world, &server, "/count 9");
    let (records, start) = (world.records(&id), ends[ends.len() - 6]);
    for intact in [start, start + 20] {
        let mut zeroed = bytes.clone();
        zeroed[intact..].fill(0);
        fs::write(world.transcript(&id), &zeroed).unwrap();
        let (status, report) = verify(&world, &id);
        assert_eq!(
            (status, &report["damage"]),
            (1, &json!([{ "offset": start, "bytes": bytes.len() - start }]))
        );

        let (opened, aside) = reopen(&world, &server, &id);
        assert_eq!(aside, zeroed[start..]);
        assert_ne!(opened["epoch"], records[0]["data"]["epoch"]);
        let now = world.records(&id);
        assert_eq!(outcomes(&now), ["interrupted", "end_turn"]);
        assert!(now[records.len() - 5]["seq"].as_u64() > records.last().unwrap()["seq"].as_u64());
    }
}

#[test]
fn damage_in_the_middle_is_reported_and_costs_only_the_records_that_it_touches() {
    let world = World::new();
    let server = world.serve();
    let (id, bytes, ends) = sample(&world, &server, "/count 30");
    let (healthy, records) = (stored(&server, &["hello"]), world.records(&id));
    // Within one record; over line feeds; and up to the very start of a record, its line feed included.
    let spans = [(ends[9] + 30..ends[9] + 40, 10), (ends[9] + 5..ends[11] + 5, 12), (ends[9]..ends[11], 11)];
    for ((span, last_lost), fill) in spans.into_iter().zip([0xff, b'x', 0]) {
        let mut damaged = bytes.clone();
        damaged[span].fill(fill);
        fs::write(world.transcript(&id), &damaged).unwrap();

        let before = contents(&world.home);
        let (status, report) = verify(&world, &id);
        let lost = json!([{ "offset": ends[9], "bytes": ends[last_lost] - ends[9] }]);
        assert_eq!((status, &report["damage"]), (1, &lost));
        assert_eq!(report["missing"], json!([{ "start": 10, "end": last_lost + 1 }]));
        let text = String::from_utf8(world.run(&["sessions", "verify"]).stdout).unwrap();
        assert!(text.contains(&format!("at offset {}", ends[9])) && text.contains("1 damaged."), "{text}");
        assert_eq!((verify(&world, &healthy).0, contents(&world.home)), (0, before));

        resume(&server, &id);
        assert_eq!(
            reply_of(&replay(&server, &id)),
            reply_of(&[&records[..10], &records[last_lost + 1..]].concat())
        );
        assert_eq!(outcomes(&server.turn(&id, "go on")), ["end_turn"]);
        server.close(&id);
        assert!(fs::read(world.transcript(&id)).unwrap().starts_with(&damaged));
    }
}

#[test]
fn a_newer_format_is_refused_by_name_and_left_alone() {
    let world = World::new();
    let server = world.serve();
    let id = stored(&server, &["hello"]);
    let newer = "{\"data\":{\"version\":2,\"shape\":[]}}\nsomething that version 1 would call a torn tail";
    fs::write(world.transcript(&id), newer).unwrap();

    for action in ["load", "resume", "branch"] {
        let reply = server.act(&id, action, json!({}));
        reply.assert_refused(409, "transcript_too_new");
        assert!(reply.text.contains("format version 2"), "{}", reply.text);
    }
    let deleted = server.post("/sessions/delete", json!({ "sessionIds": [id] })).ok();
    assert_eq!(deleted["errors"][0]["code"], "transcript_too_new");
    assert!(string(&server.get("/sessions").ok()["unreadable"][0]["error"]).contains("format version 2"));
    assert!(string(&verify(&world, &id).1["error"]).contains("format version 2"));
    assert_eq!(fs::read_to_string(world.transcript(&id)).unwrap(), newer);
}
