//! What the machine remembers of a run that has ended.

use super::protocol::{Lane, Plan, RunId, TrialFailure, TrialStage};

/// The number of events so far, which orders them without a clock.
pub type Time = u64;

/// What one run showed.
#[derive(Clone)]
pub struct Observation {
    pub run: RunId,
    pub landings: usize,
    pub lane: Lane,
    pub plan: Plan,
    pub stage: TrialStage,
    pub failure: Option<TrialFailure>,
    pub ended: Time,
    /// The start of the failing check's latest pass that had ended before this run began.
    pub pass_before: Option<Time>,
}

impl Observation {
    /// Whether the plan has passed every check of its lane.
    pub fn is_pass(&self) -> bool {
        self.failure.is_none() && self.stage == TrialStage::Suites && !self.plan.is_empty()
    }

    pub fn is_conflict(&self) -> bool {
        self.failed_at(TrialStage::Merge)
    }

    pub fn is_refusal(&self) -> bool {
        self.failed_at(TrialStage::Push)
    }

    /// Whether the plan passes the guards, or `None` if the run did not get so far.
    pub fn passes_guards(&self) -> Option<bool> {
        if self.stage == TrialStage::Merge || self.is_conflict() {
            return None;
        }
        Some(!self.failed_at(TrialStage::Guards))
    }

    /// Whether a plan failed in the check and the way that `other` did. The tests do not count, since a
    /// bad change may break another one in each run.
    pub fn fails_like(&self, other: &TrialFailure) -> bool {
        !self.plan.is_empty() && self.failure.as_ref().is_some_and(|it| it.is_in_same_check(other))
    }

    fn failed_at(&self, stage: TrialStage) -> bool {
        self.failure.as_ref().is_some_and(|failure| failure.stage == stage)
    }
}
