//! The arguments of `landgate order`, and how its result is shown.

use std::collections::{BTreeSet, HashMap};

use landgate_common::Result;
use landgate_common::engine::{self, LaterConflict, OrderResult};
use landgate_common::model::blame::Against;
use landgate_common::model::{ChangeId, ChangeResult, Conclude};
use landgate_common::text::{count, first_few};

use super::CommandContext;
use crate::args::{ChangeArgs, SourceArgs};
use crate::explain::{self, Rows};
use crate::next::Next;
use crate::reply::CommandReply;
use crate::report::Report;
use crate::view::{ConflictGraph, Row, Tone, View};

/// Which changes merge, which does each one put in conflict, and which order lands the most?
#[derive(clap::Args)]
#[command(after_help = "\
Runs no check, and never exits 1. Exits 3 if a named change conflicts with the
base.

Examples:
  landgate order 12 15 17
  landgate order --branches --method squash")]
pub struct Args {
    #[command(flatten)]
    changes: ChangeArgs,

    /// Do not reuse stored answers
    #[arg(long)]
    rerun: bool,

    #[command(flatten)]
    source: SourceArgs,
}

pub fn run(args: &Args, context: &CommandContext<'_>) -> Result<CommandReply> {
    let source = args.source.source();
    let result =
        engine::order(&context.invocation, &source, &args.changes.selection()?, args.rerun)?;
    let report = Report { plan: Some(result.plan.clone()), ..Report::of(&result.findings) }
        .with_each(&result.conflicts_after, |change, later| change.dirties = Some(later.clone()));
    let view = view(&result, &context.next(&source, &result.findings));
    Ok(CommandReply::new(result.conclusion(), report, view))
}

fn view(OrderResult { findings, conflicts_after, plan }: &OrderResult, next: &Next) -> View {
    let total = findings.changes.len();
    let mergeable = findings.changes.iter().filter(|result| result.tree().is_some()).count();
    let mut answer = vec![format!(
        "{} of {}",
        plan.len(),
        count(total, "change merges", "changes merge together")
    )];
    for (number, what) in [(mergeable - plan.len(), "those"), (total - mergeable, "the base")] {
        if number > 0 {
            answer.push(format!("{} with {what}", count(number, "conflicts", "conflict")));
        }
    }

    let steps: HashMap<&ChangeId, usize> = plan.iter().zip(0..).collect();
    let mut rivals: HashMap<&ChangeId, Vec<LaterConflict>> = HashMap::new();
    let mut rows: Vec<_> = findings.changes.iter().zip(conflicts_after).collect();
    rows.sort_by_key(|(it, _)| {
        (steps.get(&it.change.id).unwrap_or(&usize::MAX), it.tree().is_none())
    });
    for (first, later) in &rows[..plan.len()] {
        for conflict in *later {
            let rival = LaterConflict { id: first.change.id.clone(), ..conflict.clone() };
            rivals.entry(&conflict.id).or_default().push(rival);
        }
    }
    let mut conflicts = Rows::new(Against::Base);
    let row = |(result, later): (&ChangeResult, &Vec<LaterConflict>)| match &result.change.id {
        _ if result.tree().is_none() => conflicts.of_conflict(result),
        id if steps.contains_key(id) => planned_row(result, later),
        id => unplanned_row(result, rivals.get(id).map_or(&[], Vec::as_slice)),
    };
    let rows = rows.into_iter().map(row);

    let ids = || findings.changes.iter().map(|result| &result.change.id);
    let positions: HashMap<&ChangeId, usize> = ids().zip(0..).collect();
    let mut graph =
        ConflictGraph { labels: ids().map(ChangeId::label).collect(), ..ConflictGraph::default() };
    for (first, later) in conflicts_after.iter().enumerate() {
        graph.edges.extend(later.iter().map(|other| (first, positions[&other.id])));
    }
    let next = match explain::advice_for_conflict(findings) {
        Some(mend) if plan.is_empty() => mend,
        _ => next.command("plan-suite", plan.iter().map(|id| &**id)),
    };
    View { graph, ..View::new(answer, rows.collect(), next).about(findings) }
}

/// `later` lists the changes that conflict once this one has landed.
fn planned_row(result: &ChangeResult, later: &[LaterConflict]) -> Row {
    let row = if result.is_empty() {
        Row::new(result.change.label(), "empty", Tone::Plain)
    } else {
        Row::new(result.change.label(), "merges", Tone::Good)
    };
    let labels = Vec::from_iter(later.iter().map(|other| other.id.label()));
    row.with_detail(explain::resolved(result)).with_detail(
        (!later.is_empty()).then(|| format!("puts {} in conflict", first_few(&labels))),
    )
}

/// `rivals` lists the changes of the plan after which this one conflicts.
fn unplanned_row(result: &ChangeResult, rivals: &[LaterConflict]) -> Row {
    let ids = Vec::from_iter(rivals.iter().map(|rival| rival.id.clone()));
    let with =
        if ids.is_empty() { "with the plan".into() } else { explain::partners(result, &ids) };
    let paths = Vec::from_iter(BTreeSet::from_iter(rivals.iter().flat_map(|rival| &rival.paths)));
    let is_resolvable = !rivals.is_empty() && rivals.iter().all(|rival| rival.resolvable);
    Row::new(result.change.label(), "conflict", Tone::Warning)
        .with_detail([with])
        .with_detail((!paths.is_empty()).then(|| first_few(&paths)))
        .with_detail(is_resolvable.then(|| explain::RESOLVABLE.to_owned()))
}
