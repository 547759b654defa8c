//! Which command runs for an agent, in what environment, and what is said when it cannot.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::stage::*;
use super::support::*;
use crate::harness::{World, string};

/// A world whose PATH holds only what the test installs.
fn bare_world() -> World {
    let mut world = World::new();
    std::fs::create_dir(world.path("bin")).unwrap();
    world.env.push(("PATH".into(), world.path("bin").into()));
    world
}

fn install(world: &World, name: &str, script: &str) {
    let path = world.path("bin").join(name);
    std::fs::write(&path, format!("#!/bin/sh\n{script}\n")).unwrap();
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755)).unwrap();
}

/// An agent that notes a line of shell words under its session's id, and then plays the demo.
fn install_noting(world: &World, name: &str, note: &str) {
    install(
        world,
        name,
        &format!("echo {note} > \"$HOME/$ACPD_SESSION\"\nexec {:?} demo-agent", world.binary),
    );
}

fn noted(world: &World, id: &str) -> String {
    std::fs::read_to_string(world.path(id)).unwrap().trim().to_owned()
}

/// Gives the id of the session that `acpd run` used.
fn run(world: &World, args: &[&str]) -> String {
    let output = world.stdout(&[&["run", "--json"], args, &["hello"]].concat());
    string(&serde_json::from_str::<serde_json::Value>(output.lines().last().unwrap()).unwrap()["sessionId"])
}

#[test]
fn each_preset_runs_its_command_from_the_path() {
    let world = bare_world();
    for (preset, line) in [
        ("claude", "claude-agent-acp"),
        ("codex", "codex-acp"),
        ("gemini", "gemini --acp"),
        ("goose", "goose acp"),
        ("opencode", "opencode acp"),
        ("qwen", "qwen --acp"),
    ] {
        install_noting(&world, line.split(' ').next().unwrap(), "${0##*/} $*");
        assert_eq!(noted(&world, &run(&world, &["--agent", preset])), line);
    }
}

#[test]
fn the_demo_agent_never_stands_in_and_a_missing_command_leaves_nothing() {
    let world = bare_world();
    let server = world.serve_with(&[]);
    for (args, said) in [
        (&["--agent", "claude"][..], "claude-agent-acp"),
        (&["--agent", "nobody"], "no agent is named \"nobody\""),
        (&["--agent-command", "no-such-program --acp"], "no-such-program"),
        (&[], "no agent was named"),
    ] {
        let (code, stderr) = failure(&world, &[&["run"], args, &["hello"]].concat());
        assert!(code == 2 && stderr.contains(said), "{code}: {stderr}");
    }
    server.post("/session", json!({ "agent": "claude" })).assert_refused(400, "agent_not_installed");
    server.post("/session", json!({})).assert_refused(400, "unknown_agent");
    for front in FRONTS {
        let refused =
            world.peer(&[front, "--agent", "claude"]).ask("initialize", json!({ "protocolVersion": 1 }));
        assert_error(&refused, -32602, "agent_not_installed");
    }
    assert_no_session(&world);
}

#[test]
fn a_session_whose_agent_was_uninstalled_says_so_and_stays_readable() {
    let world = bare_world();
    install_noting(&world, "qwen", "");
    let server = world.serve();
    let id = run(&world, &["--agent", "qwen"]);
    std::fs::remove_file(world.path("bin/qwen")).unwrap();
    server.act(&id, "resume", json!({})).assert_refused(400, "agent_not_installed");
    assert_eq!(prompts_of(&history(&server, &id)), "hello");
}

#[test]
fn with_no_agent_named_only_a_sole_installed_one_or_the_configured_one_is_used() {
    let world = bare_world();
    install_noting(&world, "qwen", "qwen");
    assert_eq!(noted(&world, &run(&world, &[])), "qwen");
    install_noting(&world, "goose", "goose $* $FLAVOR");
    assert!(failure(&world, &["run", "hello"]).1.contains("goose, qwen"));
    world.configure(
        "default_agent = 'mine'\n[agents.mine]\ncommand = 'goose a'\nargs = ['b']\nenv = { FLAVOR = 'c' }",
    );
    assert_eq!(noted(&world, &run(&world, &[])), "goose a b c");
}

