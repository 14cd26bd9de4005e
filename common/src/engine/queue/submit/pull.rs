//! Submits a pull request by giving it the queue's label, and follows it on the forge. No check is run here.
//!
//! That it has landed is taken only from git or from the forge. The queue's comment tells the rest.

use std::time::{Duration, Instant};

use super::{
    BaseMove, Deadline, SubmitRequest, SubmitResult, blame, out_of_time, verify_earlier_landing,
};
use crate::engine::queue::comment_cache::{CommentCache, Thread};
use crate::engine::{Inputs, Selection, Workspace};
use crate::error::Owner;
use crate::events::{Note, Stage};
use crate::forge::Forge;
use crate::model::{
    Answer, Change, ChangeName, ChangeStatus, CommitId, PassedStep, PullRequest, PullState,
    QueueEntry, Tip, WaitReason,
};
use crate::process::signals;
use crate::{Error, ErrorKind, Result};

/// The forge is asked again after a tenth of the time that has passed, within these bounds.
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// One pull request at one head, and the ways to learn what becomes of it.
struct Follower<'a> {
    request: &'a SubmitRequest,
    inputs: &'a Inputs<'a>,
    forge: &'a dyn Forge,
    change: &'a Change,
    number: u64,
    comments: CommentCache,
    /// The first line of the queue's comment, when it was last read.
    last_word: Option<String>,
}

pub(super) fn follow(
    workspace: &Workspace<'_>,
    request: &SubmitRequest,
    name: &ChangeName,
    number: u64,
    deadline: Deadline,
) -> Result<SubmitResult> {
    let selection = &Selection::Named(vec![name.clone()]);
    let inputs = &Inputs::pin_even_if_policy_is_broken(workspace, &request.source, selection)?;
    let forge = &*inputs.forge.require_client()?;
    let mut change = inputs.require_changes(workspace, selection)?.list.swap_remove(0);
    let pull = forge.pull(number)?;
    change.title = Some(pull.title.clone());
    let mut comments = CommentCache::of_any_queue();
    comments.learn_base(inputs)?;
    let change = &change;
    let mut follower =
        Follower { request, inputs, forge, change, number, comments, last_word: None };

    let mut answer = match follower.landing(&pull, inputs.base.tip)? {
        Some(commit) => {
            let status = ChangeStatus::LandedEarlier(commit);
            let mut answer = Answer::new(QueueEntry::new(change, status), inputs.base.tip);
            verify_earlier_landing(inputs, &mut answer, commit, &[])?;
            answer
        }
        None => {
            follower.ask_for_a_place()?;
            follower.await_answer(deadline)?
        }
    };
    let base_move = match &answer.entry.status {
        ChangeStatus::Held { with: Some(with), .. } if !with.is_empty() => BaseMove::IsCause,
        _ => blame::find(workspace, inputs, &mut answer, None, deadline)?,
    };
    Ok(SubmitResult { base_move, ..SubmitResult::new(inputs.conditions(), answer) })
}

