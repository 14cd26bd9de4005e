//! Drives the machine in a simulated monorepo: an example of each rule of the lanes, and then the guarantees
//! under random overlaps, failures, flakes and restarts.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::*;

/// A tree is the changes that it holds, and a suite's inputs are those of them that affect it.
type Tree = BTreeSet<usize>;

const GUARD: &str = "lint";

/// A failure of each tree that holds all of `changes`, unless it holds `repair` too.
#[derive(Clone, Debug)]
struct Defect {
    /// The guard fails if there is no suite.
    suite: Option<usize>,
    changes: Vec<usize>,
    repair: Option<usize>,
}

/// A remote, its suites and a driver. It asserts that only what has passed lands.
struct Monorepo {
    machine: Machine,
    options: Options,
    /// The seconds that each suite takes.
    lengths: Vec<f64>,
    /// The suites that each change affects, and those that the machine is told of.
    affects: Vec<Vec<usize>>,
    guesses: Vec<Vec<usize>>,
    parents: Vec<Vec<usize>>,
    urgent: Vec<usize>,
    defects: Vec<Defect>,
    flaky: f64,
    dice: Rng,
    waiting: Vec<usize>,
    bases: Vec<Tree>,
    passed: BTreeSet<(usize, Tree)>,
    running: Vec<(RunId, Trial, f64)>,
    now: f64,
    /// Each suite that has really run, with its plan.
    log: Vec<(usize, Vec<usize>)>,
    /// How many of those runs were left to the whole gate of a line.
    late_runs: usize,
    landed: Vec<usize>,
    held: BTreeMap<usize, Option<Vec<usize>>>,
}

impl Monorepo {
    fn new(jobs: usize, lengths: &[f64], affects: &[&[usize]]) -> Self {
        let options =
            Options { steps: false, jobs: jobs.try_into().unwrap(), batch: NonZeroUsize::MAX };
        let affects: Vec<Vec<usize>> = affects.iter().map(|it| it.to_vec()).collect();
        let mut world = Self {
            machine: Machine::new(options, &[], Rates::default()),
            options,
            lengths: lengths.to_vec(),
            guesses: affects.clone(),
            parents: vec![Vec::new(); affects.len()],
            affects,
            urgent: Vec::new(),
            defects: Vec::new(),
            flaky: 0.0,
            dice: Rng::with_seed(0),
            waiting: Vec::new(),
            bases: vec![Tree::new()],
            passed: BTreeSet::new(),
            running: Vec::new(),
            now: 0.0,
            log: Vec::new(),
            late_runs: 0,
            landed: Vec::new(),
            held: BTreeMap::new(),
        };
        world.restart();
        world
    }

    fn with(mut self, suite: Option<usize>, changes: &[usize], repair: Option<usize>) -> Self {
        self.defects.push(Defect { suite, changes: changes.to_vec(), repair });
        self
    }

    fn restart(&mut self) {
        let names: Vec<String> = (0..self.lengths.len()).map(|it| it.to_string()).collect();
        let mut rates = self.machine.rates.clone();
        rates.lengths = names.iter().cloned().zip(self.lengths.clone()).collect();
        self.machine = Machine::new(self.options, &names, rates);
        self.bases = vec![self.base()];
        self.running.clear();
        let mut waiting = std::mem::take(&mut self.waiting);
        let is_held = |change: &usize| self.held.contains_key(change);
        waiting.retain(|change| !is_held(change) && !self.parents[*change].iter().any(is_held));
        self.admit(waiting);
    }

    fn admit(&mut self, changes: impl IntoIterator<Item = usize>) {
        let mut admitted = Vec::new();
        for change in changes {
            self.waiting.push(change);
            let is_urgent = self.urgent.contains(&change);
            admitted.push(Arrival {
                key: Key(change),
                parents: self.parents[change].iter().copied().map(Key).collect(),
                priority: if is_urgent { Priority::Urgent } else { Priority::Normal },
                lanes: self.guesses[change].iter().map(|suite| Lane(suite + 1)).collect(),
                rival: None,
                needs_partners: true,
            });
        }
        self.send(MachineEvent::Changed { admitted, withdrawn: Vec::new() });
    }

