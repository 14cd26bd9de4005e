//! The evidence about one lane: what runs have shown of the base, and of the prefixes of the lane's line.

use std::collections::BTreeSet;

use super::observation::Observation;
use super::protocol::{Key, Plan, TrialFailure};

/// What is known of one suite, or of the whole gate.
#[derive(Default)]
pub struct LaneEvidence {
    /// The name of its suite. The lane of the whole gate has none.
    pub suite: Option<String>,
    pub seen: Vec<Observation>,
    /// Its inputs have been the same since there were this many landings.
    pub since: usize,
    /// The bases from this many landings on are known to pass its suite.
    pub passes_from: Option<usize>,
    /// The bases before this many landings are known to fail, so no blame can rest on them.
    pub first_good_base: usize,
    /// Some plan on this base has had a verdict, so a change may repair even a base that has none.
    pub has_measured: bool,
}

impl LaneEvidence {
    /// The lengths of the prefixes that have passed. With `steps`, every shorter one must have passed too.
    pub fn passes(&self, steps: bool) -> BTreeSet<usize> {
        let lengths = |wanted: fn(&Observation) -> bool| {
            self.seen.iter().filter(move |seen| wanted(seen)).map(|seen| seen.plan.len())
        };
        let refused = lengths(Observation::is_refusal).min().unwrap_or(usize::MAX);
        let passed: BTreeSet<usize> =
            lengths(Observation::is_pass).filter(|&it| it < refused).collect();
        if !steps {
            return passed;
        }
        (1..).take_while(|length| passed.contains(length)).collect()
    }

    pub fn longest_pass(&self, steps: bool) -> usize {
        self.passes(steps).last().copied().unwrap_or(0)
    }

    /// The failures of the prefixes that are longer than `passed`, which settles the shorter ones the other way.
    pub fn failures_after(
        &self,
        passed: usize,
    ) -> impl DoubleEndedIterator<Item = (&Observation, &TrialFailure)> + Clone {
        let longer = self.seen.iter().filter(move |seen| seen.plan.len() > passed);
        longer.filter_map(|seen| Some((seen, seen.failure.as_ref()?)))
    }

    /// The lengths of a prefix that passes the guards and of the next that is known to fail them.
    pub fn guard_bounds(&self, passed: usize) -> Option<(usize, usize)> {
        let lengths = |has_passed: bool| {
            let seen = self.seen.iter().filter(move |it| it.passes_guards() == Some(has_passed));
            seen.map(|seen| seen.plan.len())
        };
        let bad = lengths(false).filter(|&length| length > passed).min()?;
        Some((lengths(true).filter(|&length| length < bad).max().unwrap_or(0), bad))
    }

    /// Takes in that the changes `landed` in this lane have made this many `landings`. It returns the failures
    /// of the prefixes that have thereby proved good.
    pub fn on_landing(&mut self, landed: &[Key], landings: usize) -> Vec<TrialFailure> {
        let mut flakes = Vec::new();
        self.seen.retain_mut(|seen| {
            if rebase(&mut seen.plan, landed) {
                seen.landings = landings;
                return true;
            }
            if landed.starts_with(&seen.plan) {
                flakes.extend(seen.failure.take());
            }
            false
        });
        self.since = landings;
        self.passes_from.get_or_insert(landings);
        self.has_measured = false;
        flakes
    }
}

/// A plan that goes on from what has `landed` gives the same tree without that, from the new base. This cuts it
/// down, and tells whether it is such a plan.
pub fn rebase(plan: &mut Plan, landed: &[Key]) -> bool {
    if plan.len() <= landed.len() || !plan.starts_with(landed) {
        return false;
    }
    plan.drain(..landed.len());
    true
}
