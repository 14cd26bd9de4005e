//! Reads from the base's own commits what has landed there, and what has been taken out again.

use std::collections::{BTreeSet, HashMap};

use bstr::ByteSlice;

use crate::Result;
use crate::engine::inputs::RefTarget;
use crate::engine::stacks::is_reverted;
use crate::engine::{Inputs, Merger};
use crate::events::Note;
use crate::git::{Commit, Scratch};
use crate::model::{
    BATCH_TRAILER, CHANGE_TRAILER, Change, CommitId, HEAD_TRAILER, MAX_DROPPED, Method, Records,
    Tip, is_landing_of, values_of,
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

/// Lists the commits that the base has lost since the queue last saw it, with those of the changes that had
/// landed as copies in them. The list is empty if the base has moved forwards.
pub(super) fn dropped_commits(inputs: &Inputs<'_>, records: &Records) -> Result<Vec<CommitId>> {
    let scratch = inputs.merger.scratch();
    let new = inputs.base.tip.commit;
    let Some(old) = records.base else { return Ok(Vec::new()) };
    if !scratch.has_commit(old)?
        && let Some(remote) = inputs.base.remote()
    {
        // A remote often keeps a commit for a while after its last ref is gone.
        _ = inputs.remotes.fetch([&RefTarget::on(remote, old.into())], false);
    }

    let mut dropped = BTreeSet::from([old]);
    let mut heads = Vec::new();
    if scratch.has_commit(old)? {
        dropped = scratch.commits_outside(new, &[old])?;
        if dropped.is_empty() {
            return Ok(Vec::new());
        }
        for (head, commit) in scratch.named_in_trailers(old, &[new])? {
            if dropped.contains(&commit) {
                heads.push(head);
            }
        }
    }
    // A rebase by the forge leaves no trailer, and the old commits may be gone. The base's own are all here.
    for entry in records.entries() {
        if let Some(commit) = entry.status.commit()
            && (dropped.contains(&commit) || !scratch.has_commit(commit)?)
        {
            dropped.insert(commit);
            heads.push(entry.change.head);
        }
    }
    for &head in &heads {
        if scratch.has_commit(head)? {
            dropped.extend(scratch.commits_outside(new, &[head])?);
        }
    }

    let mut kept = Vec::new();
    for &id in &dropped {
        // Whatever contains one of too many commits contains one of the oldest too.
        let is_implied = dropped.len() > MAX_DROPPED / 2
            && scratch.has_commit(id)?
            && scratch.commit(id)?.parents.iter().any(|parent| dropped.contains(parent));
        if !is_implied {
            kept.push(id);
        }
    }
    kept.extend(heads.into_iter().filter(|head| !dropped.contains(head)));
    Ok(kept)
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
