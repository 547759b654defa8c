//! ACP at `/acp`, as Streamable HTTP and as WebSocket. Both carry frames to the front that editors use.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Weak};
use std::time::Duration;

use acpd_json::{Object, Raw};
use acpd_rpc::frame::Call;
use acpd_rpc::{Code, Fault, Frame, LARGEST_FRAME, Outbox, frame, wire};
use axum::Extension;
use axum::body::Body;
use axum::extract::Request;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::{SinkExt, StreamExt};
use parking_lot::Mutex;
use tokio::io::DuplexStream;
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::acp_streams::{Stream, Streams, pipe};
use super::extract::{Query, Refusal, read_text};
use super::route::{App, Route};
use super::sse;
use crate::front;
use crate::local::{Daemon, Local};

pub const CONNECTION_ID: &str = "acp-connection-id";
const SESSION_ID: &str = "acp-session-id";
const MOST_CONNECTIONS: usize = 256;
/// How long a connection lasts with no request and no open stream.
const UNUSED: Duration = Duration::from_secs(120);

pub fn routes() -> Vec<Route> {
    vec![
        Route::new(
            Method::POST,
            "/acp",
            send_acp,
            "Sends an ACP message. `initialize` is answered at once, with 200",
        )
        .header("Acp-Connection-Id")
        .query::<AcpQuery>()
        .takes::<Raw>()
        .answers(202),
        Route::new(
            Method::GET,
            "/acp",
            receive_acp,
            "Streams a connection's or a session's ACP messages, or upgrades to WebSocket",
        )
        .header("Acp-Connection-Id")
        .header("Acp-Session-Id")
        .query::<AcpQuery>()
        .gives_as::<Raw>(200, "text/event-stream"),
        Route::new(Method::DELETE, "/acp", end_acp, "Ends a connection, and closes its idle sessions")
            .header("Acp-Connection-Id")
            .answers(202),
    ]
}

wire! {
    pub struct AcpQuery {
        /// The agent of a new connection. Absent: the daemon's default.
        agent: Option<String>,
    }
}

pub struct Connections {
    app: App,
    open: Mutex<HashMap<Uuid, Arc<Connection>>>,
    places: Arc<Semaphore>,
}

struct Connection {
    front: Outbox,
    streams: Arc<Streams>,
    /// The Qwen SDK drops an answer that overtakes the 202 of its POST, and takes one in the POST's body.
    answers_inline: bool,
    /// Each request and open stream holds a receiver.
    users: watch::Sender<()>,
    ended: CancellationToken,
}

impl Connections {
    pub fn new(app: &App) -> Self {
        Self { app: app.clone(), open: Mutex::default(), places: Arc::new(Semaphore::new(MOST_CONNECTIONS)) }
    }

    /// Starts a front, which serves until the outbox is dropped.
    fn start(
        &self,
        agent: Option<String>,
        output: DuplexStream,
        streams: Option<Weak<Streams>>,
    ) -> Result<Outbox, Fault> {
        let full = |_| {
            Fault::new(
                Code::TooManyRequests,
                format!("the limit of {MOST_CONNECTIONS} ACP connections is reached"),
            )
        };
        let place = self.places.clone().try_acquire_owned().map_err(full)?;
        // Once the connection has ended, nothing may wait for room in a stream that nobody will read.
        let session_stream = streams.map(|streams| {
            Box::new(move |id| streams.upgrade().unwrap_or_else(|| Streams::new().1).of(id).0) as _
        });
        let options = front::Options {
            agent,
            env: None,
            cwd: self.app.workspace.clone(),
            source: None,
            is_remote: true,
            wants_events: true,
            own_turns_only: false,
            session_stream,
        };
        let (to_front, input) = pipe();
        let serving = front::serve(
            self.app.home.clone(),
            Local::new(Daemon::new(self.app.clone(), None)),
            options,
            input,
            output,
        );
        tokio::spawn(async move { (serving.await, place) });
        Ok(Outbox::spawn(to_front, 1).0)
    }

