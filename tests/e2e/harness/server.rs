//! A running `acpd serve`, and an HTTP client for it.

use std::process::{Child, Stdio};

use serde_json::{Value, json};
use ureq::http::{HeaderMap, Request, Response};

use super::peer::Lines;
use super::{PATIENCE, World, blocks, string};

/// Dropping it is a SIGKILL of the supervisor alone.
pub struct Server {
    process: Child,
    log: std::sync::Mutex<Lines>,
    http: ureq::Agent,
    pub pid: u32,
    pub url: String,
    pub token: String,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

pub struct Events {
    pub lines: Lines,
    pub headers: HeaderMap,
}

impl World {
    /// With the demo agent as the default.
    pub fn serve(&self) -> Server {
        self.serve_with(&["--agent", "demo"])
    }

    pub fn serve_with(&self, args: &[&str]) -> Server {
        let port: &[&str] = if args.contains(&"--port") { &[] } else { &["--port", "0"] };
        let mut command = self.command(&[&["serve"], port, args].concat());
        let mut process =
            command.env("ACPD_LOG", "debug").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let log = Lines::new(process.stderr.take().unwrap(), 1 << 16);
        let banner = Lines::new(process.stdout.take().unwrap(), 1)
            .next()
            .unwrap_or_else(|| panic!("serve failed: {:?}", log.next()));
        let url = banner.split([' ', ';']).find(|word| word.starts_with("http://")).unwrap().to_owned();
        let token = match args.iter().position(|arg| *arg == "--token") {
            Some(at) => args[at + 1].to_owned(),
            None => std::fs::read_to_string(self.home.join("token")).unwrap().trim().to_owned(),
        };
        let http = ureq::Agent::config_builder()
            .proxy(None)
            .http_status_as_error(false)
            .timeout_recv_response(Some(PATIENCE));
        Server { pid: process.id(), process, log: log.into(), http: http.build().into(), url, token }
    }
}

impl Server {
    /// Skips to the next line of the supervisor's log that holds `text`.
    #[track_caller]
    pub fn await_log(&self, text: &str) -> String {
        let log = self.log.lock().unwrap();
        std::iter::from_fn(|| log.next()).find(|line| line.contains(text)).expect("the supervisor ended")
    }

    /// Sends the token, unless `headers` has its own `authorization`.
    fn open(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> Result<Response<ureq::Body>, ureq::Error> {
        let mut request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        if !headers.iter().any(|(name, _)| *name == "authorization") {
            request = request.header("authorization", format!("Bearer {}", self.token));
        }
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        match body {
            "" => self.http.run(request.body(()).unwrap()),
            _ => self.http.run(request.header("content-type", "application/json").body(body).unwrap()),
        }
    }

    /// Fails if the supervisor is gone.
    pub fn try_send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> Result<Reply, ureq::Error> {
        let (head, mut body) = self.open(method, path, headers, body)?.into_parts();
        Ok(Reply {
            status: head.status.as_u16(),
            headers: head.headers,
            text: body.with_config().limit(u64::MAX).read_to_string()?,
        })
    }

    #[track_caller]
    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Reply {
        self.try_send(method, path, headers, body).unwrap()
    }

    pub fn get(&self, path: &str) -> Reply {
        self.send("GET", path, &[], "")
    }

    pub fn post(&self, path: &str, body: Value) -> Reply {
        self.send("POST", path, &[], &body.to_string())
    }

    pub fn patch(&self, path: &str, body: Value) -> Reply {
        self.send("PATCH", path, &[], &body.to_string())
    }

    /// POSTs to a route of a session.
    pub fn act(&self, id: &str, action: &str, body: Value) -> Reply {
        self.post(&format!("/session/{id}/{action}"), body)
    }

    /// Makes a session of scope `thread`, and gives its id.
    #[track_caller]
    pub fn create(&self, mut body: Value) -> String {
        body["sessionScope"] = "thread".into();
        string(&self.post("/session", body).ok()["sessionId"])
    }

    #[track_caller]
    pub fn status(&self, id: &str) -> Value {
        self.get(&format!("/session/{id}/status")).ok()
    }

    /// The rows of one page, from all workspaces.
    #[track_caller]
    pub fn list(&self, query: &str) -> Vec<Value> {
        self.get(&format!("/sessions?{query}")).ok()["sessions"].as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn close(&self, id: &str) {
        self.send("DELETE", &format!("/session/{id}"), &[], "").ok();
    }

    /// Sends a prompt, and gives the events from just before it.
    #[track_caller]
    pub fn prompt(&self, id: &str, text: &str) -> Events {
        self.events(
            id,
            self.act(id, "prompt", json!({ "prompt": blocks(text) })).ok()["lastEventId"].as_u64(),
        )
    }

    /// The events of a whole turn, its end last.
    #[track_caller]
    pub fn turn(&self, id: &str, text: &str) -> Vec<Value> {
        self.prompt(id, text).until_turn_end()
    }

    #[track_caller]
    pub fn events(&self, id: &str, after: Option<u64>) -> Events {
        let after = after.map(|after| after.to_string());
        let headers = Vec::from_iter(after.as_deref().map(|after| ("last-event-id", after)));
        self.stream(&format!("/session/{id}/events"), &headers).expect("the stream opens")
    }

    /// Gives `None` if the stream is refused, or the supervisor is gone.
    pub fn stream(&self, path: &str, headers: &[(&str, &str)]) -> Option<Events> {
        let (head, body) = self
            .open("GET", path, headers, "")
            .ok()
            .filter(|response| response.status() == 200)?
            .into_parts();
        Some(Events { lines: Lines::new(body.into_reader(), 256), headers: head.headers })
    }

    pub fn wait(mut self) -> std::process::ExitStatus {
        self.process.wait().unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

impl Reply {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_default()
    }

    /// The body of a reply that must be a success.
    #[track_caller]
    pub fn ok(&self) -> Value {
        assert!(self.status < 300, "{}: {}", self.status, self.text);
        self.json()
    }

    #[track_caller]
    pub fn assert_refused(&self, status: u16, code: &str) {
        assert_eq!((self.status, self.json()["code"].as_str()), (status, Some(code)), "{}", self.text);
    }
}

impl Events {
    /// The text of the next event's data. Gives `None` at the end of the stream.
    #[track_caller]
    pub fn next_text(&mut self) -> Option<String> {
        let deadline = std::time::Instant::now() + PATIENCE;
        loop {
            if let Some(data) = self.lines.next()?.strip_prefix("data: ") {
                return Some(data.to_owned());
            }
            assert!(std::time::Instant::now() < deadline, "timed out waiting for an event");
        }
    }

    /// An event that a killed supervisor cut off counts as the end.
    #[track_caller]
    pub fn next(&mut self) -> Option<Value> {
        serde_json::from_str(&self.next_text()?).ok()
    }

    /// The events up to and including the wanted one.
    #[track_caller]
    pub fn until(&mut self, is_it: impl Fn(&Value) -> bool) -> Vec<Value> {
        let mut seen = Vec::new();
        while !seen.last().is_some_and(&is_it) {
            seen.push(self.next().unwrap_or_else(|| panic!("the stream ended after {:?}", seen.last())));
        }
        seen
    }

    #[track_caller]
    pub fn until_turn_end(&mut self) -> Vec<Value> {
        self.until(|event| event["type"] == "turn_complete" || event["type"] == "turn_error")
    }

    /// Skips to the next event of a type.
    #[track_caller]
    pub fn expect(&mut self, kind: &str) -> Value {
        self.until(|event| event["type"] == kind).pop().unwrap()
    }
}
