//! Reads a work tree of the user's as it is on disk, and writes nothing to their repository.
//!
//! git works on a copy of the index, and puts new objects in the scratch repository. A real `git add`
//! would still renew the date of each object that the user has already, so it is only asked what it
//! would add.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind::NotFound;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};
use tempfile::TempDir;

use super::checkout::copy_index;
use super::command::{Git, parse};
use super::jj::JjWorkspace;
use super::scratch::{NewCommit, Scratch, write_bare};
use super::sources::LFS_STORAGE;
use super::user_repo::{UserRepo, path, typable, unreadable};
use crate::error::InState;
use crate::model::{CommitId, Entry, Mode};
use crate::{Error, Result, files};

/// What git leaves in the git directory while a command waits for the user. The first that is there
/// names the command.
const UNFINISHED: [(&str, &str); 4] = [
    ("rebase-apply/applying", "am"),
    ("rebase-apply", "rebase"),
    ("rebase-merge", "rebase"),
    ("MERGE_HEAD", "merge"),
];

/// One work tree of the user's repository.
pub struct WorkTree<'a> {
    pub(super) user: &'a UserRepo,
    pub root: PathBuf,
    pub(super) git_dir: PathBuf,
    /// It is a workspace of jj's. If git does not know it, `git_dir` has no `HEAD` and no index for it.
    pub jj: Option<JjWorkspace>,
}

/// A work tree as a commit.
pub struct WorkTreeCommit {
    /// This is `HEAD` itself if there is nothing to commit. Otherwise its id depends on `HEAD` and the
    /// files alone.
    pub commit: CommitId,
    pub is_uncommitted: bool,
    /// There are new files outside the sparse checkout, which `git add` passes over.
    pub has_files_outside: bool,
    /// These submodules have edits of their own, which `git add` passes over too.
    pub edited_submodules: Vec<String>,
}

/// Why a work tree cannot be measured.
#[derive(Debug)]
pub enum Unfit {
    Gone,
    Unborn,
    /// This git command has stopped half-way.
    Unfinished(&'static str),
}

/// Maps a path to what it holds now, or to `None` if it is deleted.
type Edits = BTreeMap<BString, Option<Entry>>;

/// A copy of a work tree's index, in a git directory of its own.
pub(super) struct Index<'a> {
    work_tree: &'a WorkTree<'a>,
    scratch: &'a Scratch,
    folder: TempDir,
}

impl<'a> WorkTree<'a> {
    /// Finds the work tree that `folder` is in, if that is one of `user`'s.
    pub fn around(user: &'a UserRepo, folder: &Path) -> Result<Option<Self>> {
        let jj = JjWorkspace::around(folder);
        if let Some(workspace) = jj.clone().filter(|it| !it.is_known_to_git()) {
            let git_dir = user.common_dir.clone();
            let is_ours = workspace.colocated_root()?.join(".git").canonicalize().ok()
                == Some(git_dir.clone());
            return Ok(is_ours.then_some(Self { user, root: workspace.root, git_dir, jj }));
        }
        // git may know of this one only through `GIT_DIR`.
        if user.work_tree.as_deref() == Some(folder) {
            let git_dir = user.git_dir.clone();
            return Ok(Some(Self { user, root: folder.to_owned(), git_dir, jj }));
        }
        let git = Git::discover(Some(folder)).args(["rev-parse", "--path-format=absolute"]);
        let found = git.args(["--git-common-dir", "--git-dir", "--show-toplevel"]).run()?.stdout;
        Ok(match &Vec::from_iter(found.lines().map(path))[..] {
            [common_dir, git_dir, root] if *common_dir == user.common_dir => {
                Some(Self { user, root: root.clone(), git_dir: git_dir.clone(), jj })
            }
            _ => None,
        })
    }

