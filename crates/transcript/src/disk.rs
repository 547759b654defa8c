//! The seam between the writer and the file system, where tests inject faults.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::path::Path;

use serde::Deserialize;
use serde_json::json;
use uuid::Uuid;

/// Everything that the writer does to its transcript.
pub trait Disk: Send {
    fn write_at(&mut self, bytes: &[u8], offset: u64) -> io::Result<()>;
    fn sync(&mut self) -> io::Result<()>;
    fn truncate(&mut self, length: u64) -> io::Result<()>;
}

impl Disk for File {
    fn write_at(&mut self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn sync(&mut self) -> io::Result<()> {
        self.sync_data()
    }

    fn truncate(&mut self, length: u64) -> io::Result<()> {
        self.set_len(length)
    }
}

/// Asks a test, over a Unix socket, before each operation. The test may delay it or fail it.
pub struct Gated {
    file: File,
    session_id: Uuid,
    gate: BufReader<UnixStream>,
}

#[derive(Deserialize)]
struct Verdict {
    errno: Option<i32>,
    /// How many bytes of a failing write reach the file.
    #[serde(default)]
    written: usize,
}

impl Gated {
    pub fn new(file: File, session_id: Uuid, gate: &Path) -> io::Result<Self> {
        Ok(Self { file, session_id, gate: BufReader::new(UnixStream::connect(gate)?) })
    }

    fn pass(&mut self, operation: &str, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let question = json!({
            "sessionId": self.session_id,
            "operation": operation,
            "offset": offset,
            "length": bytes.len(),
            "start": String::from_utf8_lossy(&bytes[..bytes.len().min(4096)]),
        });
        self.gate.get_mut().write_all(format!("{question}\n").as_bytes())?;
        let mut answer = String::new();
        self.gate.read_line(&mut answer)?;
        let Verdict { errno: Some(errno), written } = serde_json::from_str(&answer)? else { return Ok(()) };
        self.file.write_all_at(&bytes[..written.min(bytes.len())], offset)?;
        Err(io::Error::from_raw_os_error(errno))
    }
}

impl Disk for Gated {
    fn write_at(&mut self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.pass("write", offset, bytes)?;
        Disk::write_at(&mut self.file, bytes, offset)
    }

    fn sync(&mut self) -> io::Result<()> {
        self.pass("sync", self.file.metadata()?.len(), &[])?;
        self.file.sync()
    }

    fn truncate(&mut self, length: u64) -> io::Result<()> {
        self.pass("truncate", length, &[])?;
        self.file.truncate(length)
    }
}
