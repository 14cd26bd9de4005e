//! When landing one change cannot alter how another merges, and when only single files can.
//!
//! "Their diffs share no path" is not enough. `docs/forecast.md` gives the case behind each clause.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use bstr::{BStr, BString};

use super::likeness::Likeness;
use crate::Result;
use crate::model::ids::{CommitId, ObjectId};
use crate::model::tree::{Delta, Entry, FileChange, parent_directories};

/// Far below the point where git gives up on finding renames, which would alter the merge.
pub const MOST_RENAME_CANDIDATES: usize = 4_000_000;

/// What has been done to the base: by one change, or by a plan so far.
#[derive(Clone, Debug, Default)]
pub struct Effect {
    pub delta: Delta,
    pub commits: BTreeSet<CommitId>,
    pub alters_attributes: bool,
}

/// What a change's merge into the base looks at.
#[derive(Clone, Debug, Default)]
pub struct Reach {
    pub files: BTreeSet<BString>,
    pub removed_directories: BTreeSet<BString>,
    pub commits: BTreeSet<CommitId>,
    /// Those of `files` that it only edits, under the paths that the base has them at.
    pub edits: BTreeMap<BString, Edit>,
    pub strays: Strays,
    /// Anything at all could alter it.
    pub is_unbounded: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Edit {
    pub original: ObjectId,
    pub edited: ObjectId,
    /// The base has renamed the file since.
    pub is_stray: bool,
}

/// The files that a change edits or removes, and that the base no longer has. git looks for their
/// new names among all that the base has added.
#[derive(Clone, Debug, Default)]
pub struct Strays {
    pub originals: Vec<ObjectId>,
    /// What the other files that the base has removed held. git pairs equal files first.
    pub rivals: HashSet<ObjectId>,
    /// Some stray has several candidates, and git's choice among them turns on other files' names.
    pub is_contested: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Meeting {
    /// The change lands exactly as it would alone.
    None,
    /// The same, but for these files, which both edit.
    Files(Vec<FileMerge>),
    /// Only a whole merge can tell.
    Trees,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileMerge {
    pub path: BString,
    /// At the merge base, on our side and on theirs.
    pub contents: [ObjectId; 3],
}

/// Where to look in an effect for something that a change could meet.
#[derive(Clone, Copy)]
pub(super) enum Probe<'a> {
    /// One of its own files.
    File(&'a BStr),
    /// A file in the place of one of its directories, or the removal of that directory.
    Directory(&'a BStr),
    /// Anything under one of its files, or under a directory that it removes.
    Below(&'a BStr),
}

impl Reach {
    pub(super) fn probes(&self) -> impl Iterator<Item = Probe<'_>> {
        let around_files = self.files.iter().map(AsRef::as_ref).flat_map(|path: &BStr| {
            parent_directories(path)
                .map(Probe::Directory)
                .chain([Probe::File(path), Probe::Below(path)])
        });
        around_files.chain(
            self.removed_directories.iter().map(|directory| Probe::Below(directory.as_ref())),
        )
    }

    /// How this change, merged after `effect`, differs from itself merged alone.
    pub fn meet(
        &self,
        effect: &Effect,
        likeness: impl Fn(ObjectId, ObjectId) -> Result<Likeness>,
    ) -> Result<Meeting> {
        let Delta { files, removed_directories } = &effect.delta;
        // A shared commit moves the merge base.
        if self.is_unbounded
            || effect.alters_attributes
            || !self.commits.is_disjoint(&effect.commits)
        {
            return Ok(Meeting::Trees);
        }
        let mut merges = Vec::new();
        for probe in self.probes() {
            match probe {
                Probe::Directory(path)
                    if files.contains_key(path) || removed_directories.contains(path) =>
                {
                    return Ok(Meeting::Trees);
                }
                Probe::Below(path) if below(files, path).next().is_some() => {
                    return Ok(Meeting::Trees);
                }
                Probe::File(path) if files.contains_key(path) => {
                    match (self.edits.get(path), edited_in_place(files[path])) {
                        (Some(edit), Some(ours)) => merges.push(FileMerge {
                            path: path.into(),
                            contents: [edit.original, ours.id, edit.edited],
                        }),
                        _ => return Ok(Meeting::Trees),
                    }
                }
                _ => {}
            }
        }
        Ok(match self.finds_the_same_renames(files, likeness)? {
            false => Meeting::Trees,
            true if merges.is_empty() => Meeting::None,
            true => Meeting::Files(merges),
        })
    }

    fn finds_the_same_renames(
        &self,
        files: &BTreeMap<BString, FileChange>,
        likeness: impl Fn(ObjectId, ObjectId) -> Result<Likeness>,
    ) -> Result<bool> {
        let Strays { originals, rivals, is_contested } = &self.strays;
        if originals.is_empty() {
            return Ok(true);
        }
        if originals.len() * files.len() > MOST_RENAME_CANDIDATES {
            return Ok(false);
        }
        for (path, &change) in files {
            let is_rival =
                |entry: Option<Entry>| entry.is_some_and(|entry| rivals.contains(&entry.id));
            if *is_contested
                && (edited_in_place(change).is_none()
                    || is_rival(change.old)
                    || is_rival(change.new))
            {
                return Ok(false);
            }
            let Some(new) = change.new.filter(|new| new.is_regular()) else { continue };
            let mut renamed_here =
                self.edits.get(path).filter(|edit| edit.is_stray).map(|edit| edit.original);
            // A file that is removed now may be a rival too.
            if renamed_here.is_some()
                && (is_rival(change.new) || files.values().any(|other| other.new.is_none()))
            {
                return Ok(false);
            }
            for &original in originals {
                let is_renamed_here = renamed_here.take_if(|here| *here == original).is_some();
                if likeness(original, new.id)?
                    != if is_renamed_here { Likeness::Alike } else { Likeness::Unlike }
                {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}

/// The new entry, if only the file's content has changed.
fn edited_in_place(change: FileChange) -> Option<Entry> {
    change.new.filter(|new| new.is_regular() && change.old.is_some_and(|old| old.mode == new.mode))
}

/// What `paths` holds under `directory`.
pub(super) fn below<'m, T>(
    paths: &'m BTreeMap<BString, T>,
    directory: &BStr,
) -> impl Iterator<Item = &'m T> + use<'m, T> {
    // `0` is the byte after `/`.
    let [first, end] = [b"/", b"0"].map(|byte| BString::from([&**directory, byte].concat()));
    paths.range(first..end).map(|(_, value)| value)
}
