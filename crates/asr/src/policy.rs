//! What an export may say.

use acpd_home::{Config, Home};
use serde::{Deserialize, Serialize};

use crate::Namespace;
use crate::secrets::{self, Name, Secrets};

/// A shorter value would be found in ordinary words.
const SHORTEST_KNOWN_SECRET: usize = 8;

/// How much of a session's content an export holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "ContentLevel")]
pub enum Level {
    /// The text as it was recorded, secrets included.
    Full,
    /// The text, less known secrets and binary data.
    #[default]
    Redacted,
    /// What happened and when, with no text and no path.
    Metadata,
}

#[derive(Clone)]
pub struct Policy {
    pub level: Level,
    pub namespace: Option<Namespace>,
    /// None are looked for at level `full`.
    pub(crate) secrets: Option<Secrets>,
}

impl Policy {
    /// It depends on the files of `home` and not on the caller's environment, so every front gives one stream.
    pub fn load(home: &Home, level: Level) -> Result<Self, acpd_home::Error> {
        let config = Config::load(home)?;
        let refuse = |message: String| acpd_home::Error::Config { path: home.config_file(), message };
        let secrets = || {
            // A pattern may be a secret itself, so an error does not quote it.
            let compile = |(at, pattern): (usize, &String)| {
                regex::Regex::new(pattern)
                    .map_err(|_| refuse(format!("entry {} of `redact` is not a regular expression", at + 1)))
            };
            let patterns = config.redact.iter().enumerate().map(compile).collect::<Result<_, _>>()?;
            let token = acpd_home::read_text(&home.token_file())?;
            let is_secret =
                |(name, value): &(&str, &str)| Name::of(name).is_some() || secrets::looks_random(value);
            let variables = config.agent_variables().filter(is_secret).map(|(_, value)| value);
            let values = variables.chain([token.trim()]).filter(|value| value.len() >= SHORTEST_KNOWN_SECRET);
            Secrets::new(patterns, values.map(str::to_owned).collect())
                .map_err(|_| refuse("the `env` tables are too large to look for their values".into()))
        };
        let secrets = (level != Level::Full).then(secrets).transpose()?;
        Ok(Self { level, namespace: crate::configured_namespace(home)?, secrets })
    }
}
