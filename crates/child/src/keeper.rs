//! A small process between the child and the agent, which ends the agent's whole tree.
//!
//! It relays nothing: the agent has the child's pipes. It waits for the agent to exit, or for the
//! agent's stdin to lose its writer, which happens on a close and also when the child is killed.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group, wait};
use tokio::sync::oneshot;
use tokio::time::timeout;

/// Real agents end by themselves within about 2 s of the end of their input.
const AFTER_STDIN: Duration = Duration::from_secs(3);
const AFTER_SIGTERM: Duration = Duration::from_millis(500);
const AFTER_SIGKILL: Duration = Duration::from_millis(50);
/// A process that is not ours to signal, or is stuck in the kernel, must not hold the close up for ever.
const MOST_SIGKILLS: usize = 20;

/// Gives the agent's exit status as a shell would.
pub async fn run(lock: &Path, program: &Path, args: &[OsString]) -> anyhow::Result<u8> {
    let terminated = acpd_platform::termination()?;
    // Some agents refuse, or damage, a session that an earlier process still has open.
    let held = acpd_home::open_for_append(lock)?;
    held.lock()?;
    acpd_platform::adopt_orphans()?;
    let spawned = std::process::Command::new(program).args(args).process_group(0).spawn();
    let outcome = match spawned.with_context(|| format!("cannot run {}", program.display())) {
        Ok(agent) => Ok(keep(Pid::from_child(&agent), terminated).await),
        Err(error) => Err(error),
    };
    let _ = std::fs::remove_file(lock);
    outcome
}

async fn keep(agent: Pid, terminated: impl Future<Output = ()>) -> u8 {
    let (exited, mut exit) = oneshot::channel();
    let mut all_gone = tokio::task::spawn_blocking(move || reap(agent, exited));
    let asked_to_end = async {
        tokio::select! {
            _ = tokio::task::spawn_blocking(wait_for_hangup) => tokio::time::sleep(AFTER_STDIN).await,
            () = terminated => {}
        }
    };
    let status = tokio::select! {
        status = &mut exit => status.ok(),
        () = asked_to_end => None,
    };
    let steps = [(None, Duration::from_millis(2)), (Some(Signal::TERM), AFTER_SIGTERM)];
    for (signal, patience) in steps.into_iter().chain([(Some(Signal::KILL), AFTER_SIGKILL); MOST_SIGKILLS]) {
        if let Some(signal) = signal {
            acpd_platform::descendants().into_iter().for_each(|pid| _ = kill_process(pid, signal));
        }
        if timeout(patience, &mut all_gone).await.is_ok() {
            break;
        }
    }
    // Where orphans cannot be adopted, the group is all that still marks them.
    if !cfg!(target_os = "linux") {
        let _ = kill_process_group(agent, Signal::KILL);
    }
    status.or(exit.try_recv().ok()).unwrap_or(1)
}

/// Returns when no descendant is left.
fn reap(agent: Pid, exited: oneshot::Sender<u8>) {
    let mut exited = Some(exited);
    loop {
        match wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == agent => {
                let code = status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal));
                exited.take().map(|exited| exited.send(code.unwrap_or(1) as u8));
            }
            Ok(_) | Err(Errno::INTR) => {}
            Err(_) => return,
        }
    }
}

fn wait_for_hangup() {
    let stdin = std::io::stdin();
    while poll(&mut [PollFd::new(&stdin, PollFlags::HUP)], None) == Err(Errno::INTR) {}
}
