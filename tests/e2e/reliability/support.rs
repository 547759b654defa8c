//! What the reliability tests share.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::{Value, json};

use crate::harness::{Events, Peer, Puppet, Server, World, eventually};

/// A number from the environment.
pub fn setting(name: &str, usual: u64) -> u64 {
    std::env::var(name).map_or(usual, |value| value.parse().unwrap_or_else(|_| panic!("{name} is no number")))
}

/// The full size if `ACPD_FULL_SIZE=1`.
pub fn scaled(usual: usize, full: usize) -> usize {
    if setting("ACPD_FULL_SIZE", 0) == 0 { usual } else { full }
}

/// What the demo agent says for `/count`.
pub fn counted(numbers: RangeInclusive<usize>) -> String {
    numbers.map(|number| format!("{number} ")).collect()
}

pub fn allow() -> Value {
    json!({ "outcome": { "outcome": "selected", "optionId": "allow" } })
}

pub fn is_turn_end(message: &Value) -> bool {
    message["type"] == "turn_complete" || message["type"] == "turn_error"
}

/// The events of a type, or the records of a type or subtype.
pub fn named<'a>(messages: &'a [Value], name: &str) -> Vec<&'a Value> {
    messages.iter().filter(|message| message["type"] == name || message["subtype"] == name).collect()
}

/// How each turn ended: its stop reason, or its error's code.
pub fn outcomes(messages: &[Value]) -> Vec<&str> {
    let ends = messages.iter().filter(|message| is_turn_end(message)).map(|end| &end["data"]);
    ends.map(|data| data["stopReason"].as_str().or(data["code"].as_str()).unwrap()).collect()
}

/// The lines of a file that are JSON.
pub fn lines_of(path: &Path) -> Vec<Value> {
    let bytes = std::fs::read(path).unwrap();
    bytes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect()
}

pub fn jsonl(records: &[Value]) -> String {
    // Damage is found by how a record starts, so `seq` comes first, as the writer puts it.
    let line = |record: &Value| {
        let mut rest = record.clone();
        let seq = rest.as_object_mut().unwrap().remove("seq").unwrap();
        format!("{{\"seq\":{seq},{}\n", &rest.to_string()[1..])
    };
    records.iter().map(line).collect()
}

/// A folder and all that is under it.
pub fn tree(path: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(path).into_iter().flatten();
    std::iter::once(path.to_owned()).chain(entries.flat_map(|entry| tree(&entry.unwrap().path()))).collect()
}

/// The content of every file under a folder, but for the index, which a supervisor updates when it likes.
pub fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let files =
        tree(folder).into_iter().filter(|path| path.is_file() && !path.starts_with(folder.join("index")));
    files.filter_map(|path| Some((path.clone(), std::fs::read(path).ok()?))).collect()
}

