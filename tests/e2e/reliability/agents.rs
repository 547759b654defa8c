//! Agents that die, hang, chatter or leave processes behind.

use std::process::Command;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::json;

use super::support::*;
use crate::harness::{Puppet, Server, World, eventually, reply_of, signal, string};

/// Starts a process in a session of its own that ignores SIGTERM, and keeps the agent's stdout open.
const STRAY: &str = r#"(perl -MPOSIX -e '$SIG{TERM} = "IGNORE"; setsid; exec "sleep", "300"' </dev/null &)"#;

fn serve_script(world: &World, script: &str) -> Server {
    world.forgo_spares();
    let path = world.path("agent.sh");
    std::fs::write(&path, script).unwrap();
    world.serve_with(&["--agent-command", &format!("bash {}", path.display())])
}

fn await_strays(world: &World, count: usize) {
    eventually("the strays have started", || (world.pids("300").len() == count).then_some(()));
}

/// Sessions whose wrapper ignores SIGTERM and the end of its input, and has left a stray.
fn stubborn_sessions(world: &World, count: usize) -> (Server, Vec<String>) {
    let script = format!("trap '' TERM\n{STRAY}\n{} demo-agent\nsleep 301\n", world.binary.display());
    let server = serve_script(world, &script);
    let ids: Vec<String> = (0..count).map(|_| server.create(json!({}))).collect();
    ids.iter().for_each(|id| _ = server.turn(id, "hello"));
    await_strays(world, count);
    (server, ids)
}

#[test]
fn closing_sessions_ends_their_whole_trees_and_nothing_else() {
    let world = World::new();
    let mut bystander = Command::new("sleep").arg("60").spawn().unwrap();
    let (server, ids) = stubborn_sessions(&world, scaled(10, 50) + 1);
    std::thread::scope(|scope| ids[1..].iter().for_each(|id| _ = scope.spawn(|| server.close(id))));

    assert_eq!((world.pids("300").len(), world.pids("301").len(), world.pids("keeper").len()), (1, 0, 1));
    assert_eq!(reply_of(&server.turn(&ids[0], "/count 1")), counted(1..=1));
    assert_eq!(named(&world.records(&ids[0]), "agent_session").len(), 1, "its agent was left alone");
    assert_eq!(bystander.try_wait().unwrap(), None);
    bystander.kill().and_then(|()| bystander.wait()).unwrap();
}

#[test]
fn a_killed_child_leaves_no_descendant() {
    let world = World::new();
    drop(stubborn_sessions(&world, 3));
    world.pids("child").into_iter().for_each(|child| signal(child, Signal::KILL));
    await_no_process(&world);
}

#[test]
fn an_agent_gets_the_end_of_its_input_and_time_to_save_before_any_signal() {
    let world = World::new();
    let server =
        serve_script(&world, &format!("{} demo-agent\nsleep 0.3\necho >saved\n", world.binary.display()));
    stored(&server, &["hello"]);
    assert!(world.path("work/saved").exists());
}

#[test]
fn an_agent_that_dies_fails_its_prompt_at_once_though_its_stdout_stays_open() {
    let world = World::new();
    let stage = Stage { puppet: Puppet::new(&world) };
    let server =
        serve_script(&world, &format!("{STRAY}\necho out of memory >&2\nexec {}\n", stage.puppet.command));
    let (mut dying, mut other) = (stage.turn(&server), stage.turn(&server));
    await_strays(&world, 2);
    let killed = Instant::now();
    signal(dying.agent.pid, Signal::KILL);

    let error = dying.events.expect("turn_error")["data"].take();
    assert!(killed.elapsed() < Duration::from_secs(2), "{:?}", killed.elapsed());
    assert_eq!(error["code"], "agent_failed");
    assert_eq!(error["message"], "the agent was ended by signal 9; the end of its stderr:\nout of memory");
    other.finish();
    assert_eq!(outcomes(&other.events.until_turn_end()), ["end_turn"]);
    assert_eq!(last_text(&stage.turn_in(&server, dying.id, "again").prompt), "again");
}

#[test]
fn a_cancel_answers_the_open_permission_request() {
    let world = World::new();
    let (stage, server) = Stage::new(&world);
    let mut turn = stage.turn(&server);
    let asked = turn.ask_permission();
    turn.events.expect("permission_request");
    server.act(&turn.id, "cancel", json!({})).ok();

    assert_eq!(turn.agent.next()["method"], "session/cancel");
    let cancelled = json!({ "outcome": { "outcome": "cancelled" } });
    assert_eq!(turn.agent.next(), json!({ "jsonrpc": "2.0", "id": asked, "result": cancelled }));
    turn.agent.respond(&turn.prompt, json!({ "stopReason": "cancelled" }));
    assert_eq!(outcomes(&turn.events.until_turn_end()), ["cancelled"]);
    turn.assert_hears_only(&server, "next");
}

#[test]
fn a_close_cancels_the_turn_before_it_ends_the_input() {
    let world = World::new();
    let (stage, server) = Stage::new(&world);
    let mut turn = stage.turn(&server);
    server.close(&turn.id);
    assert_eq!(turn.agent.next()["method"], "session/cancel");
    assert_eq!(turn.agent.lines.next(), None);
}

#[test]
fn an_agent_that_ignores_a_cancel_is_replaced() {
    let world = World::new();
    let (stage, server) = Stage::new(&world);
    let mut deaf = stage.turn(&server);
    server.act(&deaf.id, "cancel", json!({})).ok();
    assert_eq!(outcomes(&deaf.events.until_turn_end()), ["cancelled"]);
    assert_eq!(deaf.agent.next()["method"], "session/cancel");
    assert_eq!(deaf.agent.lines.next(), None);

    let mut turn = stage.turn_in(&server, deaf.id, "next");
    assert_eq!(last_text(&turn.prompt), "next");
    turn.finish();
    assert_eq!(outcomes(&turn.events.until_turn_end()), ["end_turn"]);
    turn.assert_hears_only(&server, "last");
}

#[test]
fn slow_starts_overlap_and_a_banner_goes_to_the_log() {
    let world = World::new();
    let (stage, server) = Stage::new(&world);
    let ids = [(); 2].map(|()| server.create(json!({})));
    let streams = ids.each_ref().map(|id| server.prompt(id, id));
    let mut agents = [(); 2].map(|()| stage.puppet.accept());
    agents.iter_mut().for_each(|agent| agent.send_line("Welcome to Agent 2.0!"));
    assert_eq!(server.list("").len(), 2, "lists answer while no agent has");

    for agent in agents.iter_mut().rev() {
        agent.answer("initialize", json!({ "protocolVersion": 1 }));
        agent.answer("session/new", json!({ "sessionId": THEIRS }));
        let prompt = agent.expect("session/prompt");
        assert_eq!(last_text(&prompt), agent.session);
        agent.say(THEIRS, &string(&prompt["params"]["prompt"][0]["text"]));
        agent.respond(&prompt, json!({ "stopReason": "end_turn" }));
    }
    for (id, mut events) in ids.iter().zip(streams) {
        assert_eq!(reply_of(&events.until_turn_end()), *id);
        let has_banner = |path| std::fs::read_to_string(path).unwrap().contains("Welcome to Agent");
        assert!(has_banner(world.home.join(format!("logs/{id}.log"))) && !has_banner(world.transcript(id)));
    }
}
