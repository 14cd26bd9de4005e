//! Says where the changes of a driver stand, to its caller and to the forge.

use std::collections::HashMap;

use super::Driver;
use crate::engine::queue::QueueResult;
use crate::engine::queue::notify::News;
use crate::model::machine::{Key, Standing};
use crate::model::{Change, ChangeStatus, QueueEntry, Verdict, WaitReason};
use crate::{Error, Result};

impl Driver<'_, '_> {
    /// The changes in line, in order.
    pub fn line(&self) -> Vec<&Change> {
        let in_line = |(key, standing)| {
            matches!(standing, Standing::InLine(_)).then(|| self.trees.change(key))
        };
        self.machine.standings().into_iter().filter_map(in_line).collect()
    }

    /// Says where every change stands now.
    pub fn result(&self) -> QueueResult {
        let standings: HashMap<Key, Standing> = self.machine.standings().into_iter().collect();
        let entry = |change: &Change| {
            if let Some(entry) = self.admission.excluded.get(&change.id) {
                let mut entry = entry.clone();
                entry.result.change.clone_from(change);
                return entry;
            }
            let standing = self.queued.get(&change.id).and_then(|it| standings.get(&it.key));
            let reason = match standing {
                Some(&Standing::Behind(parent)) => {
                    WaitReason::Contains(self.trees.change(parent).id.clone())
                }
                Some(Standing::BaseIsBroken) => WaitReason::BaseDoesNotPass,
                Some(Standing::Suspected) => WaitReason::Suspected,
                Some(Standing::Conflicts) => WaitReason::ConflictsAhead,
                Some(Standing::Refused) => WaitReason::Refused,
                Some(Standing::InLine(_)) | None => WaitReason::InLine,
            };
            QueueEntry::waits(change, reason)
        };
        let mut outcome = self.memory.outcome.clone();
        if outcome.steps.is_empty() && !self.intake.is_watching {
            outcome.steps.clone_from(&self.unlanded);
            outcome.steps.truncate(
                self.unlanded
                    .iter()
                    .take_while(|it| !self.admission.excluded.contains_key(it.id()))
                    .count(),
            );
        }
        let entries = self.admission.changes.iter().map(entry).collect();
        let result = outcome.result(self.conditions.clone(), entries, self.base_checks.clone());
        QueueResult {
            overrides_policy: self.overrides_policy,
            failure: self.obstacle(&result),
            ..result
        }
    }

    /// Whether the remote has refused the last push, and changes are on their way to another try.
    pub fn is_retrying_a_push(&self) -> bool {
        self.refusal.is_some() && !self.line().is_empty()
    }

    /// The error that keeps changes waiting, when it is none of their doing.
    fn obstacle(&self, result: &QueueResult) -> Option<Error> {
        let standings = self.machine.standings();
        let stands = |wanted| standings.iter().any(|(_, standing)| *standing == wanted);
        if stands(Standing::Refused) {
            return self.refusal.clone();
        }
        for entry in &result.entries {
            if let ChangeStatus::Waits(WaitReason::WorkInTheWay { problem, remedy }) = &entry.status
            {
                let message = format!("{} cannot land: {problem}", entry.id().label());
                return Some(Error::landing(message, remedy));
            }
        }
        let check = self.base_checks.iter().find(|check| check.verdict != Verdict::Pass)?;
        let name = &check.name;
        let log = check.log.as_deref().unwrap_or("its log");
        let has_passed = check.flaky || !result.plan.is_empty();
        if !stands(Standing::BaseIsBroken) || !has_passed {
            return None;
        }
        Some(Error::check(
            format!(
                "`{name}` no longer passes on a tree that it passed before, so no change is blamed"
            ),
            format!("see in {log} what has broken outside the tree, or is flaky"),
        ))
    }

    /// Tells the forge what is new. Unless this `is_last`, some of it may be put off.
    pub fn notify(&mut self, is_last: bool) -> Result<()> {
        if self.destination.is_none() {
            return Ok(());
        }
        let entries = self.result().entries;
        let line = self.line().into_iter().map(|it| it.id.clone()).collect();
        let intake = &self.intake;
        let pulls = &self.admission.pulls;
        let base = self.base.tip.commit;
        let news = News { intake, base, entries: &entries, line, pulls, is_last };
        self.memory.notifier.notify(&news, &mut self.memory.looks)
    }

    /// Makes the result of a run without `--watch`, and tells the forge. If the run `ends` here, it hears all.
    pub fn finish(&mut self, ends: bool) -> QueueResult {
        let told = self.notify(ends);
        let mut result = self.result();
        result.failure = result.failure.or(told.err());
        result.findings = self.checker.workspace.publish(result.findings);
        result
    }
}
