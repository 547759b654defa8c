//! `acpd service`: the supervisor as a service of the user's login.

mod definition;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use acpd_home::{Config, Home};
use acpd_server::local::Describe;
use anyhow::{Context, bail, ensure};
use clap::{Subcommand, ValueEnum};
use etcetera::BaseStrategy;

use crate::{daemon, output};
use definition::{LABEL, MARK, UNIT};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum ServiceCommand {
    /// Start the supervisor now and at each login; run it again after moving acpd or changing PATH
    Install,
    /// Stop and remove the service; sessions go on
    Uninstall,
    /// Print the file that `install` writes
    Print {
        /// [default: this system's]
        manager: Option<Manager>,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Manager {
    Systemd,
    Launchd,
}

const MANAGER: Manager = if cfg!(target_os = "macos") { Manager::Launchd } else { Manager::Systemd };

pub async fn run(home: Home, command: ServiceCommand) -> anyhow::Result<()> {
    match command {
        ServiceCommand::Install => install(&home).await,
        ServiceCommand::Uninstall => uninstall(),
        ServiceCommand::Print { manager } => {
            Ok(output::print(&definition::text(manager.unwrap_or(MANAGER), &home)?)?)
        }
    }
}

async fn install(home: &Home) -> anyhow::Result<()> {
    // Found now, a mistake is not left for the manager's log.
    Config::load(home)?;
    let (file, text) = (file()?, definition::text(MANAGER, home)?);
    is_installed(&file)?;
    let (old, target) = (daemon::running_or_embedded(home).call(&Describe {}).await?.pid, launchd_target());
    let advice = match MANAGER {
        Manager::Systemd => {
            systemctl(&["daemon-reload"])
                .context("there is no systemd for this user, so nothing was installed")?;
            acpd_home::write_atomically(&file, text.as_bytes())?;
            systemctl(&["daemon-reload"])?;
            systemctl(&["enable", UNIT])?;
            systemctl(&["restart", UNIT])?;
            "\nTo keep it and its sessions while you are logged out: loginctl enable-linger"
        }
        Manager::Launchd => {
            // launchd does not make the log's folder.
            acpd_home::open_for_append(&home.log("supervisor"))?;
            acpd_home::write_atomically(&file, text.as_bytes())?;
            let _ = launchctl(&["bootout", &target]);
            // It refuses while the old job is still ending.
            patiently(async || launchctl(&["bootstrap", &launchd_domain(), &file.to_string_lossy()])).await?;
            ""
        }
    };
    let url = await_successor(home, old).await?;
    Ok(output::print(&format!("Wrote {}.\nacpd is listening on {url}{advice}\n", file.display()))?)
}

fn uninstall() -> anyhow::Result<()> {
    let file = file()?;
    if !is_installed(&file)? {
        return Ok(output::print("The service is not installed.\n")?);
    }
    match MANAGER {
        Manager::Systemd => systemctl(&["disable", "--now", UNIT])?,
        // It fails if the job is not loaded.
        Manager::Launchd => _ = launchctl(&["bootout", &launchd_target()]),
    }
    acpd_home::remove_durably(&file)?;
    Ok(output::print("The service is removed. Live sessions go on; `acpd stop` closes them.\n")?)
}

/// Has the manager replace the supervisor with this process id, and gives the next one's URL.
pub async fn restart(home: &Home, old: u32) -> anyhow::Result<String> {
    match MANAGER {
        Manager::Systemd => systemctl(&["restart", UNIT])?,
        Manager::Launchd => launchctl(&["kickstart", "-k", &launchd_target()])?,
    }
    await_successor(home, old).await
}

async fn await_successor(home: &Home, old: u32) -> anyhow::Result<String> {
    let log = match MANAGER {
        Manager::Systemd => format!("`journalctl --user --unit {UNIT}`"),
        Manager::Launchd => home.log("supervisor").display().to_string(),
    };
    patiently(async || {
        let described = daemon::running_or_embedded(home).call(&Describe {}).await?;
        let serving = described.serving.filter(|serving| serving.options.is_service && described.pid != old);
        Ok(serving.with_context(|| format!("the service did not come up; {log} says why"))?.url)
    })
    .await
}

async fn patiently<T>(attempt: impl AsyncFn() -> anyhow::Result<T>) -> anyhow::Result<T> {
    let deadline = Instant::now() + daemon::PATIENCE;
    loop {
        match attempt().await {
            Err(_) if Instant::now() < deadline => tokio::time::sleep(Duration::from_millis(50)).await,
            outcome => return outcome,
        }
    }
}

fn file() -> anyhow::Result<PathBuf> {
    let folders = etcetera::base_strategy::Xdg::new()?;
    Ok(match MANAGER {
        Manager::Systemd => folders.config_dir().join("systemd/user").join(UNIT),
        Manager::Launchd => folders.home_dir().join(format!("Library/LaunchAgents/{LABEL}.plist")),
    })
}

/// Fails for a file that the user wrote, which is not ours to replace or remove.
fn is_installed(file: &Path) -> anyhow::Result<bool> {
    let text = acpd_home::read_text(file)?;
    ensure!(
        text.is_empty() || text.contains(MARK),
        "acpd did not write {}; move it away first",
        file.display()
    );
    Ok(!text.is_empty())
}

fn launchd_domain() -> String {
    format!("gui/{}", rustix::process::getuid().as_raw())
}

fn launchd_target() -> String {
    format!("{}/{LABEL}", launchd_domain())
}

fn systemctl(args: &[&str]) -> anyhow::Result<()> {
    control("systemctl", &[&["--user"], args].concat())
}

fn launchctl(args: &[&str]) -> anyhow::Result<()> {
    control("launchctl", args)
}

fn control(program: &str, args: &[&str]) -> anyhow::Result<()> {
    let ran = Command::new(program).args(args).stdin(Stdio::null()).output();
    let ran = ran.with_context(|| format!("cannot run {program}"))?;
    if !ran.status.success() {
        bail!("`{program} {}` failed: {}", args.join(" "), String::from_utf8_lossy(&ran.stderr).trim());
    }
    Ok(())
}
