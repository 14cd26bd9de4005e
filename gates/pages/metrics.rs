//! The figures of all queues together, in Prometheus's text format. Anybody may read them, so they name nothing.

use std::fmt::Write;

use hyper::StatusCode;
use landgate_common::model::{QueueView, Server};

use super::server::{Content, Page};
use crate::queue_text::outside_line;

pub(super) fn page(queues: &[QueueView], problems: &[&str]) -> Page {
    let sum = |of: fn(&QueueView) -> usize| queues.iter().map(of).sum::<usize>() as f64;
    let looks = queues.iter().filter_map(|queue| match queue.server {
        Server::Watcher { last_look } | Server::EndedWatcher { last_look, .. } => Some(last_look),
        _ => None,
    });
    let gauges = [
        ("healthy", "Whether no queue needs a person.", f64::from(problems.is_empty())),
        (
            "bases_red",
            "The bases that do not pass.",
            sum(|it| it.base_verdict().iter().filter(|it| !it.passes()).count()),
        ),
        (
            "queues_paused",
            "The queues that are paused.",
            sum(|it| it.records.activity.pause.iter().len()),
        ),
        ("runs_under_way", "The runs that are under way.", sum(|it| it.live().running.len())),
        ("changes_in_line", "The changes in line.", sum(|it| it.live().line.len())),
        ("changes_held", "The changes that are held back.", sum(|it| outside_line(it)[0].len())),
        (
            "changes_waiting",
            "The changes that wait for something else than a run.",
            sum(|it| outside_line(it)[1].len()),
        ),
        (
            "last_look_timestamp_seconds",
            "The oldest of the watchers' last looks.",
            looks.min().unwrap_or(0) as f64 / 1000.0,
        ),
    ];
    let counters = [
        (
            "landed_total",
            "The changes that have landed.",
            sum(|it| it.records.activity.totals.landed),
        ),
        (
            "held_total",
            "The times that a change was held back.",
            sum(|it| it.records.activity.totals.held),
        ),
        (
            "runs_total",
            "The trees on which a check was started.",
            sum(|it| it.records.activity.totals.runs),
        ),
    ];

    let mut text = String::new();
    for (kind, metrics) in [("gauge", &gauges[..]), ("counter", &counters[..])] {
        for (name, help, value) in metrics {
            _ = writeln!(
                text,
                "# HELP landgate_{name} {help}\n# TYPE landgate_{name} {kind}\nlandgate_{name} {value}"
            );
        }
    }
    let name = "landgate_wait_seconds";
    let seconds = sum(|it| it.records.activity.totals.waited_millis) / 1000.0;
    let count = sum(|it| it.records.activity.totals.waits);
    _ = writeln!(
        text,
        "# HELP {name} The time from a place in line to the landing.\n# TYPE {name} summary"
    );
    _ = writeln!(text, "{name}_sum {seconds}\n{name}_count {count}");
    let kind = "text/plain; version=0.0.4; charset=utf-8";
    Page { status: StatusCode::OK, kind, content: Content::Whole(Some(text.into())) }
}
