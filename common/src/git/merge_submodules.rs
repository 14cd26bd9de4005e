//! Merges a submodule that both sides have moved, as `git merge` does when it has the submodule's history.
//! `git merge-tree` in the scratch repository never has, and calls each such merge a conflict.

use std::collections::HashMap;

use bstr::BStr;
use parking_lot::Mutex;

use super::fetch::Fetcher;
use super::sources::Sources;
use super::user_repo::UserRepo;
use crate::model::{CommitId, TreeId};
use crate::{Result, TreeError};

/// What it takes to fetch the submodules of one base, and to compare their commits.
#[derive(Clone, Copy)]
pub struct SubmoduleMerger<'a> {
    pub fetcher: Fetcher<'a>,
    pub user: &'a UserRepo,
    pub offline: bool,
    /// The addresses come from this tree, so a command that only merges goes to none that a change chose.
    pub base: TreeId,
    pub fetches: &'a SubmoduleFetches,
}

/// What the merges of a run share when they fetch submodules.
#[derive(Default)]
pub struct SubmoduleFetches {
    /// Relative addresses start from this remote's.
    remote: Mutex<Option<String>>,
    /// Why a commit could not be fetched. A forecast may need the same one for hundreds of pairs.
    failures: Mutex<HashMap<CommitId, String>>,
}

/// The result of merging one submodule.
pub(super) enum MergedSubmodule {
    At(CommitId),
    /// The commits do not merge, for this reason.
    Conflict(String),
    /// A commit could not be fetched, for this reason.
    Unknown(String),
}

impl SubmoduleFetches {
    /// Has submodules fetched beside `remote` from now on, also those that could not be so far.
    pub fn reset(&self, remote: Option<&str>) {
        *self.remote.lock() = remote.map(str::to_owned);
        self.failures.lock().clear();
    }
}

impl SubmoduleMerger<'_> {
    /// Takes the side that contains the other, if both contain the commit of the merge base.
    pub(super) fn merge(
        &self,
        path: &BStr,
        [original, ours, theirs]: [CommitId; 3],
    ) -> Result<MergedSubmodule> {
        for commit in [ours, theirs] {
            if let Some(failure) = self.fetch(path, commit)? {
                return Ok(MergedSubmodule::Unknown(failure));
            }
        }
        let scratch = self.fetcher.scratch;
        let conflict = |cause: &str| {
            MergedSubmodule::Conflict(format!(
                "the base moves submodule {path} from {} to {} and the change to {}, and {cause}",
                original.short(),
                ours.short(),
                theirs.short()
            ))
        };
        let (older, newer) = match scratch.merge_bases(ours, theirs)?[..] {
            [only] if only == ours => (ours, theirs),
            [only] if only == theirs => (theirs, ours),
            _ => return Ok(conflict("neither contains the other")),
        };
        // Both sides came with all their history, so a commit that is not here is no part of it.
        if !scratch.has_commit(original)? || scratch.merge_bases(original, older)? != [original] {
            return Ok(conflict("one of them does not move it forwards"));
        }
        Ok(MergedSubmodule::At(newer))
    }

    /// Returns the reason if `commit` cannot be fetched.
    fn fetch(&self, path: &BStr, commit: CommitId) -> Result<Option<String>> {
        let mut failures = self.fetches.failures.lock();
        if self.fetcher.missing(&[commit.into()])?.is_empty() {
            return Ok(None);
        }
        if let Some(failure) = failures.get(&commit) {
            return Ok(Some(failure.clone()));
        }
        let remote = self.fetches.remote.lock().clone();
        let sources =
            Sources::new(self.fetcher, self.user, remote.as_deref(), self.offline, self.base)?;
        match sources.of_submodule(self.base, path, commit) {
            Ok(_) => Ok(None),
            Err(TreeError::Unmeasured { reason, remedy, .. }) => {
                let failure = format!("{reason}; {remedy}");
                failures.insert(commit, failure.clone());
                Ok(Some(failure))
            }
            Err(TreeError::Fatal(error)) => Err(error),
        }
    }
}
