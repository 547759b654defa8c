//! `acpd git`.

mod consent;
mod read;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use acpd_asr::SessionRef;
use acpd_git::hook::Hook;
use acpd_git::{Link, Repo, UrlBase};
use acpd_home::Home;
use acpd_rpc::{Code, Fault};
use acpd_server::local::Resolve;
use acpd_transcript::Store;
use clap::{Args, Subcommand};

use crate::args::Format;
use crate::{daemon, output};

/// A commit goes on without its hook after this long.
const HOOK_DEADLINE: Duration = Duration::from_secs(5);

#[derive(Subcommand)]
#[command(defer = true)]
pub enum GitCommand {
    /// Start linking this repository's commits to sessions; it shows what it will add, and asks
    Enable {
        #[command(flatten)]
        switches: Switches,
        /// Also give each session's address, as URL/s/ID
        #[arg(long, value_name = "URL")]
        url_base: Option<UrlBase>,
        /// Do not ask, even if a remote may be public
        #[arg(long, short)]
        yes: bool,
    },
    /// Stop what is named, or everything; what is written stays
    Disable {
        #[command(flatten)]
        switches: Switches,
        /// Sessions' addresses
        #[arg(long)]
        url_base: bool,
    },
    /// Say what is enabled here, and whether the hooks are in place
    Status(Format),
    /// Name a session in the local notes of commits that exist
    Link {
        /// An id, its start, or any agent's reference
        session: String,
        /// Commits or ranges
        #[arg(default_value = "HEAD", value_name = "REV-RANGE")]
        revisions: Vec<String>,
    },
    /// Merge a remote's notes with these, and push them
    Push {
        remote: Option<String>,
        /// Do not ask, even if the remote may be public
        #[arg(long, short)]
        yes: bool,
    },
    /// Merge a remote's notes into these
    Fetch { remote: Option<String> },
    /// List the sessions of a commit, or of each in a range
    Sessions {
        /// Commits or ranges [default: the history of HEAD]
        #[arg(value_name = "REV-RANGE")]
        revisions: Vec<String>,
        #[command(flatten)]
        format: Format,
    },
    /// List a session's commits, on any branch
    Commits {
        /// An id, its start, or a name that `acpd git sessions` gives
        session: String,
        #[command(flatten)]
        format: Format,
    },
    /// Show the sessions of the commit that last changed each line
    Blame {
        file: PathBuf,
        /// Only these lines, as for git blame
        #[arg(short = 'L', value_name = "START,END")]
        ranges: Vec<String>,
        #[command(flatten)]
        format: Format,
    },
    #[command(hide = true)]
    Hook { hook: Hook, args: Vec<OsString> },
}

#[derive(Args)]
pub struct Switches {
    /// Agent-Session trailers in commit messages
    #[arg(long)]
    trailers: bool,
    /// A local note on each commit, under refs/notes/agent-sessions
    #[arg(long)]
    notes: bool,
    /// Pushing those notes, with each git push and by acpd git push
    #[arg(long)]
    push_notes: bool,
    /// Keeping those notes across an amend or a rebase (notes.rewriteRef)
    #[arg(long)]
    rewrite_notes: bool,
}

pub async fn run(home: Home, command: GitCommand) -> anyhow::Result<()> {
    if let GitCommand::Hook { hook, args } = &command {
        run_hook(home, *hook, args).await;
        return Ok(());
    }
    let (repo, store) = (Repo::discover()?, Store::new(home.data()));
    let or_default = |remote: Option<String>| remote.map_or_else(|| repo.default_remote(), Ok);
    match command {
        GitCommand::Enable { switches, url_base, yes } => {
            consent::enable(&home, &repo, switches, url_base, yes)?
        }
        GitCommand::Disable { switches, url_base } => consent::disable(&home, &repo, switches, url_base)?,
        GitCommand::Status(format) => consent::status(&repo, format)?,
        GitCommand::Link { session, revisions } => {
            let session: SessionRef = resolve(&home, session).await?.name().parse().map_err(invalid)?;
            let (commits, changed) = repo.link(&home, &session, &revisions)?;
            let (commits, changed) = (output::count(commits.len(), "commit"), output::count(changed, "note"));
            output::print(&format!("{session} is linked to {commits}; {changed} changed.\n"))?;
        }
        GitCommand::Push { remote, yes } => consent::push(&home, &repo, &or_default(remote)?, yes)?,
        GitCommand::Fetch { remote } => {
            let is_new = repo.fetch(&or_default(remote)?)?;
            output::print(if is_new {
                "The remote's notes are merged.\n"
            } else {
                "There are no new notes.\n"
            })?;
        }
        GitCommand::Sessions { revisions, format } => {
            read::sessions(&store, repo.linked_commits(&revisions)?, format)?
        }
        GitCommand::Commits { session, format } => {
            let session = match session.parse() {
                // It need not be stored here: a colleague's session has commits too.
                Ok(id) => Link::to_session(&SessionRef::ours(id, None)),
                Err(_) => resolve(&home, session).await?,
            };
            read::commits(repo.commits_of(&store, &session)?, format)?
        }
        GitCommand::Blame { file, ranges, format } => read::blame(repo.blame(&file, &ranges)?, format)?,
        GitCommand::Hook { .. } => {}
    }
    Ok(())
}

fn invalid(error: impl ToString) -> Fault {
    Fault::new(Code::InvalidRequest, error)
}

async fn resolve(home: &Home, name: String) -> anyhow::Result<Link> {
    if name.contains([':', '/']) {
        return Ok(Link::named(&name).ok_or_else(|| invalid(format!("{name:?} is not a session reference")))?);
    }
    let id = daemon::running_or_embedded(home).call(&Resolve { prefix: name }).await?;
    Ok(Link::to_session(&SessionRef::ours(id, acpd_asr::configured_namespace(home)?.as_ref())))
}

async fn run_hook(home: Home, hook: Hook, args: &[OsString]) {
    // A push takes as long as the network does, and may ask for a password.
    if hook != Hook::PrePush {
        std::thread::spawn(|| {
            std::thread::sleep(HOOK_DEADLINE);
            output::note("acpd: the hook took too long, so git goes on without it");
            std::process::exit(0);
        });
    }
    if let Some(said) = hook.run(home, args).await.unwrap_or_else(|fault| Some(fault.message)) {
        output::note(&format!("acpd: {said}"));
    }
}
