//! `acpd sessions export`.

use std::fs::File;
use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use acpd_asr::receipt::{Receipt, lap};
use acpd_asr::{Level, Namespace, Policy, SessionRef, Stream, bundle};
use acpd_home::Home;
use acpd_rpc::{Code, Fault};
use acpd_server::local::Local;
use acpd_server::records::fault;
use acpd_supervisor::{Supervisor, export};
use acpd_transcript::Store;
use anyhow::{Context, bail};
use clap::Args;
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use uuid::Uuid;

use crate::args::checked;
use crate::output;

const RECORDS: &str = "agent-session";
const RECORDS_HEADING: &str = "With --format agent-session";

#[derive(Args)]
pub struct ExportArgs {
    /// The same as --session ID
    id: Option<String>,
    #[arg(long, default_value = "md", value_parser = ["md", "html", "json", "jsonl", RECORDS])]
    format: String,
    /// A file to make or, for agent-session, a bundle's folder [default: stdout]
    #[arg(long, short, value_name = "PATH")]
    output: Option<PathBuf>,
    #[command(flatten, next_help_heading = RECORDS_HEADING)]
    selection: Selection,
    /// Go on writing the session's records as they are completed
    #[arg(long, short, conflicts_with = "output", help_heading = RECORDS_HEADING)]
    follow: bool,
    /// Tells this installation's sessions from another's [default: `namespace` in config.toml]
    #[arg(long, value_name = "NAME", value_parser = checked::<Namespace>, help_heading = RECORDS_HEADING)]
    namespace: Option<Namespace>,
    /// Print the receipt as JSON: on stdout for a bundle, and otherwise on stderr
    #[arg(long, help_heading = RECORDS_HEADING)]
    json: bool,
}

// The flags that the export command of every agent takes. A doc comment would replace the commands' own.
#[derive(Args)]
pub struct Selection {
    /// A session to export; it can be given many times [default: all]
    #[arg(long, value_name = "ID")]
    pub session: Vec<String>,
    /// Only sessions that have changed since this RFC 3339 time, such as 2027-01-31T09:00:00Z
    #[arg(long, value_name = "TIME")]
    pub since: Option<jiff::Timestamp>,
    /// `redacted`, acpd's default, leaves out known secrets; `metadata` leaves out all text and paths
    #[arg(long, value_name = "LEVEL", value_parser = ["full", "redacted", "metadata"])]
    pub content_level: Option<String>,
    /// Put the stored files in the bundle too. acpd's need --content-level full
    #[arg(long, requires = "output")]
    pub include_native: bool,
}

pub async fn run(home: Home, supervisor: &Local, args: ExportArgs) -> anyhow::Result<ExitCode> {
    let ExportArgs { id, format, output, selection, follow, namespace, json } = args;
    let Selection { session, since, content_level, include_native } = selection;
    let unwrap =
        |id: String| id.parse::<SessionRef>().ok().and_then(|ours| ours.acpd_id()).map_or(id, Into::into);
    let mut ids = super::resolve_all(supervisor, id.into_iter().chain(session).map(unwrap)).await?;
    ids.dedup();
    let usage = |message: &str| Fault::new(Code::InvalidRequest, message);
    if format != RECORDS {
        // A document is never redacted, so to ignore a level would be to leak.
        if since.is_some()
            || content_level.is_some()
            || include_native
            || follow
            || namespace.is_some()
            || json
        {
            bail!(usage(
                "only --output goes with this format; the other options need --format agent-session"
            ));
        }
        let [id] = ids[..] else { bail!(usage("name one session")) };
        write_document(home, id, serde_json::from_value(format.into())?, output).await?;
        return Ok(ExitCode::SUCCESS);
    }

    let mut clock = Instant::now();
    let level: Option<Level> = serde_json::from_value(content_level.into())?;
    let mut policy = Policy::load(&home, level.unwrap_or_default()).map_err(Fault::from)?;
    policy.namespace = namespace.or(policy.namespace);
    let policy_ms = lap(&mut clock);
    let mut receipt = match (&output, &ids[..]) {
        (Some(folder), _) => {
            let since = since.map(jiff::Timestamp::as_millisecond);
            let request = bundle::Request { folder: folder.clone(), sessions: ids, since, include_native };
            let bar = progress_bar();
            let show = |done, total| bar.update(|state| (state.set_len(total), state.set_pos(done)).0);
            bundle::export(&home, &policy, &request, show).map_err(fault)?
        }
        (None, &[id]) => write_stream(&home, id, policy, follow)?,
        (None, _) => bail!(usage("name one session with --session, or give --output a folder for a bundle")),
    };
    receipt.cost.setup_ms += policy_ms;
    receipt.cost.peak_memory_bytes = acpd_platform::peak_memory();
    match (&output, json) {
        (Some(_), true) => output::print_json(&receipt)?,
        (Some(folder), false) => output::print(&format!("{}: {}\n", folder.display(), outcome(&receipt)))?,
        (None, true) => output::note(&acpd_json::to_string(&receipt)),
        (None, false) => output::note(&stream_outcome(&receipt)),
    }
    for input in &receipt.unattributed {
        output::note(&format!(
            "Left out {} of no session: {}.",
            output::count(input.count as usize, "file"),
            input.reason
        ));
    }
    receipt
        .failed
        .iter()
        .for_each(|failed| output::note(&format!("acpd: {}: {}", failed.session_id, failed.error)));
    Ok(if receipt.failed.is_empty() { ExitCode::SUCCESS } else { output::FAILED.into() })
}

