//! A creator that leaves before its answer. The disk gate holds the create, so each order of events is certain.

use std::io::Write;
use std::net::TcpStream;
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, Sender, channel};

use serde_json::{Value, json};

use super::stage::Stage;
use super::support::*;
use crate::harness::{Gate, PATIENCE, Puppet, Reply, Server, World, eventually, reply_of};

const LEFT: &str = "the creator left before its answer";
const UNDONE: &str = "unanswered join undone";

/// Holds the first sync of a kind of record: unless it is told otherwise, that of a create's source.
struct Hold {
    reached: Receiver<String>,
    release: Sender<()>,
}

impl Hold {
    fn new(world: &mut World) -> Self {
        Self::at(world, "session_source")
    }

    fn at(world: &mut World, kind: &str) -> Self {
        let ((reach, reached), (release, released)) = (channel(), channel());
        let released = Mutex::new(released);
        at_first_sync_of(world, kind, move |operation| {
            let _ = reach.send(operation.session_id.clone());
            let _ = released.lock().unwrap().recv();
            Gate::Pass
        });
        Self { reached, release }
    }

    fn session(&self) -> String {
        self.reached.recv_timeout(PATIENCE).unwrap()
    }

    fn release(&self) {
        self.release.send(()).unwrap();
    }

    /// Lets the create go on once `rival` is waiting for it, and gives the rival's reply.
    fn release_before(&self, server: &Server, rival: impl FnOnce() -> Reply + Send) -> Reply {
        std::thread::scope(|scope| {
            let rival = scope.spawn(rival);
            server.await_log("waiting behind another request");
            self.release();
            rival.join().unwrap()
        })
    }
}

