//! Predicts which changes put which others in conflict, and which order lands the most.
//!
//! `docs/architecture.md` explains the method.

mod pairs;
mod plan;
mod renames;
mod standalone;
mod steps;

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::sync::Arc;

use bstr::BString;
use rayon::prelude::*;

use self::renames::Renames;
use self::standalone::blobs;
use super::{Commands, EarlierSteps, Merger, Resolving, Stack, Workspace};
use crate::error::InState;
use crate::events::{Note, Stage};
use crate::git::{MergeJob, MergeTree, Scratch};
use crate::model::forecast::overlap::{Overlap, ReadSet, WriteSet};
use crate::model::{
    Change, CommitId, Delta, FileChange, KeyBuilder, Landing, MergedHeads, Tip, TreeId, key,
};
use crate::store::{MergeCache, State};
use crate::{Result, files};

/// The blobs that merging made are kept for the next forecast, up to this many bytes.
const MAX_KEPT_BYTES: u64 = 64 << 20;

/// The predicted conflicts among some changes, and the best order to land them in. A change is an
/// index into the list that was given. The objects behind the ids have been deleted.
#[derive(Debug, PartialEq)]
pub struct Forecast {
    /// The result of landing each change alone on the base.
    pub landings: Vec<Landing>,
    /// For each change, the mergeable changes that conflict once it has landed, with the paths.
    pub conflicts_after: Vec<Vec<(usize, Vec<String>)>>,
    /// For each change, the changes whose commits it contains.
    pub contains: Vec<Vec<usize>>,
    /// For each change, those of both lists. None of them can land after it: squashed after its child,
    /// a parent would bring back what the child has undone.
    pub not_after: Vec<Vec<usize>>,
    /// The recommended order, which has been merged in full.
    pub plan: Vec<usize>,
    /// The plan's final tree.
    pub tree: TreeId,
}

/// The inputs and caches that all steps of one forecast share.
struct Forecaster<'a> {
    state: &'a State,
    git_version: &'a str,
    /// This merger writes to a temporary repository.
    merger: Merger<'a>,
    renames: Renames<'a>,
    base: Tip,
    earlier_steps: EarlierSteps,
    reuse: bool,
}

/// A change that merges cleanly into the base by itself.
struct Mergeable<'a> {
    index: usize,
    change: &'a Change,
    stack: &'a Stack,
    /// The result of that merge. If it came from the cache, its objects may no longer exist.
    landed: Tip,
    writes: WriteSet,
    reads: ReadSet,
    /// The diff from the base to `landed`.
    delta: Delta,
    /// The diff from the merge base to the head.
    own_delta: Delta,
    /// The part of `own_delta` whose files the base no longer has.
    missing: Vec<(BString, FileChange)>,
}

impl Forecast {
    /// Computes a forecast. With `reuse` off, cached answers are ignored. They are kept for long, so `merger`
    /// must leave the commands of `[resolve]` tables unrun, or assume what they write.
    pub fn compute(
        merger: Merger<'_>,
        Workspace { state, git_version, .. }: &Workspace<'_>,
        base: Tip,
        changes: &[Change],
        earlier_steps: EarlierSteps,
        reuse: bool,
    ) -> Result<Self> {
        merger.observer.stage(Stage::ReadingHistory, 0);
        let versions = key().with_all([env!("CARGO_PKG_VERSION"), git_version]);
        let lineages = state.merge_cache("lineages", reuse)?;
        load_lineages(merger.scratch(), &lineages, versions, base.commit, changes)?;
        let stacks = merger.stacks(base, changes)?.into_par_iter().zip(changes);
        let stacks = stacks.map(|(stack, it)| with_merge_bases(merger.scratch(), base, it, stack));
        let stacks: Vec<Stack> = stacks.collect::<Result<_>>()?;

        let folder = merger.merge_tree.temporary.join("forecast.git");
        let objects = folder.join("objects");
        fs::create_dir_all(&folder).in_state(&folder)?;
        let _cleanup = scopeguard::guard(&folder, |folder| _ = files::remove(folder));
        state.take_merged_blobs(&objects);
        if !reuse {
            files::remove(&objects).in_state(&objects)?;
        }
        let scratch = &merger.scratch().throwaway(&folder)?;
        let merger = Merger { merge_tree: MergeTree { scratch, ..merger.merge_tree }, ..merger };
        let renames = Renames::new(scratch, base.tree);
        Forecaster { state, git_version, merger, renames, base, earlier_steps, reuse }
            .forecast(changes, &stacks)
    }
}

