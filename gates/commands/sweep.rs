//! The arguments of `landgate sweep`, and how its result is shown.

use landgate_common::Result;
use landgate_common::engine::{self, Pair, SweepResult};
use landgate_common::model::blame::Against;
use landgate_common::model::machine::{TrialFailureKind, TrialStage};
use landgate_common::model::{ChangeResult, Conclude, Verdict};
use landgate_common::text::{count, first_few};

use super::CommandContext;
use crate::args::{ChangeArgs, CheckArgs, SourceArgs};
use crate::explain::{self, Rows};
use crate::next::Next;
use crate::reply::CommandReply;
use crate::report::{PairReport, Report};
use crate::view::{Block, View};

/// Which two changes each pass alone, merge cleanly, and fail together?
#[derive(clap::Args)]
#[command(after_help = "\
Runs the guards and the suites on groups of changes, until every pair that
merges has an answer. Exits 1 if there is such a pair.

Examples:
  landgate sweep                            the open pull requests
  landgate sweep --worktrees -- make test   your work trees, as they are
  landgate sweep -j 4 --format markdown     for a nightly job's summary")]
pub struct Args {
    #[command(flatten)]
    changes: ChangeArgs,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    checks: CheckArgs,
}

pub fn run(args: &Args, context: &CommandContext<'_>) -> Result<CommandReply> {
    let request = args.checks.request(&args.source, args.changes.selection()?)?;
    let result = engine::sweep(&context.invocation, &request)?;

    let next = context.next(&request.source, &result.findings).with_checks(&request.checks);
    let detail = |pair: &Pair| PairReport {
        changes: pair.changes.clone(),
        tree: pair.tree,
        verdict: Verdict::of(&pair.checks),
        checks: pair.checks.clone(),
        command: command_that_shows(pair, &next),
    };
    let report = Report {
        pairs: Some(result.failing_pairs().map(|pair| pair.changes.clone()).collect()),
        together: Some(result.pairs.iter().map(detail).collect()),
        effort: Some(result.effort),
        ..Report::of(&result.findings)
    };
    let has_answer = result.failure.is_none() || !result.pairs.is_empty();
    Ok(CommandReply::new(result.conclusion(), report, has_answer.then(|| view(&result, &next))))
}

fn view(result: &SweepResult, next: &Next) -> View {
    let SweepResult { findings, pairs, effort, .. } = result;
    let mut rows = Rows::new(Against::Base);
    let pair_row = |pair: &Pair| {
        let command = Block::Text(format!("see it: {}", command_that_shows(pair, next)));
        rows.of_checks(pair.label(), &pair.checks).with_blocks([command])
    };
    let mut table = Vec::from_iter(pairs.iter().map(pair_row));
    let is_trouble = |it: &&ChangeResult| !matches!(it.verdict(), Verdict::Pass | Verdict::Skipped);
    for change in findings.changes.iter().filter(is_trouble) {
        table.push(rows.starting_with(Some(explain::partners(change, &[])), change));
    }

    let mergeable = explain::ids(findings, |it| it.tree().is_some());
    let next = (pairs.first().map(|pair| command_that_shows(pair, next)))
        .or_else(|| explain::advice(findings))
        .unwrap_or_else(|| next.command("order", mergeable));
    explain::view_with(findings, answer(result), table, next).with_footer(explain::effort(*effort))
}

fn answer(result: &SweepResult) -> Vec<String> {
    let pairs = Vec::from_iter(result.failing_pairs().map(Pair::label));
    let total = count(result.mergeable_pairs, "pair", "pairs");
    let main = match pairs.len() {
        _ if result.findings.changes.len() == 1 => "one change makes no pair".to_owned(),
        _ if result.mergeable_pairs == 0 => "no two changes merge together".to_owned(),
        0 => format!("none of {total} fails together"),
        1 => format!("1 of {total} fails together: {}", pairs[0]),
        several => format!("{several} of {total} fail together: {}", first_few(&pairs)),
    };
    let findings = &result.findings;
    let unmeasured = result.pairs.len() - pairs.len();
    let clauses = [
        Some(main),
        (unmeasured > 0).then(|| count(unmeasured, "pair was", "pairs were") + " not measured"),
        result.failure.as_ref().map(|_| "the sweep did not finish".to_owned()),
        explain::clause(findings, Verdict::Fail, "fails alone", "fail alone"),
        explain::clause(findings, Verdict::Unmeasured, "was not measured", "were not measured"),
        explain::conflicts(findings),
    ];
    clauses.into_iter().flatten().collect()
}

/// Only the queue runs a check that a change adds to the policy.
fn command_that_shows(Pair { changes, failure, .. }: &Pair, next: &Next) -> String {
    let name = match (failure.kind, failure.stage) {
        (TrialFailureKind::FailsOwnCheck, _) => "queue",
        (_, TrialStage::Guards) => "sequence",
        _ => "plan-suite",
    };
    next.checking(name, changes.iter().map(|id| &**id))
}
