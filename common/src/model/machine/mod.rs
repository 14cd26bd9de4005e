//! The merge queue as a state machine: it is told what has happened, and says what to do.
//!
//! It does no I/O and has no clock, so tests and the bench drive it in simulated time. One machine
//! serves one base: when anybody else moves the base, a new machine starts from no conclusions.
//! `docs/architecture.md` gives the method.
//!
//! Each suite has a lane, with the changes that affect it and the evidence about them. What has passed in all
//! of its lanes goes on to the lane of the whole gate, whose pass alone lands it. Where one suite sees every
//! file, that last lane is the only one.

mod batches;
mod lane;
#[cfg(test)]
mod lane_tests;
mod lines;
mod observation;
mod odds;
mod partners;
mod protocol;
mod red_base;
mod schedule;
mod suspicion;
mod sweep;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::num::NonZeroUsize;

use self::lane::{LaneEvidence, rebase};
use self::lines::Lines;
use self::observation::{Observation, Time};
use self::odds::Odds;
pub use self::odds::Rates;
use self::partners::PartnerSearch;
pub use self::protocol::*;
use self::red_base::RedBase;
use self::suspicion::{Need, Suspicion};
pub use self::sweep::{Sweep, SweepAction};

/// A change leaves the line, so that the rest can go on, once it is this unlikely to be good.
const SET_ASIDE_DOUBT: f64 = 0.1;
/// The pause before a broken base or a refused push is tried again doubles up to this many ticks.
const MAX_PAUSE: u32 = 32;

/// The state of the queue.
pub struct Machine {
    options: Options,
    pub rates: Rates,
    /// The changes that have not landed, in the order in which they are to land.
    entries: Vec<MachineEntry>,
    /// How many of them are set aside, and will probably prove to fail a suite.
    suspects: usize,
    /// Every change that it has been given, landed or not.
    arrivals: HashMap<Key, Arrival>,
    /// Each change that has landed, in order, with the number of landings before its own.
    landed: Vec<(Key, usize)>,
    landings: usize,
    held: HashSet<Key>,
    /// A lane is an index into this list.
    lanes: Vec<LaneEvidence>,
    /// The changes that have passed their suites, and for which the whole gate is run.
    front: Plan,
    /// The last stage of the whole gate that the first base is known to pass.
    first_base_passes: TrialStage,
    /// Why the base is to be measured even if no change needs that.
    base_doubt: Option<BaseDoubt>,
    red: RedBase,
    was_repair_last: bool,
    runs: BTreeMap<RunId, RunningTrial>,
    next_run: u64,
    /// Maps a check to the start of its latest run that has passed.
    last_pass: HashMap<String, Time>,
    /// When the remote last took a push. To a refusal, that is what a pass is to a failure.
    last_landing: Option<Time>,
    partner_searches: Vec<PartnerSearch>,
    backoff: Backoff,
    now: Time,
    /// The seconds that each runner has worked, on average. While runners are scarce, that serves as a clock.
    worked: f64,
}

/// A reason to measure a base on which nothing is to land.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BaseDoubt {
    /// Somebody else has moved it. Its run gives way to any change that arrives.
    Moved,
    /// A batch was cut short there. If it is red, the queue pauses.
    HalfLanded,
}

/// A change in the queue.
struct MachineEntry {
    arrival: Arrival,
    /// How many landings there had been when it arrived.
    since: usize,
    /// This is `Machine::worked` as it was then.
    arrived: f64,
    state: EntryState,
    suspicion: Option<Suspicion>,
}

/// Whether a change is among those that are tested together, which are called the line.
#[derive(Clone, Copy, PartialEq, Eq)]
enum EntryState {
    InLine,
    /// It has probably broken a run. It is tested alone until that is confirmed or ruled out.
    Aside,
    Held,
}

/// A run in progress.
struct RunningTrial {
    trial: Trial,
    started: Time,
    /// Nothing lands by it, so it gives way to a run by which something may.
    is_spare: bool,
    /// What it runs by has changed since it began, so its answer would not count.
    is_outdated: bool,
    /// There had been this many landings when the run started.
    landings_before: usize,
    /// This is `Machine::last_pass` as it was when the run started.
    passes_before: HashMap<String, Time>,
}

