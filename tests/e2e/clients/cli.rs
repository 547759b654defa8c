//! The command line as a script uses it.

use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::support::*;
use crate::harness::{World, eventually, string};

/// Makes a session with one turn, and gives its id.
fn session(world: &World, prompt: &str) -> String {
    let lines = world.stdout(&["run", "--agent", "demo", "--json", prompt]);
    string(&serde_json::from_str::<Value>(lines.lines().last().unwrap()).unwrap()["sessionId"])
}

fn listed(world: &World, args: &[&str]) -> Vec<String> {
    ids(items(&world.json(&[&["sessions", "list"], args].concat())))
}

#[track_caller]
fn assert_fails(world: &World, args: &[&str], expected: i32, said: &str) {
    let (code, stderr) = failure(world, args);
    assert!(code == expected && stderr.contains(said), "{args:?} gave {code}: {stderr}");
}

#[test]
fn a_stored_session_is_renamed_archived_and_deleted_with_no_supervisor() {
    let world = World::new();
    let id = session(&world, "hello");
    world.kill_all();
    assert_eq!(world.run(&["sessions", "rename", &id[..4], "Two", "words"]).stderr, b"");
    assert_eq!(world.json(&["sessions", "show", &id])["displayName"], "Two words");
    world.stdout(&["sessions", "close", &id]);

    world.stdout(&["sessions", "archive", &id]);
    assert_eq!((listed(&world, &[]), listed(&world, &["--archived"])), (vec![], vec![id.clone()]));
    assert_fails(&world, &["sessions", "export", &id], 1, "acpd sessions unarchive");
    world.stdout(&["sessions", "unarchive", &id]);

    assert_fails(&world, &["sessions", "delete", &id], 2, "--yes");
    // One wrong id keeps the others from being deleted.
    assert_fails(&world, &["sessions", "delete", "--yes", &id, NOBODY], 3, "acpd sessions list");
    assert_eq!(listed(&world, &[]), [&*id]);
    world.stdout(&["sessions", "delete", "--yes", &id]);
    assert_no_session(&world);
    assert_eq!(world.pids("serve"), [0; 0]);
}

#[test]
fn a_shortened_id_must_name_exactly_one_session() {
    let (world, server) = with_demo();
    let [first, _] =
        ["ab1", "ab2"].map(|start| server.create(json!({ "sessionId": format!("{start}{}", &NOBODY[3..]) })));
    assert_eq!(world.json(&["sessions", "show", "AB1"])["sessionId"], first);
    assert_fails(&world, &["sessions", "delete", "--yes", "ab"], 2, "2 sessions");
    failure(&world, &["sessions", "delete", "--yes", &first, ""]);
    assert_eq!(listed(&world, &[]).len(), 2);
}

#[test]
fn a_branch_is_made_at_an_event_that_show_gives_and_is_drawn_in_the_tree() {
    let world = World::new();
    let (root, other) = (session(&world, "WORD-a"), session(&world, "other"));
    world.stdout(&["run", "--session", &root, "WORD-b"]);
    let shown = world.stdout(&["sessions", "show", &root]);
    let event = shown.split("[event ").nth(1).unwrap().split(':').next().unwrap();
    let branch = |id: &str, args: &[&str]| {
        world.stdout(&[&["sessions", "branch", id], args].concat()).trim().to_owned()
    };
    let early = branch(&root, &["--at", event, "--name", "Early"]);
    let (leaf, late) = (branch(&early, &[]), branch(&root, &[]));
    // Each word is in a prompt and in its reply.
    for (id, expected) in [(&leaf, "aa"), (&late, "aabb")] {
        assert_eq!(words(&world.stdout(&["run", "--session", id, "/recall"])), expected);
    }
    assert_fails(&world, &["sessions", "branch", &root, "--at", "1"], 2, "acpd sessions show");

    let rows = world.json(&["sessions", "tree"]);
    assert_eq!(ids(items(&rows)), [&*root, &early, &leaf, &late, &other]);
    assert_eq!(column(items(&rows), "depth"), json!([0, 1, 2, 1, 0]));
    let drawn = world.stdout(&["sessions", "tree", &leaf]);
    let starts = [("", &root), ("├─", &early), ("│ └─", &leaf), ("└─", &late)];
    assert_eq!(drawn.lines().count(), 1 + starts.len());
    for (line, (start, id)) in drawn.lines().skip(1).zip(starts) {
        assert!(line.starts_with(&format!("{start}{}", &id[..8])), "{drawn}");
    }
}

