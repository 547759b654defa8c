//! What differs between Linux and macOS.

mod ancestors;
mod processes;

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use tokio::signal::unix::{SignalKind, signal};

pub use ancestors::ancestors;
pub use processes::{adopt_orphans, descendants, has_descendant_younger_than};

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

/// Tells which files of a folder have changed, without looking at the others.
#[derive(Default)]
pub struct FolderWatch(#[cfg(target_os = "linux")] Option<std::os::fd::OwnedFd>);

impl FolderWatch {
    /// The files made, removed, or closed after writing since the last call. `None`: any may have been.
    #[cfg(target_os = "linux")]
    pub fn changes(&mut self, folder: &Path) -> Option<HashSet<PathBuf>> {
        use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
        use std::os::unix::ffi::OsStrExt;

        let known = self.0.as_ref().and_then(|watch| {
            let mut buffer = [std::mem::MaybeUninit::uninit(); 16 << 10];
            let (mut events, mut changed) = (inotify::Reader::new(watch, &mut buffer), HashSet::new());
            loop {
                match events.next() {
                    Err(rustix::io::Errno::AGAIN) => return Some(changed),
                    Ok(event) if !event.events().contains(ReadFlags::QUEUE_OVERFLOW) => {
                        // An event with no name is about the folder itself, which has gone.
                        changed
                            .insert(folder.join(std::ffi::OsStr::from_bytes(event.file_name()?.to_bytes())));
                    }
                    _ => return None,
                }
            }
        });
        if known.is_none() {
            let files = WatchFlags::CREATE
                | WatchFlags::CLOSE_WRITE
                | WatchFlags::ATTRIB
                | WatchFlags::DELETE
                | WatchFlags::MOVE;
            let watch = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
            self.0 = watch
                .filter(|watch| inotify::add_watch(watch, folder, files | WatchFlags::MOVE_SELF).is_ok());
        }
        known
    }

    #[cfg(not(target_os = "linux"))]
    pub fn changes(&mut self, _folder: &Path) -> Option<HashSet<PathBuf>> {
        None
    }
}
