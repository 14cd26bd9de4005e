//! The ways to land a change, and the result of landing one.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ids::{CommitId, TreeId};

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
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conflict {
    /// Some conflicts have no path.
    pub paths: Vec<String>,
    /// The message that git gave, or our own.
    pub reason: String,
    /// A submodule could not be fetched, and the change may merge once it can. So this answer is not kept.
    #[serde(skip)]
    pub is_provisional: bool,
}

impl Conflict {
    pub fn new(paths: Vec<String>, reason: String) -> Self {
        Self { paths, reason, is_provisional: false }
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
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Landing {
    Clean(Tip),
    Conflict(Conflict),
}

impl Landing {
    pub fn tip(&self) -> Option<Tip> {
        match self {
            Self::Clean(tip) => Some(*tip),
            Self::Conflict(_) => None,
        }
    }

    pub fn is_provisional(&self) -> bool {
        self.conflict().is_some_and(|conflict| conflict.is_provisional)
    }

    pub fn conflict(&self) -> Option<&Conflict> {
        match self {
            Self::Clean(_) => None,
            Self::Conflict(conflict) => Some(conflict),
        }
    }
}
