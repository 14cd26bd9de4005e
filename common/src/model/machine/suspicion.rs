//! Weighs the evidence against one change, and says what more it takes to hold the change back.

use super::observation::{Observation, Time};
use super::odds::Rates;
use super::protocol::{Key, Lane, RunId, TrialFailure, TrialFailureKind, TrialStage};

/// A change is held back only when its odds of being good are below this.
const MAX_ODDS_OF_ERROR: f64 = 0.01;

/// The evidence against a change that has been set aside.
pub struct Suspicion {
    /// Its latest failure, with the tests that have failed each time since it was set aside.
    pub failure: TrialFailure,
    /// The lane in which that failure is confirmed.
    pub lane: Lane,
    /// The changes that were ahead of it in the tree that failed.
    pub after: Vec<Key>,
    /// The odds that it is good all the same.
    odds_of_error: f64,
    failures: usize,
    first_failed: Time,
    /// It has failed after the check passed on another tree, which in turn was after its first failure.
    /// One outage cannot explain that.
    has_failed_again: bool,
    alone: Option<FailureAlone>,
}

/// The failures of a change with nothing else on top of a base.
#[derive(Clone, Copy)]
struct FailureAlone {
    first_ended: Time,
    /// The latest such run, and the number of landings in its base.
    run: RunId,
    landings: usize,
}

/// What a suspicion lacks.
#[derive(PartialEq, Eq)]
pub enum Need {
    /// The change must fail once more, alone.
    Failure,
    /// The tree before the change is not known to pass.
    PassingBase,
    /// The check must pass on some tree.
    Pass,
    /// The remote must take some other change.
    Landing,
}

impl Suspicion {
    /// `seen` ends with the change, and shows `failure`. `evidence` holds all failures of that check that
    /// include the change, and by those it is good with the chance `doubt`. Unless the change `is_first` in its
    /// lanes, it may have failed for lack of one that it waits for.
    pub fn new<'o>(
        seen: &'o Observation,
        (lane, failure): (Lane, &TrialFailure),
        evidence: impl Iterator<Item = &'o Observation> + Clone,
        doubt: f64,
        is_first: bool,
    ) -> Self {
        let first_failed = evidence.clone().map(|it| it.ended).min().unwrap_or(seen.ended);
        let alone = evidence.clone().chain([seen]).filter(move |it| is_first && it.plan.len() == 1);
        let run = seen.run;
        let landings = seen.landings;
        Self {
            failure: failure.clone(),
            lane,
            after: seen.plan[..seen.plan.len() - 1].to_vec(),
            odds_of_error: doubt / (1.0 - doubt),
            failures: evidence.count(),
            first_failed,
            has_failed_again: alone.clone().any(|it| it.pass_before >= Some(first_failed)),
            alone: (alone.map(|it| it.ended).min()).map(|first_ended| FailureAlone {
                first_ended,
                run,
                landings,
            }),
        }
    }

    /// Adds a failure of the change alone, which belongs in `lane`.
    pub fn add(&mut self, seen: &Observation, lane: Lane, rates: &Rates) {
        let Some(failure) = seen.failure.clone() else { return };
        self.lane = lane;
        // A timeout or a conflict is no evidence of a failure, so the count starts again.
        let was_measured = !matches!(
            self.failure.kind,
            TrialFailureKind::Unmeasured | TrialFailureKind::Conflict(_)
        );
        if !was_measured && !failure.is_in_same_check(&self.failure) {
            let good = (1.0 - rates.bad_rate()) * rates.chance_of_flake(&failure, &[]);
            let doubt = good / (good + rates.bad_rate());
            *self = Self::new(seen, (lane, &failure), [seen].into_iter(), doubt, true);
            return;
        }
        // For a flake to hit the very same test again is rarer than for it to hit any test.
        let tests = failure.shared_tests(&self.failure);
        self.odds_of_error *= rates.chance_of_flake(&failure, &tests);
        self.failures += 1;
        self.has_failed_again |= seen.pass_before >= Some(self.first_failed);
        let first_ended = self.alone.map_or(seen.ended, |alone| alone.first_ended);
        self.alone = Some(FailureAlone { first_ended, run: seen.run, landings: seen.landings });
        self.failure = TrialFailure { tests, ..failure };
    }

    /// Returns `None` if the failure is confirmed. `last_pass` is the start of the check's latest pass,
    /// and `base_passes` tells whether the base after so many landings is known to pass.
    pub fn need(
        &self,
        last_pass: Option<Time>,
        base_passes: impl Fn(usize) -> bool,
    ) -> Option<Need> {
        let Some(alone) = self.alone else { return Some(Need::Failure) };
        let is_likely = self.failures > 1 && self.odds_of_error < MAX_ODDS_OF_ERROR;
        match self.failure.kind {
            TrialFailureKind::Conflict(_) | TrialFailureKind::AddsFlakyTest => None,
            TrialFailureKind::Refused if self.has_failed_again => None,
            TrialFailureKind::Refused if last_pass >= Some(self.first_failed) => {
                Some(Need::Failure)
            }
            TrialFailureKind::Refused => Some(Need::Landing),
            _ if !base_passes(alone.landings) => Some(Need::PassingBase),
            TrialFailureKind::FailsOwnCheck => (!is_likely).then_some(Need::Failure),
            _ if last_pass < Some(alone.first_ended) => Some(Need::Pass),
            // That is no blame, and the change will be tried again, so it is not worth another timeout.
            TrialFailureKind::Unmeasured => None,
            TrialFailureKind::Fails => {
                (!is_likely || !self.has_failed_again).then_some(Need::Failure)
            }
        }
    }

    /// The run that shows a confirmed failure, and the number of landings in its base.
    pub fn evidence(&self) -> (RunId, usize) {
        let alone = self.alone.expect("a confirmed failure has been seen alone");
        (alone.run, alone.landings)
    }

    pub fn has_failed_alone(&self) -> bool {
        self.alone.is_some()
    }

    pub fn is_conflict(&self) -> bool {
        self.failure.stage == TrialStage::Merge
    }

    pub fn is_refusal(&self) -> bool {
        self.failure.stage == TrialStage::Push
    }

    /// Whether it takes runs of the suite to find such a change.
    pub fn costs_suites(&self) -> bool {
        self.failure.stage >= TrialStage::Suites
    }
}
