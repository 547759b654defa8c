//! A session as a document, written piece by piece so that its size does not matter.

mod html;
mod markdown;
mod messages;

use std::ops::ControlFlow;
use std::sync::Arc;

use acpd_rpc::{Result, wire};
use acpd_transcript::History;
use uuid::Uuid;

use crate::Supervisor;
use crate::api::SessionInfo;
pub use messages::result_text;
use messages::{Message, Messages};

const PIECE: usize = 128 << 10;

wire! {
    #[derive(Copy, Default, PartialEq)]
    pub enum Format {
        #[default]
        Html,
        Md,
        /// The session and its messages.
        Json,
        /// The session, and then every record of its history as stored.
        Jsonl,
    }
}

impl Format {
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Html => "text/html; charset=utf-8",
            Self::Md => "text/markdown; charset=utf-8",
            Self::Json => "application/json; charset=utf-8",
            Self::Jsonl => "application/jsonl; charset=utf-8",
        }
    }
}

/// The pieces of an export. Taking one reads the disk.
pub struct Export {
    format: Format,
    history: Option<History>,
    messages: Messages,
    written: usize,
    out: String,
}

impl Supervisor {
    pub async fn export(self: &Arc<Self>, id: Uuid, format: Format) -> Result<Export> {
        let status = self.active(id).await?;
        let (info, end) = (self.info(id).await?, status.end);
        let history =
            self.blocking(move |supervisor| History::open(&supervisor.store, id, 0, Some(end))).await?;
        let out = match format {
            Format::Html => html::start(&info),
            Format::Md => markdown::start(&info),
            Format::Json => {
                format!(r#"{{"sessionId":"{id}","session":{},"messages":["#, acpd_json::to_string(&info))
            }
            Format::Jsonl => format!("{{\"type\":\"session\",\"data\":{}}}\n", acpd_json::to_string(&info)),
        };
        Ok(Export { format, history: Some(history), messages: Messages::default(), written: 0, out })
    }
}

impl Export {
    fn write(&mut self, messages: Vec<Message>) {
        for message in messages {
            match self.format {
                Format::Html => html::write(&message, &mut self.out),
                Format::Md => markdown::write(&message, &mut self.out),
                Format::Json | Format::Jsonl => {
                    self.out.extend([
                        if self.written == 0 { "\n" } else { ",\n" },
                        &acpd_json::to_string(&message),
                    ]);
                }
            }
            self.written += 1;
        }
    }
}

impl Iterator for Export {
    type Item = Result<String>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut history = self.history.take()?;
        let mut line = Vec::new();
        let flow = history.visit(|record| {
            if self.format == Format::Jsonl {
                line.clear();
                record.write(&mut line);
                self.out.push_str(&String::from_utf8_lossy(&line));
            } else {
                let finished = self.messages.read(record);
                self.write(finished);
            }
            if self.out.len() < PIECE { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        match flow {
            Err(error) => return Some(Err(error.into())),
            Ok(ControlFlow::Break(())) => self.history = Some(history),
            Ok(ControlFlow::Continue(())) => {
                let rest = self.messages.finish();
                self.write(rest);
                self.out.push_str(match self.format {
                    Format::Html => html::END,
                    Format::Json => "\n]}\n",
                    Format::Md | Format::Jsonl => "",
                });
            }
        }
        Some(Ok(std::mem::take(&mut self.out)))
    }
}

/// What a document says of its session, under the title.
fn facts(info: &SessionInfo) -> Vec<(&'static str, String)> {
    let facts = [
        ("Session", Some(info.session_id.to_string())),
        ("Agent", Some(info.agent.clone())),
        ("Folder", Some(info.cwd.clone())),
        ("Source", info.source()),
        ("Parent", info.parent_session_id.map(|parent| parent.to_string())),
        ("Created", Some(format!("{:.0}", info.created_at.0))),
    ];
    facts.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}
