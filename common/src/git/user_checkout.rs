//! Moves the files of a checkout of the user's along with a landing, and loses none of their work.
//!
//! `git read-tree -m -u` does the moving. It keeps the edits to other paths, but overwrites ignored files,
//! so what is in its way is looked for first.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bstr::{BStr, BString, ByteSlice};
use walkdir::WalkDir;

use super::command::{Git, parse};
use super::scratch::Scratch;
use super::user_repo::path;
use super::work_tree::{Index, WorkTree};
use crate::model::{CommitId, Delta, Entry, FileChange, Mode, Tip, TreeId};
use crate::process::signals;
use crate::{Error, Result, files};

/// This file is in the git directory from before the files move until the branch has. It names the old
/// commit and the new one.
const LANDING_FILE: &str = "landgate-landing";
/// An editor that runs `git status` locks the index for less than this.
const INDEX_LOCK_WAIT: Duration = Duration::from_secs(3);
/// A refusal names at most this many paths.
const MAX_NAMED: usize = 10;

/// Work of the user's that a landing would overwrite or remove.
pub struct Obstacle {
    /// This is the path of the landing that it is in the way of.
    pub blocks: BString,
    file: PathBuf,
    kind: ObstacleKind,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ObstacleKind {
    Edit,
    /// `git status` does not show this edit, because of the flag that is named.
    HiddenEdit(&'static str),
    /// It may be ignored, too.
    Untracked,
}

/// A work tree in which the branch that is landed on is checked out.
pub(super) struct UserCheckout<'a> {
    work_tree: WorkTree<'a>,
    scratch: &'a Scratch,
    workspace: &'a Path,
}

/// Maps each flag that makes git overlook a file's edits to the paths that have it.
type Flags = BTreeMap<&'static str, BTreeSet<BString>>;

impl Obstacle {
    /// Words the refusal to land over `obstacles`, if there are any.
    pub fn refusal<'a>(obstacles: impl IntoIterator<Item = &'a Self>) -> Option<Error> {
        let files: BTreeMap<_, _> = obstacles.into_iter().map(|it| (&it.file, it.kind)).collect();
        if files.is_empty() {
            return None;
        }
        let mut named = Vec::new();
        for (file, kind) in files.iter().take(MAX_NAMED) {
            named.push(match kind {
                ObstacleKind::Untracked => format!("the untracked or ignored {}", file.display()),
                _ => format!("your edit to {}", file.display()),
            });
        }
        if files.len() > MAX_NAMED {
            named.push(format!("and {} more", files.len() - MAX_NAMED));
        }
        let kinds: BTreeSet<ObstacleKind> = files.into_values().collect();
        let remedies = kinds.into_iter().map(|kind| match kind {
            ObstacleKind::Edit => "commit or stash the edits".to_owned(),
            ObstacleKind::HiddenEdit(flag) => format!(
                "show the hidden edits with `git update-index --no-{flag} PATH`, then commit or stash them"
            ),
            ObstacleKind::Untracked => "move away what git does not track".to_owned(),
        });
        Some(Error::landing(
            format!("the landing would overwrite {}", named.join(", ")),
            Vec::from_iter(remedies).join("; "),
        ))
    }
}

impl<'a> UserCheckout<'a> {
    /// Fails if git could not move any file here.
    pub fn open(
        work_tree: WorkTree<'a>,
        scratch: &'a Scratch,
        workspace: &'a Path,
    ) -> Result<Self> {
        let checkout = Self { work_tree, scratch, workspace };
        let folder = checkout.work_tree.root.display();
        // With no index, git would write every file of the tree, over whatever is there.
        if !checkout.work_tree.git_dir.join("index").exists() {
            return Err(Error::landing(
                format!("nothing can land, since the files in {folder} were never checked out"),
                "run `git checkout` there",
            ));
        }
        checkout.wait_for_index()?;
        let unmerged = checkout.list(checkout.git().args(["ls-files", "-z", "--unmerged"]))?;
        if let Some((_, name)) = unmerged.first().and_then(|line| line.split_once_str("\t")) {
            return Err(Error::landing(
                format!("nothing can land while {} has a conflict", checkout.file(name).display()),
                "resolve the conflict, and `git add` the file",
            ));
        }
        Ok(checkout)
    }

