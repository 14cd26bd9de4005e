//! Runs a check on this machine, in a reusable checkout and with an allow-listed environment.

use std::env::consts::{ARCH, OS};
use std::fs;
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bstr::ByteSlice;

use super::forks::Forks;
use super::history::LandingHistory;
use super::runner::{CheckJob, CheckRunner, LoggedRun, Reuse, VerdictKey};
use super::scope::{self, Scope};
use crate::check::{
    Confinement, Environment, Folders, Log, RunContext, RunResult, Sandbox, Secrets, excerpt,
};
use crate::config::{Check, CheckTable, LocalCheck, Program};
use crate::error::InState;
use crate::events::{Detail, Note};
use crate::git::{
    Checkout, Common, Content, Filled, NewCommit, Refs, Scratch, Sources, TouchedFiles,
};
use crate::memo::Memo;
use crate::model::{
    Candidate, CheckResult, Delta, Measurement, PathSet, TreeId, Verdict, key, redact,
    shared_failures,
};
use crate::process::{Cancel, Marker};
use crate::store::{Run, Slot, State, Turn};
use crate::{Error, ErrorKind, Observer, Result, TreeError};

/// Nothing that another version of landgate measured or built is reused.
pub(super) const VERSION: &str = env!("CARGO_PKG_VERSION");

/// After waiting this long for its turn, a suite says why it has not begun.
const LONG_WAIT: Duration = Duration::from_secs(10);

/// What the checks of one run share: the state folder, the scratch repository and the environment.
pub(crate) struct CheckContext<'a> {
    pub state: &'a State,
    pub run: &'a Run,
    pub scratch: &'a Scratch,
    pub observer: &'a dyn Observer,
    pub sources: Sources<'a>,
    pub forks: Forks<'a>,
    /// The tags that a check with `history` sees.
    pub tags: Refs,
    /// The refs under which it finds the base.
    pub base_names: Vec<String>,
    pub history: LandingHistory<'a>,
    pub environment: Environment,
    pub secrets: Secrets,
    /// If there is one, every command of a check is started in it.
    pub sandbox: Option<Arc<Sandbox>>,
    /// The checks of the policy that rules this run.
    pub ruling: Vec<Check>,
    /// Maps a tree and a check's name to the part of the tree that the check sees.
    pub visible_parts: Memo<(TreeId, String), TreeId>,
}

/// The runner that starts a check's `run` command on this machine.
pub(crate) struct LocalRunner<'a> {
    pub context: Arc<CheckContext<'a>>,
    pub check: LocalCheck,
}

