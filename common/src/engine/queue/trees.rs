//! Builds the trees that the queue's machine asks about, and chooses the order that it starts from.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::admission::Admission;
use crate::Result;
use crate::engine::{EarlierSteps, FixedMergeBases, Forecast, Merger, Stack, Workspace};
use crate::model::machine::Key;
use crate::model::{
    Candidate, Change, ChangeId, ChangeStatus, CommitId, Conflict, Landing, MergedHeads, Method,
    QueueEntry, Tip, WaitReason,
};

/// The changes that the machine knows by their keys, and every step that has been merged for it.
pub(super) struct Trees<'a> {
    merger: Merger<'a>,
    changes: Vec<Change>,
    /// The base after each number of landings. In a preview nothing lands, so each is a plan.
    pub bases: Vec<Candidate>,
    /// The merge bases hold from this many landings on.
    merge_bases: (usize, FixedMergeBases),
    /// The heads that plans are likely to hold, and the base whose history was last read for all of them.
    expected: (Vec<CommitId>, Option<Tip>),
    /// Maps a base and a change to what that change is stacked on.
    stacks: HashMap<(CommitId, Key), Stack>,
    /// Maps a commit, the head that was merged into it and what counted as merged to the result.
    steps: HashMap<(CommitId, CommitId, MergedHeads), Landing>,
}

impl<'a> Trees<'a> {
    pub fn new(merger: Merger<'a>, base: Tip) -> Self {
        Self {
            merger,
            changes: Vec::new(),
            bases: vec![Candidate::base(base)],
            merge_bases: Default::default(),
            expected: Default::default(),
            stacks: Default::default(),
            steps: Default::default(),
        }
    }

    pub fn add(&mut self, change: &Change) -> Key {
        self.changes.push(change.clone());
        Key(self.changes.len() - 1)
    }

    pub fn change(&self, key: Key) -> &Change {
        &self.changes[key.0]
    }

    pub fn landings(&self) -> usize {
        self.bases.len() - 1
    }

    pub fn latest_base(&self) -> &Candidate {
        &self.bases[self.landings()]
    }

    /// Prepares for plans of `changes` on the latest base.
    pub fn expect(&mut self, changes: &[Change]) -> Result<()> {
        let base = self.latest_base().tip;
        self.merge_bases = (self.landings(), self.merger.fixed_merge_bases(base, changes)?);
        self.expected = (changes.iter().map(|change| change.head).collect(), None);
        Ok(())
    }

    /// Merges `plan` into the base after so many `landings`. It returns the tip after each step, or the
    /// first change that conflicts.
    pub fn merge(
        &mut self,
        landings: usize,
        plan: &[Key],
    ) -> Result<Result<Vec<Tip>, (Key, Conflict)>> {
        self.find_stacks(self.bases[landings].base, plan)?;
        let none = FixedMergeBases::default();
        let (since, fixed) = &self.merge_bases;
        let merge_bases = if landings >= *since { fixed } else { &none };
        let start = &self.bases[landings];
        let mut heads: HashSet<CommitId> = start.changes().map(|change| change.head).collect();
        let mut onto = start.tip;
        let mut tips = Vec::new();
        for &key in plan {
            let head = self.changes[key.0].head;
            let stack = &self.stacks[&(start.base.commit, key)];
            let step = (onto.commit, head, stack.merged_after(|commit| heads.contains(commit)));
            let landing = match self.steps.get(&step) {
                Some(known) if !known.is_provisional() => known.clone(),
                _ => self.merger.merge_step(&merge_bases.job(onto, head, step.2.clone()), stack)?,
            };
            self.steps.insert(step, landing.clone());
            heads.insert(head);
            match landing {
                Landing::Clean(tip) => onto = tip,
                Landing::Conflict(conflict) => return Ok(Err((key, conflict))),
            }
            tips.push(onto);
        }
        Ok(Ok(tips))
    }

    fn find_stacks(&mut self, base: Tip, plan: &[Key]) -> Result<()> {
        let is_new = |&key: &Key| !self.stacks.contains_key(&(base.commit, key));
        let new: Vec<Key> = plan.iter().copied().filter(is_new).collect();
        // One reading of the history serves all the plans on a new base.
        if !new.is_empty() && self.expected.1.replace(base) != Some(base) {
            self.merger.scratch().lineages(base.commit, self.expected.0.iter().copied())?;
        }
        let stacks = self.merger.stacks(base, new.iter().map(|&key| self.change(key)))?;
        self.stacks.extend(new.into_iter().map(|key| (base.commit, key)).zip(stacks));
        Ok(())
    }

    /// The candidate for a `plan` that [`Self::merge`] gave these `tips` for.
    pub fn candidate(&self, landings: usize, plan: &[Key], tips: &[Tip]) -> Candidate {
        let then = |before: Candidate, (&key, &tip)| before.then(self.change(key), tip);
        plan.iter().zip(tips).fold(self.bases[landings].clone(), then)
    }
}

/// Puts the admitted changes in the order that lands the most, and excludes those that cannot merge. It
/// also maps each change that the order leaves in conflict to the one that puts it there.
pub(super) fn best_order(
    workspace: &Workspace<'_>,
    merger: Merger<'_>,
    base: Tip,
    admission: &mut Admission,
    reuse: bool,
) -> Result<(Vec<Change>, BTreeMap<ChangeId, ChangeId>)> {
    let changes = admission.admitted();
    let Forecast { landings, conflicts_after, contains, plan, .. } =
        Forecast::compute(merger, workspace, base, &changes, EarlierSteps::CountAsMerged, reuse)?;

    // A change that undoes its parent is empty by itself, but not once the parent has landed.
    let is_empty = |index: usize| {
        merger.method != Method::Merge
            && landings[index].tip().is_some_and(|it| it.tree == base.tree)
    };
    for (index, change) in changes.iter().enumerate() {
        let in_conflict = contains[index].iter().find(|&&parent| landings[parent].tip().is_none());
        let entry = match (&landings[index], in_conflict) {
            (Landing::Conflict(conflict), _) => {
                QueueEntry::conflicts(change, Some(Vec::new()), conflict.clone())
            }
            _ if is_empty(index) && contains[index].iter().all(|&parent| is_empty(parent)) => {
                QueueEntry::unmerged(change, ChangeStatus::Empty)
            }
            (_, Some(&parent)) => {
                QueueEntry::waits(change, WaitReason::Contains(changes[parent].id.clone()))
            }
            _ => continue,
        };
        admission.excluded.insert(change.id.clone(), entry);
    }

    let steps: HashMap<usize, usize> = plan.iter().copied().zip(0..).collect();
    let mut rivals = BTreeMap::new();
    for &first in plan.iter().rev() {
        let later = conflicts_after[first].iter().filter(|(other, _)| !steps.contains_key(other));
        rivals.extend(
            later.map(|(other, _)| (changes[*other].id.clone(), changes[first].id.clone())),
        );
    }
    let is_planned = |index: &usize| contains[*index].iter().all(|it| steps.contains_key(it));
    let mut order: Vec<usize> = (0..changes.len()).collect();
    order.retain(|&index| !admission.excluded.contains_key(&changes[index].id));
    order.sort_by_key(|index| match steps.get(index) {
        Some(&step) if is_planned(index) => step,
        _ => usize::MAX,
    });
    Ok((order.into_iter().map(|index| changes[index].clone()).collect(), rivals))
}
