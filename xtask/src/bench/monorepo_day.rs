//! A simulated day in a monorepo, through the queue's real state machine, a merge train and ideal lanes.
//!
//! `docs/performance.md` states the assumptions. Time is counted in runs of a typical suite.

use std::collections::{BTreeMap, HashSet};
use std::num::NonZeroUsize;

use fastrand::Rng;
use landgate_common::model::machine::{
    Action, Arrival, Key, Lane, Machine, MachineEvent, Options, Priority, Purpose, Rates, RunId,
    Trial, TrialFailure, TrialFailureKind, TrialResult, TrialStage,
};

const SEEDS: u64 = 10;
const CHANGES: usize = 1_000;
/// So many changes arrive in the time of a typical suite.
const LOAD: f64 = 3.47;
const BAD_PERCENT: usize = 5;

/// Each project's suite: its name, its length, and the percentage of edits that go to the project. All but the
/// first also read a shared library.
const PROJECTS: [(&str, f64, usize); 6] = [
    ("docs", 0.1, 20),
    ("cli", 0.5, 15),
    ("web", 1.0, 25),
    ("api", 1.0, 20),
    ("jobs", 1.0, 10),
    ("mobile", 3.0, 10),
];

/// The runners, and the percentage of runs that flake.
const LOADS: [(usize, usize); 5] = [(8, 0), (4, 0), (3, 0), (8, 5), (4, 5)];

/// Prints a Markdown table of the means over all seeds.
pub fn run() {
    println!(
        "| Runners | Flaky | Queue | Suite time per landed change | Median wait | 95th percentile | Good held back |"
    );
    println!("|--:|--:|---|--:|--:|--:|--:|");
    type Queue = fn(&mut Day);
    let queues: [(&str, Queue); 3] = [
        ("landgate", landgate),
        ("lanes", |day| ideal_queue(day, true)),
        ("train", |day| ideal_queue(day, false)),
    ];
    for (runners, flaky_percent) in LOADS {
        for (name, queue) in queues {
            let mut sums = [0.0; 4];
            for seed in 1..=SEEDS {
                let mut day = Day::new(runners, flaky_percent, seed);
                queue(&mut day);
                for (sum, figure) in sums.iter_mut().zip(day.figures()) {
                    *sum += figure;
                }
            }
            let [time, median, slow, held] = sums.map(|sum| sum / SEEDS as f64);
            println!(
                "| {runners} | {flaky_percent}% | {name} | {time:.2} | {median:.2} | {slow:.2} | {held:.1} |"
            );
        }
    }
}

/// One change of the day.
struct Change {
    arrival: f64,
    /// The suites that it affects, and those of them that it fails.
    affects: Vec<usize>,
    breaks: Vec<usize>,
}

/// The changes of one day, and what a queue has made of them so far.
struct Day {
    runners: usize,
    flaky_percent: usize,
    changes: Vec<Change>,
    dice: Rng,
    now: f64,
    suite_time: f64,
    waits: Vec<f64>,
}

impl Day {
    fn new(runners: usize, flaky_percent: usize, seed: u64) -> Self {
        let mut dice = Rng::with_seed(seed);
        let mut arrivals: Vec<f64> =
            (0..CHANGES).map(|_| dice.f64() * CHANGES as f64 / LOAD).collect();
        arrivals.sort_by(f64::total_cmp);
        let bad = dice.choose_multiple(0..CHANGES, CHANGES * BAD_PERCENT / 100);
        let by_share: Vec<usize> =
            (0..PROJECTS.len()).flat_map(|project| vec![project; PROJECTS[project].2]).collect();

        let mut changes = Vec::new();
        for (number, arrival) in arrivals.into_iter().enumerate() {
            // Three in a hundred edit the library, and nine edit two projects.
            let kind = dice.usize(..100);
            let mut project = || by_share[dice.usize(..by_share.len())];
            let first: Vec<usize> =
                if kind < 3 { (1..PROJECTS.len()).collect() } else { vec![project()] };
            let mut affects = first.clone();
            if (3..12).contains(&kind) {
                affects.push(project());
                affects.dedup();
            }
            let breaks = if bad.contains(&number) { first } else { Vec::new() };
            changes.push(Change { arrival, affects, breaks });
        }
        Self { runners, flaky_percent, changes, dice, now: 0.0, suite_time: 0.0, waits: Vec::new() }
    }

