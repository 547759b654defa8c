//! End-to-end tests of the real binary.

mod clients;
mod console;
mod git;
mod harness;
mod records;
mod reliability;
mod schemas;
mod sessions;
