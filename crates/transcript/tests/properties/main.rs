//! Seeded properties of the writer, the reader and the fold.

mod fold;
mod reader;

use std::fs::File;
use std::ops::ControlFlow;

use acpd_transcript::disk::Disk;
use acpd_transcript::{History, Record, Store, Writer};
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;
use tempfile::TempDir;
use uuid::Uuid;

const ID: Uuid = Uuid::from_u128(1);

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Nothing here is about durability, and real syncs would take most of the time.
struct NeverSynced(File);

impl Disk for NeverSynced {
    fn write_at(&mut self, bytes: &[u8], offset: u64) -> std::io::Result<()> {
        Disk::write_at(&mut self.0, bytes, offset)
    }

    fn sync(&mut self) -> std::io::Result<()> {
        Ok(())
    }

    fn truncate(&mut self, length: u64) -> std::io::Result<()> {
        self.0.truncate(length)
    }
}

fn disk(file: File) -> std::io::Result<Box<dyn Disk>> {
    Ok(Box::new(NeverSynced(file)))
}

fn create() -> (TempDir, Store, Writer) {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::new(folder.path());
    let header = json!({
        "version": 1, "sessionId": ID, "cwd": "/w", "workspace": "/w", "agent": "a", "shared": false,
        "epoch": ID, "bootId": "boot",
    });
    let writer = Writer::create(&store, serde_json::from_value(header).unwrap(), disk).unwrap();
    (folder, store, writer)
}

fn visit_all(history: &mut History, mut visit: impl FnMut(&Record)) {
    let flow = history.visit(|record| {
        visit(record);
        ControlFlow::Continue(())
    });
    assert!(flow.unwrap().is_continue());
}
