//! What several of these test files need.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::io::Errno;
use serde_json::{Value, json};

use crate::harness::{Gate, Operation, World, string};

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
    crate::harness::eventually("no session has a process", || {
        ["child", "keeper", "demo-agent"].iter().all(|name| world.pids(name).is_empty()).then_some(())
    });
    let mut transcripts = files(world);
    transcripts.retain(|file| file.extension().is_some_and(|extension| extension == "jsonl"));
    assert_eq!(transcripts, [] as [PathBuf; 0]);
}

/// Lets `decide` hold or fail the sync of the first record of a subtype. All else passes.
pub fn at_first_sync_of(
    world: &mut World,
    subtype: &str,
    decide: impl Fn(&Operation) -> Gate + Send + Sync + 'static,
) {
    let (marker, is_written, is_done) =
        (format!(r#""subtype":"{subtype}""#), AtomicBool::new(false), AtomicBool::new(false));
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
