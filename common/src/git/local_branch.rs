//! Lands on a branch of a repository on this machine, and brings its checkouts along.
//!
//! A push cannot do that: with `updateInstead`, git overwrites ignored files, moves a branch that is being
//! rebased, and refuses edits that are in nobody's way.

use std::fs;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use nix::unistd::{AccessFlags, access};

use super::command::Git;
use super::scratch::Scratch;
use super::user_checkout::{Obstacle, UserCheckout};
use super::user_repo::{UserRepo, path, unreadable};
use super::work_tree::{self, WorkTree};
use crate::files::Lock;
use crate::model::{CommitId, Delta, Tip};
use crate::process::signals;
use crate::text::short_ref;
use crate::{Error, Result};

/// A branch of `user`'s repository.
pub struct LocalBranch<'a> {
    pub user: &'a UserRepo,
    /// This is the full name, such as `refs/heads/main`.
    pub name: &'a str,
    pub scratch: &'a Scratch,
    /// Temporary files go in this folder.
    pub workspace: &'a Path,
}

impl LocalBranch<'_> {
    /// Lists the work that would be lost if `delta` landed on the branch, which is at `from`. It fails if
    /// nothing at all can land now, as during a rebase. If a landing was killed, it takes that back first.
    pub fn obstacles(&self, from: CommitId, delta: &Delta) -> Result<Vec<Obstacle>> {
        let _lock = Lock::on_folder(&self.user.common_dir)?;
        let checkouts = self.checkouts()?;
        // What would land on the new tip is not known yet.
        if !self.is_at(from)? {
            return Ok(Vec::new());
        }
        obstacles_in(&checkouts, delta)
    }

    /// Moves the branch and its checkouts from `from` to `to`, or leaves all as it was. It returns false
    /// if the branch is no longer at `from`. The repository's hooks run as they do for a push to it.
    pub fn land(&self, from: Tip, to: Tip) -> Result<bool> {
        self.copy_objects(from.commit, to.commit)?;
        let old = from.commit.to_string();
        let new = to.commit.to_string();
        let update = format!("{old} {new} {}\n", self.name);
        self.run_hook("pre-receive", &[], &update)?;
        self.run_hook("update", &[self.name, &old, &new], "")?;
        if !self.move_with_checkouts(from, to)? {
            return Ok(false);
        }
        // As in a push, these have no say about what has landed.
        _ = self.run_hook("post-receive", &[], &update);
        _ = self.run_hook("post-update", &[self.name], "");
        Ok(true)
    }

    /// The files move first. If the branch did, and the run were then killed, the user's next commit would
    /// undo the landing.
    fn move_with_checkouts(&self, from: Tip, to: Tip) -> Result<bool> {
        // Two landings at once would each find a checkout half-way through the other's update.
        let _lock = Lock::on_folder(&self.user.common_dir)?;
        let checkouts = self.checkouts()?;
        if !self.is_at(from.commit)? {
            return Ok(false);
        }
        let delta = self.scratch.delta(from.tree, to.tree)?;
        if let Some(refusal) = Obstacle::refusal(&obstacles_in(&checkouts, &delta)?) {
            return Err(refusal);
        }

        let moved = signals::defer(|| {
            for checkout in &checkouts {
                checkout.begin_landing(from, to, &delta)?;
            }
            self.update_ref(checkouts.first(), from.commit, to.commit)
        });
        let Err(error) = moved else {
            for checkout in &checkouts {
                checkout.end_landing();
            }
            return Ok(true);
        };
        signals::defer(|| checkouts.iter().try_for_each(UserCheckout::take_back_landing))?;
        // git may have been ended just after it moved the branch.
        if self.is_at(to.commit)? {
            return Ok(true);
        }
        if self.is_at(from.commit)? { Err(error) } else { Ok(false) }
    }

    /// Finds the branch's checkouts, and readies them for a landing. The caller holds the lock.
    fn checkouts(&self) -> Result<Vec<UserCheckout<'_>>> {
        let branch = short_ref(self.name);
        let mut checkouts = Vec::new();
        for git_dir in self.user.git_dirs() {
            let head = Git::reading(&git_dir).args(["symbolic-ref", "--quiet", "HEAD"]).run()?;
            let is_checked_out = head.stdout.trim_ascii_end() == self.name.as_bytes();
            let mut command = self.rebase_or_bisection_in(&git_dir);
            if is_checked_out && command.is_none() {
                command = work_tree::unfinished_command(&git_dir)?;
            }
            if !is_checked_out && command.is_none() {
                continue;
            }
            let Some(work_tree) = WorkTree::of_git_dir(self.user, &git_dir)? else { continue };
            if let Some(command) = command {
                let remedy = match command {
                    "bisect" => "run `git bisect reset` there".to_owned(),
                    _ => format!("run `git {command} --continue` or `git {command} --abort` there"),
                };
                let folder = work_tree.root.display();
                let message = format!(
                    "nothing can land on `{branch}` during the `git {command}` in {folder}"
                );
                return Err(Error::landing(message, remedy));
            }
            let checkout = UserCheckout::open(work_tree, self.scratch, self.workspace)?;
            checkout.take_back_landing()?;
            checkouts.push(checkout);
        }
        Ok(checkouts)
    }

    /// Names the command that has left the branch in this work tree, and will come back to it or reset it.
    fn rebase_or_bisection_in(&self, git_dir: &Path) -> Option<&'static str> {
        let files = [
            ("rebase-merge/head-name", self.name, "rebase"),
            ("rebase-merge/update-refs", self.name, "rebase"),
            ("rebase-apply/head-name", self.name, "rebase"),
            ("BISECT_START", self.name.strip_prefix("refs/heads/").unwrap_or(self.name), "bisect"),
        ];
        for (file, name, command) in files {
            let content = fs::read(git_dir.join(file)).unwrap_or_default();
            if content.lines().any(|line| line == name.as_bytes()) {
                return Some(command);
            }
        }
        None
    }

    fn is_at(&self, commit: CommitId) -> Result<bool> {
        Ok(self.user.resolve(&[self.name])? == [Some(commit)])
    }

    /// Gives the repository the objects of `to` that it lacks, before any index names them.
    fn copy_objects(&self, from: CommitId, to: CommitId) -> Result<()> {
        let range = [to.to_string(), format!("^{from}")];
        let git = || Git::writing(&self.user.common_dir);
        let unpacked = self.scratch.copy_objects(&range, git())?;
        unpacked.or(|said| self.not_moved(&said, "check that the repository can be written"))?;
        let walked = git().args(["rev-list", "--objects", "--quiet"]).args(&range).run()?;
        let remedy = "fetch the history that the clone lacks, as with `git fetch --unshallow`";
        walked.or(|said| self.not_moved(&said, remedy)).map(drop)
    }

    /// From within a checkout, git also adds the move to the reflog of its `HEAD`.
    fn update_ref(
        &self,
        checkout: Option<&UserCheckout<'_>>,
        from: CommitId,
        to: CommitId,
    ) -> Result<()> {
        let git = checkout.map_or_else(|| Git::writing(&self.user.common_dir), UserCheckout::git);
        let git = git.args(["update-ref", "-m", "landgate: land", self.name]);
        let updated = git.args([to.to_string(), from.to_string()]).run()?;
        updated.or(|said| self.not_moved(&said, "mend what git names, and land again")).map(drop)
    }

    /// Runs the hook if the repository has it, and fails if the hook does.
    fn run_hook(&self, name: &str, arguments: &[&str], input: &str) -> Result<()> {
        let hook = self.hook_path(name)?;
        if access(&hook, AccessFlags::X_OK).is_err() {
            return Ok(());
        }
        let git = Git::hook(&self.user.common_dir, &hook).args(arguments);
        let finished = git.input(input.as_bytes()).run()?;
        if finished.succeeded() {
            return Ok(());
        }
        Err(self.not_moved(
            &format!("the `{name}` hook declined: {}", finished.stderr),
            &format!("do what {} asks, and land again", hook.display()),
        ))
    }

    fn hook_path(&self, name: &str) -> Result<PathBuf> {
        let git_dir = &self.user.common_dir;
        let git = Git::reading(git_dir);
        let git = git.args(["rev-parse", "--git-path", &format!("hooks/{name}")]);
        Ok(git_dir.join(path(git.run()?.or(unreadable)?.trim_ascii_end())))
    }

    fn not_moved(&self, cause: &str, remedy: &str) -> Error {
        let branch = short_ref(self.name);
        Error::landing(format!("`{branch}` was not moved, and nothing has landed: {cause}"), remedy)
    }
}

fn obstacles_in(checkouts: &[UserCheckout<'_>], delta: &Delta) -> Result<Vec<Obstacle>> {
    let mut obstacles = Vec::new();
    for checkout in checkouts {
        obstacles.extend(checkout.obstacles(delta)?);
    }
    Ok(obstacles)
}
