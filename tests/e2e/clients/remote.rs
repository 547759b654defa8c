//! ACP clients of `/acp`: one over Streamable HTTP, and one over WebSocket.

use std::net::TcpStream;

use serde_json::{Value, json};
use tungstenite::client::IntoClientRequest;
use tungstenite::http::{HeaderName, HeaderValue};
use tungstenite::{HandshakeError, Message, WebSocket};

use crate::harness::{Events, PATIENCE, Reply, Server, blocks, string};

pub const CONNECTION: &str = "acp-connection-id";
pub const SESSION: &str = "acp-session-id";
pub const SSE: (&str, &str) = ("accept", "text/event-stream");

pub fn request(id: u64, method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })
}

pub fn response(request: &Value, result: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": request["id"], "result": result })
}

pub fn initialize() -> Value {
    request(0, "initialize", json!({ "protocolVersion": 1 }))
}

pub fn prompt(id: u64, session: &str, text: &str) -> Value {
    request(id, "session/prompt", json!({ "sessionId": session, "prompt": blocks(text) }))
}

pub fn answers(id: u64) -> impl Fn(&Value) -> bool {
    move |frame| frame["id"] == id && frame.get("method").is_none()
}

pub fn calls(method: &str) -> impl Fn(&Value) -> bool {
    move |frame| frame["method"] == method
}

pub struct Http<'a> {
    server: &'a Server,
    pub id: String,
    /// The connection's own stream.
    pub main: Events,
}

impl<'a> Http<'a> {
    pub fn connect(server: &'a Server) -> Self {
        let id = server.post("/acp", initialize()).headers[CONNECTION].to_str().unwrap().to_owned();
        Self { main: server.stream("/acp", &[SSE, (CONNECTION, &id)]).unwrap(), server, id }
    }

    #[track_caller]
    pub fn send(&self, frame: Value) {
        let mut headers = vec![(CONNECTION, &*self.id)];
        headers.extend(frame["params"]["sessionId"].as_str().map(|session| (SESSION, session)));
        let reply = self.server.send("POST", "/acp", &headers, &frame.to_string());
        assert_eq!((reply.status, &*reply.text), (202, ""));
    }

    /// The response, which must be the very next message on the connection's stream.
    #[track_caller]
    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        self.send(request(1, method, params));
        let response = self.main.next().unwrap();
        assert!(answers(1)(&response), "{response}");
        response
    }

    #[track_caller]
    pub fn new_session(&mut self) -> String {
        string(&self.ask("session/new", json!({}))["result"]["sessionId"])
    }

    pub fn stream(&self, session: &str) -> Events {
        self.server.stream("/acp", &[SSE, (CONNECTION, &self.id), (SESSION, session)]).unwrap()
    }

    pub fn end(&self) -> Reply {
        self.server.send("DELETE", "/acp", &[(CONNECTION, &self.id)], "")
    }
}

pub struct Socket(pub WebSocket<TcpStream>);

impl Socket {
    /// Sends the token, unless `headers` replaces it. A refusal is given as its status.
    pub fn open(server: &Server, headers: &[(&str, &str)]) -> Result<Self, u16> {
        let address = server.url.trim_start_matches("http://");
        let mut request = format!("ws://{address}/acp").into_client_request().unwrap();
        for (name, value) in [("authorization", &*format!("Bearer {}", server.token))].iter().chain(headers) {
            let (name, value): (HeaderName, HeaderValue) = (name.parse().unwrap(), value.parse().unwrap());
            request.headers_mut().insert(name, value);
        }
        let stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        match tungstenite::client(request, stream) {
            Ok((socket, upgraded)) => {
                assert!(upgraded.headers().contains_key(CONNECTION));
                Ok(Self(socket))
            }
            Err(HandshakeError::Failure(tungstenite::Error::Http(refusal))) => Err(refusal.status().as_u16()),
            Err(error) => panic!("{error}"),
        }
    }

    pub fn connect(server: &Server) -> Self {
        let mut socket = Self::open(server, &[]).unwrap();
        assert_eq!(socket.ask(initialize())["result"]["protocolVersion"], 1);
        socket
    }

    pub fn send(&mut self, frame: Value) {
        // On several lines, which stdio would not allow.
        self.0.send(Message::text(format!("{frame:#}"))).unwrap();
    }

    /// The frames up to and including the wanted one.
    pub fn until(&mut self, is_it: impl Fn(&Value) -> bool) -> Vec<Value> {
        let (mut seen, deadline) = (Vec::new(), std::time::Instant::now() + PATIENCE);
        while !seen.last().is_some_and(&is_it) {
            assert!(std::time::Instant::now() < deadline, "timed out after {:?}", seen.last());
            if let Message::Text(text) = self.0.read().unwrap() {
                seen.push(serde_json::from_str(&text).unwrap());
            }
        }
        seen
    }

    pub fn ask(&mut self, request: Value) -> Value {
        self.send(request.clone());
        self.until(answers(request["id"].as_u64().unwrap())).pop().unwrap()
    }
}
