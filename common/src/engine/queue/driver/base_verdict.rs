//! Records that the base is red, and that it passes, as the machine learns either.

use super::Driver;
use crate::Result;
use crate::engine::Checker;
use crate::model::{CheckResult, CommitId, EventKind, Records, Verdict};

/// Names the checks that have yet to pass on the base at `commit`, going by what earlier runs have recorded.
pub(super) fn unproven_checks(
    checker: &Checker<'_>,
    records: &Records,
    commit: CommitId,
) -> Vec<String> {
    match &records.activity.base {
        Some(verdict) if !verdict.passes() => failing(&verdict.checks),
        Some(verdict) if verdict.commit == commit => Vec::new(),
        _ => checker.checks.iter().map(|it| it.check.name().to_owned()).collect(),
    }
}

impl Driver<'_, '_, '_> {
    /// Takes in the `checks` of a run on the base alone. Those of the other lanes stay.
    pub(super) fn note_base_checks(&mut self, checks: &[CheckResult], landings: usize) {
        let of_base = &mut self.evidence.of_base;
        if self.lanes.is_empty() {
            of_base.clear();
        }
        of_base.retain(|known| CheckResult::find(checks, &known.name).is_none());
        of_base.extend_from_slice(checks);
        self.evidence.base_landings = landings;
    }

    /// Records what is known of the base, if that is news.
    pub(super) fn record_base_verdict(&mut self) -> Result<()> {
        let commit = self.base.tip.commit;
        let recorder = &mut self.session.recorder;
        let known = recorder.records().activity.base.as_ref().filter(|it| it.commit == commit);
        let red = self.machine.red_checks();
        if red.is_empty() {
            // In a preview, what the machine takes for the base may be a plan.
            let is_real = self.trees.latest_base().tip == self.base.tip;
            let passes = self.evidence.unproven.iter().all(|it| self.machine.passes_on_base(it));
            if !is_real
                || !passes
                || self.setup.inputs.policy.error.is_some()
                || known.is_some_and(|verdict| verdict.passes())
            {
                return Ok(());
            }
            return recorder.record([EventKind::BasePassed { commit }]);
        }

        let mut checks = self.evidence.of_base.clone();
        if !self.lanes.is_empty() {
            checks.retain(|check| red.contains(&check.name.as_str()));
            // A suite that an earlier attempt has found red is run again only when a change needs it.
            let earlier = recorder.records().activity.red_base().map_or(&[][..], |it| &it.checks);
            for check in earlier.iter().filter(|check| check.verdict != Verdict::Pass) {
                let name = check.name.as_str();
                if !red.contains(&name) && !self.machine.passes_on_base(name) {
                    checks.push(check.clone());
                }
            }
        }
        self.evidence.unproven = failing(&checks);
        let is_known = known.is_some_and(|it| failing(&it.checks) == self.evidence.unproven);
        if is_known || self.evidence.unproven.is_empty() {
            return Ok(());
        }
        recorder.record([EventKind::BaseFailed { commit, checks }])
    }
}

fn failing(checks: &[CheckResult]) -> Vec<String> {
    let failed = checks.iter().filter(|check| check.verdict != Verdict::Pass);
    let mut names: Vec<String> = failed.map(|check| check.name.clone()).collect();
    names.sort();
    names
}