    fn passes(&mut self, suite: usize, changes: &[usize]) -> bool {
        !changes.iter().any(|&change| self.changes[change].breaks.contains(&suite))
            && self.dice.usize(..100) >= self.flaky_percent
    }

    fn land(&mut self, change: usize) {
        assert!(self.changes[change].breaks.is_empty(), "a bad change has landed");
        self.waits.push(self.now - self.changes[change].arrival);
    }

    fn figures(mut self) -> [f64; 4] {
        self.waits.sort_by(f64::total_cmp);
        let landed = self.waits.len();
        let good = self.changes.iter().filter(|change| change.breaks.is_empty()).count();
        let time = self.suite_time / landed as f64;
        [time, self.waits[landed / 2], self.waits[landed * 95 / 100], (good - landed) as f64]
    }
}

/// A suite and the changes, landed or not, that make its inputs.
type Inputs = (usize, Vec<usize>);

/// One of landgate's runs.
struct Run {
    started: f64,
    ends: f64,
    /// The suites that it really runs, since they have no stored pass.
    suites: Vec<Inputs>,
}

fn landgate(day: &mut Day) {
    let jobs = NonZeroUsize::new(day.runners).unwrap_or(NonZeroUsize::MIN);
    let options = Options { steps: false, jobs, batch: NonZeroUsize::MAX };
    let names = PROJECTS.map(|(name, ..)| name.to_owned());
    let mut machine = Machine::new(options, &names, Rates::default());
    let mut running: BTreeMap<RunId, Run> = BTreeMap::new();
    let mut passed: HashSet<Inputs> = HashSet::new();
    // The changes that have landed, and how many had after each landing.
    let mut landed = Vec::new();
    let mut bases = vec![0];
    let mut admitted = 0;
    loop {
        let ends = running.iter().map(|(&id, run)| (id, run.ends));
        let next_end = ends.min_by(|one, other| one.1.total_cmp(&other.1));
        let mut next = Some(match (day.changes.get(admitted), next_end) {
            (Some(change), _) if next_end.is_none_or(|(_, end)| change.arrival < end) => {
                day.now = change.arrival;
                admitted += 1;
                let admitted = vec![arrival(admitted - 1, &change.affects)];
                MachineEvent::Changed { admitted, withdrawn: Vec::new() }
            }
            (_, Some((id, end))) => {
                day.now = end;
                let run = running.remove(&id).expect("it is running");
                MachineEvent::RunEnded(id, finish(day, run, &mut passed))
            }
            _ if machine.standings().is_empty() => return,
            _ => MachineEvent::Tick,
        });
        while let Some(event) = next.take() {
            for action in machine.step(event) {
                match action {
                    Action::Start(id, trial) => {
                        let base = &landed[..bases[trial.landings]];
                        running.insert(id, start(day, &trial, base, &passed));
                    }
                    Action::Stop(id) => {
                        day.suite_time +=
                            running.remove(&id).map_or(0.0, |it| day.now - it.started);
                    }
                    Action::Land(plan) => {
                        for key in &plan {
                            day.land(key.0);
                            landed.push(key.0);
                        }
                        bases.push(landed.len());
                        next = Some(MachineEvent::Landed(plan));
                    }
                    Action::Hold(..) | Action::NamePartners(..) | Action::Pause => {}
                }
            }
        }
    }
}

pub fn arrival(change: usize, suites: &[usize]) -> Arrival {
    Arrival {
        key: Key(change),
        parents: Vec::new(),
        priority: Priority::Normal,
        lanes: suites.iter().map(|suite| Lane(suite + 1)).collect(),
        rival: None,
        needs_partners: true,
    }
}

