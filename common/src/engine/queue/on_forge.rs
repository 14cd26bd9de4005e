//! Reads what has become of a pull request whose queue runs elsewhere, for `submit` and `status`.
//!
//! That it has landed is taken only from git or from the forge. The queue's comment tells the rest.

use super::comment_cache::{CommentCache, Thread};
use crate::Result;
use crate::engine::{Inputs, Invocation, Selection, Source, Workspace};
use crate::forge::Forge;
use crate::git::ScratchMode;
use crate::model::{
    Change, ChangeName, ChangeStatus, CommitId, PullRequest, QueueEntry, Tip, WaitReason,
};

/// One pull request at one head, and the ways to learn what becomes of it.
pub(super) struct RemotePull<'a> {
    pub inputs: &'a Inputs<'a>,
    pub forge: Box<dyn Forge + 'a>,
    pub change: Change,
    pub number: u64,
    comments: CommentCache,
}

/// What the queue's comment says.
pub(super) enum Word {
    /// The queue can do no more for the head, unless somebody acts.
    Answer(ChangeStatus),
    /// This is the comment's first line, if there is a comment.
    NotYet(Option<String>),
}

/// Returns the full name of the base, and where the pull request with this `name` stands there.
pub(crate) fn ask_forge(
    invocation: &Invocation<'_>,
    source: &Source,
    name: &ChangeName,
) -> Result<(String, QueueEntry)> {
    let workspace = &Workspace::open(invocation, None, false, ScratchMode::Reuse)?;
    let selection = &Selection::Named(vec![name.clone()]);
    let inputs = &Inputs::pin_even_if_policy_is_broken(workspace, source, selection)?;
    let (mut remote, pull) = RemotePull::pin(workspace, inputs, selection)?;
    let base = inputs.base.tip;
    let status = if let Some(commit) = remote.landing(&pull, base)? {
        ChangeStatus::LandedEarlier(commit)
    } else if let Some(reason) = remote.why_not_queued(&pull)? {
        ChangeStatus::Waits(reason)
    } else {
        match remote.read_comment(&pull, base)? {
            Word::Answer(status) => status,
            Word::NotYet(line) => {
                let word = line.map_or_else(|| remote.status_line(), Some);
                ChangeStatus::Waits(WaitReason::Elsewhere(word))
            }
        }
    };
    workspace.record_outcome(&Ok(()));
    Ok((inputs.base.name.clone(), QueueEntry::new(&remote.change, status)))
}

impl<'a> RemotePull<'a> {
    /// Pins the one pull request that `selection` names, and returns it with what the forge says of it.
    pub fn pin(
        workspace: &Workspace<'_>,
        inputs: &'a Inputs<'a>,
        selection: &Selection,
    ) -> Result<(Self, PullRequest)> {
        let forge = inputs.forge.require_client()?;
        let mut change = inputs.require_changes(workspace, selection)?.list.swap_remove(0);
        let number = change.pull.expect("the selection names a pull request");
        let pull = forge.pull(number)?;
        change.title = Some(pull.title.clone());
        let mut comments = CommentCache::of_any_queue();
        comments.learn_base(inputs)?;
        Ok((Self { inputs, forge, change, number, comments }, pull))
    }

    /// The commit that the head has landed as, if it is in `base`.
    pub fn landing(&mut self, pull: &PullRequest, base: Tip) -> Result<Option<CommitId>> {
        let scratch = self.inputs.merger.scratch();
        let head = self.change.head;
        if let Some(commit) = scratch.landing_by_trailer(base.commit, head)? {
            return Ok(Some(commit));
        }
        if scratch.merge_bases(base.commit, head)? == [head] {
            return Ok(Some(head));
        }
        if !pull.is_merged_into(self.inputs.base.branch_name()?) || pull.head != head {
            return Ok(None);
        }
        // The forge has squashed or rebased it, and left no trailer. If a queue had it do so, that says as what.
        let recorded = self.comments.fetch(&*self.forge, pull)?.landed_as;
        Ok(Some(match recorded {
            Some(commit)
                if scratch.has_commit(commit)?
                    && scratch.merge_bases(base.commit, commit)? == [commit] =>
            {
                commit
            }
            _ => base.commit,
        }))
    }

    pub fn why_not_queued(&self, pull: &PullRequest) -> Result<Option<WaitReason>> {
        let label = self.inputs.policy.config.queue.label.as_ref();
        Ok(WaitReason::of_state(pull, self.inputs.base.branch_name()?, label))
    }

    pub fn read_comment(&mut self, pull: &PullRequest, base: Tip) -> Result<Word> {
        let thread = self.comments.fetch(&*self.forge, pull)?;
        let status = recorded_status(&thread, self.change.head, base.commit);
        Ok(status.map_or_else(|| Word::NotYet(thread.first_line()), Word::Answer))
    }

    /// Where a forge shows statuses, a pull request that is merely in line has only that.
    fn status_line(&self) -> Option<String> {
        let name = self.inputs.status_name().ok()?;
        let runs = self.forge.checks(self.change.head).ok()?;
        runs.iter()
            .any(|run| run.name == name)
            .then(|| "the queue has it, and its status on the forge says more".to_owned())
    }
}

/// The status that the queue's comment records for `head`, if it is an answer and still holds on `base`.
fn recorded_status(thread: &Thread, head: CommitId, base: CommitId) -> Option<ChangeStatus> {
    if let Some(recorded) = &thread.hold {
        return (recorded.hold.head == head && !thread.is_retried).then(|| recorded.hold.status());
    }
    let recorded = thread.status.as_ref()?;
    let still_holds = recorded.head == head && recorded.base.is_none_or(|then| then == base);
    still_holds.then(|| recorded.status.clone())
}
