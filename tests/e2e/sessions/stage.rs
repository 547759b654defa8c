//! Sessions whose agent the test plays: over REST, and through an editor's front.

use serde_json::{Value, json};

use crate::harness::{Peer, Puppet, Server, World, string};

/// Both ways for an ACP client to reach a session.
pub const FRONTS: [&str; 2] = ["acp", "child"];

pub struct Stage {
    pub server: Server,
    pub puppet: Puppet,
    pub world: World,
}

impl Stage {
    pub fn new() -> Self {
        let world = World::new();
        let puppet = Puppet::new(&world);
        let command = &puppet.command;
        world.configure(format!(
            "[agents.puppet]\ncommand = {command:?}\n[agents.other]\ncommand = {command:?}\n"
        ));
        Self { server: world.serve_with(&["--agent", "puppet"]), puppet, world }
    }

    /// A session that the agent knows as `theirs`.
    pub fn session(&self, capabilities: Value) -> (String, Peer) {
        let id = self.server.create(json!({}));
        (id, self.puppet.started(capabilities, "theirs"))
    }

    /// Plays a whole turn. Gives the params that the agent got, and the events.
    pub fn play(&self, id: &str, agent: &mut Peer, text: &str, reply: &str) -> (Value, Vec<Value>) {
        let mut events = self.server.prompt(id, text);
        (finish_turn(agent, reply), events.until_turn_end())
    }

    /// Gives the reply to a request that waits for the agent, and what `play` gave for the agent's next process.
    pub fn act<T>(&self, id: &str, action: &str, body: Value, play: impl FnOnce(&Puppet) -> T) -> (Value, T) {
        let server = &self.server;
        std::thread::scope(|scope| {
            let reply = scope.spawn(|| server.act(id, action, body).ok());
            let played = play(&self.puppet);
            (reply.join().unwrap(), played)
        })
    }

    /// An editor with a session open, and that session's agent and id.
    pub fn editor(&self, front: &str, capabilities: Value) -> (Peer, Peer, String) {
        let mut editor = self.world.peer(&[front, "--agent", "puppet"]);
        let hello =
            editor.request("initialize", json!({ "protocolVersion": 1, "clientCapabilities": capabilities }));
        let mut agent = self.puppet.initialized(json!({}));
        editor.until_answer(hello);
        let new = editor.request("session/new", json!({ "cwd": self.world.workspace, "mcpServers": [] }));
        agent.answer("session/new", json!({ "sessionId": "theirs" }));
        let id = string(&result(&mut editor, new)["sessionId"]);
        (editor, agent, id)
    }
}

/// As an agent: answers the next frame, which must call this method, and gives its params.
#[track_caller]
pub fn answer_next(agent: &mut Peer, method: &str, result: Value) -> Value {
    let request = agent.next();
    assert_eq!(request["method"], method, "{request}");
    agent.respond(&request, result);
    request["params"].clone()
}

/// As an agent: replies to the next frame, which must be a prompt, and gives its params.
#[track_caller]
pub fn finish_turn(agent: &mut Peer, reply: &str) -> Value {
    let request = agent.next();
    assert_eq!(request["method"], "session/prompt", "{request}");
    agent.say(&string(&request["params"]["sessionId"]), reply);
    agent.respond(&request, json!({ "stopReason": "end_turn" }));
    request["params"].clone()
}

pub fn response(peer: &mut Peer, id: u64) -> Value {
    peer.until_answer(id).pop().unwrap()
}

#[track_caller]
pub fn result(peer: &mut Peer, id: u64) -> Value {
    let response = response(peer, id);
    response.get("result").unwrap_or_else(|| panic!("{response}")).clone()
}
