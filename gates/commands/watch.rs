//! How `landgate queue --watch` is shown: a line for each event, and in a terminal the live queue below.

use std::time::{Duration, SystemTime};

use landgate_common::engine::{LiveQueue, QueueResult, RunEnd, RunEvent, RunInfo, Update};
use landgate_common::model::blame::Against;
use landgate_common::model::machine::{Purpose, TrialStage};
use landgate_common::model::{ChangeId, ChangeStatus, Conclude, QueueEntry, WaitReason};
use landgate_common::text::{count, duration, first_few, short_ref};

use crate::explain::{self, Rows};
use crate::render::Console;
use crate::report::Report;
use crate::view::{Block, Row, Tone};

/// The live view lists this many changes in line.
const SHOWN_IN_LINE: usize = 10;

/// Shows one update. `report` makes the JSON of a result.
pub fn show(update: Update<'_>, console: &Console, report: impl Fn(&QueueResult) -> Report) {
    let event = |row: Row| console.event(SystemTime::now(), &row);
    match update {
        Update::Started(base) => event(Row::new(short_ref(&base.name), "watching", Tone::Plain)),
        Update::Changed(result, changed) => {
            for &entry in changed {
                event(change_row(entry));
            }
            console.report_line(&result.conclusion(), &report(result));
        }
        Update::Withdrawn(id) => event(Row::new(id.label(), "withdrawn", Tone::Plain)),
        Update::Run(run, RunEvent::Started) => event(run_row(run, "testing", Tone::Plain)),
        Update::Run(run, RunEvent::Ended(end)) => event(ended_row(run, end)),
        Update::Run(run, RunEvent::Stopped) => event(run_row(run, "stopped", Tone::Plain)),
        Update::Trouble(error) => console.trouble(error),
        Update::Recovered => event(Row::new("the queue", "recovered", Tone::Good)),
        Update::Live(queue) => console.live(|| live_lines(queue)),
    }
}

fn change_row(QueueEntry { status, result }: &QueueEntry) -> Row {
    if *status == ChangeStatus::Waits(WaitReason::InLine) {
        return Row::new(result.change.label(), "queued", Tone::Plain)
            .with_detail(result.change.title.clone());
    }
    let row = explain::queue_row(result, status, &mut Rows::new(Against::Base));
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

fn run_row(run: &RunInfo, status: &'static str, tone: Tone) -> Row {
    let why = match run.trial.purpose {
        Purpose::Line if run.trial.stage == TrialStage::Guards => Some("guards only"),
        Purpose::Line | Purpose::Base { .. } => None,
        Purpose::Retry(_) => Some("to confirm a failure"),
        Purpose::Repair(_) => Some("to see if it repairs the base"),
        Purpose::Partners(_) => Some("to find what a held change fails with"),
    };
    Row::new(subject(&run.changes), status, tone).with_detail(why.map(str::to_owned))
}

fn ended_row(run: &RunInfo, end: &RunEnd) -> Row {
    let time = [duration(run.started.elapsed().as_secs_f64())];
    match end.checks.iter().find(|check| check.passed() != Some(true)) {
        None => run_row(run, "passed", Tone::Good)
            .with_detail(time)
            .with_detail(end.checks.iter().flat_map(explain::remarks)),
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

fn subject(changes: &[ChangeId]) -> String {
    let labels: Vec<String> = changes.iter().map(ChangeId::label).collect();
    if labels.is_empty() { "the base".to_owned() } else { first_few(&labels) }
}

fn live_lines(LiveQueue { running, line }: &LiveQueue<'_>) -> Vec<String> {
    let runs = count(running.len(), "run", "runs");
    let mut lines = vec![
        String::new(),
        format!("{} in line, {runs} under way", count(line.len(), "change", "changes")),
    ];
    for run in running {
        let row = run_row(run, "", Tone::Plain);
        let why: String = row.detail.iter().map(|why| format!(", {why}")).collect();
        lines.push(format!(
            "  running {:>7}  {}{why}",
            whole_seconds(run.started.elapsed()),
            row.label
        ));
    }
    for (place, (change, wait)) in line.iter().take(SHOWN_IN_LINE).enumerate() {
        let wait = wait.map(|wait| format!("  lands in about {}", whole_seconds(wait)));
        lines.push(format!("  {:>2}. {}{}", place + 1, change.label(), wait.unwrap_or_default()));
    }
    let more = line.len().saturating_sub(SHOWN_IN_LINE);
    if more > 0 {
        lines.push(format!("  … and {more} more"));
    }
    lines
}

fn whole_seconds(time: Duration) -> String {
    humantime::format_duration(Duration::from_secs(time.as_secs().max(1))).to_string()
}
