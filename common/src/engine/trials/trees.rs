//! Builds the trees that a machine asks about, on the base as any of its landings has left it.

use super::suspects::{Suspects, unless_of_change};
use crate::Result;
use crate::engine::{EarlierSteps, FixedMergeBases, Merger, PartialPlan, PlanMerger};
use crate::model::{Candidate, Change, CommitId, HoldCause, Landing, Tip};

/// The bases of one machine, and every step that has been merged for it.
pub(crate) struct Trees<'a> {
    plans: PlanMerger<'a>,
    suspects: &'a Suspects,
    /// The base after each number of landings. In a preview nothing lands, so each is a plan.
    pub bases: Vec<Candidate>,
    /// The merge bases hold from this many landings on.
    merge_bases: (usize, FixedMergeBases),
    /// The heads that plans are likely to hold.
    expected: Vec<CommitId>,
}

/// The first change of a plan that does not merge.
pub(crate) struct Unmerged {
    /// Its place in the plan.
    pub index: usize,
    pub cause: HoldCause,
    /// The steps before it.
    pub so_far: Candidate,
}

impl<'a> Trees<'a> {
    pub fn new(merger: Merger<'a>, base: Tip, suspects: &'a Suspects) -> Self {
        Self {
            plans: PlanMerger::new(merger, EarlierSteps::CountAsMerged),
            suspects,
            bases: vec![Candidate::base(base)],
            merge_bases: Default::default(),
            expected: Vec::new(),
        }
    }

    pub fn landings(&self) -> usize {
        self.bases.len() - 1
    }

    pub fn latest_base(&self) -> &Candidate {
        &self.bases[self.landings()]
    }

    /// Prepares for plans of `changes` on the latest base.
    pub fn expect(&mut self, changes: &[Change]) -> Result<()> {
        let found = self.plans.merger.fixed_merge_bases(self.latest_base().tip, changes);
        self.merge_bases = (self.landings(), unless_of_change(found)?.unwrap_or_default());
        self.expected = changes.iter().map(|change| change.head).collect();
        Ok(())
    }

    /// Merges `plan` into the base after so many `landings`, and returns the candidate after each step.
    pub fn merge(
        &mut self,
        landings: usize,
        plan: &[&Change],
    ) -> Result<Result<Vec<Candidate>, Unmerged>> {
        let start = &self.bases[landings];
        unless_of_change(self.plans.prepare(start.base, plan, &self.expected))?;
        let none = FixedMergeBases::default();
        let (since, fixed) = &self.merge_bases;
        let merge_bases = if landings >= *since { fixed } else { &none };

        let mut so_far = PartialPlan::from(start.clone());
        let mut candidates = Vec::new();
        for (index, change) in plan.iter().enumerate() {
            let merge = || self.plans.add(&mut so_far, change, merge_bases);
            let cause = match self.suspects.try_twice(change.head, merge)? {
                Ok(Landing::Clean(..)) => {
                    candidates.push(so_far.candidate.clone());
                    continue;
                }
                Ok(Landing::Conflict(conflict)) => HoldCause::Conflict(conflict),
                Err(error) => HoldCause::Error(error),
            };
            return Ok(Err(Unmerged { index, cause, so_far: so_far.candidate }));
        }
        Ok(Ok(candidates))
    }
}
