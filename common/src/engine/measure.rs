//! One check on one tree: from the store if it is there, or else from a run in a slot.

use std::fs;
use std::time::Instant;

use bstr::ByteSlice;

use super::judge::Judge;
use super::judgement::CheckResult;
use super::subject::Subject;
use super::tries::Tries;
use super::verdict_key;
use crate::check::{Log, Measured, Measurement, Site};
use crate::config::{AnyCheck, Check, Program};
use crate::error::InState;
use crate::git::{Checkout, Content};
use crate::model::ids::TreeId;
use crate::store::{Slot, StoredVerdict, Verdicts};
use crate::{ErrorKind, Result};

impl Judge<'_> {
    /// `tree` is that of `subject`, or stands in for it.
    pub(super) fn measure(
        &self,
        check: &AnyCheck,
        subject: &Subject,
        tree: TreeId,
    ) -> Result<CheckResult> {
        let measured = match check {
            AnyCheck::Local(check) => self.measure_or_reuse(check, subject, tree),
            AnyCheck::Fleet(check) => self.measure_on_fleet(check, subject, tree),
        };
        match measured {
            // A tree that cannot be checked out or pushed is no reason to give up on the others.
            Err(error) if error.kind == ErrorKind::Check => Ok(CheckResult::new(
                check.name(),
                Measurement::unmeasured(error.message, error.remedy),
                None,
            )),
            result => result,
        }
    }

    fn measure_or_reuse(
        &self,
        check: &Check,
        subject: &Subject,
        tree: TreeId,
    ) -> Result<CheckResult> {
        let place = self.session.place;
        let mut slot = None;
        let mut toolchain = Vec::new();
        // It is asked in the tree, which may choose its own version of a tool.
        if let Some(program) = &check.table.toolchain {
            let site = self.site(check, slot.insert(self.fill_slot(check, subject, tree)?))?;
            let mut output = self.new_log(&check.name)?;
            let trouble = site.ask_toolchain(program, check, &mut output)?;
            let output = output.finish()?;
            if let Some(unmeasured) = trouble {
                return Ok(CheckResult::new(&check.name, unmeasured, Some(output)));
            }
            toolchain = fs::read(&output)
                .and_then(|said| fs::remove_file(&output).map(|()| said))
                .in_state(&output)?;
            toolchain = toolchain.replace(site.tree.as_os_str().as_encoded_bytes(), "{tree}");
        }

        let input = verdict_key::of_input(
            check,
            subject,
            tree,
            self.tags_for(check),
            &place.scratch,
            place.observer,
        )?;
        let conditions = verdict_key::of_conditions(check, &self.environment, &toolchain)?;
        let key = conditions.clone().with(input).finish();
        let precedents = place.state.precedents(&conditions.finish())?;
        // With `history` the commits are in the key, so no pass speaks for another tree.
        let remember_if = |passed: bool| match passed && !check.table.history {
            true => precedents.passed_on(tree),
            false => Ok(()),
        };
        let claim = self.verdicts(check)?.claim(&key)?;
        let earlier = claim.stored();
        if let Some((stored, log)) = earlier
            .clone()
            .filter(|(stored, _)| !self.options.rerun || stored.run == place.run.token)
        {
            remember_if(stored.passed)?;
            return Ok(CheckResult::reused(&check.name, stored, log));
        }

        let slot = slot.map_or_else(|| self.fill_slot(check, subject, tree), Ok)?;
        place.observer.detail(&format!(
            "running `{}` on {} in {}",
            check.name,
            subject.label,
            slot.tree().display()
        ));
        let mut log = self.new_log(&check.name)?;
        let start = Instant::now();
        let measured =
            Tries { judge: self, check, subject, tree, slot: &slot, precedents: &precedents }
                .run(&mut log);
        let seconds = seconds_since(start);
        if !self.environment.secrets().is_empty() {
            // It may have written one to a file, such as `.npmrc`. A failure here alters no verdict.
            _ = self.fill(&slot, check, subject, tree);
        }
        // An interrupted check's log gets its end too.
        let (log, measured) = (log.finish()?, measured?);

        let Measured { measurement, tests, peak_memory_bytes, flaky } = measured;
        place.run.record(|attempt| attempt.saw_peak(peak_memory_bytes))?;
        let mut result = CheckResult {
            seconds,
            peak_memory_bytes,
            ..CheckResult::new(&check.name, measurement, Some(log.clone()))
                .with_tests(tests.clone())
        };
        if let Some(passed) = result.passed() {
            let flaky = flaky
                || earlier.is_some_and(|(earlier, _)| earlier.flaky || earlier.passed != passed);
            let (reason, run) = (result.reason.clone(), place.run.token.clone());
            claim.store(
                &StoredVerdict { passed, flaky, reason, seconds, peak_memory_bytes, tests, run },
                &log,
            )?;
            remember_if(passed)?;
            result.flaky = flaky;
        }
        Ok(result)
    }

    /// Nobody has said what a command on the command line depends on, so its verdicts end with the run.
    fn verdicts(&self, check: &Check) -> Result<Verdicts> {
        match check.table.run {
            Program::Shell(_) => {
                Ok(Verdicts { folder: self.session.place.state.folder("verdicts")? })
            }
            Program::Direct { .. } => self.verdicts_of_this_run(),
        }
    }

    pub(super) fn verdicts_of_this_run(&self) -> Result<Verdicts> {
        let place = self.session.place;
        Ok(Verdicts { folder: place.state.logs(&place.run)?.join("verdicts") })
    }

    fn fill_slot(&self, check: &Check, subject: &Subject, tree: TreeId) -> Result<Slot> {
        let slot = self.session.place.state.take_slot(&check.table.warm)?;
        self.fill(&slot, check, subject, tree)?;
        Ok(slot)
    }

    pub(super) fn fill(
        &self,
        slot: &Slot,
        check: &Check,
        subject: &Subject,
        tree: TreeId,
    ) -> Result<()> {
        let content = self.content(check, subject, tree)?;
        let checkout =
            Checkout { folder: slot.tree(), indexes: slot.indexes(), marker: &slot.marker };
        match checkout.fill(&self.sources, content) {
            // The last check may have left the slot in any state.
            Err(error) if matches!(error.kind, ErrorKind::Scratch | ErrorKind::State) => {
                slot.empty()?;
                checkout.fill(&self.sources, content)
            }
            result => result,
        }
    }

    /// What `check` finds checked out.
    pub(super) fn content<'s>(
        &'s self,
        check: &'s Check,
        subject: &Subject,
        tree: TreeId,
    ) -> Result<Content<'s>> {
        let scratch = self.session.scratch();
        if check.table.history {
            scratch.require_files_since(self.session.base.tip.commit, subject.tip.commit)?;
        }
        Ok(Content {
            tip: subject.head_for(check, tree, scratch)?,
            tags: self.tags_for(check),
            warm: &check.table.warm,
        })
    }

    pub(super) fn site<'s>(&'s self, check: &Check, slot: &'s Slot) -> Result<Site<'s>> {
        Ok(Site {
            tree: slot.tree(),
            tmp: slot.fresh_tmp()?,
            marker: &slot.marker,
            environment: &self.environment,
            base: check.table.history.then_some(self.session.base.tip.commit),
            changed: None,
        })
    }

    pub(super) fn new_log(&self, check: &str) -> Result<Log> {
        let place = self.session.place;
        Log::create(&place.state.new_log(&place.run, check)?, self.environment.secrets())
    }
}

pub(super) fn seconds_since(start: Instant) -> f64 {
    (start.elapsed().as_secs_f64() * 1000.0).round() / 1000.0
}
