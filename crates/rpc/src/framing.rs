//! Lines in and out of a byte stream, within limits.

use std::io;

use acpd_json::Object;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufWriter};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::{Code, Fault, Result};

/// The largest frame from a client or an agent, and the largest HTTP body.
pub const LARGEST_FRAME: usize = 64 << 20;
/// Between our own processes, a payload of the largest size travels with some more around it.
pub const LARGEST_INTERNAL_FRAME: usize = LARGEST_FRAME + (32 << 20);
const SMALLEST_READ: usize = 4 << 10;
const LARGEST_READ: usize = 256 << 10;

#[derive(Debug, PartialEq)]
pub enum Incoming {
    /// One or more whole lines.
    Lines(String),
    /// A line passed the limit, and the rest of it is being skipped. These are the members that came first.
    TooLong { id: Option<String>, is_call: bool },
}

impl Incoming {
    pub fn refusal() -> Fault {
        let message = format!("the message is larger than the limit of {} MiB", LARGEST_FRAME >> 20);
        Fault::new(Code::PayloadTooLarge, message).with("limit", LARGEST_FRAME)
    }
}

pub struct FrameReader<R> {
    input: R,
    limit: usize,
    /// The start of a line. It holds no line feed before `searched`.
    pending: Vec<u8>,
    searched: usize,
    skipping: bool,
    read_size: usize,
}

impl<R: AsyncRead + Unpin> FrameReader<R> {
    pub fn new(input: R, limit: usize) -> Self {
        Self { input, limit, pending: Vec::new(), searched: 0, skipping: false, read_size: SMALLEST_READ }
    }

    /// Gives `None` at the end of the stream, or when it breaks. Safe to cancel.
    pub async fn read(&mut self) -> Option<Incoming> {
        loop {
            if let Some(incoming) = self.take() {
                return Some(incoming);
            }
            self.pending.reserve(self.read_size);
            // At most one line can pass the limit in a read, and it is the first.
            let room = self.read_size.min(self.limit) as u64;
            match (&mut self.input).take(room).read_buf(&mut self.pending).await {
                Ok(0) | Err(_) if self.pending.is_empty() => return None,
                Ok(0) | Err(_) => self.pending.push(b'\n'),
                Ok(read) => self.read_size = (read * 4).clamp(SMALLEST_READ, LARGEST_READ),
            }
        }
    }

    fn take(&mut self) -> Option<Incoming> {
        let first_end = memchr::memchr(b'\n', &self.pending[self.searched..]).map(|at| self.searched + at);
        if self.skipping {
            self.pending = self.pending.split_off(first_end.map_or(self.pending.len(), |end| end + 1));
            (self.searched, self.skipping) = (0, first_end.is_none());
            return first_end.and_then(|_| self.take());
        }
        if first_end.unwrap_or(self.pending.len()) > self.limit {
            self.skipping = true;
            let start = String::from_utf8_lossy(&self.pending[..self.limit.min(SMALLEST_READ)]);
            let members = Object::from_prefix(&start);
            let (id, is_call) = (members.get("id").map(str::to_owned), members.get("method").is_some());
            return Some(Incoming::TooLong { id, is_call });
        }
        self.searched = self.pending.len();
        let first_end = first_end?;
        let last_end = first_end + memchr::memrchr(b'\n', &self.pending[first_end..])?;
        let rest = self.pending.split_off(last_end + 1);
        self.searched = rest.len();
        let lines = String::from_utf8(std::mem::replace(&mut self.pending, rest));
        Some(Incoming::Lines(
            lines.unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()),
        ))
    }
}

/// A bounded queue of lines that a task writes out. The stream closes once every clone is dropped.
#[derive(Clone)]
pub struct Outbox(mpsc::Sender<String>);

impl Outbox {
    pub fn spawn(
        output: impl AsyncWrite + Send + Unpin + 'static,
        capacity: usize,
    ) -> (Self, JoinHandle<io::Result<()>>) {
        let (sender, mut lines) = mpsc::channel::<String>(capacity);
        let writer = tokio::spawn(async move {
            let mut output = BufWriter::new(output);
            while let Some(line) = lines.recv().await {
                output.write_all(line.as_bytes()).await?;
                if lines.is_empty() {
                    output.flush().await?;
                }
            }
            output.shutdown().await
        });
        (Self(sender), writer)
    }

    /// Waits for room. A reader that is gone is noticed by whoever reads from it.
    pub async fn send(&self, line: String) {
        let _ = self.0.send(line).await;
    }

    pub fn try_send(&self, line: String) -> Result<()> {
        match self.0.try_send(line) {
            Err(mpsc::error::TrySendError::Full(_)) => {
                let limit = self.0.max_capacity();
                Err(Fault::new(
                    Code::TooManyRequests,
                    format!("the limit of {limit} unread messages is reached"),
                ))
            }
            _ => Ok(()),
        }
    }
}
