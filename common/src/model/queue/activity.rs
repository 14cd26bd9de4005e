//! What the queue is doing, and what it has done lately.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::event::{Capacity, EventKind, QueueEvent, RunReason, RunSummary, Watcher};
use super::hold::Millis;
use super::milestone::Milestone;
use super::status::Pause;
use crate::Error;
use crate::model::change::Change;
use crate::model::ids::CommitId;
use crate::model::verdict::{CheckResult, Verdict};

const KEPT_LANDINGS: usize = 60;

/// The part of the records that is about no one change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Activity {
    /// The latest watcher, and whether a signal has ended it.
    pub watcher: Option<Watcher>,
    pub is_stopped: bool,
    /// The token of the run that last took up the work.
    pub run: Option<String>,
    pub capacity: Option<Capacity>,
    /// The runs under way, each with its start. A process that was killed leaves its own here until the next starts.
    pub running: Vec<(RunSummary, Millis)>,
    /// A running average of the time that a passing run of the whole gate takes, and the same for each suite
    /// that has a lane.
    pub run_time: Option<Millis>,
    pub suite_times: BTreeMap<String, Millis>,
    /// What keeps the queue from getting on.
    pub trouble: Option<Error>,
    pub pause: Option<Pause>,
    /// The base's latest verdict, which may be of an earlier commit.
    pub base: Option<BaseVerdict>,
    /// The latest landings, oldest first.
    pub landings: VecDeque<PastLanding>,
    pub totals: Totals,
}

/// What is known of the base at one commit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BaseVerdict {
    pub commit: CommitId,
    /// There are none if it passes.
    pub checks: Vec<CheckResult>,
}

/// A change that the queue has landed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PastLanding {
    pub change: Change,
    pub commit: CommitId,
    pub time: Millis,
    pub wait: Option<Duration>,
}

/// Counts since the journal began.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    pub landed: usize,
    pub held: usize,
    pub runs: usize,
    /// The number of landings whose wait is known, and the sum of those waits.
    pub waits: usize,
    pub waited_millis: usize,
}

impl BaseVerdict {
    pub fn passes(&self) -> bool {
        self.checks.is_empty()
    }
}

impl Activity {
    /// The base's latest verdict, unless that is a pass.
    pub fn red_base(&self) -> Option<&BaseVerdict> {
        self.base.as_ref().filter(|verdict| !verdict.passes())
    }

    pub(super) fn apply(
        &mut self,
        QueueEvent { time, kind }: &QueueEvent,
        milestone: Option<Milestone>,
    ) {
        self.totals.runs += usize::from(kind.is_end_of_real_run());
        match milestone {
            Some(Milestone::Landed { change, commit, wait }) => {
                self.add_landing(PastLanding { change, commit, time: *time, wait });
            }
            Some(Milestone::Held(_)) => self.totals.held += 1,
            _ => {}
        }
        match kind {
            EventKind::Watching { watcher, .. } => {
                self.watcher = Some(watcher.clone());
                self.is_stopped = false;
                self.trouble = None;
            }
            EventKind::Stopped => {
                self.is_stopped = true;
                self.trouble = None;
            }
            EventKind::Started { capacity, run } => {
                self.capacity = Some(*capacity);
                self.run = Some(run.clone());
                self.running.clear();
            }
            EventKind::Paused(pause) => self.pause = Some(pause.clone()),
            EventKind::Resumed => self.pause = None,
            EventKind::BasePassed { commit } | EventKind::BaseFailed { commit, .. } => {
                self.base = Some(BaseVerdict { commit: *commit, checks: kind.checks().to_vec() });
            }
            EventKind::RunStarted(run) => self.running.push((run.clone(), *time)),
            EventKind::RunStopped { run, .. } => self.end(run),
            EventKind::RunEnded { run, seconds, checks } => {
                self.end(run);
                let is_whole =
                    !matches!(run.reason, RunReason::TraceGuard | RunReason::ResolveConflict)
                        && Verdict::of(checks) == Verdict::Pass
                        && checks.iter().any(|check| !check.cached);
                if is_whole {
                    let took = (seconds * 1000.0) as Millis;
                    let mean = match &run.suite {
                        Some(suite) => self.suite_times.entry(suite.clone()).or_insert(took),
                        None => self.run_time.get_or_insert(took),
                    };
                    *mean = (*mean * 3 + took) / 4;
                }
            }
            EventKind::Trouble { error } => self.trouble = Some(error.clone()),
            EventKind::Recovered => self.trouble = None,
            _ => {}
        }
    }

    fn add_landing(&mut self, landing: PastLanding) {
        self.totals.landed += 1;
        if let Some(wait) = landing.wait {
            self.totals.waits += 1;
            self.totals.waited_millis += wait.as_millis() as usize;
        }
        self.landings.push_back(landing);
        if self.landings.len() > KEPT_LANDINGS {
            self.landings.pop_front();
        }
    }

    fn end(&mut self, run: &RunSummary) {
        if let Some(index) = self.running.iter().position(|(other, _)| other == run) {
            self.running.remove(index);
        }
    }

    /// How long a run of `suite` takes, or else one of the whole gate.
    pub(super) fn length_of(&self, suite: Option<&str>) -> Option<Duration> {
        let millis = match suite {
            Some(suite) => self.suite_times.get(suite).copied(),
            None => self.run_time,
        };
        millis.map(Duration::from_millis)
    }
}
