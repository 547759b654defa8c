//! What waits between the ACP front and a client over HTTP: one bounded buffer for each stream.

use std::collections::HashMap;
use std::sync::Arc;

use acpd_rpc::{Frame, FrameReader, Incoming, LARGEST_INTERNAL_FRAME, Outbox, frame};
use parking_lot::Mutex;
use tokio::io::{AsyncWriteExt, DuplexStream};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

/// How much a stream holds before it is opened, or while its reader is slow. Then its sender waits.
const BUFFER: usize = 1 << 20;

/// The requests whose answers go to whoever is waiting, by JSON-RPC id.
type Diverted = Arc<Mutex<HashMap<String, oneshot::Sender<String>>>>;

pub fn pipe() -> (DuplexStream, DuplexStream) {
    tokio::io::duplex(BUFFER)
}

pub struct Stream {
    frames: tokio::sync::Mutex<FrameReader<DuplexStream>>,
    reader: Mutex<CancellationToken>,
}

impl Stream {
    /// Also gives the end to write to.
    pub fn new() -> (DuplexStream, Arc<Self>) {
        let (input, output) = pipe();
        let frames = FrameReader::new(output, LARGEST_INTERNAL_FRAME).into();
        (input, Arc::new(Self { frames, reader: Mutex::default() }))
    }

    fn diverting(diverted: Diverted) -> (DuplexStream, Arc<Self>) {
        let ((input, all), (mut output, rest)) = (Self::new(), Self::new());
        tokio::spawn(async move {
            while let Some(mut lines) = all.next().await {
                if !diverted.lock().is_empty() {
                    lines = frame::lines(&lines)
                        .filter(|line| !hand_over(line, &diverted))
                        .flat_map(|line| [line, "\n"])
                        .collect();
                }
                output.write_all(lines.as_bytes()).await.ok()?;
            }
            Some(())
        });
        (input, rest)
    }

    pub async fn next(&self) -> Option<String> {
        match self.frames.lock().await.read().await? {
            Incoming::Lines(lines) => Some(lines),
            Incoming::TooLong { .. } => None,
        }
    }

    /// Ends the last reader, which may be a connection that broke unnoticed.
    pub fn take_over(&self, reader: CancellationToken) {
        std::mem::replace(&mut *self.reader.lock(), reader).cancel();
    }
}

fn hand_over(line: &str, diverted: &Diverted) -> bool {
    let Ok(Frame::Response { id, .. }) = Frame::parse(line) else { return false };
    diverted.lock().remove(&*id).is_some_and(|waiter| waiter.send(line.to_owned()).is_ok())
}

/// The streams of one connection.
pub struct Streams {
    pub main: Arc<Stream>,
    sessions: Mutex<HashMap<Uuid, (Outbox, Arc<Stream>)>>,
    diverted: Diverted,
}

impl Streams {
    /// Also gives the end of the main stream to write to.
    pub fn new() -> (DuplexStream, Arc<Self>) {
        let diverted = Diverted::default();
        let (input, main) = Stream::diverting(diverted.clone());
        (input, Arc::new(Self { main, sessions: Mutex::default(), diverted }))
    }

    pub fn of(&self, session: Uuid) -> (Outbox, Arc<Stream>) {
        let open = || {
            let (input, stream) = Stream::diverting(self.diverted.clone());
            (Outbox::spawn(input, 1).0, stream)
        };
        self.sessions.lock().entry(session).or_insert_with(open).clone()
    }

    pub fn divert(&self, request_id: &str) -> oneshot::Receiver<String> {
        let (waiter, answer) = oneshot::channel();
        self.diverted.lock().insert(request_id.to_owned(), waiter);
        answer
    }
}
