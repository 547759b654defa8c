//! The very large cases. They run scaled down unless `ACPD_FULL_SIZE=1`, and print what they measured.

use std::fs;
use std::time::Instant;

use serde_json::{Value, json};

use super::support::*;
use crate::harness::{World, eventually, reply_of, string};

const MIB: usize = 1 << 20;
const MOST_MEMORY: usize = 128_000_000;

fn timed<T>(what: &str, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    println!("{what}: {:.1?}", start.elapsed());
    result
}

/// Only Linux keeps a process's peak.
fn assert_little_memory(world: &World) {
    for kind in ["serve", "child", "keeper", "acp"].into_iter().filter(|_| cfg!(target_os = "linux")) {
        let peak = |pid| {
            let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
            let kib = |name| status.split_once(name)?.1.split_whitespace().next()?.parse::<usize>().ok();
            // Unoptimized code is several times the size of what users run, and grows with every feature.
            let code = if cfg!(debug_assertions) { kib("RssFile:")? } else { 0 };
            Some(kib("VmHWM:")?.saturating_sub(code))
        };
        if let Some(bytes) = world.pids(kind).into_iter().filter_map(peak).max().map(|kib| kib << 10) {
            println!("peak memory of {kind}: {} MB", bytes / 1_000_000);
            assert!(bytes < MOST_MEMORY, "{kind} used {bytes} bytes");
        }
    }
}

#[test]
fn thirteen_turns_outlive_an_upgrade_however_much_they_write() {
    let mut world = World::new();
    install(&mut world);
    let (stage, server) = Stage::new(&world);
    let mut turns = [(); 13].map(|()| stage.turn(&server));
    let (children, chunks) = (sorted_pids(&world, "child"), scaled(13, 300) * MIB / 13 / 4096 + 1);
    let chunk = |number: usize| format!("{number:>4096}");
    drop(server);

    timed(&format!("13 agents write {} MiB with no supervisor", 13 * chunks * 4096 / MIB), || {
        for number in 0..chunks {
            turns.iter_mut().for_each(|turn| turn.say(&chunk(number)));
        }
        // The answer comes only once the child has taken all that went before.
        turns.iter_mut().for_each(|turn| _ = turn.agent.ask("_vendor/ping", json!({})));
    });
    install(&mut world);
    let server = timed("a new binary lists them as live", || {
        let server = stage.serve(&world);
        eventually("all are found", || server.list("").iter().all(|row| row["isLive"] == true).then_some(()));
        server
    });
    assert_eq!(sorted_pids(&world, "child"), children);
    for turn in &mut turns {
        turn.finish();
        let events = server.events(&turn.id, Some(0)).until_turn_end();
        assert!(reply_of(&events) == (0..chunks).map(chunk).collect::<String>());
        turn.assert_hears_only(&server, "next");
    }
    assert_little_memory(&world);

    // Both the supervisor and an old child can still spawn, though the file that they run is gone.
    install(&mut world);
    assert_eq!(last_text(&stage.turn(&server).prompt), "work");
    let [mut first, ..] = turns;
    drop(first.agent);
    first.events.until_turn_end();
    assert_eq!(last_text(&stage.turn_in(&server, first.id, "again").prompt), "again");
}

#[test]
fn filters_apply_before_paging_among_many_sessions() {
    let world = World::new();
    let (template, scheduled) = (world.records(&stored(&world.serve(), &["hello"])), scaled(2_000, 20_000));
    fs::remove_file(world.transcript(&string(&template[0]["data"]["sessionId"]))).unwrap();
    // The editor's sessions are the oldest, so they are on no early page of an unfiltered list.
    let ids = Vec::from_iter((0..20 + scheduled).map(|number| {
        let (id, mut records) = (uuid::Uuid::new_v4().to_string(), template.clone());
        let source = json!({ "sourceType": if number < 20 { "editor" } else { "scheduled_task" } });
        records[0]["data"]["sessionId"] = id.clone().into();
        records[1] =
            json!({ "seq": 1, "type": "system", "subtype": "session_source", "systemPayload": source });
        records.iter_mut().for_each(|record| record["time"] = number.into());
        fs::write(world.transcript(&id), jsonl(&records)).unwrap();
        id
    }));

    let server = timed(&format!("a start and the first list of {} sessions", ids.len()), || {
        let server = world.serve();
        server.list("");
        server
    });
    let page_through = |query: &str| {
        let (mut found, mut cursor) = (Vec::new(), Some(String::new()));
        while let Some(rest) = cursor {
            let page = server.get(&format!("/sessions?{query}{rest}")).ok();
            found.extend(page["sessions"].as_array().unwrap().iter().map(|row| string(&row["sessionId"])));
            cursor = page["nextCursor"].as_str().map(|cursor| format!("&cursor={cursor}"));
        }
        found.reverse();
        found
    };
    assert_eq!(timed("a filtered page", || server.list("sourceType=editor")).len(), 20);
    assert_eq!(page_through("sourceType=editor&size=7"), ids[..20]);
    assert_eq!(page_through("excludeSourceType=scheduled_task&size=7"), ids[..20]);
    assert!(page_through("sourceType=scheduled_task&size=1000") == ids[20..]);
    assert_eq!(server.list("size=5000").len(), 1000);
    assert_little_memory(&world);
}

#[test]
fn a_huge_transcript_with_a_huge_line_is_used_in_little_memory() {
    let world = World::new();
    let (stage, server) = Stage::new(&world);
    let (other, mut turn) = (server.create(json!({ "agent": "demo" })), stage.turn(&server));
    let (chunk, line) = ("x".repeat(16 << 10), "y".repeat(13_000_000));
    timed("the agent writes it", || {
        (0..scaled(4_000_000, 2_000_000_000) / chunk.len()).for_each(|_| turn.say(&chunk));
        turn.say(&line);
        turn.say("the end");
        turn.finish();
        turn.agent.ask("_vendor/ping", json!({}));
    });
    println!("the transcript has {} MB", world.transcript(&turn.id).metadata().unwrap().len() / 1_000_000);
    assert_little_memory(&world);
    let id = turn.id;
    world.kill_all();

    let server = stage.serve(&world);
    resume(&server, &other);
    let turn = timed("resume, and a prompt with the history", || stage.resumed(&server, id.clone(), "next"));
    assert!(turn.history().contains("xxxx"));
    let load = timed("load", || server.act(&id, "load", json!({})).ok());
    let events = |list: &Value| reply_of(list.as_array().unwrap());
    assert_eq!(events(&load["compactedReplay"]), "the end");
    let path = format!("/session/{id}/transcript?cursor={}", string(&load["historyCursor"]));
    assert!(events(&timed("the page with the huge line", || server.get(&path)).ok()["events"]) == line);

    let mut stream = server.events(&id, Some(0));
    std::thread::scope(|scope| {
        scope.spawn(|| timed("a turn of another session meanwhile", || server.turn(&other, "hello")));
        timed("a replay of all of it", || {
            std::iter::from_fn(|| stream.next_text()).find(|event| event.contains("the end")).unwrap()
        });
    });
    assert_eq!(timed("verify", || verify(&world, &id)).0, 0);
    assert_little_memory(&world);
}
