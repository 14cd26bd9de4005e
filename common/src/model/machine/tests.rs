//! Drives the machine in a simulated world: an example of each rule, then the number of runs, then the
//! guarantees under random arrivals, withdrawals, flakes, moving bases and restarts.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::ops::Range;

use fastrand::Rng;

use super::*;

const FAILS: (TrialStage, TrialFailureKind) = (TrialStage::Suites, TrialFailureKind::Fails);
const HANGS: (TrialStage, TrialFailureKind) = (TrialStage::Suites, TrialFailureKind::Unmeasured);
const GUARD_FAILS: (TrialStage, TrialFailureKind) = (TrialStage::Guards, TrialFailureKind::Fails);
const CONFLICTS: (TrialStage, TrialFailureKind) =
    (TrialStage::Merge, TrialFailureKind::Conflict(Key(0)));
const REFUSED: (TrialStage, TrialFailureKind) = (TrialStage::Push, TrialFailureKind::Refused);

/// A tree is the changes that it holds.
type Tree = BTreeSet<usize>;

/// A failure of each tree that holds all of `changes`, unless it holds `repair` too.
#[derive(Clone, Debug)]
struct Defect {
    failure: (TrialStage, TrialFailureKind),
    changes: Vec<usize>,
    repair: Option<usize>,
}

/// A remote, a suite and a driver. It asserts that the machine asks for nothing unsafe.
struct World {
    machine: Machine,
    options: Options,
    defects: Vec<Defect>,
    /// Each pair is a child and its parent.
    stacked: Vec<(usize, usize)>,
    flaky: f64,
    /// Each failing run names another test.
    do_tests_vary: bool,
    /// The suite fails in these of its runs, whatever the tree.
    outage: Range<usize>,
    dice: Rng,
    waiting: Vec<usize>,
    /// The base after each of this machine's landings.
    bases: Vec<Tree>,
    passed: BTreeSet<Tree>,
    running: Vec<(RunId, TrialResult)>,
    suite_runs: usize,
    landed: Vec<usize>,
    landings: Vec<usize>,
    held: BTreeMap<usize, Option<Vec<usize>>>,
    is_paused: bool,
}

impl World {
    fn new(jobs: usize, steps: bool) -> Self {
        let options = Options { steps, jobs: jobs.try_into().unwrap(), batch: NonZeroUsize::MAX };
        Self {
            machine: Machine::new(options, &[], Rates::default()),
            options,
            defects: Vec::new(),
            stacked: Vec::new(),
            flaky: 0.0,
            do_tests_vary: false,
            outage: 0..0,
            dice: Rng::with_seed(0),
            waiting: Vec::new(),
            bases: vec![Tree::new()],
            passed: BTreeSet::new(),
            running: Vec::new(),
            suite_runs: 0,
            landed: Vec::new(),
            landings: Vec::new(),
            held: BTreeMap::new(),
            is_paused: false,
        }
    }

    fn with(mut self, failure: (TrialStage, TrialFailureKind), changes: &[usize]) -> Self {
        self.defects.push(Defect { failure, changes: changes.to_vec(), repair: None });
        self
    }

    fn repaired_by(mut self, repair: usize) -> Self {
        self.defects.last_mut().unwrap().repair = Some(repair);
        self
    }

    /// Queues so many changes at once, and runs until the machine rests.
    fn queue(mut self, changes: usize) -> Self {
        self.admit((0..changes).collect());
        self.settle();
        self
    }

    fn parents(&self, change: usize) -> Vec<usize> {
        let direct = self.stacked.iter().filter(|(child, _)| *child == change);
        direct.flat_map(|&(_, parent)| [self.parents(parent), vec![parent]].concat()).collect()
    }

    fn admit(&mut self, changes: Vec<usize>) {
        let arrival = |&change: &usize| Arrival {
            needs_partners: true,
            key: Key(change),
            parents: self.parents(change).into_iter().map(Key).collect(),
            priority: Priority::Normal,
            lanes: Vec::new(),
            rival: None,
        };
        let admitted = changes.iter().map(arrival).collect();
        self.waiting.extend(changes);
        self.send(MachineEvent::Changed { admitted, withdrawn: Vec::new() });
    }

