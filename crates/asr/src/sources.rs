//! Discovery files, by which agents declare their sessions, and the user's consent to run their commands.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use acpd_home::{Home, at};
use acpd_transcript::Store;
use etcetera::BaseStrategy;
use serde::{Deserialize, Serialize};

use crate::{AGENT, Error, FORMAT_VERSION, Result};

const LARGEST_FILE: u64 = 1 << 20;

/// A discovery file. Whoever wrote it only claims these things.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Declaration {
    pub agent: String,
    pub namespace: Option<String>,
    pub export_command: Option<Vec<String>>,
    pub native_paths: Option<Vec<String>>,
    pub format_versions: Option<Vec<String>>,
    pub supports_deletion_hook: Option<bool>,
}

pub struct Source {
    pub file: PathBuf,
    pub declaration: Declaration,
}

/// Exactly what would run, which is what the user consents to.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Invocation {
    pub command: Vec<String>,
    /// The file that the command's first word names on `PATH`.
    pub program: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Consent {
    NotGiven,
    Given,
    /// It was given for another command.
    Lapsed,
}

/// The same folder for every tool, so `ACPD_HOME` does not move it.
pub fn folder() -> Result<PathBuf> {
    Ok(user()?.config_dir().join("agent-sessions/sources"))
}

fn user() -> Result<etcetera::base_strategy::Xdg> {
    etcetera::base_strategy::Xdg::new().map_err(|error| Error::Source(error.to_string()))
}

/// Writes our own discovery file, and gives its path.
pub fn install(home: &Home) -> Result<PathBuf> {
    let text = |path: &Path| {
        path.to_str()
            .map(str::to_owned)
            .ok_or_else(|| Error::Source(format!("{path:?} is not UTF-8, which JSON needs")))
    };
    let running = std::env::current_exe().map_err(at(Path::new("acpd")))?;
    // A link on PATH outlasts an upgrade that moves the file.
    let linked = which::which("acpd").ok().filter(|link| link.is_absolute() && is_same_file(link, &running));
    let mut command = match home.variable() {
        Some((name, root)) => vec!["/usr/bin/env".to_owned(), format!("{name}={}", text(root)?)],
        None => Vec::new(),
    };
    command.push(text(&linked.unwrap_or(running))?);
    command.extend(["sessions", "export", "--format", "agent-session"].map(String::from));
    let sessions = Store::new(home.data()).folder();
    let sessions =
        sessions.strip_prefix(user()?.home_dir()).map_or(sessions.clone(), |rest| Path::new("~").join(rest));
    let escape = |c: char| if "*?[{".contains(c) { format!("[{c}]") } else { c.to_string() };
    let declaration = Declaration {
        agent: AGENT.into(),
        namespace: crate::configured_namespace(home)?.map(|namespace| namespace.as_str().into()),
        export_command: Some(command),
        native_paths: Some(vec![text(&sessions)?.chars().map(escape).collect::<String>() + "/*.jsonl"]),
        format_versions: Some(vec![FORMAT_VERSION.into()]),
        supports_deletion_hook: Some(false),
    };
    let file = file_of(AGENT)?;
    acpd_home::write_atomically(&file, crate::pretty(&declaration).as_bytes())?;
    Ok(file)
}

/// Each discovery file by its name, read or not.
pub fn all() -> Result<Vec<(String, Result<Source>)>> {
    let folder = folder()?;
    let files = if folder.exists() { Some(folder.read_dir().map_err(at(&folder))?) } else { None };
    let name =
        |file: std::fs::DirEntry| Some(file.file_name().to_string_lossy().strip_suffix(".json")?.to_owned());
    let mut names: Vec<String> = files.into_iter().flatten().flatten().filter_map(name).collect();
    names.sort();
    Ok(names.into_iter().map(|name| (name.clone(), Source::read(&name))).collect())
}

/// Says whether there was any consent. The source's file need not exist any more.
pub fn revoke(home: &Home, agent: &str) -> Result<bool> {
    let file = home.source_consent(checked(agent)?);
    Ok(file.exists().then(|| acpd_home::remove_durably(&file)).transpose()?.is_some())
}

fn checked(agent: &str) -> Result<&str> {
    match crate::reference::is_agent_name(agent) {
        true => Ok(agent),
        false => {
            Err(Error::Refused(format!("{agent:?} is not an agent name, such as goose or com.example.agent")))
        }
    }
}

