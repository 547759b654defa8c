//! `config.toml`.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;

use crate::{Error, Home};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub default_agent: Option<String>,
    pub host: Option<String>,
    pub port: Option<u16>,
    pub allow_hosts: Vec<String>,
    pub allow_origins: Vec<String>,
    pub max_sessions: usize,
    /// Goes into every reference to a session of this installation.
    pub namespace: Option<String>,
    pub max_awake: usize,
    /// Regular expressions for more secrets to keep out of exports.
    pub redact: Vec<String>,
    idle_seconds: u32,
    sleep_seconds: u32,
    spare_seconds: u32,
    pub(crate) agents: BTreeMap<String, AgentEntry>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct AgentEntry {
    pub command: CommandLine,
    #[serde(default)]
    pub args: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "a command is a string or a list of strings")]
pub(crate) enum CommandLine {
    Line(String),
    Words(Vec<String>),
}

impl Default for Config {
    fn default() -> Self {
        Self {
            default_agent: None,
            host: None,
            port: None,
            allow_hosts: Vec::new(),
            allow_origins: Vec::new(),
            max_sessions: 2_000,
            namespace: None,
            max_awake: 12,
            redact: Vec::new(),
            idle_seconds: 300,
            sleep_seconds: 600,
            spare_seconds: 300,
            agents: BTreeMap::new(),
        }
    }
}

impl Config {
    pub fn load(home: &Home) -> Result<Self, Error> {
        let path = home.config_file();
        let text = crate::read_text(&path)?;
        toml::from_str(&text).map_err(|error| {
            // The parser would quote the line or the value, which may be a key from an `env` table.
            let message = match error.message().rsplit_once("\", expected ") {
                Some((_, expected)) => format!("expected {expected}, not a string"),
                None => error.message().to_owned(),
            };
            let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
            let line = before.matches('\n').count() + 1;
            Error::Config { path, message: format!("line {line}: {message}") }
        })
    }

    /// How long an idle agent keeps running. `None`: for as long as its session is live.
    pub fn sleep_timeout(&self) -> Option<Duration> {
        (self.sleep_seconds > 0).then(|| Duration::from_secs(self.sleep_seconds.into()))
    }

    pub fn spare_lifetime(&self) -> Duration {
        Duration::from_secs(self.spare_seconds.into())
    }

    /// The names and values in every agent's `env`.
    pub fn agent_variables(&self) -> impl Iterator<Item = (&str, &str)> {
        self.agents.values().flat_map(|agent| &agent.env).map(|(name, value)| (&**name, &**value))
    }

    /// How long a session with no turn and no client stays live.
    pub fn idle_timeout(&self) -> Duration {
        Duration::from_secs(self.idle_seconds.into())
    }
}
