//! The promises of `docs/reliability.md`, under kills, disk faults and odd input.

mod access;
mod agents;
mod chaos;
mod damage;
mod disk;
mod input;
mod limits;
mod scale;
mod storage;
mod supervisor;
pub mod support;
mod survival;
