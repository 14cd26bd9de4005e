//! Runs the checks that the queue's machine asks for, each run in a thread of its own, and puts their
//! results in the machine's terms.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use super::new_tests::NewTests;
use super::trees::Trees;
use crate::config::{Check, CheckKind};
use crate::engine::{Checker, Inputs, Reuse, Workspace, trust};
use crate::model::machine::{
    Key, Purpose, RunId, Trial, TrialFailure, TrialFailureKind, TrialResult, TrialStage,
};
use crate::model::{Candidate, ChangeId, CheckResult, Conflict, Verdict};
use crate::process::Cancel;
use crate::{Error, Result};

/// A run that is under way, or has just ended.
#[derive(Clone)]
pub struct RunInfo {
    pub trial: Trial,
    /// The changes of its plan, in order.
    pub changes: Vec<ChangeId>,
    pub started: Instant,
    pub(super) candidate: Candidate,
    /// The base as the landings before its start had left it.
    pub(super) latest_base: Candidate,
    pub(super) cancel: Arc<Cancel>,
}

/// What the checks of a run said.
#[derive(Clone)]
pub struct RunEnd {
    pub checks: Vec<CheckResult>,
    pub failure: Option<TrialFailure>,
}

/// A turn in the life of a run.
pub enum RunEvent {
    Started,
    Ended(RunEnd),
    /// Its answer no longer mattered.
    Stopped,
}

/// What came of merging a trial's plan.
pub(super) enum Started {
    Running(Box<RunInfo>),
    /// It merges, and no more was asked.
    Merges,
    Conflicts(Key, Conflict),
}

/// What it takes to check one plan. All threads share it.
pub(super) struct PlanChecker<'a> {
    pub workspace: &'a Workspace<'a>,
    pub inputs: &'a Inputs<'a>,
    pub checker: &'a Checker<'a>,
    /// With this, a plan fails that adds a flaky test.
    pub new_tests: Option<NewTests>,
}

/// The runs under way. They are stopped when this is dropped.
pub(super) struct Runs<'scope, 'a> {
    scope: &'scope Scope<'scope, 'a>,
    checker: &'a PlanChecker<'a>,
    pub running: BTreeMap<RunId, RunInfo>,
    sender: Sender<(RunId, Result<RunEnd>)>,
    receiver: Receiver<(RunId, Result<RunEnd>)>,
}

impl<'scope, 'a> Runs<'scope, 'a> {
    pub fn new(scope: &'scope Scope<'scope, 'a>, checker: &'a PlanChecker<'a>) -> Self {
        let (sender, receiver) = channel();
        Self { scope, checker, running: BTreeMap::new(), sender, receiver }
    }

    /// Builds the trial's tree, and starts its checks unless the merge alone is the answer.
    pub fn merge_and_start(
        &mut self,
        trees: &mut Trees<'_>,
        id: RunId,
        trial: Trial,
    ) -> Result<Started> {
        Ok(match trees.merge(trial.landings, &trial.plan)? {
            Ok(tips) if trial.stage > TrialStage::Merge => {
                let candidate = trees.candidate(trial.landings, &trial.plan, &tips);
                let run = self.start(id, trial, candidate, trees.latest_base().clone())?;
                Started::Running(Box::new(run.clone()))
            }
            Ok(_) => Started::Merges,
            Err((key, conflict)) => Started::Conflicts(key, conflict),
        })
    }

    pub fn start(
        &mut self,
        id: RunId,
        trial: Trial,
        candidate: Candidate,
        latest_base: Candidate,
    ) -> Result<&RunInfo> {
        let mut changes: Vec<_> =
            candidate.changes().take(trial.plan.len()).map(|it| it.id.clone()).collect();
        changes.reverse();
        let started = Instant::now();
        let cancel = Arc::default();
        let run = RunInfo { trial, changes, started, candidate, latest_base, cancel };
        let checker = self.checker;
        let sender = self.sender.clone();
        let own = run.clone();
        let work = move || _ = sender.send((id, checker.check(&own)));
        thread::Builder::new().spawn_scoped(self.scope, work).map_err(|cause| {
            Error::limit(format!("cannot start the checks: {cause}"), "lower --jobs")
        })?;
        Ok(self.running.entry(id).or_insert(run))
    }

