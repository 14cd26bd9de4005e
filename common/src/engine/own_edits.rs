//! Holds a file whose conflict was resolved against what the change itself did to it, line by line.

use std::collections::{BTreeMap, BTreeSet};

use bstr::{BString, ByteSlice};

use crate::Result;
use crate::git::{MergeJob, Scratch};
use crate::model::{CommitId, TreeId};

/// One change, as far as it goes beyond the base.
pub(super) struct OwnEdits<'a> {
    scratch: &'a Scratch,
    base: TreeId,
    fork: CommitId,
    head: CommitId,
}

/// Maps each line of a file that is not blank to how often it stands there.
type Lines = BTreeMap<BString, usize>;

impl<'a> OwnEdits<'a> {
    /// It returns `None` unless the two sides of `job` have just one merge base.
    pub fn of(scratch: &'a Scratch, job: &MergeJob) -> Result<Option<Self>> {
        let forks = match job.merge_base {
            Some(fork) => vec![fork],
            None => scratch.merge_bases(job.ours.commit, job.theirs)?,
        };
        let [fork] = forks[..] else { return Ok(None) };
        Ok(Some(Self { scratch, base: job.ours.tree, fork, head: job.theirs }))
    }

    /// The digest of each file's part in the change's own diff.
    pub fn file_digests(&self) -> Result<BTreeMap<BString, String>> {
        let scratch = self.scratch;
        scratch.file_digests(scratch.tip(self.fork)?.tree, scratch.tip(self.head)?.tree)
    }

    /// Finds a line that the change has removed from `path`, and that `tree` has all the same. That is what
    /// becomes of a bump which only a lock file has.
    pub fn removed_line_in(&self, tree: TreeId, path: &str) -> Result<Option<BString>> {
        let head = self.lines_at(self.head, path)?;
        let base = self.lines(self.base, path)?;
        let result = self.lines(tree, path)?;
        let count = |lines: &Lines, line: &BString| lines.get(line).copied().unwrap_or(0);
        for (line, at_fork) in self.lines_at(self.fork, path)? {
            // The base may have added the same line for something else.
            let added_by_base = count(&base, &line).saturating_sub(at_fork);
            if !head.contains_key(&line) && count(&result, &line) > added_by_base {
                return Ok(Some(line));
            }
        }
        Ok(None)
    }

    /// Finds one of the withdrawn lines that `tree` has all the same. The base has it if the commit that added it
    /// has landed as a copy.
    pub fn withdrawn_line_in(&self, tree: TreeId, path: &str) -> Result<Option<BString>> {
        let withdrawn = self.withdrawn_lines(path)?;
        if withdrawn.is_empty() {
            return Ok(None);
        }
        let result = self.lines(tree, path)?;
        Ok(withdrawn.into_iter().find(|line| result.contains_key(line)))
    }

    /// The lines that one of the change's commits added to `path`, and that a later one took back.
    pub fn withdrawn_lines(&self, path: &str) -> Result<BTreeSet<BString>> {
        let mut withdrawn = BTreeSet::new();
        if self.scratch.commit(self.head)?.parents == [self.fork] {
            return Ok(withdrawn);
        }
        for commit in self.scratch.commits_outside(self.fork, &[self.head])? {
            withdrawn.extend(self.lines_at(commit, path)?.into_keys());
        }
        for commit in [self.fork, self.head] {
            let lines = self.lines_at(commit, path)?;
            withdrawn.retain(|line| !lines.contains_key(line));
        }
        Ok(withdrawn)
    }

    /// Whether `tree` adds to the base's `path`, and removes from it, only lines that the change itself does.
    pub fn account_for(&self, tree: TreeId, path: &str) -> Result<bool> {
        let more = |one: &Lines, other: &Lines| -> BTreeSet<BString> {
            let lines = one.iter().filter(|(line, count)| other.get(*line) < Some(count));
            lines.map(|(line, _)| line.clone()).collect()
        };
        let fork = &self.lines_at(self.fork, path)?;
        let head = &self.lines_at(self.head, path)?;
        let base = &self.lines(self.base, path)?;
        let result = &self.lines(tree, path)?;
        Ok(more(result, base).is_subset(&more(head, fork))
            && more(base, result).is_subset(&more(fork, head)))
    }

    fn lines_at(&self, commit: CommitId, path: &str) -> Result<Lines> {
        self.lines(self.scratch.tip(commit)?.tree, path)
    }

    fn lines(&self, tree: TreeId, path: &str) -> Result<Lines> {
        let mut lines = Lines::new();
        let file = self.scratch.entry_at(tree, path.into())?.filter(|entry| entry.is_regular());
        let Some(file) = file else { return Ok(lines) };
        for line in self.scratch.blob(file.id)?.lines().filter(|line| !line.trim().is_empty()) {
            *lines.entry(line.into()).or_default() += 1;
        }
        Ok(lines)
    }
}
