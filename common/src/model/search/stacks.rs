//! Which changes contain which.

use std::collections::BTreeSet;

use super::Plan;

/// The queue's changes, each with all the earlier ones that it contains: its parents.
#[derive(Clone, Debug)]
pub struct Stacks {
    parents: Vec<BTreeSet<usize>>,
}

impl Stacks {
    /// `contains(later, earlier)` need only name direct parents. Parents must be queued first.
    pub fn new(changes: usize, mut contains: impl FnMut(usize, usize) -> bool) -> Self {
        let mut parents: Vec<BTreeSet<usize>> = Vec::with_capacity(changes);
        for later in 0..changes {
            let direct = (0..later).filter(|&earlier| contains(later, earlier));
            let all = direct.flat_map(|parent| parents[parent].iter().copied().chain([parent]));
            parents.push(all.collect());
        }
        Self { parents }
    }

    pub(super) fn changes(&self) -> std::ops::Range<usize> {
        0..self.parents.len()
    }

    pub(super) fn parents(&self, change: usize) -> impl Iterator<Item = usize> {
        self.parents[change].iter().copied()
    }

    pub(super) fn contains(&self, change: usize, parent: usize) -> bool {
        self.parents[change].contains(&parent)
    }

    /// The part of `plan` that is `wanted`, or contained in a change that is.
    pub(super) fn only(&self, plan: &[usize], wanted: &[usize]) -> Plan {
        let kept: BTreeSet<usize> =
            wanted.iter().flat_map(|&change| self.parents(change).chain([change])).collect();
        plan.iter().copied().filter(|change| kept.contains(change)).collect()
    }

    /// `plan` less `dropped` and whatever contains it.
    pub(super) fn without(&self, plan: &[usize], dropped: usize) -> Plan {
        let stays = |&change: &usize| change != dropped && !self.contains(change, dropped);
        plan.iter().copied().filter(stays).collect()
    }
}
