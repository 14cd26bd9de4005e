//! Finishes a landing on the forge and the remote: it retargets what was stacked on the change, closes its
//! pull request, and removes its branch. All of it can be done twice, so the run after a crash does the rest.

use super::comment_cache::CommentCache;
use crate::engine::Inputs;
use crate::events::Note;
use crate::forge::Forge;
use crate::git::{PushResult, RefUpdate};
use crate::model::{ChangeStatus, CommitId, Method, PullRequest, PullState, QueueEntry};
use crate::{Result, RetryPolicy};

/// One push removes at most this many branches, which keeps git's arguments short.
const MAX_DELETED: usize = 200;

/// Finishes the landings of one round.
pub(super) struct Finisher<'a> {
    inputs: &'a Inputs<'a>,
    /// The wait for the forge to notice a pushed merge, which all pull requests share.
    retry: RetryPolicy,
    /// The branches that have landed and may go, by their full names.
    spent_branches: Vec<(String, CommitId)>,
    /// A pull request has been retargeted to the base, and so may be admitted now.
    pub has_retargeted: bool,
}

/// How much of a pull request has landed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Extent {
    Whole,
    /// It was pushed to while it landed, and stays open.
    UpToOldHead,
}

/// The branch of a pull request that has landed, and that has no other use.
struct LandedBranch {
    name: String,
    /// The pull requests against it.
    children: Vec<PullRequest>,
}

impl<'a> Finisher<'a> {
    pub fn new(inputs: &'a Inputs<'a>) -> Self {
        Self {
            inputs,
            retry: RetryPolicy::default(),
            spent_branches: Vec::new(),
            has_retargeted: false,
        }
    }

    /// Finishes the landing of the pull request in `entry` as `commit`, unless that has been done. `record`
    /// puts the landing on its page, which shows a later run that the retargeting is over.
    pub fn finish_pull(
        &mut self,
        forge: &dyn Forge,
        QueueEntry { change, status }: &QueueEntry,
        commit: CommitId,
        comments: &mut CommentCache,
        record: impl FnOnce(&PullRequest, Extent, &mut CommentCache) -> Result<()>,
    ) -> Result<()> {
        let inputs = self.inputs;
        let head = change.head;
        let mut pull = forge.pull(change.pull.unwrap_or_default())?;
        // A forge notices a merged head a moment after the push, and "merged" says more than "closed".
        let has_just_landed = matches!(status, ChangeStatus::Landed { .. });
        let may_show_merged = has_just_landed && inputs.merger.method == Method::Merge;
        while may_show_merged && pull.state == PullState::Open && self.retry.pause(drop)? {
            pull = forge.pull(pull.number)?;
        }
        // A head that is merely in the base may have been pushed back to it, and landed nothing. And the
        // pull request may be open against another branch, where it has not landed.
        let is_in_doubt = !has_just_landed && (pull.state == PullState::Closed || commit == head);
        if is_in_doubt || pull.base != inputs.base.branch_name()? {
            return Ok(());
        }
        let is_open = pull.state == PullState::Open;
        if is_open && pull.head != head {
            inputs.merger.observer.note(Note::PushedWhileLanding(pull.number));
            return record(&pull, Extent::UpToOldHead, comments);
        }
        if !is_open && comments.read(forge, &pull)?.records_landing {
            return Ok(());
        }

        let pull = PullRequest { head, ..pull };
        let branch = LandedBranch::of(inputs, forge, &pull)?;
        let mut is_spent = inputs.policy.config.queue.delete_branches;
        for child in branch.iter().flat_map(|branch| &branch.children) {
            is_spent &= self.retarget(forge, child, &pull)?;
        }
        record(&pull, Extent::Whole, comments)?;
        if is_open {
            forge.close(pull.number, commit)?;
        }
        if is_spent
            && let Some(branch) = branch
            && !branch.is_head_of_another(forge, pull.number)?
        {
            self.spent_branches.push((format!("refs/heads/{}", branch.name), head));
        }
        Ok(())
    }

    /// Notes that the branch in `entry` may go, if it is one of `[queue] branches` and has landed.
    pub fn finish_branch(&mut self, QueueEntry { change, status }: &QueueEntry) {
        // A head that is merely in the base is a branch that nobody has committed to yet.
        if status.commit().is_some_and(|commit| commit != change.head)
            && let Some(name) = self.inputs.queue_branch(change)
        {
            self.spent_branches.push((name, change.head));
        }
    }

    /// Retargets a `child` that was left behind when `parent` was merged. It tells whether it did.
    pub fn adopt(
        &mut self,
        forge: &dyn Forge,
        child: &PullRequest,
        parent: &PullRequest,
    ) -> Result<bool> {
        Ok(LandedBranch::of(self.inputs, forge, parent)?.is_some()
            && self.retarget(forge, child, parent)?)
    }

    /// Removes the branches of all that has been finished.
    pub fn delete_branches(self) -> Result<()> {
        delete(self.inputs, self.spent_branches)
    }

    /// Points `child` at the branch that `parent` has landed on. It tells whether it did, and notes why not.
    fn retarget(
        &mut self,
        forge: &dyn Forge,
        child: &PullRequest,
        parent: &PullRequest,
    ) -> Result<bool> {
        let cause = match objection_to_retarget(self.inputs, child, parent)? {
            Some(cause) => cause.to_owned(),
            None => match forge.retarget(child.number, &parent.base) {
                Err(error) => error.message,
                Ok(()) => {
                    self.has_retargeted = true;
                    return Ok(true);
                }
            },
        };
        self.inputs.merger.observer.note(Note::NotRetargeted(child.number, &cause));
        Ok(false)
    }
}

impl LandedBranch {
    /// A branch that is protected, or is the default one, lives on after a pull request from it.
    fn of(inputs: &Inputs<'_>, forge: &dyn Forge, pull: &PullRequest) -> Result<Option<Self>> {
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
    fn is_head_of_another(&self, forge: &dyn Forge, landed: u64) -> Result<bool> {
        Ok(forge.recent_pulls()?.iter().any(|pull| {
            pull.state == PullState::Open
                && pull.number != landed
                && pull.branch.as_ref() == Some(&self.name)
        }))
    }
}

/// Says why `child` must not simply follow `parent`, which has landed.
fn objection_to_retarget(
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
fn delete(inputs: &Inputs<'_>, mut branches: Vec<(String, CommitId)>) -> Result<()> {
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
