//! `acpd sessions`.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::ExitCode;

use acpd_home::Home;
use acpd_json::Object;
use acpd_server::local::{List, Local, Resolve, Show};
use acpd_supervisor::api::{ListSessions, SessionInfo, Time};
use acpd_transcript::payload::{Kind, TurnComplete, TurnError};
use acpd_transcript::update::{preview, printable};
use acpd_transcript::{History, Store};
use comfy_table::{ContentArrangement, Table, presets};
use serde_json::json;

use crate::args::{Format, ListArgs, SessionsCommand, folder};
use crate::conversation::{Conversation, Piece};
use crate::{daemon, output};

pub async fn run(home: Home, command: SessionsCommand) -> anyhow::Result<ExitCode> {
    let (supervisor, store) = (daemon::running_or_embedded(&home), Store::new(home.data()));
    match command {
        SessionsCommand::List(args) => list(&supervisor, args).await?,
        SessionsCommand::Show { id, format } => show(&supervisor, &store, id, format).await?,
        SessionsCommand::Verify { ids, format } => {
            let mut files = if ids.is_empty() { store.files()? } else { Vec::new() };
            for prefix in ids {
                files.push(store.path(supervisor.call(&Resolve { prefix }).await?));
            }
            return verify(&store, files, format);
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn list(supervisor: &Local, args: ListArgs) -> anyhow::Result<()> {
    let (source_type, source_id, exclude_source_type) =
        (args.source.source_type, args.source.source_id, args.exclude_source_type);
    let query = ListSessions { source_type, source_id, exclude_source_type, ..ListSessions::default() };
    let mut request = List { workspace: args.workspace.map(|path| folder(Some(path))).transpose()?, query };
    let limit = if args.all { i64::MAX as usize } else { args.limit };
    let mut sessions = Vec::new();
    let unreadable = loop {
        request.query.size = i64::try_from(limit - sessions.len()).ok();
        let page = supervisor.call(&request).await?;
        sessions.extend(page.sessions.into_iter().take(limit));
        request.query.cursor = page.next_cursor;
        if request.query.cursor.is_none() || sessions.len() >= limit {
            break page.unreadable;
        }
    };

    if args.format.json {
        output::print_json(&sessions)?;
    } else if sessions.is_empty() {
        output::note("No sessions. To make one: acpd run --agent demo hello");
    } else {
        let mut table = Table::new();
        table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Disabled);
        table.set_header(["ID", "STATE", "AGENT", "SOURCE", "ACTIVE", "FOLDER", "TITLE"]);
        for session in &sessions {
            let folder = session.workspace_cwd.rsplit('/').next().unwrap_or_default();
            let cells = [
                &*output::short(session.session_id),
                state(session),
                &session.agent,
                &source(session),
                &ago(session.updated_at),
                folder,
            ];
            let title = session.display_name.as_deref().unwrap_or_default();
            table.add_row(
                cells
                    .map(|cell| preview(cell, 24))
                    .into_iter()
                    .chain([preview(title, 60)])
                    .map(|cell| printable(&cell)),
            );
        }
        table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
        output::print(&format!("{}\n", table.trim_fmt()))?;
    }
    if request.query.cursor.is_some() {
        output::note(&format!("These are the latest {}; --all lists the rest.", sessions.len()));
    }
    unreadable
        .iter()
        .for_each(|file| output::note(&format!("acpd: {} is not listed: {}", file.file, file.error)));
    Ok(())
}

fn state(session: &SessionInfo) -> &'static str {
    match session {
        SessionInfo { storage_error: Some(_), .. } => "stalled",
        SessionInfo { is_waiting_for_permission: true, .. } => "waiting",
        SessionInfo { has_active_prompt: true, .. } => "working",
        SessionInfo { has_turn_error: true, .. } => "failed",
        SessionInfo { is_live: true, .. } => "idle",
        _ => "stored",
    }
}

fn source(session: &SessionInfo) -> String {
    let parts = [
        session.source_type.as_ref().map(|kind| kind.as_str()),
        session.source_id.as_ref().map(|id| id.as_str()),
    ];
    Some(parts.into_iter().flatten().collect::<Vec<_>>().join(":"))
        .filter(|source| !source.is_empty())
        .unwrap_or_else(|| "-".into())
}

fn ago(Time(then): Time) -> String {
    match jiff::Timestamp::now().as_second() - then.as_second() {
        ..60 => "just now".into(),
        seconds @ ..3600 => format!("{} min ago", seconds / 60),
        seconds @ ..86_400 => format!("{} h ago", seconds / 3600),
        _ => then.to_zoned_datetime(jiff::tz::TimeZone::system()).date().to_string(),
    }
}

async fn show(supervisor: &Local, store: &Store, prefix: String, format: Format) -> anyhow::Result<()> {
    let session_id = supervisor.call(&Resolve { prefix }).await?;
    let session = supervisor.call(&Show { session_id }).await?;
    if format.json {
        return Ok(output::print_json(&session)?);
    }
    let facts = [
        ("Session", Some(session_id.to_string())),
        ("Title", session.display_name.clone()),
        ("State", Some(state(&session).into())),
        ("Agent", Some(session.agent.clone())),
        ("Folder", Some(session.cwd.clone())),
        ("Source", session.source_type.as_ref().map(|_| source(&session))),
        ("Parent", session.parent_session_id.map(|parent| parent.to_string())),
        (
            "Created",
            Some(
                session
                    .created_at
                    .0
                    .to_zoned_datetime(jiff::tz::TimeZone::system())
                    .strftime("%F %T %Z")
                    .to_string(),
            ),
        ),
    ];
    let mut text: String =
        facts.iter().filter_map(|(name, value)| Some(format!("{name:<8} {}\n", value.as_ref()?))).collect();

    let (mut history, mut conversation) =
        (History::open(store, session_id, 0, None)?, Conversation::default());
    loop {
        let flow = history.visit(|record| {
            let mut add = |piece| match piece {
                Piece::Reply(reply) => text.push_str(&reply),
                Piece::Aside(aside) => text.extend([&aside, "\n"]),
            };
            if record.kind == Kind::SessionUpdate {
                conversation.show(&Object::or_empty(record.data).object("update"), &mut add);
            }
            let reason = record.read().map(|turn: TurnComplete| turn.stop_reason.replace("end_turn", "done"));
            if let Some(outcome) =
                reason.or(record.read().map(|turn: TurnError| format!("failed: {}", turn.message)))
            {
                conversation.end_line(&mut add);
                add(Piece::Aside(format!("[event {}: {outcome}]", record.seq)));
            }
            if text.len() < 64 << 10 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        output::print(&std::mem::take(&mut text))?;
        if flow.is_continue() {
            conversation.end_line(|_| _ = output::print("\n"));
            return Ok(());
        }
    }
}

fn verify(store: &Store, mut files: Vec<PathBuf>, format: Format) -> anyhow::Result<ExitCode> {
    files.retain(|file| file.extension().is_some_and(|extension| extension == "jsonl"));
    files.sort();
    let (mut reports, mut damaged) = (Vec::new(), 0);
    for file in &files {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let (report, error) = match Store::id_of(file).map(|id| store.verify(id)) {
            Some(Ok(report)) => (report, None),
            Some(Err(error)) => (Default::default(), Some(error.to_string())),
            None => (Default::default(), Some(Store::NAMING_RULE.to_owned())),
        };
        let damage = report
            .damage
            .iter()
            .map(|damage| format!("{} damaged bytes at offset {}", damage.bytes, damage.offset));
        let missing =
            report.missing.iter().map(|gap| format!("records {} to {} are missing", gap.start, gap.end - 1));
        let problems: Vec<String> = error.iter().cloned().chain(damage).chain(missing).collect();
        damaged += usize::from(!problems.is_empty());
        if format.json {
            let mut entry = json!(report);
            (entry["file"], entry["ok"], entry["error"]) =
                (json!(name), json!(problems.is_empty()), json!(error));
            reports.push(entry);
            continue;
        }
        let torn = report.torn.iter().map(|path| format!("a torn tail was set aside in {path}"));
        problems.into_iter().chain(torn).try_for_each(|line| output::print(&format!("{name}: {line}\n")))?;
    }
    match format.json {
        true => output::print_json(&reports)?,
        false => output::print(&format!(
            "{} checked, {damaged} damaged.\n",
            output::count(files.len(), "transcript")
        ))?,
    }
    Ok(if damaged == 0 { ExitCode::SUCCESS } else { output::FAILED.into() })
}