impl CheckContext<'_> {
    pub fn new_log(&self, check: &str) -> Result<Log> {
        Log::create(&self.run.new_log(check), self.secrets.clone())
    }

    /// Returns the part of `tree` that the verdict of `check` depends on.
    pub fn inputs(&self, check: &Check, tree: TreeId) -> Result<TreeId> {
        self.visible_part(Scope::of(check), tree)
    }

    /// Whether the `edits` between two trees may alter the inputs of `check`.
    pub fn may_affect(
        &self,
        check: &Check,
        before: TreeId,
        after: TreeId,
        edits: &Delta,
    ) -> Result<bool> {
        let Some(scope) = Scope::of(check) else { return Ok(true) };
        let part = self.inputs(check, before)?;
        // A check sees the whole tree while one of its patterns matches nothing.
        let sees_everything = part == before;
        let is_touched = sees_everything || scope.is_touched(before, edits, self.scratch)?;
        Ok(is_touched && part != self.inputs(check, after)?)
    }

    fn visible_part(&self, scope: Option<Scope<'_>>, tree: TreeId) -> Result<TreeId> {
        let Some(scope) = scope else { return Ok(tree) };
        let filter = || scope::visible_part(&scope, tree, self.scratch, self.observer);
        self.visible_parts.get((tree, scope.check.to_owned()), filter)
    }

    /// Chooses what to show of the log of `result`. A log that cannot be read is not quoted.
    pub fn excerpt(&self, result: &CheckResult) -> Vec<String> {
        let has_timed_out = result.reason.as_ref().is_some_and(|it| it.contains("timed out"));
        let lines = match (&result.log, result.verdict) {
            (None, _) | (_, Verdict::Pass) => return Vec::new(),
            (Some(log), _) if has_timed_out => excerpt::last_lines(log.as_ref()),
            (Some(log), _) => excerpt::around_first_failure(log.as_ref()),
        };
        let tidy = |line: &String| redact::urls(&self.state.without_checkout_folders(line));
        lines.unwrap_or_default().iter().map(tidy).collect()
    }

    /// Waits until a suite may run beside those of all other processes in this repository.
    pub fn take_turn(&self, jobs: NonZeroUsize, cancel: &Cancel) -> Result<Turn> {
        let began = Instant::now();
        let mut has_told = false;
        self.state.take_turn(jobs, cancel, || {
            if began.elapsed() > LONG_WAIT && !std::mem::replace(&mut has_told, true) {
                self.observer.note(Note::WaitingForOtherSuites);
            }
        })
    }

    /// Checks `candidate` out in `folder`, as a repository that does not need the state folder.
    pub fn export(&self, candidate: &Candidate, history: bool, folder: &Path) -> Result<()> {
        let warm = &PathSet::default();
        let content = self.content(candidate, candidate.tip.tree, history, warm)?;
        let indexes = self.run.folder.join("kept");
        let marker = &Marker::of(&self.run.folder);
        let checkout =
            Checkout { folder: folder.to_owned(), indexes, marker, touched: TouchedFiles::Rewrite };
        Ok(checkout.fill_standalone(&self.forks.added_to(&self.sources, candidate)?, &content)?)
    }

    /// What a check finds checked out when it runs on `tree`, which stands for `candidate`.
    fn content<'s>(
        &'s self,
        candidate: &Candidate,
        tree: TreeId,
        history: bool,
        warm: &'s PathSet,
    ) -> Result<Content<'s>, TreeError> {
        let scratch = self.scratch;
        if !history {
            // A commit that is made from the tree alone is what lets a verdict be stored by tree.
            let tip = scratch.write_commit(NewCommit::new(tree, &[]))?;
            return Ok(Content { tip, refs: Refs::new(), warm });
        }
        let mut tip = self.history.tip(candidate)?;
        scratch.require_files_since(candidate.base.commit, tip.commit)?;
        if tree != tip.tree {
            let landed = scratch.commit(tip.commit)?;
            tip = scratch.write_commit(NewCommit::new(tree, &landed.parents).copying(&landed))?;
        }
        let mut refs = self.tags.clone();
        refs.extend(
            self.base_names.iter().map(|name| (name.clone(), candidate.base.commit.into())),
        );
        Ok(Content { tip, refs, warm })
    }
}

