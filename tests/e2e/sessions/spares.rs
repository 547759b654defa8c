//! A spare agent is kept warm, and used only by a session that would have started the same one.

use serde_json::json;

use super::support::{assert_no_session, delete};
use crate::harness::{Peer, Puppet, Server, World, eventually};

fn stage(seconds: u32) -> (World, Puppet) {
    let world = World::new();
    let puppet = Puppet::new(&world);
    configure(&world, &puppet, seconds, "one");
    (world, puppet)
}

fn configure(world: &World, puppet: &Puppet, seconds: u32, key: &str) {
    let agent = format!("[agents.puppet]\ncommand = {:?}\nenv = {{ KEY = {key:?} }}", puppet.command);
    world.configure(format!("spare_seconds = {seconds}\ndefault_agent = \"puppet\"\n{agent}"));
}

/// Has a session finish a turn, and gives its id and the spare that follows.
fn warm(server: &Server, puppet: &Puppet) -> (String, Peer) {
    let id = server.create(json!({}));
    let mut agent = puppet.started(json!({}), "first");
    let mut events = server.prompt(&id, "hello");
    agent.answer("session/prompt", json!({ "stopReason": "end_turn" }));
    events.until_turn_end();
    (id, puppet.initialized(json!({})))
}

#[test]
fn the_next_session_takes_the_spare_and_another_follows() {
    let (world, puppet) = stage(600);
    let server = world.serve_with(&[]);
    let (_, mut spare) = warm(&server, &puppet);
    assert_eq!(server.list("").len(), 1);

    let id = server.create(json!({ "sourceType": "bot" }));
    assert_eq!(spare.session, id);
    spare.answer("session/new", json!({ "sessionId": "second" }));
    let mut events = server.prompt(&id, "hello");
    spare.answer("session/prompt", json!({ "stopReason": "end_turn" }));
    assert_eq!(events.until_turn_end().last().unwrap()["type"], "turn_complete");

    let next = puppet.initialized(json!({}));
    assert_eq!(server.act(&id, "branch", json!({})).json()["sessionId"], next.session);
    world.stdout(&["stop"]);
    assert_eq!(world.pids("keeper"), [0; 0]);
}

#[test]
fn another_folder_environment_or_client_gets_its_own_agent() {
    let (world, puppet) = stage(600);
    let server = world.serve_with(&[]);
    let (_, spare) = warm(&server, &puppet);
    assert_ne!(server.create(json!({ "cwd": world.home })), spare.session);
    let _elsewhere = puppet.accept();
    configure(&world, &puppet, 600, "two");
    assert_ne!(server.create(json!({})), spare.session);
    let _with_another_key = puppet.accept();
    configure(&world, &puppet, 600, "one");
    let mut editor = world.peer(&["acp"]);
    editor.request(
        "initialize",
        json!({ "protocolVersion": 1, "clientCapabilities": { "fs": { "readTextFile": true } } }),
    );
    assert_ne!(puppet.accept().session, spare.session);
    assert_eq!(server.create(json!({})), spare.session);
}

#[test]
fn an_editor_takes_the_spare_for_its_next_session_and_its_next_start() {
    let (world, puppet) = stage(600);
    let (hello, new) = (json!({ "protocolVersion": 1 }), json!({ "cwd": world.workspace, "mcpServers": [] }));
    let mut editor = world.peer(&["acp"]);
    let asked = editor.request("initialize", hello.clone());
    let mut agent = puppet.initialized(json!({}));
    editor.until_answer(asked);
    for is_restarted in [false, false, true] {
        if is_restarted {
            editor = world.peer(&["acp"]);
            editor.call("initialize", hello.clone());
        }
        let asked = editor.request("session/new", new.clone());
        agent.answer("session/new", json!({ "sessionId": "own" }));
        assert_eq!(editor.until_answer(asked).last().unwrap()["result"]["sessionId"], agent.session);
        let asked = editor.prompt(&agent.session, "hello");
        agent.answer("session/prompt", json!({ "stopReason": "end_turn" }));
        editor.until_answer(asked);
        agent = puppet.initialized(json!({}));
    }
}

#[test]
fn a_spare_that_has_died_is_started_again() {
    let (world, puppet) = stage(600);
    let server = world.serve_with(&[]);
    let (_, spare) = warm(&server, &puppet);
    let session = spare.session.clone();
    drop(spare);
    let log = world.home.join(format!("logs/{session}.log"));
    eventually("the child has noticed", || {
        std::fs::read_to_string(&log).ok().filter(|log| log.contains("exited"))
    });
    assert_eq!(server.create(json!({})), session);
    assert_eq!(puppet.started(json!({}), "again").session, session);
}

#[test]
fn a_spare_expires_and_ends_with_its_supervisor() {
    for seconds in [1, 600] {
        let (world, puppet) = stage(seconds);
        let server = world.serve_with(&[]);
        let (id, _spare) = warm(&server, &puppet);
        delete(&server, &id);
        if seconds > 1 {
            crate::harness::signal(world.pids("serve")[0], rustix::process::Signal::KILL);
        }
        assert_no_session(&world);
    }
}
