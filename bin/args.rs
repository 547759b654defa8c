//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;

use acpd_home::{Agents, Home};
use acpd_server::USUAL_PORT;
use acpd_transcript::{Source, SourceId, SourceType};
use anyhow::Context;
use clap::{Args, Parser, Subcommand};

use crate::git::GitCommand;
use crate::service::ServiceCommand;
use crate::sessions::SessionsCommand;
use crate::sources::SourcesCommand;
use crate::tasks::TasksCommand;

/// Keeps coding-agent sessions: they outlive the editor, the daemon and a reboot.
#[derive(Parser)]
#[command(name = "acpd", version, after_help = "To try it with no account:  acpd run --agent demo hello")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Send a prompt and stream the reply, or start a conversation
    Run(RunArgs),
    /// Be an editor's ACP agent, on stdio
    Acp(AcpArgs),
    /// Open the web console in a browser
    Open(crate::open::OpenArgs),
    /// List, follow, branch and remove sessions
    #[command(subcommand)]
    Sessions(SessionsCommand),
    /// Send prompts on a schedule
    #[command(subcommand)]
    Tasks(TasksCommand),
    /// Link commits to the sessions that made them
    #[command(subcommand)]
    Git(GitCommand),
    /// Declare acpd's sessions to other tools, and export other agents'
    #[command(subcommand)]
    Sources(SourcesCommand),
    /// List the agents that can be named, and which are installed
    Agents(Format),
    /// Run the supervisor, with its REST and SSE API
    Serve(ServeArgs),
    /// Run the supervisor at each login, under systemd or launchd
    #[command(subcommand)]
    Service(ServiceCommand),
    /// Say whether the supervisor is running, and where
    Status(Format),
    /// Restart the supervisor; sessions go on
    Restart,
    /// Close every session, and end the supervisor
    Stop,
    /// Check the set-up, and say how to mend it
    Doctor(Format),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Run one session as an ACP agent on stdio, with no supervisor
    Child {
        #[command(flatten)]
        agent: AgentChoice,
        /// Leave the caller's terminal and process group, and take stdin as a socket
        #[arg(long, hide = true)]
        supervised: bool,
    },
    #[command(hide = true)]
    Keeper {
        lock: PathBuf,
        program: PathBuf,
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    #[command(hide = true)]
    DemoAgent,
}

#[derive(Args)]
pub struct RunArgs {
    /// The prompt. With `-` it is read from stdin. With none, it is too, or a terminal starts a conversation
    pub prompt: Vec<String>,
    #[command(flatten)]
    pub agent: AgentChoice,
    #[command(flatten)]
    pub source: SourceArgs,
    /// Go on with this session; the start of its id is enough
    #[arg(long, short, value_name = "ID", conflicts_with_all = ["agent", "agent_command", "source_type", "workspace"])]
    pub session: Option<String>,
    /// The folder to work in [default: this one]
    #[arg(long, value_name = "DIR")]
    pub workspace: Option<PathBuf>,
    /// Allow whatever the agent asks to do. Otherwise you are asked or, with no terminal, it is refused
    #[arg(long)]
    pub approve_all: bool,
    /// Print the session's id once the prompt is saved, and leave the agent working
    #[arg(long, short, conflicts_with = "approve_all")]
    pub detach: bool,
    /// Print each ACP update as a line of JSON, and then the result
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct AcpArgs {
    #[command(flatten)]
    pub agent: AgentChoice,
    #[command(flatten)]
    pub source: SourceArgs,
    /// Run the agent itself with these arguments, as editors do to log in
    #[arg(last = true, value_name = "AGENT_ARGS")]
    pub login: Vec<OsString>,
}

#[derive(Args)]
pub struct ServeArgs {
    /// The address to listen on [default: 127.0.0.1]
    #[arg(long)]
    pub host: Option<String>,
    #[arg(long, help = format!("The port to listen on; 0 picks a free one [default: {USUAL_PORT}]"))]
    pub port: Option<u16>,
    /// The bearer token [default: a generated one, kept in a file]
    #[arg(long)]
    pub token: Option<String>,
    /// The folder for requests that name none [default: this one]
    #[arg(long, value_name = "DIR")]
    pub workspace: Option<PathBuf>,
    /// Let web pages of this origin call the API
    #[arg(long, value_name = "ORIGIN")]
    pub allow_origin: Vec<String>,
    #[command(flatten)]
    pub agent: AgentChoice,
    /// Return once the supervisor is up, and leave it running
    #[arg(long)]
    pub background: bool,
    /// Take over from any other supervisor, and leave restarts to systemd or launchd
    #[arg(long, hide = true)]
    pub service: bool,
    #[arg(long, hide = true)]
    pub stage: Option<Stage>,
}

/// The two steps by which a supervisor leaves the process tree of whoever started it.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Stage {
    Launcher,
    Detached,
}

#[derive(Args, Clone, Copy)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct AgentChoice {
    /// claude, codex, gemini, goose, opencode, qwen, demo, or one from config.toml
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Any command that speaks ACP on stdio
    #[arg(long, value_name = "'CMD ARGS'", conflicts_with = "agent")]
    agent_command: Option<String>,
}

#[derive(Args)]
pub struct SourceArgs {
    /// The kind of integration that a session comes from
    #[arg(long, value_name = "TYPE", value_parser = checked::<SourceType>)]
    pub source_type: Option<SourceType>,
    /// Which one of that kind
    #[arg(long, value_name = "ID", requires = "source_type", value_parser = checked::<SourceId>)]
    pub source_id: Option<SourceId>,
}

impl AgentChoice {
    pub fn name(self, home: &Home) -> acpd_rpc::Result<Option<String>> {
        match self.agent_command {
            Some(line) => Ok(Some(Agents::load(home, None)?.remember(&line)?)),
            None => Ok(self.agent),
        }
    }
}

impl SourceArgs {
    pub fn source(self) -> Option<Source> {
        Some(Source { source_type: self.source_type?, source_id: self.source_id })
    }
}

pub fn checked<T: TryFrom<String>>(text: &str) -> Result<T, T::Error> {
    text.to_owned().try_into()
}

/// A folder as ACP wants it: absolute, and as text.
pub fn folder(given: Option<PathBuf>) -> anyhow::Result<String> {
    let path = given
        .map_or_else(std::env::current_dir, std::path::absolute)
        .context("cannot find the working folder")?;
    let path: PathBuf = path.components().collect();
    let refuse = |path| {
        anyhow::anyhow!("ACP cannot name {path:?}, which is not UTF-8; give --workspace a link to it that is")
    };
    path.into_os_string().into_string().map_err(refuse)
}
