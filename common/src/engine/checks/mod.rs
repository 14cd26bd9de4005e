//! Runs a list of checks on many trees at once, and applies what the policy says of each: its `trusted`
//! files, its `quarantine` and its `paths`.

mod ci;
mod forks;
mod history;
mod isolation;
mod local;
mod missing_paths;
mod options;
mod quarantine;
mod resolver;
mod runner;
mod sandbox;
mod scope;
mod shared_passes;
mod verdicts;

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};
use std::thread;

use parking_lot::{Condvar, Mutex};

use self::ci::CiRunner;
use self::history::LandingHistory;
pub(super) use self::isolation::{sandbox_for, sandbox_problem};
use self::local::CheckContext;
pub(super) use self::local::LocalRunner;
pub use self::options::CheckOptions;
pub(super) use self::resolver::Resolver;
use self::runner::CheckRunner;
pub(super) use self::runner::{CheckJob, Reuse};
use self::sandbox::SandboxRunner;
pub(super) use self::scope::is_affected;
use self::shared_passes::SharedPasses;
use self::verdicts::Verdicts;
use super::{Inputs, Policy, Workspace};
use crate::check::{Environment, Sandbox};
use crate::config::{Check, CiCheck, Config, FILE_NAME, LocalCheck};
use crate::events::{Note, Stage};
use crate::git::Refs;
use crate::memo::Memo;
use crate::model::blame::{self, Against};
use crate::model::{
    Candidate, CheckResult, Conditions, Findings, Measurement, PolicyUsed, TestSummary, Tip,
    TreeId, Verdict,
};
use crate::process::{Cancel, signals};
use crate::{Result, TreeError};

const NO_SECRETS: &str =
    "a change from a fork gets no secret, so if the check needs one, ask a maintainer for a review";

/// Runs a fixed list of checks on any candidates.
pub(super) struct Checker<'a> {
    pub checks: Vec<RunnableCheck<'a>>,
    pub context: Arc<CheckContext<'a>>,
    pub options: &'a CheckOptions,
    verdicts: Verdicts<'a>,
    pub base: Tip,
    /// The checks that are running, each with its tree, and a signal for when one has ended.
    running: (Mutex<HashSet<(String, TreeId)>>, Condvar),
}

/// A check, and the way in which it is run.
pub(crate) struct RunnableCheck<'a> {
    pub check: Check,
    context: Arc<CheckContext<'a>>,
    runner: Box<dyn CheckRunner + 'a>,
    /// If the check has `paths`, this runs it without them.
    unscoped: Option<Box<dyn CheckRunner + 'a>>,
    /// The same check as a tree with an untrusted change gets it. That one has none of its own.
    for_untrusted: Option<Box<Self>>,
}

impl RunnableCheck<'_> {
    fn for_job(&self, job: &CheckJob<'_>) -> &Self {
        match &self.for_untrusted {
            Some(confined) if job.candidate.untrusted_change().is_some() => confined,
            _ => self,
        }
    }
}

impl<'a> Checker<'a> {
    /// Makes a checker for `checks` under the run's own policy.
    pub fn new(
        workspace: &'a Workspace<'a>,
        inputs: &'a Inputs<'a>,
        checks: Vec<Check>,
        options: &'a CheckOptions,
    ) -> Result<Self> {
        Self::under(workspace, inputs, checks, options, &inputs.policy.config)
    }

