//! Bundles, their manifests and their receipts.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::support::*;
use crate::clients::terminal::Terminal;
use crate::harness::{World, eventually, string};
use crate::reliability::support::{contents, stored, tree};

fn manifest(world: &World) -> Value {
    serde_json::from_slice(&fs::read(world.path("bundle/manifest.json")).unwrap()).unwrap()
}

/// Checks each capture that the manifest selects, and gives their number.
#[track_caller]
fn assert_whole(world: &World) -> usize {
    let sessions = manifest(world)["sessions"].as_array().unwrap().clone();
    for entry in &sessions {
        let file = fs::read_to_string(world.path("bundle").join(string(&entry["file"]))).unwrap();
        let capture = &file[..entry["bytes"].as_u64().unwrap() as usize];
        assert_eq!(entry["sha256"], hex::encode(Sha256::digest(capture)));
        assert_eq!(entry["recordCount"], checked(capture).len());
    }
    sessions.len()
}

fn counts(receipt: &Value) -> [u64; 4] {
    ["added", "appended", "replaced", "unchanged"].map(|name| receipt[name].as_u64().unwrap())
}

fn chat(world: &World, turns: usize) -> Script {
    let mut script = Script::new();
    (0..turns).for_each(|turn| _ = script.prompt(&format!("prompt {turn}")).say("reply").end("end_turn"));
    script.save(world);
    script
}

#[test]
fn a_bundle_and_its_receipt_match_their_schemas_and_the_files() {
    let world = World::new();
    let scripts = [1, 2].map(|turns| chat(&world, turns));
    let receipt = bundle(&world, &[]);
    assert_eq!((assert_whole(&world), counts(&receipt)), (2, [2, 0, 0, 0]));
    let streams = scripts.each_ref().map(|script| stream(&world, &script.id, "redacted"));
    assert_eq!(fs::read_to_string(captured(&world, &scripts[1].id)).unwrap(), streams[1]);
    let (cost, converted) = (&receipt["cost"], streams.concat().len());
    assert_eq!([&cost["convertedBytes"], &cost["temporaryBytes"]], [converted, converted]);
    assert!(
        cost["sourceBytesRead"].as_u64().unwrap() as usize
            >= scripts.iter().map(|script| script.text.len()).sum()
    );
    assert_eq!(cost["identityIndexBytes"], world.path("bundle/manifest.json").metadata().unwrap().len());
    for (name, value) in [("manifest", manifest(&world)), ("receipt", receipt)] {
        let schema = fs::read(format!("{}/schemas/{name}.schema.json", env!("CARGO_MANIFEST_DIR"))).unwrap();
        jsonschema::validate(&serde_json::from_slice(&schema).unwrap(), &value).unwrap();
    }
    let paths = tree(&world.path("bundle"));
    assert!(
        paths.len() == 4
            && paths.iter().all(|path| path.metadata().unwrap().permissions().mode() & 0o077 == 0)
    );
}

#[test]
fn a_no_op_keeps_every_byte_and_an_append_every_line() {
    let world = World::new();
    let (mut growing, still) = (chat(&world, 1), chat(&world, 1));
    bundle(&world, &[]);
    let before = contents(&world.path("bundle"));
    let receipt = bundle(&world, &[]);
    assert_eq!((counts(&receipt), &receipt["cost"]["sourceBytesRead"]), ([0, 0, 0, 2], &json!(0)));
    assert_eq!(
        [&receipt["cost"]["sourcesChecked"], &receipt["cost"]["bundleBytesRead"]],
        [&json!(2), &receipt["cost"]["identityIndexBytes"]]
    );
    // This adds no record to the stream.
    growing.record("session_closed", json!({ "reason": "idle" })).save(&world);
    assert_eq!(counts(&bundle(&world, &[])), [0, 0, 0, 2]);
    assert!(contents(&world.path("bundle")) == before);

    growing.prompt("more").end("end_turn").save(&world);
    assert_eq!(counts(&bundle(&world, &[])), [0, 1, 0, 1]);
    let (after, [grown, kept]) =
        (contents(&world.path("bundle")), [&growing, &still].map(|script| captured(&world, &script.id)));
    assert!(after[&grown].starts_with(&before[&grown]) && after[&kept] == before[&kept] && after.len() == 3);
    assert_whole(&world);
}