/// The stderr of a command that must fail.
#[track_caller]
pub fn complaint(output: Output) -> String {
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

/// Puts a new copy of the binary in the world, in place of any earlier one, and uses it from now on.
pub fn install(world: &mut World) {
    let fresh = world.path("acpd.new");
    // In another process: a file that one of our threads has open for writing could not be run.
    assert!(Command::new("cp").arg(env!("CARGO_BIN_EXE_acpd")).arg(&fresh).status().unwrap().success());
    world.binary = world.path("acpd.bin");
    std::fs::rename(fresh, &world.binary).unwrap();
}

#[track_caller]
pub fn await_no_process(world: &World) {
    eventually("no process is left", || world.processes().is_empty().then_some(()));
}

pub fn sorted_pids(world: &World, subcommand: &str) -> Vec<u32> {
    let mut pids = world.pids(subcommand);
    pids.sort_unstable();
    pids
}

/// A closed session of the demo agent with these turns.
pub fn stored(server: &Server, prompts: &[&str]) -> String {
    let id = server.create(json!({}));
    prompts.iter().for_each(|prompt| _ = server.turn(&id, prompt));
    server.close(&id);
    id
}

#[track_caller]
pub fn resume(server: &Server, id: &str) -> Value {
    server.act(id, "resume", json!({})).ok()
}

/// Every event that a live session has.
pub fn replay(server: &Server, id: &str) -> Vec<Value> {
    let mut events = server.events(id, Some(0)).until(|event| event["type"] == "replay_complete");
    events.pop();
    events
}

/// The exit status of `acpd sessions verify`, and its report on one session.
pub fn verify(world: &World, id: &str) -> (i32, Value) {
    let output = world.run(&["sessions", "verify", "--json", id]);
    (output.status.code().unwrap(), serde_json::from_slice::<Value>(&output.stdout).unwrap()[0].take())
}

#[track_caller]
pub fn assert_unbroken(records: &[Value]) {
    let numbers: Vec<u64> = records.iter().map(|record| record["seq"].as_u64().unwrap()).collect();
    assert_eq!(numbers, Vec::from_iter(0..records.len() as u64));
}

/// A supervisor whose default agent the test plays.
pub struct Stage {
    pub puppet: Puppet,
}

/// A session whose agent has been given a prompt, and has not answered.
pub struct Turn {
    pub id: String,
    pub agent: Peer,
    pub prompt: Value,
    pub events: Events,
}

/// The id that a played agent gives its session.
pub const THEIRS: &str = "theirs";

impl Stage {
    pub fn new(world: &World) -> (Self, Server) {
        let stage = Self { puppet: Puppet::new(world) };
        let server = stage.serve(world);
        (stage, server)
    }

    pub fn serve(&self, world: &World) -> Server {
        world.serve_with(&["--agent-command", &self.puppet.command])
    }

    pub fn agent(&self) -> Peer {
        self.puppet.started(json!({}), THEIRS)
    }

    pub fn turn(&self, server: &Server) -> Turn {
        self.turn_in(server, server.create(json!({})), "work")
    }

    /// Resumes a stored session, whose agent cannot restore it, and prompts it.
    pub fn resumed(&self, server: &Server, id: String, text: &str) -> Turn {
        let agent = std::thread::scope(|scope| {
            scope.spawn(|| assert_eq!(resume(server, &id)["contextRestored"], "replayed"));
            self.agent()
        });
        Turn::new(server.prompt(&id, text), id, agent)
    }

    /// Prompts a session whose agent is yet to be played.
    pub fn turn_in(&self, server: &Server, id: String, text: &str) -> Turn {
        Turn::new(server.prompt(&id, text), id, self.agent())
    }
}

impl Turn {
    fn new(events: Events, id: String, mut agent: Peer) -> Self {
        Self { prompt: agent.expect("session/prompt"), id, agent, events }
    }

    /// The history that came with the prompt.
    pub fn history(&self) -> &str {
        self.prompt["params"]["prompt"][0]["text"].as_str().unwrap()
    }

    pub fn say(&mut self, text: &str) {
        self.agent.say(THEIRS, text);
    }

    pub fn finish(&mut self) {
        self.agent.respond(&self.prompt, json!({ "stopReason": "end_turn" }));
    }

    /// Gives the JSON-RPC id of the agent's request.
    pub fn ask_permission(&mut self) -> u64 {
        let options = json!([{ "optionId": "allow", "name": "Allow", "kind": "allow_once" }]);
        let params = json!({ "sessionId": THEIRS, "toolCall": { "toolCallId": "t" }, "options": options });
        self.agent.request("session/request_permission", params)
    }

    /// Sends a prompt, which must be the next thing that the agent hears.
    #[track_caller]
    pub fn assert_hears_only(&mut self, server: &Server, text: &str) {
        self.events = server.prompt(&self.id, text);
        self.prompt = self.agent.next();
        assert_eq!(last_text(&self.prompt), text, "{}", self.prompt);
    }
}

/// The user's own words in a `session/prompt`, which come after any history.
pub fn last_text(prompt: &Value) -> &str {
    prompt["params"]["prompt"]
        .as_array()
        .and_then(|blocks| blocks.last()?["text"].as_str())
        .unwrap_or_default()
}

/// An editor that has loaded a session, and the frames up to the answer.
pub fn loaded(world: &World, id: &str) -> (Peer, Vec<Value>) {
    let mut editor = world.editor(&["acp", "--agent", "demo"]);
    let load =
        editor.request("session/load", json!({ "sessionId": id, "cwd": world.workspace, "mcpServers": [] }));
    let frames = editor.until_answer(load);
    assert!(frames.last().unwrap().get("result").is_some(), "{:?}", frames.last());
    (editor, frames)
}
