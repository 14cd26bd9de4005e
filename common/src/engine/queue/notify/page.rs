//! Brings one pull request's page up to date: its status, the queue's comment, and whether it is open.

use super::branches::{LandedBranch, objection_to_retarget};
use super::notice::Notice;
use crate::engine::Inputs;
use crate::engine::queue::comments::CommentRecord;
use crate::engine::queue::intake::{Intake, LookCache};
use crate::events::Note;
use crate::forge::Forge;
use crate::model::{
    ChangeStatus, CommitId, ForgeKind, Method, PullRequest, PullState, QueueEntry, ReviewKind,
    STATUS_NAME, WaitReason,
};
use crate::{Result, RetryPolicy};

/// One pull request, and what the queue knows of it.
pub(super) struct Page<'a> {
    pub entry: &'a QueueEntry,
    /// The pull request as the last look found it.
    pub listed: Option<&'a PullRequest>,
    /// Its place in line, from 1.
    pub place: Option<usize>,
    /// The pull request of the branch that it is against, if that has been merged into the base.
    pub merged_parent: Option<&'a PullRequest>,
    /// A status is on a commit, so of several pull requests at one head it speaks of the oldest.
    pub owns_status: bool,
    /// If not, only what the queue has said there before is put right.
    pub may_have_asked: bool,
    /// This process has written to it.
    pub has_heard: bool,
}

/// Sets the queue's status. A token may lack the right to, which is noted once.
#[derive(Default)]
pub(super) struct StatusSetter {
    has_noted: bool,
}

/// Writes to the pages of one round of news.
pub(super) struct PageWriter<'a> {
    intake: &'a Intake<'a>,
    forge: &'a dyn Forge,
    cache: &'a mut LookCache,
    statuses: &'a mut StatusSetter,
    /// The wait for the forge to notice a pushed merge, which all pull requests share.
    retry: RetryPolicy,
    /// The branches that have landed and may go, by their full names.
    pub spent_branches: Vec<(String, CommitId)>,
    pub has_retargeted: bool,
}

impl StatusSetter {
    pub fn set(
        &mut self,
        inputs: &Inputs<'_>,
        forge: &dyn Forge,
        pull: &PullRequest,
        notice: &Notice,
    ) -> Result<()> {
        forge.set_status(pull, &notice.status).inspect_err(|error| {
            if !std::mem::replace(&mut self.has_noted, true) {
                inputs.merger.observer.note(Note::StatusNotSet(error));
            }
        })
    }
}

impl<'a> PageWriter<'a> {
    pub fn new(
        intake: &'a Intake<'a>,
        forge: &'a dyn Forge,
        cache: &'a mut LookCache,
        statuses: &'a mut StatusSetter,
    ) -> Self {
        Self {
            intake,
            forge,
            cache,
            statuses,
            retry: Default::default(),
            spent_branches: Vec::new(),
            has_retargeted: false,
        }
    }

    /// Says on `page` what its entry does, unless that is no longer true. It tells whether the page now has
    /// a word from the queue.
    pub fn write(&mut self, page: &Page<'_>) -> Result<bool> {
        let inputs = self.intake.inputs;
        let QueueEntry { status, result } = page.entry;
        let change = &result.change;
        let prefix = inputs.forge.number_prefix()?;
        let pull = match (page.listed, status) {
            (Some(pull), ChangeStatus::Waits(_)) => pull.clone(),
            _ => self.forge.pull(change.pull.unwrap_or_default())?,
        };
        let is_open = pull.state == PullState::Open;
        let (notice, record) = match status {
            &ChangeStatus::Landed(commit) | &ChangeStatus::LandedEarlier(commit) => {
                self.write_landed(page.entry, pull, commit)?;
                return Ok(true);
            }
            _ if pull.head != change.head => return Ok(page.has_heard),
            ChangeStatus::Lands | ChangeStatus::Waits(WaitReason::InLine) => {
                (Notice::in_line(page.place), None)
            }
            ChangeStatus::Waits(reason) => {
                let refused = if *reason == WaitReason::IsBehind {
                    self.cache.admission.refused_as_behind
                } else {
                    None
                };
                (Notice::waiting(reason, prefix), refused.map(CommentRecord::RefusedAsBehind))
            }
            _ if !is_open => return Ok(page.has_heard),
            ChangeStatus::Empty => (Notice::empty(), None),
            ChangeStatus::Held { with } => {
                let hold = self.intake.lasting_holds().and_then(|it| it.for_forge(change));
                let hold = if result.conflict().is_none() { hold } else { None };
                (
                    Notice::held(result, with.as_deref(), hold.is_some(), prefix),
                    hold.map(CommentRecord::Hold),
                )
            }
        };

        let comment = self.cache.comments.read(self.forge, &pull)?.text();
        // After a rebase by the forge, nothing but this comment shows that the queue has landed it.
        if !is_open && comment.is_some_and(Notice::says_landed) {
            return Ok(true);
        }
        let has_comment = comment.is_some();
        let asks = is_open && page.may_have_asked && (has_comment || self.has_asked(&pull)?);
        if !(asks || has_comment || page.has_heard || is_open && self.has_status(&pull)?) {
            return Ok(false);
        }
        if asks
            && let Some(parent) = page.merged_parent
            && LandedBranch::of(inputs, self.forge, parent)?.is_some()
            && self.retarget(&pull, parent)?
        {
            return Ok(true);
        }
        if pull.state != PullState::Merged && page.owns_status {
            _ = self.statuses.set(inputs, self.forge, &pull, &notice);
        }
        // A new comment is mailed to everybody, which is too much for what a status can say and soon passes.
        let is_brief = match status {
            ChangeStatus::Waits(reason) => reason.is_brief(),
            _ => *status == ChangeStatus::Lands,
        };
        if has_comment || asks && !(is_brief && self.shows_statuses()?) {
            self.cache.comments.write(self.forge, &pull, &notice.comment, record)?;
        }
        Ok(true)
    }

