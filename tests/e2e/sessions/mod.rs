//! The main job: sources, turns, resume and branch, through each front.

mod first_run;