#[test]
fn a_changed_or_shortened_source_makes_a_new_capture_and_keeps_the_old() {
    let world = World::new();
    let mut script = chat(&world, 2);
    bundle(&world, &[]);
    let edits: [fn(&str) -> String; 2] =
        [|text| text.replace("prompt 0", "PROMPT 0"), |text| text.split_inclusive('\n').take(5).collect()];
    for edit in edits {
        let (old, entry) = (
            fs::read_to_string(captured(&world, &script.id)).unwrap(),
            manifest(&world)["sessions"][0].take(),
        );
        script.text = edit(&script.text);
        script.save(&world);
        assert_eq!(counts(&bundle(&world, &[])), [0, 0, 1, 0]);
        let kept = world.path(&format!("bundle/superseded/{}.{}.jsonl", script.id, string(&entry["sha256"])));
        assert_eq!((fs::read_to_string(kept).unwrap(), assert_whole(&world)), (old.clone(), 1));
        let new = checked(&fs::read_to_string(captured(&world, &script.id)).unwrap());
        assert!(new.iter().zip(checked(&old)).all(|(new, old)| new["id"] == old["id"]));
    }
    fs::remove_file(world.transcript(&script.id)).unwrap();
    assert_eq!((counts(&bundle(&world, &[])), assert_whole(&world)), ([0; 4], 1));
}

#[test]
fn a_capture_that_was_removed_or_edited_is_written_again() {
    let world = World::new();
    let [removed, edited] = [1, 1].map(|turns| captured(&world, &chat(&world, turns).id));
    bundle(&world, &[]);
    fs::remove_file(removed).unwrap();
    fs::write(edited, "my notes\n").unwrap();
    assert_eq!((counts(&bundle(&world, &[])), assert_whole(&world)), ([1, 0, 1, 0], 2));
    assert_eq!(Vec::from_iter(contents(&world.path("bundle/superseded")).into_values()), [b"my notes\n"]);
}

#[test]
fn sessions_are_selected_by_id_and_by_the_time_of_their_last_record() {
    let world = World::new();
    let [short, long, other] = [1, 2, 1].map(|turns| chat(&world, turns).id);
    let added = |args: &[&str]| {
        let _ = fs::remove_dir_all(world.path("bundle"));
        bundle(&world, args);
        [&short, &long, &other].map(|id| captured(&world, id).exists())
    };
    assert_eq!(
        added(&["--session", &short, "--session", &long[..13], "--session", &short]),
        [true, true, false]
    );
    assert_eq!(added(&["--since", "2027-01-15T09:00:08+01:00"]), [false, true, false]);
    assert_eq!(added(&["--since", "2027-01-15T08:00:08.001Z"]), [false; 3]);
    assert_eq!(added(&["--since", "2027-01-15T08:00:05Z", "--session", &short]), [false; 3]);
}

#[test]
fn mistakes_are_refused_on_stderr() {
    let world = World::new();
    let [one, two] = [1, 1].map(|turns| chat(&world, turns).id);
    let (absent, folder) = (uuid::Uuid::new_v4().to_string(), world.path("bundle"));
    let cases: [(&[&str], i32); 8] = [
        (&[], 2),
        (&["--session", &one, "--session", &two], 2),
        (&["--session", &absent], 3),
        (&["--session", &one, "--session", &absent, "-o", folder.to_str().unwrap()], 3),
        (&["--session", &one, "--include-native", "--content-level", "full"], 2),
        (&["--session", &one, "--content-level", "some"], 2),
        (&["--since", "yesterday", "-o", folder.to_str().unwrap()], 2),
        (&["--session", &one, "--follow", "-o", folder.to_str().unwrap()], 2),
    ];
    for (args, expected) in cases {
        let (status, message) = refusal(&world, &export(args));
        assert!(
            status == expected && !message.is_empty() && !folder.exists(),
            "{args:?}: {status} {message}"
        );
    }
    world.serve().get(&format!("/session/{absent}/agent-session")).assert_refused(404, "session_not_found");
}

