//! What the report says of one change.

use std::ops::Not;

use landgate_common::engine::{CheckResult, Judgement, Since};
use landgate_common::git::diff::FileStat;
use landgate_common::model::change::{Change, label, number};
use landgate_common::model::ids::{CommitId, TreeId};
use landgate_common::model::landing::{Conflict, Landing};
use landgate_common::model::verdict::Verdict;
use landgate_common::model::votes::NextAction;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{QueueState, VotesReport};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ChangeReport {
    pub id: String,
    /// A pull request's, where the forge was asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    pub head: CommitId,
    #[serde(skip)]
    pub pin: Option<String>,
    /// The tree after it, alone or as a step.
    pub tree: Option<TreeId>,
    pub conflicts: Vec<String>,
    /// Why it conflicts, in git's words; or what it waits for in the queue.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// It lands nothing.
    pub empty: bool,
    /// It conflicts, and nobody named it.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub left_out: bool,
    pub verdict: Verdict,
    pub checks: Vec<CheckResult>,
    /// Unmeasured steps just before this failing one, any of which may have caused the failure.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub suspects: Vec<String>,
    /// The changes that conflict once this one has landed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dirties: Option<Vec<Dirtied>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lands: Option<Vec<FileStat>>,
    /// Paths whose diff from base to head is not what lands.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reads_backwards: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub patch: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Since>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub votes: Option<VotesReport>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<NextAction>,
    /// What the queue made of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<QueueState>,
    /// The changes that it fails or conflicts together with, of which none can be dropped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub with: Option<Vec<String>>,
    /// The commit that it landed as.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<CommitId>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Dirtied {
    pub id: String,
    pub paths: Vec<String>,
}

impl ChangeReport {
    pub(super) fn new(change: &Change) -> Self {
        Self {
            id: change.id.clone(),
            title: None,
            head: change.head,
            pin: change.pin.clone(),
            tree: None,
            conflicts: Vec::new(),
            reason: None,
            empty: false,
            left_out: false,
            verdict: Verdict::Skipped,
            checks: Vec::new(),
            suspects: Vec::new(),
            dirties: None,
            lands: None,
            reads_backwards: None,
            patch: None,
            since: None,
            votes: None,
            next: None,
            state: None,
            with: None,
            commit: None,
        }
    }

    pub fn label(&self) -> String {
        label(&self.id)
    }

    /// Its number, if it is a pull request.
    pub fn pull(&self) -> Option<u64> {
        number(&self.id)
    }

    /// Whether it fails only in ways that the tree before it did.
    pub fn is_inherited(&self) -> bool {
        let mut failures = self.checks.iter().filter(|check| check.verdict == Verdict::Fail);
        self.verdict == Verdict::Fail && failures.all(|check| check.inherited)
    }

    /// `leave_out` says what becomes of it if it conflicts.
    pub fn landed_on(&mut self, before: TreeId, landing: &Landing, leave_out: bool) {
        match landing {
            Landing::Clean(after) => {
                (self.tree, self.empty) = (Some(after.tree), after.tree == before)
            }
            Landing::Conflict(Conflict { paths, reason }) => {
                (self.conflicts, self.reason) = (paths.clone(), Some(reason.clone()));
                (self.verdict, self.left_out) = (Verdict::Conflict, leave_out);
            }
        }
    }

    pub fn judged(&mut self, judgement: Judgement) {
        (self.verdict, self.checks) = (judgement.verdict(), judgement.checks);
    }
}
