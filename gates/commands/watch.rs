//! How `landgate queue --watch` is shown: a line for each event, and in a terminal the live queue below.

use std::time::{Duration, UNIX_EPOCH};

use landgate_common::engine::{QueueListener, QueueResult};
use landgate_common::model::blame::Against;
use landgate_common::model::{
    ChangeStatus, CheckResult, Conclude, EventKind, LiveQueue, Place, QueueEntry, QueueEvent,
    Records, RunReason, RunSummary, Submission, WaitReason,
};
use landgate_common::retry::unix_millis;
use landgate_common::text::{count, duration, rough_duration, short_ref};

use crate::explain::{self, Rows};
use crate::render::Console;
use crate::report::Report;
use crate::view::{Block, Row, Tone};

/// The live view lists this many changes in line.
const SHOWN_IN_LINE: usize = 10;

/// Subscribes to a watcher's events on behalf of the terminal and of `--json`.
pub struct WatchOutput<'a> {
    pub console: &'a Console,
    /// Makes the JSON of a result.
    pub report: fn(&QueueResult) -> Report,
}

impl QueueListener for WatchOutput<'_> {
    fn on_event(&mut self, QueueEvent { time, kind }: &QueueEvent) {
        let row = match kind {
            EventKind::Watching { base } => Row::new(short_ref(base), "watching", Tone::Plain),
            EventKind::BaseRewritten { commit, .. } => {
                Row::new("the base", "rewritten", Tone::Warning).with_detail([format!(
                    "it is at {}, and what it has lost stays out",
                    commit.short()
                )])
            }
            EventKind::Decided(entry) => change_row(entry),
            EventKind::Held { change, hold } if !hold.is_lifted => {
                change_row(&QueueEntry::new(change, hold.status()))
            }
            EventKind::Held { change, .. } | EventKind::Retried { change } => {
                Row::new(change.label(), "retried", Tone::Plain)
            }
            EventKind::Allowed { change } => Row::new(change.label(), "allowed", Tone::Plain)
                .with_detail([format!("at {}", change.head.short())]),
            EventKind::Left { change } => Row::new(change.label(), "withdrawn", Tone::Plain),
            EventKind::RunStarted(run) => run_row(run, "testing", Tone::Plain),
            EventKind::RunEnded { run, seconds, checks } => ended_row(run, *seconds, checks),
            EventKind::RunStopped(run) => run_row(run, "stopped", Tone::Plain),
            EventKind::Trouble { error } => return self.console.trouble(error),
            EventKind::Recovered => Row::new("the queue", "recovered", Tone::Good),
            EventKind::Submitted(Submission { change, .. }) => {
                Row::new(change.label(), "submitted", Tone::Plain)
                    .with_detail([format!("at {}", change.head.short())])
            }
            EventKind::Started(_)
            | EventKind::Answered { .. }
            | EventKind::Landing { .. }
            | EventKind::Withdrawn { .. }
            | EventKind::BaseMoved { .. }
            | EventKind::RefusedAsBehind { .. } => return,
        };
        self.console.event(UNIX_EPOCH + Duration::from_millis(*time), &row);
    }

    fn on_result(&mut self, result: &QueueResult) {
        self.console.report_line(&result.conclusion(), &(self.report)(result));
    }

    fn on_progress(&mut self, records: &Records) {
        self.console.live(|| live_lines(&records.live(unix_millis())));
    }
}

fn change_row(entry @ QueueEntry { change, status }: &QueueEntry) -> Row {
    if *status == ChangeStatus::Waits(WaitReason::InLine) {
        return Row::new(change.label(), "queued", Tone::Plain).with_detail(change.title.clone());
    }
    let row = explain::queue_row(entry, &mut Rows::new(Against::Base));
    // The log's path is enough, and keeps the event to one line.
    let lines = row.blocks.iter().filter_map(|block| match block {
        Block::Text(line) => Some(line.clone()),
        _ => None,
    });
    let status = if matches!(status, ChangeStatus::Held { .. }) { "held back" } else { row.status };
    let cause = (status != row.status).then(|| row.status.to_owned());
    Row::new(row.label, status, row.tone)
        .with_detail(cause)
        .with_detail(row.detail.into_iter().filter(|detail| detail != explain::REUSED))
        .with_detail(lines)
}

fn run_row(run: &RunSummary, status: &'static str, tone: Tone) -> Row {
    let why = match run.reason {
        RunReason::Land | RunReason::MeasureBase => None,
        RunReason::TraceGuard => Some("guards only"),
        RunReason::ConfirmFailure => Some("to confirm a failure"),
        RunReason::RepairBase => Some("to see if it repairs the base"),
        RunReason::FindPartners => Some("to find what a held change fails with"),
    };
    Row::new(explain::subject(&run.changes), status, tone).with_detail(why.map(str::to_owned))
}

fn ended_row(run: &RunSummary, seconds: f64, checks: &[CheckResult]) -> Row {
    let time = [duration(seconds)];
    match checks.iter().find(|check| check.passed() != Some(true)) {
        None => run_row(run, "passed", Tone::Good)
            .with_detail(time)
            .with_detail(checks.iter().flat_map(explain::remarks)),
        Some(check) => {
            let status = if check.passed().is_some() { "failed" } else { "unmeasured" };
            let log = check.log.iter().map(|log| format!("log {log}"));
            run_row(run, status, Tone::Warning)
                .with_detail(time)
                .with_detail([check.ending()])
                .with_detail(log)
        }
    }
}

fn live_lines(LiveQueue { running, line }: &LiveQueue<'_>) -> Vec<String> {
    let runs = count(running.len(), "run", "runs");
    let mut lines = vec![
        String::new(),
        format!("{} in line, {runs} under way", count(line.len(), "change", "changes")),
    ];
    for (run, elapsed) in running {
        let row = run_row(run, "", Tone::Plain);
        let why: String = row.detail.iter().map(|why| format!(", {why}")).collect();
        lines.push(format!("  running {:>7}  {}{why}", rough_duration(*elapsed), row.label));
    }
    for (place, Place { change, wait, .. }) in line.iter().take(SHOWN_IN_LINE).enumerate() {
        let wait = wait.map(|wait| format!("  lands in about {}", rough_duration(wait)));
        lines.push(format!("  {:>2}. {}{}", place + 1, change.label(), wait.unwrap_or_default()));
    }
    let more = line.len().saturating_sub(SHOWN_IN_LINE);
    if more > 0 {
        lines.push(format!("  … and {more} more"));
    }
    lines
}
