//! The `[resolve.NAME]` tables, which say how a conflict in some paths is resolved without a person.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check::{CheckKind, CheckTable, LocalCheck};
use super::values::{Program, TimeLimit};
use crate::model::PathSet;

/// How conflicts in some paths are resolved. It has either `keep` or `run`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with a name, as in [resolve.changelog]")]
pub struct ResolveTable {
    /// The files that it covers.
    pub paths: PathSet,
    pub keep: Option<Keep>,
    /// A command that writes those files anew. It finds the merged tree, with the base's copy of each in conflict.
    pub run: Option<Program>,
    /// A command that runs first. In the sandbox, only this has the network.
    pub setup: Option<Program>,
    /// The time limit for `setup` and `run` together.
    pub timeout: Option<TimeLimit>,
}

/// What is kept of a place in conflict.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Keep {
    /// Where both sides only add lines, the base's are kept, and then the change's.
    Both,
}

impl ResolveTable {
    /// Says what is wrong with its keys, and what to do.
    pub(super) fn contradiction(&self) -> Option<(&'static str, &'static str)> {
        if self.paths.is_empty() {
            Some(("no `paths`", "name the files that it covers"))
        } else if self.keep.is_some() == self.run.is_some() {
            let remedy =
                "write `keep = \"both\"` for a changelog, or a `run` for a file that a tool writes";
            Some(("both `keep` and `run`, or neither", remedy))
        } else if self.keep.is_some() && (self.setup.is_some() || self.timeout.is_some()) {
            Some(("`setup` or `timeout` without `run`", "remove that key"))
        } else {
            None
        }
    }

    /// What the command of the table with this `name` is called in reports.
    pub fn check_name(name: &str) -> String {
        format!("resolve.{name}")
    }

    /// Its command, in the form of a check. There is none if it has `keep`.
    pub fn as_check(&self, name: &str) -> Option<LocalCheck> {
        let table = CheckTable {
            setup: self.setup.clone(),
            timeout: self.timeout,
            ..CheckTable::running(self.run.clone()?)
        };
        Some(LocalCheck { name: Self::check_name(name), kind: CheckKind::Guard, table })
    }
}