impl Follower<'_> {
    fn ask_for_a_place(&self) -> Result<()> {
        let Self { inputs, forge, number, .. } = *self;
        let pull = inputs.finder().open_pull(forge, number)?;
        let config = &inputs.policy.config;
        if pull.draft {
            let remedy = "mark it as ready for review, and then submit it again";
            return Err(Error::change(format!("#{number} is a draft"), remedy));
        }
        if !config.has_admission_rule() {
            return Err(Error::config(
                format!(
                    "no queue would take #{number}, since the base's policy has no `[queue] label`"
                ),
                format!("set that, or land it from here with `landgate queue {number} --land`"),
            ));
        }
        let Some(label) = config.queue.label.as_ref().filter(|it| !pull.has_label(it)) else {
            return Ok(());
        };
        forge.add_label(number, label)?;
        // Gitea passes over a label that the repository does not have.
        let now = forge.pull(number)?;
        if now.state == PullState::Open && !now.has_label(label) {
            return Err(Error::forge(
                format!("the forge has not given #{number} the label `{label}`"),
                "have a maintainer create that label, or add it",
            ));
        }
        Ok(())
    }

    fn await_answer(&mut self, deadline: Deadline) -> Result<Answer> {
        let observer = self.inputs.merger.observer;
        let label = self.change.label();
        let began = Instant::now();
        observer.stage(Stage::Following(&label, None), 0);
        loop {
            let looked = self.look();
            let outage = match looked {
                Ok(Some(answer)) => return Ok(answer),
                Ok(None) => None,
                Err(error) if self.is_outage(&error) => Some(error),
                Err(error) => return Err(error),
            };
            if let Some(error) = &outage {
                observer.note(Note::StillWaiting(&error.message));
            }
            if deadline.has_passed() {
                let status = outage.map(|it| it.message).or(self.last_word.take());
                let remedy = "it stays in the queue; submit it again to go on following it";
                return Err(out_of_time(&label, status.as_deref(), remedy));
            }
            let pause = (began.elapsed() / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            signals::sleep(deadline.limit(pause)).map_err(|error| Error {
                remedy: format!("{label} stays in the queue; take its label off to withdraw it"),
                ..error
            })?;
        }
    }

    fn is_outage(&self, error: &Error) -> bool {
        let is_down = error.kind == ErrorKind::Remote || self.forge.is_down();
        is_down && error.owner() == Owner::World && error.kind != ErrorKind::Interrupted
    }

    fn look(&mut self) -> Result<Option<Answer>> {
        let Self { inputs, change, .. } = *self;
        // In this order, a pull request that has been closed for its landing is never taken for one that was not.
        let pull = self.forge.pull(self.number)?;
        let base = inputs.base_now(&self.request.source)?.tip;
        let answer = |status| Ok(Some(Answer::new(QueueEntry::new(change, status), base)));
        if let Some(commit) = self.landing(&pull, base)? {
            let tree = inputs.merger.scratch().tip(commit)?.tree;
            return answer(ChangeStatus::Landed {
                commit,
                step: PassedStep::new(tree, false, Vec::new()),
            });
        }
        if inputs.remotes.pull_head(self.number)?.is_some_and(|it| it.id != change.head.into()) {
            return Err(Error::change(
                format!(
                    "{} was pushed to, and {} has not landed",
                    change.label(),
                    change.head.short()
                ),
                "submit it again, to follow its new head",
            ));
        }
        let label = inputs.policy.config.queue.label.as_ref();
        if let Some(reason) = WaitReason::of_state(&pull, inputs.base.branch_name()?, label) {
            return Err(Error::change(
                format!("{} has left the queue: {reason}", change.label()),
                "see on the forge who did that, and why, before you submit it again",
            ));
        }

        let thread = self.comments.fetch(self.forge, &pull)?;
        if let Some(status) = recorded_status(&thread, change.head, base.commit) {
            return answer(status);
        }
        if thread.first_line() != self.last_word {
            self.last_word = thread.first_line();
            let word = self.last_word.as_deref();
            inputs.merger.observer.stage(Stage::Following(&change.label(), word), 0);
            if let Some(word) = word.filter(|word| word.starts_with("Waiting")) {
                inputs.merger.observer.note(Note::StillWaiting(word));
            }
        }
        Ok(None)
    }

    /// The commit that the head has landed as, if it is in `base`.
    fn landing(&mut self, pull: &PullRequest, base: Tip) -> Result<Option<CommitId>> {
        let scratch = self.inputs.merger.scratch();
        let head = self.change.head;
        let named = scratch.named_in_trailers(base.commit, &[head])?;
        if let Some(&(_, commit)) = named.iter().find(|(landed, _)| *landed == head) {
            return Ok(Some(commit));
        }
        if scratch.merge_bases(base.commit, head)? == [head] {
            return Ok(Some(head));
        }
        if !pull.is_merged_into(self.inputs.base.branch_name()?) || pull.head != head {
            return Ok(None);
        }
        // The forge has squashed or rebased it, and left no trailer. If a queue had it do so, that says as what.
        let recorded = self.comments.fetch(self.forge, pull)?.landed_as;
        Ok(Some(match recorded {
            Some(commit) if scratch.has_commit(commit)? => commit,
            _ => base.commit,
        }))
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
