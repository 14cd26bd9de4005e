//! All that the queue knows of each change. Only an event alters it, so a journal's events give it again.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Not;

use serde::{Deserialize, Serialize};

use super::activity::Activity;
use super::event::{EventKind, QueueEvent, RunReason};
use super::hold::{Hold, Millis};
use super::live::{InLine, LiveQueue};
use super::milestone::{Before, Milestone};
use super::status::{ChangeStatus, HoldCause, QueueEntry, WaitReason};
use super::submission::Submission;
use crate::model::change::{Change, ChangeId};
use crate::model::ids::CommitId;
use crate::model::verdict::Verdict;

/// The records of this many changes that have landed or left are kept.
const MAX_PAST: usize = 200;
/// A run that names its changes never sees them leave, so the others have a limit too.
const MAX_RECORDS: usize = 6_000;
/// The queue remembers this many commits that its base has lost.
pub const MAX_DROPPED: usize = 4_000;

/// The state of the queue for one base.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Records {
    changes: BTreeMap<ChangeId, ChangeRecord>,
    /// The base was last seen at this commit.
    pub base: Option<CommitId>,
    /// The base has moved or failed since it was last known to pass.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_base_in_doubt: bool,
    /// The commits that the base has lost, in the order in which it lost them.
    dropped: Vec<CommitId>,
    /// When the forge last refused a pull request for being behind. A token may be unable to read that
    /// rule, and then learns it in this way.
    pub refused_as_behind: Option<Millis>,
    /// How many turns have been given out.
    turns: u64,
    /// The submissions that have no answer yet, oldest first.
    #[serde(default)]
    pub submissions: Vec<Submission>,
    /// The submitted heads that are being landed. A process that was killed meanwhile leaves them here.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub landing: Vec<CommitId>,
    #[serde(default)]
    pub activity: Activity,
}

/// What is known of one change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ChangeRecord {
    /// Its latest head and status. It has none if only a request has named it so far.
    pub entry: Option<QueueEntry>,
    /// When the last event about it happened.
    pub updated: Millis,
    /// It has landed, or the last look did not list it. A watcher that starts has listed none yet.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_absent: bool,
    /// While it waits for the queue alone, this orders it among the others by arrival.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn: Option<u64>,
    /// When it got that turn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Millis>,
    /// The suites that it affects, if the queue has lanes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suites: Option<Vec<String>>,
    /// It has passed these of them since it got its status.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub passed_suites: BTreeSet<String>,
    /// This head has been held back for a conflict, which each new base has the queue find again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conflicting: Option<CommitId>,
    /// How often a table's command has failed to resolve the conflict of that head.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failed_resolutions: Option<u32>,
    /// Its latest hold. That outlasts other statuses, as when a label is taken off and put back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hold: Option<Hold>,
    /// This head has been named or retried since the base last lost commits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retried: Option<CommitId>,
    /// This head has been given to `--allow`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allowed: Option<CommitId>,
}

impl Records {
    pub fn get(&self, id: &ChangeId) -> Option<&ChangeRecord> {
        self.changes.get(id)
    }

    pub fn entry(&self, id: &ChangeId) -> Option<&QueueEntry> {
        self.get(id)?.entry.as_ref()
    }

    /// The status of `change`, if it has one at that head.
    pub fn status(&self, change: &Change) -> Option<&ChangeStatus> {
        let entry = self.entry(&change.id)?;
        (entry.change.head == change.head).then_some(&entry.status)
    }

    pub fn hold(&self, id: &ChangeId) -> Option<&Hold> {
        self.get(id)?.hold.as_ref()
    }

    /// Whether the head of `change` has been given to `--allow`.
    pub fn is_allowed(&self, change: &Change) -> bool {
        self.get(&change.id).is_some_and(|record| record.allowed == Some(change.head))
    }

    /// The turn of `change`, if it has one at that head.
    pub fn turn(&self, change: &Change) -> Option<u64> {
        self.status(change)?;
        self.get(&change.id)?.turn
    }

    pub fn entries(&self) -> impl Iterator<Item = &QueueEntry> {
        self.changes.values().filter_map(|record| record.entry.as_ref())
    }

    /// The entries of the changes that have not left.
    pub fn present(&self) -> impl Iterator<Item = &QueueEntry> {
        let present = self.changes.values().filter(|record| !record.is_absent);
        present.filter_map(|record| record.entry.as_ref())
    }

    pub fn dropped(&self) -> BTreeSet<CommitId> {
        self.dropped.iter().copied().collect()
    }

    /// Whether recording `status` would alter anything.
    pub fn is_news(&self, change: &Change, status: &ChangeStatus) -> bool {
        self.status(change) != Some(status) || self.changes[&change.id].is_absent
    }

