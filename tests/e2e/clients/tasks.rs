//! Scheduled tasks: their fields, their sessions, and how a run goes.

use serde_json::{Value, json};

use super::support::*;
use crate::harness::{World, reply_of, string};

#[test]
fn a_task_and_its_session_are_made_at_once_and_kept() {
    let (world, server) = with_demo();
    let fields = json!({ "name": "Nightly", "cron": "0 9 29 2 *", "timezone": "Asia/Tokyo" });
    let task = Task::add(&server, "hello", fields.clone());
    let made = task.read(&server);
    let usual = json!({
        "prompt": "hello", "recurring": true, "enabled": true, "sessionMode": "persistent", "permissionPolicy": "ask",
        "lastFiredAt": null, "runs": [], "cwd": world.workspace, "agent": "demo",
    });
    for (name, value) in merged(usual, fields).as_object().unwrap() {
        assert_eq!(made.get(name), Some(value), "{name}");
    }
    let next = jiff::Timestamp::from_millisecond(made["nextRunAt"].as_i64().unwrap()).unwrap();
    assert!(next.to_string().ends_with("-02-29T00:00:00Z"), "{next}");
    assert_eq!((task.id.len(), world.pids("demo-agent")), (8, vec![]));

    drop(server);
    world.kill_all();
    let server = world.serve();
    assert_eq!(task.read(&server), made);
    let sessions = task.sessions(&server);
    assert_eq!((ids(&sessions), &sessions[0]["displayName"]), (vec![task.session], &json!("Nightly")));
}

#[test]
fn a_bad_task_is_refused_and_leaves_nothing() {
    let (world, server) = with_demo();
    for (fields, code) in [
        (json!({ "cron": "often" }), "invalid_cron"),
        (json!({ "cron": "* * * * * *" }), "invalid_cron"),
        (json!({ "cron": "0 0 30 2 *" }), "invalid_cron"),
        (json!({ "cron": "*/0 * * * *" }), "invalid_cron"),
        (json!({ "cron": "" }), "invalid_cron"),
        (json!({ "cron": 5 }), "invalid_cron"),
        (json!({ "cron": null }), "invalid_cron"),
        (json!({ "prompt": " " }), "invalid_prompt"),
        (json!({ "prompt": "x".repeat((1 << 20) + 1) }), "invalid_prompt"),
        (json!({ "timezone": "Mars/Olympus" }), "invalid_timezone"),
        (json!({ "at": now() + 60_000 }), "invalid_task"),
        (json!({ "cron": null, "at": "2001-01-01T00:00" }), "invalid_task"),
        (json!({ "cron": null, "at": "soon" }), "invalid_task"),
        (json!({ "cron": null, "at": i64::MAX }), "invalid_task"),
        (json!({ "sessionId": NOBODY }), "invalid_task"),
        (json!({ "permissionPolicy": "always" }), "invalid_request"),
        (json!({ "agent": "nonesuch" }), "unknown_agent"),
        (json!({ "agent": "goose" }), "agent_not_installed"),
        (json!({ "cwd": world.path("absent") }), "invalid_workspace"),
    ] {
        let task = merged(json!({ "cron": LEAP_DAY, "prompt": "hello" }), fields);
        server.post(TASKS, task).assert_refused(400, code);
    }
    // A task that cannot be saved takes its session with it.
    std::fs::write(world.home.join("tasks"), "").unwrap();
    server.post(TASKS, json!({ "cron": LEAP_DAY, "prompt": "hello" })).assert_refused(507, "storage_failed");
    assert_eq!(server.get(TASKS).ok(), json!({ "v": 1, "tasks": [] }));
    assert_no_session(&world);
}

#[test]
fn a_task_whose_source_cannot_be_recorded_is_not_made() {
    let mut world = World::new();
    fail_first_sync_of(&mut world, "session_source");
    let server = world.serve();
    server.post(TASKS, json!({ "cron": LEAP_DAY, "prompt": "hello" })).assert_refused(507, "storage_failed");
    assert_eq!(server.get(TASKS).ok()["tasks"], json!([]));
    assert_no_session(&world);
}

#[test]
fn a_change_is_checked_whole_and_used_by_the_next_run() {
    let (_world, server) = with_demo();
    let task = Task::add(&server, "/count 1", json!({}));
    let before = task.read(&server);
    server.patch(&task.path, json!({})).assert_refused(400, "empty_patch");
    server.patch(&task.path, json!({ "name": "New", "cron": "bad" })).assert_refused(400, "invalid_cron");
    server.patch(&task.path, json!({ "agent": "demo" })).assert_refused(400, "invalid_task");
    assert_eq!(task.read(&server), before);

    let change = json!({ "prompt": "/count 2", "at": "2099-07-01 09:00", "timezone": "Europe/Paris" });
    let changed = server.patch(&task.path, change).ok();
    let at = "2099-07-01T07:00Z".parse::<jiff::Timestamp>().unwrap().as_millisecond();
    let expected = json!({ "cron": null, "recurring": false, "nextRunAt": at });
    assert_eq!(pick(&changed, &["cron", "recurring", "nextRunAt"]), expected);
    assert_eq!(task.run(&server).ok()["nextRunAt"], at);
    task.await_runs(&server, &["completed"]);
    assert_eq!(reply_of(&history(&server, &task.session)), "1 2 ");
}

