//! A JSON-RPC peer over a byte stream, and the control methods of a session child.
//!
//! jsonrpsee has no two-way peer, and its envelope types refuse ids and error members that real
//! agents send. So frames are ours, and jsonrpsee dispatches the methods.

pub mod acp;
mod client;
pub mod control;
mod dispatch;
mod fault;
pub mod frame;
mod framing;
mod input;
mod socket;

pub use client::Client;
pub use dispatch::{Dispatcher, Method, Reply};
pub use fault::{Code, Fault};
pub use frame::Frame;
pub use framing::{FrameReader, Incoming, LARGEST_FRAME, LARGEST_INTERNAL_FRAME, Outbox};
pub use input::{parse, parse_json, present, session_id, source, workspace};
pub use socket::{Listener, connect};

pub type Result<T, E = Fault> = std::result::Result<T, E>;
