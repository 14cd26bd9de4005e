//! `[guard.NAME]` and `[suite.NAME]`.

use std::ffi::OsString;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::path_set::PathSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckKind {
    Guard,
    Suite,
}

impl fmt::Display for CheckKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Guard => "guard",
            Self::Suite => "suite",
        })
    }
}

#[derive(Clone, Debug)]
pub struct Check {
    pub name: String,
    pub kind: CheckKind,
    pub table: CheckTable,
}

impl Check {
    pub fn timeout(&self) -> Duration {
        let by_default = match self.kind {
            CheckKind::Guard => Duration::from_mins(10),
            CheckKind::Suite => Duration::from_mins(60),
        };
        self.table.timeout.map_or(by_default, |limit| limit.0)
    }
}

/// All of it goes into a verdict's key, by way of `Serialize`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CheckTable {
    /// The command, run through `sh -c` at the tree's root.
    pub run: Program,
    /// Runs first. Its failure is unmeasured, not a failing tree.
    pub setup: Option<Program>,
    /// For `setup` and `run` together.
    pub timeout: Option<TimeLimit>,
    /// Untracked paths that are kept between trees.
    #[serde(default)]
    pub warm: PathSet,
    /// Its output is part of the verdict's key.
    pub toolchain: Option<Program>,
    /// The check reads only these, so edits elsewhere reuse its verdict.
    #[serde(default)]
    pub paths: PathSet,
    /// Whether the check reads commits, and not only files.
    #[serde(default)]
    pub history: bool,
    /// The base's copy of these must pass, and an edited copy as well.
    #[serde(default)]
    pub trusted: PathSet,
}

impl CheckTable {
    /// For `-- COMMAND`. Nobody has said what it reads, so it gets history.
    pub fn of_command(program: OsString, arguments: Vec<OsString>) -> Self {
        Self {
            run: Program::Direct { program, arguments },
            setup: None,
            timeout: None,
            warm: PathSet::default(),
            toolchain: None,
            paths: PathSet::default(),
            history: true,
            trusted: PathSet::default(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub enum Program {
    Shell(String),
    Direct { program: OsString, arguments: Vec<OsString> },
}

impl TryFrom<String> for Program {
    type Error = &'static str;

    fn try_from(script: String) -> Result<Self, Self::Error> {
        if script.trim().is_empty() {
            return Err("the command is empty, and would pass every tree");
        }
        Ok(Self::Shell(script))
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct TimeLimit(pub Duration);

impl FromStr for TimeLimit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let duration = humantime::parse_duration(text).ok().filter(|duration| !duration.is_zero());
        duration
            .map(Self)
            .ok_or_else(|| format!("`{text}` is not a time limit, such as \"90s\" or \"30m\""))
    }
}

impl TryFrom<String> for TimeLimit {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for TimeLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}
