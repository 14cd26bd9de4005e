//! Decides when a stored verdict stands in for a run, stores the new ones, and counts the flakes that they show.

use std::sync::Arc;

use super::local::CheckContext;
use super::options::CheckOptions;
use super::runner::{CheckJob, CheckRunner, LoggedRun, Reuse};
use super::shared_passes::SharedPasses;
use crate::check::RunResult;
use crate::config::{Check, CheckKind};
use crate::events::Note;
use crate::model::{CheckResult, TestSummary, Verdict};
use crate::store::{StoredVerdict, VerdictFolder, VerdictSource, VerdictStore};
use crate::{Result, TreeError};

/// The stores that one checker reads and writes.
pub(super) struct Verdicts<'a> {
    context: Arc<CheckContext<'a>>,
    options: &'a CheckOptions,
    /// The verdicts that later runs may reuse.
    of_repository: VerdictFolder,
    of_run: VerdictFolder,
    /// The passes on the remote, if a check shares them.
    shared_passes: Option<SharedPasses<'a>>,
}

impl<'a> Verdicts<'a> {
    pub fn new(
        context: Arc<CheckContext<'a>>,
        options: &'a CheckOptions,
        shared_passes: Option<SharedPasses<'a>>,
    ) -> Self {
        let of_repository = VerdictFolder::of_repository(context.state);
        let of_run = VerdictFolder::of_run(context.run);
        Self { context, options, of_repository, of_run, shared_passes }
    }

    /// Gets the verdict of `check` on the job's tree: from a store if that may be, or else from its `runner`.
    pub fn reuse_or_run(
        &self,
        check: &Check,
        runner: &dyn CheckRunner,
        job: &CheckJob<'_>,
    ) -> Result<CheckResult, TreeError> {
        let key = runner.key(job)?;
        let token = &self.context.run.token;
        let may_reuse = |stored: &StoredVerdict| {
            let is_ours = stored.run == *token;
            let is_excusable = stored.tests.as_ref().is_some_and(|tests| tests.is_excusable);
            (is_ours || !job.rerun)
                && match job.reuse {
                    Reuse::Nothing => false,
                    _ if stored.passed || is_excusable => true,
                    Reuse::Passes | Reuse::OwnPasses => false,
                    Reuse::Verdicts | Reuse::OwnVerdicts => is_ours || stored.is_settled_failure(),
                }
        };
        let store = if key.outlives_run { &self.of_repository } else { &self.of_run };
        let _reserved = store.reserve(&key.digest, job.cancel)?;
        let sharing = self.shared_passes.as_ref().zip(key.shared.as_ref());
        let wants_shared = !job.rerun && matches!(job.reuse, Reuse::Verdicts | Reuse::Passes);
        // Where this machine has seen the tree fail, another's pass would be a flaky one.
        let from_others = || match sharing {
            Some((passes, key)) if wants_shared => passes.look_up(key),
            _ => None,
        };
        let result = match store.look_up(&key.digest).or_else(from_others) {
            Some((stored, source)) if may_reuse(&stored) => {
                let signs = self.options.signing_key.is_some() && wants_shared;
                let is_own_pass = stored.passed && matches!(source, VerdictSource::Log(_));
                if signs
                    && sharing.is_some()
                    && is_own_pass
                    && stored.run != *token
                    && from_others().is_none()
                {
                    self.context.observer.note(Note::StoredPassNotShared(check.name()));
                }
                let is_from_this_run = stored.run == *token;
                CheckResult { is_from_this_run, ..stored.into_result(check.name(), source) }
            }
            earlier => {
                let mut turn = None;
                if check.kind() == CheckKind::Suite && check.local().is_some() {
                    turn = Some(self.context.take_turn(self.options.jobs, job.cancel)?);
                }
                job.cancel.note_work();
                let run = runner.run(job, &key)?;
                drop(turn);
                let earlier = earlier.map(|(stored, _)| stored);
                let log = run.log.clone();
                let may_sign = run.may_sign;
                let result = self.compare_runs(check.name(), run, earlier.as_ref())?;
                if result.passed().is_some() {
                    let verdict = StoredVerdict::new(&result, token, earlier.as_ref());
                    store.record(&key.digest, &verdict, &log)?;
                    match sharing {
                        _ if !may_sign => {}
                        Some(_) if job.candidate.changes().any(|it| it.is_uncommitted) => {
                            self.context.observer.note(Note::UncommittedPassNotShared);
                        }
                        Some((passes, key)) => passes.record(key, &verdict, &log)?,
                        None => {}
                    }
                }
                result
            }
        };
        if result.verdict == Verdict::Pass {
            runner.on_pass(job, &key)?;
        }
        Ok(result)
    }

    /// Makes the result of `run`. If an `earlier` run on the same tree went the other way, that is
    /// marked on it, and counted towards the check's flakiness.
    fn compare_runs(
        &self,
        name: &str,
        run: LoggedRun,
        earlier: Option<&StoredVerdict>,
    ) -> Result<CheckResult> {
        let LoggedRun { result, log, seconds, is_borrowed, .. } = run;
        let RunResult { measurement, mut tests, peak_memory_bytes, flaky, is_narrowed } = result;
        if let Some(tests) = &mut tests {
            tests.retried_tests.clone_from(&tests.flaky_tests);
            if let Some(earlier) = earlier.and_then(|it| it.tests.as_ref()) {
                tests.compare_with(earlier);
            }
        }
        let tests = tests.map(|run| TestSummary::new(Arc::new(run), &Default::default()));
        let measured = CheckResult::new(name, measurement, Some(&log));
        let result = CheckResult {
            seconds,
            peak_memory_bytes,
            tests,
            narrowed: is_narrowed,
            cached: is_borrowed,
            ..measured
        };
        let Some(passed) = result.passed() else { return Ok(result) };

        let was_flaky = earlier.is_some_and(|earlier| earlier.flaky);
        let is_new_flake = flaky || (!was_flaky && earlier.is_some_and(|it| it.passed != passed));
        if self.options.command.is_none() && (passed || is_new_flake) {
            self.context.state.update_flakiness(|flakiness| {
                if is_new_flake {
                    flakiness.add_flake(name, result.tests.as_ref().map_or(&[], |it| &it.flaky));
                }
                if passed {
                    flakiness.add_pass(name);
                }
            })?;
        }
        Ok(CheckResult { flaky: was_flaky || is_new_flake, ..result })
    }
}
