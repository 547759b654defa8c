//! Who can read the files, where the token goes, and what an id or an agent's text can do.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use serde_json::json;

use super::support::*;
use crate::harness::{Puppet, World, blocks};

#[test]
fn files_are_0600_and_folders_0700_whatever_the_umask() {
    let mut world = World::new();
    let wrapper = world.path("wrapper.sh");
    fs::write(&wrapper, format!("umask 0\nexec {} \"$@\"\n", world.binary.display())).unwrap();
    world.binary = "/bin/sh".into();
    let (wrapper, agent) = (wrapper.to_str().unwrap(), format!("{} demo-agent", env!("CARGO_BIN_EXE_acpd")));
    let mut editor = world.editor(&[wrapper, "acp", "--agent-command", &agent]);
    let cwd = &world.workspace;
    let [torn, parent] = [(); 2].map(|()| editor.new_session(cwd));
    editor.turn(&parent, "hello");
    editor.call("session/fork", json!({ "sessionId": parent, "cwd": cwd }));
    editor.call("session/delete", json!({ "sessionId": parent }));
    editor.call("session/close", json!({ "sessionId": torn }));
    fs::write(world.transcript(&torn), fs::read_to_string(world.transcript(&torn)).unwrap() + "{\"se")
        .unwrap();
    editor.call("session/resume", json!({ "sessionId": torn, "cwd": cwd }));

    world.stdout(&[wrapper, "sessions", "search", "hello"]);
    for folder in ["commands", "index", "logs", "retained", "run", "sessions", "torn"] {
        assert!(tree(&world.home.join(folder)).len() > 1, "{folder} has nothing to check");
    }
    for (path, file) in tree(&world.home).iter().filter_map(|path| Some((path, path.metadata().ok()?))) {
        assert_eq!(file.permissions().mode() & 0o777, if file.is_dir() { 0o700 } else { 0o600 }, "{path:?}");
    }
}

#[test]
fn the_token_is_never_logged_stored_elsewhere_or_given_to_an_agent() {
    for flags in [&[][..], &["--token", "made-up-token"]] {
        let mut world = World::new();
        let agent = format!("sh -c 'env >>env; tee -a input | {} demo-agent'", world.binary.display());
        let server = world.serve_with(&[flags, &["--agent-command", &agent]].concat());
        // From here on the supervisor logs, in full, to a file.
        world.env.push(("ACPD_LOG".into(), "trace".into()));
        let mut shown =
            world.stdout(&["restart"]) + &world.stdout(&["status"]) + &world.stdout(&["status", "--json"]);
        crate::harness::eventually("it answers", || server.try_send("GET", "/health", &[], "").ok());
        let (id, token) = (server.create(json!({})), &server.token);
        server.turn(&id, "hello");
        for wrong in [format!("Bearer {token}x"), format!("Bearer {}", &token[1..]), token.clone()] {
            let reply = server.send("GET", "/sessions", &[("authorization", &wrong)], "");
            reply.assert_refused(401, "unauthorized");
            shown += &reply.text;
        }

        shown.extend(world.processes().into_iter().flat_map(|process| process.args));
        let mut files = contents(&world.path(""));
        files.remove(&world.home.join("token"));
        assert!(
            ["work/env", "work/input", "acpd/logs/supervisor.log"]
                .iter()
                .all(|it| !files[&world.path(it)].is_empty())
        );
        files.retain(|_, bytes| String::from_utf8_lossy(bytes).contains(&token[1..]));
        assert_eq!(Vec::from_iter(files.keys()), [] as [&std::path::PathBuf; 0]);
        assert!(!shown.contains(&token[1..]), "{shown}");
    }
}

