//! How the queue's report reads.

use landgate_common::model::change::label;
use landgate_common::model::verdict::Verdict;

use crate::judging::Against;
use crate::next::{self, Next};
use crate::render::verdicts::{self, Rows};
use crate::render::{Fact, Row, Tone, View, advice, answer, words};
use crate::report::{ChangeReport, QueueState, Report};

pub fn of(report: &Report, next: String) -> View {
    let mut judged = Rows::against(Against::Base);
    let changes = report.plan_first(|change| change.state).into_iter();
    let rows = changes.map(|change| row(change, &mut judged)).collect();
    let mut view = verdicts::view_with(report, answer(report), rows, next);
    if report
        .checks()
        .any(|check| check.cached && check.verdict == Verdict::Fail && check.log.is_some())
    {
        view.facts.push(Fact::prose("", "a failure was reused; --rerun measures it again".into()));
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
    answer.extend(answer::troubles(report));
    for (state, one, several) in [
        (QueueState::Waits, "waits", "wait"),
        (QueueState::LandedEarlier, "has landed already", "have landed already"),
    ] {
        answer.extend((count(state) > 0).then(|| words::count(count(state), one, several)));
    }
    answer
}

fn row(change: &ChangeReport, judged: &mut Rows) -> Row {
    let commit = change.commit.map(|commit| commit.short()).unwrap_or_default();
    let (status, tone, detail) = match change.state {
        Some(QueueState::Held) | None => return judged.opening_with(Some(company(change)), change),
        Some(QueueState::Lands) => ("lands", Tone::Good, None),
        Some(QueueState::Landed) => ("landed", Tone::Good, Some(format!("as {commit}"))),
        Some(QueueState::LandedEarlier) => {
            ("landed", Tone::Plain, Some(format!("earlier, as {commit}")))
        }
        Some(QueueState::Empty) => ("empty", Tone::Plain, Some(verdicts::LANDS_NOTHING.to_owned())),
        Some(QueueState::Waits) => ("waits", Tone::Warning, change.reason.clone()),
    };
    let flaky = change.checks.iter().filter_map(verdicts::flakiness);
    Row {
        detail: detail.into_iter().chain(flaky).collect(),
        ..Row::new(change.label(), status, tone)
    }
}

fn company(held: &ChangeReport) -> String {
    let partners: Vec<String> = held.with.iter().flatten().map(|id| label(id)).collect();
    match partners[..] {
        [] if held.verdict == Verdict::Conflict => "with the base".to_owned(),
        [] => "alone".to_owned(),
        _ => format!("with {}", words::some(&partners)),
    }
}

pub fn next_with_nothing_to_land(report: &Report, next: &Next) -> String {
    let ids = |applies: fn(&ChangeReport) -> bool| -> Vec<&str> {
        report.changes.iter().filter(|it| applies(it)).map(|it| it.id.as_str()).collect()
    };
    let before_voters = ids(|change| change.next.is_some());
    let has_landed = report.changes.iter().any(|change| change.commit.is_some());
    advice::after_trouble(report).unwrap_or_else(|| match &report.base {
        _ if !before_voters.is_empty() => next.looking("votes", before_voters),
        Some(base) if !base.name.starts_with("refs/remotes/") => {
            next::line(["git", "log", "--first-parent", words::short_ref(&base.name)])
        }
        _ if has_landed => "git fetch --all".to_owned(),
        _ if report.changes.is_empty() => "landgate queue --help".to_owned(),
        _ => next.looking("order", ids(|_| true)),
    })
}
