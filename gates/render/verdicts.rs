//! How conflicts and verdicts read, the same in every gate.

use landgate_common::engine::CheckResult;
use landgate_common::model::verdict::Verdict;

use super::view::{Fact, Line, Row, Tone, View};
use super::{failures, log_tail, words};
use crate::judging::Against;
use crate::report::{ChangeReport, Report};

pub const LANDS_NOTHING: &str = "lands nothing";

/// So many logs are quoted; the rest are only named.
const QUOTED_LOGS: usize = 3;

/// One row for each change, in the report's order.
pub fn view(report: &Report, answer: Vec<String>, against: Against, next: String) -> View {
    let mut rows = Rows::against(against);
    let rows = report.changes.iter().map(|change| rows.of(change)).collect();
    view_with(report, answer, rows, next)
}

/// Below `rows` stand the base's troubles, and what the checks cost.
pub fn view_with(report: &Report, answer: Vec<String>, rows: Vec<Row>, next: String) -> View {
    let mut view = View::new(report, answer, rows, next);
    for check in report.base_checks().iter().filter(|check| check.verdict != Verdict::Pass) {
        view.facts.push(Fact::prose("base", ending(check)));
        view.facts.extend(check.log.iter().map(|log| Fact::exact("", format!("log {log}"))));
    }
    view.facts.extend(effort(report).map(|effort| Fact::prose("checks", effort)));
    view
}

/// Makes the rows of one view.
pub struct Rows {
    against: Against,
    quotes_left: usize,
}

impl Rows {
    pub fn against(against: Against) -> Self {
        Self { against, quotes_left: QUOTED_LOGS }
    }

    pub fn of(&mut self, change: &ChangeReport) -> Row {
        if change.verdict == Verdict::Conflict {
            return conflict_row(change);
        }
        let is_judged_empty = change.empty && !change.checks.is_empty();
        self.opening_with(is_judged_empty.then(|| LANDS_NOTHING.to_owned()), change)
    }

    /// `phrase`, and then the conflict or what the checks said.
    pub fn opening_with(&mut self, phrase: Option<String>, change: &ChangeReport) -> Row {
        let mut row = status_row(change);
        row.detail.extend(phrase.into_iter().chain(conflict(change)));
        for check in &change.checks {
            if check.verdict != Verdict::Pass {
                self.add_trouble(check, &mut row);
            }
            row.detail.extend(flakiness(check));
        }
        let is_reused = !change.checks.is_empty() && change.checks.iter().all(|check| check.cached);
        row.detail.extend(is_reused.then(|| "reused".to_owned()));
        row
    }

    fn add_trouble(&mut self, check: &CheckResult, row: &mut Row) {
        let inheritance = match self.against {
            _ if !check.inherited => "",
            Against::Base => ", as on the base",
            Against::StepBefore => ", as before it",
        };
        row.detail.push(ending(check) + inheritance);
        let summary = check.tests.as_ref().and_then(failures::summary);
        // The failures' own words say more than the end of the log.
        let is_news = !check.inherited && summary.is_none();
        row.detail.extend(summary);
        row.lines.extend(check.tests.iter().flat_map(failures::lines));
        let Some(log) = &check.log else { return };
        if is_news && self.quotes_left > 0 {
            self.quotes_left -= 1;
            row.lines.push(Line::Quote(log_tail::of(log)));
        }
        row.lines.push(Line::Text(format!("log {log}")));
    }
}

pub fn conflict_row(change: &ChangeReport) -> Row {
    let mut row = status_row(change);
    row.detail.extend(conflict(change));
    row.detail.extend(change.left_out.then(|| "left out".to_owned()));
    row
}

fn status_row(change: &ChangeReport) -> Row {
    let (status, tone) = match change.verdict {
        Verdict::Conflict => ("conflict", Tone::Warning),
        Verdict::Pass => ("passes", Tone::Good),
        Verdict::Fail if change.is_inherited() => ("fails", Tone::Warning),
        Verdict::Fail => ("fails", Tone::Bad),
        Verdict::Unmeasured => ("unmeasured", Tone::Warning),
        Verdict::Skipped if change.tree.is_none() => ("not reached", Tone::Plain),
        Verdict::Skipped if change.empty => ("empty", Tone::Plain),
        Verdict::Skipped => ("merges", Tone::Plain),
    };
    Row::new(change.label(), status, tone)
}

/// Its paths, or git's words for one that has none.
fn conflict(change: &ChangeReport) -> Option<String> {
    match change.conflicts[..] {
        _ if change.verdict != Verdict::Conflict => None,
        [] => change.reason.as_ref()?.lines().next().map(str::to_owned),
        _ => Some(words::some(&change.conflicts)),
    }
}

pub fn ending(check: &CheckResult) -> String {
    format!("{}: {}", check.name, check.reason.as_deref().unwrap_or_default())
}

pub fn flakiness(check: &CheckResult) -> Option<String> {
    check.flaky.then(|| format!("{} is flaky", check.name))
}

fn effort(report: &Report) -> Option<String> {
    // The queue's search runs more checks than the report keeps.
    if let Some(effort) = report.effort {
        let phrase = format!("{} run, {} reused", effort.run, effort.reused);
        return (effort.run + effort.reused > 0).then_some(phrase);
    }
    let (reused, run): (Vec<&CheckResult>, Vec<&CheckResult>) =
        report.checks().partition(|check| check.cached);
    let seconds = run.iter().fold(0.0, |sum, check| sum + check.seconds);
    let parts = [
        (!run.is_empty()).then(|| format!("{} run in {}", run.len(), words::duration(seconds))),
        (!reused.is_empty()).then(|| format!("{} reused", reused.len())),
    ];
    Some(parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
        .filter(|effort| !effort.is_empty())
}
