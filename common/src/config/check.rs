//! The `[guard.NAME]` and `[suite.NAME]` tables. A check has either `run` or `ci`, and each of the
//! two allows different keys.

use std::ffi::OsString;
use std::fmt;
use std::ops::Not;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::values::{CheckNames, JunitGlob, MemoryLimit, Program, TimeLimit};
use crate::model::PathSet;

/// A guard or a suite from the policy.
#[derive(Clone, Debug)]
pub enum Check {
    Local(Box<LocalCheck>),
    Ci(Box<CiCheck>),
}

impl Check {
    pub fn name(&self) -> &str {
        match self {
            Self::Local(check) => &check.name,
            Self::Ci(check) => &check.name,
        }
    }

    pub fn kind(&self) -> CheckKind {
        match self {
            Self::Local(check) => check.kind,
            Self::Ci(check) => check.kind,
        }
    }

    /// The paths that its verdict depends on, unless that is the whole tree.
    pub fn paths(&self) -> Option<&PathSet> {
        match self {
            Self::Local(check) => check.is_scoped().then_some(&check.table.paths),
            Self::Ci(check) => (!check.table.paths.is_empty()).then_some(&check.table.paths),
        }
    }

    pub fn trusted(&self) -> &PathSet {
        match self {
            Self::Local(check) => &check.table.trusted,
            Self::Ci(check) => &check.table.trusted,
        }
    }

    pub fn tests(&self) -> &PathSet {
        match self {
            Self::Local(check) => &check.table.tests,
            Self::Ci(check) => &check.table.tests,
        }
    }

    /// Its table as JSON, by which two checks are compared.
    pub fn table_json(&self) -> String {
        let json = match self {
            Self::Local(check) => serde_json::to_string(&check.table),
            Self::Ci(check) => serde_json::to_string(&check.table),
        };
        json.expect("a check's table is plain data")
    }

    /// Whether the two have the same name and the same table.
    pub fn is_same(&self, other: &Self) -> bool {
        self.name() == other.name() && self.table_json() == other.table_json()
    }

    /// The same check as one that a change brings: it goes by `name`, and trusts no file of the base.
    pub fn brought_as(mut self, name: String) -> Self {
        match &mut self {
            Self::Local(check) => (check.name, check.table.trusted) = (name, PathSet::default()),
            Self::Ci(check) => (check.name, check.table.trusted) = (name, PathSet::default()),
        }
        self
    }

    pub fn local(&self) -> Option<&LocalCheck> {
        match self {
            Self::Local(check) => Some(check),
            Self::Ci(_) => None,
        }
    }
}

/// A check. It has either a `run` command or a `ci` list.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(untagged)]
pub(super) enum AnyTable {
    Local(Box<CheckTable>),
    Ci(Box<CiTable>),
}

impl AnyTable {
    pub fn to_check(&self, name: &str, kind: CheckKind) -> Check {
        let name = name.to_owned();
        match self.clone() {
            Self::Local(table) => Check::Local(Box::new(LocalCheck { name, kind, table: *table })),
            Self::Ci(table) => Check::Ci(Box::new(CiCheck { name, kind, table: *table })),
        }
    }

    /// Wraps each check's table in the name of its variant. If serde had to guess the variant, its
    /// errors would name neither the wrong key nor its line.
    pub fn tag_variants(policy: &mut DeTable<'_>) {
        for kind in ["guard", "suite"] {
            let Some(DeValue::Table(checks)) = policy.get_mut(kind).map(Spanned::get_mut) else {
                continue;
            };
            for (_, check) in checks.iter_mut() {
                let variant = if check.get_ref().get("ci").is_some() { "Ci" } else { "Local" };
                let mut tagged = DeTable::new();
                tagged.insert(Spanned::new(check.span(), variant.into()), check.clone());
                *check.get_mut() = DeValue::Table(tagged);
            }
        }
    }
}

/// When a check runs: a guard on every change, and a suite on a plan's final tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckKind {
    Guard,
    Suite,
}

impl CheckKind {
    fn timeout(self, chosen: Option<TimeLimit>) -> Duration {
        let by_default = match self {
            Self::Guard => Duration::from_mins(10),
            Self::Suite => Duration::from_mins(60),
        };
        chosen.map_or(by_default, |limit| limit.0)
    }
}

impl fmt::Display for CheckKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Guard => "guard",
            Self::Suite => "suite",
        })
    }
}

/// A check that landgate runs itself.
#[derive(Clone, Debug)]
pub struct LocalCheck {
    pub name: String,
    pub kind: CheckKind,
    pub table: CheckTable,
}

impl LocalCheck {
    pub fn timeout(&self) -> Duration {
        self.kind.timeout(self.table.timeout)
    }

