//! Merges single files, many to a git process. No attribute applies to them.

use std::collections::{BTreeSet, HashMap};

use bstr::{BStr, ByteSlice};
use rayon::prelude::*;

use super::command::parse;
use super::merge::{MergeJob, MergeTree, Merged, UnmergedFile};
use super::scratch::NewCommit;
use crate::model::forecast::hunks::{self, Hunk};
use crate::model::{Entry, Mode, ObjectId, TreeId, keep_both};
use crate::{Error, Result};

/// A file's blobs at the merge base, on our side and on theirs.
pub type Versions = [ObjectId; 3];

/// A batch is large enough to outweigh its fixed cost, and small enough to use all cores.
const MAX_FILES_PER_MERGE: usize = 16;
const MIN_DIFFS_PER_PROCESS: usize = 16;
const MAX_DIFFS_PER_PROCESS: usize = 128;

impl MergeTree<'_> {
    /// Tells whether each file conflicts. git compares each version with its merge base once, and
    /// merges only the files that those diffs leave in doubt. `done` is told how many are finished.
    pub fn file_conflicts(
        &self,
        files: &[Versions],
        done: impl Fn(usize) + Sync,
    ) -> Result<Vec<bool>> {
        let diffs = self.diff_sides(files, done)?;
        let from_diffs = |file: &Versions| {
            if is_trivial(file) {
                return Some(false);
            }
            // Two binary files differ without a hunk.
            let [ours, theirs] =
                sides(file).map(|pair| Some(&diffs[&pair]).filter(|hunks| !hunks.is_empty()));
            hunks::conflict(ours?, theirs?)
        };
        let answers: Vec<Option<bool>> = files.par_iter().map(from_diffs).collect();
        let in_doubt = files.iter().zip(&answers).filter(|(_, answer)| answer.is_none());
        let in_doubt: Vec<Versions> = in_doubt.map(|(file, _)| *file).collect();
        let mut merged = self.merge_files(&in_doubt)?.into_iter();
        Ok(answers
            .into_iter()
            .map(|it| it.unwrap_or_else(|| merged.next() == Some(None)))
            .collect())
    }

    /// Tells for each file, which is in conflict, whether `keep_both` resolves that.
    pub fn can_keep_both(&self, files: &[Versions]) -> Result<Vec<bool>> {
        let diffs = self.diff_sides(files, drop)?;
        let can_keep = |file: &Versions| {
            let [original, ours, theirs] = file.map(|id| self.scratch.blob(id));
            let [our_hunks, their_hunks] = sides(file).map(|pair| &diffs[&pair][..]);
            Ok(keep_both(&original?, [(&ours?, our_hunks), (&theirs?, their_hunks)]).is_some())
        };
        files.par_iter().map(can_keep).collect()
    }

    /// Compares both sides of each file with its merge base, unless two of the three are the same.
    fn diff_sides(
        &self,
        files: &[Versions],
        done: impl Fn(usize) + Sync,
    ) -> Result<HashMap<[ObjectId; 2], Vec<Hunk>>> {
        let pairs = files.iter().filter(|file| !is_trivial(file)).flat_map(sides);
        let pairs = Vec::from_iter(BTreeSet::from_iter(pairs));
        let size = pairs.len().div_ceil(rayon::current_num_threads());
        let batches = pairs.par_chunks(size.clamp(MIN_DIFFS_PER_PROCESS, MAX_DIFFS_PER_PROCESS));
        let diffs = batches.with_max_len(1).map(|batch| {
            let diffs = self.diff_files(batch)?;
            done(files.len() * batch.len() / pairs.len());
            Ok(diffs)
        });
        let diffs = diffs.collect::<Result<Vec<_>>>()?.into_iter().flatten();
        Ok(pairs.iter().copied().zip(diffs).collect())
    }

    /// Has git merge each file, and returns the new blob, or `None` for a conflict.
    pub fn merge_files(&self, files: &[Versions]) -> Result<Vec<Option<ObjectId>>> {
        let size = files.len().div_ceil(4 * rayon::current_num_threads());
        let size = size.clamp(1, MAX_FILES_PER_MERGE);
        let jobs = files.par_chunks(size).map(|batch| self.batch_job(batch));
        let jobs: Vec<MergeJob> = jobs.collect::<Result<_>>()?;
        let merged = Self { honour_attributes: false, ..*self }.merge_all(&jobs, drop)?;

        let mut blobs = vec![None; files.len()];
        let mut again = Vec::new();
        for (first, merged) in (0..).step_by(size).zip(merged) {
            let names = (first..files.len().min(first + size)).zip((0..).map(name));
            match merged {
                Merged::Clean(tree) => {
                    let entries = self.scratch.entries(Some(tree))?;
                    for (at, name) in names {
                        blobs[at] = Some(entries.get(BStr::new(&name)).ok_or_else(unexpected)?.id);
                    }
                }
                Merged::Conflict(conflict, _) if conflict.paths.is_empty() => {
                    return Err(unexpected());
                }
                // A merge that conflicts gives no tree, so its clean files are merged once more.
                Merged::Conflict(conflict, _) => again.extend(
                    names.filter(|(_, name)| !conflict.paths.contains(name)).map(|(at, _)| at),
                ),
            }
        }
        if !again.is_empty() {
            let merged = self.merge_files(&Vec::from_iter(again.iter().map(|&at| files[at])))?;
            for (at, blob) in again.into_iter().zip(merged) {
                blobs[at] = blob;
            }
        }
        Ok(blobs)
    }

    /// Merges a `file` that is in conflict in `tree`, and keeps the lines of both sides where they only add some.
    /// It returns `None` if another conflict remains.
    pub fn keep_both(&self, file: &UnmergedFile, tree: TreeId) -> Result<Option<Entry>> {
        let scratch = self.scratch;
        let original = file.original.map_or_else(|| scratch.write_blob(b""), |it| Ok(it.id))?;
        let diffs = self.diff_files(&[[original, file.ours.id], [original, file.theirs.id]])?;
        let ours = scratch.blob(file.ours.id)?;
        let theirs = scratch.blob(file.theirs.id)?;
        let sides = [(&ours[..], &diffs[0][..]), (&theirs[..], &diffs[1][..])];
        let Some(merged) = keep_both(&scratch.blob(original)?, sides) else { return Ok(None) };
        // git has merged the modes.
        let entry = scratch.entry_at(tree, file.path.as_ref())?.unwrap_or(file.ours);
        Ok(Some(Entry { id: scratch.write_blob(&merged)?, ..entry }))
    }

    fn batch_job(&self, files: &[Versions]) -> Result<MergeJob> {
        let commit = |side: usize, parents: &[_]| {
            let tree = self.flat_tree(files.iter().map(|file| file[side]))?;
            self.scratch.write_commit(NewCommit::new(tree, parents))
        };
        let base = [commit(0, &[])?.commit];
        Ok(MergeJob::new(commit(1, &base)?, commit(2, &base)?.commit))
    }

    /// Returns the diff of each pair of blobs, exactly as a merge would take it.
    fn diff_files(&self, pairs: &[[ObjectId; 2]]) -> Result<Vec<Vec<Hunk>>> {
        let [old, new] = [0, 1].map(|side| self.flat_tree(pairs.iter().map(|pair| pair[side])));
        let patch = (self.scratch.git().keeping_its_heap())
            .args(["diff-tree", "--histogram", "--no-indent-heuristic"])
            // With no context at all, git would cut off the files' common end, which alters the diff.
            .args(["--unified=1", &old?.to_string(), &new?.to_string()])
            .output()?;
        read_hunks(&patch, pairs.len()).ok_or_else(unexpected)
    }

    /// Writes a tree in which each blob is named by its index.
    fn flat_tree(&self, blobs: impl Iterator<Item = ObjectId>) -> Result<TreeId> {
        let files: Vec<(String, ObjectId)> = (0..).map(name).zip(blobs).collect();
        let entry = |id| Some(Entry { mode: Mode::File, id });
        self.scratch.edit(None, files.iter().map(|(name, id)| (BStr::new(name), entry(*id))))
    }
}

