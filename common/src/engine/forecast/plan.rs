//! Chooses the best order and merges it in full, since three changes can conflict where no two do.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::standalone::blobs;
use super::steps::Answers;
use super::{Forecaster, Mergeable};
use crate::Result;
use crate::events::{Note, Stage};
use crate::git::{MergeJob, NewCommit};
use crate::model::forecast::ordering::Constraints;
use crate::model::forecast::overlap::{FileMerge, Overlap, WriteSet};
use crate::model::{
    CommitId, Delta, Entry, FileChange, Method, ObjectId, Tip, TreeId, parents_first,
};
use crate::store::Versioned;

/// The last plan that was merged. It is cached, so that appending a change costs only one step.
#[derive(Serialize, Deserialize)]
struct Checkpoint {
    key: String,
    heads: Vec<CommitId>,
    /// Each head that counted as merged, with the number of the step for which it did.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    merged: Vec<(usize, CommitId)>,
    /// The diff from the base.
    delta: Delta,
}

impl Versioned for Checkpoint {
    const VERSION: u32 = 1;
}

/// An order that has been merged in full.
pub(super) struct MergedOrder {
    pub changes: Vec<usize>,
    pub tree: TreeId,
    /// The blobs that the next plan may build on.
    pub blobs: Vec<ObjectId>,
}

/// The part of a plan that has been merged so far.
struct PartialPlan<'m> {
    landed: Vec<&'m Mergeable<'m>>,
    heads: HashSet<CommitId>,
    writes: WriteSet,
    /// Under merge and squash, the commit stays the base's, and the tree lacks `unwritten`.
    tip: Tip,
    unwritten: Delta,
    answers: Answers,
}

impl<'m> PartialPlan<'m> {
    fn push(&mut self, next: &'m Mergeable<'m>) {
        self.landed.push(next);
        self.heads.insert(next.change.head);
        self.writes.commits.extend(&next.stack.lineage.commits);
    }
}

