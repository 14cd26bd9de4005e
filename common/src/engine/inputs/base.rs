//! Finds the commit that changes land on.

use super::remotes::{RefTarget, Remotes};
use crate::git::TrackingName;
use crate::model::{Base, RemoteBranch, may_be_revision, redact};
use crate::{Error, Result};

/// A base whose commit may still have to be fetched.
struct Located {
    name: String,
    branch: Option<RemoteBranch>,
    target: RefTarget,
}

/// Pins the base that the user typed, or else the default one. What `also` names comes in the same
/// fetch.
pub(super) fn pin(
    typed: Option<&str>,
    remotes: &Remotes<'_>,
    also: impl FnOnce() -> Result<Vec<RefTarget>>,
) -> Result<Base> {
    let is_shallow = remotes.fetcher.copy_shallow_boundary(remotes.user)?;
    let Located { name, branch, target } = match typed {
        Some(typed) => named(typed, remotes)?,
        None => default(remotes)?,
    };
    remotes.fetch([&target].into_iter().chain(&also()?), is_shallow)?;
    let scratch = remotes.fetcher.scratch;
    let commit = scratch.peel(target.id, &target.suffix)?;
    let commit = commit.ok_or_else(|| missing(format!("the base `{name}` names no commit")))?;
    Ok(Base { name, branch, tip: scratch.tip(commit)? })
}

fn named(typed: &str, remotes: &Remotes<'_>) -> Result<Located> {
    if !may_be_revision(typed) {
        return Err(missing(format!("`{}` is not the name of a base", redact::urls(typed))));
    }
    match remotes.user.tracking_name(typed)? {
        Some(name) => {
            remotes.warn_of_local_branch(typed)?;
            on_remote(&name, remotes)
        }
        None => local(typed, remotes)?
            .ok_or_else(|| missing(format!("the base `{typed}` names no commit here"))),
    }
}

fn default(remotes: &Remotes<'_>) -> Result<Located> {
    if !remotes.user.remote_names().is_empty() {
        let remote = remotes.require_main()?.to_owned();
        let head = TrackingName { remote, branch: "HEAD".into(), suffix: String::new() };
        return on_remote(&head, remotes);
    }
    for branch in ["refs/heads/main", "refs/heads/master"] {
        if let Some(base) = local(branch, remotes)? {
            return Ok(base);
        }
    }
    Err(missing("there is no remote, and no commit on a branch called main or master".into()))
}

fn on_remote(name: &TrackingName, remotes: &Remotes<'_>) -> Result<Located> {
    let tracked = remotes.tracked(name)?.ok_or_else(|| {
        let what = match name.branch.as_str() {
            "HEAD" => "default branch".to_owned(),
            branch => format!("branch `{branch}`"),
        };
        missing(remotes.lacks(&name.remote, &what))
    })?;
    let branch = RemoteBranch { remote: name.remote.clone(), full_name: tracked.source };
    Ok(Located {
        name: tracked.name.full_name() + &name.suffix,
        branch: name.suffix.is_empty().then_some(branch),
        target: tracked.target,
    })
}

fn local(revision: &str, remotes: &Remotes<'_>) -> Result<Option<Located>> {
    let Some(commit) = remotes.user.resolve(&[revision])?.pop().flatten() else { return Ok(None) };
    let name = remotes.user.full_name(revision)?.unwrap_or_else(|| revision.to_owned());
    Ok(Some(Located { name, branch: None, target: RefTarget::local(commit) }))
}

fn missing(message: String) -> Error {
    Error::base(message, "name the branch that changes land on, with --base REV")
}