    /// Whether its checkout holds only its `paths`. With `history`, it could read any file from git.
    pub fn is_scoped(&self) -> bool {
        !self.table.paths.is_empty() && !self.table.history
    }

    /// The same check without its `paths`, to try whether they keep something from it.
    pub fn on_whole_tree(&self) -> Self {
        let mut whole = self.clone();
        whole.table.paths = PathSet::default();
        whole.table.incremental = PathSet::default();
        whole.table.share = false;
        whole
    }

    pub fn ready_timeout(&self) -> Duration {
        self.table.ready_timeout.map_or(Duration::from_mins(1), |limit| limit.0)
    }
}

// The whole table is serialized into the verdict's cache key.
/// A check that landgate runs itself. Editing any of its keys makes the check run again.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a check with a name, as in [suite.tests]")]
pub struct CheckTable {
    /// The check's command. bash runs it at the root of the tree, and it fails if any part of it fails.
    pub run: Program,
    /// A command that runs first. If it fails, the tree counts as unmeasured, not as failing.
    pub setup: Option<Program>,
    /// The time limit for `setup` and `run` together.
    pub timeout: Option<TimeLimit>,
    /// The untracked paths that are kept from one tree to the next, such as a build folder.
    #[serde(default)]
    pub warm: PathSet,
    /// A command that prints the tools' versions. When its output changes, the check runs again.
    pub toolchain: Option<Program>,
    /// The check finds only these paths in its checkout, so edits elsewhere reuse its verdict.
    #[serde(default)]
    pub paths: PathSet,
    /// If only these paths have changed since the last pass, `LANDGATE_CHANGED` lists them.
    #[serde(default)]
    pub incremental: PathSet,
    /// Set this if the check reads commits, and not only files.
    #[serde(default)]
    pub history: bool,
    /// The check must pass with the base's copy of these paths, and with an edited copy too.
    #[serde(default)]
    pub trusted: PathSet,
    /// The JUnit files that `run` writes.
    pub junit: Option<JunitGlob>,
    /// The memory limit for all of the check's processes together.
    pub memory: Option<MemoryLimit>,
    /// The files that `landgate control` treats as tests.
    #[serde(default)]
    pub tests: PathSet,
    /// A command that runs in the background, from the end of `setup` to the end of the check.
    pub service: Option<Program>,
    /// A command that is repeated until it exits 0. Only then does `run` start.
    pub ready: Option<Program>,
    /// The time limit for `ready`.
    pub ready_timeout: Option<TimeLimit>,
    /// The number of times that a failure is retried. A pass on a retry is labelled flaky.
    #[serde(default)]
    pub retries: u8,
    /// The JUnit ids of tests whose failure is shown, and fails nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub quarantine: Vec<String>,
    /// If true, a pass that a trusted signer has shared stands in for a run. It needs `toolchain`.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub share: bool,
}

impl CheckTable {
    /// Builds the check for `-- COMMAND`. Nothing says what it reads, so it gets the history too.
    pub fn for_command(program: OsString, arguments: Vec<OsString>) -> Self {
        Self { history: true, ..Self::running(Program::Direct { program, arguments }) }
    }

    /// Builds a check that has no other key than `run`.
    pub(super) fn running(run: Program) -> Self {
        Self {
            run,
            setup: None,
            timeout: None,
            warm: PathSet::default(),
            toolchain: None,
            paths: PathSet::default(),
            incremental: PathSet::default(),
            history: false,
            trusted: PathSet::default(),
            junit: None,
            memory: None,
            tests: PathSet::default(),
            service: None,
            ready: None,
            ready_timeout: None,
            retries: 0,
            quarantine: Vec::new(),
            share: false,
        }
    }
}

/// A check that the team's own CI runs.
#[derive(Clone, Debug)]
pub struct CiCheck {
    pub name: String,
    pub kind: CheckKind,
    pub table: CiTable,
}

impl CiCheck {
    pub fn timeout(&self) -> Duration {
        self.kind.timeout(self.table.timeout)
    }
}

/// A check that your own CI runs, on a temporary branch.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CiTable {
    /// The forge's checks that must pass on a branch that holds the tree.
    pub ci: CheckNames,
    /// The time limit for the CI's answer, counted from the push.
    pub timeout: Option<TimeLimit>,
    /// The verdict depends only on these paths. The CI gets every file, so that is taken on trust.
    #[serde(default, skip_serializing_if = "PathSet::is_empty")]
    pub paths: PathSet,
    /// If true, a green run on a change's own head counts, where the head has the same files as the landing tree.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub reuse_head: bool,
    /// The check must pass with the base's copy of these paths, and with an edited copy too.
    #[serde(default)]
    pub trusted: PathSet,
    /// The files that `landgate control` treats as tests.
    #[serde(default)]
    pub tests: PathSet,
}
