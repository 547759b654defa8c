//! The writing half of a connection. It reads the transcript at the client's own pace.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use acpd_json::Object;
use acpd_rpc::control::{self, Cursor, Status};
use acpd_rpc::{Fault, frame};
use acpd_transcript::payload::{CustomTitle, Kind, TurnComplete, TurnError};
use acpd_transcript::{History, Record, Store, update};
use serde_json::json;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::{mpsc, watch};
use uuid::Uuid;

pub const CAPACITY: usize = 1024;
const BATCH: usize = 128 << 10;

pub enum Order {
    /// Sends a frame once the transcript has been relayed up to the offset `after`.
    Send {
        after: u64,
        line: String,
    },
    Follow(Box<Follow>),
    /// The end of the turn that this JSON-RPC id began is owed to the client as a response.
    Await(String),
    ReportStatus,
}

pub struct Follow {
    pub store: Store,
    pub session_id: Uuid,
    pub client_id: String,
    pub wants_cursors: bool,
    pub after: u64,
    /// An earlier record to send before the others.
    pub first: Option<u64>,
    pub end: u64,
    /// The last record that is old news to a client that loads the session.
    pub replays_through: u64,
    pub marks_batches: bool,
    pub wants_records: bool,
    pub own_turns_only: bool,
}

pub struct Feed<W> {
    output: W,
    status: watch::Receiver<Option<Arc<Status>>>,
    /// Set for a supervisor, and marked as seen with each status that it is sent.
    reports: Option<watch::Receiver<Option<Arc<Status>>>>,
    following: Option<(View, History)>,
    awaiting: HashSet<String>,
    batch: String,
}

struct View {
    follow: Follow,
    /// The start of a params object that names our session.
    params: String,
    is_in_own_turn: bool,
}

impl<W: AsyncWrite + Unpin> Feed<W> {
    pub fn new(output: W, status: watch::Receiver<Option<Arc<Status>>>) -> Self {
        Self {
            output,
            status,
            reports: None,
            following: None,
            awaiting: HashSet::new(),
            batch: String::new(),
        }
    }

    pub async fn run(mut self, mut orders: mpsc::Receiver<Order>) -> anyhow::Result<()> {
        let mut is_open = true;
        while is_open {
            let mut next = tokio::select! {
                order = orders.recv() => {
                    is_open = order.is_some();
                    order
                }
                _ = self.status.changed() => None,
            };
            // Read before the orders: any that was queued before this status is then seen first.
            let status = self.status.borrow_and_update().clone();
            while let Some(order) = next.take().or_else(|| orders.try_recv().ok()) {
                self.obey(order).await?;
            }
            if let Some(status) = status {
                self.relay_to(status.end).await?;
                if let Some(error) = &status.storage_error {
                    let fault = Fault::storage(format!("{error}; the turn is paused until it can be"));
                    self.batch
                        .extend(self.awaiting.drain().map(|id| frame::refuse(Some(&id), fault.clone())));
                }
            }
            self.report();
            self.write().await?;
        }
        Ok(self.output.shutdown().await?)
    }