impl CheckRunner for LocalRunner<'_> {
    fn key(&self, job: &CheckJob<'_>) -> Result<VerdictKey, TreeError> {
        let Self { context, check } = self;
        let table = serde_json::to_vec(&check.table).expect("a check's table is plain data");
        let toolchain = self.toolchain_output(job)?;
        let conditions_with = |variables: String| {
            let mut conditions = key()
                .with_all([VERSION, OS, ARCH])
                .with(&table)
                .with(check.timeout().as_nanos().to_le_bytes())
                .with(variables)
                .with(&toolchain);
            if let Some(sandbox) = &context.sandbox {
                let table = serde_json::to_vec(&sandbox.table).expect("the table is plain data");
                conditions = conditions.with(table).with([u8::from(self.setup_has_network())]);
                // Where a check has no network, it makes no difference which one it would get.
                if sandbox.is_for_untrusted()
                    && (sandbox.table.network || check.table.setup.is_some())
                {
                    conditions = conditions.with("untrusted");
                }
            }
            conditions
        };

        let mut input = key().with(self.visible_part(job.tree)?);
        if check.table.history {
            let tags = context.tags.iter().flat_map(|(name, id)| [name.as_bytes(), id.as_ref()]);
            let commits = [job.candidate.base, context.history.tip(job.candidate)?];
            input = input.with_all(commits.map(|tip| tip.commit)).with_all(tags);
            input = input.with_all(&context.base_names);
        }
        let conditions = conditions_with(context.environment.digest());
        let input = input.finish();
        let anywhere = || conditions_with(context.environment.digest_of_chosen());
        Ok(VerdictKey {
            digest: conditions.clone().with(&input).finish(),
            conditions: conditions.finish(),
            shared: check.table.share.then(|| anywhere().with(&input).finish()),
            // Nobody has said what a command on the command line depends on.
            outlives_run: self.is_in_policy(),
        })
    }

    fn run(&self, job: &CheckJob<'_>, key: &VerdictKey) -> Result<LoggedRun, TreeError> {
        let context = &self.context;
        let check = self.check.name.as_str();
        let slot = self.take_slot(job)?;
        let candidate = job.candidate;
        let folder = &slot.tree();
        context.observer.detail(Detail::CheckStarted { check, candidate, folder });
        let run = self.run_with_retries(&slot, job, key, &|_| true, &|| self.fill(&slot, job));
        // A run that fails only in quarantined tests may have broken off, so it warms nothing.
        if run.as_ref().is_ok_and(|run| run.result.measurement == Measurement::Pass)
            && let Err(error) = slot.save(&self.check.table.warm)
        {
            context.observer.note(Note::WarmPathsNotSaved(&error));
        }
        if context.environment.gives_secrets() {
            // The check may have written a secret to a file such as `.npmrc`. Failing to remove that
            // alters no verdict, and the slot is then emptied.
            _ = self.fill(&slot, job);
        }
        run
    }

    fn on_pass(&self, job: &CheckJob<'_>, key: &VerdictKey) -> Result<()> {
        if !self.is_incremental() {
            return Ok(());
        }
        self.context.state.last_results(&key.conditions)?.passed_on(job.tree)
    }
}

