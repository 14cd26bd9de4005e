//! Clauses for the first line of the output.

use landgate_common::model::change::label;
use landgate_common::model::verdict::Verdict;

use super::words;
use crate::report::{ChangeReport, Report};

pub fn by_steps(report: &Report) -> Vec<String> {
    let total = report.counted().count();
    let main = if report.tree.is_some() {
        format!(
            "{} of {}",
            report.ids(Verdict::Pass).len(),
            words::count(total, "step passes", "steps pass")
        )
    } else {
        let measured = report.ids(Verdict::Pass).len() + report.ids(Verdict::Fail).len();
        format!(
            "the plan stops after {measured} of {} measured",
            words::count(total, "step", "steps")
        )
    };
    [main].into_iter().chain(troubles(report)).collect()
}

/// Who is to blame, who was not measured, who conflicts.
pub fn troubles(report: &Report) -> Vec<String> {
    let is_base_red = report.base.as_ref().is_some_and(|base| base.verdict == Verdict::Fail);
    let clauses = [
        is_base_red.then(|| "the base fails already".to_owned()),
        clause(
            report,
            |change| change.verdict == Verdict::Fail && !change.is_inherited(),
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
