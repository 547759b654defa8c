//! The calling side of a connection between two of our processes.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::net::UnixStream;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::frame::Call;
use crate::{Fault, Frame, FrameReader, Incoming, LARGEST_INTERNAL_FRAME, Method, Outbox, Result, frame};

/// Dropping it closes the connection.
pub struct Client {
    outbox: Outbox,
    calls: Arc<Mutex<Calls>>,
    lost: Fault,
    closed: CancellationToken,
    _reader: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Calls {
    last_id: u64,
    waiting: HashMap<u64, oneshot::Sender<Result<String>>>,
}

impl Client {
    /// `lost` is what calls fail with once the other side is gone.
    pub fn new(
        stream: UnixStream,
        lost: Fault,
        mut on_notification: impl FnMut(&Call) + Send + 'static,
    ) -> Self {
        let (input, output) = stream.into_split();
        let (calls, closed) = (Arc::new(Mutex::new(Calls::default())), CancellationToken::new());
        let reader = tokio::spawn({
            let (calls, closed) = (calls.clone(), closed.clone().drop_guard());
            async move {
                let _closed = closed;
                let mut input = FrameReader::new(input, LARGEST_INTERNAL_FRAME);
                while let Some(Incoming::Lines(lines)) = input.read().await {
                    for frame in frame::lines(&lines).filter_map(|line| Frame::parse(line).ok()) {
                        match frame {
                            Frame::Call(call) => on_notification(&call),
                            Frame::Response { id, outcome } => {
                                if let Some(caller) =
                                    id.parse().ok().and_then(|id| calls.lock().waiting.remove(&id))
                                {
                                    let _ = caller.send(
                                        outcome.map(Into::into).map_err(|error| Fault::from_rpc(&error)),
                                    );
                                }
                            }
                        }
                    }
                }
            }
        });
        Self {
            outbox: Outbox::spawn(output, 16).0,
            calls,
            lost,
            closed,
            _reader: AbortOnDropHandle::new(reader),
        }
    }

    pub async fn call<M: Method>(&self, params: &M) -> Result<M::Output> {
        serde_json::from_str(&self.exchange(M::NAME, acpd_json::to_string(params)).await?).map_err(|error| {
            let message = format!("cannot read the answer to {}: {error}; run `acpd restart`", M::NAME);
            Fault::new(crate::Code::ProtocolMismatch, message)
        })
    }

    async fn exchange(&self, method: &str, params: String) -> Result<String> {
        let (sender, receiver) = oneshot::channel();
        let id = {
            let mut calls = self.calls.lock();
            calls.last_id += 1;
            let id = calls.last_id;
            calls.waiting.insert(id, sender);
            id
        };
        self.outbox.send(frame::request(&id.to_string(), method, &params)).await;
        drop(params);
        tokio::select! {
            biased;
            Ok(result) = receiver => result,
            () = self.closed() => Err(self.lost.clone()),
        }
    }

    pub async fn closed(&self) {
        self.closed.cancelled().await;
    }

    pub fn is_closed(&self) -> bool {
        self.closed.is_cancelled()
    }
}