    /// Withdraws a change, and those that contain it.
    fn withdraw(&mut self, change: usize) {
        let is_out = |other: &usize| *other == change || self.parents(*other).contains(&change);
        let (out, rest): (Vec<usize>, _) = self.waiting.iter().copied().partition(is_out);
        self.waiting = rest;
        self.send(MachineEvent::Changed {
            admitted: vec![],
            withdrawn: out.into_iter().map(Key).collect(),
        });
    }

    /// Starts a new machine, as after a crash, or after somebody has pushed `pushed` to the base.
    fn restart(&mut self, pushed: Option<usize>) {
        let base = self.base().into_iter().chain(pushed).collect();
        self.bases = vec![base];
        self.running = Vec::new();
        self.machine = Machine::new(self.options, &[], self.machine.rates.clone());
        let mut waiting = std::mem::take(&mut self.waiting);
        let is_held = |change: &usize| self.held.contains_key(change);
        waiting.retain(|change| !is_held(change) && !self.parents(*change).iter().any(is_held));
        self.admit(waiting);
    }

    fn base(&self) -> Tree {
        self.bases.last().unwrap().clone()
    }

    fn defect_of(&self, tree: &Tree, stage: TrialStage) -> Option<TrialFailureKind> {
        let affects = |defect: &&Defect| {
            defect.failure.0 == stage
                && defect.changes.iter().all(|change| tree.contains(change))
                && !defect.repair.is_some_and(|repair| tree.contains(&repair))
        };
        self.defects.iter().find(affects).map(|defect| defect.failure.1)
    }

    fn is_good(&self, tree: &Tree) -> bool {
        let stages = [TrialStage::Merge, TrialStage::Guards, TrialStage::Suites, TrialStage::Push];
        stages.into_iter().all(|stage| self.defect_of(tree, stage).is_none())
    }

    fn run(&mut self, Trial { landings, plan, stage: last, purpose, .. }: &Trial) -> TrialResult {
        let mut tree = self.bases[*landings].clone();
        let mut result = TrialResult::default();
        for &Key(change) in plan {
            assert!(self.parents(change).iter().all(|it| tree.contains(it)), "an orphan: {plan:?}");
            assert!(tree.insert(change), "{change} is in the base already");
            if self.defect_of(&tree, TrialStage::Merge).is_some() {
                return TrialResult {
                    failure: Some(TrialFailure::conflict(Key(change))),
                    ..result
                };
            }
        }
        for (stage, check) in [(TrialStage::Guards, "lint"), (TrialStage::Suites, "tests")] {
            let must_run = *purpose == Purpose::Base { rerun: Some(check.to_owned()) };
            if stage > *last || (self.passed.contains(&tree) && !must_run) {
                continue;
            }
            let mut kind = self.defect_of(&tree, stage);
            if stage == TrialStage::Suites {
                let is_unlucky =
                    self.outage.contains(&self.suite_runs) || self.dice.f64() < self.flaky;
                if is_unlucky && kind.is_none() {
                    kind = Some(TrialFailureKind::Fails);
                }
                self.suite_runs += 1;
            }
            if let Some(kind) = kind {
                let tests =
                    if self.do_tests_vary { vec![self.suite_runs.to_string()] } else { Vec::new() };
                let failure = TrialFailure { stage, kind, check: check.to_owned(), tests };
                return TrialResult { failure: Some(failure), ..result };
            }
            result.passed.push(check.to_owned());
            if stage == TrialStage::Suites {
                self.passed.insert(tree.clone());
            }
        }
        result
    }

    fn send(&mut self, event: MachineEvent) {
        for action in self.machine.step(event) {
            match action {
                Action::Start(id, trial) => {
                    let result = self.run(&trial);
                    self.running.push((id, result));
                    assert!(self.running.len() <= self.options.jobs.get());
                }
                Action::Stop(id) => self.running.retain(|(other, _)| *other != id),
                Action::Land(plan) => self.land(plan),
                Action::Hold(Key(change), _) => assert_eq!(self.held.insert(change, None), None),
                Action::Pause => self.is_paused = true,
                Action::NamePartners(Key(change), with) => {
                    self.held.insert(change, Some(with.into_iter().map(|key| key.0).collect()));
                }
            }
        }
    }

