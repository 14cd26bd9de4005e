//! Asks jj what git cannot tell in a colocated repository: the commit of a change id, and where a workspace is at.
//!
//! jj is never allowed to snapshot a working copy, since that would write to the repository.

use std::path::{Path, PathBuf};
use std::process::Command;

use bstr::ByteSlice;

use crate::model::CommitId;
use crate::process::{self, signals};
use crate::{Error, Result};

/// A working copy of jj's.
#[derive(Clone, Debug)]
pub struct JjWorkspace {
    pub root: PathBuf,
}

/// A commit as jj knows it.
pub struct JjRevision {
    pub commit: CommitId,
    /// The beginning of its change id.
    pub change_id: String,
}

impl JjWorkspace {
    /// Finds the workspace that `folder` is in, unless a work tree of git's alone is nearer.
    pub fn around(folder: &Path) -> Option<Self> {
        let folder = folder.canonicalize().ok()?;
        let is_root = |it: &&Path| it.join(".jj/repo").exists() || it.join(".git").exists();
        let root = folder.ancestors().find(is_root)?;
        root.join(".jj/repo").exists().then(|| Self { root: root.to_owned() })
    }

    /// Whether git knows it as a work tree. It does not know one that `jj workspace add` has made.
    pub fn is_known_to_git(&self) -> bool {
        self.root.join(".git").exists()
    }

    /// The root of the git work tree that holds its repository.
    pub fn colocated_root(&self) -> Result<PathBuf> {
        let git_dir = PathBuf::from(self.ask(&["git", "root"])?.trim_end_matches('\n'));
        match git_dir.parent() {
            Some(root) if git_dir.ends_with(".git") => Ok(root.to_owned()),
            _ => Err(Error::repository(
                "this jj repository is not colocated with git",
                "run `jj git colocation enable`",
            )),
        }
    }

    /// Lists the first two commits of `revset`, which is enough to tell whether it names just one.
    pub fn revisions(&self, revset: &str) -> Result<Vec<JjRevision>> {
        let template = r#"commit_id ++ " " ++ change_id.shortest(8) ++ "\n""#;
        let revset = format!("--revisions={revset}");
        let listing = self.ask(&["log", "--no-graph", "--limit=2", &revset, "-T", template])?;
        let revision = |line: &str| {
            let (commit, change_id) = line.split_once(' ')?;
            Some(JjRevision { commit: commit.parse().ok()?, change_id: change_id.to_owned() })
        };
        Ok(listing.lines().filter_map(revision).collect())
    }

    /// What git would call its `HEAD`: the parent of the working copy's commit, or that commit if it is a merge.
    pub fn head(&self) -> Result<Option<JjRevision>> {
        let mut parents = self.revisions("@- ~ root()")?;
        if parents.len() > 1 { Ok(self.revisions("@")?.pop()) } else { Ok(parents.pop()) }
    }

    fn ask(&self, words: &[&str]) -> Result<String> {
        let mut command = Command::new("jj");
        command.current_dir(&self.root).args(["--ignore-working-copy", "--color=never"]);
        let output = process::capture(command.args(words), Vec::new());
        signals::check()?;
        let output = output.map_err(|cause| {
            Error::repository(format!("cannot run jj: {cause}"), "put `jj` on your PATH")
        })?;
        if !output.status.success() {
            let said = output.stderr.lines().next().unwrap_or_default().to_str_lossy();
            return Err(Error::change(format!("jj says: {said}"), "`jj log` lists the changes"));
        }
        Ok(output.stdout.to_str_lossy().into_owned())
    }
}
