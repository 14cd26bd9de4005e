//! Runs a check in the sandbox, where no change may influence another's run.
//!
//! Every run starts from a copy of its slot as a pass on a landed tree left it. What a change's own
//! pass leaves in the slot becomes that copy only if exactly its tree lands.

use std::sync::Arc;
use std::time::Duration;

use super::local::{LocalRunner, VERSION};
use super::runner::{CheckJob, CheckRunner, LoggedRun, VerdictKey};
use crate::check::{self, Sandbox};
use crate::error::InState;
use crate::events::{Detail, Note};
use crate::git::TouchedFiles;
use crate::model::{Candidate, CheckResult, Measurement, PathSet, Tip, TreeId, Verdict, key};
use crate::retry::unix_time;
use crate::store::{Landed, Slot};
use crate::{Result, TreeError};

/// Where nothing that was measured lands as it is, the base is run to renew a copy of this age.
const MAX_COPY_AGE: Duration = Duration::from_hours(24);
/// A base that has failed is not run for that purpose again so soon.
const RETRY_AFTER: Duration = Duration::from_hours(1);
/// A tree is looked for among this many of the base's latest commits.
const MAX_LANDINGS: usize = 100;

/// The runner that starts a check's commands in bubblewrap.
pub(super) struct SandboxRunner<'a> {
    pub local: LocalRunner<'a>,
    pub sandbox: Arc<Sandbox>,
    /// A change has added or edited this check, so no tree vouches for what it writes.
    pub is_from_change: bool,
    /// Its passes will be signed.
    pub signs: bool,
}

impl CheckRunner for SandboxRunner<'_> {
    fn key(&self, job: &CheckJob<'_>) -> Result<VerdictKey, TreeError> {
        self.sandbox.require_possible()?;
        self.local.key(job)
    }

    fn run(&self, job: &CheckJob<'_>, key: &VerdictKey) -> Result<LoggedRun, TreeError> {
        let slot = self.take_slot()?;
        let base = &Candidate::base(job.candidate.base);
        let mut landed = self.reset(&slot, job)?;
        if self.should_run_base(&landed, job) {
            let on_base = &CheckJob { candidate: base, tree: base.tip.tree, ..*job };
            self.fill(&slot, on_base, &landed)?;
            if self.run_in(&slot, on_base, key)?.result.measurement != Measurement::Pass {
                slot.update_landed(|it| it.base_failed_at = unix_time().as_secs())?;
            }
            landed = self.reset(&slot, job)?;
        }
        self.fill(&slot, job, &landed)?;
        self.run_in(&slot, job, key)
    }

    fn on_pass(&self, job: &CheckJob<'_>, key: &VerdictKey) -> Result<()> {
        self.local.on_pass(job, key)
    }

    fn annotate(&self, result: CheckResult) -> CheckResult {
        let mut remedy = result.remedy;
        if result.verdict != Verdict::Pass {
            remedy = Some(self.with_hint(remedy));
        }
        CheckResult { sandboxed: true, remedy, ..result }
    }
}

