//! Every build reads every record of format version 1. Lines may be added to the fixture, but never changed.

use std::collections::BTreeSet;

use acpd_transcript::payload::*;
use acpd_transcript::{Record, Source, Store, Summary};
use serde_json::Value;

/// The name of a record of this type, once it is seen to lose nothing in being read.
fn read<P: Payload>(record: &Record) -> Option<&'static str> {
    let read = serde_json::to_string(&record.read::<P>()?).unwrap();
    let [read, stored] = [&read, record.data].map(|json| serde_json::from_str::<Value>(json).unwrap());
    assert!(holds(&read, &stored), "{stored} is read as {read}");
    Some(P::KIND.name())
}

/// A later build may add fields.
fn holds(read: &Value, stored: &Value) -> bool {
    match stored {
        Value::Object(members) => members.iter().all(|(name, value)| holds(&read[name], value)),
        _ => read == stored,
    }
}

macro_rules! readers {
    ($($payload:ident)*) => { [$(read::<$payload> as fn(&Record) -> _),*] };
}

#[test]
fn the_version_1_fixture_holds_every_type_of_record_and_each_is_read_whole() {
    let readers = readers! {
        Header ParentSession Source CustomTitle Organization Summary SessionOpened SessionClosed AgentSession
        AgentFailed SettingChanged SettingFailed PromptQueued PromptDequeued QueuedPromptEnded TurnStarted
        PromptCancelled TurnComplete TurnError SessionUpdate AgentNotification AgentRequest RequestSettled
        PermissionRequest PermissionResolved LateVote Commit
    };
    let store = Store::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/v1").as_ref());
    let mut found = BTreeSet::new();
    for file in store.files().unwrap() {
        for line in std::fs::read_to_string(file).unwrap().lines() {
            let record: Record = serde_json::from_str(line).unwrap();
            found.insert(readers.iter().find_map(|read| read(&record)).unwrap_or_else(|| panic!("{line}")));
        }
    }
    let kinds = Kind::schemas(&mut Default::default());
    assert_eq!(found, kinds.iter().map(|(kind, _)| kind.name()).collect());
}
