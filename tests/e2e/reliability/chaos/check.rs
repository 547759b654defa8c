//! What the clients and agents saw, held against the transcripts. It uses none of the product's code.

use std::collections::{BTreeMap, HashSet};

use serde_json::{Value, json};

use crate::harness::{Process, reply_of, string};
use crate::reliability::support::{counted, is_turn_end};

/// What a summary says whether its session is live or stored.
const LASTING: &str = "workspaceCwd agent createdAt updatedAt displayName sourceType parentSessionId isBranch turnCount turnError";
const NOT_INHERITED: &str = "header parent_session session_source custom_title checkpoint session_opened \
    session_closed pending_prompt_added pending_prompt_started pending_prompt_completed";

#[derive(Clone, Default)]
pub struct Evidence {
    pub kills: BTreeMap<&'static str, u64>,
    /// Each acknowledged session, with a field of its identity and that field's value.
    pub made: Vec<(String, &'static str, String)>,
    /// The session and text of each acknowledged prompt.
    pub accepted: Vec<(String, String)>,
    pub streams: Vec<Stream>,
    pub windows: Vec<Window>,
    /// The text of each prompt that reached an agent.
    pub heard: Vec<String>,
    pub transcripts: BTreeMap<String, Vec<Value>>,
    pub live: BTreeMap<String, Value>,
    pub rebuilt: BTreeMap<String, Value>,
    pub left: Vec<Process>,
}

/// What one SSE client got, from the start and over all its connections.
#[derive(Clone)]
pub struct Stream {
    pub session: String,
    pub events: Vec<Value>,
}

/// What one editor process showed of a session.
#[derive(Clone, Default)]
pub struct Window {
    pub session: String,
    pub reply: String,
    /// Each prompt that was answered with a result, and the length of `reply` at that moment.
    pub finished: Vec<(String, usize)>,
    pub stray_answers: Vec<Value>,
}

impl Evidence {
    pub fn violations(&self) -> Vec<String> {
        let mut found = Vec::new();
        let mut require = |holds: bool, promise: &str, about: &str| {
            found.extend((!holds).then(|| format!("{promise}: {about}")));
        };
        for (session, field, value) in &self.made {
            require(
                self.rebuilt.get(session).is_some_and(|row| row[field] == *value),
                "session lost",
                session,
            );
        }
        for (session, text) in &self.accepted {
            require(prompt_id(self.own(session), text).is_some(), "prompt lost", text);
        }
        let mut once = HashSet::new();
        self.heard.iter().for_each(|text| require(once.insert(text), "prompt ran twice", text));
        for stream in &self.streams {
            let stored = self.history(&stream.session);
            let is_same = |(event, record): (&Value, &Value)| {
                (&event["id"], &event["promptId"], &event["data"]["update"])
                    == (&record["seq"], &record["promptId"], &record["data"]["update"])
            };
            let is_prefix =
                stream.events.len() <= stored.len() && stream.events.iter().zip(&stored).all(is_same);
            require(is_prefix, "stream differs", &stream.session);
        }
        for window in &self.windows {
            let stored = self.history(&window.session);
            require(reply_of(&stored).starts_with(&window.reply), "editor differs", &window.session);
            require(window.stray_answers.is_empty(), "answered twice", &window.session);
            for (text, shown) in &window.finished {
                let id = prompt_id(&stored, text);
                let end =
                    stored.iter().position(|it| it["type"] == "turn_complete" && Some(&it["promptId"]) == id);
                require(end.is_some_and(|end| reply_of(&stored[..end]).len() == *shown), "turn lost", text);
            }
        }
        for (session, records) in &self.transcripts {
            check_transcript(session, records, &mut require);
            let lasting = |rows: &BTreeMap<String, Value>| {
                rows.get(session)
                    .map(|row| Vec::from_iter(LASTING.split(' ').map(|field| row[field].clone())))
            };
            require(lasting(&self.live) == lasting(&self.rebuilt), "summary differs", session);
        }
        self.left.iter().for_each(|process| require(false, "process left", &process.args.join(" ")));
        found
    }

    pub fn tally(&self) -> String {
        let count = |kind: &str| self.transcripts.values().flatten().filter(|it| it["type"] == kind).count();
        let events: usize = self.streams.iter().map(|stream| stream.events.len()).sum();
        format!(
            "kills {:?}; {} sessions, {} turns finished and {} broken off, {} permission requests, {events} SSE \
             events, {} editor processes",
            self.kills,
            self.transcripts.len(),
            count("turn_complete"),
            count("turn_error"),
            count("permission_request"),
            self.windows.len()
        )
    }

    fn own(&self, session: &str) -> &[Value] {
        self.transcripts.get(session).map_or(&[], Vec::as_slice)
    }