    /// Finds the work tree that has this git directory. A bare repository has none. It fails if the
    /// folder is not where git expects it, as after a move or on a disk that is not mounted.
    pub(super) fn of_git_dir(user: &'a UserRepo, git_dir: &Path) -> Result<Option<Self>> {
        let folder = if git_dir == user.common_dir {
            // Unless the config names another folder, git takes the one that it is run in.
            let git = Git::reading(git_dir).in_folder(git_dir.parent().unwrap_or(git_dir));
            let found = git.args(["rev-parse", "--show-toplevel"]).run()?;
            found.succeeded().then(|| path(found.stdout.trim_end_with(|it| it == '\n')))
        } else {
            let link = fs::read(git_dir.join("gitdir")).unwrap_or_default();
            git_dir.join(path(link.trim_ascii_end())).parent().map(Path::to_owned)
        };
        // A git directory that is kept apart does not know its work tree, but this run may. In a hook,
        // git takes the git directory itself for one.
        let own = user.work_tree.iter().filter(|it| !it.starts_with(&user.common_dir));
        for candidate in folder.iter().chain(own) {
            if let Some(found) = Self::around(user, candidate)?
                && files::real_path(git_dir).is_ok_and(|it| it == found.git_dir)
            {
                return Ok(Some(found));
            }
        }
        let Some(folder) = folder else { return Ok(None) };
        if git_dir == user.common_dir {
            return Err(Error::landing(
                format!(
                    "the branch is in use in the work tree of {}, which cannot be found",
                    git_dir.display()
                ),
                "run landgate in that work tree",
            ));
        }
        Err(Error::landing(
            format!("the branch is in use in the work tree {}, which is missing", folder.display()),
            "if it has moved, run `git worktree repair` in it; if it is gone for good, run `git worktree prune`",
        ))
    }

    /// Makes the commit that `git add -A` and `git commit` would. The work trees at `others` are no
    /// part of it, even where they lie inside this one.
    pub fn snapshot(
        &self,
        scratch: &Scratch,
        workspace: &Path,
        others: &[PathBuf],
    ) -> Result<Result<WorkTreeCommit, Unfit>> {
        let head = match self.settled_head()? {
            Ok(head) => scratch.tip(head)?,
            Err(unfit) => return Ok(Err(unfit)),
        };
        let index = match self.only_jj() {
            Some(_) => Index::of_commit(self, head.commit, scratch, workspace)?,
            None => Index::copy(self, &self.git_dir, scratch, workspace)?,
        };
        let edited_submodules = index.edited_submodules()?;
        let listed = index.git().args(["add", "--all", "--dry-run"]).run()?;
        let has_files_outside = listed.code == Some(1) && listed.stderr.contains("sparse-checkout");
        if !listed.succeeded() && !has_files_outside {
            return Err(self.unreadable(&listed.stderr));
        }
        let (mut added, mut removed) = added_and_removed(&listed.stdout);
        added.retain(|name| !others.contains(&self.root.join(path(name))));
        if self.jj.is_some() {
            added.retain(|name| !self.belongs_to_jj(&path(name)));
        }
        // A folder in this list is a repository, which cannot take a file's place in one step.
        let is_folder = |name: &&BString| {
            self.root.join(path(name)).symlink_metadata().is_ok_and(|found| found.is_dir())
        };
        removed.extend(added.iter().filter(is_folder).cloned());
        index.update(&["--force-remove"], &removed)?;

        // The files are hashed first, and only those that no repository has are written.
        let hashed = Index::copy(self, index.folder.path(), scratch, workspace)?;
        hashed.update(&["--add", "--remove", "--replace", "--info-only"], &added)?;
        let mut edits = hashed.edits(head.commit)?;
        let new = lacking(&edits, added, scratch)?;
        index.update(&["--add", "--remove", "--replace"], &new)?;
        // A file that was written to meanwhile counts as it was stored.
        let rewritten = lacking(&edits, new, scratch)?;
        if !rewritten.is_empty() {
            let mut stored = index.edits(head.commit)?;
            for name in rewritten {
                edits.remove(&name);
                edits.extend(stored.remove_entry(&name));
            }
        }

        let edits = edits.iter().map(|(name, entry)| (name.as_bstr(), *entry));
        let tree = scratch.edit(Some(head.tree), edits)?;
        let is_uncommitted = tree != head.tree;
        let parents = &[head.commit];
        let new = NewCommit { message: b"Uncommitted work\n", ..NewCommit::new(tree, parents) };
        let commit = if is_uncommitted { scratch.write_commit(new)? } else { head }.commit;
        Ok(Ok(WorkTreeCommit { commit, is_uncommitted, has_files_outside, edited_submodules }))
    }

