//! Turns work trees into changes, and says which uncommitted work a run leaves out.

use std::path::{Component, Path, PathBuf};

use rayon::prelude::*;

use crate::engine::Merger;
use crate::events::{Note, Stage};
use crate::git::{JjWorkspace, Unfit, UserRepo, WorkTree};
use crate::model::{Change, ChangeName, CommitId, TreeId, check_change_count};
use crate::{Error, Result};

/// The work trees that the user's repository lists.
pub(super) struct WorkTrees<'a> {
    user: &'a UserRepo,
    merger: Merger<'a>,
    folders: Vec<PathBuf>,
    /// The commit that each of `folders` has checked out.
    heads: Vec<CommitId>,
}

/// What one work tree has committed, and what it has on disk.
pub(super) struct CheckedOut {
    /// Its branch, or else its `HEAD`.
    pub change: Change,
    pub files: TreeId,
    pub jj: Option<JjWorkspace>,
}

impl<'a> WorkTrees<'a> {
    pub fn list(user: &'a UserRepo, merger: Merger<'a>) -> Result<Self> {
        let checkouts = user.checkouts()?.into_iter();
        let real = |(folder, head): (PathBuf, _)| (folder.canonicalize().unwrap_or(folder), head);
        let (folders, heads) = checkouts.map(real).unzip();
        Ok(Self { user, merger, folders, heads })
    }

    /// Pins the work tree that the path `typed` is in. If that were left out, the run could pass
    /// without it, so one that cannot be measured is an error.
    pub fn named(&self, typed: &str) -> Result<Change> {
        self.pin_or_fail(&self.find(typed)?, typed)
    }

    /// Reads the work tree that the path `typed` is in, for what `submit` must know of it.
    pub fn checked_out(&self, typed: &str) -> Result<CheckedOut> {
        let scratch = self.merger.scratch();
        let work_tree = self.find(typed)?;
        let on_disk = self.pin_or_fail(&work_tree, typed)?;
        let mut head = on_disk.head;
        if on_disk.is_uncommitted {
            head = scratch.commit(head)?.parents[0];
        }
        let change = ChangeName::Revision(work_tree.name_of(head)?).at(head);
        Ok(CheckedOut { change, files: scratch.tip(on_disk.head)?.tree, jj: work_tree.jj })
    }

