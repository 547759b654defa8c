//! The main job: sources, turns, resume and branch, through each front.

mod creator;
mod first_run;
mod identity;
mod listing;
mod source;
mod support;
