//! The main job: sources, turns, resume and branch, through each front.

mod access;
mod agents;
mod branch;
mod cli;
mod creator;
mod editor;
mod first_run;
mod fork;
mod history;
mod identity;
mod index;
mod lifecycle;
mod listing;
mod relay;
mod resume;
mod search;
mod shapes;
mod sleep;
mod source;
mod spares;
mod stage;
pub mod support;
mod turns;
