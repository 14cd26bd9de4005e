//! Carries out the machine's wish to land a plan, and takes in what came of it.

use std::collections::BTreeMap;

use super::{Driver, Stop};
use crate::Result;
use crate::config::FILE_NAME;
use crate::engine::queue::land::{LandingFailure, LandingResult, PassedPlan};
use crate::engine::queue::past_landings::HalfLanded;
use crate::engine::queue::pause;
use crate::model::machine::{Key, MachineEvent, PUSH, Plan};
use crate::model::{
    Base, Candidate, Change, ChangeStatus, CheckResult, Measurement, QueueEntry, StaleReason, Tip,
    Verdict, WaitReason,
};
use crate::retry::unix_time;

impl Driver<'_, '_> {
    /// Lands `plan`, or in a preview goes on as if it had landed.
    pub(super) fn land(&mut self, plan: Plan) -> Result<MachineEvent, Stop> {
        let landings = self.trees.landings();
        let steps = self.intake.tests_every_step();
        // The plan may have been tested on top of one that has landed since. Merged into the real commits
        // it nearly always gives the same trees, and if it does not, it has not passed.
        let tips = self
            .trees
            .merge(landings, &plan)?
            .map_err(|_| Stop::Stale(StaleReason::TreeDiffers))?;
        let tested = &tips[if steps { 0 } else { tips.len() - 1 }..];
        if !tested.iter().all(|tip| self.passes.contains_key(&tip.tree)) {
            return Err(Stop::Stale(StaleReason::TreeDiffers));
        }
        let changes: Vec<Change> = plan.iter().map(|&key| self.trees.change(key).clone()).collect();
        let before = [self.trees.bases[landings].tip].into_iter().chain(tips.clone());
        let step = |((change, tip), before): ((&Change, &Tip), Tip)| {
            let checks = self.passes.get(&tip.tree).cloned().unwrap_or_default();
            QueueEntry::step(change, before.tree, *tip, checks)
        };
        let entries: Vec<QueueEntry> = changes.iter().zip(&tips).zip(before).map(step).collect();

        self.require_clear_way(&plan)?;
        let Some(destination) = &self.destination else {
            let base = &Base { tip: self.trees.bases[landings].tip, ..self.base.clone() };
            let passed =
                PassedPlan { base, steps: &entries, tips: &tips, admission: &self.admission };
            let unfit = passed.unfit_for_forge(self.intake.inputs)?;
            if !unfit.is_empty() {
                return Err(self.leave_out(unfit));
            }
            self.trees.bases.push(self.trees.candidate(landings, &plan, &tips));
            self.unlanded.extend(entries);
            return Ok(MachineEvent::Landed(plan));
        };
        if entries.len() > self.unlanded.len() {
            self.unlanded.clone_from(&entries);
        }
        let now = match self.intake.confirm(
            &self.base,
            &self.admission,
            &changes,
            &mut self.memory.looks,
        )? {
            Ok(now) => now,
            Err(reason) if self.intake.is_watching && !matches!(reason, StaleReason::BaseMoved) => {
                if !self.look()? {
                    return Err(Stop::Stale(StaleReason::BaseMoved));
                }
                return Ok(self.changes_event(&self.admission.admitted(), &BTreeMap::new())?);
            }
            Err(reason) => return Err(Stop::Stale(reason)),
        };
        let passed = PassedPlan { base: &self.base, steps: &entries, tips: &tips, admission: &now };
        let LandingResult { landed, tip, failure } = destination.land(
            &passed,
            &self.intake,
            &mut self.memory.looks,
            &mut self.memory.notifier,
        );
        let recorded = if landed.is_empty() { Ok(()) } else { self.record_landing(landed, tip) };
        match failure {
            None => recorded.map(|()| MachineEvent::Landed(plan)),
            Some(LandingFailure::Stale(reason)) => Err(Stop::Stale(reason)),
            Some(LandingFailure::Failed(error)) => Err(Stop::Failed(error)),
            Some(LandingFailure::NotMerged(entries)) => Err(self.leave_out(entries)),
            Some(LandingFailure::PushRefused { message, own_remedy, error }) => {
                let status = ChangeStatus::Held { with: None };
                let mut result = entries[plan.len() - 1].result.clone();
                let reason = format!("the remote refuses it: {message}");
                let check = CheckResult::new(PUSH, Measurement::Fail { reason }, None);
                result.checks.push(CheckResult { remedy: own_remedy, ..check });
                self.refusals.insert(plan[plan.len() - 1], QueueEntry { status, result });
                self.refusal = Some(error);
                Ok(MachineEvent::Refused(plan))
            }
        }
    }

