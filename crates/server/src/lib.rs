//! The fronts: HTTP, the local socket, and ACP. Each is a thin layer over the supervisor's operations.

mod events;
pub mod front;
mod http;
pub mod local;
pub mod records;
pub mod schemas;
pub mod sign_in;

use std::fs::TryLockError;

use acpd_home::Home;
use acpd_rpc::{Code, Fault, Listener};
use acpd_supervisor::Supervisor;
use anyhow::Context;
use tokio::net::TcpListener;

const USUAL_HOST: &str = "127.0.0.1";
/// Not one of the ports that the Fetch standard blocks, which Node and browsers cannot reach.
pub const USUAL_PORT: u16 = 4192;

/// The flags of `acpd serve`. What they leave open, the config decides.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct Options {
    pub host: Option<String>,
    pub port: Option<u16>,
    /// Nobody chose to start it, so it should not take the usual port.
    pub is_automatic: bool,
    /// systemd or launchd runs it, and is the one to restart it.
    pub is_service: bool,
    pub token: Option<String>,
    pub workspace: String,
    pub agent: Option<String>,
    pub allow_origins: Vec<String>,
}

/// Runs the supervisor until it is told to end. Sessions go on without it.
pub async fn serve(home: Home, mut options: Options, on_ready: impl FnOnce(&str)) -> anyhow::Result<()> {
    let terminated = acpd_platform::termination()?;
    acpd_platform::raise_open_file_limit();
    let lock = acpd_home::open_for_append(&home.supervisor_lock())?;
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) => {
            let message = "a supervisor is already running for this home; to start another, end the process that `acpd status` names, and sessions go on";
            return Err(Fault::new(Code::SupervisorRunning, message).into());
        }
        locked => locked?,
    }

    let supervisor =
        Supervisor::new(home.clone(), acpd_rpc::workspace(&options.workspace)?, options.agent.clone())?;
    let config = &supervisor.config;
    let host = options
        .host
        .as_deref()
        .or(config.host.as_deref())
        .unwrap_or(USUAL_HOST)
        .trim_matches(['[', ']'])
        .to_owned();
    let port = options.port.or(config.port).or((!options.is_automatic).then_some(USUAL_PORT));
    let tcp = bind(&home, &host, port).await?;
    let address = tcp.local_addr()?;
    let access = http::Access::new(&home, config, &options, host, address)?;
    // So that a restart comes back where its clients expect it.
    options.port = Some(address.port());
    let url = format!("http://{address}");
    let daemon = local::Daemon::new(supervisor.clone(), Some(local::Serving { url: url.clone(), options }));
    let socket = Listener::bind(&home.supervisor_socket())?;

    let router = http::router(supervisor.clone(), access);
    tokio::spawn(supervisor.clone().run_scheduler());
    tokio::spawn(supervisor.clone().run_indexer());
    tokio::spawn(supervisor.clone().run_sleeper());
    tokio::spawn(async move { supervisor.recover().await.inspect_err(|fault| tracing::error!("{fault}")) });
    on_ready(&url);
    tokio::select! {
        () = http::listen(tcp, router) => {}
        () = daemon.listen(socket) => {}
        () = terminated => {}
    }
    let _ = std::fs::remove_file(home.supervisor_socket());
    Ok(())
}

/// With no port, it takes the last supervisor's if that is free, so that open pages find it again.
async fn bind(home: &Home, host: &str, port: Option<u16>) -> anyhow::Result<TcpListener> {
    let last = acpd_home::read_text(&home.port_file()).ok().and_then(|last| last.trim().parse().ok());
    let first = port.or(last).unwrap_or(0);
    let tcp = match TcpListener::bind((host, first)).await {
        Err(_) if port.is_none() => TcpListener::bind((host, 0)).await,
        bound => bound,
    };
    let tcp = tcp.with_context(|| format!("cannot listen on {host}:{first}; choose another --port"))?;
    let port = tcp.local_addr()?.port();
    // Only a hint, so it is not worth a sync, nor a failure to start.
    let _ = acpd_home::open_for_append(&home.port_file())
        .map(|_| std::fs::write(home.port_file(), port.to_string()));
    Ok(tcp)
}
