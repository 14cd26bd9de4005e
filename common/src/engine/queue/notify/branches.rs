//! Tidies up after a landing: retargets what was stacked on a branch, and removes the branch.

use crate::Result;
use crate::engine::Inputs;
use crate::events::Note;
use crate::forge::Forge;
use crate::git::{PushResult, RefUpdate};
use crate::model::{CommitId, PullRequest, PullState};

/// One push removes at most this many branches, which keeps git's arguments short.
const MAX_DELETED: usize = 200;

/// The branch of a pull request that has landed, and that has no other use.
pub(super) struct LandedBranch {
    pub name: String,
    /// The pull requests against it.
    pub children: Vec<PullRequest>,
}

impl LandedBranch {
    /// A branch that is protected, or is the default one, lives on after a pull request from it.
    pub fn of(inputs: &Inputs<'_>, forge: &dyn Forge, pull: &PullRequest) -> Result<Option<Self>> {
        let listing = inputs.remotes.listing(inputs.remotes.require_main()?)?;
        let is_topic = |name: &&String| Some(name.as_str()) != listing.refs.default_branch();
        let Some(name) = pull.branch.as_ref().filter(is_topic) else { return Ok(None) };
        let children = forge.open_pulls(name)?;
        let tip = listing.refs.get(&format!("refs/heads/{name}"));
        let matters = inputs.policy.config.queue.delete_branches || !children.is_empty();
        let lives_on = match tip {
            Some(tip) => tip != pull.head.into() || (matters && forge.rules(name)?.is_protected),
            None => false,
        };
        Ok((!lives_on).then(|| Self { name: name.clone(), children }))
    }

    /// A forge closes a pull request whose branch is removed.
    pub fn is_head_of_another(&self, forge: &dyn Forge, landed: u64) -> Result<bool> {
        Ok(forge.recent_pulls()?.iter().any(|pull| {
            pull.state == PullState::Open
                && pull.number != landed
                && pull.branch.as_ref() == Some(&self.name)
        }))
    }
}

/// Says why `child` must not simply follow `parent`, which has landed.
pub(super) fn objection_to_retarget(
    inputs: &Inputs<'_>,
    child: &PullRequest,
    parent: &PullRequest,
) -> Result<Option<&'static str>> {
    if child.branch.as_ref() == Some(&parent.base) {
        return Ok(Some("it is from the base itself"));
    }
    let heads = inputs.remotes.pull_head(child.number)?.map(|head| (child.number, head));
    let fetched = inputs.finder().fetch_pulls(&heads.into_iter().collect())?;
    // Its reviewers saw only its own commits. Those of an older parent may hold what was since rejected.
    let scratch = inputs.merger.scratch();
    let has_parent = match fetched.first() {
        Some(child) if scratch.has_commit(parent.head).unwrap_or(false) => {
            scratch.merge_bases(child.head, parent.head)? == [parent.head]
        }
        _ => false,
    };
    Ok((!has_parent).then_some("it lacks the head that has landed, and needs a rebase"))
}

/// Removes each of `branches`, given by its full name, if it is still at the head that has landed.
pub(super) fn delete(inputs: &Inputs<'_>, mut branches: Vec<(String, CommitId)>) -> Result<()> {
    if branches.is_empty() || !inputs.policy.config.queue.delete_branches {
        return Ok(());
    }
    let listing = inputs.remotes.listing(inputs.remotes.require_main()?)?;
    let Some(remote) = &listing.remote else { return Ok(()) };
    branches.retain(|(name, head)| listing.refs.get(name) == Some((*head).into()));
    for branches in branches.chunks(MAX_DELETED) {
        let updates =
            branches.iter().map(|(name, head)| RefUpdate { name, from: Some(*head), to: None });
        if let PushResult::Failed(cause) =
            &remote.push(inputs.merger.scratch(), &Vec::from_iter(updates))?
        {
            inputs.merger.observer.note(Note::BranchNotDeleted(cause));
        }
    }
    Ok(())
}
