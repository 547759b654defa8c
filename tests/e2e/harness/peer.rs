//! The test's end of a JSON-RPC stream: as an editor, or as the agent.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};

use serde_json::{Value, json};

use super::{PATIENCE, World, blocks, string};

/// The lines of a stream. They are read only as the test takes them, so a test can be a slow reader.
pub struct Lines(Receiver<String>);

impl Lines {
    pub fn new(input: impl Read + Send + 'static, ahead: usize) -> Self {
        let (sender, lines) = sync_channel(ahead);
        std::thread::spawn(move || {
            BufReader::new(input).lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Self(lines)
    }

    /// Gives `None` at the end of the stream.
    #[track_caller]
    pub fn next(&self) -> Option<String> {
        match self.0.recv_timeout(PATIENCE) {
            Err(RecvTimeoutError::Timeout) => panic!("timed out waiting for a line"),
            line => line.ok(),
        }
    }
}

pub struct Peer {
    pub lines: Lines,
    output: Box<dyn Write + Send>,
    last_id: u64,
    /// The `acpd acp` or `acpd child` process, or the agent's.
    pub pid: u32,
    /// For an agent: its `ACPD_SESSION`.
    pub session: String,
    process: Option<Child>,
    socket: Option<TcpStream>,
}

impl World {
    /// Runs `acpd acp …` or `acpd child …`, not yet initialized.
    pub fn peer(&self, args: &[&str]) -> Peer {
        let mut process = self.command(args).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (lines, output) =
            (Lines::new(process.stdout.take().unwrap(), 256), Box::new(process.stdin.take().unwrap()));
        Peer {
            lines,
            output,
            last_id: 0,
            pid: process.id(),
            session: String::new(),
            process: Some(process),
            socket: None,
        }
    }

    /// An initialized client that calls itself "Test Editor".
    pub fn editor(&self, args: &[&str]) -> Peer {
        let mut editor = self.peer(args);
        editor.call(
            "initialize",
            json!({ "protocolVersion": 1, "clientInfo": { "name": "Test Editor", "version": "1" } }),
        );
        editor
    }
}

impl Peer {
    pub fn send_line(&mut self, line: &str) {
        let _ = self.output.write_all(format!("{line}\n").as_bytes());
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.send_line(&json!({ "jsonrpc": "2.0", "method": method, "params": params }).to_string());
    }

    /// Sends a request, and gives its id.
    pub fn request(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.send_line(
            &json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params }).to_string(),
        );
        self.last_id
    }

    pub fn respond(&mut self, request: &Value, result: Value) {
        self.send_line(&json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }).to_string());
    }

    pub fn refuse(&mut self, request: &Value, code: i32, message: &str) {
        self.send_line(
            &json!({ "jsonrpc": "2.0", "id": request["id"], "error": { "code": code, "message": message } })
                .to_string(),
        );
    }

    #[track_caller]
    pub fn next(&mut self) -> Value {
        serde_json::from_str(&self.lines.next().expect("the stream ended")).unwrap()
    }

    /// The frames up to and including the wanted one.
    #[track_caller]
    pub fn until(&mut self, is_it: impl Fn(&Value) -> bool) -> Vec<Value> {
        let mut seen = vec![self.next()];
        while !is_it(&seen[seen.len() - 1]) {
            seen.push(self.next());
        }
        seen
    }

    #[track_caller]
    pub fn until_answer(&mut self, id: u64) -> Vec<Value> {
        self.until(|frame| frame["id"] == id && frame.get("method").is_none())
    }

    /// Skips to the next call of a method.
    #[track_caller]
    pub fn expect(&mut self, method: &str) -> Value {
        self.until(|frame| frame["method"] == method).pop().unwrap()
    }

    /// The whole response to a request.
    #[track_caller]
    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = self.request(method, params);
        self.until_answer(id).pop().unwrap()
    }

    /// The result of a request that must succeed.
    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let response = self.ask(method, params);
        response.get("result").unwrap_or_else(|| panic!("{method}: {response}")).clone()
    }

    #[track_caller]
    pub fn new_session(&mut self, cwd: &str) -> String {
        string(&self.call("session/new", json!({ "cwd": cwd, "mcpServers": [] }))["sessionId"])
    }

    pub fn prompt(&mut self, session: &str, text: &str) -> u64 {
        self.request("session/prompt", json!({ "sessionId": session, "prompt": blocks(text) }))
    }

    /// The frames of a whole turn, its response last.
    #[track_caller]
    pub fn turn(&mut self, session: &str, text: &str) -> Vec<Value> {
        let id = self.prompt(session, text);
        self.until_answer(id)
    }

    /// Closes our output, as an editor does when it quits.
    pub fn hang_up(&mut self) {
        self.output = Box::new(std::io::sink());
    }

    /// As an agent: streams a chunk of its reply.
    pub fn say(&mut self, agent_session: &str, text: &str) {
        let update =
            json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": text } });
        self.notify("session/update", json!({ "sessionId": agent_session, "update": update }));
    }

    /// As an agent: answers the next call of a method, and gives that call.
    #[track_caller]
    pub fn answer(&mut self, method: &str, result: Value) -> Value {
        let request = self.expect(method);
        self.respond(&request, result);
        request
    }
}

