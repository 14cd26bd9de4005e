//! What is said of one tree, and of a whole run.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Pass,
    Fail,
    Conflict,
    Unmeasured,
    /// The tree was not judged.
    #[default]
    Skipped,
}

impl Verdict {
    /// A tree's verdict from those of its checks. One failure settles it, measured or not the rest.
    pub fn of_all(checks: impl IntoIterator<Item = Self>) -> Self {
        let checks: Vec<Self> = checks.into_iter().collect();
        [Self::Fail, Self::Unmeasured, Self::Pass]
            .into_iter()
            .find(|verdict| checks.contains(verdict))
            .unwrap_or(Self::Skipped)
    }
}

/// Declared in order of precedence, so that the outcome of several is their `max`.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Pass,
    Conflict,
    Finding,
    #[default]
    Unmeasured,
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