/// A count of ticks, for pauses that double.
#[derive(Default)]
struct Backoff {
    ticks: u32,
}

impl Machine {
    /// Each of `suites` gets a lane. With none, every run is of the whole gate.
    pub fn new(options: Options, suites: &[String], rates: Rates) -> Self {
        let mut lanes = vec![LaneEvidence::default()];
        for name in suites {
            lanes.push(LaneEvidence { suite: Some(name.clone()), ..LaneEvidence::default() });
        }
        Self {
            options,
            rates,
            entries: Vec::new(),
            suspects: 0,
            arrivals: HashMap::new(),
            landed: Vec::new(),
            landings: 0,
            held: HashSet::new(),
            lanes,
            front: Plan::new(),
            first_base_passes: TrialStage::Merge,
            base_doubt: None,
            red: RedBase::default(),
            was_repair_last: false,
            runs: BTreeMap::new(),
            next_run: 0,
            last_pass: HashMap::new(),
            last_landing: None,
            partner_searches: Vec::new(),
            backoff: Backoff::default(),
            now: 0,
            worked: 0.0,
        }
    }

    /// Takes in one event, and returns what must be done, in order.
    pub fn step(&mut self, event: MachineEvent) -> Vec<Action> {
        self.now += 1;
        match event {
            MachineEvent::Changed { admitted, withdrawn } => self.on_change(admitted, &withdrawn),
            MachineEvent::RunEnded(run, result) => self.on_result(run, result),
            MachineEvent::Landed(plan) => self.on_landing(&plan),
            MachineEvent::Refused(plan) => self.on_refusal(plan),
            MachineEvent::Tick => self.on_tick(),
        }
        self.decide()
    }

    /// Whether nothing more will happen without an arrival or a tick.
    pub fn is_at_rest(&self) -> bool {
        self.runs.is_empty()
    }

    /// Has the base measured in each lane in which nothing lands first.
    pub fn doubt_base(&mut self, doubt: BaseDoubt) {
        self.base_doubt = Some(doubt);
    }

    /// The checks that the base is confirmed not to pass.
    pub fn red_checks(&self) -> Vec<&str> {
        self.red.failures.values().map(|failure| failure.check.as_str()).collect()
    }

    /// Whether today's base is known to pass `check`.
    pub fn passes_on_base(&self, check: &str) -> bool {
        match self.lane_named(check) {
            Some(lane) => self.base_passes(self.landings, lane, TrialStage::Suites),
            None if self.has_suite_lanes() => {
                self.base_passes(self.landings, Lane::WHOLE, TrialStage::Guards)
            }
            None => self.base_passes(self.landings, Lane::WHOLE, TrialStage::Suites),
        }
    }

    /// Whether the base is red, and everything that might repair it has been tried.
    pub fn has_found_no_repair(&self) -> bool {
        self.red.has_no_prospect() && !self.is_seeking_repair() && self.next_on_red_base().is_none()
    }

    /// Gives each change that has not landed, with the lanes that it is known to have.
    pub fn arrivals(&self) -> impl Iterator<Item = &Arrival> {
        self.entries.iter().map(|entry| &entry.arrival)
    }

    /// Drops what runs have shown in `lane`, or are about to. The landing that the machine hears of next alters
    /// the files that this suite takes from the base.
    pub fn restart_lane(&mut self, lane: Lane) {
        self.lanes[lane.0].seen.clear();
        self.lanes[Lane::WHOLE.0].seen.clear();
        self.drop_suspicions(lane);
        for run in self.runs.values_mut() {
            run.is_outdated |= run.trial.lane == lane || run.trial.lane == Lane::WHOLE;
        }
    }

    pub fn is_held(&self, key: Key) -> bool {
        self.held.contains(&key)
    }

