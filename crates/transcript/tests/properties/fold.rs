//! The fold gives one summary: live, from the last checkpoint, and from the start.

use acpd_transcript::payload::{CloseReason, Kind};
use acpd_transcript::{Entry, History, Writer};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::{Value, json};

use crate::{ID, create, disk, seeded, visit_all};

#[derive(Clone, Debug)]
enum Step {
    /// Which of `records`, and the name that it speaks of. Names are few, so that records meet.
    Append(Index, String),
    /// Enough output that the next close writes a checkpoint.
    Flood,
    Reopen {
        closes: bool,
        boot: String,
    },
}

/// Everything that the fold reads.
fn records(name: &str) -> Vec<(Kind, Value)> {
    let prompt = json!({ "promptId": name, "text": name, "prompt": [], "replyTo": 7 });
    let end = |reason| json!({ "promptId": name, "stopReason": reason, "result": {} });
    let error = |code| json!({ "promptId": name, "message": name, "code": code, "error": {} });
    let opened =
        |how| json!({ "agentSessionId": name, "contextRestored": how, "canFork": true, "state": {} });
    let mode = json!({ "setting": { "kind": "mode", "modeId": name }, "message": name });
    let config = json!({ "setting": { "kind": "config", "configId": name, "value": [0.1, name] } });
    let updates = [
        json!({ "sessionUpdate": "agent_message_chunk" }),
        json!({ "sessionUpdate": "available_commands_update" }),
        json!({ "sessionUpdate": "session_info_update", "title": name }),
        json!({ "sessionUpdate": "current_mode_update", "currentModeId": name }),
        json!({ "sessionUpdate": "config_option_update", "configOptions": [{ "id": name, "currentValue": null }] }),
        json!({ "sessionUpdate": "cursor_update", "cursorId": name, "anchor": { "position": "after" }, "capabilities": { "fork": true } }),
    ];
    let requests =
        [Kind::PermissionRequest, Kind::PermissionResolved, Kind::AgentRequest, Kind::RequestSettled];
    let mut all = vec![
        (Kind::SessionSource, json!({ "sourceType": name })),
        (Kind::ParentSession, json!({ "parentSessionId": ID })),
        (Kind::CustomTitle, json!({ "customTitle": name })),
        (Kind::Organization, json!({ "archived": name == "a", "pinnedAt": 1 })),
        (Kind::PromptQueued, prompt.clone()),
        (Kind::TurnStarted, prompt),
        (Kind::TurnComplete, end("end_turn")),
        (Kind::TurnComplete, end("cancelled")),
        (Kind::TurnError, error("interrupted")),
        (Kind::TurnError, error("agent_failed")),
        (Kind::AgentSession, opened("native")),
        (Kind::AgentSession, opened("replayed")),
        (Kind::SettingChanged, mode.clone()),
        (Kind::SettingChanged, config),
        (Kind::SettingFailed, mode),
    ];
    all.extend(requests.map(|kind| (kind, json!({ "requestId": name }))));
    all.extend(updates.map(|update| (Kind::SessionUpdate, json!({ "update": update }))));
    all
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        12 => (any::<Index>(), "[abc]").prop_map(|(which, name)| Step::Append(which, name)),
        2 => Just(Step::Flood),
        1 => (any::<bool>(), "boot|reboot").prop_map(|(closes, boot)| Step::Reopen { closes, boot }),
    ];
    vec(step, 0..50)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_summary_from_a_checkpoint_equals_one_from_the_start_and_the_live_one(before in steps(), after in steps()) {
        let (_folder, store, mut writer) = create();
        let mut from_start = writer.summary().clone();
        let checkpoint = [Step::Flood, Step::Reopen { closes: true, boot: "boot".into() }];
        for step in before.into_iter().chain(checkpoint).chain(after) {
            match step {
                Step::Append(which, name) => {
                    let (kind, data) = which.get(&records(&name)).clone();
                    let entry = Entry::from_json(kind, data.to_string()).prompt(Some(&name)).client(Some(&name));
                    writer.append(&entry.update_kind(data["update"]["sessionUpdate"].as_str()));
                }
                Step::Flood => writer.append(&Entry::from_json(Kind::SessionUpdate, json!({ "text": "x".repeat(13 << 10) }).to_string())),
                Step::Reopen { closes, boot } => {
                    if closes { writer.close(CloseReason::Idle) } else { writer.flush() }.unwrap();
                    drop(writer);
                    writer = Writer::open(&store, ID, boot, disk).unwrap();
                }
            }
        }
        writer.flush().unwrap();

        let mut checkpoints = 0;
        visit_all(&mut History::open(&store, ID, 0, None).unwrap(), |record| {
            if record.kind == Kind::Checkpoint {
                assert_eq!(record.read().as_ref(), Some(&from_start));
                checkpoints += 1;
            }
            from_start.apply(record);
        });
        prop_assert!(checkpoints > 0);
        prop_assert_eq!(&store.summary(ID).unwrap().0, &from_start);
        prop_assert_eq!(writer.summary(), &from_start);
    }
}
