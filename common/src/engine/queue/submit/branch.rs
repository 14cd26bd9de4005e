//! Submits a branch or a commit to the queue that all work trees of a clone share.
//!
//! The submission and its answer are events in the base's journal. Unless a watcher serves that base, the command
//! whose change is last in line runs the queue for all, until it has its own answer. Then another takes over.

use std::time::{Duration, Instant};

use super::{
    BaseMove, Deadline, SubmitRequest, SubmitResult, blame, out_of_time, verify_earlier_landing,
};
use crate::engine::queue::{QueueListener, QueueRequest, pause, queue};
use crate::engine::{CheckRequest, Inputs, Invocation, Selection, Workspace};
use crate::events::{Event, Note};
use crate::git::ScratchMode;
use crate::model::{
    Answer, Change, ChangeStatus, Conclude, Conditions, EventKind, QueueEntry, QueueEvent,
    QueueMode, Records, StaleReason, Submission, Tip, WaitReason,
};
use crate::process::signals;
use crate::retry::unix_millis;
use crate::store::{Journal, Run, State};
use crate::{Error, ErrorKind, Observer, Result};

/// The journal is read this often.
const POLL: Duration = Duration::from_millis(100);
/// If the last in line has not taken over after this long, as when it is suspended, any other may.
const TAKE_OVER_AFTER: Duration = Duration::from_secs(2);
/// Whoever withdraws a change waits this long for the end of a landing that has it.
const LONGEST_LANDING: Duration = Duration::from_secs(30);
/// A pause is looked at this often, for as long as `--wait` allows.
const PAUSE_POLL: Duration = Duration::from_secs(2);

/// A command that waits for the answer to its submission.
struct Waiter<'a> {
    state: &'a State,
    submission: Submission,
    /// Where the base was when the change was pinned.
    base: Tip,
    journal: Journal,
    records: Records,
    answer: Option<Answer>,
    deadline: Deadline,
    observer: &'a dyn Observer,
}

/// The observer of the work that a submitter does for all. It keeps back what may be about somebody else's change.
struct OnlySetUp<'a>(&'a dyn Observer);

pub(super) fn submit(
    invocation: &Invocation<'_>,
    request: &SubmitRequest,
    mode: ScratchMode,
    deadline: Deadline,
) -> Result<SubmitResult> {
    let workspace = Workspace::open(invocation, None, false, mode)?;
    let pinned = pin(&workspace, request);
    // The scratch repository is let go, so that whoever does the queue's work may rebuild it.
    let Workspace { state, run, scratch, .. } = workspace;
    drop(scratch);
    let result = pinned.and_then(|it| conclude(invocation, request, (&state, &run), it, deadline));
    // The record alters nothing of the answer.
    _ = run.record(|attempt| attempt.set_outcome(&result.conclusion()));
    result
}

/// The change, and what was known when it was pinned.
struct Pinned {
    change: Change,
    conditions: Conditions,
    /// The paths that are not committed, if the change is checked out here.
    uncommitted: Vec<String>,
}

fn pin(workspace: &Workspace<'_>, request: &SubmitRequest) -> Result<Pinned> {
    let expected = Selection::Named(request.change.iter().cloned().collect());
    let inputs = Inputs::pin_even_if_policy_is_broken(workspace, &request.source, &expected)?;
    inputs.publish(workspace, &[]);
    let (change, uncommitted) = inputs.finder().pin_to_submit(request.change.as_ref())?;
    inputs.publish(workspace, std::slice::from_ref(&change));
    if !uncommitted.is_empty() {
        workspace.observer.note(Note::NotSubmitted(&uncommitted));
    }
    Ok(Pinned { change, conditions: inputs.conditions(), uncommitted })
}

