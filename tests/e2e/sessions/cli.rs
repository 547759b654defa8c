//! `acpd run`, `acpd sessions` and `acpd stop`.

use std::io::{Read, Write};
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::stage::*;
use super::support::*;
use crate::harness::{World, eventually, reply_of, signal, string};

fn demo(world: &World, args: &[&str]) -> String {
    world.stdout(&[&["run", "--agent", "demo"], args].concat())
}

fn listed(world: &World, args: &[&str]) -> Vec<Value> {
    items(&world.json(&[&["sessions", "list"], args].concat())).to_vec()
}

#[test]
fn run_prints_only_the_reply_and_can_go_on_with_its_session() {
    let world = World::new();
    assert_eq!(demo(&world, &["/count", "2", "0", "WORD-a"]), "1 2 \n");
    let row = listed(&world, &[]).remove(0);
    assert_eq!(pick(&row, &["sourceType", "isLive"]), json!({ "sourceType": "cli", "isLive": false }));
    world.kill_all();
    assert_eq!(words(&world.stdout(&["run", "--session", &string(&row["sessionId"])[..8], "/recall"])), "a");
    assert_eq!(listed(&world, &[]).iter().map(|row| &row["turnCount"]).collect::<Vec<_>>(), [2]);
}

#[test]
fn run_reads_stdin_and_prints_json_lines() {
    let world = World::new();
    let mut command = world.command(&["run", "--agent", "demo", "--json"]);
    let mut run = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    run.stdin.take().unwrap().write_all(b"/count 2\n").unwrap();
    let output = String::from_utf8(run.wait_with_output().unwrap().stdout).unwrap();
    let lines: Vec<Value> = output.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let texts: Vec<_> = lines[..2].iter().map(|line| &line["update"]["content"]["text"]).collect();
    assert_eq!(texts, ["1 ", "2 "]);
    assert_eq!(
        lines[2..],
        [json!({ "stopReason": "end_turn", "sessionId": listed(&world, &[])[0]["sessionId"] })]
    );
}

#[test]
fn with_no_terminal_a_tool_is_refused_unless_all_are_approved() {
    let world = World::new();
    assert_eq!(demo(&world, &["/ask"]), "Not allowed.\n");
    assert_eq!(demo(&world, &["--approve-all", "/ask"]), "Allowed.\n");
}

#[test]
fn a_failure_has_its_exit_code_and_says_what_is_wrong() {
    let world = World::new();
    for (args, expected, said) in [
        (&["run", "--agent", "demo"][..], 2, "give a prompt"),
        (&["run", "--agent", "demo", "--source-type", "Web", "hello"], 2, "a source type must match"),
        (&["run", "--agent", "demo", "--source-id", "1", "hello"], 2, "--source-type"),
        (&["run", "--agent", "demo", "--workspace", "missing", "hello"], 2, "cannot work in"),
        (&["run", "--session", "abc", "hello"], 3, "there is no session abc"),
        (&["sessions", "show", NOBODY], 3, "there is no session"),
        (&["run", "--agent", "demo", "/fail"], 1, "the demo agent failed"),
    ] {
        let (code, stderr) = failure(&world, args);
        assert!(code == expected && stderr.contains(said), "{args:?} gave {code}: {stderr}");
    }
    assert_eq!(listed(&world, &[]).len(), 1, "only the turn that ran made a session");
}

#[test]
fn run_streams_and_an_interrupt_cancels_the_turn() {
    let world = World::new();
    let mut command = world.command(&["run", "--agent", "demo", "/wait"]);
    let mut run = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut start = [0; 7];
    run.stdout.as_mut().unwrap().read_exact(&mut start).unwrap();
    assert_eq!(&start, b"Working");
    signal(run.id(), Signal::INT);
    assert_eq!(run.wait().unwrap().code(), Some(130));
    let records = world.records(&ids(&listed(&world, &[]))[0]);
    assert_eq!(of_type(&records, "turn_complete")[0]["data"]["stopReason"], "cancelled");
}

#[test]
fn an_agent_cannot_send_escape_sequences_to_the_terminal() {
    let stage = Stage::new();
    let run =
        stage.world.command(&["run", "hello"]).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut agent = stage.puppet.started(json!({}), "theirs");
    finish_turn(&mut agent, "plain\u{1b}[2J\u{9b}text");
    let streamed = String::from_utf8(run.wait_with_output().unwrap().stdout).unwrap();
    for text in [streamed, stage.world.stdout(&["sessions", "show", &agent.session])] {
        assert!(text.contains("plain") && !text.contains(['\u{1b}', '\u{9b}']), "{text:?}");
    }
}

#[test]
fn sessions_are_listed_and_shown_without_starting_anything() {
    let world = World::new();
    assert!(listed(&world, &[]).is_empty());
    demo(&world, &["--source-type", "bot", "--source-id", "7", "first words"]);
    demo(&world, &["--workspace", "..", "second"]);
    world.kill_all();

    let titles =
        |args| listed(&world, args).iter().map(|row| string(&row["displayName"])).collect::<Vec<_>>();
    assert_eq!(titles(&[]), ["second", "first words"]);
    assert_eq!(titles(&["--source-type", "bot", "--source-id", "7"]), ["first words"]);
    assert_eq!(titles(&["--workspace", "."]), ["first words"]);
    assert_eq!(titles(&["--exclude-source-type", "bot"]), ["second"]);
    assert_eq!(titles(&["--limit", "1"]), ["second"]);

    let row = listed(&world, &[]).remove(1);
    let short = &string(&row["sessionId"])[..8];
    let table = world.stdout(&["sessions", "list"]);
    let cells: Vec<_> = table.lines().nth(2).unwrap().split_whitespace().take(4).collect();
    assert_eq!(cells, [short, "stored", "demo", "bot:7"]);
    assert_eq!(world.json(&["sessions", "show", short]), row);
    let shown = world.stdout(&["sessions", "show", short]);
    assert!(shown.contains("bot:7") && shown.contains("You said: first words"), "{shown}");
    assert_eq!(world.processes(), []);
}

#[test]
fn stop_ends_every_process_and_keeps_every_session() {
    for is_supervised in [true, false] {
        let world = World::new();
        let server = world.serve();
        let id = server.create(json!({}));
        server.prompt(&id, "/ask").expect("permission_request");
        let server = Some(server).filter(|_| is_supervised);
        world.stdout(&["stop"]);
        assert!(server.is_none_or(|server| server.wait().success()));
        eventually("every process has ended", || world.processes().is_empty().then_some(()));
        world.stdout(&["stop"]);

        let server = world.serve();
        assert_eq!(server.act(&id, "resume", json!({})).ok()["hasActivePrompt"], false);
        assert_eq!(reply_of(&server.turn(&id, "/count 1")), "1 ");
    }
}