    fn base(&self) -> Tree {
        self.bases.last().unwrap().clone()
    }

    fn inputs(&self, suite: usize, tree: &Tree) -> Tree {
        tree.iter().copied().filter(|&change| self.affects[change].contains(&suite)).collect()
    }

    fn affected(&self, before: &Tree, after: &Tree) -> Vec<usize> {
        let differs = |&suite: &usize| self.inputs(suite, before) != self.inputs(suite, after);
        (0..self.lengths.len()).filter(differs).collect()
    }

    fn fails(&self, suite: Option<usize>, tree: &Tree) -> bool {
        self.defects.iter().any(|defect| {
            defect.suite == suite
                && defect.changes.iter().all(|change| tree.contains(change))
                && !defect.repair.is_some_and(|repair| tree.contains(&repair))
        })
    }

    fn tree_of(&self, trial: &Trial) -> Tree {
        let mut tree = self.bases[trial.landings].clone();
        for &Key(change) in &trial.plan {
            tree.insert(change);
            tree.extend(&self.parents[change]);
        }
        tree
    }

    /// The suites that `trial` has to run, since they have no stored pass.
    fn suites_of(&self, trial: &Trial) -> Vec<usize> {
        let tree = self.tree_of(trial);
        let mut suites = match trial.lane {
            _ if trial.stage < TrialStage::Suites => Vec::new(),
            Lane::WHOLE => self.affected(&self.bases[trial.landings], &tree),
            Lane(lane) => vec![lane - 1],
        };
        suites.retain(|&suite| {
            trial.purpose == Purpose::Base { rerun: Some(suite.to_string()) }
                || !self.passed.contains(&(suite, self.inputs(suite, &tree)))
        });
        suites
    }

    fn result_of(&mut self, trial: &Trial) -> TrialResult {
        let tree = self.tree_of(trial);
        let failure = |stage, check| {
            Some(TrialFailure { stage, kind: TrialFailureKind::Fails, check, tests: Vec::new() })
        };
        let mut result = TrialResult::default();
        if self.fails(None, &tree) {
            return TrialResult::at_once(failure(TrialStage::Guards, GUARD.to_owned()));
        }
        result.passed.push(GUARD.to_owned());
        for suite in self.suites_of(trial) {
            let inputs = self.inputs(suite, &tree);
            self.log.push((suite, trial.plan.iter().map(|key| key.0).collect()));
            self.late_runs +=
                usize::from(trial.lane == Lane::WHOLE && trial.purpose == Purpose::Line);
            result.seconds += self.lengths[suite];
            if self.fails(Some(suite), &inputs) || self.dice.f64() < self.flaky {
                result.failure = failure(TrialStage::Suites, suite.to_string());
                break;
            }
            result.passed.push(suite.to_string());
            self.passed.insert((suite, inputs));
        }
        result
    }

    fn send(&mut self, event: MachineEvent) {
        for action in self.machine.step(event) {
            match action {
                Action::Start(id, trial) => {
                    let length: f64 =
                        self.suites_of(&trial).iter().map(|&it| self.lengths[it]).sum();
                    self.running.push((id, trial, self.now + length));
                    let has_gate = self.running.iter().any(|(_, it, _)| it.lane == Lane::WHOLE);
                    assert!(self.running.len() <= self.options.jobs.get() + usize::from(has_gate));
                }
                Action::Stop(id) => self.running.retain(|(other, ..)| *other != id),
                Action::Land(plan) => self.land(plan),
                Action::Hold(Key(change), _) => assert_eq!(self.held.insert(change, None), None),
                Action::NamePartners(Key(change), with) => {
                    self.held.insert(change, Some(with.into_iter().map(|key| key.0).collect()));
                }
                Action::Pause => {}
            }
        }
    }

