//! Gets the verdicts of checks on trees: from a store if they are there, or else from a runner.

mod ci;
mod history;
mod local;
mod missing_paths;
mod quarantine;
mod runner;
mod sandbox;
mod scope;
mod shared_passes;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::thread;

use parking_lot::{Condvar, Mutex};

use self::ci::CiRunner;
use self::history::LandingHistory;
use self::local::CheckContext;
pub(super) use self::local::LocalRunner;
pub(super) use self::runner::{CheckJob, Reuse};
use self::runner::{CheckRunner, LoggedRun};
use self::sandbox::SandboxRunner;
use self::shared_passes::SharedPasses;
use super::checkout_leaks::{self, CheckoutLeak, CheckoutLeakScan};
use super::{Inputs, Policy, Workspace};
use crate::check::{Environment, RunResult, Sandbox};
use crate::config::{
    Check, CheckKind, CheckTable, CiCheck, FILE_NAME, LocalCheck, SandboxTable, VariableName,
};
use crate::events::{Note, Stage};
use crate::git::Refs;
use crate::memo::Memo;
use crate::model::blame::{self, Against};
use crate::model::{
    Candidate, CheckResult, Conditions, Findings, Measurement, PolicyUsed, TestSummary, Tip,
    TreeId, Verdict, redact,
};
use crate::process::{Cancel, signals};
use crate::store::{State, StoredVerdict, VerdictFolder, VerdictSource, VerdictStore};
use crate::{Error, Result, TreeError};

/// What the user said about how checks are run.
#[derive(Clone, Debug)]
pub struct CheckOptions {
    /// A `-- COMMAND`, which takes the place of the policy's checks.
    pub command: Option<CheckTable>,
    pub pass_env: Vec<VariableName>,
    pub rerun: bool,
    pub jobs: NonZeroUsize,
    /// Checks run in the sandbox, even if the policy does not ask for that.
    pub sandbox: bool,
    /// The SSH private key with which new passes are signed and shared.
    pub signing_key: Option<PathBuf>,
}

/// Runs a fixed list of checks on any candidates.
pub(super) struct Checker<'a> {
    pub checks: Vec<RunnableCheck<'a>>,
    pub context: Arc<CheckContext<'a>>,
    pub options: &'a CheckOptions,
    /// The verdicts that later runs may reuse.
    verdicts: Box<dyn VerdictStore>,
    verdicts_of_run: Box<dyn VerdictStore>,
    /// The passes on the remote, if a check shares them.
    shared_passes: Option<Box<dyn VerdictStore + 'a>>,
    pub base: Tip,
    /// How many checks are running, and a signal for when one has ended.
    running: (Mutex<usize>, Condvar),
}

/// A check, and the way in which it is run.
pub(super) struct RunnableCheck<'a> {
    pub check: Check,
    runner: Box<dyn CheckRunner + 'a>,
    /// If the check has `paths`, this runs it without them.
    unscoped: Option<Box<dyn CheckRunner + 'a>>,
}

impl CheckOptions {
    /// The command, or else the policy's checks of `kind`. With no kind, those are all of its checks.
    pub(super) fn choose(&self, policy: &Policy, kind: Option<CheckKind>) -> Result<Vec<Check>> {
        let configured = kind.map_or(policy.config.all_checks(), |kind| policy.config.checks(kind));
        let kind = kind.unwrap_or(CheckKind::Suite);
        if let Some(table) = self.command.clone() {
            let name = "command".to_owned();
            return Ok(vec![Check::Local(Box::new(LocalCheck { name, kind, table }))]);
        } else if !configured.is_empty() {
            return Ok(configured);
        }
        let table = format!("[{kind}.NAME]");
        let (cause, remedy) = match policy.label() {
            Some(file) => {
                (format!("{file} has no {table}"), format!("add a {table} with `run = \"…\"`"))
            }
            None => (
                format!("the base has no {FILE_NAME}"),
                format!("have `landgate init` write a {table}"),
            ),
        };
        Err(Error::config(
            format!("there is no {kind} to run: {cause}"),
            format!("give a command after `--`, as in `-- make test`, or {remedy}"),
        ))
    }
}

