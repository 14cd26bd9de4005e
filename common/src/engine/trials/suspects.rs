//! Tells the errors that a change causes from those that would befall any change.

use std::collections::HashSet;

use parking_lot::Mutex;

use crate::error::Owner;
use crate::model::CommitId;
use crate::{Error, ErrorKind, Result};

/// The heads on which work in a scratch repository has failed. It outlasts that repository.
#[derive(Default)]
pub(crate) struct Suspects(Mutex<HashSet<CommitId>>);

impl Suspects {
    pub fn count(&self) -> usize {
        self.0.lock().len()
    }

    pub fn forget_all(&self) {
        self.0.lock().clear();
    }

    /// Does `work` on one head, and once more if it fails. The inner error is that change's own.
    pub fn try_twice<T>(
        &self,
        head: CommitId,
        mut work: impl FnMut() -> Result<T>,
    ) -> Result<Result<T>> {
        if let Some(done) = unless_of_change(work())? {
            return Ok(Ok(done));
        }
        match work() {
            Ok(done) => Ok(Ok(done)),
            Err(error) => self.blame(&[head], error).map(Err),
        }
    }

    /// Hands `error` back if one of `heads`, which were being worked on, has caused it. Otherwise it fails
    /// with it. An error in the scratch repository must occur in two of those, since damage is likelier.
    pub fn blame(&self, heads: &[CommitId], error: Error) -> Result<Error> {
        if error.owner() != Owner::Change || heads.is_empty() {
            return Err(error);
        }
        if error.kind != ErrorKind::Scratch {
            return Ok(error);
        }
        let mut suspects = self.0.lock();
        if heads.iter().any(|head| suspects.contains(head)) {
            let remedy = "see that `git fsck` passes for its commits, or make them anew".to_owned();
            return Ok(Error { kind: ErrorKind::Change, remedy, ..error });
        }
        suspects.extend(heads);
        Err(error)
    }
}

/// For work on many changes that can be left undone, or done for each alone. It returns `None` if the work
/// has failed in a way that one of those changes may have caused.
pub(crate) fn unless_of_change<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Ok(done) => Ok(Some(done)),
        Err(error) if error.owner() == Owner::Change => Ok(None),
        Err(error) => Err(error),
    }
}