/// An agent exits when its peer is dropped, and an editor is killed.
impl Drop for Peer {
    fn drop(&mut self) {
        self.socket.iter().for_each(|socket| _ = socket.shutdown(Shutdown::Both));
        self.process.iter_mut().for_each(|process| _ = process.kill().and_then(|()| process.wait()));
    }
}

/// An agent that the test plays, frame by frame. Each process of it connects here.
pub struct Puppet {
    starts: Receiver<TcpStream>,
    /// For `--agent-command` or the config. Like a real agent, it exits at the end of its input.
    pub command: String,
}

impl Puppet {
    pub fn new(world: &World) -> Self {
        world.forgo_spares();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let script = world.path(&format!("puppet-{port}.sh"));
        let relay = "echo $$ $ACPD_SESSION >&3\n{ cat; kill $$; } <&0 >&3 &\nexec cat <&3\n";
        std::fs::write(&script, format!("exec 3<>/dev/tcp/127.0.0.1/{port}\n{relay}")).unwrap();
        let (sender, starts) = sync_channel(256);
        std::thread::spawn(move || {
            listener.incoming().map_while(Result::ok).try_for_each(|stream| sender.send(stream))
        });
        Self { starts, command: format!("bash {}", script.display()) }
    }

    /// The next process, before it has answered anything.
    #[track_caller]
    pub fn accept(&self) -> Peer {
        let socket = self.starts.recv_timeout(PATIENCE).expect("timed out waiting for the agent to start");
        socket.set_nodelay(true).unwrap();
        let (lines, output) =
            (Lines::new(socket.try_clone().unwrap(), 256), Box::new(socket.try_clone().unwrap()));
        let greeting = lines.next().unwrap();
        let (pid, session) = greeting.split_once(' ').unwrap();
        Peer {
            lines,
            output,
            last_id: 0,
            pid: pid.parse().unwrap(),
            session: session.into(),
            process: None,
            socket: Some(socket),
        }
    }

    /// The next process, once it has answered `initialize`.
    #[track_caller]
    pub fn initialized(&self, capabilities: Value) -> Peer {
        let mut agent = self.accept();
        agent.answer("initialize", json!({ "protocolVersion": 1, "agentCapabilities": capabilities }));
        agent
    }

    /// The next process, once it has made a new session with this id.
    #[track_caller]
    pub fn started(&self, capabilities: Value, agent_session: &str) -> Peer {
        let mut agent = self.initialized(capabilities);
        agent.answer("session/new", json!({ "sessionId": agent_session }));
        agent
    }
}
