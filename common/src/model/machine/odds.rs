//! Works out where in the line the first bad change probably is, and which run would tell the most.

use std::collections::{BTreeMap, BTreeSet};

use super::protocol::{TrialFailure, TrialFailureKind, TrialStage};
use crate::model::flakiness::Flakiness;

/// Until more is known, one change in this many is taken to be bad.
const GUESSED_CHANGES: f64 = 20.0;
/// At this many changes the counts are halved, so that the rate follows the team as it is now.
const MAX_CHANGES: f64 = 2_000.0;
/// A failure that is no flake's doing still gets this chance of being one, which keeps the odds finite.
const NEVER: f64 = 1e-6;

/// What the queue has learnt about the team and its checks. It holds on any base.
#[derive(Clone, Debug, Default)]
pub struct Rates {
    pub flakiness: Flakiness,
    /// Maps a suite to a running average of the seconds that it takes to pass.
    pub lengths: BTreeMap<String, f64>,
    /// The changes that have landed, and those that a suite or the remote held back.
    good: f64,
    bad: f64,
}

/// For each place in the line, the chance that the first bad change is before it. The last entry
/// stands for a line with no bad change, and is 1.
pub struct Odds(Vec<f64>);

impl Rates {
    pub fn new(flakiness: Flakiness) -> Self {
        Self { flakiness, ..Self::default() }
    }

    pub(super) fn add_good(&mut self, changes: usize) {
        self.good += changes as f64;
        if self.good > MAX_CHANGES {
            self.good /= 2.0;
            self.bad /= 2.0;
        }
    }

    pub(super) fn add_length(&mut self, suite: &str, seconds: f64) {
        let mean = self.lengths.entry(suite.to_owned()).or_insert(seconds);
        *mean = (3.0 * *mean + seconds) / 4.0;
    }

    pub(super) fn add_bad(&mut self, failure: &TrialFailure) {
        self.bad += f64::from(failure.stage >= TrialStage::Suites);
    }

    /// Counts a failure of a tree that has since proved good.
    pub(super) fn add_flake(&mut self, failure: &TrialFailure) {
        if failure.kind == TrialFailureKind::Fails {
            self.flakiness.add_flake(&failure.check, &failure.tests);
        }
    }

    pub(super) fn bad_rate(&self) -> f64 {
        (self.bad + 1.0) / (self.good + self.bad + GUESSED_CHANGES)
    }

    /// The chance that a good tree shows `failure`, in all of `tests`.
    pub(super) fn chance_of_flake(&self, failure: &TrialFailure, tests: &[String]) -> f64 {
        match failure.kind {
            TrialFailureKind::Fails | TrialFailureKind::FailsOwnCheck => {
                self.flakiness.chance(&failure.check, tests)
            }
            _ => NEVER,
        }
    }
}

impl Odds {
    /// Applies Bayes' rule to a line of `length` changes, of which the share `bad` is expected to fail.
    /// Each of `failures` has the length of its prefix. One that ends before the first bad change must have been a flake.
    pub fn new<'o>(
        length: usize,
        bad: f64,
        failures: impl Iterator<Item = (usize, &'o TrialFailure)>,
        rates: &Rates,
    ) -> Self {
        let mut flake_chances = vec![1.0; length + 1];
        for (prefix, failure) in failures.filter(|(prefix, _)| *prefix <= length) {
            flake_chances[prefix] *= rates.chance_of_flake(failure, &[]);
        }
        let mut before = vec![0.0];
        let mut all_good = 1.0;
        for (place, chance) in flake_chances.into_iter().enumerate() {
            all_good *= chance;
            before.push(before[place] + all_good * if place < length { bad } else { 1.0 });
            all_good *= 1.0 - bad;
        }
        let total = before[length + 1];
        Self(before.into_iter().map(|weight| weight / total).collect())
    }

    /// The chance that the first change is bad.
    pub fn of_first(&self) -> f64 {
        self.0[1]
    }
}

/// Chooses the length of the prefix to run next, beside those that are `running`. `suspects` counts the
/// changes that are set aside, and will probably prove bad. Beside others, a run must promise `min_gain`.
pub fn most_telling_prefix<'o>(
    length: usize,
    failures: impl Iterator<Item = (usize, &'o TrialFailure)> + Clone,
    running: &BTreeSet<usize>,
    rates: &Rates,
    suspects: usize,
    min_gain: f64,
) -> Option<usize> {
    let bad = rates.bad + suspects as f64;
    let shortest_failure = failures.clone().min_by_key(|(prefix, _)| *prefix);
    // One bad change gives no rate, and is most often the only one.
    let bad_rate = match shortest_failure {
        None if bad < 2.0 => return (length > 0 && !running.contains(&length)).then_some(length),
        Some(_) if bad < 2.0 => 1.0 / (length as f64 + GUESSED_CHANGES),
        _ => (bad / (rates.good + bad + 2.0)).min(0.5),
    };
    let flaky = shortest_failure.map_or(NEVER, |(_, failure)| rates.chance_of_flake(failure, &[]));
    let Odds(before) = Odds::new(length, bad_rate, failures, rates);

    // The runs under way will tell which stretch between them holds the first bad change, so a new
    // one is worth what it tells within its own stretch.
    let cuts: Vec<usize> =
        [0].into_iter().chain(running.range(..=length).copied()).chain([length + 1]).collect();
    let gain = |[low, cut, high]: [usize; 3]| {
        let fails = before[cut] - before[low];
        let good = before[high] - before[cut];
        entropy(&[fails + good * flaky, good * (1.0 - flaky)])
            - entropy(&[fails + good])
            - good * entropy(&[flaky, 1.0 - flaky])
    };
    let candidates = cuts
        .windows(2)
        .flat_map(|ends| (ends[0] + 1..ends[1]).map(|cut| (gain([ends[0], cut, ends[1]]), cut)));
    let (gain, best) = candidates.max_by(|one, other| one.0.total_cmp(&other.0))?;
    (running.is_empty() || gain > min_gain).then_some(best)
}

fn entropy(chances: &[f64]) -> f64 {
    chances.iter().filter(|&&chance| chance > 0.0).map(|chance| -chance * chance.ln()).sum()
}
