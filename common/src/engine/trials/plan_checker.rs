//! Runs the checks on one plan's tree, and puts their results in the machine's terms.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

use schemars::JsonSchema;
use serde::Serialize;

use super::lost_tests::{Comparison, TestLists};
use super::new_tests::NewTests;
use super::suspects::Suspects;
use crate::config::{Check, CheckKind};
use crate::engine::{Checker, EditedPolicy, Inputs, Resolver, Reuse, Workspace};
use crate::model::machine::{
    Key, Lane, Purpose, Trial, TrialFailure, TrialFailureKind, TrialResult, TrialStage,
};
use crate::model::{
    Candidate, ChangeId, CheckResult, CommitId, EventKind, OWN_WORK, PendingResolution, RunReason,
    RunSummary, Verdict, own_failure,
};
use crate::process::Cancel;
use crate::{Error, Result};

/// What it takes to check a plan. All threads share it.
pub(crate) struct PlanChecker<'a> {
    pub workspace: &'a Workspace<'a>,
    pub inputs: &'a Inputs<'a>,
    pub checker: &'a Checker<'a>,
    pub suspects: &'a Suspects,
    /// With this, a plan fails that adds a flaky test.
    pub new_tests: Option<NewTests>,
    /// With this, the tests of each plan that passes are kept, and those of its base.
    pub test_lists: Option<TestLists>,
}

/// One run: a trial whose plan has been merged.
#[derive(Clone)]
pub(crate) struct PlanToCheck {
    pub trial: Trial,
    pub candidate: Candidate,
    /// The base as the landings before its start had left it.
    pub latest_base: Candidate,
    /// The policy in its tree takes the place of the base's.
    pub is_judged_by_own_policy: bool,
    pub suites: Suites,
    /// The candidate's last change merges only once this command has run, and the run does nothing else.
    pub resolves: Option<PendingResolution>,
    pub started: Instant,
    pub cancel: Arc<Cancel>,
}

/// Which of the base's suites a run takes.
#[derive(Clone)]
pub(crate) enum Suites {
    All,
    /// The run is in this suite's lane.
    One(String),
    /// These are the suites that the plan affects. Some have passed on the same inputs already.
    Affected {
        to_run: Vec<String>,
        passed: Vec<CheckResult>,
    },
}

/// What the checks of a run said.
#[derive(Clone, Default)]
pub(crate) struct RunEnd {
    pub checks: Vec<CheckResult>,
    pub result: TrialResult,
}

/// How many checks the whole search took.
#[derive(Clone, Copy, Debug, Default, Serialize, JsonSchema)]
pub struct Effort {
    pub run: usize,
    pub reused: usize,
}

impl Effort {
    pub(crate) fn add(&mut self, checks: &[CheckResult]) {
        for check in checks {
            if check.cached {
                self.reused += 1;
            } else {
                self.run += 1;
            }
        }
    }
}

impl PlanToCheck {
    pub fn new(trial: Trial, candidate: Candidate, latest_base: Candidate) -> Self {
        Self {
            trial,
            candidate,
            latest_base,
            is_judged_by_own_policy: false,
            suites: Suites::All,
            resolves: None,
            started: Instant::now(),
            cancel: Arc::default(),
        }
    }

    pub fn summary(&self) -> RunSummary {
        let mut count = self.trial.plan.len();
        let mut reason = RunReason::of(&self.trial);
        if self.resolves.is_some() {
            count = 1;
            reason = RunReason::ResolveConflict;
        }
        let own = self.candidate.changes().take(count);
        let mut changes: Vec<ChangeId> = own.map(|change| change.id.clone()).collect();
        changes.reverse();
        let suite = match &self.suites {
            Suites::One(name) => Some(name.clone()),
            _ => None,
        };
        RunSummary { changes, reason, suite }
    }

