//! How long the queue takes to choose a run among many suites and changes, beside the time to start one.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use fastrand::Rng;
use landgate_common::model::machine::{
    Action, Lane, Machine, MachineEvent, Options, Rates, TrialFailure, TrialFailureKind,
    TrialResult, TrialStage,
};

use super::monorepo_day::arrival;
use super::queue::{FILES_PER_FOLDER, Queue, Shape};
use super::{git, landgate, median};

const SUITES: usize = 200;
const CHANGES: usize = 1_000;

pub fn run(binary: &Path) -> Result<()> {
    ensure!(
        !cfg!(debug_assertions),
        "this bench times code of its own; run `cargo run --release --package xtask -- bench lanes`"
    );
    print_times("choosing a run", choices());
    let (starts, seconds) = land_all(binary)?;
    print_times("a run of `true`", starts);
    println!("all of `queue --land`: {seconds:.1} s");
    Ok(())
}

fn print_times(what: &str, times: Vec<f64>) {
    let count = times.len();
    let slowest = times.iter().copied().fold(0.0, f64::max);
    println!("{what}, {count} times: median {:.1} ms, slowest {slowest:.1} ms", median(times));
}

/// The milliseconds of each step of the machine, from when all changes wait until none does. One change in twenty
/// is bad, one in ten affects two suites, and one in a hundred affects all.
fn choices() -> Vec<f64> {
    let mut dice = Rng::with_seed(1);
    let mut admitted = Vec::new();
    for change in 0..CHANGES {
        let count = match dice.usize(..100) {
            0 => SUITES,
            1..=10 => 2,
            _ => 1,
        };
        admitted.push(arrival(change, &dice.choose_multiple(0..SUITES, count)));
    }
    let bad: Vec<(usize, Lane)> =
        admitted.iter().step_by(20).map(|it| (it.key.0, it.lanes[0])).collect();

    let names: Vec<String> = (0..SUITES).map(|suite| suite.to_string()).collect();
    let jobs = NonZeroUsize::new(8).unwrap_or(NonZeroUsize::MIN);
    let options = Options { steps: false, jobs, batch: NonZeroUsize::MAX };
    let mut machine = Machine::new(options, &names, Rates::default());
    let mut events = VecDeque::from([MachineEvent::Changed { admitted, withdrawn: Vec::new() }]);
    let mut times = Vec::new();
    while let Some(event) = events.pop_front() {
        let start = Instant::now();
        let actions = machine.step(event);
        times.push(start.elapsed().as_secs_f64() * 1000.0);
        for action in actions {
            match action {
                Action::Start(id, trial) if trial.lane == Lane::WHOLE => {
                    events.push_front(MachineEvent::RunEnded(id, TrialResult::default()));
                }
                Action::Start(id, trial) => {
                    let check = names[trial.lane.0 - 1].clone();
                    let mut result = TrialResult { seconds: 1.0, ..TrialResult::default() };
                    if trial.plan.iter().any(|key| bad.contains(&(key.0, trial.lane))) {
                        let stage = TrialStage::Suites;
                        let kind = TrialFailureKind::Fails;
                        result.failure =
                            Some(TrialFailure { stage, kind, check, tests: Vec::new() });
                    } else {
                        result.passed.push(check);
                    }
                    events.push_back(MachineEvent::RunEnded(id, result));
                }
                Action::Land(plan) => events.push_front(MachineEvent::Landed(plan)),
                _ => {}
            }
        }
    }
    assert!(machine.standings().is_empty(), "some changes still wait");
    times
}

/// Lands so many changes in so many folders for real, on one runner. It returns the milliseconds of each run, and
/// the seconds of the whole.
fn land_all(binary: &Path) -> Result<(Vec<f64>, f64)> {
    let queue = Queue::generate(CHANGES, SUITES * FILES_PER_FOLDER, Shape::Scattered)?;
    let suite = |it: usize| format!("[suite.d{it}]\nrun = \"true\"\npaths = [\"old/d{it}\"]\n");
    queue.commit_on_main(
        "refs/heads/main",
        "landgate.toml",
        &String::from_iter((0..SUITES).map(suite)),
    )?;
    git(&queue.clone, &["pull", "-q"], "")?;
    let arguments = [queue.arguments("queue"), vec!["--land", "--jobs", "1"]].concat();
    let (report, seconds) = landgate(binary, &queue.clone, &queue.path("state"), &arguments)?;
    ensure!(report["plan"].as_array().map(Vec::len) == Some(CHANGES), "not all have landed");
    let changes = report["changes"].as_array().into_iter().flatten();
    let checks = changes.flat_map(|change| change["checks"].as_array().into_iter().flatten());
    let runs: Vec<f64> = checks.filter_map(|it| Some(it["seconds"].as_f64()? * 1000.0)).collect();
    ensure!(!runs.is_empty(), "the report shows no run");
    Ok((runs, seconds))
}
