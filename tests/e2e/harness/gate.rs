//! The test's end of the disk seam: every write, sync and truncation of a transcript asks here first.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixListener;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;

use super::World;

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Operation {
    pub session_id: String,
    /// `write`, `sync` or `truncate`.
    pub operation: String,
    /// Where a write starts, the length that a sync covers, or the length to cut to.
    pub offset: u64,
    pub length: u64,
    /// The first bytes of a write.
    pub start: String,
}

pub enum Gate {
    Pass,
    Fail { errno: rustix::io::Errno, written: u64 },
}

impl World {
    /// `decide` may block, which holds that child where it is. Call this before anything is started.
    pub fn gate(&mut self, decide: impl Fn(&Operation) -> Gate + Send + Sync + 'static) {
        let (path, decide) = (self.path("gate.sock"), Arc::new(decide));
        let listener = UnixListener::bind(&path).unwrap();
        self.env.push(("ACPD_TEST_DISK_GATE".into(), path.into()));
        std::thread::spawn(move || {
            for stream in listener.incoming().map_while(Result::ok) {
                let decide = decide.clone();
                std::thread::spawn(move || {
                    for line in BufReader::new(&stream).lines().map_while(Result::ok) {
                        let verdict = match decide(&serde_json::from_str(&line).unwrap()) {
                            Gate::Pass => json!({}),
                            Gate::Fail { errno, written } => {
                                json!({ "errno": errno.raw_os_error(), "written": written })
                            }
                        };
                        let _ = (&stream).write_all(format!("{verdict}\n").as_bytes());
                    }
                });
            }
        });
    }
}
