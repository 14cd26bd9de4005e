//! The verdicts of one check, of one tree and of a whole run.

use std::ops::Not;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::test_run::TestSummary;
use crate::Error;

/// How one run of a check ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Measurement {
    Pass,
    Fail { reason: String },
    Unmeasured { reason: String, remedy: String },
}

/// What is known of a tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Pass,
    Fail,
    Conflict,
    Unmeasured,
    /// The tree was not checked.
    #[default]
    Skipped,
}

/// What one check said of one tree.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CheckResult {
    pub name: String,
    pub verdict: Verdict,
    /// The verdict was reused, and the log is that of the run that reached it.
    pub cached: bool,
    /// It was reused, but this very run had reached it.
    #[serde(skip)]
    pub is_from_this_run: bool,
    /// Who signed the shared pass that was reused. Such a pass has no log.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signed_by: Option<String>,
    /// The verdict is that of a run in the sandbox.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub sandboxed: bool,
    /// The run was given `LANDGATE_CHANGED`, and so may have checked only what had changed.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub narrowed: bool,
    pub log: Option<String>,
    /// How it ended, unless it passed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Unless it passed, the lines of its log around the first failure.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub excerpt: Vec<String>,
    /// What to do, if it is unmeasured, or if it may have failed for what the sandbox or its `paths` withhold.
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
    /// The most that its processes held together, unless it ended before the first sample.
    #[serde(default)]
    pub peak_memory_bytes: Option<u64>,
    /// What its JUnit files said.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tests: Option<TestSummary>,
}

/// The result of a whole run, which decides its exit code. Where several apply, the last one wins.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Pass,
    Conflict,
    Finding,
    Unmeasured,
}

/// An [`Outcome`] that, if it is unmeasured, also says why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Conclusion {
    Pass,
    Conflict,
    Finding,
    Unmeasured(Error),
}

/// The result of an engine call, from which the run's outcome follows.
pub trait Conclude {
    fn conclusion(&self) -> Conclusion;
}

impl Measurement {
    pub fn unmeasured(reason: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::Unmeasured { reason: reason.into(), remedy: remedy.into() }
    }
}

impl Verdict {
    /// A tree's verdict from its checks. One failure settles it, even if others are unmeasured.
    pub fn of(checks: &[CheckResult]) -> Self {
        [Self::Fail, Self::Unmeasured, Self::Pass]
            .into_iter()
            .find(|&verdict| checks.iter().any(|check| check.verdict == verdict))
            .unwrap_or(Self::Skipped)
    }
}

impl CheckResult {
    pub fn new(name: &str, measurement: Measurement, log: Option<&Path>) -> Self {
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

    pub fn find<'c>(checks: &'c [Self], name: &str) -> Option<&'c Self> {
        checks.iter().find(|check| check.name == name)
    }

    /// The first of `checks` that has failed or was not measured.
    pub fn first_problem(checks: &[Self]) -> Option<&Self> {
        checks.iter().find(|check| check.verdict != Verdict::Pass)
    }

    /// Whether it passed, or `None` if it was not measured.
    pub fn passed(&self) -> Option<bool> {
        matches!(self.verdict, Verdict::Pass | Verdict::Fail).then(|| self.verdict == Verdict::Pass)
    }

    /// Its name and how it ended, as in `tests: exited 1`.
    pub fn ending(&self) -> String {
        format!("{}: {}", self.name, self.reason.as_deref().unwrap_or_default())
    }

    /// The error to report if it is unmeasured. `tree` names what it ran on.
    pub fn unmeasured_error(&self, tree: &str) -> Option<Error> {
        (self.verdict == Verdict::Unmeasured).then(|| {
            let reason = self.reason.as_deref().unwrap_or_default();
            let message = format!("`{}` gave no verdict on {tree}: {reason}", self.name);
            Error::check(message, self.remedy.clone().unwrap_or_default())
        })
    }
}

impl Outcome {
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Pass => 0,
            Self::Finding => 1,
            Self::Unmeasured => 2,
            Self::Conflict => 3,
        }
    }
}

impl From<Verdict> for Outcome {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Pass | Verdict::Skipped => Self::Pass,
            Verdict::Fail => Self::Finding,
            Verdict::Conflict => Self::Conflict,
            Verdict::Unmeasured => Self::Unmeasured,
        }
    }
}

impl Conclusion {
    pub fn pass_if(holds: bool) -> Self {
        if holds { Self::Pass } else { Self::Finding }
    }

    pub fn outcome(&self) -> Outcome {
        match self {
            Self::Pass => Outcome::Pass,
            Self::Conflict => Outcome::Conflict,
            Self::Finding => Outcome::Finding,
            Self::Unmeasured(_) => Outcome::Unmeasured,
        }
    }

    pub fn error(&self) -> Option<&Error> {
        match self {
            Self::Unmeasured(error) => Some(error),
            _ => None,
        }
    }
}

impl<T: Conclude> Conclude for crate::Result<T> {
    fn conclusion(&self) -> Conclusion {
        self.as_ref().map_or_else(|error| Conclusion::Unmeasured(error.clone()), T::conclusion)
    }
}

impl Conclude for () {
    fn conclusion(&self) -> Conclusion {
        Conclusion::Pass
    }
}