/// It is drawn only on a terminal, and cleared when it is dropped.
fn progress_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {eta} left");
    ProgressBar::no_length().with_style(style.expect("the template is valid"))
}

fn write_stream(home: &Home, id: Uuid, policy: Policy, follow: bool) -> anyhow::Result<Receipt> {
    let (mut clock, mut receipt) = (Instant::now(), Receipt::new(policy.level));
    let mut stream = Stream::open(&Store::new(home.data()), id, policy.into()).map_err(fault)?;
    let (mut stdout, is_terminal) = (std::io::stdout(), std::io::stdout().is_terminal());
    let bar = if follow || is_terminal { ProgressBar::hidden() } else { progress_bar() };
    bar.set_length(stream.reading().length);
    loop {
        while let Some(piece) = stream.next_piece().map_err(fault)? {
            match is_terminal {
                true => output::print_json_text(piece.trim_end())?,
                false => stdout.write_all(piece.as_bytes())?,
            }
            bar.set_position(stream.reading().boundary);
        }
        if !follow || !stream.refresh().map_err(fault)? {
            break;
        }
        std::thread::sleep(Stream::POLL);
    }
    receipt.add_reading(stream.reading());
    (receipt.added, receipt.cost.sources_checked, receipt.cost.conversion_ms) = (1, 1, lap(&mut clock));
    Ok(receipt)
}

fn outcome(receipt: &Receipt) -> String {
    let Receipt { added, appended, replaced, unchanged, cost, .. } = receipt;
    let kept = if *replaced > 0 { " The captures that were replaced are kept in superseded/." } else { "" };
    format!(
        "{added} added, {appended} appended to, {replaced} replaced, {unchanged} unchanged, at level {}. Read {} and converted {}.{kept}",
        acpd_json::name_of(&receipt.content_level),
        HumanBytes(cost.source_bytes_read),
        HumanBytes(cost.converted_bytes),
    )
}

fn stream_outcome(receipt: &Receipt) -> String {
    let reading = receipt.read[0];
    format!(
        "{} at level {}, from the first {} bytes of a {} transcript.",
        output::count(reading.record_count as usize, "record"),
        acpd_json::name_of(&receipt.content_level),
        reading.boundary,
        acpd_json::name_of(&reading.acquisition),
    )
}

async fn write_document(
    home: Home,
    id: Uuid,
    format: export::Format,
    path: Option<PathBuf>,
) -> anyhow::Result<()> {
    let pieces = Supervisor::new(home, "/".into(), None)?.export(id, format).await?;
    let create =
        |path: &PathBuf| File::create_new(path).with_context(|| format!("cannot make {}", path.display()));
    let mut file = path.as_ref().map(create).transpose()?;
    for piece in pieces {
        match &mut file {
            Some(file) => file.write_all(piece?.as_bytes())?,
            None if std::io::stdout().is_terminal() => output::print(&piece?)?,
            None => std::io::stdout().write_all(piece?.as_bytes())?,
        }
    }
    Ok(())
}
