//! Agent Session Records (ASR 0.1): how sessions are named, exported and found by other tools.

mod reference;

pub use reference::{AGENT, BadReference, Namespace, Reference, SessionRef, record_id};

/// The `namespace` of `config.toml`.
pub fn configured_namespace(home: &acpd_home::Home) -> Result<Option<Namespace>, acpd_home::Error> {
    let refuse =
        |message: &str| acpd_home::Error::Config { path: home.config_file(), message: message.into() };
    acpd_home::Config::load(home)?.namespace.map(Namespace::try_from).transpose().map_err(refuse)
}