    fn find(&self, headers: &HeaderMap) -> Result<(Uuid, Arc<Connection>), Fault> {
        let missing = || {
            Fault::new(
                Code::InvalidFrame,
                "send initialize first, and then its Acp-Connection-Id with each request",
            )
        };
        let id = Uuid::try_parse_ascii(headers.get(CONNECTION_ID).ok_or_else(missing)?.as_bytes()).ok();
        let found = id.and_then(|id| Some((id, self.open.lock().get(&id)?.clone())));
        found.ok_or_else(|| {
            Fault::new(Code::ConnectionNotFound, "there is no such connection; send initialize for a new one")
        })
    }

    async fn initialize(
        self: Arc<Self>,
        agent: Option<String>,
        call: &Call<'_>,
        line: String,
    ) -> Result<Response, Fault> {
        let (id, (output, streams)) = (Uuid::new_v4(), Streams::new());
        let connection = Arc::new(Connection {
            front: self.start(agent, output, Some(Arc::downgrade(&streams)))?,
            streams,
            answers_inline: call.params().object("clientInfo").text("name").as_deref()
                == Some("qwen-code-sdk"),
            users: watch::Sender::new(()),
            ended: CancellationToken::new(),
        });
        let answer = connection.ask(call, line).await?;
        let mut answer = Object::or_empty(&answer);
        if answer.offers("result") {
            answer.edit("result", |result| _ = result.set("connectionId", &id));
        }
        self.open.lock().insert(id, connection.clone());
        tokio::spawn(async move {
            connection.ended.run_until_cancelled(connection.until_unused()).await;
            connection.ended.cancel();
            self.open.lock().remove(&id);
        });
        Ok(([("content-type", "application/json"), (CONNECTION_ID, &id.to_string())], answer.to_json())
            .into_response())
    }
}

impl Connection {
    /// Gives the answer to a request, which then goes on no stream.
    async fn ask(&self, call: &Call<'_>, line: String) -> Result<String, Fault> {
        let answer = self.streams.divert(call.id.as_deref().unwrap_or_default());
        self.front.send(line).await;
        let answer = self.ended.run_until_cancelled(answer).await.and_then(Result::ok);
        answer.ok_or_else(|| Fault::new(Code::ConnectionNotFound, "the connection has ended"))
    }

    async fn until_unused(&self) {
        loop {
            self.users.closed().await;
            let mut used = self.users.subscribe();
            if tokio::time::timeout(UNUSED, used.changed()).await.is_err() {
                return;
            }
        }
    }

    fn use_now(&self) -> watch::Receiver<()> {
        self.users.send_replace(());
        self.users.subscribe()
    }
}

/// An error of the transport: an HTTP status, and a body that is both our error and a JSON-RPC one.
struct Rejection(Fault);

impl From<Fault> for Rejection {
    fn from(fault: Fault) -> Self {
        Self(fault)
    }
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        let line = frame::refuse(None, self.0.clone());
        let body = Object::or_empty(&line).set("code", &self.0.code).to_json();
        Response::from_parts(Refusal(self.0).into_response().into_parts().0, body.into())
    }
}

fn accepts(headers: &HeaderMap, name: &str, media_type: &str) -> bool {
    let listed = headers
        .get_all(name)
        .iter()
        .filter_map(|value| value.to_str().ok())
        .flat_map(|value| value.split([',', ';']));
    listed.into_iter().any(|listed| listed.trim().eq_ignore_ascii_case(media_type))
}