    fn find(&self, typed: &str) -> Result<WorkTree<'a>> {
        let folder = Path::new(typed).canonicalize().unwrap_or_else(|_| typed.into());
        let is_listed = self.folders.contains(&folder);
        let found = WorkTree::around(self.user, &folder)?;
        let Some(work_tree) = found.filter(|it| !is_listed || it.root == folder) else {
            return Err(Error::change(
                format!("`{typed}` is in no work tree of this repository"),
                "name a folder that `git worktree list` shows, or choose the repository with -C DIR",
            ));
        };
        Ok(work_tree)
    }

    fn pin_or_fail(&self, work_tree: &WorkTree<'_>, typed: &str) -> Result<Change> {
        self.pin(work_tree, typed)?.map_err(|unfit| {
            let remedy = match unfit {
                Unfit::Unfinished(command) => {
                    format!("run `git {command} --continue` or `git {command} --abort` there")
                }
                _ => "make a commit there first".to_owned(),
            };
            Error::change(format!("the work tree `{typed}` {}", cause(&unfit)), remedy)
        })
    }

    /// Pins all that can be measured, and names the others.
    pub fn all(&self) -> Result<Vec<Change>> {
        check_change_count(self.folders.len())?;
        let observer = self.merger.observer;
        observer.stage(Stage::ReadingWorkTrees, self.folders.len());
        let pin = |folder: &PathBuf| -> Result<Result<Change, String>> {
            let Some(typed) = path_to(folder) else {
                return Ok(Err("has a path that cannot be typed".to_owned()));
            };
            let pinned = self.at(folder)?.map(|it| self.pin(&it, &typed)).transpose()?;
            observer.advance(1);
            Ok(pinned.unwrap_or(Err(Unfit::Gone)).map_err(|unfit| cause(&unfit)))
        };
        let pinned: Vec<_> = self.folders.par_iter().map(pin).collect::<Result<_>>()?;
        let mut changes = Vec::new();
        for (folder, pinned) in self.folders.iter().zip(pinned) {
            match pinned {
                Ok(change) => changes.push(change),
                Err(cause) => observer.note(Note::WorkTreeLeftOut(&label(folder), &cause)),
            }
        }
        Ok(changes)
    }

    /// Names the work trees whose edits a run on all local branches does not see.
    pub fn note_all_edits(&self) -> Result<()> {
        // A lone work tree's stray files are seldom work, and are not worth the search.
        let edited = self.edited(|_| true, self.folders.len() > 1)?;
        let labels: Vec<String> = edited.into_iter().map(|(folder, _)| label(folder)).collect();
        if !labels.is_empty() {
            self.merger.observer.note(Note::EditsLeftOut(&labels));
        }
        Ok(())
    }

    /// Names those of `changes` that are checked out with edits, which the run does not see.
    pub fn note_edits_to(&self, changes: &[&Change]) -> Result<()> {
        let at = |head: CommitId| changes.iter().find(|change| change.head == head);
        for (folder, head) in self.edited(|head| at(head).is_some(), false)? {
            if let Some(change) = at(head) {
                self.merger.observer.note(Note::UncommittedEdits(change, &label(folder)));
            }
        }
        Ok(())
    }

    fn edited(
        &self,
        wanted: impl Fn(CommitId) -> bool + Sync,
        counts_untracked: bool,
    ) -> Result<Vec<(&PathBuf, CommitId)>> {
        let scratch = self.merger.scratch();
        let temporary = self.merger.merge_tree.temporary;
        let others = counts_untracked.then_some(&self.folders[..]);
        let has_edits = |folder: &Path| match self.at(folder)? {
            Some(work_tree) => work_tree.has_edits(scratch, temporary, others),
            None => Ok(false),
        };
        let checkouts = self.folders.par_iter().zip(&self.heads).filter(|(_, it)| wanted(**it));
        let edited = checkouts.map(|(it, &head)| Ok(has_edits(it)?.then_some((it, head))));
        edited.filter_map(Result::transpose).collect()
    }

    /// What is left of a work tree that was deleted may lie inside another one.
    fn at(&self, folder: &Path) -> Result<Option<WorkTree<'a>>> {
        Ok(WorkTree::around(self.user, folder)?.filter(|it| it.root == folder))
    }

    fn pin(&self, work_tree: &WorkTree<'_>, typed: &str) -> Result<Result<Change, Unfit>> {
        let Merger { merge_tree, observer, .. } = self.merger;
        let snapshot =
            work_tree.snapshot(merge_tree.scratch, merge_tree.temporary, &self.folders)?;
        Ok(snapshot.map(|snapshot| {
            if snapshot.has_files_outside {
                observer.note(Note::OutsideSparseCheckout(typed));
            }
            if !snapshot.edited_submodules.is_empty() {
                observer.note(Note::SubmodulesEdited(typed, &snapshot.edited_submodules));
            }
            let change = ChangeName::Path(typed.to_owned()).at(snapshot.commit);
            Change { is_uncommitted: snapshot.is_uncommitted, ..change }
        }))
    }
}

fn cause(unfit: &Unfit) -> String {
    match unfit {
        Unfit::Gone => "is gone".to_owned(),
        Unfit::Unborn => "is on a branch with no commit".to_owned(),
        Unfit::Unfinished(command) => format!("is in the middle of `git {command}`"),
    }
}

fn label(folder: &Path) -> String {
    path_to(folder).unwrap_or_else(|| folder.display().to_string())
}

/// The way from the current folder to `folder`, if that reads as the same path when it is typed back.
fn path_to(folder: &Path) -> Option<String> {
    let here = std::env::current_dir().ok()?;
    let shared = here.components().zip(folder.components()).take_while(|(a, b)| a == b).count();
    let up = here.components().skip(shared).map(|_| Component::ParentDir);
    let start = here.components().nth(shared).is_none().then_some(Component::CurDir);
    let way: PathBuf =
        start.into_iter().chain(up).chain(folder.components().skip(shared)).collect();
    let typed = if shared > 1 { way.to_str() } else { folder.to_str() }?;
    ChangeName::parse(typed).is_ok().then(|| typed.to_owned())
}