    /// Whether its passes may count towards a landing under the base's policy.
    pub fn may_land(&self) -> bool {
        self.trial.stage == TrialStage::Suites
            && matches!(self.trial.purpose, Purpose::Line | Purpose::Retry(_) | Purpose::Repair(_))
            && !self.is_judged_by_own_policy
    }

    fn takes(&self, check: &Check) -> bool {
        match &self.suites {
            _ if check.kind() == CheckKind::Guard => true,
            Suites::All => true,
            Suites::One(name) => name == check.name(),
            Suites::Affected { to_run, .. } => to_run.iter().any(|name| name == check.name()),
        }
    }

    /// The event that says that it has been stopped.
    pub fn stopped(&self) -> EventKind {
        let seconds = self.started.elapsed().as_millis() as f64 / 1000.0;
        EventKind::RunStopped {
            run: self.summary(),
            seconds: self.cancel.has_work().then_some(seconds),
        }
    }
}

/// Does `work`, which checks a tree with these `heads` up to `stage`. If it panics, or fails in a way that
/// one of them may have caused, the tree is unmeasured, and the machine finds out whose doing that is.
fn contain_faults(
    suspects: &Suspects,
    heads: &[CommitId],
    stage: TrialStage,
    work: impl FnOnce() -> Result<RunEnd>,
) -> Result<RunEnd> {
    let error = match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(end)) => return Ok(end),
        Ok(Err(error)) => suspects.blame(heads, error)?,
        Err(_) => Error::check(
            "the thread that ran the checks has crashed",
            "report this as a bug, with what the queue printed",
        ),
    };
    let kind = TrialFailureKind::Unmeasured;
    let failure = TrialFailure { stage, kind, check: OWN_WORK.to_owned(), tests: Vec::new() };
    let result = TrialResult::at_once(Some(failure));
    Ok(RunEnd { checks: vec![own_failure(error)], result })
}

