//! The fronts beyond the main job: organizing, tasks, ACP over HTTP and the CLI.

mod acp_http;
mod cli;
mod controls;
mod export;
mod mixed;
mod observing;
mod organize;
mod remote;
mod schedule;
#[cfg(target_os = "linux")]
mod service;
mod support;
mod tasks;
pub mod terminal;
mod typing;
