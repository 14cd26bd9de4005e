//! The types of the policy's values. Each one rejects a bad value while it is parsed.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use globset::{Glob, GlobBuilder, GlobMatcher};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::PathSet;
use crate::model::variables::{is_forge_token, is_repository_variable, is_set_by_landgate};

/// A command to run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub enum Program {
    Shell(String),
    Direct { program: OsString, arguments: Vec<OsString> },
}

impl Program {
    /// Returns the program and its arguments, as a person would type them.
    pub fn argv(&self) -> Vec<&OsStr> {
        match self {
            Self::Shell(script) => {
                ["bash", "-eo", "pipefail", "-c", script].map(OsStr::new).to_vec()
            }
            Self::Direct { program, arguments } => {
                [program].into_iter().chain(arguments).map(OsString::as_os_str).collect()
            }
        }
    }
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

/// A time limit, such as "90s" or "30m".
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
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

impl fmt::Display for TimeLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

/// A memory limit, such as "512MiB" or "8GiB".
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct MemoryLimit(pub u64);

impl TryFrom<String> for MemoryLimit {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // No shell would start in less, so a smaller value means that the unit was forgotten.
        let size = text.parse::<ByteSize>().ok().filter(|size| *size >= ByteSize::mb(1));
        size.map(|size| Self(size.as_u64())).ok_or_else(|| {
            format!("`{text}` is not a memory limit, such as \"512MiB\" or \"8GiB\"")
        })
    }
}

/// The names of one or more checks on the forge.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Vec<String>")]
pub struct CheckNames(Vec<String>);

impl CheckNames {
    pub fn as_slice(&self) -> &[String] {
        &self.0
    }
}

impl TryFrom<Vec<String>> for CheckNames {
    type Error = &'static str;

    fn try_from(names: Vec<String>) -> Result<Self, Self::Error> {
        if names.is_empty() {
            Err("`ci` names no check, and would pass every tree")
        } else if names.iter().any(|name| name.trim().is_empty()) {
            Err("a name in `ci` is empty")
        } else {
            Ok(Self(names))
        }
    }
}

/// The name of a pull request's ref, with `{n}` for its number.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct PullRef(String);

impl PullRef {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for PullRef {
    type Error = &'static str;

    fn try_from(pattern: String) -> Result<Self, Self::Error> {
        if pattern.starts_with("refs/") && pattern.contains("{n}") {
            return Ok(Self(pattern));
        }
        Err("expected a full ref with {n} for the number, such as refs/pull/{n}/head")
    }
}

/// A glob for the names of branches, such as "land/*". `*` also matches `/`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct BranchGlob(#[schemars(with = "String")] GlobMatcher);

impl BranchGlob {
    /// `name` is without `refs/heads/`.
    pub fn matches(&self, name: &str) -> bool {
        self.0.is_match(name)
    }
}

impl TryFrom<String> for BranchGlob {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let has_prefix = ["refs/", "origin/"].iter().any(|prefix| text.starts_with(prefix));
        if text.is_empty() || has_prefix || text.ends_with('/') || text.contains(' ') {
            return Err(format!(
                "`{text}` would match no branch; write a pattern such as \"land/*\""
            ));
        }
        Glob::new(&text).map(|glob| Self(glob.compile_matcher())).map_err(|error| error.to_string())
    }
}

/// A glob for JUnit files. `*` does not match `/`, since an extra file would be read as a result.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(into = "String", try_from = "String")]
pub struct JunitGlob(GlobMatcher);

impl JunitGlob {
    pub fn as_str(&self) -> &str {
        self.0.glob().glob()
    }

    pub fn matches(&self, path: &Path) -> bool {
        self.0.is_match(path)
    }

    /// Tells whether a match could be at or below `path`.
    pub fn may_match_below(&self, path: &Path) -> bool {
        let is_literal = |part: &&str| !part.contains(['*', '?', '[', '{', '\\']);
        let start: PathBuf = self.as_str().split('/').take_while(is_literal).collect();
        let is_in_depth = self.as_str().contains("**")
            || path.components().count() <= self.as_str().split('/').count();
        is_in_depth && (path.starts_with(&start) || start.starts_with(path))
    }
}

impl FromStr for JunitGlob {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let inside_the_tree = PathSet::try_from(vec![text.to_owned()])?;
        let glob = GlobBuilder::new(&inside_the_tree.patterns()[0]).literal_separator(true).build();
        glob.map(|glob| Self(glob.compile_matcher())).map_err(|error| error.to_string())
    }
}

impl From<JunitGlob> for String {
    fn from(glob: JunitGlob) -> Self {
        glob.as_str().to_owned()
    }
}

/// A path on the machine that runs the checks. It starts with `/`, or with `~/` for the home folder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct HostPath(String);

impl HostPath {
    pub fn expand(&self, home: &Path) -> PathBuf {
        self.0.strip_prefix("~/").map_or_else(|| self.0.clone().into(), |rest| home.join(rest))
    }
}

impl TryFrom<String> for HostPath {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.strip_prefix('~').unwrap_or(&text).strip_prefix('/') {
            Some(rest) if rest.split('/').all(|part| matches!(part, "" | ".")) => {
                Err(format!("`{text}` would undo the sandbox; name a folder inside it"))
            }
            Some(rest) if !rest.contains(['\0', '*']) && rest.split('/').all(|it| it != "..") => {
                Ok(Self(text))
            }
            _ => Err(format!("`{text}` is not a path such as \"/opt/sdk\" or \"~/.config/pip\"")),
        }
    }
}

/// The name of a variable that a check may be given.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct VariableName(String);

impl VariableName {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for VariableName {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        if name.is_empty() || name.contains(['=', '\0', '*', ' ', ',']) {
            // What follows a `=` may be a secret.
            let start = name.split('=').next().unwrap_or_default();
            Err(format!("`{start}`: give one variable's name, with no value or wildcard"))
        } else if is_forge_token(name) {
            Err(format!("{name} is a forge token, which a change's code must never see"))
        } else if is_repository_variable(name) {
            Err(format!("{name} would point the check's git at your own repository"))
        } else if is_set_by_landgate(name) {
            Err(format!("{name} tells a check what it judges, so only landgate sets it"))
        } else {
            Ok(Self(name.to_owned()))
        }
    }
}

/// Lets serde read these types as the command line does, through `FromStr`.
macro_rules! try_from_string {
    ($($name:ty),*) => {$(
        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                text.parse()
            }
        }
    )*};
}

try_from_string!(TimeLimit, JunitGlob, VariableName);
