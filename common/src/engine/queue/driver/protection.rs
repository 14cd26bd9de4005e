//! Holds a plan that has passed against `protect` and `protect_tests`, and names the tests that it loses.
//!
//! Only a run shows which tests are lost, and only a run of one change shows whose doing that is. So under
//! `protect_tests`, a batch that lacks a test is tested again in halves.

use std::num::NonZeroUsize;

use super::Driver;
use crate::engine::queue::land::PassedPlan;
use crate::engine::queue::session::Halving;
use crate::events::Note;
use crate::model::{ChangeId, Stop};

impl Driver<'_, '_, '_> {
    /// Marks the tests that each step of `plan` loses. If admission must first hear of that, or the plan must be
    /// tested in parts, the work starts over.
    pub(super) fn apply_protection(&mut self, plan: &mut PassedPlan) -> Result<(), Stop> {
        let is_strict = self.setup.inputs.policy.config.queue.protect_tests;
        let Some(lists) = &self.checker.test_lists else { return Ok(()) };
        let ids = plan.ids();
        let mut losses = Vec::new();
        let mut is_found = false;
        for missing in lists.missing(self.checker.checker, &plan.trees())? {
            let changes: Vec<ChangeId> = missing.steps.iter().map(|&it| ids[it].clone()).collect();
            // In a batch, one change's new test could pass for the renaming of one that another has deleted.
            let lacks_any = missing.has_renamed || !missing.lost.is_empty();
            if is_strict
                && lacks_any
                && let Some(batch) = NonZeroUsize::new(changes.len() / 2)
            {
                let last = changes[changes.len() - 1].clone();
                self.session.halving = Some(Halving { batch, last });
                return Err(Stop::StartOver);
            }
            is_found |= lacks_any;
            if !missing.lost.is_empty() {
                plan.mark_lost_tests(&missing.steps, &missing.lost);
                losses.push((changes, missing.lost));
            }
        }

        let is_over =
            |it: &mut Halving| is_found || ids.contains(&it.last) || !self.line.has(&it.last);
        // A preview starts over from its first change, and would come to the same batch again.
        if self.setup.mode().lands() && self.session.halving.take_if(is_over).is_some() {
            self.machine.allow_batches_of(self.batch);
        }
        if plan.ask_for_consent(self.setup, &mut self.session.intake.facts)? {
            return Err(Stop::StartOver);
        }
        for (changes, tests) in &losses {
            self.setup.workspace.observer.note(Note::TestsLost { changes, tests });
        }
        Ok(())
    }
}