    /// Lists the work that would be lost if the checkout moved from `HEAD` by `delta`.
    pub fn obstacles(&self, delta: &Delta) -> Result<Vec<Obstacle>> {
        let index = self.copy_index()?;
        let flags = self.flags(index.git(), delta)?;
        self.set_flags(|| index.git(), &flags, false)?;
        let mut edited = self.staged(index.git(), "HEAD")?;
        edited.extend(self.unstaged(&index)?);

        let mut obstacles = Vec::new();
        for name in &edited {
            let flag = flags.iter().find(|(_, names)| names.contains(name));
            let kind = flag.map_or(ObstacleKind::Edit, |(flag, _)| ObstacleKind::HiddenEdit(flag));
            for blocks in overlapping(name.as_bstr(), delta) {
                obstacles.push(Obstacle { blocks, file: self.file(name), kind });
            }
        }
        // A new file that is staged has been named as an edit.
        let named: BTreeSet<PathBuf> = obstacles.iter().map(|it| it.file.clone()).collect();
        obstacles.extend(self.untracked(delta)?.into_iter().filter(|it| !named.contains(&it.file)));
        Ok(obstacles)
    }

    /// Moves the index and the files from `from` to `to`, which differ by `delta`.
    pub fn begin_landing(&self, from: Tip, to: Tip, delta: &Delta) -> Result<()> {
        let commits = format!("{}\n{}\n", from.commit, to.commit);
        files::write_atomically(&self.landing_file(), commits.as_bytes())
            .map_err(|cause| self.failed(&cause.to_string()))?;
        self.without_flags(delta, || self.read_tree(from.tree, to.tree))
    }

    /// Records that the branch has moved too.
    pub fn end_landing(&self) {
        // If the file stays, the next landing finds nothing to take back.
        _ = fs::remove_file(self.landing_file());
    }

    /// Undoes a landing that has begun and not ended, however far it got, in this run or in one that was
    /// killed. What the user has edited, staged or committed since stays.
    pub fn take_back_landing(&self) -> Result<()> {
        let file = self.landing_file();
        let Ok(content) = fs::read(&file) else { return Ok(()) };
        let commits: Vec<CommitId> = content.lines().filter_map(|line| parse(line).ok()).collect();
        // After some weeks, `git gc` removes a commit that never landed.
        if let [from, to] = commits[..]
            && self.scratch.has_commit(from)?
            && self.scratch.has_commit(to)?
        {
            self.take_back(self.scratch.tip(from)?, self.scratch.tip(to)?).map_err(|error| {
                let message = format!("a landing that was cut short cannot be taken back: {error}");
                let remedy = format!(
                    "{}; or undo what `git status` lists of it by hand, and delete {}",
                    error.remedy,
                    file.display()
                );
                Error { message, remedy, ..error }
            })?;
        }
        self.end_landing();
        Ok(())
    }

    fn take_back(&self, from: Tip, to: Tip) -> Result<()> {
        let head = self.run(self.git().args(["rev-parse", "--verify", "HEAD"]))?;
        let head = self.scratch.tip(parse(&head)?)?;
        let committed = self.scratch.delta(from.tree, head.tree)?;
        let not_old = self.staged(self.git(), &from.commit.to_string())?;
        let not_new = self.staged(self.git(), &to.commit.to_string())?;
        let mut ours = self.scratch.delta(from.tree, to.tree)?;
        ours.files.retain(|name, _| {
            let is_staged_anew = not_old.contains(name) && not_new.contains(name);
            !is_staged_anew && !committed.files.contains_key(name)
        });

        // git writes the index last, so only the files themselves tell how far it got.
        let index = self.copy_index()?;
        self.set_flags(|| index.git(), &self.flags(index.git(), &ours)?, false)?;
        let unwritten = ours.files.iter().filter(|(name, _)| not_new.contains(*name));
        self.set_entries(index.git(), unwritten.map(|(name, it)| (name.as_bstr(), it.new)))?;
        let differing = self.unstaged(&index)?;
        let mut reached = BTreeMap::new();
        for (name, change) in &ours.files {
            let found = self.on_disk(name);
            let is_folder = found.as_ref().is_some_and(fs::Metadata::is_dir);
            let is_staged = !not_new.contains(name);
            let entry = match change.new {
                Some(new) if new.mode == Mode::Submodule && is_folder && is_staged => Some(new),
                _ if is_folder || found.is_none() => None,
                Some(new) if new.mode != Mode::Submodule && !differing.contains(name) => Some(new),
                // The file was not reached, or the user has edited it since. It stays as it is.
                _ => change.old,
            };
            reached.insert(name.as_bstr(), entry);
        }

        // Once the index says how far the files got, the way back is a move like any other.
        let mut moved = reached.clone();
        moved.retain(|name, entry| *entry != ours.files[*name].old);
        let half_way = self.scratch.edit(Some(head.tree), moved)?;
        if let Some(refusal) =
            Obstacle::refusal(&self.untracked(&self.scratch.delta(half_way, head.tree)?)?)
        {
            return Err(refusal);
        }
        let trees = [half_way.to_string(), format!("^{}", head.tree)];
        self.scratch.copy_objects(&trees, self.git())?.or(|said| self.failed(&said))?;
        let unindexed = self.staged(self.git(), &half_way.to_string())?;
        reached.retain(|name, _| unindexed.contains(*name));
        self.without_flags(&ours, || {
            self.set_entries(self.git(), reached.into_iter())?;
            self.read_tree(half_way, head.tree)
        })
    }

