//! Pushes commits to a remote. No other module runs `git push`.

use bstr::ByteSlice;

use super::remote::Remote;
use super::scratch::Scratch;
use crate::model::CommitId;
use crate::{ErrorKind, Result};

/// A compare-and-swap of one ref. `None` stands for no ref.
#[derive(Clone, Copy, Debug)]
pub struct RefUpdate<'a> {
    pub name: &'a str,
    pub from: Option<CommitId>,
    pub to: Option<CommitId>,
}

/// The result that git reported for a push. A reply can be lost, so only the remote's refs tell
/// what really happened.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PushResult {
    Done,
    Failed(String),
}

impl Remote {
    /// Pushes once, and never retries.
    pub fn push(&self, scratch: &Scratch, updates: &[RefUpdate<'_>]) -> Result<PushResult> {
        let id = |commit: Option<CommitId>| commit.map(String::from).unwrap_or_default();
        let lease = |it: &RefUpdate<'_>| format!("--force-with-lease={}:{}", it.name, id(it.from));
        let finished = (self.git(scratch).set(format!("remote.{}.mirror", self.name), "false"))
            .args(["push", "--porcelain", "--no-follow-tags", "--recurse-submodules=no"])
            .args(updates.iter().map(lease))
            .args(["--", &self.name])
            .args(updates.iter().map(|update| format!("{}:{}", id(update.to), update.name)))
            .run();
        let finished = match finished {
            // A push that hangs may have arrived.
            Err(error) if error.kind == ErrorKind::Remote => {
                return Ok(PushResult::Failed(error.message));
            }
            finished => finished?,
        };
        if finished.succeeded() {
            return Ok(PushResult::Done);
        }
        let listing = finished.stdout.to_str_lossy();
        let refused = listing.lines().filter(|line| line.starts_with('!'));
        let refusals = refused.filter_map(|line| line.rsplit('\t').next());
        let errors =
            finished.stderr.lines().filter(|line| !line.starts_with("error: failed to push"));
        Ok(PushResult::Failed(refusals.chain(errors).collect::<Vec<_>>().join("\n")))
    }
}
