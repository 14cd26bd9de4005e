//! Chooses what the free runners do: confirm a failure, test the line, or name partners.

use std::collections::HashSet;

use super::lines::Lines;
use super::protocol::{
    Action, Key, Lane, Plan, Priority, Purpose, RunId, Trial, TrialFailureKind, TrialStage,
};
use super::suspicion::Need;
use super::{BaseDoubt, EntryState, Machine, RunningTrial};

impl Machine {
    /// Starts the runs that decide what lands.
    pub(super) fn start_runs(&mut self, lines: &mut Lines) -> Vec<Action> {
        let mut actions = Vec::new();
        let mut jobs = self.options.jobs.get();
        // What has passed its suites needs only the guards, if that, so it gets a run beyond the limit.
        if self.has_suite_lanes() && !self.red.failures.contains_key(&Lane::WHOLE) {
            if self.line_runs(Lane::WHOLE).next().is_none()
                && let Some(trial) = self.next_of_whole(lines)
            {
                actions.push(self.start(trial, false));
            }
            jobs += usize::from(self.line_runs(Lane::WHOLE).next().is_some());
        }
        let is_urgent =
            |key: &Key| lines.get(*key).is_some_and(|it| it.priority == Priority::Urgent);
        let has_urgent = lines.members.first().is_some_and(|it| is_urgent(&it.key));
        while self.runs.values().filter(|run| !run.is_spare).count() < jobs || has_urgent {
            let Some(trial) = self.next_trial(lines) else { break };
            if self.runs.len() >= jobs {
                // A spare run gives way to any other, and one for the line gives way to an urgent change.
                let is_for_line = |trial: &Trial, urgent: bool| {
                    trial.purpose == Purpose::Line && is_urgent(&trial.plan[0]) == urgent
                };
                let mut gives_way = self.runs.iter().rfind(|(_, run)| run.is_spare);
                if gives_way.is_none() && is_for_line(&trial, true) {
                    let frees_runner =
                        |it: &Trial| it.lane != Lane::WHOLE || !self.has_suite_lanes();
                    let mut runs = self.runs.iter();
                    gives_way = runs.rfind(|(_, run)| {
                        is_for_line(&run.trial, false) && frees_runner(&run.trial)
                    });
                }
                let Some((&id, _)) = gives_way else { break };
                self.runs.remove(&id);
                actions.push(Action::Stop(id));
            }
            actions.push(self.start(trial, false));
        }

        // Limits on batches can leave passes that fit no cut. The first change then takes the whole gate alone.
        let is_stuck = self.runs.values().all(|run| run.is_spare) && self.runs.len() < jobs;
        if is_stuck && let Some(first) = lines.members.first() {
            self.front = vec![first.key];
            lines.set_whole(self.front.clone());
            actions.push(self.start(self.prefix(lines, Lane::WHOLE, 1, TrialStage::Suites), false));
        }
        let is_idle = lines.is_empty() && self.runs.is_empty() && self.partner_searches.is_empty();
        if is_idle && let Some(trial) = self.next_on_doubted_base(BaseDoubt::Moved) {
            actions.push(self.start(trial, true));
        }
        actions
    }

    /// Chooses what a free runner does next.
    fn next_trial(&self, lines: &Lines) -> Option<Trial> {
        if self.red.failures.contains_key(&Lane::WHOLE) {
            return self.next_on_red_base();
        }
        // The search for a repair takes every other turn, so that it holds up no lane that is green.
        if self.red.is_red()
            && (!self.was_repair_last || self.red.repair.is_some())
            && let Some(trial) = self.next_on_red_base()
        {
            return Some(trial);
        }
        let trial = (self.next_to_confirm(lines))
            .or_else(|| self.next_of_whole(lines))
            .or_else(|| self.next_of_suite(lines))
            .or_else(|| self.next_on_red_base());
        if trial.is_none() && lines.is_empty() {
            return self.next_on_doubted_base(BaseDoubt::HalfLanded);
        }
        trial
    }

