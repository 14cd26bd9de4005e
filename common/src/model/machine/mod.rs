//! The merge queue as a state machine: it is told what has happened, and says what to do.
//!
//! It does no I/O and has no clock, so tests and the bench drive it in simulated time. One machine
//! serves one base: when anybody else moves the base, a new machine starts from no conclusions.
//! `docs/architecture.md` gives the method.

mod observation;
mod odds;
mod partners;
mod protocol;
mod schedule;
mod suspicion;
mod sweep;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::num::NonZeroUsize;

use self::observation::{Observation, Time};
use self::odds::Odds;
pub use self::odds::Rates;
use self::partners::PartnerSearch;
pub use self::protocol::*;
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
    /// Each change that has landed, in order, with the number of landings before its own.
    landed: Vec<(Key, usize)>,
    landings: usize,
    held: HashSet<Key>,
    /// Maps each change, landed or not, to the changes that it contains.
    parents: HashMap<Key, Vec<Key>>,
    /// The last stage that the first base is known to pass. Every later base has passed them all.
    first_base_passes: TrialStage,
    /// Why the first base is to be measured even if no change needs that.
    base_doubt: Option<BaseDoubt>,
    /// The bases before this many landings are known to fail, so no blame can rest on them.
    first_good_base: usize,
    runs: BTreeMap<RunId, RunningTrial>,
    next_run: u64,
    /// What runs have shown of the base, and of the prefixes of the line.
    seen: Vec<Observation>,
    /// Maps a check to the start of its latest run that has passed.
    last_pass: HashMap<String, Time>,
    /// When the remote last took a push. To a refusal, that is what a pass is to a failure.
    last_landing: Option<Time>,
    partner_searches: Vec<PartnerSearch>,
    broken: Option<BrokenBase>,
    /// Some plan on this base has had a verdict, so a change may repair even a base that has none.
    has_measured: bool,
    backoff: Backoff,
    now: Time,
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
    /// There had been this many landings when the run started.
    landings_before: usize,
    /// This is `Machine::last_pass` as it was when the run started.
    passes_before: HashMap<String, Time>,
}

/// A base that does not pass, and the search for a change that repairs it.
struct BrokenBase {
    failure: TrialFailure,
    /// These plans do not repair it.
    tried: BTreeSet<Plan>,
    /// These changes were in a tree that had no verdict either. Each try may cost a timeout, so they are
    /// tried alone only once the base has stayed broken for a while.
    put_off: BTreeSet<Key>,
    /// The pause is over, so the base is to be run again.
    is_due: bool,
}

/// A count of ticks, for pauses that double.
#[derive(Default)]
struct Backoff {
    ticks: u32,
}

