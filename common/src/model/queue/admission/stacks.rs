//! Works out which changes have landed, and which contain which.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use crate::model::ancestry::Lineage;
use crate::model::change::{Change, ChangeId};
use crate::model::ids::CommitId;
use crate::model::landing::Method;

/// Which changes have landed already, and which share commits with which.
#[derive(Default)]
pub struct StackGraph {
    /// Maps each head that is not in `landed` to where it leaves the base.
    pub lineages: HashMap<CommitId, Arc<Lineage>>,
    /// Maps a head to the base's commit whose `Landgate-Head` trailer names it.
    pub landed: HashMap<CommitId, CommitId>,
    /// Maps each head that has landed as a copy, and that some change still contains, to its lineage.
    pub copied: HashMap<CommitId, Arc<Lineage>>,
}

impl StackGraph {
    /// Enters a head whose history cannot be read. A change that contains it is still seen to.
    pub fn add_unread(&mut self, head: CommitId) {
        let lineage = Lineage { commits: BTreeSet::from([head]), ..Lineage::default() };
        self.lineages.entry(head).or_insert(Arc::new(lineage));
    }

    /// Maps each of `changes` to the others that it contains. Of two at one head, the later contains the
    /// earlier.
    pub fn parents(&self, changes: &[&Change]) -> HashMap<ChangeId, Vec<ChangeId>> {
        let mut at_head: HashMap<CommitId, Vec<usize>> = HashMap::new();
        for (index, change) in changes.iter().enumerate() {
            at_head.entry(change.head).or_default().push(index);
        }
        let parents = |(index, change): (usize, &&Change)| {
            let contained = self.commits(change).iter().filter_map(|commit| at_head.get(commit));
            let others =
                contained.flatten().filter(|&&it| it < index || changes[it].head != change.head);
            (change.id.clone(), others.map(|&it| changes[it].id.clone()).collect())
        };
        changes.iter().enumerate().map(parents).collect()
    }

    /// The commit that brought `change` into the base.
    pub fn landed_as(&self, change: &Change) -> Option<CommitId> {
        let named = self.landed.get(&change.head).copied();
        named.or_else(|| self.commits(change).is_empty().then_some(change.head))
    }

    pub fn contains(&self, change: &Change, other: &Change) -> bool {
        self.commits(change).contains(&other.head)
    }

    /// Whether `change` contains the commit that the base is at.
    pub fn is_on_top_of(&self, change: &Change, base: CommitId) -> bool {
        self.lineages[&change.head].only_merge_base() == Some(base)
    }

    /// Finds one of `commits` that `change` would bring into the base by `method`.
    pub fn first_among(
        &self,
        change: &Change,
        commits: &BTreeSet<CommitId>,
        method: Method,
    ) -> Option<CommitId> {
        let mut found = self.commits(change).intersection(commits).copied();
        // A merge brings every commit into the base's history, even one whose edits are there already.
        found.find(|commit| method == Method::Merge || !self.has_landed_in(change, commit))
    }

    /// Whether `commit` belongs to a head that `change` contains, and that has landed as a copy.
    fn has_landed_in(&self, change: &Change, commit: &CommitId) -> bool {
        let mut landed = self.lineages[&change.head].landed.iter();
        landed.any(|it| self.copied[&it.head].commits.contains(commit))
    }

    /// Pairs each of `admitted` with each of `others` that has not landed and shares a commit with it.
    pub fn sharing_commits<'c>(
        &self,
        admitted: &[&'c Change],
        others: &[&'c Change],
    ) -> Vec<(&'c Change, &'c Change)> {
        let mut owners: HashMap<CommitId, Vec<usize>> = HashMap::new();
        for (index, other) in
            others.iter().enumerate().filter(|(_, it)| self.landed_as(it).is_none())
        {
            for &commit in self.commits(other) {
                owners.entry(commit).or_default().push(index);
            }
        }
        let pairs = |&change: &&'c Change| {
            let sharing = self.commits(change).iter().filter_map(|commit| owners.get(commit));
            BTreeSet::from_iter(sharing.flatten())
                .into_iter()
                .map(move |&index| (change, others[index]))
        };
        admitted.iter().flat_map(pairs).collect()
    }

    /// Whether two changes share more than what has landed, and the admitted ones that `other` is stacked on.
    pub fn share_unadmitted(&self, change: &Change, other: &Change, admitted: &[&Change]) -> bool {
        let parents: Vec<_> =
            admitted.iter().filter(|parent| self.contains(other, parent)).collect();
        let shared = self.commits(change).intersection(self.commits(other));
        let mut shared = shared.filter(|commit| {
            !self.has_landed_in(change, commit) && !self.has_landed_in(other, commit)
        });
        shared.any(|commit| parents.iter().all(|parent| !self.commits(parent).contains(commit)))
    }

    /// The commits of `change` that the base does not have.
    fn commits(&self, change: &Change) -> &BTreeSet<CommitId> {
        &self.lineages[&change.head].commits
    }
}