    /// Lists what git does not track where `delta` needs room for a file, a link or a folder.
    fn untracked(&self, delta: &Delta) -> Result<Vec<Obstacle>> {
        // Where case does not count, a file that is renamed only in case is found under its new name.
        let ignores_case = self.work_tree.user.settings.is_true("core.ignorecase");
        let key = |file: &Path| {
            let bytes = file.as_os_str().as_encoded_bytes();
            if ignores_case { bytes.to_lowercase() } else { bytes.to_vec() }
        };
        let is_file = |entry: Option<Entry>| entry.is_some_and(|it| it.mode != Mode::Submodule);
        let replaced = delta.files.iter().filter(|(_, change)| is_file(change.old));
        let replaced: BTreeSet<Vec<u8>> = replaced.map(|(name, _)| key(&self.file(name))).collect();

        let mut obstacles = Vec::new();
        for (name, change) in &delta.files {
            let is_untracked = |file: &Path| !replaced.contains(&key(file));
            if let Some(file) = self.first_in_the_way(name.as_bstr(), change, is_untracked)? {
                obstacles.push(Obstacle {
                    blocks: name.clone(),
                    file,
                    kind: ObstacleKind::Untracked,
                });
            }
        }
        Ok(obstacles)
    }

    /// Finds an untracked file at `name`, below it, or in the place of a folder above it.
    fn first_in_the_way(
        &self,
        name: &BStr,
        change: &FileChange,
        is_untracked: impl Fn(&Path) -> bool,
    ) -> Result<Option<PathBuf>> {
        let mut file = self.work_tree.root.clone();
        for part in name.split_str("/") {
            file.push(path(part));
            match file.symlink_metadata() {
                Ok(found) if found.is_dir() => {}
                Ok(_) if is_untracked(&file) => return Ok(Some(file)),
                _ => return Ok(None),
            }
        }
        // There is a folder at `name`. git leaves a submodule's folder as it is.
        let Some(new) = change.new else { return Ok(None) };
        let was_submodule = change.old.is_some_and(|old| old.mode == Mode::Submodule);
        if new.mode == Mode::Submodule && (was_submodule || file.join(".git").exists()) {
            return Ok(None);
        }
        for found in WalkDir::new(&file).sort_by_file_name() {
            let found = found.map_err(|cause| self.failed(&cause.to_string()))?;
            if !found.file_type().is_dir() && is_untracked(found.path()) {
                return Ok(Some(found.into_path()));
            }
        }
        Ok(None)
    }

    /// Moves the index and the files from one tree to another.
    fn read_tree(&self, from: TreeId, to: TreeId) -> Result<()> {
        // git takes a file with a new date for an edited one, until the index is refreshed.
        self.wait_for_index()?;
        self.git().args(["update-index", "-q", "--ignore-submodules", "--refresh"]).run()?;
        self.wait_for_index()?;
        let git = self.git().args(["read-tree", "-m", "-u", "--no-recurse-submodules"]);
        self.run(git.args([from.to_string(), to.to_string()])).map(drop)
    }

    /// Lets git look at the flagged files of `delta` during `work`, and then flags them again.
    fn without_flags(&self, delta: &Delta, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut flags = self.flags(self.git(), delta)?;
        if flags.is_empty() {
            return work();
        }
        let worked = self.set_flags(|| self.git(), &flags, false).and_then(|()| work());
        let tracked = self.list(self.git().args(["ls-files", "-z"]))?;
        for names in flags.values_mut() {
            names.retain(|name| tracked.contains(name));
        }
        worked.and(self.set_flags(|| self.git(), &flags, true))
    }

    /// Finds the flags of the files of `delta`. Those that a sparse checkout leaves out do not count.
    fn flags(&self, git: Git, delta: &Delta) -> Result<Flags> {
        let mut flags = Flags::new();
        for line in self.run(git.args(["ls-files", "-z", "-v"]))?.split_str("\0") {
            let [tag, b' ', name @ ..] = line else { continue };
            let is_touched = *tag != b'H' && delta.files.contains_key(name.as_bstr());
            if !is_touched || self.on_disk(name).is_none() {
                continue;
            }
            if tag.is_ascii_lowercase() {
                flags.entry("assume-unchanged").or_default().insert(name.into());
            }
            if tag.eq_ignore_ascii_case(&b'S') {
                flags.entry("skip-worktree").or_default().insert(name.into());
            }
        }
        Ok(flags)
    }

