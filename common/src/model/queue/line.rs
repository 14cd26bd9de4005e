//! Stands between the changes and the machine, which knows them only by keys.

use std::collections::{BTreeMap, HashMap};

use super::admission::Admitted;
use super::records::Records;
use super::status::{ChangeStatus, WaitReason};
use crate::model::ancestry::parents_first;
use crate::model::change::{Change, ChangeId};
use crate::model::machine::{Arrival, Key, Machine, MachineEvent, Purpose, Standing, Trial};

/// The changes that one machine has been given.
pub struct Line {
    /// A key is an index into this list.
    admitted: Vec<Admitted>,
    /// The latest arrival of each change that has neither landed nor left.
    arrivals: BTreeMap<ChangeId, Arrival>,
    /// Maps a change to those ahead of it that it was last found to conflict with.
    pub conflicts: HashMap<Key, Vec<ChangeId>>,
    /// A check reads commit messages, so its verdict holds only for one title and description.
    is_text_tested: bool,
}

impl Line {
    pub fn new(is_text_tested: bool) -> Self {
        Self {
            admitted: Vec::new(),
            arrivals: BTreeMap::new(),
            conflicts: HashMap::new(),
            is_text_tested,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.arrivals.is_empty()
    }

    pub fn has(&self, id: &ChangeId) -> bool {
        self.arrivals.contains_key(id)
    }

    pub fn admitted(&self, key: Key) -> &Admitted {
        &self.admitted[key.0]
    }

    pub fn change(&self, key: Key) -> &Change {
        &self.admitted(key).change
    }

    pub fn changes(&self, plan: &[Key]) -> Vec<&Change> {
        plan.iter().map(|&key| self.change(key)).collect()
    }

    pub fn ids(&self, keys: &[Key]) -> Vec<ChangeId> {
        keys.iter().map(|&key| self.change(key).id.clone()).collect()
    }

    /// Takes in what is `admitted` now, and says how that differs from what `machine` has. `rivals` maps a
    /// change to one that it is expected to conflict with. The arrivals have no lanes yet.
    pub fn update(
        &mut self,
        admitted: &[Admitted],
        rivals: &BTreeMap<ChangeId, ChangeId>,
        machine: &Machine,
        records: &Records,
    ) -> MachineEvent {
        let wanted: HashMap<&ChangeId, &Admitted> =
            admitted.iter().map(|it| (&it.change.id, it)).collect();
        let mut withdrawn = Vec::new();
        self.arrivals.retain(|id, Arrival { key, .. }| {
            // A held change stays while the machine looks for its partners.
            let status = records.status(&self.admitted[key.0].change);
            let lacks_partners = matches!(status, Some(ChangeStatus::Held { with: None, .. }))
                && records.get(id).is_some_and(|record| !record.is_absent);
            let stays = wanted.contains_key(id) || (machine.is_held(*key) && lacks_partners);
            if !stays {
                withdrawn.push(*key);
            }
            stays
        });

        let mut arrived = Vec::new();
        for new in parents_first(admitted, |it| (&it.change.id, &it.parents)) {
            let id = &new.change.id;
            let key_of = |id: &ChangeId| self.arrivals.get(id).map(|arrival| arrival.key);
            let parents: Vec<Key> = new.parents.iter().filter_map(key_of).collect();
            if let Some(known) = self.arrivals.get(id) {
                let old = self.admitted(known.key);
                // A held change that is admitted has been let in again.
                if !machine.is_held(known.key)
                    && old.is_tested_like(new, self.is_text_tested)
                    && old.change.trust == new.change.trust
                    && old.change.is_submitted == new.change.is_submitted
                    && old.priority == new.priority
                    && old.may_mend_policy == new.may_mend_policy
                    && parents.iter().all(|parent| known.parents.contains(parent))
                {
                    // Its runs still count, but a landing must be compared with what is known today.
                    self.admitted[known.key.0] = new.clone();
                    continue;
                }
                withdrawn.push(known.key);
            }
            let rival = rivals.get(id).and_then(key_of);
            let key = Key(self.admitted.len());
            let needs_partners = !new.change.is_submitted;
            let priority = new.priority;
            let arrival =
                Arrival { key, parents, priority, lanes: Vec::new(), rival, needs_partners };
            self.admitted.push(new.clone());
            self.arrivals.insert(id.clone(), arrival.clone());
            arrived.push(arrival);
        }
        MachineEvent::Changed { admitted: arrived, withdrawn }
    }

    /// Takes out a change that has landed, or that the machine is not to decide on any more.
    pub fn remove(&mut self, id: &ChangeId) {
        self.arrivals.remove(id);
    }

    /// The status of each change on which `machine` has yet to decide, in the order of the line.
    pub fn statuses(&self, machine: &Machine) -> Vec<(&Change, ChangeStatus)> {
        let mut statuses = Vec::new();
        for (key, standing) in machine.standings() {
            let reason = match standing {
                Standing::InLine => WaitReason::InLine,
                Standing::Suspected => WaitReason::Suspected,
                Standing::Conflicts => WaitReason::ConflictsAhead(
                    self.conflicts.get(&key).cloned().unwrap_or_default(),
                ),
                Standing::Refused => WaitReason::Refused,
                Standing::Behind(parent) if machine.is_held(parent) => {
                    WaitReason::Contains(self.change(parent).id.clone())
                }
                Standing::Behind(parent) => {
                    WaitReason::AwaitsParent(self.change(parent).id.clone())
                }
                Standing::BaseIsBroken => WaitReason::BaseDoesNotPass,
            };
            let change = self.change(key);
            if self.arrivals.contains_key(&change.id) {
                statuses.push((change, ChangeStatus::Waits(reason)));
            }
        }
        statuses
    }

    /// The changes that are to be tested next, in order.
    pub fn in_order(&self, machine: &Machine) -> Vec<&Change> {
        let mut statuses = self.statuses(machine);
        statuses.retain(|(_, status)| *status == ChangeStatus::Waits(WaitReason::InLine));
        statuses.into_iter().map(|(change, _)| change).collect()
    }

    /// Whether the tree of `trial` is to be judged by the policy in it, and not by the base's. That is only
    /// for a lone change that may mend the policy, on a base that fails or whose policy does not load.
    pub fn is_judged_by_own_policy(&self, trial: &Trial, policy_loads: bool) -> bool {
        let is_base_broken = !policy_loads || matches!(trial.purpose, Purpose::Repair(_));
        is_base_broken && matches!(trial.plan[..], [key] if self.admitted(key).may_mend_policy)
    }
}
