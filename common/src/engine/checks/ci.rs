//! Runs a check on the team's own CI: it pushes the tree to a branch, and asks the forge for the result.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Once, OnceLock};
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use humantime::format_duration;

use super::local::CheckContext;
use super::runner::{CheckJob, CheckRunner, LoggedRun, Reuse, VerdictKey};
use crate::check::{Log, RunResult, Secrets};
use crate::config::{Check, CiCheck};
use crate::engine::{Commands, Inputs, VoteCounter};
use crate::events::{Detail, Note};
use crate::forge::Forge;
use crate::git::{Fetcher, NewCommit, PushResult, RefUpdate, Remote, RemoteRefs, is_outage};
use crate::memo::Memo;
use crate::model::{
    Change, CheckRun, CheckState, CiBranch, CommitId, Measurement, Tip, TreeId, Trust,
    first_ci_definition, key,
};
use crate::process::{Cancel, signals};
use crate::retry::{doubling, unix_time};
use crate::text::BEFORE_CI_LINK;
use crate::{ErrorKind, Result, TreeError};

/// A branch expires this long after its timeout, to allow for a slow push and for clocks that disagree.
const EXPIRY_MARGIN: Duration = Duration::from_hours(1);
/// One run removes at most this many expired branches, which keeps git's arguments short.
const MAX_REMOVED: usize = 200;
/// The pause between polls grows up to this, since forges limit their requests.
const LONGEST_PAUSE: Duration = Duration::from_secs(20);
const PAUSES: ExponentialBuilder =
    doubling(Duration::from_millis(100)).with_factor(1.5).with_max_delay(LONGEST_PAUSE);
const OUTAGE_REMEDY: &str = "try again when the forge has recovered";

/// The runner for a check with `ci`.
pub(super) struct CiRunner<'a> {
    inputs: &'a Inputs<'a>,
    context: Arc<CheckContext<'a>>,
    check: CiCheck,
    remote: OnceLock<Remote>,
    expired_removed: Once,
    /// Maps a pull request and its head to whether a writer vouches for it.
    vouched: Memo<(u64, CommitId), bool>,
}

/// A wait for the forge, which lasts at most for the check's timeout.
struct Wait<'a> {
    start: Instant,
    timeout: Duration,
    pauses: ExponentialBackoff,
    cancel: &'a Cancel,
    is_outage_logged: bool,
}

impl<'a> Wait<'a> {
    fn new(timeout: Duration, cancel: &'a Cancel) -> Self {
        Self {
            start: Instant::now(),
            timeout,
            pauses: PAUSES.build(),
            cancel,
            is_outage_logged: false,
        }
    }

    /// Sleeps until the next try. Returns false at once if the time is up.
    fn pause(&mut self) -> Result<bool> {
        let left = self.timeout.saturating_sub(self.start.elapsed());
        if left.is_zero() {
            return Ok(false);
        }
        self.cancel.sleep(self.pauses.next().unwrap_or(LONGEST_PAUSE).min(left))?;
        Ok(true)
    }

    /// Logs an outage, unless this wait has logged one already.
    fn log_outage(&mut self, cause: &str, log: &mut Log) -> Result<()> {
        if !self.is_outage_logged {
            self.is_outage_logged = true;
            log.note(&format!("the forge is down, and is tried until the timeout: {cause}"))?;
        }
        Ok(())
    }

    /// Words the reason for having no verdict when an outage has outlasted the wait.
    fn still_down(&self, cause: &str) -> String {
        format!(
            "the forge was down when the timeout of {} ran out: {cause}",
            format_duration(self.timeout)
        )
    }
}