    /// Tells whether a tracked file has been edited. With `others`, which are as for a snapshot, an
    /// untracked file counts too. It is cheaper than a snapshot, and runs no filter.
    pub fn has_edits(
        &self,
        scratch: &Scratch,
        workspace: &Path,
        others: Option<&[PathBuf]>,
    ) -> Result<bool> {
        let index = Index::copy(self, &self.git_dir, scratch, workspace)?;
        let mut git = index.git();
        let filters = ["clean", "process"].map(|key| self.user.settings.subsections("filter", key));
        for (filter, _) in filters.into_iter().flatten() {
            for (key, value) in [("clean", ""), ("process", ""), ("required", "false")] {
                git = git.set(format!("filter.{filter}.{key}"), value);
            }
        }
        let git = git.args(["status", "--porcelain", "-z", "--no-renames"]);
        let untracked = if others.is_some() { "-uall" } else { "-uno" };
        let listing = git.args(["--ignore-submodules=dirty", untracked]).run()?.stdout;
        let mut names = listing.split_str("\0").filter_map(|line| line.get(3..));
        Ok(names.any(|name| !others.unwrap_or_default().contains(&self.root.join(path(name)))))
    }

    /// What to call `head`, which it has checked out: by its branch, or else by an id.
    pub fn name_of(&self, head: CommitId) -> Result<String> {
        if self.only_jj().is_none() {
            let git = Git::reading(&self.git_dir).args(["symbolic-ref", "--quiet", "HEAD"]);
            if let branch @ [_, ..] = git.run()?.stdout.trim() {
                return Ok(typable(&branch.to_str_lossy()));
            }
        }
        let revision = self.jj.as_ref().map(|jj| jj.revisions(&head.to_string())).transpose()?;
        Ok(revision.and_then(|mut it| it.pop()).map_or_else(|| head.short(), |it| it.change_id))
    }

    /// The workspace, if git does not know it.
    fn only_jj(&self) -> Option<&JjWorkspace> {
        self.jj.as_ref().filter(|jj| !jj.is_known_to_git())
    }

    /// Whether `name` is in jj's own folder, or in another workspace that lies inside this one.
    fn belongs_to_jj(&self, name: &Path) -> bool {
        let mut folders = name.ancestors().skip(1).filter(|it| !it.as_os_str().is_empty());
        name.starts_with(".jj") || folders.any(|it| self.root.join(it).join(".jj").exists())
    }

    /// Returns `HEAD`, unless git is in the middle of something.
    fn settled_head(&self) -> Result<Result<CommitId, Unfit>> {
        if let Some(jj) = self.only_jj() {
            return Ok(jj.head()?.map(|head| head.commit).ok_or(Unfit::Unborn));
        }
        if let Some(command) = unfinished_command(&self.git_dir)? {
            return Ok(Err(Unfit::Unfinished(command)));
        }
        let git = Git::reading(&self.git_dir).args(["rev-parse", "--verify", "--quiet", "HEAD"]);
        Ok(parse(&git.run()?.stdout).map_err(|_| Unfit::Unborn))
    }

    fn unreadable(&self, cause: &str) -> Error {
        Error::repository(
            format!("git cannot read the work tree {}: {cause}", self.root.display()),
            "mend what git names, until `git add --all --dry-run` works there",
        )
    }
}

