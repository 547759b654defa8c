//! The commands that talk with someone at a terminal.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::support::*;
use super::terminal::{Terminal, WIDTH};
use crate::harness::{Peer, World, reply_of, signal, string};

const LEFT: &str = "\x1b[D";
const UP: &str = "\x1b[A";
const CTRL_C: &str = "\x03";
const CTRL_D: &str = "\x04";

fn attach(world: &World, id: &str) -> Terminal {
    let mut terminal = Terminal::run(world, &["sessions", "attach", &id[..8]]);
    terminal.until(|text| ["\n>", "working >", "answer >"].iter().any(|label| text.ends_with(label)));
    terminal
}

fn ask(agent: &mut Peer, tool: Value) -> u64 {
    let option = |kind| json!({ "optionId": kind, "name": kind, "kind": kind });
    let options = ["allow_always", "allow_once", "reject_once"].map(option);
    let tool = merged(json!({ "toolCallId": "t", "title": "Run it" }), tool);
    agent.request(
        "session/request_permission",
        json!({ "sessionId": "a", "toolCall": tool, "options": options }),
    )
}

#[test]
fn attach_answers_a_waiting_request_and_leaves_the_session_running() {
    let world = World::new();
    let id = world.stdout(&["run", "--agent", "demo", "--detach", "/ask"]);
    // With no id, it takes the folder's latest session.
    let mut terminal = Terminal::run(&world, &["sessions", "attach"]);
    assert!(terminal.ends_with("answer >").contains("> /ask"));
    terminal.press("maybe\r");
    terminal.until(|text| text.contains("That is no answer"));
    terminal.press("y\r");
    terminal.ends_with("Allowed.\n>");
    terminal.press("/wait\r");
    terminal.ends_with("Working until cancelled.\nworking >");
    terminal.press(CTRL_D);
    terminal.ends_with(&format!("acpd sessions attach {}", &id[..8]));
    assert_eq!(terminal.wait(), 0);
    assert_eq!(world.json(&["sessions", "show", id.trim()])["hasActivePrompt"], true);

    let mut terminal = attach(&world, &id);
    terminal.press(":cancle\r:cancel\r");
    assert!(terminal.ends_with("[the turn ended: cancelled]\n>").contains("There is no :cancle"));
    terminal.press("/fail\r");
    assert_eq!(terminal.ends_with("as asked]\n>").matches("as asked").count(), 1);
    terminal.press(CTRL_C);
    assert_eq!(terminal.wait(), 0);
    assert_eq!(world.json(&["sessions", "show", id.trim()])["turnCount"], 3);
}

#[test]
fn a_line_is_edited_and_recalled_and_a_paste_is_one_prompt() {
    let (world, server, puppet) = with_puppet();
    let id = server.create(json!({}));
    let mut agent = puppet.started(json!({}), "a");
    let mut terminal = attach(&world, &id);
    // A terminal's own line mode would cut it at 4,096 bytes.
    let long = "é漢".repeat(2000);
    for (keys, expected) in [
        (format!("hllo{}e", LEFT.repeat(3)), "hello".to_owned()),
        (format!("dropped{CTRL_C}{UP}{UP} again"), "hello again".into()),
        ("one\x1b\rtwo".into(), "one\ntwo".into()),
        (format!("<>{LEFT}\x1b[200~y\r\n:cancel\r{long}\x1b[201~"), format!("<y\n:cancel\n{long}>")),
    ] {
        terminal.press(&format!("{keys}\r"));
        let prompt = agent.answer("session/prompt", json!({ "stopReason": "end_turn" }));
        assert_eq!(prompt["params"]["prompt"][0]["text"], expected);
    }
    signal(terminal.process.id(), Signal::TERM);
    assert_eq!(terminal.wait(), 0);
}

#[test]
fn a_reply_streams_above_the_line_that_is_being_typed() {
    let (world, server, puppet) = with_puppet();
    let id = server.create(json!({}));
    let mut agent = puppet.started(json!({}), "a");
    let mut terminal = attach(&world, &id);
    terminal.press("hello\r");
    agent.expect("session/prompt");
    let (row, mut reply, mut typed) = ("x".repeat(WIDTH.into()), String::new(), String::new());
    let flat = |text: &str| text.replace(['\n', ' ', '\t'], "");
    for chunk in ["a", "漢字", "\tb", &row, "c\n", &row, "\nd\n", &row[1..], "漢", "e", &row[3..], "f"] {
        agent.say("a", chunk);
        terminal.press("typing");
        (reply, typed) = (reply + chunk, typed + "typing");
        terminal.until(|text| flat(text).ends_with(&flat(&format!("> hello{reply}working >{typed}"))));
    }
    // A line that fills its row is followed by no empty one.
    terminal.until(|text| text.contains(&format!("c\n{row}\nd\n")));
}

