//! The JSON that `status` prints of a queue, and of a change's story.
//!
//! The doc comments become the descriptions in `docs/schema/report.json`.

use std::collections::BTreeMap;

use landgate_common::model::{
    ChangeId, ChangeStatus, CheckResult, CommitId, Pause, QueueEntry, QueueEvent, QueueView,
    Server, Verdict,
};
use landgate_common::text::short_ref;
use schemars::JsonSchema;
use serde::Serialize;

use crate::queue_text::{self, timestamp};

/// The queue of one base.
#[derive(Serialize, JsonSchema)]
pub struct QueueReport {
    base: String,
    /// `watching`, `working` for a `submit` or a single run, `idle`, `stopped` or `died`.
    state: &'static str,
    /// When a watcher last looked for work.
    last_look: Option<String>,
    /// It needs no person.
    healthy: bool,
    problems: Vec<ProblemReport>,
    pause: Option<Pause>,
    /// Where the base was last seen, and its verdict there. That is `skipped` if it has none.
    commit: Option<CommitId>,
    verdict: Verdict,
    /// What the checks said of the base, unless it passes.
    checks: Vec<CheckResult>,
    running: Vec<RunReport>,
    line: Vec<PlaceReport>,
    /// The changes that have asked to land, and wait for something else than a run.
    waiting: Vec<ReasonReport>,
    held: Vec<ReasonReport>,
    last_landing: Option<LandingReport>,
    /// The address of the queue's page, while a watcher serves it.
    url: Option<String>,
}

/// Why a queue needs a person.
#[derive(Serialize, JsonSchema)]
struct ProblemReport {
    /// `watcher-died`, `watcher-stopped`, `watcher-stuck`, `keeps-failing`, `base-red` or `paused-itself`.
    kind: &'static str,
    message: String,
    remedy: String,
}

/// A run that is under way.
#[derive(Serialize, JsonSchema)]
struct RunReport {
    changes: Vec<ChangeId>,
    /// The one suite that it runs, if the queue has lanes.
    #[serde(skip_serializing_if = "Option::is_none")]
    suite: Option<String>,
    seconds: f64,
}

/// A change in line.
#[derive(Serialize, JsonSchema)]
struct PlaceReport {
    id: ChangeId,
    /// The suites that it affects, if the queue has lanes.
    #[serde(skip_serializing_if = "Option::is_none")]
    suites: Option<Vec<String>>,
    /// For each of those that has one, the last change ahead of it that affects that suite too.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    behind: BTreeMap<String, ChangeId>,
    testing: bool,
    /// It is `null` until a run has passed, and while no queue is at work.
    expected_wait_seconds: Option<f64>,
}

/// A change that is not in line, and why.
#[derive(Serialize, JsonSchema)]
struct ReasonReport {
    id: ChangeId,
    reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    with: Option<Vec<ChangeId>>,
}

/// A change that has landed.
#[derive(Serialize, JsonSchema)]
struct LandingReport {
    id: ChangeId,
    commit: CommitId,
    time: String,
}

/// One thing that has happened to a change.
#[derive(Serialize, JsonSchema)]
pub struct StoryLine {
    pub time: String,
    /// The word that a watcher's log has for it, such as `queued`, `failed` or `landed`.
    pub event: &'static str,
    pub text: String,
    /// The logs of the checks that it speaks of.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    logs: Vec<String>,
}

impl QueueReport {
    pub fn of(queue: &QueueView, url: Option<String>) -> Self {
        let activity = &queue.records.activity;
        let (state, last_look) = match queue.server {
            Server::Watcher { last_look } => ("watching", Some(last_look)),
            Server::EndedWatcher { last_look, was_stopped: true } => ("stopped", Some(last_look)),
            Server::EndedWatcher { last_look, .. } => ("died", Some(last_look)),
            Server::Command => ("working", None),
            Server::Nobody => ("idle", None),
        };
        let mut problems = Vec::new();
        for problem in queue.problems() {
            let (message, remedy) = queue_text::problem(queue, &problem);
            problems.push(ProblemReport { kind: problem.kind(), message, remedy });
        }
        let (verdict, checks) = match queue.base_verdict() {
            Some(it) if it.passes() => (Verdict::Pass, Vec::new()),
            Some(it) => (Verdict::of(&it.checks), it.checks.clone()),
            None => (Verdict::Skipped, Vec::new()),
        };
        let live = queue.live();
        let running = live.running.iter().map(|(run, elapsed)| RunReport {
            changes: run.changes.clone(),
            suite: run.suite.clone(),
            seconds: elapsed.as_secs_f64(),
        });
        let line = live.line.iter().map(|place| PlaceReport {
            id: place.change.id.clone(),
            suites: place.suites.map(<[String]>::to_vec),
            behind: place
                .behind
                .iter()
                .map(|&(id, suite)| (suite.to_owned(), id.clone()))
                .collect(),
            testing: place.is_being_tested,
            expected_wait_seconds: place.wait.map(|wait| wait.as_secs_f64()),
        });
        let [held, waiting] = queue_text::outside_line(queue)
            .map(|entries| entries.into_iter().map(ReasonReport::of).collect());
        Self {
            base: short_ref(&queue.base).to_owned(),
            state,
            last_look: last_look.map(timestamp),
            healthy: problems.is_empty(),
            problems,
            pause: activity.pause.clone(),
            commit: queue.records.base,
            verdict,
            checks,
            running: running.collect(),
            line: line.collect(),
            waiting,
            held,
            last_landing: activity.landings.back().map(|it| LandingReport {
                id: it.change.id.clone(),
                commit: it.commit,
                time: timestamp(it.time),
            }),
            url,
        }
    }
}

impl ReasonReport {
    fn of(entry: &QueueEntry) -> Self {
        let with = match &entry.status {
            ChangeStatus::Held { with, .. } => with.clone(),
            _ => None,
        };
        Self {
            id: entry.id().clone(),
            reason: queue_text::change_row(entry).detail.join("; "),
            with,
        }
    }
}

impl StoryLine {
    pub fn of(QueueEvent { time, kind }: &QueueEvent) -> Option<Self> {
        let row = queue_text::event_row(kind)?;
        // Only a run can be about other changes too.
        let subject = kind.run().map(|_| row.label);
        Some(Self {
            time: timestamp(*time),
            event: row.status,
            text: Vec::from_iter(subject.into_iter().chain(row.detail)).join("; "),
            logs: kind.checks().iter().filter_map(|check| check.log.clone()).collect(),
        })
    }
}
