//! Finds the pairs of changes that pass alone and fail together, by testing groups.
//!
//! A tree that passes clears every pair in it. So the queue's machine is given one group of changes after
//! another, as if to land it, until each pair that merges is cleared or has failed. Only the choice of
//! groups is made here: the search within one, and what confirms a failure, are the queue's.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::mem::take;
use std::num::NonZeroUsize;

use super::protocol::{
    Action, Arrival, Key, MachineEvent, Options, Plan, Priority, RunId, TrialFailure, TrialResult,
};
use super::{Machine, Rates, Trial, TrialStage};
use crate::model::Flakiness;

/// A change's first open pair is worth a guess at its partner if it has no more than this many.
const FEW_OPEN_PAIRS: usize = 2;

/// The state of a sweep. The changes have the keys 0, 1, 2 and so on.
pub struct Sweep {
    /// Each change that fails alone, and each pair that fails together, with a run that shows it.
    pub confirmed: Vec<(Plan, RunId)>,
    machine: Machine,
    /// For each change, those that cannot land after it: it puts them in conflict, or contains them.
    not_after: Vec<Vec<usize>>,
    /// `open[a][b]` holds if `b` merges after `a`, and nothing is known of the two together.
    open: Vec<Vec<bool>>,
    /// The changes that have neither been in a tree that passes nor failed alone.
    untested: BTreeSet<Key>,
    /// The single changes and the pairs that have passed with nothing else.
    passed: HashSet<BTreeSet<Key>>,
    /// No group may hold one of these sets whole, since it fails.
    failing: Vec<Plan>,
    /// The single changes and the pairs that seem to fail, and are yet to be run with nothing else.
    suspects: VecDeque<Plan>,
    /// What each run of the present group was asked, on the real base.
    trials: HashMap<RunId, Trial>,
    /// Maps each change of the present group that is held back to the run that shows why.
    held: HashMap<Key, RunId>,
}

/// Something that a sweep wants done.
#[derive(Debug)]
pub enum SweepAction {
    Start(RunId, Trial),
    Stop(RunId),
}

impl Sweep {
    pub fn new(not_after: Vec<Vec<usize>>, jobs: NonZeroUsize, flakiness: Flakiness) -> Self {
        let changes = not_after.len();
        let mut open = vec![vec![true; changes]; changes];
        for (first, later) in not_after.iter().enumerate() {
            for &then in later.iter().chain([&first]) {
                open[first][then] = false;
            }
        }
        let options = Options { steps: false, jobs, batch: NonZeroUsize::MAX };
        Self {
            confirmed: Default::default(),
            machine: Machine::new(options, &[], Rates::new(flakiness)),
            not_after,
            open,
            untested: (0..changes).map(Key).collect(),
            passed: Default::default(),
            failing: Default::default(),
            suspects: Default::default(),
            trials: Default::default(),
            held: Default::default(),
        }
    }

    /// Takes in the result of a run, or `None` at the start, and returns what must be done.
    pub fn step(&mut self, ended: Option<(RunId, TrialResult)>) -> Vec<SweepAction> {
        let mut event = ended.map(|(run, result)| self.on_result(run, result));
        let mut actions = Vec::new();
        while let Some(next) = event.take().or_else(|| self.begin_group()) {
            for action in self.machine.step(next) {
                match action {
                    Action::Start(..) if self.broken_base().is_some() => {}
                    Action::Start(run, trial) => actions.push(self.start(run, trial)),
                    Action::Stop(run) => actions.push(SweepAction::Stop(run)),
                    Action::Land(plan) => event = Some(MachineEvent::Landed(plan)),
                    Action::Hold(key, run) => _ = self.held.insert(key, run),
                    Action::NamePartners(key, with) => self.on_hold(key, with),
                    Action::Pause => {}
                }
            }
        }
        actions
    }

    pub fn is_over(&self) -> bool {
        self.machine.is_at_rest() || self.broken_base().is_some()
    }