/// Gets the queue's answer, and finds out what more there is to say of it.
fn conclude(
    invocation: &Invocation<'_>,
    request: &SubmitRequest,
    (state, run): (&State, &Run),
    Pinned { change, conditions, uncommitted }: Pinned,
    deadline: Deadline,
) -> Result<SubmitResult> {
    let submission = Submission { change, run: run.token.clone() };
    loop {
        let mut journal = state.journal(&conditions.base.name);
        let mut waiter = Waiter {
            state,
            submission: submission.clone(),
            base: conditions.base.tip,
            records: journal.replay()?,
            journal,
            answer: None,
            deadline,
            observer: invocation.observer,
        };
        let mut answer = waiter.await_answer(invocation, request)?;
        let mut base_move = BaseMove::Irrelevant;
        match answer.entry.status.clone() {
            ChangeStatus::Waits(reason @ WaitReason::Paused(_)) if request.wait.is_some() => {
                invocation.observer.note(Note::StillWaiting(&reason.to_string()));
                let is_resumed = on_present_base(invocation, request, |workspace, inputs| {
                    is_resumed_in_time(workspace, inputs, deadline)
                })?;
                if is_resumed {
                    continue;
                }
            }
            ChangeStatus::LandedEarlier(commit) => {
                on_present_base(invocation, request, |_, inputs| {
                    verify_earlier_landing(inputs, &mut answer, commit, &uncommitted)
                })?;
            }
            // The same commit may have landed just now, under another name.
            ChangeStatus::Empty(_) => on_present_base(invocation, request, |workspace, inputs| {
                let (base, head) = (inputs.base.tip.commit, submission.change.head);
                match workspace.scratch.landing_by_trailer(base, head)? {
                    Some(commit) => {
                        verify_earlier_landing(inputs, &mut answer, commit, &uncommitted)
                    }
                    None => Ok(()),
                }
            })?,
            ChangeStatus::Held { with: None, .. } => {
                let found = on_present_base(invocation, request, |workspace, inputs| {
                    let options = Some(&request.checks);
                    let found = blame::find(workspace, inputs, &mut answer, options, deadline)?;
                    waiter.record_partners(&answer.entry)?;
                    Ok(found)
                });
                // After an error the failure stands, though nothing more is known of it.
                base_move = found.unwrap_or(BaseMove::MayBeCause);
            }
            _ => {}
        }
        return Ok(SubmitResult { base_move, ..SubmitResult::new(conditions, answer) });
    }
}

/// Opens the scratch repository again, and calls `work` with the base as it is now.
fn on_present_base<T>(
    invocation: &Invocation<'_>,
    request: &SubmitRequest,
    work: impl FnOnce(&Workspace<'_>, &Inputs<'_>) -> Result<T>,
) -> Result<T> {
    let quiet = Invocation { observer: &OnlySetUp(invocation.observer), ..*invocation };
    let workspace = Workspace::open(&quiet, None, false, ScratchMode::Reuse)?;
    let no_change = Selection::Named(Vec::new());
    let inputs = Inputs::pin_even_if_policy_is_broken(&workspace, &request.source, &no_change)?;
    work(&workspace, &inputs)
}

fn is_resumed_in_time(
    workspace: &Workspace<'_>,
    inputs: &Inputs<'_>,
    deadline: Deadline,
) -> Result<bool> {
    while pause::current(workspace, inputs)?.is_some() {
        if deadline.has_passed() {
            return Ok(false);
        }
        signals::sleep(deadline.limit(PAUSE_POLL))?;
        inputs.remotes.forget_listings();
    }
    Ok(true)
}