    fn land(&mut self, plan: Plan) {
        let mut before = self.base();
        let mut tree = self.base();
        for (step, &Key(change)) in plan.iter().enumerate() {
            assert!(self.parents[change].iter().all(|it| tree.contains(it)), "an orphan lands");
            assert!(tree.insert(change) && !self.held.contains_key(&change));
            if self.options.steps || step + 1 == plan.len() {
                assert!(!self.fails(None, &tree), "the guard fails on what lands");
                for suite in self.affected(&before, &tree) {
                    assert!(self.passed.contains(&(suite, self.inputs(suite, &tree))));
                }
                before = tree.clone();
            }
        }
        self.waiting.retain(|change| !tree.contains(change));
        self.landed.extend(plan.iter().map(|key| key.0));
        self.bases.push(tree);
        self.send(MachineEvent::Landed(plan));
    }

    /// Ends the run that is due first, unless that is after `time`.
    fn end_a_run(&mut self, time: f64) -> bool {
        let ends = self.running.iter().map(|(.., end)| *end).enumerate();
        let Some((index, end)) = ends.min_by(|a, b| a.1.total_cmp(&b.1)).filter(|it| it.1 <= time)
        else {
            return false;
        };
        let (id, trial, _) = self.running.remove(index);
        self.now = end;
        let result = self.result_of(&trial);
        self.send(MachineEvent::RunEnded(id, result));
        true
    }

    fn run_until(&mut self, time: f64) {
        let rests = (0..3_000).any(|_| !self.end_a_run(time));
        assert!(rests, "it does not come to rest: {:?} with {:?}", self.running, self.defects);
        self.now = if time.is_finite() { time } else { self.now };
    }

    fn queue_all(mut self) -> Self {
        self.admit(0..self.affects.len());
        self.run_until(f64::INFINITY);
        self
    }

    fn held(&self) -> Vec<(usize, Vec<usize>)> {
        self.held.iter().map(|(change, with)| (*change, with.clone().unwrap())).collect()
    }
}

#[test]
fn a_change_waits_only_for_those_with_which_it_shares_a_suite() {
    let mut world = Monorepo::new(4, &[10.0, 1.0], &[&[0], &[1], &[0, 1], &[1], &[]]);
    world.admit(0..5);
    world.run_until(5.0);
    assert_eq!(world.landed, [4, 1]);
    world.run_until(f64::INFINITY);
    assert_eq!(world.landed, [4, 1, 0, 2, 3]);
    assert_eq!(world.log.iter().filter(|(suite, _)| *suite == 0).count(), 1, "{:?}", world.log);
}

#[test]
fn a_change_does_not_wait_for_a_later_one_in_its_batch() {
    let mut world = Monorepo::new(2, &[1.0, 1.0], &[&[0], &[0, 1]]);
    // The second suite takes far longer than it has been measured to.
    world.lengths[1] = 100.0;
    world.admit(0..2);
    world.run_until(5.0);
    assert_eq!(world.landed, [0]);
}

#[test]
fn a_failure_is_traced_and_confirmed_by_its_own_suite_alone() {
    let affects: Vec<&[usize]> = (0..16).map(|change| [&[0][..], &[1]][change % 2]).collect();
    let world = Monorepo::new(1, &[1.0, 1.0], &affects).with(Some(0), &[2, 10], None).queue_all();
    assert_eq!((world.held(), world.landed.len()), (vec![(10, vec![2])], 15));
    assert_eq!(world.log.iter().filter(|(suite, _)| *suite == 1).count(), 1);
    assert!(world.log.iter().all(|(suite, plan)| plan.iter().all(|it| it % 2 == *suite)));
}

#[test]
fn suites_that_see_everything_take_one_run_each() {
    let world = Monorepo::new(2, &[1.0, 5.0, 2.0], &[&[0, 1, 2][..]; 20]).queue_all();
    assert_eq!((world.landed.len(), world.log.len()), (20, 3));
}

#[test]
fn a_red_suite_stops_only_the_changes_that_affect_it_until_one_repairs_it() {
    let affects: &[&[usize]] = &[&[0], &[0, 1], &[1], &[1], &[0]];
    let mut world = Monorepo::new(2, &[1.0, 1.0], affects).with(Some(0), &[], Some(4));
    world.admit(0..4);
    world.run_until(f64::INFINITY);
    assert_eq!((&world.landed[..], world.machine.red_checks()), (&[2, 3][..], vec!["0"]));
    let stopped = [(Key(0), Standing::BaseIsBroken), (Key(1), Standing::BaseIsBroken)];
    assert_eq!(world.machine.standings(), stopped);
    world.admit([4]);
    world.run_until(f64::INFINITY);
    assert_eq!((world.held(), world.landed), (vec![], vec![2, 3, 4, 0, 1]));
}