    /// Whether it is still looking for what a held change fails with.
    pub fn is_naming_partners(&self) -> bool {
        !self.partner_searches.is_empty()
    }

    /// Says where each change stands that has neither landed nor been held back.
    pub fn standings(&self) -> Vec<(Key, Standing)> {
        let line: HashSet<Key> = self.in_line().iter().map(|(_, entry)| entry.key()).collect();
        let outside: HashSet<Key> =
            self.entries.iter().map(MachineEntry::key).filter(|key| !line.contains(key)).collect();
        let standing = |entry: &MachineEntry| {
            let parent = entry.arrival.parents.iter().find(|parent| outside.contains(parent));
            let is = |kind: fn(&Suspicion) -> bool| entry.suspicion.as_ref().is_some_and(kind);
            let standing = match (entry.state, line.contains(&entry.key()), parent) {
                (EntryState::Held, ..) => return None,
                (_, false, Some(&parent)) => Standing::Behind(parent),
                _ if self.red.stops(entry) => Standing::BaseIsBroken,
                (_, true, _) => Standing::InLine,
                _ if is(Suspicion::is_refusal) => Standing::Refused,
                _ if is(Suspicion::is_conflict) => Standing::Conflicts,
                _ => Standing::Suspected,
            };
            Some((entry.key(), standing))
        };
        self.entries.iter().filter_map(standing).collect()
    }

    /// Raises the limit on the changes in one tested tree.
    pub fn allow_batches_of(&mut self, batch: NonZeroUsize) {
        self.options.batch = batch.max(self.options.batch);
    }

    fn on_change(&mut self, admitted: Vec<Arrival>, withdrawn: &[Key]) {
        for &key in withdrawn {
            self.leave_line(key);
            self.entries.retain(|entry| entry.key() != key);
            self.partner_searches.retain(|search| search.key != key);
        }
        for mut arrival in admitted {
            if !self.has_suite_lanes() {
                arrival.lanes = vec![Lane::WHOLE];
            }
            // A change that undoes its parent's edit seems to leave that lane alone.
            for parent in self.entries.iter().filter(|it| arrival.parents.contains(&it.key())) {
                arrival.lanes.extend(&parent.arrival.lanes);
            }
            arrival.lanes.sort();
            arrival.lanes.dedup();
            self.arrivals.insert(arrival.key, arrival.clone());
            self.entries.push(MachineEntry {
                arrival,
                since: self.landings,
                arrived: self.worked,
                state: EntryState::InLine,
                suspicion: None,
            });
        }
        self.entries.sort_by_key(|entry| entry.arrival.priority);
    }

    fn on_result(&mut self, id: RunId, TrialResult { passed, failure, seconds }: TrialResult) {
        // A run may end just as it is stopped.
        let Some(run) = self.runs.remove(&id) else { return };
        let RunningTrial { trial, started, landings_before, passes_before, .. } = run;
        let Trial { landings, lane, plan: asked, stage, purpose } = trial;
        self.worked += seconds / self.options.jobs.get() as f64;
        // The flaky test may belong to a change that has landed during the run, so the question stays open.
        let adds_flaky_test =
            failure.as_ref().is_some_and(|it| it.kind == TrialFailureKind::AddsFlakyTest);
        if adds_flaky_test && !self.is_current(lane, landings_before) {
            return;
        }
        for check in passed {
            if self.lanes[lane.0].suite.as_ref() == Some(&check) {
                self.rates.add_length(&check, seconds);
            }
            self.rates.flakiness.add_pass(&check);
            let latest = self.last_pass.entry(check).or_default();
            *latest = started.max(*latest);
        }
        let mut plan = asked.clone();
        if let Some(TrialFailure { kind: TrialFailureKind::Conflict(key), .. }) = failure {
            plan.truncate(plan.iter().position(|it| *it == key).map_or(0, |step| step + 1));
        }
        let pass_before = failure.as_ref().and_then(|it| passes_before.get(&it.check).copied());
        let ended = self.now;
        let seen =
            Observation { run: id, landings, lane, plan, stage, failure, ended, pass_before };
        if seen.plan.is_empty() && seen.failure.is_none() {
            self.note_base_pass(&seen);
        }
        match purpose {
            Purpose::Line => {
                let evidence = &mut self.lanes[lane.0];
                evidence.has_measured |=
                    seen.failure.as_ref().is_some_and(|it| it.kind == TrialFailureKind::Fails);
                evidence.seen.push(seen);
            }
            Purpose::Base { .. } if self.is_current(lane, landings) => self.on_base_result(seen),
            Purpose::Base { .. } => {}
            Purpose::Retry(key) => self.on_retry_result(key, seen),
            Purpose::Repair(_) => self.on_repair_result(asked, seen),
            Purpose::Partners(key) => {
                let search = self.partner_searches.iter_mut().find(|search| search.key == key);
                if let Some(search) = search {
                    search.learn(seen.failure.as_ref());
                }
            }
        }
    }

