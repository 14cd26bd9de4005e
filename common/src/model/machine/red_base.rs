//! Finds out that the base does not pass, and looks for a change that repairs it.

use std::collections::{BTreeMap, BTreeSet};

use super::observation::Observation;
use super::protocol::{
    Key, Lane, Plan, Priority, Purpose, Trial, TrialFailure, TrialFailureKind, TrialStage,
};
use super::{Backoff, EntryState, Machine, MachineEntry};

/// The lanes in which the base does not pass, and the search for a repair.
#[derive(Default)]
pub(super) struct RedBase {
    pub failures: BTreeMap<Lane, TrialFailure>,
    /// These plans do not repair it.
    tried: BTreeSet<Plan>,
    /// These have failed in a lane that is not red. They may have met a flake, or lack a change that lands there.
    failed_in: BTreeMap<Plan, Lane>,
    /// These changes were in a tree that had no verdict either. Each try may cost a timeout, so they are
    /// tried alone only once the base has stayed broken for a while.
    put_off: BTreeSet<Key>,
    /// The pause is over, so the base is to be run again in these lanes.
    due: BTreeSet<Lane>,
    /// This plan has passed, and nothing else lands before it.
    pub repair: Option<Plan>,
}

impl RedBase {
    pub fn is_red(&self) -> bool {
        !self.failures.is_empty()
    }

    /// Whether `entry` would have to pass a check that the base does not.
    pub fn stops(&self, entry: &MachineEntry) -> bool {
        self.failures.keys().any(|lane| *lane == Lane::WHOLE || entry.arrival.lanes.contains(lane))
    }

    pub fn end_pause(&mut self) {
        self.due = self.failures.keys().copied().collect();
        self.put_off.clear();
        self.failed_in.clear();
    }

    pub fn on_landing_in(&mut self, lane: Lane) {
        self.failed_in.retain(|_, other| *other != lane);
    }

    /// Whether it is red, and no plan that has been tried may yet prove to repair it.
    pub fn has_no_prospect(&self) -> bool {
        self.is_red() && self.repair.is_none() && self.failed_in.is_empty()
    }

    fn has_failed(&self, plan: &[Key]) -> bool {
        self.tried.contains(plan) || self.failed_in.contains_key(plan)
    }

    /// Passes over the repair that has passed, as when the remote refuses it.
    pub fn give_up_repair(&mut self) {
        self.tried.extend(self.repair.take());
    }
}

impl Machine {
    pub(super) fn on_base_result(&mut self, seen: Observation) {
        self.red.due.remove(&seen.lane);
        let Some(failure) = seen.failure.clone() else {
            self.lanes[seen.lane.0].seen.retain(|other| !other.plan.is_empty());
            self.lift_red(seen.lane);
            return;
        };
        let lane = self.lane_of(&failure, seen.lane);
        if self.red.failures.contains_key(&lane) {
            return;
        }
        // One failure of the base may be a flake too. A timeout is too costly to wait for twice.
        let evidence = &mut self.lanes[lane.0];
        let has_failed_before = evidence.seen.iter().any(|other| other.plan.is_empty());
        if !has_failed_before && failure.kind != TrialFailureKind::Unmeasured {
            return evidence.seen.push(seen);
        }

        let is_hopeless = failure.kind == TrialFailureKind::Unmeasured && !evidence.has_measured;
        for Observation { plan, failure, .. } in std::mem::take(&mut evidence.seen) {
            // A change by itself is tried again, since as a repair it may be judged by its own policy.
            if failure.is_none() || plan.len() < 2 {
                continue;
            }
            if is_hopeless {
                self.red.put_off.extend(&plan);
            }
            self.red.tried.insert(plan);
        }
        self.red.failures.insert(lane, failure);
        self.drop_suspicions(lane);
    }

    /// Whatever has failed in `lane` says nothing about a change, if the base fails there as well.
    pub(super) fn drop_suspicions(&mut self, lane: Lane) {
        for entry in &mut self.entries {
            if entry.suspicion.take_if(|it| lane == Lane::WHOLE || it.lane == lane).is_some() {
                entry.state = EntryState::InLine;
            }
        }
    }

