//! Brings one pull request's page up to date: its status, and the queue's comment.

use super::notice::{Notice, Standing};
use crate::Result;
use crate::engine::Inputs;
use crate::engine::queue::comment_cache::{CommentCache, CommentRecord, RecordedStatus};
use crate::engine::queue::finish::{Extent, Finisher};
use crate::engine::queue::setup::Setup;
use crate::events::Note;
use crate::forge::Forge;
use crate::model::{
    ChangeStatus, CheckResult, CommitId, ForgeKind, Hold, HoldCause, Millis, PullRequest,
    PullState, QueueEntry, Records, ReviewKind, WaitReason, brief_checks,
};

const MAX_RECORDED_PATHS: usize = 20;

/// One pull request, and what the queue knows of it.
pub(super) struct Page<'a> {
    pub entry: &'a QueueEntry,
    /// The pull request as the last look found it.
    pub listed: Option<&'a PullRequest>,
    /// Its place in line, from 1.
    pub place: Option<usize>,
    pub standing: Option<Standing>,
    /// The changes that it waits behind in its lanes.
    pub behind: Option<String>,
    pub lands_at: Option<Millis>,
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
pub(super) struct PageWriter<'w, 'a> {
    pub setup: Setup<'a>,
    pub forge: &'w dyn Forge,
    pub records: &'w Records,
    pub comments: &'w mut CommentCache,
    pub statuses: &'w mut StatusSetter,
    pub finisher: &'w mut Finisher<'a>,
}

impl StatusSetter {
    pub fn set(
        &mut self,
        inputs: &Inputs<'_>,
        forge: &dyn Forge,
        pull: &PullRequest,
        notice: &Notice,
    ) -> Result<()> {
        forge.set_status(pull, &inputs.status_name()?, &notice.status).inspect_err(|error| {
            if !std::mem::replace(&mut self.has_noted, true) {
                inputs.merger.observer.note(Note::StatusNotSet(error));
            }
        })
    }
}

impl PageWriter<'_, '_> {
    /// Says on `page` what its entry does, unless that is no longer true. It tells whether the page now has
    /// a word from the queue.
    pub fn write(&mut self, page: &Page<'_>) -> Result<bool> {
        let inputs = self.setup.inputs;
        let QueueEntry { change, status } = page.entry;
        if let Some(commit) = status.commit() {
            self.write_landed(page.entry, commit)?;
            return Ok(true);
        }
        let prefix = inputs.forge.number_prefix()?;
        let pull = match (page.listed, status) {
            (Some(pull), ChangeStatus::Waits(_)) => pull.clone(),
            _ => self.forge.pull(change.pull.unwrap_or_default())?,
        };
        let is_open = pull.state == PullState::Open;
        let mut record = None;
        let red_base = self.records.activity.red_base();
        let mut notice = match status {
            _ if pull.head != change.head => return Ok(page.has_heard),
            ChangeStatus::Waits(WaitReason::InLine) => {
                Notice::in_line(page.standing, page.behind.as_deref(), page.lands_at)
            }
            ChangeStatus::Waits(WaitReason::BaseDoesNotPass) if let Some(base) = red_base => {
                Notice::base_is_red(base)
            }
            ChangeStatus::Waits(reason) => {
                if *reason == WaitReason::IsBehind {
                    record = self.records.refused_as_behind.map(CommentRecord::RefusedAsBehind);
                }
                Notice::waiting(reason, prefix)
            }
            _ if !is_open => return Ok(page.has_heard),
            ChangeStatus::Held { with, .. } => {
                let hold = self.hold_to_share(page.entry);
                let notice =
                    Notice::held(&page.entry.result(), with.as_deref(), hold.as_ref(), prefix);
                record = hold.map(CommentRecord::Hold);
                notice
            }
            _ => Notice::empty(),
        };
        if self.records.entry(&change.id).is_some()
            && let Some(address) = self.setup.public_page(&change.id)
        {
            notice.link_to(address);
        }

        let record =
            record.or_else(|| self.answer_for_submit(page.entry).map(CommentRecord::Status));

        let thread = self.comments.read(self.forge, &pull)?;
        // After a rebase by the forge, nothing but the comment shows that the queue has landed it.
        if !is_open && thread.records_landing {
            return Ok(true);
        }
        let has_comment = thread.has_own_comment();
        let asks = is_open && page.may_have_asked && (has_comment || self.has_asked(&pull)?);
        if !(asks || has_comment || page.has_heard || is_open && self.has_status(&pull)?) {
            return Ok(false);
        }
        if asks
            && let Some(parent) = page.merged_parent
            && self.finisher.adopt(self.forge, &pull, parent)?
        {
            return Ok(true);
        }
        if pull.state != PullState::Merged && page.owns_status {
            _ = self.statuses.set(inputs, self.forge, &pull, &notice);
        }
        // A new comment is mailed to everybody, which is too much for what a status can say and soon passes.
        let is_brief = matches!(status, ChangeStatus::Waits(reason) if reason.is_brief());
        if has_comment || asks && !(is_brief && self.shows_statuses()?) {
            self.comments.write(self.forge, &pull, &notice.comment, record)?;
        }
        Ok(true)
    }

