//! What the queue is doing, and how long each change in line can expect to wait. No decision rests on it.

use std::collections::{HashMap, VecDeque};
use std::num::NonZeroUsize;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::event::{Capacity, EventKind, QueueEvent, RunReason, RunSummary, Watcher};
use super::hold::Millis;
use super::milestone::Milestone;
use super::status::Pause;
use crate::Error;
use crate::model::change::{Change, ChangeId};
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
    /// A running average of the time that a passing run takes.
    pub run_time: Option<Millis>,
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

/// The queue at one moment.
#[derive(Debug)]
pub struct LiveQueue<'a> {
    /// The runs under way, each with its time so far.
    pub running: Vec<(&'a RunSummary, Duration)>,
    pub line: Vec<Place<'a>>,
}

/// A change in line.
#[derive(Debug)]
pub struct Place<'a> {
    pub change: &'a Change,
    /// A run is under way whose pass would land it.
    pub is_being_tested: bool,
    /// There is none until the length of a run is known.
    pub wait: Option<Duration>,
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
                let is_whole = run.reason != RunReason::TraceGuard
                    && Verdict::of(checks) == Verdict::Pass
                    && checks.iter().any(|check| !check.cached);
                if is_whole {
                    let took = (seconds * 1000.0) as Millis;
                    self.run_time = Some(self.run_time.map_or(took, |mean| (mean * 3 + took) / 4));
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

    /// Describes the queue at the time `now`. `in_line` is in the order of arrival.
    pub(super) fn live<'a>(&'a self, in_line: Vec<&'a Change>, now: Millis) -> LiveQueue<'a> {
        let mut running = Vec::new();
        // Of the runs that have a change, the first to start is the first to end.
        let mut tested_for: HashMap<&ChangeId, Duration> = HashMap::new();
        for (run, started) in &self.running {
            let elapsed = Duration::from_millis(now.saturating_sub(*started));
            running.push((run, elapsed));
            for id in run.changes.iter().filter(|_| run.reason == RunReason::Land) {
                tested_for.entry(id).or_insert(elapsed);
            }
        }

        let run_time = self.run_time.map(Duration::from_millis);
        // A run that is late has still not ended.
        let rest = |elapsed: Duration| run_time.map(|it| it.saturating_sub(elapsed).max(it / 10));
        let jobs = self.capacity.map_or(1, |it| it.jobs.get());
        let batch = self.capacity.and_then(|it| it.batch).map_or(usize::MAX, NonZeroUsize::get);
        let until_free = match running.first() {
            Some(&(_, elapsed)) if running.len() >= jobs => rest(elapsed),
            _ => Some(Duration::ZERO),
        };

        let mut line = Vec::new();
        let mut untested = Vec::new();
        for change in in_line {
            if let Some(&elapsed) = tested_for.get(&change.id) {
                line.push(Place { change, is_being_tested: true, wait: rest(elapsed) });
                continue;
            }
            let rounds = 1 + untested.len() / batch.saturating_mul(jobs);
            let wait = until_free.zip(run_time).map(|(first, each)| first + each * rounds as u32);
            untested.push(Place { change, is_being_tested: false, wait });
        }
        line.extend(untested);
        LiveQueue { running, line }
    }
}
