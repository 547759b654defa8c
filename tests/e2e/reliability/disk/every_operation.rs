//! One scenario, run again with each of its file operations failing in turn.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};

use super::platter::Platter;
use crate::harness::{Reply, Server, World, blocks, reply_of, string};
use crate::reliability::support::*;

/// Most of a run is spent waiting for the child to try the disk again.
const AT_ONCE: usize = 6;

#[test]
fn no_promise_is_broken_whichever_operation_fails_once() {
    fail_each(false);
}

#[test]
fn no_promise_is_broken_whichever_operation_the_disk_fails_from() {
    fail_each(true);
}

fn fail_each(lasts: bool) {
    let next = AtomicUsize::new(0);
    std::thread::scope(|scope| {
        for _ in 0..AT_ONCE {
            scope.spawn(|| while Run::new(next.fetch_add(1, SeqCst), lasts).play() {});
        }
    });
    let failed = next.into_inner() - AT_ONCE;
    println!("each of {failed} operations was failed");
    assert!(failed >= 2 * 12, "each of the scenario's 12 acknowledgements needs a write and a sync");
}

struct Run {
    server: Server,
    world: World,
    platter: Platter,
    nth: usize,
    operations: Arc<AtomicUsize>,
    /// The disk is mended as soon as a client has been told that it fails.
    failing_end: Arc<AtomicUsize>,
    /// For each session, text that its transcript was promised to hold.
    promised: BTreeMap<String, Vec<String>>,
    seen: Vec<Value>,
    prompts: usize,
}

impl Run {
    fn new(nth: usize, lasts: bool) -> Self {
        let mut world = World::new();
        let operations = Arc::new(AtomicUsize::new(0));
        let failing_end = Arc::new(AtomicUsize::new(if lasts { usize::MAX } else { nth + 1 }));
        let (count, end) = (operations.clone(), failing_end.clone());
        let platter = Platter::under(&mut world, move |_| {
            (nth..end.load(SeqCst)).contains(&count.fetch_add(1, SeqCst))
        });
        let (server, promised, seen) = (world.serve(), BTreeMap::new(), Vec::new());
        Self { server, world, platter, nth, operations, failing_end, promised, seen, prompts: 0 }
    }

    /// Says whether the scenario got as far as the failing operation.
    fn play(mut self) -> bool {
        let made = self.insist(|run| run.server.post("/session", json!({ "sourceType": "bot" })));
        let id = string(&made["sessionId"]);
        self.promise(&id, if made["sourcePersisted"] == true { "session_source" } else { "header" });
        self.turns(&id, &["/ask", "/count 3"]);
        let branch = string(&self.insist(|run| run.server.act(&id, "branch", json!({})))["sessionId"]);
        self.promise(&branch, &format!(r#""parentSessionId":"{id}""#));
        self.close(&branch);
        self.close(&id);
        self.insist(|run| run.server.act(&id, "resume", json!({})));
        self.turns(&id, &["/count 2"]);
        self.close(&id);
        let was_reached = self.operations.load(SeqCst) > self.nth;

        self.failing_end.store(0, SeqCst);
        assert_eq!(self.server.list("").len(), 2, "operation {}: a refused session was left", self.nth);
        for id in [&id, &branch] {
            resume(&self.server, id);
            self.server.close(id);
            let stored = std::fs::read_to_string(self.world.transcript(id)).unwrap();
            assert_eq!(self.platter.durable(id), stored, "operation {}: not all is on the disk", self.nth);
        }
        let records = self.world.records(&id);
        assert_unbroken(&records);
        assert_eq!(outcomes(&records), ["end_turn"; 3], "operation {}: a refused prompt was kept", self.nth);
        assert_eq!([reply_of(&records), reply_of(&self.seen)], ["Allowed.1 2 3 1 2 "; 2]);
        was_reached
    }

    /// An acknowledgement has just come, so this text must be on the disk already.
    fn promise(&mut self, id: &str, text: &str) {
        assert!(self.platter.durable(id).contains(text), "operation {}: {text} is not synced", self.nth);
        self.promised.entry(id.into()).or_default().push(text.into());
    }

    fn succeeded(&self, reply: &Reply) -> bool {
        if reply.status >= 300 {
            reply.assert_refused(507, "storage_failed");
            self.hear_of_failure();
        }
        reply.status < 300
    }

    fn insist(&mut self, mut request: impl FnMut(&mut Self) -> Reply) -> Value {
        let first = request(self);
        if self.succeeded(&first) { first.json() } else { request(self).ok() }
    }

    fn close(&self, id: &str) {
        self.succeeded(&self.server.send("DELETE", &format!("/session/{id}"), &[], ""));
    }

    fn turns(&mut self, id: &str, prompts: &[&str]) {
        let mut events = self.server.events(id, None);
        for prompt in prompts {
            let accepted = self.insist(|run| {
                run.prompts += 1;
                run.server.act(
                    id,
                    "prompt",
                    json!({ "prompt": blocks(&format!("{prompt} #{}", run.prompts)) }),
                )
            });
            self.promise(id, &string(&accepted["promptId"]));
        }
        let wanted = outcomes(&self.seen).len() + prompts.len();
        while outcomes(&self.seen).len() < wanted {
            let event = events.next().unwrap();
            match event["type"].as_str().unwrap() {
                "storage_error" => self.hear_of_failure(),
                "turn_complete" => {
                    self.promise(id, &format!(r#""turn_complete","promptId":{}"#, event["promptId"]))
                }
                "permission_request" => {
                    let action = format!("permission/{}", string(&event["data"]["requestId"]));
                    self.insist(|run| run.server.act(id, &action, allow()));
                }
                _ => {}
            }
            self.seen.push(event);
        }
    }

    /// Tries a power cut at this moment, on a copy, and then mends the disk.
    fn hear_of_failure(&self) {
        let rebooted = self.platter.after_power_cut(self.promised.keys(), self.nth % 2 * 4096);
        let server = rebooted.serve();
        for (id, promises) in &self.promised {
            resume(&server, id);
            assert_eq!(outcomes(&server.turn(id, "hello")), ["end_turn"]);
            let stored = std::fs::read_to_string(rebooted.transcript(id)).unwrap();
            assert!(promises.iter().all(|text| stored.contains(text)), "operation {}: {stored}", self.nth);
            assert_eq!(verify(&rebooted, id).0, 0, "operation {}: {stored:?}", self.nth);
        }
        self.failing_end.store(0, SeqCst);
    }
}