    fn note_base_pass(&mut self, seen: &Observation) {
        let mut of_whole = seen.stage;
        if seen.lane != Lane::WHOLE {
            // Had any landing altered the suite's inputs, that would have been noted as a pass.
            self.lanes[seen.lane.0].passes_from.get_or_insert(0);
            of_whole = TrialStage::Guards;
        }
        if seen.landings == 0 {
            self.first_base_passes = of_whole.max(self.first_base_passes);
        }
    }

    fn on_retry_result(&mut self, key: Key, seen: Observation) {
        let lane = seen.failure.as_ref().map(|failure| self.lane_of(failure, seen.lane));
        let Some(entry) = self.entries.iter_mut().find(|entry| entry.key() == key) else { return };
        let Some(suspicion) = &mut entry.suspicion else { return };
        if let Some(lane) = lane {
            suspicion.add(&seen, lane, &self.rates);
            return self.add_to_lane(key, lane);
        }
        self.rates.add_flake(&suspicion.failure);
        entry.state = EntryState::InLine;
        entry.suspicion = None;
        if self.is_current(seen.lane, seen.landings) {
            self.lanes[seen.lane.0].seen.push(seen);
        }
    }

    fn on_landing(&mut self, plan: &[Key]) {
        let mut landed = vec![Plan::new(); self.lanes.len()];
        for &key in plan {
            for lane in &self.arrivals[&key].lanes {
                landed[lane.0].push(key);
            }
        }
        landed[Lane::WHOLE.0] = plan.to_vec();
        let keys: HashSet<Key> = plan.iter().copied().collect();
        self.entries.retain(|entry| !keys.contains(&entry.key()));
        self.front.retain(|key| !keys.contains(key));
        self.landed.extend(plan.iter().map(|&key| (key, self.landings)));
        self.rates.add_good(plan.len());
        self.landings += 1;
        self.last_landing = Some(self.now);

        // The runs and the evidence of the other lanes hold as they are, since their inputs are the same.
        for RunningTrial { trial, .. } in self.runs.values_mut() {
            let landed = &landed[trial.lane.0];
            if trial.purpose == Purpose::Line
                && !landed.is_empty()
                && rebase(&mut trial.plan, landed)
            {
                trial.landings = self.landings;
            }
        }
        for (lane, landed) in landed.iter().enumerate().filter(|(_, landed)| !landed.is_empty()) {
            for failure in self.lanes[lane].on_landing(landed, self.landings) {
                self.rates.add_flake(&failure);
            }
            self.lift_red(Lane(lane));
            self.red.on_landing_in(Lane(lane));
        }
        if !self.red.is_red() {
            self.backoff = Backoff::default();
        }
    }

    fn on_refusal(&mut self, plan: Plan) {
        let seen = &mut self.lanes[Lane::WHOLE.0].seen;
        let Some(passed) = seen.iter().find(|it| it.plan == plan && it.is_pass()) else { return };
        let failure = Some(TrialFailure::refusal());
        let pass_before = self.last_landing;
        seen.push(Observation { failure, pass_before, ended: self.now, ..passed.clone() });
        if plan.len() > 1 {
            self.red.give_up_repair();
        }
    }

