//! How often each check, and each of its tests, fails on a tree that is good.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A check with no history is taken to flake once in twenty runs. The guess weighs as much as this
/// many runs, so it soon gives way to what is measured.
const GUESSED_RUNS: f64 = 4.0;
const GUESSED_FLAKES: f64 = 0.2;
/// At this many runs the counts are halved, so that the rates follow the suite as it is now.
const MAX_RUNS: u32 = 2_000;
const MAX_TESTS: usize = 1_000;

/// Maps the name of each check to its counts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Flakiness(BTreeMap<String, FlakeCounts>);

/// The runs of one check on good trees.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct FlakeCounts {
    runs: u32,
    /// How many of those runs failed.
    flakes: u32,
    /// Maps a test's id to the number of those runs that it failed in.
    tests: BTreeMap<String, u32>,
}

/// A check that has both failed and passed on one tree.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct FlakyCheck {
    pub name: String,
    /// Its recent runs on trees that pass.
    pub runs: u32,
    /// How many of them failed, and their share.
    pub flakes: u32,
    pub rate: f64,
    /// The tests that did so, the worst first.
    pub tests: Vec<FlakyTest>,
}

/// A test that has both failed and passed on one tree.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct FlakyTest {
    pub id: String,
    pub flakes: u32,
    pub rate: f64,
}

impl Flakiness {
    pub fn add_pass(&mut self, check: &str) {
        let counts = self.0.entry(check.to_owned()).or_default();
        counts.runs += 1;
        if counts.runs >= MAX_RUNS {
            counts.runs /= 2;
            counts.flakes /= 2;
            for flakes in counts.tests.values_mut() {
                *flakes /= 2;
            }
            counts.tests.retain(|_, flakes| *flakes > 0);
        }
    }

    /// Counts a run that failed in `tests`, on a tree that has proved good.
    pub fn add_flake(&mut self, check: &str, tests: &[String]) {
        let counts = self.0.entry(check.to_owned()).or_default();
        counts.runs += 1;
        counts.flakes += 1;
        for test in tests {
            if counts.tests.len() < MAX_TESTS || counts.tests.contains_key(test) {
                *counts.tests.entry(test.clone()).or_default() += 1;
            }
        }
    }

    /// How often `test` has failed in `check` on a tree that has proved good.
    pub fn flakes_of(&self, check: &str, test: &str) -> u32 {
        self.0.get(check).and_then(|counts| counts.tests.get(test)).copied().unwrap_or(0)
    }

    pub fn flaky_checks(self) -> Vec<FlakyCheck> {
        let flaky = |(name, FlakeCounts { runs, flakes, tests }): (String, FlakeCounts)| {
            let rate = |flakes| f64::from(flakes) / f64::from(runs);
            let test = |(id, flakes)| FlakyTest { id, flakes, rate: rate(flakes) };
            let mut tests: Vec<FlakyTest> = tests.into_iter().map(test).collect();
            tests.sort_by_key(|test| std::cmp::Reverse(test.flakes));
            FlakyCheck { name, runs, flakes, rate: rate(flakes), tests }
        };
        self.0.into_iter().filter(|(_, counts)| counts.flakes > 0).map(flaky).collect()
    }

    /// The chance that `check` fails on a good tree. If `tests` are given, all of them must fail.
    pub fn chance(&self, check: &str, tests: &[String]) -> f64 {
        let none = FlakeCounts::default();
        let counts = self.0.get(check).unwrap_or(&none);
        // Tests often flake together, so their chances are not multiplied.
        let of_tests = tests.iter().map(|test| counts.tests.get(test).copied().unwrap_or(0));
        let flakes = of_tests.min().unwrap_or(counts.flakes);
        (f64::from(flakes) + GUESSED_FLAKES) / (f64::from(counts.runs) + GUESSED_RUNS)
    }
}