impl CheckRunner for CiRunner<'_> {
    fn key(&self, job: &CheckJob<'_>) -> Result<VerdictKey, TreeError> {
        let (forge, _) = self.connect()?;
        self.require_safe_to_push(&*forge, job)?;
        let conditions = key().with(&self.check.name).with(job.candidate.base.commit);
        Ok(VerdictKey {
            digest: conditions.clone().with(self.inputs_in(job.tree)?).finish(),
            conditions: conditions.finish(),
            // The CI's images, variables and secrets can change unseen.
            shared: None,
            outlives_run: false,
        })
    }

    fn run(&self, job: &CheckJob<'_>, _: &VerdictKey) -> Result<LoggedRun, TreeError> {
        let (forge, remote) = self.connect()?;
        let Inputs { base, remotes, .. } = self.inputs;
        let (check, Fetcher { scratch, observer, .. }) = (&self.check.name, remotes.fetcher);
        let mut is_borrowed = false;
        let log = Log::create(&self.context.run.new_log(check), Secrets::default())?;
        let run = LoggedRun::of(log, |log| {
            is_borrowed = self.has_head_passed(&*forge, job, log)?;
            if is_borrowed {
                return Ok(result_of(Measurement::Pass));
            }
            let tip = self.fresh_commit(job)?;
            let expiry =
                unix_time().saturating_add(self.check.timeout()).saturating_add(EXPIRY_MARGIN);
            let pushed = CiBranch { expiry: expiry.as_secs(), commit: tip.commit };
            let branch = &pushed.full_name();
            let upload =
                remotes.sources(base)?.upload_lfs_files(&remote, branch, job.candidate.base, tip);
            upload.map_err(|error| TreeError::of_transfer(error, |it| push_failed(&it.message)))?;

            // The guard is armed first, since a push that is cut short may have arrived.
            let _removal =
                scopeguard::guard((), |()| signals::defer(|| self.remove(&remote, &[pushed])));
            let update = RefUpdate { name: branch, from: None, to: Some(tip.commit) };
            let updates = [update];
            let mut wait = Wait::new(self.check.timeout(), job.cancel);
            // If a push arrived and only its answer was lost, the next finds the branch up to date.
            while let PushResult::Failed(message) = remote.push(scratch, &updates)? {
                if !is_outage(&message) {
                    return Err(push_failed(&message));
                }
                wait.log_outage(&message, log)?;
                if !wait.pause()? {
                    return Err(TreeError::unmeasured(wait.still_down(&message), OUTAGE_REMEDY));
                }
            }
            observer.detail(Detail::WaitingForCi { check, candidate: job.candidate, branch });
            log.note(&format!("pushed tree {} to {branch}", job.tree))?;
            Ok(result_of(self.poll(&*forge, tip.commit, job.cancel, log)?))
        })?;
        Ok(LoggedRun { is_borrowed, ..run })
    }
}

impl<'a> CiRunner<'a> {
    pub fn new(inputs: &'a Inputs<'a>, context: Arc<CheckContext<'a>>, check: CiCheck) -> Self {
        Self {
            inputs,
            context,
            check,
            remote: OnceLock::new(),
            expired_removed: Once::new(),
            vouched: Memo::default(),
        }
    }

    fn inputs_in(&self, tree: TreeId) -> Result<TreeId> {
        self.context.inputs(&Check::Ci(Box::new(self.check.clone())), tree)
    }

    /// Under `reuse_head`, tells whether the CI has passed the same inputs on the last change's own head. It
    /// waits for a run there that has begun.
    fn has_head_passed(
        &self,
        forge: &dyn Forge,
        job: &CheckJob<'_>,
        log: &mut Log,
    ) -> Result<bool> {
        let Some(change) = job.candidate.changes().next() else { return Ok(false) };
        if !self.check.table.reuse_head || job.rerun || job.reuse == Reuse::Nothing {
            return Ok(false);
        }
        let head = self.context.scratch.tip(change.head)?;
        if self.inputs_in(head.tree)? != self.inputs_in(job.tree)? {
            return Ok(false);
        }
        // The forge knows nothing of a commit that has not been pushed.
        let runs = forge.checks(head.commit).unwrap_or_default();
        let has_begun = |name: &String| runs.iter().any(|run| run.name == *name);
        if !self.check.table.ci.as_slice().iter().all(has_begun) {
            return Ok(false);
        }
        let commit = head.commit.short();
        log.note(&format!("the head of {}, {commit}, has the same inputs", change.label()))?;
        Ok(self.poll(forge, head.commit, job.cancel, log)? == Measurement::Pass)
    }

