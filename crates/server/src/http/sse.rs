//! A session's events as Server-Sent Events. Replay and live events are one read of the transcript.

use std::convert::Infallible;
use std::ops::ControlFlow;
use std::time::Duration;

use acpd_rpc::{Code, Fault, wire};
use acpd_supervisor::Follower;
use axum::body::Body;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use serde_json::json;
use uuid::Uuid;

use super::extract::{Answer, Named, Query};
use super::route::App;
use crate::events::{self, notice};

pub const EPOCH: &str = "x-qwen-event-epoch";
pub const STREAM_ID: &str = "x-qwen-sse-stream-id";
pub const HEADERS: [(&str, &str); 3] = [
    ("content-type", "text/event-stream"),
    ("cache-control", "no-cache, no-transform"),
    ("x-accel-buffering", "no"),
];
pub const COMMENT: &str = ": keep-alive\n\n";
pub const KEEP_ALIVE: Duration = Duration::from_secs(15);
const BATCH: usize = 128 << 10;

wire! {
    pub struct StreamQuery {
        /// 16 to 2,048. It has no effect: a slow reader is never dropped.
        max_queued: Option<u32>,
    }
}

struct Stream {
    follower: Follower,
    writer: events::Writer,
    /// The count and the last id of the replay, until it is complete.
    replay: Option<(u64, Option<u64>)>,
    storage_error: Option<String>,
    is_caught_up: bool,
    has_ended: bool,
}

pub async fn session_events(
    State(app): State<App>,
    named: Named,
    Query(query): Query<StreamQuery>,
    headers: HeaderMap,
) -> Answer<impl IntoResponse> {
    if query.max_queued.is_some_and(|most| !(16..=2048).contains(&most)) {
        return Err(Fault::new(Code::InvalidMaxQueued, "maxQueued must be 16 to 2048").into());
    }
    let session_id = named.session()?;
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let cursor: Option<u64> = header("last-event-id").and_then(|id| id.parse().ok());
    let mut opening = String::from("retry: 3000\n\n");
    let follower = app.follow(session_id, |status| {
        let summary = &status.summary;
        let Some(cursor) = cursor else { return summary.last_seq };
        if cursor <= summary.last_seq && header(EPOCH).is_none_or(|epoch| epoch == summary.epoch.to_string())
        {
            return cursor;
        }
        opening += &notice(
            "state_resync_required",
            json!({ "reason": "epoch_reset", "lastDeliveredId": cursor, "earliestAvailableId": 1 }),
        );
        0
    });
    let follower = follower.await?;

    let writer = events::Writer::new(session_id);
    // A client that asks only for what is new must still hear that the agent is waiting for it.
    for request in follower
        .status
        .summary
        .open_requests
        .iter()
        .filter(|request| request.is_permission && cursor.is_none())
    {
        follower.record(request.seq, |record| writer.push_frame(record, false, &mut opening))?;
    }
    let headers =
        [(EPOCH, follower.status.summary.epoch.to_string()), (STREAM_ID, Uuid::new_v4().to_string())];
    let stream = Stream {
        follower,
        writer,
        replay: cursor.map(|_| (0, None)),
        storage_error: None,
        is_caught_up: false,
        has_ended: false,
    };
    let batches = futures_util::stream::unfold((stream, opening), async |(mut stream, start)| {
        let batch = stream.next(start).await?;
        Some((Ok::<_, Infallible>(batch), (stream, String::new())))
    });
    Ok((HEADERS, headers, Body::from_stream(batches)))
}

impl Stream {
    async fn next(&mut self, mut batch: String) -> Option<String> {
        while !self.has_ended {
            if self.is_caught_up {
                match tokio::time::timeout(KEEP_ALIVE, self.follower.changed()).await {
                    Err(_) => return Some(COMMENT.into()),
                    Ok(true) => {}
                    Ok(false) => {
                        return Some(self.end(
                            "session_died",
                            json!({ "reason": "channel_closed", "exitCode": null, "signalCode": null }),
                        ));
                    }
                }
            }
            self.read(&mut batch);
            if !batch.is_empty() {
                // A fast reader of a long replay would otherwise keep its thread from all others.
                tokio::task::consume_budget().await;
                return Some(batch);
            }
        }
        None
    }

    fn read(&mut self, batch: &mut String) {
        let flow = self.follower.read(|record| {
            self.writer.push_frame(record, true, batch);
            self.replay = self.replay.map(|(count, _)| (count + 1, Some(record.seq)));
            if batch.len() < BATCH { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        self.is_caught_up = match flow {
            Ok(flow) => flow.is_continue(),
            Err(fault) => return batch.push_str(&self.end("stream_error", json!(fault))),
        };
        if !self.is_caught_up {
            return;
        }
        if let Some((count, last)) = self.replay.take() {
            let mut data = json!({ "replayedCount": count });
            last.into_iter().for_each(|last| data["lastReplayedEventId"] = last.into());
            batch.push_str(&notice("replay_complete", data));
        }
        let status = &self.follower.status;
        if status.storage_error != self.storage_error {
            self.storage_error = status.storage_error.clone();
            batch.extend(
                self.storage_error.iter().map(|error| notice("storage_error", json!(Fault::storage(error)))),
            );
        }
        self.has_ended = status.summary.closed;
    }

    fn end(&mut self, name: &str, mut data: serde_json::Value) -> String {
        self.has_ended = true;
        data["sessionId"] = self.follower.status.summary.session_id.to_string().into();
        notice(name, data)
    }
}