    /// The failure of the base, or of a tree that had passed, which has ended the sweep early.
    pub fn broken_base(&self) -> Option<&TrialFailure> {
        self.machine.red.failures.values().next()
    }

    /// Counts the pairs that merge, and that are neither cleared nor known to fail.
    pub fn open_pairs(&self) -> usize {
        let is_open = |a: usize, b: usize| self.open[a][b] || self.open[b][a];
        (0..self.open.len()).map(|a| (0..a).filter(|&b| is_open(a, b)).count()).sum()
    }

    /// Nothing really lands, so what the machine takes to have landed goes in front of its plan.
    fn start(&mut self, run: RunId, trial: Trial) -> SweepAction {
        let landed = self.machine.landed.iter().filter(|(_, landing)| *landing < trial.landings);
        let plan = landed.map(|(key, _)| *key).chain(trial.plan).collect();
        let trial = Trial { landings: 0, plan, ..trial };
        self.trials.insert(run, trial.clone());
        SweepAction::Start(run, trial)
    }

    fn on_result(&mut self, run: RunId, result: TrialResult) -> MachineEvent {
        let is_pass =
            |trial: &&Trial| result.failure.is_none() && trial.stage == TrialStage::Suites;
        if let Some(plan) = self.trials.get(&run).filter(is_pass).map(|it| it.plan.clone()) {
            self.settle(&plan, &plan);
            if plan.len() <= 2 {
                self.passed.insert(BTreeSet::from_iter(plan));
            }
        }
        MachineEvent::RunEnded(run, result)
    }

    /// A flake can mislead the search for partners, so a failure counts only once it is confirmed on a
    /// tree with nothing else in it.
    fn on_hold(&mut self, key: Key, mut suspects: Plan) {
        let run = self.held[&key];
        let tested = self.trials[&run].plan.clone();
        suspects.push(key);
        if self.has_passed(&suspects) {
            suspects.clone_from(&tested);
        }
        let everyone = Plan::from_iter((0..self.open.len()).map(Key));
        match suspects[..] {
            [_] if suspects == tested => self.settle(&suspects, &everyone),
            [a, b] if suspects == tested && self.has_passed(&[a]) && self.has_passed(&[b]) => {
                self.settle(&[a], &[b]);
            }
            [_] | [_, _] => return self.suspects.push_back(suspects),
            _ => return self.failing.push(suspects),
        }
        self.failing.push(suspects.clone());
        self.confirmed.push((suspects, run));
    }

    /// Notes that nothing is left to find out about `changes`, alone or with any one of `others`.
    fn settle(&mut self, changes: &[Key], others: &[Key]) {
        for &Key(a) in changes {
            self.untested.remove(&Key(a));
            for &Key(b) in others {
                self.open[a][b] = false;
                self.open[b][a] = false;
            }
        }
    }

    fn has_passed(&self, changes: &[Key]) -> bool {
        self.passed.contains(&changes.iter().copied().collect())
    }

    /// Gives the next group to a new machine, once the last is done.
    fn begin_group(&mut self) -> Option<MachineEvent> {
        if !self.machine.is_at_rest() || self.broken_base().is_some() {
            return None;
        }
        let group = (self.next_suspects())
            .or_else(|| self.group_with_most_open_pairs())
            .or_else(|| self.untested.first().map(|&key| vec![key]))?;
        // What the last group held says nothing of how many changes are bad in this one.
        let rates = Rates::new(take(&mut self.machine.rates.flakiness));
        let Machine { options, next_run, .. } = self.machine;
        self.machine = Machine { next_run, ..Machine::new(options, &[], rates) };
        self.trials = Default::default();
        self.held = Default::default();

        let arrival = |(place, &key): (usize, &Key)| {
            let open = Vec::from_iter(group[..place].iter().filter(|it| self.open[it.0][key.0]));
            let rival =
                if open.len() <= FEW_OPEN_PAIRS { open.first().map(|&&it| it) } else { None };
            Arrival {
                key,
                parents: Vec::new(),
                priority: Priority::Normal,
                lanes: Vec::new(),
                rival,
                needs_partners: true,
            }
        };
        let admitted = group.iter().enumerate().map(arrival).collect();
        Some(MachineEvent::Changed { admitted, withdrawn: Vec::new() })
    }