impl Waiter<'_> {
    /// Submits the change. However this ends, the change is no longer in the queue afterwards.
    fn await_answer(
        &mut self,
        invocation: &Invocation<'_>,
        request: &SubmitRequest,
    ) -> Result<Answer> {
        self.record(EventKind::Submitted(self.submission.clone()))?;
        if let Some(error) = &self.records.activity.trouble
            && self.journal.is_watched()
        {
            self.observer.note(Note::QueueInTrouble(error));
        }
        let error = match self.wait_or_work(invocation, request) {
            Ok(answer) => return Ok(answer),
            Err(error) => error,
        };
        if let Some(answer) = signals::defer(|| self.withdraw())? {
            return Ok(answer);
        }
        let label = self.submission.change.label();
        Err(match error.kind {
            ErrorKind::Interrupted => Error {
                message: format!("{error}, so this submission of {label} is withdrawn"),
                remedy: "submit it again when it is to land".to_owned(),
                ..error
            },
            _ => error,
        })
    }

    fn wait_or_work(
        &mut self,
        invocation: &Invocation<'_>,
        request: &SubmitRequest,
    ) -> Result<Answer> {
        let mut unserved_since = Instant::now();
        loop {
            self.read_news()?;
            if let Some(answer) = self.answer.take() {
                return Ok(answer);
            }
            self.require_time_and_place()?;
            if self.journal.is_watched() || self.journal.has_worker() {
                unserved_since = Instant::now();
            } else if (self.is_likely_last() || unserved_since.elapsed() > TAKE_OVER_AFTER)
                && let Some(_working) = self.journal.try_to_work()?
            {
                self.work(invocation, request)?;
                continue;
            }
            signals::sleep(POLL)?;
        }
    }

    /// Runs the queue until there is an answer, a watcher takes over, or the time is up.
    fn work(&mut self, invocation: &Invocation<'_>, request: &SubmitRequest) -> Result<()> {
        let check = CheckRequest {
            source: request.source.clone(),
            changes: Selection::Named(Vec::new()),
            checks: request.checks.clone(),
        };
        let mut request = QueueRequest::new(check, QueueMode::Submit);
        request.submitter = Some(self.submission.run.clone());
        let observer = &OnlySetUp(self.observer);
        let result = queue(&Invocation { observer, ..*invocation }, &request, self)?;
        match result.failure {
            Some(error) if !self.has_enough() => Err(error),
            _ => Ok(()),
        }
    }

    /// Whether it is likely to be the last to get its answer, so that the work changes hands least often. That is
    /// the last in line. With lanes it is the one that has waited longest, since its suite is the slow one.
    fn is_likely_last(&self) -> bool {
        let submissions = self.records.submissions.iter();
        let live: Vec<_> = submissions.filter(|it| self.state.is_live(it.run.as_ref())).collect();
        let record = live.first().and_then(|it| self.records.get(&it.change.id));
        let has_lanes = record.is_some_and(|it| it.suites.is_some());
        let last = if has_lanes { live.first() } else { live.last() };
        last.is_none_or(|last| last.run == self.submission.run)
    }

    fn require_time_and_place(&self) -> Result<()> {
        let change = &self.submission.change;
        if !self.state.is_live(self.submission.run.as_ref()) {
            return Err(Error::state(
                format!("the state folder was removed while {} was in line", change.label()),
                "submit it again; if it has landed meanwhile, that will say so",
            ));
        }
        if !self.deadline.has_passed() {
            return Ok(());
        }
        let status = match (self.records.status(change), &self.records.activity.trouble) {
            (_, Some(error)) if self.journal.is_watched() => Some(error.to_string()),
            (Some(ChangeStatus::Waits(reason)), _) => Some(reason.to_string()),
            _ => None,
        };
        let remedy = "it is withdrawn, and nothing is known against it; submit it again, with a longer --wait";
        Err(out_of_time(&change.label(), status.as_deref(), remedy))
    }

    /// Takes the change out of the queue, unless the answer has come. If it is being landed, this waits to see
    /// what comes of that.
    fn withdraw(&mut self) -> Result<Option<Answer>> {
        let change = &self.submission.change.clone();
        self.record(EventKind::withdrawal(&self.submission))?;
        let began = Instant::now();
        loop {
            let is_served = self.journal.is_watched() || self.journal.has_worker();
            self.read_news()?;
            if self.answer.is_some() {
                return Ok(self.answer.take());
            }
            if let Some(status) = self.records.status(change).filter(|it| it.commit().is_some()) {
                return Ok(Some(Answer::new(QueueEntry::new(change, status.clone()), self.base)));
            }
            if !self.records.landing.contains(&change.head) {
                return Ok(None);
            }
            if !is_served || began.elapsed() > LONGEST_LANDING {
                return Err(Error::landing(
                    format!("{} was being landed, and nobody knows whether it has", change.label()),
                    "submit it again; if it has landed, that will say so",
                ));
            }
            std::thread::sleep(POLL);
        }
    }

    /// Puts on record what a held change fails with, unless it has been let in again meanwhile.
    fn record_partners(&mut self, QueueEntry { change, status }: &QueueEntry) -> Result<()> {
        self.read_news()?;
        let ChangeStatus::Held { with: Some(with), .. } = status else { return Ok(()) };
        let Some(event) = self.records.with_partners(change, with.clone()) else { return Ok(()) };
        self.record(event)?;
        self.record(EventKind::Left { change: change.id.clone() })
    }

    fn record(&mut self, kind: EventKind) -> Result<()> {
        let event = QueueEvent { time: unix_millis(), kind };
        self.journal.append(std::slice::from_ref(&event), &self.records)?;
        self.read_news()?;
        self.records.apply(&event);
        Ok(())
    }

    fn read_news(&mut self) -> Result<()> {
        for event in self.journal.read_new()? {
            self.records.apply(&event);
            match event.kind {
                EventKind::Answered { runs, answer } if runs.contains(&self.submission.run) => {
                    self.answer = Some(*answer);
                }
                EventKind::Trouble { error } => self.observer.note(Note::QueueInTrouble(&error)),
                _ => {}
            }
        }
        let change = &self.submission.change;
        self.observer.on(Event::Queued { change, records: &self.records });
        Ok(())
    }
}

impl QueueListener for Waiter<'_> {
    fn has_enough(&mut self) -> bool {
        self.read_news().is_err()
            || self.answer.is_some()
            || self.require_time_and_place().is_err()
            || self.journal.is_watched()
    }
}

impl Observer for OnlySetUp<'_> {
    fn on(&self, event: Event<'_>) {
        let is_kept_back = match &event {
            Event::Note(Note::PlanningAgain(reason)) => **reason != StaleReason::BaseMoved,
            Event::Note(note) => note.is_about_a_change(),
            Event::Detail(_) | Event::Queued { .. } => false,
            Event::Stage(..) | Event::Advanced(_) | Event::Found(_) => true,
        };
        if !is_kept_back {
            self.0.on(event);
        }
    }
}
