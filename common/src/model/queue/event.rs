//! What can happen in a queue. The journal stores these events, and all that is shown follows from them.
//!
//! Their JSON is a stored format. Add variants and optional fields freely, and rename none.

use std::num::NonZeroUsize;

use serde::{Deserialize, Serialize};

use super::hold::{Hold, Millis};
use super::status::{Pause, QueueEntry};
use super::submission::{Answer, Submission};
use crate::Error;
use crate::model::change::{Change, ChangeId};
use crate::model::ids::CommitId;
use crate::model::machine::{Purpose, Trial, TrialStage};
use crate::model::verdict::CheckResult;

/// Something that has happened in the queue of one base.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueueEvent {
    pub time: Millis,
    #[serde(flatten)]
    pub kind: EventKind,
}

/// What has happened.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum EventKind {
    /// A watcher has found the set-up for this base sound. Each change counts as gone until it sees that.
    Watching {
        base: String,
        watcher: Watcher,
    },
    /// A signal has ended the watcher.
    Stopped,
    /// A queue has begun to work on the base as it is now, and has no run under way.
    Started {
        #[serde(flatten)]
        capacity: Capacity,
        /// The token of its run.
        run: String,
    },
    /// A command has begun to wait for a commit to land.
    Submitted(Submission),
    /// The submissions of these `runs` are over.
    Answered {
        runs: Vec<String>,
        answer: Box<Answer>,
    },
    /// The command with this submission has ended without its answer.
    Withdrawn {
        change: ChangeId,
        run: String,
    },
    /// These submitted heads are about to land. With none, that landing is over, whatever came of it.
    Landing {
        heads: Vec<CommitId>,
    },
    /// The base is at this commit, which contains the one before.
    BaseMoved {
        commit: CommitId,
    },
    /// The base is at this commit, and has lost the `dropped` ones.
    BaseRewritten {
        commit: CommitId,
        dropped: Vec<CommitId>,
    },
    /// The base has passed the checks at this commit.
    BasePassed {
        commit: CommitId,
    },
    /// These checks do not all pass on the base, and that is confirmed.
    BaseFailed {
        commit: CommitId,
        checks: Vec<CheckResult>,
    },
    Paused(Pause),
    Resumed,
    /// A change has a new status.
    Decided(QueueEntry),
    /// A change has joined the lanes of these suites. There is no list if the queue has ceased to have lanes.
    Affects {
        change: ChangeId,
        suites: Option<Vec<String>>,
    },
    /// A change is kept out for a failure, or more is known of that failure.
    Held {
        change: Change,
        hold: Hold,
    },
    /// Somebody has let this head in again.
    Retried {
        change: Change,
    },
    /// Somebody has given consent to this head.
    Allowed {
        change: Change,
    },
    /// The change is no longer among those that the remote and the forge list.
    Left {
        change: ChangeId,
    },
    RunStarted(RunSummary),
    RunEnded {
        #[serde(flatten)]
        run: RunSummary,
        seconds: f64,
        checks: Vec<CheckResult>,
    },
    /// The run's answer no longer mattered.
    RunStopped {
        #[serde(flatten)]
        run: RunSummary,
        /// There are none if no check had begun.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        seconds: Option<f64>,
    },
    /// The forge has refused a pull request for being behind the base, at this time.
    RefusedAsBehind {
        at: Millis,
    },
    /// The queue cannot get on for now, and keeps trying.
    Trouble {
        error: Error,
    },
    /// The trouble is over.
    Recovered,
}

/// A process that keeps a queue going.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watcher {
    pub pid: u32,
    /// How often it looks for work.
    pub every: Millis,
    /// The root of its pages, which ends in a slash.
    pub address: Option<String>,
}

/// How much the queue tests at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Capacity {
    pub jobs: NonZeroUsize,
    /// The most changes that one run can clear, if there is a limit.
    pub batch: Option<NonZeroUsize>,
}

/// What a run tests, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunSummary {
    /// The changes on top of the base, in order.
    pub changes: Vec<ChangeId>,
    pub reason: RunReason,
    /// No other suite is run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suite: Option<String>,
}

/// Why the queue has started a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RunReason {
    Land,
    TraceGuard,
    MeasureBase,
    ConfirmFailure,
    RepairBase,
    FindPartners,
    ResolveConflict,
}

impl EventKind {
    pub fn withdrawal(Submission { change, run }: &Submission) -> Self {
        Self::Withdrawn { change: change.id.clone(), run: run.clone() }
    }

    /// Whether it binds every process that serves this base. The other events say only how the process that
    /// wrote them saw things, and each process forms its own view from the remote and the forge.
    pub fn binds_others(&self) -> bool {
        matches!(
            self,
            Self::BaseMoved { .. }
                | Self::BaseRewritten { .. }
                | Self::Submitted(_)
                | Self::Answered { .. }
                | Self::Withdrawn { .. }
                | Self::Held { .. }
                | Self::Retried { .. }
                | Self::Allowed { .. }
                | Self::RefusedAsBehind { .. }
        )
    }

    /// The status that it gives a change, if any.
    pub fn entry(&self) -> Option<QueueEntry> {
        match self {
            Self::Decided(entry) => Some(entry.clone()),
            Self::Held { change, hold } if !hold.is_lifted => {
                Some(QueueEntry::new(change, hold.status()))
            }
            _ => None,
        }
    }

    pub fn run(&self) -> Option<&RunSummary> {
        match self {
            Self::RunStarted(run) | Self::RunEnded { run, .. } | Self::RunStopped { run, .. } => {
                Some(run)
            }
            _ => None,
        }
    }

    /// The results of the run that it ends, or those for which it holds a change back or calls the base red.
    pub fn checks(&self) -> &[CheckResult] {
        match self {
            Self::RunEnded { checks, .. }
            | Self::BaseFailed { checks, .. }
            | Self::Held { hold: Hold { checks, .. }, .. } => checks,
            _ => &[],
        }
    }

    /// Whether it ends a run in which a check was started, and not only looked up.
    pub fn is_end_of_real_run(&self) -> bool {
        match self {
            Self::RunEnded { checks, .. } => checks.iter().any(|check| !check.cached),
            Self::RunStopped { seconds, .. } => seconds.is_some(),
            _ => false,
        }
    }

    /// Whether it belongs to the story of the change with this `id`.
    pub fn is_about(&self, id: &ChangeId) -> bool {
        match self {
            Self::Submitted(Submission { change, .. })
            | Self::Decided(QueueEntry { change, .. })
            | Self::Held { change, .. }
            | Self::Retried { change }
            | Self::Allowed { change } => change.id == *id,
            Self::Withdrawn { change, .. } | Self::Left { change } => change == id,
            _ => self.run().is_some_and(|run| run.changes.contains(id)),
        }
    }

    /// The change whose status it sets, if any.
    pub fn decides_on(&self) -> Option<&ChangeId> {
        match self {
            Self::Decided(entry) => Some(entry.id()),
            Self::Held { change, hold } if !hold.is_lifted => Some(&change.id),
            Self::Left { change } => Some(change),
            _ => None,
        }
    }
}

impl RunReason {
    pub fn of(trial: &Trial) -> Self {
        match trial.purpose {
            Purpose::Line if trial.stage == TrialStage::Guards => Self::TraceGuard,
            Purpose::Line => Self::Land,
            Purpose::Base { .. } => Self::MeasureBase,
            Purpose::Retry(_) => Self::ConfirmFailure,
            Purpose::Repair(_) => Self::RepairBase,
            Purpose::Partners(_) => Self::FindPartners,
        }
    }
}