impl PlanChecker<'_> {
    pub fn check(&self, run: &PlanToCheck) -> Result<RunEnd> {
        let heads: Vec<CommitId> = run.candidate.changes().map(|change| change.head).collect();
        contain_faults(self.suspects, &heads, run.trial.stage, || {
            if let Some(pending) = &run.resolves {
                let Self { workspace, inputs, checker, .. } = *self;
                let resolver = Resolver { workspace, inputs, options: checker.options };
                let result = resolver.run_unless_known(pending, &run.candidate, &run.cancel)?;
                return Ok(RunEnd { checks: Vec::from_iter(result), ..RunEnd::default() });
            }
            let mut end = self.check_and_list_tests(run)?;
            end.result.seconds = run.started.elapsed().as_secs_f64();
            // A pass without the secrets does not show that a check works with them.
            if run.candidate.untrusted_change().is_some()
                && self.checker.context.environment.gives_secrets()
            {
                end.result.passed.clear();
            }
            if !self.is_check_of_base(OWN_WORK) {
                end.result.passed.push(OWN_WORK.to_owned());
            }
            // The list of every test that ran is large, and has served its purpose.
            for tests in end.checks.iter_mut().filter_map(|check| check.tests.as_mut()) {
                tests.run = Arc::default();
                // A failure is shown only once the base is known to pass.
                if !run.trial.plan.is_empty() {
                    tests.doubt_harness();
                }
            }
            Ok(end)
        })
    }

    /// Checks `plan` as the queue would, outside any search.
    pub fn check_once(&self, plan: &Candidate, base: &Candidate) -> Result<Vec<CheckResult>> {
        let keys = (0..plan.changes().count()).map(Key).collect();
        let trial = Trial {
            landings: 0,
            lane: Lane::WHOLE,
            plan: keys,
            stage: TrialStage::Suites,
            purpose: Purpose::Line,
        };
        Ok(self.check_and_list_tests(&PlanToCheck::new(trial, plan.clone(), base.clone()))?.checks)
    }

    fn check_and_list_tests(&self, run: &PlanToCheck) -> Result<RunEnd> {
        let mut end = self.check_under_each_policy(run)?;
        let may_land = end.result.failure.is_none() && run.may_land();
        let (Some(lists), true) = (&self.test_lists, may_land) else { return Ok(end) };
        let comparison = Comparison {
            checker: self.checker,
            plan: &run.candidate,
            base: &run.latest_base,
            is_strict: self.inputs.policy.config.queue.protect_tests,
            cancel: &run.cancel,
        };
        // A base that cannot be measured must not keep out its own repair.
        if let Some(obstacle) = lists.gather(&comparison, &end.checks)?
            && !matches!(run.trial.purpose, Purpose::Repair(_))
        {
            end.checks.retain(|check| check.name != obstacle.name);
            end.result.passed.retain(|name| *name != obstacle.name);
            end.checks.push(obstacle);
            end.result.failure = self.failure_among(&end.checks, TrialStage::Suites);
        }
        Ok(end)
    }

    /// A tree must pass under the base's policy. If it edits that, it must pass under its own too, which
    /// will judge every later change.
    fn check_under_each_policy(&self, run: &PlanToCheck) -> Result<RunEnd> {
        let Self { workspace, inputs, checker, .. } = *self;
        let options = checker.options;
        let Candidate { base, tip, .. } = run.candidate;
        let mut edited = None;
        if options.command.is_none() && run.trial.lane == Lane::WHOLE {
            edited = EditedPolicy::in_tree(inputs, base.tree, tip.tree)?;
        }
        let Some(edited) = edited else {
            if inputs.policy.error.is_some() && !run.trial.plan.is_empty() {
                return self.fail_for_policy("it does not load, as on the base".to_owned());
            }
            return self.run_stages(&[checker], run);
        };

        let mut obstacle = edited.obstacle_to_queue(inputs)?;
        if obstacle.is_none() {
            obstacle = edited.obstacle_to_sandbox(workspace, inputs, options)?;
        }
        if let Some(reason) = obstacle {
            return self.fail_for_policy(reason);
        }
        if run.is_judged_by_own_policy {
            let own = edited.checker(workspace, inputs, edited.all_checks(), options)?;
            let mut end = self.run_stages(&[&own], run)?;
            // These checks only share their names with the base's, and say nothing of those.
            end.result.passed.clear();
            if let Some(failure) = &mut end.result.failure {
                failure.kind = TrialFailureKind::FailsOwnCheck;
            }
            return Ok(end);
        }
        let further = edited.further_checks(inputs);
        if further.is_empty() {
            return self.run_stages(&[checker], run);
        }
        self.run_stages(&[checker, &edited.checker(workspace, inputs, further, options)?], run)
    }

    fn fail_for_policy(&self, reason: String) -> Result<RunEnd> {
        let checks = vec![self.checker.policy_failure(reason)?];
        let failure = self.failure_among(&checks, TrialStage::Guards);
        Ok(RunEnd { checks, result: TrialResult::at_once(failure) })
    }

    /// Runs the guards and then the suites, up to the run's stage or the first that does not pass.
    fn run_stages(&self, checkers: &[&Checker<'_>], run: &PlanToCheck) -> Result<RunEnd> {
        let PlanToCheck { trial, candidate, cancel, .. } = run;
        let mut end = RunEnd::default();
        let stages =
            [(TrialStage::Guards, CheckKind::Guard), (TrialStage::Suites, CheckKind::Suite)];
        for (stage, kind) in stages.into_iter().filter(|(stage, _)| *stage <= trial.stage) {
            for &checker in checkers {
                let reuse = |check: &Check| {
                    let is_of_base = std::ptr::eq(checker, self.checker);
                    if check.kind() != kind || (is_of_base && !run.takes(check)) {
                        return None;
                    }
                    let must_run =
                        Purpose::Base { rerun: Some(check.name().to_owned()) } == trial.purpose;
                    Some(if must_run { Reuse::Nothing } else { Reuse::Passes })
                };
                let mut checks = checker.check_all(reuse, &[candidate], cancel)?.concat();
                let mut failure = self.failure_among(&checks, stage);
                if let Some(new_tests) = &self.new_tests
                    && !run.is_judged_by_own_policy
                {
                    new_tests.note_failures(&checks, candidate.tip.tree);
                    if failure.is_none() {
                        failure = self.added_flake(new_tests, &mut checks, stage, run)?;
                    }
                }
                for check in &checks {
                    if check.verdict == Verdict::Pass && !check.cached && !check.narrowed {
                        end.result.passed.push(check.name.clone());
                    }
                }
                end.checks.extend(checks);
                if failure.is_some() {
                    end.result.failure = failure;
                    return Ok(end);
                }
            }
        }
        Ok(end)
    }

    fn is_check_of_base(&self, name: &str) -> bool {
        self.checker.checks.iter().any(|it| it.check.name() == name)
    }

    fn failure_among(&self, checks: &[CheckResult], stage: TrialStage) -> Option<TrialFailure> {
        let first = |verdict| checks.iter().find(|check| check.verdict == verdict);
        let check = first(Verdict::Fail).or(first(Verdict::Unmeasured))?;
        let kind = match check.verdict {
            _ if !self.is_check_of_base(&check.name) => TrialFailureKind::FailsOwnCheck,
            Verdict::Fail => TrialFailureKind::Fails,
            _ => TrialFailureKind::Unmeasured,
        };
        let tests = check.tests.iter().flat_map(|tests| tests.new.clone()).collect();
        Some(TrialFailure { stage, kind, check: check.name.clone(), tests })
    }

    /// Turns a pass into a failure if it holds a test that is flaky, and that the base does not have.
    fn added_flake(
        &self,
        new_tests: &NewTests,
        checks: &mut [CheckResult],
        stage: TrialStage,
        run: &PlanToCheck,
    ) -> Result<Option<TrialFailure>> {
        if run.trial.plan.is_empty() {
            return Ok(None);
        }
        let plan = &run.candidate;
        let base = &run.latest_base;
        for result in checks {
            let flaky = new_tests.flaky_one(self.checker, result, plan, base, &run.cancel)?;
            let Some(id) = flaky else { continue };
            if let Some(tests) = &mut result.tests {
                tests.new = vec![id.clone()];
            }
            result.verdict = Verdict::Fail;
            result.flaky = true;
            result.reason = Some("its new test has both failed and passed".to_owned());
            let kind = TrialFailureKind::AddsFlakyTest;
            let check = result.name.clone();
            return Ok(Some(TrialFailure { stage, kind, check, tests: vec![id] }));
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kind_after(suspects: &Suspects, work: fn() -> Result<RunEnd>) -> Option<TrialFailureKind> {
        let head = "1".repeat(40).parse().unwrap();
        let end = contain_faults(suspects, &[head], TrialStage::Suites, work).ok()?;
        assert_eq!(Verdict::of(&end.checks), Verdict::Unmeasured);
        end.result.failure.map(|failure| failure.kind)
    }

    #[test]
    fn a_run_that_panics_is_unmeasured() {
        let kind = kind_after(&Suspects::default(), || panic!("a bug"));
        assert_eq!(kind, Some(TrialFailureKind::Unmeasured));
    }

    #[test]
    fn an_error_is_a_trees_only_if_nothing_else_explains_it() {
        let suspects = &Suspects::default();
        let unmeasured = Some(TrialFailureKind::Unmeasured);
        assert_eq!(kind_after(suspects, || Err(Error::limit("too deep", ""))), unmeasured);
        assert_eq!(kind_after(suspects, || Err(Error::remote("down", ""))), None);
        let in_scratch = || Err(Error::scratch("bad object"));
        assert_eq!(kind_after(suspects, in_scratch), None);
        assert_eq!(kind_after(suspects, in_scratch), unmeasured);
    }
}
