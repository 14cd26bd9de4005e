//! Finds the pairs of changes in which landing the first puts the second in conflict. Only pairs
//! that overlap are merged, and where possible only in the files that both edit.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use super::{Forecaster, Mergeable};
use crate::Result;
use crate::engine::own_edits::OwnEdits;
use crate::events::Stage;
use crate::git::MergeJob;
use crate::memo::Memo;
use crate::model::forecast::overlap::{FileMerge, Overlap, OverlapIndex};
use crate::model::{Conflict, Landing, Method, ObjectId};

/// Two changes, in the order in which they would land.
#[derive(Clone, Copy)]
struct OrderedPair<'m> {
    first: &'m Mergeable<'m>,
    then: &'m Mergeable<'m>,
}

impl OrderedPair<'_> {
    fn indices(self) -> (usize, usize) {
        (self.first.index, self.then.index)
    }
}

/// Maps the indices of a conflicting pair to the paths in conflict.
type Conflicts = BTreeMap<(usize, usize), Vec<String>>;

impl Forecaster<'_> {
    pub(super) fn conflicting_pairs(&self, mergeable: &[Mergeable<'_>]) -> Result<Conflicts> {
        let mut by_file = Vec::new();
        let mut whole = Vec::new();
        for (pair, overlap) in self.overlaps(mergeable)? {
            match overlap {
                Overlap::Files(files) => {
                    by_file.extend(files.into_iter().map(|file| (pair, file)));
                }
                _ => whole.push(pair),
            }
        }

        let answers = self.file_conflicts(&by_file)?;
        let in_conflict = by_file.into_iter().zip(answers).filter(|(_, is_conflict)| *is_conflict);
        let in_conflict: Vec<_> = in_conflict.map(|(file, _)| file).collect();

        let mut conflicts = Conflicts::new();
        let mut by_lines = Vec::new();
        let goes_by_lines = Memo::default();
        for files in in_conflict.chunk_by(|(one, _), (other, _)| one.indices() == other.indices()) {
            let pair = files[0].0;
            let paths: Vec<String> = files.iter().map(|(_, file)| file.path.to_string()).collect();
            if !paths.iter().all(|path| self.may_resolve(path)) {
                conflicts.insert(pair.indices(), paths);
                continue;
            }
            let key = (pair.then.index, paths.clone());
            if goes_by_lines.get(key, || self.is_resolved_by_lines(pair.then, &paths))? {
                by_lines.push(files);
            } else {
                whole.push(pair);
            }
        }
        conflicts.extend(self.conflicts_despite_keeping_both(&by_lines)?);
        for (pair, conflict) in whole.iter().zip(self.tree_conflicts(&whole)?) {
            if let Some(conflict) = conflict {
                conflicts.insert(pair.indices(), conflict.paths);
            }
        }

        Ok(conflicts)
    }

    fn overlaps<'m>(
        &self,
        mergeable: &'m [Mergeable<'m>],
    ) -> Result<Vec<(OrderedPair<'m>, Overlap)>> {
        self.compare_with_missing_files(mergeable)?;
        let by_path = OverlapIndex::new(mergeable.iter().map(|change| &change.writes));
        let pairs = mergeable.par_iter().flat_map_iter(|then| {
            let candidates = by_path.candidates(&then.reads).into_iter();
            candidates
                .map(move |first| OrderedPair { first: &mergeable[first], then })
                .filter(|pair| pair.first.index != pair.then.index)
        });
        let overlap =
            |pair: OrderedPair<'m>| Ok((pair, self.overlap(pair.then, &pair.first.writes)?));
        pairs.map(overlap).filter(|found| !matches!(found, Ok((_, Overlap::None)))).collect()
    }

    /// Tells whether each file conflicts. Only the file's three versions decide that, so a cached
    /// answer holds until the base changes that file.
    fn file_conflicts(&self, files: &[(OrderedPair<'_>, FileMerge)]) -> Result<Vec<bool>> {
        let start = self.key();
        // Whether two edits conflict does not depend on which is ours.
        let key = |[base, ours, theirs]: [ObjectId; 3]| {
            start.clone().with_all([base, ours.min(theirs), ours.max(theirs)]).finish()
        };
        let keys: Vec<String> = files.iter().map(|(_, file)| key(file.contents)).collect();
        self.cache("files")?.for_keys(&keys, |unknown| {
            let firsts = unknown.iter().map(|&at| files[at].0.first);
            self.restore_contents(firsts)?;
            let observer = self.merger.observer;
            observer.stage(Stage::MergingFiles, unknown.len());
            let unknown: Vec<_> = unknown.iter().map(|&at| files[at].1.contents).collect();
            self.merger.merge_tree.file_conflicts(&unknown, |count| observer.advance(count))
        })
    }

    /// Whether the three versions of each of `paths` decide if a table resolves the conflict of `change` there. If
    /// not, only a whole merge shows it.
    fn is_resolved_by_lines(&self, change: &Mergeable<'_>, paths: &[String]) -> Result<bool> {
        let tables = self.merger.resolving.resolutions.tables();
        let merge_base = change.stack.lineage.only_merge_base();
        let job = MergeJob { merge_base, ..MergeJob::new(self.base, change.change.head) };
        let Some(own) = OwnEdits::of(self.scratch(), &job)? else { return Ok(false) };
        for path in paths {
            if tables.have_command_for(path.as_str().into())
                || !own.withdrawn_lines(path)?.is_empty()
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Each of `pairs` is the files in which one pair conflicts. This finds those where that stays so.
    fn conflicts_despite_keeping_both(
        &self,
        pairs: &[&[(OrderedPair<'_>, FileMerge)]],
    ) -> Result<Conflicts> {
        let files: Vec<_> = pairs.iter().copied().flatten().collect();
        let start = self.key().with("keep both");
        let keys: Vec<String> =
            files.iter().map(|(_, file)| start.clone().with_all(file.contents).finish()).collect();
        let answers = self.cache("kept")?.for_keys(&keys, |unknown| {
            self.restore_contents(unknown.iter().map(|&at| files[at].0.first))?;
            let unknown: Vec<_> = unknown.iter().map(|&at| files[at].1.contents).collect();
            self.merger.merge_tree.can_keep_both(&unknown)
        })?;

        let mut conflicts = Conflicts::new();
        let mut answers = answers.into_iter();
        for files in pairs {
            let can_keep: Vec<bool> = answers.by_ref().take(files.len()).collect();
            if can_keep.contains(&false) {
                let paths = files.iter().map(|(_, file)| file.path.to_string()).collect();
                conflicts.insert(files[0].0.indices(), paths);
            }
        }
        Ok(conflicts)
    }

    /// Merges each pair in full, and returns its conflict without the reason, or `None` for a clean merge.
    fn tree_conflicts(&self, pairs: &[OrderedPair<'_>]) -> Result<Vec<Option<Conflict>>> {
        let jobs: Vec<MergeJob> = pairs.iter().map(|pair| self.whole_merge(*pair)).collect();
        let keys: Vec<String> = jobs.iter().map(|job| self.job_key(job)).collect();
        let lasts =
            |answer: &Option<Conflict>| !answer.as_ref().is_some_and(|it| it.is_provisional);
        self.cache("pairs")?.for_keys_keeping(&keys, lasts, |unknown| {
            self.restore(unknown.iter().map(|&at| pairs[at].first))?;
            self.merger.observer.stage(Stage::MergingPairs, unknown.len());
            let jobs: Vec<MergeJob> = unknown.iter().map(|&at| jobs[at].clone()).collect();
            let conflict = |landing: Landing| {
                let Conflict { paths, is_provisional, .. } = landing.conflict()?.clone();
                Some(Conflict { paths, is_provisional, ..Conflict::default() })
            };
            Ok(self.merger.merge_each(&jobs)?.into_iter().map(conflict).collect())
        })
    }

    fn whole_merge(&self, OrderedPair { first, then }: OrderedPair<'_>) -> MergeJob {
        let keeps_its_base = self.merger.method != Method::Rebase
            && BTreeSet::is_disjoint(&first.stack.lineage.commits, &then.stack.lineage.commits);
        let merge_base = if keeps_its_base { then.stack.lineage.only_merge_base() } else { None };
        let merged = self.merged(then, |&commit| commit == first.change.head);
        MergeJob { ours: first.landed, theirs: then.change.head, merge_base, merged }
    }
}
