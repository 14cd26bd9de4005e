//! The only way out for a commit.

use bstr::ByteSlice;

use super::command::Git;
use super::remote::Remote;
use super::scratch::Scratch;
use crate::Result;
use crate::model::ids::CommitId;

/// Moves a ref from one value to another, or not at all. `None` stands for no ref.
#[derive(Clone, Copy, Debug)]
pub struct RefUpdate<'a> {
    pub name: &'a str,
    pub from: Option<CommitId>,
    pub to: Option<CommitId>,
}

/// What git said. An answer can be lost, so only a look at the remote tells what happened.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pushed {
    Done,
    Failed(String),
}

impl Remote {
    /// It is never tried twice.
    pub fn push(&self, scratch: &Scratch, updates: &[RefUpdate<'_>]) -> Result<Pushed> {
        self.push_with(self.git(scratch).args(["push"]), updates)
    }

    /// To the user's own repository. git brings a checkout of the branch along, and refuses if it
    /// has uncommitted edits.
    pub fn push_home(&self, scratch: &Scratch, update: RefUpdate<'_>) -> Result<Pushed> {
        let receiver = "--receive-pack=git -c receive.denyCurrentBranch=updateInstead -c receive.autogc=false receive-pack";
        self.push_with(self.git(scratch).args(["push", receiver]), &[update])
    }

    fn push_with(&self, git: Git, updates: &[RefUpdate<'_>]) -> Result<Pushed> {
        let id = |commit: Option<CommitId>| commit.map(String::from).unwrap_or_default();
        let lease = |it: &RefUpdate<'_>| format!("--force-with-lease={}:{}", it.name, id(it.from));
        let finished = (git.set(format!("remote.{}.mirror", self.name), "false"))
            .args(["--porcelain", "--no-follow-tags", "--recurse-submodules=no"])
            .args(updates.iter().map(lease))
            .args(["--", &self.name])
            .args(updates.iter().map(|update| format!("{}:{}", id(update.to), update.name)))
            .run()?;
        if finished.succeeded() {
            return Ok(Pushed::Done);
        }
        let listing = finished.stdout.to_str_lossy();
        let refused = listing.lines().filter(|line| line.starts_with('!'));
        let refusals = refused.filter_map(|line| line.rsplit('\t').next());
        let said = finished.words.lines().filter(|line| !line.starts_with("error: failed to push"));
        Ok(Pushed::Failed(refusals.chain(said).collect::<Vec<_>>().join("\n")))
    }
}
