//! The agent's process: starting it, reading it, and noticing its end.

use std::collections::HashMap;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use acpd_json::Raw;
use acpd_rpc::{Code, Fault, FrameReader, LARGEST_FRAME, Outbox, Result, frame};
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStderr, ChildStdout};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use crate::relay::Waiter;
use crate::session::{Session, Shared, Target};
use crate::sleep::Tools;
use crate::startup::AgentSession;

const MOST_UNREAD: usize = 4096;
const STDERR_TAIL: usize = 2 << 10;
/// How much of each agent process's stderr and stray stdout goes to the log.
const MOST_LOGGED: usize = 1 << 20;
/// How long a stopped agent has to take what it was last sent, such as a cancel.
const LAST_INPUT: Duration = Duration::from_millis(500);
/// How long output may go on after the agent has ended.
const LAST_OUTPUT: Duration = Duration::from_millis(500);

/// Dropping it closes the agent's stdin, on which its keeper ends the whole process tree.
pub struct Agent {
    /// Tells this process's output from that of one that is still ending.
    run: Uuid,
    pub target: Target,
    outbox: Outbox,
    _stops_writer: DropGuard,
    last_id: u64,
    pub waiters: HashMap<u64, Waiter>,
    pub logged: usize,
    /// Its answer to `initialize`.
    pub initialized: Option<Raw>,
    pub session: Option<AgentSession>,
    /// It is going over history that we already have.
    pub is_replaying: bool,
    pub tools: Tools,
}

impl Agent {
    pub fn request(
        &mut self,
        method: &str,
        params: Option<&str>,
        envelope: Option<&str>,
        waiter: Waiter,
    ) -> Result<()> {
        if self.waiters.len() >= MOST_UNREAD {
            return Err(Fault::new(
                Code::TooManyRequests,
                format!("the limit of {MOST_UNREAD} unanswered requests is reached"),
            ));
        }
        self.last_id += 1;
        self.outbox.try_send(frame::call(Some(&self.last_id.to_string()), method, params, envelope))?;
        self.waiters.insert(self.last_id, waiter);
        Ok(())
    }

    pub fn send(&self, line: String) {
        if let Err(error) = self.outbox.try_send(line) {
            tracing::error!("the agent does not read its input: {error}");
        }
    }

    pub fn log(&mut self, line: &str) {
        if self.logged < MOST_LOGGED {
            let line: String = line.chars().take(STDERR_TAIL).collect();
            self.logged += line.len() + 64;
            tracing::warn!("the agent wrote a line that is not JSON-RPC: {line:?}");
        }
    }
}

impl Session {
    pub fn spawn_agent(&mut self) -> Result<()> {
        if self.is_closing() {
            return Err(Fault::not_live(self.id()));
        }
        self.target.agent = Some(self.agent_name()?);
        let agent = self.command()?;
        acpd_rpc::workspace(&self.target.workspace)?;
        let mut keeper = self.home.command("keeper");
        keeper.arg(self.home.agent_lock(self.id())).arg(&agent.program).args(&agent.args);
        keeper.current_dir(&self.target.workspace).env_clear().envs(&agent.env);
        keeper.env(acpd_home::SESSION_VARIABLE, self.id().to_string()).env("PWD", &self.target.workspace);
        keeper.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = tokio::process::Command::from(keeper)
            .process_group(0)
            .spawn()
            .map_err(|error| Fault::new(Code::AgentFailed, format!("cannot start the agent: {error}")))?;
        let (Some(stdin), Some(stdout), Some(stderr)) =
            (process.stdin.take(), process.stdout.take(), process.stderr.take())
        else {
            unreachable!("all three are piped")
        };
        let (run, (outbox, writer)) = (Uuid::new_v4(), Outbox::spawn(stdin, MOST_UNREAD));
        let dropped = CancellationToken::new();
        let is_dropped = dropped.clone().cancelled_owned();
        tokio::spawn(async move {
            is_dropped.await;
            tokio::time::timeout(LAST_INPUT, AbortOnDropHandle::new(writer)).await
        });
        self.life.agents.spawn(attend(self.shared(), run, process, stdout, stderr));
        self.agent = Some(Agent {
            run,
            target: self.target.clone(),
            outbox,
            _stops_writer: dropped.drop_guard(),
            last_id: 0,
            waiters: HashMap::new(),
            logged: 0,
            initialized: None,
            session: None,
            is_replaying: false,
            tools: Tools::default(),
        });
        Ok(())
    }