    async fn obey(&mut self, order: Order) -> anyhow::Result<()> {
        match order {
            Order::Send { after, line } => {
                self.relay_to(after).await?;
                // So that a supervisor never has the answer to a call before the status that it led to.
                self.report();
                self.batch.push_str(&line);
            }
            Order::Await(id) => _ = self.awaiting.insert(id),
            Order::ReportStatus => self.reports.insert(self.status.clone()).mark_changed(),
            Order::Follow(follow) => {
                let history =
                    History::open(&follow.store, follow.session_id, follow.after, Some(follow.end))?;
                let mut view = View {
                    params: format!(r#"{{"sessionId":"{}""#, follow.session_id),
                    is_in_own_turn: false,
                    follow: *follow,
                };
                if let Some(seq) = view.follow.first {
                    let (store, session_id) = (view.follow.store.clone(), view.follow.session_id);
                    let show = |record: &Record| view.show(record, &mut self.awaiting, &mut self.batch);
                    store.visit_record(session_id, seq, show)?;
                }
                self.following = Some((view, history));
            }
        }
        Ok(())
    }

    fn report(&mut self) {
        if let Some(reports) = &mut self.reports
            && let status = reports.borrow_and_update()
            && status.has_changed()
        {
            self.batch.push_str(&frame::notification(control::STATUS, &acpd_json::to_string(&*status)));
        }
    }

    async fn relay_to(&mut self, end: u64) -> anyhow::Result<()> {
        while let Some((view, history)) = &mut self.following {
            view.follow.end = view.follow.end.max(end);
            history.grow_to(view.follow.end);
            let flow = history.visit(|record| {
                view.show(record, &mut self.awaiting, &mut self.batch);
                if self.batch.len() < BATCH { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            })?;
            if flow.is_continue() {
                break;
            }
            self.write().await?;
        }
        Ok(())
    }

    async fn write(&mut self) -> std::io::Result<()> {
        if self.batch.is_empty() {
            return Ok(());
        }
        if let Some((_, history)) = self.following.as_ref().filter(|(view, _)| view.follow.marks_batches) {
            let cursor = acpd_json::to_string(&Cursor { seq: history.cursor() });
            self.batch.push_str(&frame::notification(control::CURSOR, &cursor));
        }
        self.output.write_all(self.batch.as_bytes()).await?;
        self.batch.clear();
        self.batch.shrink_to(2 * BATCH);
        self.output.flush().await
    }
}

impl View {
    /// Appends what an ACP client is told of a record, which is often nothing.
    fn show(&mut self, record: &Record, awaiting: &mut HashSet<String>, out: &mut String) {
        let is_news = record.seq > self.follow.replays_through;
        if self.follow.wants_records
            && is_news
            && !matches!(record.kind, Kind::SessionUpdate | Kind::PermissionRequest)
        {
            let mut line = Vec::new();
            record.write(&mut line);
            let line = frame::notification(control::RECORD, String::from_utf8_lossy(&line).trim_end());
            out.push_str(&line);
        }
        let is_own = record.client_id == Some(&self.follow.client_id);
        if record.kind == Kind::TurnStarted {
            self.is_in_own_turn = is_own;
        }
        if self.follow.own_turns_only && !is_own && !self.is_in_own_turn {
            return;
        }
        let mut reply = |id: Option<acpd_json::Raw>, outcome| {
            if let Some(id) = id.filter(|id| awaiting.remove(id.get())) {
                out.push_str(&frame::response(id.get(), outcome));
            }
        };
        match record.kind {
            Kind::SessionUpdate if is_own && is_news => {}
            Kind::SessionUpdate
                if record.update_kind == Some(update::CURSOR) && !self.follow.wants_cursors => {}
            Kind::SessionUpdate => self.show_update(record.data, record.envelope, out),
            Kind::TurnComplete if is_own => {
                if let Some(TurnComplete { reply_to, result, .. }) = record.read() {
                    reply(reply_to, Ok(result.get()));
                }
            }
            Kind::TurnError if is_own => {
                if let Some(TurnError { reply_to, error, .. }) = record.read() {
                    reply(reply_to, Err(error.get()));
                }
            }
            Kind::CustomTitle => {
                let title = record.read().map(|title: CustomTitle| title.custom_title);
                self.show_update(
                    &json!({ "update": { "sessionUpdate": update::INFO, "title": title } }).to_string(),
                    None,
                    out,
                );
            }
            // What the agent said of itself at the time, such as who is logged in, is no part of the history.
            Kind::AgentNotification if !is_news => {}
            Kind::AgentNotification => {
                let data = Object::or_empty(record.data);
                let method = data.text("method").unwrap_or_default();
                out.push_str(&frame::call(None, &method, data.get("params"), record.envelope));
            }
            _ => {}
        }
    }

    fn show_update(&self, members: &str, envelope: Option<&str>, out: &mut String) {
        out.push_str(frame::UPDATE_PREFIX);
        out.push_str(&self.params);
        acpd_json::push_members(out, members);
        out.push('}');
        acpd_json::push_members(out, envelope.unwrap_or_default());
        out.push_str("}\n");
    }
}
