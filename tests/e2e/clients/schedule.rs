//! When tasks fire: at most once in a slot, whenever the daemon is killed.

use std::sync::{Mutex, mpsc};

use serde_json::{Value, json};

use super::support::*;
use crate::harness::{Gate, PATIENCE, Server, World, eventually, reply_of, string};

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;

/// An hourly schedule whose last slot was some whole minutes ago, and that slot.
fn hourly(minutes_ago: i64) -> (Value, i64) {
    let slot = (now() / MINUTE - minutes_ago) * MINUTE;
    (json!({ "cron": format!("{} * * * *", slot / MINUTE % 60), "timezone": "UTC" }), slot)
}

/// Returns once the scheduler has fired a task that was due later than all that are due now.
fn let_the_scheduler_look(server: &Server) {
    Task::add(server, "hello", json!({ "at": now() + 1000 })).await_runs(server, &["completed"]);
}

#[test]
fn a_task_fires_after_a_kill_just_before_its_time_and_is_found_by_its_source() {
    let (world, server) = with_demo();
    server.create(json!({}));
    let at = now() + 1500;
    let task = Task::add(&server, "/count 3", json!({ "at": at }));
    let server = restarted(&world, server);
    let runs = task.await_runs(&server, &["completed"]);
    assert_eq!(pick(&runs[0], &["at", "kind"]), json!({ "at": at, "kind": "scheduled" }));
    let done = task.read(&server);
    assert!(done["lastFiredAt"].as_i64() >= Some(at));
    assert_eq!(pick(&done, &["enabled", "nextRunAt"]), json!({ "enabled": false, "nextRunAt": null }));
    assert_eq!(ids(&task.sessions(&server)), [&*task.session]);
    let turn = history(&server, &task.session);
    assert_eq!((&*prompts_of(&turn), &*reply_of(&turn)), ("/count 3", "1 2 3 "));
}

#[test]
fn a_kill_just_after_a_slot_sends_no_second_prompt() {
    let (mut world, (reached, at_prompt), (release, released)) =
        (World::new(), mpsc::channel(), mpsc::channel());
    let released = Mutex::new(released);
    // The child has the prompt, and the supervisor is yet to hear so.
    at_first_sync_of(&mut world, "turn_started", move |_| {
        reached.send(()).unwrap();
        released.lock().unwrap().recv().unwrap_or(Gate::Pass)
    });
    let (server, (schedule, slot)) = (world.serve(), hourly(0));
    let task = Task::add(&server, "/count 3", schedule);
    drop(server);
    task.edit(&world, json!({ "handledThrough": slot - 1 }));
    let server = world.serve();
    at_prompt.recv_timeout(PATIENCE).unwrap();
    drop(server);
    release.send(Gate::Pass).unwrap();

    let server = world.serve();
    assert_eq!(task.await_runs(&server, &["completed"])[0]["at"], slot);
    let_the_scheduler_look(&server);
    assert_eq!(task.read(&server)["nextRunAt"], slot + HOUR);
    assert_eq!(prompts_of(&history(&server, &task.session)), "/count 3");
}

#[test]
fn missed_slots_are_recorded_and_only_a_recent_one_runs() {
    let (world, server) = with_demo();
    let tasks =
        [hourly(30), hourly(1)].map(|(schedule, slot)| (Task::add(&server, "/count 1", schedule), slot));
    drop(server);
    let [(late, late_slot), (recent, recent_slot)] = &tasks;
    late.edit(&world, json!({ "handledThrough": late_slot - 5 * HOUR }));
    recent.edit(&world, json!({ "handledThrough": recent_slot - 6 * HOUR }));

    let server = world.serve();
    let missed = late.await_runs(&server, &["missed"; 5]);
    assert_eq!(column(&missed, "at"), json!([4, 3, 2, 1, 0].map(|hours| late_slot - hours * HOUR)));
    let runs = recent.await_runs(&server, &[&["missed"; 5][..], &["completed"]].concat());
    assert_eq!(runs[5]["at"], *recent_slot);
    for ((task, slot), prompts) in tasks.iter().zip(["", "/count 1"]) {
        assert_eq!(task.read(&server)["nextRunAt"], slot + HOUR);
        assert_eq!(prompts_of(&history(&server, &task.session)), prompts);
    }
}

