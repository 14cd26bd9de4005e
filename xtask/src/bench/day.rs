//! A simulated day of pull requests, through the queue's real state machine and two simpler queues.
//!
//! `docs/performance.md` states the assumptions. Time is counted in runs of the suite.

use std::collections::{HashSet, VecDeque};
use std::num::NonZeroUsize;
use std::ops::Range;

use fastrand::Rng;
use landgate_common::model::machine::{
    Action, Arrival, Key, Machine, MachineEvent, Options, Priority, Purpose, Rates, RunId, Trial,
    TrialFailure, TrialFailureKind, TrialResult, TrialStage,
};

const SEEDS: u64 = 10;
const CHANGES: usize = 1_000;
const CHECK: &str = "tests";

/// The conditions of one day.
#[derive(Clone, Copy)]
struct Load {
    runners: usize,
    suite_minutes: f64,
    bad_percent: usize,
    flaky_percent: usize,
}

const fn load(runners: usize, suite_minutes: f64, bad: usize, flaky: usize) -> Load {
    Load { runners, suite_minutes, bad_percent: bad, flaky_percent: flaky }
}

const LOADS: [Load; 9] = [
    load(1, 1.0, 5, 0),
    load(1, 5.0, 2, 0),
    load(1, 5.0, 5, 0),
    load(1, 5.0, 15, 0),
    load(1, 5.0, 5, 5),
    load(4, 1.0, 5, 0),
    load(4, 5.0, 5, 0),
    load(4, 5.0, 15, 0),
    load(4, 5.0, 5, 5),
];

/// Prints a Markdown table of the means over all seeds.
pub fn run() {
    println!(
        "| Runners | Suite | Bad | Flaky | Queue | Runs per landed change | Median wait | 95th percentile | Good held back |"
    );
    println!("|--:|--:|--:|--:|---|--:|--:|--:|--:|");
    for load in LOADS {
        let Load { runners, suite_minutes, bad_percent, flaky_percent } = load;
        let rival: (&str, fn(&mut Day)) =
            if runners == 1 { ("bisection", bisection) } else { ("train", train) };
        for (name, queue) in [("landgate", landgate as fn(&mut Day)), rival] {
            let mut sums = [0.0; 5];
            for seed in 1..=SEEDS {
                let mut day = Day::new(load, seed);
                queue(&mut day);
                for (sum, figure) in sums.iter_mut().zip(day.figures()) {
                    *sum += figure;
                }
            }
            let [runs, naming, median, slow, held] = sums.map(|sum| sum / SEEDS as f64);
            let naming = if naming > 0.0 { format!(" + {naming:.3}") } else { String::new() };
            let [median, slow] = [median, slow].map(|wait| wait * suite_minutes);
            println!(
                "| {runners} | {suite_minutes} min | {bad_percent}% | {flaky_percent}% | {name} | {runs:.3}{naming} | {median:.1} min | {slow:.1} min | {held:.1} |"
            );
        }
    }
}

/// The changes of one day, and what a queue has made of them so far.
struct Day {
    load: Load,
    arrivals: Vec<f64>,
    bad: HashSet<usize>,
    dice: Rng,
    now: f64,
    runs: usize,
    /// The runs that only name partners are counted apart, since the other queues name none.
    naming_runs: usize,
    waits: Vec<f64>,
}

impl Day {
    fn new(load: Load, seed: u64) -> Self {
        let mut dice = Rng::with_seed(seed);
        let length = 24.0 * 60.0 / load.suite_minutes;
        let mut arrivals: Vec<f64> = (0..CHANGES).map(|_| dice.f64() * length).collect();
        arrivals.sort_by(f64::total_cmp);
        let bad = dice.choose_multiple(0..CHANGES, CHANGES * load.bad_percent / 100);
        let bad = bad.into_iter().collect();
        let waits = Vec::new();
        Self { load, arrivals, bad, dice, now: 0.0, runs: 0, naming_runs: 0, waits }
    }

    fn arrived(&self) -> usize {
        self.arrivals.partition_point(|&arrival| arrival <= self.now)
    }

    fn passes(&mut self, mut changes: impl Iterator<Item = usize>) -> bool {
        !changes.any(|change| self.bad.contains(&change))
            && self.dice.usize(..100) >= self.load.flaky_percent
    }

    fn land(&mut self, change: usize) {
        assert!(!self.bad.contains(&change), "a bad change has landed");
        self.waits.push(self.now - self.arrivals[change]);
    }

    fn figures(mut self) -> [f64; 5] {
        self.waits.sort_by(f64::total_cmp);
        let landed = self.waits.len();
        let [runs, naming] = [self.runs, self.naming_runs].map(|it| it as f64 / landed as f64);
        let good_held = (CHANGES - self.bad.len() - landed) as f64;
        [runs, naming, self.waits[landed / 2], self.waits[landed * 95 / 100], good_held]
    }
}

