//! Chooses what the free runners do: confirm a failure, test the line, or name partners.

use std::collections::{BTreeSet, HashSet};

use super::protocol::{
    Action, Key, Plan, Priority, Purpose, RunId, Trial, TrialFailure, TrialFailureKind, TrialStage,
};
use super::suspicion::{Need, Suspicion};
use super::{BaseDoubt, BrokenBase, EntryState, Machine, MachineEntry, RunningTrial, odds};

impl Machine {
    /// Starts the runs that decide what lands. Spare ones give way to them.
    pub(super) fn start_runs(&mut self, line: &[Key]) -> Vec<Action> {
        let mut actions = Vec::new();
        let jobs = self.options.jobs.get();
        while self.runs.values().filter(|run| !run.is_spare).count() < jobs {
            let Some(trial) = self.next_trial(line) else { break };
            let spare = self.runs.iter().rfind(|(_, run)| run.is_spare).map(|(&id, _)| id);
            if let Some(id) = spare
                && self.runs.len() == jobs
            {
                self.runs.remove(&id);
                actions.push(Action::Stop(id));
            }
            actions.push(self.start(trial, false));
        }
        let is_idle = line.is_empty() && self.runs.is_empty() && self.partner_searches.is_empty();
        if is_idle && let Some(trial) = self.next_on_doubted_base(BaseDoubt::Moved) {
            actions.push(self.start(trial, true));
        }
        actions
    }

    /// Chooses what a free runner does next.
    fn next_trial(&self, line: &[Key]) -> Option<Trial> {
        if let Some(broken) = &self.broken {
            return self.next_on_broken_base(broken, line);
        }
        let trial = self.next_to_confirm(line).or_else(|| self.next_in_line(line));
        if trial.is_none() && line.is_empty() {
            return self.next_on_doubted_base(BaseDoubt::HalfLanded);
        }
        trial
    }

    fn next_on_doubted_base(&self, doubt: BaseDoubt) -> Option<Trial> {
        let is_known = self.broken.is_some() || self.base_passes(self.landings, TrialStage::Suites);
        if self.base_doubt != Some(doubt) || is_known {
            return None;
        }
        self.trial(Plan::new(), TrialStage::Suites, Purpose::Base { rerun: None })
    }

    fn next_on_broken_base(&self, broken: &BrokenBase, line: &[Key]) -> Option<Trial> {
        if broken.is_due
            && let Some(trial) = self.base_trial(&broken.failure, true)
        {
            return Some(trial);
        }
        // A base may fail only with the secrets, so a pass without them shows no repair.
        let mut line = line.to_vec();
        for entry in
            self.entries.iter().filter(|it| it.arrival.priority == Priority::WithoutSecrets)
        {
            line.retain(|key| *key != entry.key());
        }
        let with_parents = |keys: &[Key]| -> Plan {
            let is_needed =
                |other: &Key| keys.iter().any(|it| it == other || self.parents[it].contains(other));
            line.iter().copied().filter(is_needed).collect()
        };
        let longest = if self.options.steps { 1 } else { self.options.batch.get() };
        let as_repair = |plan: Plan| {
            let last = *plan.last()?;
            if plan.len() > longest || broken.tried.contains(&plan) {
                return None;
            }
            self.trial(plan, TrialStage::Suites, Purpose::Repair(last))
        };

        // A failing plan does not show whether it holds a repair, so each change is tried alone.
        for key in line.iter().filter(|key| !broken.put_off.contains(key)) {
            if let Some(trial) = as_repair(with_parents(&[*key])) {
                return Some(trial);
            }
        }
        // It may take several repairs. The latest two are the likeliest, if the line has a bad change too.
        if !self.runs.is_empty() || !broken.put_off.is_empty() {
            return None;
        }
        let latest = &line[line.len().saturating_sub(2)..];
        as_repair(line.clone()).or_else(|| as_repair(with_parents(latest)))
    }

