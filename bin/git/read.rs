//! `acpd git sessions`, `commits` and `blame`.

use std::collections::HashMap;

use acpd_git::{Line, Link, LinkedCommit, SessionCommit, Via};
use acpd_transcript::Store;
use uuid::Uuid;

use crate::args::Format;
use crate::output;

const SHORT_SHA: usize = 10;

fn via(via: &[Via]) -> String {
    via.iter().map(acpd_json::name_of).collect::<Vec<_>>().join(",")
}

pub fn sessions(store: &Store, commits: Vec<LinkedCommit>, format: Format) -> std::io::Result<()> {
    if format.json {
        return output::print_json(&commits);
    }
    if commits.is_empty() {
        output::note("No commit there names a session. `acpd git status` says what is enabled.");
        return Ok(());
    }
    let mut titles: HashMap<Uuid, Option<String>> = HashMap::new();
    let mut rows = Vec::new();
    for commit in &commits {
        for link in &commit.sessions {
            let read = |id: &Uuid| Some(store.summary(*id).ok()?.0.title?.text);
            let title = link.session_id.and_then(|id| titles.entry(id).or_insert_with_key(read).clone());
            let about = title.map_or(commit.subject.clone(), |title| format!("{} ({title})", commit.subject));
            rows.push([commit.sha[..SHORT_SHA].to_owned(), link.name(), via(&link.via), about]);
        }
    }
    output::table(["COMMIT", "SESSION", "VIA", "SUBJECT (SESSION TITLE)"], rows)
}

pub fn commits(commits: Vec<SessionCommit>, format: Format) -> std::io::Result<()> {
    if format.json {
        return output::print_json(&commits);
    }
    if commits.is_empty() {
        output::note("No commit here names that session.");
        return Ok(());
    }
    let rows = commits.into_iter().map(|commit| {
        let subject =
            if commit.reachable { commit.subject } else { format!("(on no branch) {}", commit.subject) };
        [commit.sha[..SHORT_SHA].to_owned(), output::local_time(commit.time), via(&commit.via), subject]
    });
    output::table(["COMMIT", "TIME", "VIA", "SUBJECT"], rows)
}

pub fn blame(lines: Vec<Line>, format: Format) -> std::io::Result<()> {
    if format.json {
        return output::print_json(&lines);
    }
    let name = |link: &Link| link.session_id.map_or_else(|| link.name(), output::short);
    let names: Vec<String> =
        lines.iter().map(|line| line.sessions.iter().map(name).collect::<Vec<_>>().join(",")).collect();
    let width = names.iter().map(String::len).max().unwrap_or(0).clamp(1, 64);
    let digits = lines.iter().map(|line| line.line).max().unwrap_or(0).to_string().len();
    let rows = lines.iter().zip(&names).map(|(Line { line, sha, text, .. }, names)| {
        let sha = sha.as_ref().map_or("-", |sha| &sha[..SHORT_SHA]);
        format!(
            "{sha:SHORT_SHA$} {:width$} {line:digits$}) {text}\n",
            if names.is_empty() { "-" } else { names }
        )
    });
    output::print(&rows.collect::<String>())
}
