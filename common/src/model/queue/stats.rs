//! Adds up what a queue has done over some time.
//!
//! The doc comments of the public types become descriptions in `docs/schema/report.json`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::event::{EventKind, QueueEvent};
use super::milestone::Milestone;
use super::records::Records;
use super::status::QueueEntry;
use crate::model::flakiness::Flakiness;
use crate::model::verdict::{CheckResult, Verdict};

/// What the queues of one repository have done.
#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct Stats {
    pub landed: usize,
    /// How often a change was held back.
    pub held: usize,
    /// The time from getting a place in line to landing. It is `null` if nothing has landed.
    pub median_wait_seconds: Option<f64>,
    pub p95_wait_seconds: Option<f64>,
    /// The trees on which the queue started a check, also if it then stopped that.
    pub runs: usize,
    /// The time that the stopped runs had taken.
    pub stopped_seconds: f64,
    /// The commonest cause comes first.
    pub holds: Vec<HoldCount>,
    /// The costliest comes first.
    pub checks: Vec<CheckCost>,
    pub flaky_tests: Vec<FlakyTestCost>,
}

/// How often changes were held back for one cause.
#[derive(Debug, Serialize, JsonSchema)]
pub struct HoldCount {
    /// `conflict`, `fail` or `unmeasured`.
    pub cause: Verdict,
    /// The check that did not pass, unless it was a conflict.
    pub check: Option<String>,
    pub count: usize,
}

/// The runs of one check that came to an end.
#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct CheckCost {
    pub name: String,
    pub runs: usize,
    pub failures: usize,
    pub seconds: f64,
}

/// The runs that failed only in tests that have proved flaky, and in this one among them.
#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct FlakyTestCost {
    pub check: String,
    pub id: String,
    pub failures: usize,
    pub seconds: f64,
}

/// The figures while the events are being read.
#[derive(Default)]
pub struct StatsBuilder {
    stats: Stats,
    waits: Vec<f64>,
    checks: BTreeMap<String, CheckCost>,
    flaky_tests: BTreeMap<(String, String), FlakyTestCost>,
}

impl StatsBuilder {
    /// Counts `event`, which follows the records `before`.
    pub fn add(&mut self, before: &Records, event: &QueueEvent, flakiness: &Flakiness) {
        match before.milestone(event) {
            Some(Milestone::Landed { wait, .. }) => {
                self.stats.landed += 1;
                self.waits.extend(wait.map(|wait| wait.as_secs_f64()));
            }
            Some(Milestone::Held(entry)) => self.add_hold(&entry),
            _ => {}
        }
        self.stats.runs += usize::from(event.kind.is_end_of_real_run());
        match &event.kind {
            EventKind::RunEnded { checks, .. } => {
                for check in checks.iter().filter(|check| !check.cached) {
                    self.add_check(check, flakiness);
                }
            }
            EventKind::RunStopped { seconds, .. } => {
                self.stats.stopped_seconds += seconds.unwrap_or_default();
            }
            _ => {}
        }
    }

    pub fn finish(self) -> Stats {
        let Self { mut stats, mut waits, checks, flaky_tests } = self;
        waits.sort_by(f64::total_cmp);
        stats.median_wait_seconds = waits.get(waits.len() / 2).copied();
        stats.p95_wait_seconds = waits.get(waits.len() * 95 / 100).copied();
        stats.holds.sort_by_key(|hold| std::cmp::Reverse(hold.count));
        stats.checks = checks.into_values().collect();
        stats.checks.sort_by(|one, other| other.seconds.total_cmp(&one.seconds));
        stats.flaky_tests = flaky_tests.into_values().collect();
        stats.flaky_tests.sort_by(|one, other| other.seconds.total_cmp(&one.seconds));
        stats
    }

    fn add_hold(&mut self, entry: &QueueEntry) {
        let result = entry.result();
        let cause = result.verdict();
        let check = result.checks.iter().find(|it| it.verdict == cause).map(|it| it.name.clone());
        self.stats.held += 1;
        match self.stats.holds.iter_mut().find(|it| it.cause == cause && it.check == check) {
            Some(known) => known.count += 1,
            None => self.stats.holds.push(HoldCount { cause, check, count: 1 }),
        }
    }

    fn add_check(&mut self, check: &CheckResult, flakiness: &Flakiness) {
        let name = &check.name;
        let cost = self.checks.entry(name.clone()).or_default();
        cost.name.clone_from(name);
        cost.runs += 1;
        cost.failures += usize::from(check.verdict != Verdict::Pass);
        cost.seconds += check.seconds;

        let Some(tests) = check.tests.as_ref().filter(|_| check.verdict == Verdict::Fail) else {
            return;
        };
        if tests.new.iter().any(|id| flakiness.flakes_of(name, id) == 0) {
            return;
        }
        for id in &tests.new {
            let cost = self.flaky_tests.entry((name.clone(), id.clone())).or_default();
            cost.check.clone_from(name);
            cost.id.clone_from(id);
            cost.failures += 1;
            cost.seconds += check.seconds;
        }
    }
}
