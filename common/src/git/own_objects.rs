//! Gives a checkout copies of the objects that its refs lead to, in place of those that it borrows.
//! Among the borrowed ones are the user's stashes, unpushed branches and uncommitted work.
//!
//! Most of those objects are the base's, and are the same for one tree after another. They are copied
//! once, to a folder that the checkout borrows from instead.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::command::{Git, to_lines};
use super::scratch::{Scratch, read_ids};
use crate::error::InState;
use crate::model::{CommitId, Tip, key};
use crate::process::Marker;
use crate::{Result, TreeError, files};

/// This file of a copy names the commit that it was made for, and then the one that it holds.
const ORIGIN: &str = "origin";

/// The base moves on, and each checkout must copy what is new since. So a copy is renewed at this age.
const MAX_AGE: Duration = Duration::from_hours(24);

/// The objects that a checkout shares with those before and after it.
#[derive(Clone, Copy)]
pub struct Common {
    /// All that is in the history of this commit may be shown.
    pub base: CommitId,
    /// What a check would see of that base. It is the same commit, or one without history.
    pub content: Tip,
}

/// A folder with a copy of common objects for each repository of a checkout.
pub(super) struct ObjectCopies<'a> {
    pub folder: &'a Path,
    pub scratch: &'a Scratch,
    pub marker: &'a Marker,
}

impl ObjectCopies<'_> {
    /// Cuts each of the `repositories` off from all objects that it does not need.
    pub fn give_to(&self, repositories: &[(PathBuf, Common)]) -> Result<(), TreeError> {
        let mut in_use = Vec::new();
        for (git_dir, common) in repositories {
            let name = key().with(git_dir.as_os_str().as_encoded_bytes());
            let name = name.with([u8::from(common.base == common.content.commit)]);
            let copy = self.folder.join(name.with_all(self.scratch.shallow()).finish());
            let copied = match self.usable(&copy, common.base) {
                Some(commit) => self.scratch.tip(commit)?,
                None => self.renew(&copy, git_dir, *common)?,
            };
            let rest = [format!("^{}", copied.commit), format!("^{}", copied.tree)];
            pack(git_dir, &git_dir.join("objects"), &["--all"], &to_lines(rest), self.marker)?;
            let alternates = git_dir.join("objects/info/alternates");
            let line = [copy.as_os_str().as_encoded_bytes(), b"\n"].concat();
            fs::write(&alternates, line).in_state(&alternates)?;
            in_use.push(copy);
        }
        for other in files::children(self.folder).iter().filter(|copy| !in_use.contains(copy)) {
            files::remove(other).in_state(other)?;
        }
        Ok(())
    }

    /// Returns the commit that `copy` holds, if a check of a tree on `base` may see it.
    fn usable(&self, copy: &Path, base: CommitId) -> Option<CommitId> {
        let origin = copy.join(ORIGIN);
        let ids: Vec<CommitId> = read_ids(&origin);
        let [made_for, content] = ids[..] else { return None };
        let is_fresh = origin.metadata().ok()?.modified().ok()?.elapsed().ok()? < MAX_AGE;
        let may_show = made_for == base
            || (is_fresh && self.scratch.merge_bases(made_for, base).ok()? == [made_for]);
        // The commit is gone if the scratch repository has been rebuilt.
        (may_show && self.scratch.has(content).ok()?).then_some(content)
    }

    fn renew(&self, copy: &Path, git_dir: &Path, common: Common) -> Result<Tip, TreeError> {
        let origin = copy.join(ORIGIN);
        files::remove(&origin).and_then(|()| files::remove(copy)).in_state(copy)?;
        fs::create_dir_all(copy.join("pack")).in_state(copy)?;
        self.scratch.require_files(common.content.commit)?;
        pack(git_dir, copy, &[], &to_lines([common.content.commit]), self.marker)?;
        let ids = to_lines([common.base, common.content.commit]);
        files::write_atomically(&origin, ids.as_bytes()).in_state(&origin)?;
        Ok(common.content)
    }
}

/// Gives the repository at `git_dir` all that it needs, so that it outlives the state folder.
pub(super) fn make_standalone(git_dir: &Path, marker: &Marker) -> Result<()> {
    pack(git_dir, &git_dir.join("objects"), &["--all"], "", marker)?;
    files::remove(&git_dir.join("objects/info/alternates")).in_state(git_dir)
}

/// Writes a pack into the folder `objects`. `flags` and `revisions` say what it holds.
fn pack(
    git_dir: &Path,
    objects: &Path,
    flags: &[&str],
    revisions: &str,
    marker: &Marker,
) -> Result<()> {
    // What a partial clone lacks stays missing. `pack-objects` by itself would stop at a missing tree.
    let list = ["rev-list", "--objects", "--no-object-names", "--missing=allow-any", "--stdin"];
    let git = || Git::isolated(git_dir).marked(marker);
    let ids = git().args(list).args(flags).input(revisions.as_bytes()).output()?;
    // Deltas that exist are reused. A search for new ones would take most of the time.
    let pack = git().args(["pack-objects", "--quiet", "--window=0", "--compression=1"]);
    pack.args([objects.join("pack/pack")]).input(&ids).output().map(drop)
}