    fn connect(&self) -> Result<(Box<dyn Forge + 'a>, Remote), TreeError> {
        let Inputs { forge, remotes, .. } = self.inputs;
        let no_forge = || TreeError::unmeasured(forge.missing().message, forge.missing().remedy);
        let client = forge.client()?.ok_or_else(no_forge)?;
        let name = remotes.require_main()?;
        let remote = match self.remote.get() {
            Some(remote) => remote.clone(),
            None => Remote::named(name, remotes.user, remotes.fetcher.scratch)?,
        };
        self.remote.get_or_init(|| remote.clone());
        self.expired_removed.call_once(|| {
            // If the remote is down just now, a later run removes them.
            if let Ok(listing) = remotes.listing(name) {
                self.remove_expired(&remote, &listing.refs);
            }
        });
        Ok((client, remote))
    }

    /// Refuses a tree that no writer is behind, since code on a branch runs with the CI's secrets.
    /// Whoever names a change is a writer, or else the push will be refused. So is whoever pushed a branch
    /// for the queue.
    fn require_safe_to_push(&self, forge: &dyn Forge, job: &CheckJob<'_>) -> Result<(), TreeError> {
        if let Some(change) = job.candidate.changes().find(|change| change.is_uncommitted) {
            return Err(TreeError::unmeasured(
                format!("not pushed, since `{}` holds uncommitted work", change.id),
                "commit the work, or give the command that the CI runs after `--`",
            ));
        }
        if let Some(path) = self.ci_definition_without_consent(job)? {
            return Err(TreeError::unmeasured(
                format!("not pushed, since it edits the CI's own definition, {path}"),
                "ask a maintainer for a review",
            ));
        }
        let is_by_writer = |change: &Change| {
            change.is_named
                || change.trust == Trust::WithConsent
                || self.inputs.queue_branch(change).is_some()
        };
        for change in job.candidate.changes().filter(|change| !is_by_writer(change)) {
            if !self.await_vouching(forge, change, job.cancel)? {
                let label = change.label();
                return Err(TreeError::unmeasured(
                    format!(
                        "not pushed, since no writer is known to have written, voted for or named {label}, or one has vetoed it"
                    ),
                    "read it with `landgate landing-diff --patch`, and then name it; a writer's own pull request needs only a token for the forge",
                ));
            }
        }
        Ok(())
    }

    /// Finds a file of the CI's definition that the tree edits, other than by a change that has consent.
    fn ci_definition_without_consent(&self, job: &CheckJob<'_>) -> Result<Option<String>> {
        let edited = |before: TreeId, after: TreeId| -> Result<Option<String>> {
            let edits = self.inputs.merger.scratch().delta(before, after)?;
            Ok(first_ci_definition(edits.files.keys().map(AsRef::as_ref)).map(|it| it.to_string()))
        };
        let mut before = job.candidate.base.tree;
        if edited(before, job.tree)?.is_none() {
            return Ok(None);
        }
        for (change, tip, _) in job.candidate.steps() {
            if change.trust != Trust::WithConsent
                && let Some(path) = edited(before, tip.tree)?
            {
                return Ok(Some(path));
            }
            before = tip.tree;
        }
        Ok(None)
    }

