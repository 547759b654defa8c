//! Reaching the supervisor, and starting one when none is running.

use std::process::Stdio;
use std::time::{Duration, Instant};

use acpd_home::Home;
use acpd_rpc::{Code, Fault, Result};
use acpd_server::Options;
use acpd_server::local::{Connect, Daemon, Describe, Local, Stop};
use acpd_supervisor::Supervisor;
use async_trait::async_trait;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

/// How long another supervisor may take to come up, or to go.
pub const PATIENCE: Duration = Duration::from_secs(15);
/// The supervisor's log is started afresh when it has grown past this.
const LARGEST_LOG: u64 = 8 << 20;

/// For commands whose sessions should stay reachable afterwards.
pub fn started(home: &Home) -> Local {
    Local::new(Starting(home.clone()))
}

/// For commands that should leave nothing running. With no supervisor, this process does its work.
pub fn running_or_embedded(home: &Home) -> Local {
    Local::new(Embedding(home.clone()))
}

struct Starting(Home);
struct Embedding(Home);

#[async_trait]
impl Connect for Starting {
    async fn connect(&self) -> Result<UnixStream> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            if let Ok(stream) = acpd_rpc::connect(&self.0.supervisor_socket()) {
                return Ok(stream);
            }
            let workspace = crate::args::folder(None).unwrap_or_else(|_| "/".into());
            match start(&self.0, &Options { is_automatic: true, workspace, ..Options::default() }).await {
                Err(fault) if Instant::now() > deadline => return Err(fault),
                Err(fault) if matches!(fault.code, Code::SupervisorRunning | Code::SupervisorUnavailable) => {
                    tokio::time::sleep(Duration::from_millis(10)).await;
                }
                started => drop(started?),
            }
        }
    }
}

#[async_trait]
impl Connect for Embedding {
    async fn connect(&self) -> Result<UnixStream> {
        match acpd_rpc::connect(&self.0.supervisor_socket()) {
            Ok(stream) => Ok(stream),
            Err(_) => Daemon::new(Supervisor::new(self.0.clone(), "/".into(), None)?, None).connect().await,
        }
    }
}

/// Starts a supervisor in the background, and gives its URL once it listens.
pub async fn start(home: &Home, options: &Options) -> Result<String> {
    let log = home.log("supervisor");
    if log.metadata().is_ok_and(|log| log.len() > LARGEST_LOG) {
        let _ = std::fs::rename(&log, log.with_extension("old.log"));
    }
    let mut command = home.command("serve");
    command.args(["--stage", "launcher"]).current_dir("/").env_remove(acpd_home::SESSION_VARIABLE);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(acpd_home::open_for_append(&log)?);
    let exchange = async {
        let mut launcher = tokio::process::Command::from(command).spawn()?;
        let (Some(mut input), Some(output)) = (launcher.stdin.take(), launcher.stdout.take()) else {
            unreachable!("both are piped")
        };
        // On stdin, so that a token is not in the process list.
        input.write_all(acpd_json::to_string(options).as_bytes()).await?;
        drop(input);
        let mut verdict = String::new();
        BufReader::new(output).read_line(&mut verdict).await?;
        launcher.wait().await?;
        Ok::<Result<String>, std::io::Error>(serde_json::from_str(&verdict)?)
    };
    let failed = |error| {
        Fault::new(
            Code::SupervisorUnavailable,
            format!("the supervisor did not start ({error}); see {}", log.display()),
        )
    };
    exchange.await.map_err(failed)?
}

/// Asks a supervisor to stop, and returns when it has. Gives the number of sessions that were closed.
pub async fn stop(home: &Home, supervisor: Local, keeps_sessions: bool) -> anyhow::Result<usize> {
    let described = supervisor.call(&Describe {}).await?;
    let stopped = supervisor.call_once(&Stop { keeps_sessions }).await;
    drop(supervisor);
    if described.serving.is_some() {
        let (lock, deadline) = (std::fs::File::open(home.supervisor_lock())?, Instant::now() + PATIENCE);
        while lock.try_lock().is_err() {
            // An editor may start the next one before we see the lock free.
            if running_or_embedded(home)
                .call(&Describe {})
                .await
                .is_ok_and(|now| now.serving.is_some() && now.pid != described.pid)
            {
                break;
            }
            anyhow::ensure!(
                Instant::now() < deadline,
                "the supervisor, process {}, has not ended",
                described.pid
            );
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }
    Ok(stopped?.sessions_closed)
}
