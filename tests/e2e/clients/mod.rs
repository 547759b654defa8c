//! The fronts beyond the main job: organizing, tasks, ACP over HTTP and the CLI.

mod acp_http;
mod mixed;
mod remote;
mod schedule;
mod support;
mod tasks;
