//! Reads a pull request's reviews and checks from the forge, and counts its votes. No vote is stored.

use super::Merger;
use crate::Result;
use crate::config::VotesTable;
use crate::forge::Forge;
use crate::memo::Memo;
use crate::model::{
    CommitId, LandingPatch, PullRequest, Readiness, RequiredCheck, Review, Tally, Tip, TreeId,
    VoteTarget, ordinary_approvals,
};

/// Counts votes by one policy's rules, against one base.
pub(super) struct VoteCounter<'a> {
    forge: &'a dyn Forge,
    rules: &'a VotesTable,
    merger: Merger<'a>,
    base: Tip,
    /// Maps an account to whether it has write access, so that the forge is asked once.
    writers: Memo<String, bool>,
}

impl<'a> VoteCounter<'a> {
    pub fn new(forge: &'a dyn Forge, rules: &'a VotesTable, merger: Merger<'a>, base: Tip) -> Self {
        Self { forge, rules, merger, base, writers: Memo::default() }
    }

    /// `head` is where the pull request's ref is, and `tree` what it lands alone, unless it conflicts.
    /// Even if no approval is `needed`, vetoes and required checks hold it back.
    pub fn readiness(
        &self,
        pull: &PullRequest,
        head: CommitId,
        tree: Option<TreeId>,
        needed: usize,
    ) -> Result<Readiness> {
        self.readiness_by(&self.forge.reviews(pull.number)?, pull, head, tree, needed)
    }

    /// The same, for a caller that has read the `reviews`.
    pub fn readiness_by(
        &self,
        reviews: &[Review],
        pull: &PullRequest,
        head: CommitId,
        tree: Option<TreeId>,
        needed: usize,
    ) -> Result<Readiness> {
        let patch = |tree| {
            self.merger
                .patch_digest(self.base, head, tree)
                .map(|patch| LandingPatch { tree, patch })
        };
        let VotesTable { shared_accounts, required_checks, .. } = self.rules;
        let target =
            VoteTarget { pull, head, landing: tree.map(patch).transpose()?, shared_accounts };
        let tally = Tally::count(&target, reviews, |account| self.is_writer(account))?;

        let runs = if required_checks.is_empty() { Vec::new() } else { self.forge.checks(head)? };
        let checks = required_checks.iter().map(|name| RequiredCheck::find(name, &runs));
        Ok(Readiness::new(&target, tally, needed, checks.collect()))
    }

    /// Whether a writer other than its author has approved `pull` at `head`, and not by a vote.
    pub fn is_approved_at(&self, pull: &PullRequest, head: CommitId) -> Result<bool> {
        let reviews = self.forge.reviews(pull.number)?;
        for (account, approved) in ordinary_approvals(&reviews, &pull.author) {
            if approved == head && self.is_writer(account)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn is_writer(&self, account: &str) -> Result<bool> {
        self.writers.get(account.to_owned(), || self.forge.has_write_access(account))
    }
}