    fn on_tick(&mut self) {
        let is_refused =
            |entry: &MachineEntry| entry.suspicion.as_ref().is_some_and(Suspicion::is_refusal);
        let is_stuck = (self.red.is_red() && !self.is_seeking_repair())
            || (self.runs.is_empty() && self.entries.iter().any(is_refused));
        if is_stuck && self.backoff.tick() {
            self.red.end_pause();
            self.offer_refused_again(true);
        }
    }

    /// Puts refused changes back in line: all of them, or those after whose refusal the remote has taken
    /// another. It tells whether there were any.
    fn offer_refused_again(&mut self, all: bool) -> bool {
        let is_due = |entry: &MachineEntry| {
            let refusal = entry.suspicion.as_ref().filter(|it| it.is_refusal());
            entry.state == EntryState::Aside
                && refusal.is_some_and(|it| all || self.need(it) == Some(Need::Failure))
        };
        let due: Vec<usize> =
            (0..self.entries.len()).filter(|&it| is_due(&self.entries[it])).collect();
        for &index in &due {
            self.entries[index].state = EntryState::InLine;
        }
        !due.is_empty()
    }

    fn decide(&mut self) -> Vec<Action> {
        let mut lines = loop {
            let lines = self.settle_lines();
            match self.all_lanes().find_map(|lane| self.culprit(lane, &lines)) {
                Some(seen) => self.set_aside(&seen, &lines),
                None if self.offer_refused_again(false) => {}
                None => break lines,
            }
        };
        let mut actions = self.hold_back();
        let stale = self
            .runs
            .iter()
            .filter(|(_, run)| run.is_outdated || !self.matters(&run.trial, &lines));
        for id in Vec::from_iter(stale.map(|(&id, _)| id)) {
            self.runs.remove(&id);
            actions.push(Action::Stop(id));
        }
        let passed = self.lanes[Lane::WHOLE.0].longest_pass(self.options.steps);
        if passed > 0 {
            actions.push(Action::Land(lines.of(Lane::WHOLE)[..passed].to_vec()));
            return actions;
        }

        let suspicions = self.entries.iter().filter_map(|entry| entry.suspicion.as_ref());
        self.suspects = suspicions.filter(|suspicion| suspicion.costs_suites()).count();
        actions.extend(self.start_runs(&mut lines));
        actions.extend(self.name_partners(&lines));
        let fails = self.red.failures.iter().any(|(lane, failure)| {
            failure.kind == TrialFailureKind::Fails && self.lanes[lane.0].since == 0
        });
        if self.base_doubt == Some(BaseDoubt::HalfLanded) && self.is_at_rest() && fails {
            self.base_doubt = None;
            actions.push(Action::Pause);
        }
        actions
    }

    /// The changes that are neither set aside nor held back, and contain none that is. Each has its rank.
    fn in_line(&self) -> Vec<(usize, &MachineEntry)> {
        let mut line = Vec::new();
        let mut outside = HashSet::new();
        for (rank, entry) in self.entries.iter().enumerate() {
            let lacks_parent = entry.arrival.parents.iter().any(|parent| outside.contains(parent));
            if entry.state == EntryState::InLine && !lacks_parent {
                line.push((rank, entry));
            } else {
                outside.insert(entry.key());
            }
        }
        line
    }

    /// Sorts those changes into their lanes. One that a red base stops holds up nobody.
    fn lines(&self) -> Lines {
        let mut lines = Lines::new(self.lanes.len());
        for (rank, entry) in self.in_line() {
            if !self.red.stops(entry) {
                lines.push(entry.key(), entry.arrival.priority, rank, &entry.arrival.lanes);
            }
        }
        lines
    }