#[test]
fn a_long_absence_keeps_only_the_latest_runs() {
    let (world, server) = with_demo();
    let (schedule, slot) = hourly(30);
    let task = Task::add(&server, "hello", schedule);
    drop(server);
    task.edit(&world, json!({ "handledThrough": slot - 400 * 24 * HOUR }));
    let server = world.serve();
    assert_eq!(task.await_runs(&server, &["missed"; 100])[99]["at"], slot);
    task.run(&server).ok();
    let runs = task.await_runs(&server, &[&["missed"; 99][..], &["completed"]].concat());
    assert_eq!(runs[0]["at"], slot - 98 * HOUR);
}

#[test]
fn a_single_run_happens_however_late_and_a_new_time_repeats_it() {
    let (world, server) = with_demo();
    let task = Task::add(&server, "/count 1", json!({ "at": now() + HOUR }));
    drop(server);
    task.edit(&world, json!({ "at": now() - 24 * HOUR, "handledThrough": now() - 25 * HOUR }));
    let server = world.serve();
    task.await_runs(&server, &["completed"]);
    task.run(&server).assert_refused(409, "task_disabled");
    server.patch(&task.path, json!({ "enabled": true })).assert_refused(400, "invalid_task");
    server.patch(&task.path, json!({ "at": now() + 1000 })).ok();
    task.await_runs(&server, &["completed", "completed"]);
    let repeating = server.patch(&task.path, json!({ "cron": LEAP_DAY })).ok();
    assert_eq!(pick(&repeating, &["enabled", "recurring"]), json!({ "enabled": true, "recurring": true }));
}

#[test]
fn a_paused_task_neither_runs_nor_misses_slots() {
    let (world, server) = with_demo();
    let (schedule, slot) = hourly(0);
    let task = Task::add(&server, "hello", schedule);
    assert_eq!(server.patch(&task.path, json!({ "enabled": false })).ok()["nextRunAt"], Value::Null);
    task.run(&server).assert_refused(409, "task_disabled");
    drop(server);
    task.edit(&world, json!({ "handledThrough": slot - 3 * HOUR }));
    let server = world.serve();
    let_the_scheduler_look(&server);
    let resumed = server.patch(&task.path, json!({ "enabled": true })).ok();
    assert_eq!(pick(&resumed, &["nextRunAt", "runs"]), json!({ "nextRunAt": slot + HOUR, "runs": [] }));
}

#[test]
fn a_new_time_does_not_resume_a_paused_task() {
    let (_world, server) = with_demo();
    let task = Task::add(&server, "hello", json!({ "at": now() + HOUR }));
    task.run(&server).ok();
    server.patch(&task.path, json!({ "enabled": false })).ok();
    assert_eq!(server.patch(&task.path, json!({ "at": now() + 2 * HOUR })).ok()["enabled"], false);
}

#[test]
fn a_run_that_a_crash_cut_short_is_failed_and_not_repeated() {
    let (world, server) = with_demo();
    let task = Task::add(&server, "/wait", json!({}));
    task.run(&server).ok();
    world.kill_all();
    assert_eq!(world.json(&["tasks", "list"])[0]["runs"][0]["status"], "failed");
    let server = restarted(&world, server);
    let runs = task.await_runs(&server, &["failed"]);
    assert_eq!(string(&runs[0]["error"]), row(&server, &task.session)["turnError"]["message"]);
    assert_eq!(prompts_of(&history(&server, &task.session)), "/wait");
}

#[test]
fn a_run_ends_well_with_no_supervisor_there() {
    let (world, server, puppet) = with_puppet();
    let task = Task::add(&server, "hello", json!({}));
    task.run(&server).ok();
    let mut agent = puppet.started(json!({}), "a");
    let prompt = agent.expect("session/prompt");
    drop(server);
    let status = || world.json(&["tasks", "list"])[0]["runs"][0]["status"].clone();
    assert_eq!(status(), "running");
    agent.respond(&prompt, json!({ "stopReason": "end_turn" }));
    assert_eq!(eventually("the run has ended", || Some(status()).filter(|it| it != "running")), "completed");
    task.await_runs(&world.serve(), &["completed"]);
}
