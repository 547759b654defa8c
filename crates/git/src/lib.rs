//! Links between commits and sessions: trailers, notes, and the consent that both need.
//!
//! It drives the git command, and needs no supervisor.

mod blame;
mod edited;
mod entire;
mod history;
pub mod hook;
mod install;
mod invocation;
mod link;
mod message;
mod note;
mod notes;
mod repo;
mod settings;
mod sync;

pub use blame::Line;
pub use history::{LinkedCommit, SessionCommit, commits_of_session};
pub use install::Installed;
pub use link::{Link, Scope, Via};
pub use message::Trailer;
pub use note::Note;
pub use notes::NOTES_REF;
pub use repo::Repo;
pub use settings::{Choices, Remote, Settings, UrlBase};