#[test]
fn no_id_or_name_from_a_client_becomes_a_path() {
    let world = World::new();
    let server = world.serve();
    let id = stored(&server, &["hello"]);
    // Where each of these ids would lead if it were joined to a folder.
    fs::copy(world.transcript(&id), world.home.join("decoy.jsonl")).unwrap();
    fs::create_dir(world.home.join("commands")).unwrap();
    fs::write(world.home.join("decoy.json"), r#"["true"]"#).unwrap();
    let mut editor = world.editor(&["acp", "--agent", "demo"]);
    let before = contents(&world.home.join("sessions"));

    let absolute = world.home.join("decoy").to_str().unwrap().to_owned();
    for bad in ["../decoy", &absolute, &format!("../sessions/{id}"), &format!("{id}\0"), &"a".repeat(5000)] {
        let escaped: String = bad.bytes().map(|byte| format!("%{byte:02X}")).collect();
        for action in ["load", "resume", "branch", "prompt"] {
            server
                .act(&escaped, action, json!({ "prompt": blocks("hi") }))
                .assert_refused(404, "session_not_found");
        }
        server.get(&format!("/session/{escaped}/transcript")).assert_refused(404, "session_not_found");
        server.post("/session", json!({ "sessionId": bad })).assert_refused(400, "invalid_session_id");
        server
            .post("/session", json!({ "parentSessionId": bad }))
            .assert_refused(400, "invalid_parent_session_id");
        server.post("/session", json!({ "agent": bad })).assert_refused(400, "unknown_agent");
        assert_eq!(
            server.post("/sessions/delete", json!({ "sessionIds": [bad] })).ok()["notFound"],
            json!([bad])
        );
        let loaded = editor.ask("session/load", json!({ "sessionId": bad, "cwd": world.workspace }));
        assert_eq!(loaded["error"]["data"]["code"], "session_not_found");
    }
    assert!(world.home.join("decoy.jsonl").exists());
    assert_eq!(contents(&world.home.join("sessions")), before);
}

#[test]
fn text_from_an_agent_cannot_send_escape_sequences_to_the_terminal() {
    const TRICKS: &str = "mark\x1b[2J\x1b]0;title\x07\u{9b}31m\x08\r\x7f\u{202e}";
    let world = World::new();
    let puppet = Puppet::new(&world);
    let script = world.path("noisy.sh");
    fs::write(&script, format!("echo '{TRICKS}' >&2\necho '{TRICKS}'\nexec {}\n", puppet.command)).unwrap();
    let command = format!("sh {}", script.display());
    let mut outputs = Vec::new();
    for format in [&[][..], &["--json"]] {
        let mut run = world.command(&[&["run", "--agent-command", &command, "hello"], format].concat());
        let run = run.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut agent = puppet.started(json!({}), THEIRS);
        let prompt = agent.expect("session/prompt");
        agent.say(THEIRS, TRICKS);
        for kind in ["agent_thought_chunk", "tool_call", "plan", "session_info_update"] {
            let (content, entries) = (&blocks(TRICKS)[0], json!([{ "content": TRICKS, "status": TRICKS }]));
            let update = json!({ "sessionUpdate": kind, "toolCallId": "t", "title": TRICKS, "content": content, "entries": entries });
            agent.notify("session/update", json!({ "sessionId": THEIRS, "update": update }));
        }
        let options = json!([{ "optionId": "no", "name": TRICKS, "kind": "reject_once" }]);
        let params = json!({ "sessionId": THEIRS, "toolCall": { "title": TRICKS }, "options": options });
        agent.call("session/request_permission", params);
        agent.refuse(&prompt, -32603, TRICKS);
        let output = run.wait_with_output().unwrap();
        outputs.push([output.stdout, output.stderr].concat());
        for args in [&["sessions", "list"][..], &["sessions", "show", &agent.session]] {
            outputs.push(world.stdout(&[args, format].concat()).into());
        }
        outputs.push(fs::read(world.home.join(format!("logs/{}.log", agent.session))).unwrap());
    }
    for output in outputs.into_iter().map(|bytes| String::from_utf8(bytes).unwrap()) {
        assert!(
            output.contains("mark") && !output.contains(|c: char| c.is_control() && c != '\n'),
            "{output:?}"
        );
    }
}