fn landgate(day: &mut Day) {
    let jobs = NonZeroUsize::new(day.load.runners).unwrap_or(NonZeroUsize::MIN);
    let options = Options { steps: false, jobs, batch: NonZeroUsize::MAX };
    let mut machine = Machine::new(options, &[], Rates::default());
    let mut running: VecDeque<(f64, RunId, TrialResult)> = VecDeque::new();
    let mut admitted = 0;
    loop {
        let next_end = running.front().map(|(end, ..)| *end);
        let mut next = match day.arrivals.get(admitted) {
            Some(&arrival) if next_end.is_none_or(|end| arrival < end) => {
                let key = Key(admitted);
                day.now = arrival;
                admitted += 1;
                let arrival = Arrival {
                    key,
                    parents: Vec::new(),
                    priority: Priority::Normal,
                    lanes: Vec::new(),
                    rival: None,
                    needs_partners: true,
                };
                Some(MachineEvent::Changed { admitted: vec![arrival], withdrawn: Vec::new() })
            }
            _ => match running.pop_front() {
                Some((end, id, result)) => {
                    day.now = end;
                    Some(MachineEvent::RunEnded(id, result))
                }
                None if machine.standings().is_empty() => return,
                None => Some(MachineEvent::Tick),
            },
        };
        while let Some(event) = next.take() {
            for action in machine.step(event) {
                match action {
                    Action::Start(id, trial) => {
                        running.push_back((day.now + 1.0, id, run_suite(day, &trial)))
                    }
                    Action::Stop(id) => running.retain(|(_, other, _)| *other != id),
                    Action::Land(plan) => {
                        for key in &plan {
                            day.land(key.0);
                        }
                        next = Some(MachineEvent::Landed(plan));
                    }
                    Action::Hold(..) | Action::NamePartners(..) | Action::Pause => {}
                }
            }
        }
    }
}

fn run_suite(day: &mut Day, trial: &Trial) -> TrialResult {
    match trial.purpose {
        Purpose::Partners(_) => day.naming_runs += 1,
        _ => day.runs += 1,
    }
    if day.passes(trial.plan.iter().map(|key| key.0)) {
        return TrialResult { passed: vec![CHECK.to_owned()], failure: None, seconds: 1.0 };
    }
    let stage = TrialStage::Suites;
    let kind = TrialFailureKind::Fails;
    let failure = TrialFailure { stage, kind, check: CHECK.to_owned(), tests: Vec::new() };
    TrialResult { passed: Vec::new(), failure: Some(failure), seconds: 1.0 }
}

/// One runner tests all that waits, halves a batch that fails, and lands each part that passes.
fn bisection(day: &mut Day) {
    fn settle(day: &mut Day, batch: Range<usize>, is_known_to_fail: bool) -> bool {
        if !is_known_to_fail {
            day.now += 1.0;
            day.runs += 1;
            if day.passes(batch.clone()) {
                for change in batch {
                    day.land(change);
                }
                return true;
            }
        }
        if batch.len() > 1 {
            let middle = batch.start.midpoint(batch.end);
            let first_half_passed = settle(day, batch.start..middle, false);
            settle(day, middle..batch.end, first_half_passed);
        }
        false
    }

    let mut taken = 0;
    while taken < CHANGES {
        day.now = day.now.max(day.arrivals[taken]);
        let arrived = day.arrived();
        settle(day, taken..arrived, false);
        taken = arrived;
    }
}

/// Each change gets a run on top of all before it. One failure at the front holds a change back, and
/// the runs behind it start again.
fn train(day: &mut Day) {
    // Each car is the time at which its run ends, and whether it passes.
    let mut cars: VecDeque<(f64, bool)> = VecDeque::new();
    let mut front = 0;
    while front < CHANGES {
        while cars.len() < day.load.runners && front + cars.len() < day.arrived() {
            let passes = day.passes(front..=front + cars.len());
            cars.push_back((day.now + 1.0, passes));
            day.runs += 1;
        }
        let arrival = day.arrivals.get(day.arrived()).copied().unwrap_or(f64::INFINITY);
        let Some((end, passes)) = cars.pop_front_if(|(end, _)| *end <= arrival) else {
            day.now = arrival;
            continue;
        };
        day.now = end;
        // A pass further back vouches for all that is ahead of it.
        if passes || cars.iter().any(|&(other, passes)| passes && other <= end) {
            day.land(front);
        } else {
            cars.clear();
        }
        front += 1;
    }
}
