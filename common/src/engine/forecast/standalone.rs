//! Lands each change alone on the base, and works out what its merge reads and writes.

use std::collections::{BTreeMap, BTreeSet};

use bstr::BString;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Forecaster, Mergeable};
use crate::engine::Stack;
use crate::events::Stage;
use crate::git::{Commit, MergeJob, MergeTree, Merged};
use crate::model::forecast::overlap::{Edit, ReadSet, WriteSet};
use crate::model::{
    Change, Delta, Entry, FileChange, KeyBuilder, Landing, Lineage, Method, ObjectId, Tip, TreeId,
    is_attributes_file, parent_directories,
};
use crate::{Error, Result};

/// The result of landing one change alone, as it is cached.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Standalone {
    pub landing: Landing,
    /// The diff from the base to the landing tree.
    pub delta: Delta,
    /// The diff from the merge base to the head. Under rebase, it covers every replayed commit.
    pub own_delta: Delta,
    /// Any other change could alter this one's merge.
    pub is_unbounded: bool,
    /// The paths that differ only in case in the landing tree, and did not in the base.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub case_collisions: Vec<[String; 2]>,
}

impl Forecaster<'_> {
    pub(super) fn land_standalone(
        &self,
        changes: &[Change],
        stacks: &[Stack],
    ) -> Result<Vec<Standalone>> {
        let on_base = self.key().with(self.base.commit);
        let key = |(change, stack): (&Change, &Stack)| {
            stack
                .landed
                .all
                .iter()
                .fold(on_base.clone().with(change.head), KeyBuilder::with)
                .finish()
        };
        let keys: Vec<String> = changes.iter().zip(stacks).map(key).collect();
        let lasts = |alone: &Standalone| !alone.landing.is_provisional();
        let mut standalone = self.cache("landings")?.for_keys_keeping(&keys, lasts, |unknown| {
            let jobs: Vec<MergeJob> =
                unknown.iter().map(|&index| self.job(&changes[index], &stacks[index])).collect();
            self.merger.observer.stage(Stage::Merging, jobs.len());
            if self.merger.method == Method::Rebase {
                let replays = self.merger.rebase_each(&jobs)?.into_par_iter();
                replays.map(|replay| self.after_rebase(replay.so_far, &replay.picked)).collect()
            } else {
                let landed = jobs.par_iter().zip(unknown).zip(self.merger.merge_each(&jobs)?);
                landed
                    .map(|((job, &at), it)| self.after_merge(job, &stacks[at].lineage, it))
                    .collect()
            }
        })?;
        for ((change, stack), alone) in changes.iter().zip(stacks).zip(&mut standalone) {
            if let Some(conflict) = self.merger.unresolved_conflict(change.head, stack) {
                *alone = self.with_delta(Landing::Conflict(conflict))?;
            }
        }
        Ok(standalone)
    }

    /// Lands these changes again if their objects were deleted with an earlier run.
    pub(super) fn restore<'m>(
        &self,
        needed: impl IntoIterator<Item = &'m Mergeable<'m>>,
    ) -> Result<()> {
        let is_lost = |change: &Mergeable<'_>| {
            Ok(!self.scratch().has(change.landed.commit)? && !self.rebuild_landing(change)?)
        };
        let lost = distinct_where(needed, is_lost)?.into_iter();
        let jobs: Vec<MergeJob> = lost.map(|lost| self.job(lost.change, lost.stack)).collect();
        if !jobs.is_empty() {
            self.merger.observer.stage(Stage::MergingAgain, jobs.len());
            let landings = self.merger.merge_each(&jobs)?;
            // They have all merged before, but their submodules may have to be fetched again.
            if let Some(conflict) = landings.iter().find_map(Landing::conflict) {
                return Err(Error::remote(
                    &conflict.reason,
                    "give --rerun to merge the other changes without it",
                ));
            }
        }
        Ok(())
    }

    /// Writes a landing's trees and commit from its diff, and tells whether that gave the same commit.
    fn rebuild_landing(&self, change: &Mergeable<'_>) -> Result<bool> {
        if self.merger.method == Method::Rebase || !self.has_contents(&change.delta)? {
            return Ok(false);
        }
        let tree = self.scratch().edit(Some(self.base.tree), change.delta.edits())?;
        Ok(self.merger.commit(&self.job(change.change, change.stack), tree)? == change.landed)
    }

    /// Like `restore`, but only if a blob is gone. Most blobs are the head's own, or have been kept.
    pub(super) fn restore_contents<'m>(
        &self,
        needed: impl IntoIterator<Item = &'m Mergeable<'m>>,
    ) -> Result<()> {
        self.restore(distinct_where(needed, |change| Ok(!self.has_contents(&change.delta)?))?)
    }

    pub(super) fn has_contents(&self, delta: &Delta) -> Result<bool> {
        blobs(delta).try_fold(true, |has_all, blob| Ok(has_all && self.scratch().has(blob)?))
    }

    fn job(&self, change: &Change, stack: &Stack) -> MergeJob {
        let merge_base = stack.lineage.only_merge_base();
        let merged = stack.landed.clone();
        MergeJob { ours: self.base, theirs: change.head, merge_base, merged }
    }

    fn after_merge(
        &self,
        job: &MergeJob,
        lineage: &Lineage,
        landing: Landing,
    ) -> Result<Standalone> {
        let mut alone = self.with_delta(landing)?;
        if alone.landing.tip().is_none() {
            return Ok(alone);
        }
        let Some(from) = self.merge_base_tree(lineage)? else {
            return Ok(Standalone { is_unbounded: true, ..alone });
        };
        alone.own_delta = self.scratch().delta(from, self.scratch().tip(job.theirs)?.tree)?;
        // Renames are followed only from a merge base that is a real commit.
        alone.is_unbounded = self.adds_where_we_removed(&alone.own_delta, from, self.base.tree)?
            || (job.merge_base.is_none()
                && self.has_missing_files(&alone.own_delta, self.base.tree)?);
        Ok(alone)
    }

    /// Returns the merge base's tree. git merges two merge bases into one, and so does this if the
    /// merge is clean in both directions.
    fn merge_base_tree(&self, lineage: &Lineage) -> Result<Option<TreeId>> {
        let tips = lineage.merge_bases.iter().map(|&commit| self.scratch().tip(commit));
        match tips.collect::<Result<Vec<Tip>>>()?[..] {
            [only] => Ok(Some(only.tree)),
            [one, other] => {
                let both_ways =
                    [MergeJob::new(one, other.commit), MergeJob::new(other, one.commit)];
                // git merges them by the base's attributes, not by their own, and without submodules.
                let merge_tree = MergeTree {
                    honour_attributes: false,
                    submodules: None,
                    ..self.merger.merge_tree
                };
                let [Merged::Clean(tree), Merged::Clean(again)] =
                    merge_tree.merge_all(&both_ways, drop)?[..]
                else {
                    return Ok(None);
                };
                let differing = self.scratch().delta(one.tree, other.tree)?.files;
                let paths = differing.keys().map(AsRef::as_ref).collect();
                let with_rules = self.merger.merge_tree.with_merge_rules(self.base.tree, &paths)?;
                Ok((tree == again && with_rules.is_empty()).then_some(tree))
            }
            _ => Ok(None),
        }
    }

    fn after_rebase(&self, landing: Landing, picked: &[(TreeId, Commit)]) -> Result<Standalone> {
        let scratch = self.scratch();
        let mut alone = self.with_delta(landing)?;
        if alone.landing.tip().is_some() {
            let mut shrunk: BTreeSet<BString> = BTreeSet::new();
            for (onto, pick) in picked {
                let from = match pick.parents.first() {
                    Some(&parent) => scratch.tip(parent)?.tree,
                    None => scratch.edit(None, [])?,
                };
                let mut own_delta = scratch.delta(from, pick.tree)?;
                alone.is_unbounded |= self.adds_where_we_removed(&own_delta, from, *onto)?
                    || self.has_missing_files(&own_delta, *onto)?;
                // If another change renames the rest of a directory, git moves a new file with it.
                let at_risk = directories_of(&own_delta, |change| change.old.is_none());
                let at_risk: Vec<BString> = at_risk.intersection(&shrunk).cloned().collect();
                own_delta.removed_directories.extend(at_risk);
                shrunk.extend(directories_of(&own_delta, |change| change.new.is_none()));
                alone.own_delta.extend(own_delta);
            }
        }
        // Where the base has renamed a file, a commit lands under another path than its own.
        if alone.is_unbounded {
            let last = alone.landing.tip().map(|tip| tip.tree);
            let trees: Vec<TreeId> = picked.iter().map(|(onto, _)| *onto).chain(last).collect();
            for pair in trees.windows(2) {
                alone.own_delta.extend(scratch.delta(pair[0], pair[1])?);
            }
        }
        Ok(alone)
    }

    fn with_delta(&self, landing: Landing) -> Result<Standalone> {
        let tree = landing.tip().map_or(self.base.tree, |landed| landed.tree);
        let delta = self.scratch().delta(self.base.tree, tree)?;
        let mut case_collisions = Vec::new();
        if delta.files.values().any(|change| change.old.is_none()) {
            case_collisions = self.scratch().new_case_collisions(self.base.tree, tree)?;
        }
        let own_delta = Delta::default();
        Ok(Standalone { landing, delta, own_delta, is_unbounded: false, case_collisions })
    }

    fn file_at(&self, tree: TreeId, path: &BString) -> Result<Option<Entry>> {
        Ok(self.scratch().entry_at(tree, path.as_ref())?.filter(|entry| entry.as_tree().is_none()))
    }

    fn has_missing_files(&self, own_delta: &Delta, ours: TreeId) -> Result<bool> {
        for (path, _) in own_delta.files.iter().filter(|(_, change)| change.old.is_some()) {
            if self.file_at(ours, path)?.is_none() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Tells whether the change adds a file to a directory that `ours` has removed. git then looks
    /// for where that directory went, and a change to any file can alter its answer.
    fn adds_where_we_removed(&self, own_delta: &Delta, from: TreeId, ours: TreeId) -> Result<bool> {
        for directory in directories_of(own_delta, |change| change.old.is_none()) {
            let is_in = |tree| -> Result<bool> {
                let entry = self.scratch().entry_at(tree, directory.as_ref())?;
                Ok(entry.and_then(Entry::as_tree).is_some())
            };
            if is_in(from)? && !is_in(ours)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Works out the change's read and write sets, or returns `None` if it conflicts with the base.
    pub(super) fn mergeable<'c>(
        &self,
        index: usize,
        change: &'c Change,
        stack: &'c Stack,
        alone: Standalone,
    ) -> Result<Option<Mergeable<'c>>> {
        let Standalone { landing, delta, own_delta, is_unbounded, .. } = alone;
        let Some(landed) = landing.tip() else { return Ok(None) };
        let lineage = &stack.lineage;
        let mut whole = own_delta.clone();
        whole.extend(delta.clone());
        let mut reads = ReadSet {
            files: whole.files.keys().cloned().collect(),
            removed_directories: whole.removed_directories.clone(),
            commits: lineage.commits.clone(),
            is_unbounded,
            ..ReadSet::default()
        };

        let is_rebase = self.merger.method == Method::Rebase;
        let missing = match lineage.only_merge_base() {
            Some(_) if !is_rebase && !is_unbounded => self.record_edits(&own_delta, &mut reads)?,
            _ => Vec::new(),
        };
        // A rebase skips the patches that have landed, even those that a later commit undid.
        let written = if is_rebase { whole } else { delta.clone() };
        let alters_attributes = self.alters_attributes(&written);
        let writes =
            WriteSet { delta: written, commits: lineage.commits.clone(), alters_attributes };
        Ok(Some(Mergeable {
            index,
            change,
            stack,
            landed,
            writes,
            reads,
            delta,
            own_delta,
            missing,
        }))
    }

    pub(super) fn alters_attributes(&self, delta: &Delta) -> bool {
        self.merger.merge_tree.honour_attributes
            && delta.files.keys().any(|path| is_attributes_file(path.as_ref()))
    }

    /// Records plain edits in `reads`, and returns the changed files that the base no longer has.
    fn record_edits(
        &self,
        own_delta: &Delta,
        reads: &mut ReadSet,
    ) -> Result<Vec<(BString, FileChange)>> {
        let mut missing = Vec::new();
        for (path, &change) in &own_delta.files {
            let Some(old) = change.old else { continue };
            let Some(ours) = self.file_at(self.base.tree, path)? else {
                missing.push((path.clone(), change));
                continue;
            };
            let Some(new) = change.new else { continue };
            if [old, ours, new].iter().all(|entry| entry.is_regular()) {
                let edit = Edit { original: old.id, edited: new.id, is_renamed: false };
                reads.edits.insert(path.clone(), edit);
            }
        }
        Ok(missing)
    }
}

/// Returns each of `changes` once, if `test` holds for it.
fn distinct_where<'m>(
    changes: impl IntoIterator<Item = &'m Mergeable<'m>>,
    test: impl Fn(&Mergeable<'_>) -> Result<bool> + Sync,
) -> Result<Vec<&'m Mergeable<'m>>> {
    let distinct = BTreeMap::from_iter(changes.into_iter().map(|change| (change.index, change)));
    let tested = distinct.into_par_iter().map(|(_, it)| Ok(test(it)?.then_some(it)));
    tested.filter_map(Result::transpose).collect()
}

/// Lists the blobs of the regular files that `delta` writes.
pub(super) fn blobs(delta: &Delta) -> impl Iterator<Item = ObjectId> {
    delta.edits().filter_map(|(_, entry)| entry.filter(|it| it.is_regular())).map(|it| it.id)
}

fn directories_of(delta: &Delta, applies: impl Fn(&FileChange) -> bool) -> BTreeSet<BString> {
    let files = delta.files.iter().filter(|(_, change)| applies(change));
    files.flat_map(|(path, _)| parent_directories(path.as_ref())).map(BString::from).collect()
}