async fn send_acp(
    Extension(connections): Extension<Arc<Connections>>,
    Query(query): Query<AcpQuery>,
    request: Request,
) -> Result<Response, Rejection> {
    if !accepts(request.headers(), "content-type", "application/json") {
        return Err(
            Fault::new(Code::UnsupportedMediaType, "the Content-Type must be application/json").into()
        );
    }
    let connection = connections.find(request.headers());
    let text = read_text(request).await.map_err(|refusal| refusal.0)?;
    if text.trim_start().starts_with('[') {
        return Err(Fault::new(Code::BatchNotSupported, "send one message in each request").into());
    }
    let request = match Frame::parse(&text)? {
        Frame::Call(call) if call.id.is_some() => Some(call),
        _ => None,
    };
    let line = format!("{}\n", acpd_json::one_line(&text));
    if let Some(call) = request.as_ref().filter(|call| call.method == "initialize" && connection.is_err()) {
        return Ok(connections.initialize(query.agent, call, line).await?);
    }
    let (_, connection) = connection?;
    let _in_use = connection.use_now();
    // A prompt's answer must follow its updates, and may take longer than a POST can.
    if let Some(call) = request.filter(|call| connection.answers_inline && call.method != "session/prompt") {
        return Ok(
            ([("content-type", "application/json")], connection.ask(&call, line).await?).into_response()
        );
    }
    connection.ended.run_until_cancelled(connection.front.send(line)).await;
    Ok(StatusCode::ACCEPTED.into_response())
}

async fn receive_acp(
    Extension(connections): Extension<Arc<Connections>>,
    Query(query): Query<AcpQuery>,
    headers: HeaderMap,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Result<Response, Rejection> {
    if let Ok(upgrade) = upgrade {
        let (output, main) = Stream::new();
        let front = connections.start(query.agent, output, None)?;
        // A little past the limit, so that the front can refuse a message by name and keep the connection.
        let upgrade = upgrade.max_message_size(2 * LARGEST_FRAME).max_frame_size(2 * LARGEST_FRAME);
        let response = upgrade.on_upgrade(|socket| carry(socket, front, main));
        return Ok(([(CONNECTION_ID, Uuid::new_v4().to_string())], response).into_response());
    }
    if !accepts(&headers, "accept", "text/event-stream") {
        return Err(Fault::new(Code::NotAcceptable, "Accept must include text/event-stream").into());
    }
    let (_, connection) = connections.find(&headers)?;
    let stream = match headers.get(SESSION_ID) {
        None => connection.streams.main.clone(),
        // Any session that exists, since a client opens the stream before it loads the session.
        Some(id) => {
            let id = acpd_rpc::session_id(&String::from_utf8_lossy(id.as_bytes()))?;
            connection.streams.of(connections.app.summary(id).await?.session_id).1
        }
    };
    let reading = connection.ended.child_token();
    stream.take_over(reading.clone());
    let events = futures_util::stream::unfold((stream, connection.use_now()), async |(stream, in_use)| {
        let batch = match tokio::time::timeout(sse::KEEP_ALIVE, stream.next()).await {
            Ok(lines) => frame::lines(&lines?).flat_map(|line| ["data: ", line, "\n\n"]).collect(),
            Err(_) => sse::COMMENT.to_owned(),
        };
        Some((batch, (stream, in_use)))
    });
    let events = futures_util::stream::iter([sse::COMMENT.to_owned()])
        .chain(events)
        .take_until(reading.cancelled_owned());
    Ok((sse::HEADERS, Body::from_stream(events.map(Ok::<_, Infallible>))).into_response())
}

async fn end_acp(
    Extension(connections): Extension<Arc<Connections>>,
    headers: HeaderMap,
) -> Result<StatusCode, Rejection> {
    let (id, connection) = connections.find(&headers)?;
    connections.open.lock().remove(&id);
    connection.ended.cancel();
    Ok(StatusCode::ACCEPTED)
}

async fn carry(socket: WebSocket, front: Outbox, main: Arc<Stream>) {
    let (mut output, mut input) = socket.split();
    let receive = async {
        while let Some(Ok(message)) = input.next().await {
            if let Message::Text(text) = message {
                front.send(format!("{}\n", acpd_json::one_line(&text))).await;
            }
        }
    };
    let send = async {
        loop {
            match tokio::time::timeout(sse::KEEP_ALIVE, main.next()).await {
                Ok(lines) => {
                    for line in frame::lines(&lines?) {
                        output.feed(Message::text(line)).await.ok()?;
                    }
                    output.flush().await.ok()?;
                }
                Err(_) => output.send(Message::Ping(Default::default())).await.ok()?,
            }
        }
    };
    tokio::select! {
        () = receive => {}
        None::<()> = send => {}
    }
}
