//! Odd but real input: JSON, text, paths and config files.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use serde_json::json;

use super::support::*;
use crate::harness::{World, reply_of};

/// What a JSON library would respell, reorder or refuse.
const ODD: &str = concat!(
    r#"{"z":[1.10,1e3,-0,-0.0,1E+400,123456789012345678901234567890,0.1000000000000000055511],"#,
    r#""lone":"\ud83d cut \udead","\ud800":"key","escapes":"\u0041\/\u0000\u00E9","twice":1,"twice":2,"#,
    r#""spaced" : [ 1 ,	2 ],"":null,"$serde_json::private::RawValue":"1","#,
    r#""record":{"seq":1,"time":1,"type":"turn_complete","data":{}},"#,
    "\"raw\":\"\u{2028}\u{feff}\u{7f}\u{85}e\u{301}\u{10ffff}\"}"
);
const SCRIPTS: &str = "שלום عالم 世界 हिन्दी ไทย 👩‍👩‍👧 e\u{301} İß";

/// The text of a stream's lines, up to the one that holds `end`.
fn text_until(mut next: impl FnMut() -> Option<String>, end: &str) -> String {
    let mut text = String::new();
    loop {
        let line = next().expect("the stream ended");
        text += &line;
        if line.contains(end) {
            return text;
        }
    }
}

