//! Puts the queue's events and its state into words, for the watcher's log, `status`, the pages and the hook.

use std::time::{Duration, UNIX_EPOCH};

use landgate_common::model::blame::Against;
use landgate_common::model::{
    BaseVerdict, ChangeId, ChangeStatus, CheckResult, EventKind, Millis, Pause, Place, Problem,
    QueueEntry, QueueView, RunReason, RunSummary, Server, Submission, Verdict, WaitReason,
};
use landgate_common::text::{duration, first_few, rough_duration, short_ref};

use crate::explain::{self, Rows};
use crate::view::{Block, Row, Tone};

/// A time in RFC 3339, to the second.
pub fn timestamp(time: Millis) -> String {
    humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_millis(time)).to_string()
}

/// The line for an event, unless people need none. A path on this machine is a `Block::Text`, and in no detail.
pub fn event_row(kind: &EventKind) -> Option<Row> {
    let of_queue = |status, tone| Row::new("the queue", status, tone);
    Some(match kind {
        EventKind::Watching { base, watcher } => {
            // The address has no page without its key, and that stays out of logs.
            let hint = "`landgate status` gives the page's address";
            Row::new(short_ref(base), "watching", Tone::Plain)
                .with_detail(watcher.address.is_some().then(|| hint.to_owned()))
        }
        EventKind::Stopped => of_queue("stopped", Tone::Warning),
        EventKind::BaseRewritten { commit, .. } => Row::new("the base", "rewritten", Tone::Warning)
            .with_detail([format!("it is at {}, and what it has lost stays out", commit.short())]),
        EventKind::BaseFailed { commit, checks } => Row::new("the base", "red", Tone::Bad)
            .with_detail([base_failure(&BaseVerdict { commit: *commit, checks: checks.clone() })])
            .with_blocks(log_of(checks)),
        EventKind::BasePassed { commit } => Row::new("the base", "green", Tone::Good)
            .with_detail([format!("at {}", commit.short())]),
        EventKind::Submitted(Submission { change, .. }) => {
            Row::new(change.label(), "submitted", Tone::Plain)
                .with_detail([format!("at {}", change.head.short())])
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
        EventKind::Left { change } | EventKind::Withdrawn { change, .. } => {
            Row::new(change.label(), "withdrawn", Tone::Plain)
        }
        EventKind::RunStarted(run) => run_row(run, "testing", Tone::Plain),
        EventKind::RunEnded { run, seconds, checks } => ended_row(run, *seconds, checks),
        EventKind::RunStopped { run, .. } => run_row(run, "stopped", Tone::Plain),
        EventKind::Paused(it) => of_queue("paused", Tone::Warning).with_detail([pause(it)]),
        EventKind::Resumed => of_queue("resumed", Tone::Good),
        EventKind::Recovered => of_queue("recovered", Tone::Good),
        EventKind::Started { .. }
        | EventKind::Affects { .. }
        | EventKind::Answered { .. }
        | EventKind::BaseMoved { .. }
        | EventKind::Landing { .. }
        | EventKind::RefusedAsBehind { .. }
        | EventKind::Trouble { .. } => return None,
    })
}

/// Says where a change stands, in one line.
pub fn change_row(entry @ QueueEntry { change, status }: &QueueEntry) -> Row {
    if *status == ChangeStatus::Waits(WaitReason::InLine) {
        return Row::new(change.label(), "queued", Tone::Plain).with_detail(change.title.clone());
    }
    let result = entry.result();
    let mut row = explain::queue_row(entry, &mut Rows::new(Against::Base));
    row.detail.retain(|detail| detail != explain::REUSED);
    if let ChangeStatus::Held { with, .. } = status {
        row.status = "held back";
        let cause = match result.verdict() {
            Verdict::Conflict => "conflicts",
            Verdict::Fail => "fails",
            _ => "cannot be tested",
        };
        // The first detail names the partners, if they are known.
        match with {
            Some(_) => row.detail[0] = format!("{cause} {}", row.detail[0]),
            None => row.detail.insert(0, cause.to_owned()),
        }
    }
    let tests = result.checks.iter().flat_map(|check| &check.tests).flat_map(|it| it.new.first());
    row.detail.extend(tests.map(|id| format!("new: {id}")));
    row.blocks = log_of(&result.checks).into_iter().collect();
    row
}

pub fn run_row(run: &RunSummary, status: &'static str, tone: Tone) -> Row {
    let why = match run.reason {
        RunReason::Land | RunReason::MeasureBase => None,
        RunReason::TraceGuard => Some("guards only"),
        RunReason::ConfirmFailure => Some("to confirm a failure"),
        RunReason::RepairBase => Some("to see if it repairs the base"),
        RunReason::ResolveConflict => Some("to resolve a conflict"),
        RunReason::FindPartners => Some("to find which change it fails with"),
    };
    Row::new(explain::subject(&run.changes), status, tone)
        .with_detail(run.suite.iter().map(|suite| format!("suite {suite}")))
        .with_detail(why.map(str::to_owned))
}

/// Says what a run tests, and why.
pub fn run_subject(run: &RunSummary) -> String {
    let row = run_row(run, "", Tone::Plain);
    [vec![row.label], row.detail].concat().join(", ")
}

/// The same, and for how long it has run.
pub fn running(run: &RunSummary, elapsed: Duration) -> String {
    format!("{}, for {}", run_subject(run), rough_duration(elapsed))
}

fn ended_row(run: &RunSummary, seconds: f64, checks: &[CheckResult]) -> Row {
    let time = [duration(seconds)];
    let Some(check) = CheckResult::first_problem(checks) else {
        return run_row(run, "passed", Tone::Good)
            .with_detail(time)
            .with_detail(checks.iter().flat_map(explain::remarks));
    };
    let status = if check.verdict == Verdict::Fail { "failed" } else { explain::NO_VERDICT };
    run_row(run, status, Tone::Warning)
        .with_detail(time)
        .with_detail([check.ending()])
        .with_blocks(log_of(checks))
}

fn log_of(checks: &[CheckResult]) -> Option<Block> {
    Some(Block::Text(format!("log {}", CheckResult::first_problem(checks)?.log.as_ref()?)))
}

/// Names the checks that the base does not pass, and the commit.
pub fn base_failure(BaseVerdict { commit, checks }: &BaseVerdict) -> String {
    let problems = checks.iter().filter(|check| check.verdict != Verdict::Pass);
    let endings: Vec<String> = problems.map(CheckResult::ending).collect();
    format!("at {}, {}", commit.short(), first_few(&endings))
}

/// Says who paused the queue, when and why, as far as that is known.
pub fn pause(Pause { reason, by, since, by_queue }: &Pause) -> String {
    let who = if *by_queue { Some("the queue itself") } else { by.as_deref() };
    let mut parts = Vec::from_iter(who.map(|who| format!("by {who}")));
    parts.extend(since.iter().map(|since| format!("at {since}")));
    match (parts.join(" "), reason) {
        (how, None) if how.is_empty() => "by a branch that gives no reason".to_owned(),
        (how, None) => how,
        (how, Some(reason)) if how.is_empty() => reason.clone(),
        (how, Some(reason)) => format!("{how}: {reason}"),
    }
}

/// Says who does the queue's work, and when it last looked for more.
pub fn server(queue: &QueueView) -> String {
    let ago = |time| rough_duration(queue.age(time));
    match queue.server {
        Server::Watcher { last_look } => {
            let pid =
                queue.records.activity.watcher.as_ref().map(|it| format!(" (process {})", it.pid));
            format!(
                "a watcher is at work{}, and last looked {} ago",
                pid.unwrap_or_default(),
                ago(last_look)
            )
        }
        Server::EndedWatcher { last_look, .. } => {
            format!("no watcher is at work; the last one looked {} ago", ago(last_look))
        }
        Server::Command => "a `submit` or a `queue --land` is at work".to_owned(),
        Server::Nobody => "no queue is at work".to_owned(),
    }
}

pub fn base_health(queue: &QueueView) -> String {
    match (queue.base_verdict(), queue.records.base) {
        (Some(verdict), _) if verdict.passes() => format!("passes at {}", verdict.commit.short()),
        (Some(verdict), _) => format!("red {}", base_failure(verdict)),
        (None, Some(commit)) => format!("not tested at {}", commit.short()),
        (None, None) => "not seen yet".to_owned(),
    }
}

/// Says what is happening to a change in line, and when it should land.
pub fn place(place: &Place<'_>) -> String {
    let mut what = match (place.is_being_tested, place.has_passed) {
        (true, _) => "being tested".to_owned(),
        (false, true) => "has passed".to_owned(),
        (false, false) => "waits for a run".to_owned(),
    };
    if let Some(suites @ [_, ..]) = place.suites {
        what += &format!(" ({})", first_few(suites));
    }
    if let Some(behind) = place.describe_behind(ChangeId::label) {
        what += &format!(", behind {behind}");
    }
    match place.wait {
        Some(wait) => format!("{what}; should land in about {}", rough_duration(wait)),
        None => what,
    }
}

/// Says what is wrong with `queue`, and what to do about it.
pub fn problem(queue: &QueueView, problem: &Problem<'_>) -> (String, String) {
    let base = short_ref(&queue.base);
    let restart = "start `landgate queue --land --watch` again";
    match problem {
        Problem::WatcherHasDied => (format!("the watcher of {base} has died"), restart.to_owned()),
        Problem::WatcherWasStopped => (
            format!("the watcher of {base} was stopped"),
            format!("{restart}; if this base needs none, run `landgate clean`"),
        ),
        Problem::WatcherIsStuck(silence) => (
            format!(
                "the watcher of {base} has not looked for work for {}",
                rough_duration(*silence)
            ),
            "see whether its process is suspended or starved, and restart it".to_owned(),
        ),
        Problem::KeepsFailing(error) => (
            format!("the queue of {base} keeps failing: {}", on_one_line(&error.message)),
            error.remedy.clone(),
        ),
        Problem::BaseIsRed(verdict) => (
            match queue.base_verdict() {
                Some(_) => format!("{base} is red {}", base_failure(verdict)),
                None => {
                    format!("{base} was red {}, and has not passed since", base_failure(verdict))
                }
            },
            "send a repair or a revert through the queue, which lands that first".to_owned(),
        ),
        Problem::HasPausedItself(it) => (
            format!(
                "the queue of {base} has paused itself: {}",
                it.reason.as_deref().unwrap_or_default()
            ),
            format!(
                "see that the base passes; then run `landgate queue --resume`, with `--base {base}` if the queue has that"
            ),
        ),
    }
}

/// git's messages have several lines.
pub fn on_one_line(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

/// The changes that are held back, and those that have asked to land and wait for something else than a run.
pub fn outside_line(queue: &QueueView) -> [Vec<&QueueEntry>; 2] {
    let mut held = Vec::new();
    let mut waiting = Vec::new();
    for entry in queue.records.present() {
        match &entry.status {
            ChangeStatus::Held { .. } => held.push(entry),
            ChangeStatus::Waits(WaitReason::InLine) => {}
            ChangeStatus::Waits(reason) if !reason.is_not_asking() => waiting.push(entry),
            _ => {}
        }
    }
    [held, waiting]
}