fn start(day: &Day, trial: &Trial, base: &[usize], passed: &HashSet<Inputs>) -> Run {
    let plan: Vec<usize> = trial.plan.iter().map(|key| key.0).collect();
    let mut suites = Vec::new();
    for (suite, (name, ..)) in PROJECTS.into_iter().enumerate() {
        let affects = |change: &usize| day.changes[*change].affects.contains(&suite);
        let is_wanted = match trial.lane {
            Lane::WHOLE => plan.iter().any(affects),
            Lane(lane) => lane == suite + 1,
        };
        if !is_wanted {
            continue;
        }
        let mut changes: Vec<usize> = base.iter().chain(&plan).copied().filter(affects).collect();
        changes.sort();
        let inputs = (suite, changes);
        let must_run = trial.purpose == Purpose::Base { rerun: Some(name.to_owned()) };
        if must_run || !passed.contains(&inputs) {
            suites.push(inputs);
        }
    }
    let length: f64 = suites.iter().map(|(suite, _)| PROJECTS[*suite].1).sum();
    Run { started: day.now, ends: day.now + length, suites }
}

fn finish(day: &mut Day, run: Run, passed: &mut HashSet<Inputs>) -> TrialResult {
    let mut result = TrialResult { seconds: run.ends - run.started, ..TrialResult::default() };
    day.suite_time += result.seconds;
    for (suite, changes) in run.suites {
        let check = PROJECTS[suite].0.to_owned();
        if day.passes(suite, &changes) {
            result.passed.push(check);
            passed.insert((suite, changes));
        } else {
            let stage = TrialStage::Suites;
            let kind = TrialFailureKind::Fails;
            result.failure = Some(TrialFailure { stage, kind, check, tests: Vec::new() });
        }
    }
    result
}

/// Each change gets a run of each suite that it affects, on top of all before it, and one failure at the front of
/// a suite holds it back. With `has_lanes` it waits only for those that share a suite, and otherwise for all.
fn ideal_queue(day: &mut Day, has_lanes: bool) {
    let mut waiting: Vec<usize> = Vec::new();
    // These map a change and a suite to the start of that run, and to whether it has passed.
    let mut running: BTreeMap<(usize, usize), f64> = BTreeMap::new();
    let mut results: BTreeMap<(usize, usize), bool> = BTreeMap::new();
    let mut admitted = 0;
    while admitted < CHANGES || !waiting.is_empty() {
        let ends = running.iter().map(|(&run, started)| (run, started + PROJECTS[run.1].1));
        let arrival = day.changes.get(admitted).map_or(f64::INFINITY, |change| change.arrival);
        match ends.min_by(|one, other| one.1.total_cmp(&other.1)) {
            Some(((last, suite), end)) if end <= arrival => {
                day.now = end;
                day.suite_time += PROJECTS[suite].1;
                running.remove(&(last, suite));
                let tested = &waiting[..waiting.partition_point(|&change| change <= last)];
                results.insert((last, suite), day.passes(suite, tested));
            }
            _ => {
                day.now = arrival;
                waiting.push(admitted);
                admitted += 1;
            }
        }

        let mut has_waiting = [false; PROJECTS.len()];
        let mut must_start_again = [false; PROJECTS.len()];
        for change in std::mem::take(&mut waiting) {
            let suites = day.changes[change].affects.clone();
            let result = |suite: usize| results.get(&(change, suite)).copied();
            let is_void = |suite: usize| must_start_again[suite];
            let is_first = |suite: usize| !has_waiting[suite] && !is_void(suite);
            let may_land = has_lanes || waiting.is_empty();
            if may_land && suites.iter().all(|&it| is_first(it) && result(it) == Some(true)) {
                day.land(change);
                continue;
            }
            let is_held = suites.iter().any(|&it| is_first(it) && result(it) == Some(false));
            for &suite in &suites {
                must_start_again[suite] |= is_held;
                has_waiting[suite] |= !is_held;
                if must_start_again[suite] {
                    day.suite_time +=
                        running.remove(&(change, suite)).map_or(0.0, |it| day.now - it);
                    results.remove(&(change, suite));
                }
            }
            if !is_held {
                waiting.push(change);
            }
        }

        for &change in &waiting {
            for &suite in &day.changes[change].affects {
                if running.len() < day.runners && !results.contains_key(&(change, suite)) {
                    running.entry((change, suite)).or_insert(day.now);
                }
            }
        }
    }
}
