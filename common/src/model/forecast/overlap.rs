//! Decides whether landing one change can alter how another merges, and in which files.
//!
//! A change's write set is the diff from the base to its landing tree. Its read set adds the diff from
//! its merge base to its head, which covers what the base already has of it. Neither detects renames.
//! After A has landed, B merges exactly as it does alone, unless one of these holds:
//!
//! - A changes a path in B's read set, or has a file where B has a directory, or the reverse.
//! - One has a path under a directory that the other removes. git sends a new file after a directory
//!   that has moved, and calls that a conflict.
//! - They share a commit that the base lacks, which moves B's merge base.
//! - A changes a `.gitattributes`, since B is merged by the rules that have landed.
//! - B has several merge bases, which git first merges into one. Two that merge cleanly are no matter
//!   if B has no missing files, since the read set then starts from that merge.
//! - B adds a file to a directory that the base has removed. Any rename can then decide where git
//!   thinks that directory went.
//! - A could alter where git finds one of B's [`MissingFiles`]. Files are scored as git scores them,
//!   but only to prune: a score near git's threshold, or one that depends on git's version or on line
//!   endings, sends the pair to git. So does a partial clone, where scoring would fetch every file.
//!
//! Under rebase, both sets take in every replayed commit, since a commit can conflict on a line that a
//! later one restores, and a patch that has landed once is skipped. A change with missing files is then
//! always replayed again, and so is one that both removes from and adds to a directory that A touches.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use bstr::{BStr, BString};
use serde::{Deserialize, Serialize};

use super::similarity::Similarity;
use crate::Result;
use crate::model::ids::{CommitId, ObjectId, TreeId};
use crate::model::tree::{Delta, Entry, FileChange, parent_directories};

/// This is far below the limit at which git stops detecting renames, which would alter the merge.
pub const MAX_RENAME_CANDIDATES: usize = 4_000_000;

/// With more removed files than this, a whole merge is quicker than looking each one up.
const MAX_OTHER_SOURCES: usize = 64;

/// What the rules need to know of the repository.
pub trait Contents {
    fn similarity(&self, original: ObjectId, other: ObjectId) -> Result<Similarity>;
    fn entry_at(&self, tree: TreeId, path: &BStr) -> Result<Option<Entry>>;
}

/// What one change, or a partial plan, has changed in the base.
#[derive(Clone, Debug, Default)]
pub struct WriteSet {
    pub delta: Delta,
    pub commits: BTreeSet<CommitId>,
    pub alters_attributes: bool,
}

/// Everything that a change's merge into the base depends on.
#[derive(Clone, Debug, Default)]
pub struct ReadSet {
    pub files: BTreeSet<BString>,
    pub removed_directories: BTreeSet<BString>,
    pub commits: BTreeSet<CommitId>,
    /// The `files` that the change only edits, by their paths in the base.
    pub edits: BTreeMap<BString, Edit>,
    pub missing: MissingFiles,
    /// Any other change could alter the merge.
    pub is_unbounded: bool,
}

/// A change to the content of one file.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Edit {
    pub original: ObjectId,
    pub edited: ObjectId,
    /// The base has renamed the file since the merge base.
    pub is_renamed: bool,
}

/// The files that a change edits or removes, and that the base no longer has. git looks for their
/// new names among all that the base has added.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct MissingFiles {
    /// The tree that still has them.
    pub merge_base: Option<TreeId>,
    pub originals: Vec<ObjectId>,
    /// The blobs of the other files that the base has removed. git pairs identical files first.
    pub other_removed: HashSet<ObjectId>,
    /// A missing file has several candidates, and git's choice depends on other files' names.
    pub is_ambiguous: bool,
}

/// How far a change's merge is affected by what has landed before it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Overlap {
    /// The change lands exactly as it would alone.
    None,
    /// Only these files, which both sides edit, can merge differently.
    Files(Vec<FileMerge>),
    /// Only a whole merge can tell.
    Trees,
}

/// A three-way merge of one file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileMerge {
    pub path: BString,
    /// The file's blobs at the merge base, on our side and on theirs.
    pub contents: [ObjectId; 3],
}