    /// The checks get the variables and the sandbox of `policy`, which a change may have brought.
    pub fn under(
        workspace: &'a Workspace<'a>,
        inputs: &'a Inputs<'a>,
        checks: Vec<Check>,
        options: &'a CheckOptions,
        policy: &Config,
    ) -> Result<Self> {
        let Workspace { user, state, scratch, run, observer, .. } = workspace;
        let Inputs { base, remotes, .. } = inputs;
        let local: Vec<&LocalCheck> = checks.iter().filter_map(Check::local).collect();
        let needs_tags = local.iter().any(|check| check.table.history);
        let (environment, sandbox) =
            isolation::prepare(workspace, inputs, &local, options, policy)?;
        let shared_passes =
            SharedPasses::open(workspace, inputs, &local, options, sandbox.is_some())?;
        let tags = if needs_tags { remotes.tags(base)? } else { Refs::new() };
        let sources = remotes.sources(base)?;
        let context_with = |environment: Environment, sandbox: Option<Sandbox>| {
            Arc::new(CheckContext {
                state,
                run,
                scratch,
                observer: *observer,
                tags: tags.clone(),
                base_names: history::usual_names(base),
                history: LandingHistory::new(inputs),
                sources: sources.clone(),
                forks: forks::Forks::new(&inputs.forge),
                secrets: environment.secrets(),
                environment,
                sandbox: sandbox.map(Arc::new),
                ruling: [inputs.policy.config.all_checks(), inputs.policy.config.resolvers()]
                    .concat(),
                visible_parts: Memo::default(),
            })
        };
        let confined = sandbox.as_ref().map(Sandbox::for_untrusted);
        let untrusted_context = context_with(environment.without_secrets(), confined);
        let context = context_with(environment, sandbox);

        for check in checks.iter().filter(|check| !check.trusted().is_empty()) {
            let files = scratch.files(base.tip.tree)?;
            for pattern in check.trusted().unmatched(files.keys()) {
                observer.note(Note::TrustedMissing { check: check.name(), pattern });
            }
        }
        for LocalCheck { name, table, .. } in local.iter().filter(|check| check.table.history) {
            if !table.paths.is_empty() || !table.incremental.is_empty() {
                observer.note(Note::HistoryReadsEverything(name));
            }
        }
        if let (Some(command), Some(folder)) = (&options.command, user.current_subfolder()) {
            let words = command.run.argv();
            let name = folder.to_string_lossy();
            // A command that names the folder was written to be run from the root.
            let paths = [format!("./{name}"), format!("{name}/"), format!("cd {name}")];
            let names_it = |word: &str| word == name || paths.iter().any(|it| word.contains(it));
            if !words.iter().any(|word| names_it(&word.to_string_lossy())) {
                observer.note(Note::CommandRunsAtRoot(&folder, &words));
            }
        }

        let local_runner =
            |check: &LocalCheck, context: &Arc<CheckContext<'a>>| -> Box<dyn CheckRunner> {
                let local = LocalRunner { context: context.clone(), check: check.clone() };
                let Some(sandbox) = context.sandbox.clone() else { return Box::new(local) };
                let is_ruling = context.ruling.iter().any(|it| it.name() == check.name);
                Box::new(SandboxRunner {
                    is_from_change: !is_ruling && options.command.is_none(),
                    signs: options.signing_key.is_some() && check.table.share,
                    local,
                    sandbox,
                })
            };
        let runnable = |check: Check, context: &Arc<CheckContext<'a>>| {
            let mut unscoped = None;
            let runner: Box<dyn CheckRunner> = match &check {
                Check::Local(local) => {
                    if local.is_scoped() {
                        unscoped = Some(local_runner(&local.on_whole_tree(), context));
                    }
                    local_runner(local, context)
                }
                Check::Ci(ci) => {
                    Box::new(CiRunner::new(inputs, context.clone(), CiCheck::clone(ci)))
                }
            };
            RunnableCheck { check, context: context.clone(), runner, unscoped, for_untrusted: None }
        };
        let in_both_ways = |check: Check| RunnableCheck {
            for_untrusted: Some(Box::new(runnable(check.clone(), &untrusted_context))),
            ..runnable(check, &context)
        };
        Ok(Self {
            checks: checks.into_iter().map(in_both_ways).collect(),
            verdicts: Verdicts::new(context.clone(), options, shared_passes),
            context,
            options,
            base: base.tip,
            running: Default::default(),
        })
    }

    /// Adds to `conditions` what the checks are given, and how they depart from the policy.
    pub fn describe(&self, conditions: Conditions) -> Conditions {
        let pass_env = self.options.pass_env.iter().map(|name| name.as_str().to_owned()).collect();
        let command = self.options.command.is_some();
        Conditions {
            policy: PolicyUsed { command, pass_env, ..conditions.policy },
            dropped_variables: self.context.environment.dropped.clone(),
            ..conditions
        }
    }

    /// Runs the checks on `candidates`, and places the blame for what fails.
    pub fn check_and_blame(
        &self,
        findings: Findings,
        candidates: &[Candidate],
        against: Against,
    ) -> Result<Findings> {
        let results = self.check(|_| true, Reuse::Verdicts, &Vec::from_iter(candidates))?;
        self.blame(findings, candidates, results, against)
    }

    /// Files the `results` of each candidate under its last change. The checks that fail are run on the base
    /// too, so that a red base is not blamed on a change.
    pub fn blame(
        &self,
        mut findings: Findings,
        candidates: &[Candidate],
        mut results: Vec<Vec<CheckResult>>,
        against: Against,
    ) -> Result<Findings> {
        let all = &Vec::from_iter(candidates);
        let has_failed = |check: &Check| {
            results
                .iter()
                .flatten()
                .any(|it| it.name == check.name() && it.verdict == Verdict::Fail)
        };
        let base_checks =
            self.check(has_failed, Reuse::OwnVerdicts, &[&Candidate::base(self.base)])?;
        let base_checks = base_checks.concat();
        // If the fault is this machine's, the first step without a shared pass would get the blame.
        let fails_on_base =
            |name| base_checks.iter().any(|it| it.name == name && it.verdict == Verdict::Fail);
        if results.iter().flatten().any(|it| it.signed_by.is_some() && fails_on_base(&*it.name)) {
            results = self.check(|_| true, Reuse::OwnVerdicts, all)?;
        }
        let mut changes = findings.changes.iter_mut();
        for (candidate, checks) in candidates.iter().zip(results) {
            let last = candidate.changes().next();
            if let Some(result) = changes.find(|result| Some(&result.change) == last) {
                result.checks = checks;
            }
        }
        Ok(blame::assign(Findings { base_checks, ..findings }, against))
    }

    /// Runs the `wanted` checks on each candidate, and reuses what verdicts it may.
    fn check(
        &self,
        wanted: impl Fn(&Check) -> bool,
        reuse: Reuse,
        candidates: &[&Candidate],
    ) -> Result<Vec<Vec<CheckResult>>> {
        let total = candidates.len() * self.checks.iter().filter(|it| wanted(&it.check)).count();
        if total > 0 {
            self.context.observer.stage(Stage::Checking(candidates), total);
        }
        self.check_all(|check| wanted(check).then_some(reuse), candidates, &Cancel::default())
    }

    /// Runs checks on each candidate. `reuse` says what may stand in for a check's run, or is `None` for
    /// a check that is not wanted. However many threads call this, at most `jobs` checks run at once.
    pub fn check_all(
        &self,
        reuse: impl Fn(&Check) -> Option<Reuse>,
        candidates: &[&Candidate],
        cancel: &Cancel,
    ) -> Result<Vec<Vec<CheckResult>>> {
        let checks: Vec<_> =
            self.checks.iter().filter_map(|it| Some((it, reuse(&it.check)?))).collect();
        let mut results = vec![OnceLock::new(); candidates.len() * checks.len()];
        let turns = Mutex::new(0..results.len());
        let first_error = OnceLock::new();
        let run = |turn: usize| {
            let (candidate, (check, reuse)) =
                (candidates[turn / checks.len()], checks[turn % checks.len()]);
            let tree = candidate.tip.tree;
            let rerun = self.options.rerun;
            let _runner = self.take_runner((check.check.name().to_owned(), tree), cancel)?;
            self.check_with_trusted(check, &CheckJob { candidate, tree, rerun, reuse, cancel })
        };
        let work = || {
            while let Some(turn) = { turns.lock().next() } {
                match run(turn) {
                    Ok(result) => _ = results[turn].set(result),
                    // An error ends the whole run, so the other checks need not finish.
                    Err(error) => {
                        if first_error.set(error).is_ok() {
                            cancel.cancel();
                        }
                        return;
                    }
                }
                self.context.observer.advance(1);
            }
        };
        thread::scope(|scope| {
            // Where the system has no more threads to give, those that did start do the work.
            for _ in 1..self.options.jobs.get().min(results.len()) {
                _ = thread::Builder::new().spawn_scoped(scope, work);
            }
            work();
        });
        first_error.into_inner().map_or(Ok(()), Err)?;

        let mut results = results.iter_mut().filter_map(OnceLock::take);
        let of_candidate = |candidate: &&Candidate| {
            let broken_policy = self.check_policy_file(candidate)?;
            Ok(results.by_ref().take(checks.len()).chain(broken_policy).collect())
        };
        candidates.iter().map(of_candidate).collect()
    }

    /// Waits until fewer than `jobs` checks are running, and counts as one until the guard is dropped. Several
    /// lanes may want one guard on one tree, and only the first of them needs a runner for long.
    fn take_runner(&self, work: (String, TreeId), cancel: &Cancel) -> Result<impl Drop> {
        let (running, has_room) = &self.running;
        let mut all = running.lock();
        loop {
            cancel.check()?;
            if all.len() < self.options.jobs.get() && !all.contains(&work) {
                break;
            }
            has_room.wait_for(&mut all, signals::TICK);
        }
        all.insert(work.clone());
        Ok(scopeguard::guard(work, |work| {
            running.lock().remove(&work);
            has_room.notify_all();
        }))
    }

    /// Gets one verdict on exactly the job's tree, with the failures that `quarantine` lists excused.
    pub fn measure(&self, check: &RunnableCheck<'_>, job: &CheckJob<'_>) -> Result<CheckResult> {
        let check = check.for_job(job);
        let result = self.measure_as_it_is(check, job)?;
        let Some(TestSummary { run, .. }) = &result.tests else { return Ok(result) };
        for (id, fits) in &run.ambiguous {
            self.context.observer.note(Note::QuarantineAmbiguous { check: &result.name, id, fits });
        }
        if !run.is_excusable {
            return Ok(result);
        }

        // A run that broke off may have failed only a listed test before it did.
        let base = &Candidate::base(job.candidate.base);
        let on_base =
            CheckJob { candidate: base, tree: base.tip.tree, reuse: Reuse::OwnPasses, ..*job };
        let scratch = self.context.scratch;
        // They are compared with ids, which are masked.
        let removed_lines = || {
            let lines = scratch.added_lines(&scratch.delta(job.tree, base.tip.tree)?)?;
            Ok(self.context.secrets.mask(&lines))
        };
        let was_cached = result.cached;
        let result =
            quarantine::excuse(result, self.measure_as_it_is(check, &on_base)?, removed_lines)?;
        if result.verdict == Verdict::Fail && was_cached {
            return self.measure(check, &CheckJob { reuse: Reuse::Nothing, ..*job });
        }
        Ok(result)
    }

    fn measure_as_it_is(
        &self,
        check: &RunnableCheck<'_>,
        job: &CheckJob<'_>,
    ) -> Result<CheckResult> {
        if let Some(refusal) = self.refusal_to_run(check, job) {
            return Ok(CheckResult::new(check.check.name(), refusal, None));
        }
        let result = match self.verdicts.reuse_or_run(&check.check, &*check.runner, job) {
            Ok(result) => result,
            Err(TreeError::Unmeasured { reason, remedy, log }) => {
                let measurement = Measurement::Unmeasured { reason, remedy };
                CheckResult::new(check.check.name(), measurement, log.as_deref())
            }
            Err(TreeError::Fatal(error)) => return Err(error),
        };
        let mut result = check.runner.annotate(result);
        result.excerpt = self.context.excerpt(&result);
        if result.verdict != Verdict::Pass
            && self.context.environment.gives_secrets()
            && !check.context.environment.gives_secrets()
        {
            let remedy = result.remedy.as_deref().unwrap_or("push a fix");
            result.remedy = Some(format!("{NO_SECRETS}. Otherwise: {remedy}"));
        }
        Ok(result)
    }

    /// Keeps an untrusted change from where it could read this process's token, or the CI's secrets.
    fn refusal_to_run(&self, check: &RunnableCheck<'_>, job: &CheckJob<'_>) -> Option<Measurement> {
        let label = job.candidate.untrusted_change().filter(|_| !self.options.trust)?.label();
        let (place, first) = match check.check {
            Check::Local(_) if self.context.sandbox.is_some() => return None,
            Check::Local(_) => ("outside the sandbox", "add --sandbox; or "),
            Check::Ci(_) => ("on the CI", ""),
        };
        Some(Measurement::unmeasured(
            format!(
                "not run {place}, since {label} comes from a fork, and no writer has approved its present head"
            ),
            format!("{first}read it with `landgate landing-diff --patch`, and then add --trust"),
        ))
    }

    /// A change must pass with the base's `trusted` files. If it edits them it must pass with its own
    /// as well, since those will check every later change.
    fn check_with_trusted(
        &self,
        check: &RunnableCheck<'_>,
        job: &CheckJob<'_>,
    ) -> Result<CheckResult> {
        let CheckContext { scratch, run, observer, .. } = *self.context;
        let trusted = check.check.trusted();
        let Some((paths, restored)) = scope::restore_trusted(
            trusted,
            job.candidate.base.tree,
            job.tree,
            scratch,
            &run.folder,
        )?
        else {
            return self.measure_and_explain(check, job);
        };
        observer.note(Note::TrustedEdited { check: check.check.name(), paths: &paths });
        let measure = |tree: TreeId, whose: &str| -> Result<CheckResult> {
            let result = self.measure_and_explain(check, &CheckJob { tree, ..*job })?;
            let reason = result.reason.map(|it| format!("{it} with the {whose} trusted files"));
            Ok(CheckResult { reason, ..result })
        };
        let with_bases = measure(restored, "base's")?;
        if with_bases.verdict != Verdict::Pass {
            return Ok(with_bases);
        }
        let own = measure(job.tree, "edited")?;
        let cached = own.cached && with_bases.cached;
        let flaky = own.flaky || with_bases.flaky;
        let signed_by = own.signed_by.clone().or(with_bases.signed_by);
        Ok(CheckResult { cached, flaky, signed_by, ..own })
    }

    fn measure_and_explain(
        &self,
        check: &RunnableCheck<'_>,
        job: &CheckJob<'_>,
    ) -> Result<CheckResult> {
        let check = check.for_job(job);
        let result = self.measure(check, job)?;
        if self.refusal_to_run(check, job).is_some() {
            return Ok(result);
        }
        match (check.check.local(), &check.unscoped) {
            (Some(local), Some(unscoped)) if result.verdict != Verdict::Pass => {
                let scoped = LocalRunner { context: check.context.clone(), check: local.clone() };
                missing_paths::explain(result, &scoped, &**unscoped, job)
            }
            _ => Ok(result),
        }
    }

    /// A policy that does not load would stop every later run, so it fails the tree that brings it.
    fn check_policy_file(&self, candidate: &Candidate) -> Result<Option<CheckResult>> {
        let tree = candidate.tip.tree;
        let file_in = |tree| self.context.scratch.entry_at(tree, FILE_NAME.into());
        let of_base = file_in(candidate.base.tree)?;
        if file_in(tree)? == of_base {
            return Ok(None);
        } else if of_base.is_some() {
            self.context.observer.note(Note::PolicyEdited);
        }
        let Some(Err(error)) = Policy::of_tree(self.context.scratch, tree, "it")? else {
            return Ok(None);
        };
        self.policy_failure(error.message).map(Some)
    }

    /// The result that fails a tree for what its policy says.
    pub fn policy_failure(&self, reason: String) -> Result<CheckResult> {
        let mut log = self.context.new_log(FILE_NAME)?;
        log.note(&reason)?;
        Ok(CheckResult::new(FILE_NAME, Measurement::Fail { reason }, Some(&log.finish()?)))
    }
}