    /// A session's records, after those that it inherits.
    fn history(&self, session: &str) -> Vec<Value> {
        let Some((header, own)) = self.own(session).split_first() else { return Vec::new() };
        let link = &header["data"]["forkedFrom"];
        let mut records = link["sessionId"].as_str().map(|parent| self.history(parent)).unwrap_or_default();
        records.retain(|record| {
            record["seq"].as_u64() <= link["seq"].as_u64()
                && !NOT_INHERITED.split(' ').any(|name| record["type"] == name || record["subtype"] == name)
        });
        records.extend_from_slice(own);
        records
    }
}

fn is_acceptance(record: &Value) -> bool {
    record["type"] == "turn_started" || record["type"] == "pending_prompt_added"
}

fn prompt_id<'a>(records: &'a [Value], text: &str) -> Option<&'a Value> {
    records.iter().find(|it| is_acceptance(it) && it["data"]["text"] == text).map(|it| &it["promptId"])
}

fn check_transcript(session: &str, records: &[Value], require: &mut impl FnMut(bool, &str, &str)) {
    let follows = |pair: &[Value]| pair[0]["seq"].as_u64().map(|seq| seq + 1) == pair[1]["seq"].as_u64();
    require(records.windows(2).all(follows), "sequence broken", session);
    let mut turns: BTreeMap<&str, Vec<Value>> = BTreeMap::new();
    for record in records {
        record["promptId"]
            .as_str()
            .into_iter()
            .for_each(|id| turns.entry(id).or_default().push(record.clone()));
    }
    for (id, turn) in turns {
        let count = |kind: &str| turn.iter().filter(|record| record["type"] == kind).count();
        require(count("turn_started") <= 1, "prompt ran twice", id);
        require(turn.iter().filter(|record| is_turn_end(record)).count() == 1, "turn did not end once", id);
        let text = turn[0]["data"]["text"].as_str().unwrap_or_default();
        if let Some(last) = text.strip_prefix("/count ").and_then(|rest| rest.split(' ').next()?.parse().ok())
        {
            let (reply, whole) = (reply_of(&turn), counted(1..=last));
            let is_finished = turn.iter().any(|record| record["data"]["stopReason"] == "end_turn");
            require(
                if is_finished { reply == whole } else { whole.starts_with(&reply) },
                "reply differs",
                text,
            );
        }
    }
    for asked in records.iter().filter(|record| record["type"] == "permission_request") {
        let id = &asked["data"]["requestId"];
        let answers =
            records.iter().filter(|it| it["type"] == "permission_resolved" && it["data"]["requestId"] == *id);
        require(answers.count() == 1, "request not settled once", &string(id));
    }
}

/// The first record of a kind, as its transcript and its place there.
fn first(evidence: &mut Evidence, is_it: impl Fn(&Value) -> bool) -> (&mut Vec<Value>, usize) {
    let mut transcripts = evidence.transcripts.values_mut();
    transcripts.find_map(|records| records.iter().position(&is_it).map(|at| (records, at))).unwrap()
}

fn remove(evidence: &mut Evidence, is_it: impl Fn(&Value) -> bool) {
    let (records, at) = first(evidence, is_it);
    records.remove(at);
}

fn repeat(evidence: &mut Evidence, kind: &str) {
    let (records, at) = first(evidence, |record| record["type"] == kind);
    records.insert(at, records[at].clone());
}

fn busy_window(evidence: &mut Evidence) -> &mut Window {
    evidence.windows.iter_mut().find(|window| !window.finished.is_empty()).unwrap()
}

#[test]
fn the_checker_catches_each_broken_promise() {
    type Forgery = fn(&mut Evidence);
    let forgeries: [(&str, Forgery); 18] = [
        ("session lost", |it| _ = it.rebuilt.remove(&it.made[0].0)),
        ("session lost", |it| it.made[0].2 = "another".into()),
        ("prompt lost", |it| it.accepted[0].1 = "never stored".into()),
        ("prompt ran twice", |it| it.heard.push(it.heard[0].clone())),
        ("prompt ran twice", |it| repeat(it, "turn_started")),
        ("stream differs", |it| _ = it.streams[0].events.remove(1)),
        ("stream differs", |it| it.streams[0].events.swap(1, 2)),
        ("stream differs", |it| it.streams[0].events.extend_from_within(1..2)),
        ("editor differs", |it| busy_window(it).reply.insert_str(0, "1 ")),
        ("answered twice", |it| busy_window(it).stray_answers.push(json!({ "id": 1 }))),
        ("turn lost", |it| busy_window(it).finished[0].1 -= 1),
        ("sequence broken", |it| remove(it, |record| record["subtype"] == "agent_session")),
        ("turn did not end once", |it| repeat(it, "turn_complete")),
        ("turn did not end once", |it| remove(it, is_turn_end)),
        ("reply differs", |it| remove(it, |record| record["data"]["update"]["content"]["text"] == "1 ")),
        ("request not settled once", |it| repeat(it, "permission_resolved")),
        ("summary differs", |it| it.live.values_mut().for_each(|row| row["turnCount"] = 1000.into())),
        ("process left", |it| it.left.push(Process { pid: 2, parent: None, args: vec!["agent".into()] })),
    ];
    let honest = super::run(7, 0);
    assert_eq!(honest.violations(), Vec::<String>::new());
    for (number, (promise, forge)) in forgeries.into_iter().enumerate() {
        let mut forged = honest.clone();
        forge(&mut forged);
        let found = forged.violations();
        assert!(found.iter().any(|it| it.starts_with(promise)), "forgery {number}, {promise}: {found:?}");
    }
}
