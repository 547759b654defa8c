//! From an agent's name to the command that starts it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use uuid::Uuid;

use crate::config::CommandLine;
use crate::{Config, Error, Home};

pub const DEMO: &str = "demo";
/// Each preset's name, its command, and the npm package that has that command.
const PRESETS: [(&str, &[&str], Option<&str>); 6] = [
    ("claude", &["claude-agent-acp"], Some("@agentclientprotocol/claude-agent-acp")),
    ("codex", &["codex-acp"], Some("@agentclientprotocol/codex-acp")),
    ("gemini", &["gemini", "--acp"], Some("@google/gemini-cli")),
    ("goose", &["goose", "acp"], None),
    ("opencode", &["opencode", "acp"], Some("opencode-ai")),
    ("qwen", &["qwen", "--acp"], Some("@qwen-code/qwen-code")),
];

pub type Environment = Vec<(OsString, OsString)>;

#[derive(Clone, Debug, PartialEq)]
pub struct AgentCommand {
    pub program: PathBuf,
    pub args: Vec<String>,
    /// The whole environment.
    pub env: BTreeMap<OsString, OsString>,
}

/// The agents that a caller with a given environment can name.
pub struct Agents<'a> {
    home: &'a Home,
    config: Config,
    env: Environment,
}

impl<'a> Agents<'a> {
    /// Reads the config anew, so that an edit needs no restart. With no `env`, this process's is used.
    pub fn load(home: &'a Home, env: Option<Environment>) -> Result<Self, Error> {
        let env = env.unwrap_or_else(|| std::env::vars_os().collect());
        Ok(Self { home, config: Config::load(home)?, env })
    }

    pub fn names(&self) -> Vec<&str> {
        let presets = PRESETS.iter().map(|(name, ..)| *name);
        let mut names: Vec<&str> = self.config.agents.keys().map(String::as_str).chain(presets).collect();
        names.push(DEMO);
        names.sort_unstable();
        names.dedup();
        names
    }

    /// The configured default, or else the only real agent that is installed. Never a guess.
    pub fn default_name(&self) -> Result<String, Error> {
        if let Some(name) = &self.config.default_agent {
            return Ok(name.clone());
        }
        let mut installed = self.names();
        installed.retain(|name| *name != DEMO && self.command(name).is_ok());
        match installed[..] {
            [only] => Ok(only.to_owned()),
            _ => Err(Error::UnknownAgent(format!(
                "no agent was named; choose one of: {}; or set default_agent in {}",
                [&installed[..], &[DEMO]].concat().join(", "),
                self.home.config_file().display()
            ))),
        }
    }

    pub fn command(&self, name: &str) -> Result<AgentCommand, Error> {
        let mut env: BTreeMap<OsString, OsString> = self.env.iter().cloned().collect();
        env.extend(self.home.variable().map(|(name, root)| (name.into(), root.into())));
        let words = if let Some(entry) = self.config.agents.get(name) {
            env.extend(entry.env.iter().map(|(name, value)| (name.into(), value.into())));
            let words = match &entry.command {
                // Editors' settings give the program alone, unquoted, with its arguments apart.
                CommandLine::Line(line) if Path::new(&*shellexpand::tilde(line)).is_file() => {
                    vec![line.clone()]
                }
                CommandLine::Line(line) => split(line)?,
                CommandLine::Words(words) => words.clone(),
            };
            words.iter().chain(&entry.args).map(|word| shellexpand::tilde(word).into_owned()).collect()
        } else if let Some((_, words, _)) = PRESETS.iter().find(|(preset, ..)| *preset == name) {
            words.iter().map(|word| (*word).to_owned()).collect()
        } else if name == DEMO {
            return Ok(AgentCommand {
                program: self.home.executable.clone(),
                args: vec!["demo-agent".into()],
                env,
            });
        } else {
            self.remembered(name)?
        };
        let (program, args) = words.split_first().ok_or_else(|| empty(name))?;
        let found = which::which_in(program, env.get(&OsString::from("PATH")), &self.home.config);
        let program = found.map_err(|_| not_installed(name, program))?;
        Ok(AgentCommand { program, args: args.to_vec(), env })
    }

    /// Gives a name to a local caller's command line, so that its sessions can be resumed later.
    /// The line stays out of transcripts: it may hold a key, and a copied transcript must run nothing.
    pub fn remember(&self, line: &str) -> Result<String, Error> {
        let mut words = split(line)?;
        let program = words.first_mut().ok_or_else(|| empty(line))?;
        if program.contains('/') {
            let path = PathBuf::from(&*shellexpand::tilde(program));
            *program = std::path::absolute(&path).map_err(crate::at(&path))?.to_string_lossy().into_owned();
        }
        let stem: String =
            program.rsplit('/').next().unwrap_or_default().chars().filter(is_name_char).take(32).collect();
        let content = serde_json::to_vec(&words).expect("strings serialize");
        let digest = Uuid::new_v5(&Uuid::NAMESPACE_OID, &content).simple().to_string();
        let name = format!("{stem}-{}", &digest[..12]);
        if !self.command_file(&name).exists() {
            crate::write_atomically(&self.command_file(&name), &content)?;
        }
        Ok(name)
    }

    fn remembered(&self, name: &str) -> Result<Vec<String>, Error> {
        let content = name.chars().all(|c| is_name_char(&c)).then(|| std::fs::read(self.command_file(name)));
        content.and_then(|content| serde_json::from_slice(&content.ok()?).ok()).ok_or_else(|| {
            Error::UnknownAgent(format!(
                "no agent is named {name:?}; choose one of: {}; or add it to {}",
                self.names().join(", "),
                self.home.config_file().display()
            ))
        })
    }

    fn command_file(&self, name: &str) -> PathBuf {
        self.home.data.join("commands").join(format!("{name}.json"))
    }
}

fn is_name_char(c: &char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_')
}

fn split(line: &str) -> Result<Vec<String>, Error> {
    shlex::split(line).ok_or_else(|| Error::AgentCommand("the agent's command has an unclosed quote".into()))
}

fn not_installed(name: &str, program: &str) -> Error {
    let package = PRESETS.iter().find(|(_, words, _)| words[0] == program).and_then(|(.., package)| *package);
    let advice = package.map(|package| format!("; try: npm install -g {package}")).unwrap_or_default();
    Error::AgentCommand(format!(
        "agent {name:?} needs the command {program:?}, which is not installed or not on PATH{advice}"
    ))
}

fn empty(name: &str) -> Error {
    Error::AgentCommand(format!("the command of agent {name:?} is empty"))
}