    /// Tells whether a writer vouches for `change`, and waits for the forge if it is down.
    fn await_vouching(
        &self,
        forge: &dyn Forge,
        change: &Change,
        cancel: &Cancel,
    ) -> Result<bool, TreeError> {
        let mut wait = Wait::new(self.check.timeout(), cancel);
        loop {
            match self.is_vouched_for(forge, change) {
                Err(error) if error.kind == ErrorKind::Forge && forge.is_down() => {
                    if !wait.pause()? {
                        return Err(TreeError::unmeasured(
                            wait.still_down(&error.message),
                            error.remedy,
                        ));
                    }
                }
                answer => return Ok(answer?),
            }
        }
    }

    /// Nobody vouches for a local branch, which may be a checkout of anybody's work.
    fn is_vouched_for(&self, forge: &dyn Forge, change: &Change) -> Result<bool> {
        let Inputs { base, policy, merger, .. } = self.inputs;
        let has_token = self.inputs.forge.has_token()?;
        let Some(number) = change.pull else { return Ok(false) };
        if !has_token {
            return Ok(false);
        }
        self.vouched.get((number, change.head), || {
            let votes = VoteCounter::new(forge, &policy.config.votes, *merger, base.tip);
            let pull = forge.pull(number)?;
            let tree =
                merger.with(Commands::Assumed).merge(base.tip, change)?.tip().map(|tip| tip.tree);
            let tally = votes.readiness(&pull, change.head, tree, 1)?.tally;
            Ok(tally.vetoes().next().is_none()
                && (tally.approvals().next().is_some() || votes.is_writer(&pull.author)?))
        })
    }

    /// Writes a commit that nobody has seen, because statuses attach to commits. Its only parent is
    /// the base and its message is ours, so no `[skip ci]` comes along.
    fn fresh_commit(&self, job: &CheckJob<'_>) -> Result<Tip, TreeError> {
        let scratch = self.inputs.merger.scratch();
        let base = job.candidate.base.commit;
        let token = &self.context.run.token;
        let nonce = RandomState::new().hash_one(token);
        let message = format!("Test a landing tree\n\nLandgate-Candidate: {token}-{nonce:016x}\n");
        let tip = scratch.write_commit(NewCommit {
            message: message.as_bytes(),
            ..NewCommit::new(job.tree, &[base])
        })?;
        scratch.require_files_since(base, tip.commit).map(|()| tip)
    }

    /// Waits until the named checks on `commit` decide, and logs each change of their state.
    fn poll(
        &self,
        forge: &dyn Forge,
        commit: CommitId,
        cancel: &Cancel,
        log: &mut Log,
    ) -> Result<Measurement> {
        let names = self.check.table.ci.as_slice();
        let limit = format_duration(self.check.timeout());
        let mut wait = Wait::new(self.check.timeout(), cancel);
        let mut before = Vec::new();
        loop {
            let (all, workflow) = match read_checks(forge, commit, names) {
                Ok(read) => read,
                // The CI goes on meanwhile, so its verdict may still come.
                Err(error) if error.kind == ErrorKind::Forge && forge.is_down() => {
                    wait.log_outage(&error.message, log)?;
                    if wait.pause()? {
                        continue;
                    }
                    return Ok(Measurement::unmeasured(
                        wait.still_down(&error.message),
                        error.remedy,
                    ));
                }
                Err(error) => return Err(error),
            };
            let (runs, others): (Vec<_>, Vec<_>) =
                all.into_iter().partition(|run| names.contains(&run.name));
            for run in runs.iter().filter(|run| !before.contains(*run)) {
                log.note(&describe(run))?;
            }
            let first_in = |state| runs.iter().find(|run| run.state == state).map(describe);
            if let Some(reason) = first_in(CheckState::Failure) {
                return Ok(Measurement::Fail { reason });
            }
            let absent = names.iter().find(|name| runs.iter().all(|run| run.name != **name));
            let workflow = workflow
                .map(|name| format!("the workflow `{name}` may yet start a job of that name"));
            match (absent, first_in(CheckState::Pending).or(workflow)) {
                (None, None) => {
                    let remedy = "see why the CI skipped or stopped it";
                    return Ok(first_in(CheckState::Inconclusive)
                        .map_or(Measurement::Pass, |reason| {
                            Measurement::unmeasured(reason, remedy)
                        }));
                }
                _ if wait.pause()? => {}
                (Some(name), _) => {
                    for other in &others {
                        log.note(&format!("not asked for: {}", describe(other)))?;
                    }
                    return Ok(Measurement::unmeasured(
                        format!("`{name}` did not appear on the CI within {limit}"),
                        "have the CI run on pushes to `landgate-ci/*`, and compare `ci` with the names in the log",
                    ));
                }
                (None, Some(pending)) => {
                    let reason = format!("timed out after {limit}: {pending}");
                    return Ok(Measurement::unmeasured(
                        reason,
                        "raise `timeout`, or see to the CI",
                    ));
                }
            }
            before = runs;
        }
    }

