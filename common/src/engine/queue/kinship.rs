//! Which changes have landed already, and which share commits with which.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use crate::Result;
use crate::engine::Session;
use crate::model::ancestry::Lineage;
use crate::model::change::Change;
use crate::model::ids::CommitId;
use crate::model::message::HEAD_TRAILER;

/// Changes are known by their places in the list that it was made from. `admitted` is ascending.
pub(super) struct Kinship<'a> {
    changes: &'a [Change],
    lineages: Vec<Arc<Lineage>>,
    /// By head, the commit whose trailer names it.
    marked: HashMap<CommitId, CommitId>,
}

impl<'a> Kinship<'a> {
    pub fn of(session: &Session<'_>, changes: &'a [Change]) -> Result<Self> {
        let (scratch, base) = (session.scratch(), session.base.tip.commit);
        Ok(Self {
            changes,
            lineages: scratch.lineages(base, changes.iter().map(|change| change.head))?,
            marked: scratch.named_in_trailers(base, HEAD_TRAILER)?.into_iter().collect(),
        })
    }

    /// The commit that brought it into the base.
    pub fn landed_as(&self, change: usize) -> Option<CommitId> {
        let head = self.changes[change].head;
        self.marked.get(&head).copied().or(self.own(change).is_empty().then_some(head))
    }

    pub fn contains(&self, change: usize, other: usize) -> bool {
        self.own(change).contains(&self.changes[other].head)
    }

    /// Each admitted change, with each that is not admitted, has not landed, and shares a commit.
    pub fn relatives(&self, admitted: &[usize]) -> BTreeSet<(usize, usize)> {
        let is_out = |other: &usize| {
            admitted.binary_search(other).is_err() && self.landed_as(*other).is_none()
        };
        let mut owners: BTreeMap<CommitId, Vec<usize>> = BTreeMap::new();
        for other in (0..self.changes.len()).filter(is_out) {
            self.own(other)
                .iter()
                .for_each(|&commit| owners.entry(commit).or_default().push(other));
        }
        let sharing = |change: usize| {
            let others = self.own(change).iter().filter_map(|commit| owners.get(commit));
            others.flatten().map(move |&other| (change, other))
        };
        admitted.iter().copied().flat_map(sharing).collect()
    }

    /// Whether two changes share more than the commits of admitted ones that `other` is stacked on.
    pub fn share_unvouched(&self, change: usize, other: usize, admitted: &[usize]) -> bool {
        let parents: Vec<usize> =
            admitted.iter().copied().filter(|&parent| self.contains(other, parent)).collect();
        let mut shared = self.own(change).intersection(self.own(other));
        shared.any(|commit| parents.iter().all(|&parent| !self.own(parent).contains(commit)))
    }

    fn own(&self, change: usize) -> &BTreeSet<CommitId> {
        &self.lineages[change].own
    }
}
