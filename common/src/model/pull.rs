//! What a forge says about pull requests, in words that are the same for every forge.
//!
//! Titles, labels, names and bodies are strangers' text: escape them before showing them.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ids::CommitId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ForgeKind {
    GitHub,
    GitLab,
    /// Forgejo too.
    Gitea,
}

impl ForgeKind {
    /// What it writes before a pull request's number.
    pub fn sigil(self) -> char {
        if self == Self::GitLab { '!' } else { '#' }
    }
}

impl fmt::Display for ForgeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::GitHub => "GitHub",
            Self::GitLab => "GitLab",
            Self::Gitea => "Gitea",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PullRequest {
    pub number: u64,
    pub title: String,
    pub author: String,
    /// This can lag behind a push. The pull request's ref on the remote is the authority.
    pub head: CommitId,
    /// The branch that it is to land on, without `refs/heads/`.
    pub base: String,
    pub draft: bool,
    pub labels: Vec<String>,
    pub state: PullState,
    pub url: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PullState {
    Open,
    Closed,
    Merged,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Review {
    pub account: String,
    /// GitHub forgets the kind of a dismissed review, which then reads as a comment.
    pub kind: ReviewKind,
    pub body: String,
    /// Somebody withdrew it. A review that its account merely followed with another is not.
    pub dismissed: bool,
    pub authorship: Authorship,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReviewKind {
    Approval,
    RequestForChanges,
    Comment,
}

/// Whose words a review's body holds, given that maintainers can edit other people's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Authorship {
    /// Never edited, or last edited by its own account.
    Own,
    EditedByOther,
    /// The forge does not tell.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Comment {
    pub id: u64,
    pub account: String,
    pub body: String,
}

/// One run of a CI job, or one commit status.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CheckRun {
    pub name: String,
    pub state: CheckState,
    pub url: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CheckState {
    Pending,
    Success,
    Failure,
    /// It ended without a verdict: cancelled, skipped, timed out, or a state that is new to us.
    Inconclusive,
}
