//! The `acpd` command: arguments and output only.

mod args;
mod chat;
mod client;
mod conversation;
mod daemon;
mod doctor;
mod editor;
mod git;
mod open;
mod output;
mod permission;
mod run;
mod serve;
mod service;
mod sessions;
mod sources;
mod tasks;
mod terminal;

use std::process::ExitCode;

use acpd_home::Home;
use acpd_rpc::{Code, Fault};
use clap::{CommandFactory, Parser};
use tracing::level_filters::LevelFilter;

use args::{Cli, Command};

fn main() -> ExitCode {
    let command = Cli::parse().command;
    // A command that does the supervisor's work itself should not print the supervisor's log.
    let usual = match command {
        Command::Serve(_) | Command::Child { .. } | Command::Acp(_) => LevelFilter::INFO,
        _ => LevelFilter::WARN,
    };
    let level = std::env::var("ACPD_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(usual);
    // A full disk must not make a log line fatal.
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_max_level(level)
        .with_target(false)
        .log_internal_errors(false)
        .init();
    match start(command) {
        Ok(code) => code,
        Err(error) if output::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            output::note(&format!("acpd: {error:#}"));
            error.downcast_ref().and_then(hint).into_iter().for_each(output::note);
            ExitCode::from(
                match error.downcast_ref::<Fault>().map(|fault| (fault.code, fault.code.class())) {
                    Some((_, 404)) => output::NOT_FOUND,
                    Some((_, 400) | (Code::BranchPointInvalid, _)) => output::BAD_USAGE,
                    _ => output::FAILED,
                },
            )
        }
    }
}

/// What to do next, in the command line's own words.
fn hint(fault: &Fault) -> Option<&'static str> {
    Some(match fault.code {
        _ if fault.needs_authentication() => {
            "Log in with the agent's own command, or put its key in the environment."
        }
        Code::SessionNotFound => "`acpd sessions list` shows the sessions.",
        Code::SessionArchived => "`acpd sessions unarchive ID` brings it back.",
        Code::TaskNotFound => "`acpd tasks list` shows the tasks.",
        Code::TaskDisabled => "`acpd tasks resume ID` enables it.",
        Code::UnknownAgent | Code::AgentNotInstalled => {
            "Give --agent NAME; `acpd agents` shows which are installed."
        }
        Code::BranchPointInvalid | Code::BranchWhilePromptActive => {
            "`acpd sessions show ID` gives the event that ends each turn, for --at."
        }
        Code::TranscriptUnreadable | Code::StorageFailed => "`acpd doctor` looks for the cause.",
        _ => return None,
    })
}

fn start(command: Command) -> anyhow::Result<ExitCode> {
    // Only the supervisor has enough to do for more than one thread.
    let runtime = match command {
        Command::Serve(_) => {
            // Children and agents need cores too, and waking a thread that has none free only slows a turn.
            let workers = acpd_transcript::parallel::cores().div_ceil(2);
            tokio::runtime::Builder::new_multi_thread().worker_threads(workers).enable_all().build()?
        }
        _ => tokio::runtime::Builder::new_current_thread().enable_all().build()?,
    };
    let outcome = runtime.block_on(dispatch(command));
    // A read of stdin cannot be interrupted, and must not keep the process.
    runtime.shutdown_background();
    outcome
}

async fn dispatch(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Keeper { lock, program, args } => {
            return Ok(acpd_child::keeper::run(&lock, &program, &args).await?.into());
        }
        Command::DemoAgent => acpd_demo_agent::run().await,
        Command::Run(args) => return run::run(Home::from_env()?, args).await,
        Command::Sessions(command) => return sessions::run(Home::from_env()?, command).await,
        Command::Open(args) => open::run(Home::from_env()?, args).await?,
        Command::Tasks(command) => tasks::run(Home::from_env()?, command).await?,
        Command::Git(command) => git::run(Home::from_env()?, command).await?,
        Command::Sources(command) => return sources::run(&Home::from_env()?, command),
        Command::Agents(format) => doctor::agents(&Home::from_env()?, format)?,
        Command::Doctor(format) => return doctor::run(&Home::from_env()?, format).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "acpd", &mut script);
            output::print(&String::from_utf8_lossy(&script))?;
        }
        Command::Serve(args) => serve::run(Home::from_env()?, args).await?,
        Command::Service(command) => service::run(Home::from_env()?, command).await?,
        Command::Acp(args) => editor::run(Home::from_env()?, args).await?,
        Command::Status(format) => return serve::status(Home::from_env()?, format).await,
        Command::Stop => serve::stop(Home::from_env()?).await?,
        Command::Restart => serve::restart(Home::from_env()?).await?,
        Command::Child { agent, supervised } => {
            let home = Home::from_env()?;
            let agent = agent.name(&home)?;
            acpd_child::run(home, agent, supervised).await?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