#[test]
fn a_repair_that_lacks_a_change_of_a_green_lane_is_tried_again_once_that_has_landed() {
    let world = Monorepo::new(4, &[1.0, 10.0], &[&[0], &[1], &[0, 1]]);
    let mut world = world.with(Some(0), &[], Some(2)).with(Some(1), &[2], Some(1));
    world.admit([0]);
    world.run_until(f64::INFINITY);
    assert!(world.machine.has_found_no_repair());
    world.admit([2]);
    world.run_until(f64::INFINITY);
    assert!(world.landed.is_empty() && !world.machine.has_found_no_repair());
    world.admit([1]);
    world.run_until(f64::INFINITY);
    assert_eq!(world.landed, [1, 2, 0]);
}

#[test]
fn a_change_that_affects_no_suite_waits_for_no_runner() {
    let mut world = Monorepo::new(1, &[10.0], &[&[0], &[]]);
    world.admit([0]);
    world.admit([1]);
    world.run_until(1.0);
    assert_eq!(world.landed, [1]);
}

#[test]
fn a_limit_on_batches_leaves_no_suite_to_the_whole_gate() {
    let mut world = Monorepo::new(2, &[1.0, 1.0], &[&[1], &[0], &[0, 1]]);
    world.options.batch = NonZeroUsize::new(2).unwrap();
    world.restart();
    let world = world.queue_all();
    assert_eq!((world.landed.len(), world.late_runs), (3, 0), "{:?}", world.log);
}

#[test]
fn a_guard_that_fails_only_on_two_lanes_together_holds_back_the_later_change() {
    let world = Monorepo::new(2, &[1.0, 1.0], &[&[0], &[1], &[1]]).with(None, &[0, 1], None);
    let world = world.queue_all();
    assert_eq!((world.held(), world.landed), (vec![(1, vec![0])], vec![0, 2]));
}

#[test]
fn a_suite_that_a_change_was_not_expected_to_affect_is_run_all_the_same() {
    let mut world = Monorepo::new(2, &[1.0, 1.0], &[&[0, 1], &[0]]).with(Some(1), &[0], None);
    world.guesses[0] = vec![0];
    let world = world.queue_all();
    assert_eq!((world.held(), world.landed), (vec![(0, vec![])], vec![1]));
}

#[test]
fn an_urgent_change_takes_the_runner_of_another_lane() {
    let mut world = Monorepo::new(1, &[10.0, 1.0], &[&[0], &[1]]);
    world.urgent.push(1);
    world.admit([0]);
    world.admit([1]);
    world.run_until(1.0);
    assert_eq!(world.landed, [1]);
}

#[test]
fn a_quick_suite_goes_first_but_a_slow_one_does_not_starve() {
    let affects: Vec<&[usize]> = (0..200).map(|it| if it == 1 { &[0][..] } else { &[1] }).collect();
    let mut world = Monorepo::new(1, &[10.0, 1.0], &affects);
    for change in 0..200 {
        world.admit([change]);
        world.run_until(change as f64 * 0.5);
    }
    let place = world.landed.iter().position(|&change| change == 1).unwrap();
    assert!((5..40).contains(&place), "{place}");
}