#[test]
fn a_detached_run_waits_for_permission_until_it_is_closed() {
    let world = World::new();
    assert_eq!(world.run(&["status"]).status.code(), Some(3));
    let id = string(&world.json(&["run", "--agent", "demo", "--detach", "/ask"])["sessionId"]);
    eventually("it waits", || world.stdout(&["sessions", "list"]).contains(" waiting ").then_some(()));
    let counts = || pick(&world.json(&["status"])["sessions"], &["total", "live", "waiting"]);
    assert_eq!(counts(), json!({ "total": 1, "live": 1, "waiting": 1 }));
    world.stdout(&["sessions", "close", &id]);
    assert_eq!(counts(), json!({ "total": 1, "live": 0, "waiting": 0 }));
}

#[test]
fn a_prompt_on_stdin_is_read_however_it_was_saved() {
    let world = World::new();
    let utf16 = Vec::from_iter("\u{feff}/count 2\r\n".encode_utf16().flat_map(u16::to_le_bytes));
    for input in ["\u{feff}/count 2\r\n".as_bytes(), &utf16] {
        assert_eq!(run_with_input(&world, &["run", "--agent", "demo", "-"], input).stdout, b"1 2 \n");
    }
    let refused = run_with_input(&world, &["run", "--agent", "demo"], b"caf\xe9");
    assert_eq!(refused.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&refused.stderr).contains("UTF-8"));
}

#[test]
fn attach_takes_a_prompt_from_each_piped_line_and_sees_them_through() {
    let world = World::new();
    assert_fails(&world, &["sessions", "attach"], 3, "this folder has no session");
    let id = session(&world, "/count 1");
    let output =
        run_with_input(&world, &["sessions", "attach", &id], "\u{feff}/count 2\r\n\r\n/count 3".as_bytes());
    assert_eq!(
        (output.status.code(), &*String::from_utf8_lossy(&output.stdout)),
        (Some(0), "1 \n1 2 \n1 2 3 \n")
    );
    assert_eq!(run_with_input(&world, &["sessions", "attach", &id], b"/fail\n").status.code(), Some(1));
}

#[test]
fn a_closed_pipe_is_no_error() {
    let world = World::new();
    let id = session(&world, "/count 3");
    for args in [
        &["sessions", "list"][..],
        &["sessions", "show", &id],
        &["sessions", "export", &id],
        &["sessions", "tree", "--json"],
        &["agents"],
        &["completions", "zsh"],
        &["run", "--session", &id, "/count 3"],
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = world.command(args).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && !stderr.contains("pipe"), "{args:?}: {stderr}");
    }
}

#[test]
fn an_export_never_replaces_a_file() {
    let world = World::new();
    let (id, file) = (session(&world, "hello"), world.path("out.md"));
    let args = ["sessions", "export", &id, "--output", file.to_str().unwrap()];
    world.stdout(&args);
    let written = std::fs::read_to_string(&file).unwrap();
    assert_eq!(written, world.stdout(&args[..3]));
    assert_fails(&world, &[&args[..], &["--format", "html"]].concat(), 1, "out.md");
    assert_eq!(std::fs::read_to_string(&file).unwrap(), written);
}

