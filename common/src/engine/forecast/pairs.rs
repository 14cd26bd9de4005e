//! Land one change, then merge another: for just the pairs that can conflict, and with as little
//! for git to do as will decide it.

use std::collections::BTreeSet;

use bstr::BStr;
use rayon::prelude::*;

use super::{Forecaster, Mergeable};
use crate::Result;
use crate::git::{MergeJob, Merged, Merger, NewCommit};
use crate::model::forecast::index::Index;
use crate::model::forecast::rule::{FileMerge, Meeting};
use crate::model::ids::ObjectId;
use crate::model::landing::Method;
use crate::model::tree::{Entry, Mode};

/// Enough to outweigh a merge's fixed cost, and few enough to keep all cores busy.
const FILES_PER_MERGE: usize = 16;

#[derive(Clone, Copy)]
struct Pair<'m> {
    first: &'m Mergeable<'m>,
    then: &'m Mergeable<'m>,
}

impl Forecaster<'_> {
    /// The place of the change that lands, that of the one it puts in conflict, and the paths. Sorted.
    pub(super) fn conflicting_pairs(
        &self,
        mergeable: &[Mergeable<'_>],
    ) -> Result<Vec<(usize, usize, Vec<String>)>> {
        let meetings = self.meetings(mergeable)?;
        let paths = meetings.iter().flat_map(|(_, meeting)| match meeting {
            Meeting::Files(files) => &files[..],
            _ => &[],
        });
        let ruled = self
            .lander
            .merger
            .with_merge_rules(self.base.tree, &paths.map(|file| file.path.as_ref()).collect())?;

        let (mut by_file, mut whole) = (Vec::new(), Vec::new());
        for (pair, meeting) in meetings {
            match meeting {
                Meeting::Files(files) if files.iter().all(|file| !ruled.contains(&file.path)) => {
                    by_file.extend(files.into_iter().map(|file| (pair, file)));
                }
                _ => whole.push(pair),
            }
        }

        let clashes =
            by_file.iter().zip(self.file_conflicts(&by_file)?).filter(|(_, conflicts)| *conflicts);
        let clashes: Vec<_> = clashes
            .map(|((pair, file), _)| (pair.first.place, pair.then.place, file.path.to_string()))
            .collect();
        let mut conflicts: Vec<_> = (clashes
            .chunk_by(|one, other| (one.0, one.1) == (other.0, other.1)))
        .map(|files| (files[0].0, files[0].1, files.iter().map(|file| file.2.clone()).collect()))
        .collect();
        for (pair, paths) in whole.iter().zip(self.tree_conflicts(&whole)?) {
            conflicts.extend(paths.map(|paths| (pair.first.place, pair.then.place, paths)));
        }
        conflicts.sort();
        Ok(conflicts)
    }

    fn meetings<'m>(&self, mergeable: &'m [Mergeable<'m>]) -> Result<Vec<(Pair<'m>, Meeting)>> {
        if mergeable.iter().any(|change| !change.reach.strays.originals.is_empty()) {
            // Every file that lands is held against the strays.
            self.restore_contents(mergeable)?;
        }
        let index = Index::new(mergeable.iter().map(|change| &change.effect));
        let pairs = mergeable.par_iter().flat_map_iter(|then| {
            let suspects = index.suspects(&then.reach).into_iter();
            suspects
                .map(move |first| Pair { first: &mergeable[first], then })
                .filter(|pair| pair.first.place != pair.then.place)
        });
        let meet = |pair: Pair<'m>| {
            Ok((
                pair,
                pair.then
                    .reach
                    .meet(&pair.first.effect, |one, other| self.renames.likeness(one, other))?,
            ))
        };
        pairs.map(meet).filter(|met| !matches!(met, Ok((_, Meeting::None)))).collect()
    }

    /// Three contents decide each, so its answer outlives any move of the base that spares the file.
    fn file_conflicts(&self, files: &[(Pair<'_>, FileMerge)]) -> Result<Vec<bool>> {
        let start = self.key();
        // Whether two edits conflict does not depend on which is ours.
        let key = |[base, ours, theirs]: [ObjectId; 3]| {
            start.clone().with_all([base, ours.min(theirs), ours.max(theirs)]).finish()
        };
        let keys: Vec<String> = files.iter().map(|(_, file)| key(file.contents)).collect();
        self.answers("files")?.for_keys(&keys, |unknown| {
            let mut gone = Vec::new();
            for (pair, FileMerge { contents: [_, ours, _], .. }) in unknown.iter().map(|&at| &files[at]) {
                gone.extend((!self.scratch().has(*ours)?).then_some(pair.first));
            }
            self.restore(gone)?;

            let observer = self.lander.observer;
            observer.stage("merging files that two changes edit", unknown.len());
            let batches = || unknown.chunks(FILES_PER_MERGE);
            let jobs = batches().collect::<Vec<_>>().into_par_iter().map(|batch| self.side_by_side(batch.iter().map(|&at| &files[at].1)));
            let merger = Merger { honour_attributes: false, ..self.lander.merger };
            let merged = merger.merge_all(&jobs.collect::<Result<Vec<_>>>()?, |jobs| observer.advance(jobs * FILES_PER_MERGE))?;
            let verdicts = batches().zip(&merged).flat_map(|(batch, merged)| {
                (0..batch.len()).map(move |name| matches!(merged, Merged::Conflict(conflict) if conflict.paths.contains(&name.to_string())))
            });
            Ok(verdicts.collect())
        })
    }

    /// One merge of three flat trees, in which each file's name is its place in `files`.
    fn side_by_side<'f>(&self, files: impl Iterator<Item = &'f FileMerge>) -> Result<MergeJob> {
        let files: Vec<(String, &FileMerge)> =
            files.enumerate().map(|(name, file)| (name.to_string(), file)).collect();
        let commit = |side: usize, parents: &[_]| {
            let entries = files.iter().map(|(name, file)| {
                (BStr::new(name), Some(Entry { mode: Mode::File, id: file.contents[side] }))
            });
            self.scratch()
                .write_commit(NewCommit::new(self.scratch().edit(None, entries)?, parents))
        };
        let base = [commit(0, &[])?.commit];
        Ok(MergeJob::new(commit(1, &base)?, commit(2, &base)?.commit))
    }

    /// The paths in conflict, for each pair that has a conflict.
    fn tree_conflicts(&self, pairs: &[Pair<'_>]) -> Result<Vec<Option<Vec<String>>>> {
        let jobs: Vec<MergeJob> = pairs.iter().map(|pair| self.whole_merge(*pair)).collect();
        let start = self.key();
        let key = |job: &MergeJob| match job.base {
            Some(base) => start.clone().with(job.ours.tree).with(base).with(job.theirs).finish(),
            None => start.clone().with(job.ours.commit).with(job.theirs).finish(),
        };
        self.answers("pairs")?.for_keys(&jobs.iter().map(key).collect::<Vec<_>>(), |unknown| {
            self.restore(unknown.iter().map(|&at| pairs[at].first))?;
            self.lander.observer.stage("merging pairs", unknown.len());
            let landings =
                self.lander.land_each(&unknown.iter().map(|&at| jobs[at]).collect::<Vec<_>>())?;
            Ok(landings
                .iter()
                .map(|landing| landing.conflict().map(|conflict| conflict.paths.clone()))
                .collect())
        })
    }

    fn whole_merge(&self, Pair { first, then }: Pair<'_>) -> MergeJob {
        let keeps_its_base = self.lander.method != Method::Rebase
            && BTreeSet::is_disjoint(&first.lineage.own, &then.lineage.own);
        MergeJob {
            ours: first.landed,
            theirs: then.change.head,
            base: then.lineage.only_merge_base().filter(|_| keeps_its_base),
        }
    }
}
