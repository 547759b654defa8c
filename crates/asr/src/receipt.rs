//! What an export did and what it cost. It is given to the caller, and is no part of a bundle.

use std::time::Instant;

use schemars::JsonSchema;
use serde::Serialize;
use uuid::Uuid;

use crate::Level;

#[derive(Debug, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Receipt {
    pub content_level: Level,
    /// Sessions that had no capture before.
    pub added: u64,
    /// Sessions whose capture gained lines at its end.
    pub appended: u64,
    /// Sessions that needed a new capture. The old one is kept.
    pub replaced: u64,
    pub unchanged: u64,
    /// Each session whose transcript was read. One whose files are as the last export found them is not.
    pub read: Vec<Reading>,
    /// Files among the transcripts that belong to no session.
    pub unattributed: Vec<Unattributed>,
    /// Sessions that could not be exported.
    pub failed: Vec<Failed>,
    pub cost: Cost,
}

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Reading {
    pub session_id: Uuid,
    pub acquisition: Acquisition,
    /// The transcript's length when it was opened.
    pub length: u64,
    /// The end of its last whole record. The stream holds nothing from beyond it.
    pub boundary: u64,
    /// With those of a branch's ancestors, which are read twice.
    pub source_bytes_read: u64,
    pub converted_bytes: u64,
    pub record_count: u64,
    /// How many ids of tool calls were held in memory, at 8 bytes each.
    pub call_ids: u64,
}

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Acquisition {
    /// A child held the session, so a message or a tool call that it had not completed is left for a later export.
    Live,
    Quiescent,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Unattributed {
    pub reason: String,
    pub count: u64,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Failed {
    pub session_id: Uuid,
    pub error: String,
}

#[derive(Debug, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cost {
    /// Transcripts whose size and times were looked at.
    pub sources_checked: u64,
    /// Bytes of transcripts that were read for their records or copied.
    pub source_bytes_read: u64,
    /// Transcripts are not compressed, so this is 0.
    pub compressed_bytes_read: u64,
    /// Bytes of the manifest, and of earlier captures that were compared with new ones.
    pub bundle_bytes_read: u64,
    pub converted_bytes: u64,
    /// Bytes that were staged in the bundle's folder.
    pub temporary_bytes: u64,
    /// The manifest, which is the only index that is kept from one export to the next.
    pub identity_index_bytes: u64,
    /// Known on Linux.
    pub peak_memory_bytes: Option<u64>,
    /// Loading the policy and the manifest, waiting for the bundle's lock, and finding what has changed.
    pub setup_ms: f64,
    /// Reading, converting and writing, which are interleaved.
    pub conversion_ms: f64,
    /// Syncing, and putting files in place.
    pub commit_ms: f64,
}

impl Receipt {
    pub fn new(content_level: Level) -> Self {
        Self { content_level, ..Self::default() }
    }

    pub fn add_reading(&mut self, reading: Reading) {
        self.cost.source_bytes_read += reading.source_bytes_read;
        self.cost.converted_bytes += reading.converted_bytes;
        self.read.push(reading);
    }

    pub(crate) fn add_unattributed(&mut self, reason: &str) {
        match self.unattributed.iter_mut().find(|known| known.reason == reason) {
            Some(known) => known.count += 1,
            None => self.unattributed.push(Unattributed { reason: reason.to_owned(), count: 1 }),
        }
    }
}

/// The milliseconds since `start`, which then starts again.
pub fn lap(start: &mut Instant) -> f64 {
    std::mem::replace(start, Instant::now()).elapsed().as_micros() as f64 / 1000.0
}