#[test]
fn a_task_is_added_run_paused_and_removed() {
    let world = World::new();
    let add = ["tasks", "add", "--agent", "demo", "--timezone", "Asia/Tokyo"];
    assert_fails(&world, &[&add[..], &["--cron", "often", "hello"]].concat(), 2, "five fields");
    assert_fails(&world, &[&add[..], &["hello"]].concat(), 2, "--cron");
    let flags = ["--cron", LEAP_DAY, "--name", "Leap", "--per-run", "--permissions", "allow", "/fail"];
    let id = world.stdout(&[&add[..], &flags].concat()).trim().to_owned();
    let expected = json!({ "name": "Leap", "sessionMode": "per_run", "permissionPolicy": "allow", "cwd": world.workspace });
    assert_eq!(
        pick(&world.json(&["tasks", "show", &id]), &["name", "sessionMode", "permissionPolicy", "cwd"]),
        expected
    );

    world.stdout(&["tasks", "run", &id[..4]]);
    eventually("the run has failed", || world.stdout(&["tasks", "list"]).contains(" failed ").then_some(()));
    let shown = world.stdout(&["tasks", "show", &id]);
    assert!(shown.contains("0 0 29 2 * Asia/Tokyo") && shown.contains("failed, as asked"), "{shown}");

    world.stdout(&["tasks", "pause", &id]);
    assert!(world.stdout(&["tasks", "list"]).contains(" paused "));
    assert_fails(&world, &["tasks", "run", &id], 1, "acpd tasks resume");
    assert!(world.stdout(&["tasks", "resume", &id]).contains("-02-28 15:00"));
    assert_fails(&world, &["tasks", "remove", &id], 2, "--yes");
    world.stdout(&["tasks", "remove", "--yes", &id]);
    assert_fails(&world, &["tasks", "show", &id], 3, "acpd tasks list");

    let once = world.json(&[&add[..], &["--at", "9:05", "hello"]].concat());
    let next = once["nextRunAt"].as_i64().unwrap();
    assert_eq!((next % 86_400_000, &once["recurring"]), (5 * 60_000, &json!(false)));
}

#[test]
fn doctor_names_each_fault_and_starts_nothing() {
    let world = World::new();
    let faults = || {
        let output = world.run(&["doctor", "--json"]);
        let mut findings: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
        findings.retain(|finding| finding["verdict"] == "fault");
        assert_eq!(output.status.success(), findings.is_empty());
        column(&findings, "check")
    };
    assert_eq!(faults(), json!([]));
    world.stdout(&["tasks", "add", "--agent", "demo", "--cron", LEAP_DAY, "hello"]);
    world.kill_all();
    world.configure("default_agent = 'mine'\n[agents.mine]\ncommand = 'nonesuch'");
    std::fs::write(world.transcript(NOBODY), "").unwrap();
    std::fs::set_permissions(world.home.join("token"), PermissionsExt::from_mode(0o644)).unwrap();
    assert_eq!(faults(), json!(["storage", "agents", "supervisor", "files"]));
    world.configure("prot = 1");
    assert_eq!(faults(), json!(["config", "storage"]));
    assert_eq!(world.processes(), []);
}

#[test]
fn agents_are_listed_without_their_arguments() {
    let world = World::new();
    world.configure("default_agent = 'mine'\n[agents.mine]\ncommand = 'cat --key=made-up-key'");
    let agents = world.json(&["agents"]);
    let state = |name: &str| {
        pick(items(&agents).iter().find(|agent| agent["name"] == name).unwrap(), &["installed", "default"])
    };
    assert_eq!(state("mine"), json!({ "installed": true, "default": true }));
    assert_eq!(state("goose"), json!({ "installed": false, "default": false }));
    assert!(!(agents.to_string() + &world.stdout(&["agents"])).contains("made-up-key"));
    world.configure("default_agent = 'Claude'");
    assert!(
        String::from_utf8_lossy(&world.run(&["agents"]).stderr).contains(r#"no agent is named "Claude""#)
    );
}

#[test]
fn bash_completes_a_subcommand() {
    let script = World::new().stdout(&["completions", "bash"])
        + "COMP_WORDS=(acpd sessions att) COMP_CWORD=2; _acpd acpd att sessions; echo ${COMPREPLY[@]}";
    let world = World::new();
    std::fs::write(world.path("complete.sh"), script).unwrap();
    assert_eq!(Command::new("bash").arg(world.path("complete.sh")).output().unwrap().stdout, b"attach\n");
}