    fn land(&mut self, plan: Plan) {
        let mut tree = self.base();
        for &Key(change) in &plan {
            assert!(self.waiting.contains(&change) && !self.held.contains_key(&change));
            assert!(tree.insert(change), "{change} lands twice");
            assert!(!self.options.steps || self.passed.contains(&tree), "a step was not tested");
        }
        assert!(self.passed.contains(&tree), "an untested tree lands");
        assert!(plan.len() <= self.options.batch.get());
        if self.defect_of(&tree, TrialStage::Push).is_some() {
            return self.send(MachineEvent::Refused(plan));
        }
        self.waiting.retain(|change| !tree.contains(change));
        self.landed.extend(plan.iter().map(|key| key.0));
        self.landings.push(self.suite_runs);
        self.bases.push(tree);
        self.send(MachineEvent::Landed(plan));
    }

    /// Ends one of the runs under way, and tells whether there was any.
    fn end_a_run(&mut self) -> bool {
        if self.running.is_empty() {
            return false;
        }
        let (id, result) = self.running.remove(self.dice.usize(..self.running.len()));
        self.send(MachineEvent::RunEnded(id, result));
        true
    }

    fn settle(&mut self) {
        let rests = (0..1_000).any(|_| !self.end_a_run());
        let trials: Vec<&Trial> = self.machine.runs.values().map(|run| &run.trial).collect();
        assert!(rests, "it does not come to rest: {trials:?} with {:?}", self.defects);
        assert!(self.machine.is_at_rest() && !self.machine.is_naming_partners());
    }

    fn held(&self) -> Vec<(usize, Vec<usize>)> {
        self.held.iter().map(|(change, with)| (*change, with.clone().unwrap())).collect()
    }

    fn standings(&self) -> Vec<Standing> {
        self.machine.standings().into_iter().map(|(_, standing)| standing).collect()
    }
}

fn serial() -> World {
    World::new(1, false)
}

#[test]
fn a_flake_in_any_one_run_holds_nobody_back() {
    for (changes, run) in [1, 2, 8].into_iter().flat_map(|it| (0..10).map(move |run| (it, run))) {
        for bad in [None, Some(0), Some(changes - 1)] {
            let world = bad.into_iter().fold(serial(), |world, bad| world.with(FAILS, &[bad]));
            let world = World { outage: run..run + 1, ..world }.queue(changes);
            assert_eq!(Vec::from_iter(world.held.keys().copied()), Vec::from_iter(bad), "{run}");
            assert_eq!(world.landed.len(), changes - world.held.len());
        }
    }
}

#[test]
fn an_outage_of_any_length_blames_nobody() {
    for (jobs, length) in [1, 4].into_iter().flat_map(|it| (1..60).map(move |run| (it, run))) {
        let mut world = World { outage: 1..1 + length, ..World::new(jobs, false) }.queue(1);
        world.admit((1..9).collect());
        for _ in 0..2_000 {
            world.settle();
            world.send(MachineEvent::Tick);
        }
        assert_eq!((world.held(), world.landed.len()), (vec![], 9), "{length}");
    }
}

#[test]
fn two_flakes_do_not_hold_back_a_change_that_needs_what_has_landed() {
    let mut world = serial().with(FAILS, &[2]).repaired_by(1).queue(1);
    world.outage = 1..2;
    world.admit(vec![1, 2]);
    world.outage = 3..4;
    world.settle();
    assert_eq!((world.held(), world.landed, world.suite_runs), (vec![], vec![0, 1, 2], 5));
}

#[test]
fn a_change_that_breaks_another_test_in_each_run_is_held_back() {
    for bad in [&[0][..], &[5], &[2, 5]] {
        let world = World { do_tests_vary: true, ..serial() }.with(FAILS, bad).queue(8);
        let (last, with) = bad.split_last().unwrap();
        assert_eq!((world.held(), world.landed.len()), (vec![(*last, with.to_vec())], 7));
    }
}

#[test]
fn a_broken_base_is_tried_again_at_growing_intervals() {
    let mut world = serial().with(FAILS, &[]).queue(4);
    assert_eq!((world.held(), world.standings()), (vec![], vec![Standing::BaseIsBroken; 4]));
    let before = world.suite_runs;
    for _ in 0..100 {
        world.send(MachineEvent::Tick);
        world.settle();
    }
    assert_eq!(world.suite_runs - before, 8);
}

