//! A submission asks the queue to land one commit, for as long as the command that made it waits.

use serde::{Deserialize, Serialize};

use super::status::{ChangeStatus, QueueEntry, WaitReason};
use crate::Error;
use crate::model::change::Change;
use crate::model::landing::Tip;
use crate::model::verdict::CheckResult;

/// One `landgate submit` of a branch or a commit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Submission {
    pub change: Change,
    /// The token of the run that waits for the answer. The submission ends with that run.
    pub run: String,
}

/// The queue's last word on a submitted commit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    #[serde(flatten)]
    pub entry: QueueEntry,
    /// Where the base was by then.
    pub base: Tip,
    /// What the checks said of the base, if the change waits because that does not pass.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub base_checks: Vec<CheckResult>,
    /// The error that keeps the change waiting, if its status does not say it all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub obstacle: Option<Error>,
}

impl Answer {
    pub fn new(entry: QueueEntry, base: Tip) -> Self {
        Self { entry, base, base_checks: Vec::new(), obstacle: None }
    }
}

impl ChangeStatus {
    /// Whether waiting longer would bring a submitter nothing, unless somebody acts. If it `is_final`, no run
    /// is under way that bears on it.
    pub fn is_answer(&self, is_final: bool) -> bool {
        match self {
            Self::Lands(_) | Self::Waits(WaitReason::InLine | WaitReason::QueueHasStopped) => false,
            // A run that is under way may yet clear it, or show that it repairs the base.
            Self::Waits(
                WaitReason::Suspected
                | WaitReason::ConflictsAhead(_)
                | WaitReason::AwaitsParent(_)
                | WaitReason::BaseDoesNotPass
                | WaitReason::Refused,
            ) => is_final,
            _ => true,
        }
    }
}
