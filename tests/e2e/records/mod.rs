//! Agent Session Records: the export and discovery.

mod bundle;
mod growth;
mod mapping;
mod odd;
mod privacy;
mod sources;
mod support;