#[test]
fn an_unmeasured_base_is_known_after_two_runs() {
    let world = serial().with(HANGS, &[]).queue(32);
    assert_eq!((world.suite_runs, world.standings()), (2, vec![Standing::BaseIsBroken; 32]));
}

#[test]
fn a_repair_lands_and_a_bad_change_does_not_wherever_they_stand() {
    for base in [FAILS, HANGS, GUARD_FAILS] {
        for (repair, bad) in (0..8).flat_map(|repair| (0..8).map(move |bad| (repair, bad))) {
            if repair == bad {
                continue;
            }
            for steps in [false, true] {
                let world = World::new(1, steps).with(base, &[]).repaired_by(repair);
                let world = world.with(FAILS, &[bad]);
                let world =
                    World { defects: world.defects.iter().rev().cloned().collect(), ..world };
                let world = world.queue(8);
                let story = format!("{base:?}, repair {repair}, bad {bad}, steps {steps}");
                assert_eq!(Vec::from_iter(world.held.keys()), [&bad], "{story}");
                assert_eq!(world.landed.len(), 7, "{story}");
            }
        }
    }
}

#[test]
fn a_red_base_does_not_hide_the_partner() {
    let world = serial().with(FAILS, &[]).repaired_by(7).with(FAILS, &[2, 4]).queue(8);
    assert_eq!(world.held(), [(4, vec![2])]);
}

#[test]
fn a_change_lands_if_its_partner_is_held_back() {
    for failure in [CONFLICTS, GUARD_FAILS, FAILS] {
        let world =
            serial().with(FAILS, &[0]).with(failure, &[0, 1]).with(failure, &[1, 2]).queue(4);
        assert_eq!((world.held(), world.landed), (vec![(0, vec![]), (2, vec![1])], vec![1, 3]));
    }
}

#[test]
fn parents_are_no_partners_and_children_wait() {
    let world = World { stacked: vec![(1, 0), (4, 3), (5, 4), (6, 5)], ..serial() };
    let world = world.with(FAILS, &[1, 3, 4]).queue(7);
    assert_eq!(world.held(), [(4, vec![1])]);
    assert_eq!(world.standings(), [Standing::Behind(Key(4)); 2]);
}

#[test]
fn a_later_repair_is_enough_only_without_steps() {
    let landed = |steps| World::new(1, steps).with(FAILS, &[1]).repaired_by(2).queue(3).landed;
    assert_eq!(landed(false), [0, 1, 2]);
    assert!(!landed(true).starts_with(&[0, 1]));
}

#[test]
fn the_first_half_lands_while_the_culprit_is_sought_in_the_second() {
    let world = serial().with(FAILS, &[28]).queue(32);
    assert!(world.landings[0] == 2 && world.bases[1].len() >= 12, "{:?}", world.bases);
}

#[test]
fn an_urgent_change_stops_the_run_and_its_rivals_are_held_back() {
    let mut world = serial().with(CONFLICTS, &[0, 2]).with(FAILS, &[1, 2]);
    world.admit(vec![0, 1]);
    world.waiting.push(2);
    let urgent = Arrival {
        key: Key(2),
        parents: vec![],
        priority: Priority::Urgent,
        lanes: Vec::new(),
        rival: None,
        needs_partners: true,
    };
    world.send(MachineEvent::Changed { admitted: vec![urgent], withdrawn: vec![] });
    world.settle();
    assert_eq!((world.held(), world.landed), (vec![(0, vec![2]), (1, vec![2])], vec![2]));
}

#[test]
fn naming_partners_gives_way_to_an_arrival() {
    let mut world = serial().with(FAILS, &[1, 6]);
    world.admit((0..8).collect());
    while world.held.is_empty() || world.landed.len() < 7 {
        assert!(world.end_a_run());
    }
    assert!(world.machine.is_naming_partners() && world.running.len() == 1);
    world.admit(vec![8]);
    world.end_a_run();
    assert_eq!((world.landed.last(), &world.held[&6]), (Some(&8), &None));
    world.settle();
    assert_eq!(world.held(), [(6, vec![1])]);
}

