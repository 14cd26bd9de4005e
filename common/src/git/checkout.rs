//! Checks trees out for checks. Each checkout is a real repository with its own refs, config and
//! hooks.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use super::command::{Git, to_lines};
use super::own_objects::{Common, ObjectCopies, make_standalone};
use super::scratch::{Scratch, within_depth, write_git_dir, write_shallow};
use super::sources::{LFS_FILTER, Sources, lfs_unavailable};
use crate::error::InState;
use crate::model::{CommitId, Mode, ObjectId, PathSet, Tip, TreeId, join, key};
use crate::process::Marker;
use crate::{Error, Result, TreeError, files};

const CONFIG: &str = "[core]\n\trepositoryformatversion = 0\n\tfilemode = true\n\tbare = false\n";
const EMPTY_TREE: &str = "4b825dc642cb6eb9a060e54bf8d69288fbee4904";

/// A map from each ref's full name to its id.
pub type Refs = BTreeMap<String, ObjectId>;

/// What a checkout must hold.
pub struct Content<'a> {
    /// This commit becomes `HEAD`.
    pub tip: Tip,
    pub refs: Refs,
    /// These untracked paths may stay.
    pub warm: &'a PathSet,
}

/// A folder that trees are checked out in.
pub struct Checkout<'a> {
    pub folder: PathBuf,
    /// The real indexes are kept here, out of reach of a check's `git update-index`.
    pub indexes: PathBuf,
    pub marker: &'a Marker,
    pub touched: TouchedFiles,
}

/// What a checkout does with a tracked file that was written to since the last one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TouchedFiles {
    Rewrite,
    /// The file stays, with its date, if it has the right content.
    Compare,
}

/// What filling a checkout came across.
pub struct Filled {
    /// A file that was compared had been edited or removed.
    pub found_edits: bool,
    /// The outermost repository comes first.
    repositories: Vec<FilledRepo>,
}

/// A repository that has been checked out: the outermost one, or a submodule.
struct FilledRepo {
    folder: PathBuf,
    tip: Tip,
    /// This is a digest of its symbolic links and of the paths of its submodules.
    links: String,
    found_edits: bool,
}

