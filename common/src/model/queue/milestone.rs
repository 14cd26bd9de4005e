//! Picks out of the queue's events those that a team wants to hear of, and that its figures count.

use std::time::Duration;

use super::event::{EventKind, QueueEvent};
use super::hold::Millis;
use super::status::{ChangeStatus, Pause, QueueEntry};
use crate::Error;
use crate::model::change::Change;
use crate::model::ids::CommitId;
use crate::model::verdict::CheckResult;

/// A hold that is older than this when it is recorded was made elsewhere, and has been told there.
const MAX_DELAY: Millis = 10_000;

/// Something that has happened once, however often the journal says so.
#[derive(Clone, Debug, PartialEq)]
pub enum Milestone {
    /// `wait` is the time since the change got its place in line.
    Landed {
        change: Change,
        commit: CommitId,
        wait: Option<Duration>,
    },
    Held(QueueEntry),
    Paused(Pause),
    Resumed,
    BaseIsRed {
        commit: CommitId,
        checks: Vec<CheckResult>,
    },
    BaseIsGreenAgain {
        commit: CommitId,
    },
    Trouble(Error),
    TroubleIsOver,
}

/// What must be known of the time before an event, to tell whether it is a milestone.
pub(super) struct Before<'a> {
    /// The head that the event is about is held back, or is held back again for what it was before.
    pub was_held: bool,
    pub in_line_since: Option<Millis>,
    pub pause: Option<&'a Pause>,
    /// The base has failed, and has not passed since.
    pub is_base_red: bool,
    pub is_in_trouble: bool,
}

impl Milestone {
    pub(super) fn of(QueueEvent { time, kind }: &QueueEvent, before: &Before<'_>) -> Option<Self> {
        let was_held = before.was_held;
        match kind {
            EventKind::Decided(entry) => match entry.status {
                ChangeStatus::Landed { commit, .. } => {
                    let wait = before.in_line_since.map(|since| time.saturating_sub(since));
                    let change = entry.change.clone();
                    Some(Self::Landed { change, commit, wait: wait.map(Duration::from_millis) })
                }
                ChangeStatus::Held { .. } if !was_held => Some(Self::Held(entry.clone())),
                _ => None,
            },
            EventKind::Held { change, hold } => {
                let is_new =
                    !was_held && !hold.is_lifted && time.abs_diff(hold.held_at) < MAX_DELAY;
                is_new.then(|| Self::Held(QueueEntry::new(change, hold.status())))
            }
            EventKind::Paused(pause) if before.pause != Some(pause) => {
                Some(Self::Paused(pause.clone()))
            }
            EventKind::Resumed if before.pause.is_some() => Some(Self::Resumed),
            EventKind::BaseFailed { commit, checks } if !before.is_base_red => {
                Some(Self::BaseIsRed { commit: *commit, checks: checks.clone() })
            }
            EventKind::BasePassed { commit } if before.is_base_red => {
                Some(Self::BaseIsGreenAgain { commit: *commit })
            }
            EventKind::Trouble { error } if !before.is_in_trouble => {
                Some(Self::Trouble(error.clone()))
            }
            EventKind::Recovered | EventKind::Watching { .. } if before.is_in_trouble => {
                Some(Self::TroubleIsOver)
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{ChangeName, Conflict, HoldCause, Records, WaitReason};

    #[test]
    fn a_conflict_that_is_found_again_is_news_only_at_a_new_head() {
        let mut records = Records::default();
        let mut told = Vec::new();
        for digit in ["1", "1", "2"] {
            let change = &ChangeName::parse("7").unwrap().at(digit.repeat(40).parse().unwrap());
            let conflict = Conflict::default();
            let held = ChangeStatus::held_alone(HoldCause::Conflict(conflict));
            for status in [ChangeStatus::Waits(WaitReason::InLine), held] {
                let kind = EventKind::Decided(QueueEntry::new(change, status));
                let event = &QueueEvent { time: 0, kind };
                told.extend(records.milestone(event).map(|_| digit));
                records.apply(event);
            }
        }
        assert_eq!(told, ["1", "2"]);
    }
}