#[test]
fn a_search_for_partners_that_was_stopped_waits_until_nothing_else_runs() {
    let mut world = World::new(4, true).with(FAILS, &[1, 6]);
    world.admit((0..8).collect());
    while world.held.is_empty() || world.landed.len() < 7 {
        assert!(world.end_a_run());
    }
    let is_naming = |world: &World| {
        world.machine.runs.values().any(|run| matches!(run.trial.purpose, Purpose::Partners(_)))
    };
    assert!(is_naming(&world));
    world.admit((8..12).collect());
    while world.landed.len() < 11 {
        assert!(!is_naming(&world));
        let (id, result) = world.running.remove(0);
        world.send(MachineEvent::RunEnded(id, result));
    }
    world.settle();
    assert_eq!(world.held(), [(6, vec![1])]);
}

#[test]
fn naming_partners_stops_when_the_held_change_is_withdrawn() {
    let mut world = serial().with(FAILS, &[1, 6]);
    world.admit((0..8).collect());
    while world.held.is_empty() || world.landed.len() < 7 {
        assert!(world.end_a_run());
    }
    assert_eq!(world.running.len(), 1);
    world.withdraw(6);
    assert!(world.running.is_empty() && !world.machine.is_naming_partners());
}

#[test]
fn a_refused_change_is_held_back_alone_unless_every_push_is_refused() {
    for refused in 0..3 {
        let world = serial().with(REFUSED, &[refused]).queue(3);
        assert_eq!((world.held(), world.landed.len()), (vec![(refused, vec![])], 2));
    }
    let mut world = serial().with(REFUSED, &[]).queue(3);
    assert_eq!((world.held(), world.standings()), (vec![], vec![Standing::Refused; 3]));
    world.defects.clear();
    world.send(MachineEvent::Tick);
    world.settle();
    assert_eq!((world.held(), world.landed.len()), (vec![], 3));
}

#[test]
fn good_changes_take_one_run_or_one_for_each_batch() {
    for jobs in [1, 4] {
        let world = World::new(jobs, false).queue(32);
        assert_eq!((world.landed.len(), world.suite_runs), (32, 1));
    }
    let options = Options { batch: 10.try_into().unwrap(), ..serial().options };
    let world =
        World { machine: Machine::new(options, &[], Rates::default()), options, ..serial() };
    assert_eq!(world.queue(32).landings, [1, 2, 3, 4]);
}

#[test]
fn one_bad_change_of_32_takes_at_most_11_runs_wherever_it_stands() {
    for failure in [FAILS, HANGS] {
        for bad in 0..32 {
            let world = serial().with(failure, &[bad]).queue(32);
            assert!(world.suite_runs <= 11, "{failure:?} at {bad}: {}", world.suite_runs);
            assert_eq!((world.held(), world.landed.len()), (vec![(bad, vec![])], 31));
        }
    }
}

#[test]
fn a_bad_pair_of_32_takes_at_most_18_runs_wherever_it_stands() {
    for (earlier, later) in (0..32).flat_map(|later| (0..later).map(move |it| (it, later))) {
        let world = serial().with(FAILS, &[earlier, later]).queue(32);
        assert!(world.suite_runs <= 18, "{earlier}, {later}: {}", world.suite_runs);
        assert_eq!((world.held(), world.landed.len()), (vec![(later, vec![earlier])], 31));
    }
}

#[test]
fn conflicts_and_guard_failures_cost_no_suite_run() {
    let world = serial().with(CONFLICTS, &[3, 9]).with(GUARD_FAILS, &[5, 20]);
    let world = world.with(GUARD_FAILS, &[1]).with(CONFLICTS, &[30]).queue(32);
    assert_eq!(world.held(), [(1, vec![]), (9, vec![3]), (20, vec![5]), (30, vec![])]);
    assert_eq!((world.suite_runs, world.landed.len()), (1, 28));
}

