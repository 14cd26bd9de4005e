//! Reads from the base's own commits what the queue has done there, so that it needs no record of it.

use std::collections::{BTreeSet, HashMap};

use bstr::ByteSlice;

use crate::Result;
use crate::engine::Merger;
use crate::engine::stacks::is_reverted;
use crate::events::Note;
use crate::git::{Commit, Scratch};
use crate::model::{
    BATCH_TRAILER, CHANGE_TRAILER, Change, CommitId, HEAD_TRAILER, Method, Tip, is_landing_of,
    values_of,
};

/// A queue that comes back after a crash looks at this many of the base's commits.
const RECENT_COMMITS: usize = 50;

/// The last commits that the base has been at, newest first.
pub(super) struct RecentCommits(Vec<Commit>);

/// The forge has merged only a part of a batch, to a tree that was not tested.
#[derive(Clone, Copy)]
pub(super) struct HalfLanded {
    pub commit: CommitId,
    /// Somebody else has put this many commits on top of it.
    pub by_others: usize,
}

impl RecentCommits {
    pub fn read(scratch: &Scratch, tip: CommitId) -> Result<Self> {
        let mut commits = Vec::new();
        let mut next = Some(tip);
        // A shallow clone lacks the oldest parents.
        while let Some(id) = next
            && commits.len() < RECENT_COMMITS
            && scratch.has_commit(id)?
        {
            next = commits.push_mut(scratch.commit(id)?).parents.first().copied();
        }
        Ok(Self(commits))
    }

    pub fn half_landed(&self) -> Option<HalfLanded> {
        let by_others = self.0.iter().position(|it| values(it, CHANGE_TRAILER).next().is_some())?;
        let last = &self.0[by_others];
        values(last, BATCH_TRAILER).next().map(|_| HalfLanded { commit: last.id, by_others })
    }

    /// The commit that `head` landed as.
    pub fn landing_of(&self, head: CommitId) -> Option<CommitId> {
        let head = head.to_string();
        let names_it =
            |commit: &&Commit| values(commit, HEAD_TRAILER).any(|it| it == head.as_bytes());
        self.0.iter().find(names_it).map(|commit| commit.id)
    }
}

/// Tells whether an open pull request only offers once more a `head` that `commit` brought into `base`. If
/// not, `commit` is its landing, and the forge has yet to hear of that.
pub(super) fn is_offered_again(
    merger: Merger<'_>,
    base: Tip,
    head: CommitId,
    commit: CommitId,
) -> Result<bool> {
    // No trailer names a head that is merely in the base's history.
    Ok(commit == head || is_reverted(merger.merge_tree, base, commit)?)
}

/// Warns of each of `changes` that was pushed to after its merge or rebase was reverted. Its author may
/// expect all of it back, but the base counts the older commits as merged.
pub(super) fn note_reverted_landings(
    merger: Merger<'_>,
    base: Tip,
    changes: &[&Change],
) -> Result<()> {
    let scratch = merger.scratch();
    let lineages = scratch.lineages(base.commit, changes.iter().map(|change| change.head))?;
    let forks = lineages.iter().flat_map(|lineage| lineage.merge_bases.iter().copied());
    let forks = Vec::from_iter(BTreeSet::from_iter(forks.filter(|&fork| fork != base.commit)));
    let merged: HashMap<CommitId, CommitId> = if forks.is_empty() {
        HashMap::new()
    } else {
        scratch.named_in_trailers(base.commit, &forks)?.into_iter().collect()
    };
    for (change, lineage) in changes.iter().zip(&lineages) {
        let rebased = if merger.method == Method::Rebase { lineage.landed.first() } else { None };
        let merged = lineage.merge_bases.iter().find_map(|fork| merged.get(fork));
        if let Some(&commit) = merged.or(rebased.map(|landed| &landed.commit))
            && is_landing_of(&scratch.commit(commit)?.message, change)
            && is_reverted(merger.merge_tree, base, commit)?
        {
            merger.observer.note(Note::OnlyNewCommitsLand(change, commit));
        }
    }
    Ok(())
}

fn values<'c>(commit: &'c Commit, key: &'c str) -> impl Iterator<Item = &'c [u8]> {
    values_of(&commit.message, key).map(ByteSlice::trim)
}
