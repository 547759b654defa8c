//! Clients of every kind on one session.

use serde_json::{Value, json};

use super::remote::*;
use super::support::*;
use crate::harness::{Events, Peer, Server, World, blocks, reply_of, string};

/// An ACP client that has loaded the session.
enum Client<'a> {
    Editor(Peer),
    Http(Http<'a>, Events),
    Socket(Box<Socket>),
}

impl Client<'_> {
    fn send(&mut self, frame: Value) {
        match self {
            Self::Editor(editor) => editor.send_line(&frame.to_string()),
            Self::Http(http, _) => http.send(frame),
            Self::Socket(socket) => socket.send(frame),
        }
    }

    fn until(&mut self, is_it: impl Fn(&Value) -> bool) -> Vec<Value> {
        match self {
            Self::Editor(editor) => editor.until(is_it),
            Self::Http(_, stream) => stream.until(is_it),
            Self::Socket(socket) => socket.until(is_it),
        }
    }
}

fn clients<'a>(world: &World, server: &'a Server, id: &str) -> [Client<'a>; 3] {
    let params = json!({ "sessionId": id, "cwd": world.workspace, "mcpServers": [] });
    let (mut editor, mut http, mut socket) =
        (world.editor(&["acp"]), Http::connect(server), Socket::connect(server));
    let stream = http.stream(id);
    for loaded in [
        editor.ask("session/load", params.clone()),
        http.ask("session/load", params.clone()),
        socket.ask(request(1, "session/load", params)),
    ] {
        assert_eq!(loaded["result"]["sessionId"], id, "{loaded}");
    }
    [Client::Editor(editor), Client::Http(http, stream), Client::Socket(socket.into())]
}

fn says(text: &str) -> impl Fn(&Value) -> bool {
    move |frame| reply_of(std::slice::from_ref(frame)) == text
}

#[test]
fn every_client_sees_every_turn_whoever_prompted_it() {
    let (world, server) = with_demo();
    let id = server.create(json!({}));
    let (mut clients, mut events) = (clients(&world, &server, &id), server.events(&id, None));
    assert_eq!(server.status(&id)["clientCount"], 4);
    for sender in 0..=clients.len() {
        match clients.get_mut(sender) {
            Some(client) => client.send(prompt(9, &id, "/count 200")),
            None => _ = server.act(&id, "prompt", json!({ "prompt": blocks("/count 200") })).ok(),
        }
        let turn = events.until_turn_end();
        assert_eq!((&*prompts_of(&turn), reply_of(&turn)), ("/count 200", counted(200)));
        for (at, client) in clients.iter_mut().enumerate() {
            let is_sender = at == sender;
            let frames = if is_sender { client.until(answers(9)) } else { client.until(says("200 ")) };
            // A client is not told its own prompt.
            let echo = if is_sender { "" } else { "/count 200" };
            assert_eq!((&*prompts_of(&frames), reply_of(&frames)), (echo, counted(200)), "{sender} to {at}");
        }
    }
}

#[test]
fn the_first_answer_wins_and_the_others_are_told() {
    let (world, server) = with_demo();
    let id = server.create(json!({}));
    let mut clients = clients(&world, &server, &id);
    for winner in 0..=clients.len() {
        let mut events = server.prompt(&id, "/ask");
        let request_id = events.expect("permission_request")["data"]["requestId"].clone();
        let vote = |option| server.act(&id, &format!("permission/{}", string(&request_id)), selected(option));
        let asked =
            clients.each_mut().map(|client| client.until(calls("session/request_permission")).pop().unwrap());
        match clients.get_mut(winner) {
            Some(client) => client.send(response(&asked[winner], selected("allow"))),
            None => _ = vote("allow").ok(),
        }
        assert_eq!(events.expect("permission_resolved")["data"]["outcome"], selected("allow")["outcome"]);
        assert_eq!(reply_of(&events.until_turn_end()), "Allowed.");
        vote("reject").assert_refused(404, "permission_already_resolved");
        for (at, client) in clients.iter_mut().enumerate() {
            let frames = client.until(says("Allowed."));
            let told = frames.iter().filter(|frame| frame["method"] == "$/cancel_request");
            let expected = Vec::from_iter((at != winner).then_some(&asked[at]["id"]));
            assert_eq!(Vec::from_iter(told.map(|frame| &frame["params"]["requestId"])), expected);
            client.send(response(&asked[at], selected("reject")));
        }
    }
    let records = world.records(&id);
    let outcomes: Value = of_type(&records, "permission_resolved")
        .iter()
        .map(|record| record["data"]["outcome"].clone())
        .collect();
    assert_eq!(outcomes, json!(vec![&selected("allow")["outcome"]; 4]));
}

#[test]
fn a_rename_and_a_mode_reach_every_client() {
    let (world, server) = with_demo();
    let id = server.create(json!({}));
    let mut clients = clients(&world, &server, &id);
    server.patch(&format!("/session/{id}/metadata"), json!({ "displayName": "Shared" })).ok();
    server.act(&id, "mode", json!({ "modeId": "plan" })).ok();
    for client in &mut clients {
        client.until(|frame| frame["params"]["update"]["title"] == "Shared");
        let mode = client.until(|frame| frame["params"]["update"]["sessionUpdate"] == "current_mode_update");
        assert_eq!(last(&mode)["params"]["update"]["currentModeId"], "plan");
    }
}