    fn is_running(&self, run: Uuid) -> bool {
        self.agent.as_ref().is_some_and(|agent| agent.run == run)
    }
}

async fn attend(shared: Shared, run: Uuid, mut process: Child, stdout: ChildStdout, stderr: ChildStderr) {
    let tail = Arc::new(Mutex::new(Vec::new()));
    let logging = AbortOnDropHandle::new(tokio::spawn(log_stderr(stderr, tail.clone())));
    let mut output = FrameReader::new(stdout, LARGEST_FRAME);
    let mut status = shared.with(|session| session.status.subscribe());
    let (mut exit, mut is_open) = (None, true);
    // Either may come first: a grandchild can hold the pipe, and an agent can close it and linger.
    while exit.is_none() || is_open {
        // While the disk fails, the agent waits on its pipe, so nothing is dropped and memory stays bounded.
        let is_paused = shared.with(|session| session.storage_error.is_some() && session.is_running(run));
        tokio::select! {
            biased;
            incoming = output.read(), if is_open && !is_paused => match incoming {
                Some(incoming) => shared.with(|session| {
                    if session.is_running(run) {
                        session.hear_agent(incoming);
                    }
                }),
                None => is_open = false,
            },
            ended = process.wait(), if exit.is_none() => exit = Some(ended.ok()),
            _ = status.changed(), if is_paused => {}
            () = tokio::time::sleep(LAST_OUTPUT), if exit.is_some() || !is_open || is_paused => {
                if !is_paused {
                    break;
                }
            }
        }
        // One agent's flood must not keep the clients from being served.
        tokio::task::yield_now().await;
    }
    let _ = tokio::time::timeout(LAST_OUTPUT, logging).await;
    let mut message = describe(exit.flatten());
    let tail = String::from_utf8_lossy(&tail.lock()).trim().to_owned();
    if !tail.is_empty() {
        message = format!("{message}; the end of its stderr:\n{tail}");
    }
    shared.with(|session| {
        if session.is_running(run) {
            session.lose_agent(&Fault::new(Code::AgentFailed, message));
        }
    });
    let _ = process.wait().await;
}

fn describe(keeper: Option<ExitStatus>) -> String {
    match keeper.map(|status| (status.code(), status.signal())) {
        // The keeper reports a signal as a shell does.
        Some((Some(code @ 129..160), _)) => format!("the agent was ended by signal {}", code - 128),
        Some((Some(code), _)) => format!("the agent exited with status {code}"),
        Some((_, Some(signal))) => format!("the agent's keeper was ended by signal {signal}"),
        _ => "the agent closed its output".into(),
    }
}

async fn log_stderr(mut stderr: ChildStderr, tail: Arc<Mutex<Vec<u8>>>) {
    let (mut chunk, mut logged) = (vec![0; 4096], 0);
    while let Ok(read @ 1..) = stderr.read(&mut chunk).await {
        {
            let mut tail = tail.lock();
            tail.extend_from_slice(&chunk[..read]);
            let excess = tail.len().saturating_sub(STDERR_TAIL);
            tail.drain(..excess);
        }
        if logged < MOST_LOGGED {
            logged += read;
            let text = acpd_transcript::update::printable(&String::from_utf8_lossy(&chunk[..read]));
            let _ = tokio::io::stderr().write_all(text.as_bytes()).await;
        }
    }
}
