//! The arguments of `landgate sequence`, and how its result is shown.

use landgate_common::Result;
use landgate_common::engine;
use landgate_common::model::Conclude;
use landgate_common::model::blame::Against;

use super::CommandContext;
use crate::args::{ChangeArgs, CheckArgs, SourceArgs};
use crate::explain;
use crate::reply::CommandReply;
use crate::report::Report;

/// Does every step of the plan pass the guards?
#[derive(clap::Args)]
#[command(after_help = "\
Goes on past a failing step, and stops at a conflict. Exits 1 if a clean step
fails.

Examples:
  landgate sequence 12 15 17
  landgate sequence parent child --method squash -- make lint")]
pub struct Args {
    #[command(flatten)]
    changes: ChangeArgs,

    /// With no change named, stop at one that conflicts, and do not leave it out
    #[arg(long)]
    all: bool,

    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    checks: CheckArgs,
}

pub fn run(args: &Args, context: &CommandContext<'_>) -> Result<CommandReply> {
    let request = args.checks.request(&args.source, args.changes.selection()?)?;
    let findings = &engine::sequence(&context.invocation, &request, args.all)?;

    let next = context.next(&request.source, findings).with_checks(&request.checks);
    let next = explain::advice_for_plan(findings, &next)
        .unwrap_or_else(|| next.checking("plan-suite", explain::passing(findings)));
    let view =
        explain::view(findings, explain::answer_by_steps(findings), Against::StepBefore, next);
    Ok(CommandReply::new(findings.conclusion(), Report::of(findings), view))
}