    /// Starts over without the changes of `plan` that would overwrite work in a checkout of the base.
    pub(super) fn require_clear_way(&mut self, plan: &[Key]) -> Result<(), Stop> {
        if self.destination.is_none() {
            return Ok(());
        }
        let Ok(tips) = self.trees.merge(self.trees.landings(), plan)? else { return Ok(()) };
        let changes: Vec<&Change> = plan.iter().map(|&key| self.trees.change(key)).collect();
        let obstructed = &mut self.memory.looks.obstructed;
        let entries = obstructed.find(self.intake.inputs, &self.base, &changes, &tips)?;
        if entries.is_empty() {
            return Ok(());
        }
        self.admission.excluded.extend(entries.into_iter().map(|it| (it.id().clone(), it)));
        Err(Stop::StartOver)
    }

    /// Keeps the changes that the forge will not merge out of the next plans.
    fn leave_out(&mut self, entries: Vec<QueueEntry>) -> Stop {
        for entry in entries {
            if let Err(error) = self.record_refusal(entry) {
                return Stop::Failed(error);
            }
        }
        Stop::StartOver
    }

    fn record_refusal(&mut self, entry: QueueEntry) -> Result<()> {
        let looks = &mut self.memory.looks;
        let change = &entry.result.change;
        if entry.status == ChangeStatus::Waits(WaitReason::IsBehind) {
            looks.admission.refused_as_behind = Some(unix_time());
        }
        match (&entry.status, self.intake.lasting_holds()) {
            (ChangeStatus::Held { .. }, Some(holds)) => {
                holds.add(&entry.result)?;
                holds.name_partners(change, &[])?;
            }
            _ => _ = looks.refused.insert(change.id.clone(), (entry.clone(), self.base.tip.commit)),
        }
        self.admission.excluded.insert(change.id.clone(), entry);
        Ok(())
    }

    fn record_landing(&mut self, entries: Vec<QueueEntry>, tip: Tip) -> Result<(), Stop> {
        let before = std::mem::replace(&mut self.base.tip, tip);
        self.trees.bases.push(Candidate::base(tip));
        self.unlanded = Vec::new();
        self.refusal = None;
        self.half_landed = None;
        for entry in &entries {
            self.queued.remove(entry.id());
            self.intake.remember(entry, tip, &mut self.memory.looks);
            let status =
                entry.status.commit().map_or(ChangeStatus::Empty, ChangeStatus::LandedEarlier);
            self.admission
                .excluded
                .insert(entry.id().clone(), QueueEntry::unmerged(&entry.result.change, status));
        }
        let outcome = &mut self.memory.outcome;
        outcome.conditions.get_or_insert_with(|| self.conditions.clone());
        outcome.landed = Some(tip.commit);
        outcome.steps.extend(entries);

        // The runs under way were started under the old rules.
        if self.alters_rules(before, tip)? && (self.intake.is_watching || !self.queued.is_empty()) {
            return Err(Stop::StartOver);
        }
        Ok(())
    }

    /// Whether two bases differ in what checks take from the base: the policy, `trusted` files and addresses.
    pub(super) fn alters_rules(&self, before: Tip, after: Tip) -> Result<bool> {
        let scratch = &self.checker.workspace.scratch;
        let checks = &self.checker.checker.checks;
        let links = scratch.links(before.tree)?;
        let trusted: Vec<_> = checks.iter().map(|it| links.follow(it.check.trusted())).collect();
        let is_rule = |path: &bstr::BString| {
            [FILE_NAME, ".gitmodules", ".lfsconfig"].iter().any(|name| path == name)
                || trusted.iter().any(|paths| paths.contains(path.as_ref()))
        };
        Ok(scratch.delta(before.tree, after.tree)?.files.keys().any(is_rule))
    }

    /// Pauses the queue if a half-landed batch has left the base red, and no change repairs it.
    pub(super) fn pause_if_left_red(&mut self) -> Result<(), Stop> {
        let inputs = self.intake.inputs;
        if !self.machine.has_red_base() {
            return Ok(());
        }
        let Some(HalfLanded { commit, by_others }) = self.half_landed.take() else {
            return Ok(());
        };
        if self.destination.is_none() || pause::reason_to_wait(inputs)?.is_some() {
            return Ok(());
        }
        let check = self.base_checks.iter().find(|check| check.verdict == Verdict::Fail);
        let problem = format!(
            "the base fails `{}`; a batch was left half landed at {}{}",
            check.map_or("", |check| &check.name),
            commit.short(),
            if by_others > 0 { ", and somebody else has moved the base since" } else { "" }
        );
        Err(pause::because_of(inputs, &problem).into())
    }
}
