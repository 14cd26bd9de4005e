//! Finds the forks that hold the LFS files which pull requests add.

use crate::Result;
use crate::engine::ForgeAccess;
use crate::git::Sources;
use crate::memo::Memo;
use crate::model::Candidate;

/// The forks of the pull requests so far. The forge is asked only about a tree that uses LFS.
pub(crate) struct Forks<'a> {
    forge: &'a ForgeAccess<'a>,
    known: Memo<u64, Option<String>>,
}

impl<'a> Forks<'a> {
    pub fn new(forge: &'a ForgeAccess<'a>) -> Self {
        Self { forge, known: Memo::default() }
    }

    /// Returns `sources` with the forks that the changes of `candidate` are from.
    pub fn added_to<'s>(
        &self,
        sources: &Sources<'s>,
        candidate: &Candidate,
    ) -> Result<Sources<'s>> {
        let mut sources = sources.clone();
        let scratch = sources.fetcher.scratch;
        if !scratch.attributes(candidate.tip.tree)?.use_lfs(scratch)? {
            return Ok(sources);
        }
        for number in candidate.changes().filter_map(|change| change.pull) {
            // The files may well be on the remote, so a forge that does not answer stops nothing.
            if let Ok(Some(fork)) = self.known.get(number, || self.ask(number)) {
                sources.add_fork(&fork);
            }
        }
        Ok(sources)
    }

    fn ask(&self, number: u64) -> Result<Option<String>> {
        self.forge.client()?.map_or(Ok(None), |forge| forge.fork_with_lfs_files(number))
    }
}