/// A request whose client can hang up at a chosen moment.
fn begin(server: &Server, path: &str, body: Value) -> TcpStream {
    let (host, token, body) = (server.url.trim_start_matches("http://"), &server.token, body.to_string());
    let mut stream = TcpStream::connect(host).unwrap();
    let head = format!("POST {path} HTTP/1.1\r\nHost: {host}\r\nAuthorization: Bearer {token}\r\n");
    write!(stream, "{head}Content-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    stream
}

/// Gives the id of a session that is half made, and whose creator has gone.
fn abandon(server: &Server, hold: &Hold, body: Value) -> String {
    let creator = begin(server, "/session", body);
    let id = hold.session();
    drop(creator);
    server.await_log(LEFT);
    id
}

#[track_caller]
fn assert_removed(world: &World, server: &Server, id: &str) {
    assert!(server.await_log(UNDONE).contains("is_removed=true"));
    assert_no_session(world);
    server.get(&format!("/session/{id}/status")).assert_refused(404, "session_not_found");
    assert!(server.list("").is_empty());
    let traces = files(world).into_iter().filter(|file| file.to_string_lossy().contains(id));
    assert_eq!(traces.collect::<Vec<_>>(), [] as [std::path::PathBuf; 0]);
}

#[track_caller]
fn assert_kept(world: &World, server: &Server, id: &str) {
    assert!(server.await_log(UNDONE).contains("is_removed=false"));
    assert_eq!(server.status(id)["clientCount"], 1);
    assert_eq!(reply_of(&server.turn(id, "/count 2")), "1 2 ");
    assert_eq!(payloads(world, id, "session_source"), [window()]);
}

#[test]
fn a_creator_that_leaves_takes_the_session_and_its_transcript_along() {
    for scope in ["single", "thread"] {
        let mut world = World::new();
        let hold = Hold::new(&mut world);
        let server = world.serve();
        let id = abandon(&server, &hold, merged(window(), json!({ "sessionScope": scope })));
        assert!(world.transcript(&id).exists());
        hold.release();
        assert_removed(&world, &server, &id);
    }
}

#[test]
fn an_attach_meanwhile_keeps_the_session_with_its_creators_source() {
    let mut world = World::new();
    let hold = Hold::new(&mut world);
    let server = world.serve();
    let id = abandon(&server, &hold, window());
    let attached =
        hold.release_before(&server, || server.post("/session", json!({ "sourceType": "other" }))).ok();
    assert_eq!(pick(&attached, &["sessionId", "attached"]), json!({ "sessionId": id, "attached": true }));
    assert_eq!(source_of(&attached), window());
    assert_kept(&world, &server, &id);
}

#[test]
fn a_resume_meanwhile_keeps_the_session() {
    let mut world = World::new();
    let hold = Hold::new(&mut world);
    let server = world.serve();
    let id = abandon(&server, &hold, merged(window(), json!({ "sessionScope": "thread" })));
    assert_eq!(hold.release_before(&server, || server.act(&id, "resume", json!({}))).ok()["attached"], true);
    assert_kept(&world, &server, &id);
}

#[test]
fn nothing_is_left_when_the_attacher_leaves_unanswered_too() {
    let mut world = World::new();
    let hold = Hold::new(&mut world);
    let server = world.serve();
    abandon(&server, &hold, window());
    let attacher = begin(&server, "/session", json!({}));
    server.await_log("waiting behind another request");
    drop(attacher);
    server.await_log(LEFT);
    hold.release();
    server.await_log(UNDONE);
    server.await_log(UNDONE);
    assert!(server.list("").is_empty(), "no client ever learned of this session");
    assert_no_session(&world);
}

#[test]
fn a_supervisor_killed_in_a_create_leaves_nothing() {
    let mut world = World::new();
    let hold = Hold::new(&mut world);
    let server = world.serve();
    let _creator = begin(&server, "/session", window());
    hold.session();
    drop(server);
    hold.release();
    assert_no_session(&world);
}

/// Gives the id of a session that is half made, and whose editor has quit.
fn abandon_from_editor(world: &World, server: &Server, hold: &Hold) -> String {
    let mut editor = world.editor(&["acp"]);
    editor.request("session/new", merged(window(), json!({ "cwd": world.workspace })));
    let id = hold.session();
    editor.hang_up();
    server.await_log(LEFT);
    id
}

#[test]
fn an_editor_that_quits_during_session_new_leaves_nothing() {
    let mut world = World::new();
    let hold = Hold::new(&mut world);
    let server = world.serve();
    let id = abandon_from_editor(&world, &server, &hold);
    hold.release();
    assert_removed(&world, &server, &id);
}

#[test]
fn an_editors_unanswered_session_is_kept_for_a_client_that_resumed_it() {
    let mut world = World::new();
    let hold = Hold::new(&mut world);
    let server = world.serve();
    let id = abandon_from_editor(&world, &server, &hold);
    hold.release_before(&server, || server.act(&id, "resume", json!({})));
    assert_kept(&world, &server, &id);
}

#[test]
fn a_client_killed_while_the_agent_opens_its_session_leaves_nothing() {
    for front in ["acp", "child"] {
        let world = World::new();
        let puppet = Puppet::new(&world);
        let mut editor = world.peer(&[front, "--agent-command", &puppet.command]);
        editor.request("session/new", json!({ "cwd": world.workspace }));
        let mut agent = puppet.initialized(json!({}));
        agent.expect("session/new");
        assert!(world.transcript(&agent.session).exists());
        editor.hang_up();
        eventually(&format!("`acpd {front}` has removed the transcript"), || {
            (!world.transcript(&agent.session).exists()).then_some(())
        });
        assert_no_session(&world);
    }
}

#[test]
fn a_creator_that_leaves_a_branch_takes_only_the_branch_along() {
    let (stage, forks) = (Stage::new(), json!({ "sessionCapabilities": { "fork": {} } }));
    let (parent, mut agent) = stage.session(forks.clone());
    stage.play(&parent, &mut agent, "WORD-a", "ok");
    let creator = begin(&stage.server, &format!("/session/{parent}/branch"), json!({}));
    let mut forking = stage.puppet.initialized(forks);
    forking.expect("session/fork");
    drop(creator);
    assert!(stage.server.await_log(UNDONE).contains(&forking.session));
    assert_eq!(ids(&stage.server.list("")), [&*parent]);
    assert_eq!(prompts_of(&history(&stage.server, &parent)), "WORD-a");
}

#[test]
fn a_stored_session_that_is_being_pinned_takes_no_prompt_that_it_would_cancel() {
    let mut world = World::new();
    let hold = Hold::at(&mut world, "organization");
    let server = world.serve();
    let id = server.create(json!({}));
    server.close(&id);
    let prompt = json!({ "prompt": crate::harness::blocks("hello") });
    std::thread::scope(|scope| {
        scope
            .spawn(|| server.patch(&format!("/session/{id}/organization"), json!({ "isPinned": true })).ok());
        hold.session();
        hold.release_before(&server, || server.act(&id, "prompt", prompt))
            .assert_refused(404, "session_not_found");
    });
}