fn file_of(agent: &str) -> Result<PathBuf> {
    Ok(folder()?.join(format!("{}.json", checked(agent)?)))
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}

impl Source {
    pub fn read(agent: &str) -> Result<Self> {
        let file = file_of(agent)?;
        let refuse = |why: String| Err(Error::Source(format!("{}: {why}", file.display())));
        match file.metadata() {
            Err(_) => return Err(Error::NoSource(agent.to_owned())),
            Ok(found) if !found.is_file() || found.len() > LARGEST_FILE => {
                return refuse(format!("a discovery file is a plain file of at most {LARGEST_FILE} bytes"));
            }
            Ok(_) => {}
        }
        match serde_json::from_str::<Declaration>(&acpd_home::read_text(&file)?) {
            Ok(declaration) if declaration.agent == agent => Ok(Self { file, declaration }),
            Ok(other) => {
                refuse(format!("it is the file of {agent}, but declares the agent {:?}", other.agent))
            }
            Err(error) => refuse(error.to_string()),
        }
    }

    pub fn invocation(&self) -> Result<Invocation> {
        let refuse = |why: String| Error::Source(format!("{}: {why}", self.file.display()));
        let command = self.declaration.export_command.clone().unwrap_or_default();
        let word = command.first().ok_or_else(|| refuse("it has no exportCommand".into()))?;
        // Neither the word nor PATH may make the program depend on the folder that the user is in.
        let is_anchored = word.starts_with('/') || !word.contains('/');
        let path = std::env::var_os("PATH").unwrap_or_default();
        let path =
            std::env::join_paths(std::env::split_paths(&path).filter(|folder| folder.is_absolute())).ok();
        let program = which::which_in(word, path, "/").ok().filter(|_| is_anchored);
        let program = program
            .ok_or_else(|| refuse(format!("{word:?} is not a program on PATH, or the full path of one")))?;
        Ok(Invocation { command, program })
    }

    /// Signs that the command is not the agent that the user installed.
    pub fn doubts(&self, invocation: &Invocation) -> Vec<String> {
        let (agent, program) = (&self.declaration.agent, &invocation.program);
        let name = program.file_name().unwrap_or_default().to_string_lossy();
        let mut doubts = Vec::new();
        if name != **agent && !agent.split(['.', '-']).any(|part| part == name) {
            doubts.push(format!("the program is {name}, which is not named after {agent}"));
        }
        if !which::which(&*name).is_ok_and(|found| is_same_file(&found, program)) {
            doubts.push(format!("{} is not the {name} on your PATH", program.display()));
        }
        let me = rustix::process::geteuid().as_raw();
        for path in [&self.file, program] {
            if path.metadata().is_ok_and(|file| file.mode() & 0o002 != 0 || ![0, me].contains(&file.uid())) {
                doubts.push(format!("another user can change {}", path.display()));
            }
        }
        doubts
    }

    pub fn consent(&self, home: &Home, invocation: Option<&Invocation>) -> Result<Consent> {
        let given = acpd_home::read_text(&home.source_consent(&self.declaration.agent))?;
        Ok(match serde_json::from_str::<Invocation>(&given) {
            Ok(given) if Some(&given) == invocation => Consent::Given,
            Ok(_) => Consent::Lapsed,
            Err(_) => Consent::NotGiven,
        })
    }

    /// `shown` is what the user saw, whatever the file says by now.
    pub fn allow(&self, home: &Home, shown: &Invocation) -> Result<()> {
        let text = serde_json::to_vec(shown).map_err(|error| Error::Source(error.to_string()))?;
        Ok(acpd_home::write_atomically(&home.source_consent(&self.declaration.agent), &text)?)
    }

    /// The only way to a source's command. It runs in `/`, so that no argument names a file of the current folder.
    pub fn command(&self, home: &Home) -> Result<Command> {
        let (invocation, agent) = (self.invocation()?, &self.declaration.agent);
        let why = match self.consent(home, Some(&invocation))? {
            Consent::Given => {
                let mut command = Command::new(invocation.program);
                command.args(&invocation.command[1..]).current_dir("/");
                return Ok(command);
            }
            Consent::Lapsed => "has changed since you allowed it",
            Consent::NotGiven => "is not allowed",
        };
        Err(Error::Source(format!(
            "the command of {agent} {why}; `acpd sources allow {agent}` shows it and asks"
        )))
    }
}