/// Makes a sandbox that keeps the repository, the state of all repositories and `key` from checks.
pub(super) fn sandbox_for(
    workspace: &Workspace<'_>,
    table: SandboxTable,
    environment: &Environment,
    key: Option<&PathBuf>,
) -> Result<Sandbox> {
    let Workspace { user, state, .. } = workspace;
    let mut private = Vec::from_iter(user.folders().map(PathBuf::from).chain(key.cloned()));
    private.extend(user.checkouts()?.into_iter().map(|(folder, _)| folder));
    private.extend(State::home().into_iter().chain([state.root.clone(), state.slots.clone()]));
    Ok(Sandbox::new(table, environment, private))
}

/// Returns the variables of checks, and with them the secrets that landgate itself holds, to be masked.
fn environment_for(inputs: &Inputs<'_>, options: &CheckOptions) -> Environment {
    let Inputs { policy, remotes, forge, .. } = inputs;
    let mut environment =
        Environment::new(std::env::vars_os(), &policy.config.env, &options.pass_env);
    let url = remotes.main.as_deref().and_then(|name| remotes.user.configured_url(name));
    let password = url.as_deref().and_then(redact::password_in);
    for secret in forge.token_in_use().into_iter().chain(password) {
        environment.mask_also(secret.as_bytes());
    }
    environment
}

/// Closes the ways from `checks` into the user's checkout, and warns of those that stay open.
fn keep_from_checkout(
    environment: &mut Environment,
    checks: &[&LocalCheck],
    Workspace { user, observer, .. }: &Workspace<'_>,
) {
    for folder in checkout_leaks::keep_off_path(environment, user) {
        observer.note(Note::TakenOffPath(&folder));
    }
    let scan = CheckoutLeakScan { user, environment, checks };
    for CheckoutLeak { cause, remedy } in &scan.leaks() {
        observer.note(Note::CheckoutReachable { cause, remedy });
    }
    if let Some(path) = scan.python_path() {
        environment.set_unless_given("PYTHONPATH", path);
    }
}

