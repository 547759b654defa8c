//! `_acpd/session_source` and `_acpd/parent_session`, on a bare `acpd child`.

use serde_json::{Value, json};

use super::support::*;
use crate::harness::{Peer, World};

struct Identity {
    subtype: &'static str,
    value: Value,
    other: Value,
}

fn identities() -> [Identity; 2] {
    [
        Identity {
            subtype: "session_source",
            value: window(),
            other: json!({ "sourceType": "web_shell", "sourceId": "window-2" }),
        },
        Identity {
            subtype: "parent_session",
            value: json!({ "parentSessionId": NOBODY }),
            other: json!({ "parentSessionId": NOBODY.replace('0', "1") }),
        },
    ]
}

impl Identity {
    fn set(&self, child: &mut Peer, id: &str, value: &Value) -> Value {
        child.ask(&format!("_acpd/{}", self.subtype), merged(value.clone(), json!({ "sessionId": id })))
    }

    fn answer(&self, persisted: bool) -> Value {
        merged(self.value.clone(), json!({ "persisted": persisted }))
    }
}

fn child_with_session(world: &World) -> (Peer, String) {
    let mut child = world.editor(&["child", "--agent", "demo"]);
    let id = child.new_session(&world.workspace);
    (child, id)
}

#[test]
fn a_repeat_is_harmless_and_a_different_value_is_refused() {
    let world = World::new();
    let (mut child, id) = child_with_session(&world);
    for identity in identities() {
        for _ in 0..2 {
            assert_eq!(identity.set(&mut child, &id, &identity.value)["result"], identity.answer(true));
            assert_error(&identity.set(&mut child, &id, &identity.other), -32602, "session_identity_fixed");
        }
        assert_eq!(payloads(&world, &id, identity.subtype), [identity.value]);
    }
}

#[test]
fn an_identity_is_still_fixed_in_the_next_child() {
    let world = World::new();
    let (mut child, id) = child_with_session(&world);
    let [source, parent] = identities();
    source.set(&mut child, &id, &source.value);
    world.kill_all();

    let mut child = world.editor(&["child", "--agent", "demo"]);
    let resumed = child.call("session/resume", json!({ "sessionId": id, "cwd": world.workspace }));
    assert_eq!(source_of(&resumed), window());
    assert_eq!(source.set(&mut child, &id, &source.value)["result"], source.answer(true));
    assert_error(&source.set(&mut child, &id, &source.other), -32602, "session_identity_fixed");
    assert_error(&parent.set(&mut child, &id, &parent.value), -32602, "session_identity_fixed");
}

#[test]
fn an_identity_cannot_be_added_after_the_first_prompt() {
    let world = World::new();
    let (mut child, id) = child_with_session(&world);
    child.turn(&id, "hello");
    for identity in identities() {
        assert_error(&identity.set(&mut child, &id, &identity.value), -32602, "session_identity_fixed");
        assert!(payloads(&world, &id, identity.subtype).is_empty());
    }
}

#[test]
fn persisted_is_true_only_after_a_sync_that_worked() {
    for identity in identities() {
        let mut world = World::new();
        fail_first_sync_of(&mut world, identity.subtype);
        let (mut child, id) = child_with_session(&world);
        assert_eq!(identity.set(&mut child, &id, &identity.value)["result"], identity.answer(false));
        assert!(payloads(&world, &id, identity.subtype).is_empty());
        assert_eq!(identity.set(&mut child, &id, &identity.value)["result"], identity.answer(true));
        assert_eq!(payloads(&world, &id, identity.subtype), [identity.value]);
    }
}

#[test]
fn a_bad_or_early_identity_is_refused() {
    let world = World::new();
    let mut child = world.editor(&["child", "--agent", "demo"]);
    assert_error(&child.ask("_acpd/session_source", window()), -32002, "session_not_found");
    child.new_session(&world.workspace);
    for bad in [json!({ "sourceType": "Web" }), json!({ "sourceType": "web", "sourceId": "" })] {
        assert_error(&child.ask("_acpd/session_source", bad), -32602, "invalid_session_source");
    }
    let bad_parent = child.ask("_acpd/parent_session", json!({ "parentSessionId": "../x" }));
    assert_error(&bad_parent, -32602, "invalid_parent_session_id");
}

#[test]
fn an_identity_meant_for_another_session_is_not_taken() {
    let world = World::new();
    let (mut child, id) = child_with_session(&world);
    for identity in identities() {
        assert_error(&identity.set(&mut child, NOBODY, &identity.value), -32002, "session_not_found");
        assert!(payloads(&world, &id, identity.subtype).is_empty());
    }
}
