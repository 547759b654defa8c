//! What the hooks do. They read no transcript and call no supervisor, so their cost does not grow with either.
//!
//! Most of their time is git's start-up, so their calls of git run side by side.

mod after;
mod before;

use std::ffi::OsString;
use std::path::Path;
use std::str::FromStr;

use acpd_home::{Home, SESSION_VARIABLE};
use acpd_rpc::Result;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::invocation::Invocation;
use crate::repo::refused;
use crate::{Choices, Repo};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Hook {
    PrepareCommitMsg,
    CommitMsg,
    PostCommit,
    PostMerge,
    PostRewrite,
    PrePush,
}

impl FromStr for Hook {
    type Err = serde_json::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        serde_json::from_value(name.into())
    }
}

impl Hook {
    pub(crate) fn needed(
        Choices { trailers, notes, push_notes, rewrite_notes }: Choices,
    ) -> impl Iterator<Item = Self> {
        [
            (Self::PrepareCommitMsg, trailers || notes),
            (Self::CommitMsg, trailers),
            (Self::PostCommit, trailers || notes),
            (Self::PostMerge, trailers || notes),
            (Self::PostRewrite, rewrite_notes),
            (Self::PrePush, push_notes),
        ]
        .into_iter()
        .filter_map(|(hook, is_needed)| is_needed.then_some(hook))
    }

    pub(crate) fn name(self) -> String {
        acpd_json::name_of(&self)
    }

    /// When it has anything to do, if a shell can tell that sooner than acpd can start.
    pub(crate) fn shell_condition(self, choices: Choices) -> Option<String> {
        match self {
            Self::CommitMsg => Some(format!("[ \"$GIT_EDITOR\" != {} ]", before::NO_EDITOR)),
            Self::PostCommit | Self::PostMerge if !choices.notes => {
                Some(format!("[ -n \"${SESSION_VARIABLE}\" ]"))
            }
            _ => None,
        }
    }

    /// `args` are git's. What it gives is for the user to read, and neither that nor an error may stop git.
    pub async fn run(self, home: Home, args: &[OsString]) -> Result<Option<String>> {
        let session = std::env::var(SESSION_VARIABLE).ok().and_then(|id| id.parse().ok());
        let context = Context { home, repo: Repo::here()?, git: Invocation::of_hook(), session };
        let word = |at: usize| args.get(at).and_then(|arg| arg.to_str()).unwrap_or_default();
        let file = || args.first().map(Path::new).ok_or_else(|| refused("git named no message file"));
        match self {
            Self::PrepareCommitMsg => return context.prepare_message(file()?, word(1)),
            Self::CommitMsg => context.finish_message(file()?)?,
            Self::PostMerge if word(0) == "1" || !context.made_merge()? => {}
            Self::PostCommit | Self::PostMerge => context.report_commit().await?,
            Self::PostRewrite => context.carry_notes()?,
            Self::PrePush => context.push_notes(word(0), word(1))?,
        }
        Ok(None)
    }
}

struct Context {
    home: Home,
    repo: Repo,
    git: Invocation,
    /// The session that runs git.
    session: Option<Uuid>,
}
