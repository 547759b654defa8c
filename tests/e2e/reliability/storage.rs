//! One writer, and transcripts as the only truth.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::time::{Duration, SystemTime};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::support::*;
use crate::harness::{Server, World, reply_of, signal, string};

const DAY: u64 = 24 * 60 * 60;

fn listed(server: &Server) -> Vec<String> {
    server.list("").iter().map(|row| string(&row["sessionId"])).collect()
}

#[test]
fn many_loads_at_once_give_one_writer_even_after_it_was_killed() {
    let world = World::new();
    let server = world.serve();
    let id = stored(&server, &["hello"]);
    for round in 1..=2 {
        let loads: Vec<Value> = std::thread::scope(|scope| {
            let loads = [(); 20].map(|()| scope.spawn(|| server.act(&id, "load", json!({})).ok()));
            loads.map(|load| load.join().unwrap()).into()
        });
        assert_eq!(loads.iter().filter(|load| load["attached"] == false).count(), 1);
        server.turn(&id, "/count 3");
        let [writer] = world.pids("child")[..] else { panic!("{:?}", world.processes()) };
        signal(writer, Signal::KILL);
        server.await_log("session died");
        assert_eq!(named(&world.records(&id), "session_opened").len(), round);
        assert_unbroken(&world.records(&id));
    }
}

#[test]
fn a_second_child_cannot_take_a_session_that_one_holds() {
    let world = World::new();
    let [mut first, mut second] = [(); 2].map(|()| world.editor(&["child", "--agent", "demo"]));
    let id = first.new_session(&world.workspace);
    let params = json!({ "sessionId": id, "cwd": world.workspace, "mcpServers": [] });
    assert_eq!(second.ask("session/load", params.clone())["error"]["data"]["code"], "session_locked");
    first.turn(&id, "/count 2");
    drop(first);
    let load = second.request("session/load", params);
    assert_eq!(reply_of(&second.until_answer(load)), counted(1..=2));
    assert_unbroken(&world.records(&id));
}

#[test]
fn old_sessions_stay_in_the_order_of_their_records_and_resume_as_replayed() {
    let world = World::new();
    let (stage, server) = Stage::new(&world);
    let can_load = json!({ "loadSession": true });
    let ids = [400, 402, 401].map(|days| {
        let id = server.create(json!({}));
        let (mut agent, mut events) =
            (stage.puppet.started(can_load.clone(), THEIRS), server.prompt(&id, "plum"));
        agent.answer("session/prompt", json!({ "stopReason": "end_turn" }));
        events.until_turn_end();
        server.close(&id);
        let mut records = world.records(&id);
        records
            .iter_mut()
            .for_each(|it| it["time"] = (it["time"].as_u64().unwrap() - days * DAY * 1000).into());
        fs::write(world.transcript(&id), jsonl(&records)).unwrap();
        // The files' own times run the other way.
        let modified = SystemTime::now() - Duration::from_secs((900 - days) * DAY);
        fs::File::open(world.transcript(&id)).unwrap().set_modified(modified).unwrap();
        id
    });
    drop(server);

    let server = stage.serve(&world);
    assert_eq!(listed(&server), [0, 2, 1].map(|at| ids[at].clone()));
    let (resumed, mut agent) = std::thread::scope(|scope| {
        let resuming = scope.spawn(|| resume(&server, &ids[1]));
        let mut agent = stage.puppet.initialized(can_load);
        let load = agent.expect("session/load");
        agent.refuse(&load, -32002, "no such session");
        agent.answer("session/new", json!({ "sessionId": "another" }));
        (resuming.join().unwrap(), agent)
    });
    assert_eq!(resumed["contextRestored"], "replayed");
    server.prompt(&ids[1], "which word?");
    assert!(agent.expect("session/prompt").to_string().contains("plum"));
    assert!(ids.iter().all(|id| world.transcript(id).exists()));
}