    /// Removes the branches that killed runs have left, on whichever machine.
    fn remove_expired(&self, remote: &Remote, refs: &RemoteRefs) {
        let ours = refs.iter().filter_map(|(name, target)| CiBranch::from_ref(name, target));
        let expired: Vec<_> =
            ours.filter(|it| it.expiry < unix_time().as_secs()).take(MAX_REMOVED).collect();
        if !expired.is_empty() {
            self.remove(remote, &expired);
        }
    }

    /// A failure to remove a branch alters no verdict, so it is only noted.
    fn remove(&self, remote: &Remote, branches: &[CiBranch]) {
        let Fetcher { scratch, observer, .. } = self.inputs.remotes.fetcher;
        let names: Vec<String> = branches.iter().map(CiBranch::full_name).collect();
        let updates: Vec<_> = (names.iter().zip(branches))
            .map(|(name, branch)| RefUpdate { name, from: Some(branch.commit), to: None })
            .collect();
        let cause = &match remote.push(scratch, &updates) {
            Ok(PushResult::Done) => return,
            Ok(PushResult::Failed(message)) => message,
            Err(error) => error.message,
        };
        // The branch may never have arrived, or another run may have removed it.
        let listed = RemoteRefs::list(remote, scratch, observer);
        let is_left = |name: &&String| !listed.as_ref().is_ok_and(|refs| refs.get(name).is_none());
        if let Some(name) = names.iter().find(is_left) {
            observer.note(Note::CiBranchLeft { name, cause });
        }
    }
}

/// Reads the checks on `commit`, and the workflow that may yet add to those with `names`.
fn read_checks(
    forge: &dyn Forge,
    commit: CommitId,
    names: &[String],
) -> Result<(Vec<CheckRun>, Option<String>)> {
    let runs = forge.checks(commit)?;
    let has_passed = |name: &String| {
        runs.iter().any(|run| run.name == *name && run.state == CheckState::Success)
    };
    if !names.iter().all(has_passed) {
        return Ok((runs, None));
    }
    match forge.workflow_yet_to_report(commit, names)? {
        Some(workflow) => Ok((runs, Some(workflow))),
        // A workflow may have added its job since the first reading.
        None => Ok((forge.checks(commit)?, None)),
    }
}

fn result_of(measurement: Measurement) -> RunResult {
    RunResult {
        measurement,
        tests: None,
        peak_memory_bytes: None,
        flaky: false,
        is_narrowed: false,
    }
}

fn push_failed(message: &str) -> TreeError {
    TreeError::unmeasured(
        format!("the push to a branch for the CI failed: {message}"),
        "let this account create and delete the branches `landgate-ci/*`",
    )
}

fn describe(run: &CheckRun) -> String {
    let state = match run.state {
        CheckState::Pending => "is pending",
        CheckState::Success => "passed",
        CheckState::Failure => "failed",
        CheckState::Inconclusive => "ended without a verdict",
    };
    let place = run.url.as_ref().map(|url| format!("{BEFORE_CI_LINK}{url})"));
    format!("`{}` {state}{}", run.name, place.as_deref().unwrap_or(" on the CI"))
}
