//! Discovery files, and consent to run their commands.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::support::*;
use crate::clients::terminal::Terminal;
use crate::harness::{World, string};

fn file(world: &World, agent: &str) -> PathBuf {
    let folder = world.path(".config/agent-sessions/sources");
    fs::create_dir_all(&folder).unwrap();
    folder.join(format!("{agent}.json"))
}

/// Declares an agent whose export prints its folder and arguments, and leaves the file `ran`.
fn declare(world: &World, agent: &str, last_word: &str) {
    let script = format!(
        "touch {}; pwd; printf '%s\\n' \"$0\" \"$@\"; [ \"$0\" != fail ]",
        world.path("ran").display()
    );
    fs::write(
        file(world, agent),
        json!({ "agent": agent, "exportCommand": ["sh", "-c", script, last_word] }).to_string(),
    )
    .unwrap();
}

#[track_caller]
fn assert_not_run(world: &World, agent: &str, why: &str) {
    let _ = fs::remove_file(world.path("ran"));
    let (_, message) = refusal(world, &["sources", "export", agent]);
    assert!(message.contains(why) && !world.path("ran").exists(), "{message}");
}

#[test]
fn our_discovery_file_leads_another_tool_to_our_sessions() {
    let mut world = World::new();
    world.configure("namespace = 'lab'");
    let id = Script::new().prompt("hello").save(&world);
    world.stdout(&["sources", "install"]);
    let mut declared: Value = serde_json::from_slice(&fs::read(file(&world, OURS)).unwrap()).unwrap();
    let command = Vec::from_iter(declared["exportCommand"].take().as_array().unwrap().iter().map(string));
    let expected = json!({
        "agent": OURS, "namespace": "lab", "exportCommand": null, "nativePaths": ["~/acpd/sessions/*.jsonl"],
        "formatVersions": ["0.1"], "supportsDeletionHook": false,
    });
    assert_eq!(declared, expected);
    let mut tool = std::process::Command::new(&command[0]);
    let output = tool
        .args(&command[1..])
        .args(["--session", &id])
        .env_clear()
        .env("HOME", world.path(""))
        .output()
        .unwrap();
    assert_eq!(String::from_utf8(output.stdout).unwrap(), stream(&world, &id, "redacted"));

    world.env.push(("XDG_CONFIG_HOME".into(), world.path("xdg").into()));
    world.stdout(&["sources", "install"]);
    assert!(world.path("xdg/agent-sessions/sources/local.acpd.json").exists());
    assert_not_run(&world, OURS, "is not allowed");
}

#[test]
fn a_command_runs_only_with_consent_for_that_source_and_that_command() {
    let world = World::new();
    ["goose", "amp"].iter().for_each(|agent| declare(&world, agent, "v1"));
    let consents = || {
        Value::from_iter(
            world.json(&["sources", "list"]).as_array().unwrap().iter().map(|row| row["consent"].clone()),
        )
    };
    assert_eq!(consents(), json!(["not_given", "not_given"]));
    assert!(!world.path("ran").exists());
    let (status, message) = refusal(&world, &["sources", "allow", "goose"]);
    assert!(status == 2 && message.contains("sh -c \"touch") && message.contains("--yes"), "{message}");
    assert!(message.contains("the program is sh, which is not named after goose"), "{message}");
    assert_not_run(&world, "goose", "is not allowed");

    world.stdout(&["sources", "allow", "goose", "--yes"]);
    assert_eq!(world.stdout(&["sources", "export", "goose"]), "/\nv1\n");
    assert_not_run(&world, "amp", "is not allowed");
    declare(&world, "goose", "fail");
    assert_eq!(consents(), json!(["not_given", "lapsed"]));
    assert_not_run(&world, "goose", "has changed since you allowed it");
    world.stdout(&["sources", "allow", "goose", "--yes"]);
    assert_eq!(world.run(&["sources", "export", "goose"]).status.code(), Some(1));
    assert_eq!(world.stdout(&["sources", "revoke", "goose"]), "goose is no longer allowed.\n");
    assert_not_run(&world, "goose", "is not allowed");
}

