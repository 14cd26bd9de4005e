//! A hold keeps one head of a change out of the queue after a confirmed failure, so that it costs no more
//! runs. This module says how long that lasts.

use std::collections::BTreeMap;
use std::ops::Not;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::status::{ChangeStatus, HoldCause};
use crate::model::change::{Change, ChangeId, Trust};
use crate::model::flakiness::Flakiness;
use crate::model::ids::{CommitId, TreeId};
use crate::model::test_run::TestSummary;
use crate::model::verdict::{CheckResult, Verdict};

/// A head that has been held back this often no longer comes back by itself.
const MAX_HOLDS: u32 = 3;
const MAX_REASON_CHARS: usize = 500;
const MAX_DETAILED_CHECKS: usize = 2;
const MAX_NAMED_TESTS: usize = 10;

/// A time, in milliseconds since 1970.
pub type Millis = u64;

/// Why one head of a change is held back. The journal and the queue's comment store it in this form.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub head: CommitId,
    /// This was [`HoldRules::whole`] when the hold was made.
    pub rules: String,
    /// This was the failing check's entry in [`HoldRules::of_checks`], if the base's policy has that check.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check_rules: Option<String>,
    pub with: Option<Vec<ChangeId>>,
    /// The tree that did not pass, and what the checks said of it.
    pub tree: TreeId,
    pub checks: Vec<CheckResult>,
    /// Maps each failing test to how often it had flaked when the hold was made.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub flakes: BTreeMap<String, u32>,
    /// Consent would alter how the change is checked, and so ends the hold.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub ends_with_consent: bool,
    /// How often this head has been held back before, and when it last was.
    pub earlier_holds: u32,
    pub held_at: Millis,
    /// This head has been held back before, even if that no longer counts since somebody let it in.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_repeat: bool,
    /// The change has been let in again. The hold stays on record, so that the forge's copy is no news.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_lifted: bool,
}

/// What changes are judged by at present, and what is known that may end a hold.
#[derive(Clone, Default)]
pub struct HoldRules {
    /// A digest of the policy, the method, `--steps` and `--sandbox`.
    pub whole: String,
    /// Maps a check's name to a digest of only those of the rules that bear on that check.
    pub of_checks: BTreeMap<String, String>,
    /// The pause before a change that was unmeasured twice is tried again.
    pub pause: Duration,
}

impl Hold {
    /// Makes the hold for `checks`, which did not pass on `tree`. It follows the change's `earlier` one.
    pub fn new(
        change: &Change,
        (tree, mut checks): (TreeId, Vec<CheckResult>),
        earlier: Option<&Self>,
        rules: &HoldRules,
        flakiness: &Flakiness,
        now: Millis,
    ) -> Self {
        let repeated = earlier.filter(|earlier| earlier.applies_to(change, rules));
        let earlier_holds = repeated.map_or(0, |earlier| earlier.earlier_holds + 1);
        if Verdict::of(&checks) == Verdict::Unmeasured {
            let is_last = earlier_holds >= MAX_HOLDS - 1;
            let last = if is_last { "it now stays out until it is let in again; " } else { "" };
            for remedy in checks.iter_mut().filter_map(|check| check.remedy.as_mut()) {
                *remedy = format!(
                    "{last}other changes can be tested, so look for the cause in this change, and push a fix. If the cause lies elsewhere: {remedy}"
                );
            }
        }
        let mut flakes = BTreeMap::new();
        let mut check_rules = None;
        if let Some(check) = failing_check(&checks) {
            check_rules = rules.of_checks.get(&check.name).cloned();
            for test in check.tests.iter().flat_map(|tests| &tests.new) {
                flakes.insert(test.clone(), flakiness.flakes_of(&check.name, test));
            }
        }
        let ends_with_consent = match change.trust {
            Trust::Untrusted => true,
            Trust::WithoutConsent => Verdict::of(&checks) == Verdict::Unmeasured,
            Trust::Ordinary | Trust::WithConsent => false,
        };
        Self {
            ends_with_consent,
            is_repeat: earlier.is_some_and(|earlier| earlier.head == change.head),
            head: change.head,
            rules: rules.whole.clone(),
            check_rules,
            with: None,
            tree,
            checks,
            flakes,
            earlier_holds,
            // Holds are told apart by their times, and the earlier one's clock may have been ahead.
            held_at: now.max(earlier.map_or(0, |earlier| earlier.held_at.saturating_add(1))),
            is_lifted: false,
        }
    }

    /// Whether it is about this head under these rules, and nobody has lifted it.
    pub fn applies_to(&self, change: &Change, rules: &HoldRules) -> bool {
        !self.is_lifted && self.head == change.head && self.is_under(rules)
    }

    /// Whether the failing check is today what it was then.
    pub fn is_under(&self, rules: &HoldRules) -> bool {
        let today = failing_check(&self.checks).and_then(|check| rules.of_checks.get(&check.name));
        self.rules == rules.whole || (today.is_some() && today == self.check_rules.as_ref())
    }

    /// Whether the change is due for another try, though nobody has asked for one.
    pub fn has_lapsed(&self, rules: &HoldRules, flakiness: &Flakiness, now: Millis) -> bool {
        if self.earlier_holds >= MAX_HOLDS - 1 {
            return false;
        }
        if self.is_unmeasured() {
            // A hold from the future was made by a wrong clock, and would otherwise last until then.
            let Some(age) = now.checked_sub(self.held_at) else { return true };
            return Duration::from_millis(age) >= rules.pause * self.earlier_holds;
        }
        let Some(check) = failing_check(&self.checks) else { return false };
        let has_flaked_since =
            |(test, then): (&String, &u32)| flakiness.flakes_of(&check.name, test) > *then;
        !self.flakes.is_empty() && self.flakes.iter().all(has_flaked_since)
    }

    pub fn is_unmeasured(&self) -> bool {
        Verdict::of(&self.checks) == Verdict::Unmeasured
    }

    /// Whether it says more than `known`, which is the hold that the change has on record.
    pub fn supersedes(&self, known: &Self) -> bool {
        (self.held_at, self.is_lifted) > (known.held_at, known.is_lifted)
    }

    pub fn status(&self) -> ChangeStatus {
        let cause = HoldCause::Checks { tree: self.tree, checks: self.checks.clone() };
        ChangeStatus::Held { cause, with: self.with.clone() }
    }

    /// Cuts it down to what may stand in a comment.
    pub fn brief(mut self) -> Self {
        self.flakes.clear();
        self.checks = brief_checks(self.checks);
        self
    }
}

/// Keeps of `checks` those that did not pass, with their first failing tests, and without their logs.
pub fn brief_checks(mut checks: Vec<CheckResult>) -> Vec<CheckResult> {
    checks.retain(|check| check.verdict != Verdict::Pass);
    for (index, check) in checks.iter_mut().enumerate() {
        check.log = None;
        check.reason = check.reason.as_ref().map(|it| format!("{it:.MAX_REASON_CHARS$}"));
        if index >= MAX_DETAILED_CHECKS {
            check.excerpt.clear();
            check.tests = None;
        }
        check.tests = check.tests.take().map(|tests| TestSummary {
            total: tests.total,
            new: tests.new.into_iter().take(MAX_NAMED_TESTS).collect(),
            ..TestSummary::default()
        });
    }
    checks
}

/// The check that decides the verdict of `checks`, unless they pass.
fn failing_check(checks: &[CheckResult]) -> Option<&CheckResult> {
    let first = |verdict: Verdict| checks.iter().find(|check| check.verdict == verdict);
    first(Verdict::Fail).or(first(Verdict::Unmeasured))
}