impl Forecaster<'_> {
    pub(super) fn plan(
        &self,
        mergeable: &[Mergeable<'_>],
        not_after: &[Vec<usize>],
        contains: &[Vec<usize>],
    ) -> Result<MergedOrder> {
        // If only one change of a stack can land, as after a squash, it should be the parent.
        let ranked = parents_first(mergeable, |it| (&it.index, &contains[it.index]));
        let ranks: HashMap<usize, usize> =
            ranked.iter().map(|change| change.index).zip(0..).collect();
        let mut constraints = Constraints::new(ranked.len());
        for (rank, change) in ranked.iter().enumerate() {
            for other in not_after[change.index].iter().filter_map(|it| ranks.get(it)) {
                constraints.forbid(rank, *other);
            }
        }
        self.merger.observer.stage(Stage::ChoosingOrder, 0);
        let order = constraints.best_order();
        if !order.is_longest {
            self.merger.observer.note(Note::OrderMayNotBeBest);
        }
        self.merge_in_order(&ranked, &order.changes, &constraints)
    }

    /// Lands what it can of `order`, which holds indices into `changes`.
    fn merge_in_order(
        &self,
        changes: &[&Mergeable<'_>],
        order: &[usize],
        constraints: &Constraints,
    ) -> Result<MergedOrder> {
        let steps: Vec<&Mergeable<'_>> = order.iter().map(|&at| changes[at]).collect();
        let mut plan = self.resume(&steps)?;
        let resumed = plan.landed.len();
        let mut landed = order[..resumed].to_vec();
        self.merger.observer.stage(Stage::MergingPlan, order.len() - resumed);
        for step in resumed..order.len() {
            if self.land_next(&mut plan, &steps[step..])? {
                landed.push(order[step]);
            }
            self.merger.observer.advance(1);
        }
        // A change that was dropped may have been the only reason to leave another one out.
        if landed.len() < order.len() {
            for at in (0..changes.len()).filter(|at| !order.contains(at)) {
                if landed.iter().all(|&first| constraints.allows(first, at)) {
                    self.restore_contents([changes[at]])?;
                    if self.land_next(&mut plan, &[changes[at]])? {
                        landed.push(at);
                    }
                }
            }
        }
        let tree = self.write_tree(&mut plan)?;
        let delta = self.scratch().delta(self.base.tree, tree)?;
        // The answers for the steps that were passed over are still of use.
        if resumed == 0 {
            plan.answers.forget_unused();
        }
        let blobs = blobs(&delta).chain(plan.answers.blobs()).collect();
        if order.len() > resumed && self.merger.method != Method::Rebase {
            self.save(&plan, delta)?;
        }
        Ok(MergedOrder {
            changes: plan.landed.iter().map(|change| change.index).collect(),
            tree,
            blobs,
        })
    }

    /// Adds the first of the `coming` steps to the plan, or returns false if it conflicts.
    fn land_next<'m>(
        &self,
        plan: &mut PartialPlan<'m>,
        coming: &[&'m Mergeable<'m>],
    ) -> Result<bool> {
        let next = coming[0];
        if self.merger.method == Method::Rebase {
            // What a rebase skips depends on the commits before, so each step needs real commits.
            let merged = self.merged(next, |commit| plan.heads.contains(commit));
            let job = MergeJob { merged, ..MergeJob::new(plan.tip, next.change.head) };
            let Some(tip) = self.merger.merge_job(&job)?.tip() else {
                return Ok(false);
            };
            plan.tip = tip;
            plan.push(next);
            return Ok(true);
        }
        let applied = match self.overlap(next, &plan.writes)? {
            Overlap::None => Some(self.apply_delta(plan, next.delta.clone())?),
            Overlap::Files(files) => match self.merge_by_file(plan, &files, coming)? {
                None if files.iter().any(|file| self.may_resolve(&file.path.to_string())) => {
                    self.merge(plan, next)?
                }
                applied => applied,
            },
            Overlap::Trees => self.merge(plan, next)?,
        };
        let Some(applied) = applied else { return Ok(false) };
        plan.writes.alters_attributes |= self.alters_attributes(&applied);
        plan.writes.delta.extend(applied);
        plan.push(next);
        Ok(true)
    }

    /// Lands a change as it would land alone, but for the content of the `files` that the plan edits too.
    fn merge_by_file(
        &self,
        plan: &mut PartialPlan<'_>,
        files: &[FileMerge],
        coming: &[&Mergeable<'_>],
    ) -> Result<Option<Delta>> {
        let written = &plan.writes.delta;
        let Some(merged) = self.merge_files(files, written, coming, &mut plan.answers)? else {
            return Ok(None);
        };
        let mut delta = coming[0].delta.clone();
        for (FileMerge { path, .. }, id) in files.iter().zip(merged) {
            // The plan has left the file's mode alone, so the change decides it.
            let old = written.files[path].new;
            let alone = delta.files.get(path).map_or(old, |change| change.new);
            let new = alone.map(|entry| Entry { id, ..entry });
            delta.files.insert(path.clone(), FileChange { old, new });
        }
        self.apply_delta(plan, delta).map(Some)
    }

    /// Applies a diff without running git, and returns what that changed.
    fn apply_delta(&self, plan: &mut PartialPlan<'_>, delta: Delta) -> Result<Delta> {
        if delta.files.values().all(|change| change.new.is_some()) {
            plan.unwritten.extend(delta.clone());
            return Ok(delta);
        }
        // Together with earlier steps it may empty a directory, which only the trees show.
        let before = self.write_tree(plan)?;
        plan.unwritten.extend(delta);
        self.scratch().delta(before, self.write_tree(plan)?)
    }

    fn merge(&self, plan: &mut PartialPlan<'_>, next: &Mergeable<'_>) -> Result<Option<Delta>> {
        let before = self.write_tree(plan)?;
        let shares_commits = |earlier: &&&Mergeable<'_>| {
            self.merger.method == Method::Merge
                && !earlier.stack.lineage.commits.is_disjoint(&next.stack.lineage.commits)
        };
        let relatives =
            plan.landed.iter().filter(shares_commits).map(|earlier| earlier.change.head);
        let parents: Vec<CommitId> = [self.base.commit].into_iter().chain(relatives).collect();
        let scratch = self.scratch();
        let theirs = next.change.head;
        let merged = self.merged(next, |commit| plan.heads.contains(commit));
        let keeps_its_base = parents.len() == 1 && merged == next.stack.landed;
        let merge_base = if keeps_its_base { next.stack.lineage.only_merge_base() } else { None };
        let ours = match merge_base {
            Some(_) => plan.tip,
            None => scratch.write_commit(NewCommit::new(before, &parents))?,
        };
        let job = MergeJob { ours, theirs, merge_base, merged };
        let applied = self.merge_whole(job, &mut plan.answers)?;
        plan.unwritten = applied.clone().unwrap_or_default();
        Ok(applied)
    }

    fn write_tree(&self, plan: &mut PartialPlan<'_>) -> Result<TreeId> {
        if !plan.unwritten.files.is_empty() {
            plan.tip.tree = self.scratch().edit(Some(plan.tip.tree), plan.unwritten.edits())?;
            plan.unwritten = Delta::default();
        }
        Ok(plan.tip.tree)
    }

    /// Starts from the cached plan if that is a prefix of `order`, and otherwise from the base.
    fn resume<'m>(&self, order: &[&'m Mergeable<'m>]) -> Result<PartialPlan<'m>> {
        let mut plan = PartialPlan {
            landed: Vec::new(),
            heads: HashSet::new(),
            writes: WriteSet::default(),
            tip: self.base,
            unwritten: Delta::default(),
            answers: self.cache("steps")?.read().unwrap_or_default(),
        };
        let stored: Option<Checkpoint> = self.cache("plan")?.read();
        let starts_the_order = |stored: &Checkpoint| {
            let Some(start) = order.get(..stored.heads.len()) else { return false };
            stored.key == self.checkpoint_key()
                && start.iter().map(|next| &next.change.head).eq(&stored.heads)
                && self.merged_by_step(start) == stored.merged
        };
        if let Some(stored) = stored.filter(starts_the_order)
            && self.has_contents(&stored.delta)?
        {
            for next in &order[..stored.heads.len()] {
                plan.push(next);
            }
            plan.writes.alters_attributes = self.alters_attributes(&stored.delta);
            plan.writes.delta = stored.delta.clone();
            plan.unwritten = stored.delta;
        }
        // `apply_delta` uses the blobs from each change's standalone merge, so they must exist.
        self.restore_contents(order[plan.landed.len()..].iter().copied())?;
        Ok(plan)
    }

    fn save(&self, plan: &PartialPlan<'_>, delta: Delta) -> Result<()> {
        self.cache("steps")?.write(&plan.answers)?;
        let heads = plan.landed.iter().map(|landed| landed.change.head).collect();
        let merged = self.merged_by_step(&plan.landed);
        self.cache("plan")?.write(&Checkpoint { key: self.checkpoint_key(), heads, merged, delta })
    }

    fn merged_by_step(&self, order: &[&Mergeable<'_>]) -> Vec<(usize, CommitId)> {
        let mut heads = HashSet::new();
        let mut by_step = Vec::new();
        for (step, next) in order.iter().enumerate() {
            let merged = self.merged(next, |commit| heads.contains(commit));
            by_step.extend(merged.all.into_iter().map(|head| (step, head)));
            heads.insert(next.change.head);
        }
        by_step
    }

    fn checkpoint_key(&self) -> String {
        self.key().with(self.base.commit).finish()
    }
}