#[test]
fn a_folder_that_is_not_our_bundle_is_left_alone() {
    let world = World::new();
    chat(&world, 1);
    fs::write(world.path("work/manifest.json"), r#"{"name":"my extension"}"#).unwrap();
    bundle(&world, &["--namespace", "lab"]);
    for folder in [world.home.join("sessions"), world.path("work"), world.path("bundle")] {
        let before = contents(&folder);
        let (_, message) = refusal(&world, &export(&["-o", folder.to_str().unwrap()]));
        assert!(message.contains("choose another folder") && contents(&folder) == before, "{message}");
    }
}

#[test]
fn inputs_of_no_session_are_counted_and_a_session_that_fails_stops_no_other() {
    let world = World::new();
    let good = chat(&world, 1);
    let write = |text: &str| fs::write(world.transcript(&uuid::Uuid::new_v4().to_string()), text).unwrap();
    ["", "", "no header\n"].into_iter().for_each(write);
    fs::write(world.transcript("notes"), &good.text).unwrap();
    let mut inputs = bundle(&world, &[])["unattributed"].as_array().unwrap().clone();
    inputs.sort_by_key(|input| string(&input["reason"]));
    let expected = json!([
        { "reason": "a transcript must be named <sessionId>.jsonl", "count": 1 },
        { "reason": "line 1 is not an acpd header", "count": 1 },
        { "reason": "the file is empty", "count": 2 },
    ]);
    assert_eq!(json!(inputs), expected);
    assert_eq!(
        Vec::from_iter(manifest(&world).as_object().unwrap().keys()),
        ["agent", "contentLevel", "formatVersion", "sessions"]
    );

    let (mut newer, _) = (chat(&world, 1), chat(&world, 1));
    newer.text = newer.text.replace(r#""version":1"#, r#""version":99"#);
    newer.save(&world);
    let output = world.run(&export(&["--json", "-o", world.path("bundle").to_str().unwrap()]));
    let receipt: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(
        (output.status.code(), &receipt["failed"][0]["sessionId"], assert_whole(&world)),
        (Some(1), &json!(newer.id), 2)
    );
}

#[test]
fn native_files_come_only_when_asked_for_and_only_as_far_as_a_branch_sees() {
    let world = World::new();
    let server = world.serve();
    let parent = stored(&server, &["shared"]);
    let id = string(&server.act(&parent, "branch", json!({})).ok()["sessionId"]);
    let at_branch = fs::read(world.transcript(&parent)).unwrap();
    server.close(&id);
    world.stdout(&["sessions", "rename", &parent, "Later"]);
    let args = ["--content-level", "full", "--session", &id, "--include-native"];
    bundle(&world, &args[..4]);
    assert!(!world.path("bundle/native").exists());
    bundle(&world, &args);
    let native = |name: String| fs::read(world.path(&format!("bundle/native/{name}.jsonl"))).unwrap();
    assert!(
        native(id.clone()) == fs::read(world.transcript(&id)).unwrap()
            && native(format!("{id}.from-{parent}")) == at_branch
    );
    assert_eq!(
        manifest(&world)["sessions"][0]["native"][1]["sha256"],
        hex::encode(Sha256::digest(at_branch))
    );
    let before = contents(&world.path("bundle"));
    assert_eq!(bundle(&world, &args)["read"], json!([]));
    bundle(&world, &args[..4]);
    assert!(contents(&world.path("bundle")) == before);
}

#[test]
fn exports_that_overlap_or_are_killed_leave_a_whole_bundle() {
    let world = World::new();
    let mut scripts = Vec::from_iter((0..24).map(|_| chat(&world, 40)));
    let start = |args: &[&str]| {
        let mut command = world.command(&export(&[&["-o", "../bundle"], args].concat()));
        command.stdout(Stdio::null()).spawn().unwrap()
    };
    let running = Vec::from_iter(scripts[..8].iter().map(|script| start(&["--session", &script.id])));
    running.into_iter().for_each(|mut export| assert!(export.wait().unwrap().success()));
    assert_eq!(assert_whole(&world), 8);

    // Once while it converts, and once while it puts files in place.
    for moment in [world.path("bundle/.acpd-staging"), captured(&world, &scripts[8].id)] {
        scripts.iter_mut().for_each(|script| _ = script.prompt("more").end("end_turn").save(&world));
        let mut export = start(&[]);
        eventually("the export is under way", || {
            (moment.exists() || export.try_wait().unwrap().is_some()).then_some(())
        });
        export.kill().and_then(|()| export.wait()).unwrap();
        assert!(assert_whole(&world) >= 8);
    }
    assert_eq!(bundle(&world, &[])["replaced"], 0);
    assert_eq!((assert_whole(&world), tree(&world.path("bundle")).len()), (24, 26));
}

#[test]
fn a_terminal_shows_progress_and_then_only_the_receipt() {
    let mut world = World::new();
    world.env.push(("TERM".into(), "xterm".into()));
    chat(&world, 3);
    let mut terminal = Terminal::run(&world, &export(&["--output", "out"]));
    let screen = terminal.until(|screen| screen.contains("and converted"));
    assert!(screen.starts_with("out: 1 added, 0 appended to"), "{screen}");
    assert!(String::from_utf8_lossy(&terminal.shown).contains(" KiB of ") && terminal.wait() == 0);
}
