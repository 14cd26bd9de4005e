//! Merges plans, in which each change goes into the result of the one before.

use std::collections::{HashMap, HashSet};

use super::merger::{FixedMergeBases, Merger, Merges};
use super::stacks::{EarlierSteps, Stack};
use crate::Result;
use crate::events::Stage;
use crate::model::{
    Candidate, Change, ChangeId, ChangeResult, CommitId, Landing, MergedHeads, Tip,
};

/// Merges any number of plans. A step that several have in common is merged once.
pub(super) struct PlanMerger<'a> {
    pub merger: Merger<'a>,
    earlier_steps: EarlierSteps,
    /// Maps a base, a change and its head to what that head is stacked on.
    stacks: HashMap<(CommitId, ChangeId, CommitId), Stack>,
    /// Maps a commit, the head that was merged into it and what counted as merged to the result.
    steps: HashMap<(CommitId, CommitId, MergedHeads), Landing>,
}

/// The steps of a plan so far.
pub(super) struct PartialPlan {
    pub candidate: Candidate,
    heads: HashSet<CommitId>,
}

/// What a plan does when one of its changes conflicts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OnConflict {
    Stop,
    LeaveOut,
}

impl From<Candidate> for PartialPlan {
    fn from(candidate: Candidate) -> Self {
        Self { heads: candidate.changes().map(|change| change.head).collect(), candidate }
    }
}

impl<'a> PlanMerger<'a> {
    pub fn new(merger: Merger<'a>, earlier_steps: EarlierSteps) -> Self {
        Self { merger, earlier_steps, stacks: HashMap::new(), steps: HashMap::new() }
    }

    /// Merges one whole plan into `base`.
    pub fn merge_all(
        mut self,
        base: Tip,
        changes: &[Change],
        on_conflict: OnConflict,
    ) -> Result<Merges> {
        self.prepare(base, &Vec::from_iter(changes), &[])?;
        let merge_bases = self.merger.fixed_merge_bases(base, changes)?;
        self.merger.observer.stage(Stage::MergingPlan, changes.len());
        let leave_out = on_conflict == OnConflict::LeaveOut;
        let mut results = Vec::new();
        let mut candidates = Vec::new();
        let mut so_far = PartialPlan::from(Candidate::base(base));
        for change in changes {
            let before = so_far.candidate.tip.tree;
            let landing = self.add(&mut so_far, change, &merge_bases)?;
            results.push(ChangeResult::merged(change, before, &landing, leave_out));
            if landing.tip().is_some() {
                candidates.push(so_far.candidate.clone());
            } else if !leave_out {
                results.extend(changes[results.len()..].iter().map(ChangeResult::unmerged));
                return Ok(Merges { results, candidates, last: None });
            }
        }
        Ok(Merges { last: candidates.last().cloned(), results, candidates })
    }

    /// Finds what each of `changes` is stacked on. If that takes a reading of the history, the same reading
    /// serves the heads that later plans are `expected` to hold.
    pub fn prepare(&mut self, base: Tip, changes: &[&Change], expected: &[CommitId]) -> Result<()> {
        let key = |change: &Change| (base.commit, change.id.clone(), change.head);
        let mut new = changes.to_vec();
        new.retain(|change| !self.stacks.contains_key(&key(change)));
        if new.is_empty() {
            return Ok(());
        }
        self.merger.scratch().lineages(base.commit, expected.iter().copied())?;
        let stacks = self.merger.stacks(base, new.iter().copied())?;
        self.stacks.extend(new.into_iter().map(key).zip(stacks));
        Ok(())
    }

    /// Merges `change` as the next step of `plan`, which stays as it is unless that is clean.
    pub fn add(
        &mut self,
        plan: &mut PartialPlan,
        change: &Change,
        merge_bases: &FixedMergeBases,
    ) -> Result<Landing> {
        let Candidate { base, tip: onto, .. } = plan.candidate;
        self.prepare(base, &[change], &[])?;
        let stack = &self.stacks[&(base.commit, change.id.clone(), change.head)];
        let merged = stack.merged_after(|commit| {
            self.earlier_steps == EarlierSteps::CountAsMerged && plan.heads.contains(commit)
        });
        let step = (onto.commit, change.head, merged.clone());
        let landing = match self.steps.get(&step) {
            Some(known) if !known.is_provisional() => known.clone(),
            _ => {
                let job = merge_bases.job(onto, change.head, merged);
                self.merger.merge_step(&job, &plan.candidate, change, stack)?
            }
        };
        self.steps.insert(step, landing.clone());
        if let Landing::Clean(tip, resolved) = &landing {
            plan.candidate = plan.candidate.then(change, *tip, resolved.clone());
            plan.heads.insert(change.head);
        }
        Ok(landing)
    }
}