    /// Does the same, chooses what the whole gate is to run on, and drops the evidence that no longer fits.
    fn settle_lines(&mut self) -> Lines {
        let mut lines = self.lines();
        for lane in self.suite_lanes() {
            self.lanes[lane.0].seen.retain(|seen| lines.of(lane).starts_with(&seen.plan));
        }
        if self.red.repair.as_ref().is_some_and(|plan| !self.is_all_in_line(plan)) {
            self.red.repair = None;
        }
        if let Some(repair) = &self.red.repair {
            lines.set_whole(repair.clone());
        } else if self.has_suite_lanes() {
            // The front stays as it is once it is being tested, or changes that pass meanwhile would stop that.
            let seen = self.lanes[Lane::WHOLE.0].seen.iter().map(|seen| &seen.plan);
            let mut tested = seen.chain(self.line_runs(Lane::WHOLE).map(|trial| &trial.plan));
            let is_begun = tested.any(|plan| !plan.is_empty() && self.front.starts_with(plan));
            drop(tested);
            if !is_begun || !lines.can_land(&self.front) {
                self.front = self.choose_front(&lines);
            }
            lines.set_whole(self.front.clone());
        }
        self.lanes[Lane::WHOLE.0].seen.retain(|it| lines.of(Lane::WHOLE).starts_with(&it.plan));
        lines
    }

    /// Finds a failure in `lane` that is now likely enough to be that of the last change in its plan.
    fn culprit(&self, lane: Lane, lines: &Lines) -> Option<Observation> {
        let evidence = &self.lanes[lane.0];
        let passed = evidence.longest_pass(self.options.steps);
        // Once what has passed has landed, the failure behind it is one of the change alone, and counts for more.
        let is_landing = passed > 0 && lines.of(Lane::WHOLE).contains(&lines.of(lane)[0]);
        let is_culprit = |(seen, failure): &(&Observation, &TrialFailure)| match failure.stage {
            TrialStage::Merge => true,
            TrialStage::Guards => evidence
                .guard_bounds(passed)
                .is_some_and(|(good, bad)| good + 1 == bad && bad == seen.plan.len()),
            _ if is_landing || seen.plan.len() != passed + 1 => false,
            _ => self.doubt(lane, passed, failure, lines) < SET_ASIDE_DOUBT,
        };
        evidence.failures_after(passed).rfind(is_culprit).map(|(seen, _)| seen.clone())
    }

    /// The chance that the change behind those that have `passed` is good, going by the failures like `failure`.
    fn doubt(&self, lane: Lane, passed: usize, failure: &TrialFailure, lines: &Lines) -> f64 {
        let failures = self.lanes[lane.0].failures_after(passed);
        let alike = failures.filter(|(seen, _)| seen.fails_like(failure));
        let alike = alike.map(|(seen, failure)| (seen.plan.len() - passed, failure));
        let length = self.longest_batch(lines, lane).saturating_sub(passed).max(1);
        1.0 - Odds::new(length, self.rates.bad_rate(), alike, &self.rates).of_first()
    }

    fn set_aside(&mut self, seen: &Observation, lines: &Lines) {
        let (Some(&key), Some(failure)) = (seen.plan.last(), &seen.failure) else { return };
        let Some(rank) = self.entries.iter().position(|entry| entry.key() == key) else { return };
        let doubt = match seen.plan.len() - 1 {
            ahead if ahead == 0 || failure.stage >= TrialStage::Suites => {
                self.doubt(seen.lane, ahead, failure, lines)
            }
            _ => 1.0 - self.rates.bad_rate(),
        };
        let lane = self.lane_of(failure, seen.lane);
        let evidence = self.lanes[seen.lane.0].seen.iter();
        let evidence = evidence.filter(|it| it.fails_like(failure) && it.plan.contains(&key));
        let is_first = self.is_first(rank, lane, lines);
        let fresh = Suspicion::new(seen, (lane, failure), evidence, doubt, is_first);
        self.leave_line(key);
        let entry = &mut self.entries[rank];
        entry.state = EntryState::Aside;
        match &mut entry.suspicion {
            Some(earlier) if earlier.is_refusal() && fresh.is_refusal() => {
                earlier.add(seen, lane, &self.rates);
            }
            other => *other = Some(fresh),
        }
        self.add_to_lane(key, lane);
    }