impl<'a> Checker<'a> {
    pub fn new(
        workspace: &'a Workspace<'a>,
        inputs: &'a Inputs<'a>,
        checks: Vec<Check>,
        options: &'a CheckOptions,
    ) -> Result<Self> {
        let Workspace { user, state, scratch, run, observer, .. } = workspace;
        let Inputs { base, policy, remotes, .. } = inputs;
        let local: Vec<&LocalCheck> = checks.iter().filter_map(Check::local).collect();
        let needs_tags = local.iter().any(|check| check.table.history);
        let mut environment = environment_for(inputs, options);
        let table = policy.config.sandbox.clone().or(options.sandbox.then(SandboxTable::default));
        let key = options.signing_key.as_ref();
        let sandbox = match table {
            Some(table) if !local.is_empty() => {
                Some(sandbox_for(workspace, table, &environment, key)?)
            }
            _ => None,
        };
        if let Some(sandbox) = &sandbox {
            environment = environment.in_sandbox(&sandbox.home);
        } else if !local.is_empty() {
            keep_from_checkout(&mut environment, &local, workspace);
        }
        let shared_passes =
            SharedPasses::open(workspace, inputs, &local, options, sandbox.is_some())?;
        let context = Arc::new(CheckContext {
            state,
            run,
            scratch,
            observer: *observer,
            tags: if needs_tags { remotes.tags(base)? } else { Refs::new() },
            base_names: history::usual_names(base),
            history: LandingHistory::new(inputs),
            sources: remotes.sources(base)?,
            secrets: environment.secrets(),
            environment,
            sandbox: sandbox.map(Arc::new),
            ruling: policy.config.all_checks(),
            visible_parts: Memo::default(),
        });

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

        let local_runner = |check: &LocalCheck| -> Box<dyn CheckRunner> {
            let local = LocalRunner { context: context.clone(), check: check.clone() };
            let Some(sandbox) = context.sandbox.clone() else { return Box::new(local) };
            let is_ruling = context.ruling.iter().any(|it| it.name() == check.name);
            Box::new(SandboxRunner {
                is_from_change: !is_ruling && options.command.is_none(),
                signs: key.is_some() && check.table.share,
                local,
                sandbox,
            })
        };
        let runnable = |check: Check| {
            let mut unscoped = None;
            let runner: Box<dyn CheckRunner> = match &check {
                Check::Local(local) => {
                    if local.is_scoped() {
                        unscoped = Some(local_runner(&local.on_whole_tree()));
                    }
                    local_runner(local)
                }
                Check::Ci(ci) => Box::new(CiRunner::new(inputs, run, CiCheck::clone(ci))),
            };
            RunnableCheck { check, runner, unscoped }
        };
        Ok(Self {
            checks: checks.into_iter().map(runnable).collect(),
            context,
            options,
            verdicts: Box::new(VerdictFolder::of_repository(state)),
            verdicts_of_run: Box::new(VerdictFolder::of_run(run)),
            shared_passes: shared_passes.map(|it| Box::new(it) as _),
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

    /// Runs the checks on `candidates`, and files each one's results under its last change.
    /// The checks that fail are run on the base too, so that a red base is not blamed on a change.
    pub fn check_and_blame(
        &self,
        mut findings: Findings,
        candidates: &[Candidate],
        against: Against,
    ) -> Result<Findings> {
        let all = &Vec::from_iter(candidates);
        let mut results = self.check(|_| true, Reuse::Verdicts, all)?;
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
            let _runner = self.take_runner(cancel)?;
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

    /// Waits until fewer than `jobs` checks are running, and counts as one until the guard is dropped.
    fn take_runner(&self, cancel: &Cancel) -> Result<impl Drop> {
        let (running, has_room) = &self.running;
        let mut count = running.lock();
        while cancel.check().map(|()| *count >= self.options.jobs.get())? {
            has_room.wait_for(&mut count, signals::TICK);
        }
        *count += 1;
        Ok(scopeguard::guard((), |()| {
            *running.lock() -= 1;
            has_room.notify_one();
        }))
    }

    /// Gets one verdict on exactly the job's tree, with the failures that `quarantine` lists excused.
    pub fn measure(&self, check: &RunnableCheck<'_>, job: &CheckJob<'_>) -> Result<CheckResult> {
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
        let result = match self.reuse_or_run(check, job) {
            Ok(result) => result,
            Err(TreeError::Unmeasured { reason, remedy, log }) => {
                let measurement = Measurement::Unmeasured { reason, remedy };
                CheckResult::new(check.check.name(), measurement, log.as_deref())
            }
            Err(TreeError::Fatal(error)) => return Err(error),
        };
        Ok(check.runner.annotate(result))
    }

    fn reuse_or_run(
        &self,
        RunnableCheck { check, runner, .. }: &RunnableCheck<'_>,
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
        let store = if key.outlives_run { &self.verdicts } else { &self.verdicts_of_run };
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
                stored.into_result(check.name(), source)
            }
            earlier => {
                let run = runner.run(job, &key)?;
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
        let LoggedRun { result, log, seconds, .. } = run;
        let RunResult { measurement, mut tests, peak_memory_bytes, flaky, is_narrowed } = result;
        if let Some(tests) = &mut tests {
            tests.retried_tests.clone_from(&tests.flaky_tests);
            if let Some(earlier) = earlier.and_then(|it| it.tests.as_ref()) {
                tests.compare_with(earlier);
            }
        }
        let tests = tests.map(|run| TestSummary::new(Arc::new(run), &Default::default()));
        let measured = CheckResult::new(name, measurement, Some(&log));
        let result =
            CheckResult { seconds, peak_memory_bytes, tests, narrowed: is_narrowed, ..measured };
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
        let result = self.measure(check, job)?;
        match (check.check.local(), &check.unscoped) {
            (Some(local), Some(unscoped)) if result.verdict != Verdict::Pass => {
                let scoped = LocalRunner { context: self.context.clone(), check: local.clone() };
                missing_paths::explain(result, &scoped, &**unscoped, job)
            }
            _ => Ok(result),
        }
    }

    /// A policy that does not load would stop every later run, so it fails the tree that brings it.
    fn check_policy_file(&self, candidate: &Candidate) -> Result<Option<CheckResult>> {
        let tree = candidate.tip.tree;
        let file_in = |tree| self.context.scratch.entry_at(tree, FILE_NAME.into());
        if file_in(tree)? == file_in(candidate.base.tree)? {
            return Ok(None);
        }
        self.context.observer.note(Note::PolicyEdited);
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
