//! Finishes a landing on the forge and the remote: it retargets what was stacked on the change, closes its
//! pull request, and removes its branch. All of it can be done twice, so the run after a crash does the rest.

use super::comment_cache::CommentCache;
use crate::engine::Inputs;
use crate::events::Note;
use crate::forge::Forge;
use crate::git::{PushResult, RefUpdate};
use crate::model::{
    BranchKind, ChangeStatus, CommitId, Method, ObjectId, PullRequest, PullState, QueueEntry,
};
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
    /// The pull requests that have landed, and whose branches may go unless others use them.
    spent_pulls: Vec<PullRequest>,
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
    /// No rule forbids deleting it.
    may_go: bool,
    /// The pull requests against it.
    children: Vec<PullRequest>,
}

impl<'a> Finisher<'a> {
    pub fn new(inputs: &'a Inputs<'a>) -> Self {
        Self {
            inputs,
            retry: RetryPolicy::default(),
            spent_branches: Vec::new(),
            spent_pulls: Vec::new(),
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
        if is_spent && branch.is_some_and(|branch| branch.may_go) {
            self.spent_pulls.push(pull);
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
    pub fn delete_branches(mut self) -> Result<()> {
        let unused = self.unused_branches()?;
        self.spent_branches.extend(unused);
        delete(self.inputs, self.spent_branches)
    }

    /// Lists the branches of `spent_pulls` that no open pull request is from or against. A forge would close
    /// such a pull request along with the branch.
    fn unused_branches(&self) -> Result<Vec<(String, CommitId)>> {
        let mut unused = Vec::new();
        if self.spent_pulls.is_empty() {
            return Ok(unused);
        }
        let mut open = self.inputs.forge.require_client()?.all_open_pulls()?;
        if !open.is_whole {
            let cause = "the forge cannot describe every open pull request, and one may use it";
            self.inputs.merger.observer.note(Note::BranchNotDeleted(cause));
            return Ok(unused);
        }
        open.pulls.retain(|pull| self.spent_pulls.iter().all(|spent| spent.number != pull.number));
        for spent in &self.spent_pulls {
            let Some(name) = &spent.branch else { continue };
            if open.pulls.iter().all(|pull| pull.branch != spent.branch && pull.base != *name) {
                unused.push((format!("refs/heads/{name}"), spent.head));
            }
        }
        Ok(unused)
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
        let Some(name) = &pull.branch else { return Ok(None) };
        let children = forge.open_pulls(name)?;
        let matters = inputs.policy.config.queue.delete_branches || !children.is_empty();
        if !matters || tip_of(inputs, name)?.is_some_and(|tip| tip != pull.head.into()) {
            return Ok(None);
        }
        let kind = branch_kind(inputs, forge, name)?;
        if kind == BranchKind::LongLived {
            return Ok(None);
        }
        Ok(Some(Self { may_go: kind == BranchKind::Topic, children }))
    }
}

/// The default branch is long-lived whatever protects it, and a branch that is gone was a topic.
pub(super) fn branch_kind(
    inputs: &Inputs<'_>,
    forge: &dyn Forge,
    name: &str,
) -> Result<BranchKind> {
    let listing = inputs.remotes.listing(inputs.remotes.require_main()?)?;
    if listing.refs.default_branch() == Some(name) {
        return Ok(BranchKind::LongLived);
    }
    if tip_of(inputs, name)?.is_none() {
        return Ok(BranchKind::Topic);
    }
    forge.branch_kind(name).or_else(|error| {
        // A forge may delete a merged branch by itself, a moment after the merge.
        inputs.remotes.forget_listings();
        if tip_of(inputs, name)?.is_none() { Ok(BranchKind::Topic) } else { Err(error) }
    })
}

fn tip_of(inputs: &Inputs<'_>, branch: &str) -> Result<Option<ObjectId>> {
    let listing = inputs.remotes.listing(inputs.remotes.require_main()?)?;
    Ok(listing.refs.get(&format!("refs/heads/{branch}")))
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