impl<'a> Index<'a> {
    /// Copies the index that is in `git_dir`.
    pub fn copy(
        work_tree: &'a WorkTree<'a>,
        git_dir: &Path,
        scratch: &'a Scratch,
        workspace: &Path,
    ) -> Result<Self> {
        let folder = tempfile::tempdir_in(workspace).in_state(workspace)?;
        let own = folder.path();
        let file = &folder.path().join("index");
        match copy_index(&git_dir.join("index"), file) {
            // git reads a missing index as an empty one.
            Err(error) if error.kind() == NotFound => {}
            copied => copied.in_state(file)?,
        }
        // git renews the date of a split index's shared part whenever it reads that.
        let mut shared = files::children(git_dir);
        shared.retain(|it| it.file_stem().is_some_and(|stem| stem == "sharedindex"));
        if !shared.is_empty()
            && let Ok(found) = file.metadata()
        {
            write_bare(own, &[])?;
            for part in &shared {
                fs::copy(part, own.join(part.file_name().unwrap_or_default())).in_state(own)?;
            }
            let git = Git::isolated(own).args(["update-index", "--no-split-index"]);
            git.run()?.or(|stderr| work_tree.unreadable(&stderr))?;
            let keep_date = || fs::File::open(file)?.set_modified(found.modified()?);
            keep_date().in_state(file)?;
        }
        Ok(Self { work_tree, scratch, folder })
    }

    /// Makes the index that a checkout of `commit` would have.
    fn of_commit(
        work_tree: &'a WorkTree<'a>,
        commit: CommitId,
        scratch: &'a Scratch,
        workspace: &Path,
    ) -> Result<Self> {
        let folder = tempfile::tempdir_in(workspace).in_state(workspace)?;
        let index = Self { work_tree, scratch, folder };
        index.run(index.git().args(["read-tree", &commit.to_string()]))?;
        Ok(index)
    }

    pub fn git(&self) -> Git {
        let WorkTree { user, root, git_dir, .. } = self.work_tree;
        let mut git = (Git::reading(git_dir).in_work_tree(root))
            .env("GIT_INDEX_FILE", self.folder.path().join("index"))
            .env("GIT_OBJECT_DIRECTORY", self.scratch.objects_dir())
            .set("core.fsmonitor", "false")
            .set("core.hooksPath", "/dev/null")
            .set("core.splitIndex", "false")
            // One would refuse a file that can be measured, and the other leave one out unseen.
            .set("core.safecrlf", "false")
            .set("add.ignoreErrors", "false")
            .set("lfs.storage", self.scratch.path.join(LFS_STORAGE).as_os_str().as_bytes())
            .env("LANDGATE_SCRATCH", &self.scratch.path);
        // git-lfs writes to the config of the repository that it runs in.
        for key in ["filter.lfs.clean", "filter.lfs.process"] {
            if let Some(command) = user.settings.get(key).filter(|it| !it.is_empty()) {
                git = git.set(key, format!("export GIT_DIR=\"$LANDGATE_SCRATCH\"; {command}"));
            }
        }
        git
    }

    fn run(&self, git: Git) -> Result<BString> {
        git.run()?.or(|stderr| self.work_tree.unreadable(&stderr))
    }

    fn update(&self, flags: &[&str], names: &[BString]) -> Result<()> {
        if names.is_empty() {
            return Ok(());
        }
        let git = self.git().args(["update-index"]).args(flags).args(["-z", "--stdin"]);
        self.run(git.input_fields(names.iter().map(|name| name.to_vec()))).map(drop)
    }

