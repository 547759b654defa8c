//! A REST and SSE client, which carries on from its cursor whatever happens.

use fastrand::Rng;
use serde_json::{Value, json};

use super::Chaos;
use super::check::Stream;
use crate::harness::{blocks, eventually, string};
use crate::reliability::support::{allow, is_turn_end};

struct Client<'a> {
    chaos: &'a Chaos,
    seen: Stream,
}

pub fn work(chaos: &Chaos, mut rng: Rng) {
    let mut client = Client::create(chaos);
    for round in (0..).take_while(|round| chaos.goes_on(*round)) {
        for _ in 0..rng.u8(1..=3) {
            let text = chaos.next_prompt(&mut rng);
            if client.act("prompt", json!({ "prompt": blocks(&text) })).is_some() {
                chaos.note(|evidence| evidence.accepted.push((client.seen.session.clone(), text)));
            }
        }
        client.catch_up(&mut rng);
        let next = match round % 8 {
            3 => client.branch(),
            7 => Some(Client::create(chaos)),
            _ => None,
        };
        if let Some(next) = next {
            std::mem::replace(&mut client, next).close();
        }
    }
    client.close();
}

/// Reads a session whole once the kills are over, and notes its live summary.
pub fn inspect(chaos: &Chaos, session: String, rng: &mut Rng) {
    let mut client = Client::new(chaos, session.clone());
    let status = client.catch_up(rng);
    chaos.note(|evidence| _ = evidence.live.insert(session, status));
    client.close();
}

/// The body of a success. Anything else promises nothing.
fn send(chaos: &Chaos, method: &str, path: &str, body: &str) -> Option<Value> {
    let reply = chaos.server.read().unwrap().try_send(method, path, &[], body).ok()?;
    (reply.status < 300).then(|| reply.json())
}

impl<'a> Client<'a> {
    fn new(chaos: &'a Chaos, session: String) -> Self {
        Self { chaos, seen: Stream { session, events: Vec::new() } }
    }

    fn create(chaos: &'a Chaos) -> Self {
        let body = json!({ "sessionScope": "thread", "sourceType": "chaos", "cwd": chaos.world.workspace });
        let made = eventually("a session is made", || send(chaos, "POST", "/session", &body.to_string()));
        let session = string(&made["sessionId"]);
        chaos.note(|evidence| evidence.made.push((session.clone(), "sourceType", "chaos".into())));
        Self::new(chaos, session)
    }

    fn branch(&self) -> Option<Self> {
        let (branch, parent) = (string(&self.act("branch", json!({}))?["sessionId"]), &self.seen.session);
        self.chaos.note(|evidence| evidence.made.push((branch.clone(), "parentSessionId", parent.clone())));
        Some(Self::new(self.chaos, branch))
    }

    fn path(&self, rest: &str) -> String {
        format!("/session/{}{rest}", self.seen.session)
    }

    fn act(&self, action: &str, body: Value) -> Option<Value> {
        send(self.chaos, "POST", &self.path(&format!("/{action}")), &body.to_string())
    }

    fn vote(&self, request: &Value) -> Option<Value> {
        self.act(&format!("permission/{}", string(&request["requestId"])), allow())
    }

    fn cursor(&self) -> u64 {
        self.seen.events.last().map_or(0, |event| event["id"].as_u64().unwrap())
    }

    /// Reads until the session is idle and all of it has been seen, and gives its status then.
    fn catch_up(&mut self, rng: &mut Rng) -> Value {
        eventually(&format!("session {} is idle", self.seen.session), || {
            let Some(status) = send(self.chaos, "GET", &self.path("/status"), "") else {
                return self.act("resume", json!({})).and(None);
            };
            let end = status["lastEventId"].as_u64().filter(|_| status["hasActivePrompt"] == false);
            if end.is_some_and(|end| self.cursor() >= end) {
                return Some(status);
            }
            status["pendingInteractions"]
                .as_array()?
                .iter()
                .try_for_each(|open| self.vote(open).map(drop))?;
            let cursor = self.cursor().to_string();
            let server = self.chaos.server.read().unwrap();
            let mut events = server.stream(&self.path("/events"), &[("last-event-id", &cursor)])?;
            drop(server);
            loop {
                let event = events.next()?;
                let is_news = event["id"].as_u64() > status["lastEventId"].as_u64();
                let needs_a_look = is_news && (is_turn_end(&event) || event["type"] == "permission_request");
                self.seen.events.extend(Some(event).filter(|event| event["id"].is_u64()));
                // Sometimes the link just drops.
                if needs_a_look || Some(self.cursor()) == end || rng.u16(..300) == 0 {
                    return None;
                }
            }
        })
    }

    fn close(self) {
        send(self.chaos, "DELETE", &self.path(""), "");
        self.chaos.note(|evidence| evidence.streams.push(self.seen));
    }
}