fn is_trivial(&[base, ours, theirs]: &Versions) -> bool {
    ours == theirs || base == ours || base == theirs
}

fn sides(&[base, ours, theirs]: &Versions) -> [[ObjectId; 2]; 2] {
    [[base, ours], [base, theirs]]
}

fn name(index: usize) -> String {
    index.to_string()
}

fn unexpected() -> Error {
    Error::scratch("git gave an unexpected answer about a batch of files")
}

/// Reads a patch of `count` files that are named by their indices.
fn read_hunks(patch: &[u8], count: usize) -> Option<Vec<Vec<Hunk>>> {
    let mut files = vec![Vec::new(); count];
    let mut lines = patch.lines_with_terminator().peekable();
    // `position` is the next line of the old file, and is `None` within a file's header.
    let mut file = 0;
    let mut position = None;
    while let Some(&line) = lines.peek() {
        if let (Some(start), [b'-' | b'+', ..]) = (position, line) {
            let [removed, added] = [b"-", b"+"].map(|sign| {
                let mut run = Vec::new();
                while let Some(line) = lines.next_if(|line| line.starts_with(sign)) {
                    let lacks_newline = lines.next_if(|next| next.starts_with(b"\\")).is_some();
                    run.push(&line[1..line.len() - usize::from(lacks_newline)]);
                }
                run
            });
            files.get_mut(file)?.push(Hunk::new(start, &removed, &added));
            position = Some(start + removed.len());
            continue;
        }
        if let Some(names) = line.strip_prefix(b"diff --git a/") {
            file = parse(names.split_str(" ").next()?).ok()?;
            position = None;
        } else if let Some(ranges) = line.strip_prefix(b"@@ -") {
            // Lines count from 1, but an empty file starts at 0.
            let first: usize = parse(&ranges[..ranges.find_byteset(b", ")?]).ok()?;
            position = Some(first.saturating_sub(1));
        } else if line.starts_with(b" ") {
            position = Some(position? + 1);
        }
        lines.next();
    }
    Some(files)
}