#[test]
fn only_a_line_that_was_begun_at_a_question_answers_it() {
    let (world, server, puppet) = with_puppet();
    let id = server.create(json!({}));
    let mut agent = puppet.started(json!({}), "a");
    let mut events = server.prompt(&id, "hello");
    agent.expect("session/prompt");
    let mut terminal = attach(&world, &id);
    terminal.press("1");
    terminal.ends_with("working > 1");
    ask(&mut agent, json!({ "rawInput": { "command": "ls\n  1. Reject\u{1b}[2J" } }));
    terminal.until(|text| text.contains("  | command: ls\n  |       1. Reject\\u{1b}[2J\n  1. allow_always"));
    terminal.press("\ry");
    terminal.ends_with("answer > y");

    // Another client answers first, and the half-typed answer is not carried to the next question.
    let request = string(&events.expect("permission_request")["data"]["requestId"]);
    let second = ask(&mut agent, json!({ "title": "Second" }));
    server.act(&id, &format!("permission/{request}"), selected("reject_once")).ok();
    terminal.until(|text| text.contains("Second") && text.ends_with("answer >"));
    terminal.press("\r3\r");
    assert_eq!(last(&agent.until_answer(second))["result"], selected("reject_once"));
    let queue = server.get(&format!("/session/{id}/pending-prompts")).ok();
    assert_eq!(column(items(&queue["pendingPrompts"]), "text"), json!(["hello", "1"]));
}

#[test]
fn a_question_shows_the_edit_though_only_an_earlier_update_gave_it() {
    let (world, _server, puppet) = with_puppet();
    let mut terminal = Terminal::run(&world, &["run", "hello"]);
    let mut agent = puppet.started(json!({}), "a");
    agent.expect("session/prompt");
    let edit = json!({ "type": "diff", "path": "/notes.txt", "oldText": "a\nold\n", "newText": "a\nnew\n" });
    let update =
        json!({ "sessionUpdate": "tool_call", "toolCallId": "t", "title": "Edit", "content": [edit] });
    agent.notify("session/update", json!({ "sessionId": "a", "update": update }));
    ask(&mut agent, json!({ "title": null }));
    let screen = terminal.ends_with("and Enter.");
    assert!(screen.contains("[permission] Edit\n") && screen.contains("  | -old\n  | +new\n"), "{screen}");
}

#[test]
fn attach_follows_another_clients_turn_across_a_kill_of_the_supervisor() {
    let (world, server) = with_demo();
    let id = server.create(json!({}));
    let mut terminal = attach(&world, &id);
    server.prompt(&id, "/count 8 20");
    drop(server);
    terminal.ends_with("> /count 8 20\n\n1 2 3 4 5 6 7 8 \n>");
    terminal.press("/count 2\r");
    terminal.ends_with("\n1 2 \n>");
}

#[test]
fn run_with_no_prompt_starts_a_conversation_or_goes_on_with_one() {
    let world = World::new();
    let mut terminal = Terminal::run(&world, &["run", "--agent", "demo"]);
    terminal.ends_with("\n>");
    terminal.press("/count 2\r");
    terminal.ends_with("1 2 \n>");
    terminal.press(":quit\r");
    assert_eq!(terminal.wait(), 0);
    let row = world.json(&["sessions", "list"])[0].clone();
    assert_eq!(row["sourceType"], "cli");
    Terminal::run(&world, &["run", "--session", &string(&row["sessionId"])]).ends_with("1 2 \n>");
}

#[test]
fn run_asks_and_takes_no_answer_that_was_typed_ahead() {
    let (world, _server, puppet) = with_puppet();
    let mut terminal = Terminal::run(&world, &["run", "hello"]);
    let mut agent = puppet.started(json!({}), "a");
    let prompt = agent.expect("session/prompt");
    terminal.press("y\r");
    terminal.ends_with("y");
    for (keys, option) in [("n\r", "reject_once"), ("y\r", "allow_once"), (CTRL_D, "reject_once")] {
        let title = format!("Before {keys:?}");
        let request = ask(&mut agent, json!({ "title": title }));
        terminal.until(|text| text.contains(&title) && text.ends_with("and Enter."));
        terminal.press(keys);
        assert_eq!(last(&agent.until_answer(request))["result"], selected(option));
    }
    agent.respond(&prompt, json!({ "stopReason": "max_tokens" }));
    assert_eq!(terminal.wait(), 4);
}

#[test]
fn deleting_names_what_would_go_and_asks_first() {
    let (world, server) = with_demo();
    let (id, task) = (server.create(json!({})), Task::add(&server, "Nightly", json!({})));
    assert_eq!(reply_of(&server.turn(&id, "/count 1")), "1 ");
    let counts = || (server.list("").len(), items(&server.get(TASKS).ok()["tasks"]).len());
    for (args, named, keys, code, left) in [
        (["sessions", "delete", &id], "/count 1 (idle, 1 turn)", "\r", 1, (2, 1)),
        (["sessions", "delete", &id], "/count 1", "y\r", 0, (1, 1)),
        (["tasks", "remove", &task.id], "Nightly", CTRL_D, 1, (1, 1)),
        (["tasks", "remove", &task.id], "Nightly", "yes\r", 0, (1, 0)),
    ] {
        let mut terminal = Terminal::run(&world, &args);
        assert!(terminal.ends_with("[y/N]").contains(named));
        terminal.press(keys);
        assert_eq!((terminal.wait(), counts()), (code, left));
    }
}