#[test]
fn a_persistent_task_runs_in_one_session_even_after_it_has_closed() {
    let (_world, server) = with_demo();
    let task = Task::add(&server, "/count 2", json!({}));
    task.run(&server).ok();
    task.await_runs(&server, &["completed"]);
    server.close(&task.session);
    task.run(&server).ok();
    let runs = task.await_runs(&server, &["completed", "completed"]);
    assert_eq!(column(&runs, "kind"), json!(["manual", "manual"]));
    assert_eq!(ids(&runs), [&*task.session, &task.session]);
    assert_eq!(ids(&task.sessions(&server)), [&*task.session]);
    assert_eq!(reply_of(&history(&server, &task.session)), "1 2 1 2 ");
}

#[test]
fn each_run_of_a_per_run_task_has_a_session_that_closes_with_it() {
    let (_world, server) = with_demo();
    let task = Task::add(&server, "/count 2", json!({ "sessionMode": "per_run" }));
    task.run(&server).ok();
    task.await_runs(&server, &["completed"]);
    task.run(&server).ok();
    let runs = ids(&task.await_runs(&server, &["completed", "completed"]));
    for id in &runs {
        await_stored(&server, id);
        assert_eq!(reply_of(&history(&server, id)), "1 2 ");
    }
    assert_eq!(ids(&task.sessions(&server)), [&*runs[1], &runs[0], &task.session]);
    assert_eq!(ids(&server.list(&format!("parentSessionId={}", task.session))), [&*runs[1], &runs[0]]);
    assert_eq!(server.list("excludeSourceType=scheduled_task"), [] as [Value; 0]);
}

#[test]
fn a_run_never_overlaps_the_last_even_across_a_restart() {
    for mode in ["persistent", "per_run"] {
        let (world, server) = with_demo();
        let task = Task::add(&server, "/wait", json!({ "sessionMode": mode }));
        let replies = std::thread::scope(|scope| {
            [(); 4].map(|()| scope.spawn(|| task.run(&server))).map(|reply| reply.join().unwrap())
        });
        let refused: Vec<_> = replies.iter().filter(|reply| reply.status != 200).collect();
        refused.iter().for_each(|reply| reply.assert_refused(409, "task_running"));
        assert_eq!(refused.len(), 3);

        drop(server);
        task.edit(&world, json!({ "cron": null, "recurring": false, "at": now() - 1, "handledThrough": 0 }));
        let server = world.serve();
        let session = ids(&task.await_runs(&server, &["running", "skipped"])[..1]).remove(0);
        server.act(&session, "cancel", json!({})).ok();
        task.await_runs(&server, &["cancelled", "skipped"]);
        assert_eq!(prompts_of(&history(&server, &session)), "/wait");
    }
}

#[test]
fn a_permission_request_waits_for_a_person_across_a_restart() {
    let (world, server) = with_demo();
    let task = Task::add(&server, "/ask", json!({}));
    task.run(&server).ok();
    task.await_runs(&server, &["waiting"]);
    let server = restarted(&world, server);
    task.await_runs(&server, &["waiting"]);
    task.run(&server).assert_refused(409, "task_running");
    assert_eq!(task.sessions(&server)[0]["isWaitingForPermission"], true);

    let request = string(&server.status(&task.session)["pendingInteractions"][0]["requestId"]);
    server.act(&task.session, &format!("permission/{request}"), selected("allow")).ok();
    task.await_runs(&server, &["completed"]);
    assert_eq!(reply_of(&history(&server, &task.session)), "Allowed.");
}

#[test]
fn a_policy_answers_for_the_tasks_own_turns_only() {
    let (_world, server) = with_demo();
    for (policy, other, replies) in
        [("allow", "reject", "Not allowed.Allowed."), ("reject", "allow", "Allowed.Not allowed.")]
    {
        let task = Task::add(&server, "/ask", json!({ "permissionPolicy": policy }));
        let mut events = server.prompt(&task.session, "/ask");
        let request = string(&events.expect("permission_request")["data"]["requestId"]);
        // The run queues behind a person's turn, whose request stays theirs.
        task.run(&server).ok();
        server.act(&task.session, &format!("permission/{request}"), selected(other)).ok();
        task.await_runs(&server, &["completed"]);
        assert_eq!(reply_of(&history(&server, &task.session)), replies);
    }
}

