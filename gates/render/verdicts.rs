//! How conflicts and verdicts read, the same in every gate.

use landgate_common::engine::CheckResult;
use landgate_common::model::change::label;
use landgate_common::model::verdict::Verdict;

use super::view::{Line, Row, Tone, View};
use super::{failures, log_tail, words};
use crate::judging::Against;
use crate::next::{self, Next};
use crate::report::{ChangeReport, Report};

pub const LEFT_OUT: &str = "left out";
pub const LANDS_NOTHING: &str = "lands nothing";

/// So many logs are quoted; the rest are only named.
const QUOTED_LOGS: usize = 3;

/// One row for each change, in the report's order.
pub fn view(report: &Report, answer: Vec<String>, against: Against, next: String) -> View {
    let mut quotes_left = QUOTED_LOGS;
    let rows = report.changes.iter().map(|change| row(change, against, &mut quotes_left)).collect();
    let mut view = View::new(report, answer, rows, next);
    for check in report
        .base
        .iter()
        .flat_map(|base| &base.checks)
        .filter(|check| check.verdict != Verdict::Pass)
    {
        view.facts.push(("base", ending(check)));
        view.facts.extend(check.log.clone().map(|log| ("", format!("log {log}"))));
    }
    view.facts.extend(effort(report).map(|effort| ("checks", effort)));
    view
}

pub fn conflict_row(change: &ChangeReport) -> Row {
    let mut row = Row::new(change.label(), "conflict", Tone::Warning);
    match change.conflicts[..] {
        [] => row.detail.extend(
            change.reason.iter().flat_map(|reason| reason.lines()).take(1).map(str::to_owned),
        ),
        _ => row.detail.push(words::some(&change.conflicts)),
    }
    row.detail.extend(change.left_out.then(|| LEFT_OUT.to_owned()));
    row
}

fn row(change: &ChangeReport, against: Against, quotes_left: &mut usize) -> Row {
    let (status, tone) = match change.verdict {
        Verdict::Conflict => return conflict_row(change),
        Verdict::Pass => ("passes", Tone::Good),
        Verdict::Fail if is_inherited(change) => ("fails", Tone::Warning),
        Verdict::Fail => ("fails", Tone::Bad),
        Verdict::Unmeasured => ("unmeasured", Tone::Warning),
        Verdict::Skipped if change.tree.is_none() => ("not reached", Tone::Plain),
        Verdict::Skipped if change.empty => ("empty", Tone::Plain),
        Verdict::Skipped => ("merges", Tone::Plain),
    };
    let mut row = Row::new(change.label(), status, tone);
    row.detail
        .extend((change.empty && !change.checks.is_empty()).then(|| LANDS_NOTHING.to_owned()));
    for check in &change.checks {
        if check.verdict != Verdict::Pass {
            let inherited =
                if against == Against::Base { ", as on the base" } else { ", as before it" };
            row.detail.push(ending(check) + if check.inherited { inherited } else { "" });
            let summary = check.tests.as_ref().and_then(failures::summary);
            // The failures' own words say more than the end of the log.
            let is_news = !check.inherited && summary.is_none();
            row.detail.extend(summary);
            row.lines.extend(check.tests.iter().flat_map(failures::lines));
            row.lines.extend(check.log.iter().flat_map(|log| log_lines(log, is_news, quotes_left)));
        }
        row.detail.extend(check.flaky.then(|| format!("{} is flaky", check.name)));
    }
    let is_reused = !change.checks.is_empty() && change.checks.iter().all(|check| check.cached);
    row.detail.extend(is_reused.then(|| "reused".to_owned()));
    row
}

pub fn ending(check: &CheckResult) -> String {
    format!("{}: {}", check.name, check.reason.as_deref().unwrap_or_default())
}

fn log_lines(log: &str, is_news: bool, quotes_left: &mut usize) -> Vec<Line> {
    let mut lines = Vec::new();
    if is_news && *quotes_left > 0 {
        *quotes_left -= 1;
        lines.push(Line::Quote(log_tail::of(log)));
    }
    lines.push(Line::Text(format!("log {log}")));
    lines
}

