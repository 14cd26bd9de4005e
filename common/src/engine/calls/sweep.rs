//! `sweep`: finds the changes that pass alone, merge cleanly, and fail together.
//!
//! `model::machine::Sweep` chooses the trees. They are built and run as the queue's are.

use std::collections::{HashMap, VecDeque};
use std::thread;

use crate::engine::trials::{
    Effort, PlanChecker, PlanToCheck, RunEnd, Runs, Suspects, Trees, Unmerged,
};
use crate::engine::{
    CheckRequest, Checker, Commands, EarlierSteps, Forecast, Inputs, Invocation, Resolver,
    strangers,
};
use crate::events::Stage;
use crate::model::machine::{
    Key, Plan, RunId, Sweep, SweepAction, TrialFailure, TrialResult, TrialStage,
};
use crate::model::{
    Change, ChangeId, ChangeResult, CheckResult, Conclude, Conclusion, Findings, HoldCause,
    Landing, TreeId, Verdict,
};
use crate::process::signals;
use crate::{Error, Result};

/// What a sweep found.
pub struct SweepResult {
    /// How each change merges alone. It has checks only if it was also run alone.
    pub findings: Findings,
    /// The pairs that do not pass together, in the order of `findings`.
    pub pairs: Vec<Pair>,
    /// How many pairs merge cleanly.
    pub mergeable_pairs: usize,
    pub effort: Effort,
    /// Why it ended before every pair had an answer.
    pub failure: Option<Error>,
}

/// Two changes that each pass alone, and what the checks said of them together.
pub struct Pair {
    /// They were merged in this order.
    pub changes: [ChangeId; 2],
    pub tree: TreeId,
    pub checks: Vec<CheckResult>,
    pub failure: TrialFailure,
}

/// A tree that was run, and what came of it.
struct Measured {
    plan: Plan,
    tree: TreeId,
    end: RunEnd,
}

/// Tests groups of changes until every pair that merges is known to pass or to fail.
pub fn sweep(invocation: &Invocation<'_>, request: &CheckRequest) -> Result<SweepResult> {
    let CheckRequest { source, changes: selection, checks } = request;
    invocation.attempt(source.offline, |workspace| {
        let inputs = &Inputs::open(workspace, source, selection)?;
        let base = inputs.base.tip;
        let changes = strangers::changes_to_run(workspace, inputs, selection)?.list;
        let checker =
            &Checker::new(workspace, inputs, checks.choose(&inputs.policy, None)?, checks)?;
        let stacked = EarlierSteps::CountAsMerged;
        let reuse = !checks.rerun;
        let merger = inputs.merger.with(Commands::Assumed);
        let mut forecast = Forecast::compute(merger, workspace, base, &changes, stacked, reuse)?;
        let resolver = Resolver { workspace, inputs, options: checks };
        for (change, landing) in changes.iter().zip(&mut forecast.landings) {
            if matches!(landing, Landing::Clean(_, resolved) if resolved.assumed.is_some()) {
                *landing = resolver.merger().merge(base, change)?;
            }
        }
        let results = (changes.iter().zip(&forecast.landings)).map(|(change, landing)| {
            ChangeResult::merged(change, base.tree, landing, !change.is_named)
        });
        let findings =
            workspace.publish(Findings::new(checker.describe(inputs.conditions()), results));
        findings.require_counted()?;

        // A key is an index into this list, in which a change comes after those that it contains.
        let mut indices: Vec<usize> = (0..changes.len()).collect();
        indices.retain(|&index| forecast.landings[index].tip().is_some());
        indices.sort_by_key(|&index| forecast.contains[index].len());
        let keys: HashMap<usize, Key> = indices.iter().copied().zip((0..).map(Key)).collect();
        let by_key: Vec<Change> = indices.iter().map(|&index| changes[index].clone()).collect();
        let suspects = &Suspects::default();
        let mut trees = Trees::new(resolver.merger(), base, suspects);
        trees.expect(&by_key)?;
        let not_after = indices.iter().map(|&index| {
            forecast.not_after[index].iter().filter_map(|other| Some(keys.get(other)?.0)).collect()
        });

        let mut sweep = Sweep::new(not_after.collect(), checks.jobs, workspace.state.flakiness());
        let mergeable_pairs = sweep.open_pairs();
        let effort = Effort::default();
        let mut result =
            SweepResult { findings, pairs: Vec::new(), mergeable_pairs, effort, failure: None };
        let checker = &PlanChecker {
            workspace,
            inputs,
            checker,
            suspects,
            new_tests: None,
            test_lists: None,
        };
        let measured = run_to_end(&mut sweep, &by_key, &mut trees, checker, &mut result.effort)?;
        result.take_in(&sweep, &measured, &indices);
        Ok(SweepResult { findings: workspace.publish(result.findings), ..result })
    })
}

