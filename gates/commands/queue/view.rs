//! How the queue's report reads.

use landgate_common::model::change::label;
use landgate_common::model::verdict::Verdict;

use crate::judging::Against;
use crate::next::{self, Next};
use crate::render::{Row, Tone, View, verdicts, words};
use crate::report::{ChangeReport, QueueState, Report};

pub fn of(report: &Report, steps: bool, next: &Next) -> View {
    let mut view =
        verdicts::view(report, answer(report), Against::Base, next_command(report, steps, next));
    let rows = std::mem::take(&mut view.rows)
        .into_iter()
        .zip(&report.changes)
        .map(|(row, change)| (queued(row, change), change));
    let mut rows: Vec<(Row, &ChangeReport)> = rows.collect();
    let plan = report.plan.as_deref().unwrap_or_default();
    rows.sort_by_cached_key(|(_, change)| {
        (plan.iter().position(|id| *id == change.id).unwrap_or(usize::MAX), change.state)
    });
    view.rows = rows.into_iter().map(|(row, _)| row).collect();

    // The search runs more checks than the report keeps.
    view.facts.retain(|(name, _)| *name != "checks");
    let effort = report.effort.filter(|effort| effort.run + effort.reused > 0);
    view.facts.extend(
        effort.map(|effort| ("checks", format!("{} run, {} reused", effort.run, effort.reused))),
    );
    let of_base = report.base.iter().flat_map(|base| &base.checks);
    let mut checks = report.changes.iter().flat_map(|change| &change.checks).chain(of_base);
    if checks.any(|check| check.cached && check.verdict == Verdict::Fail && check.log.is_some()) {
        view.facts.push(("", "a failure was reused; --rerun measures it again".to_owned()));
    }
    view
}

fn answer(report: &Report) -> Vec<String> {
    let count = |state| report.changes.iter().filter(|change| change.state == Some(state)).count();
    let of_all = |part: usize| {
        format!("{part} of {}", words::count(report.changes.len(), "change", "changes"))
    };
    let mut answer = vec![match (report.landed.flatten(), report.tree) {
        (Some(commit), Some(tree)) => format!(
            "{} landed as {}: tree {} passed",
            of_all(count(QueueState::Landed)),
            commit.short(),
            tree.short()
        ),
        (_, Some(tree)) => {
            format!("{} can land: tree {} passed", of_all(count(QueueState::Lands)), tree.short())
        }
        (_, None) => "there is nothing to land".to_owned(),
    }];
    answer.extend(verdicts::troubles(report));
    for (state, one, several) in [
        (QueueState::Waits, "waits", "wait"),
        (QueueState::LandedEarlier, "has landed already", "have landed already"),
    ] {
        answer.extend((count(state) > 0).then(|| words::count(count(state), one, several)));
    }
    answer
}

/// A gate's row, retold by what the queue made of the change.
fn queued(mut row: Row, change: &ChangeReport) -> Row {
    let titles = usize::from(change.title.is_some());
    let commit = change.commit.map(|commit| commit.short()).unwrap_or_default();
    let (status, tone, detail) = match change.state {
        Some(QueueState::Lands) => ("lands", Tone::Good, None),
        Some(QueueState::Landed) => ("landed", Tone::Good, Some(format!("as {commit}"))),
        Some(QueueState::LandedEarlier) => {
            ("landed", Tone::Plain, Some(format!("earlier, as {commit}")))
        }
        Some(QueueState::Empty) => ("empty", Tone::Plain, Some(verdicts::LANDS_NOTHING.to_owned())),
        Some(QueueState::Waits) => ("waits", Tone::Warning, change.reason.clone()),
        Some(QueueState::Held) | None => {
            let partners: Vec<String> = change.with.iter().flatten().map(|id| label(id)).collect();
            let with = match partners[..] {
                [] if change.verdict == Verdict::Conflict => "with the base".to_owned(),
                [] => "alone".to_owned(),
                _ => format!("with {}", words::some(&partners)),
            };
            row.detail.retain(|phrase| phrase != verdicts::LEFT_OUT);
            row.detail.insert(titles, with);
            return row;
        }
    };
    let flaky = change
        .checks
        .iter()
        .filter(|check| check.flaky)
        .map(|check| format!("{} is flaky", check.name));
    row.detail.splice(titles.., detail.into_iter().chain(flaky));
    Row { status, tone, ..row }
}

fn next_command(report: &Report, steps: bool, next: &Next) -> String {
    let mut reasons = report.changes.iter().filter_map(|change| change.reason.as_ref());
    let asks_for_votes = reasons.any(|reason| reason.contains("vote"));
    let plan = report.plan.iter().flatten().map(String::as_str);
    let waiting = report
        .changes
        .iter()
        .filter(|change| change.state == Some(QueueState::Waits) && change.title.is_some());
    let waiting: Vec<&str> = waiting.map(|change| change.id.as_str()).collect();
    if report.tree.is_some() && report.landed.flatten().is_none() {
        return next.judging("queue", plan.chain(steps.then_some("--steps")).chain(["--land"]));
    }
    verdicts::next_after_trouble(report).unwrap_or_else(|| match &report.base {
        _ if asks_for_votes && !waiting.is_empty() => next.looking("votes", waiting),
        Some(base) if !base.name.starts_with("refs/remotes/") => {
            next::line(["git", "log", "--first-parent", words::short_ref(&base.name)])
        }
        _ if report.tree.is_some() => "git fetch --all".to_owned(),
        _ => next.looking("order", []),
    })
}