    /// The hold that gives `entry` its status, cut down to what may stand in a comment.
    fn hold_to_share(&self, QueueEntry { change, status }: &QueueEntry) -> Option<Hold> {
        let is_failure =
            matches!(status, ChangeStatus::Held { cause: HoldCause::Checks { .. }, .. });
        let hold = self.records.hold(&change.id)?;
        let applies = is_failure && hold.applies_to(change, &self.setup.hold_rules());
        (applies && self.setup.shares_holds()).then(|| hold.clone().brief())
    }

    /// The status of `entry`, if a `submit` that follows the pull request should end with it.
    fn answer_for_submit(
        &self,
        QueueEntry { change, status }: &QueueEntry,
    ) -> Option<RecordedStatus> {
        let mut status = status.clone();
        let mut base = None;
        match &mut status {
            ChangeStatus::Held { cause: HoldCause::Checks { checks, .. }, .. } => {
                *checks = brief_checks(std::mem::take(checks));
                // These differ from run to run, and would have the comment written again.
                for check in checks {
                    check.seconds = 0.0;
                    check.peak_memory_bytes = None;
                }
            }
            ChangeStatus::Held { cause: HoldCause::Conflict(conflict), .. } => {
                conflict.paths.truncate(MAX_RECORDED_PATHS);
                conflict.advice.truncate(1);
                let resolver =
                    conflict.resolver.take().map(|it| CheckResult { seconds: 0.0, ..*it });
                conflict.resolver = brief_checks(Vec::from_iter(resolver)).pop().map(Box::new);
                conflict.reason =
                    format!("{:.200}", conflict.reason.lines().next().unwrap_or_default());
            }
            ChangeStatus::Empty(step) => *step = None,
            ChangeStatus::Held { .. } => {}
            ChangeStatus::Waits(WaitReason::BaseDoesNotPass | WaitReason::PolicyDoesNotLoad) => {
                base = self.records.base;
            }
            _ => return None,
        }
        Some(RecordedStatus { head: change.head, base, status })
    }

    /// Where no label is needed, it is the first approval that asks for a place.
    fn has_asked(&self, pull: &PullRequest) -> Result<bool> {
        let is_known =
            !self.setup.is_by_default() || self.setup.inputs.policy.config.queue.label.is_some();
        Ok(is_known
            || self.forge.reviews(pull.number)?.iter().any(|it| it.kind == ReviewKind::Approval))
    }

    /// A run that was killed may have left a success, which would open the merge button.
    fn has_status(&self, pull: &PullRequest) -> Result<bool> {
        let runs = || self.forge.checks(pull.head).unwrap_or_default();
        let name = self.setup.inputs.status_name()?;
        Ok(self.shows_statuses()? && runs().iter().any(|run| run.name == name))
    }

    fn shows_statuses(&self) -> Result<bool> {
        Ok(self.setup.inputs.forge.location()?.is_some_and(|it| it.kind != ForgeKind::GitLab))
    }

    fn write_landed(&mut self, entry: &QueueEntry, commit: CommitId) -> Result<()> {
        let inputs = self.setup.inputs;
        let forge = self.forge;
        let url = forge.commit_url(commit);
        self.finisher.finish_pull(forge, entry, commit, self.comments, |pull, extent, comments| {
            if extent == Extent::UpToOldHead {
                let text = Notice::landed_in_part(entry.change.head, commit, &url);
                return comments.write(forge, pull, &text, None);
            }
            let mut notice = Notice::landed(commit, &url, &entry.result().resolved.paths);
            notice.status.url = self.setup.public_page(entry.id());
            _ = self.statuses.set(inputs, forge, pull, &notice);
            comments.write(forge, pull, &notice.comment, Some(CommentRecord::Landed(commit)))
        })
    }
}
