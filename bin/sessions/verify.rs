//! `acpd sessions verify`.

use std::path::PathBuf;
use std::process::ExitCode;

use acpd_transcript::Store;
use serde_json::json;

use crate::args::Format;
use crate::output;

pub fn verify(store: &Store, mut files: Vec<PathBuf>, format: Format) -> anyhow::Result<ExitCode> {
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
