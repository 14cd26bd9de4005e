//! Which changes put which others in conflict.

use super::plan::OnConflict;
use super::session::Session;
use crate::Result;
use crate::git::MergeJob;
use crate::model::change::Change;
use crate::model::ids::TreeId;
use crate::model::landing::Landing;

/// Changes are known by their places in the list that was given.
pub struct Forecast {
    /// Each alone on the base.
    pub landings: Vec<Landing>,
    /// For each, the mergeable changes that conflict once it has landed, and in which paths.
    pub dirties: Vec<Vec<(usize, Vec<String>)>>,
    /// An order that has been merged in full.
    pub plan: Vec<usize>,
    /// The plan's final tree.
    pub tree: TreeId,
}

impl Forecast {
    pub fn of(session: &Session<'_>, changes: &[Change]) -> Result<Self> {
        let (lander, base) = (session.lander(), session.base.tip);
        let landings = lander.land_alone(base, changes.iter().map(|change| change.head))?;
        let mergeable: Vec<_> = landings
            .iter()
            .enumerate()
            .filter_map(|(index, landing)| Some((index, landing.tip()?)))
            .collect();

        let mut dirties = vec![Vec::new(); changes.len()];
        for &(first, ours) in &mergeable {
            let others: Vec<usize> =
                mergeable.iter().map(|(index, _)| *index).filter(|index| *index != first).collect();
            let jobs: Vec<MergeJob> = others
                .iter()
                .map(|&other| MergeJob { ours, theirs: changes[other].head })
                .collect();
            for (other, landing) in others.into_iter().zip(lander.land_each(&jobs)?) {
                dirties[first]
                    .extend(landing.conflict().map(|conflict| (other, conflict.paths.clone())));
            }
        }

        let merged = lander.plan(
            base,
            mergeable.iter().map(|(index, _)| &changes[*index]),
            OnConflict::LeaveOut,
        )?;
        let plan = merged.landed().map(|(step, _)| mergeable[step].0).collect();
        let tree = merged.last().map_or(base.tree, |(_, last)| last.tip.tree);
        Ok(Self { landings, dirties, plan, tree })
    }
}
