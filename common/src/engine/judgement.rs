//! What the checks said of a tree.

use std::ops::Not;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::check::Measurement;
use crate::model::verdict::Verdict;
use crate::store::StoredVerdict;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CheckResult {
    pub name: String,
    pub verdict: Verdict,
    /// The verdict was reused, and the log is that of the run that reached it.
    pub cached: bool,
    pub log: Option<String>,
    /// How it ended, unless it passed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// What to do about an unmeasured one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
    /// It has both passed and failed on this tree.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub flaky: bool,
    /// It failed before the change too: on the base, or on the step before.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub inherited: bool,
    #[serde(default)]
    pub seconds: f64,
}

impl CheckResult {
    pub(super) fn new(name: &str, measurement: Measurement, log: Option<PathBuf>) -> Self {
        let (verdict, reason, remedy) = match measurement {
            Measurement::Pass => (Verdict::Pass, None, None),
            Measurement::Fail { reason } => (Verdict::Fail, Some(reason), None),
            Measurement::Unmeasured { reason, remedy } => {
                (Verdict::Unmeasured, Some(reason), Some(remedy))
            }
        };
        let log = log.map(|log| log.to_string_lossy().into_owned());
        Self { name: name.to_owned(), verdict, log, reason, remedy, ..Self::default() }
    }

    pub(super) fn reused(name: &str, stored: StoredVerdict, log: PathBuf) -> Self {
        let measurement = match stored.passed {
            true => Measurement::Pass,
            false => Measurement::Fail { reason: stored.reason.unwrap_or_default() },
        };
        Self {
            cached: true,
            flaky: stored.flaky,
            seconds: stored.seconds,
            ..Self::new(name, measurement, Some(log))
        }
    }

    /// `None` if it was not measured.
    pub fn passed(&self) -> Option<bool> {
        match self.verdict {
            Verdict::Pass => Some(true),
            Verdict::Fail => Some(false),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Judgement {
    pub checks: Vec<CheckResult>,
}

impl Judgement {
    pub fn verdict(&self) -> Verdict {
        Verdict::of_all(self.checks.iter().map(|check| check.verdict))
    }

    pub fn fails(&self, name: &str) -> bool {
        self.checks.iter().any(|check| check.name == name && check.verdict == Verdict::Fail)
    }

    /// Takes over what `next` measured. Where it has no verdict, the last one known still holds.
    pub fn advance_to(&mut self, next: &Self) {
        let is_unmeasured = |check: &CheckResult| check.verdict == Verdict::Unmeasured;
        self.checks.retain(|known| {
            next.checks.iter().any(|check| check.name == known.name && is_unmeasured(check))
        });
        self.checks.extend(next.checks.iter().filter(|check| !is_unmeasured(check)).cloned());
    }

    /// Marks the failures that the tree `before` had already.
    pub fn inherit_from(&mut self, before: &Self) {
        for check in &mut self.checks {
            check.inherited = check.verdict == Verdict::Fail && before.fails(&check.name);
        }
    }
}
