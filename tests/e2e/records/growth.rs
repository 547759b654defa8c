//! Live, crashed and damaged sessions: a later stream starts with the bytes of an earlier one.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use super::support::*;
use crate::harness::World;
use crate::reliability::support::{Stage, contents, resume, stored};

fn receipt(world: &World, id: &str) -> Value {
    serde_json::from_slice(&world.run(&export(&["--session", id, "--json"])).stderr).unwrap()
}

#[test]
fn a_live_session_gives_what_is_complete_and_a_crashed_one_gives_all() {
    let world = World::new();
    let (stage, server) = Stage::new(&world);
    let mut turn = stage.turn(&server);
    turn.say("first");
    turn.ask_permission();
    turn.say("half a ");
    turn.events.until(|event| event["data"]["update"]["content"]["text"] == "half a ");
    let id = turn.id.clone();
    let live = stream(&world, &id, "full");
    assert_eq!(said(&checked(&live)), ["work", "first"]);
    assert_eq!(receipt(&world, &id)["read"][0]["acquisition"], "live");
    let reply = server.get(&format!("/session/{id}/agent-session?contentLevel=full"));
    assert_eq!(reply.text, live);
    assert_eq!(
        [&reply.headers["content-type"], &reply.headers["x-acpd-acquisition"]],
        ["application/vnd.agent-session+jsonl", "live"]
    );
    bundle(&world, &[]);

    world.kill_all();
    let before = contents(&world.home);
    let crashed = stream(&world, &id, "full");
    let records = checked(&crashed);
    assert!(crashed.starts_with(&live));
    assert_eq!(
        (&said(&records)[2], &of_type(&records, "message")[2]["status"]),
        (&"half a ".into(), &json!("interrupted"))
    );
    assert_eq!(of_type(&records, "tool_result")[0]["status"], "unknown");
    let read = receipt(&world, &id)["read"][0].take();
    assert_eq!(
        [&read["acquisition"], &read["boundary"]],
        [&json!("quiescent"), &json!(before[&world.transcript(&id)].len())]
    );
    assert_eq!(bundle(&world, &[])["appended"], 1);
    assert!(contents(&world.home) == before && world.processes().is_empty());

    let server = stage.serve(&world);
    let mut turn = stage.resumed(&server, id.clone(), "again");
    turn.finish();
    turn.events.until_turn_end();
    let resumed = stream(&world, &id, "full");
    assert!(resumed.starts_with(&crashed));
    assert_eq!(said(&checked(&resumed)), ["work", "first", "half a ", "again"]);
    assert_eq!(of_type(&checked(&resumed), "local.acpd/turn_end")[0]["_meta"][OURS]["code"], "interrupted");
}

#[test]
fn a_torn_tail_is_one_gap_before_and_after_it_is_set_aside() {
    let world = World::new();
    let server = world.serve();
    let id = stored(&server, &["/count 2"]);
    let torn = br#"{"seq":99,"time":1,"type":"sess"#;
    std::fs::File::options().append(true).open(world.transcript(&id)).unwrap().write_all(torn).unwrap();
    let before = stream(&world, &id, "full");
    let gap = core(checked(&before).last().unwrap());
    assert_eq!(
        gap,
        json!({ "type": "gap", "reason": "unparseable", "detail": "31 bytes of the transcript hold no record." })
    );
    resume(&server, &id);
    server.turn(&id, "/count 1");
    let after = stream(&world, &id, "full");
    assert!(after.starts_with(&before) && of_type(&checked(&after), "gap").len() == 1);
}

#[test]
fn damage_and_missing_records_are_gaps_with_a_count_only_if_it_is_known() {
    let (world, mut script) = (World::new(), Script::new());
    script.prompt("go").say("a").say("damaged").say("b").say("removed").say("removed").say("c");
    script.seq += 1 << 22;
    script.record("session_opened", json!({ "epoch": script.id, "bootId": "another" })).say("d");
    let kept = script.text.lines().filter(|line| !line.contains("removed"));
    script.text =
        kept.map(|line| format!("{}\n", if line.contains("damaged") { "\0\0" } else { line })).collect();
    let records = records(&world, &script.save(&world), "full");
    let story = records[2..].iter().map(|record| match record["type"] == "gap" {
        true => json!([record["reason"], record["count"]]),
        false => record["content"][0]["text"].clone(),
    });
    assert_eq!(
        Value::from_iter(story),
        json!(["a", ["unparseable", 1], "b", ["unknown", 2], "c", ["unknown", null], "d"])
    );
}

#[test]
fn a_follower_gets_each_record_once_across_a_close_and_ends_with_the_session() {
    let world = World::new();
    let server = world.serve();
    let id = server.create(json!({}));
    let mut command = world.command(&export(&["--session", &id, "--follow"]));
    let mut follower = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines();
    let rest = server.stream(&format!("/session/{id}/agent-session?follow=true"), &[]).unwrap();
    let mut seen = String::new();
    let mut until = |wanted: &str| loop {
        let line = lines.next().unwrap().unwrap();
        assert_eq!(rest.lines.next().unwrap(), line);
        seen += &format!("{line}\n");
        if line.contains(wanted) {
            break;
        }
    };
    for prompt in ["/count 3 20", "/count 2"] {
        resume(&server, &id);
        server.turn(&id, prompt);
        until("turn_end");
        server.close(&id);
        until("endedAt");
    }
    assert_eq!(said(&checked(&seen)), ["/count 3 20", "1 2 3 ", "/count 2", "1 2 "]);
    assert_eq!(seen, stream(&world, &id, "redacted"));
    world.stdout(&["sessions", "delete", "--yes", &id]);
    assert!(lines.next().is_none() && rest.lines.next().is_none() && follower.wait().unwrap().success());
}

#[test]
fn a_follower_fails_if_what_it_read_is_rewritten() {
    let (world, mut script) = (World::new(), Script::new());
    let id = script.prompt("one").end("end_turn").save(&world);
    let mut command = world.command(&export(&["--session", &id, "--follow"]));
    let mut follower = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines();
    lines.find(|line| line.as_ref().unwrap().contains("turn_end")).unwrap().unwrap();
    script.text = script.text.replace("one", "another");
    script.save(&world);
    let output = follower.wait_with_output().unwrap();
    assert!(!output.status.success() && String::from_utf8(output.stderr).unwrap().contains("rewritten"));
}
