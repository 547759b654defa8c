//! Agent Session Records (ASR 0.1): how sessions are named, exported and found by other tools.
//!
//! It reads transcripts and nothing else of a session, so it needs no supervisor. Nothing here is async.

pub mod bundle;
mod clean;
mod convert;
mod out;
mod policy;
pub mod receipt;
mod reference;
mod secrets;
pub mod sources;
mod stream;

pub use policy::{Level, Policy};
pub use reference::{AGENT, BadReference, Namespace, Reference, SessionRef, record_id};
pub use stream::Stream;

pub const FORMAT_VERSION: &str = "0.1";
pub const MEDIA_TYPE: &str = "application/vnd.agent-session+jsonl";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Transcript(#[from] acpd_transcript::Error),
    #[error(transparent)]
    Home(#[from] acpd_home::Error),
    /// The caller asked for what cannot be done.
    #[error("{0}")]
    Refused(String),
    #[error("there is no source {0}; `acpd sources list` shows them")]
    NoSource(String),
    /// A discovery file or its command cannot be used.
    #[error("{0}")]
    Source(String),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The `namespace` of `config.toml`.
pub fn configured_namespace(home: &acpd_home::Home) -> Result<Option<Namespace>, acpd_home::Error> {
    let refuse =
        |message: &str| acpd_home::Error::Config { path: home.config_file(), message: message.into() };
    acpd_home::Config::load(home)?.namespace.map(Namespace::try_from).transpose().map_err(refuse)
}

/// For files that people read too.
fn pretty(value: &impl serde::Serialize) -> String {
    serde_json::to_string_pretty(value).expect("our types serialize as JSON") + "\n"
}
