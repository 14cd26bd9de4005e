//! Which commit changes land on.

use super::remotes::{Remotes, Target};
use crate::git::TrackingName;
use crate::model::change::may_be_revision;
use crate::model::landing::Tip;
use crate::model::redact;
use crate::{Error, ErrorKind, Result};

#[derive(Clone, Debug)]
pub struct Base {
    /// The full name of its ref, or the revision as typed.
    pub name: String,
    /// `None` for a local one.
    pub branch: Option<RemoteBranch>,
    pub tip: Tip,
}

#[derive(Clone, Debug)]
pub struct RemoteBranch {
    pub remote: String,
    /// As the remote calls it: `refs/heads/main`.
    pub full_name: String,
}

/// A base that may still have to be fetched.
pub(super) struct LocatedBase {
    name: String,
    branch: Option<RemoteBranch>,
    pub target: Target,
}

impl LocatedBase {
    pub fn find(typed: Option<&str>, remotes: &Remotes<'_>) -> Result<Self> {
        let Some(typed) = typed else { return Self::by_default(remotes) };
        if !may_be_revision(typed) {
            let typed = redact::urls(typed);
            return Err(missing(format!("`{typed}` is not the name of a base")));
        }
        match remotes.user.tracking_name(typed)? {
            Some(name) => {
                remotes.warn_of_namesake(typed)?;
                Self::on_remote(&name, remotes)
            }
            None => Self::local(typed, remotes)?
                .ok_or_else(|| missing(format!("the base `{typed}` names no commit here"))),
        }
    }

    fn by_default(remotes: &Remotes<'_>) -> Result<Self> {
        if !remotes.user.remote_names().is_empty() {
            let remote = remotes.main()?.to_owned();
            return Self::on_remote(
                &TrackingName { remote, branch: "HEAD".into(), suffix: String::new() },
                remotes,
            );
        }
        for branch in ["refs/heads/main", "refs/heads/master"] {
            if let Some(base) = Self::local(branch, remotes)? {
                return Ok(base);
            }
        }
        Err(missing("there is no remote, and no branch called main or master".into()))
    }

    fn on_remote(name: &TrackingName, remotes: &Remotes<'_>) -> Result<Self> {
        let tracked = remotes.tracked(name)?.ok_or_else(|| {
            let what = if name.branch == "HEAD" {
                "default branch".into()
            } else {
                format!("branch `{}`", name.branch)
            };
            missing(format!("{} {what}", remotes.lacks(&name.remote)))
        })?;
        let branch = RemoteBranch { remote: name.remote.clone(), full_name: tracked.source };
        Ok(Self {
            name: tracked.name.full_name() + &name.suffix,
            branch: name.suffix.is_empty().then_some(branch),
            target: tracked.target,
        })
    }

    fn local(revision: &str, remotes: &Remotes<'_>) -> Result<Option<Self>> {
        let Some(commit) = remotes.user.resolve(&[revision])?.pop().flatten() else {
            return Ok(None);
        };
        Ok(Some(Self {
            name: remotes.user.full_name(revision)?.unwrap_or_else(|| revision.to_owned()),
            branch: None,
            target: Target::local(commit),
        }))
    }

    /// Once its target has been fetched.
    pub fn pin(self, remotes: &Remotes<'_>) -> Result<Base> {
        let scratch = remotes.fetcher.scratch;
        let commit = scratch.peel(self.target.id, &self.target.suffix)?;
        let commit =
            commit.ok_or_else(|| missing(format!("the base `{}` names no commit", self.name)))?;
        Ok(Base { name: self.name, branch: self.branch, tip: scratch.tip(commit)? })
    }
}

fn missing(message: String) -> Error {
    Error::new(ErrorKind::Base, message, "name the branch that changes land on, with --base REV")
}
