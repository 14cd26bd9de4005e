//! Submits a pull request by giving it the queue's label, and follows it on the forge. No check is run here.

use std::time::{Duration, Instant};

use super::{
    BaseMove, Deadline, SubmitRequest, SubmitResult, blame, out_of_time, verify_earlier_landing,
};
use crate::engine::queue::on_forge::{RemotePull, Word};
use crate::engine::{Inputs, Selection, Workspace};
use crate::error::Owner;
use crate::events::{Note, Stage};
use crate::model::{Answer, ChangeName, ChangeStatus, PassedStep, PullState, QueueEntry};
use crate::process::signals;
use crate::{Error, ErrorKind, Result};

/// The forge is asked again after a tenth of the time that has passed, within these bounds.
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// A command that waits for a queue elsewhere.
struct Follower<'a> {
    request: &'a SubmitRequest,
    remote: RemotePull<'a>,
    /// The first line of the queue's comment, when it was last read.
    last_word: Option<String>,
}

pub(super) fn follow(
    workspace: &Workspace<'_>,
    request: &SubmitRequest,
    name: &ChangeName,
    deadline: Deadline,
) -> Result<SubmitResult> {
    let selection = &Selection::Named(vec![name.clone()]);
    let inputs = &Inputs::pin_even_if_policy_is_broken(workspace, &request.source, selection)?;
    let (remote, pull) = RemotePull::pin(workspace, inputs, selection)?;
    let change = &remote.change.clone();
    let mut follower = Follower { request, remote, last_word: None };

    let mut answer = match follower.remote.landing(&pull, inputs.base.tip)? {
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
        let RemotePull { inputs, number, .. } = self.remote;
        let forge = &*self.remote.forge;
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
        let observer = self.remote.inputs.merger.observer;
        let label = self.remote.change.label();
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
        let is_down = error.kind == ErrorKind::Remote || self.remote.forge.is_down();
        is_down && error.owner() == Owner::World && error.kind != ErrorKind::Interrupted
    }

    fn look(&mut self) -> Result<Option<Answer>> {
        let RemotePull { inputs, number, .. } = self.remote;
        let change = &self.remote.change.clone();
        // In this order, a pull request that has been closed for its landing is never taken for one that was not.
        let pull = self.remote.forge.pull(number)?;
        let base = inputs.base_now(&self.request.source)?.tip;
        let answer = |status| Ok(Some(Answer::new(QueueEntry::new(change, status), base)));
        if let Some(commit) = self.remote.landing(&pull, base)? {
            let tree = inputs.merger.scratch().tip(commit)?.tree;
            return answer(ChangeStatus::Landed {
                commit,
                step: PassedStep::new(tree, false, Vec::new()),
            });
        }
        if inputs.remotes.pull_head(number)?.is_some_and(|it| it.id != change.head.into()) {
            return Err(Error::change(
                format!(
                    "{} was pushed to, and {} has not landed",
                    change.label(),
                    change.head.short()
                ),
                "submit it again, to follow its new head",
            ));
        }
        if let Some(reason) = self.remote.why_not_queued(&pull)? {
            return Err(Error::change(
                format!("{} has left the queue: {reason}", change.label()),
                "see on the forge who did that, and why, before you submit it again",
            ));
        }

        let word = match self.remote.read_comment(&pull, base)? {
            Word::Answer(status) => return answer(status),
            Word::NotYet(word) => word,
        };
        if word != self.last_word {
            self.last_word = word;
            let word = self.last_word.as_deref();
            inputs.merger.observer.stage(Stage::Following(&change.label(), word), 0);
            if let Some(word) = word.filter(|word| word.starts_with("Waiting")) {
                inputs.merger.observer.note(Note::StillWaiting(word));
            }
        }
        Ok(None)
    }
}