#[test]
fn the_list_follows_the_files_and_names_those_that_it_cannot_read() {
    let (world, elsewhere) = (World::new(), World::new());
    let server = world.serve();
    let [kept, removed] = ["kept", "removed"].map(|prompt| stored(&server, &[prompt]));
    let copied = stored(&elsewhere.serve(), &["copied"]);
    assert_eq!(listed(&server), [&*removed, &*kept]);

    let [empty, misnamed] = [1, 2].map(|number| uuid::Uuid::from_u128(number).to_string());
    fs::remove_file(world.transcript(&removed)).unwrap();
    for name in [&*copied, &*misnamed, "notes"] {
        fs::copy(elsewhere.transcript(&copied), world.transcript(name)).unwrap();
    }
    fs::write(world.transcript(&empty), "").unwrap();
    let page = server.get("/sessions").ok();
    assert_eq!(listed(&server), [&*copied, &*kept]);
    let unreadable = page["unreadable"].as_array().unwrap().iter().map(|file| string(&file["file"]));
    assert_eq!(Vec::from_iter(unreadable), [&empty, &misnamed, "notes"].map(|name| format!("{name}.jsonl")));

    // Nothing but the transcripts is needed.
    world.kill_all();
    for path in tree(&world.home).into_iter().filter(|path| !path.starts_with(world.home.join("sessions"))) {
        let _ = fs::remove_file(path);
    }
    let server = world.serve();
    assert_eq!(server.get("/sessions").ok(), page);
    resume(&server, &copied);
    assert!(reply_of(&server.turn(&copied, "/recall")).contains("copied"));
}

#[test]
fn a_read_only_home_can_be_read_and_refuses_work_by_name() {
    let mut world = World::new();
    install(&mut world);
    let id = stored(&world.serve(), &["/count 3"]);
    world.kill_all();
    let set_modes = |folders, files| {
        for path in tree(&world.path("")) {
            let mode = if path.is_dir() || path == world.binary { folders } else { files };
            fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
        }
    };
    set_modes(0o555, 0o444);
    let run = |args: &[&str]| {
        let mut command = world.command(args);
        // Modes do not bind root.
        if rustix::process::geteuid().is_root() {
            command.uid(65534).gid(65534);
        }
        command.output().unwrap()
    };

    let before = contents(&world.home);
    let reads: [(&[&str], &str); 3] = [
        (&["sessions", "list"], "/count 3"),
        (&["sessions", "show", &id], "1 2 3"),
        (&["sessions", "verify"], "1 transcript checked, 0 damaged"),
    ];
    for (args, expected) in reads {
        let output = run(args);
        assert!(
            output.status.success() && String::from_utf8_lossy(&output.stdout).contains(expected),
            "{output:?}"
        );
    }
    for args in [&["run", "--agent", "demo", "hello"][..], &["serve", "--port", "0"]] {
        let complaint = complaint(run(args));
        assert!(
            complaint.contains(world.home.to_str().unwrap()) && complaint.contains("denied"),
            "{complaint}"
        );
    }
    assert_eq!(contents(&world.home), before);
    set_modes(0o700, 0o600);
}

#[test]
fn the_version_1_fixture_opens_whole_and_goes_on() {
    let world = World::new();
    let (parent, branch) = ("11111111-0000-4000-8000-000000000001", "22222222-0000-4000-8000-000000000002");
    fs::create_dir_all(world.home.join("sessions")).unwrap();
    for id in [parent, branch] {
        let fixture = format!("{}/tests/fixtures/v1/sessions/{id}.jsonl", env!("CARGO_MANIFEST_DIR"));
        fs::copy(fixture, world.transcript(id)).unwrap();
        let (status, report) = verify(&world, id);
        assert_eq!((status, &report["records"]), (0, &json!(world.records(id).len() - 1)));
    }
    let facts = |id| {
        let shown = world.json(&["sessions", "show", id]);
        json!(
            ["displayName", "turnCount", "sourceId", "parentSessionId", "hasTurnError"].map(|it| &shown[it])
        )
    };
    assert_eq!(facts(parent), json!(["Code words", 2, "window 1", null, true]));
    assert_eq!(facts(branch), json!(["Code words(1)", 2, null, parent, false]));

    for (id, reply) in [(parent, "Noted, 世界. Pear it is"), (branch, "Noted, 世界. Plum.")] {
        let mut editor = world.editor(&["acp", "--agent", "demo"]);
        let load = editor.request("session/load", json!({ "sessionId": id, "cwd": "/" }));
        assert_eq!(reply_of(&editor.until_answer(load)), reply);
        let recalled = reply_of(&editor.turn(id, "/recall"));
        assert_eq!((recalled.contains("plum"), recalled.contains("pear")), (true, id == parent));
        assert_eq!(reply_of(&editor.turn(id, "/mode")), "plan");
    }
}