    /// Finds a run that a suspicion needs, in order to be confirmed or ruled out.
    fn next_to_confirm(&self, line: &[Key]) -> Option<Trial> {
        for seen in &self.seen {
            let Some(failure) = &seen.failure else { continue };
            // An unmeasured run may have hit a timeout, so the base is tried before waiting for more.
            let is_costly = failure.kind == TrialFailureKind::Unmeasured
                && !self.base_passes(self.landings, failure.stage);
            if let Some(trial) = self.base_trial(failure, seen.plan.is_empty())
                && (is_costly || seen.plan.is_empty())
            {
                return Some(trial);
            }
        }

        // A change is tested alone only once all that was ahead of it has landed or left.
        let mut unsettled = HashSet::new();
        let mut awaiting_pass = 0;
        for entry in self.entries.iter().take_while(|entry| Some(&entry.key()) != line.first()) {
            let awaits_parent = entry.arrival.parents.iter().any(|it| unsettled.contains(it));
            unsettled.insert(entry.key());
            if entry.state != EntryState::Aside || awaits_parent {
                continue;
            }
            let Some(suspicion) = &entry.suspicion else { continue };
            let failure = &suspicion.failure;
            // It must be today's base. On an older one, the change may lack something that has landed.
            let retry =
                || self.trial(vec![entry.key()], failure.stage, Purpose::Retry(entry.key()));
            let trial = match self.need(suspicion) {
                Some(Need::Failure) => retry(),
                Some(Need::PassingBase) if self.landings > 0 => retry(),
                Some(Need::PassingBase) => self.base_trial(failure, false),
                // The line's next pass will do. Two changes that wait for it hint at an outage.
                Some(Need::Pass) => {
                    awaiting_pass += 1;
                    if line.is_empty() || awaiting_pass > 1 {
                        self.base_trial(failure, true)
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

    fn next_in_line(&self, line: &[Key]) -> Option<Trial> {
        let running =
            || self.runs.values().map(|run| &run.trial).filter(|it| it.purpose == Purpose::Line);
        let prefix = |length: usize, stage| Trial {
            landings: self.landings,
            plan: line[..length].to_vec(),
            stage,
            purpose: Purpose::Line,
        };
        // No suite runs while a guard's failure is being traced.
        if let Some((good, bad)) = self.guard_bounds() {
            let is_running = running().any(|trial| trial.stage == TrialStage::Guards);
            return (!is_running).then(|| prefix(good.midpoint(bad), TrialStage::Guards));
        }
        let suites = running().filter(|trial| trial.stage == TrialStage::Suites);
        let running: BTreeSet<usize> = suites.map(|trial| trial.plan.len()).collect();
        let longest = self.longest_batch(line);
        let failures =
            || self.seen.iter().filter(|seen| seen.failure.is_some() && !seen.plan.is_empty());

        let length = if self.options.steps {
            let is_known = |length| {
                self.seen.iter().any(|it| it.plan.len() == length && it.stage == TrialStage::Suites)
            };
            let end = failures().map(|seen| seen.plan.len()).min().unwrap_or(longest);
            (1..=end.min(longest)).find(|&length| !running.contains(&length) && !is_known(length))
        } else {
            let is_aside = |entry: &&MachineEntry| {
                entry.suspicion.as_ref().is_some_and(Suspicion::costs_suites)
            };
            let suspects = self.entries.iter().filter(is_aside).count();
            odds::most_telling_prefix(longest, failures(), &running, &self.rates, suspects)
        };
        // If nothing else is worth a run, the first change has failed and may have been unlucky.
        let length = length.or((running.is_empty() && longest > 0).then_some(1))?;
        Some(prefix(length, TrialStage::Suites))
    }

    /// A run on the base, up to the stage of `failure`. With `rerun`, no stored pass stands in for it.
    fn base_trial(&self, failure: &TrialFailure, rerun: bool) -> Option<Trial> {
        let rerun = rerun.then(|| failure.check.clone());
        self.trial(Plan::new(), failure.stage, Purpose::Base { rerun })
    }

    /// A run of `plan` on the current base, unless one for the same purpose is under way.
    fn trial(&self, plan: Plan, stage: TrialStage, purpose: Purpose) -> Option<Trial> {
        let is_same = |other: &Purpose| match (other, &purpose) {
            (Purpose::Base { .. }, Purpose::Base { .. }) => true,
            _ => *other == purpose,
        };
        let is_running = self.runs.values().any(|run| is_same(&run.trial.purpose));
        (!is_running).then_some(Trial { landings: self.landings, plan, stage, purpose })
    }

    /// Ends the searches for partners that have their answer, and gives spare runners to the others.
    pub(super) fn name_partners(&mut self, line: &[Key]) -> Vec<Action> {
        let mut actions = Vec::new();
        let mut index = 0;
        while let Some(search) = self.partner_searches.get_mut(index) {
            let key = search.key;
            let next = search.next(&self.parents);
            // In a busy queue, the next arrivals would stop a run before its end. One that they have
            // stopped already waits until nothing else runs.
            let jobs = self.options.jobs.get();
            let room = match (search.runs_checks(), search.has_open_run, line.is_empty()) {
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
        let id = RunId(self.next_run);
        let passes_before = self.last_pass.clone();
        let run = RunningTrial {
            trial: trial.clone(),
            started: self.now,
            is_spare,
            landings_before: self.landings,
            passes_before,
        };
        self.runs.insert(id, run);
        Action::Start(id, trial)
    }
}
