//! An editor on `acpd acp`. It sometimes quits mid-turn, and loads the session again.

use fastrand::Rng;
use serde_json::{Value, json};

use super::Chaos;
use super::check::Window;
use crate::harness::{Peer, blocks, eventually, reply_of, string};
use crate::reliability::support::allow;

struct Editor<'a> {
    chaos: &'a Chaos,
    peer: Peer,
    seen: Window,
}

pub fn work(chaos: &Chaos, mut rng: Rng) {
    let mut editor = Editor::open(chaos, None);
    for round in (0..).take_while(|round| chaos.goes_on(*round)) {
        let (text, session) = (chaos.next_prompt(&mut rng), editor.seen.session.clone());
        let params = json!({ "sessionId": session, "prompt": blocks(&text) });
        if rng.u8(..6) == 0 {
            editor.peer.request("session/prompt", params);
            let first = editor.peer.next();
            editor.seen.reply += &reply_of(&[first]);
            drop(editor);
            editor = Editor::open(chaos, Some(&session));
            continue;
        }
        if editor.call("session/prompt", params).is_some() {
            editor.seen.finished.push((text, editor.seen.reply.len()));
        }
        let next = match round % 10 {
            4 => editor.fork().map(|fork| Editor::open(chaos, Some(&fork))),
            9 => Some(Editor::open(chaos, None)),
            _ => None,
        };
        if let Some(next) = next {
            std::mem::replace(&mut editor, next).call("session/close", json!({ "sessionId": session }));
        }
    }
}

impl<'a> Editor<'a> {
    fn open(chaos: &'a Chaos, session: Option<&str>) -> Self {
        eventually("an editor has its session", || {
            let seen = Window { session: session.unwrap_or_default().into(), ..Window::default() };
            let mut editor =
                Self { chaos, peer: chaos.world.peer(&["acp", "--source-type", "editor"]), seen };
            editor.call("initialize", json!({ "protocolVersion": 1 }))?;
            let mut params = json!({ "cwd": chaos.world.workspace, "mcpServers": [] });
            if let Some(session) = session {
                params["sessionId"] = session.into();
                return editor.call("session/load", params).map(|_| editor);
            }
            let session = string(&editor.call("session/new", params)?["sessionId"]);
            chaos.note(|evidence| evidence.made.push((session.clone(), "sourceType", "editor".into())));
            editor.seen.session = session;
            Some(editor)
        })
    }

    fn fork(&mut self) -> Option<String> {
        let parent = self.seen.session.clone();
        let params = json!({ "sessionId": parent, "cwd": self.chaos.world.workspace });
        let fork = string(&self.call("session/fork", params)?["sessionId"]);
        self.chaos.note(|evidence| evidence.made.push((fork.clone(), "parentSessionId", parent)));
        Some(fork)
    }

    /// The result of a request, if it succeeds. Meanwhile it shows replies and allows tools.
    fn call(&mut self, method: &str, params: Value) -> Option<Value> {
        let id = self.peer.request(method, params);
        loop {
            let frame = self.peer.next();
            match frame["method"].as_str() {
                Some("session/request_permission") => self.peer.respond(&frame, allow()),
                Some(_) => self.seen.reply += &reply_of(&[frame]),
                None if frame["id"] == id => return frame.get("result").cloned(),
                None => self.seen.stray_answers.push(frame),
            }
        }
    }
}

impl Drop for Editor<'_> {
    fn drop(&mut self) {
        let seen = std::mem::take(&mut self.seen);
        self.chaos
            .note(|evidence| evidence.windows.extend(Some(seen).filter(|seen| !seen.session.is_empty())));
    }
}
