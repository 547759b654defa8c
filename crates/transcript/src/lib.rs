//! Transcripts: one append-only JSONL file per session, and the only truth about it.
//!
//! Nothing here is async, and nothing starts a process.

mod context;
mod delete;
pub mod disk;
pub mod edits;
mod history;
mod identity;
pub mod parallel;
pub mod payload;
mod reader;
mod record;
mod scan;
mod state;
mod store;
mod summary;
pub mod tool;
pub mod update;
mod writer;

use std::io;

pub use context::{AgentMemory, Context, Setting};
pub use history::History;
pub use identity::{Link, Source, SourceId, SourceType};
pub use reader::Damage;
pub use record::{Entry, Record, now};
pub use scan::{Loss, Piece, Scan};
pub use store::{Report, Store};
pub use summary::{Failure, OpenRequest, Summary, Title, TitleSource, Turn};
pub use writer::Writer;

/// The newest format that this build reads, and the one that it writes.
pub const FORMAT_VERSION: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no session {0}")]
    NotFound(uuid::Uuid),
    #[error("session {0} already exists")]
    Exists(uuid::Uuid),
    #[error("another process holds session {0}")]
    Locked(uuid::Uuid),
    #[error(
        "the transcript has format version {0}, and this acpd reads up to version {FORMAT_VERSION}; upgrade acpd"
    )]
    NewerFormat(u32),
    #[error("the transcript is unreadable: {0}")]
    Unreadable(String),
    #[error("cannot use the transcript: {0}")]
    Io(#[from] io::Error),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;