    pub fn stop(&mut self, id: RunId) -> Option<RunInfo> {
        let run = self.running.remove(&id)?;
        run.cancel.cancel();
        Some(run)
    }

    /// Waits at most `timeout` for a run to end.
    pub fn wait(&mut self, timeout: Duration) -> Result<Option<(RunId, RunInfo, RunEnd)>> {
        let Ok((id, ended)) = self.receiver.recv_timeout(timeout) else { return Ok(None) };
        // A run that was stopped ends in an error, which is nobody's concern.
        self.running.remove(&id).map(|run| Ok((id, run, ended?))).transpose()
    }
}

impl Drop for Runs<'_, '_> {
    fn drop(&mut self) {
        for run in self.running.values() {
            run.cancel.cancel();
        }
    }
}

impl Started {
    /// The trial's result, if that is known already.
    pub fn result(&self) -> Option<TrialResult> {
        let failure = match self {
            Self::Running(_) => return None,
            Self::Merges => None,
            Self::Conflicts(key, _) => Some(TrialFailure::conflict(*key)),
        };
        Some(TrialResult { passed: Vec::new(), failure })
    }
}

impl RunEnd {
    pub(super) fn for_machine(&self) -> TrialResult {
        let ran_in_full = self.checks.iter().filter(|it| !it.cached && !it.narrowed);
        let passed = ran_in_full.filter(|it| it.verdict == Verdict::Pass);
        TrialResult {
            passed: passed.map(|it| it.name.clone()).collect(),
            failure: self.failure.clone(),
        }
    }
}

impl PlanChecker<'_> {
    /// Runs the guards and then the suites, up to the run's stage or the first that does not pass.
    fn check(&self, run: &RunInfo) -> Result<RunEnd> {
        let RunInfo { trial, candidate, cancel, .. } = run;
        let options = self.checker.options;
        let base = candidate.base.tree;
        let tree = candidate.tip.tree;
        if options.command.is_none() && trust::removes_last_check(self.inputs, base, tree)? {
            let reason = "it has no check left, so nothing could land after it".to_owned();
            let checks = vec![self.checker.policy_failure(reason)?];
            return Ok(RunEnd { failure: self.failure_among(&checks, TrialStage::Guards), checks });
        }
        let brought = trust::brought_checks(self.inputs, base, tree)?;
        let brought = if brought.is_empty() || options.command.is_some() {
            None
        } else {
            Some(Checker::new(self.workspace, self.inputs, brought, options)?)
        };

        let mut end = RunEnd { checks: Vec::new(), failure: None };
        let stages =
            [(TrialStage::Guards, CheckKind::Guard), (TrialStage::Suites, CheckKind::Suite)];
        for (stage, kind) in stages.into_iter().filter(|(stage, _)| *stage <= trial.stage) {
            let reuse = |check: &Check| {
                let must_run =
                    Purpose::Base { rerun: Some(check.name().to_owned()) } == trial.purpose;
                if check.kind() != kind {
                    return None;
                }
                Some(if must_run { Reuse::Nothing } else { Reuse::Passes })
            };
            for checker in [self.checker].into_iter().chain(&brought) {
                let mut checks = checker.check_all(reuse, &[candidate], cancel)?.concat();
                end.failure = self.failure_among(&checks, stage);
                if let Some(new_tests) = &self.new_tests {
                    new_tests.note_failures(&checks, tree);
                    if end.failure.is_none() {
                        end.failure = self.added_flake(new_tests, &mut checks, stage, run)?;
                    }
                }
                end.checks.extend(checks);
                if end.failure.is_some() {
                    return Ok(end);
                }
            }
        }
        Ok(end)
    }

    fn failure_among(&self, checks: &[CheckResult], stage: TrialStage) -> Option<TrialFailure> {
        let first = |verdict| checks.iter().find(|check| check.verdict == verdict);
        let check = first(Verdict::Fail).or(first(Verdict::Unmeasured))?;
        let kind = match check.verdict {
            _ if self.checker.checks.iter().all(|it| it.check.name() != check.name) => {
                TrialFailureKind::FailsOwnCheck
            }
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
        run: &RunInfo,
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
