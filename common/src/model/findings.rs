//! What a run found out about its changes. Every command that takes changes returns this.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::change::{Change, ChangeId};
use super::ids::TreeId;
use super::landing::{Conflict, Landing, Method, Tip};
use super::resolution::Resolved;
use super::verdict::{CheckResult, Conclude, Conclusion, Outcome, Verdict};
use crate::{Error, Result};

/// The merges and check results of a run, and the conditions under which they hold.
#[derive(Clone, Debug)]
pub struct Findings {
    pub conditions: Conditions,
    /// The changes, in the order in which they were named.
    pub changes: Vec<ChangeResult>,
    /// The final tree, if the changes form a plan.
    pub tree: Option<TreeId>,
    /// The base is checked only to place blame, so this is empty unless something failed.
    pub base_checks: Vec<CheckResult>,
}

/// What the changes were merged into, and by which rules they were checked.
#[derive(Clone, Debug)]
pub struct Conditions {
    pub base: Base,
    /// The remote that pull requests were read from.
    pub remote: Option<String>,
    pub method: Method,
    pub policy: PolicyUsed,
    /// The names of the caller's variables that checks were not given.
    pub dropped_variables: Vec<String>,
    /// The user works with jj, and is to be told its commands.
    pub uses_jj: bool,
}

/// The commit that changes land on, and the name that led to it.
#[derive(Clone, Debug)]
pub struct Base {
    /// The full name of its ref, or the revision as typed.
    pub name: String,
    /// The branch that it was read from, unless it is local.
    pub branch: Option<RemoteBranch>,
    pub tip: Tip,
}

/// A branch of a remote.
#[derive(Clone, Debug)]
pub struct RemoteBranch {
    pub remote: String,
    /// The remote's own name for it, such as `refs/heads/main`.
    pub full_name: String,
}

/// Which `landgate.toml` a run used, and how the command line departed from it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PolicyUsed {
    pub origin: PolicySource,
    /// A digest of the file's bytes.
    pub digest: Option<String>,
    /// A `-- COMMAND` took the place of its checks.
    pub command: bool,
    /// The names given to `--pass-env`.
    pub pass_env: Vec<String>,
}

/// Where a policy came from. It holds no path, so that no reader of a report is led to open one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PolicySource {
    Base,
    File,
    None,
}

/// How one change merged, and what the checks said of the tree after it.
#[derive(Clone, Debug)]
pub struct ChangeResult {
    pub change: Change,
    pub merge: MergeResult,
    pub resolved: Resolved,
    pub checks: Vec<CheckResult>,
    /// The steps just before this failing one that gave no verdict or ran no test. Any may be the cause.
    pub suspects: Vec<ChangeId>,
}

/// How a change merged, alone or as a step of a plan.
#[derive(Clone, Debug)]
pub enum MergeResult {
    NotMerged,
    /// It gave this tree. It is empty if that is the tree that it was merged into.
    Clean {
        tree: TreeId,
        is_empty: bool,
    },
    /// A change that nobody named is left out, and then its conflict does not alter the outcome.
    Conflict {
        conflict: Conflict,
        is_left_out: bool,
    },
}

impl Base {
    /// The full name of its ref in the repository that owns it.
    pub fn own_name(&self) -> &str {
        self.branch.as_ref().map_or(&self.name, |branch| &branch.full_name)
    }

    pub fn remote(&self) -> Option<&str> {
        self.branch.as_ref().map(|branch| branch.remote.as_str())
    }

    /// The name by which pull requests refer to it.
    pub fn branch_name(&self) -> Result<&str> {
        let name = self.own_name();
        name.strip_prefix("refs/heads/").ok_or_else(|| {
            Error::base(
                format!("the base `{name}` is no branch, so no pull request is open against it"),
                "give --base a branch; or, to a gate, name the changes or pass --branches",
            )
        })
    }
}

impl Findings {
    pub fn new(conditions: Conditions, changes: impl IntoIterator<Item = ChangeResult>) -> Self {
        let changes = changes.into_iter().collect();
        Self { conditions, changes, tree: None, base_checks: Vec::new() }
    }

    /// The changes that count towards the outcome.
    pub fn counted(&self) -> impl Iterator<Item = &ChangeResult> {
        self.changes.iter().filter(|change| !change.is_left_out())
    }

    /// Fails if every change is left out, since then nothing can be measured.
    pub fn require_counted(&self) -> Result<()> {
        self.counted().next().map(drop).ok_or_else(|| {
            let message = "there is no change to measure: every one conflicts with the base";
            Error::change(message, "see the conflicts with `landgate order`")
        })
    }

    /// The checks of every change, and then those of the base.
    pub fn checks(&self) -> impl Iterator<Item = &CheckResult> {
        self.changes.iter().flat_map(|change| &change.checks).chain(&self.base_checks)
    }
}

/// The worst change decides. The base only places blame, and has no part in it.
impl Conclude for Findings {
    fn conclusion(&self) -> Conclusion {
        let unmeasured = |result: &ChangeResult| {
            result.checks.iter().find_map(|check| check.unmeasured_error(&result.change.label()))
        };
        if let Some(error) = self.changes.iter().find_map(unmeasured) {
            return Conclusion::Unmeasured(error);
        }
        match self.counted().map(|change| change.verdict().into()).max() {
            Some(Outcome::Finding) => Conclusion::Finding,
            Some(Outcome::Conflict) => Conclusion::Conflict,
            _ => Conclusion::Pass,
        }
    }
}

impl ChangeResult {
    pub fn new(change: &Change, merge: MergeResult) -> Self {
        Self {
            change: change.clone(),
            merge,
            resolved: Resolved::default(),
            checks: Vec::new(),
            suspects: Vec::new(),
        }
    }

    pub fn unmerged(change: &Change) -> Self {
        Self::new(change, MergeResult::NotMerged)
    }

    /// The result of merging `change` into the tree `before`. With `leave_out`, it is left out if it
    /// conflicts.
    pub fn merged(change: &Change, before: TreeId, landing: &Landing, leave_out: bool) -> Self {
        match landing.clone() {
            Landing::Clean(Tip { tree, .. }, resolved) => {
                let merge = MergeResult::Clean { tree, is_empty: tree == before };
                Self { resolved, ..Self::new(change, merge) }
            }
            Landing::Conflict(conflict) => {
                Self::new(change, MergeResult::Conflict { conflict, is_left_out: leave_out })
            }
        }
    }

    pub fn verdict(&self) -> Verdict {
        self.conflict().map_or(Verdict::of(&self.checks), |_| Verdict::Conflict)
    }

    pub fn tree(&self) -> Option<TreeId> {
        match self.merge {
            MergeResult::Clean { tree, .. } => Some(tree),
            _ => None,
        }
    }

    pub fn conflict(&self) -> Option<&Conflict> {
        match &self.merge {
            MergeResult::Conflict { conflict, .. } => Some(conflict),
            _ => None,
        }
    }

    pub fn is_empty(&self) -> bool {
        matches!(self.merge, MergeResult::Clean { is_empty: true, .. })
    }

    pub fn is_left_out(&self) -> bool {
        matches!(self.merge, MergeResult::Conflict { is_left_out: true, .. })
    }

    /// Whether it fails, but only in ways that the tree before it did.
    pub fn is_inherited(&self) -> bool {
        let mut failures = self.checks.iter().filter(|check| check.verdict == Verdict::Fail);
        self.verdict() == Verdict::Fail && failures.all(|check| check.inherited)
    }
}