#[test]
fn one_flake_in_twenty_runs_seldom_holds_a_good_change_back() {
    let mut good_held = 0;
    for seed in 0..100 {
        let world = World { flaky: 0.05, dice: Rng::with_seed(seed), ..World::new(3, false) };
        let mut world = (5..100).step_by(20).fold(world, |world, bad| world.with(FAILS, &[bad]));
        for first in (0..100).step_by(4) {
            world.admit((first..first + 4).collect());
            world.settle();
        }
        assert!(world.landed.iter().all(|change| change % 20 != 5));
        good_held += world.held.keys().filter(|change| *change % 20 != 5).count();
    }
    assert!(good_held <= 3, "{good_held} of 9,500");
}

fn random_world(seed: u64, changes: usize, has_repairs: bool) -> World {
    let mut dice = Rng::with_seed(seed);
    let mut world = World::new(dice.usize(1..5), dice.u8(..4) == 0);
    for child in 1..changes {
        while dice.u8(..6) == 0 {
            world.stacked.push((child, dice.usize(..child)));
        }
    }
    for _ in 0..dice.usize(..7) {
        let failures = [FAILS, FAILS, FAILS, HANGS, GUARD_FAILS, CONFLICTS, CONFLICTS];
        let failure = dice.choice(failures).unwrap();
        let is_in_base = has_repairs && failure != CONFLICTS && dice.u8(..12) == 0;
        let size = if is_in_base { 0 } else { dice.choice([1, 1, 2, 2, 3]).unwrap() };
        let is_repaired = has_repairs && failure != CONFLICTS && dice.bool();
        let repair = is_repaired.then(|| dice.usize(..changes));
        let changes = dice.choose_multiple(0..changes, size);
        world.defects.push(Defect { failure, changes, repair });
    }
    World { dice, ..world }
}

#[test]
fn with_a_steady_suite_what_is_held_back_truly_fails_with_its_partners() {
    for seed in 0..3_000 {
        let changes = 1 + seed as usize % 14;
        let world = random_world(seed, changes, false).queue(changes);
        let story = format!("seed {seed}: {:?}", world.defects);
        assert!(world.is_good(&world.base()), "{story}");
        for (change, with) in world.held() {
            let tree = |changes: &[usize]| -> Tree {
                let all = changes.iter().chain([&change]);
                all.flat_map(|&it| [world.parents(it), vec![it]].concat()).collect()
            };
            assert!(with.iter().all(|partner| world.landed.contains(partner)), "{story}");
            assert!(!world.is_good(&tree(&with)), "{change} passes with {with:?}; {story}");
        }
        let is_behind = |standing: &Standing| matches!(standing, Standing::Behind(_));
        assert!(world.standings().iter().all(is_behind), "{story}");
        assert_eq!(world.landed.len() + world.held.len() + world.standings().len(), changes);
    }
}

/// The world itself asserts that each tip has passed as that tree, and that nothing lands twice.
#[test]
fn whatever_happens_only_tested_trees_land_and_it_comes_to_rest() {
    let mut landed = 0;
    let mut held = 0;
    for seed in 0..3_000 {
        let mut world = random_world(seed, 20, true);
        world.flaky = world.dice.choice([0.0, 0.05, 0.3]).unwrap();
        world.do_tests_vary = seed % 2 == 0;
        if world.dice.u8(..4) == 0 {
            let refused = world.dice.usize(..20);
            world = world.with(REFUSED, &[refused]);
        }
        let mut arrived = 0;
        while arrived < 20 {
            match world.dice.u8(..20) {
                0..6 => {
                    let is_here =
                        |it: &usize| world.waiting.contains(it) || world.landed.contains(it);
                    if world.parents(arrived).iter().all(is_here) {
                        world.admit(vec![arrived]);
                    }
                    arrived += 1;
                }
                6 if !world.waiting.is_empty() => {
                    let index = world.dice.usize(..world.waiting.len());
                    world.withdraw(world.waiting[index]);
                }
                7 => world.restart(None),
                8 => world.restart(Some(100 + arrived)),
                9 => world.send(MachineEvent::Tick),
                _ => _ = world.end_a_run(),
            }
        }
        world.settle();
        let is_stuck = |it: &Standing| {
            matches!(it, Standing::InLine | Standing::Suspected | Standing::Conflicts)
        };
        assert!(!world.standings().iter().any(is_stuck), "seed {seed}: {:?}", world.standings());
        landed += world.landed.len();
        held += world.held.len();
    }
    assert!(landed > 30_000 && held > 1_000, "{landed} landed, {held} held");
}

