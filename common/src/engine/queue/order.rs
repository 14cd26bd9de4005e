//! Chooses the order that a single run starts from: the one that lands the most.

use std::collections::{BTreeMap, HashMap};

use super::setup::Setup;
use crate::Result;
use crate::engine::trials::unless_of_change;
use crate::engine::{Commands, EarlierSteps, Forecast};
use crate::model::{
    Admission, Change, ChangeId, ChangeStatus, HoldCause, Landing, Method, QueueEntry, Tip,
    WaitReason,
};

/// Puts the admitted changes in that order, and excludes those that cannot merge. It also maps each change
/// that the order leaves in conflict to the one that puts it there.
pub(super) fn arrange(
    setup: Setup<'_>,
    base: Tip,
    admission: &mut Admission,
) -> Result<BTreeMap<ChangeId, ChangeId>> {
    let merger = setup.inputs.merger.with(Commands::Assumed);
    let changes: Vec<Change> = admission.admitted.iter().map(|it| it.change.clone()).collect();
    let reuse = !setup.request.check.checks.rerun;
    let stacked = EarlierSteps::CountAsMerged;
    let forecast = Forecast::compute(merger, setup.workspace, base, &changes, stacked, reuse);
    // Without a forecast the search is slower, but it finds the change that cannot be merged.
    let Some(Forecast { landings, conflicts_after, contains, plan, .. }) =
        unless_of_change(forecast)?
    else {
        return Ok(BTreeMap::new());
    };

    // A change that undoes its parent is empty by itself, but not once the parent has landed.
    let is_empty = |index: usize| {
        merger.method != Method::Merge
            && landings[index].tip().is_some_and(|it| it.tree == base.tree)
    };
    let steps: HashMap<usize, usize> = plan.iter().copied().zip(0..).collect();
    let mut kept = Vec::new();
    for (index, admitted) in std::mem::take(&mut admission.admitted).into_iter().enumerate() {
        let in_conflict = contains[index].iter().find(|&&parent| landings[parent].tip().is_none());
        let status = match (&landings[index], in_conflict) {
            (Landing::Conflict(conflict), _) => {
                ChangeStatus::held_alone(HoldCause::Conflict(conflict.clone()))
            }
            _ if is_empty(index) && contains[index].iter().all(|&parent| is_empty(parent)) => {
                ChangeStatus::Empty(None)
            }
            (_, Some(&parent)) => {
                ChangeStatus::Waits(WaitReason::Contains(changes[parent].id.clone()))
            }
            _ => {
                let is_planned = contains[index].iter().all(|it| steps.contains_key(it));
                let step = if is_planned { steps.get(&index).copied() } else { None };
                kept.push((step.unwrap_or(usize::MAX), admitted));
                continue;
            }
        };
        admission.excluded.push(QueueEntry::new(&admitted.change, status));
    }
    kept.sort_by_key(|(step, _)| *step);
    admission.admitted = kept.into_iter().map(|(_, admitted)| admitted).collect();

    let mut rivals = BTreeMap::new();
    for &first in plan.iter().rev() {
        for (other, _) in conflicts_after[first].iter().filter(|(it, _)| !steps.contains_key(it)) {
            rivals.insert(changes[*other].id.clone(), changes[first].id.clone());
        }
    }
    Ok(rivals)
}
