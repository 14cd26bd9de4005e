//! The ways to land a change, and the result of landing one.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ids::{CommitId, TreeId};
use super::resolution::{PendingResolution, Resolved};
use super::verdict::CheckResult;

/// How a change is put on the base.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    #[default]
    Merge,
    Squash,
    Rebase,
}

impl Method {
    pub const ALL: [Self; 3] = [Self::Merge, Self::Squash, Self::Rebase];

    pub fn name(self) -> &'static str {
        match self {
            Self::Merge => "merge",
            Self::Squash => "squash",
            Self::Rebase => "rebase",
        }
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Method {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let method = Self::ALL.into_iter().find(|method| method.name() == name);
        method.ok_or("expected merge, squash or rebase")
    }
}

/// A commit that changes can land on, with its tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Tip {
    pub commit: CommitId,
    pub tree: TreeId,
}

/// Why a change does not merge.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conflict {
    /// Some conflicts have no path.
    pub paths: Vec<String>,
    /// The message that git gave, or our own.
    pub reason: String,
    /// Which `[resolve]` table would resolve it, or why one does not.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub advice: Vec<String>,
    /// All that it takes is a command of the policy's tables, of which this is a digest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resolvable_by: Option<String>,
    /// How that command failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resolver: Option<Box<CheckResult>>,
    /// That command has yet to run.
    #[serde(skip)]
    pub pending: Option<Box<PendingResolution>>,
    /// The change may merge once a submodule can be fetched, or a command has run. So this answer is not kept.
    #[serde(skip)]
    pub is_provisional: bool,
}

impl Conflict {
    pub fn new(paths: Vec<String>, reason: String) -> Self {
        Self { paths, reason, ..Self::default() }
    }

    /// Whether a command would resolve it, for all that is known.
    pub fn is_resolvable(&self) -> bool {
        self.resolvable_by.is_some() && self.resolver.is_none()
    }

    pub fn unrelated() -> Self {
        Self::new(Vec::new(), "refusing to merge unrelated histories".to_owned())
    }

    pub fn unresolved_in_jj(commit: CommitId) -> Self {
        let commit = commit.short();
        let reason =
            format!("{commit} has an unresolved jj conflict; run `jj resolve -r {commit}`");
        Self::new(Vec::new(), reason)
    }
}

/// The result of landing a change: a new tip, or a conflict.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Landing {
    Clean(Tip, Resolved),
    Conflict(Conflict),
}

impl Landing {
    /// A landing that had no conflict.
    pub fn clean(tip: Tip) -> Self {
        Self::Clean(tip, Resolved::default())
    }

    pub fn tip(&self) -> Option<Tip> {
        match self {
            Self::Clean(tip, _) => Some(*tip),
            Self::Conflict(_) => None,
        }
    }

    pub fn is_provisional(&self) -> bool {
        self.conflict().is_some_and(|conflict| conflict.is_provisional)
    }

    pub fn conflict(&self) -> Option<&Conflict> {
        match self {
            Self::Clean(..) => None,
            Self::Conflict(conflict) => Some(conflict),
        }
    }
}