#[test]
fn two_repairs_that_arrive_apart_land_together() {
    for bad in [None, Some(0)] {
        let world = serial().with(FAILS, &[]).repaired_by(2).with(FAILS, &[]).repaired_by(3);
        let mut world =
            bad.into_iter().fold(world, |world, bad| world.with(FAILS, &[bad])).queue(3);
        assert_eq!(world.standings(), [Standing::BaseIsBroken; 3]);
        world.admit(vec![3]);
        world.settle();
        assert_eq!(world.landed.len(), 4 - world.held.len());
        assert_eq!(Vec::from_iter(world.held.keys().copied()), Vec::from_iter(bad));
    }
}

#[test]
fn the_repair_of_a_base_that_hangs_is_found_beside_a_change_that_hangs() {
    let mut world = serial().with(HANGS, &[]).repaired_by(1).with(HANGS, &[0]).queue(2);
    world.send(MachineEvent::Tick);
    world.settle();
    assert_eq!((world.held(), world.landed), (vec![(0, vec![])], vec![1]));
}

#[test]
fn a_timeout_is_no_evidence_of_a_failure() {
    let rates = Rates::default();
    let seen = |kind: TrialFailureKind, plan: Plan, ended: u64| {
        let failure =
            TrialFailure { stage: TrialStage::Suites, kind, check: "tests".into(), tests: vec![] };
        let failure = Some(failure);
        let pass_before = Some(ended - 1);
        Observation {
            run: RunId(ended),
            landings: 0,
            lane: Lane::WHOLE,
            plan,
            stage: TrialStage::Suites,
            failure,
            ended,
            pass_before,
        }
    };
    let timeout = seen(TrialFailureKind::Unmeasured, vec![Key(0)], 1);
    let mut suspicion = Suspicion::new(
        &timeout,
        (Lane::WHOLE, timeout.failure.as_ref().unwrap()),
        [&timeout].into_iter(),
        1e-5,
        true,
    );
    suspicion.add(&seen(TrialFailureKind::Fails, vec![Key(0)], 3), Lane::WHOLE, &rates);
    assert!(suspicion.need(Some(4), |_| true) == Some(Need::Failure));
    for ended in [5, 6] {
        suspicion.add(&seen(TrialFailureKind::Fails, vec![Key(0)], ended), Lane::WHOLE, &rates);
    }
    assert!(suspicion.need(Some(4), |_| true).is_none());
}

#[test]
fn changes_of_different_priorities_are_never_tested_together() {
    let mut world = World::new(4, false);
    let priorities = [Priority::Retry, Priority::Normal, Priority::Normal, Priority::Urgent];
    let arrival = |(key, priority)| Arrival {
        key: Key(key),
        parents: vec![],
        priority,
        lanes: Vec::new(),
        rival: None,
        needs_partners: true,
    };
    world.waiting = vec![0, 1, 2, 3];
    let admitted = priorities.into_iter().enumerate().map(arrival).collect();
    world.send(MachineEvent::Changed { admitted, withdrawn: vec![] });
    world.settle();
    assert_eq!((world.landed, world.landings), (vec![3, 1, 2, 0], vec![1, 2, 3]));
}

#[test]
fn a_base_that_somebody_has_moved_is_measured_when_idle_and_pauses_nothing() {
    for (mut world, is_red) in [(serial(), false), (serial().with(FAILS, &[]), true)] {
        world.machine.doubt_base(BaseDoubt::Moved);
        let world = world.queue(0);
        assert_eq!((world.machine.red.is_red(), world.is_paused), (is_red, false));
    }
}

#[test]
fn a_base_in_doubt_pauses_the_queue_only_if_it_is_red_and_nothing_repairs_it() {
    for (world, is_paused) in [
        (serial(), false),
        (serial().with(FAILS, &[]), true),
        (serial().with(FAILS, &[]).repaired_by(1), false),
    ] {
        let mut world = world;
        world.machine.doubt_base(BaseDoubt::HalfLanded);
        assert_eq!(world.queue(2).is_paused, is_paused);
    }
}