    /// Where no label is needed, it is the first approval that asks for a place.
    fn has_asked(&self, pull: &PullRequest) -> Result<bool> {
        let is_known =
            !self.intake.by_default || self.intake.inputs.policy.config.queue.label.is_some();
        Ok(is_known
            || self.forge.reviews(pull.number)?.iter().any(|it| it.kind == ReviewKind::Approval))
    }

    /// A run that was killed may have left a success, which would open the merge button.
    fn has_status(&self, pull: &PullRequest) -> Result<bool> {
        let runs = || self.forge.checks(pull.head).unwrap_or_default();
        Ok(self.shows_statuses()? && runs().iter().any(|run| run.name == STATUS_NAME))
    }

    fn shows_statuses(&self) -> Result<bool> {
        Ok(self.intake.inputs.forge.location()?.is_some_and(|it| it.kind != ForgeKind::GitLab))
    }

    /// Points `child` at the branch that `parent` has landed on. It tells whether it did, and notes why not.
    fn retarget(&mut self, child: &PullRequest, parent: &PullRequest) -> Result<bool> {
        let inputs = self.intake.inputs;
        let cause = match objection_to_retarget(inputs, child, parent)? {
            Some(cause) => cause.to_owned(),
            None => match self.forge.retarget(child.number, &parent.base) {
                Err(error) => error.message,
                Ok(()) => {
                    self.has_retargeted = true;
                    return Ok(true);
                }
            },
        };
        inputs.merger.observer.note(Note::NotRetargeted(child.number, &cause));
        Ok(false)
    }

    fn write_landed(
        &mut self,
        entry: &QueueEntry,
        mut pull: PullRequest,
        commit: CommitId,
    ) -> Result<()> {
        let inputs = self.intake.inputs;
        let forge = self.forge;
        let head = entry.result.change.head;
        // A forge notices a merged head a moment after the push, and "merged" says more than "closed".
        let has_just_landed = matches!(entry.status, ChangeStatus::Landed(_));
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
        let url = forge.commit_url(commit);
        let is_open = pull.state == PullState::Open;
        if is_open && pull.head != head {
            inputs.merger.observer.note(Note::PushedWhileLanding(pull.number));
            return self.cache.comments.write(
                forge,
                &pull,
                &Notice::landed_in_part(head, commit, &url),
                None,
            );
        }
        if !is_open
            && self.cache.comments.read(forge, &pull)?.text().is_some_and(Notice::says_landed)
        {
            return Ok(());
        }

        // The comment comes after the retargeting, so that its absence shows a later run what is left to do.
        let pull = PullRequest { head, ..pull };
        let notice = Notice::landed(commit, &url);
        let branch = LandedBranch::of(inputs, forge, &pull)?;
        let mut is_spent = inputs.policy.config.queue.delete_branches;
        for child in branch.iter().flat_map(|branch| &branch.children) {
            is_spent &= self.retarget(child, &pull)?;
        }
        _ = self.statuses.set(inputs, forge, &pull, &notice);
        self.cache.comments.write(forge, &pull, &notice.comment, None)?;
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
}