#[test]
fn consent_lapses_when_the_same_word_names_another_program() {
    let mut world = World::new();
    declare(&world, "goose", "v1");
    world.stdout(&["sources", "allow", "goose", "--yes"]);
    std::os::unix::fs::symlink("/bin/sh", world.path("work/sh")).unwrap();
    world.env.push(("PATH".into(), ".:/usr/bin:/bin".into()));
    world.stdout(&["sources", "export", "goose"]);
    world.env.push(("PATH".into(), format!("{}:/usr/bin:/bin", world.workspace).into()));
    assert_not_run(&world, "goose", "has changed since you allowed it");
}

#[test]
fn arguments_reach_the_command_with_no_shell_between() {
    let world = World::new();
    declare(&world, "goose", "$(echo a); *");
    world.stdout(&["sources", "allow", "goose", "--yes"]);
    let args =
        ["--session", "a b; `c`", "--since", "2027-01-15T08:00:00Z", "--content-level", "full", "--output"];
    let printed =
        world.stdout(&[&["sources", "export", "goose"], &args[..], &["out", "--include-native"]].concat());
    let folder = format!("{}/out", world.workspace);
    assert_eq!(
        Vec::from_iter(printed.lines()),
        [&["/", "$(echo a); *"], &args[..], &[&folder, "--include-native"]].concat()
    );
}

#[test]
fn a_bad_discovery_file_is_explained_and_hides_no_other() {
    let world = World::new();
    let good = "\u{feff}{\r\n\"agent\": \"a.good\", \"exportCommand\": [\"true\", \"\\u001b[2J\"], \"_meta\": {}, \"later\": 1}\r\n";
    fs::write(file(&world, "a.good"), good).unwrap();
    let bad = [
        ("broken", "{".to_owned(), "EOF"),
        ("huge", " ".repeat(2 << 20), "at most"),
        ("mute", json!({ "agent": "mute" }).to_string(), "no exportCommand"),
        ("other", json!({ "agent": "goose" }).to_string(), "declares the agent \"goose\""),
        (
            "relative",
            json!({ "agent": "relative", "exportCommand": ["bin/sh"] }).to_string(),
            "not a program on PATH",
        ),
        ("shell", json!({ "agent": "shell", "exportCommand": "sh -c x" }).to_string(), "expected a sequence"),
    ];
    bad.iter().for_each(|(agent, text, _)| fs::write(file(&world, agent), text).unwrap());
    let listed = world.json(&["sources", "list"]);
    assert_eq!((&listed[0]["agent"], listed[0].get("error")), (&json!("a.good"), None));
    assert!(world.stdout(&["sources", "list"]).contains(r#"true "\u{1b}[2J""#));
    for (at, (agent, _, why)) in bad.iter().enumerate() {
        assert!(string(&listed[at + 1]["error"]).contains(why), "{listed}");
        assert!(refusal(&world, &["sources", "allow", agent, "--yes"]).1.contains(why));
    }
    assert_eq!(refusal(&world, &["sources", "export", "absent"]).0, 3);
    assert_eq!(refusal(&world, &["sources", "revoke", "../token"]).0, 2);
}

#[test]
fn in_a_terminal_the_user_is_asked_and_the_output_stays_text() {
    let world = World::new();
    declare(&world, "goose", "\x1b[2Jlast");
    for (answer, status) in [("\n", 1), ("y\n", 0)] {
        assert_not_run(&world, "goose", "is not allowed");
        let mut terminal = Terminal::run(&world, &["sources", "allow", "goose"]);
        terminal.ends_with("[y/N]");
        terminal.press(answer);
        assert_eq!(terminal.wait(), status);
    }
    assert_eq!(
        Terminal::run(&world, &["sources", "export", "goose"]).ends_with("last").trim_end(),
        "/\n\\u{1b}[2Jlast"
    );
}
