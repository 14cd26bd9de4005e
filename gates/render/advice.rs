//! What to do next, where something went wrong.

use landgate_common::model::verdict::Verdict;

use super::words;
use crate::next::{self, Next};
use crate::report::Report;

/// Where a conflict stopped a plan of several, and nothing worse happened.
pub fn after_stop(report: &Report, next: &Next) -> Option<String> {
    let is_stopped = report.outcome == Verdict::Conflict.into() && report.changes.len() > 1;
    is_stopped.then(|| next.looking("order", report.counted().map(|change| change.id.as_str())))
}

/// The log that tells most, or else the way to mend a conflict.
pub fn after_trouble(report: &Report) -> Option<String> {
    let checks = report.changes.iter().flat_map(|change| &change.checks);

    let troubled = checks
        .filter(|check| !check.inherited)
        .chain(report.base_checks())
        .filter(|check| check.verdict != Verdict::Pass);
    let log = troubled.filter_map(|check| check.log.as_deref()).next();
    match log {
        Some(log) => Some(next::line(["less", log])),
        None if report.ids(Verdict::Pass).is_empty() => after_conflict(report),
        None => None,
    }
}

pub fn after_conflict(report: &Report) -> Option<String> {
    let change = report.changes.iter().find(|change| change.verdict == Verdict::Conflict)?;
    let base = &report.base.as_ref()?.name;
    let merge = next::line(["git", "merge", words::short_ref(base)]);
    let fetch = if base.starts_with("refs/remotes/") { "git fetch --all && " } else { "" };
    Some(format!("{fetch}{merge}  # on {}, to mend its conflict", change.label()))
}