/// Carries out the actions of `sweep`, and returns its runs in the order in which they ended.
fn run_to_end(
    sweep: &mut Sweep,
    by_key: &[Change],
    trees: &mut Trees<'_>,
    checker: &PlanChecker<'_>,
    effort: &mut Effort,
) -> Result<Vec<(RunId, Measured)>> {
    let total = sweep.open_pairs();
    thread::scope(|scope| {
        let mut runs = Runs::new(scope, checker);
        let mut measured = Vec::new();
        let mut results = VecDeque::from([None]);
        loop {
            signals::check()?;
            while let Some(ended) = results.pop_front() {
                for action in sweep.step(ended) {
                    match action {
                        SweepAction::Stop(id) => _ = runs.stop(id),
                        SweepAction::Start(id, trial) => {
                            let changes = trial.plan.len();
                            let done = total - sweep.open_pairs();
                            let progress = Stage::Sweeping { changes, done, total };
                            checker.workspace.observer.stage(progress, 0);
                            let plan = Vec::from_iter(trial.plan.iter().map(|key| &by_key[key.0]));
                            let base = trees.latest_base().clone();
                            let failure = match trees.merge(0, &plan)? {
                                Ok(mut steps) if trial.stage > TrialStage::Merge => {
                                    let candidate = steps.pop().unwrap_or(base.clone());
                                    runs.start(id, PlanToCheck::new(trial, candidate, base))?;
                                    continue;
                                }
                                Ok(_) => None,
                                Err(Unmerged { cause: HoldCause::Error(error), .. }) => {
                                    return Err(error);
                                }
                                Err(it) => Some(TrialFailure::conflict(trial.plan[it.index])),
                            };
                            results.push_back(Some((id, TrialResult::at_once(failure))));
                        }
                    }
                }
            }
            if sweep.is_over() {
                return Ok(measured);
            }
            if let Some((id, run, end)) = runs.wait(signals::TICK * 5)? {
                effort.add(&end.checks);
                results.push_back(Some((id, end.result.clone())));
                // A pass of the guards alone is no verdict on the tree.
                if end.result.failure.is_some() || run.trial.stage == TrialStage::Suites {
                    let plan = run.trial.plan;
                    let tree = run.candidate.tip.tree;
                    measured.push((id, Measured { plan, tree, end }));
                }
            }
        }
    })
}

impl SweepResult {
    /// Fills in what `sweep` has found. `indices` gives the place in the findings of each key.
    fn take_in(&mut self, sweep: &Sweep, measured: &[(RunId, Measured)], indices: &[usize]) {
        let changes = &mut self.findings.changes;
        let mut pairs = Vec::new();
        let is_confirmed = |id: &RunId| sweep.confirmed.iter().any(|(_, run)| run == id);
        for (id, Measured { plan, tree, end }) in measured {
            let checks = end.checks.clone();
            match (&plan[..], end.result.failure.clone()) {
                (&[Key(key)], None) if changes[indices[key]].checks.is_empty() => {
                    changes[indices[key]].checks = checks;
                }
                (&[Key(key)], Some(_)) if is_confirmed(id) => changes[indices[key]].checks = checks,
                (&[Key(a), Key(b)], Some(failure)) if is_confirmed(id) => {
                    let places = [indices[a], indices[b]];
                    let ids = places.map(|place| changes[place].change.id.clone());
                    pairs.push((places, Pair { changes: ids, tree: *tree, checks, failure }));
                }
                _ => {}
            }
        }
        pairs.sort_by_key(|([a, b], _)| (*a.min(b), *a.max(b)));
        self.pairs = pairs.into_iter().map(|(_, pair)| pair).collect();

        // The run that shows a broken base is the last.
        let Some((TrialFailure { check, .. }, (_, last))) =
            sweep.broken_base().zip(measured.last())
        else {
            return;
        };
        let failed = CheckResult::find(&last.end.checks, check);
        let log = failed.and_then(|it| it.log.as_deref()).unwrap_or("its log");
        let tree = if last.plan.is_empty() { "the base" } else { "a tree that it passed before" };
        self.failure = failed.and_then(|it| it.unmeasured_error(tree)).or(Some(Error::check(
            format!("`{check}` fails on {tree}, so no change or pair can be blamed"),
            format!("see in {log} what is broken, mend it, and sweep again"),
        )));
        if last.plan.is_empty() {
            self.findings.base_checks.extend(last.end.checks.clone());
        }
    }

    /// The pairs that fail together. Those that could not be measured are not among them.
    pub fn failing_pairs(&self) -> impl Iterator<Item = &Pair> {
        self.pairs.iter().filter(|pair| Verdict::of(&pair.checks) == Verdict::Fail)
    }
}

impl Pair {
    pub fn label(&self) -> String {
        self.changes.each_ref().map(ChangeId::label).join(" + ")
    }
}

/// Only a pair is a finding. Its own CI tells the author of a change that fails alone.
impl Conclude for SweepResult {
    fn conclusion(&self) -> Conclusion {
        let unmeasured = |pair: &Pair| {
            pair.checks.iter().find_map(|check| check.unmeasured_error(&pair.label()))
        };
        let of_changes = self.findings.conclusion();
        let error = self.failure.clone().or(of_changes.error().cloned());
        match error.or_else(|| self.pairs.iter().find_map(unmeasured)) {
            Some(error) => Conclusion::Unmeasured(error),
            None if self.failing_pairs().next().is_some() => Conclusion::Finding,
            None if self.findings.counted().any(|it| it.conflict().is_some()) => {
                Conclusion::Conflict
            }
            None => Conclusion::Pass,
        }
    }
}
