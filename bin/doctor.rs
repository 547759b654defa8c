//! `acpd agents` and `acpd doctor`.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::ExitCode;

use acpd_home::{Agents, Config, Home};
use acpd_rpc::Fault;
use acpd_server::local::{Describe, List, ListTasks};
use rustix::fs::Access;
use serde::Serialize;
use serde_json::json;

use crate::args::Format;
use crate::{daemon, output};

const LOW_DISK: u64 = 200 << 20;

pub fn agents(home: &Home, format: Format) -> anyhow::Result<()> {
    let agents = Agents::load(home, None).map_err(Fault::from)?;
    let default = agents.default_name().ok();
    if let Some(Err(unknown @ acpd_home::Error::UnknownAgent(_))) =
        default.as_ref().map(|name| agents.command(name))
    {
        output::note(&format!("acpd: default_agent: {unknown}"));
    }
    // Arguments are left out: they may hold a key.
    let found = agents.names().into_iter().map(|name| {
        (name, agents.command(name).map(|command| command.program), Some(name) == default.as_deref())
    });
    if format.json {
        let rows = found.map(|(name, program, is_default)| {
            let (path, error) = (program.as_ref().ok().map(|path| path.to_string_lossy()), program.as_ref().err().map(ToString::to_string));
            json!({ "name": name, "installed": program.is_ok(), "default": is_default, "program": path, "error": error })
        });
        return Ok(output::print_json(&rows.collect::<Vec<_>>())?);
    }
    let rows = found.map(|(name, program, is_default)| {
        let state = if program.is_err() {
            "missing"
        } else if is_default {
            "default"
        } else {
            "ready"
        };
        let detail = match program {
            Ok(_) if name == "demo" => "built in: a script, with no model".into(),
            Ok(path) => path.display().to_string(),
            Err(error) => error.to_string().rsplit("; try: ").next().unwrap_or_default().to_owned(),
        };
        [name.into(), state.into(), detail]
    });
    Ok(output::table(["NAME", "STATE", "COMMAND, OR HOW TO GET IT"], rows)?)
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Ok,
    Note,
    Fault,
}

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    verdict: Verdict,
    detail: String,
}

/// Changes nothing, and starts no supervisor.
pub async fn run(home: &Home, format: Format) -> anyhow::Result<ExitCode> {
    let (path, absent) =
        (home.config_file(), if home.config_file().exists() { "" } else { "none is needed; it would be " });
    let config =
        Config::load(home).map(|_| (Verdict::Ok, format!("{absent}{}", path.display()))).map_err(Into::into);
    let mut checks = vec![("config", config), ("storage", check_storage(home))];
    // Every other check would only repeat what is wrong with the config.
    if checks[0].1.is_ok() {
        checks.extend([
            ("agents", check_agents(home)),
            ("supervisor", check_supervisor(home).await),
            ("files", check_files(home).await),
        ]);
    }
    let findings = Vec::from_iter(checks.into_iter().map(|(check, outcome): (_, Outcome)| {
        let (verdict, detail) = outcome.unwrap_or_else(|error| (Verdict::Fault, format!("{error:#}")));
        Finding { check, verdict, detail }
    }));
    if format.json {
        output::print_json(&findings)?;
    } else {
        let line = |Finding { check, verdict, detail }: &Finding| {
            format!("{:<6} {check:<11} {detail}\n", acpd_json::name_of(verdict))
        };
        output::print(&findings.iter().map(line).collect::<String>())?;
    }
    Ok(if findings.iter().any(|finding| finding.verdict == Verdict::Fault) {
        output::FAILED.into()
    } else {
        ExitCode::SUCCESS
    })
}

type Outcome = anyhow::Result<(Verdict, String)>;

fn check_storage(home: &Home) -> Outcome {
    let folder = home.data().ancestors().find(|folder| folder.exists()).unwrap_or(Path::new("/"));
    rustix::fs::access(folder, Access::WRITE_OK)
        .map_err(|error| anyhow::anyhow!("cannot write to {}: {error}", folder.display()))?;
    for path in [home.data().join("sessions"), home.run(), home.token_file()] {
        let is_open = path.metadata().is_ok_and(|found| found.permissions().mode() & 0o077 != 0);
        anyhow::ensure!(!is_open, "other users can read {0}; run: chmod go-rwx {0}", path.display());
    }
    let disk = rustix::fs::statvfs(folder)?;
    let free = disk.f_bavail.saturating_mul(disk.f_frsize);
    let (verdict, advice) = if free < LOW_DISK {
        (Verdict::Fault, "; free some, or turns will pause")
    } else {
        (Verdict::Ok, "")
    };
    Ok((verdict, format!("{}, with {} MiB free{advice}", home.data().display(), free >> 20)))
}

fn check_agents(home: &Home) -> Outcome {
    let agents = Agents::load(home, None)?;
    Ok(match agents.default_name() {
        Ok(name) => agents.command(&name).map(|command| {
            (Verdict::Ok, format!("the default is {name}, at {}", command.program.display()))
        })?,
        Err(error) => (Verdict::Note, error.to_string()),
    })
}

async fn check_supervisor(home: &Home) -> Outcome {
    let supervisor = daemon::running_or_embedded(home);
    let described = supervisor.call(&Describe {}).await?;
    Ok(match described.serving {
        Some(_) if described.version != env!("CARGO_PKG_VERSION") => (
            Verdict::Note,
            format!(
                "it is version {}, unlike this command; `acpd restart` keeps the sessions",
                described.version
            ),
        ),
        Some(serving) => (Verdict::Ok, format!("process {} is listening on {}", described.pid, serving.url)),
        None if supervisor.call(&ListTasks {}).await?.tasks.iter().any(|task| task.enabled) => (
            Verdict::Fault,
            "none is running, so no task will run; `acpd serve --background` starts one".into(),
        ),
        None => (Verdict::Ok, "none is running; one starts when it is needed".into()),
    })
}

async fn check_files(home: &Home) -> Outcome {
    let supervisor = daemon::running_or_embedded(home);
    let mut unreadable =
        supervisor.call(&List { workspace: None, query: Default::default(), words: None }).await?.unreadable;
    unreadable.extend(supervisor.call(&ListTasks {}).await?.unreadable);
    let problems: Vec<String> =
        unreadable.iter().map(|file| format!("{}: {}", file.file, file.error)).collect();
    anyhow::ensure!(problems.is_empty(), "{}", problems.join("; "));
    Ok((Verdict::Ok, "every transcript and task opens; `acpd sessions verify` reads them whole".into()))
}