    fn next_on_doubted_base(&self, doubt: BaseDoubt) -> Option<Trial> {
        if self.base_doubt != Some(doubt) || self.red.failures.contains_key(&Lane::WHOLE) {
            return None;
        }
        // The run of any suite begins with the guards.
        let lanes = self.all_lanes().skip(usize::from(self.has_suite_lanes()));
        let mut unknown = lanes.filter(|lane| {
            !self.red.failures.contains_key(lane)
                && !self.base_passes(self.landings, *lane, TrialStage::Suites)
        });
        unknown.find_map(|lane| {
            self.trial(lane, Plan::new(), TrialStage::Suites, Purpose::Base { rerun: None })
        })
    }

    /// Finds a run that a suspicion needs, in order to be confirmed or ruled out.
    fn next_to_confirm(&self, lines: &Lines) -> Option<Trial> {
        for seen in self.lanes.iter().flat_map(|lane| &lane.seen) {
            let Some(failure) = &seen.failure else { continue };
            let lane = self.lane_of(failure, seen.lane);
            // An unmeasured run may have hit a timeout, so the base is tried before waiting for more.
            let is_costly = failure.kind == TrialFailureKind::Unmeasured
                && !self.base_passes(self.landings, lane, failure.stage)
                && !self.red.failures.contains_key(&lane);
            if (is_costly || seen.plan.is_empty())
                && let Some(trial) = self.base_trial(lane, failure, seen.plan.is_empty())
            {
                return Some(trial);
            }
        }

        let mut awaiting_pass = HashSet::new();
        for (rank, entry) in self.entries.iter().enumerate() {
            let Some(suspicion) = &entry.suspicion else { continue };
            let lane = suspicion.lane;
            // A change is tested alone only once all that was ahead of it has landed or left.
            if entry.state != EntryState::Aside
                || suspicion.after.iter().any(|key| lines.get(*key).is_some())
                || !self.is_first(rank, lane, lines)
            {
                continue;
            }
            let failure = &suspicion.failure;
            // It must be today's base. On an older one, the change may lack something that has landed.
            let key = entry.key();
            let retry = || self.trial(lane, vec![key], failure.stage, Purpose::Retry(key));
            let trial = match self.need(suspicion) {
                Some(Need::Failure) => retry(),
                Some(Need::PassingBase) if self.base_passes(self.landings, lane, failure.stage) => {
                    retry()
                }
                Some(Need::PassingBase) => self.base_trial(lane, failure, false),
                // The lane's next pass will do. Two changes that wait for it hint at an outage.
                Some(Need::Pass) => {
                    let is_second = !awaiting_pass.insert(lane);
                    if is_second || lines.of(lane).is_empty() {
                        self.base_trial(lane, failure, true)
                    } else {
                        None
                    }
                }
                Some(Need::Landing) | None => None,
            };
            if trial.is_some() {
                return trial;
            }
        }
        None
    }

    /// Ends the searches for partners that have their answer, and gives spare runners to the others.
    pub(super) fn name_partners(&mut self, lines: &Lines) -> Vec<Action> {
        let mut actions = Vec::new();
        let mut index = 0;
        while let Some(search) = self.partner_searches.get_mut(index) {
            let key = search.key;
            let next = search.next(&self.arrivals);
            // In a busy queue, the next arrivals would stop a run before its end. One that they have
            // stopped already waits until nothing else runs.
            let jobs = self.options.jobs.get();
            let room = match (search.runs_checks(), search.has_open_run, lines.is_empty()) {
                (true, true, _) => 1,
                (true, false, false) => jobs / 2,
                _ => jobs,
            };
            match next {
                Ok(partners) => {
                    self.partner_searches.remove(index);
                    actions.push(Action::NamePartners(key, partners));
                    continue;
                }
                Err(_) if self.runs.len() >= room => {}
                Err(trial) if self.runs.values().all(|run| run.trial.purpose != trial.purpose) => {
                    search.has_open_run = true;
                    actions.push(self.start(trial, true));
                }
                Err(_) => {}
            }
            index += 1;
        }
        actions
    }

    fn start(&mut self, trial: Trial, is_spare: bool) -> Action {
        self.next_run += 1;
        self.was_repair_last = matches!(trial.purpose, Purpose::Repair(_));
        let id = RunId(self.next_run);
        let passes_before = self.last_pass.clone();
        let run = RunningTrial {
            trial: trial.clone(),
            started: self.now,
            is_spare,
            is_outdated: false,
            landings_before: self.landings,
            passes_before,
        };
        self.runs.insert(id, run);
        Action::Start(id, trial)
    }
}
