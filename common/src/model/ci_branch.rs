//! Names the temporary branch on which the team's CI tests a tree, and recognises CI definitions.

use std::sync::LazyLock;

use bstr::{BStr, ByteSlice};

use super::ids::{CommitId, ObjectId};
use super::path_set::PathSet;

const PREFIX: &str = "refs/heads/landgate-ci/";

/// These patterns are in lower case, since a runner's file system may ignore case.
const CI_DEFINITIONS: &[&str] = &[
    ".github/workflows",
    ".github/actions",
    ".gitea/workflows",
    ".gitea/actions",
    ".forgejo/workflows",
    ".forgejo/actions",
    "**/action.{yml,yaml}",
    "*.gitlab-ci.{yml,yaml}",
    ".gitlab",
    ".azure-pipelines",
    ".buildkite",
    ".circleci",
    ".semaphore",
    ".teamcity",
    ".tekton",
    ".woodpecker",
    ".{appveyor,cirrus,drone,travis,woodpecker}.*",
    "{appveyor,azure-pipelines,bitbucket-pipelines,buildkite,buildspec,cloudbuild}*.{yml,yaml}",
    "**/jenkinsfile*",
];

/// Whether `path` tells a CI what to run, or could be a symbolic link or a submodule that leads to such a file.
pub fn is_ci_definition(path: &BStr) -> bool {
    static DEFINITIONS: LazyLock<PathSet> =
        LazyLock::new(|| PathSet::built_in(CI_DEFINITIONS.iter().copied()));
    let path = path.to_ascii_lowercase();
    DEFINITIONS.contains(path.as_bstr()) || DEFINITIONS.reaches_into(path.as_bstr())
}

pub fn first_ci_definition<'p>(paths: impl IntoIterator<Item = &'p BStr>) -> Option<&'p BStr> {
    paths.into_iter().find(|path| is_ci_definition(path))
}

/// A temporary branch that holds one commit for the CI to test.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CiBranch {
    /// From this Unix time on, any run may remove the branch.
    pub expiry: u64,
    pub commit: CommitId,
}

impl CiBranch {
    pub fn full_name(&self) -> String {
        format!("{PREFIX}{}-{}", self.expiry, self.commit)
    }

    /// Parses a ref's name. The ref is landgate's only while it points at the commit in that name.
    pub fn from_ref(name: &str, target: ObjectId) -> Option<Self> {
        let (expiry, commit) = name.strip_prefix(PREFIX)?.split_once('-')?;
        let branch = Self { expiry: expiry.parse().ok()?, commit: commit.parse().ok()? };
        (branch.full_name() == name && target == branch.commit.into()).then_some(branch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ci_definition_is_told_from_its_neighbours() {
        let is_definition = |path: &str| first_ci_definition([path.into()]).is_some();
        for path in [
            ".github/workflows/ci.yml",
            ".GitHub/Actions/a/run.sh",
            ".github",
            ".forgejo/workflows",
            ".gitlab-ci.yml",
            "ci/build.gitlab-ci.yml",
            ".gitlab/ci/test.yml",
            "action.yml",
            ".drone.star",
            "azure-pipelines.yml",
            "Jenkinsfile",
        ] {
            assert!(is_definition(path), "{path}");
        }
        for path in [".github/CODEOWNERS", "docs/workflows/a.md", "transaction.yml", ".gitignore"] {
            assert!(!is_definition(path), "{path}");
        }
    }
}