fn random_world(seed: u64, has_repairs: bool) -> Monorepo {
    let mut dice = Rng::with_seed(seed);
    let suites = dice.usize(1..6);
    let lengths = Vec::from_iter((0..suites).map(|_| dice.choice([0.1, 1.0, 1.1, 3.0]).unwrap()));
    let mut world = Monorepo::new(dice.usize(1..6), &lengths, &[]);
    for change in 0..20 {
        let count = dice.choice([0, 1, 1, 1, 1, 2, 2, 5]).unwrap();
        world.affects.push(dice.choose_multiple(0..suites, count));
        let mut parents = Vec::new();
        if change > 0 && dice.u8(..8) == 0 {
            let parent = dice.usize(..change);
            parents = [world.parents[parent].clone(), vec![parent]].concat();
        }
        world.parents.push(parents);
    }
    world.guesses = world.affects.clone();
    for _ in 0..dice.usize(..5) {
        let suite = (dice.u8(..5) > 0).then(|| dice.usize(..suites));
        let seen =
            (0..20).filter(|&it| suite.is_none_or(|suite| world.affects[it].contains(&suite)));
        let size = if has_repairs && dice.u8(..5) == 0 { 0 } else { dice.usize(1..3) };
        let repair = dice.choose_multiple(seen.clone(), 1).pop().filter(|_| has_repairs);
        let changes = dice.choose_multiple(seen, size);
        if changes.len() == size {
            world.defects.push(Defect { suite, changes, repair });
        }
    }
    world.options.steps = dice.u8(..5) == 0;
    world.restart();
    Monorepo { dice, ..world }
}

#[test]
fn with_steady_suites_every_change_lands_or_truly_fails_with_its_partners() {
    let mut late_runs = 0;
    let mut runs = 0;
    for seed in 0..300 {
        let mut world = random_world(seed, false);
        let mut base_at_arrival = Vec::new();
        for change in 0..20 {
            base_at_arrival.push(world.base());
            world.admit([change]);
            let pause = world.dice.f64() * (seed % 3) as f64;
            world.run_until(world.now + pause);
        }
        world.run_until(f64::INFINITY);
        let story = format!("seed {seed}: {:?}", world.defects);
        for (change, with) in world.held() {
            let all = with.iter().chain([&change]).chain(&base_at_arrival[change]);
            let tree: Tree =
                all.flat_map(|&it| [world.parents[it].clone(), vec![it]].concat()).collect();
            let fails = world.defects.iter().any(|defect| world.fails(defect.suite, &tree));
            assert!(fails, "{change} passes with {with:?}; {story}");
        }
        let is_behind = |(_, standing): &(Key, Standing)| matches!(standing, Standing::Behind(_));
        assert!(world.machine.standings().iter().all(is_behind), "{story}");
        if world.defects.iter().all(|defect| defect.suite.is_some()) {
            late_runs += world.late_runs;
            runs += world.log.len();
        }
    }
    assert!(runs > 2_500 && late_runs == 0, "{late_runs} of {runs} runs held up every lane");
}

/// The world itself asserts that each suite that a landing affects has passed on its inputs there.
#[test]
fn whatever_happens_only_tested_inputs_land_and_it_comes_to_rest() {
    let mut landed = 0;
    let mut held = 0;
    for seed in 0..600 {
        let mut world = random_world(seed, true);
        world.flaky = world.dice.choice([0.0, 0.05, 0.3]).unwrap();
        if seed % 4 == 0 {
            world.options.batch = world.dice.usize(1..4).try_into().unwrap();
            world.restart();
        }
        for change in 0..20 {
            if world.dice.u8(..10) == 0 {
                world.guesses[change].pop();
            }
            if world.parents[change].is_empty() && world.dice.u8(..12) == 0 {
                world.urgent.push(change);
            }
            let is_here = |it: &usize| world.waiting.contains(it) || world.landed.contains(it);
            if world.parents[change].iter().all(is_here) {
                world.admit([change]);
            }
            match world.dice.u8(..12) {
                0 => world.restart(),
                1 => world.send(MachineEvent::Tick),
                2..8 => world.run_until(world.now + 0.7),
                _ => {}
            }
        }
        world.run_until(f64::INFINITY);
        let standings = world.machine.standings();
        let is_stuck =
            |(_, it): &(Key, Standing)| matches!(it, Standing::InLine | Standing::Suspected);
        assert!(!standings.iter().any(is_stuck), "seed {seed}: {standings:?}");
        landed += world.landed.len();
        held += world.held.len();
    }
    assert!(landed > 8_000 && held > 200, "{landed} landed, {held} held");
}
