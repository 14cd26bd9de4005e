//! Carries out the machine's wish to land a plan, and takes in what came of it.

use super::Driver;
use crate::config::{Check, FILE_NAME};
use crate::engine::queue::land::{LandingFailure, PassedPlan};
use crate::engine::queue::past_landings::HalfLanded;
use crate::engine::queue::pause;
use crate::model::machine::{Key, MachineEvent, PUSH, Plan};
use crate::model::{
    Base, Candidate, CheckResult, HoldCause, Measurement, StaleReason, Stop, Tip, TreeId, Verdict,
};
use crate::{Error, Result};

const MAX_FRUITLESS_LANDINGS: usize = 3;

impl Driver<'_, '_, '_> {
    /// Lands `plan`, or in a preview goes on as if it had landed.
    pub(super) fn land(&mut self, plan: Plan) -> Result<MachineEvent, Stop> {
        // The plan may have been tested on top of one that has landed since. Merged into the real commits
        // it nearly always gives the same trees, and if it does not, it has not passed.
        let merged = self.trees.merge(self.trees.landings(), &self.line.changes(&plan))?;
        let Ok(mut steps) = merged else { return Err(Stop::Stale(StaleReason::TreeDiffers)) };
        let tips: Vec<Tip> = steps.iter().map(|step| step.tip).collect();
        let passes = &self.evidence.passes;
        let first_tested = if self.setup.tests_every_step() { 0 } else { tips.len() - 1 };
        let mut before = self.trees.latest_base().tip.tree;
        for tip in &tips[first_tested..] {
            if !self.has_passed(before, tip.tree)? {
                return Err(Stop::Stale(StaleReason::TreeDiffers));
            }
            before = tip.tree;
        }
        let mut passed =
            PassedPlan::on(Base { tip: self.trees.latest_base().tip, ..self.base.clone() });
        for (&key, step) in plan.iter().zip(&steps) {
            let checks = passes.get(&step.tip.tree).cloned();
            passed.add(self.line.admitted(key).clone(), step, checks);
        }
        self.require_clear_way(&plan, &steps)?;
        self.apply_protection(&mut passed)?;

        if !self.setup.mode().lands() {
            if self.lander.leave_out_unfit(&passed, self.base.tip, self.session)?.is_some() {
                return Err(Stop::StartOver);
            }
            for entry in passed.entries() {
                self.line.remove(entry.id());
                self.evidence.unlanded.push(entry);
            }
            // A preview has only the base's policy to judge the rest by, and that is known to be broken.
            if tips.iter().any(|tip| self.evidence.mends.contains(&tip.tree)) {
                return Err(Stop::Done);
            }
            self.trees.bases.extend(steps.pop());
            return Ok(MachineEvent::Landed(plan));
        }

        if plan.len() > self.evidence.unlanded.len() {
            self.evidence.unlanded = passed.entries();
        }
        self.record_standings()?;
        let result = self.lander.land(&passed, &self.conditions, self.session);
        let taken_in = self.take_in_landing(&plan[..result.landed], result.tip);
        if let Some(lists) = &self.checker.test_lists {
            // A pass without its list of tests could bring those inputs back unexamined.
            for (suite, inputs) in
                lists.forget(self.checker.checker, &passed.trees()[..=result.landed])?
            {
                self.lanes.forget_passes(&suite, |files| files == inputs);
            }
        }
        match result.failure {
            None => taken_in.map(|()| MachineEvent::Landed(plan)),
            // A watcher keeps its runs, since they may be of changes that are still admitted.
            Some(LandingFailure::Stale(reason))
                if self.setup.mode().takes_arrivals()
                    && result.landed == 0
                    && reason != StaleReason::BaseMoved =>
            {
                self.look_after_stale_plan(&reason)
            }
            Some(LandingFailure::Stale(reason)) => Err(Stop::Stale(reason)),
            Some(LandingFailure::Failed(error)) => Err(Stop::Failed(error)),
            Some(LandingFailure::LeftOut(id)) => {
                self.line.remove(&id);
                Err(Stop::StartOver)
            }
            Some(LandingFailure::PushRefused { message, own_remedy, error }) => {
                let tree = tips[tips.len() - 1].tree;
                let reason = format!("the remote refuses it: {message}");
                let refusal = CheckResult::new(PUSH, Measurement::Fail { reason }, None);
                let mut checks = self.evidence.passes.get(&tree).cloned().unwrap_or_default();
                checks.push(CheckResult { remedy: own_remedy, ..refusal });
                self.evidence
                    .refusals
                    .insert(plan[plan.len() - 1], HoldCause::Checks { tree, checks });
                self.evidence.refusal = Some(error);
                Ok(MachineEvent::Refused(plan))
            }
        }
    }

    /// Whether `tree` has passed all that it must in order to take the place of `before`.
    fn has_passed(&self, before: TreeId, tree: TreeId) -> Result<bool> {
        let Some(checks) = self.evidence.passes.get(&tree) else { return Ok(false) };
        let has_pass = |suite: &&Check| CheckResult::find(checks, suite.name()).is_some();
        Ok(self.evidence.mends.contains(&tree)
            || self.lanes.affected(before, tree)?.iter().all(has_pass))
    }

    /// Finds out what has changed. If nothing has, the machine asks for the same landing again, and only a
    /// pause keeps that from flooding the remote.
    fn look_after_stale_plan(&mut self, reason: &StaleReason) -> Result<MachineEvent, Stop> {
        let event = self.look_again()?;
        if let MachineEvent::Changed { admitted, withdrawn } = &event
            && !(admitted.is_empty() && withdrawn.is_empty())
        {
            self.evidence.fruitless_landings = 0;
            return Ok(event);
        }
        self.evidence.fruitless_landings += 1;
        if self.evidence.fruitless_landings < MAX_FRUITLESS_LANDINGS {
            return Ok(event);
        }
        Err(Stop::Failed(Error::landing(
            format!("at each try to land, {reason}, but not at the look after it"),
            "see what keeps altering that change",
        )))
    }

    /// Starts over without the changes of `plan` that would overwrite work in a checkout of the base.
    pub(super) fn require_clear_way(
        &mut self,
        plan: &[Key],
        steps: &[Candidate],
    ) -> Result<(), Stop> {
        if !self.setup.mode().lands() {
            return Ok(());
        }
        let tips: Vec<Tip> = steps.iter().map(|step| step.tip).collect();
        let changes = self.line.changes(plan);
        let obstructed = &mut self.session.intake.obstructed;
        let entries = obstructed.find(self.setup.inputs, &self.base, &changes, &tips)?;
        if entries.is_empty() {
            return Ok(());
        }
        for entry in &entries {
            self.line.remove(entry.id());
        }
        self.session.recorder.decide(entries)?;
        Err(Stop::StartOver)
    }

    /// Goes on from `tip`, at which the `landed` changes have left the base.
    fn take_in_landing(&mut self, landed: &[Key], tip: Tip) -> Result<(), Stop> {
        if landed.is_empty() {
            return Ok(());
        }
        let before = std::mem::replace(&mut self.base.tip, tip);
        self.trees.bases.push(Candidate::base(tip));
        self.evidence.unlanded.clear();
        self.evidence.refusal = None;
        self.evidence.fruitless_landings = 0;
        for &key in landed {
            self.line.remove(&self.line.change(key).id.clone());
        }
        let has_more_to_do = self.setup.mode().takes_arrivals()
            || !self.line.is_empty()
            || self.setup.inputs.policy.error.is_some();
        if has_more_to_do {
            self.restart_under_new_rules(before, tip)?;
        }
        Ok(())
    }

    /// Gives up the runs for which two bases differ in what checks take from the base: the policy, addresses and
    /// `trusted` files. If those are a suite's, the other lanes go on.
    fn restart_under_new_rules(&mut self, before: Tip, after: Tip) -> Result<(), Stop> {
        let scratch = &self.setup.workspace.scratch;
        let edited = scratch.delta(before.tree, after.tree)?.files;
        if edited
            .keys()
            .any(|it| [FILE_NAME, ".gitmodules", ".lfsconfig"].iter().any(|name| it == name))
        {
            return Err(Stop::StartOver);
        }
        let links = scratch.links(before.tree)?;
        for check in self.checker.checker.checks.iter().map(|it| &it.check) {
            let trusted = links.follow(check.trusted());
            if !edited.keys().any(|path| trusted.contains(path.as_ref())) {
                continue;
            }
            let Some(lane) = self.lanes.of_suite(check.name()) else { return Err(Stop::StartOver) };
            self.machine.restart_lane(lane);
            self.lanes.forget_passes(check.name(), |_| true);
            self.evidence.passes.clear();
        }
        Ok(())
    }

    /// Pauses the queue, since a half-landed batch has left the base red.
    pub(super) fn pause(&mut self) -> Result<(), Stop> {
        let inputs = self.setup.inputs;
        let Some(HalfLanded { commit, by_others }) = self.evidence.half_landed else {
            return Ok(());
        };
        if !self.setup.mode().lands() || pause::current(self.setup.workspace, inputs)?.is_some() {
            return Ok(());
        }
        let check = self.evidence.of_base.iter().find(|check| check.verdict == Verdict::Fail);
        let problem = format!(
            "the base fails `{}`; a batch was left half landed at {}{}",
            check.map_or("", |check| &check.name),
            commit.short(),
            if by_others > 0 { ", and somebody else has moved the base since" } else { "" }
        );
        let error = pause::because_of(self.setup, &problem);
        inputs.remotes.forget_listings();
        if let Ok(Some(pause)) = pause::current(self.setup.workspace, inputs) {
            self.session.recorder.set_pause(Some(pause))?;
            // A watcher goes on, under that pause.
            if self.setup.mode().is_watching() {
                return Err(Stop::StartOver);
            }
        }
        Err(error.into())
    }
}