impl Machine {
    pub fn new(options: Options, rates: Rates) -> Self {
        Self {
            options,
            rates,
            entries: Vec::new(),
            landed: Vec::new(),
            landings: 0,
            held: HashSet::new(),
            parents: HashMap::new(),
            first_base_passes: TrialStage::Merge,
            base_doubt: None,
            first_good_base: 0,
            runs: BTreeMap::new(),
            next_run: 0,
            seen: Vec::new(),
            last_pass: HashMap::new(),
            last_landing: None,
            partner_searches: Vec::new(),
            broken: None,
            has_measured: false,
            backoff: Backoff::default(),
            now: 0,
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

    /// Has the first base measured, unless something lands on it first.
    pub fn doubt_base(&mut self, doubt: BaseDoubt) {
        self.base_doubt = Some(doubt);
    }

    /// Whether the base is confirmed not to pass.
    pub fn is_base_broken(&self) -> bool {
        self.broken.is_some()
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
        let line: HashMap<Key, usize> = self.line().into_iter().zip(0..).collect();
        let outside: HashSet<Key> = self
            .entries
            .iter()
            .map(MachineEntry::key)
            .filter(|key| !line.contains_key(key))
            .collect();
        let standing = |entry: &MachineEntry| {
            let parent = entry.arrival.parents.iter().find(|parent| outside.contains(parent));
            let is = |kind: fn(&Suspicion) -> bool| entry.suspicion.as_ref().is_some_and(kind);
            let standing = match (entry.state, line.get(&entry.key()), parent) {
                (EntryState::Held, ..) => return None,
                (_, None, Some(&parent)) => Standing::Behind(parent),
                _ if self.broken.is_some() => Standing::BaseIsBroken,
                (_, Some(&place), _) => Standing::InLine(place),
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
        for arrival in admitted {
            self.parents.insert(arrival.key, arrival.parents.clone());
            let since = self.landings;
            self.entries.push(MachineEntry {
                arrival,
                since,
                state: EntryState::InLine,
                suspicion: None,
            });
        }
        self.entries.sort_by_key(|entry| entry.arrival.priority);
    }

    fn on_result(&mut self, id: RunId, TrialResult { passed, failure }: TrialResult) {
        // A run may end just as it is stopped.
        let Some(run) = self.runs.remove(&id) else { return };
        let RunningTrial { trial, started, landings_before, passes_before, .. } = run;
        // The flaky test may belong to a change that has landed during the run, so the question stays open.
        let adds_flaky_test =
            failure.as_ref().is_some_and(|it| it.kind == TrialFailureKind::AddsFlakyTest);
        if adds_flaky_test && landings_before != self.landings {
            return;
        }
        for check in passed {
            self.rates.flakiness.add_pass(&check);
            let latest = self.last_pass.entry(check).or_default();
            *latest = started.max(*latest);
        }
        let Trial { landings, plan: asked, stage, purpose } = trial;
        let mut plan = asked.clone();
        if let Some(TrialFailure { kind: TrialFailureKind::Conflict(key), .. }) = failure {
            plan.truncate(plan.iter().position(|it| *it == key).map_or(0, |step| step + 1));
        }
        let pass_before = failure.as_ref().and_then(|it| passes_before.get(&it.check).copied());
        let seen =
            Observation { run: id, landings, plan, stage, failure, ended: self.now, pass_before };
        if seen.plan.is_empty() && landings == 0 && seen.failure.is_none() {
            self.first_base_passes = stage.max(self.first_base_passes);
        }
        match purpose {
            Purpose::Line => {
                self.has_measured |=
                    seen.failure.as_ref().is_some_and(|it| it.kind == TrialFailureKind::Fails);
                self.seen.push(seen);
            }
            Purpose::Base { .. } if landings == self.landings => self.on_base_result(seen),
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

    fn on_base_result(&mut self, seen: Observation) {
        let failed_before = self.seen.iter().any(|other| other.plan.is_empty());
        let Some(failure) = seen.failure.clone() else {
            self.seen.retain(|other| !other.plan.is_empty());
            if self.broken.take().is_some() {
                self.backoff = Backoff::default();
                self.first_good_base = self.landings;
            }
            return;
        };
        if let Some(broken) = &mut self.broken {
            broken.is_due = false;
            return;
        }
        // One failure of the base may be a flake too. A timeout is too costly to wait for twice.
        if !failed_before && failure.kind != TrialFailureKind::Unmeasured {
            return self.seen.push(seen);
        }

        // Whatever has failed says nothing about a change, if the base fails as well.
        let is_hopeless = failure.kind == TrialFailureKind::Unmeasured && !self.has_measured;
        for entry in self.entries.iter_mut().filter(|entry| entry.state != EntryState::Held) {
            entry.state = EntryState::InLine;
            entry.suspicion = None;
        }
        let mut tried = BTreeSet::new();
        let mut put_off = BTreeSet::new();
        for Observation { plan, .. } in self.seen.iter().filter(|it| it.failure.is_some()) {
            // A change by itself is tried again, since as a repair it may be judged by its own policy.
            if plan.len() > 1 {
                tried.insert(plan.clone());
            }
            if is_hopeless && plan.len() > 1 {
                put_off.extend(plan);
            }
        }
        self.broken = Some(BrokenBase { failure, tried, put_off, is_due: false });
        self.first_good_base = self.landings + 1;
        self.seen.clear();
    }

    fn on_retry_result(&mut self, key: Key, seen: Observation) {
        let Some(entry) = self.entries.iter_mut().find(|entry| entry.key() == key) else { return };
        let Some(suspicion) = &mut entry.suspicion else { return };
        if seen.failure.is_some() {
            return suspicion.add(&seen, &self.rates);
        }
        self.rates.add_flake(&suspicion.failure);
        entry.state = EntryState::InLine;
        entry.suspicion = None;
        if seen.landings == self.landings {
            self.seen.push(seen);
        }
    }

    /// `asked` is the run's whole plan, which `seen` has only up to a conflict.
    fn on_repair_result(&mut self, asked: Plan, seen: Observation) {
        let Some(broken) = &mut self.broken else { return };
        broken.tried.insert(asked);
        if seen.failure.is_none() {
            self.entries.sort_by_key(|entry| !seen.plan.contains(&entry.key()));
            self.seen.push(seen);
        } else if seen.is_conflict() && seen.plan.len() == 1 {
            self.set_aside(&seen);
        }
    }

    fn on_landing(&mut self, plan: &[Key]) {
        let landed: HashSet<Key> = plan.iter().copied().collect();
        self.entries.retain(|entry| !landed.contains(&entry.key()));
        self.entries.sort_by_key(|entry| entry.arrival.priority);
        self.landed.extend(plan.iter().map(|&key| (key, self.landings)));
        self.rates.add_good(plan.len());

        // A longer prefix is the same tree as before, reached from the new base.
        let before = self.landings;
        let after = self.landings + 1;
        let rebase = |landings: &mut usize, steps: &mut Plan| {
            if *landings == before && steps.len() > plan.len() && steps.starts_with(plan) {
                steps.drain(..plan.len());
                *landings = after;
            }
        };
        for seen in &mut self.seen {
            rebase(&mut seen.landings, &mut seen.plan);
        }
        for RunningTrial { trial, .. } in
            self.runs.values_mut().filter(|it| it.trial.purpose == Purpose::Line)
        {
            rebase(&mut trial.landings, &mut trial.plan);
        }
        for passed_over in self.seen.extract_if(.., |seen| seen.landings == before) {
            if let Some(failure) = &passed_over.failure {
                self.rates.add_flake(failure);
            }
        }

        self.last_landing = Some(self.now);
        self.landings = after;
        self.broken = None;
        self.backoff = Backoff::default();
        self.has_measured = false;
        self.base_doubt = None;
    }

    fn on_refusal(&mut self, plan: Plan) {
        let Some(passed) = self.seen.iter().find(|it| it.plan == plan && it.is_pass()) else {
            return;
        };
        let failure = Some(TrialFailure::refusal());
        let pass_before = self.last_landing;
        self.seen.push(Observation { failure, pass_before, ended: self.now, ..passed.clone() });
    }

    fn on_tick(&mut self) {
        let is_refused =
            |entry: &MachineEntry| entry.suspicion.as_ref().is_some_and(Suspicion::is_refusal);
        let is_stuck = self.broken.is_some() || self.entries.iter().any(is_refused);
        if is_stuck && self.runs.is_empty() && self.backoff.tick() {
            if let Some(broken) = &mut self.broken {
                broken.is_due = true;
                broken.put_off.clear();
            }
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
        let line = loop {
            let line = self.line();
            self.seen.retain(|seen| line.starts_with(&seen.plan));
            match self.culprit(&line) {
                Some(seen) => self.set_aside(&seen),
                None if self.offer_refused_again(false) => {}
                None => break line,
            }
        };
        let mut actions = self.hold_back();
        let stale = self.runs.iter().filter(|(_, run)| !self.matters(&run.trial, &line));
        for id in Vec::from_iter(stale.map(|(&id, _)| id)) {
            self.runs.remove(&id);
            actions.push(Action::Stop(id));
        }
        if let Some(length) = self.passing_prefix() {
            actions.push(Action::Land(line[..length].to_vec()));
            return actions;
        }

        actions.extend(self.start_runs(&line));
        actions.extend(self.name_partners(&line));
        let is_red = |base: &BrokenBase| base.failure.kind == TrialFailureKind::Fails;
        if self.base_doubt == Some(BaseDoubt::HalfLanded)
            && self.is_at_rest()
            && self.broken.as_ref().is_some_and(is_red)
        {
            self.base_doubt = None;
            actions.push(Action::Pause);
        }
        actions
    }

    /// How many changes at the front of `line` may be tested together.
    fn longest_batch(&self, line: &[Key]) -> usize {
        let mut in_line = self.entries.iter().skip_while(|it| Some(&it.key()) != line.first());
        let Some(first) = in_line.next() else { return 0 };
        let others: HashSet<Key> = in_line
            .filter(|entry| entry.arrival.priority != first.arrival.priority)
            .map(MachineEntry::key)
            .collect();
        let alike = line.iter().take_while(|key| !others.contains(key));
        alike.take(self.options.batch.get()).count()
    }

    /// The changes that are tested together, in order.
    fn line(&self) -> Plan {
        let mut line = Plan::new();
        let mut outside = HashSet::new();
        for entry in &self.entries {
            let lacks_parent = entry.arrival.parents.iter().any(|parent| outside.contains(parent));
            if entry.state == EntryState::InLine && !lacks_parent {
                line.push(entry.key());
            } else {
                outside.insert(entry.key());
            }
        }
        line
    }

    /// Finds a failure that is now likely enough to be that of the last change in its plan.
    fn culprit(&self, line: &[Key]) -> Option<Observation> {
        let is_culprit = |seen: &&Observation| match &seen.failure {
            None => false,
            Some(_) if seen.is_conflict() => true,
            Some(TrialFailure { stage: TrialStage::Guards, .. }) => self
                .guard_bounds()
                .is_some_and(|(good, bad)| good + 1 == bad && bad == seen.plan.len()),
            Some(failure) => seen.plan.len() == 1 && self.doubt(line, failure) < SET_ASIDE_DOUBT,
        };
        // A longer prefix that has passed settles the matter the other way.
        let passed = self.passing_prefix().unwrap_or(0);
        self.seen.iter().filter(|seen| seen.plan.len() > passed).rfind(is_culprit).cloned()
    }

    /// The chance that the first change in the line is good, going by the failures like `failure`.
    fn doubt(&self, line: &[Key], failure: &TrialFailure) -> f64 {
        let alike = self.seen.iter().filter(|seen| seen.fails_like(failure));
        1.0 - Odds::new(self.longest_batch(line), self.rates.bad_rate(), alike, &self.rates)
            .of_first()
    }

    /// The lengths of a prefix that passes the guards and of the next that is known to fail them.
    fn guard_bounds(&self) -> Option<(usize, usize)> {
        let lengths = |passed: bool| {
            let seen = self.seen.iter().filter(move |it| it.passes_guards() == Some(passed));
            seen.map(|seen| seen.plan.len()).filter(|&length| length > 0)
        };
        let bad = lengths(false).min()?;
        Some((lengths(true).filter(|&length| length < bad).max().unwrap_or(0), bad))
    }

    fn set_aside(&mut self, seen: &Observation) {
        let (Some(&key), Some(failure)) = (seen.plan.last(), &seen.failure) else { return };
        let doubt = match seen.plan.len() {
            1 => self.doubt(&self.line(), failure),
            _ => 1.0 - self.rates.bad_rate(),
        };
        let evidence =
            self.seen.iter().filter(|it| it.fails_like(failure) && it.plan.contains(&key));
        let fresh = Suspicion::new(seen, failure, evidence, doubt);
        self.leave_line(key);
        let Some(entry) = self.entries.iter_mut().find(|entry| entry.key() == key) else { return };
        entry.state = EntryState::Aside;
        match &mut entry.suspicion {
            Some(earlier) if earlier.is_refusal() && fresh.is_refusal() => {
                earlier.add(seen, &self.rates);
            }
            other => *other = Some(fresh),
        }
    }

    /// What was set aside behind `key` may have failed only with it, and gets its place back.
    fn leave_line(&mut self, key: Key) {
        let mut behind = self.entries.iter_mut().skip_while(|entry| entry.key() != key);
        if behind.next().is_some_and(|entry| entry.state == EntryState::InLine) {
            for entry in behind.filter(|entry| entry.state == EntryState::Aside) {
                if entry.suspicion.take_if(|it| !it.has_failed_alone()).is_some() {
                    entry.state = EntryState::InLine;
                }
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
            let since = entry.since.max(self.first_good_base).min(failed_after);
            let before = self.landed.iter().filter(|(_, at)| (since..failed_after).contains(at));
            if entry.arrival.needs_partners {
                self.partner_searches.push(PartnerSearch::new(
                    &entry.arrival,
                    suspicion.failure.clone(),
                    (since, self.base_passes(since, suspicion.failure.stage)),
                    before.copied().collect(),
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
        suspicion.need(last_pass, |it| self.base_passes(it, *stage))
    }

    fn base_passes(&self, landings: usize, stage: TrialStage) -> bool {
        landings > 0 || self.first_base_passes >= stage
    }

    /// Whether the answer to `trial` could still alter anything.
    fn matters(&self, trial: &Trial, line: &[Key]) -> bool {
        let is_current = trial.landings == self.landings;
        let has = |key, state| self.entries.iter().any(|it| it.key() == key && it.state == state);
        match trial.purpose {
            Purpose::Line => is_current && self.broken.is_none() && line.starts_with(&trial.plan),
            Purpose::Base { .. } => is_current,
            Purpose::Retry(key) => has(key, EntryState::Aside),
            Purpose::Repair(_) => {
                self.broken.is_some() && trial.plan.iter().all(|&key| has(key, EntryState::InLine))
            }
            Purpose::Partners(key) => has(key, EntryState::Held),
        }
    }

    /// The length of the longest prefix of the line that may land.
    fn passing_prefix(&self) -> Option<usize> {
        let lengths = |wanted: fn(&Observation) -> bool| {
            self.seen.iter().filter(move |seen| wanted(seen)).map(|seen| seen.plan.len())
        };
        let refused = lengths(Observation::is_refusal).min().unwrap_or(usize::MAX);
        let passed: BTreeSet<usize> =
            lengths(Observation::is_pass).filter(|&it| it < refused).collect();
        if self.options.steps {
            (1..).take_while(|length| passed.contains(length)).last()
        } else {
            passed.last().copied()
        }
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
