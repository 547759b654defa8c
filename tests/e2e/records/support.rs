//! What the tests of Agent Session Records share.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{World, string};

pub const EXPORT: [&str; 4] = ["sessions", "export", "--format", "agent-session"];
pub const LEVELS: [&str; 3] = ["full", "redacted", "metadata"];
pub const OURS: &str = "local.acpd";
/// 2027-01-15T08:00:00Z. A scripted record's time is this and its `seq` in seconds.
const START: u64 = 1_800_000_000_000;
const SYSTEM: [&str; 8] = [
    "session_source",
    "custom_title",
    "commit",
    "agent_session",
    "setting_changed",
    "session_opened",
    "session_closed",
    "agent_failed",
];

/// A transcript that is written by hand, for what no agent at hand would send.
pub struct Script {
    pub id: String,
    pub text: String,
    pub seq: u64,
    turn: Option<String>,
}

impl Script {
    pub fn new() -> Self {
        let id = uuid::Uuid::new_v4().to_string();
        let header = json!({
            "version": 1, "sessionId": id, "cwd": "/work/app", "workspace": "/work/app", "agent": "demo",
            "shared": false, "epoch": id, "bootId": "boot",
        });
        let text = format!("{{\"seq\":0,\"time\":{START},\"type\":\"header\",\"data\":{header}}}\n");
        Self { id, text, seq: 0, turn: None }
    }

    fn line(&mut self, kind: &str, payload: String) -> &mut Self {
        self.seq += 1;
        let turn = self.turn.as_ref().map(|turn| format!(r#","promptId":"{turn}""#)).unwrap_or_default();
        let (seq, time) = (self.seq, START + 1000 * self.seq);
        self.text += &format!("{{\"seq\":{seq},\"time\":{time},{kind}{turn},{payload}}}\n");
        self
    }

    pub fn record(&mut self, name: &str, data: impl ToString) -> &mut Self {
        let data = data.to_string();
        match SYSTEM.contains(&name) {
            true => self.line(
                &format!(r#""type":"system","subtype":"{name}""#),
                format!(r#""systemPayload":{data}"#),
            ),
            false => self.line(&format!(r#""type":"{name}""#), format!(r#""data":{data}"#)),
        }
    }

    /// `members` is the text of an object with at least one member.
    pub fn update(&mut self, kind: &str, members: impl ToString) -> &mut Self {
        let update = format!(r#"{{"sessionUpdate":"{kind}",{}"#, &members.to_string()[1..]);
        self.line(
            &format!(r#""type":"session_update","subtype":"{kind}""#),
            format!(r#""data":{{"update":{update}}}"#),
        )
    }

    pub fn prompt_with(&mut self, blocks: &[Value]) -> &mut Self {
        let turn = self.turn.insert(format!("turn-{}", self.seq + 1)).clone();
        self.record("turn_started", json!({ "promptId": turn, "text": "" }));
        blocks
            .iter()
            .fold(self, |script, block| script.update("user_message_chunk", json!({ "content": block })))
    }

    pub fn prompt(&mut self, said: &str) -> &mut Self {
        self.prompt_with(&[text(said)])
    }

    pub fn say(&mut self, said: &str) -> &mut Self {
        self.update("agent_message_chunk", json!({ "content": text(said) }))
    }

    pub fn end(&mut self, reason: &str) -> &mut Self {
        self.record("turn_complete", json!({ "promptId": self.turn, "stopReason": reason, "result": {} }));
        self.turn = None;
        self
    }

    pub fn save(&self, world: &World) -> String {
        std::fs::create_dir_all(world.home.join("sessions")).unwrap();
        std::fs::write(world.transcript(&self.id), &self.text).unwrap();
        self.id.clone()
    }
}

pub fn text(said: &str) -> Value {
    json!({ "type": "text", "text": said })
}

pub fn export<'a>(args: &[&'a str]) -> Vec<&'a str> {
    [&EXPORT, args].concat()
}

#[track_caller]
pub fn stream(world: &World, id: &str, level: &str) -> String {
    world.stdout(&export(&["--session", id, "--content-level", level]))
}

#[track_caller]
pub fn records(world: &World, id: &str, level: &str) -> Vec<Value> {
    checked(&stream(world, id, level))
}

/// Exports into the folder `bundle` of the world, and gives the receipt.
#[track_caller]
pub fn bundle(world: &World, args: &[&str]) -> Value {
    world.json(&export(&[&["--output", world.path("bundle").to_str().unwrap()], args].concat()))
}

pub fn captured(world: &World, id: &str) -> PathBuf {
    world.path(&format!("bundle/{id}.jsonl"))
}

/// The records of a stream, which must keep the format's rules about order and identity.
#[track_caller]
pub fn checked(stream: &str) -> Vec<Value> {
    assert!(stream.ends_with('\n'));
    let read = |line| serde_json::from_str::<Value>(line).unwrap_or_else(|error| panic!("{error}: {line}"));
    let records: Vec<Value> = stream.lines().map(read).collect();
    let (mut ids, mut calls, mut results) = (HashSet::new(), HashSet::new(), HashSet::new());
    for (at, record) in records.iter().enumerate() {
        assert_eq!(record["type"] == "session", at == 0, "{record}");
        assert_eq!(record["_meta"][OURS]["seq"], at, "{record}");
        string(&record["_meta"][OURS]["observedAt"]).parse::<jiff::Timestamp>().unwrap();
        assert!(ids.insert(string(&record["id"])), "{record}");
        let call = record["callId"].as_str();
        match record["type"].as_str().unwrap() {
            "tool_call" => assert!(calls.insert(call), "{record}"),
            "tool_result" => assert!(calls.contains(&call) && results.insert(call), "{record}"),
            _ => assert!(call.is_none() || calls.contains(&call), "{record}"),
        }
    }
    assert!(records[0]["parent"]["copiedThrough"].as_str().is_none_or(|id| ids.contains(id)));
    records
}

/// Runs the format's own checker on streams, if `ASR_CHECK` names it.
#[track_caller]
pub fn assert_checker_passes(folder: &Path) {
    let Some(checker) = std::env::var_os("ASR_CHECK") else { return };
    let files = folder.read_dir().unwrap().map(|file| file.unwrap().path());
    let output =
        Command::new(checker).args(files.filter(|file| !file.ends_with("manifest.json"))).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}

pub fn of_type<'a>(records: &'a [Value], kind: &str) -> Vec<&'a Value> {
    records.iter().filter(|record| record["type"] == kind).collect()
}

/// The text of each message.
pub fn said(records: &[Value]) -> Vec<String> {
    let parts = |message: &Value| {
        message["content"].as_array().unwrap().iter().filter_map(|part| part["text"].as_str()).collect()
    };
    of_type(records, "message").into_iter().map(parts).collect()
}

/// A record less its envelope.
pub fn core(record: &Value) -> Value {
    let mut members = record.as_object().unwrap().clone();
    members.retain(|name, _| !["id", "ts", "turnId", "_meta"].contains(&&**name));
    members.into()
}

/// The exit status and stderr of a command that must fail and print nothing.
#[track_caller]
pub fn refusal(world: &World, args: &[&str]) -> (i32, String) {
    let output = world.run(args);
    assert!(!output.status.success() && output.stdout.is_empty(), "{output:?}");
    (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
}
