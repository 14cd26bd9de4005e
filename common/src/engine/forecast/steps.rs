//! Merges the steps of a plan, and keeps the answers for the next plan.
//!
//! A step's answer depends on the steps before it, so git could merge only one at a time. For files,
//! git2 therefore guesses what the coming steps will give, and git merges them all in one batch. A guess
//! only chooses what git is asked. After a wrong one, the plan asks about other versions, and waits
//! for another batch.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::slice;

use bstr::BString;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::standalone::blobs;
use super::{Forecaster, Mergeable};
use crate::Result;
use crate::git::{MergeJob, Versions};
use crate::model::forecast::overlap::FileMerge;
use crate::model::{Delta, ObjectId};
use crate::store::Versioned;

/// This many merges of one file are guessed at a time, which limits what a wrong guess wastes.
const MAX_GUESSES: usize = 32;

/// What git has answered, by key. `None` is a conflict.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Answers {
    /// The blob that merging three versions of a file gives.
    files: BTreeMap<String, Option<ObjectId>>,
    /// What a whole merge changes in our tree.
    trees: BTreeMap<String, Option<Delta>>,
    #[serde(skip)]
    used: HashSet<String>,
}

impl Versioned for Answers {
    const VERSION: u32 = 1;
}

impl Answers {
    pub fn forget_unused(&mut self) {
        self.files.retain(|key, _| self.used.contains(key));
        self.trees.retain(|key, _| self.used.contains(key));
    }

    /// Lists the blobs without which an answer is of no use.
    pub fn blobs(&self) -> impl Iterator<Item = ObjectId> {
        self.files.values().flatten().copied().chain(self.trees.values().flatten().flat_map(blobs))
    }
}

impl Forecaster<'_> {
    /// Returns what `job` changes in our tree, or `None` if it conflicts.
    pub(super) fn merge_whole(&self, job: MergeJob, known: &mut Answers) -> Result<Option<Delta>> {
        let key = self.job_key(&job);
        let before = job.ours.tree;
        known.used.insert(key.clone());
        if let Some(answer) = known.trees.get(&key)
            && answer.as_ref().map_or(Ok(true), |delta| self.has_contents(delta))?
        {
            return Ok(answer.clone());
        }
        let merged = self.merger.merge_tree.merge_all(slice::from_ref(&job), drop)?.swap_remove(0);
        let answer = match self.merger.resolve(&job, merged)? {
            Ok((after, _)) => Some(self.scratch().delta(before, after)?),
            Err(conflict) if conflict.is_provisional => return Ok(None),
            Err(_) => None,
        };
        known.trees.insert(key, answer.clone());
        Ok(answer)
    }

    /// Returns the new blob of each file, or `None` if one conflicts. `coming` starts with the step that
    /// these files belong to, and `written` is what the steps before it have changed.
    pub(super) fn merge_files(
        &self,
        files: &[FileMerge],
        written: &Delta,
        coming: &[&Mergeable<'_>],
        known: &mut Answers,
    ) -> Result<Option<Vec<ObjectId>>> {
        let mut unknown = BTreeSet::new();
        for file in files {
            if self.answer(file.contents, known)?.is_none() {
                unknown.insert(file.contents);
            }
        }
        if !unknown.is_empty() {
            unknown.extend(self.guess_merges(written, coming, known)?);
            let unknown = Vec::from_iter(unknown);
            let merged = self.merger.merge_tree.merge_files(&unknown)?;
            known.files.extend(unknown.into_iter().map(|file| self.file_key(file)).zip(merged));
        }
        let keys: Vec<String> = files.iter().map(|file| self.file_key(file.contents)).collect();
        let merged = keys.iter().map(|key| known.files[key]).collect();
        known.used.extend(keys);
        Ok(merged)
    }

    /// Lists the merges of files that the `coming` steps are likely to need, and that are not known.
    fn guess_merges(
        &self,
        written: &Delta,
        coming: &[&Mergeable<'_>],
        known: &Answers,
    ) -> Result<Vec<Versions>> {
        let mut by_path: BTreeMap<&BString, Vec<&Mergeable<'_>>> = BTreeMap::new();
        for change in coming {
            for path in change.reads.edits.keys() {
                by_path.entry(path).or_default().push(change);
            }
        }
        let of_file = |(path, changes): (&BString, Vec<&Mergeable<'_>>)| {
            let content = |delta: &Delta| delta.files.get(path).map(|change| change.new);
            let mut ours = content(written);
            let mut guessed = Vec::new();
            for change in changes {
                let Some(entry) = ours else {
                    ours = content(&change.delta);
                    continue;
                };
                let Some(mut entry) = entry.filter(|it| it.is_regular()) else { break };
                let edit = change.reads.edits[path];
                let file = [edit.original, entry.id, edit.edited];
                let merged = match self.answer(file, known)? {
                    Some(merged) => merged,
                    None if guessed.len() == MAX_GUESSES => break,
                    None => {
                        guessed.push(file);
                        self.scratch().guess_merge(file)?
                    }
                };
                // A change that conflicts is dropped, and leaves the file as it was.
                entry.id = merged.unwrap_or(entry.id);
                ours = Some(Some(entry));
            }
            Ok(guessed)
        };
        let by_path = Vec::from_iter(by_path).into_par_iter().with_max_len(1);
        Ok(by_path.map(of_file).collect::<Result<Vec<_>>>()?.concat())
    }

    /// Returns what git made of this file, unless it was never asked, or the blob is gone.
    fn answer(&self, file: Versions, known: &Answers) -> Result<Option<Option<ObjectId>>> {
        Ok(match known.files.get(&self.file_key(file)) {
            Some(&Some(blob)) if !self.scratch().has(blob)? => None,
            answer => answer.copied(),
        })
    }

    fn file_key(&self, file: Versions) -> String {
        self.key().with_all(file).finish()
    }
}