    /// Corrects the guess at the lanes of a change that has failed in `lane`, and of those that contain it.
    fn add_to_lane(&mut self, key: Key, lane: Lane) {
        if lane == Lane::WHOLE {
            return;
        }
        for MachineEntry { arrival, .. } in &mut self.entries {
            let has_it = arrival.key == key || arrival.parents.contains(&key);
            if has_it && !arrival.lanes.contains(&lane) {
                arrival.lanes.push(lane);
                self.arrivals.insert(arrival.key, arrival.clone());
            }
        }
        if self.red.failures.contains_key(&lane) {
            self.drop_suspicions(lane);
        }
    }

    /// Whether the change at `rank` waits for no other that could bear on a failure in `lane`.
    fn is_first(&self, rank: usize, lane: Lane, lines: &Lines) -> bool {
        let Arrival { parents, lanes, .. } = &self.entries[rank].arrival;
        let lanes = if lane == Lane::WHOLE { &lanes[..] } else { &[lane] };
        let is_ahead = |key: &Key| lines.get(*key).is_some_and(|other| other.rank < rank);
        let is_waiting = |key: &Key| self.entries[..rank].iter().any(|it| it.key() == *key);
        !lanes.iter().filter_map(|lane| lines.of(*lane).first()).any(is_ahead)
            && !parents.iter().any(is_waiting)
    }

    /// What was set aside after `key` may have failed only with it, and gets its place back.
    fn leave_line(&mut self, key: Key) {
        if !self.is_all_in_line(&[key]) {
            return;
        }
        for entry in self.entries.iter_mut().filter(|entry| entry.state == EntryState::Aside) {
            let may_be_innocent =
                |it: &mut Suspicion| !it.has_failed_alone() && it.after.contains(&key);
            if entry.suspicion.take_if(may_be_innocent).is_some() {
                entry.state = EntryState::InLine;
            }
        }
    }

    /// Holds back each change whose failure is confirmed.
    fn hold_back(&mut self) -> Vec<Action> {
        let mut actions = Vec::new();
        for index in 0..self.entries.len() {
            let entry = &self.entries[index];
            let is_confirmed =
                |it: &&Suspicion| entry.state == EntryState::Aside && self.need(it).is_none();
            let Some(suspicion) = entry.suspicion.as_ref().filter(is_confirmed) else { continue };
            let (run, failed_after) = suspicion.evidence();
            if entry.arrival.needs_partners {
                let lane = suspicion.lane;
                let first_good = |lane: Lane| self.lanes[lane.0].first_good_base;
                let since = entry.since.max(first_good(lane)).max(first_good(Lane::WHOLE));
                let since = since.min(failed_after);
                let may_be_partner = |(key, at): &&(Key, usize)| {
                    (since..failed_after).contains(at)
                        && (lane == Lane::WHOLE || self.arrivals[key].lanes.contains(&lane))
                };
                self.partner_searches.push(PartnerSearch::new(
                    &entry.arrival,
                    (lane, suspicion.failure.clone()),
                    (since, self.base_passes(since, lane, suspicion.failure.stage)),
                    self.landed.iter().filter(may_be_partner).copied().collect(),
                ));
            }
            self.rates.add_bad(&suspicion.failure);
            self.held.insert(entry.key());
            actions.push(Action::Hold(entry.key(), run));
            self.entries[index].state = EntryState::Held;
            self.entries[index].suspicion = None;
        }
        actions
    }

    /// What is still needed to confirm `suspicion`.
    fn need(&self, suspicion: &Suspicion) -> Option<Need> {
        let TrialFailure { check, stage, .. } = &suspicion.failure;
        let last_pass = if suspicion.is_refusal() {
            self.last_landing
        } else {
            self.last_pass.get(check).copied()
        };
        suspicion.need(last_pass, |it| self.base_passes(it, suspicion.lane, *stage))
    }

    /// Whether the base after so many `landings` is known to pass `lane`, up to `stage`.
    fn base_passes(&self, landings: usize, lane: Lane, stage: TrialStage) -> bool {
        if lane == Lane::WHOLE {
            return landings > 0 || self.first_base_passes >= stage;
        }
        self.lanes[lane.0].passes_from.is_some_and(|first| first <= landings)
    }