/// A path at which a write set could affect a change.
#[derive(Clone, Copy)]
enum Lookup<'a> {
    /// One of the change's files.
    File(&'a BStr),
    /// One of the change's directories, which may have been removed or replaced by a file.
    Directory(&'a BStr),
    /// Anything under one of the change's files, or under a directory that it removes.
    Below(&'a BStr),
}

impl ReadSet {
    fn lookups(&self) -> impl Iterator<Item = Lookup<'_>> {
        let around_files = self.files.iter().map(AsRef::as_ref).flat_map(|path: &BStr| {
            let parents = parent_directories(path).map(Lookup::Directory);
            parents.chain([Lookup::File(path), Lookup::Below(path)])
        });
        around_files.chain(self.removed_directories.iter().map(|path| Lookup::Below(path.as_ref())))
    }

    /// Tells how merging this change after `writes` differs from merging it alone.
    pub fn overlap(&self, writes: &WriteSet, contents: &impl Contents) -> Result<Overlap> {
        let Delta { files, removed_directories } = &writes.delta;
        // A shared commit moves the merge base.
        let shares_commits = !self.commits.is_disjoint(&writes.commits);
        if self.is_unbounded || writes.alters_attributes || shares_commits {
            return Ok(Overlap::Trees);
        }
        let mut merges = Vec::new();
        for lookup in self.lookups() {
            match lookup {
                Lookup::Directory(path)
                    if files.contains_key(path) || removed_directories.contains(path) =>
                {
                    return Ok(Overlap::Trees);
                }
                Lookup::Below(path) if below(files, path).next().is_some() => {
                    return Ok(Overlap::Trees);
                }
                Lookup::File(path) if files.contains_key(path) => {
                    match (self.edits.get(path), edited_in_place(files[path])) {
                        (Some(edit), Some(ours)) => merges.push(FileMerge {
                            path: path.into(),
                            contents: [edit.original, ours.id, edit.edited],
                        }),
                        _ => return Ok(Overlap::Trees),
                    }
                }
                _ => {}
            }
        }
        if !self.finds_the_same_renames(files, contents)? {
            return Ok(Overlap::Trees);
        }
        Ok(if merges.is_empty() { Overlap::None } else { Overlap::Files(merges) })
    }

    /// Tells whether git still finds the same renames for the missing files once `files` change.
    fn finds_the_same_renames(
        &self,
        files: &BTreeMap<BString, FileChange>,
        contents: &impl Contents,
    ) -> Result<bool> {
        let MissingFiles { originals, other_removed, is_ambiguous, .. } = &self.missing;
        if originals.is_empty() {
            return Ok(true);
        }
        if originals.len() * files.len() > MAX_RENAME_CANDIDATES {
            return Ok(false);
        }
        for (path, &change) in files {
            let was_removed =
                |entry: Option<Entry>| entry.is_some_and(|entry| other_removed.contains(&entry.id));
            let matches_removed = was_removed(change.old) || was_removed(change.new);
            if *is_ambiguous && (edited_in_place(change).is_none() || matches_removed) {
                return Ok(false);
            }
            let Some(new) = change.new.filter(|new| new.is_regular()) else { continue };
            let mut renamed_here =
                self.edits.get(path).filter(|edit| edit.is_renamed).map(|edit| edit.original);
            if renamed_here.is_some()
                && (was_removed(change.new) || self.has_other_source(new.id, files, contents)?)
            {
                return Ok(false);
            }
            for &original in originals {
                let is_renamed_here = renamed_here.take_if(|here| *here == original).is_some();
                let expected =
                    if is_renamed_here { Similarity::Similar } else { Similarity::Different };
                if contents.similarity(original, new.id)? != expected {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// Tells whether git could take `candidate` for one of the `files` that are removed, and so not for
    /// a missing file. It compares them as the merge base has them.
    fn has_other_source(
        &self,
        candidate: ObjectId,
        files: &BTreeMap<BString, FileChange>,
        contents: &impl Contents,
    ) -> Result<bool> {
        let removed = Vec::from_iter(files.iter().filter(|(_, change)| change.new.is_none()));
        if removed.len() > MAX_OTHER_SOURCES {
            return Ok(true);
        }
        let Some(tree) = self.missing.merge_base else { return Ok(true) };
        for (path, _) in removed {
            if let Some(source) = contents.entry_at(tree, path.as_ref())?
                && (!source.is_regular()
                    || contents.similarity(source.id, candidate)? != Similarity::Different)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Returns the new entry, if only the file's content has changed.
fn edited_in_place(change: FileChange) -> Option<Entry> {
    change.new.filter(|new| new.is_regular() && change.old.is_some_and(|old| old.mode == new.mode))
}

/// Returns the values in `paths` that are under `directory`.
fn below<'m, T>(
    paths: &'m BTreeMap<BString, T>,
    directory: &BStr,
) -> impl Iterator<Item = &'m T> + use<'m, T> {
    // `0` is the byte after `/`.
    let [first, end] = [b"/", b"0"].map(|byte| BString::from([&**directory, byte].concat()));
    paths.range(first..end).map(|(_, value)| value)
}

/// An index that finds the write sets that a change could overlap, without trying them all. It
/// numbers them in the order in which they were given.
#[derive(Default)]
pub struct OverlapIndex {
    count: usize,
    by_file: BTreeMap<BString, Vec<usize>>,
    by_removed_directory: BTreeMap<BString, Vec<usize>>,
    by_commit: HashMap<CommitId, Vec<usize>>,
    overlapping_all: Vec<usize>,
}

impl OverlapIndex {
    pub fn new<'e>(write_sets: impl IntoIterator<Item = &'e WriteSet>) -> Self {
        let mut index = Self::default();
        for (number, writes) in write_sets.into_iter().enumerate() {
            for path in writes.delta.files.keys() {
                index.by_file.entry(path.clone()).or_default().push(number);
            }
            for path in &writes.delta.removed_directories {
                index.by_removed_directory.entry(path.clone()).or_default().push(number);
            }
            for &commit in &writes.commits {
                index.by_commit.entry(commit).or_default().push(number);
            }
            if writes.alters_attributes {
                index.overlapping_all.push(number);
            }
            index.count += 1;
        }
        index
    }

    /// Returns the write sets that may overlap `reads`. All the others give `Overlap::None`.
    pub fn candidates(&self, reads: &ReadSet) -> BTreeSet<usize> {
        // A file with any name could be detected as a rename of a missing file.
        if reads.is_unbounded || !reads.missing.originals.is_empty() {
            return (0..self.count).collect();
        }
        let mut found: Vec<&Vec<usize>> = vec![&self.overlapping_all];
        found.extend(reads.commits.iter().filter_map(|commit| self.by_commit.get(commit)));
        for lookup in reads.lookups() {
            match lookup {
                Lookup::File(path) => found.extend(self.by_file.get(path)),
                Lookup::Directory(path) => found.extend(
                    self.by_file.get(path).into_iter().chain(self.by_removed_directory.get(path)),
                ),
                Lookup::Below(path) => found.extend(below(&self.by_file, path)),
            }
        }
        found.into_iter().flatten().copied().collect()
    }
}
