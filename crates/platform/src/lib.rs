//! What differs between Linux and macOS.

mod ancestors;
mod processes;
mod watch;

use std::io;

use tokio::signal::unix::{SignalKind, signal};

pub use ancestors::ancestors;
pub use processes::{adopt_orphans, descendants, has_descendant_younger_than};
pub use watch::FolderWatch;

/// Completes when the process is asked to end.
pub fn termination() -> io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut hangup = signal(SignalKind::hangup())?;
    // A write past `ulimit -f` must be an error to report, not the end of the process.
    drop(signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            _ = hangup.recv() => {}
        }
    })
}

/// Changes with each boot, and so whenever unsynced writes may have been lost.
#[cfg(target_os = "linux")]
pub fn boot_id() -> String {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().to_owned()
}

#[cfg(not(target_os = "linux"))]
pub fn boot_id() -> String {
    output_of("/usr/sbin/sysctl", &["-n", "kern.bootsessionuuid"]).trim().to_owned()
}

/// The most memory that this process has had resident, in bytes. Only Linux says.
pub fn peak_memory() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    Some(status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}

#[cfg(not(target_os = "linux"))]
fn output_of(program: &str, args: &[&str]) -> String {
    let output = std::process::Command::new(program).args(args).output();
    String::from_utf8_lossy(&output.map(|output| output.stdout).unwrap_or_default()).into_owned()
}

/// A daemon holds several descriptors for each session and client, and the usual soft limit is 1,024 or 256.
pub fn raise_open_file_limit() {
    use rustix::process::{Resource, getrlimit, setrlimit};
    let mut limit = getrlimit(Resource::Nofile);
    // macOS refuses more than OPEN_MAX, whatever its hard limit says.
    let wanted = if cfg!(target_os = "linux") { 65_536 } else { 10_240 };
    limit.current = limit.current.map(|current| current.max(limit.maximum.unwrap_or(wanted).min(wanted)));
    let _ = setrlimit(Resource::Nofile, limit);
}
