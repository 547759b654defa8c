//! What several of these test files need.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::io::Errno;
use serde_json::{Value, json};

use crate::harness::{Gate, Operation, Server, World, eventually, string, text_of};

/// A well-formed id that no session has.
pub const NOBODY: &str = "00000000-0000-4000-8000-000000000000";

pub fn window() -> Value {
    json!({ "sourceType": "web_shell", "sourceId": "window-1" })
}

pub fn merged(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

/// Those of the members that are there, so that a `null` does not pass for an absent one.
pub fn pick(object: &Value, names: &[&str]) -> Value {
    names.iter().filter_map(|name| Some((*name, object.get(name)?.clone()))).collect()
}

pub fn source_of(object: &Value) -> Value {
    pick(object, &["sourceType", "sourceId"])
}

pub fn ids(rows: &[Value]) -> Vec<String> {
    rows.iter().map(|row| string(&row["sessionId"])).collect()
}

#[track_caller]
pub fn items(array: &Value) -> &[Value] {
    array.as_array().unwrap_or_else(|| panic!("{array} is not an array"))
}

/// The payloads of a transcript's system records of one subtype.
pub fn payloads(world: &World, id: &str, subtype: &str) -> Vec<Value> {
    let records = world.records(id).into_iter().filter(|record| record["subtype"] == subtype);
    records.map(|record| record["systemPayload"].clone()).collect()
}

/// Every file under the home.
pub fn files(world: &World) -> Vec<PathBuf> {
    let (mut folders, mut files) = (vec![world.home.clone()], Vec::new());
    while let Some(folder) = folders.pop() {
        for entry in std::fs::read_dir(folder).into_iter().flatten().map_while(Result::ok) {
            if entry.path().is_dir() { folders.push(entry.path()) } else { files.push(entry.path()) }
        }
    }
    files
}

/// Waits until no session has a process, and checks that none has a transcript.
#[track_caller]
pub fn assert_no_session(world: &World) {
    eventually("no session has a process", || {
        ["child", "keeper", "demo-agent"].iter().all(|name| world.pids(name).is_empty()).then_some(())
    });
    let mut transcripts = files(world);
    transcripts.retain(|file| file.extension().is_some_and(|extension| extension == "jsonl"));
    assert_eq!(transcripts, [] as [PathBuf; 0]);
}

/// Lets `decide` hold or fail the sync of the first record of a type or subtype. All else passes.
pub fn at_first_sync_of(
    world: &mut World,
    kind: &str,
    decide: impl Fn(&Operation) -> Gate + Send + Sync + 'static,
) {
    let (marker, is_written, is_done) =
        (format!(r#"type":"{kind}""#), AtomicBool::new(false), AtomicBool::new(false));
    world.gate(move |operation| {
        is_written.fetch_or(operation.start.contains(&marker), Ordering::SeqCst);
        let is_due = operation.operation == "sync" && is_written.load(Ordering::SeqCst);
        if is_due && !is_done.swap(true, Ordering::SeqCst) { decide(operation) } else { Gate::Pass }
    });
}

pub fn fail_first_sync_of(world: &mut World, subtype: &str) {
    at_first_sync_of(world, subtype, |_| Gate::Fail { errno: Errno::IO, written: 0 });
}

/// Checks the JSON-RPC code of an error, and ours.
#[track_caller]
pub fn assert_error(response: &Value, number: i32, code: &str) {
    let error = &response["error"];
    assert_eq!((&error["code"], &error["data"]["code"]), (&json!(number), &json!(code)), "{response}");
}

pub fn encoded(text: &str) -> String {
    let escape = |byte: u8| match byte.is_ascii_alphanumeric() {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    text.bytes().map(escape).collect()
}

/// The files under the home that hold a text.
pub fn files_holding(world: &World, text: &str) -> Vec<PathBuf> {
    let holds = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).contains(text);
    files(world).into_iter().filter(|file| std::fs::read(file).is_ok_and(holds)).collect()
}

/// The `WORD-x` markers in a text, in order, by their last character.
pub fn words(text: &str) -> String {
    text.split("WORD-").skip(1).filter_map(|rest| rest.chars().next()).collect()
}

pub fn prompts_of(messages: &[Value]) -> String {
    text_of(messages, "user_message_chunk")
}

pub fn of_type<'a>(events: &'a [Value], kind: &str) -> Vec<&'a Value> {
    events.iter().filter(|event| event["type"] == kind).collect()
}

pub fn last(messages: &[Value]) -> &Value {
    messages.last().unwrap()
}

pub fn selected(option: &str) -> Value {
    json!({ "outcome": { "outcome": "selected", "optionId": option } })
}

/// The `checkpointUuid` of the turn that these events end.
pub fn checkpoint(events: &[Value]) -> Value {
    last(events)["data"]["branchPoint"]["checkpointUuid"].clone()
}

#[track_caller]
pub fn branch(server: &Server, id: &str, request: Value) -> String {
    string(&server.act(id, "branch", request).ok()["sessionId"])
}

pub fn delete(server: &Server, id: &str) {
    let deleted = server.post("/sessions/delete", json!({ "sessionIds": [id] })).ok();
    assert_eq!(deleted, json!({ "removed": [id], "notFound": [], "errors": [] }));
}

/// The events of each page of a transcript, from a cursor on.
pub fn transcript_pages(server: &Server, id: &str, limit: usize, cursor: Option<&Value>) -> Vec<Vec<Value>> {
    let (mut pages, mut cursor) = (Vec::new(), cursor.map(string));
    loop {
        let from = cursor.map(|cursor| format!("&cursor={}", encoded(&cursor))).unwrap_or_default();
        let page = server.get(&format!("/session/{id}/transcript?limit={limit}{from}")).ok();
        pages.push(items(&page["events"]).to_vec());
        cursor = page.get("nextCursor").map(string);
        assert_eq!(page["hasMore"], cursor.is_some());
        if cursor.is_none() {
            return pages;
        }
    }
}

pub fn history(server: &Server, id: &str) -> Vec<Value> {
    transcript_pages(server, id, 500, None).concat()
}

/// Runs a command that must fail, and gives its exit code and stderr.
#[track_caller]
pub fn failure(world: &World, args: &[&str]) -> (i32, String) {
    let output = world.run(args);
    assert!(!output.status.success(), "acpd {args:?}: {}", String::from_utf8_lossy(&output.stdout));
    (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
}