#[test]
fn an_agent_gets_its_callers_environment_its_folder_and_its_session_id() {
    let mut world = bare_world();
    install_noting(&world, "qwen", "$WHO ${DAEMON_ONLY-unset} $(pwd)");
    world.env.extend([("WHO".into(), "daemon".into()), ("DAEMON_ONLY".into(), "set".into())]);
    let server = world.serve_with(&["--agent", "qwen"]);
    world.env.truncate(1);
    let (here, there) = (world.workspace.clone(), world.path("bin").display().to_string());

    let rest = server.create(json!({}));
    server.turn(&rest, "hello");
    assert_eq!(noted(&world, &rest), format!("daemon set {here}"));
    world.env.push(("WHO".into(), "made-up-caller".into()));
    assert_eq!(
        noted(&world, &run(&world, &["--workspace", &there])),
        format!("made-up-caller unset {there}")
    );
    for (front, cwd) in [("acp", &here), ("acp", &there), ("child", &there)] {
        let id = world.editor(&[front, "--agent", "qwen"]).new_session(cwd);
        assert_eq!(noted(&world, &id), format!("made-up-caller unset {cwd}"));
    }
    server.close(&rest);
    run(&world, &["--session", &rest]);
    assert_eq!(noted(&world, &rest), format!("made-up-caller unset {here}"));
    assert!(files_holding(&world, "made-up-caller").is_empty());
}

#[test]
fn an_agent_that_cannot_start_fails_the_prompt_with_the_end_of_its_stderr() {
    let world = bare_world();
    install(&world, "qwen", "echo 'no licence file' >&2\nexit 3");
    let server = world.serve();
    let (code, stderr) = failure(&world, &["run", "--agent", "qwen", "hello"]);
    assert!(code == 1 && stderr.contains("no licence file"), "{code}: {stderr}");
    assert_no_session(&world);

    let id = server.create(json!({ "agent": "qwen" }));
    let event = server.events(&id, Some(0)).expect("agent_failed");
    let error = server.prompt(&id, "hello").expect("turn_error");
    assert_eq!(error["data"]["code"], "agent_failed");
    for message in [&event["data"]["message"], &error["data"]["message"]] {
        assert!(string(message).contains("no licence file"), "{message}");
    }
    install_noting(&world, "qwen", "");
    assert_eq!(last(&server.turn(&id, "again"))["data"]["stopReason"], "end_turn");
}

#[test]
fn an_agent_that_speaks_only_a_newer_protocol_is_refused() {
    let stage = Stage::new();
    let id = stage.server.create(json!({}));
    let mut events = stage.server.prompt(&id, "hello");
    let mut agent = stage.puppet.accept();
    agent.answer("initialize", json!({ "protocolVersion": 2 }));
    assert!(string(&events.expect("turn_error")["data"]["message"]).contains("ACP v2"));
}

#[test]
fn a_request_for_another_agent_is_not_attached_to_the_shared_demo_session() {
    let world = bare_world();
    let server = world.serve();
    server.post("/session", json!({})).ok();
    server.post("/session", json!({ "agent": "qwen" })).assert_refused(400, "agent_not_installed");
    install_noting(&world, "qwen", "");
    let created = server.post("/session", json!({ "agent": "qwen" })).ok();
    assert_eq!(pick(&created, &["agent", "attached"]), json!({ "agent": "qwen", "attached": false }));
}

#[test]
fn a_callers_command_line_is_run_again_on_resume_and_stays_out_of_the_transcript() {
    let world = bare_world();
    install_noting(&world, "mine", "$# $2");
    let id = run(&world, &["--agent-command", "../bin/mine --key 'made-up key'"]);
    world.kill_all();
    std::fs::remove_file(world.path(&id)).unwrap();
    run(&world, &["--session", &id]);
    assert_eq!(noted(&world, &id), "2 made-up key");
    assert!(!files_holding(&world, "made-up").contains(&world.transcript(&id)));
}

#[test]
fn a_session_whose_folder_is_gone_fails_by_naming_it() {
    let world = World::new();
    let (server, folder) = (world.serve(), world.path("short-lived"));
    std::fs::create_dir(&folder).unwrap();
    let id = run(&world, &["--workspace", folder.to_str().unwrap()]);
    std::fs::remove_dir(&folder).unwrap();
    let (_, stderr) = failure(&world, &["run", "--session", &id, "again"]);
    assert!(stderr.contains("short-lived"), "{stderr}");
    assert_eq!(prompts_of(&history(&server, &id)), "hello");
}