    /// Each of a suspected pair is run alone, and then the two together.
    fn next_suspects(&mut self) -> Option<Plan> {
        while let Some(suspects) = self.suspects.pop_front() {
            let is_explained = |set: &Plan| set.iter().all(|key| suspects.contains(key));
            if self.failing.iter().any(is_explained) || self.has_passed(&suspects) {
                continue;
            }
            return match suspects.iter().find(|&&key| !self.has_passed(&[key])) {
                Some(&key) if suspects.len() > 1 => {
                    self.suspects.push_front(suspects);
                    Some(vec![key])
                }
                _ => Some(suspects),
            };
        }
        None
    }

    /// Starts from the change with the most open pairs, and keeps adding the one that brings the most.
    fn group_with_most_open_pairs(&self) -> Option<Plan> {
        let changes = 0..self.open.len();
        let totals =
            Vec::from_iter(self.open.iter().map(|row| row.iter().filter(|&&it| it).count()));
        // A change that cannot join the group any more has no gain.
        let mut gains = vec![Some(0); changes.len()];
        let mut group = Plan::new();
        let mut members = HashSet::new();
        loop {
            let best = changes.clone().max_by_key(|&it| (gains[it], totals[it], Reverse(it)))?;
            let gain = if group.is_empty() { Some(totals[best]) } else { gains[best] };
            if gain.unwrap_or(0) == 0 {
                return (!group.is_empty()).then_some(group);
            }
            group.push(Key(best));
            members.insert(Key(best));
            for (gain, &is_open) in gains.iter_mut().zip(&self.open[best]) {
                *gain = gain.map(|gain| gain + usize::from(is_open));
            }
            let last_missing = self.failing.iter().filter_map(|set| {
                let mut missing = set.iter().filter(|key| !members.contains(key));
                let first = missing.next()?;
                missing.next().is_none().then_some(first.0)
            });
            let conflicting = self.not_after[best].iter().copied();
            for change in conflicting.chain(last_missing).chain([best]) {
                gains[change] = None;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::machine::{Purpose, TrialFailureKind};

    /// Changes, and what is wrong with them.
    struct Work {
        changes: usize,
        /// A tree fails if it holds one of these sets whole.
        bad: Vec<Vec<usize>>,
        conflicts: Vec<(usize, usize)>,
        flakiness: f64,
    }

    impl Work {
        fn fails(&self, tree: &BTreeSet<usize>) -> bool {
            self.bad.iter().any(|set| set.iter().all(|it| tree.contains(it)))
        }

        fn conflict(&self, a: usize, b: usize) -> bool {
            self.conflicts.contains(&(a, b)) || self.conflicts.contains(&(b, a))
        }

        /// What testing every change and every pair would find.
        fn by_brute_force(&self) -> BTreeSet<BTreeSet<usize>> {
            let (alone, good): (Vec<_>, Vec<_>) =
                (0..self.changes).partition(|&it| self.fails(&[it].into()));
            let pairs = good.iter().flat_map(|&a| good.iter().map(move |&b| (a, b)));
            let pairs = pairs.filter(|&(a, b)| !self.conflict(a, b)).map(|(a, b)| [a, b].into());
            let pairs = pairs.filter(|pair| self.fails(pair));
            alone.into_iter().map(|it| [it].into()).chain(pairs).collect()
        }

        /// Returns what a sweep finds, and how often it runs the suite. Passes are stored.
        fn sweep(
            &self,
            jobs: usize,
            rng: &mut fastrand::Rng,
        ) -> (BTreeSet<BTreeSet<usize>>, usize) {
            let all = || 0..self.changes;
            let conflicts = all().map(|a| all().filter(|&b| self.conflict(a, b)).collect());
            let mut sweep =
                Sweep::new(conflicts.collect(), jobs.try_into().unwrap(), Flakiness::default());
            let mut running = Vec::new();
            let mut stored = HashSet::new();
            let mut runs = 0;
            let mut ended = None;
            loop {
                for action in sweep.step(ended) {
                    match action {
                        SweepAction::Start(run, trial) => running.push((run, trial)),
                        SweepAction::Stop(run) => running.retain(|(it, _)| *it != run),
                    }
                }
                if sweep.is_over() {
                    break;
                }
                let (run, trial) = running.remove(rng.usize(..running.len()));
                let tree = BTreeSet::from_iter(trial.plan.iter().map(|key| key.0));
                assert!(tree.iter().all(|&a| tree.iter().all(|&b| !self.conflict(a, b))));
                let mut result = TrialResult::default();
                if matches!(trial.purpose, Purpose::Base { rerun: Some(_) })
                    || !stored.contains(&tree)
                {
                    runs += 1;
                    if self.fails(&tree) || rng.f64() < self.flakiness {
                        let stage = TrialStage::Suites;
                        let kind = TrialFailureKind::Fails;
                        result.failure = Some(TrialFailure {
                            stage,
                            kind,
                            check: "tests".into(),
                            tests: Vec::new(),
                        });
                    } else {
                        result.passed.push("tests".into());
                        stored.insert(tree);
                    }
                }
                ended = Some((run, result));
            }
            assert!(sweep.broken_base().is_some() || sweep.open_pairs() == 0);
            let found =
                sweep.confirmed.iter().map(|(set, _)| set.iter().map(|key| key.0).collect());
            (found.collect(), runs)
        }
    }

    fn random_work(rng: &mut fastrand::Rng, flakiness: f64) -> Work {
        let changes = rng.usize(1..12);
        let mut some = |most: usize| {
            let size = rng.usize(1..=most);
            rng.choose_multiple(0..changes, size)
        };
        let bad = (0..some(5).len() - 1).map(|_| some(3)).collect();
        let conflicts = Vec::from_iter((0..some(8).len() - 1).map(|_| some(2)));
        let conflicts = conflicts.iter().filter(|it| it.len() == 2).map(|it| (it[0], it[1]));
        Work { changes, bad, conflicts: conflicts.collect(), flakiness }
    }

    #[test]
    fn it_finds_what_testing_every_pair_finds() {
        for seed in 0..500 {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let work = random_work(rng, 0.0);
            assert_eq!(work.sweep(rng.usize(1..4), rng).0, work.by_brute_force(), "seed {seed}");
        }
    }

    #[test]
    fn flakes_seldom_mislead_it() {
        let is_wrong = |&seed: &u64| {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let work = random_work(rng, 0.05);
            work.sweep(1, rng).0 != work.by_brute_force()
        };
        let wrong = (0..300).filter(is_wrong).count();
        assert!(wrong <= 3, "{wrong}");
    }

    #[test]
    fn two_pairs_among_64_changes_take_at_most_70_runs_wherever_they_are() {
        for seed in 0..60 {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let mut keys = Vec::from_iter(0..64);
            rng.shuffle(&mut keys);
            let bad = vec![keys[0..2].to_vec(), keys[2..4].to_vec(), vec![keys[4]]];
            let work =
                Work { changes: 64, bad, conflicts: vec![(keys[0], keys[5])], flakiness: 0.0 };
            let (found, runs) = work.sweep(1, rng);
            assert_eq!(found, work.by_brute_force(), "seed {seed}");
            assert!(runs <= 70, "seed {seed}: {runs}");
        }
    }
}