    fn set_flags(&self, git: impl Fn() -> Git, flags: &Flags, is_set: bool) -> Result<()> {
        for (flag, names) in flags {
            let option = if is_set { format!("--{flag}") } else { format!("--no-{flag}") };
            let git = git().args(["update-index", &option, "-z", "--stdin"]);
            self.run(git.input_fields(names.iter().map(|name| name.to_vec())))?;
        }
        Ok(())
    }

    /// Puts entries in an index, or removes them, and leaves the files alone.
    fn set_entries<'n>(
        &self,
        git: Git,
        entries: impl Iterator<Item = (&'n BStr, Option<Entry>)>,
    ) -> Result<()> {
        let line = |(name, entry): (&BStr, Option<Entry>)| {
            let start = match entry {
                Some(entry) => format!("{:o} {}\t", entry.mode as u32, entry.id),
                None => format!("0 {}\t", git2::Oid::zero()),
            };
            [start.as_bytes(), name].concat()
        };
        // With `core.ignoreStat`, git would take the files to match without a look.
        let git = git.set("core.ignoreStat", "false").args(["update-index", "-z", "--index-info"]);
        self.run(git.input_fields(entries.map(line))).map(drop)
    }

    /// Lists the paths at which an index differs from `tree`.
    fn staged(&self, git: Git, tree: &str) -> Result<BTreeSet<BString>> {
        let git = git.args(["diff-index", "--cached", "--name-only", "-z"]);
        self.list(git.args(["--ignore-submodules=none", tree, "--"]))
    }

    /// Lists the files that differ from `index`. A landing writes nothing inside a submodule.
    fn unstaged(&self, index: &Index<'_>) -> Result<BTreeSet<BString>> {
        index.git().args(["update-index", "-q", "--ignore-submodules", "--refresh"]).run()?;
        self.list(index.git().args(["diff-files", "--name-only", "-z", "--ignore-submodules"]))
    }

    fn wait_for_index(&self) -> Result<()> {
        let lock = self.work_tree.git_dir.join("index.lock");
        let start = Instant::now();
        while lock.exists() {
            if start.elapsed() > INDEX_LOCK_WAIT {
                return Err(Error::landing(
                    format!("nothing can land while git holds {}", lock.display()),
                    "finish the git command that runs there, such as a commit; if none does, delete that file",
                ));
            }
            signals::sleep(signals::TICK)?;
        }
        Ok(())
    }

    /// Works on the real index, with the user's filters.
    pub fn git(&self) -> Git {
        Git::writing(&self.work_tree.git_dir).in_work_tree(&self.work_tree.root)
    }

    fn copy_index(&self) -> Result<Index<'_>> {
        Index::copy(&self.work_tree, &self.work_tree.git_dir, self.scratch, self.workspace)
    }

    fn file(&self, name: &[u8]) -> PathBuf {
        self.work_tree.root.join(path(name))
    }

    /// Describes what is at `name`. As for git, nothing is beyond a link.
    fn on_disk(&self, name: &[u8]) -> Option<fs::Metadata> {
        for end in name.find_iter("/") {
            if !self.file(&name[..end]).symlink_metadata().ok()?.is_dir() {
                return None;
            }
        }
        self.file(name).symlink_metadata().ok()
    }

    fn landing_file(&self) -> PathBuf {
        self.work_tree.git_dir.join(LANDING_FILE)
    }

    fn list(&self, git: Git) -> Result<BTreeSet<BString>> {
        let listing = self.run(git)?;
        Ok(listing.split_str("\0").filter(|line| !line.is_empty()).map(BString::from).collect())
    }

    fn run(&self, git: Git) -> Result<BString> {
        git.run()?.or(|said| self.failed(&said))
    }

    fn failed(&self, cause: &str) -> Error {
        let folder = self.work_tree.root.display();
        Error::landing(
            format!("nothing has landed, since the files in {folder} cannot be moved: {cause}"),
            "mend what is named, and land again",
        )
    }
}

/// Lists the paths of `delta` that are `name`, a folder above it, or inside it.
fn overlapping(name: &BStr, delta: &Delta) -> Vec<BString> {
    let ends = name.find_iter("/").chain([name.len()]);
    let mut paths: Vec<BString> = ends.map(|end| name[..end].into()).collect();
    paths.retain(|path| delta.files.contains_key(path));
    let folder = BString::from([name, &b"/"[..]].concat());
    let after = delta.files.range(folder.clone()..).map(|(path, _)| path);
    paths.extend(after.take_while(|path| path.starts_with(&folder)).cloned());
    paths
}