impl Checkout<'_> {
    /// Makes the checkout hold `content` and nothing else, touching only the files that differ.
    pub fn fill(&self, sources: &Sources<'_>, content: &Content<'_>) -> Result<Filled, TreeError> {
        let filled = self.fill_at(b"", sources, content)?;
        let found_edits = filled.iter().any(|repository| repository.found_edits);
        if content.warm.is_empty() {
            return Ok(Filled { found_edits, repositories: filled });
        }
        // A retargeted link shows a build tool a file that is older than its output, and git does
        // not remove a submodule's folder. So warm paths are kept only while the links stay the
        // same.
        let links = key().with_all(filled.iter().map(|filled| &filled.links)).finish();
        let record = self.indexes.join("links");
        if fs::read(&record).is_ok_and(|earlier| earlier != links.as_bytes()) {
            let removed = files::remove(&self.folder).and_then(|()| files::remove(&self.indexes));
            removed.in_state(&self.folder)?;
            self.fill_at(b"", sources, content)?;
        }
        fs::write(&record, links).in_state(&record)?;
        Ok(Filled { found_edits, repositories: filled })
    }

    /// Fills the checkout, and gives it its own copy of all that it borrows.
    pub fn fill_standalone(
        &self,
        sources: &Sources<'_>,
        content: &Content<'_>,
    ) -> Result<(), TreeError> {
        for FilledRepo { folder, .. } in self.fill_at(b"", sources, content)? {
            make_standalone(&folder.join(".git"), self.marker)?;
        }
        Ok(())
    }

    /// Leaves the checkout, which has just been `filled`, no object that its refs do not lead to. What it
    /// has in `common` with other checkouts is kept in the folder `copies`.
    pub fn withhold_other_objects(
        &self,
        filled: &Filled,
        common: Common,
        copies: &Path,
        scratch: &Scratch,
    ) -> Result<(), TreeError> {
        let mut repositories = vec![(self.folder.join(".git"), common)];
        for FilledRepo { folder, tip, .. } in &filled.repositories[1..] {
            repositories.push((folder.join(".git"), Common { base: tip.commit, content: *tip }));
        }
        ObjectCopies { folder: copies, scratch, marker: self.marker }.give_to(&repositories)
    }

    /// Returns each repository that it filled: the one at `path`, and its submodules.
    fn fill_at(
        &self,
        path: &[u8],
        sources: &Sources<'_>,
        content: &Content<'_>,
    ) -> Result<Vec<FilledRepo>, TreeError> {
        let scratch = sources.fetcher.scratch;
        let Content { tip, warm, .. } = *content;
        // With a slash at its end, a link in its place would be followed.
        let folder: PathBuf = self.folder.join(OsStr::from_bytes(path)).components().collect();
        let indexes = self.indexes.join(key().with(path).finish());
        fs::create_dir_all(&indexes).in_state(&indexes)?;
        // No check has touched `indexes`, so it has the permissions of a new folder.
        let fresh = indexes.metadata().in_state(&indexes)?.permissions();
        Cleaner { scratch, warm, fresh }.clean(&folder, path, Some(tip.tree))?;

        let attributes = scratch.attributes(tip.tree)?;
        let uses_lfs = attributes.use_lfs(scratch)?;
        let git_dir = folder.join(".git");
        let config = [CONFIG, if uses_lfs { LFS_FILTER } else { "" }].concat();
        write_git_dir(&git_dir, &format!("{}\n", tip.commit), &config, &scratch.object_folders())?;
        write_refs(&git_dir, &content.refs, &scratch.shallow())?;
        scratch.require_files(tip.commit)?;

        let with_index = |index: &Path| {
            let git = Git::isolated(&git_dir).in_work_tree(&folder);
            git.env("GIT_INDEX_FILE", index).marked(self.marker)
        };
        // Attributes decide how a file is written, so under new ones no old file may stay. Only the
        // old index can tell the files that were tracked in a warm folder from those built there.
        let index = indexes.join(attributes.digest());
        for stale in files::children(&indexes).into_iter().filter(|other| *other != index) {
            // A file with an extension is the lock of a git that was killed.
            if stale.extension().is_none() {
                with_index(&stale).args(["read-tree", "--reset", "-u", EMPTY_TREE]).output()?;
            }
            files::remove(&stale).in_state(&stale)?;
        }
        let compare = ["update-index", "--ignore-submodules", "--refresh"];
        let found_edits = self.touched == TouchedFiles::Compare
            && !with_index(&index).args(compare).run()?.succeeded();
        let mut git = with_index(&index);
        if uses_lfs {
            git = sources.prepare_lfs(git, tip)?;
        }
        let git = git.args(["read-tree", "--reset", "-u", &tip.commit.to_string()]);
        git.run()?.or(checkout_failed)?;
        copy_index(&index, &git_dir.join("index")).in_state(&index)?;

        let special_entries = scratch.special_entries(tip.tree)?;
        let links = special_entries.iter().fold(key(), |links, (path, entry)| match entry.mode {
            Mode::Symlink => links.with(path).with(entry.id),
            Mode::Submodule => links.with(path),
            _ => links,
        });
        let mut filled = vec![FilledRepo { folder, tip, links: links.finish(), found_edits }];
        for (inner, entry) in special_entries {
            if entry.mode == Mode::Submodule {
                let commit = CommitId(entry.id.0);
                let sources = sources.of_submodule(tip.tree, inner.as_ref(), commit)?;
                let content = &Content { tip: scratch.tip(commit)?, refs: Refs::new(), warm };
                filled.extend(self.fill_at(&join(path, &inner), &sources, content)?);
            }
        }
        Ok(filled)
    }
}

fn write_refs(git_dir: &Path, refs: &Refs, shallow: &BTreeSet<CommitId>) -> Result<()> {
    if !refs.is_empty() {
        let lines = to_lines(refs.iter().map(|(name, id)| format!("{id} {name}")));
        fs::write(git_dir.join("packed-refs"), lines).in_state(git_dir)?;
    }
    // Scripts expect to find these, as after `git clone`.
    for name in ["hooks", "info", "refs/tags"] {
        fs::create_dir(git_dir.join(name)).in_state(git_dir)?;
    }
    write_shallow(git_dir, shallow)
}

