//! An idle agent is stopped when nothing is lost by it, and the next prompt starts it again.

use serde_json::{Value, json};

use crate::harness::{Peer, Puppet, Server, World, eventually, reply_of};

fn until_asleep(server: &Server, id: &str) {
    eventually("it sleeps", || (server.status(id)["isAsleep"] == true).then_some(()));
}

/// Asks the child to sleep, as the supervisor does, and says whether it did.
pub fn sleeps(world: &World, id: &str) -> bool {
    use std::io::{BufRead, BufReader, Write};
    let mut socket = acpd_home::connect(&world.home.join(format!("run/{id}.sock"))).unwrap();
    socket.set_nonblocking(false).unwrap();
    writeln!(socket, r#"{{"jsonrpc":"2.0","id":1,"method":"_acpd/sleep","params":{{}}}}"#).unwrap();
    let answer: Value =
        serde_json::from_str(&BufReader::new(socket).lines().next().unwrap().unwrap()).unwrap();
    answer["result"]["isAsleep"].as_bool().unwrap()
}

fn turn(server: &Server, id: &str, agent: &mut Peer, during: impl FnOnce(&mut Peer)) {
    let mut events = server.prompt(id, "go");
    let prompt = agent.expect("session/prompt");
    during(agent);
    agent.respond(&prompt, json!({ "stopReason": "end_turn" }));
    events.until_turn_end();
}

fn tool(agent: &mut Peer, kind: &str, status: &str) {
    let update = json!({ "sessionUpdate": kind, "toolCallId": "t", "title": "Tool", "status": status });
    agent.notify("session/update", json!({ "sessionId": "own", "update": update }));
}

#[test]
fn an_idle_agent_sleeps_and_wakes_with_its_context_and_mode() {
    let world = World::new();
    let puppet = Puppet::new(&world);
    world.configure("sleep_seconds = 1");
    let server = world.serve_with(&["--agent-command", &puppet.command]);
    let id = server.create(json!({}));
    let mut events = server.prompt(&id, "go");
    let mut agent = puppet.started(json!({ "loadSession": true }), "own");
    let prompt = agent.expect("session/prompt");
    let mode = json!({ "sessionUpdate": "current_mode_update", "currentModeId": "plan" });
    agent.notify("session/update", json!({ "sessionId": "own", "update": mode }));
    agent.respond(&prompt, json!({ "stopReason": "end_turn" }));
    events.until_turn_end();
    until_asleep(&server, &id);
    eventually("its processes end", || world.pids("keeper").is_empty().then_some(()));

    server.prompt(&id, "again");
    let mut agent = puppet.initialized(json!({ "loadSession": true }));
    assert_eq!(agent.answer("session/load", json!({}))["params"]["sessionId"], "own");
    assert_eq!(agent.answer("session/set_mode", json!({}))["params"]["modeId"], "plan");
    let prompt = agent.expect("session/prompt");
    assert_eq!(prompt["params"]["prompt"], crate::harness::blocks("again"));
    agent.say("own", "awake");
    agent.respond(&prompt, json!({ "stopReason": "end_turn" }));
    let seen = events.until_turn_end();
    assert_eq!(reply_of(&seen), "awake");
    assert!(seen.iter().all(|event| event["type"] != "agent_failed"), "{seen:?}");
}

#[test]
fn an_agent_that_cannot_restore_its_context_stays_awake() {
    let world = World::new();
    let puppet = Puppet::new(&world);
    let server = world.serve_with(&["--agent-command", &puppet.command]);
    let id = server.create(json!({}));
    let mut agent = puppet.started(json!({}), "own");
    turn(&server, &id, &mut agent, |_| {});
    assert!(!sleeps(&world, &id));

    // Nor is one believed that offers to, and has just failed.
    server.close(&id);
    std::thread::scope(|threads| {
        threads.spawn(|| server.act(&id, "resume", json!({})).ok());
        agent = puppet.initialized(json!({ "loadSession": true }));
        let load = agent.expect("session/load");
        agent.refuse(&load, -32603, "lost");
        agent.answer("session/new", json!({ "sessionId": "own" }));
    });
    turn(&server, &id, &mut agent, |_| {});
    assert!(!sleeps(&world, &id));
}

#[test]
fn a_turn_a_request_or_an_open_tool_call_keeps_an_agent_awake() {
    let world = World::new();
    let puppet = Puppet::new(&world);
    let server = world.serve_with(&["--agent-command", &puppet.command]);
    let id = server.create(json!({}));
    let mut agent = puppet.started(json!({ "loadSession": true }), "own");
    turn(&server, &id, &mut agent, |_| assert!(!sleeps(&world, &id)));
    outlast_a_clock_tick();
    turn(&server, &id, &mut agent, |agent| tool(agent, "tool_call", "in_progress"));
    assert!(!sleeps(&world, &id));

    let mut events = server.events(&id, None);
    tool(&mut agent, "tool_call_update", "completed");
    let ask = json!({ "sessionId": "own", "toolCall": { "toolCallId": "u" }, "options": [] });
    let asked = agent.request("session/request_permission", ask);
    events.expect("permission_request");
    assert!(!sleeps(&world, &id));
    agent.notify("$/cancel_request", json!({ "requestId": asked }));
    events.expect("permission_resolved");
    assert!(sleeps(&world, &id));
}

/// The system tells when a process started only to the tick, or on macOS to the second.
fn outlast_a_clock_tick() {
    std::thread::sleep(std::time::Duration::from_millis(if cfg!(target_os = "linux") { 30 } else { 2100 }));
}

#[test]
fn a_process_that_a_tool_left_running_keeps_an_agent_awake() {
    let world = World::new();
    let puppet = Puppet::new(&world);
    let (fifo, script) = (world.path("fifo"), world.path("agent.sh"));
    assert!(std::process::Command::new("mkfifo").arg(&fifo).status().unwrap().success());
    let helper = format!("(read line <{}; sleep 1234; true) &", fifo.display());
    std::fs::write(&script, format!("{helper}\nexec {}\n", puppet.command)).unwrap();
    let server = world.serve_with(&["--agent-command", &format!("bash {}", script.display())]);
    let id = server.create(json!({}));
    let mut agent = puppet.started(json!({ "loadSession": true }), "own");
    outlast_a_clock_tick();
    let left = || world.processes().into_iter().find(|process| process.args == ["sleep", "1234"]);
    turn(&server, &id, &mut agent, |agent| {
        std::fs::write(&fifo, "go\n").unwrap();
        eventually("the tool runs", left);
        tool(agent, "tool_call", "completed");
    });
    assert!(!sleeps(&world, &id));
    crate::harness::signal(left().unwrap().pid, rustix::process::Signal::KILL);
    eventually("it can sleep", || sleeps(&world, &id).then_some(()));
}

#[test]
fn past_the_cap_the_longest_idle_sleep_and_none_that_works() {
    let world = World::new();
    let puppet = Puppet::new(&world);
    world.configure("max_awake = 2");
    let server = world.serve_with(&["--agent-command", &puppet.command]);
    let begin = || {
        let id = server.create(json!({}));
        let events = server.prompt(&id, "go");
        let mut agent = puppet.started(json!({ "loadSession": true }), "own");
        let prompt = agent.expect("session/prompt");
        (id, events, agent, prompt)
    };
    let [working, mut older, mut newer] = [(); 3].map(|()| begin());
    assert_eq!(server.status(&server.create(json!({})))["isAsleep"], true);
    for (_, events, agent, prompt) in [&mut older, &mut newer] {
        agent.respond(prompt, json!({ "stopReason": "end_turn" }));
        events.until_turn_end();
        outlast_a_clock_tick();
    }
    until_asleep(&server, &older.0);
    assert_eq!([&working.0, &newer.0].map(|id| server.status(id)["isAsleep"].clone()), [false, false]);
}

#[test]
fn at_the_cap_a_load_tries_again_an_agent_that_failed_to_start() {
    let world = World::new();
    let puppet = Puppet::new(&world);
    world.configure("max_awake = 1");
    let server = world.serve_with(&["--agent-command", &puppet.command]);
    server.create(json!({}));
    let _awake = puppet.started(json!({}), "own");
    let id = server.create(json!({}));
    let mut events = server.prompt(&id, "go");
    let mut broken = puppet.accept();
    let hello = broken.expect("initialize");
    broken.refuse(&hello, -32603, "broken");
    events.expect("turn_error");
    drop(broken);

    let mut editor = world.peer(&["acp"]);
    let load = editor.request("session/load", json!({ "sessionId": id, "cwd": world.workspace }));
    let _mended = puppet.started(json!({}), "other");
    assert_eq!(super::stage::result(&mut editor, load)["contextRestored"], "replayed");
}