#[test]
fn what_an_agent_sends_is_stored_and_relayed_byte_for_byte() {
    let world = World::new();
    let (stage, server) = Stage::new(&world);
    let id = server.create(json!({}));
    let (mut agent, (mut editor, _)) = (stage.agent(), loaded(&world, &id));
    let mut events = server.events(&id, None);
    editor.prompt(&id, "work");
    let prompt = agent.expect("session/prompt");

    let deep = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
    let update =
        format!(r#""update":{{"odd":{ODD},"sessionUpdate":"never seen","deep":{deep}}},"extra":{ODD}"#);
    let chunk = r#"{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"half \ud83d"}}"#;
    let [envelope, notice, tool] = ["trace", "notice", "toolCall"].map(|name| format!(r#""{name}":{ODD}"#));
    let result = format!(r#"{{"stopReason":"a_new_reason","_meta":{ODD}}}"#);
    let frames = [
        format!(r#""method":"session/update","params":{{"sessionId":"theirs",{update}}},{envelope}"#),
        format!(r#""method":"session/update","params":{{"update":{chunk},"sessionId":"theirs"}}"#),
        format!(r#""method":"_vendor/new","params":{{{notice}}}"#),
        format!(
            r#""id":1.50,"method":"session/request_permission","params":{{"sessionId":"theirs",{tool}}}"#
        ),
        format!(r#""id":{},"result":{result}"#, prompt["id"]),
    ];
    frames.iter().for_each(|members| agent.send_line(&format!("{{\"jsonrpc\":\"2.0\",{members}}}\r")));

    let mut by_acp = text_until(|| editor.lines.next(), "a_new_reason");
    if !by_acp.contains("request_permission") {
        by_acp += &text_until(|| editor.lines.next(), "request_permission");
    }
    let by_sse = text_until(|| events.next_text(), "a_new_reason");
    let by_load = server.act(&id, "load", json!({})).text;
    server.close(&id);
    assert!(text_until(|| agent.lines.next(), "outcome").contains(r#""id":1.50,"#));
    let stored = fs::read_to_string(world.transcript(&id)).unwrap();
    for (route, text) in [("acp", by_acp), ("sse", by_sse), ("transcript", stored), ("load", by_load)] {
        for (at, part) in [&update, chunk, &envelope, &notice, &tool, &result].into_iter().enumerate() {
            assert!(text.contains(part), "part {at} was changed on its way to the {route}");
        }
    }
    assert!(server.get(&format!("/session/{id}/transcript")).text.contains(&format!(r#"{{"odd":{ODD},"#)));
    assert!(world.stdout(&["sessions", "show", &id]).contains("half \u{fffd}"));
    assert_eq!(verify(&world, &id).0, 0);
}

#[test]
fn a_prompt_reaches_the_agent_and_its_error_the_editor_byte_for_byte() {
    let world = World::new();
    let (stage, server) = Stage::new(&world);
    let id = server.create(json!({}));
    let (mut agent, (mut editor, _)) = (stage.agent(), loaded(&world, &id));
    let prompt = format!(r#""prompt":[{{"type":"text","text":"half \ud83d","_meta":{ODD}}}]"#);
    editor.send_line(&format!(
        r#"{{"id":"\ud800","method":"session/prompt","params":{{"sessionId":"{id}",{prompt}}}}}"#
    ));
    let first = agent.lines.next().unwrap();
    // The second waits its turn in the transcript.
    server.send("POST", &format!("/session/{id}/prompt"), &[], &format!("{{\r\n{prompt}\r\n}}")).ok();

    let error = format!(r#""error":{{"code":-1.0,"message":"\udead","data":{ODD}}}"#);
    let request = acpd_json::Object::parse(&first).unwrap();
    agent.send_line(&format!(r#"{{"jsonrpc":"2.0","id":{},{error}}}"#, request.get("id").unwrap()));
    assert!(first.contains(&prompt) && agent.lines.next().unwrap().contains(&prompt));
    assert!(text_until(|| editor.lines.next(), r#""error""#).contains(&format!(r#""id":"\ud800",{error}"#)));
}

#[test]
fn text_in_any_script_survives_every_read_boundary_a_title_and_a_replay() {
    let world = World::new();
    let (stage, server) = Stage::new(&world);
    let mut turn = stage.turn_in(&server, server.create(json!({})), SCRIPTS);
    let long = SCRIPTS.repeat(20_000);
    turn.say(&long);
    turn.finish();
    assert!(reply_of(&turn.events.until_turn_end()) == long);
    server.close(&turn.id);

    assert_eq!(server.list("")[0]["displayName"], SCRIPTS);
    let history = stage.resumed(&server, turn.id, "again").history().to_owned();
    assert!(history.contains(&SCRIPTS.repeat(100)) && !history.contains('\u{fffd}'));
}

#[test]
fn any_folder_that_the_system_allows_can_be_a_workspace() {
    let world = World::new();
    let server = world.serve_with(&[
        "--agent-command",
        &format!("sh -c 'echo >here; exec {} demo-agent'", world.binary.display()),
    ]);
    let deep = vec!["d".repeat(250); 3].join("/");
    let names =
        [" spaces ", "a\nb\tc", "-rf", "50%2F$HOME&?#+", "'\"\\`*", "...", "a-b", "a/b", SCRIPTS, &deep];
    for name in names {
        let cwd = format!("{}/{name}", world.workspace);
        fs::create_dir_all(&cwd).unwrap();
        let id = server.create(json!({ "cwd": cwd }));
        assert_eq!(outcomes(&server.turn(&id, "hello")), ["end_turn"]);
        server.close(&id);
        assert!(fs::exists(format!("{cwd}/here")).unwrap(), "{name:?}");
        let escaped: String = cwd.bytes().map(|byte| format!("%{byte:02X}")).collect();
        let rows = server.get(&format!("/workspace/{escaped}/sessions")).ok()["sessions"].take();
        assert_eq!(
            (&rows[0]["sessionId"], &rows[0]["workspaceCwd"], rows.get(1)),
            (&json!(id), &json!(cwd), None)
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_folder_whose_name_is_not_utf8_works_through_a_link() {
    let world = World::new();
    let (folder, link) = (world.path("").join(OsStr::from_bytes(b"caf\xe9")), world.path("link"));
    fs::create_dir(&folder).unwrap();
    std::os::unix::fs::symlink(&folder, &link).unwrap();
    let run = |args: &[&str]| world.command(args).current_dir(&folder).output().unwrap();
    assert!(complaint(run(&["run", "--agent", "demo", "hello"])).contains("give --workspace a link"));
    let output = run(&["run", "--agent", "demo", "--workspace", link.to_str().unwrap(), "/count 2"]);
    assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), "1 2", "{output:?}");
}

#[test]
fn a_home_may_be_far_longer_than_a_socket_address_and_have_any_name() {
    let mut names = vec![vec![b'h'; 250], "a b\n'$é".into()];
    names.extend(cfg!(target_os = "linux").then(|| b"caf\xe9".into()));
    for name in names {
        let mut world = World::new();
        world.home = world.path("").join(OsStr::from_bytes(&name)).join(OsStr::from_bytes(&name));
        let id = world.editor(&["acp", "--agent", "demo"]).new_session(&world.workspace);
        let children = world.pids("child");
        world.stdout(&["restart"]);
        assert_eq!(reply_of(&loaded(&world, &id).0.turn(&id, "/count 2")), counted(1..=2));
        assert!(children.iter().all(|child| world.pids("child").contains(child)));
        assert_eq!(world.stdout(&["stop"]), "acpd is stopped; 1 session closed.\n");
    }
}

const CONFIG: &str = r#"# Café
default_agent = "mine"

[agents.mine]
command = "sh -c 'echo $WORD >word; exec $0 demo-agent'"
args = ["ACPD"]
env = { WORD = "naïve" }
"#;

#[test]
fn a_config_is_read_however_an_editor_saved_it() {
    let config = CONFIG.replace("ACPD", env!("CARGO_BIN_EXE_acpd"));
    let utf16 =
        |unit: fn(u16) -> [u8; 2]| format!("\u{feff}{config}").encode_utf16().flat_map(unit).collect();
    let saved: [Vec<u8>; 5] = [
        format!("\u{feff}{}", config.replace('\n', "\r\n")).into(),
        config.replace('\n', " \t\n\t").trim_end().into(),
        config.replace(" = ", "=").into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ];
    for bytes in saved {
        let world = World::new();
        world.configure(bytes);
        world.stdout(&["run", "hello"]);
        assert_eq!(fs::read_to_string(world.path("work/word")).unwrap(), "naïve\n");
    }
}

#[test]
fn a_mistake_in_the_config_is_named_with_its_line_and_quotes_no_value() {
    let mistakes: [(&[u8], &str); 6] = [
        (b"\ndefault-agent = 'demo'", "line 2: unknown field `default-agent`"),
        (b"\n\nport = 70000", "line 3"),
        ("default_agent = \u{201c}demo\u{201d}".as_bytes(), "line 1"),
        (b"[agents.a]\ncommand = 'a'\nenv = { KEY = made-up-secret }", "line 3"),
        (b"[agents.a]\ncommand = 'a'\nenv = 'KEY=made-up-secret'", "line 3"),
        (b"# caf\xe9", "save it as UTF-8"),
    ];
    for (config, expected) in mistakes {
        let world = World::new();
        world.configure(config);
        let complaint = complaint(world.run(&["run", "--agent", "demo", "hello"]));
        assert!(complaint.contains("config.toml") && complaint.contains(expected), "{complaint}");
        assert!(!complaint.contains("made-up-secret"), "{complaint}");
    }
}