    /// Whether the answer to `trial` could still alter anything.
    fn matters(&self, trial: &Trial, lines: &Lines) -> bool {
        let is_current = self.is_current(trial.lane, trial.landings);
        let has = |key, state| self.entries.iter().any(|it| it.key() == key && it.state == state);
        match trial.purpose {
            Purpose::Line => is_current && lines.of(trial.lane).starts_with(&trial.plan),
            Purpose::Base { .. } => is_current,
            Purpose::Retry(key) => has(key, EntryState::Aside),
            Purpose::Repair(key) => {
                self.entries.iter().any(|entry| entry.key() == key && self.red.stops(entry))
                    && self.is_all_in_line(&trial.plan)
            }
            Purpose::Partners(key) => has(key, EntryState::Held),
        }
    }

    /// A run on the base, up to the stage of `failure`. With `rerun`, no stored pass stands in for it.
    fn base_trial(&self, lane: Lane, failure: &TrialFailure, rerun: bool) -> Option<Trial> {
        let rerun = rerun.then(|| failure.check.clone());
        self.trial(lane, Plan::new(), failure.stage, Purpose::Base { rerun })
    }

    /// A run of `plan` on the current base, unless one for the same purpose is under way.
    fn trial(&self, lane: Lane, plan: Plan, stage: TrialStage, purpose: Purpose) -> Option<Trial> {
        let is_same = |other: &Trial| match (&other.purpose, &purpose) {
            (Purpose::Base { .. }, Purpose::Base { .. }) => other.lane == lane,
            _ => other.purpose == purpose,
        };
        let is_running = self.runs.values().any(|run| is_same(&run.trial));
        (!is_running).then_some(Trial { landings: self.landings, lane, plan, stage, purpose })
    }

    fn is_all_in_line(&self, plan: &[Key]) -> bool {
        let in_line = self.entries.iter().filter(|entry| entry.state == EntryState::InLine);
        in_line.filter(|entry| plan.contains(&entry.key())).count() == plan.len()
    }

    /// Whether the base after so many `landings` gave `lane` the inputs that today's does.
    fn is_current(&self, lane: Lane, landings: usize) -> bool {
        landings >= self.lanes[lane.0].since
    }

    /// The lane in which to confirm `failure`, which a run in the lane `seen_in` has shown.
    fn lane_of(&self, failure: &TrialFailure, seen_in: Lane) -> Lane {
        if failure.stage != TrialStage::Suites {
            return Lane::WHOLE;
        }
        self.lane_named(&failure.check).unwrap_or(seen_in)
    }

    fn lane_named(&self, suite: &str) -> Option<Lane> {
        self.lanes.iter().position(|lane| lane.suite.as_deref() == Some(suite)).map(Lane)
    }

    fn longest_batch(&self, lines: &Lines, lane: Lane) -> usize {
        // The front has been cut to size where that was possible. Any other prefix of it might lack a pass.
        if lane == Lane::WHOLE && self.has_suite_lanes() {
            return lines.longest_batch(lane, usize::MAX);
        }
        lines.longest_batch(lane, self.options.batch.get())
    }

    fn has_suite_lanes(&self) -> bool {
        self.lanes.len() > 1
    }

    fn all_lanes(&self) -> impl Iterator<Item = Lane> + use<> {
        (0..self.lanes.len()).map(Lane)
    }

    fn suite_lanes(&self) -> impl Iterator<Item = Lane> + use<> {
        self.all_lanes().skip(1)
    }
}

impl MachineEntry {
    fn key(&self) -> Key {
        self.arrival.key
    }
}

impl Backoff {
    /// Counts a tick, and tells whether a pause ends with it.
    fn tick(&mut self) -> bool {
        self.ticks += 1;
        self.ticks.is_power_of_two() || self.ticks.is_multiple_of(MAX_PAUSE)
    }
}
