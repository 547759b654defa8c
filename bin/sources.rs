//! `acpd sources`.

use std::io::{BufRead, BufReader, IsTerminal};
use std::path::PathBuf;
use std::process::{ExitCode, Stdio};

use acpd_asr::sources::{self, Consent, Source};
use acpd_home::Home;
use acpd_server::records::fault;
use anyhow::Context;
use clap::Subcommand;
use serde_json::json;

use crate::args::Format;
use crate::output;
use crate::sessions::export::Selection;

#[derive(Subcommand)]
#[command(defer = true)]
pub enum SourcesCommand {
    /// Tell other tools how to export acpd's sessions, by writing its discovery file
    Install,
    /// List the agents that have a discovery file; nothing is run
    #[command(alias = "ls")]
    List(Format),
    /// Show an agent's export command, and let acpd run it until it changes
    Allow {
        agent: String,
        /// Do not ask first
        #[arg(long, short)]
        yes: bool,
    },
    /// Take that consent back
    Revoke { agent: String },
    /// Run an agent's export command, with the options that you give
    Export {
        agent: String,
        #[command(flatten)]
        selection: Selection,
        /// A bundle's folder [default: stdout]
        #[arg(long, short, value_name = "DIR")]
        output: Option<PathBuf>,
    },
}

pub fn run(home: &Home, command: SourcesCommand) -> anyhow::Result<ExitCode> {
    match command {
        SourcesCommand::Install => {
            output::print(&format!("Wrote {}.\n", sources::install(home).map_err(fault)?.display()))?
        }
        SourcesCommand::List(format) => list(home, format)?,
        SourcesCommand::Allow { agent, yes } => {
            let source = Source::read(&agent).map_err(fault)?;
            let invocation = source.invocation().map_err(fault)?;
            let (file, program) = (source.file.display(), invocation.program.display());
            output::note(&format!(
                "{file} says to run\n  {}\nwhich starts {program}.",
                spelled(&invocation.command)
            ));
            source
                .doubts(&invocation)
                .iter()
                .for_each(|doubt| output::note(&format!("Check this: {doubt}.")));
            if !yes {
                output::confirm("Let acpd run it, as you, when you ask for an export?")?;
            }
            source.allow(home, &invocation).map_err(fault)?;
            output::print(&format!("{agent} is allowed until its command changes.\n"))?;
        }
        SourcesCommand::Revoke { agent } => {
            let state =
                if sources::revoke(home, &agent).map_err(fault)? { "is no longer" } else { "was not" };
            output::print(&format!("{agent} {state} allowed.\n"))?;
        }
        SourcesCommand::Export { agent, selection, output } => export(home, &agent, selection, output)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// With every word's bounds and control characters in sight.
fn spelled(command: &[String]) -> String {
    let is_plain = |word: &str| !word.is_empty() && word.bytes().all(|b| b.is_ascii_graphic() && b != b'"');
    let words = command.iter().map(|word| if is_plain(word) { word.clone() } else { format!("{word:?}") });
    words.collect::<Vec<_>>().join(" ")
}

fn list(home: &Home, format: Format) -> anyhow::Result<()> {
    let (mut entries, mut rows) = (Vec::new(), Vec::new());
    for (agent, source) in sources::all().map_err(fault)? {
        let source = match source {
            Ok(source) => source,
            Err(error) => {
                entries.push(json!({ "agent": agent, "error": error.to_string() }));
                rows.push([agent, "unreadable".into(), error.to_string()]);
                continue;
            }
        };
        let invocation = source.invocation();
        let consent = source.consent(home, invocation.as_ref().ok()).map_err(fault)?;
        let mut entry = json!(source.declaration);
        (entry["file"], entry["consent"]) = (json!(source.file.to_string_lossy()), json!(consent));
        let state = match consent {
            Consent::Given => "allowed",
            Consent::NotGiven => "not allowed",
            Consent::Lapsed => "changed since allowed",
        };
        match invocation {
            Ok(invocation) => {
                entry["program"] = json!(invocation.program.to_string_lossy());
                entry["doubts"] = json!(source.doubts(&invocation));
                rows.push([agent, state.into(), spelled(&invocation.command)]);
            }
            Err(error) => {
                entry["error"] = json!(error.to_string());
                rows.push([agent, "cannot run".into(), error.to_string()]);
            }
        }
        entries.push(entry);
    }
    match format.json {
        true => output::print_json(&entries)?,
        false if rows.is_empty() => output::note(&format!(
            "No agent has a discovery file in {}.",
            sources::folder().map_err(fault)?.display()
        )),
        false => output::table(["AGENT", "STATE", "COMMAND"], rows)?,
    }
    Ok(())
}

fn export(home: &Home, agent: &str, selection: Selection, folder: Option<PathBuf>) -> anyhow::Result<()> {
    let mut command = Source::read(agent).and_then(|source| source.command(home)).map_err(fault)?;
    let Selection { session, since, content_level, include_native } = selection;
    session.iter().for_each(|id| _ = command.args(["--session", id]));
    since.inspect(|since| _ = command.args(["--since", &since.to_string()]));
    content_level.inspect(|level| _ = command.args(["--content-level", level]));
    folder.map(std::path::absolute).transpose()?.inspect(|folder| _ = command.arg("--output").arg(folder));
    command.args(include_native.then_some("--include-native")).stdin(Stdio::null());
    // Sessions hold whatever an agent read, so on a terminal they are shown as text.
    command.stdout(if std::io::stdout().is_terminal() { Stdio::piped() } else { Stdio::inherit() });
    let mut child = command.spawn().with_context(|| format!("cannot start the command of {agent}"))?;
    for line in child.stdout.take().into_iter().flat_map(|stdout| BufReader::new(stdout).split(b'\n')) {
        output::print(&(String::from_utf8_lossy(&line?) + "\n"))?;
    }
    let status = child.wait()?;
    anyhow::ensure!(status.success(), "the command of {agent} failed ({status})");
    Ok(())
}
