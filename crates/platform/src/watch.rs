//! Tells which files of a folder have changed, without looking at the others.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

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
