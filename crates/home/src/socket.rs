//! Unix sockets at paths of any length.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use crate::{Error, at};

/// A socket address holds 104 bytes on macOS and 108 on Linux.
const LONGEST_ADDRESS: usize = 100;

/// Listens without blocking, in place of any stale socket. The caller holds the lock that owns `path`.
pub fn bind(path: &Path) -> Result<UnixListener, Error> {
    crate::create_parent(path)?;
    let _ = fs::remove_file(path);
    let listen = || -> io::Result<UnixListener> {
        let listener = by_short_path(path, |path| UnixListener::bind(path))?;
        fs::set_permissions(path, Permissions::from_mode(0o600))?;
        listener.set_nonblocking(true)?;
        Ok(listener)
    };
    listen().map_err(at(path))
}

/// Gives a stream that does not block.
pub fn connect(path: &Path) -> io::Result<UnixStream> {
    let stream = by_short_path(path, |path| UnixStream::connect(path))?;
    stream.set_nonblocking(true)?;
    Ok(stream)
}

fn by_short_path<T>(path: &Path, open: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) if path.as_os_str().len() > LONGEST_ADDRESS => {
            // Not TMPDIR, which may be as long as the home.
            let short =
                tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir_in("/tmp")?;
            let link = short.path().join("run");
            std::os::unix::fs::symlink(folder, &link)?;
            open(&link.join(name))
        }
        _ => open(path),
    }
}
