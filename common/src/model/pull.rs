//! Pull requests, reviews and checks, in one form for every forge.
//!
//! Titles, labels, names and bodies are untrusted text, so escape them before showing them.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::ids::CommitId;

/// The software that a forge runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ForgeKind {
    GitHub,
    GitLab,
    /// This also covers Forgejo.
    Gitea,
}

impl ForgeKind {
    /// Returns the character that the forge writes before a pull request's number.
    pub fn number_prefix(self) -> char {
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

/// A pull request, or a merge request on GitLab.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PullRequest {
    pub number: u64,
    pub title: String,
    pub description: String,
    pub author: String,
    /// This can lag behind a push. The pull request's ref on the remote is the authority.
    pub head: CommitId,
    /// The branch that its head is on, without `refs/heads/`. It is `None` if that is in a fork.
    pub branch: Option<String>,
    /// The branch that it is to land on, without `refs/heads/`.
    pub base: String,
    pub draft: bool,
    pub labels: Vec<String>,
    pub state: PullState,
    pub url: String,
    /// When it was last pushed to, reviewed or edited, in the forge's own words.
    pub updated: Option<String>,
}

/// Maps a pull request's number to what the forge says of it.
pub type Pulls = BTreeMap<u64, PullRequest>;

impl PullRequest {
    pub fn is_merged_into(&self, branch: &str) -> bool {
        self.state == PullState::Merged && self.base == branch
    }

    /// The case of the letters does not matter.
    pub fn has_label(&self, label: &str) -> bool {
        self.labels.iter().any(|own| own.to_lowercase() == label.to_lowercase())
    }
}

/// Whether a pull request is open, or how it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PullState {
    Open,
    Closed,
    Merged,
}

/// A submitted review of a pull request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Review {
    pub account: String,
    /// GitHub forgets the kind of a dismissed review, which then reads as a comment.
    pub kind: ReviewKind,
    pub body: String,
    /// The head that was reviewed, if the forge tells.
    pub head: Option<CommitId>,
    /// Somebody withdrew the review. A later review by the same account does not set this.
    pub dismissed: bool,
    pub authorship: Authorship,
}

/// What a review says about the pull request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReviewKind {
    Approval,
    RequestForChanges,
    Comment,
}

/// Who wrote a review's current body. Maintainers can edit other people's reviews.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Authorship {
    /// The body was never edited, or was last edited by the review's own account.
    Own,
    EditedByOther,
    /// The forge does not tell.
    Unknown,
}

/// A comment on a pull request that is not a review.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Comment {
    pub id: u64,
    pub account: String,
    pub body: String,
}

/// Writes `record` as a line that a forge keeps in a comment and does not show. `format` names its kind
/// and its version.
pub fn hidden_line(format: &str, record: &impl Serialize) -> String {
    let mut json = serde_json::to_string(record).unwrap_or_default();
    // Text in the record must not end the comment, mention somebody or refer to an issue.
    for sign in ['<', '>', '@', '#', '!'] {
        json = json.replace(sign, &format!("\\u{:04x}", u32::from(sign)));
    }
    format!("<!-- {format} {json} -->")
}

pub fn parse_hidden_line<T: DeserializeOwned>(format: &str, line: &str) -> Option<T> {
    let json = line.trim_end().strip_prefix(&format!("<!-- {format} "))?.strip_suffix(" -->")?;
    serde_json::from_str(json).ok()
}

/// One run of a CI job, or one commit status.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CheckRun {
    pub name: String,
    pub state: CheckState,
    /// It gave no verdict, but the forge counts it as green where it is required.
    pub is_waived: bool,
    pub url: Option<String>,
}

const STATUS_NAME: &str = "landgate";

/// The name of the commit status that the queue for `branch` sets. A status is on a commit, which may be on
/// its way to several bases, so each has its own.
pub fn status_name(branch: &str, is_default: bool) -> String {
    if is_default { STATUS_NAME.to_owned() } else { format!("{STATUS_NAME}/{branch}") }
}

/// Whether the queue for some base sets a status of this `name`.
pub fn is_queue_status(name: &str) -> bool {
    name.split('/').next() == Some(STATUS_NAME)
}

/// What the queue's commit status says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QueueStatus {
    pub state: CheckState,
    /// One line of at most 140 characters, which is GitHub's limit.
    pub description: String,
    /// Where it leads, if not to the pull request.
    pub url: Option<String>,
}

/// The state of a check on the forge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CheckState {
    Pending,
    Success,
    Failure,
    /// The check ended without a verdict: it was cancelled, skipped or timed out, or its state is
    /// unknown to landgate.
    Inconclusive,
}
