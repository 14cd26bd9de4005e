//! Finds which of a change's commits count as merged, although the base does not have them.
//!
//! A squash or a rebase lands copies. Left to itself, git would land the originals again with any change
//! that is stacked on them.

use std::sync::Arc;

use crate::Result;
use crate::git::{MergeJob, MergeTree, Merged, NewCommit, Scratch};
use crate::model::{
    Change, CommitId, LandedHead, Lineage, MergedHeads, Method, Tip, is_landing_of,
};

/// What a step of a plan makes of the earlier steps that it contains.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum EarlierSteps {
    /// They count only as far as plain git sees them. The gates plan this way.
    AsGitSees,
    /// They count as merged, as they will once the queue has landed them.
    CountAsMerged,
}

/// What one change is stacked on.
pub(super) struct Stack {
    pub lineage: Arc<Lineage>,
    /// The heads among its commits that the base has landed.
    pub landed: MergedHeads,
}

impl Stack {
    /// Starts no git process if the lineage is known, and holds no landed head.
    pub fn of(
        merge_tree: MergeTree<'_>,
        method: Method,
        base: Tip,
        change: &Change,
    ) -> Result<Self> {
        let scratch = merge_tree.scratch;
        let lineage = scratch.lineages(base.commit, [change.head])?.swap_remove(0);
        // A push to a change whose squash was reverted lands all of it again. What is merely stacked on
        // that change must not bring it back.
        let mut may_land_again =
            method != Method::Rebase && lineage.landed.iter().all(|it| it.head != change.head);
        let mut standing = Vec::new();
        for landed in &lineage.landed {
            if may_land_again && is_landing_of(&scratch.commit(landed.commit)?.message, change) {
                if is_reverted(merge_tree, base, landed.commit)? {
                    continue;
                }
                // The earlier landings are part of this one.
                may_land_again = false;
            }
            standing.push(*landed);
        }
        Self::new(scratch, change.head, lineage, standing)
    }

    /// The stack of a head that belongs to no change in particular, for which every landing stands.
    pub fn of_head(scratch: &Scratch, base: Tip, head: CommitId) -> Result<Self> {
        let lineage = scratch.lineages(base.commit, [head])?.swap_remove(0);
        let standing = lineage.landed.clone();
        Self::new(scratch, head, lineage, standing)
    }

    fn new(
        scratch: &Scratch,
        head: CommitId,
        lineage: Arc<Lineage>,
        mut standing: Vec<LandedHead>,
    ) -> Result<Self> {
        let mut landed = MergedHeads::default();
        if !standing.is_empty() {
            let commits: Vec<CommitId> = standing.iter().map(|it| it.commit).collect();
            let lacking = scratch.commits_outside(head, &commits)?;
            landed.all.extend(standing.iter().map(|it| it.head));
            standing.retain(|it| lacking.contains(&it.commit));
            landed.as_parents.extend(standing.iter().map(|it| it.head));
        }
        Ok(Self { lineage, landed })
    }

    /// The heads that count as merged once the steps for which `is_step` holds have landed too.
    pub fn merged_after(&self, is_step: impl Fn(&CommitId) -> bool) -> MergedHeads {
        let mut merged = self.landed.clone();
        for &head in self.lineage.commits.iter().filter(|commit| is_step(commit)) {
            merged.all.push(head);
            merged.as_parents.push(head);
        }
        merged
    }
}

/// Tells whether `base` has undone what `commit` did, by whatever means.
pub(super) fn is_reverted(merge_tree: MergeTree<'_>, base: Tip, commit: CommitId) -> Result<bool> {
    let scratch = merge_tree.scratch;
    let Some(&parent) = scratch.commit(commit)?.parents.first() else { return Ok(false) };
    // git would find the parent to be merged already, so its tree is put on top of the commit.
    let undoing = scratch.write_commit(NewCommit::new(scratch.tip(parent)?.tree, &[commit]))?;
    let revert = MergeJob { merge_base: Some(commit), ..MergeJob::new(base, undoing.commit) };
    match merge_tree.merge_all(&[revert], drop)?.swap_remove(0) {
        Merged::Clean(tree) => Ok(tree == base.tree),
        // Those lines have been edited since, so only a message can tell.
        Merged::Conflict(..) => scratch.has_revert(base.commit, commit),
    }
}