    /// The submissions that the queue works on. A later commit of the same branch waits for the earlier's answer.
    pub fn current_submissions(&self) -> Vec<&Submission> {
        let mut seen = BTreeSet::new();
        self.submissions.iter().filter(|it| seen.insert(&it.change.id)).collect()
    }

    /// What runs at the time `now`, and who is in line.
    pub fn live<'a>(&'a self, now: Millis) -> LiveQueue<'a> {
        let in_line = ChangeStatus::Waits(WaitReason::InLine);
        let mut line: Vec<&Change> =
            self.present().filter(|it| it.status == in_line).map(|it| &it.change).collect();
        line.sort_by_key(|change| self.turn(change));
        let in_line = |change: &'a Change| {
            let ChangeRecord { suites, passed_suites, .. } = &self.changes[&change.id];
            InLine { change, suites: suites.as_deref(), passed_suites }
        };
        LiveQueue::new(&self.activity, line.into_iter().map(in_line).collect(), now)
    }

    /// The event that gives `change` its `partners`, unless it has been let in since it was held back.
    pub fn with_partners(&self, change: &Change, partners: Vec<ChangeId>) -> Option<EventKind> {
        let status @ ChangeStatus::Held { cause, with: None } = self.status(change)? else {
            return None;
        };
        let with = Some(partners);
        match (cause, self.hold(&change.id).filter(|hold| hold.head == change.head)) {
            (HoldCause::Checks { .. }, Some(hold)) if hold.is_lifted => None,
            (_, Some(hold)) if hold.status() == *status => Some(EventKind::Held {
                change: change.clone(),
                hold: Hold { with, ..hold.clone() },
            }),
            _ => {
                let status = ChangeStatus::Held { cause: cause.clone(), with };
                Some(EventKind::Decided(QueueEntry::new(change, status)))
            }
        }
    }

    /// What people want to hear of `event`, which is the next to be applied.
    pub fn milestone(&self, event: &QueueEvent) -> Option<Milestone> {
        let activity = &self.activity;
        let mut before = Before {
            was_held: false,
            in_line_since: None,
            pause: activity.pause.as_ref(),
            is_base_red: activity.red_base().is_some(),
            is_in_trouble: activity.trouble.is_some(),
        };
        if let EventKind::Decided(QueueEntry { change, .. }) | EventKind::Held { change, .. } =
            &event.kind
            && let Some(record) = self.get(&change.id)
        {
            let is_same_conflict = record.conflicting == Some(change.head)
                && matches!(&event.kind, EventKind::Decided(it) if it.status.is_conflict());
            before.was_held =
                is_same_conflict || matches!(self.status(change), Some(ChangeStatus::Held { .. }));
            before.in_line_since = self.turn(change).and(record.since);
        }
        Milestone::of(event, &before)
    }

    pub fn apply(&mut self, event @ QueueEvent { time, kind }: &QueueEvent) {
        let milestone = self.milestone(event);
        self.activity.apply(event, milestone);
        match kind {
            EventKind::Watching { .. } => {
                for record in self.changes.values_mut() {
                    record.is_absent = true;
                }
            }
            EventKind::Landing { heads } => self.landing.clone_from(heads),
            EventKind::BaseMoved { commit } => self.move_base(*commit),
            EventKind::BasePassed { commit } => self.is_base_in_doubt &= self.base != Some(*commit),
            EventKind::BaseFailed { .. } => self.is_base_in_doubt = true,
            EventKind::BaseRewritten { commit, dropped } => {
                self.move_base(*commit);
                self.dropped.extend(dropped);
                self.dropped.drain(..self.dropped.len().saturating_sub(MAX_DROPPED));
                for record in self.changes.values_mut() {
                    record.retried = None;
                }
            }
            EventKind::Decided(entry) => self.set_status(entry.clone(), *time),
            EventKind::Held { change, hold } => {
                self.record_of(&change.id, *time).hold = Some(hold.clone());
                if !hold.is_lifted {
                    self.set_status(QueueEntry::new(change, hold.status()), *time);
                }
            }
            EventKind::Retried { change } => {
                self.record_of(&change.id, *time).retried = Some(change.head);
                self.lift_hold(change, *time);
                if self.status(change).is_some_and(ChangeStatus::is_held_by_resolver) {
                    self.put_in_line(change, *time);
                }
            }
            EventKind::Submitted(submission) => {
                let change = &submission.change;
                if self.submissions.iter().all(|earlier| earlier.change.id != change.id) {
                    self.put_in_line(change, *time);
                }
                self.submissions.push(submission.clone());
            }
            EventKind::Answered { runs, .. } => self.end_submissions(runs, *time),
            EventKind::Withdrawn { run, .. } => {
                self.end_submissions(std::slice::from_ref(run), *time)
            }
            EventKind::Allowed { change } => {
                self.record_of(&change.id, *time).allowed = Some(change.head);
            }
            EventKind::Affects { change, suites } => {
                self.record_of(change, *time).suites.clone_from(suites);
            }
            EventKind::RunEnded { run, checks, .. } => {
                if let (RunReason::Land, Some(suite)) = (run.reason, &run.suite)
                    && Verdict::of(checks) == Verdict::Pass
                {
                    self.note_pass(&run.changes, suite);
                }
            }
            EventKind::Left { change } => self.leave(change, *time),
            EventKind::RefusedAsBehind { at } => {
                self.refused_as_behind = self.refused_as_behind.max(Some(*at));
            }
            EventKind::Started { .. }
            | EventKind::Stopped
            | EventKind::Paused(_)
            | EventKind::Resumed
            | EventKind::RunStarted(_)
            | EventKind::RunStopped { .. }
            | EventKind::Trouble { .. }
            | EventKind::Recovered => {}
        }
        // A landing begins with this event, so the records of all its changes are there until the next.
        if matches!(kind, EventKind::BaseMoved { .. }) || self.changes.len() > 2 * MAX_RECORDS {
            self.forget_oldest();
        }
    }

    fn move_base(&mut self, commit: CommitId) {
        self.is_base_in_doubt |= self.base.is_some_and(|before| before != commit);
        self.base = Some(commit);
    }

    fn note_pass(&mut self, changes: &[ChangeId], suite: &str) {
        for id in changes {
            if let Some(record) = self.changes.get_mut(id) {
                record.passed_suites.insert(suite.to_owned());
            }
        }
    }

    fn lift_hold(&mut self, change: &Change, time: Millis) {
        let record = self.record_of(&change.id, time);
        if let Some(hold) = record.hold.as_mut().filter(|it| it.head == change.head) {
            hold.is_lifted = true;
            hold.checks.clear();
        }
    }

    /// Submitting a change lifts its hold. Since programs submit again blindly, that does not bring back what a
    /// force-push has taken out of the base, as naming the change would.
    fn put_in_line(&mut self, change: &Change, time: Millis) {
        self.lift_hold(change, time);
        self.set_status(QueueEntry::waits(change, WaitReason::InLine), time);
    }

    fn leave(&mut self, id: &ChangeId, time: Millis) {
        let record = self.record_of(id, time);
        record.is_absent = true;
        record.turn = None;
    }

    fn end_submissions(&mut self, runs: &[String], time: Millis) {
        let current = self.current_submissions().into_iter().filter(|it| runs.contains(&it.run));
        let ended: Vec<ChangeId> = current.map(|it| it.change.id.clone()).collect();
        self.submissions.retain(|it| !runs.contains(&it.run));
        for id in ended {
            match self.submissions.iter().find(|it| it.change.id == id).cloned() {
                Some(next) => self.put_in_line(&next.change, time),
                None => self.leave(&id, time),
            }
        }
    }

    fn set_status(&mut self, entry: QueueEntry, time: Millis) {
        let mut turn = self.turn(&entry.change);
        let mut since = self.get(entry.id()).and_then(|record| record.since);
        if !entry.status.keeps_turn() {
            turn = None;
            since = None;
        } else if turn.is_none() {
            since = Some(time);
            self.turns += 1;
            turn = Some(self.turns);
        }
        let record = self.record_of(entry.id(), time);
        record.turn = turn;
        record.since = since;
        record.passed_suites.clear();
        let was_held = record.entry.as_ref().is_some_and(|it| it.status.is_held_by_resolver());
        if record.conflicting != Some(entry.change.head) {
            record.failed_resolutions = None;
        }
        if entry.status.is_held_by_resolver() && !was_held {
            *record.failed_resolutions.get_or_insert(0) += 1;
        }
        if entry.status.is_conflict() {
            record.conflicting = Some(entry.change.head);
        }
        record.is_absent = matches!(entry.status, ChangeStatus::Landed { .. });
        record.entry = Some(entry);
    }

    fn record_of(&mut self, id: &ChangeId, time: Millis) -> &mut ChangeRecord {
        let record = self.changes.entry(id.clone()).or_default();
        record.updated = time;
        record
    }

    fn forget_oldest(&mut self) {
        let past = self.changes.values().filter(|record| record.is_absent).count();
        let excess =
            past.saturating_sub(MAX_PAST).max(self.changes.len().saturating_sub(MAX_RECORDS));
        if excess == 0 {
            return;
        }
        let mut by_age = Vec::new();
        for (id, record) in &self.changes {
            by_age.push((!record.is_absent, record.updated, id.clone()));
        }
        by_age.sort();
        for (_, _, id) in &by_age[..excess] {
            self.changes.remove(id);
        }
    }
}
