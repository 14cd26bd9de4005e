//! Finds the merge bases of many changes from one reading of the history, which git would walk
//! again for every merge.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;

use serde::{Deserialize, Serialize};

use crate::model::ids::CommitId;

/// A commit graph. Each commit's number is higher than its parents', so no date has to be trusted.
pub struct Ancestry {
    numbers: HashMap<CommitId, usize>,
    commits: Vec<(CommitId, Vec<usize>)>,
    in_base: Vec<bool>,
}

/// Where a change branches off from the base.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lineage {
    /// The change's commits that the base does not have.
    pub commits: BTreeSet<CommitId>,
    /// An unrelated history has no merge base, and a criss-cross history has several.
    pub merge_bases: Vec<CommitId>,
    /// Those of `commits` that a `Landgate-Head` trailer on the base names, the latest landing first.
    pub landed: Vec<LandedHead>,
    /// Those of `commits` in which jj records a conflict that nobody has resolved.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conflicted: Vec<CommitId>,
}

/// Keeps the order of `changes`, but moves each parent up to just before its first child. `stack` gives
/// a change's id, and those of all changes that it contains.
pub fn parents_first<'c, C, Id: Eq + Hash + 'c>(
    changes: &'c [C],
    stack: impl Fn(&'c C) -> (&'c Id, &'c [Id]),
) -> Vec<&'c C> {
    let mut first_needed: HashMap<&Id, usize> = HashMap::new();
    for (index, (id, parents)) in changes.iter().map(&stack).enumerate() {
        for id in parents.iter().chain([id]) {
            first_needed.entry(id).or_insert(index);
        }
    }
    let mut order = Vec::from_iter(changes);
    order.sort_by_key(|change| {
        let (id, parents) = stack(change);
        (first_needed[id], parents.len())
    });
    order
}

/// A head that the queue has landed, and the commit whose trailer says so.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LandedHead {
    pub head: CommitId,
    pub commit: CommitId,
}

/// The commits of a change that count as merged, with all that they contain.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct MergedHeads {
    pub all: Vec<CommitId>,
    /// A merge takes these for parents of the base. The change has merged the landings of the others,
    /// which are better merge bases.
    pub as_parents: Vec<CommitId>,
}

impl Lineage {
    pub fn only_merge_base(&self) -> Option<CommitId> {
        match self.merge_bases[..] {
            [only] => Some(only),
            _ => None,
        }
    }
}

impl Ancestry {
    /// `history` lists each commit with its parents, and a parent comes before its children.
    pub fn new(base: CommitId, history: Vec<(CommitId, Vec<CommitId>)>) -> Self {
        let numbers: HashMap<CommitId, usize> =
            history.iter().map(|(id, _)| *id).zip(0..).collect();
        let numbered = |parents: Vec<CommitId>| {
            parents.iter().filter_map(|id| numbers.get(id).copied()).collect()
        };
        let commits: Vec<(CommitId, Vec<usize>)> =
            history.into_iter().map(|(id, parents)| (id, numbered(parents))).collect();
        let mut in_base = vec![false; commits.len()];
        for (number, (id, parents)) in commits.iter().enumerate().rev() {
            in_base[number] |= *id == base;
            if in_base[number] {
                for &parent in parents {
                    in_base[parent] = true;
                }
            }
        }
        Self { numbers, commits, in_base }
    }

    pub fn lineage(&self, head: CommitId) -> Lineage {
        let mut lineage = Lineage::default();
        let mut fork_points = BTreeSet::new();
        let mut stack: Vec<usize> = self.numbers.get(&head).copied().into_iter().collect();
        while let Some(number) = stack.pop() {
            let (id, parents) = &self.commits[number];
            if self.in_base[number] {
                fork_points.insert(number);
            } else if lineage.commits.insert(*id) {
                stack.extend(parents);
            }
        }

        // A fork point that is an ancestor of another is not a merge base. The walk goes newest
        // first, so each commit is seen after all of its descendants.
        let mut reached = BTreeSet::new();
        while let Some(&newest) = fork_points.last() {
            let number = reached.last().map_or(newest, |&last: &usize| last.max(newest));
            let is_fork = fork_points.remove(&number);
            let is_reached = reached.remove(&number);
            let (id, parents) = &self.commits[number];
            if is_fork && !is_reached {
                lineage.merge_bases.push(*id);
            }
            reached.extend(parents);
        }
        lineage
    }
}