    /// Takes in that today's base passes in `lane`.
    pub(super) fn lift_red(&mut self, lane: Lane) {
        if self.red.failures.remove(&lane).is_none() {
            return;
        }
        let failures = std::mem::take(&mut self.red.failures);
        self.red = RedBase { failures, ..RedBase::default() };
        self.lanes[lane.0].first_good_base = self.landings;
        self.backoff = Backoff::default();
    }

    /// `asked` is the run's whole plan, which `seen` has only up to a conflict.
    pub(super) fn on_repair_result(&mut self, asked: Plan, seen: Observation) {
        if let Some(failure) = &seen.failure {
            self.red.repair.take_if(|repair| *repair == asked);
            let lane = self.lane_of(failure, seen.lane);
            if self.red.failures.contains_key(&lane) || self.red.failures.contains_key(&Lane::WHOLE)
            {
                self.red.tried.insert(asked);
            } else if self.is_current(lane, seen.landings) {
                self.red.failed_in.insert(asked, lane);
            }
            if seen.is_conflict() && seen.plan.len() == 1 {
                self.set_aside(&seen, &self.lines());
            }
            return;
        }
        // If other lanes have landed meanwhile, it is run once more, and they wait.
        let is_chosen = *self.red.repair.get_or_insert(asked) == seen.plan;
        if is_chosen && seen.landings == self.landings {
            self.lanes[Lane::WHOLE.0].seen.push(seen);
        }
    }

    /// Chooses a run that may show the base to pass again, by itself or with a repair.
    pub(super) fn next_on_red_base(&self) -> Option<Trial> {
        let red = &self.red;
        let as_repair = |plan: Plan| {
            let last = *plan.last()?;
            let longest = if self.options.steps { 1 } else { self.options.batch.get() };
            if plan.len() > longest || red.has_failed(&plan) {
                return None;
            }
            self.trial(Lane::WHOLE, plan, TrialStage::Suites, Purpose::Repair(last))
        };
        if let Some(repair) = &red.repair {
            return as_repair(repair.clone());
        }
        for lane in &red.due {
            if let Some(trial) = self.base_trial(*lane, &red.failures[lane], true) {
                return Some(trial);
            }
        }

        // A base may fail only with the secrets, so a pass without them shows no repair.
        let mut line = self.in_line();
        line.retain(|(_, entry)| entry.arrival.priority != Priority::WithoutSecrets);
        let stopped = line.iter().filter(|(_, entry)| red.stops(entry));
        let stopped: Plan = stopped.map(|(_, entry)| entry.key()).collect();
        let with_parents = |keys: &[Key]| -> Plan {
            let parents = keys.iter().flat_map(|key| &self.arrivals[key].parents);
            let needed: BTreeSet<&Key> = parents.chain(keys).collect();
            line.iter().map(|(_, entry)| entry.key()).filter(|key| needed.contains(key)).collect()
        };
        // A failing plan does not show whether it holds a repair, so each change is tried alone.
        for &key in &stopped {
            if red.put_off.contains(&key) || red.has_failed(&[key]) {
                continue;
            }
            if let Some(trial) = as_repair(with_parents(&[key])) {
                return Some(trial);
            }
        }
        // It may take several repairs. The latest two are the likeliest, if the line has a bad change too.
        if self.is_seeking_repair() || !red.put_off.is_empty() {
            return None;
        }
        let latest = &stopped[stopped.len().saturating_sub(2)..];
        as_repair(with_parents(&stopped)).or_else(|| as_repair(with_parents(latest)))
    }

    /// Whether a run is under way that may show the base to pass again.
    pub(super) fn is_seeking_repair(&self) -> bool {
        self.runs.values().any(|run| match run.trial.purpose {
            Purpose::Repair(_) => true,
            Purpose::Base { .. } => self.red.failures.contains_key(&run.trial.lane),
            _ => false,
        })
    }
}