#[test]
fn a_policy_that_is_set_while_a_run_waits_never_picks_always() {
    let (_world, server, puppet) = with_puppet();
    let task = Task::add(&server, "hello", json!({}));
    task.run(&server).ok();
    let mut agent = puppet.started(json!({}), "a");
    agent.expect("session/prompt");
    let option = |kind| json!({ "optionId": kind, "name": kind, "kind": kind });
    let asking = |options| json!({ "sessionId": "a", "toolCall": { "toolCallId": "t" }, "options": options });
    let first = agent
        .request("session/request_permission", asking(json!([option("allow_always"), option("allow_once")])));
    task.await_runs(&server, &["waiting"]);
    server.patch(&task.path, json!({ "permissionPolicy": "allow" })).ok();
    assert_eq!(last(&agent.until_answer(first))["result"], selected("allow_once"));
    let second = agent.call("session/request_permission", asking(json!([option("allow_always")])));
    assert_eq!(second["outcome"]["outcome"], "cancelled");
}

#[test]
fn a_session_that_was_deleted_or_archived_is_replaced() {
    let (_world, server) = with_demo();
    for route in ["/sessions/delete", "/sessions/archive"] {
        let task = Task::add(&server, "/count 1", json!({}));
        server.post(route, json!({ "sessionIds": [task.session] })).ok();
        let session = string(&task.run(&server).ok()["sessionId"]);
        assert_ne!(session, task.session);
        assert_eq!(ids(&task.await_runs(&server, &["completed"])), [&*session]);
        assert_eq!(ids(&task.sessions(&server)), [session]);
    }
}

#[test]
fn removing_a_task_ends_its_run_and_keeps_its_transcript() {
    let (world, server) = with_demo();
    let task = Task::add(&server, "/wait", json!({}));
    task.run(&server).ok();
    assert_eq!(remove(&server, &task.path).ok(), json!({ "deleted": true, "id": task.id }));
    let server = restarted(&world, server);
    assert_eq!(server.get(TASKS).ok()["tasks"], json!([]));
    for reply in
        [remove(&server, &task.path), task.run(&server), server.patch(&task.path, json!({ "name": "x" }))]
    {
        reply.assert_refused(404, "task_not_found");
    }
    assert_eq!(task.sessions(&server)[0]["isLive"], false);
    assert_eq!(prompts_of(&history(&server, &task.session)), "/wait");
}

#[test]
fn a_failed_run_says_why_and_the_next_one_works() {
    let (world, server) = with_demo();
    let folder = world.path("project");
    std::fs::create_dir(&folder).unwrap();
    let task = Task::add(&server, "/fail", json!({ "sessionMode": "per_run", "cwd": folder }));
    std::fs::remove_dir(&folder).unwrap();
    task.run(&server).assert_refused(400, "invalid_workspace");
    assert_eq!(ids(&server.list("")), [&*task.session]);

    std::fs::create_dir(&folder).unwrap();
    task.run(&server).ok();
    let runs = task.await_runs(&server, &["failed", "failed"]);
    assert!(string(&runs[0]["error"]).contains("project"), "{runs:?}");
    assert!(string(&runs[1]["error"]).contains("as asked"), "{runs:?}");
    server.patch(&task.path, json!({ "prompt": "hello" })).ok();
    task.run(&server).ok();
    task.await_runs(&server, &["failed", "failed", "completed"]);
}

#[test]
fn a_run_that_cannot_be_saved_sends_nothing_and_leaves_no_session() {
    let (world, server) = with_demo();
    let task = Task::add(&server, "hello", json!({ "sessionMode": "per_run" }));
    std::fs::remove_dir_all(world.home.join("tasks")).unwrap();
    std::fs::write(world.home.join("tasks"), "").unwrap();
    task.run(&server).assert_refused(507, "storage_failed");
    assert_eq!((ids(&server.list("")), &task.read(&server)["runs"]), (vec![task.session], &json!([])));
}

#[test]
fn a_damaged_task_is_reported_and_left_alone_while_others_run() {
    let (world, server) = with_demo();
    let [good, newer] = [(); 2].map(|()| Task::add(&server, "hello", json!({})));
    drop(server);
    newer.edit(&world, json!({ "version": 2 }));
    let broken = world.home.join("tasks/zzzzzzzz.json");
    std::fs::write(&broken, "{").unwrap();
    let server = world.serve();
    good.run(&server).ok();
    good.await_runs(&server, &["completed"]);
    let mut files =
        Vec::from_iter(items(&server.get(TASKS).ok()["unreadable"]).iter().map(|it| string(&it["file"])));
    files.sort();
    assert_eq!(files, [&format!("{}.json", newer.id), "zzzzzzzz.json"]);
    assert_eq!(std::fs::read_to_string(broken).unwrap(), "{");
}
