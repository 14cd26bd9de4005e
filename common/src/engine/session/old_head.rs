//! Finds a head that has been pushed over.

use super::Session;
use super::changes::Selection;
use super::remotes::Target;
use crate::model::change::ChangeName;
use crate::model::ids::{CommitId, ObjectId};
use crate::{Error, ErrorKind, Result};

impl Session<'_> {
    /// No ref leads to a head that was pushed over, so its id is also looked for among the heads
    /// of earlier runs, and on the remote.
    pub fn old_head(&self, typed: &str) -> Result<CommitId> {
        ChangeName::parse(typed)?;
        let name = ChangeName::Revision(typed.to_owned());
        let cause = match self.changes(&Selection::Named(vec![name.clone()])) {
            Ok(mut changes) => return Ok(changes.list.swap_remove(0).head),
            Err(error) if error.kind == ErrorKind::Change => error.message,
            Err(error) => return Err(error),
        };
        let gone = |cause: &str| {
            Error::new(
                ErrorKind::Change,
                format!("cannot find the old head: {cause}"),
                "give --since its whole id, or fetch it from a clone that still has it",
            )
        };
        let remotes = self.remotes();
        let id: ObjectId =
            remotes.fetcher.arrival(typed).or(typed.parse().ok()).ok_or_else(|| gone(&cause))?;
        let remote = self.pull_remote().map(str::to_owned);
        match remotes.fetch([&Target { id, remote, suffix: String::new() }], false) {
            Err(error) if error.kind == ErrorKind::Remote => return Err(gone(&error.message)),
            fetched => fetched?,
        }
        let head = if self.scratch().has(id)? { self.scratch().peel(id, "")? } else { None };
        let head = head.ok_or_else(|| gone(&cause))?;
        self.vet(&[name.at(head)])?;
        Ok(head)
    }
}