impl Forecaster<'_> {
    fn forecast(&self, changes: &[Change], stacks: &[Stack]) -> Result<Forecast> {
        let observer = self.merger.observer;
        let standalone = self.land_standalone(changes, stacks)?;
        let landings: Vec<Landing> = standalone.iter().map(|alone| alone.landing.clone()).collect();
        for pair in standalone.iter().flat_map(|alone| &alone.case_collisions) {
            observer.note(Note::CaseCollision(pair));
        }
        observer.stage(Stage::FindingOverlaps, 0);
        let mergeable = standalone.into_par_iter().enumerate().filter_map(|(index, alone)| {
            self.mergeable(index, &changes[index], &stacks[index], alone).transpose()
        });
        let mut mergeable: Vec<Mergeable<'_>> = mergeable.collect::<Result<_>>()?;
        self.follow_renames(&mut mergeable)?;
        self.leave_merge_rules_to_git(&mut mergeable)?;

        let mut conflicts_after = vec![Vec::new(); changes.len()];
        for ((first, then), paths) in self.conflicting_pairs(&mergeable)? {
            conflicts_after[first].push((then, paths));
        }
        let contains = containment(changes, stacks);
        let not_after = conflicts_after.iter().zip(&contains).map(|(conflicts, contained)| {
            conflicts.iter().map(|(other, _)| other).chain(contained).copied().collect()
        });
        let not_after: Vec<Vec<usize>> = not_after.collect();
        let plan = self.plan(&mergeable, &not_after, &contains)?;
        self.merger.note_case_collisions(self.base.tree, plan.tree)?;

        let wanted = mergeable.iter().flat_map(|change| blobs(&change.delta)).chain(plan.blobs);
        self.scratch().delete_all_but(wanted, MAX_KEPT_BYTES);
        self.state.keep_merged_blobs(&self.scratch().objects_dir());
        Ok(Forecast {
            landings,
            conflicts_after,
            contains,
            not_after,
            plan: plan.changes,
            tree: plan.tree,
        })
    }

    /// A file with a `merge` attribute cannot be merged by itself, so its edits count as any other change.
    fn leave_merge_rules_to_git(&self, mergeable: &mut [Mergeable<'_>]) -> Result<()> {
        let paths = mergeable.iter().flat_map(|change| change.reads.edits.keys());
        let paths = paths.map(AsRef::as_ref).collect();
        let with_rules = self.merger.merge_tree.with_merge_rules(self.base.tree, &paths)?;
        for change in mergeable {
            change.reads.edits.retain(|path, _| !with_rules.contains(path));
        }
        Ok(())
    }

    fn may_resolve(&self, path: &str) -> bool {
        self.merger.resolving.resolutions.tables().cover(path.into())
    }

    fn overlap(&self, change: &Mergeable<'_>, landed: &WriteSet) -> Result<Overlap> {
        change.reads.overlap(landed, &self.renames)
    }

    /// The heads that count as merged for `change`, after the steps for which `is_step` holds.
    fn merged(&self, change: &Mergeable<'_>, is_step: impl Fn(&CommitId) -> bool) -> MergedHeads {
        let counts = self.earlier_steps == EarlierSteps::CountAsMerged;
        change.stack.merged_after(|commit| counts && is_step(commit))
    }

    fn scratch(&self) -> &Scratch {
        self.merger.merge_tree.scratch
    }

    fn cache(&self, name: &str) -> Result<MergeCache> {
        self.state.merge_cache(name, self.reuse)
    }

    /// Starts a cache key with the inputs that every answer depends on.
    fn key(&self) -> KeyBuilder {
        let MergeTree { honour_attributes, submodules, .. } = self.merger.merge_tree;
        let attributes = if honour_attributes { "attributes" } else { "" };
        let submodules = if submodules.is_some() { "submodules" } else { "" };
        let method = self.merger.method.name();
        let Resolving { resolutions, commands } = self.merger.resolving;
        let commands = if matches!(commands, Commands::Assumed) { "assumed" } else { "" };
        key().with_all([
            env!("CARGO_PKG_VERSION"),
            self.git_version,
            method,
            attributes,
            submodules,
            &resolutions.tables().digest,
            commands,
        ])
    }

    fn job_key(&self, job: &MergeJob) -> String {
        let ours = match job.merge_base {
            Some(base) => self.key().with(job.ours.tree).with(base),
            None => self.key().with(job.ours.commit),
        };
        job.merged.all.iter().fold(ours.with(job.theirs), KeyBuilder::with).finish()
    }
}

/// Tells `scratch` where each change leaves the base. The history is read only for new heads.
fn load_lineages(
    scratch: &Scratch,
    cache: &MergeCache,
    start: KeyBuilder,
    base: CommitId,
    changes: &[Change],
) -> Result<()> {
    let start = start.with(base).with_all(scratch.shallow());
    let keys: Vec<String> = changes.iter().map(|it| start.clone().with(it.head).finish()).collect();
    let lineages = cache.for_keys(&keys, |unknown| {
        let lineages = scratch.lineages(base, unknown.iter().map(|&at| changes[at].head))?;
        Ok(lineages.into_iter().map(Arc::unwrap_or_clone).collect())
    })?;
    for (change, lineage) in changes.iter().zip(lineages) {
        scratch.remember_lineage(base, change.head, lineage);
    }
    Ok(())
}

/// Gives a change the merge bases that it has once the landed heads count as merged.
fn with_merge_bases(
    scratch: &Scratch,
    base: Tip,
    change: &Change,
    mut stack: Stack,
) -> Result<Stack> {
    if !stack.landed.as_parents.is_empty() {
        let ours = [&[base.commit], &stack.landed.as_parents[..]].concat();
        Arc::make_mut(&mut stack.lineage).merge_bases =
            scratch.merge_bases_with(change.head, &ours)?;
    }
    Ok(stack)
}

/// Returns, for each change, the changes whose heads are among its earlier commits.
fn containment(changes: &[Change], stacks: &[Stack]) -> Vec<Vec<usize>> {
    let mut at_head: HashMap<CommitId, Vec<usize>> = HashMap::new();
    for (index, change) in changes.iter().enumerate() {
        at_head.entry(change.head).or_default().push(index);
    }
    let contained = |(change, Stack { lineage, .. }): (&Change, &Stack)| {
        let below_head = lineage.commits.iter().filter(|&&commit| commit != change.head);
        let indices: BTreeSet<usize> =
            below_head.filter_map(|commit| at_head.get(commit)).flatten().copied().collect();
        indices.into_iter().collect()
    };
    changes.iter().zip(stacks).map(contained).collect()
}