/// Copies the index with its date, since git compares by content any file that is not older.
pub(super) fn copy_index(from: &Path, to: &Path) -> io::Result<()> {
    fs::copy(from, to)?;
    fs::File::open(to)?.set_modified(from.metadata()?.modified()?)
}

fn checkout_failed(stderr: String) -> TreeError {
    if stderr.contains("filter") && stderr.contains("lfs") {
        return lfs_unavailable(&stderr);
    }
    if ["invalid path", "File name too long"].iter().any(|pattern| stderr.contains(pattern)) {
        let message = format!("the tree cannot be checked out: {stderr}");
        return TreeError::unmeasured(message, "rename the path that git names");
    }
    Error::scratch(stderr).into()
}

/// A pass over a checkout that removes all that is neither in its tree nor warm. `git clean` would
/// cost a process, and skips a `.git` that a suite made in a tracked folder.
struct Cleaner<'a> {
    scratch: &'a Scratch,
    warm: &'a PathSet,
    /// These are the permissions of a new folder. git heeds only the executable bit, and would hand
    /// what one check made read-only on to the next.
    fresh: Permissions,
}

impl Cleaner<'_> {
    /// `path` is where `folder` lies in the outermost checkout. Submodules are cleaned separately.
    fn clean(&self, folder: &Path, path: &[u8], tree: Option<TreeId>) -> Result<()> {
        if tree.is_some() {
            self.restore(folder).in_state(folder)?;
        }
        let tracked = self.scratch.entries(tree)?;
        for child in fs::read_dir(folder).in_state(folder)? {
            let child = child.in_state(folder)?;
            let name = child.file_name();
            let found = child.metadata().in_state(folder)?;
            let is_folder = found.is_dir();
            let is_file_with = |wanted: u32| {
                found.is_file() && found.permissions().mode() & 0o7777 == wanted & self.fresh.mode()
            };
            let entry = tracked.get(name.as_bytes().as_bstr());
            let subtree = entry.and_then(|entry| entry.as_tree());
            match entry.map(|entry| entry.mode) {
                // git looks into a submodule's `.git`, and would wait for ever at a pipe there.
                Some(Mode::Submodule) if is_folder => {
                    let inner = child.path();
                    let removed =
                        self.restore(&inner).and_then(|()| files::remove(&inner.join(".git")));
                    removed.in_state(&inner)?;
                    continue;
                }
                Some(Mode::File) if is_file_with(0o666) => continue,
                Some(Mode::Executable) if is_file_with(0o777) => continue,
                Some(Mode::Symlink) if found.is_symlink() => continue,
                _ => {}
            }
            let child = child.path();
            let path = join(path, name.as_bytes());
            if is_folder && subtree.is_some() {
                self.clean(&child, &path, subtree)?;
            } else if entry.is_some() || name == ".git" || name == ".gitattributes" {
                files::remove(&child).in_state(&child)?;
            } else if !self.warm.contains(path.as_bstr()) {
                let may_hold_warm_paths = is_folder && !self.warm.is_empty();
                if may_hold_warm_paths
                    && within_depth(&path).is_ok()
                    && self.clean(&child, &path, None).is_ok()
                {
                    // It stays only if something in it did.
                    _ = fs::remove_dir(&child);
                } else {
                    files::remove(&child).in_state(&child)?;
                }
            }
        }
        Ok(())
    }

    /// Makes `folder` a real folder with a new one's permissions. A link could lead anywhere.
    fn restore(&self, folder: &Path) -> io::Result<()> {
        match folder.symlink_metadata() {
            Ok(found) if found.is_dir() && found.permissions() == self.fresh => {}
            Ok(found) if found.is_dir() => fs::set_permissions(folder, self.fresh.clone())?,
            _ => files::remove(folder).and_then(|()| fs::create_dir(folder))?,
        }
        files::remove_attributes(folder)
    }
}
