//! The session child: one process that owns one session, its transcript and its agent.
//!
//! It is an ACP agent on its stdio and on a Unix socket, and carries on when either closes.

mod acp;
mod agent;
mod clients;
mod connection;
mod control;
mod feed;
mod files;
mod handover;
pub mod keeper;
mod lifecycle;
mod relay;
mod requests;
mod session;
mod sleep;
mod startup;
mod state;
mod turns;

use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use acpd_home::Home;
use acpd_transcript::payload::CloseReason;

use session::Shared;

/// How long a client that has stopped reading can delay the exit.
const LAST_WORDS: Duration = Duration::from_secs(2);

/// Serves until the session closes. `agent` is for clients that do not name one.
pub async fn run(home: Home, agent: Option<String>, is_supervised: bool) -> anyhow::Result<()> {
    let terminated = acpd_platform::termination()?;
    let shared = Shared::new(home, agent);
    if is_supervised {
        rustix::process::setsid()?;
        // Tokio's stdin and stdout would cost two threads, and a hop to one for each frame.
        let socket = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?);
        socket.set_nonblocking(true)?;
        let (input, output) = tokio::net::UnixStream::from_std(socket)?.into_split();
        connection::serve(&shared, input, output);
    } else {
        connection::serve(&shared, tokio::io::stdin(), tokio::io::stdout());
    }
    let life = shared.with(|session| session.life.clone());
    tokio::select! {
        () = life.closing.cancelled() => {}
        () = terminated => shared.with(|session| session.close(CloseReason::Shutdown, None)),
    }

    // The lock is held until the agent is gone, and let go before anyone is told that the session is closed.
    life.agents.close();
    life.agents.wait().await;
    shared.with(session::Session::release);
    life.released.cancel();
    life.replies.close();
    life.replies.wait().await;
    shared.with(|session| session.connections.clear());
    life.feeds.close();
    let _ = tokio::time::timeout(LAST_WORDS, life.feeds.wait()).await;
    Ok(())
}