impl SandboxRunner<'_> {
    /// Adds to the `remedy` of a check that did not pass what the sandbox may have to do with that.
    fn with_hint(&self, remedy: Option<String>) -> String {
        let has_network = self.sandbox.table.network;
        match remedy {
            None => format!(
                "fix the failure that the log shows. If it fails only here, mind that {}",
                check::what_is_withheld(has_network)
            ),
            Some(remedy) if check::is_remedy_of_failed_setup(&remedy) => {
                if let Some(advice) = self.sandbox.advice_on_network() {
                    format!("{remedy}; {advice}")
                } else if has_network || self.local.setup_has_network() {
                    format!("{remedy}; {}", check::what_is_withheld(true))
                } else {
                    check::UNLANDED_SETUP.to_owned()
                }
            }
            Some(remedy) if check::is_generic_remedy(&remedy) => {
                format!("{remedy}; {}", check::what_is_withheld(true))
            }
            Some(remedy) => remedy,
        }
    }

    /// Each check has slots of its own, since a slot holds only the last run's output until that lands.
    fn take_slot(&self) -> Result<Slot> {
        let LocalRunner { context, check } = &self.local;
        let pool = (key().with("sandbox").with(VERSION).with(self.local.pool()).with(&check.name))
            .with(context.environment.digest_of_chosen())
            .with([u8::from(self.is_from_change)]);
        context.state.take_slot(&pool.finish())
    }

    /// Takes out of `slot` all that does not come from a tree in the history of the job's base.
    fn reset(&self, slot: &Slot, job: &CheckJob<'_>) -> Result<Landed> {
        let context = &self.local.context;
        let base = job.candidate.base;
        // Should we be killed from here on, the slot counts as holding no pass and no copy.
        let mut landed = slot.landed();
        slot.update_landed(|it| (it.last_pass, it.copy) = (None, None))?;
        let last_pass = landed.last_pass.take();
        let had_copy = landed.copy.is_some();
        let is_in_base = |(commit, _): &(_, u64)| {
            *commit == base.commit
                || context.scratch.merge_bases(*commit, base.commit).is_ok_and(|it| it == [*commit])
        };
        landed.copy = landed.copy.filter(is_in_base);
        // The last pass started from the copy, so it is worth no more than that is.
        let may_save = landed.copy.is_some() == had_copy;
        if may_save && let Some(tip) = last_pass.and_then(|it| self.landing_of(it, base)) {
            match slot.save_whole() {
                Ok(()) => landed.copy = Some((tip.commit, unix_time().as_secs())),
                Err(error) => context.observer.note(Note::WarmPathsNotSaved(&error)),
            }
        }
        if landed.copy.is_some() && slot.restore_whole().is_err() {
            landed.copy = None;
        }
        // After a pass, git's index vouches for whatever dates the check gave to its files.
        if landed.copy.is_none() && (had_copy || last_pass.is_some()) {
            slot.empty()?;
        }
        slot.update_landed(|it| *it = landed).map(|()| landed)
    }

    /// Finds `tree` among the latest commits of `base`.
    fn landing_of(&self, tree: TreeId, base: Tip) -> Option<Tip> {
        let scratch = self.local.context.scratch;
        let parent =
            |tip: &Tip| scratch.tip(*scratch.commit(tip.commit).ok()?.parents.first()?).ok();
        std::iter::successors(Some(base), parent).take(MAX_LANDINGS).find(|tip| tip.tree == tree)
    }

    /// The very first run does not wait for the base, since the state folder may be thrown away.
    fn should_run_base(&self, landed: &Landed, job: &CheckJob<'_>) -> bool {
        let base = job.candidate.base;
        let age = |time: u64| unix_time().abs_diff(Duration::from_secs(time));
        let is_stale = |(commit, time)| commit != base.commit && age(time) > MAX_COPY_AGE;
        landed.has_output
            && job.tree != base.tree
            && age(landed.base_failed_at) > RETRY_AFTER
            && landed.copy.is_none_or(is_stale)
    }

    /// Checks the job's tree out in a slot that has been reset.
    fn fill(&self, slot: &Slot, job: &CheckJob<'_>, landed: &Landed) -> Result<(), TreeError> {
        if landed.copy.is_none() {
            return self.local.fill_keeping(slot, job, &PathSet::default());
        }
        // A restored file must keep its date, or every file that some change has edited would be
        // built again by all later ones.
        let warm = &self.local.check.table.warm;
        self.local.check_out(slot, job, warm, TouchedFiles::Compare).map(drop)
    }

    /// Runs the check in a slot that has been filled, and notes there what the run has left.
    fn run_in(
        &self,
        slot: &Slot,
        job: &CheckJob<'_>,
        key: &VerdictKey,
    ) -> Result<LoggedRun, TreeError> {
        let LocalRunner { context, check } = &self.local;
        let candidate = job.candidate;
        let folder = &slot.tree();
        context.observer.detail(Detail::CheckStarted { check: &check.name, candidate, folder });
        // A change could pass by a trick, and so have its files left out of the next one's run.
        let may_narrow = |passed| !self.signs && self.landing_of(passed, candidate.base).is_some();
        let refill = || self.fill(slot, job, &self.reset(slot, job)?);
        let run = self.local.run_with_retries(slot, job, key, &may_narrow, &refill);

        let home = slot.home();
        let warm = &check.table.warm;
        let has_output = !self.is_from_change && (!warm.is_empty() || check::has_caches(&home));
        slot.update_landed(|it| it.has_output |= has_output)?;
        let has_passed = run.as_ref().is_ok_and(|it| it.result.measurement == Measurement::Pass);
        if !has_passed || !(has_output || self.signs) {
            if context.environment.gives_secrets() {
                _ = refill();
            }
            return run;
        }
        // Failing to tidy up alters no verdict, but nothing of that run is kept or signed.
        let tidied = (check::keep_only_caches(&home).in_state(&home).map_err(TreeError::from))
            .and_then(|()| self.local.check_out(slot, job, warm, TouchedFiles::Compare));
        match tidied {
            Ok(_) if has_output => slot.update_landed(|it| it.last_pass = Some(job.tree))?,
            _ => slot.empty()?,
        }
        let is_unaltered = tidied.is_ok_and(|filled| !filled.found_edits);
        if self.signs && !is_unaltered {
            context.observer.note(Note::PassAlteredFiles(&check.name));
        }
        Ok(LoggedRun { may_sign: self.signs && is_unaltered, ..run? })
    }
}
