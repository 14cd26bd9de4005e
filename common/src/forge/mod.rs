//! Clients for GitHub, GitLab and Gitea behind one trait. They know nothing of git or votes.
//!
//! Every failure is an error, so an empty list always means that the forge has nothing to list.

mod gitea;
mod github;
mod gitlab;
mod http;
mod locate;
mod location;
mod shared;
mod token;

pub use locate::{EnvVars, Hints, locate};
pub use location::Location;

use std::time::Duration;

use crate::model::{
    BranchKind, BranchRules, CheckRun, Comment, CommitId, ForgeKind, MergeObstacle, MergeReply,
    Method, PullRequest, PullState, QueueStatus, Review, ReviewKind,
};
use crate::{Observer, Result};

/// [`Forge::recent_pulls`] lists at most this many.
pub const RECENT_PULLS: usize = 20;

/// The open pull requests against any branch.
pub struct OpenPulls {
    pub pulls: Vec<PullRequest>,
    /// The forge could describe every one of them.
    pub is_whole: bool,
}

/// A client for one repository on a forge.
pub trait Forge: Send + Sync {
    /// Lists the open pull requests against the branch `base` by number, drafts included.
    fn open_pulls(&self, base: &str) -> Result<Vec<PullRequest>>;

    fn all_open_pulls(&self) -> Result<OpenPulls>;

    /// Finds a pull request from the repository's own `branch` that has been merged into `base`.
    fn merged_pull(&self, branch: &str, base: &str) -> Result<Option<PullRequest>>;

    /// Lists the 20 pull requests that were last updated, in any state and against any branch.
    fn recent_pulls(&self) -> Result<Vec<PullRequest>>;

    fn pull(&self, number: u64) -> Result<PullRequest>;

    /// Names the fork that a pull request is from, as `owner/name`, if its LFS files are served only there.
    /// GitHub and GitLab serve them from the base's repository too.
    fn fork_with_lfs_files(&self, _number: u64) -> Result<Option<String>> {
        Ok(None)
    }

    /// Reads the rules for `branch` with no more than a writer's rights, once for each client. It fails,
    /// naming the access that is missing, if the number of approvals or the required statuses are unknown.
    fn rules(&self, branch: &str) -> Result<BranchRules>;

    /// It may fail for a branch that does not exist.
    fn branch_kind(&self, branch: &str) -> Result<BranchKind> {
        Ok(if self.rules(branch)?.is_protected { BranchKind::LongLived } else { BranchKind::Topic })
    }

    /// Lists why the merge button would refuse `pull` at its head to somebody who may bypass no rule.
    /// A setting that cannot be read is taken at its strictest, but for `IsBehind`, which the merge itself
    /// reveals. The queue's own status, a draft and a conflict are never among the reasons.
    fn obstacles(&self, pull: &PullRequest) -> Result<Vec<MergeObstacle>>;

    /// Merges `pull` if it is still at its head, and never bypasses a rule on purpose. A rebase takes no
    /// `message`. It waits while the forge works out whether it can merge, and until it has merged.
    fn merge(&self, pull: &PullRequest, method: Method, message: &str) -> Result<MergeReply>;

    /// Points a pull request at another base branch.
    fn retarget(&self, number: u64, base: &str) -> Result<()>;

    /// Gitea adds only a label that the repository has, and says nothing of another.
    fn add_label(&self, number: u64, label: &str) -> Result<()>;

    /// Sets the queue's status, which has this `name`, on the head of `pull`, unless it says that already. On GitLab a status
    /// would join or hide the head's pipeline, so there this does nothing.
    fn set_status(&self, pull: &PullRequest, name: &str, status: &QueueStatus) -> Result<()>;

    /// Closes a pull request that has landed as `commit`, and marks it as merged if the forge
    /// allows that. A pull request that is no longer open is left as it is.
    fn close(&self, number: u64, commit: CommitId) -> Result<PullState>;

    /// Lists the submitted reviews, oldest first.
    fn reviews(&self, number: u64) -> Result<Vec<Review>>;

    /// Posts a review of `head`. Some forges accept an outdated head, so `body` should name it too.
    fn post_review(&self, number: u64, head: CommitId, kind: ReviewKind, body: &str) -> Result<()>;

    /// Lists the comments that are not reviews, oldest first.
    fn comments(&self, number: u64) -> Result<Vec<Comment>>;

    /// For so long after a pull request's date has changed, a comment may leave it as it is.
    fn date_precision(&self) -> Duration {
        Duration::from_secs(2)
    }

    fn post_comment(&self, number: u64, body: &str) -> Result<()>;

    fn edit_comment(&self, number: u64, id: u64, body: &str) -> Result<()>;

    /// Returns one run for each check name, sorted by name. It is usually the newest run.
    fn checks(&self, commit: CommitId) -> Result<Vec<CheckRun>>;

    /// Names a workflow that is still under way on `commit`, and may yet add a check with one of `names`.
    /// Only GitHub hides a job until the jobs that it needs have ended.
    fn workflow_yet_to_report(
        &self,
        _commit: CommitId,
        _names: &[String],
    ) -> Result<Option<String>> {
        Ok(None)
    }

    fn has_write_access(&self, account: &str) -> Result<bool>;

    /// Returns the name of the token's account.
    fn account(&self) -> Result<String>;

    /// Tells whether the token's account may push. A protected branch can still refuse it.
    fn can_push(&self) -> Result<bool>;

    fn commit_url(&self, commit: CommitId) -> String;

    /// Tells whether this client's last request met an outage, which waiting may end. A refusal is none.
    fn is_down(&self) -> bool;
}

impl Location {
    /// Creates the client for this location, without sending a request.
    pub fn connect<'a>(&self, observer: &'a dyn Observer) -> Box<dyn Forge + 'a> {
        let api = http::Api::new(self.clone(), observer);
        match self.kind {
            ForgeKind::GitHub => Box::new(github::GitHub::new(api)),
            ForgeKind::GitLab => Box::new(gitlab::GitLab::new(api)),
            ForgeKind::Gitea => Box::new(gitea::Gitea::new(api)),
        }
    }
}
