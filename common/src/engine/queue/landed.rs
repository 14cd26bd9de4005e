//! Which changes have landed already, and what the others carry.

use std::collections::HashMap;

use crate::Result;
use crate::engine::Session;
use crate::model::change::Change;
use crate::model::forecast::ancestry::{Ancestry, Lineage};
use crate::model::ids::CommitId;
use crate::model::message::HEAD_TRAILER;

pub(super) struct Standing {
    pub lineage: Lineage,
    /// The commit that brought it into the base.
    pub landed_as: Option<CommitId>,
}

impl Session<'_> {
    pub(super) fn standings(&self, changes: &[Change]) -> Result<Vec<Standing>> {
        let base = self.base.tip.commit;
        let tips = changes.iter().map(|change| change.head).chain([base]);
        let ancestry = Ancestry::new(base, self.scratch().history(tips)?);
        let marked: HashMap<CommitId, CommitId> =
            self.scratch().named_in_trailers(base, HEAD_TRAILER)?.into_iter().collect();
        let standing = |change: &Change| {
            let lineage = ancestry.lineage(change.head);
            Standing {
                landed_as: marked
                    .get(&change.head)
                    .copied()
                    .or(lineage.own.is_empty().then_some(change.head)),
                lineage,
            }
        };
        Ok(changes.iter().map(standing).collect())
    }
}
