//! What a run of the queue has come to.

use std::collections::HashMap;

use crate::Error;
use crate::engine::Effort;
use crate::model::{
    ChangeId, ChangeStatus, CheckResult, CommitId, Conclude, Conclusion, Conditions, Findings,
    QueueEntry, Verdict, WaitReason,
};

/// What the queue decided, and what it landed.
#[derive(Clone)]
pub struct QueueResult {
    pub findings: Findings,
    /// The decision about each change of `findings`, in the same order.
    pub entries: Vec<QueueEntry>,
    /// The changes that have landed or can land, in order. The tree after the last has passed.
    pub plan: Vec<ChangeId>,
    /// The last commit that the base was moved to.
    pub landed: Option<CommitId>,
    /// What the search cost. There is none if the plan came from a report.
    pub effort: Option<Effort>,
    /// The command line overrides the base's policy, so `--land` would refuse it.
    pub overrides_policy: bool,
    /// What kept the queue from going on, from landing its plan, or from telling the forge.
    pub failure: Option<Error>,
}

/// The plan so far, which outlasts a move of the base once it has landed.
#[derive(Clone, Default)]
pub(super) struct PlanSoFar {
    /// The entries of the plan's steps, in order.
    pub steps: Vec<QueueEntry>,
    pub landed: Option<CommitId>,
    /// The base and the policy that the first of `steps` landed on.
    pub conditions: Option<Conditions>,
    pub effort: Effort,
}

impl PlanSoFar {
    /// Makes the result. `others` lists the changes that the queue was given. For those in the plan, the
    /// step takes the entry's place.
    pub fn result(
        &self,
        conditions: Conditions,
        others: Vec<QueueEntry>,
        base_checks: Vec<CheckResult>,
    ) -> QueueResult {
        let mut steps: HashMap<&ChangeId, &QueueEntry> =
            self.steps.iter().map(|it| (it.id(), it)).collect();
        let mut listed = Vec::new();
        for entry in others {
            let step = steps.remove(entry.id());
            // A change may have been pushed to since it landed, and the report has room for one head.
            listed.push(step.cloned().unwrap_or(entry));
        }
        // A pull request that has landed is no longer listed by the forge.
        let unlisted = self.steps.iter().filter(|step| steps.contains_key(step.id())).cloned();
        let entries: Vec<QueueEntry> = unlisted.chain(listed).collect();
        QueueResult {
            findings: Findings {
                conditions: self.conditions.clone().unwrap_or(conditions),
                changes: entries.iter().map(QueueEntry::result).collect(),
                tree: self.steps.last().and_then(|step| step.result().tree()),
                base_checks,
            },
            entries,
            plan: self.steps.iter().map(|step| step.id().clone()).collect(),
            landed: self.landed,
            effort: Some(self.effort),
            overrides_policy: false,
            failure: None,
        }
    }
}

impl QueueResult {
    /// Whether a step of the plan has passed the check with this `name`.
    pub(super) fn plan_passes(&self, name: &str) -> bool {
        let mut steps = self.entries.iter().filter_map(|entry| entry.status.step());
        steps.any(|step| CheckResult::find(&step.checks, name).is_some())
    }

    /// What the run comes to if no change is counted: whether the queue could work, and the base passes.
    pub fn conclusion_without_changes(&self) -> Conclusion {
        let findings = Findings { changes: Vec::new(), ..self.findings.clone() };
        Self { findings, ..self.clone() }.conclusion()
    }
}

/// Unlike in the gates, a base that does not pass is a finding of its own, unless the plan repairs it.
impl Conclude for QueueResult {
    fn conclusion(&self) -> Conclusion {
        let is_stopped = ChangeStatus::Waits(WaitReason::BaseDoesNotPass);
        let stops_a_change = self.entries.iter().any(|entry| entry.status == is_stopped);
        let mut base = self.findings.base_checks.clone();
        base.retain(|check| {
            self.plan.is_empty() || (stops_a_change && !self.plan_passes(&check.name))
        });
        let base_unmeasured = base.iter().find_map(|check| check.unmeasured_error("the base"));
        match (&self.failure, self.findings.conclusion(), Verdict::of(&base)) {
            (Some(failure), ..) => Conclusion::Unmeasured(failure.clone()),
            (None, unmeasured @ Conclusion::Unmeasured(_), Verdict::Fail) => unmeasured,
            (None, _, Verdict::Fail) => Conclusion::Finding,
            (None, of_changes, _) => base_unmeasured.map_or(of_changes, Conclusion::Unmeasured),
        }
    }
}