fn effort(report: &Report) -> Option<String> {
    let of_base = report.base.iter().flat_map(|base| &base.checks);
    let checks = report.changes.iter().flat_map(|change| &change.checks).chain(of_base);
    let (reused, run): (Vec<&CheckResult>, Vec<&CheckResult>) =
        checks.partition(|check| check.cached);
    let seconds = run.iter().fold(0.0, |sum, check| sum + check.seconds);
    let parts = [
        (!run.is_empty()).then(|| format!("{} run in {}", run.len(), words::duration(seconds))),
        (!reused.is_empty()).then(|| format!("{} reused", reused.len())),
    ];
    Some(parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
        .filter(|effort| !effort.is_empty())
}

/// Whether it fails only in ways that the tree before it did.
pub fn is_inherited(change: &ChangeReport) -> bool {
    let mut failures = change.checks.iter().filter(|check| check.verdict == Verdict::Fail);
    change.verdict == Verdict::Fail && failures.all(|check| check.inherited)
}

pub fn ids(report: &Report, verdict: Verdict) -> Vec<&str> {
    report
        .counted()
        .filter(|change| change.verdict == verdict)
        .map(|change| change.id.as_str())
        .collect()
}

/// Clauses for an answer: who is to blame, who was not measured, who conflicts.
pub fn troubles(report: &Report) -> Vec<String> {
    let is_base_red = report.base.as_ref().is_some_and(|base| base.verdict == Verdict::Fail);
    let clauses = [
        is_base_red.then(|| "the base fails already".to_owned()),
        clause(
            report,
            |change| change.verdict == Verdict::Fail && !is_inherited(change),
            "fails",
            "fail",
        ),
        clause(
            report,
            |change| change.verdict == Verdict::Unmeasured,
            "was not measured",
            "were not measured",
        ),
        conflicts(report),
    ];
    clauses.into_iter().flatten().collect()
}

pub fn conflicts(report: &Report) -> Option<String> {
    clause(report, |change| change.verdict == Verdict::Conflict, "conflicts", "conflict")
}

fn clause(
    report: &Report,
    applies: impl Fn(&ChangeReport) -> bool,
    one: &str,
    several: &str,
) -> Option<String> {
    let labels: Vec<String> =
        report.counted().filter(|change| applies(change)).map(with_suspects).collect();
    let verb = if labels.len() == 1 { one } else { several };
    (!labels.is_empty()).then(|| format!("{} {verb}", words::some(&labels)))
}

fn with_suspects(change: &ChangeReport) -> String {
    change.suspects.iter().chain([&change.id]).map(|id| label(id)).collect::<Vec<_>>().join(" or ")
}

pub fn answer_by_steps(report: &Report) -> Vec<String> {
    let total = report.counted().count();
    let main = if report.tree.is_some() {
        format!(
            "{} of {}",
            ids(report, Verdict::Pass).len(),
            words::count(total, "step passes", "steps pass")
        )
    } else {
        let measured = ids(report, Verdict::Pass).len() + ids(report, Verdict::Fail).len();
        format!(
            "the plan stops after {measured} of {} measured",
            words::count(total, "step", "steps")
        )
    };
    [main].into_iter().chain(troubles(report)).collect()
}

/// Where a conflict stopped a plan of several, and nothing worse happened.
pub fn next_after_stop(report: &Report, next: &Next) -> Option<String> {
    let is_stopped = report.outcome == Verdict::Conflict.into() && report.changes.len() > 1;
    is_stopped.then(|| next.looking("order", report.counted().map(|change| change.id.as_str())))
}

/// The log that tells most, or else the way to mend a conflict.
pub fn next_after_trouble(report: &Report) -> Option<String> {
    let checks = || report.changes.iter().flat_map(|change| &change.checks);
    let of_base = report.base.iter().flat_map(|base| &base.checks);
    let troubled = checks()
        .filter(|check| !check.inherited)
        .chain(of_base)
        .filter(|check| check.verdict != Verdict::Pass);
    let log = troubled.filter_map(|check| check.log.as_deref()).next();
    match log {
        Some(log) => Some(next::line(["less", log])),
        None if ids(report, Verdict::Pass).is_empty() => next_after_conflict(report),
        None => None,
    }
}

pub fn next_after_conflict(report: &Report) -> Option<String> {
    let change = report.changes.iter().find(|change| change.verdict == Verdict::Conflict)?;
    let base = &report.base.as_ref()?.name;
    let merge = next::line(["git", "merge", words::short_ref(base)]);
    let fetch = if base.starts_with("refs/remotes/") { "git fetch --all && " } else { "" };
    Some(format!("{fetch}{merge}  # on {}, to mend its conflict", change.label()))
}
