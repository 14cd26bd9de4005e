//! Gives the machine's lanes their meaning: which suites a change affects, which of them a trial must run, and
//! which have passed on the same inputs already.

use std::collections::HashMap;

use bstr::ByteSlice;

use super::plan_checker::{PlanToCheck, Suites};
use super::suspects::unless_of_change;
use crate::Result;
use crate::config::{Check, CheckKind, FILE_NAME};
use crate::engine::{Checker, Merger};
use crate::model::machine::{Key, Lane, TrialStage};
use crate::model::{Change, CheckResult, Tip, TreeId};

/// The suites of one policy that have a lane, and their passes.
pub(crate) struct Lanes<'a> {
    checker: &'a Checker<'a>,
    /// The first is that of lane 1. If the only suite sees every file, there are none.
    suites: Vec<&'a Check>,
    /// Every step of a landing must pass.
    steps: bool,
    passes: HashMap<SuiteInputs, CheckResult>,
}

/// All that one suite's verdict depends on.
#[derive(PartialEq, Eq, Hash)]
struct SuiteInputs {
    suite: String,
    files: TreeId,
    /// The last change of the plan, if the suite reads commits. A new title gives a change a new key.
    last: Option<Key>,
}

impl<'a> Lanes<'a> {
    pub fn new(checker: &'a Checker<'a>, steps: bool) -> Self {
        let mut suites: Vec<&Check> = checker.checks.iter().map(|it| &it.check).collect();
        suites.retain(|check| check.kind() == CheckKind::Suite);
        if matches!(suites[..], [only] if only.paths().is_none()) {
            suites.clear();
        }
        Self { checker, suites, steps, passes: HashMap::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.suites.is_empty()
    }

    pub fn names(&self) -> Vec<String> {
        self.suites.iter().map(|suite| suite.name().to_owned()).collect()
    }

    pub fn name(&self, lane: Lane) -> &str {
        self.suites[lane.0 - 1].name()
    }

    pub fn of_suite(&self, name: &str) -> Option<Lane> {
        self.suites.iter().position(|suite| suite.name() == name).map(|index| Lane(index + 1))
    }

    /// Finds the lanes of each of `changes`, from what it alters when it is merged alone into `base`. One that
    /// does not merge gets only those that every change has.
    pub fn of_changes(
        &self,
        merger: Merger<'_>,
        base: Tip,
        changes: &[Change],
    ) -> Result<Vec<Vec<Lane>>> {
        let mut landings = None;
        if self.suites.iter().any(|suite| suite.paths().is_some()) {
            landings = unless_of_change(merger.merge_changes(base, changes))?;
        }
        let mut all = Vec::new();
        for (index, change) in changes.iter().enumerate() {
            let tip = match &landings {
                Some(landings) => landings[index].tip(),
                None if self.suites.iter().all(|suite| suite.paths().is_none()) => None,
                None => unless_of_change(merger.merge(base, change))?.and_then(|it| it.tip()),
            };
            let tree = tip.map_or(base.tree, |tip| tip.tree);
            all.push(unless_of_change(self.likely_affected(base.tree, tree))?.unwrap_or_default());
        }
        Ok(all)
    }

    /// This goes by the paths that differ, which is quicker than to compare the inputs of every suite.
    fn likely_affected(&self, before: TreeId, after: TreeId) -> Result<Vec<Lane>> {
        let context = &self.checker.context;
        let edits = context.scratch.delta(before, after)?;
        let edits_policy = edits.files.contains_key(FILE_NAME.as_bytes().as_bstr());
        let mut lanes = Vec::new();
        for (suite, lane) in self.suites.iter().zip(1..) {
            if edits_policy || context.may_affect(suite, before, after, &edits)? {
                lanes.push(Lane(lane));
            }
        }
        Ok(lanes)
    }

    /// The suites that must pass before `after` takes the place of `before`.
    pub fn affected(&self, before: TreeId, after: TreeId) -> Result<Vec<&'a Check>> {
        let context = &self.checker.context;
        let edits_policy = self.edits_policy(before, after)?;
        let mut affected = Vec::new();
        for &suite in &self.suites {
            if edits_policy
                || suite.paths().is_none()
                || context.inputs(suite, before)? != context.inputs(suite, after)?
            {
                affected.push(suite);
            }
        }
        Ok(affected)
    }

