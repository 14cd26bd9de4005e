//! How many suite runs a search takes.

use super::world::*;

fn all_but(changes: usize, held: usize) -> Vec<usize> {
    (0..changes).filter(|&change| change != held).collect()
}

#[test]
fn good_changes_take_one_run() {
    for jobs in [1, 4] {
        let searched = World::of(32).search_with(jobs, false);
        assert_eq!(searched.found.plan.len(), 32);
        assert_eq!(searched.suite_runs, [searched.found.plan]);
    }
}

#[test]
fn one_bad_change_of_32_takes_at_most_9_runs_wherever_it_stands() {
    for setback in [FAILS, HANGS] {
        for bad in 0..32 {
            let searched = World::of(32).flaw(setback, &[bad]).search();
            assert_eq!(searched.suite_runs[0].len(), 32);
            assert!(searched.suite_runs.len() <= 9, "{:?}", searched.suite_runs);
            assert_eq!(searched.found.plan, all_but(32, bad));
            assert_eq!(searched.blame(bad).plan, [bad]);
            assert!(searched.blame(bad).with.is_empty());
        }
    }
}

#[test]
fn a_bad_pair_of_32_takes_at_most_15_runs_wherever_it_stands() {
    for later in 0..32 {
        for earlier in 0..later {
            let searched = World::of(32).flaw(FAILS, &[earlier, later]).search();
            assert!(searched.suite_runs.len() <= 15, "{:?}", searched.suite_runs);
            assert_eq!(searched.found.plan, all_but(32, later));
            assert_eq!(searched.blame(later).with, [earlier]);
        }
    }
}

#[test]
fn four_jobs_find_one_bad_change_of_32_in_at_most_7_rounds() {
    for bad in 0..32 {
        let searched = World::of(32).flaw(FAILS, &[bad]).search_with(4, false);
        assert!(searched.suite_rounds <= 7, "{:?}", searched.suite_runs);
    }
}

#[test]
fn conflicts_and_guard_failures_cost_no_suite_run() {
    let world = World::of(32).flaw(CONFLICTS, &[3, 9]).flaw(GUARD_FAILS, &[5, 20]);
    let world = world.flaw(GUARD_FAILS, &[1]).flaw(CONFLICTS, &[30]);
    let searched = world.search();
    assert_eq!((searched.suite_runs.len(), searched.found.plan.len()), (1, 28));

    let searched = world.flaw(FAILS, &[14]).search();
    assert!(searched.suite_runs.len() <= 9);
    assert_eq!(searched.found.plan.len(), 27);
    assert_eq!((searched.blame(20).setback, searched.blame(14).setback), (GUARD_FAILS, FAILS));
}

/// One at a time takes a run per change, and another per culprit to learn that it fails alone.
#[test]
fn many_bad_changes_cost_little_more_than_one_at_a_time_at_worst() {
    for (bad, most_runs) in [(6, 55), (18, 110), (60, 120 + 60 + 20), (110, 120 + 110 + 20)] {
        for seed in 0..20 {
            let chosen = fastrand::Rng::with_seed(seed).choose_multiple(0..120, bad);
            let world = chosen.iter().fold(World::of(120), |world, &it| world.flaw(FAILS, &[it]));
            let searched = world.search();
            assert_eq!(searched.found.plan.len(), 120 - bad);
            assert!(searched.suite_runs.len() <= most_runs, "{bad}: {}", searched.suite_runs.len());
        }
    }
}

/// A flaky run looks like this too: no smaller plan repeats it.
#[test]
fn a_failure_that_needs_every_change_costs_about_a_run_for_each() {
    let everyone: Vec<usize> = (0..64).collect();
    let searched = World::of(64).flaw(FAILS, &everyone).search();
    assert_eq!(searched.blame(63).with, everyone[..63]);
    assert!(searched.suite_runs.len() <= 96, "{}", searched.suite_runs.len());
}