    /// Lists what a commit of this index would change in `head`.
    fn edits(&self, head: CommitId) -> Result<Edits> {
        let git = self.git().args(["diff-index", "--cached", "-z", "--ignore-submodules=none"]);
        let listing = self.run(git.args([head.to_string().as_str(), "--"]))?;
        let edit = |&[line, name]: &[&[u8]; 2]| -> Result<(BString, Option<Entry>)> {
            let fields: Vec<&[u8]> = line.split_str(" ").collect();
            let (mode, id) = match fields[..] {
                [.., b"D"] => return Ok((name.into(), None)),
                [_, b"100644", _, id, _] => (Mode::File, id),
                [_, b"100755", _, id, _] => (Mode::Executable, id),
                [_, b"120000", _, id, _] => (Mode::Symlink, id),
                [_, b"160000", _, id, _] => (Mode::Submodule, id),
                _ => {
                    return Err(self
                        .work_tree
                        .unreadable(&format!("{} is unmerged", name.as_bstr())));
                }
            };
            Ok((name.into(), Some(Entry { mode, id: parse(id)? })))
        };
        Vec::from_iter(listing.split_str("\0")).as_chunks().0.iter().map(edit).collect()
    }

    fn edited_submodules(&self) -> Result<Vec<String>> {
        if !self.work_tree.root.join(".gitmodules").exists() {
            return Ok(Vec::new());
        }
        let git = self.git().args(["status", "--porcelain=v2", "-z", "--no-renames", "-unormal"]);
        let listing = self.run(git.args(["--ignore-submodules=none"]))?;
        let edited = |line: &[u8]| match Vec::from_iter(line.splitn_str(9, " "))[..] {
            [b"1", _, [b'S', _, b'M', _] | [b'S', _, _, b'U'], .., name] => {
                Some(name.as_bstr().to_string())
            }
            _ => None,
        };
        Ok(listing.split_str("\0").filter_map(edited).collect())
    }
}

/// Names the git command that waits for the user in the work tree with this git directory.
pub(super) fn unfinished_command(git_dir: &Path) -> Result<Option<&'static str>> {
    if let Some((_, command)) = UNFINISHED.iter().find(|it| git_dir.join(it.0).exists()) {
        return Ok(Some(command));
    }
    // These are refs, which need not be files.
    let git = Git::reading(git_dir).args(["cat-file", "--batch-check=%(objectname)"]);
    let found = git.input_lines(["CHERRY_PICK_HEAD", "REVERT_HEAD"]).run()?.or(unreadable)?;
    let exist: Vec<bool> = found.lines().map(|line| parse::<CommitId>(line).is_ok()).collect();
    // Between two commits of a series, only the list of those to come is left.
    let to_do = fs::read(git_dir.join("sequencer/todo")).unwrap_or_default();
    Ok(match exist[..] {
        [_, is_reverting] if is_reverting || to_do.starts_with(b"revert") => Some("revert"),
        [is_picking, _] if is_picking || !to_do.is_empty() => Some("cherry-pick"),
        _ => None,
    })
}

/// Parses what `git add --dry-run` prints: `add 'PATH'` or `remove 'PATH'` on each line, with no
/// escapes, so that a path may run over several lines.
fn added_and_removed(listing: &[u8]) -> (Vec<BString>, Vec<BString>) {
    let mut added = Vec::new();
    let mut removed = Vec::new();
    let mut is_removal = false;
    for line in listing.strip_suffix(b"'\n").into_iter().flat_map(|it| it.split_str("'\n")) {
        let removal = line.strip_prefix(b"remove '");
        let addition = line.strip_prefix(b"add '");
        is_removal = removal.is_some() || (is_removal && addition.is_none());
        let list: &mut Vec<BString> = if is_removal { &mut removed } else { &mut added };
        match (removal.or(addition), list.last_mut()) {
            (Some(name), _) => list.push(name.strip_suffix(b"/").unwrap_or(name).into()),
            (None, Some(begun)) => begun.extend([b"'\n", line].concat()),
            (None, None) => {}
        }
    }
    (added, removed)
}

/// Keeps those of `names` whose new content `scratch` cannot read.
fn lacking(edits: &Edits, names: Vec<BString>, scratch: &Scratch) -> Result<Vec<BString>> {
    let mut lacking = Vec::new();
    for name in names {
        if let Some(Some(entry)) = edits.get(&name)
            && entry.mode != Mode::Submodule
            && !scratch.has(entry.id)?
        {
            lacking.push(name);
        }
    }
    Ok(lacking)
}
