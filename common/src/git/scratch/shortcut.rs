//! Spares git the base's history since a change branched off.
//!
//! To list a change's commits, git walks the base back to their merge base, and for a rebase it also diffs
//! every commit on the way. Done for each change, that takes minutes if they are old. The merge bases are
//! known from one reading of the history, so a graft makes them the base's parents for one command.
//!
//! A git that ignored grafts would give the same answers, only more slowly.

use std::collections::{BTreeSet, HashSet};
use std::io::Write;
use std::path::Path;

use bstr::{BString, ByteSlice};

use super::{Attributes, NewCommit, Scratch};
use crate::Result;
use crate::error::InState;
use crate::git::command::{Git, parse};
use crate::model::{CommitId, Lineage};

/// A change with more commits is compared with the base by itself, so that it cannot slow the others.
const MAX_COMMITS_TO_COPY: usize = 250;

/// A way from a base straight to where some heads leave it.
pub(in crate::git) struct Shortcut {
    base: CommitId,
    merge_bases: BTreeSet<CommitId>,
}

impl Scratch {
    /// Fails if `tip`, which is `base` with `heads` landed, needs an object that is gone. No ref of the
    /// user's protects what we borrow for a change, so their `git gc` can take it away at any moment.
    pub fn require_objects(&self, base: CommitId, tip: CommitId, heads: &[CommitId]) -> Result<()> {
        let mut git = self.git().args(["rev-list", "--objects", "--quiet"]);
        if self.is_partial() {
            git = git.args(["--missing=allow-any"]);
        }
        self.walk(git.args([format!("{base}..{tip}")]), self.shortcut(base, heads))?;
        Ok(())
    }

    /// Runs a command that walks the history, by the `shortcut` if there is one.
    pub(in crate::git) fn walk(&self, git: Git, shortcut: Option<Shortcut>) -> Result<BString> {
        let Some(Shortcut { base, merge_bases }) = shortcut else { return git.output() };
        let parents: String = merge_bases.iter().map(|parent| format!(" {parent}")).collect();
        let mut grafts = tempfile::NamedTempFile::new_in(&self.path).in_state(&self.path)?;
        // Naming each parent twice makes the base a merge, which git compares with no patch.
        writeln!(grafts, "{base}{parents}{parents}").in_state(&self.path)?;
        git.env("GIT_GRAFT_FILE", grafts.path()).set("advice.graftFileDeprecated", "false").output()
    }

    /// Returns a shortcut that alters nothing about which commits of `head` another commit lacks.
    pub(in crate::git) fn shortcut_to(&self, head: CommitId) -> Option<Shortcut> {
        let base = (*self.latest_base.lock())?;
        self.shortcut(base, &[head])
    }

    /// Does the same if the commits that it hides have none of the patches of `head`. Patches are compared
    /// under the head's attributes, for which a work tree is made in `temporary`.
    pub(in crate::git) fn shortcut_past_other_patches(
        &self,
        head: CommitId,
        temporary: &Path,
    ) -> Result<Option<Shortcut>> {
        // A partial clone might have to fetch files that no single change needs.
        if self.is_partial() {
            return Ok(None);
        }
        let Some(shortcut) = self.shortcut_to(head) else { return Ok(None) };
        let base = shortcut.base;
        // Other threads wait here, since the one search answers their question too.
        let mut repeats = self.repeats.lock();
        if !repeats.contains_key(&(base, head)) {
            let attributes = self.attributes(self.tip(head)?.tree)?;
            let mut heads = Vec::new();
            for key @ (of_base, other) in self.lineages.keys() {
                if of_base == base
                    && !repeats.contains_key(&key)
                    && self.has_attributes(other, &attributes)
                {
                    heads.push(other);
                }
            }
            heads.sort();
            let work_tree = attributes.work_tree(self, temporary)?;
            // If one change makes the search fail, only that one fails when each is compared by itself.
            let new = self.heads_with_new_patches(base, &heads, &work_tree).unwrap_or_default();
            for other in heads {
                repeats.insert((base, other), !new.contains(&other));
            }
        }
        if repeats.get(&(base, head)) == Some(&false) { Ok(Some(shortcut)) } else { Ok(None) }
    }

    /// Returns `None` if a lineage is not known, or there is nothing to skip.
    fn shortcut(&self, base: CommitId, heads: &[CommitId]) -> Option<Shortcut> {
        // Deepening a shallow clone can move a merge base.
        if !self.shallow().is_empty() {
            return None;
        }
        let mut merge_bases = BTreeSet::new();
        for &head in heads {
            merge_bases.extend(&self.lineages.lookup(&(base, head))?.merge_bases);
        }
        // A head that contains the base contains all that would be skipped.
        if merge_bases.is_empty() || merge_bases.contains(&base) {
            return None;
        }
        Some(Shortcut { base, merge_bases })
    }

    fn has_attributes(&self, head: CommitId, attributes: &Attributes) -> bool {
        let own = self.tip(head).and_then(|tip| self.attributes(tip.tree));
        own.is_ok_and(|own| own == *attributes)
    }

    /// Returns those of `heads` of which `base` surely has no patch, from one walk of its history. Their
    /// commits are copied onto one branch from a commit that they all contain, for git to compare with `base`.
    fn heads_with_new_patches(
        &self,
        base: CommitId,
        heads: &[CommitId],
        work_tree: &Path,
    ) -> Result<HashSet<CommitId>> {
        let mut lineages = Vec::new();
        let mut merge_bases = BTreeSet::new();
        for (&head, lineage) in heads.iter().zip(self.lineages(base, heads.iter().copied())?) {
            if is_worth_copying(base, &lineage) {
                merge_bases.extend(&lineage.merge_bases);
                lineages.push((head, lineage));
            }
        }
        let Some(mut branch) = self.common_ancestor(&Vec::from_iter(merge_bases))? else {
            return Ok(HashSet::new());
        };

        let own: BTreeSet<CommitId> =
            lineages.iter().flat_map(|(_, lineage)| lineage.commits.iter().copied()).collect();
        let mut copies = Vec::new();
        for id in own {
            let commit = self.commit(id)?;
            let before = match commit.parents[..] {
                [] => self.edit(None, [])?,
                [parent] => self.tip(parent)?.tree,
                _ => continue,
            };
            // The step back to the parent's tree is written as a merge, so that git does not diff it.
            let parent = self.write_commit(NewCommit::new(before, &[branch, branch]))?.commit;
            branch = self.write_commit(NewCommit::new(commit.tree, &[parent]))?.commit;
            copies.push((id, branch));
        }

        let git = self.git().in_work_tree(work_tree).args(["rev-list", "--right-only"]);
        let listing = git.args(["--cherry-pick", &format!("{base}...{branch}"), "--"]).output()?;
        let new: HashSet<CommitId> = listing.lines().map(parse).collect::<Result<_>>()?;
        let mut repeated = BTreeSet::new();
        for (original, copy) in copies {
            if !new.contains(&copy) {
                repeated.insert(original);
            }
        }
        lineages.retain(|(_, lineage)| lineage.commits.is_disjoint(&repeated));
        Ok(lineages.into_iter().map(|(head, _)| head).collect())
    }
}

fn is_worth_copying(base: CommitId, lineage: &Lineage) -> bool {
    let is_behind = !lineage.merge_bases.is_empty() && !lineage.merge_bases.contains(&base);
    is_behind && lineage.commits.len() <= MAX_COMMITS_TO_COPY
}
