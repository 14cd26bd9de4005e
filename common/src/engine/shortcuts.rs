//! Merge bases that no step of a plan can move. Left to find one, git walks back through every step
//! so far, and a long plan takes quadratic time.

use std::collections::HashMap;

use super::land::Lander;
use crate::Result;
use crate::git::MergeJob;
use crate::model::forecast::ancestry::{Ancestry, Lineage};
use crate::model::ids::CommitId;
use crate::model::landing::{Landing, Method, Tip};

/// A shorter plan is not worth reading the base's whole history for.
const SHORTEST_PLAN: usize = 16;

/// By head.
#[derive(Default)]
pub(super) struct Shortcuts(HashMap<CommitId, CommitId>);

impl Lander<'_> {
    /// For any plan of `heads` on `base`.
    pub(super) fn shortcuts(&self, base: Tip, heads: &[CommitId]) -> Result<Shortcuts> {
        if heads.len() < SHORTEST_PLAN || self.method == Method::Rebase {
            return Ok(Shortcuts::default());
        }
        let history = self.merger.scratch.history(heads.iter().copied().chain([base.commit]))?;
        let ancestry = Ancestry::new(base.commit, history);
        let lineages: Vec<Lineage> = heads.iter().map(|&head| ancestry.lineage(head)).collect();
        let mut owners: HashMap<CommitId, usize> = HashMap::new();
        lineages
            .iter()
            .flat_map(|lineage| &lineage.own)
            .for_each(|&commit| *owners.entry(commit).or_default() += 1);

        // A shared commit becomes the merge base once the other change has landed.
        let apart = heads
            .iter()
            .zip(&lineages)
            .filter(|(_, lineage)| lineage.own.iter().all(|commit| owners[commit] == 1));
        Ok(Shortcuts(
            apart.filter_map(|(&head, lineage)| Some((head, lineage.only_merge_base()?))).collect(),
        ))
    }

    pub(super) fn land_by(
        &self,
        shortcuts: &Shortcuts,
        onto: Tip,
        head: CommitId,
    ) -> Result<Landing> {
        let job = MergeJob { ours: onto, theirs: head, base: shortcuts.0.get(&head).copied() };
        Ok(self.land_each(&[job])?.swap_remove(0))
    }
}
