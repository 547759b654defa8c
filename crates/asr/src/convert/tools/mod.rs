//! Keeps the tool calls that are open, and tells which one an update is about.

mod call;

use std::collections::{HashSet, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};

use acpd_json::parsed::{members, text};

use crate::out::{Origin, Out};
use call::Call;

/// Past either, the oldest open call is written with an unknown outcome.
const MOST_OPEN: usize = 256;
const MOST_OPEN_BYTES: usize = 32 << 20;
/// Past this, ids are not remembered, and every call gets one of ours.
const MOST_KNOWN: usize = 200_000;
const END_OF_OUR_IDS: &str = ".call\"";

#[derive(Default)]
pub struct Tools {
    open: VecDeque<Call>,
    /// Agents use an id again, as after a restart, but a stream may have only one result for each.
    known: HashSet<u64>,
}

impl Tools {
    pub fn is_open(&self) -> bool {
        !self.open.is_empty()
    }

    pub fn known(&self) -> usize {
        self.known.len()
    }

    /// Says whether the update could be read.
    pub fn read_call(&mut self, out: &mut Out, update: &str, at: Origin, turn: Option<&str>) -> bool {
        let Some(id) = id_of(update) else { return false };
        let place = self.find_or_begin(out, id, at, turn);
        match self.open[place].patch(update, at).as_deref() {
            Some(status @ ("completed" | "failed" | "cancelled")) => {
                self.open.remove(place).into_iter().for_each(|call| call.write_result(out, status));
            }
            Some("in_progress") => self.open[place].write_call(out),
            _ => {}
        }
        self.make_room(out);
        true
    }

    /// Says whether the update is of a call whose result is yet to be written.
    pub fn read_update(&mut self, out: &mut Out, update: &str, at: Origin, turn: Option<&str>) -> bool {
        let is_late =
            id_of(update).is_some_and(|id| self.find(id).is_none() && self.known.contains(&hash(id)));
        !is_late && self.read_call(out, update, at, turn)
    }

    /// Gives the `callId` that a request for permission is about.
    pub fn read_request(
        &mut self,
        out: &mut Out,
        asked: &str,
        at: Origin,
        turn: Option<&str>,
    ) -> Option<String> {
        let place = self.find_or_begin(out, id_of(asked)?, at, turn);
        self.open[place].read_request(out, asked, at);
        let call_id = self.open[place].call_id.clone();
        self.make_room(out);
        Some(call_id)
    }

    /// At the end of a turn. A result may still come, so the calls stay open.
    pub fn write_calls(&mut self, out: &mut Out) {
        self.open.iter_mut().for_each(|call| call.write_call(out));
    }

    pub fn abandon(&mut self, out: &mut Out) {
        self.open.drain(..).for_each(|call| call.write_result(out, "unknown"));
    }

    fn find(&self, id: &str) -> Option<usize> {
        self.open.iter().position(|call| call.native_id == id)
    }

    fn find_or_begin(&mut self, out: &Out, id: &str, at: Origin, turn: Option<&str>) -> usize {
        self.find(id).unwrap_or_else(|| {
            let is_new = self.known.len() < MOST_KNOWN && self.known.insert(hash(id));
            let is_usable =
                is_new && out.has_content() && !out.has_secret(id) && !id.ends_with(END_OF_OUR_IDS);
            let call_id = if is_usable { id.to_owned() } else { format!("\"{}{END_OF_OUR_IDS}", at.id()) };
            self.open.push_back(Call::new(id, call_id, at, turn));
            self.open.len() - 1
        })
    }

    fn make_room(&mut self, out: &mut Out) {
        while self.open.len() > MOST_OPEN
            || (self.open.len() > 1 && self.open.iter().map(Call::size).sum::<usize>() > MOST_OPEN_BYTES)
        {
            self.open.pop_front().into_iter().for_each(|call| call.write_result(out, "unknown"));
        }
    }
}

fn id_of(update: &str) -> Option<&str> {
    members(update)
        .find(|(key, _)| *key == r#""toolCallId""#)
        .map(|(_, id)| id)
        .filter(|id| id.starts_with('"'))
}

fn hash(id: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    text(id).hash(&mut hasher);
    hasher.finish()
}
