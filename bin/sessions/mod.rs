//! `acpd sessions`.

pub mod attach;
pub mod export;
mod list;
mod show;
mod verify;

use std::process::ExitCode;

use acpd_home::Home;
use acpd_rpc::Code;
use acpd_server::local::{Archive, Branch, Close, Delete, Local, Rename, Resolve, Show};
use acpd_supervisor::api::{Batch, BranchSession, RecordId};
use acpd_transcript::Store;
use clap::Subcommand;
use uuid::Uuid;

use crate::args::{AgentChoice, Format, SourceArgs};
use crate::{daemon, output};

/// Wherever a session's ID is asked for, its start is enough.
#[derive(Subcommand)]
#[command(defer = true)]
pub enum SessionsCommand {
    /// List sessions, latest activity first
    #[command(alias = "ls")]
    List(list::ListArgs),
    /// List the sessions whose title, prompts and replies have all of some words
    Search {
        /// A word also finds longer ones that start with it; '"two words"' finds a phrase
        #[arg(required = true)]
        words: Vec<String>,
        #[command(flatten)]
        list: list::ListArgs,
    },
    /// Show sessions under those that they came from
    Tree {
        /// Only this session's family
        id: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Print a session's details and conversation
    Show {
        id: String,
        #[command(flatten)]
        format: Format,
    },
    /// Follow a session live, send it prompts and answer its requests; it goes on when you leave
    Attach {
        /// [default: this folder's latest session]
        id: Option<String>,
    },
    /// Make a new session from a session's history, and print its id
    Branch {
        id: String,
        /// The event that ends the turn to branch at, as `show` gives it [default: the head]
        #[arg(long, value_name = "EVENT")]
        at: Option<String>,
        #[arg(long)]
        name: Option<String>,
        #[command(flatten)]
        agent: AgentChoice,
        #[command(flatten)]
        source: SourceArgs,
        #[command(flatten)]
        format: Format,
    },
    /// Give a session a title
    Rename {
        id: String,
        #[arg(required = true)]
        title: Vec<String>,
    },
    /// End sessions' turns and agents; their history is kept
    Close {
        #[arg(required = true)]
        ids: Vec<String>,
    },
    /// Close sessions, and hide them from lists
    Archive {
        #[arg(required = true)]
        ids: Vec<String>,
    },
    /// Bring archived sessions back
    Unarchive {
        #[arg(required = true)]
        ids: Vec<String>,
    },
    /// Delete sessions for good; their branches stay whole
    #[command(alias = "rm")]
    Delete {
        #[arg(required = true)]
        ids: Vec<String>,
        /// Do not ask first
        #[arg(long, short)]
        yes: bool,
    },
    /// Write a session as a document, or sessions as Agent Session Records
    Export(export::ExportArgs),
    /// Read transcripts whole and report damage; nothing is changed
    Verify {
        /// The sessions to check [default: all]
        ids: Vec<String>,
        #[command(flatten)]
        format: Format,
    },
}

pub async fn run(home: Home, command: SessionsCommand) -> anyhow::Result<ExitCode> {
    let (supervisor, store) = (daemon::running_or_embedded(&home), Store::new(home.data()));
    let resolve = async |prefix| supervisor.call(&Resolve { prefix }).await;
    match command {
        SessionsCommand::List(args) => list::list(&supervisor, args, None).await?,
        SessionsCommand::Search { words, list } => {
            list::list(&supervisor, list, Some(words.join(" "))).await?
        }
        SessionsCommand::Tree { id, format } => {
            list::tree(&supervisor, resolve_all(&supervisor, id).await?.pop(), format).await?
        }
        SessionsCommand::Show { id, format } => {
            show::show(&supervisor, &store, resolve(id).await?, format).await?
        }
        SessionsCommand::Attach { id: Some(id) } => return attach::attach(home, resolve(id).await?).await,
        SessionsCommand::Attach { id: None } => {
            return attach::attach(home, attach::latest_here(&supervisor).await?).await;
        }
        SessionsCommand::Branch {
            id,
            at,
            name,
            agent,
            source: SourceArgs { source_type, source_id },
            format,
        } => {
            let request = BranchSession {
                name,
                at_record_id: at.map(RecordId::Text),
                agent: agent.name(&home)?,
                source_type,
                source_id,
            };
            let branch = supervisor
                .call_once(&Branch { session_id: resolve(id).await?, request, cwd: None, caller: None })
                .await?
                .session;
            if format.json {
                output::print_json(&branch)?;
            } else {
                output::print(&format!("{}\n", branch.session_id))?;
                output::note(&format!(
                    "To go on with the branch: acpd sessions attach {}",
                    output::short(branch.session_id)
                ));
            }
        }
        SessionsCommand::Rename { id, title } => {
            let session_id = resolve(id).await?;
            let title = supervisor.call(&Rename { session_id, title: title.join(" ") }).await?.title;
            output::print(&format!("{} is now titled {title:?}.\n", output::short(session_id)))?;
        }
        SessionsCommand::Close { ids } => {
            for session_id in resolve_all(&supervisor, ids).await? {
                match supervisor.call(&Close { session_id }).await {
                    // It is not live.
                    Err(fault) if fault.code == Code::SessionNotFound => {}
                    closed => _ = closed?,
                }
                output::print(&format!("{} is closed.\n", output::short(session_id)))?;
            }
        }
        SessionsCommand::Archive { ids } => archive(&supervisor, ids, true).await?,
        SessionsCommand::Unarchive { ids } => archive(&supervisor, ids, false).await?,
        SessionsCommand::Delete { ids, yes } => {
            let ids = resolve_all(&supervisor, ids).await?;
            if !yes {
                confirm_delete(&supervisor, &ids).await?;
            }
            in_batches(&ids, "deleted", async |session_ids| {
                supervisor.call_once(&Delete { session_ids }).await
            })
            .await?;
        }
        SessionsCommand::Export(args) => return export::run(home, &supervisor, args).await,
        SessionsCommand::Verify { ids, format } => {
            let mut files = if ids.is_empty() { store.files()? } else { Vec::new() };
            files.extend(resolve_all(&supervisor, ids).await?.into_iter().map(|id| store.path(id)));
            return verify::verify(&store, files, format);
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// All of them, before anything is changed.
async fn resolve_all(
    supervisor: &Local,
    prefixes: impl IntoIterator<Item = String>,
) -> anyhow::Result<Vec<Uuid>> {
    let mut ids = Vec::new();
    for prefix in prefixes {
        ids.push(supervisor.call(&Resolve { prefix }).await?);
    }
    Ok(ids)
}

async fn archive(supervisor: &Local, ids: Vec<String>, archived: bool) -> anyhow::Result<()> {
    let (ids, state) =
        (resolve_all(supervisor, ids).await?, if archived { "archived" } else { "no longer archived" });
    in_batches(&ids, state, async |session_ids| supervisor.call(&Archive { session_ids, archived }).await)
        .await
}

async fn in_batches(
    ids: &[Uuid],
    state: &str,
    change: impl AsyncFn(Vec<String>) -> acpd_rpc::Result<Batch>,
) -> anyhow::Result<()> {
    for ids in ids.chunks(Batch::LARGEST) {
        let batch = change(ids.iter().map(Uuid::to_string).collect()).await?;
        // The rest must still be done if nobody is reading.
        batch
            .changed
            .iter()
            .chain(&batch.unchanged)
            .for_each(|id| _ = output::print(&format!("{} is {state}.\n", &id[..8])));
        batch.into_result()?;
    }
    Ok(())
}

async fn confirm_delete(supervisor: &Local, ids: &[Uuid]) -> anyhow::Result<()> {
    for &session_id in ids {
        let about = match supervisor.call(&Show { session_id }).await {
            Ok(session) => {
                let turns = output::count(session.turn_count as usize, "turn");
                format!(
                    "{} ({}, {turns})",
                    session.display_name.as_deref().unwrap_or("untitled"),
                    list::state(&session)
                )
            }
            Err(fault) if fault.code == Code::TranscriptUnreadable => fault.message,
            Err(fault) => return Err(fault.into()),
        };
        output::note(&format!("{}  {about}", output::short(session_id)));
    }
    output::confirm(&format!("Delete {} for good?", output::count(ids.len(), "session")))
}