    /// Chooses the suites of `run`, whose plan has been merged into `start`.
    pub fn choose(&self, run: &PlanToCheck, start: Tip) -> Result<Suites> {
        let PlanToCheck { trial, candidate, .. } = run;
        if self.is_empty() || run.is_judged_by_own_policy {
            return Ok(Suites::All);
        } else if trial.lane != Lane::WHOLE {
            return Ok(Suites::One(self.name(trial.lane).to_owned()));
        } else if trial.stage < TrialStage::Suites {
            return Ok(Suites::Affected { to_run: Vec::new(), passed: Vec::new() });
        }

        // In a preview, `start` is itself a plan, and the report is about all of it.
        let mut earlier = vec![candidate.base.tree, start.tree];
        if self.steps {
            let steps: Vec<TreeId> = candidate.steps().map(|(_, tip, _)| tip.tree).collect();
            earlier.extend(steps.iter().rev().nth(1));
        }
        earlier.dedup();
        let mut names = Vec::new();
        for before in earlier {
            names.extend(self.affected(before, candidate.tip.tree)?.into_iter().map(Check::name));
        }
        let mut to_run = Vec::new();
        let mut passed = Vec::new();
        for suite in self.suites.iter().filter(|suite| names.contains(&suite.name())) {
            match self.passes.get(&self.inputs(suite, run)?) {
                Some(pass) if run.may_land() => passed.push(pass.clone()),
                _ => to_run.push(suite.name().to_owned()),
            }
        }
        Ok(Suites::Affected { to_run, passed })
    }

    /// Whether `run` would find nothing to do, since there is no guard and its suites have passed.
    pub fn is_needless(&self, run: &PlanToCheck) -> Result<bool> {
        let Suites::Affected { to_run, .. } = &run.suites else { return Ok(false) };
        Ok(to_run.is_empty()
            && self.checker.checks.len() == self.suites.len()
            && !self.edits_policy(run.candidate.base.tree, run.candidate.tip.tree)?)
    }

    /// Takes in the `checks` of a run that has passed, and returns them with the passes that it has relied on.
    pub fn on_pass(
        &mut self,
        run: &PlanToCheck,
        mut checks: Vec<CheckResult>,
    ) -> Result<Vec<CheckResult>> {
        if run.may_land() {
            for suite in &self.suites {
                if let Some(pass) = CheckResult::find(&checks, suite.name()) {
                    self.passes.insert(self.inputs(suite, run)?, pass.clone());
                }
            }
        }
        if let Suites::Affected { passed, .. } = &run.suites {
            checks.extend_from_slice(passed);
            let all = &self.checker.checks;
            let place = |name: &str| all.iter().position(|it| it.check.name() == name);
            checks.sort_by_cached_key(|check| place(&check.name).unwrap_or(all.len()));
        }
        Ok(checks)
    }

    /// Drops the passes of `suite` on the inputs that `is_void` picks.
    pub fn forget_passes(&mut self, suite: &str, is_void: impl Fn(TreeId) -> bool) {
        self.passes.retain(|inputs, _| inputs.suite != suite || !is_void(inputs.files));
    }

    fn inputs(&self, suite: &Check, run: &PlanToCheck) -> Result<SuiteInputs> {
        let reads_commits = suite.local().is_some_and(|it| it.table.history);
        Ok(SuiteInputs {
            suite: suite.name().to_owned(),
            files: self.checker.context.inputs(suite, run.candidate.tip.tree)?,
            last: if reads_commits { run.trial.plan.last().copied() } else { None },
        })
    }

    fn edits_policy(&self, before: TreeId, after: TreeId) -> Result<bool> {
        let file_in = |tree| self.checker.context.scratch.entry_at(tree, FILE_NAME.into());
        Ok(file_in(before)? != file_in(after)?)
    }
}