impl LocalRunner<'_> {
    /// Returns the part of `tree` that the check finds in its checkout.
    pub(super) fn visible_part(&self, tree: TreeId) -> Result<TreeId> {
        self.context.visible_part(Scope::of_local(&self.check), tree)
    }

    /// Makes `slot` hold the job's tree, and nothing else but the warm paths of the last pass.
    pub fn fill(&self, slot: &Slot, job: &CheckJob<'_>) -> Result<(), TreeError> {
        self.fill_keeping(slot, job, &self.check.table.warm)
    }

    pub(super) fn fill_keeping(
        &self,
        slot: &Slot,
        job: &CheckJob<'_>,
        warm: &PathSet,
    ) -> Result<(), TreeError> {
        let fill = || {
            slot.reset(warm)?;
            self.check_out(slot, job, warm, TouchedFiles::Rewrite).map(drop)
        };
        match fill() {
            // The last check may have left the slot in any state.
            Err(TreeError::Fatal(Error {
                kind: ErrorKind::Scratch | ErrorKind::State, ..
            })) => {
                slot.empty()?;
                fill()
            }
            result => result,
        }
    }

    /// Makes the slot's checkout hold the job's tree, and nothing else but its `warm` paths.
    pub(super) fn check_out(
        &self,
        slot: &Slot,
        job: &CheckJob<'_>,
        warm: &PathSet,
        touched: TouchedFiles,
    ) -> Result<Filled, TreeError> {
        let tree = self.visible_part(job.tree)?;
        let content = self.context.content(job.candidate, tree, self.check.table.history, warm)?;
        let folder = slot.tree();
        let indexes = slot.indexes();
        let marker = &slot.marker;
        let checkout = Checkout { folder, indexes, marker, touched };
        let sources = self.context.forks.added_to(&self.context.sources, job.candidate)?;
        let filled = checkout.fill(&sources, &content)?;
        if self.context.sandbox.is_some() {
            let scratch = self.context.scratch;
            let base = job.candidate.base;
            let content = if self.check.table.history {
                base
            } else {
                scratch.write_commit(NewCommit::new(self.visible_part(base.tree)?, &[]))?
            };
            let common = Common { base: base.commit, content };
            checkout.withhold_other_objects(&filled, common, &slot.objects(), scratch)?;
        }
        slot.secrets_are_gone()?;
        Ok(filled)
    }

    /// Runs the check once in a slot that has been filled. `changed` is for `LANDGATE_CHANGED`.
    pub fn run_once(
        &self,
        slot: &Slot,
        job: &CheckJob<'_>,
        environment: &Environment,
        changed: Option<&[u8]>,
        log: &mut Log,
    ) -> Result<RunResult> {
        let context = &self.context;
        let list = slot.changed_list();
        changed.map_or(Ok(()), |changed| fs::write(&list, changed)).in_state(&list)?;
        let changed = changed.map(|_| list);
        let run = RunContext { environment, changed, ..self.run_context(slot, job)? };
        if environment.gives_secrets() {
            slot.may_get_secrets()?;
        }
        let result = run.measure(&self.check, log)?;
        context.run.record(|attempt| attempt.update_peak_memory(result.peak_memory_bytes))?;
        // A check that could not read an object has said nothing about the tree.
        let candidate = job.candidate;
        let heads = Vec::from_iter(candidate.changes().map(|change| change.head));
        context.scratch.require_objects(candidate.base.commit, candidate.tip.commit, &heads)?;
        Ok(result)
    }

    /// Runs the check, and again after a `refill` while it fails and has `retries` left. It is told
    /// what has changed since the tree of its last pass, if `may_narrow` allows that tree.
    pub(super) fn run_with_retries(
        &self,
        slot: &Slot,
        job: &CheckJob<'_>,
        key: &VerdictKey,
        may_narrow: &dyn Fn(TreeId) -> bool,
        refill: &dyn Fn() -> Result<(), TreeError>,
    ) -> Result<LoggedRun, TreeError> {
        let context = &self.context;
        let table = &self.check.table;
        let last = context.state.last_results(&key.conditions)?;
        let mut changed = None;
        if self.is_incremental()
            && let Some(passed) = last.last_pass()
            && may_narrow(passed)
        {
            changed = self.changed(passed, job);
        }
        let once = |log: &mut Log| -> Result<RunResult> {
            let mut result =
                self.run_once(slot, job, &context.environment, changed.as_deref(), log)?;
            // Failures are compared with the last run that had any, even if the base passed since.
            if let Some(tests) = result.tests.as_mut().filter(|tests| !tests.failures.is_empty()) {
                let before = last.swap_failures(&tests.failures)?;
                tests.harness = shared_failures(&tests.failures, &before);
            }
            Ok(result)
        };
        LoggedRun::of(context.new_log(&self.check.name)?, |log| {
            let mut result = once(log)?;
            for retry in 1..=table.retries {
                let Measurement::Fail { reason } = &result.measurement else { break };
                log.note(&format!("{reason}; retry {retry} of {}", table.retries))?;
                refill()?;
                let mut again = once(log)?;
                if let (Some(tests), Some(earlier)) = (&mut again.tests, &result.tests) {
                    tests.compare_with(earlier);
                }
                let peak_memory_bytes = result.peak_memory_bytes.max(again.peak_memory_bytes);
                result = match again.measurement {
                    Measurement::Pass => RunResult { flaky: true, ..again },
                    Measurement::Fail { .. } => again,
                    // The earlier failure was measured, and stands.
                    Measurement::Unmeasured { .. } => result,
                };
                result.peak_memory_bytes = peak_memory_bytes;
            }
            Ok(result)
        })
    }

    /// With `history` the commits are in the key, so no pass says anything of another tree. Quarantine
    /// tells from the tests that ran whether a run broke off.
    fn is_incremental(&self) -> bool {
        let table = &self.check.table;
        !table.incremental.is_empty() && !table.history && table.quarantine.is_empty()
    }

    /// Lists what the job's tree changes since the tree that `passed`, unless everything must be checked.
    fn changed(&self, passed: TreeId, job: &CheckJob<'_>) -> Option<Vec<u8>> {
        if job.rerun || job.reuse == Reuse::Nothing {
            return None;
        }
        // The old tree is gone if the scratch repository has been rebuilt.
        let old = self.visible_part(passed).ok()?;
        let new = self.visible_part(job.tree).ok()?;
        scope::changed_since(old, new, &self.check.table, self.context.scratch)
    }

    /// What the check's `toolchain` prints. It runs in the tree, which may choose a tool's version.
    fn toolchain_output(&self, job: &CheckJob<'_>) -> Result<Vec<u8>, TreeError> {
        let Some(program) = &self.check.table.toolchain else { return Ok(Vec::new()) };
        // It runs for reused verdicts too, which should not have to wait for the warm paths.
        let mut cold = Self { context: self.context.clone(), check: self.check.clone() };
        cold.check.table.warm = PathSet::default();
        let slot = cold.take_slot(job)?;
        let run = self.run_context(&slot, job)?;
        let mut log = self.context.new_log(&self.check.name)?;
        let failure = run.ask_toolchain(program, &self.check, &mut log)?;
        let log = log.finish()?;
        if let Some(Measurement::Unmeasured { reason, remedy }) = failure {
            return Err(TreeError::Unmeasured { reason, remedy, log: Some(log) });
        }
        let output = fs::read(&log).in_state(&log)?;
        fs::remove_file(&log).in_state(&log)?;
        Ok(output.replace(run.folders.tree.as_os_str().as_encoded_bytes(), "{tree}"))
    }

    /// Takes a slot and fills it.
    fn take_slot(&self, job: &CheckJob<'_>) -> Result<Slot, TreeError> {
        let slot = self.context.state.take_slot(&self.pool())?;
        self.fill(&slot, job).map(|()| slot)
    }

    /// Names the slots that the check shares with others. They all see the same `paths` and keep the
    /// same ones warm, so none finds or removes what another has built.
    pub(super) fn pool(&self) -> String {
        let CheckTable { warm, paths, .. } = &self.check.table;
        let mut pool = key().with(key().with_all(warm.patterns()).finish());
        if self.check.is_scoped() {
            pool = pool.with(key().with_all(paths.patterns()).finish());
        }
        if !warm.is_empty() {
            // What passed with other variables, or under a `-- COMMAND`, may not pass for this check.
            let variables = self.context.environment.digest_of_chosen();
            pool = pool.with(VERSION).with(variables).with([u8::from(self.is_in_policy())]);
        }
        pool.finish()
    }

    /// A `setup` that a change has added or edited does not get the network in a sandbox.
    pub(super) fn setup_has_network(&self) -> bool {
        let setup = &self.check.table.setup;
        let mut ruling = self.context.ruling.iter();
        setup.is_none() || ruling.any(|it| it.local().is_some_and(|it| it.table.setup == *setup))
    }

    fn run_context<'s>(&'s self, slot: &'s Slot, job: &CheckJob<'s>) -> Result<RunContext<'s>> {
        let ([tmp, system_tmp], home) = (slot.fresh_temporary_folders()?, slot.home());
        fs::create_dir_all(&home).in_state(&home)?;
        let confine =
            |sandbox| Confinement { sandbox, setup_has_network: self.setup_has_network() };
        Ok(RunContext {
            folders: Folders { tree: slot.tree(), tmp, home, system_tmp, objects: slot.objects() },
            confinement: self.context.sandbox.as_deref().map(confine),
            marker: &slot.marker,
            cancel: job.cancel,
            environment: &self.context.environment,
            secrets: &self.context.secrets,
            base: self.check.table.history.then_some(job.candidate.base.commit),
            changed: None,
        })
    }

    fn is_in_policy(&self) -> bool {
        matches!(self.check.table.run, Program::Shell(_))
    }
}
