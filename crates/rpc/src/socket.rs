//! The Unix sockets of the supervisor and the children.

use std::io;
use std::path::Path;
use std::time::Duration;

use tokio::net::{UnixListener, UnixStream};

use crate::Result;

pub fn connect(path: &Path) -> io::Result<UnixStream> {
    UnixStream::from_std(acpd_home::connect(path)?)
}

pub struct Listener(UnixListener);

impl Listener {
    pub fn bind(path: &Path) -> Result<Self> {
        Ok(Self(UnixListener::from_std(acpd_home::bind(path)?).map_err(acpd_home::at(path))?))
    }

    pub async fn accept(&self) -> UnixStream {
        loop {
            match self.0.accept().await {
                Ok((stream, _)) => return stream,
                // Out of descriptors, most likely: that passes as connections close.
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    }
}
