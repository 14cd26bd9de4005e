//! A forge's own rules for landing on a branch, in one form for every forge.

use super::landing::Method;
use super::votes::RequiredCheck;

/// What the forge asks of whatever lands on one branch. `None` means that the token cannot tell.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BranchRules {
    pub is_protected: bool,
    pub approvals: usize,
    /// The names or patterns of the statuses that must be green, without the queue's own.
    pub required_checks: Vec<String>,
    /// The statuses of a queue that must be green.
    pub queue_statuses: Vec<String>,
    /// The rules ask for reviews or statuses, which only a pull request can have.
    pub needs_pull_request: bool,
    pub needs_up_to_date: Option<bool>,
    pub needs_signed_commits: Option<bool>,
    /// A pushed merge commit is refused.
    pub needs_linear_history: Option<bool>,
    /// The methods that the merge button offers.
    pub methods: Option<Vec<Method>>,
    /// Whether the token's account may push to the branch.
    pub may_push: Option<bool>,
    /// Whether the token's account may merge pull requests into it.
    pub may_merge: Option<bool>,
}

impl BranchRules {
    /// Says why the forge would merge no pull request by `method` for this token, and what to do.
    pub fn merge_refusal(&self, method: Method) -> Option<(String, String)> {
        if self.may_merge == Some(false) {
            let remedy = "in the branch's protection, let that account merge";
            return Some(("the token's account may not merge into the base".into(), remedy.into()));
        }
        let allowed = self.methods.as_ref().filter(|allowed| !allowed.contains(&method))?;
        let other = allowed.first().map(|it| format!(", or set `[merge] method = \"{it}\"`"));
        let remedy = format!("allow it on the forge{}", other.unwrap_or_default());
        Some((format!("the forge does not allow the method `{method}` on the base"), remedy))
    }
}

/// What a branch's protection says of its life after a pull request from it has landed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BranchKind {
    Topic,
    /// A topic under a rule that forbids deleting any branch.
    UndeletableTopic,
    /// It has a protection of its own.
    LongLived,
}

/// A reason for which the forge's merge button would refuse a pull request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MergeObstacle {
    /// `has` counts only the approvals that the forge's rules accept.
    LacksApprovals {
        has: usize,
        needs: usize,
    },
    NotGreen(Vec<RequiredCheck>),
    /// The rules ask for a branch that is up to date.
    IsBehind,
    /// Each text is a clause for the author, such as "a discussion is unresolved" and "resolve it".
    Other {
        problem: String,
        remedy: String,
    },
}

/// The forge's answer to a request to merge. A refusal that is not about this one pull request, such
/// as a missing right or a forbidden method, is an error instead.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MergeReply {
    Merged,
    /// The pull request is no longer at the head that was pinned.
    HeadMoved,
    /// The rules ask for a branch that is up to date.
    IsBehind,
    /// The refusal may end without a push, so the pull request waits and is tried again.
    NotNow {
        message: String,
        remedy: String,
    },
    Refused {
        message: String,
        remedy: String,
    },
}
